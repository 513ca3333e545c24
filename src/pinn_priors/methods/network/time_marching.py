"""Cover the horizon of an initial-value problem with windows."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pinn_priors.methods.network.coarse_training import PROMISING_MISFIT
from pinn_priors.methods.network.forcing_period import (
    EDGE_TOLERANCE,
    find_forcing_period,
    find_repeated_windows,
    snap_to_period,
)
from pinn_priors.methods.network.marching_direction import build_forward_problems
from pinn_priors.methods.network.marching_schedule import Schedule
from pinn_priors.methods.network.marching_trainer import MarchingWindow
from pinn_priors.methods.network.marching_window import (
    MAX_MISFIT_GROWTH,
    MAX_WARM_TIME_SCALES,
    CoarseWindow,
    WindowStart,
    start_warm_window,
    train_cold_window,
    train_repeated_window,
    train_warm_window,
)
from pinn_priors.methods.network.refinement_passes import WindowChain, generate_chain_refinements
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.methods.network.surrogate.observed_scales import measure_design_sizes
from pinn_priors.methods.network.window_length import limit_cold_length, select_divisor, select_growth_factor
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.nonsmooth_features import TooManyFeatures, find_features
from pinn_priors.problems.analysis.parametric.designs import select_nominal_design, substitute_design
from pinn_priors.problems.analysis.parametric.estimation import fit_size_trends
from pinn_priors.problems.analysis.scaling import ScaleEstimator
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.training.loss.field_model import FieldModel

COARSE_TIME_FRACTION = 0.9
"""Coarse windows must cover the horizon within this fraction of the time, so that some is left to refine."""

FAILED_MISFIT = 0.03
"""A window with a higher misfit ends the time stepping, unless it was only short of time."""

MAX_REPEATED_MISFIT = 0.5
"""The network of one period earlier is a better start than the previous window's, up to this misfit."""

MAX_REPEATED_GROWTH = 2.0
"""A window is at most this many times as long as the one at the same phase of the previous period."""

MAX_FREQUENCY_GROWTH = 2.0
"""The frequency of a PDE's window is at most this many times that observed in the previous one."""

MAX_EXTENSION_FACTOR = 1.2
"""A window is lengthened by up to this factor to reach a breakpoint, so that no very short one follows."""

MAX_ATTEMPTS = 12
"""The most lengths that are tried for one window."""

MAX_WINDOWS = 1000
"""Limits the time and the memory of one solve."""

MAX_BREAKPOINTS = 200
"""If the equations and conditions have more jumps and narrow features in time, no window ends at them."""

MAGNITUDE_FLOOR_FRACTION = 0.1
"""A field that has become constant keeps this fraction of its level, or of its range so far, as magnitude."""


def generate_marching_passes(
    problem: Problem, tolerance: float, request: TrainingRequest, stored: Networks | None = None
) -> Iterator[Networks]:
    """Yield increasingly accurate solutions of the initial-value `problem`, starting near `tolerance`.

    The first covers the horizon coarsely, in each direction from the initial conditions. `request` has the
    user's networks, seed, device and deadline. Training continues from the earlier solution `stored`, if any.
    """
    parts = build_forward_problems(problem)
    lengths = [part.domain[TIME].length for part in parts.values()]
    coarse_deadline = request.deadline.take_fraction(COARSE_TIME_FRACTION)
    chains = list[WindowChain]()
    for index, (direction, part) in enumerate(parts.items()):
        deadline = coarse_deadline.take_fraction(lengths[index] / sum(lengths[index:]))
        stepper = _WindowStepper(part, request, Schedule(part.domain[TIME], deadline))
        if stored:
            stepper.restore_windows(stored.select_windows(direction))
        stepper.cover_horizon(needs_window=not chains)
        if stepper.windows:
            chains.append(WindowChain(part, list(stepper.windows), direction, stepper.period))
    yield from generate_chain_refinements(problem, chains, tolerance, request)


