"""Verify a control: integrate the true dynamics under it, and compare its cost with a reference optimum."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from pinn_priors.classical.ode.trajectory_scaling import Scale
from pinn_priors.classical.optimal_control.cost_scale import estimate_cost_range
from pinn_priors.classical.optimal_control.dispatch import solve_optimal_control
from pinn_priors.classical.optimal_control.result import NoOptimum, Optimum, SearchOutcome, Unreachable
from pinn_priors.methods.elements.solution import Trajectory
from pinn_priors.methods.elements.stop_reasons import CONVERGED
from pinn_priors.numerics.interval_mesh import merge_edges, subdivide_cells
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.progress import OUT_OF_TIME, Deadline
from pinn_priors.verification.control_errors import CELLS_PER_WINDOW, ControlComparison
from pinn_priors.verification.parameter_estimates import (
    MIN_UNKNOWNS_TOLERANCE,
    compute_trajectory_precision,
    compute_unknowns_error,
)
from pinn_priors.verification.reintegration import check_feasibility
from pinn_priors.verification.report import Verification, build_dense_times, build_trajectory_table

REFERENCE_ACCURACY = 0.01
"""The reference's tolerance over the solution's."""

INDEPENDENT_SEARCH_TIME_FRACTION = 0.6
"""The fraction of the remaining time for the reference's independent search. A restart gets the rest."""

MAX_NAMED_TIES = 3
"""The limit on equal minima in a remark, since an unknown that the cost leaves open ties at every start."""


