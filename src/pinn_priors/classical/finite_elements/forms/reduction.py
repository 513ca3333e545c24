"""Rewrite a problem as a system of second order whose leading coefficients have no derivative.

Fields that an equation defines explicitly, such as stresses, are eliminated. Derivatives of order three and
four become derivatives of an auxiliary moment, and gradients in leading coefficients auxiliary fields.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import sympy

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.finite_elements.forms.model import list_space_derivatives, remove_derivative
from pinn_priors.problems.expression_mapping import map_conditions
from pinn_priors.problems.functions import FUNCTIONS
from pinn_priors.problems.model import INTERIOR, Condition, Field, Problem
from pinn_priors.problems.partials import Partial, collect_field_partials, differentiate

Formulas = Mapping[Partial, sympy.Expr]
"""A field or a derivative -> the expression that replaces it, also under further derivatives."""

STEP = FUNCTIONS["step"].build


@dataclass(frozen=True)
class ReducedProblem:
    """A second-order `problem`, whose fields give those of the `original` by the `substitutions` in turn."""

    original: Problem
    problem: Problem
    substitutions: tuple[Formulas, ...] = ()

    def express_partial(self, partial: Partial) -> sympy.Expr:
        """Return `partial` of a field of the original problem as an expression in the remaining fields."""
        dependence = self.original.dependence | self.problem.dependence
        return reduce(
            lambda expression, formulas: _substitute_formulas(expression, formulas, dependence),
            self.substitutions,
            partial.symbol,
        )


def _substitute_formulas(
    expression: sympy.Expr, formulas: Formulas, dependence: Mapping[str, tuple[str, ...]]
) -> sympy.Expr:
    """Return `expression` with `formulas` in place of their partials and of all derivatives of these.

    `dependence` maps each field to the coordinates that it depends on.
    """
    replacements = {}
    for partial in collect_field_partials([expression], dependence):
        for base, formula in formulas.items():
            if base.field == partial.field and all(
                base.by.count(name) <= partial.by.count(name) for name in base.by
            ):
                for name in reduce(remove_derivative, base.by, partial).by:
                    formula = differentiate(formula, name, dependence)
                replacements[partial.symbol] = _substitute_formulas(formula, formulas, dependence)
    return expression.xreplace(replacements)


def _apply_formulas(reduced: ReducedProblem, problem: Problem, formulas: Formulas) -> ReducedProblem:
    """Return `reduced` with `problem` as its problem, after `formulas` are substituted in that."""
    dependence = reduced.problem.dependence | problem.dependence
    substituted = map_conditions(
        problem, lambda expression: _substitute_formulas(expression, formulas, dependence)
    )
    return ReducedProblem(reduced.original, substituted, (*reduced.substitutions, formulas))


def _get_space_order(problem: Problem, field: str) -> int:
    """Return the highest order of a derivative in space of `field` in the equations of `problem`."""
    partials = problem.find_partials(*(equation.residual for equation in problem.equations))
    return max(
        (len(list_space_derivatives(partial)) for partial in partials if partial.field == field), default=0
    )


def _solve_definition(reduced: ReducedProblem, equation: Condition, name: str) -> sympy.Expr | None:
    """Return the field `name` of `reduced` in terms of the gradients of others, if `equation` defines it so.

    The other equations may have only first derivatives of that field, and only in space.
    """
    problem = reduced.problem
    symbol = Partial(name).symbol
    coefficient = equation.residual.diff(symbol)
    if coefficient == 0 or problem.find_partials(coefficient) or equation.point_sources:
        return None
    formula = -equation.residual.xreplace({symbol: sympy.S.Zero}) / coefficient
    inputs = problem.find_partials(formula)
    if any(partial.field == name or len(partial.by) > 1 for partial in inputs):
        return None
    uses = problem.find_partials(*(condition.residual for condition in problem.conditions))
    if any(partial.field == name and partial.by != list_space_derivatives(partial)[:1] for partial in uses):
        return None
    has_gradient = any(list_space_derivatives(partial) for partial in inputs)
    # A pressure that is proportional to a divergence stays, since its elimination would lock the elements.
    has_diffusing_input = any(_get_space_order(reduced.original, partial.field) > 1 for partial in inputs)
    is_pressure = has_diffusing_input and _get_space_order(problem, name) > 0
    return formula if has_gradient and not is_pressure else None


def _move_into_fluxes(problem: Problem, equation: Condition, name: str) -> Condition:
    """Return `equation` of `problem` with the field `name` in its fluxes, where it has its gradient."""
    fluxes = dict(equation.fluxes or {})
    for axis in problem.space:
        flux = fluxes.get(axis.name, sympy.S.Zero)
        coefficient = equation.residual.diff(Partial(name, (axis.name,)).symbol)
        if coefficient != 0 and not flux.has(Partial(name).symbol):
            fluxes[axis.name] = flux + coefficient * Partial(name).symbol
    return replace(equation, fluxes=fluxes or None)


def _eliminate_defined_fields(reduced: ReducedProblem) -> ReducedProblem:
    """Return `reduced` without the fields that an equation defines by the gradients of others."""
    problem = reduced.problem
    for equation in problem.equations:
        for field in problem.fields:
            formula = _solve_definition(reduced, equation, field.name)
            if formula is None:
                continue
            conditions = tuple(
                _move_into_fluxes(problem, condition, field.name)
                if condition.region == INTERIOR
                else condition
                for condition in problem.conditions
                if condition is not equation
            )
            fields = tuple(other for other in problem.fields if other != field)
            remaining = replace(problem, conditions=conditions, fields=fields)
            return _eliminate_defined_fields(
                _apply_formulas(reduced, remaining, {Partial(field.name): formula})
            )
    return reduced


def get_moment_name(field_name: str) -> str:
    """Return the name of the auxiliary field for the second derivatives of the field `field_name`."""
    return f"(moment of {field_name})"


def _find_moment(problem: Problem, name: str) -> sympy.Expr:
    """Return a continuous expression in the second derivatives of the fourth-order field `name` of `problem`.

    It is the Laplacian, or on a line the bending moment that the jump conditions state, less its steps.
    """
    laplacian = sympy.Add(*(Partial(name, (axis.name,) * 2).symbol for axis in problem.space))
    moment = laplacian
    steps = sympy.S.Zero
    for jump in problem.jump_conditions:
        orders = [
            len(partial.by) for partial in problem.find_partials(jump.expression) if partial.field == name
        ]
        if orders and len(problem.space) > 1:
            raise NoReference("the finite elements have no weak form for a plate with an interface")
        if max(orders, default=0) == 2:
            moment = jump.expression
            steps += sum(
                jump.value * STEP(sympy.Symbol(axis) - value) for axis, value in jump.region.at.items()
            )
    return moment - steps


def _introduce_moment(reduced: ReducedProblem, field: Field) -> ReducedProblem:
    """Return `reduced` with an auxiliary field, the moment, in place of a second derivative of `field`."""
    problem = reduced.problem
    auxiliary = Field(get_moment_name(field.name), field.coordinates)
    replaced = Partial(field.name, (problem.space[-1].name,) * 2)
    definition = _find_moment(problem, field.name) - Partial(auxiliary.name).symbol
    coefficient = definition.diff(replaced.symbol)
    if coefficient == 0 or problem.find_partials(coefficient):
        raise NoReference(f"the finite elements need a moment that is linear in {replaced}")
    formula = -definition.xreplace({replaced.symbol: sympy.S.Zero}) / coefficient
    result = _apply_formulas(
        reduced, replace(problem, fields=(*problem.fields, auxiliary)), {replaced: formula}
    )
    equation = Condition(INTERIOR, replaced.symbol - formula, problem.equations[0].key)
    return replace(result, problem=replace(result.problem, conditions=(*result.problem.conditions, equation)))


def _introduce_gradients(problem: Problem) -> Problem:
    """Return `problem` with continuous auxiliary fields for the gradients that multiply second derivatives.

    Equations that state their fluxes need none.
    """
    auxiliaries: dict[Partial, Field] = {}
    conditions = list(problem.conditions)
    for equation in problem.equations:
        partials = problem.find_partials(equation.residual)
        coefficients = {
            partial.symbol: equation.residual.diff(partial.symbol)
            for partial in partials
            if len(list_space_derivatives(partial)) == 2
        }
        gradients = [
            partial
            for partial in problem.find_partials(*coefficients.values())
            if list_space_derivatives(partial)
        ]
        if equation.fluxes is not None or not gradients or any(len(partial.by) > 1 for partial in gradients):
            continue
        auxiliaries |= {
            partial: Field(f"({partial})", problem.dependence[partial.field]) for partial in gradients
        }
        replacements = {partial.symbol: sympy.Symbol(auxiliaries[partial].name) for partial in gradients}
        residual = equation.residual.xreplace(dict.fromkeys(coefficients, sympy.S.Zero))
        residual += sum(
            symbol * coefficient.xreplace(replacements) for symbol, coefficient in coefficients.items()
        )
        conditions[conditions.index(equation)] = replace(equation, residual=residual)
    for partial, field in auxiliaries.items():
        conditions.append(Condition(INTERIOR, sympy.Symbol(field.name) - partial.symbol, conditions[0].key))
    return replace(problem, conditions=tuple(conditions), fields=(*problem.fields, *auxiliaries.values()))


def reduce_problem(problem: Problem) -> ReducedProblem:
    """Return `problem` as a system of second order in space, without inequalities. Raises NoReference."""
    equalities = replace(
        problem, conditions=tuple(condition for condition in problem.conditions if not condition.inequality)
    )
    reduced = _eliminate_defined_fields(ReducedProblem(problem, equalities))
    for field in reduced.problem.fields:
        if _get_space_order(reduced.problem, field.name) > 2:
            reduced = _introduce_moment(reduced, field)
    return replace(reduced, problem=_introduce_gradients(reduced.problem))
