"""The points at which the fields are compared with their prior, and with each other."""

from dataclasses import dataclass

import numpy as np

from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import BOUNDARY, INTERIOR, TIME, Problem, Region

POINT_COUNTS = (64, 200, 400)
"""On the boundary, and as many inside, for one, two, and more coordinates."""

INITIAL_FRACTION = 0.4
"""Of the boundary's points, for the initial time of a problem that has a boundary in space too."""


@dataclass(frozen=True)
class Anchors:
    """`points`, as coordinate -> [point]. The first `boundary_count` are on the boundary, or at the start.

    The prior covers the first `prior_count`.
    """

    points: dict[str, np.ndarray]
    boundary_count: int
    prior_count: int

    @property
    def count(self) -> int:
        return len(next(iter(self.points.values())))


def _count_boundary_points(problem: Problem, count: int) -> dict[Region, int]:
    """Return region -> its share of `count` points, for the initial time and the boundary of `problem`."""
    counts = {}
    if any(axis.has_boundary for axis in problem.coordinates) or not problem.geometry.is_box:
        counts[BOUNDARY] = count
    if problem.time and not problem.time.periodic:
        initial_count = round(INITIAL_FRACTION * count) if counts else count
        counts = dict.fromkeys(counts, count - initial_count)
        counts[Region(((TIME, problem.time.low),))] = initial_count
    return counts


def _are_values_sufficient(problem: Problem) -> bool:
    """Return True if initial and boundary values determine the states of `problem`, with no derivative."""
    partials = problem.find_partials(*(equation.residual for equation in problem.equations))
    return all(
        partial.by.count(TIME) < 2 and len(partial.by) - partial.by.count(TIME) < 3 for partial in partials
    )


def sample_anchors(problem: Problem) -> Anchors:
    """Return points on the initial and spatial boundary of `problem`, followed by points inside.

    The prior covers the boundary, where the missing conditions are. If those include derivatives, it covers
    the inside too. In one coordinate they are a few numbers, which need no prior.
    """
    count = POINT_COUNTS[min(len(problem.coordinates), len(POINT_COUNTS)) - 1]
    if len(problem.coordinates) == 1:
        return Anchors(sample_region_points(problem, count), 0, 0)
    counts = _count_boundary_points(problem, count)
    samples = [
        sample_region_points(problem, share, region) for region, share in (counts | {INTERIOR: count}).items()
    ]
    points = {name: np.concatenate([sample[name] for sample in samples]) for name in problem.domain}
    boundary_count = sum(counts.values())
    is_boundary_sufficient = counts and _are_values_sufficient(problem)
    return Anchors(points, boundary_count, boundary_count + (0 if is_boundary_sufficient else count))
