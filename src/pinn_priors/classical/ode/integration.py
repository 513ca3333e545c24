"""Integrate the true dynamics: the reference for initial-value problems, and the test of a control."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate

from pinn_priors.classical.ode.a_priori_scaling import estimate_origin, estimate_sizes
from pinn_priors.classical.ode.breakpoints import Path, PathFeatureDetector, find_breakpoints
from pinn_priors.classical.ode.origin_shift import shift_origin, shift_time_origin
from pinn_priors.classical.ode.scipy_stepper import ScipyStepper, StepCheck
from pinn_priors.classical.ode.trajectory_scaling import (
    NOISE_FRACTION,
    Scale,
    compute_natural_sizes,
    find_state_origin,
)
from pinn_priors.classical.optimal_control.constraints import compute_weighted_residuals
from pinn_priors.classical.optimal_control.cost_scale import estimate_cost_range
from pinn_priors.numerics.interval_mesh import merge_edges, refine_to_cell_count
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.data.signals import Signal
from pinn_priors.problems.functions import Sign, compile_evaluator
from pinn_priors.progress import NEVER, Deadline

MAX_RADAU_STEPS = 12_000
"""Beyond this many steps of Radau, LSODA takes over."""
MAX_STEPS = 400_000
"""Ends an LSODA integration that stalls."""
MIN_STEPS = 300
"""No step is longer than the horizon over this count."""
STEP_POINTS = 3
"""One step resolves about as much as this many Gauss points."""
FEATURE_TOLERANCE = 1e-11
"""A step is repeated if it skipped a feature that changes a state by this fraction of its size."""
CANCELLATION_FRACTION = 1e-3
"""With a size of this fraction of its terms, a state's absolute tolerance is at their rounding error."""
MAX_PASSES = 3
"""Limits the integrations that correct the origins and sizes of the states."""
JITTER_FRACTION = 1e-3
"""A step of this fraction of the horizon may skip the small kinks of a signal."""
MAX_SIGNAL_TOLERANCE = 1e-9
"""The loosest relative tolerance that the kinks of a signal can cause."""
ZERO_SIZE = 1e-280
"""The size of a state that is exactly zero."""


@dataclass
class Simulation:
    """The states and the cost that result from a control."""

    values: np.ndarray
    """[time, state], NaN from where the integration failed."""
    cost: float = np.nan


def _limit_tolerance(problem: Ode, tolerance: float) -> float:
    """Return the integrator's relative `tolerance`, loosened if `problem` has a densely tabulated input.

    Otherwise each small kink of the interpolated input would take several steps.
    """
    signals = (node for row in (*problem.dynamics, problem.running_cost) for node in row.atoms(Signal))
    limits = (min(JITTER_FRACTION * signal.curve.max_smooth_bend, MAX_SIGNAL_TOLERANCE) for signal in signals)
    return max([tolerance, *limits])


def _build_step_check(problem: Ode, sizes: np.ndarray, control: Path | None = None) -> StepCheck | None:
    """Return a function (step times, trajectory) -> times of the jumps or peaks that those steps skipped.

    Return None if `problem` has none that depend on the solution. `sizes` holds the magnitudes of the states
    and then of the cost, which scale the tolerances. `control` maps times to the controls, if there are any.
    """
    detector = PathFeatureDetector(problem)
    state_count = len(problem.states)

    def find_skipped_features(edges: np.ndarray, integrated: Path) -> np.ndarray:
        path = (lambda t: np.c_[integrated(t)[:, :state_count], control(t)]) if control else integrated
        return detector(edges, path, STEP_POINTS, FEATURE_TOLERANCE * sizes)

    return find_skipped_features if detector.has_candidates else None


def _integrate_uncontrolled(
    problem: Ode,
    method: Any,
    relative_tolerance: float,
    sizes: np.ndarray,
    max_steps: int,
    times: np.ndarray,
    deadline: Deadline,
) -> np.ndarray:
    """Return [time, state] at `times` by the SciPy solver class `method`, with NaN after a failure.

    `problem` is an initial-value problem. The states' magnitudes `sizes` scale the absolute tolerances that
    accompany `relative_tolerance`. Reaching `max_steps` steps or `deadline` is a failure.
    """
    dynamics = compile_evaluator(problem.dynamics, problem.variables)
    relative_tolerance = _limit_tolerance(problem, relative_tolerance)
    # A state that starts small and grows must be right while it is small.
    smallest = np.where(problem.initial != 0, np.minimum(abs(problem.initial), sizes), sizes)
    options = {
        "rtol": relative_tolerance,
        "atol": 1e-3 * max(relative_tolerance, 1e-10) * smallest,
        "max_step": problem.horizon / MIN_STEPS,
    }
    stepper = ScipyStepper(
        method, options, max_steps, _build_step_check(problem, np.r_[sizes, np.inf]), deadline
    )
    return stepper(lambda t, y: dynamics(t, *y), problem.initial, find_breakpoints(problem), times)


def integrate_lsoda(
    problem: Ode, times: np.ndarray, step_error: float = 1e-11, deadline: Deadline = NEVER
) -> np.ndarray:
    """Return [time, state] of `problem` at the sorted `times`, by one LSODA pass until `deadline`.

    `step_error` is the relative error of one step. Values are NaN after a failure.
    """
    return _integrate_uncontrolled(
        problem, integrate.LSODA, step_error, estimate_sizes(problem), MAX_STEPS // 4, times, deadline
    )


