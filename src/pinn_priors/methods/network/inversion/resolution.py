"""How many modes the unknown fields get at each resolution."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pinn_priors.methods.network.inversion.prior import AMPLITUDE_SPREAD, MaternPrior, compute_log_aspects
from pinn_priors.problems.model import Coordinate, Problem

COEFFICIENT_COUNTS = (64, 480, 720)
"""The modes of a field of one, two, and three or more coordinates, at the resolution 0."""

MAX_COEFFICIENT_COUNT = 1000
"""Of all fields together, at that resolution. The cost of the marginal likelihood grows with their cube."""

RESOLUTION_GROWTH = 2.0
"""Each further resolution multiplies those numbers by this."""

MAX_RESOLUTIONS = (3, 1, 1)
"""The highest resolution, for fields of one, two, and three or more coordinates."""

MISSING_CONDITION_FRACTION = 0.4
"""A field that stands for a missing condition gets this fraction of the modes."""

MISSING_AMPLITUDE_SPREAD = 4.0
"""Its `amplitude_spread`. It is wide, since such a condition is often exactly uniform."""

MIN_MODE_COUNT = 3
"""Along any axis."""


def _select_by_dimension(values: Sequence[int], dimension: int) -> int:
    """Return the entry of `values` for a field of `dimension` coordinates. The last is for any more."""
    return values[min(dimension, len(values)) - 1]


def find_max_resolution(problem: Problem) -> int:
    """Return the highest resolution that the unknown fields of `problem` may have."""
    return _select_by_dimension(
        MAX_RESOLUTIONS, max(len(field.coordinates) for field in problem.unknown_fields)
    )


def _count_modes(axes: Sequence[Coordinate], coefficient_count: float) -> list[int]:
    """Return the number of modes along each of `axes`, whose product is about `coefficient_count`.

    A longer axis of space gets more, in proportion to the square root of its range.
    """
    counts = np.exp(compute_log_aspects(axes) / 2) * coefficient_count ** (1 / len(axes))
    return [max(round(count), MIN_MODE_COUNT) for count in counts.tolist()]


def build_priors(problem: Problem, stated_names: Collection[str], resolution: int) -> list[MaternPrior]:
    """Return the prior of each unknown field of `problem`, with the modes of the index `resolution`.

    The fields that are not in `stated_names` stand for missing conditions.
    """
    counts = {
        field.name: _select_by_dimension(COEFFICIENT_COUNTS, len(field.coordinates))
        * (1 if field.name in stated_names else MISSING_CONDITION_FRACTION)
        for field in problem.unknown_fields
    }
    factor = RESOLUTION_GROWTH**resolution * min(1, MAX_COEFFICIENT_COUNT / sum(counts.values()))
    priors = []
    for field in problem.unknown_fields:
        axes = [problem.domain[name] for name in field.coordinates]
        mode_counts = _count_modes(axes, factor * counts[field.name])
        if field.name in stated_names:
            priors.append(MaternPrior(field.name, axes, mode_counts, AMPLITUDE_SPREAD))
        else:
            # On a line, a missing condition is one number.
            mode_counts = mode_counts if len(problem.coordinates) > 1 else [1]
            priors.append(MaternPrior(field.name, axes, mode_counts, MISSING_AMPLITUDE_SPREAD))
    return priors


def find_resolution(
    problem: Problem, stated_names: Collection[str], mode_counts: Mapping[str, Sequence[int]]
) -> int:
    """Return the resolution at which `build_priors` gives `mode_counts` for `problem` and `stated_names`."""
    for resolution in range(max(MAX_RESOLUTIONS)):
        priors = build_priors(problem, stated_names, resolution)
        if all(list(prior.mode_counts) == list(mode_counts[prior.field]) for prior in priors):
            return resolution
    return max(MAX_RESOLUTIONS)
