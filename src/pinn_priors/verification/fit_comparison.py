"""Compare fitted unknowns with the reference's global fit, and report what the data determine."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from scipy.special import chdtrc

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fits.finite_elements import build_finite_element_estimator
from pinn_priors.classical.fits.reference import ReferenceFitSearch, build_classical_estimator
from pinn_priors.fitting.descent import TIE_DEVIANCE, Candidate, SearchStoppedError
from pinn_priors.fitting.estimation import Estimate, is_same_minimum, rank_ties
from pinn_priors.fitting.minimum import Minimum, converge_to_minimum
from pinn_priors.fitting.observations import STATED_GROUP, RowVector
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline
from pinn_priors.verification.report import Verification
from pinn_priors.verification.standard_errors import Precision, compute_fit_precision

UNKNOWNS_TOLERANCE = 1e-3
"""The cost is stationary at a minimum, so alone it would fix the unknowns only to its tolerance's root."""

MIN_SCALE_FRACTION = 0.01
"""An unknown near zero is compared relative to this fraction of its scale."""

RETRY_TIME_FRACTION = 0.5
"""The fraction of the remaining time for each search of the reference."""

IMPLAUSIBLE_PROBABILITY = 1e-3
"""Stated standard deviations are called too small if misfits as large are less probable than this."""

MAX_NAMED_ALTERNATIVES = 3
"""The limit on the equally good minima that a result's reason names."""


