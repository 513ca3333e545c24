import csv
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cases import ROOT, load_example, read_example
from scipy.integrate import solve_ivp

from pinn_priors import InputError, Result, build_problem, solve
from pinn_priors.classical.optimal_control.collocation import refine_optimum
from pinn_priors.methods.elements.solution import load_solution
from pinn_priors.verification import optimal_control_verifier
from pinn_priors.verification.ode_verifier import OdeVerifier

RELEASED = ROOT / "tests/released/solve"
OPTIMA = {
    row["problem"]: float(row["optimal_cost"])
    for row in csv.DictReader((ROOT / "examples/optima.csv").open())
}


def run_command(*arguments):
    return subprocess.run([sys.executable, "-m", "pinn_priors", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "examples").glob("*.yaml")))
def test_every_example_is_verified(name):
    problem = load_example(name)
    result = solve(problem)
    assert result.verified, result.reason
    if name in OPTIMA:
        tolerance = 1e-3 if problem.bounded else 1e-6 if name.startswith("rlc") else 1e-5
        assert result.figures["cost"] == pytest.approx(OPTIMA[name], rel=tolerance)
        assert result.figures["reference_cost"] == pytest.approx(OPTIMA[name], rel=2e-6)


SLOW_PROBLEMS = ("box_density", "epidemic", "lorenz", "sparse_thrust", "two_tanks")
PROBLEM_FILES = [
    pytest.param(file, id=file.stem, marks=[pytest.mark.slow] if file.stem in SLOW_PROBLEMS else [])
    for file in sorted((ROOT / "tests/problems").glob("*.yaml"))
]


@pytest.mark.slow
@pytest.mark.parametrize("file", PROBLEM_FILES)
def test_problems_of_other_shapes_are_verified(file):
    result = solve(file)
    assert result.verified, result.reason


def test_elements_load_no_torch(tmp_path):
    code = "import sys, pinn_priors as pp; pp.solve(sys.argv[1]).save(sys.argv[2])"
    code += "; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, ROOT / "examples/logistic.yaml", tmp_path], check=True)


def test_the_command_writes_a_control_that_works(tmp_path):
    output_directory = tmp_path / "résultats du jour"
    assert run_command("solve", ROOT / "examples/rlc.yaml", "--out", output_directory).returncode == 0
    result = json.loads((output_directory / "result.json").read_text())
    table = pd.read_csv(output_directory / "solution.csv")
    assert {"status", "reason", "method", "unknowns", "cost", "terminal_miss", "reference_cost"} <= set(
        result
    )
    assert list(table) == list(pd.read_csv(output_directory / "reference.csv")) == ["t", "q", "i", "u"]
    assert (output_directory / "solution.png").read_bytes().startswith(b"\x89PNG")

    def compute_circuit_derivative(t, y):
        return y[1], np.interp(t, table["t"], table["u"]) - 0.4 * y[1] - y[0]

    assert (
        abs(solve_ivp(compute_circuit_derivative, (0, 8), [1, 0], rtol=1e-9, atol=1e-11).y[:, -1]).max()
        < 1e-5
    )


def test_exit_status_tells_unverified_from_bad_input(tmp_path):
    file = tmp_path / "problem.yaml"
    file.write_text(json.dumps(read_example("bounded_cart", bounds={"u": [-3, 3]})))
    assert run_command("solve", file, "--out", tmp_path / "a").returncode == 1
    assert "target is unreachable" in json.loads((tmp_path / "a/result.json").read_text())["reason"]
    file.write_text(json.dumps(read_example("bounded_cart", time=[1, 1])))
    process = run_command("solve", file, "--out", tmp_path / "b")
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(("name", "coordinates"), [("hypersensitive", {}), ("heat_spike", {"x": 0.1})])
def test_a_saved_result_loads_whole(name, coordinates, tmp_path):
    result = solve(load_example(name))
    result.save(tmp_path)
    loaded = Result.load(tmp_path)
    t = np.linspace(0, 1, 7)
    assert (loaded.status, loaded.figures) == (result.status, result.figures)
    pd.testing.assert_frame_equal(loaded.table, result.table)
    np.testing.assert_equal(loaded(t, **coordinates), result(t, **coordinates))
    assert all(np.isnan(values) for values in loaded(-1.0, **coordinates).values())


