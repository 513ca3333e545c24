"""Replace missing boundary and initial conditions by further unknown fields, each with a prior."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.methods.network.marching_direction import list_initial_partials
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.geometry.coverage import contains_in_region
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import BOUNDARY, TIME, Condition, Field, Problem, Region, UnknownField
from pinn_priors.problems.partials import Partial

POINT_COUNT = 256
"""The number of points of a region at which its conditions are counted."""


class MissingValue(NamedTuple):
    """The values of `partial` in `region`, which no condition gives."""

    partial: Partial
    region: Region


def _is_covered(problem: Problem, region: Region, required_count: int) -> bool:
    """Return True if each point of `region` has `required_count` conditions on the states of `problem`."""
    points = sample_region_points(problem, POINT_COUNT, region)
    counts = np.zeros(len(points[problem.coordinates[0].name]))
    for condition in problem.side_conditions:
        if any(partial.field in problem.states for partial in problem.find_partials(condition.residual)):
            counts += contains_in_region(problem.geometry, condition.region, points)
    return bool(counts.min() >= required_count)


def _list_open_regions(problem: Problem, required_count: int) -> list[Region]:
    """Return the faces of `problem` with under `required_count` conditions, or else its whole boundary."""
    axes = [axis for axis in problem.space if axis.has_boundary]
    if not problem.geometry.is_box:
        return [] if _is_covered(problem, BOUNDARY, required_count) else [BOUNDARY]
    faces = [Region(((axis.name, end),)) for axis in axes for end in (axis.low, axis.high)]
    open_faces = [face for face in faces if not _is_covered(problem, face, required_count)]
    return [BOUNDARY] if len(axes) > 1 and open_faces == faces else open_faces


def _iterate_missing_boundary_values(problem: Problem) -> Iterator[MissingValue]:
    """Yield the values that `problem` lacks on its boundary in space.

    They are those of the states of second order, or of first order if there is none, and the slopes of a
    state of fourth order on a face.
    """
    orders = dict.fromkeys(problem.states, 0)
    for partial in problem.find_partials(*(equation.residual for equation in problem.equations)):
        if partial.field in orders:
            orders[partial.field] = max(orders[partial.field], len(partial.by) - partial.by.count(TIME))
    counts = {name: order // 2 for name, order in orders.items()} if max(orders.values()) > 1 else orders
    for region in _list_open_regions(problem, sum(counts.values())):
        for name, count in counts.items():
            derivatives = [tuple(region.at) * order for order in range(count)]
            yield from (MissingValue(Partial(name, by), region) for by in dict.fromkeys(derivatives))


def _iterate_missing_initial_values(problem: Problem) -> Iterator[MissingValue]:
    """Yield the values and rates of the states that `problem` lacks at its initial time."""
    assert problem.time
    start = Region(((TIME, problem.time.low),))
    residuals = [condition.residual for condition in problem.side_conditions if condition.region == start]
    given = problem.find_partials(*residuals)
    for partial in list_initial_partials(problem):
        if partial.field in problem.states and partial not in given:
            yield MissingValue(partial, start)


def complete_conditions(scales: Scales) -> Scales:
    """Return `scales` for `scales.problem` with a further unknown field for each value that it lacks.

    Such a field has the offset and the size of that value. If it is redundant, the equations constrain it.
    """
    problem = scales.problem
    if not problem.has_missing_conditions:
        return scales
    missing_values = list(_iterate_missing_boundary_values(problem))
    if problem.time:
        missing_values += _iterate_missing_initial_values(problem)
    for index, (partial, region) in enumerate(missing_values):
        name = f"({partial} {index})"
        coordinates = tuple(axis for axis in problem.domain if axis not in region.at) or tuple(region.at)
        offset = 0.0 if partial.by else scales.offsets[partial.field]
        problem = replace(
            problem,
            fields=(*problem.fields, Field(name, coordinates, is_unknown=True)),
            unknown_fields=(*problem.unknown_fields, UnknownField(name, coordinates, sympy.Float(offset))),
            conditions=(
                *problem.conditions,
                Condition(region, partial.symbol - sympy.Symbol(name), ("conditions",)),
            ),
        )
        sizes = {**scales.sizes, name: scales.compute_partial_scale(partial)}
        scales = replace(scales, problem=problem, offsets={**scales.offsets, name: offset}, sizes=sizes)
    return scales
