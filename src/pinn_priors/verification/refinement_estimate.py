"""Estimate the error of a solution by spectral elements from a second, finer solve."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pinn_priors.classical.optimal_control.cost_scale import estimate_cost_range
from pinn_priors.classical.optimal_control.result import Optimum
from pinn_priors.methods.elements.solution import Density, Solution, Trajectory, shift_start_time
from pinn_priors.methods.elements.solver import MAX_EFFORT, solve_by_elements
from pinn_priors.methods.elements.stop_reasons import CONVERGED
from pinn_priors.numerics.norms import compute_snapshot_errors
from pinn_priors.problems.analysis.structured_forms import Structured
from pinn_priors.problems.quantities.values import compute_quantities
from pinn_priors.progress import OUT_OF_TIME, Deadline
from pinn_priors.verification.control_errors import ControlComparison
from pinn_priors.verification.error_checks import ErrorCheck, EstimateReport, build_relative_l2_check
from pinn_priors.verification.ode_verifier import (
    DENSITY_CELL_COUNT,
    build_density_table,
    compute_state_errors,
    select_snapshot_times,
    select_trajectory_times,
)
from pinn_priors.verification.parameter_estimates import (
    MIN_UNKNOWNS_TOLERANCE,
    compute_trajectory_precision,
    compute_unknowns_error,
)
from pinn_priors.verification.quantity_checks import build_quantity_check
from pinn_priors.verification.reintegration import FeasibilityCheck, check_feasibility
from pinn_priors.verification.report import NO_REFERENCE_REQUESTED, Verification, build_trajectory_table

EXTRA_DEGREE = 2
"""The finer solve has this much higher a degree, so that it differs even where the mesh does not."""

COST_ERROR = "the estimated error of the cost"
"""The description of the check that compares the costs of two solves."""


def _build_density_grid(density: Density) -> list[np.ndarray]:
    """Return the arrays x and t, each [time, position], of a grid that is graded like `density`'s meshes."""
    problem = density.problem
    space = problem.source.space[0]
    edges = np.unique(np.concatenate([[space.low, space.high], *density.meshes]))
    edge_indices = np.linspace(0, len(edges) - 1, DENSITY_CELL_COUNT + 1)
    positions = np.interp(edge_indices, np.arange(len(edges)), edges)
    return list(np.meshgrid(positions, select_snapshot_times(density)))


