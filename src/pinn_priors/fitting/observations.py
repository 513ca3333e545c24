"""The rows of a fit as one vector, and the likelihood of their misfits under Gaussian noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from pinn_priors.problems.model import Problem, Rows

RowVector = Float[np.ndarray, " row"]

MIN_NOISE_LEVEL = 1e-6
"""Relative to a column's amplitude. Exact data would otherwise get infinite weight."""

EXACT_FRACTION = 1e-4
"""A fit that leaves this fraction of the variance explains the data."""

NOISE_FRACTION = 0.05
"""A fit that leaves at most this fraction, in misfits that look like noise, does too."""

NOISE_CORRELATION = 0.5
"""Misfits look like noise if neighbors correlate by less."""

STATED_GROUP = 0
"""The noise group of the rows whose standard deviation is stated, and so has the level 1."""


def compute_amplitude(values: np.ndarray) -> float:
    """Return the standard deviation of `values`, or their magnitude if they are constant, or else 1."""
    is_constant = np.ptp(values) == 0
    return float(abs(values[0]) if is_constant else values.std()) or 1.0


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows of all measured fields, field after field.

    The standard deviation of a row is `level / base_weight`, with one level per noise group. The levels
    that are not stated are maximum-likelihood estimates.
    """

    tables: tuple[Rows, ...]
    amplitudes: RowVector
    """Of each row's column."""
    base_weights: RowVector
    groups: np.ndarray
    """The index of each row's noise group."""

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        """Return the measurements of `problem`, which must have data, concatenated field after field.

        Each gets its field's amplitude, a weight, and the index of the group with which it shares a noise
        level.
        """
        tables = tuple(problem.data)
        if not (problem.is_data_fit or problem.is_reconstruction):
            # Beside controls or another cost, rows without a stated sigma all have the weight 1.
            tables = tuple(
                rows if rows.noise == "stated" else replace(rows, noise="pooled") for rows in tables
            )
        row_counts = [len(rows.measured_values) for rows in tables]
        amplitudes = np.repeat([compute_amplitude(rows.measured_values) for rows in tables], row_counts)
        groups = np.repeat(_assign_noise_groups(tables, len(problem.unknowns)), row_counts)
        base_weights = 1 / amplitudes
        if any(rows.noise == "pooled" for rows in tables):
            base_weights[:] = base_weights.max()
        stated_weights = np.concatenate([rows.weights for rows in tables])
        return cls(tables, amplitudes, np.where(groups == STATED_GROUP, stated_weights, base_weights), groups)

    def __len__(self) -> int:
        """Return the number of measurements, over all fields."""
        return len(self.groups)

    @cached_property
    def values(self) -> RowVector:
        """[measurement]: the measured values, concatenated field after field."""
        return np.concatenate([rows.measured_values for rows in self.tables])

    @property
    def needs_reweighting(self) -> bool:
        """Whether the measurements have several noise levels, so their relative weights depend on the fit."""
        return bool(np.ptp(self.groups))

    def get_coordinate(self, name: str) -> RowVector:
        """Return [measurement]: the value of the coordinate `name` at which each measurement was taken."""
        return np.concatenate([rows.columns[name] for rows in self.tables])

    def split_by_field(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """Split `vector`, of shape [measurement, ...], into a dict of field name -> its entries."""
        ends = np.cumsum([len(rows.measured_values) for rows in self.tables])
        return dict(zip((rows.field for rows in self.tables), np.split(vector, ends[:-1]), strict=True))

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return a copy with only the measurements where the boolean `mask` is true, weighted as before."""
        masks = self.split_by_field(mask)
        return replace(
            self,
            tables=tuple(rows.select_rows(masks[rows.field]) for rows in self.tables),
            amplitudes=self.amplitudes[mask],
            base_weights=self.base_weights[mask],
            groups=self.groups[mask],
        )

    def estimate_weights(self, misfits: RowVector, leverages: RowVector | None = None) -> RowVector:
        """Return each measurement's 1/sigma, given the `misfits` [measurement], predicted minus measured.

        A sigma that the user did not state is estimated per noise group, usually one field's measurements.
        Without `leverages` it maximizes the likelihood, above a floor of `MIN_NOISE_LEVEL`. With them, the
        diagonal of the hat matrix, each group's variance is unbiased: its sum of squares over its residual
        degrees of freedom, and NaN if it has none.
        """
        squares = self._sum_by_group((self.base_weights * misfits) ** 2)
        with np.errstate(all="ignore"):
            if leverages is None:
                variances = squares / np.bincount(self.groups) + MIN_NOISE_LEVEL**2
            else:
                freedom = self._sum_by_group(1 - leverages)
                variances = np.where(freedom > 1e-6, squares / freedom + np.finfo(float).eps ** 2, np.nan)
        variances[STATED_GROUP] = 1
        return self.base_weights / np.sqrt(variances[self.groups])

    def compute_deviance(self, misfits: RowVector, model_error: float = 0.0) -> float:
        """Return -2 log likelihood of `misfits` (predicted minus measured) under Gaussian noise.

        It omits a constant, and is infinite if the misfits are not finite. `model_error` is the predictions'
        RMS error, relative to the data's amplitudes. The result is then the least that exact predictions
        could have.
        """
        counts = np.bincount(self.groups)
        with np.errstate(all="ignore"):
            norms = np.sqrt(self._sum_by_group((self.base_weights * misfits) ** 2))
            slack = model_error * np.sqrt(self._sum_by_group((self.base_weights * self.amplitudes) ** 2))
            squares = np.maximum(norms - slack, 0) ** 2
            terms = counts * np.log(squares / np.maximum(counts, 1) + MIN_NOISE_LEVEL**2)
        terms[STATED_GROUP] = squares[STATED_GROUP]
        return float(terms.sum()) if np.isfinite(terms).all() else np.inf

    def compute_constant_misfits(self) -> RowVector:
        """Return [measurement]: the weighted mean of each field's measurements, minus each measured value."""
        weights = self.split_by_field(self.base_weights)
        columns = [
            np.average(rows.measured_values, weights=weights[rows.field] ** 2) - rows.measured_values
            for rows in self.tables
        ]
        return np.concatenate(columns)

    def compute_unexplained_fraction(self, misfits: RowVector) -> float:
        """Return the mean square of `misfits` [measurement], each over the amplitude of its field's data."""
        return float(np.mean((misfits / self.amplitudes) ** 2))

    def is_explained(self, misfits: RowVector) -> bool:
        """Return whether the data `misfits` [measurement] are negligible, or small and uncorrelated."""
        fraction = self.compute_unexplained_fraction(misfits)
        if fraction < EXACT_FRACTION:
            return True
        residuals = misfits / self.amplitudes
        correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
        return bool(fraction < NOISE_FRACTION and correlation < NOISE_CORRELATION)

    def _sum_by_group(self, vector: RowVector) -> np.ndarray:
        """Return [group]: the sums of `vector` [measurement] over each group that shares a noise level."""
        return np.bincount(self.groups, vector)


def _assign_noise_groups(tables: tuple[Rows, ...], unknown_count: int) -> list[int]:
    """Return a group index for each of `tables`, one field's measurements. A group shares one noise level.

    Tables with a stated sigma are in `STATED_GROUP`, and any other has its own group, with two exceptions
    that join the longest table without a stated sigma: a table with pooled noise, and one of at most
    `unknown_count` rows, which the fitted constants could interpolate.
    """
    estimated = [index for index, rows in enumerate(tables) if rows.noise != "stated"]
    longest = max(estimated, key=lambda index: len(tables[index].measured_values), default=0)
    groups = []
    for index, rows in enumerate(tables):
        if rows.noise == "stated":
            groups.append(STATED_GROUP)
        elif rows.noise == "pooled" or len(rows.measured_values) <= unknown_count:
            groups.append(1 + longest)
        else:
            groups.append(1 + index)
    return groups
