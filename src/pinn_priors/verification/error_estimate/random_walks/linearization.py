"""The residual of a condition at a solution, and the coefficients of its linearization there.

If u is the solution and R(u) its residual, the error e satisfies R + c e + b . grad(e) + A : hess(e) = 0.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.problems.functions import compile_vectorized
from pinn_priors.problems.model import Condition, Problem, get_normal_symbol
from pinn_priors.problems.partials import differentiate_by_symbol
from pinn_priors.problems.quantities.solutions import DifferentiableSolution

PointFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps positions and unit normals, each [point, coordinate], to an array whose first axis is the point."""


class Coefficients(NamedTuple):
    """The coefficients of a linearized condition. Coordinates are in the order of the problem's `domain`."""

    reaction: np.ndarray
    """c, as [point]."""
    drift: np.ndarray
    """b, as [point, coordinate]."""
    diffusion: np.ndarray
    """The symmetric A, as [point, coordinate, coordinate]."""


class LinearizedCondition:
    """`condition` of `problem` at `solution`. It has one field, and derivatives up to the second order."""

    def __init__(self, problem: Problem, condition: Condition, solution: DifferentiableSolution) -> None:
        self.region = condition.region
        self._problem = problem
        self._solution = solution
        self._partials = problem.find_partials(condition.residual)
        self.order = max(len(partial.by) for partial in self._partials)
        derivatives = [differentiate_by_symbol(condition.residual, entry.symbol) for entry in self._partials]
        self.is_linear = not problem.find_partials(*derivatives)
        self._evaluate_derivatives = self._compile_expressions(derivatives)
        self._evaluate_residual = self._compile_expressions([condition.residual])

    def _compile_expressions(self, expressions: Sequence[sympy.Expr]) -> PointFunction:
        """Return a function from positions and normals to the values of `expressions`, [point, index]."""
        coordinates = list(self._problem.domain)
        partials = self._problem.find_partials(*expressions)
        names = [*coordinates, *(get_normal_symbol(name).name for name in coordinates)]
        evaluate = compile_vectorized(expressions, [*names, *(partial.symbol.name for partial in partials)])

        def evaluate_at(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
            points = dict(zip(coordinates, positions.T, strict=True))
            values = self._solution.evaluate_partials(partials, points) if partials else {}
            return evaluate(*positions.T, *normals.T, *(values[partial] for partial in partials))

        return evaluate_at

    def evaluate_residual(self, positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the residual, [point], at `positions` with the unit `normals`, each [point, coordinate]."""
        return self._evaluate_residual(positions, normals)[:, 0]

    def evaluate_coefficients(self, positions: np.ndarray, normals: np.ndarray) -> Coefficients:
        """Return the coefficients at `positions` with the unit `normals`, each [point, coordinate]."""
        point_count, dimension = positions.shape
        coordinates = list(self._problem.domain)
        reaction = np.zeros(point_count)
        drift = np.zeros((point_count, dimension))
        diffusion = np.zeros((point_count, dimension, dimension))
        derivatives = self._evaluate_derivatives(positions, normals)
        for partial, values in zip(self._partials, derivatives.T, strict=True):
            match [coordinates.index(name) for name in partial.by]:
                case []:
                    reaction += values
                case [column]:
                    drift[:, column] += values
                case [row, column]:
                    diffusion[:, row, column] += values / 2
                    diffusion[:, column, row] += values / 2
        return Coefficients(reaction, drift, diffusion)
