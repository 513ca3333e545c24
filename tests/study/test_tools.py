"""The adapters, built-in conditions and optimizers, each against an independent route."""

import numpy as np
import pytest
import torch
from cases import SMALL_PDE, TINY, Formula, build_run_settings, read_example, train_on_cpu

from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers import broyden, soap
from pinn_priors.training.sampling.importance_map import apply_importance_map, fit_importance_map


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_a_warp_crowds_points_and_its_weights_undo_that(dimensions):
    generator = np.random.default_rng(0)
    pool = generator.random((dimensions, 20_000))
    uniform_points = generator.random((dimensions, 200_000))
    points, jacobian_determinant = apply_importance_map(
        fit_importance_map(list(pool), 1 + 30 * (abs(pool[-1] - 0.3) < 0.05)), list(uniform_points)
    )
    assert np.mean(abs(points[-1] - 0.3) < 0.05) == pytest.approx(3.1 / 4, abs=0.08)
    assert np.mean(jacobian_determinant * np.prod(points, 0) ** 2) == pytest.approx(
        3.0**-dimensions, rel=0.03
    )


def test_residual_driven_points_find_a_front_and_keep_the_loss():
    objective = Objective(
        build_run_settings("fields/burgers", TINY, sampling="residual", scaled=False, points=4000)
    )
    objective.fields.networks["state"] = Formula(lambda x, t: torch.tanh(100 * (x - 0.3)) + 0 * t)
    for step in range(4):
        objective.update_adapters(step)
    batch = objective.draw_batch(0)
    x = np.linspace(-1, 1, 200_001)
    u = np.tanh(100 * (x - 0.3))
    residual = 100 * u * (1 - u**2) * (1 + 2 / np.pi)
    assert (abs(batch["interior"][:, 0] - 0.3) < 0.03).double().mean() > 0.5
    assert objective.compute_terms(batch)[0].item() == pytest.approx(np.mean(residual**2), rel=0.02)


def test_causal_weights_fall_with_the_residual_before_them():
    problem = {"dynamics": {"x": "1"}, "time": [0, 1], "initial": {"x": 0}}
    objective = Objective(build_run_settings(problem, TINY, causality=0.1, points=3201))
    objective.fields.networks["state"] = Formula(lambda t: 0 * t)
    objective.update_adapters(0)
    assert objective.compute_terms(objective.draw_batch(0))[0].item() == pytest.approx(
        np.exp(-0.1 * np.arange(32)).mean(), rel=1e-3
    )


def test_balanced_terms_have_gradients_of_one_size():
    objective = Objective(build_run_settings("fields/burgers", TINY, balanced=True))
    objective.update_adapters(0)
    gradients = (
        torch.autograd.grad(t, list(objective.parameters()), retain_graph=True)
        for t in objective(objective.draw_batch(0))
    )
    norms = [torch.nn.utils.parameters_to_vector(gradient).norm().item() for gradient in gradients]
    assert norms == pytest.approx([norms[0]] * 3)


def test_multipliers_remove_the_penalty_bias():
    problem = {
        "dynamics": {"x": "u"},
        "controls": "u",
        "time": [0, 1],
        "initial": {"x": 0},
        "target": {"x": 1},
    }
    controls = []
    for multipliers in (False, True):
        weights = {"cost": 0.1, "smoothness": 0}
        settings = build_run_settings(
            problem,
            TINY,
            optimizer="lm",
            steps=70,
            sampling="gauss",
            points=40,
            weights=weights,
            multipliers=multipliers,
        )
        objective = Objective(settings)
        objective.set_weights(train_on_cpu(settings).optimizer_state.weights)
        controls.append(objective.fields.at({"t": np.array(0.5)})["u"])
    assert controls == pytest.approx([1 / 1.102, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("problem", "remaining_terms"),
    [
        ("fields/burgers", []),
        ("fields/helmholtz", []),
        ("fields/couette", []),
        ("fields/wave", ["initial"]),
        ("fields/kovasznay", ["boundary"]),
        ("fields/allen_cahn", ["initial"]),
        (
            read_example(
                "fields/burgers", conditions=["u = 1 at t = 0", "u = 0 at x = -1", "u = 1 at x = 1"]
            ),
            ["boundary"],
        ),
        ("rlc", ["cost", "smoothness"]),
    ],
)
def test_built_in_conditions_hold_at_any_weights(problem, remaining_terms):
    constrained, unconstrained = (
        Objective(build_run_settings(problem, TINY, built_in=built_in, **SMALL_PDE))
        for built_in in (True, False)
    )
    assert {
        compiled_term.term.name
        for point_set in constrained.collocation_sets
        for compiled_term in point_set.compiled_terms
    } == {"dynamics", *remaining_terms}
    parsed_problem = constrained.settings.problem
    built_in_keys = [condition.key for condition in constrained.fields.ansatz.enforced_conditions]
    for condition in parsed_problem.side_conditions:
        if condition.key not in built_in_keys:
            continue
        points = sample_region_points(parsed_problem, 20, condition.region)
        for objective, holds in ((constrained, True), (unconstrained, False)):
            assert (
                abs(parsed_problem.evaluate([condition.residual], points | objective.fields.at(points))).max()
                < 1e-12
            ) == holds


def test_the_broyden_update_meets_the_secant_condition_and_stays_positive():
    generator = np.random.default_rng(0)
    inverse = np.eye(6, order="F")
    hessian = np.diag(10.0 ** np.arange(6))
    for _ in range(12):
        s = generator.normal(size=6)
        symmetric_inverse = np.triu(inverse) + np.triu(inverse, 1).T
        inverse = broyden._update_inverse_hessian(
            inverse, s, hessian @ s, s @ np.linalg.solve(symmetric_inverse, s) / (s @ hessian @ s)
        )
        symmetric_inverse = np.triu(inverse) + np.triu(inverse, 1).T
        np.testing.assert_allclose(symmetric_inverse @ hessian @ s, s, rtol=1e-6)
        assert np.linalg.eigvalsh(symmetric_inverse)[0] > 0


def test_soap_does_not_depend_on_how_a_matrix_is_rotated():
    """Adam does. The first gradient has full rank, so that its bases are unique."""
    gradients = torch.randn(12, 4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    left, right = torch.linalg.qr(gradients[-2:])[0]
    state = soap._initialize_state(gradients[0])
    rotated_state = soap._initialize_state(left @ gradients[0] @ right)
    bias_corrections = torch.tensor([0.1, 0.01], dtype=torch.float64)
    for gradient in gradients[1:]:
        direction = soap._compute_direction(gradient, state, bias_corrections)
        rotated_direction = soap._compute_direction(left @ gradient @ right, rotated_state, bias_corrections)
        soap._update_eigenbases(state)
        soap._update_eigenbases(rotated_state)
        torch.testing.assert_close(left @ direction @ right, rotated_direction)
    assert direction.abs().max() > 0.1
