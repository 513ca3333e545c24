"""The linearized correction, and how a window uses it."""

import math
import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from pinn_priors import build_problem
from pinn_priors.methods.network import correction, window_trainer
from pinn_priors.methods.network.refinement_passes import build_solution
from pinn_priors.methods.network.window_trainer import CHECK_INTERVAL, MIN_MISFIT, TrainingRequest, Window
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.progress import NEVER, Deadline

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))
POINTS = {"x": np.linspace(0, 1, 201)}


def build_nonlinear_problem(left_value=1.0):
    """Return a problem whose solution is 1 / (x + 1 / `left_value`)."""
    conditions = [f"u = {left_value} at x = 0", f"u = {1 / (1 + 1 / left_value)} at x = 1"]
    return build_problem(domain={"x": [0, 1]}, fields="u", equations="u_xx = 2*u^3", conditions=conditions)


def compute_error(fields, left_value=1.0):
    """Return the L2 error of `fields` on that problem, relative to the solution's variation."""
    expected = 1 / (POINTS["x"] + 1 / left_value)
    return np.linalg.norm(fields.at(POINTS)["u"] - expected) / np.linalg.norm(expected - expected.min())


@pytest.fixture
def window():
    window = Window(estimate_scales(build_nonlinear_problem()), REQUEST)
    assert window.train_to_misfit(1e-7)
    return window


def test_the_correction_removes_the_error_and_its_size_estimates_it(window):
    uncorrected_error = compute_error(window.build_uncorrected_fields())
    assert compute_error(window.build_fields()) < 1e-3 * uncorrected_error
    assert window.correction.relative_size == pytest.approx(uncorrected_error, rel=0.02)
    assert window.correction.residual_ratio < 1e-3


@pytest.mark.parametrize(("sufficient_residual", "needs_qr"), [(0.0, True), (1.0, False)])
def test_qr_follows_if_the_gram_matrix_limits_the_correction(sufficient_residual, needs_qr, monkeypatch):
    problem = build_problem(
        domain={"x": [0, 1]},
        fields="u",
        equations="u_xx = exp(3*x)*sin(9*x)",
        conditions=["u = 0 at x = 0", "u = 1 at x = 1"],
    )
    window = Window(estimate_scales(problem), REQUEST)
    window.train_to_misfit(1e-2, correct=False)
    arguments = (window.build_settings(), window.record, NEVER, sufficient_residual)
    actual = correction.correct_networks(*arguments).residual
    monkeypatch.setattr(correction, "MAX_PENALTY_RATIO", math.inf)
    gram_residual = correction.correct_networks(*arguments).residual
    assert (actual < gram_residual / 1.5) == needs_qr


def test_changed_conditions_need_only_another_correction(window):
    step_count = window.record.total
    window.set_problem(build_nonlinear_problem(1.01))
    assert window.train_to_misfit(1e-7)
    assert window.record.total == step_count
    assert compute_error(window.build_fields(), 1.01) < 1e-7


def test_worse_weights_do_not_replace_the_best(window, monkeypatch):
    monkeypatch.setattr(window_trainer, "MIN_MISFIT", 0)
    expected = window.build_fields().at(POINTS)
    state = window.record.optimizer_state
    window.record.optimizer_state = replace(state, weights=state.weights + 1)
    step_limit = window.record.total + CHECK_INTERVAL
    window.should_continue = lambda: window.record.total < step_limit
    assert not window.train_to_misfit(1e-15)
    assert window.record.total == step_limit
    np.testing.assert_equal(window.build_fields().at(POINTS), expected)


def test_training_ends_at_the_rounding_level_without_widening(window):
    assert not window.train_to_misfit(1e-20)
    assert window.misfit <= MIN_MISFIT
    assert window.level == 0


def test_a_restored_window_has_the_stored_function_and_trains_on(window, monkeypatch):
    monkeypatch.setattr(window_trainer, "MIN_MISFIT", 0)
    window._widen_networks(max_level=1)
    window.train_to_misfit(window.misfit / 2)
    (stored,) = pickle.loads(pickle.dumps(build_solution(window.problem, [window]))).windows
    restored = Window(window.scales, REQUEST)
    restored.restore_networks(stored)
    np.testing.assert_equal(restored.build_fields().at(POINTS), window.build_fields().at(POINTS))
    assert restored.level == 1
    assert restored.misfit < 1e-7
    assert restored.train_to_misfit(restored.misfit / 2)


def test_training_ends_with_a_correction_before_the_deadline(monkeypatch):
    window = Window(estimate_scales(build_nonlinear_problem()), replace(REQUEST, deadline=Deadline(10)))
    monkeypatch.setattr(time, "monotonic", lambda: window.record.total)
    window._plan_next_correction = lambda target_misfit: 0.0
    window.train_to_misfit(0.0, max_level=0)
    assert window.correction
    assert window.misfit < 0.1 * window._uncorrected_misfit
