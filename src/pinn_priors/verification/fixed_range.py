"""Evaluate a solution at the points of a table, whose ranges do not depend on unknown constants."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pinn_priors.problems.model import CoordinateArrays, Problem, Solution


@dataclass(frozen=True)
class FixedRangeSolution:
    """Evaluates `solution` in the coordinates of `problem`, whose free ranges depend on `unknowns`."""

    problem: Problem
    solution: Solution
    unknowns: Mapping[str, float]

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return the solution's fields by name at `points`, which are in the problem's fixed box.

        A coordinate whose range depends on unknown constants, such as a free final time, is rescaled first.
        """
        return self.solution.at(self.problem.to_actual(points, self.unknowns))
