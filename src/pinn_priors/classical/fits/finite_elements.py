"""Predict the data of a problem on a shape by its finite-element reference."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.finite_elements.availability import require_ngsolve
from pinn_priors.fitting.estimation import Estimator
from pinn_priors.fitting.model import FitModel, UnknownVector
from pinn_priors.fitting.observations import Observations, RowVector
from pinn_priors.fitting.search import SearchPlan
from pinn_priors.problems.expression_mapping import build_forward_problem
from pinn_priors.problems.model import Problem, Solution
from pinn_priors.progress import Deadline

SEARCH_TOLERANCE = 1e-3
"""Of a solution, while minima are only ranked."""

TOLERANCE_FRACTION = 0.1
"""A converged fit's solutions over its cost, in tolerance. A corner makes each further digit expensive."""

START_COUNT = 4
"""Per round of the search. Each solve generates a mesh, and takes about a second."""


class FiniteElementModel(FitModel):
    """Solves `problem` anew for each value of its unknowns, to the relative `tolerance` by `deadline`."""

    def __init__(self, problem: Problem, tolerance: float, deadline: Deadline) -> None:
        self.problem = problem
        self.deadline = deadline
        self.accuracy = tolerance
        self.difference_step = tolerance**0.5
        self.jacobian_accuracy = self.difference_step
        self._solve_cached = lru_cache(len(problem.unknowns) + 3)(self._solve_states)

    def predict(self, values: UnknownVector, observations: Observations) -> RowVector:
        """Return [data row]: the solution at `observations` for the constants `values`, or NaN on failure."""
        states = self._solve_cached(*values)
        if states is None:
            return np.full(len(observations), np.nan)
        return np.concatenate([states.at(rows.columns)[rows.field] for rows in observations.tables])

    def _solve_states(self, *constants: float) -> Solution | None:
        """Return the states with the unknowns at `constants`, or None if the solve fails."""
        pairs = zip(self.problem.unknowns, constants, strict=True)
        forward = build_forward_problem(
            self.problem, {unknown.symbol: sympy.Float(x) for unknown, x in pairs}
        )
        try:
            with require_ngsolve():
                from pinn_priors.classical.finite_elements.reference import solve_by_finite_elements
            return solve_by_finite_elements(
                replace(forward, quantities={}), self.accuracy, self.deadline
            ).fine[0]
        except NoReference:
            return None


def build_finite_element_estimator(
    problem: Problem, tolerance: float, effort: int, deadline: Deadline
) -> Estimator:
    """Return an estimator that fits the unknown constants of `problem`, which is no tensor-product problem.

    Its converged cost has the relative error `tolerance`. A higher search level `effort`, from 0, has more
    starts. No solve runs past `deadline`.
    """
    plan = SearchPlan(
        model=FiniteElementModel(problem, SEARCH_TOLERANCE, deadline),
        relaxed_model=None,
        evolution_coordinate=None,
        round_count=2**effort,
        screened_count=START_COUNT,
        descent_count=2,
        scan_count=START_COUNT,
        swap_count=0,
        hit_count=2,
    )
    accurate_model = FiniteElementModel(problem, TOLERANCE_FRACTION * tolerance, deadline)
    return Estimator(problem, plan, accurate_model, Observations.from_problem(problem))