@pytest.mark.parametrize("name", ["control", "initial_value", "density"])
def test_a_released_result_opens_with_the_same_values(name):
    released = json.loads((RELEASED / "values.json").read_text())
    result = Result.load(RELEASED / name)
    actual = result(released["t"], released["x"]) if name == "density" else result(released["t"])
    assert (result.verified, result.method, result.unknowns) == (True, "elements", {})
    assert list(actual) == list(released["values"][name])
    np.testing.assert_allclose(list(actual.values()), list(released["values"][name].values()), 1e-13, 1e-15)


def test_a_released_study_solution_opens_with_the_same_values():
    released = json.loads((RELEASED / "values.json").read_text())
    actual = load_solution(RELEASED / "solution.npz")(released["t"])[:, 0]
    np.testing.assert_allclose(actual, released["values"]["study"]["x"], 1e-13)


def test_coordinates_go_by_name_and_broadcast():
    result = Result.load(RELEASED / "density")
    x = np.linspace(0, 3, 4)
    t = np.c_[[0.2, 0.9]]
    np.testing.assert_allclose(result(x=x, t=t)["p"], np.exp(-t) * np.sin(x), atol=1e-5)
    np.testing.assert_equal(result(t, x=x), result(t, x))
    for invalid_coordinates in ({"t": t}, {"t": t, "y": x}):
        with pytest.raises(TypeError, match=r"result\(t=..., x=...\)"):
            result(**invalid_coordinates)


def test_both_ends_hold_exactly():
    endpoint_values = solve(load_example("pendulum"))([0, 4])
    np.testing.assert_allclose(
        [endpoint_values["theta"], endpoint_values["omega"]], [[0, np.pi], [0, 0]], atol=1e-13
    )


@pytest.mark.parametrize("name", ["rlc", "logistic", "heat_spike"])
def test_a_slightly_wrong_answer_is_caught(name):
    solution = solve(load_example(name)).solution
    solution.__dict__.pop("series", None)
    for window in solution.coefficients:
        window[-1 if name == "rlc" else ...] *= 1.002
    assert OdeVerifier(1e-3 if name == "heat_spike" else 1e-5, True)(solution).failures


def test_beating_a_local_optimum_is_said(monkeypatch):
    wells = {"dynamics": {"x": "u"}, "controls": "u", "time": [0, 1], "initial": {"x": 0}}
    problem = build_problem(**wells, terminal_cost="9*(x^2 - 1)^2 + x")

    def find_local_optimum(problem, tolerance, _deadline):
        return refine_optimum(problem, np.linspace(0, 1, 5), lambda t: np.c_[t, 1 + 0 * t], 1, tolerance)

    monkeypatch.setattr(optimal_control_verifier, "solve_optimal_control", find_local_optimum)
    result = solve(problem)
    assert result.verified
    assert "beats the reference solver" in result.reason
    assert result(1)["x"] < 0


def test_the_time_limit_ends_training_and_says_so():
    result = solve(load_example("van_der_pol"), time_limit=1e-9)
    assert not result.verified
    assert "time limit" in result.reason


@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": 0},
        {"seed": -1},
        {"state": "mpl"},
        {"device": "tpu"},
        {"method": "element"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        solve(load_example("rlc"), **options)


@pytest.mark.parametrize("name", ["rlc", "logistic"])
def test_a_problem_and_its_result_can_pass_between_processes(name):
    problem = build_problem(**read_example(name))
    result = solve(problem)
    loaded_problem, loaded_result = pickle.loads(pickle.dumps((problem, result)))
    assert loaded_problem.definition == problem.definition
    assert loaded_result(0.5) == result(0.5)
