"""Free horizons, constraints, signals and fits, against closed forms and published answers."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
from cases import ROOT, read_example
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit
from typer.testing import CliRunner

from pinn_priors import InputError, Result, build_problem, load_problem, solve, train
from pinn_priors.classical.optimal_control.dispatch import solve_optimal_control
from pinn_priors.classical.optimal_control.loss_minimizer import find_loss_minimizer
from pinn_priors.classical.optimal_control.result import Optimum
from pinn_priors.cli import app
from pinn_priors.methods.elements.solution import shift_start_time
from pinn_priors.problems.analysis.structured_forms import detect_structure
from pinn_priors.reporting.figures.solution import plot_solution
from pinn_priors.verification import optimal_control_verifier
from pinn_priors.verification.ode_verifier import OdeVerifier

HARD = ROOT / "tests/problems/hard"
PUBLISHED = ROOT / "tests/problems/published"
CART = {"dynamics": {"x": "v", "v": "u"}, "controls": "u", "time": [0, 1], "initial": {"x": 0, "v": 0}}


def read_rows_by_problem(path):
    return {row["problem"]: row for row in csv.DictReader(path.read_text().splitlines())}


def solve_verified(problem, **options):
    result = solve(build_problem(**problem) if isinstance(problem, dict) else problem, **options)
    assert result.verified, result.reason
    return result


def write_csv(path, **columns):
    np.savetxt(
        path, np.transpose(list(columns.values())), "%.17g", ",", header=",".join(columns), comments=""
    )
    return path


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        *((name, 1e-4) for name in ("brachistochrone", "mixed_constraint", "moving_floor")),
        pytest.param("moon_lander", 1e-4, marks=pytest.mark.slow),
        *((name, 1e-6) for name in ("target_line", "tracking")),
    ],
)
def test_an_example_reaches_its_optimum(name, tolerance):
    expected = float(read_rows_by_problem(ROOT / "examples/control/optima.csv")[name]["optimal_cost"])
    assert solve_verified(ROOT / f"examples/control/{name}.yaml").figures["cost"] == pytest.approx(
        expected, tolerance
    )


@pytest.mark.parametrize("name", ["cracking", "final_value"])
def test_an_example_finds_its_unknowns_and_their_errors(name):
    result = solve_verified(ROOT / f"examples/fitting/{name}.yaml")
    answers = [
        row
        for row in csv.DictReader((ROOT / "examples/fitting/answers.csv").open())
        if row["problem"] == name
    ]
    assert result.unknowns == pytest.approx({row["unknown"]: float(row["value"]) for row in answers}, 1e-5)
    errors = {row["unknown"]: float(row["standard_error"]) for row in answers if row["standard_error"]}
    assert result.standard_errors == pytest.approx(errors, 2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in read_rows_by_problem(PUBLISHED / "optima.csv") if name != "alp_rider"]
)
def test_a_published_problem_reaches_its_optimum(name):
    row = read_rows_by_problem(PUBLISHED / "optima.csv")[name]
    cost = solve_verified(PUBLISHED / f"{name}.yaml").figures["cost"]
    if row["tolerance"]:
        assert cost == pytest.approx(float(row["cost"]), float(row["tolerance"]))
    else:
        assert cost < float(row["cost"])


@pytest.mark.slow
def test_the_reference_solves_the_alp_rider_whose_dynamics_are_too_unstable_to_verify():
    optimum = solve_optimal_control(detect_structure(load_problem(PUBLISHED / "alp_rider.yaml")), 1e-5)
    assert optimum.cost == pytest.approx(
        float(read_rows_by_problem(PUBLISHED / "optima.csv")["alp_rider"]["cost"]), 1e-4
    )


def test_a_singular_arc_is_smooth():
    result = solve_verified(HARD / "singular_arc.yaml")
    assert result.figures["cost"] == pytest.approx(-0.04805569, 1e-5)
    assert result(np.linspace(0.2, 0.65, 500))["u"] == pytest.approx(0.22714, abs=1e-3)
    assert len(result.solution.edges) < 40


@pytest.mark.slow
def test_a_reachable_target_is_reached():
    assert solve_verified(HARD / "reachable.yaml").figures["cost"] == pytest.approx(-0.395354, 1e-4)


@pytest.mark.parametrize(
    ("changes", "cost"),
    [
        # A cubic to the waypoint, then no force.
        ({"conditions": ["x = 1 at t = 0.5"]}, 24),
        ({"conditions": ["x >= 1 at t = 1", "x <= 5 at t = 1"]}, 3),
        ({"unknowns": {"top": 1}, "bounds": {"u": ["-top", "top"]}, "target": {"x": 1, "v": 0}}
         | {"running_cost": 0, "terminal_cost": "top"}, 4),
        # A periodic x follows cos(t) at the amplitude 1/2.
        ({"unknowns": {"a": 0}, "dynamics": {"x": "u"}, "initial": {"x": "a"}, "target": {"x": "a"}}
         | {"time": [0, "2*pi"], "running_cost": "(x - cos(t))^2 + u^2"}, np.pi / 2),
        ({"unknowns": {"T": 1}, "time": [0, "T"], "target": {"x": 1, "v": 0}}
         | {"running_cost": "1 + u^2/36"}, 4 / 3),
        ({"time": [1e6, 1e6 + 1], "conditions": ["x = 1 at t = 1000000.5"]}, 24),
    ],
    ids=["waypoint", "end inequality", "least peak", "periodic", "time and energy", "late"],
)  # fmt: skip
def test_the_cost_matches_its_closed_form(changes, cost):
    assert solve_verified(CART | changes).figures["cost"] == pytest.approx(cost, 1e-4)


def test_a_signal_is_read_in_actual_time_under_a_free_horizon(tmp_path):
    speed = write_csv(tmp_path / "speed.csv", t=[0, 1, 2], r=[0, 2, 2])
    definition = {"unknowns": {"T": 1}, "dynamics": {"x": "r"}, "time": [0, "T"], "initial": {"x": 0}}
    result = solve_verified(definition | {"target": {"x": 6}, "signals": speed})
    assert result.unknowns["T"] == pytest.approx(3.5, 1e-5)
    assert result(t=[1, 3, 3.6])["x"] == pytest.approx([1, 5, np.nan], 1e-5, nan_ok=True)


def test_a_spike_in_a_dense_signal_is_not_stepped_over(tmp_path):
    t = np.linspace(0, 10, 10_001)
    r = np.sin(t) + 1e3 * (np.arange(len(t)) == 3700)
    definition = {"dynamics": {"x": "r"}, "time": [0, 10], "initial": {"x": 0}}
    result = solve_verified(definition | {"signals": write_csv(tmp_path / "r.csv", t=t, r=r)})
    assert result(10)["x"] == pytest.approx(np.trapezoid(r, t), 1e-5)


def test_a_violated_constraint_fails_verification():
    free = solve_verified(CART | {"target": {"x": 1}}).solution
    limited = detect_structure(build_problem(**CART, target={"x": 1}, conditions=["v^2 <= 2.2"]))
    assert any(
        "violation of conditions.0" in failure
        for failure in OdeVerifier(1e-3, True)(shift_start_time(free, limited)).failures
    )


def test_unknowns_that_nothing_determines_are_refused():
    with pytest.raises(InputError, match=r"unknowns has .*, which nothing determines"):
        build_problem(**read_example("fitting/final_value", target=None))


@pytest.mark.parametrize("count", [20, pytest.param(100_000, marks=pytest.mark.slow)])
def test_unknowns_that_data_confound_are_named_and_the_result_opens_without_the_file(count, tmp_path):
    t = np.linspace(0, 2, count)
    x = 3 * np.exp(-1.5 * t) + 0.01 * np.random.default_rng(0).normal(size=count)
    definition = {
        "unknowns": {"a": 1, "b": 1, "x0": 1},
        "dynamics": {"x": "-(a + b)*x"},
        "initial": {"x": "x0"},
    }
    solve_verified(definition | {"time": [0, 2], "data": write_csv(tmp_path / "x.csv", t=t, x=x)}).save(
        tmp_path / "out"
    )
    (tmp_path / "x.csv").unlink()
    result = Result.load(tmp_path / "out")
    (start, rate), covariance = curve_fit(lambda t, start, rate: start * np.exp(-rate * t), t, x)
    assert "cannot tell a and b apart" in result.reason
    assert (result.unknowns["x0"], result.unknowns["a"] + result.unknowns["b"]) == pytest.approx(
        (start, rate)
    )
    assert result.standard_errors["x0"] == pytest.approx(covariance[0, 0] ** 0.5, 1e-4)
    assert not np.isfinite(result.standard_errors["a"])
    assert "data" in [line.get_label() for line in result.plot().axes[0].lines]


@pytest.mark.slow
def test_the_docs_cart_and_fit_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("control.md", "fitting.md"))
    texts = re.findall(r"```\w+\n(.*?)```", pages, re.DOTALL)
    cart, cart_command, cooling, table, cooling_command = texts
    for name, text in (("cart.yaml", cart), ("cooling.yaml", cooling), ("cooling.csv", table)):
        (tmp_path / name).write_text(text)
    invocations = [
        CliRunner().invoke(app, command.split()[1:]) for command in (cart_command, cooling_command)
    ]
    assert [invocation.exit_code for invocation in invocations] == [0, 0]
    assert json.loads((tmp_path / "cart/result.json").read_text())["unknowns"]["T"] == pytest.approx(
        2.5, 1e-4
    )
    assert Result.load("cart").table["t"].iloc[-1] == pytest.approx(2.5, 1e-4)

    def compute_temperature(t, rate, ambient, start):
        return ambient + (start - ambient) * np.exp(-rate * t)

    values, covariance = curve_fit(
        compute_temperature, *np.loadtxt("cooling.csv", delimiter=",", skiprows=1).T, [0.1, 20, 90]
    )
    fit = Result.load("cooling")
    assert list(fit.unknowns.values()) == pytest.approx(values, 1e-5)
    assert list(fit.standard_errors.values()) == pytest.approx(np.diag(covariance) ** 0.5, 1e-3)
    assert invocations[1].output.count("standard error") == 3


def test_the_loss_minimiser_with_a_free_horizon_approaches_the_optimum_at_a_small_cost_weight():
    definition = {
        "unknowns": {"T": 2},
        "time": [0, "T"],
        "target": {"x": 1, "v": 0},
        "running_cost": "1 + u^2/36",
    }
    problem = detect_structure(build_problem(**CART | definition))
    weights = {"dynamics": 1, "initial": 1, "terminal": 1, "cost": 1e-5}
    optimum = solve_optimal_control(problem)
    minimum = find_loss_minimizer(problem, weights, optimum.path)
    assert problem.extract_unknowns(minimum.path(np.zeros(1))[0])["T"] == pytest.approx(1, 1e-3)
    assert minimum.cost == pytest.approx(1e-5 * 4 / 3, 1e-3)


@pytest.mark.slow
def test_the_loss_minimiser_of_a_fit_approaches_least_squares():
    problem = detect_structure(load_problem(ROOT / "examples/fitting/cracking.yaml"))
    minimum = find_loss_minimizer(
        problem, {"dynamics": 1, "initial": 1e3, "cost": 1e-5}, solve_optimal_control(problem).path
    )
    assert minimum.cost == pytest.approx(1e-5 * 5.236596e-3, 1e-3)


def test_a_reference_that_is_feasible_only_on_its_grid_does_not_reject_the_answer(monkeypatch):
    solution = solve_verified(CART | {"target": {"x": 1}}).solution

    def return_infeasible_optimum(*_):
        return Optimum(lambda t: solution(t) * [1, 1, 0.9], 0.81 * 3, "collocation", solution.edges)

    monkeypatch.setattr(optimal_control_verifier, "solve_optimal_control", return_infeasible_optimum)
    result = solve_verified(CART | {"target": {"x": 1}})
    assert "fails when it is integrated" in result.reason
    assert result.figures["reference_cost"] == pytest.approx(3)


@pytest.mark.slow
def test_a_stiff_fit_recovers_the_rates_of_robertsons_reactions(tmp_path):
    def compute_rates(_, y):
        a_to_b = 0.04 * y[0] - 1e4 * y[1] * y[2]
        b_to_c = 3e7 * y[1] ** 2
        return -a_to_b, a_to_b - b_to_c, b_to_c

    t = np.logspace(-2, 3, 20)
    a, _, c = solve_ivp(compute_rates, (0, 1000), [1, 0, 0], "Radau", t, rtol=1e-10, atol=1e-14).y
    dynamics = {"a": "-k1*a + k3*b*c", "b": "k1*a - k3*b*c - 3e7*b^2", "c": "3e7*b^2"}
    definition = {"unknowns": {"k1": 0.1, "k3": 3e3}, "time": [0, 1000], "initial": {"a": 1, "b": 0, "c": 0}}
    result = solve_verified(
        definition | {"dynamics": dynamics, "data": write_csv(tmp_path / "y.csv", t=t, a=a, c=c)}
    )
    assert result.unknowns == pytest.approx({"k1": 0.04, "k3": 1e4}, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "noise"), [(100_000, 1e-6), (1000, 0.05)])
def test_a_long_signal_is_tracked(count, noise, tmp_path):
    t = np.linspace(0, 10, count)
    r = np.sin(t) + noise * np.random.default_rng(0).normal(size=count)
    definition = {"dynamics": {"x": "u"}, "controls": "u", "time": [0, 10], "initial": {"x": 0}}
    result = solve_verified(
        definition
        | {"running_cost": "(x - r)^2 + 0.1*u^2", "signals": write_csv(tmp_path / "r.csv", t=t, r=r)}
    )
    # Away from the ends, x - 0.1 x'' = r.
    assert result(5)["x"] == pytest.approx(np.sin(5) / 1.1, abs=1e-4 + noise / 2)


def test_a_studys_metrics_are_in_the_users_time_and_count_end_conditions():
    definition = {"unknowns": {"T": 3}, "time": [0, "T"], "target": {"v": 0}, "running_cost": "1 + u^2/36"}
    problem = build_problem(**CART | definition, conditions=["x + v = 1 at t = T"])
    run = train(problem, recipe={"method": "elements"})
    assert (run.unknowns["T"], run.figures["energy"], run.figures["smoothness"]) == pytest.approx(
        (1, 12, 144), 1e-4
    )
    assert run.figures["relative_miss"] < 1e-4


def test_a_field_is_drawn_over_its_sensors_readings():
    problem = load_problem(ROOT / "examples/fitting/diffusivity.yaml")
    x, t = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, 15)] * 2))
    table = pd.DataFrame({"x": x, "t": t, "u": x + t})
    (panel,) = (
        axes for axes in plot_solution(problem, table, table, "").axes if "measured" in axes.get_ylabel()
    )
    readings, *curves = panel.lines
    assert sorted(readings.get_ydata()) == sorted(problem.data[0].measured_values)
    assert [curve.get_ydata()[0] for curve in curves] == pytest.approx([0.2, 0.5, 0.7])