class FitComparison:
    """Holds the reference fit of one problem. If `estimate` is None, `failure` gives the reason."""

    def __init__(
        self, problem: Problem, tolerance: float, accuracy: float, zero_fraction: float, deadline: Deadline
    ) -> None:
        """Search for the reference fit of `problem`, to the relative cost `accuracy`, before `deadline`.

        `tolerance` applies to solutions. A cost below `zero_fraction` of the data's variation counts as zero.
        On a shape the search is slow, and waits until a solution fails to explain the data.
        """
        self.problem = problem
        self.tolerance = tolerance
        self.zero_fraction = zero_fraction
        self.deadline = deadline
        self._is_on_shape = bool(problem.space) and not problem.is_tensor_product
        build_estimator = build_finite_element_estimator if self._is_on_shape else build_classical_estimator
        self.search = ReferenceFitSearch(problem, accuracy, deadline, build_estimator)
        self.objective = self.search.objective
        self.observations = self.objective.observations
        self.estimate: Estimate | None = None
        self.failure = ""
        self.is_restarted = False
        """Whether the reference's best minimum was reached only from a solution."""
        if self._is_on_shape:
            self.failure = "the classical fit did not converge from the answer within the time limit"
        else:
            self._search_reference()

    def check_fit(self, report: Verification, predictions: RowVector) -> Minimum | None:
        """Compare the fitted constants `report.unknowns` with the reference fit, and update `report`.

        `predictions`, [data point], solve the true equations under those constants. `report` gains errors,
        failures and standard errors. Return the reference minimum that was compared with, or None if there is
        none.
        """
        values = np.array([report.unknowns[name] for name in self.problem.guesses])
        misfits = predictions - self.observations.values
        candidate = Candidate(values, misfits, self.observations.compute_deviance(misfits))
        report.figures["cost"] = float(misfits @ misfits)
        with suppress(SearchStoppedError):
            self._update_reference(candidate)
        if self.estimate is None:
            report.record_missing_reference(f"there is no reference fit, since {self.failure}")
            return None
        ties = [self.estimate.minimum, *self.estimate.alternatives]
        minimum = self._find_matching_minimum(candidate) or ties[0]
        precision = compute_fit_precision(self.problem, self.objective, minimum)
        self._check_reference(report, self.estimate, minimum)
        self._check_cost(report, candidate, minimum)
        if self._check_unknowns(report, minimum, precision):
            report.standard_errors = dict(precision.errors)
            if precision.confounded:
                report.remarks.append(precision.warning)
            self._check_against_constant(report, minimum)
            self._report_excess_noise(report, minimum)
            self._report_alternatives(report, [other for other in ties if other is not minimum], precision)
        return minimum

    def _search_reference(self) -> None:
        """Run the next, more thorough global search for the best fit, and merge its minima into `estimate`.

        If the search fails, store the reason in `failure`.
        """
        try:
            estimate = self.search.find_estimate(self.deadline.take_fraction(RETRY_TIME_FRACTION))
        except NoReference as failure:
            self.failure = str(failure)
            return
        self._merge_minima([estimate.minimum, *estimate.alternatives], estimate.is_complete)

    def _merge_minima(self, minima: list[Minimum], is_complete: bool = False) -> None:
        """Merge the least-squares `minima` into `estimate`, which keeps the best one and those as good.

        `is_complete` tells whether the search that found them finished before its deadline.
        """
        if self.estimate:
            minima = [self.estimate.minimum, *self.estimate.alternatives, *minima]
            is_complete |= self.estimate.is_complete
        nearest, *others = rank_ties(self.objective, minima)
        self.estimate = Estimate(nearest, tuple(others), is_complete)

    def _is_better_than_reference(self, candidate: Candidate) -> bool:
        """Return True if the fit `candidate` has a significantly lower deviance than the reference fit.

        It is also True if there is no reference fit.
        """
        return not self.estimate or not self.objective.is_equivalent(
            self.estimate.minimum, candidate, TIE_DEVIANCE
        )

    def _find_matching_minimum(self, candidate: Candidate) -> Minimum | None:
        """Return the best reference minimum whose constants match those of the fit `candidate`, or None.

        Minima that tie for the best count too.
        """
        ties = [self.estimate.minimum, *self.estimate.alternatives] if self.estimate else []
        return next((tie for tie in ties if is_same_minimum(candidate.values, tie, self.observations)), None)

    def _update_reference(self, candidate: Candidate) -> None:
        """Converge from the fit `candidate`, and merge the resulting minimum into the reference fit.

        This happens only if `candidate` is at least as good as the reference, and matches no known minimum.
        If it is better and its misfits are more than noise, the global search is repeated first.
        """
        if not np.isfinite(candidate.deviance) or self._find_matching_minimum(candidate):
            return
        is_doubtful = self._is_better_than_reference(candidate) and not self.observations.is_explained(
            candidate.misfits
        )
        if is_doubtful and not self.search.is_exhausted:
            self._search_reference()
        is_better = self._is_better_than_reference(candidate)
        is_tie = (
            self.estimate and self._compute_cost_error(candidate, self.estimate.minimum) <= self.tolerance
        )
        if not (is_better or is_tie):
            return
        minimum = converge_to_minimum(self.objective, candidate.values)
        if minimum:
            self._merge_minima([minimum])
            self.is_restarted |= is_better

    def _check_reference(self, report: Verification, estimate: Estimate, minimum: Minimum) -> None:
        """Add a fatal failure to `report` unless the reference fit's `minimum` is converged and global.

        It counts as global if its misfits look like noise, or else if the search that gave `estimate`
        finished and the solution did not beat it.
        """
        if not minimum.is_optimal:
            report.add_fatal_failure("the reference fit does not converge to a minimum")
        if not self.observations.is_explained(minimum.misfits):
            if self.is_restarted:
                report.add_fatal_failure(
                    "two global searches end in different minima, so a better one may exist"
                )
            elif not estimate.is_complete:
                report.add_fatal_failure("the time ran out in the reference's global search")
        elif self.is_restarted and self._is_on_shape:
            report.remarks.append("the classical fit started from the answer, which explains the data")
        elif self.is_restarted:
            report.remarks.append("the answer beats the classical fit, so the reference restarted from it")

    def _compute_cost_error(self, candidate: Candidate, minimum: Minimum) -> float:
        """Return the relative difference of the fit `candidate`'s least-squares cost from that of `minimum`.

        Both use the data weights that are estimated at `minimum`, the reference fit.
        """
        weights = self.observations.estimate_weights(minimum.misfits)
        cost, reference_cost, variation = (
            float(np.sum((weights * vector) ** 2))
            for vector in (candidate.misfits, minimum.misfits, self.observations.amplitudes)
        )
        return abs(cost - reference_cost) / max(reference_cost, self.zero_fraction * variation)

    def _check_cost(self, report: Verification, candidate: Candidate, minimum: Minimum) -> None:
        """Add to `report` the relative cost error of the fit `candidate` against the reference `minimum`.

        An error over the tolerance also adds a failure.
        """
        error = self._compute_cost_error(candidate, minimum)
        report.figures["reference_cost"] = float(minimum.misfits @ minimum.misfits)
        report.figures["cost_error"] = error
        report.check_tolerance("the cost's distance from the optimum", error, self.tolerance)

    def _check_unknowns(self, report: Verification, minimum: Minimum, precision: Precision) -> bool:
        """Check the fitted constants in `report` against the reference `minimum`, and record their errors.

        Return True if each is within the tolerance or within its standard error in `precision`, so that these
        standard errors apply. The error of a constant near zero is relative to its standard error, so an
        undetermined one passes.
        """
        tolerance = max(self.tolerance, UNKNOWNS_TOLERANCE)
        errors = []
        is_near = True
        for name, expected, scale in zip(self.problem.guesses, minimum.values, minimum.scales, strict=True):
            standard_error = precision.errors[name]
            # An offset, such as a late time, must not hide an error that moves the solution.
            magnitude = min(abs(expected), scale / MIN_SCALE_FRACTION)
            unit = np.nanmax([magnitude, standard_error, MIN_SCALE_FRACTION * scale])
            distance = abs(report.unknowns[name] - expected)
            errors.append(distance / unit)
            is_near &= bool(errors[-1] <= tolerance or distance <= standard_error)
            report.check_tolerance(
                f"the distance of {name} from the reference's {expected:.7g}", errors[-1], tolerance
            )
        report.figures["unknowns_error"] = float(np.max(errors))
        return is_near

    def _check_against_constant(self, report: Verification, minimum: Minimum) -> None:
        """Add a fatal failure to `report` unless the fit `minimum` beats a constant per measured field.

        The comparison uses the Bayesian information criterion. It is skipped for data at a single point.
        """
        observations = self.observations
        is_measured_once = all(
            np.ptp(rows.columns[name]) == 0 for rows in observations.tables for name in self.problem.domain
        )
        if is_measured_once:
            return
        weights = observations.estimate_weights(minimum.misfits)
        constant_cost = np.sum((weights * observations.compute_constant_misfits()) ** 2)
        cost = np.sum((weights * minimum.misfits) ** 2)
        extra_unknowns = max(len(minimum.values) - len(observations.tables), 0)
        penalty = extra_unknowns * math.log(len(observations)) + TIE_DEVIANCE
        if not constant_cost > cost * math.exp(penalty / len(observations)):
            report.add_fatal_failure("the best fit that was found is no better than a constant")

    def _report_excess_noise(self, report: Verification, minimum: Minimum) -> None:
        """Add a remark to `report` if the misfits of the fit `minimum` exceed the data's stated noise.

        A chi-squared test compares them with the standard deviations that the user gave.
        """
        is_stated = self.observations.groups == STATED_GROUP
        residuals = (self.observations.base_weights * minimum.misfits)[is_stated]
        if is_stated.any() and chdtrc(len(residuals), residuals @ residuals) < IMPLAUSIBLE_PROBABILITY:
            ratio = math.sqrt(np.mean(residuals**2))
            report.remarks.append(
                f"the misfits are {ratio:.3g} times the stated sigma, on which the standard errors rest"
            )

    def _report_alternatives(self, report: Verification, others: list[Minimum], precision: Precision) -> None:
        """Add a remark to `report` that lists the constants of `others`, minima that fit equally well.

        Nothing is added unless all standard errors in `precision` are finite.
        """
        if others and all(map(math.isfinite, precision.errors.values())):
            names = list(self.problem.guesses)
            texts = (_format_values(dict(zip(names, other.values, strict=True))) for other in others)
            report.remarks.append(
                f"the fit is as good with {', or with '.join(list(texts)[:MAX_NAMED_ALTERNATIVES])}"
            )


def _format_values(values: Mapping[str, float]) -> str:
    """Return `values` as text, such as `a = 1 and b = 2`."""
    return " and ".join(f"{name} = {value:.6g}" for name, value in values.items())
