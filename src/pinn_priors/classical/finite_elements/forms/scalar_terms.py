"""The terms of a weak form for numbers: integrals, unknown constants, and scalar conditions."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.classical.finite_elements.forms.model import (
    Point,
    Term,
    Variable,
    build_terms,
    list_space_derivatives,
)
from pinn_priors.classical.finite_elements.forms.probe import Probe
from pinn_priors.classical.finite_elements.mesh.partition import Partition
from pinn_priors.problems.model import TIME, Condition, Integral, Problem, Region, get_normal_symbol
from pinn_priors.problems.partials import Partial


class ScalarTerms(NamedTuple):
    """The scalar `variables` of a weak form, with the `terms` that determine them."""

    variables: list[Variable]
    terms: list[Term]
    multipliers: list[tuple[str, Condition]]
    """As in `WeakForm`."""


def get_space_location(region: Region) -> tuple[tuple[str, float], ...]:
    """Return the pairs of a name and a value for the coordinates of space that `region` fixes."""
    return tuple((name, value) for name, value in region.fixed_coordinates if name != TIME)


def build_region_terms(
    partition: Partition, region: Region, time: float, test: Partial, coefficient: sympy.Expr
) -> list[Term]:
    """Return the terms for the integral of `coefficient` times `test` over `region` of `partition` at `time`.

    At a point it is their value. Raises NoReference if the region is an edge in three dimensions.
    """
    if not partition.is_active(region, time):
        return []
    location = get_space_location(region)
    parts = partition.select_parts(region, time)
    is_on_boundary = bool(parts) and parts[0].is_boundary
    if len(location) == partition.frame.dimension and not is_on_boundary:
        return [Term(Point(location), test, coefficient)]
    if not parts:
        raise NoReference(f"the finite elements cannot integrate at {region}")
    if not is_on_boundary and coefficient.has(*map(get_normal_symbol, partition.frame.names)):
        raise NoReference(f"the finite elements have no normal at {region}, inside the geometry")
    return build_terms(partition, parts, test, coefficient)


def _check_integral(problem: Problem, integral: Integral) -> None:
    """Raise NoReference unless `integral` of `problem` is a number at each time, and has only gradients."""
    if TIME in integral.coordinates or TIME in integral.region.at:
        raise NoReference("the time steps cannot evaluate an integral over the time, or at another time")
    if set(integral.arguments) - {TIME}:
        raise NoReference(
            "the finite elements cannot evaluate an integral over only some coordinates of space"
        )
    for partial in problem.find_partials(integral.integrand):
        if len(list_space_derivatives(partial)) > 1:
            raise NoReference(f"the finite elements cannot integrate {partial} in an equation or a condition")


def _list_fields(problem: Problem, condition: Condition) -> list[Partial]:
    """Return the partials in `condition` of `problem`, including those under its integrals."""
    integrands = [integral.integrand for integral in problem.find_integrals(condition.residual)]
    return problem.find_partials(condition.residual, *integrands)


def _is_gauge(problem: Problem, condition: Condition, scalar_conditions: Sequence[Condition]) -> bool:
    """Return True if `condition` has a field of `problem` whose value is only in `scalar_conditions`."""
    others = [other for other in problem.conditions if other not in scalar_conditions]
    anchored = {partial for other in others for partial in problem.find_partials(other.residual)}
    return any(not partial.by and partial not in anchored for partial in _list_fields(problem, condition))


def _build_reaction_terms(
    probe: Probe, condition: Condition, multiplier: sympy.Symbol, time: float
) -> list[Term]:
    """Return the sources, proportional to `multiplier`, by which `condition` acts on the fields at `time`.

    They are the derivatives of the condition by the fields of the problem of `probe`, as in Lagrange's
    method.
    """
    problem = probe.problem
    expressions = [(condition.region, condition.residual)]
    expressions += [
        (integral.region, integral.integrand) for integral in problem.find_integrals(condition.residual)
    ]
    terms = []
    for region, expression in expressions:
        for partial in problem.find_partials(expression):
            test = Partial(partial.field, list_space_derivatives(partial))
            coefficient = multiplier * expression.diff(partial.symbol)
            terms += build_region_terms(probe.partition, region, time, test, coefficient)
    return terms


def build_scalar_terms(
    probe: Probe, conditions: Sequence[Condition], unknowns: Sequence[Variable], time: float
) -> ScalarTerms:
    """Return the terms at `time` for the integrals of the problem of `probe` and the scalar `conditions`.

    These determine the scalar variables `unknowns`. Each further one, such as a pressure at a point, gets a
    Lagrange multiplier. Raises NoReference if there are too few.
    """
    problem = probe.problem
    partition = probe.partition
    if len(conditions) < len(unknowns):
        names = ", ".join(unknown.name for unknown in unknowns)
        raise IllPosedProblem(f"fewer conditions at a point or on an integral were found than {names} need")
    result = ScalarTerms(list(unknowns), [], [])
    for integral in problem.integrals:
        _check_integral(problem, integral)
        test = Partial(integral.symbol.name)
        result.variables.append(Variable(test.field, is_scalar=True))
        result.terms.append(Term(Point(), test, -integral.symbol))
        result.terms.extend(build_region_terms(partition, integral.region, time, test, integral.integrand))
    ordered = sorted(conditions, key=lambda condition: _is_gauge(problem, condition, conditions))
    for index, condition in enumerate(ordered):
        name = unknowns[index].name if index < len(unknowns) else f"(multiplier {index})"
        if index >= len(unknowns):
            result.variables.append(Variable(name, is_scalar=True))
            result.multipliers.append((name, condition))
            result.terms.extend(_build_reaction_terms(probe, condition, sympy.Symbol(name), time))
        if any(
            len(list_space_derivatives(partial)) > 1 for partial in problem.find_partials(condition.residual)
        ):
            raise NoReference(f"the finite elements cannot impose a second derivative at {condition.region}")
        if get_space_location(condition.region):
            result.terms.extend(
                build_region_terms(partition, condition.region, time, Partial(name), condition.residual)
            )
        else:
            result.terms.append(Term(Point(), Partial(name), condition.residual))
    return result
