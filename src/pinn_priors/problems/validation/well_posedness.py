"""Reject a problem whose structure shows that it cannot have a unique solution."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import sympy

from pinn_priors.errors import InvalidValueError
from pinn_priors.problems.analysis.integrals import localize_integrals
from pinn_priors.problems.analysis.structured_forms import FokkerPlanck, Ode
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Condition, Coordinate, Problem, Region
from pinn_priors.problems.validation.boundary_coverage import (
    MissingConditionsError,
    check_coverage,
    check_periodic_geometry,
)
from pinn_priors.problems.validation.equation_orders import (
    DEGENERACY_TOLERANCE,
    GENERIC_FIELD_VALUE,
    compute_equation_orders,
    substitute_generic_fields,
)

POINT_COUNT = 256
"""The number of points per region at which coefficients and source terms are sampled."""
MAX_NONFINITE_FRACTION = 0.01
"""A source term may be non-finite at this fraction of the points, which allows isolated singularities."""
BOUND_TOLERANCE = 1e-12
"""An initial or target value may exceed its bound by this relative rounding error."""


def check_well_posed(problem: Problem) -> None:
    """Raise InputError if `problem` has too few, vacuous, non-finite or unreachable conditions."""
    fokker_planck = FokkerPlanck.from_problem(problem)
    if fokker_planck:
        _check_fokker_planck(fokker_planck)
        return
    ode = None if problem.unknown_fields else Ode.from_problem(problem)
    if ode:
        _check_ode(ode)
        return
    check_periodic_geometry(problem)
    _check_conditions(problem, problem.conditions)
    forward_problem = _remove_unknown_fields(problem)
    _check_equation_count(forward_problem)
    if problem.has_missing_conditions:
        return
    _check_condition_counts(forward_problem)
    if problem.data and not (problem.unknowns or problem.controls or problem.unknown_fields):
        raise InvalidValueError(
            ("data",),
            "requires an entry in `controls`, `unknowns` or `unknown_fields`, since the conditions already "
            "determine the fields. Add one, remove the conditions that are not known, or remove `data`.",
        )


def detect_missing_conditions(problem: Problem) -> bool:
    """Return True if the data of `problem` are its only costs, and a forward solve would lack conditions.

    The free initial values of an explicit ODE with unknown constants are fitted as further constants.
    """
    if not problem.data or problem.controls or len(problem.costs) > len(problem.data):
        return False
    if not problem.unknown_fields and Ode.from_problem(problem):
        return False
    forward_problem = _remove_unknown_fields(problem)
    _check_equation_count(forward_problem)
    try:
        _check_condition_counts(forward_problem)
    except MissingConditionsError:
        return True
    return False


def _remove_unknown_fields(problem: Problem) -> Problem:
    """Return `problem` with a generic constant for each unknown field, and no condition on only them."""
    if not problem.unknown_fields:
        return problem
    expressions = [condition.residual for condition in problem.conditions]
    values = {
        partial.symbol: sympy.Float(GENERIC_FIELD_VALUE)
        for partial in problem.find_partials(*problem.list_with_integrands(*expressions))
        if partial.field not in problem.states
    }
    integrals = [replace(entry, integrand=entry.integrand.xreplace(values)) for entry in problem.integrals]
    fields = tuple(field for field in problem.fields if field.is_state)
    forward_problem = replace(problem, fields=fields, unknown_fields=(), integrals=tuple(integrals))
    conditions = [
        replace(condition, residual=condition.residual.xreplace(values))
        for condition in problem.conditions
        if forward_problem.find_partials(*problem.list_with_integrands(condition.residual))
    ]
    return replace(forward_problem, conditions=tuple(conditions))


def _check_condition_counts(problem: Problem) -> None:
    """Raise `MissingConditionsError` if `problem` has too few boundary or initial conditions.

    They cannot be counted if it has controls, or more equations than states. Data with a further cost may
    determine a part of the boundary.
    """
    if len(problem.equations) != len(problem.states) or problem.controls:
        return
    if len(problem.data) in (0, len(problem.costs)):
        check_coverage(problem)
    for axis in problem.coordinates:
        # In space, conditions can be counted per coordinate only on a line or on the faces of a box.
        if problem.geometry.is_box or axis.name == TIME or len(problem.coordinates) == 1:
            _check_side_condition_count(problem, axis)


def check_variables_are_used(problem: Problem) -> None:
    """Raise InputError if an unknown constant, unknown field or parameter of `problem` has no effect."""
    expressions = [condition.residual for condition in problem.conditions]
    expressions += [cost.integrand for cost in problem.costs if cost.region not in problem.data]
    expressions += [integral.integrand for integral in problem.integrals]
    expressions += [jump.value for jump in problem.jump_conditions]
    expressions += [source.strength for condition in problem.conditions for source in condition.point_sources]
    used_names = {symbol.name for expression in expressions for symbol in expression.free_symbols}
    used_names |= {partial.field for partial in problem.find_partials(*expressions)}
    for section in ("unknowns", "unknown_fields", "parameters"):
        for name in problem.definition.get(section, ()):
            if name not in used_names:
                raise InvalidValueError(
                    (section, name), "is in no equation or condition. Use it, or remove it."
                )


def _check_conditions(problem: Problem, conditions: Sequence[Condition]) -> None:
    """Raise InputError if one of `conditions` has no field or unknown constant of `problem` in it.

    Also raise it if a source term is not finite at more than `MAX_NONFINITE_FRACTION` of its sample points.
    """
    unknown_symbols = {unknown.symbol for unknown in problem.unknowns}
    integral_symbols = [integral.symbol for integral in problem.integrals]
    for condition in conditions:
        expressions = problem.list_with_integrands(condition.residual)
        field_symbols = [partial.symbol for partial in problem.find_partials(*expressions)]
        if not field_symbols and not any(
            expression.free_symbols & unknown_symbols for expression in expressions
        ):
            raise InvalidValueError(
                condition.key, "contains no field or unknown after simplification. Correct it, or remove it."
            )
        source_term, _ = condition.residual.as_independent(
            *field_symbols, *unknown_symbols, *integral_symbols, as_Add=True
        )
        values = problem.evaluate([source_term], sample_region_points(problem, POINT_COUNT, condition.region))
        nonfinite_fraction = np.mean(~np.isfinite(values))
        if nonfinite_fraction > MAX_NONFINITE_FRACTION:
            raise InvalidValueError(
                condition.key,
                f"is not finite at {nonfinite_fraction:.0%} of its region. "
                "Check its roots, logarithms and divisors.",
            )


def _check_equation_count(problem: Problem) -> None:
    """Raise InputError if `problem` has a state that is in no equation, or fewer equations than states."""
    residuals = [equation.residual for equation in problem.equations]
    partials = problem.find_partials(*problem.list_with_integrands(*residuals))
    used_fields = {partial.field for partial in partials}
    for name in problem.states:
        if name not in used_fields:
            raise InvalidValueError(
                ("fields",), f"has {name}, which is in no equation. Add its equation, or remove it."
            )
    if len(problem.equations) < len(problem.states):
        counts = f"{len(problem.equations)} for {len(problem.states)} fields"
        raise InvalidValueError(
            ("equations",),
            f"are too few: {counts}. Add an equation per field, "
            "or move a field to `controls` or `unknown_fields`.",
        )


def _count_optional_conditions(problem: Problem, equation: Condition, axis: Coordinate, order: int) -> int:
    """Return how many boundary or initial conditions along `axis` the `equation` of `problem` may omit.

    `order` is its differential order in `axis`, and so the usual count. It needs none at an end where it
    degenerates, as on the axis of a cylinder, or at an outflow boundary.
    """
    partials = problem.find_partials(equation.residual)
    coefficients = [
        localize_integrals(problem, equation.residual.diff(partial.symbol)) for partial in partials
    ]
    is_leading = [partial.by.count(axis.name) == order for partial in partials]
    has_variable_leading = any(coefficient.free_symbols for coefficient in compress(coefficients, is_leading))
    if order == 1 and axis.name != TIME and has_variable_leading:
        return 1
    coefficients = [substitute_generic_fields(problem, coefficient) for coefficient in coefficients]
    leading_coefficients = list(compress(coefficients, is_leading))
    interior_values = problem.evaluate(leading_coefficients, sample_region_points(problem, POINT_COUNT))
    optional_count = 0
    for end in (axis.low, axis.high):
        face = Region(((axis.name, end),))
        if not problem.compute_volume(face):
            continue
        face_points = sample_region_points(problem, POINT_COUNT, face)
        is_singular = not np.isfinite(problem.evaluate(coefficients, face_points)).all()
        face_maximum = abs(problem.evaluate(leading_coefficients, face_points)).max()
        if is_singular or face_maximum <= DEGENERACY_TOLERANCE * np.nanmax(abs(interior_values)):
            optional_count += (order + 1) // 2
    return optional_count


def _check_side_condition_count(problem: Problem, axis: Coordinate) -> None:
    """Raise InputError if `problem` has too few boundary or initial conditions along `axis`.

    The required count follows from the equations' orders in that coordinate. A periodic one needs none.
    """
    orders = compute_equation_orders(problem, axis)
    actual_count = sum(list(condition.region.at) == [axis.name] for condition in problem.side_conditions)
    actual_count += len(problem.integral_conditions)
    if axis.name != TIME:
        # On a line, the measure of a surface is its number of points. Elsewhere it may have both ends.
        surfaces = [
            condition.region
            for condition in problem.side_conditions
            if condition.region.surface and not condition.region.at
        ]
        actual_count += sum(
            round(problem.compute_volume(region)) if len(problem.coordinates) == 1 else 2
            for region in surfaces
        )
    if actual_count >= sum(orders) or axis.periodic:
        return
    required_count = sum(
        max(0, order - _count_optional_conditions(problem, equation, axis, order))
        for equation, order in zip(problem.equations, orders, strict=True)
        if order
    )
    if actual_count >= required_count:
        return
    hint = f"Add {required_count - actual_count} at {axis.name} = {axis.low:g}"
    if axis.name != TIME:
        hint += f" or at {axis.name} = {axis.high:g}, or list {axis.name} under periodic"
    raise MissingConditionsError(
        f"are too few: the equations need {required_count} at a fixed {axis.name}, "
        f"and there are {actual_count}. {hint}.",
    )


def _check_ode(ode: Ode) -> None:
    """Raise InputError if `ode` has a vacuous or non-finite constraint, or an end value out of bounds.

    Also raise it if there are unknown constants, but no data, cost or equality to determine them.
    """
    problem = ode.source
    constraint_keys = {constraint.key for constraint in ode.constraints}
    _check_conditions(
        problem, [condition for condition in problem.conditions if condition.key in constraint_keys]
    )
    for condition in problem.side_conditions:
        if condition.key not in constraint_keys:
            _check_end_value(ode, condition)
    has_equalities = ode.fixed or any(
        not constraint.inequality for constraint in ode.constraints if constraint.key[0] != "initial"
    )
    if ode.unknowns and not (problem.costs or has_equalities):
        raise InvalidValueError(
            ("unknowns",),
            f"has {', '.join(problem.guesses)}, which nothing determines. "
            "Add data, a cost, a target or a condition.",
        )


def _check_end_value(ode: Ode, condition: Condition) -> None:
    """Raise InputError if `condition` gives a state of `ode` an initial or final value out of bounds."""
    index = ode.states.index(ode.source.find_partials(condition.residual)[0].field)
    is_initial = condition.region.at[TIME] == ode.start
    value = ode.initial[index] if is_initial else ode.target[ode.fixed.index(index)]
    tolerance = BOUND_TOLERANCE * abs(value)
    if not ode.lower[index] - tolerance <= value <= ode.upper[index] + tolerance:
        bounds = f"[{ode.lower[index]:g}, {ode.upper[index]:g}]"
        message = f"is {value:g}, which lies outside its bounds {bounds}. Change it, or widen them."
        raise InvalidValueError(condition.key, message)


def _check_fokker_planck(problem: FokkerPlanck) -> None:
    """Reject negative diffusion, non-finite drift, and a zero or non-finite initial density."""
    x = np.linspace(problem.left, problem.right, 4097)[1:-1]
    t = np.linspace(problem.start, problem.end, 9)[:, None]
    space = f"[{problem.left:g}, {problem.right:g}]"
    min_diffusion = problem.compile_function(problem.diffusion)(x, t).min()
    if not min_diffusion >= 0:
        message = (
            f"is negative or undefined in {space}: its minimum is {min_diffusion:g}. Make it at least 0."
        )
        raise InvalidValueError(("diffusion",), message)
    if not np.isfinite(problem.compile_function(problem.drift)(x, t)).all():
        raise InvalidValueError(
            ("drift",), f"is not finite everywhere in {space}. Change it, or narrow `space`."
        )
    density = problem.evaluate_initial_density(x)
    if not density.any():
        density = problem.sample_initial_density().density
    if not (np.isfinite(density).all() and density.any()):
        raise InvalidValueError(
            ("initial",), f"is zero everywhere or not finite in {space}. Change it, or change `space`."
        )
