"""Windows that start from other windows' networks, and train within a budget."""

import pickle
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pinn_priors import build_problem, solve
from pinn_priors.methods.network import window_refinement
from pinn_priors.methods.network.error_growth import GrowthCurve
from pinn_priors.methods.network.marching_schedule import Schedule
from pinn_priors.methods.network.marching_trainer import Budget, MarchingWindow
from pinn_priors.methods.network.marching_window import WindowStart, start_warm_window
from pinn_priors.methods.network.refinement_passes import build_solution
from pinn_priors.methods.network.refinement_plan import plan_refinement
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.methods.network.time_marching import FAILED_MISFIT, _WindowStepper
from pinn_priors.methods.network.weight_transfer import list_time_maps, transfer_weights
from pinn_priors.methods.network.window_refinement import can_divide, refine_windows
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.progress import NEVER, Deadline
from pinn_priors.training.loss.field_model import FieldModel

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))
FORCED_WAVE = build_problem(
    domain={"x": [0, "2*pi"], "t": [0, "4*pi"]},
    periodic=["x"],
    fields="u",
    equations="u_t = u_xx + sin(x - t) - cos(x - t)",
    conditions=["u = sin(x) at t = 0"],
)
"""Its solution is sin(x - t)."""


class SineProfile:
    """The initial values sin(x), at any time."""

    def build_derivative(self, _partial):
        return lambda points: np.sin(points["x"])


def create_window(start, end, previous=None):
    problem = build_subproblem(FORCED_WAVE, start, end, previous and previous.build_fields())
    return MarchingWindow(estimate_scales(problem), REQUEST)


def sample_points(start, end):
    return {"x": np.linspace(0, 2 * np.pi, 17)[:, None], "t": np.linspace(start, end, 9)}


def measure_error(window):
    points = sample_points(*window.span)
    return abs(window.build_fields().at(points)["u"] - np.sin(points["x"] - points["t"])).max()


@pytest.fixture(scope="module")
def first_window():
    window = create_window(0, 1)
    assert window.train_within_budget(1e-5, max_level=0)
    return window


@pytest.mark.parametrize("span", [(0.25, 0.5), (1, 1.5)], ids=["part", "continuation"])
def test_transferred_weights_give_the_same_function_under_other_scales(first_window, span):
    source = first_window.build_uncorrected_fields()
    problem = FORCED_WAVE.replace_horizon(*span)
    scales = replace(first_window.scales, problem=problem, offsets={"u": 3.0}, sizes={"u": 7.0})
    time_map = list_time_maps(first_window.problem.time, problem.time)[0]
    settings = replace(source.settings, problem=problem, scales=scales)
    transferred = FieldModel.from_weights(settings, transfer_weights(source, time_map, scales))
    points = sample_points(*span)
    np.testing.assert_allclose(transferred.at(points)["u"], source.at(points)["u"], atol=1e-12)


def test_a_warm_start_is_more_accurate_than_random_weights_after_equal_steps(first_window):
    cold = create_window(1, 2, first_window)
    warm = start_warm_window(cold.problem, WindowStart(first_window.build_fields()), first_window, REQUEST)
    for window in (cold, warm):
        window.budget = Budget(max_steps=4)
        window.train_to_misfit(1e-9, correct=False)
        assert window.record.total == 4
    assert measure_error(warm) < measure_error(cold) / 3


def test_a_start_from_an_unrelated_solution_is_discarded(first_window):
    problem = build_problem(**{**FORCED_WAVE.definition, "conditions": ["u = 0.2*cos(3*x) at t = 0"]})
    assert start_warm_window(problem.replace_horizon(0, 0.5), WindowStart(), first_window, REQUEST) is None


def test_a_repetition_needs_no_step_and_is_stored(first_window):
    start = 2 * np.pi
    problem = build_subproblem(FORCED_WAVE, start, start + 1, SineProfile())
    repetition = first_window.build_repetition(problem)
    assert repetition.record.total == 0
    assert repetition.misfit == pytest.approx(first_window.misfit, rel=0.5)
    assert measure_error(repetition) == pytest.approx(measure_error(first_window), rel=1e-3)
    stored = pickle.loads(pickle.dumps(build_solution(FORCED_WAVE, [repetition])))
    points = sample_points(start, start + 1)
    np.testing.assert_allclose(
        stored.windows[0].at(points)["u"], np.sin(points["x"] - points["t"]), atol=1e-3
    )


def test_an_exhausted_budget_allows_the_minimum_steps_and_a_correction():
    window = create_window(0, 1)
    window.budget = Budget(time.monotonic() - 1, min_steps=4)
    assert not window.train_within_budget(1e-12, max_level=4)
    assert (window.record.total, window.level) == (4, 0)
    assert window.misfit == window.correction.residual / window.initial_residual


@pytest.mark.parametrize(("remaining_seconds", "expected"), [(1e4, False), (1e6, True)])
def test_a_window_is_divided_only_if_its_halves_have_the_time_to_catch_up(remaining_seconds, expected):
    window = create_window(0, 1)
    window.step_seconds = 1e3
    window.budget = Budget(time.monotonic() + remaining_seconds)
    assert can_divide(window) == expected


