"""Apply one transformation to the expressions of a problem."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import sympy

from pinn_priors.problems.model import Condition, Integral, Problem

Transform = Callable[[sympy.Expr], sympy.Expr]


def _map_condition(condition: Condition, transform: Transform) -> Condition:
    """Return `condition` with `transform` applied to its residual, its fluxes and its sources' strengths."""
    fluxes = condition.fluxes and {name: transform(flux) for name, flux in condition.fluxes.items()}
    sources = tuple(
        replace(source, strength=transform(source.strength)) for source in condition.point_sources
    )
    flux = None if condition.flux is None else transform(condition.flux)
    residual = transform(condition.residual)
    return replace(condition, residual=residual, flux=flux, fluxes=fluxes, point_sources=sources)


def _map_integrals(integrals: Iterable[Integral], transform: Transform) -> tuple[Integral, ...]:
    """Return `integrals` with `transform` applied to each integrand."""
    return tuple(replace(integral, integrand=transform(integral.integrand)) for integral in integrals)


def map_conditions(problem: Problem, transform: Transform) -> Problem:
    """Return `problem` with `transform` applied to the expressions of its conditions and integrals."""
    conditions = tuple(_map_condition(condition, transform) for condition in problem.conditions)
    return replace(problem, conditions=conditions, integrals=_map_integrals(problem.integrals, transform))


def map_conditions_and_jumps(problem: Problem, transform: Transform) -> Problem:
    """Return `problem` with `transform` applied to its conditions, integrals and jump conditions."""
    jump_conditions = tuple(
        replace(jump, expression=transform(jump.expression), value=transform(jump.value))
        for jump in problem.jump_conditions
    )
    return replace(map_conditions(problem, transform), jump_conditions=jump_conditions)


def build_forward_problem(problem: Problem, replacements: Mapping[sympy.Expr, sympy.Expr]) -> Problem:
    """Return the problem of the states of `problem` alone, with no costs, unknowns or exact formulas.

    `replacements` maps each unknown constant, and each partial of another field than a state, to its value.
    """

    def substitute(expression: sympy.Expr) -> sympy.Expr:
        return expression.xreplace(replacements)

    quantities = {
        name: replace(
            quantity,
            expression=substitute(quantity.expression),
            integrals=_map_integrals(quantity.integrals, substitute),
        )
        for name, quantity in problem.quantities.items()
    }
    return replace(
        map_conditions_and_jumps(problem, substitute),
        fields=tuple(field for field in problem.fields if field.is_state),
        costs=(),
        exact={},
        unknowns=(),
        unknown_fields=(),
        has_missing_conditions=False,
        actual={name: substitute(expression) for name, expression in problem.actual.items()},
        quantities=quantities,
    )
