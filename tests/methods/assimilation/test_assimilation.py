"""`solve` replaces missing conditions by data, reports their uncertainty, and says what they leave open."""

from pathlib import Path

import numpy as np
import pytest
from cases import ROOT
from doc_blocks import read_code_blocks
from reconstruction_cases import DISK, SQUARE, STOKES, STOKES_FLOW, build_measured_problem, evaluate_formulas

import pinn_priors as pp
from pinn_priors.problems.geometry.sampling import sample_region_points

OSCILLATOR = {"domain": {"t": [0, 3]}, "fields": ["x"], "equations": ["x_tt + 4*x = 0"]}
OSCILLATION = {"x": "sin(2*t + 1)"}
ROD = {
    "domain": {"x": [0, 1], "t": [0, 0.5]},
    "fields": ["u"],
    "conditions": ["u = 0 at x = 0", "u = 0 at x = 1"],
}
DECAY = {"u": "exp(-0.1*pi**2*t)*sin(pi*x) + 0.5*exp(-0.4*pi**2*t)*sin(2*pi*x)"}


def measure_coverage(result, problem, formulas):
    """Return the least fraction of points, over `formulas`, within two standard deviations of `result`."""
    points = sample_region_points(problem, 500)
    deviations = result.solution.reconstruction.evaluate_standard_deviations(points)
    actual = result(**points)
    expected = evaluate_formulas(formulas, points)
    return min(np.mean(abs(actual[name] - expected[name]) < 2 * deviations[name]) for name in formulas)


@pytest.fixture(scope="module")
def oscillator(tmp_path_factory):
    problem = build_measured_problem(
        tmp_path_factory.mktemp("data"), OSCILLATOR, OSCILLATION, 20, noise=0.05, sigma={"x": 0.05}
    )
    return problem, pp.solve(problem)


def test_posterior_of_an_oscillator_equals_linear_regression(oscillator):
    problem, result = oscillator
    assert result.status == "verified", result.reason
    assert "not that it is unique" in result.reason

    def build_design(times):
        return np.column_stack([np.sin(2 * times), np.cos(2 * times)])

    (rows,) = problem.data
    design = build_design(rows.columns["t"])
    coefficients = np.linalg.lstsq(design, rows.measured_values)[0]
    covariance = 0.05**2 * np.linalg.inv(design.T @ design)
    table_design = build_design(result.table["t"].to_numpy())
    assert result.table["x"].to_numpy() == pytest.approx(table_design @ coefficients, abs=1e-5)
    expected_deviations = np.sqrt(np.sum(table_design @ covariance * table_design, 1))
    assert result.table["x_std"].to_numpy() == pytest.approx(expected_deviations, rel=1e-3)

    refitted = np.linalg.lstsq(design[1:], rows.measured_values[1:])[0]
    held_out_misfit = result.solution.reconstruction.held_out_misfits["x"][0]
    assert held_out_misfit == pytest.approx(design[0] @ refitted - rows.measured_values[0], abs=1e-5)


def test_saved_result_keeps_its_values_and_standard_deviations(oscillator, tmp_path):
    _, result = oscillator
    result.save(tmp_path)
    loaded = pp.Result.load(tmp_path)
    points = {"t": np.linspace(0, 3, 5)}
    assert loaded(**points)["x"] == pytest.approx(result(**points)["x"])
    actual = loaded.solution.reconstruction.evaluate_standard_deviations(points)["x"]
    assert actual == pytest.approx(result.solution.reconstruction.evaluate_standard_deviations(points)["x"])


@pytest.mark.slow
def test_resuming_reaches_a_tighter_tolerance(tmp_path):
    problem = build_measured_problem(
        tmp_path, ROD | {"equations": ["u_t = 0.1*u_xx"]}, DECAY, 100, noise=0.01
    )
    first = pp.solve(problem)
    first.save(tmp_path / "result")
    tolerance = first.figures["state_error"] / 3
    result = pp.solve(problem, resume=tmp_path / "result", tolerance=tolerance)
    assert result.status == "verified", result.reason
    assert measure_coverage(result, problem, DECAY) > 0.85


@pytest.mark.slow
def test_unobservable_state_is_reported(tmp_path):
    definition = {"domain": {"t": [0, 3]}, "fields": ["x", "y"], "equations": ["x_t = -x", "y_t = x - 2*y"]}
    result = pp.solve(build_measured_problem(tmp_path, definition, {"x": "exp(-t)"}, noise=0.01))
    assert result.status == "unverified"
    assert "do not determine y;" in result.reason


