"""Start one window of time stepping, from random or earlier weights, and train it coarsely."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pinn_priors.methods.network.coarse_training import MAX_RESCALINGS, PROMISING_MISFIT, propose_scales
from pinn_priors.methods.network.correction_schedule import FIRST_CORRECTION_MISFIT
from pinn_priors.methods.network.error_sensitivity import measure_error_gain
from pinn_priors.methods.network.marching_trainer import (
    MIN_WARM_STEPS,
    WIDENING_COST_FACTOR,
    Budget,
    MarchingWindow,
)
from pinn_priors.methods.network.rescaling import train_with_rescaling
from pinn_priors.methods.network.surrogate.calibration import start_calibrated_window
from pinn_priors.methods.network.window_trainer import CHECK_INTERVAL, COARSE_MISFIT, TrainingRequest
from pinn_priors.problems.analysis.parametric.designs import select_nominal_design, substitute_design
from pinn_priors.problems.analysis.scaling import Scales, update_time_frequency
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.training.features.poles import estimate_scales_with_poles
from pinn_priors.training.loss.field_model import FieldModel

MAX_NONSTIFF_TIME_SCALES = 60.0
"""A window is stiff if it has more time scales of the equations' fastest mode."""

MAX_WIDENED_MISFIT = 0.03
"""With parameters, a window that stalls above this misfit is shortened at once, and not widened first."""

MAX_WARM_START_MISFIT = 2.0
"""A start from another window is discarded above this misfit. That of random weights is about 1."""

MAX_REPETITION_RATIO = 2.0
"""A window repeats an earlier one if their common network has at most this many times its misfit there."""

MAX_MISFIT_GROWTH = 3.0
"""A short window has failed if its misfit is not promising, and this many times that of a similar one."""

MIN_COLD_STEPS = 32
"""A window that starts from random weights may take this many steps, whatever its share of the time."""

MAX_WARM_STEPS = 24
"""Beyond this many steps per width, a shorter window gains more than further steps after a warm start."""

MAX_WARM_TIME_SCALES = 1.0
"""A transferable window with more observed time scales gains more from shortening than from widening."""

MAX_SIZE_RATIO = 3.0
"""An estimated size is replaced by the previous window's observed one if it is this many times larger."""

MIN_SIGNAL_RATIO = 10.0
"""A field's observed size is noise unless it is this many times the misfit, in units of its own size."""


@dataclass(frozen=True)
class WindowStart:
    """What the earlier windows determine of the next one."""

    fields: FieldModel | None = None
    """The networks of the previous window, if any."""
    floors: Mapping[str, float] = field(default_factory=dict)
    """The minimum magnitude of each field."""
    max_frequency: float = math.inf
    """Limits the frequency that the equations suggest, which for a stiff PDE is that of a decayed mode."""
    parametric_scales: Scales | None = None
    """With parameters, the scales whose trends are fitted to the magnitudes in the earlier windows."""
    is_smooth: bool = False
    """Whether there is a previous window, and no equation or condition jumps at its end."""

    def estimate_scales(self, problem: Problem) -> Scales:
        """Return the scales of the next window's `problem`, before `limit_scales`.

        With parameters, the offsets and trends stay, since initial values may oscillate across the designs.
        """
        if not self.parametric_scales:
            return estimate_scales_with_poles(problem)
        nominal_problem = substitute_design(problem, select_nominal_design(problem.parameters))
        wavenumbers = estimate_scales_with_poles(nominal_problem).wavenumbers
        return replace(self.parametric_scales, problem=problem, wavenumbers=wavenumbers)

    def limit_scales(self, scales: Scales) -> Scales:
        """Return `scales` with magnitudes of at least `floors`, and a frequency up to `max_frequency`."""
        sizes = {name: max(size, self.floors.get(name, 0)) for name, size in scales.sizes.items()}
        max_frequency = max(self.max_frequency, 2 / scales.problem.domain[TIME].length)
        frequency = min(scales.wavenumbers[TIME], max_frequency)
        return replace(scales, sizes=sizes, wavenumbers={**scales.wavenumbers, TIME: frequency})


class CoarseWindow(NamedTuple):
    """The trainer `window`, and whether it is accurate enough to give the next one its initial values."""

    window: MarchingWindow
    is_accurate: bool
    was_shortened: bool = False
    """Whether a longer attempt has failed."""


def _compute_coarse_target(window: MarchingWindow) -> float:
    """Return the misfit at which the trainer `window` is coarsely right.

    Its estimated error must be below `PROMISING_MISFIT`. That suffices if it has input features, since a
    shorter window would be as hard to train. Otherwise its misfit or that error must be below
    `COARSE_MISFIT`, and lower in a stiff window, where a slow drift has a small residual.
    """
    gain = measure_error_gain(window) or 1.0
    if window.features:
        return PROMISING_MISFIT / gain
    max_misfit = COARSE_MISFIT * min(1.0, MAX_NONSTIFF_TIME_SCALES / window.stiffness)
    return min(max_misfit / min(1.0, gain), PROMISING_MISFIT / gain)


def _train_to_coarse_target(window: MarchingWindow, max_level: int) -> bool:
    """Return True if `window` becomes coarsely right within its budget and the width index `max_level`."""
    while window.misfit > (target := _compute_coarse_target(window)):
        if not window.train_within_budget(target, max_level):
            return window.misfit <= _compute_coarse_target(window)
    return True


