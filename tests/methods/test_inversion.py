"""Recover unknown fields: the sensitivities, the starts, and whole solves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from cases import ROOT, TINY
from doc_blocks import read_code_blocks
from reconstruction_cases import ROD, SQUARE, build_measured_problem, evaluate_formulas
from scipy.integrate import solve_bvp

import pinn_priors as pp
from pinn_priors.errors import InputError
from pinn_priors.methods.network.inversion import reduction
from pinn_priors.methods.network.inversion.completion import complete_conditions
from pinn_priors.methods.network.inversion.gauss_newton import GaussNewtonIteration
from pinn_priors.methods.network.inversion.passes import generate_inversion_passes
from pinn_priors.methods.network.inversion.starts import estimate_start_scales, generate_starts
from pinn_priors.methods.network.resumption import generate_resumed_passes
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.progress import Deadline
from pinn_priors.training.optimizers import linearization
from pinn_priors.training.optimizers.orthogonal_factorization import append_rows
from pinn_priors.training.settings import Network

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))
CONDUCTIVITY = "1 + exp(-((x - 0.6)**2 + (y - 0.4)**2)/0.05)"
ROD_STATE = {"u": "2*log(1 + x) - x"}
"""Solves `ROD` for k = 1 + x."""
DECAY = {
    "domain": {"t": [0, 6]},
    "fields": ["u"],
    "unknown_fields": {"f": {"guess": 0}},
    "equations": ["u_t + u = f"],
    "conditions": ["u = 0 at t = 0"],
}
HEAT = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "fields": ["u"],
    "unknown_fields": {"k": {}},
    "equations": ["u_t = diff(k*u_x, x)"],
}


def measure_recovery(solution, name, formula):
    """Return the relative L2 error of the field `name` of `solution`, and the share within 2 deviations."""
    points = sample_region_points(solution.source, 500)
    expected = evaluate_formulas({name: formula}, points)[name]
    errors = solution.at(points)[name] - expected
    deviations = solution.reconstruction.evaluate_standard_deviations(points, [name])[name]
    return np.linalg.norm(errors) / np.linalg.norm(expected), np.mean(abs(errors) < 2 * deviations)


def test_sensitivities_match_finite_differences_of_a_classical_solve(tmp_path):
    problem = build_measured_problem(tmp_path, ROD, ROD_STATE)
    iteration = GaussNewtonIteration(estimate_start_scales(problem), REQUEST)
    iteration.target_residual = 1e-4
    (prior,) = iteration.priors
    parameters = np.zeros(prior.coefficient_count)
    parameters[[1, 4]] = [-0.4, 0.2]
    iteration.trainer.set_parameters(parameters)
    iteration.update_model()
    sensors = problem.data[0].columns["x"]

    def solve_classically(coefficients):
        def compute_slopes(x, state):
            log_conductivity = (
                np.cos((x[:, None] + 0.5) * np.pi / 2 * np.arange(len(coefficients))) @ coefficients
            )
            return [state[1] * np.exp(-log_conductivity), -np.ones_like(x)]

        mesh = np.linspace(0, 1, 400)
        solution = solve_bvp(
            compute_slopes, lambda a, b: np.array([a[0], b[1]]), mesh, np.zeros((2, 400)), tol=1e-6
        )
        return solution.sol(sensors)[0]

    predictions = iteration.model.data.compute_misfits(parameters) + problem.data[0].measured_values
    np.testing.assert_allclose(predictions, solve_classically(parameters), atol=1e-7)
    for index in (0, 3, 12, 30, 60):
        step = 1e-4 * np.eye(len(parameters))[index]
        expected = (solve_classically(parameters + step) - solve_classically(parameters - step)) / 2e-4
        assert np.linalg.norm(iteration.model.data.matrix[:, index] - expected) < 1e-3 * np.linalg.norm(
            expected
        )


def test_the_equations_are_factorized_in_blocks_of_bounded_size(tmp_path, monkeypatch):
    max_entries = 100_000
    block_sizes = []

    def append_recorded_rows(factor, block, check_deadline):
        block_sizes.append(block.size)
        append_rows(factor, block, check_deadline)

    monkeypatch.setattr(linearization, "CHUNK_ENTRIES", max_entries)
    monkeypatch.setattr(reduction, "append_rows", append_recorded_rows)
    problem = build_measured_problem(tmp_path, ROD, ROD_STATE)
    iteration = GaussNewtonIteration(estimate_start_scales(problem), REQUEST)
    iteration.target_residual = 1e-2
    iteration.update_model()
    assert len(block_sizes) > 2
    assert max(block_sizes) < 1.2 * max_entries


def test_a_forcing_is_recovered_with_its_noise_and_survives_saving(tmp_path):
    problem = build_measured_problem(tmp_path, DECAY, {"u": "sin(t)"}, row_count=80, noise=0.01)
    result = pp.solve(problem)
    assert result.status == "verified"
    error, coverage = measure_recovery(result.solution, "f", "sin(t) + cos(t)")
    assert error < 0.03
    assert coverage > 0.8
    assert result.solution.reconstruction.noise_levels["u"] == pytest.approx(0.01, rel=0.25)
    result.save(tmp_path / "result")
    loaded = pp.Result.load(tmp_path / "result")
    assert measure_recovery(loaded.solution, "f", "sin(t) + cos(t)") == pytest.approx((error, coverage))


def test_dimensional_analysis_replaces_a_guess_that_is_decades_off(tmp_path):
    definition = ROD | {"unknown_fields": {"k": {"guess": 1e6}}}
    starts = generate_starts(build_measured_problem(tmp_path, definition, ROD_STATE), REQUEST)
    assert next(starts).offsets["k"] == pytest.approx(1e6)
    assert 0.15 < next(starts).offsets["k"] < 15


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (HEAT | {"conditions": ["u = 0 at x = 0", "u = x at t = 0"]}, {"x = 1": ("t",)}),
        (HEAT | {"conditions": ["u = 0 at boundary"]}, {"t = 0": ("x",)}),
        (
            ROD
            | {"domain": SQUARE, "equations": ["div(k*grad(u)) = 1"], "conditions": ["k = 1 at boundary"]},
            {"boundary": ("x", "y")},
        ),
    ],
)
def test_each_missing_condition_becomes_a_field_on_its_region(tmp_path, definition, expected):
    problem = build_measured_problem(tmp_path, definition, {"u": "x"})
    completed = complete_conditions(estimate_start_scales(problem)).problem
    pairs = zip(completed.conditions[len(problem.conditions) :], completed.unknown_fields[1:], strict=True)
    assert {str(condition.region): field.coordinates for condition, field in pairs} == expected


@pytest.mark.parametrize(("condition", "expected"), [("u = x at t = 0", True), ("u = 0 at x = 0", False)])
def test_only_a_stated_start_gives_the_state_inputs_for_layers(tmp_path, condition, expected):
    problem = build_measured_problem(tmp_path, HEAT | {"conditions": [condition]}, {"u": "x"})
    fields = GaussNewtonIteration(estimate_start_scales(problem), REQUEST).trainer.fields
    assert ("features" in fields.settings.networks["state"].options) == expected


def test_a_named_control_network_is_refused(tmp_path):
    request = TrainingRequest({"control": Network("mlp", {})}, 0, torch.device("cpu"))
    with pytest.raises(InputError, match="Set `control` to auto"):
        next(generate_inversion_passes(build_measured_problem(tmp_path, ROD, ROD_STATE), request))


@pytest.mark.slow
def test_the_manual_recovers_the_conductivity_and_trains_another_prior(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    (statement,) = read_code_blocks("docs/inverse.md", "yaml")
    assert statement in Path("examples/inverse/conductivity.yaml").read_text()
    namespace = {}
    for code in read_code_blocks("docs/inverse.md", "python"):
        exec(code, namespace)
    result = namespace["result"]
    assert result.status == "verified"
    error, coverage = measure_recovery(result.solution, "k", CONDUCTIVITY)
    assert error < 0.03
    assert coverage > 0.85
    assert abs(namespace["peak"] - 2) < 3 * namespace["deviation"] < 0.5
    assert {"k", "k_std"} <= set(pd.read_csv("conductivity/solution.csv"))
    assert Path("conductivity/solution.png").exists()
    assert 1.3 < namespace["run"](x=0.6, y=0.4)["k"] < 2.3


@pytest.mark.slow
def test_a_fast_forcing_gets_more_modes(tmp_path):
    problem = build_measured_problem(tmp_path, DECAY, {"u": "sin(20*t)"}, row_count=400, noise=0.01)
    solution = next(generate_inversion_passes(problem, REQUEST))
    assert measure_recovery(solution, "f", "sin(20*t) + 20*cos(20*t)")[0] < 0.03


@pytest.mark.slow
def test_a_result_from_a_poor_guess_resumes_and_exports(tmp_path):
    definition = ROD | {"unknown_fields": {"k": {"guess": 1e4}}, "bounds": {"k": [0.5, None]}}
    problem = build_measured_problem(tmp_path, definition, ROD_STATE, row_count=40, noise=1e-4)
    pp.solve(problem).save(tmp_path / "first")
    first = pp.Result.load(tmp_path / "first")
    assert measure_recovery(first.solution, "k", "1 + x")[0] < 0.02
    resumed = next(generate_resumed_passes(problem, first.solution, 1e-3, REQUEST))
    x = np.linspace(0, 1, 9)
    np.testing.assert_allclose(resumed.at({"x": x})["k"], first(x=x)["k"], rtol=1e-2)
    assert resumed.steps <= first.solution.steps + 8
    first.export(tmp_path / "model.pt2")
    exported = torch.export.load(tmp_path / "model.pt2").module()(torch.tensor(x)[:, None])
    np.testing.assert_allclose(exported.detach()[:, 1], first(x=x)["k"], rtol=1e-10)


@pytest.mark.slow
def test_a_forcing_a_constant_and_a_missing_initial_value_are_recovered_together(tmp_path):
    definition = {
        "domain": {"t": [0, 6]},
        "fields": ["u", "v"],
        "unknowns": {"c": 1},
        "unknown_fields": {"f": {"guess": 0}},
        "equations": ["u_t + u = f", "v_t = c*u"],
        "conditions": ["u = 0 at t = 0"],
    }
    problem = build_measured_problem(
        tmp_path, definition, {"u": "sin(t)", "v": "5 - 2*cos(t)"}, 60, noise=0.02
    )
    result = pp.solve(problem)
    assert result.status == "verified"
    assert abs(result.unknowns["c"] - 2) < 3 * result.standard_errors["c"] < 0.1
    assert measure_recovery(result.solution, "f", "sin(t) + cos(t)")[0] < 0.05


@pytest.mark.slow
def test_a_named_state_network_is_trained_to_the_tolerance(tmp_path):
    problem = build_measured_problem(tmp_path, ROD, ROD_STATE, row_count=40, noise=1e-3)
    result = pp.solve(problem, state=TINY)
    assert result.status == "verified"
    assert measure_recovery(result.solution, "k", "1 + x")[0] < 0.1


def test_an_interrupted_iteration_returns_misfits_of_the_field_that_it_returns(tmp_path):
    problem = build_measured_problem(tmp_path, DECAY, {"u": "sin(t)"}, noise=0.01)
    (solution,) = generate_inversion_passes(problem, replace(REQUEST, deadline=Deadline(0)))
    assert abs(solution.at({"t": np.linspace(0, 6, 9)})["f"]).max() == 0
    assert np.std(solution.reconstruction.held_out_misfits["u"]) > 0.5