@pytest.mark.slow
def test_pressure_without_a_level_is_reported(tmp_path):
    definition = {"domain": SQUARE, "fields": ["u", "v", "p"], "equations": STOKES}
    velocities = {name: STOKES_FLOW[name] for name in "uv"}
    result = pp.solve(build_measured_problem(tmp_path, definition, velocities, 100, noise=0.003))
    assert result.status == "unverified"
    assert "do not determine p;" in result.reason


@pytest.mark.slow
def test_confounded_constants_are_reported(tmp_path):
    definition = OSCILLATOR | {"equations": ["m*x_tt + k*x = 0"], "unknowns": {"m": 1, "k": 3}}
    result = pp.solve(build_measured_problem(tmp_path, definition, OSCILLATION, noise=0.01))
    assert result.status == "unverified"
    assert "do not determine m or k;" in result.reason


@pytest.mark.slow
def test_wrong_model_fails_on_held_out_rows(tmp_path):
    result = pp.solve(build_measured_problem(tmp_path, OSCILLATOR, {"x": "sin(2.2*t + 1)"}, 50, noise=0.02))
    assert result.status == "unverified"
    assert "between neighboring rows" in result.reason


@pytest.mark.slow
def test_shape_is_estimated_without_a_reference(tmp_path):
    definition = DISK | {"fields": ["u"], "equations": ["laplacian(u) = 0"]}
    problem = build_measured_problem(tmp_path, definition, {"u": "exp(x)*sin(y)"}, 60, noise=0.01)
    result = pp.solve(problem, reference=False)
    assert result.status == "estimated", result.reason
    assert measure_coverage(result, problem, {"u": "exp(x)*sin(y)"}) > 0.85


@pytest.mark.slow
def test_coupled_first_order_system_is_estimated(tmp_path):
    definition = ROD | {"fields": ["u", "v"], "equations": ["u_t = c*v_x", "v_t = u_x"], "conditions": []}
    waves = {"u": "2*sin(3*x + 6*t)", "v": "sin(3*x + 6*t)"}
    result = pp.solve(build_measured_problem(tmp_path, definition | {"unknowns": {"c": 1}}, waves, 100, 0.01))
    assert result.status == "estimated", result.reason
    assert abs(result.unknowns["c"] - 4) < 3 * result.standard_errors["c"] < 0.03


@pytest.mark.slow
def test_the_manual_recovers_pressure_and_viscosity(monkeypatch):
    monkeypatch.chdir(ROOT)
    (definition,) = read_code_blocks("docs/assimilation.md", "yaml")
    assert definition in Path("examples/inverse/flow_reconstruction.yaml").read_text()
    (code,) = read_code_blocks("docs/assimilation.md", "python")
    namespace = {}
    exec(code, namespace)
    result = namespace["result"]
    assert result.status == "verified", result.reason
    assert result.unknowns["nu"] == pytest.approx(0.025, rel=0.02)
    assert abs(result.unknowns["nu"] - 0.025) < 3 * result.standard_errors["nu"]
    expected = (1 - np.exp(-1.927481088 * result.table["x"])) / 2
    assert np.linalg.norm(result.table["p"] - expected) < 0.01 * np.linalg.norm(expected)
    assert 0 < namespace["deviation"] < 0.01


def test_figure_shows_the_standard_deviation(oscillator):
    _, result = oscillator
    labels = [panel.get_title() + panel.get_ylabel() for panel in result.plot().get_axes()]
    assert any("standard deviation of x" in label for label in labels)


@pytest.mark.slow
def test_named_network_is_trained_to_the_same_posterior_mean(oscillator):
    problem, expected = oscillator
    result = pp.solve(problem, state={"kind": "mlp", "width": 12, "depth": 2}, time_limit=120)
    assert result.status == "verified", result.reason
    times = np.linspace(0, 3, 20)
    assert result(t=times)["x"] == pytest.approx(expected(t=times)["x"], abs=2e-3)


def test_oversized_named_network_is_refused(oscillator):
    with pytest.raises(pp.InputError, match="missing conditions allow only 6000"):
        pp.solve(oscillator[0], state="mlp")