@dataclass(frozen=True)
class RefinementEstimator:
    """Checks solutions of `problem` by spectral elements to the relative `tolerance`, with no reference.

    The solutions' times may count from the start of `problem`, and `seed` drew their initial guesses. All
    work ends at `deadline`.
    """

    problem: Structured
    tolerance: float
    seed: int
    deadline: Deadline

    @np.errstate(all="ignore")
    def tabulate_solution(self, solution: Solution) -> Verification:
        """Return a report with the table of `solution`, and no reference. An optimum must be feasible."""
        if isinstance(solution, Density):
            x, t = _build_density_grid(solution)
            report = Verification.from_table(build_density_table(x, t, solution(x, t)), ["p"])
        elif solution.problem.is_optimization:
            report, scale = self._check_feasibility(solution)
            del report.figures["reference_cost"]
            precision = compute_trajectory_precision(solution, scale, self.deadline)
            report.standard_errors = dict(precision.errors)
            if precision.confounded:
                report.remarks.append(precision.warning)
        else:
            times = select_trajectory_times(solution)
            table = build_trajectory_table(solution.problem, times, solution(times))
            report = Verification.from_table(table, solution.problem.source.names)
        report.record_missing_reference(NO_REFERENCE_REQUESTED)
        return report

    @np.errstate(all="ignore")
    def estimate_errors(self, solution: Solution, effort: int = 0) -> EstimateReport:
        """Return the distances of `solution`, which has the level `effort`, from a finer solution.

        That has a higher degree, smaller local errors and other initial guesses. The estimate is trusted only
        if both solves converged.
        """
        if solution.stop != CONVERGED:
            return EstimateReport(untrusted_reason="the solver did not converge")
        solve_finer = partial(
            solve_by_elements,
            solution.problem,
            self.seed + 1,
            self.tolerance,
            min(effort + 1, MAX_EFFORT),
            self.deadline,
            extra_degree=EXTRA_DEGREE,
        )
        estimate = self._compare_solutions(solution, solve_finer())
        if self._is_equally_optimal(estimate):
            # The independent search has confirmed the cost, and may have reached a symmetric optimum.
            local_estimate = self._compare_solutions(solution, solve_finer(start=solution))
            return min(estimate, local_estimate, key=lambda candidate: candidate.max_error_ratio)
        return estimate

    @staticmethod
    def _is_equally_optimal(estimate: EstimateReport) -> bool:
        """Return True if `estimate` fails, although it has a check of the cost and that one passes."""
        cost_ratios = [check.ratio for check in estimate.checks if check.description == COST_ERROR]
        return bool(cost_ratios) and cost_ratios[0] <= 1 < estimate.max_error_ratio

    def _compare_solutions(self, solution: Solution, finer: Solution) -> EstimateReport:
        """Return the distances of `solution` from the solution `finer`."""
        if finer.stop != CONVERGED:
            return EstimateReport(untrusted_reason=f"a finer solve stopped because {finer.stop}")
        if isinstance(solution, Density):
            x, t = _build_density_grid(solution)
            assert isinstance(finer, Density)
            errors = compute_snapshot_errors(x[0], solution(x, t), finer(x, t))
            checks = [build_relative_l2_check(float(errors.max()), self.tolerance)]
        else:
            assert isinstance(finer, Trajectory)
            if reason := _describe_incomplete_search(solution, finer):
                return EstimateReport(untrusted_reason=reason)
            checks = self._compare_trajectories(solution, finer)
        if not np.isfinite(checks[0].error):
            return EstimateReport(untrusted_reason="the solution is not finite")
        return EstimateReport((*checks, *self._compare_quantities(solution, finer)))

    def _compare_trajectories(self, solution: Trajectory, finer: Trajectory) -> list[ErrorCheck]:
        """Return the checks of `solution` against `finer`: the states, then any cost and controls."""
        problem = solution.problem
        times = select_trajectory_times(solution)
        errors = compute_state_errors(problem, times, solution(times), finer(times))
        state_error = np.delete(errors, problem.unknowns).max()
        checks = [build_relative_l2_check(float(state_error), self.tolerance)]
        if not problem.is_optimization:
            return checks
        finer_report, _ = self._check_feasibility(finer)
        finer_cost = finer_report.figures["cost"]
        solution_report, scale = self._check_feasibility(solution)
        cost_unit = estimate_cost_range(scale.problem, scale.sizes).compute_unit(finer_cost)
        cost_error = abs(solution_report.figures["cost"] - finer_cost) / cost_unit
        checks.append(ErrorCheck(COST_ERROR, cost_error, self.tolerance))
        if problem.controls:
            comparison = ControlComparison(solution, solution.edges, scale, self.tolerance)
            control_error = float(comparison.measure_errors(finer).max())
            checks.append(ErrorCheck("the estimated error of a control", control_error, self.tolerance**0.5))
        elif problem.unknowns:
            optimum = Optimum(finer, finer_cost, "elements", finer.edges)
            unknowns_error = compute_unknowns_error(optimum, scale, self.tabulate_solution(solution))
            tolerance = max(self.tolerance, MIN_UNKNOWNS_TOLERANCE)
            checks.append(ErrorCheck("the estimated error of an unknown", unknowns_error, tolerance))
        return checks

    def _compare_quantities(self, solution: Solution, finer: Solution) -> list[ErrorCheck]:
        """Return a check of each of the problem's quantities on `solution`, against its value on `finer`."""
        source = self.problem.source
        actual, expected = (
            compute_quantities(source, shift_start_time(candidate, self.problem), candidate.unknowns)
            for candidate in (solution, finer)
        )
        return [
            build_quantity_check(source, name, value, abs(value.value - expected[name].value), self.tolerance)
            for name, value in actual.items()
        ]

    def _check_feasibility(self, solution: Trajectory) -> FeasibilityCheck:
        """Integrate the true dynamics under the controls of `solution`, and check the resulting states."""
        problem = solution.problem
        constraint_times = [constraint.time for constraint in problem.constraints]
        times = np.union1d(select_trajectory_times(solution), [t for t in constraint_times if t is not None])
        return check_feasibility(problem, solution, solution.edges, times, self.tolerance, self.deadline)


def _describe_incomplete_search(solution: Trajectory, finer: Trajectory) -> str | None:
    """Return why the searches over the unknowns of `solution` and `finer` may have missed the minimum."""
    if solution.search.is_at_limit or finer.search.is_at_limit:
        return "the cost is least at the edge of the range in which the unknowns could be searched"
    if not (solution.search.is_complete or finer.search.is_complete):
        return f"{OUT_OF_TIME} during the search over the unknowns"
    return None
