"""Verify a surrogate against classical solutions at single designs.

Monitored designs decide when training may stop. Only then are the held-out designs checked, so that their
errors are not biased by that decision. If one of them fails, all become monitored, and new ones are drawn.
"""

from collections.abc import Sequence
from functools import partial

from pinn_priors.problems.designs import Design, format_design
from pinn_priors.problems.model import Problem
from pinn_priors.problems.quantities.solutions import DifferentiableSolution
from pinn_priors.progress import OUT_OF_TIME, Deadline
from pinn_priors.verification.report import REFERENCE_TIME_FRACTION, Verification
from pinn_priors.verification.surrogate.design_checks import DesignCheck, DesignVerifier, compute_error_floors
from pinn_priors.verification.surrogate.design_selection import DesignSelector, PlannedDesign
from pinn_priors.verification.surrogate.summary import is_refuted, summarize_checks

MAX_MONITORED_ERROR_RATIO = 0.7
"""Of the tolerance. Training goes on until then, since the designs that were not monitored may be worse."""

REQUIRED_DESIGN_COUNT = 6
"""This many designs are attempted even if their references take all the time that they may."""

OPTIONAL_TIME_FRACTION = 0.5
"""No further design is begun after this fraction of the references' time."""

DESIGN_TIME_FRACTION = 0.5
"""One design's deadline is after this fraction of the references' remaining time."""


class SurrogateVerifier:
    """Verifies surrogates of `problem` to the relative `tolerance` by `deadline`.

    The references are computed at once, so that the last check fits the time limit.
    """

    def __init__(self, problem: Problem, tolerance: float, deadline: Deadline) -> None:
        self._problem = problem
        self._tolerance = tolerance
        self._deadline = deadline
        self._selector = DesignSelector(problem)
        self._verifiers: list[DesignVerifier] = []
        self._skipped_count = 0
        self._add_designs(self._selector.draw_initial_designs())
        self._floors = compute_error_floors(self._verifiers)

    def _add_designs(self, designs: Sequence[PlannedDesign]) -> None:
        """Compute the references of `designs` in order, and count those for which there is no time."""
        deadline = self._deadline.take_fraction(REFERENCE_TIME_FRACTION)
        optional_deadline = deadline.take_fraction(OPTIONAL_TIME_FRACTION)
        for index, planned in enumerate(designs):
            current_deadline = deadline if index < REQUIRED_DESIGN_COUNT else optional_deadline
            has_time = current_deadline.should_continue(f"reference of design {index + 1} of {len(designs)}")
            if self._verifiers and not has_time:
                self._skipped_count += len(designs) - index
                return
            design_deadline = deadline.take_fraction(DESIGN_TIME_FRACTION)
            self._verifiers.append(DesignVerifier(self._problem, planned, self._tolerance, design_deadline))

    def __call__(self, solution: DifferentiableSolution) -> Verification:
        """Check the surrogate `solution`, and return the report.

        While the monitored designs ask for more training, it covers only them, and has a `final_check`.
        """
        checks = self._check_designs(solution, is_held_out=False)
        report = summarize_checks(self._problem, checks)
        if report.failures or report.max_error_ratio > MAX_MONITORED_ERROR_RATIO:
            report.failures = report.failures or ["the monitored designs leave no margin"]
            report.final_check = partial(self._check_all_designs, solution)
            return report
        held_out_checks = self._check_designs(solution, is_held_out=True)
        report = self._build_verdict(checks + held_out_checks)
        if any(is_refuted(check.report) for check in held_out_checks):
            for verifier in self._verifiers:
                verifier.is_held_out = False
            self._add_designs(self._selector.draw_held_out_designs())
        return report

    def _check_designs(self, solution: DifferentiableSolution, is_held_out: bool) -> list[DesignCheck]:
        """Return the checks of `solution` at the held-out designs if `is_held_out`, or else at the others."""
        verifiers = (verifier for verifier in self._verifiers if verifier.is_held_out == is_held_out)
        return [verifier.check(solution, self._floors) for verifier in verifiers]

    def _check_all_designs(self, solution: DifferentiableSolution) -> Verification:
        """Return the verdict on `solution` from the monitored and the held-out designs."""
        return self._build_verdict([verifier.check(solution, self._floors) for verifier in self._verifiers])

    def _build_verdict(self, checks: Sequence[DesignCheck]) -> Verification:
        """Return the report from `checks` at all designs, with remarks on what they cover."""
        report = summarize_checks(self._problem, checks)
        held_out = [check.design for check in checks if check.is_held_out]
        corners = [check.design for check in checks if self._is_corner(check.design)]
        if not held_out or not corners:
            report.record_missing_reference(f"{OUT_OF_TIME} before the held-out designs had references")
        corner_count = 2 ** len(self._problem.parameters)
        coverage = (
            f"{len(checks)} designs were checked, with {len(corners)} of the {corner_count} corners, "
            f"and {len(held_out)} were held out from the decision to stop"
        )
        if corners and not any(corner in held_out for corner in corners):
            coverage += ", but no corner, since training went on after their first check"
        if "relative_l2" in report.figures:
            report.remarks.append(coverage)
        if self._skipped_count:
            report.remarks.append(f"`time_limit` left no time for {self._skipped_count} further designs")
        if names := [*self._floors.field_norms, *self._floors.quantity_scales]:
            report.remarks.append(
                f"errors in {', '.join(names)}, which can vanish, are relative to at least a tenth of the "
                "median design's magnitude"
            )
        if self._problem.quantities:
            report.remarks.append(f"`quantities` are those at {format_design(self._problem.central_design)}")
        return report

    def _is_corner(self, design: Design) -> bool:
        """Return True if each parameter in `design` is at an end of its range."""
        return all(design[axis.name] in (axis.low, axis.high) for axis in self._problem.parameters)