class _WindowStepper:
    """Covers the horizon of `problem` with coarsely trained windows, in order.

    Each starts from an earlier network if it can. One that fails is shortened, and an easy one lets the next
    be longer.
    """

    def __init__(self, problem: Problem, request: TrainingRequest, schedule: Schedule) -> None:
        """Prepare to train networks on consecutive time intervals of the initial-value `problem`.

        `request` has the user's networks, seed, device and deadline. `schedule` has the time for each part of
        the horizon.
        """
        self.problem = problem
        self.time = problem.domain[TIME]
        self.request = request
        self.breakpoints = self._find_breakpoints()
        self.period = find_forcing_period(problem) if problem.space else None
        self.schedule = replace(schedule, period=None if problem.parameters else self.period)
        self.window_seconds = 0.0
        """How long the last attempt at a window took."""
        self.origins = ScaleEstimator(
            substitute_design(problem, select_nominal_design(problem.parameters))
        ).origins
        self.windows: list[MarchingWindow] = []
        self.next_start = WindowStart()
        self.ranges = dict.fromkeys(problem.names, (math.inf, -math.inf))
        self.design_sizes = dict[str, np.ndarray]()
        """With parameters, field name -> [sample design]: its largest deviation from its offset so far."""

    @property
    def current_time(self) -> float:
        """The time that the windows have reached."""
        return self.windows[-1].span[1] if self.windows else self.time.low

    def restore_windows(self, stored_windows: Sequence[FieldModel]) -> None:
        """Start with `stored_windows`, the networks of consecutive time intervals, up to any failed one."""
        for fields in stored_windows:
            span = fields.settings.problem.time
            scales = fields.settings.scales
            if not (scales and span and span.low == self.current_time):
                return
            subproblem = self._build_next_problem(span.high)
            window = MarchingWindow(replace(scales, problem=subproblem), self.request)
            window.restore_networks(fields)
            window.is_warm_started = bool(self.windows) and window.can_start_from(self.windows[-1])
            if not window.misfit < FAILED_MISFIT:
                return
            self._append_window(window)

    def cover_horizon(self, needs_window: bool) -> None:
        """Append trainers with coarsely trained networks to `windows`, for consecutive time intervals.

        They end at the final time, before an interval whose training fails, at the deadline, or after
        `MAX_WINDOWS`. If `needs_window`, there is at least one, even if it failed or had no time.
        """
        length = self.time.length
        while self.current_time < self.time.high and len(self.windows) < MAX_WINDOWS:
            is_required = needs_window and not self.windows
            if not (self.request.deadline.should_continue("marching") or is_required):
                return
            result = self._repeat_earlier_window() or self._train_next_window(length)
            window = result.window
            # A repetition has been compared with its source, which was usable.
            is_exempt = window.is_repetition or self._is_late(window)
            is_usable = window.misfit < (math.inf if is_exempt else FAILED_MISFIT)
            if is_usable or is_required:
                self._append_window(window)
            if not is_usable:
                return
            start, end = window.span
            length = max(end - start, length) if end in self.breakpoints else end - start
            length *= 1 if window.is_repetition else select_growth_factor(result)

    def _is_late(self, window: MarchingWindow) -> bool:
        """Return True if the schedule has limited the length or training of `window`, but time remains."""
        is_limited = self._is_behind_schedule(window.span[0]) or window.request.deadline.has_passed
        return is_limited and not self.request.deadline.has_passed

    def _is_behind_schedule(self, start: float) -> bool:
        """Return True if the schedule requires the next window to end after the time `start`."""
        return self.schedule.compute_min_end(self.window_seconds) > start

    def _append_window(self, window: MarchingWindow) -> None:
        """Append the trainer `window`, whose networks give the next time interval's initial conditions.

        Also update each field's range of values so far, and the minimum magnitude that follows from it.
        """
        window.request = self.request
        self.windows.append(window)
        floors = {}
        samples = window.sample_fields()
        for name, values in samples.items():
            low = min(self.ranges[name][0], values.min())
            high = max(self.ranges[name][1], values.max())
            self.ranges[name] = (low, high)
            level = abs(values - self.origins[name]).min()
            floors[name] = MAGNITUDE_FLOOR_FRACTION * min(high - low, level)
        max_frequency = MAX_FREQUENCY_GROWTH * window.measure_frequency() if self.problem.space else math.inf
        is_smooth = window.span[1] not in self.breakpoints
        self.next_start = WindowStart(window.build_fields(), floors, max_frequency, is_smooth=is_smooth)
        if window.scales.trends:
            for name, sizes in measure_design_sizes(samples, window.scales).items():
                self.design_sizes[name] = np.maximum(sizes, self.design_sizes.get(name, 0.0))
            parametric_scales = fit_size_trends(window.scales, self.design_sizes)
            self.next_start = replace(self.next_start, floors={}, parametric_scales=parametric_scales)

    def _build_next_problem(self, end: float) -> Problem:
        """Return the problem from the current time to `end`, with initial values from the last window."""
        return build_subproblem(self.problem, self.current_time, end, self.next_start.fields)

    def _find_breakpoints(self) -> np.ndarray:
        """Return the sorted times at which a time interval should end, including the initial and final times.

        The others are where an equation or condition jumps or has a narrow feature, unless there are too
        many.
        """
        ends = (self.time.low, self.time.high)
        box = {axis.name: (axis.low, axis.high) for axis in (*self.problem.space, *self.problem.parameters)}
        with suppress(TooManyFeatures):
            residuals = [condition.residual for condition in self.problem.conditions]
            residuals += [
                source.strength for condition in self.problem.conditions for source in condition.point_sources
            ]
            features = find_features(residuals, TIME, ends, box)
            # In many coordinates a window is too costly to spend on each steep power of the time.
            feature_times = features.switches if self.problem.is_high_dimensional else features.locations
            if len(feature_times) < MAX_BREAKPOINTS:
                return np.union1d(ends, feature_times)
        return np.array(ends)

    def _get_next_breakpoint(self, start: float) -> float:
        """Return the first time after `start` at which a time interval should end."""
        return float(self.breakpoints[np.searchsorted(self.breakpoints, start, "right")])

    def _select_end(self, length: float) -> float:
        """Return the end of the next time interval, which should have about the given `length`.

        It stops at the next breakpoint, and follows the period of the forcing. It is later if time stepping
        is behind its schedule, or is running out of windows.
        """
        start = self.current_time
        if len(self.windows) > MAX_WINDOWS / 2:
            length = max(length, (self.time.high - start) / (MAX_WINDOWS - len(self.windows)))
        next_breakpoint = self._get_next_breakpoint(start)
        end = next_breakpoint
        if start + MAX_EXTENSION_FACTOR * length < next_breakpoint:
            end = start + length
            if self.period:
                edges = [self.time.low, *(window.span[1] for window in self.windows)]
                end = self._round_to_breakpoint(snap_to_period(edges, end, self.period))
        return max(min(end, next_breakpoint), self.schedule.compute_min_end(self.window_seconds))

    def _round_to_breakpoint(self, end: float) -> float:
        """Return the next breakpoint if the time `end` differs from it only by rounding, and else `end`."""
        next_breakpoint = self._get_next_breakpoint(self.current_time)
        return next_breakpoint if abs(end - next_breakpoint) < EDGE_TOLERANCE * self.time.length else end

    def _repeat_earlier_window(self) -> CoarseWindow | None:
        """Return the next window, trained from the network at the same phase of an earlier period.

        The result is None if there is no such network, or if the solution differs much from it. Behind the
        schedule it is not trained, since covering the horizon matters more.
        """
        start_time = time.monotonic()
        start = self.current_time
        sources = find_repeated_windows(self.windows, self.period)
        if not sources:
            return None
        source = sources[0]
        end = self._round_to_breakpoint(start + source.problem.domain[TIME].length)
        if end > self._get_next_breakpoint(start):
            return None
        window = source.build_repetition(self._build_next_problem(end))
        if not window.misfit < MAX_REPEATED_MISFIT:
            return None
        if self._is_behind_schedule(start):
            window.spent_seconds = time.monotonic() - start_time
            return CoarseWindow(window, is_accurate=False)
        result = train_repeated_window(window, source.misfit, self.schedule.plan_end_time(start, end))
        window.spent_seconds = time.monotonic() - start_time
        is_as_accurate = window.misfit < MAX_MISFIT_GROWTH * source.misfit
        return result if is_as_accurate or self._is_acceptable(result) else None

    def _train_window(self, end: float, source: MarchingWindow | None) -> CoarseWindow:
        """Return a coarsely trained trainer from the current time to `end`, and whether it is accurate.

        It starts from the network of the trainer `source`, if possible, which needs few steps. Otherwise its
        `request` has the deadline that the schedule gives it.
        """
        start_time = time.monotonic()
        problem = self._build_next_problem(end)
        end_time = self.schedule.plan_end_time(self.current_time, end)
        if source and (window := start_warm_window(problem, self.next_start, source, self.request)):
            result = train_warm_window(window, end_time)
        else:
            request = replace(self.request, deadline=self.schedule.build_deadline(end))
            result = train_cold_window(problem, self.next_start, request, end_time)
        self.window_seconds = time.monotonic() - start_time
        result.window.spent_seconds = self.window_seconds
        return result

    def _is_acceptable(self, result: CoarseWindow) -> bool:
        """Return True if the window `result` is accurate, or is short and not much worse than the last one.

        Shortening a short window again would gain less than refining it.
        """
        window = result.window
        if result.is_accurate or not window.is_transferable:
            return result.is_accurate or (not window.is_divisible and window.misfit < FAILED_MISFIT)
        usual_misfit = self.windows[-1].misfit if self.windows else 0.0
        max_misfit = np.clip(MAX_MISFIT_GROWTH * usual_misfit, PROMISING_MISFIT, FAILED_MISFIT)
        is_short = window.is_warm_started or window.count_time_scales() <= MAX_WARM_TIME_SCALES
        return bool(is_short and window.misfit < max_misfit)

    def _train_next_window(self, length: float) -> CoarseWindow:
        """Return a coarsely trained trainer for the next time interval, and whether it is accurate.

        The interval has at most `length` at first, and is shortened until training succeeds or a limit is
        reached. A jump in space may prevent success, so a PDE's interval is shortened only while that lowers
        the residual.
        """
        start = self.current_time
        previous = self.windows[-1] if self.windows else None
        if not (previous and previous.is_transferable) or not self.next_start.is_smooth:
            next_breakpoint = self._get_next_breakpoint(start)
            length = min(length, limit_cold_length(self.problem, self.next_start, start, next_breakpoint))
        if sources := find_repeated_windows(self.windows, self.period):
            length = min(length, MAX_REPEATED_GROWTH * sources[0].problem.domain[TIME].length)
        end = self._select_end(length)
        attempts = [self._train_window(end, previous)]
        while not self._is_acceptable(attempts[-1]) and len(attempts) < MAX_ATTEMPTS:
            window = attempts[-1].window
            shorter_end = self._select_end((end - start) / select_divisor(window))
            if not (start < shorter_end < end and self.request.deadline.should_continue("marching")):
                return min(attempts, key=lambda attempt: attempt.window.misfit)
            if (
                len(self.problem.inputs) > 1
                and len(attempts) > 2
                and attempts[-3].window.misfit < min(3 * window.misfit, FAILED_MISFIT)
            ):
                return attempts[-3]
            end = shorter_end
            attempts.append(self._train_window(end, window if window.misfit < FAILED_MISFIT else previous))
        return attempts[-1]._replace(was_shortened=len(attempts) > 1)
