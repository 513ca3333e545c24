"""Which input features a window gets, and what they achieve."""

import pickle

import numpy as np
import pytest
import torch
from numpy.polynomial import polynomial
from scipy.special import erf

from pinn_priors import build_problem, solve
from pinn_priors.methods.network.feature_window import FeatureWindow, find_input_features
from pinn_priors.methods.network.refinement_passes import build_solution
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.scaling import estimate_scales

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))
INSULATED = ["u_x = 0 at x = 0", "u_x = 0 at x = 4", "u_y = 0 at y = 0", "u_y = 0 at y = 2"]
HEAT = "u_t = 0.25*(u_xx + u_yy)"


def build_plate(equation, walls, start=("u = 1 at t = 0",)):
    domain = {"x": [0, 4], "y": [0, 2], "t": [0, 1]}
    return build_problem(domain=domain, fields="u", equations=equation, conditions=[*start, *walls])


def find_features(problem):
    return find_input_features(estimate_scales(problem))


def test_only_contradicted_faces_get_layers():
    walls = ["u = 0 at x = 0", "u = 1 at x = 4", "u_y = 0 at y = 0", "u_y = -u at y = 2"]
    (layers,) = find_features(build_plate(HEAT, walls))
    assert (layers.names, layers.positions, layers.is_jump) == (["x", "y"], [-1, 1], [True, False])
    assert layers.widths == pytest.approx([0.5, 1])


def test_a_layer_grows_from_a_suddenly_heated_pipe_and_from_a_cooled_face():
    problem = build_problem(
        domain={"x": [0, 4], "y": [0, 2], "t": [0, 1]},
        shapes={"pipe": {"center": {"x": 1, "y": 1}, "radius": 0.5}},
        geometry="domain - pipe",
        fields="u",
        equations=HEAT,
        conditions=[
            "u = 1 at t = 0",
            "u = 2 at pipe",
            "diff(u, normal) = -u at domain and x > 3",
            "diff(u, normal) = 0 at domain and x < 3",
        ],
    )
    (layers,) = find_features(problem)
    assert ("x", 1) in zip(layers.names, layers.positions, strict=True)
    assert ("x", -1) not in zip(layers.names, layers.positions, strict=True)
    points = torch.tensor([[2 / 2 - 1, 0, 1], [1 / 2 - 1, 0.8, -0.5]], dtype=torch.float64)
    columns = layers.compute_columns(["x", "y", "t"], points)
    np.testing.assert_allclose(columns[:, -1], 1 - 2 * erf([0.5, 0.6]))


@pytest.mark.parametrize(
    "problem",
    [
        build_plate(HEAT, INSULATED),
        build_plate(f"{HEAT} + sin(x - t)", INSULATED),
        build_plate(f"{HEAT} + t*exp(-100*((x - 1)^2 + (y - 1)^2))", INSULATED),
        build_plate(
            "u_tt = u_xx + u_yy", ["u = 0 at x = 0", *INSULATED[1:]], ["u = 1 at t = 0", "u_t = 0 at t = 0"]
        ),
    ],
    ids=["compatible", "wide source", "resting source", "no diffusion"],
)
def test_other_problems_get_no_features(problem):
    assert find_features(problem) == []


def test_a_narrow_source_is_followed_along_a_curve():
    source = "exp(-((x - 2 - cos(2*t))^2 + (y - 0.5 - sin(2*t))^2)/(2*0.02^2))"
    (feature,) = find_features(build_plate(f"{HEAT} + {source}", INSULATED))
    t = np.linspace(0, 1, 21)
    x, y = polynomial.polyval(2 * t - 1, np.array(feature.path))
    np.testing.assert_allclose([2 * x + 2, y + 1], [2 + np.cos(2 * t), 0.5 + np.sin(2 * t)], atol=0.005)
    assert feature.widths == pytest.approx([0.015, 0.03], rel=0.05)


