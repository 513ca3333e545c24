"""The estimate against true errors from exact solutions, and the cases in which it must not be trusted."""

import math
from dataclasses import replace

import numpy as np
import pytest
import sympy
import torch
from cases import CPU, PLUGIN, ROOT, TINY, build_run_settings, load_example, train_on_cpu

import pinn_priors as pp
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.subproblems import build_subproblem
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.analysis.parametric.designs import sample_input_points
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.progress import Deadline
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.verification.error_estimate.estimation import estimate_error, estimate_model_error
from pinn_priors.verification.network_verifier import NetworkVerifier

INTERVAL = {"domain": {"x": [0, 1]}, "fields": ["u"]}
FIXED_ENDS = ["u = 0 at x = 0", "u = 0 at x = 1"]
POISSON = INTERVAL | {
    "equations": ["u_xx = -pi^2*sin(pi*x)"],
    "conditions": FIXED_ENDS,
    "exact": {"u": "sin(pi*x)"},
}
SQUARE = {"domain": {"x": [0, 1], "y": [0, 1]}, "fields": ["u"]}


def train_fields(problem, state=TINY, steps=8, **recipe):
    recipe = {"optimizer": "lm", "steps": steps, "points": 60, "scaled": True} | recipe
    settings = build_run_settings(problem, state, **recipe)
    return FieldModel.from_weights(settings, train_on_cpu(settings).optimizer_state.weights)


def build_untrained_fields(problem, state=TINY, **recipe):
    return FieldModel(build_run_settings(problem, state, **({"scaled": True} | recipe)))


def train_window(problem):
    settings = build_run_settings(POISSON, TINY, optimizer="lm", steps=8, points=60, scaled=True)
    settings = replace(settings, problem=problem, scales=estimate_scales(problem))
    return FieldModel.from_weights(settings, train_on_cpu(settings).optimizer_state.weights)


def train_first_pass(problem, tolerance=1e-4):
    return next(generate_passes(problem, tolerance, TrainingRequest({}, 0, CPU)))


def measure_true_error(solution, problem, **design):
    points = sample_input_points(problem, 3001) | design
    actual = np.stack(list(solution.at(points).values()), -1)
    expected = problem.evaluate([problem.exact[name] for name in problem.names], points)
    return compute_relative_l2(actual, expected, np.ones(len(actual))).max()


def assert_estimate_matches(fields, problem, tolerance=0.05):
    estimate = estimate_model_error(fields)
    assert estimate.is_trusted, estimate.reason
    true_error = measure_true_error(fields, pp.build_problem(**problem))
    assert estimate.relative_l2 == pytest.approx(true_error, rel=tolerance)
    return estimate


def assert_untrusted(estimate, reason):
    assert not estimate.is_trusted
    assert math.isnan(estimate.relative_l2)
    assert reason in estimate.reason


@pytest.mark.parametrize(
    "state",
    [
        {"kind": "mlp", "width": 2, "depth": 1},
        pytest.param({"kind": "mlp", "width": 100, "depth": 3}, marks=pytest.mark.slow),
        *(
            pytest.param({"kind": kind}, marks=pytest.mark.slow)
            for kind in (
                "siren",
                "series_kan",
                "fourier_kan",
                "random_fourier",
                "gated_mlp",
                "pirate",
                PLUGIN,
            )
        ),
    ],
    ids=lambda state: f"{state['kind'][-15:]}{state.get('width', '')}",
)
def test_the_error_of_any_architecture_is_estimated(state):
    assert_estimate_matches(build_untrained_fields(POISSON, state), POISSON)


def test_float32_networks_without_scaling_are_estimated_and_left_unchanged():
    fields = train_fields(POISSON, scaled=False).float()
    weights = fields.get_flat_weights()
    estimate = estimate_model_error(fields)
    assert torch.equal(fields.get_flat_weights(), weights)
    true_error = measure_true_error(fields.double(), pp.build_problem(**POISSON))
    assert estimate.relative_l2 == pytest.approx(true_error, rel=0.05)


def test_an_error_outside_the_tangent_space_of_corrected_networks_is_estimated():
    problem = pp.build_problem(**POISSON)
    networks = train_first_pass(problem)
    assert networks.windows[0].settings.networks["state"].options["corrected"]
    assert 0.5 < estimate_error(networks).relative_l2 / measure_true_error(networks, problem) < 2


def test_the_exact_solution_is_not_used():
    fields = build_untrained_fields(POISSON)
    wrong_problem = replace(fields.settings.problem, exact={"u": sympy.Symbol("x")})
    assert estimate_error(Networks(wrong_problem, [fields])) == estimate_model_error(fields)


def test_a_nonlinear_problem_is_estimated_before_it_has_converged():
    problem = INTERVAL | {
        "equations": ["u_xx = 2*u^3"],
        "conditions": ["u = 1 at x = 0", "u = 0.5 at x = 1"],
        "exact": {"u": "1/(1 + x)"},
    }
    assert assert_estimate_matches(train_fields(problem, steps=3), problem).relative_l2 > 0.003


