"""One network for all values of the parameters, against closed forms."""

import numpy as np
import pytest
import torch
from scipy.special import erfc

from pinn_priors import Result, build_problem, solve
from pinn_priors.errors import InputError
from pinn_priors.methods.network.correction import build_tangent_fields
from pinn_priors.methods.network.feature_window import FeatureWindow
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.singularity_detection import find_singularities
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.methods.network.surrogate.design_emphasis import emphasize_designs
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.parametric.estimation import fix_design
from pinn_priors.training.features.poles import estimate_scales_with_poles
from pinn_priors.training.loss.design_weights import build_design_weight, build_pole_weight
from pinn_priors.training.sampling.designs import list_candidate_designs, map_to_designs

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))


def build_heated_wall(initial_value="300"):
    return build_problem(
        parameters={"D": [1e-6, 1e-4], "T_wall": [350, 500]},
        domain={"x": [0, 1], "t": [0, 100]},
        fields="T",
        equations="T_t = D*T_xx",
        conditions=[f"T = {initial_value} at t = 0", "T = T_wall at x = 0", "T_x = 0 at x = 1"],
    )


def build_oscillator(end):
    return build_problem(
        parameters={"k": [50, 400], "a": [-0.1, 0.1]},
        domain={"t": [0, end]},
        fields="x",
        equations="2*x_tt + k*x = 0",
        conditions=["x = a at t = 0", "x_t = 0 at t = 0"],
    )


def test_the_closed_form_of_a_jump_holds_at_every_design():
    problem = build_heated_wall()
    (jump,) = find_singularities(estimate_scales_with_poles(problem))
    points = {"x": 0.01, "t": 4.0, "D": np.array([1e-6, 1e-4]), "T_wall": np.array([500.0, 350.0])}
    actual = points["T_wall"] + problem.evaluate([jump.build_formula(problem)], points)[:, 0]
    expected = 300 + (points["T_wall"] - 300) * erfc(0.01 / np.sqrt(16 * points["D"]))
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_a_jump_that_a_parameter_moves_gets_no_closed_form():
    problem = build_heated_wall("T_wall - 50*step(x - 0.5) - 20*step(x - 0.1 - 1000*D)")
    assert [jump.place for jump in find_singularities(estimate_scales_with_poles(problem))] == [
        pytest.approx(0.5)
    ]


def test_a_residual_is_weighted_by_its_magnitude_at_each_design():
    problem = build_problem(
        parameters={"f": [1, 1e3], "k": [0.1, 100]},
        domain={"x": [0, 1]},
        fields="u",
        equations="-k*u_xx = f",
        conditions="u = 0 at boundary",
    )
    scales = estimate_scales_with_poles(problem)
    designs = {"f": np.array([1, 1e3, 1]), "k": np.array([0.1, 0.1, 100])}
    # The equation's terms are as large as f, and the boundary's residual as u, which is f / k.
    for condition, magnitudes in zip(
        problem.conditions, (designs["f"], designs["f"] / designs["k"]), strict=False
    ):
        weight = build_design_weight(scales, condition.residual, condition.region, problem.dependence)
        products = problem.evaluate([weight], designs)[:, 0] * magnitudes
        np.testing.assert_allclose(products, products[0])


def test_a_pellet_starts_at_its_ambient_value_with_a_bounded_residual_on_its_axis():
    problem = build_problem(
        parameters={"k": [1e-4, 0.1], "Cs": [10, 50]},
        domain={"r": [0, 0.003]},
        fields="C",
        equations="1e-6*(C_rr + 2/r*C_r) = k*C^2",
        conditions=["C_r = 0 at r = 0", "1e-6*C_r = 0.01*(Cs - C) at r = 0.003"],
    )
    scales = estimate_scales_with_poles(problem)
    assert fix_design(scales, {"k": 0.01, "Cs": 42}).offsets["C"] == pytest.approx(42)
    (equation,) = problem.equations
    weight = build_pole_weight(scales, equation.residual, equation.region, problem.dependence)
    near, nearer, far = problem.evaluate([weight], {"r": np.array([2e-9, 1e-9, 0.003])})[:, 0]
    assert near / nearer == pytest.approx(2, rel=1e-4)
    assert 0.5 < far <= 1


def test_points_move_to_the_design_with_the_largest_error():
    scales = estimate_scales_with_poles(build_oscillator(1))
    parameters = scales.problem.parameters
    candidates = list_candidate_designs(parameters)
    errors = np.where(np.arange(len(candidates["k"])) == 3, 1.0, 1e-3)
    fractions = np.random.default_rng(0).random((2, 4000))
    designs = map_to_designs(parameters, list(fractions), emphasize_designs(scales, errors, {}))
    is_worst = (designs["k"] == candidates["k"][3]) & (designs["a"] == candidates["a"][3])
    assert is_worst.mean() == pytest.approx(0.25, abs=0.03)
    assert 50 <= designs["k"].min() < designs["k"].max() <= 400


