"""Train a window's first networks, restarting until its scales match the solution."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from pinn_priors.methods.network.rescaling import train_with_rescaling
from pinn_priors.methods.network.surrogate.calibration import start_calibrated_window
from pinn_priors.methods.network.window_trainer import COARSE_MISFIT, TrainingRequest, Window
from pinn_priors.problems.analysis.scaling import Scales

PROMISING_MISFIT = 3e-3
"""A window with a lower misfit is probably near the right solution."""


RESCALE_FACTOR = 10
"""A window restarts if a field varies this many times more or less than its estimated magnitude."""

MAX_RESCALINGS = 2
"""The most restarts of one window, each with the magnitudes from the previous training."""


def train_coarse_window(
    scales: Scales,
    request: TrainingRequest,
    floors: Mapping[str, float],
    max_level: int,
    build_window: Callable[[Scales, TrainingRequest], Window] = Window,
) -> Window:
    """Return a trainer for `scales.problem`, with networks trained towards the residual `COARSE_MISFIT`.

    It restarts until the magnitudes in `scales` match its solution, with `floors` as each field's minimum.
    `request` has the user's networks, seed, device and deadline. `max_level` is the largest index in `WIDTHS`
    to widen to. `build_window` creates each trainer from its scales and `request`.
    """

    def train_window(start: Scales) -> Window:
        """Return a new trainer with the characteristic scales `start`, after coarse training."""
        window = start_calibrated_window(start, lambda each: build_window(each, request))
        window.train_to_misfit(PROMISING_MISFIT if start.trends else COARSE_MISFIT, max_level)
        return window

    return train_with_rescaling(scales, train_window, partial(propose_scales, floors), MAX_RESCALINGS)


def propose_scales(floors: Mapping[str, float], window: Window) -> Scales | None:
    """Return the characteristic scales of the trainer `window`, with its fields' observed magnitudes.

    `floors` maps field names to minimum magnitudes. The result is None if no magnitude is off by more than
    `RESCALE_FACTOR`. One that is too small only makes the misfit stricter, so it stays if training succeeded.
    """
    scales = window.scales
    if scales.trends:
        # Calibration has checked them.
        return None
    sizes = {}
    for name, values in window.sample_fields().items():
        observed = max(float(abs(values - scales.offsets[name]).max()), floors.get(name, 0))
        ratio = observed / scales.sizes[name]
        is_too_small = RESCALE_FACTOR < ratio < math.inf and window.misfit > COARSE_MISFIT
        if is_too_small or window.misfit < ratio < 1 / RESCALE_FACTOR:
            sizes[name] = observed
    return replace(scales, sizes={**scales.sizes, **sizes}) if sizes else None
