"""What the error of an unknown constant is measured against."""

import math
from collections.abc import Mapping

from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.problems.model import Problem

ZERO_FRACTION = 1e-6
"""An unknown below this fraction of its estimated magnitude is zero. A guess may be 1000 times too large."""
MIN_MAGNITUDE_FRACTION = 0.01
"""An unknown that is zero is compared relative to this fraction of its estimated magnitude."""


def compute_unknown_magnitudes(problem: Problem, values: Mapping[str, float]) -> dict[str, float]:
    """Return, by name, the divisor of the error of each unknown constant of `problem`.

    It is the absolute value of its entry in `values`, unless that is zero for its scale, or NaN without one.
    """
    sizes = estimate_scales(problem).sizes
    magnitudes = {}
    for name in problem.guesses:
        magnitude = abs(values.get(name, math.nan))
        is_zero = magnitude < ZERO_FRACTION * sizes[name]
        magnitudes[name] = MIN_MAGNITUDE_FRACTION * sizes[name] if is_zero else magnitude
    return magnitudes
