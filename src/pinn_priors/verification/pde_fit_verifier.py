"""Verify a fit by networks: solve the equations under its unknowns, and compare with the reference."""

from dataclasses import replace

import numpy as np

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fields.fitting import solve_fitted_fields
from pinn_priors.classical.fields.optimum import COST_FLOOR_FRACTION
from pinn_priors.fitting.minimum import Minimum
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline
from pinn_priors.verification.fit_comparison import FitComparison
from pinn_priors.verification.optimum_comparison import compute_state_error
from pinn_priors.verification.references.field_optimum import FieldOptimumReference
from pinn_priors.verification.references.interface import MissingReference
from pinn_priors.verification.report import REFERENCE_ACCURACY, Verification
from pinn_priors.verification.response_checks import check_response, solve_response


class FieldFitVerifier:
    """Verifies solutions of the plain fit `problem` to `tolerance` by `deadline`, with one search."""

    def __init__(self, problem: Problem, tolerance: float, deadline: Deadline) -> None:
        self.problem = problem
        self.tolerance = tolerance
        self.deadline = deadline
        self.accuracy = REFERENCE_ACCURACY * tolerance
        self.comparison = FitComparison(problem, tolerance, self.accuracy, COST_FLOOR_FRACTION, deadline)
        self.table = MissingReference(problem, self.comparison.failure).tabulate_fields()
        self.reference_error = np.nan
        self.tabulated_minimum: Minimum | None = None
        if self.comparison.estimate:
            self._tabulate_minimum(self.comparison.estimate.minimum)

    def __call__(self, networks: Networks) -> Verification:
        """Return the verification report on trained `networks` whose constants were fitted to data.

        The equations are solved classically under those constants, and the fit is compared with a global one.
        """
        report = self._build_report(networks)
        try:
            response = solve_response(self.problem, networks.build_derivative, self.accuracy, self.deadline)
        except NoReference as failure:
            estimates = ", ".join(f"{name} = {value:.3g}" for name, value in networks.unknowns.items())
            report.failures.append(f"training ended at {estimates}, and {failure}")
            return report
        predictions = [response.states.at(rows.columns)[rows.field] for rows in self.problem.data]
        minimum = self.comparison.check_fit(report, np.concatenate(predictions))
        if minimum and minimum is not self.tabulated_minimum:
            self._tabulate_minimum(minimum)
            retabulated = self._build_report(networks)
            report = replace(report, solution=retabulated.solution, reference=retabulated.reference)
        values = self.table.evaluate_solution(networks.windows[0])
        check_response(report, response, self.table, values, self.tolerance)
        if minimum:
            self._check_reference_fields(report, values)
        return report

    def _tabulate_minimum(self, minimum: Minimum) -> None:
        """Solve the equations with the fitted constants of `minimum`, and store the fields in `table`.

        If the solve fails, `table` has no values.
        """
        self.tabulated_minimum = minimum
        try:
            optimum = solve_fitted_fields(self.problem, minimum, self.accuracy, self.deadline)
        except NoReference as failure:
            self.table = MissingReference(self.problem, str(failure)).tabulate_fields()
            return
        self.table = FieldOptimumReference.from_optimum(self.problem, optimum).tabulate_fields()
        self.reference_error = optimum.uncertainty

    def _build_report(self, networks: Networks) -> Verification:
        """Return a verification report with data frames of the trained `networks` and of the reference.

        It has no checks or metrics yet.
        """
        solution = self.table.build_dataframe(
            self.table.evaluate_solution(networks.windows[0]), networks.unknowns
        )
        reference = self.table.build_dataframe(self.table.values, networks.unknowns)
        return Verification(solution, reference, unknowns=networks.unknowns)

    def _check_reference_fields(self, report: Verification, values: np.ndarray) -> None:
        """Add to `report` the relative L2 error of `values`, [1, *grid, field], against the reference fit.

        Add a failure if the reference is missing or inaccurate, or if its error plus the cost's error exceeds
        the tolerance.
        """
        if self.table.values is None:
            report.record_missing_reference(f"the reference has no fields, since {self.table.method}")
            return
        report.figures["relative_l2"] = compute_state_error(self.table, values)
        report.figures["reference_error"] = self.reference_error
        if not self.reference_error < self.tolerance / 2:
            report.record_missing_reference(f"the reference cost settles only to {self.reference_error:.0e}")
        elif not report.failures:
            error = report.figures["cost_error"] + self.reference_error
            report.check_tolerance("the cost's distance from the optimum", error, self.tolerance)
