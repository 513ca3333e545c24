"""The trust-region step of Levenberg-Marquardt, and the factorizations that it chooses from."""

import math

import numpy as np
import pytest
import torch

from pinn_priors import build_problem
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.training.loop import create_initial_state, train
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers import linearization
from pinn_priors.training.optimizers.mixed_precision import build_trial_function, is_float32_sufficient
from pinn_priors.training.optimizers.shifted_inverse import build_shifted_inverse, solve_shifted_problem
from pinn_priors.training.optimizers.trust_region import SubspaceModel, TrustRegion, find_trust_region_step
from pinn_priors.training.settings import Network, Recipe, Settings, Stage

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def settings():
    problem = build_problem(
        domain={"x": [0, 1]},
        fields="u",
        equations="u_xx = exp(u)",
        conditions=["u = 0 at x = 0", "u = 1 at x = 1"],
    )
    options = {"width": 6, "depth": 2, "paces": [3.0], "sharpness": [3.0], "centres": []}
    recipe = Recipe(
        stages=(Stage("lm", 40),),
        points=150,
        sampling="uniform",
        shortcut=False,
        scaled=True,
        weights={"dynamics": 1.0, "boundary": 1.0},
    )
    return Settings(problem, {"state": Network("auto", options)}, recipe, scales=estimate_scales(problem))


def linearize_initial_loss(settings, step_count=0, dtype=torch.float64):
    objective = Objective(settings)
    if step_count:
        state = create_initial_state(settings)
        train(settings, [state], CPU, lambda _: True, check_interval=step_count)
        objective.set_weights(state.optimizer_state.weights)
    jacobian = Jacobian(objective)
    jacobian.set_dtype(dtype)
    return linearization.linearize_loss(
        jacobian, objective.get_flat_weights(), objective.draw_batch(0), lambda: None
    )


def compute_svd_step(model, damping):
    left, singular_values, right = np.linalg.svd(model.matrix.numpy(), full_matrices=False)
    factors = singular_values / (singular_values**2 + damping)
    return -(factors * (model.current.residuals.numpy() @ left)) @ right


@pytest.mark.parametrize("relative_shift", [1e-3, 1e-6, 1e-11, 1e-15, 1e-20])
def test_the_subspace_holds_the_damped_step_at_any_shift(settings, relative_shift):
    model = linearize_initial_loss(settings, step_count=20)
    shift = relative_shift * model.compute_gram_trace()
    velocity = SubspaceModel(model, build_shifted_inverse(model, shift)).compute_velocity(math.inf, shift / 3)
    expected = compute_svd_step(model, shift / 3)
    assert np.linalg.norm(velocity.step.numpy() - expected) < 0.1 * np.linalg.norm(expected)
    predicted = model.current.residuals + model.matrix @ velocity.step
    assert model.current.loss - velocity.predicted_decrease == pytest.approx(
        float(predicted @ predicted), rel=1e-4, abs=0
    )


@pytest.mark.parametrize(("dtype", "relative_shift"), [(torch.float32, 1e-12), (torch.float64, 1e-20)])
def test_a_correction_adds_no_noise_in_the_weakest_directions(settings, dtype, relative_shift):
    model = linearize_initial_loss(settings, dtype=dtype)
    shift = relative_shift * model.compute_gram_trace()
    left, singular_values, right = torch.linalg.svd(model.matrix.double(), full_matrices=False)
    invert = build_shifted_inverse(model, shift)
    actual = solve_shifted_problem(model, invert, shift, singular_values[0] * left[:, 0], 0 * model.weights)
    assert singular_values[-1] ** 2 < 1e4 * shift
    assert (actual - right[0]).norm() < 1e-2


def test_a_float32_jacobian_is_the_rounded_one_and_serves_only_above_its_rounding(settings):
    single = linearize_initial_loss(settings, dtype=torch.float32)
    double = linearize_initial_loss(settings)
    assert single.matrix.dtype == torch.float32
    assert (single.matrix - double.matrix).norm() < 1e-6 * double.matrix.norm()
    assert is_float32_sufficient(single, 1e-12 * single.compute_gram_trace())
    assert not is_float32_sufficient(single, 1e-15 * single.compute_gram_trace())


@pytest.mark.parametrize(("step_count", "is_rounded"), [(0, True), (20, False)])
def test_trials_are_in_float32_only_far_above_its_rounding(settings, step_count, is_rounded):
    model = linearize_initial_loss(settings, step_count, torch.float32)
    expected = model.current.residuals
    error = (build_trial_function(model)(model.weights) - expected).norm() / expected.norm()
    assert error < 1e-5
    assert (error > 1e-9) == is_rounded


def test_accurate_weights_without_a_history_are_not_disturbed_by_float32(settings):
    state = create_initial_state(settings)
    train(settings, [state], CPU, lambda _: True, check_interval=24)
    resumed = create_initial_state(settings, state.optimizer_state.weights)
    resumed.optimizer_state.variables["damping"] = state.optimizer_state.variables["damping"]
    train(settings, [resumed], CPU, lambda _: True, check_interval=3)
    assert not resumed.optimizer_state.variables["allows_float32"]
    assert resumed.history[1][1:].sum() < 1e-15


def test_a_step_is_shortened_to_the_radius_by_more_damping(settings):
    model = linearize_initial_loss(settings)
    subspace = SubspaceModel(model, build_shifted_inverse(model, 1e-2))
    radius = 0.7 * float(subspace.compute_velocity(math.inf, 2e-3).step.norm())
    velocity = subspace.compute_velocity(radius, 2e-3)
    assert float(velocity.step.norm()) == pytest.approx(radius)
    assert velocity.step.numpy() == pytest.approx(compute_svd_step(model, velocity.damping), abs=radius / 100)


@pytest.mark.parametrize("damping", [1e-9, 1e-17])
def test_a_jacobian_in_chunks_gives_the_same_step(settings, damping, monkeypatch):
    stored = linearize_initial_loss(settings, step_count=20)
    monkeypatch.setattr(linearization, "MAX_TALL_ENTRIES", 100)
    monkeypatch.setattr(linearization, "CHUNK_ENTRIES", len(stored.weights) * 20)
    jacobian = Jacobian(stored.objective)
    models = [stored, linearization.linearize_loss(jacobian, stored.weights, stored.chunks[0], lambda: None)]
    expected, actual = (
        SubspaceModel(model, build_shifted_inverse(model, damping)).compute_velocity(math.inf, damping).step
        for model in models
    )
    assert not models[1].is_stored
    assert len(models[1].chunks) > 1
    assert (actual - expected).norm() < 1e-3 * expected.norm()


def test_a_step_that_is_far_too_long_is_shortened_until_it_descends(settings):
    model = linearize_initial_loss(settings)
    accepted = find_trust_region_step(model, TrustRegion(damping=1e-20))
    loss = linearization.evaluate_chunks(model.objective, model.weights + accepted.step, model.chunks).loss
    assert loss == pytest.approx(accepted.loss, rel=1e-13)
    assert loss < model.current.loss


def test_training_converges_and_does_not_depend_on_its_intervals(settings):
    states = [create_initial_state(settings) for _ in range(2)]
    train(settings, states[:1], CPU, lambda state: state.total >= 21, check_interval=21)
    train(settings, states[1:], CPU, lambda state: state.total >= 21, check_interval=3)
    np.testing.assert_array_equal(states[0].optimizer_state.weights, states[1].optimizer_state.weights)
    assert "previous_step" in states[0].optimizer_state.variables
    assert states[1].loss < 1e-10
