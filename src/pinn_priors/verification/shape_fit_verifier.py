"""Verify a fit of constants on a shape, or with interfaces, sources or integrals, by finite elements."""

import numpy as np

from pinn_priors.classical.fields.optimum import COST_FLOOR_FRACTION
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline
from pinn_priors.verification.fit_comparison import FitComparison
from pinn_priors.verification.reconstruction.forward_check import check_forward_solution
from pinn_priors.verification.report import REFERENCE_ACCURACY, Verification

MAX_STATE_ERROR = 0.1
"""The constants of networks that are further from their own solution are no start for a classical fit."""


class ShapeFitVerifier:
    """Verifies solutions of the plain fit `problem` to the relative `tolerance` by `deadline`."""

    def __init__(self, problem: Problem, tolerance: float, deadline: Deadline) -> None:
        self.problem = problem
        self.tolerance = tolerance
        self.deadline = deadline
        accuracy = REFERENCE_ACCURACY * tolerance
        self.comparison = FitComparison(problem, tolerance, accuracy, COST_FLOOR_FRACTION, deadline)

    def __call__(self, networks: Networks) -> Verification:
        """Return the report on the states of `networks` under their own constants, and on those constants."""
        report = check_forward_solution(self.problem, networks, self.tolerance, self.deadline)
        if report.figures.get("state_error", np.inf) <= MAX_STATE_ERROR:
            values = np.array([networks.unknowns[name] for name in self.problem.guesses])
            model = self.comparison.objective.model
            self.comparison.check_fit(report, model.predict(values, self.comparison.observations))
        elif not report.failures:
            report.failures.append("the constants were not compared with a classical fit")
        return report