def _measure_state_sizes(problem: Ode, t: np.ndarray, values: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Return [state]: the largest magnitude of each state of `problem` in `values`, [time, state] at `t`.

    It is at least a fraction of how far the state would move if no terms of its time derivative cancelled. A
    state that is exactly zero gets a tiny fraction of its estimated magnitude in `guess`.
    """
    largest = np.nan_to_num(abs(values), posinf=0).max(0)
    sizes = np.maximum(largest, CANCELLATION_FRACTION * compute_natural_sizes(problem, t, values))
    return np.where(sizes > ZERO_SIZE, sizes, NOISE_FRACTION * guess)


def integrate_radau(problem: Ode, times: np.ndarray, deadline: Deadline = NEVER) -> np.ndarray:
    """Return [time, state] of `problem` at `times` by Radau IIA, to 1e-10 of each state's range per step.

    A coarse pass finds that range. LSODA takes over where Radau needs very many steps, where the dynamics
    jump, which Radau's error estimate can miss, and where a state is noise, which stalls it. Values are NaN
    after a failure or after `deadline`.
    """
    original_start = problem.start
    problem = shift_time_origin(problem)
    origin = estimate_origin(problem)
    problem = shift_origin(problem, origin)
    times = (times - (original_start - problem.start)).clip(problem.start, problem.end)
    t = np.union1d(times, refine_to_cell_count(find_breakpoints(problem), MIN_STEPS))
    guess = estimate_sizes(problem)
    values = _integrate_uncontrolled(
        problem, integrate.LSODA, 1e-7, 1e-6 * guess, MAX_STEPS // 4, t, deadline
    )
    for _ in range(MAX_PASSES):
        origin_shift = find_state_origin(problem, values)
        problem = shift_origin(problem, origin_shift)
        origin = origin + origin_shift
        sizes = _measure_state_sizes(problem, t, values - origin_shift, guess)
        is_noise = (abs(values - origin_shift).max(0) < CANCELLATION_FRACTION * sizes) & (
            sizes > NOISE_FRACTION * guess
        )
        max_steps = (
            0 if is_noise.any() or any(rate.has(Sign) for rate in problem.dynamics) else MAX_RADAU_STEPS
        )
        values = _integrate_uncontrolled(problem, integrate.Radau, 1e-10, sizes, max_steps, t, deadline)
        if not np.isfinite(values).all():
            values = _integrate_uncontrolled(problem, integrate.LSODA, 1e-13, sizes, MAX_STEPS, t, deadline)
        has_valid_sizes = (_measure_state_sizes(problem, t, values, guess) > 0.01 * sizes).all()
        is_scale_confirmed = has_valid_sizes and not find_state_origin(problem, values).any()
        if is_scale_confirmed or not np.isfinite(values).all():
            break
    return values[np.searchsorted(t, times)] + origin


def simulate_control(
    scale: Scale, control: Path, times: np.ndarray, edges: Any = (), deadline: Deadline = NEVER
) -> Simulation:
    """Integrate `scale.problem` under `control`, and return the states, [time, state], and the total cost.

    `scale` also holds the variables' offsets and magnitudes. `control` maps a time to the controls, and may
    jump at the times `edges`. The last of the output `times` must be the end time. Free initial values and
    unknown constants are those of `scale.problem`. Values are NaN after a failure or after `deadline`.
    """
    problem = scale.problem
    state_count = len(problem.states)
    rates = compile_evaluator([*problem.dynamics, problem.running_cost], problem.variables)
    sizes = np.r_[scale.sizes[:state_count], 1e4 * estimate_cost_range(problem, scale.sizes).compute_unit(0)]

    def evaluate_control(t: Any) -> np.ndarray:
        return control(t) - scale.origin[state_count:]

    def compute_rate(t: float, y: np.ndarray) -> list[Any]:
        u = evaluate_control(t)
        values = rates(t, *y[:state_count], *u)
        if np.isnan(values).any():
            # A state may slightly cross a bound, or the zero at which a root's domain ends.
            x = y[:state_count].clip(problem.lower[:state_count], problem.upper[:state_count])
            return rates(t, *np.where(abs(x) < 1e-7 * sizes[:state_count], 0, x), *u)
        return values

    tolerance = _limit_tolerance(problem, 1e-12)
    options = {"rtol": tolerance, "atol": tolerance / 10 * sizes, "max_step": problem.horizon / MIN_STEPS}
    step_check = _build_step_check(problem, sizes, evaluate_control)
    stepper = ScipyStepper(integrate.LSODA, options, MAX_STEPS, step_check, deadline)
    restart_times = merge_edges(find_breakpoints(problem), np.asarray(edges, float))
    all_times = np.unique(np.concatenate([times, *(readings.t for readings in problem.observations)]))
    all_values = stepper(compute_rate, np.r_[problem.initial, 0], restart_times, all_times)
    residuals = compute_weighted_residuals(
        problem, lambda t: np.c_[all_values[np.searchsorted(all_times, t), :state_count], evaluate_control(t)]
    )
    values = all_values[np.searchsorted(all_times, times)]
    final_variables = (*values[-1, :state_count], *evaluate_control(problem.end))
    terminal_cost = problem.compile_function(problem.terminal_cost)(problem.end, *final_variables)[0]
    cost = float(values[-1, -1] + terminal_cost + residuals @ residuals)
    return Simulation(values[:, :state_count] + scale.origin[:state_count], cost)
