"""The default points of a reference's table."""

import numpy as np

from pinn_priors.problems.geometry.sampling import count_region_dimensions, sample_region
from pinn_priors.problems.geometry.unit_cube import build_lattice_rule
from pinn_priors.problems.model import INTERIOR, Problem
from pinn_priors.verification.point_sets import ScatteredPoints, TensorGrid

POINT_COUNT_BY_DIMENSION = (4001, 60_000, 120_000, 200_000)
"""The default number of grid points for a problem in one, two, three and four coordinates."""

SCATTERED_POINT_COUNT = 2**14
"""The default number of quasi-random points in more coordinates. They give a norm to a few percent."""


def get_default_point_count(problem: Problem) -> int:
    """Return the number of points on which a solution of `problem` is scored."""
    if problem.is_high_dimensional:
        return SCATTERED_POINT_COUNT
    return POINT_COUNT_BY_DIMENSION[len(problem.coordinates) - 1]


def build_uniform_grid(problem: Problem, point_count: int) -> TensorGrid:
    """Return equally many uniform points per coordinate of `problem`, about `point_count` in the grid."""
    count = round(point_count ** (1 / len(problem.coordinates)))
    axes = {axis.name: np.linspace(axis.low, axis.high, count) for axis in problem.coordinates}
    return TensorGrid.from_axes(axes)


def build_interior_points(problem: Problem, point_count: int) -> ScatteredPoints:
    """Return `point_count` well-spread points within the geometry of `problem`, with quadrature weights."""
    rule = build_lattice_rule(point_count, count_region_dimensions(problem, INTERIOR))
    sample = sample_region(problem, INTERIOR, rule)
    return ScatteredPoints(sample.points, sample.weights)
