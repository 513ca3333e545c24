"""Bring the windows that cover a horizon to a lower misfit, each in its share of the time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pinn_priors.methods.network.coarse_training import PROMISING_MISFIT
from pinn_priors.methods.network.correction_schedule import FIRST_CORRECTION_MISFIT
from pinn_priors.methods.network.default_settings import WIDTHS
from pinn_priors.methods.network.forcing_period import EDGE_TOLERANCE, find_repeated_windows
from pinn_priors.methods.network.marching_trainer import (
    CORRECTION_STEPS,
    MIN_WARM_STEPS,
    Budget,
    MarchingWindow,
)
from pinn_priors.methods.network.marching_window import (
    MAX_MISFIT_GROWTH,
    MAX_WARM_STEPS,
    MAX_WARM_TIME_SCALES,
)
from pinn_priors.methods.network.refinement_plan import RefinementPlan
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.methods.network.window_trainer import CHECK_INTERVAL
from pinn_priors.problems.model import TIME, Problem

MAX_DIVISIBLE_LEVEL = 2
"""A window that may be divided is widened only up to this index in `WIDTHS`, since two halves cost less."""

MAX_TRAINING_GAIN = 5.0
"""More steps lower a warm-started window's misfit by about this factor, and only more weights go further."""

ENLARGEMENT_GAIN = 20.0
"""Widening or dividing a warm-started window lowers its misfit by about this factor."""

MAX_REPLACEMENT_RATIO = 1.2
"""A repetition of the refined earlier period replaces a window if it has at most this times its misfit."""


def _train_window(window: MarchingWindow, target_misfit: float) -> bool:
    """Train `window` towards the relative RMS residual `target_misfit`, and return True if it got there."""
    if window.misfit > target_misfit and not window.is_warm_started:
        window.widen_if_exhausted()
    max_level = MAX_DIVISIBLE_LEVEL if window.is_divisible else len(WIDTHS) - 1
    return window.train_within_budget(target_misfit, max_level)


def can_divide(window: MarchingWindow) -> bool:
    """Return True if `window` may be divided, and its budget lets the halves catch up with it.

    They start from its network if that is transferable, and otherwise need about as many steps as it took.
    """
    step_count = MIN_WARM_STEPS if window.is_transferable else window.record.total / 2
    has_time = window.request.deadline.should_continue("dividing") and window.can_afford(step_count, 2)
    return window.is_divisible and has_time


