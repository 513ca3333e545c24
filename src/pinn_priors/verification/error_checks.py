"""The comparison of an error with its tolerance, and the checks of an error estimate."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class ErrorCheck(NamedTuple):
    """The requirement that `error`, which `description` names, is within `tolerance`."""

    description: str
    error: float
    tolerance: float

    @property
    def ratio(self) -> float:
        """The error over its tolerance, which is infinite if the error is not finite."""
        return self.error / self.tolerance if math.isfinite(self.error) else math.inf

    def describe_failure(self) -> str | None:
        """Return a clause that says how the requirement is violated, or None if it is met."""
        if not math.isfinite(self.error):
            return f"{self.description} could not be computed"
        if self.error > self.tolerance:
            return f"{self.description} is {self.error:.1e}, over the tolerance of {self.tolerance:.0e}"
        return None


@dataclass(frozen=True)
class EstimateReport:
    """The errors of one solution, as they were estimated without a reference, with their tolerances."""

    checks: tuple[ErrorCheck, ...] = ()
    """That of the worst field's relative L2 error comes first. There are none unless it is trusted."""
    untrusted_reason: str = ""
    """Completes "the error cannot be estimated, since"."""

    @property
    def relative_l2(self) -> float | None:
        """The estimated relative L2 error of the worst field, or None unless the estimate is trusted."""
        return self.checks[0].error if self.checks else None

    @property
    def max_error_ratio(self) -> float:
        """The largest estimated error over its tolerance. Infinite unless the estimate is trusted."""
        return max((check.ratio for check in self.checks), default=math.inf)

    def list_failures(self) -> list[str]:
        """Return a clause for each reason why the estimate does not show the solution to be accurate."""
        if not self.checks:
            return [f"the error cannot be estimated, since {self.untrusted_reason}"]
        return list(filter(None, (check.describe_failure() for check in self.checks)))


def build_relative_l2_check(relative_l2: float, tolerance: float) -> ErrorCheck:
    """Return the first check of an `EstimateReport`: the estimated `relative_l2` against `tolerance`."""
    return ErrorCheck("the estimated relative L2 error", relative_l2, tolerance)
