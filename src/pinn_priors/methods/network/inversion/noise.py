"""The variances of the measurements' noise: a profile over each column's rows, times a factor per column."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from pinn_priors.fitting.observations import Observations, RowVector, compute_amplitude
from pinn_priors.problems.model import Rows

MEDIAN_NOISE = 0.02
"""The median of a noise level under the hyperprior, over the amplitude of its data."""

NOISE_SPREAD = 3.0
"""The standard deviation of its logarithm."""

MEDIAN_PROPORTIONAL_LOGIT = -1.0
"""The mean logit of the share of the noise's variance that is proportional to the squared signal."""

PROPORTIONAL_SPREAD = 3.0
"""The standard deviation of that logit."""

MAX_PROPORTIONAL_LOGIT = 12.0
"""The limit on its absolute value."""


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of `observations`. Its hyperparameters are the logarithms of the levels that are not stated.

    Each such column has a level of its own, unless they are pooled.
    """

    observations: Observations
    profile: RowVector
    """Each row's variance at the level 1: its stated one, or on average its column's squared amplitude."""
    model_errors: np.ndarray
    """[column]: the RMS error of the predictions, in the user's units. It adds to the noise."""

    @classmethod
    def from_observations(cls, observations: Observations) -> Self:
        """Return the model of `observations` in which a column's noise is uniform, unless it is stated."""
        tables = observations.tables
        pooled_amplitudes = [
            compute_amplitude(rows.measured_values) for rows in tables if rows.noise == "pooled"
        ]
        deviations = []
        for rows in tables:
            amplitude = (
                min(pooled_amplitudes) if rows.noise == "pooled" else compute_amplitude(rows.measured_values)
            )
            deviations.append(
                1 / rows.weights if rows.noise == "stated" else np.full(len(rows.weights), amplitude)
            )
        return cls(observations, np.concatenate(deviations) ** 2, np.zeros(len(tables)))

    @cached_property
    def _level_names(self) -> list[str]:
        """The distinct results of `_get_level_name`, for the columns whose sigma is not stated."""
        return list(
            dict.fromkeys(
                _get_level_name(rows) for rows in self.observations.tables if rows.noise != "stated"
            )
        )

    @property
    def hyperprior_mean(self) -> np.ndarray:
        return np.full(len(self._level_names), math.log(MEDIAN_NOISE))

    @property
    def hyperprior_covariance(self) -> np.ndarray:
        return NOISE_SPREAD**2 * np.eye(len(self._level_names))

    def compute_factors(self, hyperparameters: np.ndarray) -> np.ndarray:
        """Return [column]: the factor on `profile` that gives the variances under `hyperparameters`."""
        log_levels = dict(zip(self._level_names, hyperparameters, strict=True))
        levels = np.exp([log_levels.get(_get_level_name(rows), 0.0) for rows in self.observations.tables])
        mean_profiles = [column.mean() for column in self.observations.split_by_field(self.profile).values()]
        return np.asarray(levels**2 + self.model_errors**2 / mean_profiles)

    def fit_profile(self, misfits: RowVector, leverages: RowVector) -> Self:
        """Return a copy in which the noise of each column with a level of its own grows with its signal.

        It grows as much as the `misfits`, predicted minus measured, of a fit with the `leverages` show.
        """
        split_by_field = self.observations.split_by_field
        profiles = split_by_field(self.profile.copy())
        for rows in self.observations.tables:
            if rows.noise == "estimated":
                column_misfits = split_by_field(misfits)[rows.field]
                freedoms = 1 - split_by_field(leverages)[rows.field]
                shape = fit_noise_shape(rows.measured_values + column_misfits, column_misfits, freedoms)
                profiles[rows.field] = shape * compute_amplitude(rows.measured_values) ** 2
        return replace(self, profile=np.concatenate(list(profiles.values())))


def _get_level_name(rows: Rows) -> str:
    """Return a name that the columns with the same noise level as `rows` share."""
    return rows.field if rows.noise == "estimated" else f"({rows.noise})"


def fit_noise_shape(signals: np.ndarray, misfits: np.ndarray, freedoms: np.ndarray) -> np.ndarray:
    """Return [row]: the most probable variances a + b `signals`^2 of the noise, scaled to the mean 1.

    The expected square of each of `misfits` is its variance times its entry of `freedoms`.
    """
    if not (signals.any() and misfits.any()):
        return np.ones(len(signals))
    squares = signals**2 / np.mean(signals**2)

    def compute_shape(logit: float) -> np.ndarray:
        return np.asarray(expit(-logit) + expit(logit) * squares)

    def compute_deviance(logit: float) -> float:
        shape = compute_shape(logit)
        deviance = freedoms @ np.log(shape) + freedoms.sum() * np.log((misfits**2 / shape).sum())
        return float(deviance + ((logit - MEDIAN_PROPORTIONAL_LOGIT) / PROPORTIONAL_SPREAD) ** 2)

    return compute_shape(
        minimize_scalar(compute_deviance, bounds=(-MAX_PROPORTIONAL_LOGIT, MAX_PROPORTIONAL_LOGIT)).x
    )
