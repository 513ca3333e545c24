"""Reject a problem that leaves a part of its boundary or of its initial state without enough conditions.

Only what is certain is rejected. The check is skipped wherever a sound problem needs fewer conditions: with
controls, at an outflow or an axis, and where a coordinate of space plays the role of the time.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pinn_priors.errors import InvalidValueError
from pinn_priors.problems.analysis.integrals import localize_integrals
from pinn_priors.problems.geometry.coverage import (
    contains_in_region,
    find_periodic_mismatch,
    sample_boundary_parts,
)
from pinn_priors.problems.geometry.sampling import build_point_columns, sample_region_points
from pinn_priors.problems.model import (
    BOUNDARY,
    INTERIOR,
    TIME,
    Condition,
    Coordinate,
    CoordinateArrays,
    Problem,
    Region,
    get_normal_symbol,
)
from pinn_priors.problems.validation.equation_orders import (
    DEGENERACY_TOLERANCE,
    compute_equation_orders,
    substitute_generic_fields,
)

POINT_COUNT = 2048
"""The number of points at which initial conditions are counted, and coefficients are sampled."""


class MissingConditionsError(InvalidValueError):
    """A problem has too few conditions for a forward solve."""

    def __init__(self, message: str) -> None:
        super().__init__(("conditions",), message)


def check_coverage(problem: Problem) -> None:
    """Raise InputError if a part of the boundary or of the initial state of `problem` has too few conditions.

    `problem` has one equation per field, and no controls.
    """
    if problem.time and any(condition.region.restrictions for condition in problem.side_conditions):
        _check_initial_state(problem, problem.time)
    is_partial = any(not condition.region.is_whole_section for condition in problem.side_conditions)
    # Two conditions on one face make up the count for the opposite one, whose values data must then select.
    has_only_data = problem.data and not problem.unknowns
    if is_partial or has_only_data or not problem.geometry.is_box:
        _check_boundary(problem)


def check_periodic_geometry(problem: Problem) -> None:
    """Raise InputError if the geometry of `problem` differs between the ends of a periodic coordinate."""
    for axis in problem.coordinates:
        point = (
            find_periodic_mismatch(problem.geometry, axis.name) if axis.periodic and problem.shape else None
        )
        if point is not None:
            position = ", ".join(f"{name} = {point[name]:.4g}" for name in problem.domain)
            raise InvalidValueError(
                ("geometry",),
                f"is not periodic in {axis.name}: the point {position} is missing at the other end. "
                "Repeat each shape that crosses an end at the other one.",
            )


def _count_conditions(
    problem: Problem, conditions: Sequence[Condition], points: CoordinateArrays
) -> np.ndarray:
    """Return how many of `conditions` of `problem` hold at each of `points` (coordinate -> [point])."""
    masks = {
        region: contains_in_region(problem.geometry, region, points)
        for region in {condition.region for condition in conditions}
    }
    point_count = len(next(iter(points.values())))
    return sum((masks[condition.region] for condition in conditions), np.zeros(point_count, int))


def _check_initial_state(problem: Problem, time: Coordinate) -> None:
    """Raise InputError if `problem` has fewer conditions at the start of `time` in a part of its geometry."""
    start = Region(((TIME, time.low),))
    conditions = [
        condition
        for condition in problem.side_conditions
        if condition.region.at == start.at and not condition.region.surface
    ]
    points = sample_region_points(problem, POINT_COUNT, start)
    counts = _count_conditions(problem, conditions, points)
    required_count = min(counts.max(), sum(compute_equation_orders(problem, time)))
    if counts.min() < required_count:
        position = _format_point(
            problem, points, _select_central_index(problem, points, counts < required_count)
        )
        raise MissingConditionsError(
            f"leave a part of the initial state undetermined, such as the point {position}. "
            "Add an initial condition there, or write one with where(x < 1, a, b).",
        )


def _check_boundary(problem: Problem) -> None:
    """Raise InputError if a part of the boundary of `problem` has too few conditions."""
    axes = [axis for axis in problem.coordinates if axis in problem.geometry.space_axes]
    # On a line, an integral can replace a boundary condition.
    if not axes or len(problem.coordinates) == 1 or (len(axes) == 1 and problem.integral_conditions):
        return
    if not problem.compute_volume(BOUNDARY):
        return
    conditions = [
        condition
        for condition in problem.conditions
        if condition.region != INTERIOR and TIME not in condition.region.at
    ]
    sample = sample_boundary_parts(problem.geometry, [condition.region for condition in conditions])
    points = build_point_columns(problem, sample)
    # [axis, point]: a slanted side needs only the conditions that each of its normal's axes requires.
    is_along = np.array([points[get_normal_symbol(axis.name).name] for axis in axes]).round(9) != 0
    counts_by_axis = np.array([_count_required_conditions(problem, axis) for axis in axes])
    required_counts = np.where(is_along, counts_by_axis[:, None], counts_by_axis.max()).min(0)
    required_counts[~_is_elliptic_at(problem, points)] = 0
    counts = _count_conditions(problem, conditions, points)
    is_lacking = (counts < required_counts) & ~_is_excused(problem, conditions, points)
    if not is_lacking.any():
        return
    index = _select_central_index(problem, points, is_lacking)
    position = _format_point(problem, points, index)
    location = _name_location(problem, points, index)
    if counts[index]:
        raise MissingConditionsError(
            f"are too few at {location}: the equations need {required_counts[index]}, and the point "
            f"{position} has {counts[index]}. Add the missing ones.",
        )
    raise MissingConditionsError(
        f"leave a part of the boundary without a condition, such as the point {position}. "
        f"Add one at {location}, such as diff({problem.states[0]}, normal) = 0 for no flux.",
    )


def _count_required_conditions(problem: Problem, axis: Coordinate) -> int:
    """Return the fewest conditions that `problem` needs on a side across `axis`: one per second derivative.

    Fields of first order need none, since the side may be their outflow.
    """
    orders = dict.fromkeys(problem.names, 0)
    for partial in problem.find_partials(*(equation.residual for equation in problem.equations)):
        orders[partial.field] = max(orders[partial.field], partial.by.count(axis.name))
    return min(sum(order // 2 for order in orders.values()), sum(compute_equation_orders(problem, axis)) // 2)


def _is_elliptic_at(problem: Problem, points: CoordinateArrays) -> np.ndarray:
    """Return a mask of the boundary `points` at which no equation of `problem` is degenerate or hyperbolic.

    An equation is degenerate where its highest derivatives in space vanish or a coefficient has a pole, as on
    an axis. It is hyperbolic where a field's second derivatives by two coordinates have opposite signs.
    """
    interior_points = sample_region_points(problem, POINT_COUNT)
    is_elliptic = np.ones(len(points[problem.space[0].name]), bool)
    for equation in problem.equations:
        partials = problem.find_partials(equation.residual)
        derivatives = [
            localize_integrals(problem, equation.residual.diff(partial.symbol)) for partial in partials
        ]
        coefficients = [substitute_generic_fields(problem, derivative) for derivative in derivatives]
        values = problem.evaluate(coefficients, points)
        interior_values = abs(np.nan_to_num(problem.evaluate(coefficients, interior_points)))
        is_elliptic &= np.isfinite(values).all(1)
        pure_indices = [
            index
            for index, partial in enumerate(partials)
            if len(partial.by) > 1 and len(set(partial.by)) == 1 and TIME not in partial.by
        ]
        for index in pure_indices:
            is_elliptic &= abs(values[:, index]) > DEGENERACY_TOLERANCE * np.median(interior_values[:, index])
        for first, second in combinations(pure_indices, 2):
            if partials[first].field == partials[second].field and len(partials[first].by) == len(
                partials[second].by
            ):
                is_elliptic &= np.sign(values[:, first]) == np.sign(values[:, second])
    return is_elliptic


def _is_excused(problem: Problem, conditions: Sequence[Condition], points: CoordinateArrays) -> np.ndarray:
    """Return a mask of the boundary `points` at which fewer of `conditions` than usual may be intended.

    That is where one of them has only fields of first order, such as the pressure at an outlet.
    """
    partials = problem.find_partials(*(equation.residual for equation in problem.equations))
    higher_fields = {partial.field for partial in partials if sum(name != TIME for name in partial.by) > 1}
    first_order_conditions = [
        condition
        for condition in conditions
        if {partial.field for partial in problem.find_partials(condition.residual)}.isdisjoint(higher_fields)
    ]
    return _count_conditions(problem, first_order_conditions, points) > 0


def _select_central_index(problem: Problem, points: CoordinateArrays, mask: np.ndarray) -> int:
    """Return the index of the most central of those `points` of `problem` that are in `mask`."""
    indices = np.flatnonzero(mask)
    positions = np.array([points[axis.name][indices] / axis.length for axis in problem.coordinates])
    return int(indices[abs(positions - np.median(positions, 1, keepdims=True)).sum(0).argmin()])


def _format_point(problem: Problem, points: CoordinateArrays, index: int) -> str:
    """Return the coordinates of `problem` at the entry `index` of `points`, as in `x = 0, y = 0.5`."""
    return ", ".join(f"{name} = {points[name][index]:.4g}" for name in problem.domain)


def _name_location(problem: Problem, points: CoordinateArrays, index: int) -> str:
    """Return the face or the shape of `problem` that has the entry `index` of the boundary `points`."""
    point = {name: values[[index]] for name, values in points.items()}
    faces = [
        Region(((axis.name, end),))
        for axis in problem.coordinates
        if axis.has_boundary
        for end in (axis.low, axis.high)
    ]
    shape_names = sorted(problem.shapes, key=lambda name: len(problem.shapes[name].list_primitives()))
    for region in (*faces, *(Region(surface=name) for name in shape_names)):
        if contains_in_region(problem.geometry, region, point)[0]:
            return str(region).removeprefix("shapes.")
    return str(BOUNDARY)
