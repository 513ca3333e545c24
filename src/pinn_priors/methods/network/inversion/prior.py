"""The Gaussian priors of the parameters: a Matérn spectrum on each field's cosine series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from pinn_priors.networks.cosine_series import compute_wavenumbers, evaluate_modes
from pinn_priors.problems.model import TIME, Coordinate, CoordinateArrays

LEVEL_DEVIATION = 3.0
"""The prior standard deviation of a field's mean level, in its logarithm or in units of its size."""

MEDIAN_AMPLITUDE = 0.4
"""The median of a field's amplitude under the hyperprior, in the same units."""

AMPLITUDE_SPREAD = 1.5
"""The standard deviation of the amplitude's logarithm."""

MEDIAN_LENGTH = 0.6
"""The median of a length scale, over half its coordinate's range."""

LENGTH_SPREAD = 1.0
"""The standard deviation of the logarithm of a factor that the length scales in space share."""

ANISOTROPY_SPREAD = 0.4
"""That of each length scale's own factor."""

ROUGH_WAVENUMBER = 2.0
"""In a rough prior, a length scale times the highest wavenumber along its axis."""

MEDIAN_SMOOTHNESS = 3.0
"""The median of Matérn's smoothness."""

SMOOTHNESS_SPREAD = 1.0
"""The standard deviation of its logarithm."""


def compute_log_aspects(axes: Sequence[Coordinate]) -> np.ndarray:
    """Return [axis]: log(range / geometric mean of the ranges) for `axes` in space, and 0 for time."""
    is_space = np.array([axis.name != TIME for axis in axes])
    log_ranges = np.log([axis.length for axis in axes])
    return np.asarray(is_space * (log_ranges - log_ranges @ is_space / max(1, is_space.sum())))


@dataclass(frozen=True)
class MaternPrior:
    """Independent Gaussians on the coefficients of the series of `field`, with `mode_counts` along `axes`.

    Its hyperparameters are the logarithms of the amplitude, of the smoothness and of each axis's length scale
    over half the axis's range.
    """

    field: str
    axes: Sequence[Coordinate]
    mode_counts: Sequence[int]
    amplitude_spread: float = AMPLITUDE_SPREAD

    @property
    def coefficient_count(self) -> int:
        return math.prod(self.mode_counts)

    @cached_property
    def wavenumbers(self) -> np.ndarray:
        """[coefficient, axis]: the wavenumbers of each product of modes, for inputs that span [-1, 1]."""
        pairs = zip(self.mode_counts, self.axes, strict=True)
        grids = np.meshgrid(
            *(compute_wavenumbers(count, axis.periodic) for count, axis in pairs), indexing="ij"
        )
        return np.stack(grids, -1).reshape(-1, len(self.axes))

    def pad_coefficients(self, coefficients: np.ndarray, mode_counts: Sequence[int]) -> np.ndarray:
        """Return `coefficients`, of a series with the lower `mode_counts`, in the layout of this one."""
        padding = [(0, extra) for extra in np.subtract(self.mode_counts, mode_counts)]
        return np.pad(coefficients.reshape(mode_counts), padding).ravel()

    def evaluate_modes(self, points: CoordinateArrays) -> np.ndarray:
        """Return [point, coefficient]: each product of modes at `points`, coordinate -> [point]."""
        products = np.ones((len(points[self.axes[0].name]), 1))
        for axis, count in zip(self.axes, self.mode_counts, strict=True):
            modes = evaluate_modes(
                (points[axis.name] - axis.midpoint) * 2 / axis.length, count, axis.periodic
            )
            products = (products[:, :, None] * modes[:, None]).reshape(len(modes), -1)
        return products

    @property
    def hyperprior_mean(self) -> np.ndarray:
        """[hyperparameter]. The length scales in space lie between equal lengths and equal fractions."""
        lengths = math.log(MEDIAN_LENGTH) - compute_log_aspects(self.axes) / 2
        return np.array([math.log(MEDIAN_AMPLITUDE), math.log(MEDIAN_SMOOTHNESS), *lengths])

    @property
    def rough_hyperparameters(self) -> np.ndarray:
        """[hyperparameter]: those under which the finest modes have about as much variance as any."""
        lengths = -np.log(self.wavenumbers.max(0).clip(min=1) / ROUGH_WAVENUMBER)
        return np.concatenate([self.hyperprior_mean[:2], lengths])

    @property
    def hyperprior_covariance(self) -> np.ndarray:
        """[hyperparameter, hyperparameter]. Only the length scales in space are correlated."""
        is_time = np.array([axis.name == TIME for axis in self.axes])
        aspects = compute_log_aspects(self.axes) / 2
        covariance = np.diag(
            [self.amplitude_spread**2, SMOOTHNESS_SPREAD**2, *(ANISOTROPY_SPREAD**2 + aspects**2)]
        )
        covariance[2:, 2:] += LENGTH_SPREAD**2 * np.equal.outer(is_time, is_time)
        return covariance

    def compute_variances(self, hyperparameters: np.ndarray) -> np.ndarray:
        """Return [coefficient]: the variances under `hyperparameters`, the first of which is the level's.

        The others give the series a mean square of the squared amplitude, over the range of its cosines.
        """
        amplitude, smoothness, *lengths = np.exp(hyperparameters)
        wavenumbers = self.wavenumbers[1:]
        squares = ((wavenumbers * lengths) ** 2).sum(1)
        log_spectrum = -(smoothness + len(self.axes) / 2) * np.log1p(squares / (2 * smoothness))
        # Along each axis, a mode that is not constant stands for two wavenumbers and has the mean square 1/2.
        multiplicities = 2.0 ** np.count_nonzero(wavenumbers, axis=1)
        shares = softmax(log_spectrum) if len(wavenumbers) else log_spectrum
        return np.append(LEVEL_DEVIATION**2 + amplitude**2, amplitude**2 * multiplicities * shares)