def test_a_source_on_a_face_is_narrow_across_it_too():
    walls = [*INSULATED[:3], "u_y = exp(-(x - 1 - t)^2/(2*0.02^2)) at y = 2"]
    feature = find_features(build_plate(HEAT, walls))[-1]
    assert feature.names == ["x", "y"]
    np.testing.assert_allclose(feature.path, [[-0.25, 1], [0.25, 0]], atol=1e-3)
    assert feature.widths == pytest.approx([0.015, 0.03], rel=0.05)


def test_a_window_with_features_is_stored_and_restored():
    problem = build_plate(HEAT, ["u = 0 at x = 0", *INSULATED[1:]])
    scales = estimate_scales(problem)
    trained = build_solution(problem, [FeatureWindow(scales, REQUEST)])
    (stored,) = pickle.loads(pickle.dumps(trained)).windows
    window = FeatureWindow(scales, TrainingRequest({}, 1, torch.device("cpu")))
    window.restore_networks(stored)
    points = {"x": np.linspace(0, 4, 9), "y": np.array(1.0), "t": np.array(0.5)}
    assert window.features
    np.testing.assert_equal(window.build_fields().at(points), trained.at(points))


def test_a_window_starts_from_the_final_values_of_its_predecessor():
    problem = build_problem(dynamics={"x": "-x"}, time=[0, 2], initial={"x": 1})
    first = FeatureWindow(estimate_scales(build_subproblem(problem, 0, 1, None)), REQUEST)
    first.train_to_misfit(1e-3)
    subproblem = build_subproblem(problem, 1, 2, first.build_fields())
    second = FeatureWindow(estimate_scales(subproblem), REQUEST)
    second.start_from(first.build_fields())
    t = np.linspace(1, 2, 11)
    np.testing.assert_allclose(second.build_fields().at({"t": t})["x"], np.exp(-1), atol=5e-3)
    assert second.train_to_misfit(1e-4)
    np.testing.assert_allclose(second.build_fields().at({"t": t})["x"], np.exp(-t), atol=2e-3)


@pytest.mark.slow
def test_a_corner_that_is_suddenly_cooled_is_a_product_of_error_functions():
    walls = ["u = 0 at x = 0", "u_x = 0 at x = 4", "u = 0 at y = 0", "u_y = 0 at y = 2"]
    result = solve(build_plate("u_t = 0.025*(u_xx + u_yy)", walls), tolerance=1e-3)
    x, y, t = np.random.default_rng(0).uniform(0, [4, 2, 1], (2000, 3)).T
    expected = erf(x / np.sqrt(0.1 * t)) * erf(y / np.sqrt(0.1 * t))
    assert np.linalg.norm(result(x=x, y=y, t=t)["u"] - expected) < 1e-3 * np.linalg.norm(expected)


def test_a_layer_in_a_flow_along_the_wall_grows_with_the_cube_root():
    walls = ["u = 0 at y = 0", "u_y = 0 at y = 2", "u_x = 0 at x = 0", "u_x = 0 at x = 4"]
    (layers,) = find_features(build_plate("9*y*u_t = u_xx + u_yy", walls))
    assert layers.time_exponent == pytest.approx(1 / 3)
    assert layers.widths == pytest.approx([1])


@pytest.mark.parametrize(("conductivity", "has_layer"), [("1 + x", False), ("1 + u^2", True)])
def test_a_wall_jump_has_no_closed_form_if_the_diffusivity_depends_on_the_field(conductivity, has_layer):
    problem = build_problem(
        domain={"x": [0, 1], "t": [0, 0.1]},
        fields="u",
        equations=f"u_t = diff(({conductivity})*u_x, x)",
        conditions=["u = 0 at t = 0", "u = 1 at x = 0", "u = 0 at x = 1"],
    )
    window = FeatureWindow(estimate_scales(problem), REQUEST)
    assert bool(window.features) == has_layer
    assert bool(window.singularities) != has_layer
