"""The energy form of the loss: a problem's energy, over networks that have its essential conditions built in.

A penalty on those conditions would move the minimizer, so a problem is refused if it would need one.
"""

from collections.abc import Mapping
from dataclasses import replace

import sympy

from pinn_priors.problems.analysis.convexity import is_affine
from pinn_priors.problems.analysis.energy.derivation import derive_energy
from pinn_priors.problems.analysis.energy.model import Energy, NoEnergy
from pinn_priors.problems.analysis.energy.variations import format_key, substitute_zeros
from pinn_priors.problems.loss import Term
from pinn_priors.problems.model import Problem
from pinn_priors.training.loss.hard_constraints import build_lifting

MAX_CACHED_ENERGIES = 32
"""A solver rebuilds its loss many times, and a derivation takes up to a second."""

_energies: dict[tuple, Energy] = {}
"""The latest results of `build_energy_form`, by everything that they depend on."""


def _check_essential_conditions(problem: Problem, energy: Energy) -> None:
    """Raise NoEnergy unless every essential condition of the `energy` of `problem` can be built in."""
    liftings = (build_lifting(problem, name, sympy.S.Zero, energy) for name in problem.names)
    enforced = {condition for lifting in liftings for condition in lifting.conditions}
    for essential in energy.essential_conditions:
        if essential.condition not in enforced:
            key = format_key(essential.condition.key)
            raise NoEnergy(f"the values of {key} are not smooth, or contradict those on another face")


def build_energy_form(problem: Problem) -> Energy:
    """Return the energy on which networks for `problem` can be trained, or raise NoEnergy with the reason.

    The energy must be valid over the whole range of each parameter.
    """
    structure = (
        problem.is_tensor_product,
        problem.coordinates,
        problem.parameters,
        problem.fields,
        problem.conditions,
        problem.costs,
    )
    key = (structure, tuple(problem.constants.items()))
    if key not in _energies:
        energy = derive_energy(problem, {axis.name: (axis.low, axis.high) for axis in problem.parameters})
        _check_essential_conditions(problem, energy)
        if len(_energies) >= MAX_CACHED_ENERGIES:
            _energies.clear()
        _energies[key] = energy
    return _energies[key]


def subtract_offset_energy(problem: Problem, term: Term, offsets: Mapping[str, sympy.Expr]) -> Term:
    """Return the energy `term` of `problem` minus its value for the constant fields `offsets`, by name.

    The minimizer is the same, but an offset such as 293 K no longer hides the energy's changes in rounding.
    The roots of the result vanish at `offsets`.
    """
    derivatives = [partial for partial in problem.find_partials(*term.roots) if partial.by]
    at_offsets = {sympy.Symbol(name): offset for name, offset in offsets.items()}
    deviations = {symbol: symbol - offset for symbol, offset in at_offsets.items()}
    roots = tuple(root.xreplace(deviations) for root in term.roots)
    if not is_affine(problem, term.remainder):
        remainder = term.remainder - term.remainder.xreplace(at_offsets)
    else:
        remainder = term.remainder.xreplace(deviations)
    for root, deviation in zip(term.roots, roots, strict=True):
        remainder += 2 * substitute_zeros(root, derivatives).xreplace(at_offsets) * deviation
    return replace(term, roots=roots, remainder=remainder)