def _limit_sizes(scales: Scales, source: MarchingWindow) -> Scales:
    """Return `scales`, with the observed offset and size in the trainer `source` for any far larger size."""
    offsets = dict(scales.offsets)
    sizes = dict(scales.sizes)
    for name, values in source.sample_fields().items():
        size = float(abs(values - source.scales.offsets[name]).max())
        if not size > min(1.0, MIN_SIGNAL_RATIO * source.misfit) * source.scales.sizes[name]:
            size = source.scales.sizes[name]
        if sizes[name] > MAX_SIZE_RATIO * size:
            offsets[name] = source.scales.offsets[name]
            sizes[name] = size
    return update_time_frequency(replace(scales, offsets=offsets, sizes=sizes))


def start_warm_window(
    problem: Problem, start: WindowStart, source: MarchingWindow, request: TrainingRequest
) -> MarchingWindow | None:
    """Return a trainer for `problem` whose network continues that of `source`, or None if that is no help.

    The interval of `source` precedes or contains that of `problem`. `start` has the earlier windows'
    results, and `request` the seed, device and deadline.
    """
    if not source.is_transferable:
        return None
    scales = _limit_sizes(start.estimate_scales(problem), source)
    window = MarchingWindow(start.limit_scales(scales), request, start.is_smooth)
    window.stiffness = scales.wavenumbers[TIME] * problem.domain[TIME].length
    is_helpful = window.can_start_from(source) and window.continue_window(source) < MAX_WARM_START_MISFIT
    return window if is_helpful else None


def train_repeated_window(window: MarchingWindow, source_misfit: float, end_time: float) -> CoarseWindow:
    """Train `window`, which repeats one of `source_misfit`, coarsely by the clock time `end_time`.

    It needs no step unless the solution has changed since then, or it is too inaccurate to be corrected.
    """
    min_steps = 0
    max_misfit = np.clip(MAX_REPETITION_RATIO * source_misfit, PROMISING_MISFIT, FIRST_CORRECTION_MISFIT)
    if window.misfit > max_misfit:
        min_steps = MIN_WARM_STEPS if window.misfit > FIRST_CORRECTION_MISFIT else CHECK_INTERVAL
        window.reset_damping(window.misfit)
    window.budget = Budget(end_time, min_steps, MAX_WARM_STEPS)
    return CoarseWindow(window, _train_to_coarse_target(window, window.level))


def train_warm_window(window: MarchingWindow, end_time: float) -> CoarseWindow:
    """Train the warm-started `window` until it is coarsely right, for a few steps or by the clock `end_time`.

    If that fails although the fields change little in it, it is widened once.
    """
    window.budget = Budget(end_time, MIN_WARM_STEPS, MAX_WARM_STEPS)
    if _train_to_coarse_target(window, window.level):
        return CoarseWindow(window, True)
    # All later windows inherit the width, and may need as many steps as this one.
    is_affordable = window.can_afford(MAX_WARM_STEPS, WIDENING_COST_FACTOR)
    should_widen = is_affordable and window.count_time_scales() <= MAX_WARM_TIME_SCALES
    if not (should_widen and window.widen_networks_once()):
        return CoarseWindow(window, False)
    window.budget = Budget(end_time, max_steps=window.record.total + MAX_WARM_STEPS)
    return CoarseWindow(window, _train_to_coarse_target(window, window.level))


def train_cold_window(
    problem: Problem, start: WindowStart, request: TrainingRequest, end_time: float
) -> CoarseWindow:
    """Train random weights on the initial-value `problem`, until they are coarsely right or stall.

    `start` has the earlier windows' results, and a stiff window is first fitted to their final values. It
    restarts if the fields' estimated magnitudes prove wrong, unless its error is known to be small. `request`
    has the user's networks, seed, device and deadline. A transferable window aims to end by the clock
    `end_time`.
    """
    estimated_scales = start.estimate_scales(problem)
    stiffness = estimated_scales.wavenumbers[TIME] * problem.domain[TIME].length
    max_level = int(len(problem.inputs) > 1)

    def train_window(scales: Scales) -> MarchingWindow:
        """Return a new trainer with the characteristic `scales`, after coarse training."""
        build_window = partial(MarchingWindow, request=request, is_smooth_start=start.is_smooth)
        window = start_calibrated_window(scales, build_window, not start.fields)
        window.stiffness = stiffness
        if scales.trends and window.misfit > MAX_WIDENED_MISFIT:
            return window
        if start.fields and stiffness > MAX_NONSTIFF_TIME_SCALES and not scales.trends:
            window.start_from(start.fields)
        if not window.is_transferable:
            _train_to_coarse_target(window, max_level)
            return window
        window.budget = Budget(end_time, window.record.total + MIN_COLD_STEPS)
        is_accurate = _train_to_coarse_target(window, window.level)
        if (
            not is_accurate
            and window.count_time_scales() <= MAX_WARM_TIME_SCALES
            and window.widen_networks_once()
        ):
            _train_to_coarse_target(window, window.level)
        return window

    def propose_restart(window: MarchingWindow) -> Scales | None:
        """Return better scales for the trainer `window`, or None if it needs no restart."""
        gain = measure_error_gain(window)
        is_error_small = gain and gain * window.misfit < PROMISING_MISFIT
        return None if is_error_small else propose_scales(start.floors, window)

    scales = start.limit_scales(estimated_scales)
    window = train_with_rescaling(scales, train_window, propose_restart, MAX_RESCALINGS)
    return CoarseWindow(window, window.misfit <= _compute_coarse_target(window))