def test_a_later_window_starts_from_the_previous_one_at_each_design():
    problem = build_oscillator(2)
    scales = estimate_scales_with_poles(build_subproblem(problem, 0, 1, None))
    fields = FeatureWindow(scales, REQUEST).build_fields()
    designs = {"k": np.array([60.0, 300.0]), "a": np.array([0.1, -0.02])}
    expected = fields.at({"t": np.array(1.0), **designs})["x"]
    start = build_subproblem(problem, 1, 2, fields).side_conditions[0]
    np.testing.assert_allclose(-problem.evaluate([start.residual], {"x": 0, **designs})[:, 0], expected)


@pytest.mark.parametrize("problem", [build_heated_wall(), build_oscillator(2)], ids=["closed form", "phase"])
def test_corrected_networks_agree_with_their_module_and_their_archive(problem):
    window = FeatureWindow(estimate_scales_with_poles(problem), REQUEST)
    weights = torch.from_numpy(window.record.optimizer_state.weights)
    solution = Networks(problem, [build_tangent_fields(window.build_settings(), weights, weights.flip(0))])
    generator = np.random.default_rng(0)
    points = {name: generator.uniform(axis.low, axis.high, 1500) for name, axis in problem.inputs.items()}
    (actual,) = solution.at(points).values()
    expected = solution.module()(torch.tensor(np.transpose(list(points.values())))).detach()[:, 0].numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-8 * np.ptp(expected), rtol=0)
    (restored,) = Networks.from_archive(*solution.__reduce__()[1]).at(points).values()
    np.testing.assert_allclose(restored, actual, atol=1e-8 * np.ptp(expected), rtol=0)


def test_controls_with_parameters_are_refused():
    problem = build_problem(
        parameters={"a": [1, 2]},
        domain={"t": [0, 1]},
        fields="x",
        controls="u",
        equations="x_t = a*u",
        conditions=["x = 0 at t = 0", "x = 1 at t = 1"],
        costs="u^2",
    )
    with pytest.raises(InputError, match=r"`parameters` has a, .* one design only"):
        next(generate_passes(problem, 1e-3, REQUEST))


@pytest.mark.slow
def test_an_oscillator_over_several_windows_is_saved_and_resumed(tmp_path):
    problem = build_oscillator(6)
    solve(problem, tolerance=1e-2).save(tmp_path)
    result = solve(problem, resume=Result.load(tmp_path))
    assert result.verified
    assert len(result.solution.windows) > 1
    t = np.linspace(0, 6, 301)
    for k, a in ((50, 0.1), (400, -1e-5), (123, 0.03)):
        expected = a * np.cos(np.sqrt(k / 2) * t)
        assert np.linalg.norm(result(t=t, k=k, a=a)["x"] - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.slow
def test_a_fin_with_five_parameters_matches_its_closed_form():
    problem = build_problem(
        parameters={"h": [5, 500], "k": [15, 400], "L": [0.02, 0.1], "Tb": [330, 400], "Ta": [280, 310]},
        domain={"x": [0, "L"]},
        fields="T",
        equations="k*T_xx = 800*h*(T - Ta)",
        conditions=["T = Tb at x = 0", "T_x = 0 at x = L"],
    )
    result = solve(problem)
    assert result.verified
    for h, k, length in ((5, 400, 0.02), (500, 15, 0.1)):
        x = np.linspace(0, length, 101)
        rate = np.sqrt(800 * h / k)
        expected = 310 + 20 * np.cosh(rate * (length - x)) / np.cosh(rate * length)
        actual = result(x=x, h=h, k=k, L=length, Tb=330, Ta=310)["T"]
        assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected - expected.min())


@pytest.mark.slow
def test_a_clamped_plate_is_trained_on_its_energy_for_every_poisson_ratio():
    problem = build_problem(
        parameters={"P": [1e5, 1e7], "nu": [0.2, 0.4], "E": [7e10, 2.1e11]},
        domain={"x": [0, 0.4], "y": [0, 0.1]},
        fields=["u", "v"],
        definitions={
            "sxx": "E/(1 - nu^2)*(u_x + nu*v_y)",
            "syy": "E/(1 - nu^2)*(v_y + nu*u_x)",
            "sxy": "E/(2*(1 + nu))*(u_y + v_x)",
        },
        equations=["diff(sxx, x) + diff(sxy, y) = 0", "diff(sxy, x) + diff(syy, y) = 0"],
        conditions=[
            *("u = 0 at x = 0", "v = 0 at x = 0", "sxx = 0 at x = 0.4", "sxy = 0 at x = 0.4"),
            *("syy = -P at y = 0.1", "sxy = 0 at y = 0.1", "syy = 0 at y = 0", "sxy = 0 at y = 0"),
        ],
    )
    result = solve(problem)
    assert result.verified
    assert result.solution.windows[0].settings.training.form == "energy"
