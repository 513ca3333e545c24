"""Verify a trajectory or a density by independent solvers, which share only the problem and its features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pinn_priors.classical.fokker_planck import compute_reference_density
from pinn_priors.classical.ode.integration import integrate_radau
from pinn_priors.classical.ode.origin_shift import shift_origin
from pinn_priors.classical.ode.trajectory_scaling import (
    NOISE_FRACTION,
    compute_natural_sizes,
    find_state_origin,
)
from pinn_priors.methods.elements.solution import Density, Solution, Trajectory
from pinn_priors.numerics.norms import compute_grid_weights, compute_relative_l2, compute_snapshot_errors
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.model import TIME, CoordinateArrays
from pinn_priors.progress import NEVER, OUT_OF_TIME, Deadline
from pinn_priors.verification.ode_fit_verifier import OdeFitVerifier
from pinn_priors.verification.optimal_control_verifier import OptimalControlVerifier
from pinn_priors.verification.reference_selection import select_reference_solver
from pinn_priors.verification.references.density import DensitySolver
from pinn_priors.verification.references.exact import ExactSolver
from pinn_priors.verification.references.fit import FitSolver
from pinn_priors.verification.references.initial_value import InitialValueSolver
from pinn_priors.verification.references.interface import ReferenceSolver
from pinn_priors.verification.references.ode_optimum import OdeOptimumSolver
from pinn_priors.verification.report import Verification, build_dense_times, build_trajectory_table
from pinn_priors.verification.table_verifier import TableVerifier

MAX_SNAPSHOT_COUNT = 300
"""The limit on the times at which a density is compared, which bounds the size of its tables."""

DENSITY_CELL_COUNT = 800
"""The cells of the reference density at each of those times."""


@dataclass(frozen=True)
class _DelayedSolution:
    """Evaluates `solution` at times that are `delay` earlier."""

    solution: Solution
    delay: float

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return each field of `solution` at `points`, with `delay` subtracted from their times."""
        return self.solution.at({**points, TIME: points[TIME] - self.delay})


