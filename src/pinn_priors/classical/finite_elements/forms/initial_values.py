"""The weak forms that project a problem's initial values onto a finite-element space."""

import sympy

from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.classical.finite_elements.forms.model import Point, Term, WeakForm, build_terms
from pinn_priors.classical.finite_elements.forms.probe import Probe
from pinn_priors.classical.finite_elements.forms.scalar_terms import get_space_location
from pinn_priors.problems.model import TIME, Condition, Problem
from pinn_priors.problems.partials import Partial


def _solve_initial_condition(problem: Problem, condition: Condition) -> tuple[Partial, sympy.Expr]:
    """Return the field or derivative in time that `condition` of `problem` prescribes, and its value.

    Raises NoReference unless it prescribes one, in a volume, at the start.
    """
    assert problem.time
    region = condition.region
    partials = problem.find_partials(condition.residual)
    is_initial = region.at[TIME] == problem.time.low and not (region.surface or get_space_location(region))
    if is_initial and len(partials) == 1 and set(partials[0].by) <= {TIME}:
        coefficient = condition.residual.diff(partials[0].symbol)
        value = -condition.residual.xreplace({partials[0].symbol: sympy.S.Zero}) / coefficient
        if {symbol.name for symbol in value.free_symbols} <= problem.domain.keys():
            return partials[0], value.subs(sympy.Symbol(TIME), problem.time.low)
    raise NoReference(
        f"the time steps need explicit initial values, and cannot impose a condition at {region}"
    )


def derive_projection_forms(probe: Probe, form: WeakForm) -> list[WeakForm]:
    """Return a weak form per initial derivative in time that `form` needs, and at least one.

    Its solution is the L2 projection of the initial values in the problem of `probe`, or else of each
    variable's typical value. Raises NoReference if an initial value is missing.
    """
    problem = probe.problem
    partition = probe.partition
    assert problem.time
    is_scalar = {variable.name: variable.is_scalar for variable in form.variables}

    def build_value_terms(name: str, value: sympy.Expr, condition: Condition | None = None) -> list[Term]:
        if is_scalar[name]:
            return [Term(Point(), Partial(name), sympy.S(value))]
        parts = (
            partition.select_parts(condition.region, condition.region.at[TIME])
            if condition
            else partition.subdomains
        )
        return build_terms(partition, parts, Partial(name), value)

    value_terms: dict[Partial, list[Term]] = {}
    for condition in problem.conditions:
        if TIME in condition.region.at:
            partial, value = _solve_initial_condition(problem, condition)
            value_terms.setdefault(partial, []).extend(build_value_terms(partial.field, -value, condition))
    forms = []
    for order in range(max(1, *form.time_orders.values())):
        terms = []
        for variable in form.variables:
            partial = Partial(variable.name, (TIME,) * order)
            if partial not in value_terms and order < form.time_orders[variable.name]:
                raise IllPosedProblem(f"the time steps need an initial value of {partial}")
            default_terms = build_value_terms(
                variable.name, sympy.Float(0 if order else -variable.initial_value)
            )
            terms += build_value_terms(variable.name, sympy.Symbol(variable.name))
            terms += value_terms.get(partial, default_terms)
        forms.append(WeakForm(form.variables, tuple(terms)))
    return forms
