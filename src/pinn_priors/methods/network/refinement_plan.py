"""Divide the time of a refinement pass over the windows that cover a horizon."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinn_priors.methods.network.correction_schedule import FIRST_CORRECTION_MISFIT
from pinn_priors.methods.network.error_growth import GrowthCurve
from pinn_priors.methods.network.marching_trainer import MarchingWindow
from pinn_priors.progress import Deadline

COST_EXPONENT = 1 / 3
"""A window's time grows with about this power of its accuracy."""

MIN_SHARE_SECONDS = 1e-3
"""A window that has taken no time, as after resuming, counts as having taken this long."""

RESTART_COST_FACTOR = 1.5
"""Training a window on a different trajectory takes about this many times as long as it has taken so far."""

MAX_RESERVED_FRACTION = 0.7
"""At most this fraction of the remaining time is reserved for such restarts."""


@dataclass(frozen=True)
class RefinementPlan:
    """The target of each window in a pass that ends at `deadline`, and its claim to the time."""

    target_misfits: Sequence[float]
    shares: np.ndarray
    """[window]: about the seconds in which it would reach its target. With equal fractions of these, all
    windows miss their targets by the same factor."""
    restart_seconds: np.ndarray
    """[window]: the time that it needs whatever its target, since its initial values will change much."""
    deadline: Deadline

    def compute_end_time(self, index: int) -> float:
        """Return the clock time by which the window at `index`, which starts now, has had its share."""
        now = time.monotonic()
        remaining_seconds = self.deadline.end_time - now
        requested_seconds = self.restart_seconds[index:].sum()
        reserved_seconds = min(requested_seconds, MAX_RESERVED_FRACTION * remaining_seconds)
        seconds = (remaining_seconds - reserved_seconds) * self.shares[index] / self.shares[index:].sum()
        if requested_seconds:
            seconds += reserved_seconds * self.restart_seconds[index] / requested_seconds
        return float(now + seconds)


def plan_refinement(
    windows: Sequence[MarchingWindow],
    target_misfits: Sequence[float],
    growth_curve: GrowthCurve | None,
    deadline: Deadline,
) -> RefinementPlan:
    """Return the plan for bringing `windows` towards `target_misfits` by `deadline`.

    `growth_curve`, if it has been measured, predicts which windows are too far from the true trajectory for a
    linearized correction.
    """
    spent_seconds = np.maximum([window.spent_seconds for window in windows], MIN_SHARE_SECONDS)
    ratios = np.nan_to_num([window.misfit for window in windows], nan=1.0, posinf=1.0) / target_misfits
    shares = spent_seconds * ratios.clip(min=1) ** COST_EXPONENT
    errors = growth_curve.estimate_inherited_errors(windows) if growth_curve else np.zeros(len(windows))
    restart_seconds = np.where(errors > FIRST_CORRECTION_MISFIT, RESTART_COST_FACTOR * spent_seconds, 0.0)
    return RefinementPlan(target_misfits, shares, restart_seconds, deadline)