class OdeVerifier:
    """Verifies solutions of one ODE or Fokker-Planck problem to the relative `tolerance`, until `deadline`.

    `strict_cost` is passed to `OptimalControlVerifier`. The problem's reference `solver` decides the checks.
    If it is None, it is selected at the first call.
    """

    def __init__(
        self,
        tolerance: float,
        strict_cost: bool,
        deadline: Deadline = NEVER,
        solver: ReferenceSolver | None = None,
    ) -> None:
        self.tolerance = tolerance
        self.deadline = deadline
        self._solver = solver
        self._table_verifier: TableVerifier | None = None
        self._verifiers: dict[type[ReferenceSolver], Callable[[Any], Verification]] = {
            DensitySolver: self._verify_density,
            FitSolver: OdeFitVerifier(tolerance, deadline),
            OdeOptimumSolver: OptimalControlVerifier(tolerance, strict_cost, deadline),
            InitialValueSolver: self._verify_initial_value_problem,
        }

    @np.errstate(all="ignore")
    def __call__(self, solution: Solution) -> Verification:
        """Check the trajectory or density `solution` against a classical solver, and return the report."""
        # A formula's grid would not resolve the windows of the solution, and it gives no optimal cost.
        self._solver = self._solver or select_reference_solver(solution.problem.source, [ExactSolver])
        verify = self._verifiers.get(type(self._solver), self._verify_against_table)
        report = verify(solution)
        if report.failures and self.deadline.has_passed:
            report.record_missing_reference(f"{OUT_OF_TIME} during verification")
        return report

    def _verify_against_table(self, solution: Solution) -> Verification:
        """Return a verification report on the errors of `solution` against a tabulated reference solution.

        This is the fallback for a reference solver that has no specialized checks.
        """
        problem = solution.problem.source
        assert self._solver and problem.time
        if self._table_verifier is None:
            self._table_verifier = TableVerifier(self._solver, problem, self.tolerance, self.deadline)
        # A late start is shifted to 0 in the solution and its report, and not in the reference's problem.
        time_origin = problem.time.low - solution.problem.start
        unknowns = solution.unknowns if isinstance(solution, Trajectory) else {}
        report = self._table_verifier(_DelayedSolution(solution, time_origin), unknowns)
        report.solution[TIME] -= time_origin
        report.reference[TIME] -= time_origin
        return report

    def _verify_initial_value_problem(self, solution: Trajectory) -> Verification:
        """Return a verification report on the relative L2 error of `solution` against a Radau integration.

        The state with the largest error must meet the tolerance.
        """
        problem = solution.problem
        times = select_trajectory_times(solution)
        values = solution(times)
        reference = integrate_radau(problem, times, self.deadline)
        errors = compute_state_errors(problem, times, values, reference)
        report = Verification(
            build_trajectory_table(problem, times, values),
            build_trajectory_table(problem, times, reference),
            {"relative_l2": float(errors.max())},
        )
        if not np.isfinite(reference).all():
            stop_time = times[np.isnan(reference).any(1).argmax()]
            # With time left, the integrator stops only where the solution ceases to exist.
            report.record_missing_reference(
                f"the reference integrator stops near t = {stop_time:.6g}", not self.deadline.has_passed
            )
            return report
        worst_state = problem.states[errors.argmax()]
        report.check_tolerance(f"the relative L2 error of {worst_state}", errors.max(), self.tolerance)
        return report

    def _verify_density(self, solution: Density) -> Verification:
        """Return a verification report on the relative L2 error of `solution` against the reference density.

        The time snapshot with the largest error must meet the tolerance.
        """
        times = select_snapshot_times(solution)
        reference = compute_reference_density(solution.problem, times, DENSITY_CELL_COUNT, self.deadline)
        x, t = np.meshgrid(reference.x, reference.t)
        values = solution(x, t)
        errors = compute_snapshot_errors(reference.x, values, reference.p)
        report = Verification(
            build_density_table(x, t, values),
            build_density_table(x, t, reference.p),
            {"relative_l2": float(errors.max())},
        )
        if not reference.uncertainty < self.tolerance / 2:
            report.record_missing_reference(
                f"the numerical reference settles only to {reference.uncertainty:.0e}"
            )
        worst_time = reference.t[np.nan_to_num(errors, nan=np.inf).argmax()]
        description = f"the relative L2 error at t = {worst_time:.4g}"
        report.check_tolerance(description, errors.max(), self.tolerance, reference.uncertainty)
        return report


def build_density_table(x: np.ndarray, t: np.ndarray, density: np.ndarray) -> pd.DataFrame:
    """Return a table with the columns t, x and p, from arrays `t`, `x` and `density` of one shape."""
    return pd.DataFrame({"t": t.ravel(), "x": x.ravel(), "p": density.ravel()})


def select_trajectory_times(solution: Trajectory) -> np.ndarray:
    """Return the sorted times at which `solution` is tabulated and compared, which resolve every window."""
    return build_dense_times(solution, uniform_count=4000, min_per_window=200)


def select_snapshot_times(solution: Density) -> np.ndarray:
    """Return at most `MAX_SNAPSHOT_COUNT` sorted times at which `solution` is tabulated and compared."""
    times = build_dense_times(solution, uniform_count=100, min_per_window=3)
    times = np.r_[times[0], times[times > times[0] + 1e-7 * solution.problem.horizon]]
    return times[np.unique(np.linspace(0, len(times) - 1, MAX_SNAPSHOT_COUNT).astype(int))]


def compute_state_errors(
    problem: Ode, times: np.ndarray, values: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """Return [state]: the relative L2 errors of `values` against `expected`, two solutions of `problem`.

    Both are [time, variable] at `times`, with the states first. A state whose terms cancel is measured
    against a fraction of their magnitude.
    """
    state_count = len(problem.states)
    origin = find_state_origin(problem, expected)
    natural_sizes = compute_natural_sizes(shift_origin(problem, origin), times, expected - origin)
    noise_floor = NOISE_FRACTION * natural_sizes[:state_count]
    weights = compute_grid_weights(times)
    return compute_relative_l2(values[:, :state_count], expected[:, :state_count], weights, noise_floor)
