"""Verify a reconstruction: by a classical forward solve, and by its misfit on held-out rows."""

import time

import numpy as np

from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline
from pinn_priors.verification.reconstruction.data_checks import check_against_data
from pinn_priors.verification.reconstruction.forward_check import check_forward_solution
from pinn_priors.verification.report import Verification

MAX_FAILED_SOLVE_FRACTION = 0.1
"""A classical solve that fails after more than this fraction of the time is not repeated in later passes."""

SOLVE_TIME_FRACTION = 0.6
"""The fraction of the remaining time for one verification, half of which the classical solve may take."""


class ReconstructionVerifier:
    """Verifies networks for `problem`, which has unknown fields or missing conditions.

    The states must be within the relative `tolerance`. No classical solve runs past `deadline`.
    """

    def __init__(self, problem: Problem, tolerance: float, deadline: Deadline) -> None:
        self.problem = problem
        self.tolerance = tolerance
        self.deadline = deadline
        self._skip_reason = ""

    def __call__(self, networks: Networks) -> Verification:
        """Return the verification report on the trained `networks`, with their standard deviations."""
        start_time = time.monotonic()
        deadline = self.deadline.take_fraction(SOLVE_TIME_FRACTION)
        report = check_forward_solution(self.problem, networks, self.tolerance, deadline, self._skip_reason)
        max_seconds = MAX_FAILED_SOLVE_FRACTION * (self.deadline.end_time - start_time)
        if "state_error" not in report.figures and time.monotonic() - start_time > max_seconds:
            self._skip_reason = self._skip_reason or report.failures[0].partition(", since ")[2]
        self._add_unknown_fields(report, networks)
        check_against_data(report, networks, self.tolerance)
        return report

    def _add_unknown_fields(self, report: Verification, networks: Networks) -> None:
        """Add a column per unknown field of `networks` to the tables in `report`, empty in the reference."""
        names = [field.name for field in self.problem.unknown_fields]
        if names:
            values = networks.at({name: report.solution[name].to_numpy() for name in self.problem.domain})
            report.solution = report.solution.assign(**{name: values[name] for name in names})
            report.reference = report.reference.assign(**dict.fromkeys(names, np.nan))
