"""A reference as solutions with derivatives at two resolutions, and its quantities with their uncertainty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from pinn_priors.problems.model import CoordinateArrays, Problem
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.solutions import DifferentiableSolution, FormulaSolution
from pinn_priors.problems.quantities.values import QuantityValue, compute_quantities
from pinn_priors.verification.references.interface import Reference, SolutionReference

if TYPE_CHECKING:
    from pinn_priors.classical.fields.piecewise import Piecewise

UNCERTAINTY_FACTOR = 2.0
"""A quantity's change between two resolutions, times this, bounds its error if that falls by a third."""

QUADRATURE_ACCURACY = 1e-7
"""Of a reference's integrals. Its derivatives jump between cells, so that finer rules gain little."""


class ReferenceQuantity(NamedTuple):
    """A quantity's `expected` value by a reference, and the `uncertainty` of that as a relative error."""

    expected: QuantityValue
    uncertainty: float


@dataclass(frozen=True)
class ReferenceSolutions:
    """The reference of `problem`, as a `solution` with its `unknowns`, and both at a lower resolution."""

    problem: Problem
    solution: DifferentiableSolution
    unknowns: Mapping[str, float]
    coarse_solution: DifferentiableSolution | None
    coarse_unknowns: Mapping[str, float]
    field_uncertainty: float = 0.0
    """A relative error of the fields that the two resolutions share, and so do not show."""

    @cached_property
    def quantities(self) -> dict[str, ReferenceQuantity]:
        """The value of each quantity of the problem by name, with its uncertainty."""
        values = compute_quantities(self.problem, self.solution, self.unknowns, QUADRATURE_ACCURACY)
        coarse_values = values
        if self.coarse_solution:
            coarse_values = compute_quantities(
                self.problem, self.coarse_solution, self.coarse_unknowns, QUADRATURE_ACCURACY
            )
        quantities = {}
        for name, value in values.items():
            change = value.compute_relative_error(coarse_values[name].value)
            uncertainty = UNCERTAINTY_FACTOR * change + value.quadrature_error / value.magnitude
            quantities[name] = ReferenceQuantity(value, uncertainty + self.field_uncertainty)
        return quantities


class SolutionWithUnknowns(DifferentiableSolution, Protocol):
    """A solution with derivatives that also has the values of the unknown constants."""

    @property
    def unknowns(self) -> Mapping[str, float]: ...


@runtime_checkable
class TwoLevelReference(Protocol):
    """A reference that has its solution at two resolutions, both with derivatives."""

    @property
    def solution(self) -> DifferentiableSolution: ...

    @property
    def coarse_solution(self) -> SolutionWithUnknowns: ...


@dataclass(frozen=True)
class _SeriesSolution:
    """A solution whose `fields` are piecewise Legendre series, by name."""

    fields: Mapping[str, "Piecewise"]

    def evaluate_partials(
        self, partials: Sequence[Partial], points: CoordinateArrays
    ) -> dict[Partial, np.ndarray]:
        """Return each of `partials`, a field or a derivative, at `points`: coordinate -> [point]."""
        return {partial: self.fields[partial.field].at(points, partial.by) for partial in partials}


def extract_reference_solutions(reference: Reference) -> ReferenceSolutions | None:
    """Return the solutions of `reference` that have derivatives, or None if it has only values or none."""
    # A solve without a reference imports this module, and no classical solver.
    from pinn_priors.classical.fields.reference import FieldReference

    problem = reference.problem
    unknowns = reference.unknowns
    if isinstance(reference, TwoLevelReference):
        coarse = reference.coarse_solution
        return ReferenceSolutions(problem, reference.solution, unknowns, coarse, coarse.unknowns)
    if not isinstance(reference, SolutionReference):
        return None
    if problem.exact and isinstance(reference.solution, FieldReference | FormulaSolution):
        formulas = FormulaSolution(problem)
        return ReferenceSolutions(problem, formulas, unknowns, None, unknowns, reference.uncertainty)
    discrete = (
        reference.solution.discrete_solution if isinstance(reference.solution, FieldReference) else None
    )
    if discrete is None:
        return None
    coarse_solution = _SeriesSolution(discrete.coarse_fields)
    return ReferenceSolutions(problem, _SeriesSolution(discrete.fields), unknowns, coarse_solution, unknowns)
