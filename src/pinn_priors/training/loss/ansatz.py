"""The ansatz: symbolic formulas for a problem's fields in terms of the networks' outputs."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.problems.analysis.released_scaling import estimate_versioned_scales
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.structured_forms import FokkerPlanck
from pinn_priors.problems.loss import CONDITION_TERM_NAMES, ENERGY, MEAN_AT_START, Term, build_loss_terms
from pinn_priors.problems.model import TIME, Condition, Coordinate, Problem, Unknown
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.problems.partials import Partial, collect_field_partials, differentiate, substitute_fields
from pinn_priors.training.features.recipe_features import resolve_features
from pinn_priors.training.features.registry import parse_spatial_feature
from pinn_priors.training.loss.design_weights import build_design_weight, build_pole_weight
from pinn_priors.training.loss.energy_form import build_energy_form, subtract_offset_energy
from pinn_priors.training.loss.field_transforms import build_unknown_field_formula
from pinn_priors.training.loss.hard_constraints import Lifting, build_lifting
from pinn_priors.training.loss.heads import Head, group_heads
from pinn_priors.training.loss.singularities import build_grading_factor
from pinn_priors.training.loss.unknowns import build_unknown_formula
from pinn_priors.training.sampling.observations import subsample_data_terms
from pinn_priors.training.settings import Settings

SCALING_DESIGN_FRACTION = 0.75
"""Scales are estimated at this fraction of each parameter's range, since its centre is often zero."""


class InputTransform(NamedTuple):
    """The [input] arrays with which the networks receive `(x - centres) * scales`."""

    centres: np.ndarray
    scales: np.ndarray


