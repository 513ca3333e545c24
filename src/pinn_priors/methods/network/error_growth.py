"""Measure how much each time window amplifies an error in its initial values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pinn_priors.methods.network.error_sensitivity import measure_error_gain
from pinn_priors.methods.network.feature_window import FeatureWindow
from pinn_priors.methods.network.marching_trainer import CORRECTION_STEPS, MarchingWindow
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.problems.analysis.convexity import has_affine_equations
from pinn_priors.problems.analysis.parametric.designs import sample_input_points
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT
from pinn_priors.problems.model import TIME, CoordinateArrays, Problem, Region
from pinn_priors.problems.partials import Partial
from pinn_priors.training.loss.field_model import FieldModel

PERTURBATION_SIZE = 1e-4
"""The relative change of initial values: small enough for a linear response, and far above rounding."""

MAX_TIME_FRACTION = 0.2
"""Growth is not measured if its two corrections per window would take more of the remaining time."""

MAX_STABLE_GAIN = 10.0
"""A window whose error is more than this many times its misfit may also amplify the errors of others."""


@dataclass(frozen=True)
class _PerturbedFields:
    """The fields `base` + `factor` * (`changed` - `unchanged`)."""

    base: FieldModel
    changed: FieldModel
    unchanged: FieldModel
    factor: float

    def build_derivative(self, partial: Partial) -> Callable[[CoordinateArrays], np.ndarray]:
        """Return a function from coordinate arrays, by name, to the derivative `partial` of these fields."""
        base, changed, unchanged = (
            fields.build_derivative(partial) for fields in (self.base, self.changed, self.unchanged)
        )
        return lambda points: base(points) + self.factor * (changed(points) - unchanged(points))


def _measure_final_change(
    window: FeatureWindow, changed: FieldModel | None, unchanged: FieldModel | None
) -> float:
    """Return the RMS of `changed` - `unchanged` at the end of `window`, in units of its fields' magnitudes.

    It is 0 if either networks are None, or if it is not finite.
    """
    if not (changed and unchanged):
        return 0.0
    points = sample_input_points(window.problem, SCALING_POINT_COUNT, Region(((TIME, window.span[1]),)))
    before = unchanged.at(points)
    changes = [
        (values - before[name]) / window.scales.sizes[name] for name, values in changed.at(points).items()
    ]
    return float(np.nan_to_num(np.sqrt(np.mean(np.square(changes))), posinf=0))


@dataclass(frozen=True)
class GrowthCurve:
    """The logarithm `log_sizes` of a perturbation's relative size at the ascending `times`."""

    times: np.ndarray
    log_sizes: np.ndarray

    def _interpolate_log_sizes(self, windows: Sequence[FeatureWindow]) -> np.ndarray:
        """Return [window]: `log_sizes` at the end of each of `windows`."""
        return np.interp([window.span[1] for window in windows], self.times, self.log_sizes)

    def compute_amplifications(self, windows: Sequence[FeatureWindow]) -> np.ndarray:
        """Return [window]: the largest factor, at least 1, by which an error at its end grows later on."""
        log_sizes = self._interpolate_log_sizes(windows)
        return np.exp(np.maximum.accumulate(log_sizes[::-1])[::-1] - log_sizes)

    def estimate_inherited_errors(self, windows: Sequence[FeatureWindow]) -> np.ndarray:
        """Return [window]: the relative error of its initial values, which the earlier `windows` cause."""
        sizes = np.exp(self._interpolate_log_sizes(windows))
        local_errors = np.array([window.misfit * (measure_error_gain(window) or 1.0) for window in windows])
        final_errors = sizes * np.cumsum(local_errors / sizes)
        return np.concatenate([[0.0], final_errors[:-1]])


def has_unstable_window(windows: Sequence[MarchingWindow]) -> bool:
    """Return True if one of the trainers `windows`, after the first, has an error far above its misfit.

    Those with free waves do not count, since they carry an error on without amplifying it.
    """
    return any(
        (measure_error_gain(window) or 0) > MAX_STABLE_GAIN and not window.has_free_waves
        for window in windows[1:]
    )


def is_growth_suspected(windows: Sequence[MarchingWindow]) -> bool:
    """Return True if errors may grow along the trainers `windows`, and there is time to measure that.

    They may if a window is unstable. Warm-started windows can be too short to show that, so for them a
    nonlinear equation suffices.
    """
    seconds = sum(2 * CORRECTION_STEPS * window.step_seconds for window in windows[1:])
    if seconds > MAX_TIME_FRACTION * windows[0].request.deadline.remaining_seconds:
        return False
    if any(window.is_warm_started for window in windows[1:]) and not has_affine_equations(windows[0].problem):
        return True
    return has_unstable_window(windows)


def measure_growth_curve(problem: Problem, windows: Sequence[FeatureWindow]) -> GrowthCurve:
    """Return the growth of a small perturbation along `windows`, the consecutive trainers of `problem`.

    The perturbation starts as the first window's linearized correction. The corrections of the later ones
    carry it on, as in the power iteration for a Lyapunov exponent. The curve ends early at the deadline.
    """
    log_sizes = [0.0]
    changed = windows[0].solve_linearized(windows[0].problem)
    unchanged: FieldModel | None = windows[0].build_uncorrected_fields()
    change = _measure_final_change(windows[0], changed, unchanged)
    for previous, window in pairwise(windows):
        if not (changed and unchanged and change):
            break
        base = previous.build_fields()
        perturbed = _PerturbedFields(base, changed, unchanged, PERTURBATION_SIZE / change)
        changed = window.solve_linearized(build_subproblem(problem, *window.span, perturbed))
        unchanged = window.solve_linearized(build_subproblem(problem, *window.span, base))
        change = _measure_final_change(window, changed, unchanged)
        log_sizes.append(log_sizes[-1] + (math.log(change / PERTURBATION_SIZE) if change else 0.0))
    times = [window.span[1] for window in windows[: len(log_sizes)]]
    return GrowthCurve(np.array(times), np.array(log_sizes))
