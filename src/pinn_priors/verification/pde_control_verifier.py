"""Verify controls and unknowns: solve the true equations under them, and compare with the optimum."""

import numpy as np

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fields.optimum import find_nearest_optimum
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.analysis.convexity import has_unique_optimum
from pinn_priors.problems.analysis.costs import find_cost_free_controls
from pinn_priors.problems.model import Problem
from pinn_priors.problems.partials import Partial
from pinn_priors.progress import Deadline
from pinn_priors.verification.optimum_comparison import OptimumComparison
from pinn_priors.verification.references.field_optimum import FieldOptimumReference, FieldOptimumSolver
from pinn_priors.verification.report import REFERENCE_ACCURACY, REFERENCE_TIME_FRACTION, Verification
from pinn_priors.verification.response_checks import (
    check_response,
    solve_response,
)


def describe_tie_break(problem: Problem) -> list[str]:
    """Return remarks that say that each control of `problem` without a cost is the smoothest optimal one.

    The list is empty if every control has a cost.
    """
    cost_free = find_cost_free_controls(problem)
    if not cost_free:
        return []
    criterion = "fit the data equally well" if problem.data else "are equally good"
    remarks = [
        f"there is no cost on {' or '.join(cost_free)}, so of the controls that {criterion} "
        "the smoothest is returned (the least integral of the squared gradient)"
    ]
    if problem.data:
        derivative = Partial(cost_free[0], problem.dependence[cost_free[0]][:1])
        penalty = f"1e-6*{derivative}^2"
        remarks.append(f"it follows any noise in the data, which a cost such as {penalty} would smooth")
    return remarks


class FieldControlVerifier:
    """Verifies solutions of `problem` to `tolerance` by `deadline`, with one search for its optimum."""

    def __init__(self, problem: Problem, tolerance: float, deadline: Deadline) -> None:
        self.problem = problem
        self.tolerance = tolerance
        self.deadline = deadline
        self.accuracy = REFERENCE_ACCURACY * tolerance
        self.remarks: list[str] = []
        reference_deadline = deadline.take_fraction(REFERENCE_TIME_FRACTION)
        reference = FieldOptimumSolver().try_solve(problem, self.accuracy, reference_deadline)
        self.table = reference.tabulate_fields()
        self.is_ill_posed = reference.is_ill_posed
        self.optimum = reference.optimum if isinstance(reference, FieldOptimumReference) else None
        self.comparison = self.optimum and OptimumComparison(self.table, self.optimum, tolerance)
        """Compares with `optimum`, the lowest minimum so far, or with an equally good one near a solution."""

    def __call__(self, networks: Networks) -> Verification:
        """Return the verification report on the feasibility and the optimality of the trained `networks`.

        The equations are solved classically under their controls, and compared with a reference optimum.
        """
        try:
            response = solve_response(self.problem, networks.build_derivative, self.accuracy, self.deadline)
        except NoReference as failure:
            values = self.table.evaluate_solution(networks.windows[0])
            report = self._build_report(values, networks.unknowns)
            report.failures.append(str(failure))
        else:
            cost = response.cost
            self._adopt_nearest_optimum(cost, networks)
            values = self.table.evaluate_solution(networks.windows[0])
            report = self._build_report(values, networks.unknowns)
            report.figures["cost"] = cost
            check_response(report, response, self.table, values, self.tolerance)
        if self.comparison:
            self.comparison.add_checks(report, values)
        else:
            message = f"there is no reference optimum, since {self.table.method}"
            report.record_missing_reference(message, self.is_ill_posed)
        report.remarks += describe_tie_break(self.problem)
        return report

    def _build_report(self, values: np.ndarray, unknowns: dict[str, float]) -> Verification:
        """Return a verification report, without checks, with data frames of a solution and the reference.

        The solution has the fields `values`, [1, *grid, field], and the unknown constants `unknowns`. With a
        free time horizon both frames use the one in `unknowns`, so the reference is rescaled in time.
        """
        solution = self.table.build_dataframe(values, unknowns)
        reference = self.table.build_dataframe(self.table.values, unknowns)
        return Verification(solution, reference, remarks=[*self.remarks], unknowns=unknowns)

    def _adopt_nearest_optimum(self, cost: float, networks: Networks) -> None:
        """If `networks` have an optimal `cost` but differ from the reference, seek an optimum near them.

        It becomes the reference unless it is worse. That allows for symmetries and for continua of optima.
        """
        if not self.optimum or not self.comparison or has_unique_optimum(self.problem):
            return
        if not cost - self.optimum.cost <= self.tolerance * self.optimum.unit:
            return
        fields = networks.windows[0]
        if self.comparison.accepts_solution(cost, self.table.evaluate_solution(fields), networks.unknowns):
            return
        try:
            nearest = find_nearest_optimum(
                self.problem, fields, networks.unknowns, self.accuracy, self.deadline
            )
        except NoReference:
            return
        is_converged = nearest.uncertainty <= max(self.accuracy, self.optimum.uncertainty)
        if not is_converged or self.optimum.rank.is_better(nearest.rank):
            return
        if nearest.rank.is_better(self.optimum.rank):
            self.optimum = nearest
            self.remarks = ["the answer beats the classical optimum, so the reference restarted from it"]
        elif self.comparison.accepts_solution(
            nearest.cost, self.table.evaluate_solution(nearest.reference), dict(nearest.unknowns)
        ):
            # The same optimum, which the solution has yet to reach.
            return
        elif not self.remarks:
            self.remarks = ["the optimum is not unique, and the reference is the one nearest to the answer"]
        self.table = FieldOptimumReference.from_optimum(self.problem, nearest).tabulate_fields()
        self.comparison = OptimumComparison(self.table, nearest, self.tolerance)
