"""Start the networks of a parametric problem with scales that match its solution at every design."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from pinn_priors.methods.network.rescaling import WindowType, train_with_rescaling
from pinn_priors.methods.network.surrogate.observed_scales import (
    compute_design_sizes,
    measure_design_sizes,
)
from pinn_priors.methods.network.window_trainer import Window
from pinn_priors.problems.analysis.parametric.estimation import fit_size_trends
from pinn_priors.problems.analysis.scaling import Scales

CALIBRATION_MISFIT = 1e-2
"""At this misfit, the networks show the fields' magnitudes."""

MAX_CALIBRATION_MISFIT = 0.1
"""Networks that stall above this misfit do not."""

MAX_SIZE_SPREAD = 8.0
"""Training restarts if a field's size is misjudged by this factor, or by this much more at one design."""

MAX_CALIBRATIONS = 2
"""The limit on those restarts."""


def _propose_trends(floors: Mapping[str, np.ndarray], window: Window) -> Scales | None:
    """Return the scales of `window` with trends fitted to its fields, or None if theirs are about right.

    `floors` maps field names to minimum sizes, [sample design].
    """
    scales = window.scales
    if not window.misfit < MAX_CALIBRATION_MISFIT:
        return None
    observed = measure_design_sizes(window.sample_fields(), scales)
    observed = {name: np.maximum(sizes, floors.get(name, 0.0)) for name, sizes in observed.items()}
    fitted = fit_size_trends(scales, observed)
    sizes = {}
    for name, values in observed.items():
        ratios = compute_design_sizes(fitted, name) / compute_design_sizes(scales, name)
        is_misjudged = max(ratios.max(), 1.0) > MAX_SIZE_SPREAD * min(ratios.min(), 1.0)
        # A field that is as small as the error of the networks may be zero.
        if is_misjudged and ratios.max() > window.misfit:
            sizes[name] = values
    return fit_size_trends(scales, sizes) if sizes else None


def start_calibrated_window(
    scales: Scales, build_window: Callable[[Scales], WindowType], may_shrink: bool = True
) -> WindowType:
    """Return the trainer that `build_window` creates for `scales`, or for better trends of theirs.

    With parameters, it has trained until the fields' magnitudes show, and has restarted if their trends
    proved wrong. Unless `may_shrink`, no size falls below that in `scales`.
    """
    if not scales.trends:
        return build_window(scales)

    def train_briefly(start: Scales) -> WindowType:
        window = build_window(start)
        window.train_to_misfit(CALIBRATION_MISFIT, window.level)
        return window

    floors = {} if may_shrink else {name: compute_design_sizes(scales, name) for name in scales.sizes}
    return train_with_rescaling(scales, train_briefly, partial(_propose_trends, floors), MAX_CALIBRATIONS)