def run_refinement(windows, target_misfit, deadline):
    plan = plan_refinement(windows, [target_misfit] * len(windows), None, deadline)
    return refine_windows(FORCED_WAVE, windows, plan)


def test_a_pass_without_time_changes_no_window(first_window):
    fields = first_window.build_fields()
    (refined,) = run_refinement([first_window], 1e-12, Deadline(time.monotonic() - 1))
    assert refined.build_fields() is fields


def test_refinement_restarts_a_window_whose_initial_values_have_changed():
    first = create_window(0, 1)
    first.budget = Budget(max_steps=1)
    first.train_to_misfit(0.5, correct=False)
    stale_problem = build_subproblem(FORCED_WAVE, 1, 2, SineProfile())
    stale = MarchingWindow(estimate_scales(stale_problem), REQUEST)
    stale.train_within_budget(1e-3, max_level=0)
    stale.is_warm_started = True
    assert measure_error(stale) > 0.5
    refined = run_refinement([first, stale], 1e-3, NEVER)
    assert refined[1] is not stale
    assert measure_error(refined[1]) < 1e-2


def test_a_window_that_fails_on_its_new_initial_values_is_halved_even_without_time(monkeypatch):
    def train_window(window, _target_misfit):
        window.misfit = 0.1 if window.span == (1, 2) else 1e-4
        return False

    monkeypatch.setattr(window_refinement, "_train_window", train_window)
    first = create_window(0, 1)
    second = create_window(1, 2, first)
    second.is_warm_started = True
    second.step_seconds = 1e6
    second.misfit = 1e-3
    first.misfit = 2e-3
    refined = run_refinement([first, second], 1e-3, Deadline(time.monotonic() + 1e3))
    assert [window.span for window in refined] == [(0, 1), (1, 1.5), (1.5, 2)]


def test_a_window_that_is_further_from_its_target_gets_more_time():
    windows = [SimpleNamespace(spent_seconds=seconds, misfit=1e-3) for seconds in (1, 1, 4)]
    assert plan_refinement(windows, [1e-9, 1e-6, 1.0], None, NEVER).shares == pytest.approx([100, 10, 4])


def test_a_window_on_a_wrong_trajectory_has_the_time_to_restart_whatever_its_target():
    windows = [
        SimpleNamespace(spent_seconds=10.0, misfit=1e-3, correction=None, span=(start, start + 1))
        for start in range(3)
    ]
    growth_curve = GrowthCurve(np.array([1, 2, 3]), np.log([1, 100, 100]))
    assert growth_curve.estimate_inherited_errors(windows) == pytest.approx([0, 1e-3, 0.101])
    plan = plan_refinement(windows, [1e-30, 1e-3, 1e-3], growth_curve, Deadline(time.monotonic() + 100))
    assert plan.restart_seconds == pytest.approx([0, 0, 15])
    assert plan.deadline.end_time - plan.compute_end_time(0) == pytest.approx(15, abs=1e-3)


def test_a_training_error_at_a_wall_starts_no_layer():
    problem = build_problem(
        domain={"x": [0, 1], "y": [0, 1], "t": [0, 1]},
        fields="u",
        equations="u_t = 0.01*laplacian(u)",
        conditions=["u = sin(pi*x)*sin(pi*y) + 0.05 at t = 0", "u = 0 at boundary"],
    )
    scales = estimate_scales(problem)
    assert MarchingWindow(scales, REQUEST).has_layers
    assert MarchingWindow(scales, REQUEST, is_smooth_start=True).is_transferable


@pytest.mark.parametrize("is_late", [True, False])
def test_inaccurate_repetitions_cover_the_horizon_and_are_trained_only_on_schedule(is_late, monkeypatch):
    horizon = FORCED_WAVE.time
    stepper = _WindowStepper(FORCED_WAVE, REQUEST, Schedule(horizon, NEVER))
    first = create_window(0, 2 * np.pi)
    first.train_to_misfit(0.3, correct=False)
    assert first.misfit > FAILED_MISFIT
    stepper._append_window(first)
    monkeypatch.setattr(Schedule, "compute_min_end", lambda *_: horizon.high if is_late else horizon.low)
    stepper.cover_horizon(needs_window=True)
    _, repetition = stepper.windows
    assert repetition.is_repetition and repetition.span[1] == horizon.high
    assert (repetition.record.total == 0) == is_late


@pytest.mark.slow
def test_forty_periods_take_few_more_steps_than_two():
    def solve_periods(period_count):
        domain = {"x": [0, "2*pi"], "t": [0, f"{2 * period_count}*pi"]}
        return solve(build_problem(**{**FORCED_WAVE.definition, "domain": domain}), reference=False)

    result = solve_periods(40)
    points = sample_points(0, 80 * np.pi - 1)
    np.testing.assert_allclose(result(**points)["u"], np.sin(points["x"] - points["t"]), atol=3e-4)
    assert result.solution.steps < 5 * solve_periods(2).solution.steps
