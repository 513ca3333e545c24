"""The interface of a solution from which quantities are computed, and its two general implementations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pinn_priors.problems.model import CoordinateArrays, Problem
from pinn_priors.problems.partials import Partial, substitute_fields


class DifferentiableSolution(Protocol):
    """A solution whose fields and their derivatives can be evaluated at any point of its geometry."""

    def evaluate_partials(
        self, partials: Sequence[Partial], points: CoordinateArrays, /
    ) -> dict[Partial, np.ndarray]:
        """Return each of `partials`, a field or a derivative, at `points`: coordinate -> [point].

        The coordinates are the problem's own, in which a range that ends at an unknown is fixed. The caller
        excludes points outside the geometry.
        """
        ...


def evaluate_fields(
    solution: DifferentiableSolution, names: Sequence[str], points: CoordinateArrays
) -> dict[str, np.ndarray]:
    """Return the fields `names` of `solution` at `points`: coordinate -> arrays that broadcast."""
    arrays = np.broadcast_arrays(*points.values())
    flat_points = {name: array.ravel() for name, array in zip(points, arrays, strict=True)}
    values = solution.evaluate_partials(list(map(Partial, names)), flat_points)
    return {partial.field: column.reshape(arrays[0].shape) for partial, column in values.items()}


@dataclass(frozen=True)
class FormulaSolution:
    """The `exact` formulas of `problem`, differentiated symbolically."""

    problem: Problem

    def evaluate_partials(
        self, partials: Sequence[Partial], points: CoordinateArrays
    ) -> dict[Partial, np.ndarray]:
        """Return the formula of each of `partials` at `points`, which maps coordinates to [point] arrays."""
        problem = self.problem
        formulas = [
            substitute_fields(partial.symbol, problem.exact, problem.dependence) for partial in partials
        ]
        return dict(zip(partials, np.moveaxis(problem.evaluate(formulas, points), -1, 0), strict=True))

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field name -> values of its formula at `points`: coordinate -> arrays that broadcast."""
        return evaluate_fields(self, self.problem.names, points)


@dataclass(frozen=True)
class LinearCombination:
    """The sum of `solutions` of `problem`, each times its entry of `coefficients`."""

    problem: Problem
    solutions: Sequence[DifferentiableSolution]
    coefficients: np.ndarray

    def evaluate_partials(
        self, partials: Sequence[Partial], points: CoordinateArrays
    ) -> dict[Partial, np.ndarray]:
        """Return each of `partials` at `points`, which maps coordinates to [point] arrays."""
        terms = [solution.evaluate_partials(partials, points) for solution in self.solutions]
        return {
            partial: np.tensordot(self.coefficients, [term[partial] for term in terms], 1)
            for partial in partials
        }

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field name -> values at `points`, which maps coordinates to arrays that broadcast."""
        return evaluate_fields(self, self.problem.names, points)