class Ansatz:
    """The formulas for the fields and unknowns of `settings`, which rewrite the loss in network outputs.

    Constants stay symbolic, so that runs which differ only in them share one compiled step.
    """

    def __init__(self, settings: Settings) -> None:
        recipe = settings.training
        problem = settings.problem
        # `solve`, which sets the scales, builds problems that have no source text, and compiles nothing.
        if not settings.scales:
            problem = translate_definition(problem.definition, symbolic=True)
        self.problem = problem
        self.dependence = problem.dependence
        """Field or network output -> the coordinates that it depends on."""
        self.inputs = problem.inputs
        self.constants = {
            name: value for name, value in problem.constants.items() if name not in problem.names
        }
        density = FokkerPlanck.from_problem(settings.problem) if "mass" in recipe.weights else None
        if density:
            x, profile = density.sample_initial_density()
            self.constants[MEAN_AT_START.name] = np.trapezoid(profile, x) / density.width
        self.scales = settings.scales
        if recipe.scaled and not self.scales:
            self.scales = _estimate_recipe_scales(
                replace(problem, constants=self.constants), settings.scaling_version
            )
        self.normalized_inputs = [
            name for name, axis in self.inputs.items() if recipe.scaled or axis.periodic
        ]
        """The inputs that are mapped to [-1, 1] for the networks."""
        derived_states = _find_derived_states(problem) if recipe.derive_states else {}
        self.outputs = [field for field in problem.fields if field.name not in derived_states]
        self.unknowns = {unknown.symbol: self._build_unknown_formula(unknown) for unknown in problem.unknowns}
        """Each unknown's formula, in the network output of the same name."""
        self.energy = build_energy_form(problem) if recipe.form == "energy" else None
        self.offsets: dict[str, sympy.Expr] = {}
        """Field -> its value where its network's output is zero, apart from any built-in conditions."""
        self.enforced_conditions: set[Condition] = set()
        """The conditions that the formulas satisfy exactly."""
        self.formulas = {
            field.name: self._build_field_formula(field.name, recipe.built_in or bool(self.energy))
            for field in self.outputs
        }
        self.features = [parse_spatial_feature(feature) for feature in resolve_features(settings)]
        self.grading_factor = build_grading_factor(problem, settings.singularities)
        self.amplitudes: list[str] = []
        """The names of the trained factors of singularities. They follow the unknowns in their network."""
        for index, singularity in enumerate(settings.singularities):
            amplitude = sympy.S.One
            if singularity.trained:
                amplitude = sympy.Symbol(f"(amplitude {index})")
                self.amplitudes.append(amplitude.name)
            self.formulas[singularity.field] += amplitude * singularity.build_formula(problem)
        for name, source in derived_states.items():
            self.formulas[name] = differentiate(self.formulas[source], TIME, problem.dependence)

    @property
    def input_parameters(self) -> Sequence[Coordinate]:
        """The parameters that the networks receive: all but those that only shift or scale the fields."""
        trends = self.scales and self.scales.trends
        return trends.input_parameters if trends else self.problem.parameters

    def group_heads(self) -> dict[str, Head]:
        """Return, by network name, which outputs each network has and on which coordinates."""
        return group_heads(self.outputs)

    def define_constant(self, label: str, value: float) -> sympy.Symbol:
        """Store `value` as a constant, and return its SymPy symbol.

        The symbol's name is `label` in parentheses, so that it cannot collide with the user's names.
        """
        self.constants[f"({label})"] = value
        return sympy.Symbol(f"({label})")

    def _build_unknown_formula(self, unknown: Unknown) -> sympy.Expr:
        """Return a SymPy formula for the constant `unknown` in a trained variable, which starts at zero.

        The formula starts at the initial guess, and stays within the constant's bounds.
        """
        if self.scales:
            guess = self.scales.offsets[unknown.name]
            scale = self.scales.sizes[unknown.name]
        else:
            guess = unknown.guess
            scale = abs(unknown.guess) or 1.0
        return build_unknown_formula(unknown, guess, scale, self.define_constant)

    def _build_field_formula(self, name: str, enforce_conditions: bool) -> sympy.Expr:
        """Return a SymPy formula for the field `name`: its network's output, scaled and offset.

        If `enforce_conditions`, the formula satisfies exactly those Dirichlet conditions that it can, and
        they are added to `enforced_conditions`. In the energy form they include prescribed slopes.
        """
        for field in self.problem.unknown_fields:
            if field.name == name:
                return build_unknown_field_formula(self.problem, field, self.scales, self.define_constant)
        offset = sympy.S.Zero
        scale = sympy.S.One
        if self.scales:
            offset = self.define_constant(f"offset {name}", self.scales.offsets[name])
            scale = self.define_constant(f"size {name}", self.scales.sizes[name])
            if self.scales.trends:
                offset += self.scales.trends.build_offset_shift(name)
                scale *= self.scales.trends.build_size_factor(name)
        problem = replace(self.problem, constants={**self.problem.constants, **self.constants})
        lifting = Lifting(offset, sympy.S.One)
        if enforce_conditions:
            lifting = build_lifting(problem, name, offset, self.energy)
        self.offsets[name] = offset
        self.enforced_conditions.update(lifting.conditions)
        return lifting.build_formula(problem, name, scale)

    def get_network_range(self, name: str, head: Head) -> tuple[float, float]:
        """Return the lower and upper bound of the input `name`, as the network of `head` receives it."""
        axis = self.inputs[name]
        low, high = head.ranges.get(name, (axis.low, axis.high))
        if name in self.normalized_inputs:
            return 2 * (low - axis.low) / axis.length - 1, 2 * (high - axis.low) / axis.length - 1
        return low, high

    def compute_input_transform(self) -> InputTransform:
        """Return `centres` and `scales`, each [input], such that networks get `(x - centres) * scales`."""
        centres = np.zeros(len(self.inputs))
        scales = np.ones(len(self.inputs))
        for index, (name, axis) in enumerate(self.inputs.items()):
            if name in self.normalized_inputs:
                centres[index] = axis.low + axis.length / 2
                scales[index] = 2 / axis.length
        return InputTransform(centres, scales)

    def rewrite_expression(self, expression: sympy.Expr) -> sympy.Expr:
        """Return the SymPy `expression` with each field and unknown constant replaced by its formula.

        The result is in the networks' outputs, and their derivatives by the networks' normalized inputs.
        """
        expression = substitute_fields(expression, self.formulas, self.dependence).xreplace(self.unknowns)
        scales = {
            name: self.define_constant(f"gain {name}", 2 / self.inputs[name].length)
            for name in self.normalized_inputs
        }
        chain_rule = {
            partial.symbol: math.prod(scales.get(name, 1) for name in partial.by) * partial.symbol
            for partial in collect_field_partials([expression], self.dependence)
        }
        return expression.xreplace(chain_rule)

    def _list_terms(self, names: Collection[str]) -> list[Term]:
        """Return the loss terms called `names`, as expressions in the fields."""
        return build_loss_terms(self.problem, self.scales, names, self.enforced_conditions, self.energy)

    def build_loss_terms(self, names: Collection[str]) -> Iterator[Term]:
        """Yield the loss terms called `names`, such as `dynamics`, as expressions in the networks' outputs.

        Their residuals are divided by their scales, and those that are identically zero are dropped.
        """
        for index, term in enumerate(subsample_data_terms(self._list_terms(names))):
            if term.name == ENERGY:
                term = self._weight_energy(subtract_offset_energy(self.problem, term, self.offsets))
            # `CompiledTerm` clamps a bound's violation itself, after adding the multiplier's shift.
            roots = [root.args[0] for root in term.roots] if term.name == "bounds" else term.roots
            expressions = [self.rewrite_expression(expression) for expression in (term.remainder, *roots)]
            factor = self.grading_factor if term.name == "dynamics" else 1
            # Each summand is divided separately, so that offsets cancel symbolically and not in float32.
            for k, scale in enumerate(term.units):
                unit = self.define_constant(f"unit {index} {k}", scale)
                summands = sympy.Add.make_args(expressions[k])
                expressions[k] = sympy.Add(*(summand / unit for summand in summands))
            indices = [k for k, root in enumerate(expressions[1:]) if root != 0]
            yield replace(
                term,
                remainder=expressions[0],
                roots=tuple(factor * expressions[1 + k] for k in indices),
                units=(),
                root_weights=tuple(
                    self._build_residual_weight(term, term.roots[k])
                    * self._build_design_weight(term, term.roots[k])
                    for k in indices
                ),
            )

    def _weight_energy(self, term: Term) -> Term:
        """Return the energy `term`, times the factor that evens out the stored energies of any designs."""
        if not (self.energy and self.scales and self.scales.trends):
            return term
        density = self.energy.densities[0]
        weight = build_design_weight(self.scales, sympy.Add(*density.roots), density.region, self.dependence)
        return replace(
            term, roots=tuple(weight * root for root in term.roots), remainder=weight**2 * term.remainder
        )

    def _build_design_weight(self, term: Term, root: sympy.Expr) -> sympy.Expr:
        """Return the factor on `root` of the loss `term` that evens out the designs, or 1 without any."""
        if self.scales and self.scales.trends and term.name in CONDITION_TERM_NAMES:
            arguments = (self.scales, root, term.region, self.dependence)
            return build_design_weight(*arguments) * build_pole_weight(*arguments)
        return sympy.S.One

    def _build_residual_weight(self, term: Term, root: sympy.Expr) -> sympy.Expr:
        """Return the product of the features' factors on `root` of the loss `term`, or 1 for a cost."""
        if term.name not in CONDITION_TERM_NAMES:
            return sympy.S.One
        weights = (
            feature.build_residual_weight(self.problem, root, term.region) for feature in self.features
        )
        return sympy.Mul(*weights)


def _estimate_recipe_scales(problem: Problem, version: int) -> Scales:
    """Return the offsets and magnitudes of the fields of `problem`, by the estimation rules of `version`.

    Each parameter is fixed at `SCALING_DESIGN_FRACTION` of its range.
    """
    design = {axis.name: axis.low + SCALING_DESIGN_FRACTION * axis.length for axis in problem.parameters}
    fixed_problem = replace(problem, constants={**problem.constants, **design}, parameters=())
    return estimate_versioned_scales(fixed_problem, version)


def _find_derived_states(problem: Problem) -> dict[str, str]:
    """Return {v: x}, by name, for the states of `problem` with an equation dx/dt = v.

    Such a v needs no network output, since differentiation gives it. No x is itself derived, or used twice.
    """
    derived: dict[str, str] = {}
    for equation in problem.equations:
        for partial in problem.find_partials(equation.residual):
            if partial.by != (TIME,):
                continue
            source = partial.field
            rate = Partial(source, (TIME,)).symbol - equation.residual
            if rate.is_Symbol and rate.name in problem.states and rate.name != source:
                has_conflict = source in derived or rate.name in derived or rate.name in derived.values()
                if not has_conflict:
                    derived[rate.name] = source
    return derived