class _Refiner:
    """Appends refined trainers of consecutive time intervals of `problem` to `windows`."""

    def __init__(self, problem: Problem, period: float | None, has_warm_starts: bool) -> None:
        """Start without windows. `period` is that of the forcing of the initial-value `problem`, if any.

        If `has_warm_starts`, the coarse windows took few steps, and are enlarged before they stall.
        """
        self.has_warm_starts = has_warm_starts
        self.problem = problem
        self.period = period
        self.windows: list[MarchingWindow] = []
        self.has_changed = False
        """Whether any network has changed, and with it the initial values of the later ones."""

    def build_next_problem(self, start: float, end: float) -> Problem:
        """Return the problem from the time `start` to `end`, with initial values from the last window."""
        return build_subproblem(
            self.problem, start, end, self.windows[-1].build_fields() if self.windows else None
        )

    def append_window(self, window: MarchingWindow, target_misfit: float, end_time: float) -> None:
        """Append `window` or its replacements, trained to `target_misfit` by the clock time `end_time`."""
        window.budget = Budget(end_time)
        previous_misfit = window.misfit
        if not self.has_changed:
            if previous_misfit <= target_misfit or not window.can_afford(CHECK_INTERVAL):
                self.windows.append(window)
                return
            self.has_changed = True
        elif window.is_repetition and self._repeat_windows(window, target_misfit):
            return
        else:
            window = self._update_initial_values(window, target_misfit)
        self._append_trained(window, target_misfit, previous_misfit)
        last = self.windows[-1]
        has_failed = not last.misfit < max(PROMISING_MISFIT, MAX_MISFIT_GROWTH * previous_misfit)
        if has_failed and last.is_warm_started and not last.request.deadline.has_passed:
            # Its new initial values have made it harder, and all later windows would inherit its error.
            self._append_halves(self.windows.pop(), target_misfit, 0.0)

    def _repeat_windows(self, window: MarchingWindow, target_misfit: float) -> bool:
        """Append repetitions of an earlier period in place of `window`. Return False if they are worse.

        They are trained towards `target_misfit` if the budget of `window` allows.
        """
        first_index = len(self.windows)
        start, end = window.span
        for source in find_repeated_windows(self.windows, self.period):
            part_end = start + source.problem.domain[TIME].length
            is_last = abs(part_end - end) < EDGE_TOLERANCE * self.problem.domain[TIME].length
            if part_end > end and not is_last:
                break
            problem = self.build_next_problem(start, end if is_last else part_end)
            repetition = source.build_repetition(problem)
            if not repetition.misfit < MAX_REPLACEMENT_RATIO * window.misfit:
                break
            repetition.budget = window.budget
            repetition.train_within_budget(target_misfit, repetition.level)
            self.windows.append(repetition)
            if is_last:
                return True
            start = part_end
        del self.windows[first_index:]
        return False

    def _update_initial_values(self, window: MarchingWindow, target_misfit: float) -> MarchingWindow:
        """Return `window` with the initial values of the last window, or its restart if they differ much.

        Unless it needs steps to reach `target_misfit` anyway, it is left to be corrected first.
        """
        previous_misfit = window.misfit
        problem = self.build_next_problem(*window.span)
        window.set_problem(problem)
        if not window.is_warm_started:
            return window
        window.update_misfit()
        window.reset_damping(window.misfit)
        if window.misfit > FIRST_CORRECTION_MISFIT:
            return self._restart_window(window, max(previous_misfit, target_misfit))
        if previous_misfit <= target_misfit or not window.can_afford(CHECK_INTERVAL):
            window.set_problem(problem)
        return window

    def _restart_window(self, window: MarchingWindow, target_misfit: float) -> MarchingWindow:
        """Return a trainer for the new initial values of `window`, trained towards `target_misfit`.

        It continues the last window's network, if that is the better start and not too wide for the budget.
        """
        source = self.windows[-1]
        seconds = (MAX_WARM_STEPS + CORRECTION_STEPS) * source.step_seconds
        if source.level <= window.level or time.monotonic() + seconds <= window.budget.end_time:
            scales = replace(window.scales, problem=window.problem)
            restarted = MarchingWindow(scales, window.request, not window.has_layers)
            if restarted.can_start_from(source) and restarted.continue_window(source) < window.misfit:
                restarted.budget = window.budget
                window = restarted
        budget = window.budget
        step_count = window.record.total
        window.budget = Budget(budget.end_time, step_count + MIN_WARM_STEPS, step_count + MAX_WARM_STEPS)
        window.train_within_budget(target_misfit, window.level)
        window.budget = budget
        return window

    def _append_trained(self, window: MarchingWindow, target_misfit: float, expected_misfit: float) -> None:
        """Train `window` towards `target_misfit` within its budget, and append it or its parts.

        With warm starts, it is enlarged first if it would stay far too high, at `expected_misfit`.
        """
        is_enlargeable = self.has_warm_starts and window.is_transferable
        if is_enlargeable and expected_misfit > MAX_TRAINING_GAIN * target_misfit:
            enlarged_misfit = expected_misfit / ENLARGEMENT_GAIN
            is_long = window.level >= MAX_DIVISIBLE_LEVEL or window.count_time_scales() > MAX_WARM_TIME_SCALES
            if is_long and can_divide(window):
                self._append_halves(window, target_misfit, enlarged_misfit)
                return
            if not is_long and window.widen_networks_once():
                self._append_trained(window, target_misfit, enlarged_misfit)
                return
        if not _train_window(window, target_misfit) and expected_misfit and can_divide(window):
            self._append_halves(window, target_misfit, 0.0)
        else:
            self.windows.append(window)

    def _append_halves(self, window: MarchingWindow, target_misfit: float, expected_misfit: float) -> None:
        """Train new networks on each half of the interval of `window`, towards `target_misfit`.

        Append them if both get a lower residual, or else `window`, trained further and free to widen again.
        `expected_misfit` is what the halves would reach at its size, or 0 if they must not be divided again.
        """
        first_index = len(self.windows)
        end_times = [(time.monotonic() + window.budget.end_time) / 2, window.budget.end_time]
        for span, end_time in zip(pairwise(np.linspace(*window.span, 3).tolist()), end_times, strict=True):
            scales = replace(window.scales, problem=self.build_next_problem(*span))
            is_smooth_start = span[0] > window.span[0] or not window.has_layers
            half = MarchingWindow(scales, window.request, is_smooth_start)
            if half.can_start_from(window):
                half.continue_window(window)
            elif len(self.problem.inputs) > 1:
                half.start_from(window.build_fields())
            half.budget = Budget(end_time, half.record.total + MIN_WARM_STEPS)
            self._append_trained(half, target_misfit, expected_misfit)
            if not self.windows[-1].misfit < window.misfit:
                del self.windows[first_index:]
                window.is_divisible = False
                self._append_trained(window, target_misfit, 0.0)
                return


def refine_windows(
    problem: Problem, windows: Sequence[MarchingWindow], plan: RefinementPlan, period: float | None = None
) -> list[MarchingWindow]:
    """Train `windows`, the trainers of consecutive time intervals of `problem`, to a lower residual.

    Return the list of trainers, in which one that misses its relative RMS residual in `plan` may be replaced
    by shorter ones. Once one has changed, all later ones get new initial conditions. `period` is that of any
    forcing.
    """
    refiner = _Refiner(problem, period, any(window.is_warm_started for window in windows))
    for index, (window, target_misfit) in enumerate(zip(windows, plan.target_misfits, strict=True)):
        if window.request.deadline.has_passed:
            if refiner.has_changed:
                window.set_problem(refiner.build_next_problem(*window.span))
                window.update_misfit()
            return [*refiner.windows, *windows[index:]]
        start_time = time.monotonic()
        first_index = len(refiner.windows)
        refiner.append_window(window, target_misfit, plan.compute_end_time(index))
        parts = refiner.windows[first_index:]
        spent_seconds = window.spent_seconds + time.monotonic() - start_time
        for part in parts:
            part.spent_seconds = spent_seconds / len(parts)
    return refiner.windows
