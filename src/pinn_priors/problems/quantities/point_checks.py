"""Decide whether points lie in a problem's geometry, and find the normal at those on its boundary."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.problems.model import Coordinate, CoordinateArrays, Problem, get_normal_symbol
from pinn_priors.problems.parsing.locations import END_SNAP_FRACTION

BOUNDARY_DISTANCE_FRACTION = 1e-4
"""A point has a normal within this fraction of the domain from the boundary, which allows rounded input."""

NORMAL_STEP_FRACTION = 1e-7
"""The step of the differences that give a normal, as a fraction of the domain."""

MAX_SLOPE_CHANGE = 0.01
"""If the forward and backward differences of the level function differ by more, the point is a corner."""


def find_inside_points(
    problem: Problem, points: CoordinateArrays, axes: Mapping[str, Coordinate]
) -> np.ndarray:
    """Return a mask of the `points`, coordinate -> values, in the geometry of `problem` or on its boundary.

    `axes` has the ranges by name, also of any parameters. A periodic coordinate has no outside. If
    `points` lacks a coordinate of a shape, only the ranges are checked.
    """
    is_inside = np.array(True)
    for name, axis in axes.items():
        if name in points:
            slack = np.inf if axis.periodic else END_SNAP_FRACTION * axis.length
            is_inside = is_inside & (points[name] >= axis.low - slack) & (points[name] <= axis.high + slack)
    geometry = problem.geometry
    if not geometry.is_box and all(axis.name in points for axis in geometry.shape_axes):
        wrapped_points = {
            axis.name: axis.wrap_values(points.get(axis.name, np.array(axis.low)))
            for axis in problem.coordinates
        }
        is_inside = is_inside & geometry.contains(wrapped_points)
    return is_inside


def compute_boundary_normals(problem: Problem, points: CoordinateArrays) -> dict[str, np.ndarray]:
    """Return the outward unit normal of the geometry of `problem` at `points`, by its components' symbols.

    It is the gradient of the geometry's level function. It is NaN off the boundary, and at a corner.
    """
    axes = problem.geometry.shape_axes
    shape = problem.geometry.clipped_shape
    size = min((axis.length for axis in axes), default=0.0)
    step = NORMAL_STEP_FRACTION * size
    levels = shape.compute_level(points) if axes else np.full(len(next(iter(points.values()))), np.inf)
    is_valid = abs(levels) <= BOUNDARY_DISTANCE_FRACTION * size
    gradient = {axis.name: np.zeros(len(levels)) for axis in problem.space}
    for axis in axes:
        ahead, behind = (
            shape.compute_level({**points, axis.name: points[axis.name] + offset}) for offset in (step, -step)
        )
        is_valid &= abs(ahead + behind - 2 * levels) <= MAX_SLOPE_CHANGE * step
        gradient[axis.name] = ahead - behind
    norms = np.where(is_valid, np.linalg.norm(list(gradient.values()), axis=0), np.nan)
    return {get_normal_symbol(name).name: component / norms for name, component in gradient.items()}