def test_the_error_of_a_window_is_amplified_by_the_next():
    definition = {
        "domain": {"t": [0, 6]},
        "fields": ["u"],
        "equations": ["u_t = u"],
        "conditions": ["u = 1 at t = 0"],
        "exact": {"u": "exp(t)"},
    }
    problem = pp.build_problem(**definition)
    first = train_window(problem.replace_horizon(0, 3))
    second = train_window(build_subproblem(problem, 3, 6, first))
    networks = Networks(problem, [first, second])
    true_error = measure_true_error(networks, problem)
    assert estimate_error(networks).relative_l2 == pytest.approx(true_error, rel=0.05)
    assert_untrusted(estimate_error(Networks(problem, [first])), "time stepping stopped")


@pytest.mark.slow
def test_windows_in_both_directions_are_estimated():
    problem = pp.build_problem(
        domain={"x": [0, 12]},
        fields=["u"],
        equations=["u_x = u*(1 - u)"],
        conditions=["u = 0.5 at x = 6"],
        exact={"u": "1/(1 + exp(6 - x))"},
    )
    networks = train_first_pass(problem)
    assert 0 < networks.backward_window_count < len(networks.windows)
    *_, output_weights = networks.windows[networks.backward_window_count - 1].parameters()
    output_weights.data += 1e-4
    true_error = measure_true_error(networks, problem)
    assert estimate_error(networks).relative_l2 == pytest.approx(true_error, rel=0.1)


def test_the_energy_form_is_estimated_despite_a_large_residual():
    problem = INTERVAL | {
        "equations": ["-u_xx = exp(-(x - 0.5)^2/1e-4)/sqrt(1e-4*pi)"],
        "conditions": FIXED_ENDS,
        "exact": {"u": "0.25 - (x - 0.5)*erf((x - 0.5)/0.01)/2 - 0.005*exp(-(x - 0.5)^2/1e-4)/sqrt(pi)"},
    }
    assert_estimate_matches(train_fields(problem, form="energy", sampling="gauss"), problem)


def test_the_errors_of_an_eigenvalue_and_of_a_quantity_are_estimated():
    problem = INTERVAL | {
        "unknowns": {"k": 9},
        "equations": ["u_xx + k*u = 0"],
        "conditions": [*FIXED_ENDS, "u_x = pi at x = 0"],
        "quantities": {"area": "integral(u)"},
    }
    fields = train_fields(problem, steps=15)
    estimate = estimate_model_error(fields)
    area = np.mean(fields.at({"x": (np.arange(10**4) + 0.5) / 10**4})["u"])
    assert estimate.unknown_errors["k"] == pytest.approx(
        abs(fields.evaluate_unknowns()["k"] - np.pi**2), rel=0.05
    )
    assert estimate.quantity_errors["area"] == pytest.approx(abs(area - 2 / np.pi), rel=0.05)


@pytest.mark.slow
def test_the_worst_design_of_a_surrogate_counts():
    problem = INTERVAL | {
        "parameters": {"a": [1, 3]},
        "equations": ["u_xx = a^2*u"],
        "conditions": ["u = 1 at x = 0", "u = exp(-a) at x = 1"],
        "exact": {"u": "exp(-a*x)"},
        "quantities": {"middle": "u at x = 0.5"},
    }
    fields = train_fields(problem)
    designs = np.linspace(1, 3, 21)
    errors = [measure_true_error(fields, pp.build_problem(**problem), a=a) for a in designs]
    middles = fields.at({"x": 0.5, "a": designs})["u"]
    estimate = estimate_model_error(fields)
    assert estimate.relative_l2 == pytest.approx(max(errors), rel=0.05)
    assert max(errors) > 1.3 * np.median(errors)
    worst_quantity_error = abs(middles / np.exp(-designs / 2) - 1).max()
    assert estimate.quantity_errors["middle"] / middles[10] == pytest.approx(worst_quantity_error, rel=0.2)


def test_a_field_that_vanishes_at_a_design_is_measured_against_the_other_designs():
    problem = POISSON | {
        "parameters": {"q": [0, 1]},
        "equations": ["u_xx = -q*pi^2*sin(pi*x)"],
        "exact": {"u": "q*sin(pi*x)"},
    }
    fields = train_fields(problem, steps=25)
    x, loads = np.meshgrid(np.linspace(0, 1, 201), np.linspace(0, 1, 41))
    errors = np.sqrt(np.mean((fields.at({"x": x, "q": loads})["u"] - loads * np.sin(np.pi * x)) ** 2, 1))
    norms = loads[:, 0] / np.sqrt(2)
    expected = (errors / np.maximum(norms, 0.1 * np.median(norms))).max()
    assert estimate_model_error(fields).relative_l2 == pytest.approx(expected, rel=0.2)


