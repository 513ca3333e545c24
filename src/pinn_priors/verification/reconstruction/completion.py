"""Complete the conditions of a problem with a solution's own initial and boundary values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy

from pinn_priors.classical.completion_key import COMPLETION_KEY
from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fields.layout import find_highest_order
from pinn_priors.problems.analysis.scaling import find_multiplier_fields
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import (
    BOUNDARY,
    TIME,
    Condition,
    Coordinate,
    Problem,
    Region,
    get_normal_symbol,
)
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.evaluation import ExpressionEvaluator
from pinn_priors.verification.reconstruction.solution_functions import SolutionFunctions

FACE_POINT_COUNT = 64
"""The points of a face at which the direction of transport is sampled."""


def complete_conditions(problem: Problem, functions: SolutionFunctions) -> Problem:
    """Return `problem` with the conditions that a forward solve needs, and with no others.

    A stated initial condition is kept, and so are those of a face that has exactly as many as it needs. The
    others equate a field, or a derivative, with that of the solution in `functions`. Raises NoReference if
    the structure of the equations does not show which conditions they need.
    """
    if len(problem.equations) != len(problem.states):
        raise NoReference("the conditions cannot be completed for more equations than fields")
    conditions = list(_generate_initial_conditions(problem, functions))
    if problem.geometry.is_box:
        for axis in problem.coordinates:
            if axis.has_boundary:
                conditions += _list_face_conditions(problem, functions, axis, axis.low)
                conditions += _list_face_conditions(problem, functions, axis, axis.high)
    else:
        conditions += _generate_surface_conditions(problem, functions)
    conditions += _list_gauges(problem, functions, conditions)
    equations = [_make_start_consistent(problem, functions, equation) for equation in problem.equations]
    conditions = [*equations, *conditions]
    expressions = problem.list_with_integrands(*(condition.residual for condition in conditions))
    integrals = tuple(problem.find_integrals(*expressions))
    return replace(problem, conditions=tuple(conditions), integrals=integrals)


def _make_start_consistent(problem: Problem, functions: SolutionFunctions, equation: Condition) -> Condition:
    """Return `equation` of `problem`, minus its initial residual if it constrains the evolving fields alone.

    Initial velocities from the solution in `functions` are not exactly free of divergence, and removing that
    at once would take an infinite pressure. Any other equation is returned unchanged.
    """
    residuals = [other.residual for other in problem.equations]
    evolving = {partial.field for partial in problem.find_partials(*residuals) if TIME in partial.by}
    partials = problem.find_partials(equation.residual)
    if not problem.time or any(TIME in partial.by or partial.field not in evolving for partial in partials):
        return equation
    residual = equation.residual.xreplace(
        {partial.symbol: functions.build_call(partial) for partial in partials}
    )
    initial_residual = residual.xreplace({sympy.Symbol(TIME): sympy.Float(problem.time.low)})
    return replace(equation, residual=equation.residual - initial_residual)


def _match_partial(functions: SolutionFunctions, partial: Partial, region: Region) -> Condition:
    """Return the condition that `partial` equals that of the solution in `functions`, in `region`."""
    return Condition(region, partial.symbol - functions.build_call(partial), COMPLETION_KEY)


def _generate_initial_conditions(problem: Problem, functions: SolutionFunctions) -> Iterator[Condition]:
    """Yield a condition at the start of `problem` per derivative in time that is below a field's highest.

    Each is the stated one, or else takes its value from the solution in `functions`.
    """
    if not problem.time or problem.time.periodic:
        return
    start = Region(((TIME, problem.time.low),))
    stated = {
        tuple(problem.find_partials(condition.residual)): condition
        for condition in problem.side_conditions
        if condition.region == start
    }
    for name in problem.states:
        for order in range(find_highest_order(problem.equations, name, TIME)):
            partial = Partial(name, (TIME,) * order)
            yield stated.get((partial,)) or _match_partial(functions, partial, start)


def _list_face_conditions(
    problem: Problem, functions: SolutionFunctions, axis: Coordinate, end: float
) -> list[Condition]:
    """Return the conditions that `problem` needs on the face of its box at which `axis` has the value `end`.

    They are the stated ones if those are as many and have the same fields, and else come from `functions`.
    """
    face = Region(((axis.name, end),))
    partials = []
    for name in problem.states:
        order = find_highest_order(problem.equations, name, axis.name)
        count = order // 2
        if order % 2 and name not in find_multiplier_fields(problem):
            count += _is_inflow(problem, functions, Partial(name, (axis.name,) * order), face)
        partials += [Partial(name, (axis.name,) * index) for index in range(count)]
    stated = [condition for condition in problem.side_conditions if condition.region == face]
    stated_partials = problem.find_partials(*(condition.residual for condition in stated))
    has_all_fields = {partial.field for partial in partials} <= {partial.field for partial in stated_partials}
    if len(stated) == len(partials) and has_all_fields:
        return stated
    return [_match_partial(functions, partial, face) for partial in partials]


def _is_inflow(problem: Problem, functions: SolutionFunctions, leading: Partial, face: Region) -> bool:
    """Return True if short waves of a field enter `problem` through `face`, which then needs a condition.

    `leading` is the field's highest derivative across `face`, and has an odd order. The coefficients are
    evaluated on the solution in `functions`. Raises NoReference unless one equation alone transports it.
    """
    ((name, end),) = face.fixed_coordinates
    is_low_end = end == problem.domain[name].low
    if len(problem.coordinates) == 1:
        return is_low_end
    rate = Partial(leading.field, (TIME,)).symbol
    residuals = [equation.residual for equation in problem.equations if equation.residual.has(leading.symbol)]
    names = {partial.field for partial in problem.find_partials(*residuals) if partial.by}
    if len(residuals) > 1 or len(names) > 1 or (problem.time and not residuals[0].has(rate)):
        raise NoReference(f"the inflow conditions of {leading.field} cannot be completed in a coupled system")
    speed = residuals[0].diff(leading.symbol) / (residuals[0].diff(rate) if problem.time else 1)
    evaluator = ExpressionEvaluator(problem, functions.solution, {}, problem.integrals)
    speeds = evaluator.evaluate(speed, sample_region_points(problem, FACE_POINT_COUNT, face)).values
    # The group velocity of u_t + c u_xxx = 0 has the opposite sign to c.
    direction = (-1) ** (len(leading.by) // 2) * (1 if is_low_end else -1)
    return bool(np.any(direction * speeds > 0))


def _generate_surface_conditions(problem: Problem, functions: SolutionFunctions) -> Iterator[Condition]:
    """Yield conditions on the whole boundary of the shape of `problem`, from the solution in `functions`.

    A field of second order gets its value, and one of fourth order its normal derivative too. Raises
    NoReference for a field of odd order, unless it is like a pressure.
    """
    partials = problem.find_partials(*(equation.residual for equation in problem.equations))
    for name in problem.states:
        order = max(len(partial.by) - partial.by.count(TIME) for partial in partials if partial.field == name)
        if order % 2 and name not in find_multiplier_fields(problem):
            raise NoReference(f"the inflow conditions of {name} cannot be completed on a shape")
        if order >= 2:
            yield _match_partial(functions, Partial(name), BOUNDARY)
        if order == 4:
            gradient = {axis.name: Partial(name, (axis.name,)) for axis in problem.space}
            terms = (
                get_normal_symbol(coordinate) * (partial.symbol - functions.build_call(partial))
                for coordinate, partial in gradient.items()
            )
            yield Condition(BOUNDARY, sympy.Add(*terms), COMPLETION_KEY)


def _list_gauges(
    problem: Problem, functions: SolutionFunctions, conditions: Sequence[Condition]
) -> list[Condition]:
    """Return a condition at a point for each state of `problem` of which only gradients occur.

    The equations and the other `conditions` are searched. The value is that of the solution in `functions`.
    """
    residuals = [condition.residual for condition in (*problem.equations, *conditions)]
    partials = problem.find_partials(*problem.list_with_integrands(*residuals))
    fixed_names = {partial.field for partial in partials if set(partial.by) <= {TIME}}
    point = sample_region_points(problem, 1)
    region = Region(tuple((axis.name, float(point[axis.name][0])) for axis in problem.space))
    return [
        _match_partial(functions, Partial(name), region) for name in problem.states if name not in fixed_names
    ]
