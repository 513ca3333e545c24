"""Compare a solution of a general problem with one classical optimum: cost, states, unknowns and controls."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.classical.fields.optimum import FieldOptimum
from pinn_priors.problems.model import Problem
from pinn_priors.verification.control_comparison import build_control_bands
from pinn_priors.verification.error_metrics import compute_field_errors
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.report import Verification
from pinn_priors.verification.unknown_magnitudes import compute_unknown_magnitudes


def compute_state_error(table: Tabulation, values: np.ndarray) -> float:
    """Return the largest relative L2 error of a state in `values` against the reference in `table`.

    `values` is [1, *grid, field], at the points of `table`. Controls are ignored.
    """
    return float(compute_field_errors(table, values)[0, : len(table.problem.states)].max())


def _update_max_metric(report: Verification, name: str, error: float) -> None:
    """Set the metric `name` of `report` to the larger of its value, or 0, and `error`. NaN propagates."""
    report.figures[name] = float(np.maximum(error, report.figures.get(name, 0)))


def check_unknowns(
    report: Verification, problem: Problem, expected_unknowns: Mapping[str, float], tolerance: float
) -> None:
    """Check the estimates in `report` of `problem`'s unknown constants against `expected_unknowns`.

    `report` gains the metric `unknowns_error`, and a failure for each constant whose relative error exceeds
    `tolerance` or that `expected_unknowns` lacks.
    """
    for name, magnitude in compute_unknown_magnitudes(problem, expected_unknowns).items():
        expected = expected_unknowns.get(name, np.nan)
        error = abs(report.unknowns[name] - expected) / magnitude
        _update_max_metric(report, "unknowns_error", error)
        report.check_tolerance(
            f"the distance of {name} from the reference's {expected:.7g}", error, tolerance
        )


class OptimumComparison:
    """Checks solutions against `optimum`, whose fields are in `table`, to the relative `tolerance`."""

    def __init__(self, table: Tabulation, optimum: FieldOptimum, tolerance: float) -> None:
        self.problem = table.problem
        self.table = table
        self.optimum = optimum
        self.tolerance = tolerance
        self.bands = build_control_bands(table, optimum)

    def add_checks(self, report: Verification, values: np.ndarray) -> None:
        """Compare a solution with the reference optimum, and add the errors and any failures to `report`.

        `report` has the solution's cost and unknown constants, and `values`, [1, *grid, field], its fields.
        """
        self._compare_cost_and_states(report, values)
        unknowns_tolerance = self.tolerance ** (0.5 if self.problem.controls else 1)
        check_unknowns(report, self.problem, self.optimum.unknowns, unknowns_tolerance)
        self._compare_controls(report, values)

    def accepts_solution(self, cost: float, values: np.ndarray, unknowns: dict[str, float]) -> bool:
        """Return True if a solution matches the reference optimum within every tolerance.

        It has `cost`, the fields `values`, [1, *grid, field], and the unknown constants `unknowns`, by name.
        """
        empty_table = self.table.build_dataframe(None)
        report = Verification(empty_table, empty_table, {"cost": cost}, unknowns=unknowns)
        self.add_checks(report, values)
        return not report.failures

    def _compare_cost_and_states(self, report: Verification, values: np.ndarray) -> None:
        """Add to `report` the relative errors of its cost and of the states, against the reference optimum.

        `values`, [1, *grid, field], are the solution's fields. An error over its tolerance adds a failure.
        """
        optimum = self.optimum
        error = abs(report.figures.get("cost", np.nan) - optimum.cost) / optimum.unit
        state_error = compute_state_error(self.table, values)
        report.figures |= {"reference_cost": optimum.cost, "cost_error": error, "relative_l2": state_error}
        report.figures["reference_error"] = optimum.uncertainty
        if not optimum.uncertainty < self.tolerance / 2:
            report.record_missing_reference(f"the reference cost settles only to {optimum.uncertainty:.0e}")
        # The reference's uncertainty is added to the solution's error, unless a failure is already fatal.
        error += optimum.uncertainty * (not report.has_fatal_failure)
        report.check_tolerance(
            "the cost's distance from the optimum", error, self.tolerance, optimum.uncertainty
        )
        # The cost is stationary at an optimum, so it fixes the states only to the square root of its error.
        report.check_tolerance("the states' distance from the optimum's", state_error, self.tolerance**0.5)

    def _compare_controls(self, report: Verification, values: np.ndarray) -> None:
        """Add to `report` the controls' largest relative distance from the values accepted as optimal.

        `values`, [1, *grid, field], are the solution's fields. A control adds a failure if its distance, or
        the reference's own error, exceeds the square root of the tolerance.
        """
        tolerance = self.tolerance**0.5
        for name, band in self.bands.items():
            error = band.measure_error(values[0, ..., self.problem.names.index(name)])
            _update_max_metric(report, "control_error", error)
            if not band.reference_error < tolerance:
                report.record_missing_reference(
                    f"the reference's control {name} settles only to {band.reference_error:.0e}"
                )
            report.check_tolerance(
                f"the largest distance of the control {name} from the optimum's", error, tolerance
            )