def _format_unknowns(unknowns: Mapping[str, float]) -> str:
    """Return `unknowns` as text, such as `a = 1, b = 2`."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in unknowns.items())


def _describe_ties(search: SearchOutcome) -> list[str]:
    """Return a list of one remark that names the other minima of equal cost, or an empty list.

    `search` is the outcome of the search over the unknown constants.
    """
    if not search.ties:
        return []
    others = " and with ".join(map(_format_unknowns, search.ties[:MAX_NAMED_TIES]))
    return [f"the cost is as low with {others}, and the answer is the minimum nearest to the guess"]


class OptimalControlVerifier:
    """Verifies controls of one problem to `tolerance` by `deadline`, searching for its optimum only once.

    With `strict_cost`, the cost must match an exact (Gramian) reference to a tenth of `tolerance`.
    """

    def __init__(self, tolerance: float, strict_cost: bool, deadline: Deadline) -> None:
        self.tolerance = tolerance
        self.strict_cost = strict_cost
        self.deadline = deadline
        self.reference_accuracy = REFERENCE_ACCURACY * tolerance
        self.unknowns_tolerance = max(tolerance, MIN_UNKNOWNS_TOLERANCE)
        # The cost is stationary, so its tolerance implies the square root of it for a single control.
        self.control_tolerance = np.sqrt(tolerance)
        self.optimum: Optimum | NoOptimum | None = None
        # It stays incomplete unless the independent search returns an optimum.
        self.reference_search = SearchOutcome(is_complete=False)
        self.times = np.empty(0)

    def __call__(self, solution: Trajectory) -> Verification:
        """Return the verification report on the feasibility and optimality of the trajectory `solution`."""
        problem = solution.problem
        constraint_times = [
            constraint.time for constraint in problem.constraints if constraint.time is not None
        ]
        self.times = merge_edges(
            np.union1d(constraint_times, [problem.start, problem.end]),
            build_dense_times(solution, uniform_count=4000, min_per_window=64),
        )
        report, scale = check_feasibility(
            problem, solution, solution.edges, self.times, self.tolerance, self.deadline
        )
        if self.deadline.has_passed:
            report.record_missing_reference("there is no reference optimum")
            return report
        if report.failures and solution.stop == CONVERGED and problem.controls:
            report.remarks.append(
                "if the dynamics are unstable, no open-loop control can hold them this long"
            )
        precision = compute_trajectory_precision(solution, scale, self.deadline)
        report.standard_errors = dict(precision.errors)
        if precision.confounded:
            report.remarks.append(precision.warning)
        report.remarks += _describe_ties(solution.search)
        self._check_optimality(solution, report, scale)
        return report

    def _find_independent_optimum(self, problem: Ode) -> Optimum | NoOptimum:
        """Return the classical solver's optimum of `problem`, or the NoOptimum exception that it raised.

        The solver uses nothing of the verified solution. It runs once, and its outcome is cached.
        """
        if self.optimum is None:
            try:
                deadline = self.deadline.take_fraction(INDEPENDENT_SEARCH_TIME_FRACTION)
                self.optimum = solve_optimal_control(problem, self.reference_accuracy, deadline)
                self.reference_search = self.optimum.search
            except NoOptimum as failure:
                self.optimum = failure
        return self.optimum

    def _select_reference(
        self, solution: Trajectory, report: Verification, scale: Scale, cost_unit: float
    ) -> Optimum | NoOptimum:
        """Return the optimum to compare `solution` with, or the NoOptimum exception if there is none.

        It is the classical solver's. If that is missing or doubtful and `report` has no failures, the solver
        is restarted from `solution`, and `report` gains a remark. `scale` has the variables' magnitudes, and
        `cost_unit` is the cost's.
        """
        problem = solution.problem
        cost = report.figures["cost"]
        optimum = self._find_independent_optimum(problem)
        cost_tolerance = self.tolerance * cost_unit
        if isinstance(optimum, NoOptimum):
            reason = "the reference solver failed"
        elif optimum.search.is_at_limit:
            return optimum
        elif not report.failures and self._is_grid_artifact(problem, optimum, cost, cost_tolerance):
            optimum = NoOptimum("the reference's control does not do what its own grid says")
            self.optimum = optimum
            reason = "the reference solver's control fails when it is integrated"
        elif cost - optimum.cost > cost_tolerance:
            # Converged or not, its control is feasible and better than the solution.
            return optimum
        elif optimum.uncertainty > cost_tolerance / 2:
            reason = "the reference solver did not settle"
        elif optimum.cost - cost > cost_tolerance and optimum.method != "Gramian":
            reason = (
                "the answer beats the reference solver, "
                f"which stopped at a local optimum of {optimum.cost:.7g}"
            )
        elif (
            abs(optimum.cost - cost) <= cost_tolerance
            and compute_unknowns_error(optimum, scale, report) > self.unknowns_tolerance
        ):
            reference_unknowns = problem.extract_unknowns(optimum.path(np.array([problem.start]))[0])
            reason = f"the reference solver reached the same cost with {_format_unknowns(reference_unknowns)}"
        else:
            return optimum
        if report.failures:
            return optimum
        restarted = self._restart_from_solution(solution, cost, cost_tolerance)
        if restarted is None:
            return optimum
        report.remarks.append(f"{reason}; the reference is that solver restarted from the answer")
        return restarted

    def _restart_from_solution(
        self, solution: Trajectory, cost: float, cost_tolerance: float
    ) -> Optimum | None:
        """Return the optimum that collocation reaches from `solution`, or None if it is not reliable.

        `cost` is that of `solution`. A reliable optimum has a cost that converged to half of the absolute
        `cost_tolerance`, and is no artifact of its grid.
        """
        from pinn_priors.classical.optimal_control.collocation import refine_path

        problem = solution.problem
        for is_plain in (False, True):
            with suppress(NoOptimum):
                start = Optimum(solution, cost, "answer", subdivide_cells(solution.edges, CELLS_PER_WINDOW))
                restarted = refine_path(problem, start, self.reference_accuracy, self.deadline, is_plain)
                is_converged = restarted.uncertainty <= cost_tolerance / 2
                if is_converged and not self._is_grid_artifact(problem, restarted, cost, cost_tolerance):
                    return restarted
        return None

    def _is_grid_artifact(self, problem: Ode, optimum: Optimum, cost: float, cost_tolerance: float) -> bool:
        """Return True if `optimum` beats the solution's `cost` only on its own collocation grid.

        That is, its cost is lower by over the absolute `cost_tolerance`, but integrating `problem` under its
        controls violates a condition or loses over half of that gain.
        """
        if optimum.method != "collocation" or not cost - optimum.cost > cost_tolerance:
            return False
        report, _ = check_feasibility(
            problem, optimum.path, optimum.edges, self.times, self.tolerance, self.deadline
        )
        return bool(report.failures) or report.figures["cost"] - optimum.cost > (cost - optimum.cost) / 2

    def _check_optimality(self, solution: Trajectory, report: Verification, scale: Scale) -> None:
        """Compare the cost, unknown constants and controls of `solution` with a reference optimum.

        `report` gains the reference trajectory, the errors, and a failure for each over its tolerance.
        `scale` has the origin and magnitude of each variable.
        """
        cost = report.figures["cost"]
        cost_scale = estimate_cost_range(scale.problem, scale.sizes)
        optimum = self._select_reference(
            solution, report, scale, cost_scale.compute_unit(np.nan_to_num(cost))
        )
        if isinstance(optimum, NoOptimum):
            is_unreachable = isinstance(optimum, Unreachable) and report.failures
            summary = "the target is unreachable" if is_unreachable else "no reference optimum"
            report.record_missing_reference(f"{summary}: {optimum}", isinstance(optimum, Unreachable))
            return
        cost_unit = cost_scale.compute_unit(optimum.cost)
        report.reference = build_trajectory_table(solution.problem, self.times, optimum.path(self.times))
        cost_error = abs(cost - optimum.cost) / cost_unit
        report.figures |= {"reference_cost": optimum.cost, "cost_error": cost_error}
        reference_error = optimum.uncertainty / cost_unit
        if reference_error > self.tolerance / 2:
            report.record_missing_reference(f"the reference cost settles only to {reference_error:.0e}")
        tolerance = self.tolerance / (10 if optimum.method == "Gramian" and self.strict_cost else 1)
        report.check_tolerance("the cost's distance from the optimum", cost_error, tolerance, reference_error)
        if solution.problem.unknowns:
            unknowns_error = compute_unknowns_error(optimum, scale, report)
            report.figures["unknowns_error"] = unknowns_error
            # If a control can compensate for an unknown, the cost may not determine it.
            if not solution.problem.controls:
                report.check_tolerance(
                    "the unknowns' distance from the reference's", unknowns_error, self.unknowns_tolerance
                )
            self._check_search(solution, report)
        if solution.problem.controls:
            comparison = ControlComparison(solution, solution.edges, scale, self.tolerance)
            self._check_controls(comparison, optimum, report)
            self._check_smoothness(solution, comparison, report)

    def _check_search(self, solution: Trajectory, report: Verification) -> None:
        """Add a fatal failure to `report` if a search over the unknown constants may have missed a minimum.

        That is, the search of `solution` or of the reference ended at the limit of its range, or both timed
        out.
        """
        if solution.search.is_at_limit or self.reference_search.is_at_limit:
            report.add_fatal_failure(
                "the cost is least at the edge of the range in which the unknowns could be searched, "
                "so it may fall further, and they need bounds"
            )
        elif not (solution.search.is_complete or self.reference_search.is_complete):
            report.add_fatal_failure(f"{OUT_OF_TIME} during the search over the unknowns")

    def _check_controls(self, comparison: ControlComparison, optimum: Optimum, report: Verification) -> None:
        """Add to `report` the metric `control_error`, the largest relative error of a control, and check it.

        `comparison` holds the solution, and `optimum` is the reference. Controls that differ from it may be
        another optimum. They are then compared with the local optimum that is nearest to them.
        """
        problem = comparison.scale.problem
        errors = comparison.measure_errors(optimum.path)
        if errors.max() > self.control_tolerance and not report.failures and optimum.method != "Gramian":
            cost_unit = estimate_cost_range(problem, comparison.scale.sizes).compute_unit(optimum.cost)
            # If this fails, the errors against the reference remain.
            with suppress(NoOptimum):
                nearest_path = comparison.find_local_optimum(
                    optimum, report.figures["cost"], cost_unit, self.deadline
                )
                errors = comparison.measure_errors(nearest_path)
        report.figures["control_error"] = float(errors.max())
        if not report.failures:
            description = f"the error of the control {problem.controls[errors.argmax()]}"
            report.check_tolerance(description, errors.max(), self.control_tolerance)

    def _check_smoothness(
        self, solution: Trajectory, comparison: ControlComparison, report: Verification
    ) -> None:
        """Check that the controls of `solution` that have no cost are as smooth as the reference's.

        This applies if they fit data or were smoothed. `comparison` measures the excess roughness. `report`
        gains a failure, or a remark that the smoothest of the equally good controls was chosen.
        """
        reference = self.optimum if isinstance(self.optimum, Optimum) else None
        names = solution.smoothed_controls
        if (
            reference
            and reference.smoothed_controls
            and (names or solution.problem.observations)
            and not report.failures
        ):
            names = reference.smoothed_controls
            excess = comparison.measure_excess_roughness(reference)
            report.check_tolerance(
                "the controls' excess rate over the smoothest ones", excess, self.control_tolerance
            )
        if names and not report.failures:
            report.remarks.append(
                f"no cost is stated for {' and '.join(names)}, so among the controls that do equally well "
                "the answer is the smoothest, with the least integral of the squared rate"
            )
