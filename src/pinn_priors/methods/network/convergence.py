"""The test of accuracy where no error estimate is trusted: whether a pass still changes the solution."""

import numpy as np

from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import MIN_MISFIT
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.model import CoordinateArrays

POINTS = 8192
"""Per window, the number of points at which two passes are compared."""
FLOOR_FRACTION = 0.1
"""A window's difference is relative to at least this fraction of the field's overall standard deviation."""
NEGLIGIBLE_DEVIATIONS = 0.2
"""In a reconstruction, a change by this many standard deviations of a field counts as none."""
MIN_IMPROVEMENT_RATIO = 1.5
"""Two passes that agree show convergence only if the misfit fell by this factor between them."""


def _stack_fields(networks: Networks, points: CoordinateArrays) -> np.ndarray:
    """Return [point, field]: the values of `networks` at `points`."""
    return np.stack(list(networks.at(points).values()), -1)


def _discount_uncertainty(
    later: Networks, earlier_values: np.ndarray, points: CoordinateArrays
) -> np.ndarray:
    """Return `earlier_values`, [point, field] at `points`, moved towards `later` where that is uncertain.

    Each moves by up to `NEGLIGIBLE_DEVIATIONS` of the standard deviation that `later` has there, if any.
    """
    if not later.reconstruction:
        return earlier_values
    deviations = later.reconstruction.evaluate_standard_deviations(points)
    limits = NEGLIGIBLE_DEVIATIONS * np.stack(list(deviations.values()), -1)
    return np.asarray(
        earlier_values + np.clip(_stack_fields(later, points) - earlier_values, -limits, limits)
    )


def have_passes_converged(earlier: Networks | None, later: Networks, tolerance: float) -> bool:
    """Return True if the networks `later` agree with `earlier`, and have a clearly lower residual.

    They are successive results of training, and the answer is False if `earlier` is None. On every time
    interval, each field's relative L2 difference must be below half of `tolerance`. A residual at the
    level of rounding, which no further pass could lower, needs no comparison.
    """
    if later.misfit <= MIN_MISFIT:
        return True
    if earlier is None or not later.misfit < earlier.misfit / MIN_IMPROVEMENT_RATIO:
        return False
    samples = later.sample_window_points(POINTS)
    earlier_values = [
        _discount_uncertainty(later, _stack_fields(earlier, points), points) for points in samples
    ]
    later_values = [_stack_fields(later, points) for points in samples]
    floor = FLOOR_FRACTION * np.concatenate(later_values).std(0)
    pairs = zip(earlier_values, later_values, strict=True)
    return all(compute_relative_l2(*pair, np.ones(POINTS), floor).max() < tolerance / 2 for pair in pairs)
