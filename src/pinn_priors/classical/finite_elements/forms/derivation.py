"""Derive the weak form of a second-order problem from its equations and conditions."""

import numpy as np

from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.classical.finite_elements.forms.boundary_terms import BoundaryTermBuilder
from pinn_priors.classical.finite_elements.forms.divergence_form import (
    DivergenceForm,
    build_divergence_form,
    find_leading_partial,
)
from pinn_priors.classical.finite_elements.forms.model import (
    EXTRA_DIFFUSION,
    SurplusCondition,
    Term,
    Variable,
    WeakForm,
    build_terms,
    list_space_derivatives,
)
from pinn_priors.classical.finite_elements.forms.pairing import Pair, pair_equations
from pinn_priors.classical.finite_elements.forms.plate_edges import check_plate_corners, rewrite_edge_moments
from pinn_priors.classical.finite_elements.forms.probe import Probe
from pinn_priors.classical.finite_elements.forms.scalar_terms import (
    build_region_terms,
    build_scalar_terms,
    get_space_location,
)
from pinn_priors.classical.finite_elements.mesh.partition import Part
from pinn_priors.problems.model import TIME, Condition, Problem, Region
from pinn_priors.problems.partials import Partial


class _Derivation:
    """Derives the weak form of the problem of `probe` that holds at `time`."""

    def __init__(self, probe: Probe, time: float) -> None:
        self.probe = probe
        self.problem = probe.problem
        self.partition = probe.partition
        self.time = time
        self.equations: list[Condition] = []
        self.scalar_conditions: list[Condition] = []
        self.facet_conditions: dict[Part, list[Condition]] = {part: [] for part in self.partition.boundary}
        self.surplus_conditions: list[SurplusCondition] = []
        for condition in self.problem.conditions:
            if TIME not in condition.region.at and self.partition.is_active(condition.region, time):
                self._classify_condition(condition)

    def _classify_condition(self, condition: Condition) -> None:
        """List `condition` as an equation in space, a condition on facets, or one scalar equation."""
        region = condition.region
        if not self.problem.find_partials(condition.residual):
            self.scalar_conditions.append(condition)
            return
        if condition in self.problem.equations:
            self.equations.append(condition)
            return
        parts = self.partition.select_parts(region, self.time)
        is_point = len(get_space_location(region)) == self.partition.frame.dimension
        if is_point and not (parts and parts[0].is_boundary):
            self.scalar_conditions.append(condition)
        elif not parts:
            raise NoReference(f"the finite elements cannot impose a condition at {region}")
        else:
            for part in parts:
                self.facet_conditions.setdefault(part, []).append(condition)

    def _build_volume_terms(self, pair: Pair, form: DivergenceForm) -> list[Term]:
        """Return the terms inside the geometry for the equation of `pair`, in divergence `form`."""
        partition = self.partition
        terms = build_terms(partition, partition.subdomains, Partial(pair.field), form.source)
        for name, flux in form.fluxes.items():
            terms += build_terms(partition, partition.subdomains, Partial(pair.field, (name,)), -flux)
        for source in pair.equation.point_sources:
            region = Region(tuple(source.location.items()))
            terms += build_region_terms(
                partition, region, self.time, Partial(pair.field), form.factor * source.strength
            )
        return terms

    def _build_diffusion_terms(self, pair: Pair, form: DivergenceForm) -> list[Term]:
        """Return `EXTRA_DIFFUSION` times a linear diffusion as in the equation of `pair` and `form`."""
        terms = []
        for name in form.fluxes:
            leading = find_leading_partial(self.probe, pair.equation.residual, name)
            if leading is not None and leading.field == pair.field:
                gradient = Partial(pair.field, (name,))
                values = self.probe.evaluate([form.fluxes[name].diff(gradient.symbol)])
                coefficient = -EXTRA_DIFFUSION * float(np.nan_to_num(values).mean()) * gradient.symbol
                terms += build_terms(self.partition, self.partition.subdomains, gradient, coefficient)
        return terms

    def _build_boundary_terms(self, builder: BoundaryTermBuilder, unknowns: list[Variable]) -> list[Term]:
        """Return the terms on all facets, by `builder`, and note the conditions that they may not impose.

        On a line, a flux without a condition is appended to the scalar `unknowns`, and the conditions that no
        flux takes determine these.
        """
        groups: dict[tuple[tuple[Condition, ...], bool, bool], list[Part]] = {}
        for part, conditions in self.facet_conditions.items():
            rewritten = tuple(rewrite_edge_moments(self.probe, conditions, part))
            groups.setdefault((rewritten, part.is_boundary, builder.is_on_axis(part)), []).append(part)
        boundaries = {key: builder.build_boundary_terms(key[0], parts) for key, parts in groups.items()}
        unknowns += [flux for boundary in boundaries.values() for flux in boundary.unknown_fluxes]
        flux_count = sum(form.normal_flux != 0 for form in builder.forms.values())
        is_line = self.partition.frame.dimension == 1
        for key, boundary in boundaries.items():
            unused = boundary.unused_conditions
            while unused and is_line and len(self.scalar_conditions) < len(unknowns):
                self.scalar_conditions.append(unused.pop())
            doubtful = key[0] if len(key[0]) > flux_count else unused
            self.surplus_conditions += [SurplusCondition(condition, groups[key]) for condition in doubtful]
        return [term for boundary in boundaries.values() for term in boundary.terms]

    def build_form(self, unknowns: list[Variable]) -> WeakForm:
        """Return the weak form, in which the scalar variables `unknowns` are solved for too."""
        problem = self.problem
        pairs = pair_equations(problem, self.equations, problem.names, list(self.facet_conditions.values()))
        pressures = [pair.field for pair in pairs if pair.is_pressure]
        forms = {pair.field: build_divergence_form(self.probe, pair.equation, pressures) for pair in pairs}
        terms = []
        for pair in pairs:
            terms += self._build_volume_terms(pair, forms[pair.field])
            if not problem.time:
                terms += self._build_diffusion_terms(pair, forms[pair.field])
        field_ranges = self.probe.field_ranges
        terms += self._build_boundary_terms(BoundaryTermBuilder(self.probe, pairs, forms), unknowns)
        scalars = build_scalar_terms(self.probe, self.scalar_conditions, unknowns, self.time)
        variables = [
            Variable(name, False, name in pressures, field_ranges[name].mean) for name in problem.names
        ]
        return WeakForm(
            (*variables, *scalars.variables),
            (*terms, *scalars.terms),
            tuple(self.surplus_conditions),
            tuple(scalars.multipliers),
        )


def _check_levels(problem: Problem) -> None:
    """Raise NoReference if a constant can be added to a field of `problem`, as only its gradient occurs."""
    expressions = [condition.residual for condition in problem.conditions]
    expressions += [source.strength for condition in problem.conditions for source in condition.point_sources]
    expressions += [integral.integrand for integral in problem.integrals]
    partials = problem.find_partials(*expressions)
    for name in problem.names:
        if all(list_space_derivatives(partial) for partial in partials if partial.field == name):
            raise IllPosedProblem(
                f"the solution is not unique: only derivatives of {name} occur; give its value at a point"
            )


def derive_weak_form(probe: Probe, time: float = 0.0, solves_unknowns: bool = True) -> WeakForm:
    """Return the weak form of the second-order problem of `probe`, with the conditions that hold at `time`.

    The unknown constants are variables if `solves_unknowns`, and otherwise stay parameters. Initial
    conditions are not part of it. Raises NoReference.
    """
    _check_levels(probe.problem)
    check_plate_corners(probe.problem)
    unknowns = [
        Variable(unknown.name, is_scalar=True, initial_value=unknown.guess)
        for unknown in probe.problem.unknowns
        if solves_unknowns
    ]
    return _Derivation(probe, time).build_form(unknowns)
