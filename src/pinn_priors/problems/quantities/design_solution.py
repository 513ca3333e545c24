"""A solution for ranges of parameters, restricted to one design."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinn_priors.problems.designs import Design
from pinn_priors.problems.model import CoordinateArrays, Problem
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.solutions import DifferentiableSolution, evaluate_fields
from pinn_priors.problems.quantities.values import QuantityValue, compute_quantities


@dataclass(frozen=True)
class DesignSolution:
    """`solution` of `problem` at the parameter values `design`, as a solution of `fixed_problem`."""

    problem: Problem
    solution: DifferentiableSolution
    design: Design

    @cached_property
    def fixed_problem(self) -> Problem:
        """The problem without parameters, in which they are constants with the values of `design`."""
        return self.problem.fix_parameters(self.design)

    def _compute_length_ratio(self, name: str) -> float:
        """Return the length of the coordinate `name` in the box of `problem`, over that in this design."""
        axis = self.problem.domain[name]
        ends = self.problem.to_actual({name: np.array([axis.low, axis.high])}, self.design)[name]
        return axis.length / float(np.ptp(ends))

    def evaluate_partials(
        self, partials: Sequence[Partial], points: CoordinateArrays
    ) -> dict[Partial, np.ndarray]:
        """Return each of `partials`, a field or a derivative, at `points`: coordinate -> [point].

        The points and the derivatives are in the user's coordinates, also where a range ends at a parameter.
        """
        point_count = len(next(iter(points.values())))
        inputs = self.problem.from_actual(points, self.design)
        inputs |= {name: np.full(point_count, value) for name, value in self.design.items()}
        return {
            partial: values * math.prod(map(self._compute_length_ratio, partial.by))
            for partial, values in self.solution.evaluate_partials(partials, inputs).items()
        }

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field name -> values at `points`, which maps coordinates to arrays that broadcast."""
        return evaluate_fields(self, self.problem.names, points)

    def compute_quantities(self) -> dict[str, QuantityValue]:
        """Return name -> value for the problem's quantities at this design."""
        return compute_quantities(self.fixed_problem, self, {})
