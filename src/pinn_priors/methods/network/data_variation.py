"""Where a problem's prescribed functions vary, which is where networks and points need fine resolution."""

from dataclasses import dataclass, replace

import numpy as np
import sympy

from pinn_priors.problems.analysis.integrals import localize_problem
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Condition, Coordinate

QUANTILE_COUNT = 64
"""The number of positions that represent a variation."""

MAX_LOCALIZED_OCCUPANCY = 0.3
"""A variation that fills less than this fraction of its range is localized."""

NOISE_FRACTION = 1e-4
"""Data that change by less than this fraction of the fields' magnitudes count as constant."""


@dataclass(frozen=True)
class Variation:
    """How the change of the prescribed data is distributed along one coordinate."""

    occupancy: float
    """The fraction of the range in which the data change: near 0.8 for a sine, tiny for a spike."""
    quantiles: np.ndarray
    """Positions, as fractions of the range, between which the data change by equal amounts."""

    @property
    def is_localized(self) -> bool:
        """Whether a source or boundary value varies in under `MAX_LOCALIZED_OCCUPANCY` of an axis's range."""
        return self.occupancy < MAX_LOCALIZED_OCCUPANCY


def measure_variations(scales: Scales) -> dict[str, Variation]:
    """Return, by coordinate name, where the prescribed functions of `scales.problem` vary along it.

    These are its sources and its initial and boundary values, of which the most localized counts. Each result
    has the fraction of the range in which it varies, and the quantiles of that variation. Time always gets a
    uniform one, since time stepping resolves it. So do many coordinates, in which few points meet a feature.
    """
    problem = localize_problem(scales.problem)
    scales = replace(scales, problem=problem)
    levels = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    variations = dict.fromkeys(problem.domain, Variation(1.0, levels))
    for condition in () if problem.is_high_dimensional else problem.conditions:
        points = sample_region_points(problem, SCALING_POINT_COUNT, condition.region)
        for axis in (axis for axis in problem.coordinates if axis.name not in (TIME, *condition.region.at)):
            order = points[axis.name].argsort()
            fractions = (points[axis.name][order] - axis.low) / axis.length
            change = _measure_change(scales, condition, axis, order)
            noise = NOISE_FRACTION * scales.estimate_variation(condition.residual, condition.region)
            if change.max() > noise:
                change /= change.max()
                occupancy = float(change.mean() ** 2 / (change**2).mean())
                if occupancy < variations[axis.name].occupancy:
                    quantiles = np.interp(levels, change.cumsum() / change.sum(), fractions)
                    variations[axis.name] = Variation(occupancy, quantiles)
    return variations


def _measure_change(scales: Scales, condition: Condition, axis: Coordinate, order: np.ndarray) -> np.ndarray:
    """Return [point]: how much the prescribed functions in the equation `condition` change along `axis`.

    It is the absolute derivative of the residual, with the fields at their offsets in `scales`, or on a
    one-dimensional face its differences. `order` is the permutation that sorts the sample points along
    `axis`, as in the result.
    """
    derivative = scales.evaluate_at_offsets(
        condition.residual.diff(sympy.Symbol(axis.name)), condition.region
    )
    change = axis.length * abs(derivative[order])
    if (
        not condition.region.at.keys() - {TIME}
        and len(scales.problem.space) == 1
        and condition.region.fixed_coordinates
    ):
        # Differences also detect a jump, which has no derivative.
        change = abs(
            np.diff(scales.evaluate_at_offsets(condition.residual, condition.region)[order], append=np.nan)
        )
    return np.nan_to_num(change)
