"""The status `estimated`, and `reference=False`."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from cases import ROOT, TINY, load_example
from typer.testing import CliRunner

from pinn_priors import InputError, Result, build_problem, solve
from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.cli import app
from pinn_priors.verification import network_estimate, refinement_estimate
from pinn_priors.verification.error_estimate.estimate import ErrorEstimate
from pinn_priors.verification.references.fields import FieldSolver

ROD_KEYS = {
    "domain": {"x": [0, 1]},
    "fields": ["u"],
    "equations": ["u_xx = 30*u"],
    "conditions": ["u = 1 at x = 0", "u = 2 at x = 1"],
    "quantities": {"heat": "integral(u)"},
}
ROD = build_problem(**ROD_KEYS)
DECAY_KEYS = {"dynamics": {"x": "-x^2"}, "time": [0, 50], "initial": {"x": 1}}
TOLERANCE = 1e-2
X = np.linspace(0, 1, 2001)


def compute_rod_error(result):
    expected = (np.sinh(30**0.5 * (1 - X)) + 2 * np.sinh(30**0.5 * X)) / np.sinh(30**0.5)
    return np.linalg.norm(result(x=X)["u"] - expected) / np.linalg.norm(expected - expected.min())


def fix_estimate(monkeypatch, relative_l2):
    estimate = ErrorEstimate(relative_l2, is_trusted=True, quantity_errors={"heat": 0.0})
    monkeypatch.setattr(network_estimate, "estimate_error", lambda *_: estimate)


@pytest.fixture(scope="module")
def estimated():
    return solve(ROD, state=TINY, tolerance=TOLERANCE, reference=False)


@pytest.fixture(scope="module")
def verified(estimated):
    return solve(ROD, tolerance=TOLERANCE, resume=estimated)


def test_a_solve_without_a_reference_is_estimated_and_accurate(estimated):
    assert (estimated.status, estimated.verified, estimated.succeeded) == ("estimated", False, True)
    assert 0.5 < estimated.estimated_error / compute_rod_error(estimated) < 2
    assert estimated.reference["u"].isna().all()
    assert estimated.quantities["heat"] == pytest.approx(3 * np.tanh(30**0.5 / 2) / 30**0.5, rel=TOLERANCE)
    assert estimated.reference_quantities == {}


def test_resuming_with_a_reference_verifies_the_same_solution_and_keeps_the_estimate(estimated, verified):
    assert verified.verified
    np.testing.assert_array_equal(verified(x=X)["u"], estimated(x=X)["u"])
    assert 0.5 < verified.estimated_error / verified.figures["relative_l2"] < 2


def test_resuming_without_a_reference_keeps_the_status_verified(verified):
    assert solve(ROD, tolerance=TOLERANCE, resume=verified, reference=False).verified


def test_resuming_without_a_reference_reaches_a_lower_tolerance(verified):
    tolerance = verified.figures["relative_l2"] / 3
    resumed = solve(ROD, tolerance=tolerance, resume=verified, reference=False, time_limit=120)
    assert resumed.status == "estimated", resumed.reason
    assert compute_rod_error(resumed) < tolerance


def test_an_estimate_does_not_overrule_the_reference_of_a_resumed_result(verified, monkeypatch):
    fix_estimate(monkeypatch, 1e-14)
    resumed = solve(ROD, tolerance=verified.figures["relative_l2"] / 3, resume=verified, reference=False)
    assert resumed.status == "unverified"
    assert resumed.figures == verified.figures


@pytest.mark.parametrize(("tolerance", "expected"), [(TOLERANCE, "estimated"), (1e-12, "unverified")])
def test_resuming_without_time_loses_neither_the_solution_nor_the_estimate(estimated, tolerance, expected):
    resumed = solve(ROD, tolerance=tolerance, resume=estimated, time_limit=1e-9)
    assert resumed.status == expected
    assert resumed.estimated_error == estimated.estimated_error
    np.testing.assert_array_equal(resumed(x=X)["u"], estimated(x=X)["u"])


def test_a_failed_reference_is_replaced_by_the_estimate(estimated, monkeypatch):
    def raise_failure(*_):
        raise NoReference("the mesh is too large")

    monkeypatch.setattr(FieldSolver, "solve", raise_failure)
    result = solve(ROD, tolerance=TOLERANCE / 2, resume=estimated)
    assert result.status == "estimated"
    assert "there is no reference, since the mesh is too large" in result.reason


def test_an_estimate_does_not_lift_the_refusal_of_a_problem_without_a_unique_solution(monkeypatch):
    fix_estimate(monkeypatch, 1e-14)
    floating = {"equations": ["u_xx = cos(pi*x)"], "conditions": ["u_x = 0 at x = 0", "u_x = 0 at x = 1"]}
    result = solve(build_problem(**ROD_KEYS | floating), state=TINY, tolerance=TOLERANCE, time_limit=1e-9)
    assert result.status == "unverified"
    assert "do not determine one solution" in result.reason
    assert result.estimated_error is None


def test_an_interrupted_solve_is_not_estimated_and_replaces_no_estimated_result(tmp_path, monkeypatch):
    arguments = [
        "solve",
        str(ROOT / "examples/logistic.yaml"),
        "--no-reference",
        "--out",
        str(tmp_path / "a"),
    ]
    outcome = CliRunner().invoke(app, arguments)
    assert outcome.exit_code == 0
    assert outcome.output.startswith("estimated: ")
    assert "estimated_error" in outcome.output
    summary = json.loads((tmp_path / "a/result.json").read_text())
    assert (summary["status"], summary["format"]) == ("estimated", 6)
    assert Result.load(tmp_path / "a").estimated_error == summary["estimated_error"] < 1e-5

    estimate_errors = refinement_estimate.RefinementEstimator.estimate_errors

    def estimate_and_interrupt(*estimate_arguments):
        estimate = estimate_errors(*estimate_arguments)
        signal.raise_signal(signal.SIGINT)
        return estimate

    monkeypatch.setattr(refinement_estimate.RefinementEstimator, "estimate_errors", estimate_and_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert CliRunner().invoke(app, arguments).exit_code == 130
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert json.loads((tmp_path / "a/result.json").read_text()) == summary
    assert Result.load(tmp_path / "a-1").status == "unverified"


def test_a_reference_that_is_no_boolean_is_refused():
    with pytest.raises(InputError, match="reference is of the type str"):
        solve(ROD, reference="reference.csv")


def test_elements_estimate_their_error_by_a_finer_solve():
    result = solve(build_problem(**DECAY_KEYS), reference=False)
    t = np.linspace(0, 50, 100_001)
    expected = 1 / (1 + t)
    error = np.linalg.norm(result(t=t)["x"] - expected) / np.linalg.norm(expected - expected.min())
    assert result.status == "estimated"
    assert result.estimated_error == pytest.approx(error, rel=0.2)


@pytest.mark.slow
def test_elements_are_not_estimated_beyond_a_blow_up():
    result = solve(build_problem(**DECAY_KEYS | {"dynamics": {"x": "x^2"}}), reference=False)
    assert result.status == "unverified"
    assert result.estimated_error is None


@pytest.mark.parametrize(
    "name", ["rlc", *(pytest.param(name, marks=pytest.mark.slow) for name in ("qubit", "fitting/cracking"))]
)
def test_an_estimated_optimum_by_elements_has_the_cost_of_the_reference(name):
    result = solve(load_example(name), reference=False)
    expected = solve(load_example(name))
    assert result.status == "estimated", result.reason
    assert result.figures["cost"] == pytest.approx(expected.figures["reference_cost"], rel=1e-5)
    assert result.standard_errors == pytest.approx(expected.standard_errors, rel=1e-3)


@pytest.mark.slow
def test_a_density_by_elements_is_estimated_as_the_reference_measures_it():
    result = solve(load_example("heat_spike"), reference=False)
    assert result.status == "estimated"
    assert 0.5 < result.estimated_error / solve(load_example("heat_spike")).figures["relative_l2"] < 2


@pytest.mark.slow
def test_the_command_imports_no_classical_solver_and_ignores_exact(tmp_path):
    problem = ROD_KEYS | {"exact": {"u": "(sinh(sqrt(30)*(1 - x)) + 2*sinh(sqrt(30)*x))/sinh(sqrt(30))"}}
    (tmp_path / "rod.yaml").write_text(json.dumps(problem))
    command = [sys.executable, "-X", "importtime", "-m", "pinn_priors", "solve", "rod.yaml", "--out", "rod"]
    process = subprocess.run([*command, "--no-reference"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "relative_l2" not in process.stdout
    solvers = (
        "ngsolve",
        "casadi",
        "classical.fields.reference",
        "classical.ode.integration",
        "classical.fits",
    )
    assert [name for name in solvers if name in process.stderr] == []
    assert Result.load(tmp_path / "rod").export(tmp_path / "rod.pt2").status == "estimated"


def test_a_result_of_format_5_opens_with_the_same_values_and_gains_an_estimate(tmp_path):
    released = Result.load(ROOT / "tests/released/solve/format_5")
    assert (released.status, released.estimated_error) == ("verified", None)
    assert released(x=0.3)["u"] == pytest.approx(0.23492334405052495, rel=1e-12)
    resumed = solve(ROD, tolerance=1e-3, resume=released, reference=False)
    assert resumed.status == "estimated"
    assert 0.5 < resumed.estimated_error / released.figures["relative_l2"] < 2