def test_an_offset_does_not_hide_an_error_that_exceeds_the_variation():
    problem = POISSON | {
        "conditions": ["u = 1e5 at x = 0", "u = 1e5 at x = 1"],
        "exact": {"u": "1e5 + sin(pi*x)"},
    }
    fields = build_untrained_fields(problem)
    *_, output_bias = fields.parameters()
    output_bias.data += 5
    assert assert_estimate_matches(fields, problem).relative_l2 > 1


def test_a_field_that_is_zero_has_an_absolute_error():
    problem = POISSON | {
        "fields": ["u", "v"],
        "equations": [*POISSON["equations"], "v_xx = u - sin(pi*x)"],
        "conditions": [*FIXED_ENDS, "v = 0 at x = 0", "v = 0 at x = 1"],
        "exact": {"u": "sin(pi*x)", "v": "0"},
    }
    assert estimate_model_error(train_fields(problem, steps=20)).relative_l2 < 0.01


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"equations": ["u_xx + pi^2*u = sin(2*pi*x)"]}, "do not determine the solution"),
        ({"conditions": ["u_x = pi at x = 0", "u_x = -pi at x = 1"]}, "additive constant"),
        ({"equations": ["u_xx + 15*sin(u) = 0"]}, "all fields are zero"),
        ({"equations": ["u_xx + u_x = 1 + 1e7*exp(-(x - 0.3)^2/1e-16)"]}, "narrow feature"),
        ({"equations": ["u_xx = log(u - 100)"]}, "not finite"),
    ],
    ids=["resonance", "neumann", "trivial", "narrow", "nan"],
)
def test_a_small_residual_that_shows_no_small_error_is_not_trusted(changes, reason):
    problem = INTERVAL | {"equations": POISSON["equations"], "conditions": FIXED_ENDS} | changes
    assert_untrusted(estimate_model_error(build_untrained_fields(problem)), reason)


def test_a_network_that_is_too_far_from_a_nonlinear_solution_is_not_trusted():
    problem = INTERVAL | {"equations": ["u_xx = 1e4*u^3 - 10"], "conditions": FIXED_ENDS}
    assert_untrusted(estimate_model_error(build_untrained_fields(problem)), "too far from a solution")


def test_backward_diffusion_is_not_trusted():
    problem = {
        "domain": {"x": [0, 1], "t": [0, 0.1]},
        "fields": ["u"],
        "equations": ["u_t = -u_xx"],
        "conditions": [*FIXED_ENDS, "u = sin(pi*x) at t = 0"],
    }
    assert_untrusted(estimate_model_error(build_untrained_fields(problem)), "ill-posed")


@pytest.mark.slow
def test_a_problem_without_a_solution_is_not_trusted():
    problem = INTERVAL | {"equations": ["u_xx + 5*exp(u) = 0"], "conditions": FIXED_ENDS}
    assert not estimate_model_error(train_fields(problem)).is_trusted


def test_a_control_problem_is_not_trusted():
    assert_untrusted(estimate_model_error(build_untrained_fields("rlc", scaled=False)), "optimum")


def test_diverged_weights_are_not_trusted():
    fields = build_untrained_fields(POISSON)
    fields.set_weights(fields.get_flat_weights() * math.nan)
    assert_untrusted(estimate_model_error(fields), "weights are not finite")


def test_a_deadline_that_has_passed_gives_no_estimate():
    assert_untrusted(estimate_model_error(build_untrained_fields(POISSON), Deadline(0.0)), "no time")


@pytest.mark.slow
def test_the_other_modes_of_a_double_eigenvalue_are_no_error():
    problem = pp.build_problem(
        **SQUARE,
        unknowns={"k": 48},
        equations=["-laplacian(u) = k*u"],
        conditions=["u = 0 at boundary", "integral(u^2) = 1"],
    )
    networks = train_first_pass(problem)
    networks.windows[0].networks["unknowns"].weight.data += 1e-6
    estimate = estimate_error(networks)
    assert estimate.relative_l2 < 1e-6
    assert 0.5 < estimate.unknown_errors["k"] / abs(networks.unknowns["k"] - 5 * np.pi**2) < 2


def measure_reference_error(networks):
    verifier = NetworkVerifier(networks.source, 1e-4, False, Deadline())
    return verifier(networks).figures["relative_l2"]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["tests/problems/engineering/concrete_beam", "examples/geometry/l_shape"])
def test_the_strong_form_at_a_singular_corner_is_estimated_correctly(path):
    problem = pp.load_problem(ROOT / f"{path}.yaml")
    state = {"kind": "mlp", "width": 16, "depth": 3}
    fields = train_fields(dict(problem.definition), state, 60, points=1000, sampling="uniform")
    estimate = estimate_model_error(fields)
    true_error = measure_reference_error(Networks(problem, [fields]))
    assert true_error > 1e-3
    assert 0.5 < estimate.relative_l2 / true_error < 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fields/burgers", "fields/kovasznay", "geometry/two_layers"])
def test_a_finished_example_is_estimated_within_a_factor_of_two(name):
    networks = train_first_pass(load_example(name))
    assert 0.5 < estimate_error(networks).relative_l2 / measure_reference_error(networks) < 2
