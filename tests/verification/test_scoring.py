"""Scores of solutions whose errors are known in closed form."""

from types import SimpleNamespace

import numpy as np
import pytest
from cases import read_example

from pinn_priors.problems.model import Coordinate
from pinn_priors.problems.schema import define_problem
from pinn_priors.verification.error_metrics import (
    compute_band_error_history,
    compute_score,
    select_band_coordinate,
)
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.reference_selection import tabulate_reference
from pinn_priors.verification.references import initial_value
from pinn_priors.verification.surrogate import study_designs
from pinn_priors.verification.surrogate.study_references import solve_study_designs

TOLERANCE = 1e-7
DECAY = {"constants": {"k": 1}, "dynamics": {"x": "-k*x"}, "time": [0, 1], "initial": {"x": 1}}


def evaluate_formulas(table, **formulas):
    """Return `formulas` on the grid of `table`. They take coordinates and parameters by name."""

    def at(points):
        arguments = dict(zip(points, np.broadcast_arrays(*points.values()), strict=True))
        return {name: formula(**arguments) for name, formula in formulas.items()}

    return table.evaluate_solution(SimpleNamespace(at=at))


def tabulate_designs(block, **ranges):
    """Return a study's reference table of the problem `block`, with `ranges` in place of those constants."""
    constants = {name: value for name, value in block["constants"].items() if name not in ranges}
    problem = define_problem(block | {"constants": constants, "parameters": ranges})
    return solve_study_designs(problem, TOLERANCE).table


def score_formulas(table, **formulas):
    return compute_score(table, evaluate_formulas(table, **formulas), range(len(formulas)))


def evaluate_gaussian(x, variance):
    return np.exp(-(x**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


@pytest.mark.parametrize("exact", [None, "exp(-x^2/(2*(0.1 + t)))/sqrt(2*pi*(0.1 + t))"])
def test_a_density_that_is_displaced_and_loses_mass(exact):
    """With a = 1 - t/5, |a p(x - s) - p|^2 = (a^2 - 2 a exp(-s^2 / 4 v) + 1) |p|^2, and |p|^2 ~ v^-1/2."""
    definition = {"space": [-9, 9], "time": [0, 1], "diffusion": 0.5, "initial": "exp(-x^2/0.2)/sqrt(0.2*pi)"}
    table = tabulate_reference(
        define_problem({"kind": "fokker_planck", "exact": exact, **definition}), TOLERANCE
    )
    metrics, curves = score_formulas(table, p=lambda x, t: (1 - t / 5) * evaluate_gaussian(x - 0.05, 0.1 + t))
    t = np.linspace(0, 1, 6)
    mass = 1 - t / 5
    variance = 0.1 + t
    errors = np.sqrt(mass**2 - 2 * mass * np.exp(-(0.05**2) / (4 * variance)) + 1)
    assert curves["snapshot_errors"] == pytest.approx(errors, rel=1e-4)
    assert curves["masses"] == pytest.approx(mass, rel=1e-4)
    assert metrics.pop("reference_error") < 1e-5
    overall_error = np.sqrt(np.average(errors**2, weights=variance**-0.5))
    expected = {"initial_l2": errors[0], "worst_l2": errors.max(), "best_l2": errors.min(), "mass_drift": 0.2}
    assert metrics == pytest.approx(expected | {"relative_l2": overall_error}, rel=1e-4)


def test_each_design_counts_against_its_own_reference(monkeypatch):
    """x = sin(k t) passes through zero, so a factor 1 + k/100 is an error of k/100."""
    monkeypatch.setattr(study_designs, "CURVE_SAMPLE_COUNT", 5)
    wave = DECAY | {"dynamics": {"x": "k*cos(k*t)"}, "initial": {"x": 0}}
    table = tabulate_designs(wave, k=(1, 3))
    metrics, curves = score_formulas(table, x=lambda t, k: (1 + k / 100) * np.sin(k * t))
    k = table.members["k"]
    sampled = k[:5]
    assert len(set(sampled)) == 5 and 1 < sampled.min() < sampled.max() < 3
    assert curves["member_errors"] == pytest.approx(k / 100)
    actual = [metrics[name] for name in ("best_l2", "relative_l2", "worst_l2")]
    assert actual == pytest.approx([0.01, np.median(sampled) / 100, 0.03])


def test_every_design_of_a_density_is_tabulated_on_one_grid(monkeypatch):
    monkeypatch.setattr(study_designs, "CURVE_SAMPLE_COUNT", 2)
    spike = {
        "kind": "fokker_planck",
        "constants": {"D": 1},
        "space": [-10, 10],
        "time": [0, 1],
        "diffusion": "D",
        "drift": 0,
        "initial": "exp(-x^2/(0.004*D))/sqrt(0.004*pi*D)",
        "exact": "exp(-x^2/(4*D*(t + 0.001)))/sqrt(4*pi*D*(t + 0.001))",
    }
    table = tabulate_designs(spike, D=(0.5, 2))

    def evaluate_density(x, t, D):
        return np.exp(-(x**2) / (4 * D * (t + 0.001))) / np.sqrt(4 * np.pi * D * (t + 0.001))

    metrics, _ = score_formulas(table, p=evaluate_density)
    assert metrics["worst_l2"] < 2 * metrics["reference_error"] < 1e-5


def test_the_worst_error_of_the_designs_covers_every_corner(monkeypatch):
    """The error is (k - 1)(3 - a)/100, which peaks where one constant is highest and the other lowest."""
    monkeypatch.setattr(study_designs, "CURVE_SAMPLE_COUNT", 3)
    ramp = DECAY | {"constants": {"k": 1, "a": 1}, "dynamics": {"x": "a*k"}, "initial": {"x": 0}}
    table = tabulate_designs(ramp, k=(1, 3), a=(1, 2))
    metrics, curves = score_formulas(table, x=lambda t, k, a: (1 + (k - 1) * (3 - a) / 100) * a * k * t)
    assert metrics["worst_l2"] == pytest.approx(0.04)
    assert metrics["relative_l2"] == pytest.approx(np.median(curves["member_errors"][:3]))


def test_a_singular_corner_leaves_the_other_designs_their_reference(monkeypatch):
    monkeypatch.setattr(study_designs, "CURVE_SAMPLE_COUNT", 2)
    table = tabulate_designs(DECAY | {"dynamics": {"x": "-x/(1 + k - a)"}}, k=(0, 2), a=(0, 1))
    assert table.members["k"][2:].tolist() == [0, 2, 2]
    assert table.method == "Radau (none at 1 of the parameters' corners)"
    assert score_formulas(table, x=lambda t, k, a: np.exp(-t / (1 + k - a))).metrics["worst_l2"] < 1e-6


def test_designs_whose_domains_differ_are_tabulated_in_one_box(monkeypatch):
    monkeypatch.setattr(study_designs, "CURVE_SAMPLE_COUNT", 2)
    table = tabulate_designs(DECAY | {"time": [0, "k"], "dynamics": {"x": "-x"}}, k=(1, 3))
    assert table.axes["t"][[0, -1]].tolist() == [0, 2]
    assert score_formulas(table, x=lambda t, k: np.exp(-t * k / 2)).metrics["worst_l2"] < 1e-6


def test_many_parameters_have_a_bounded_number_of_corners():
    corners = study_designs.list_corners(
        SimpleNamespace(parameters=[Coordinate(f"c{index}", 0, 1) for index in range(20)])
    )
    assert len(corners) == study_designs.MAX_CORNER_COUNT
    assert set(corners.ravel()) == {0, 1}
    assert {0, 20} <= set(corners.sum(1))


def test_designs_of_a_field_with_a_lag():
    """Two sines that are a phase d apart differ by 2 sin(d/2) of their size."""
    table = tabulate_designs(read_example("fields/convection"), beta=(1, 5))
    _, curves = score_formulas(table, u=lambda x, t, beta: np.sin(x - beta * t + beta / 10))
    assert curves["member_errors"] == pytest.approx(2 * np.sin(table.members["beta"] / 20), rel=1e-3)


def test_an_evolving_field_whose_error_grows():
    table = tabulate_reference(
        define_problem(read_example("fields/convection", constants={"beta": 2})), TOLERANCE
    )
    metrics, curves = score_formulas(table, u=lambda x, t: np.sin(x - 2 * t) + (1 + t) / 10 * np.cos(3 * x))
    assert curves["snapshot_errors"] == pytest.approx((1 + table.axes["t"]) / 10, rel=1e-3)
    actual = [metrics[name] for name in ("initial_l2", "best_l2", "worst_l2", "relative_l2")]
    assert actual == pytest.approx([0.1, 0.1, 0.2, np.sqrt(7 / 3) / 10], rel=1e-3)


def test_an_offset_hides_no_error_and_the_worst_field_counts():
    """u = 300 + x is scored like x, whose RMS is 1/sqrt(3)."""
    conditions = ["u = 300 at x = 0", "w = 0 at x = 0"]
    definition = {"fields": ["u", "w"], "equations": ["u_x = 1", "w_x = 1e6"], "conditions": conditions}
    table = tabulate_reference(define_problem({"domain": {"x": [0, 1]}, **definition}), TOLERANCE)
    metrics, _ = score_formulas(table, u=lambda x: 300.1 + x, w=lambda x: 1.01e6 * x)
    assert metrics["relative_l2"] == pytest.approx(0.1 * np.sqrt(3), rel=1e-5)


def test_an_error_shows_in_its_octave_of_the_most_oscillatory_coordinate():
    table = tabulate_reference(define_problem(read_example("fields/helmholtz")), TOLERANCE)
    assert select_band_coordinate(table).name == "y"
    table = tabulate_reference(define_problem(read_example("fields/insulated_plate")), TOLERANCE)
    axis = select_band_coordinate(table)
    perturbation = evaluate_formulas(
        table, T=lambda **points: 1e-3 * np.cos(5 * np.pi * points[axis.name] / axis.length)
    )
    history = compute_band_error_history(table, {1: table.reference_values + perturbation}, [0])
    (errors,) = history["band_errors"]
    edges = history["bands"] * 2 * axis.length
    assert edges[errors.argmax()] == pytest.approx(8)
    assert np.sort(errors)[-2] < 1e-2 * errors.max()


def test_an_integration_reports_the_errors_that_the_dynamics_amplify():
    """x = sin(t) solves x' = r (x - sin(t)) + cos(t), and any error grows like exp(r t)."""
    definition = {"dynamics": {"x": "k*(x - sin(t)) + cos(t)"}, "time": [0, 3], "initial": {"x": 0}}
    stable, unstable, divergent = (
        tabulate_reference(define_problem(definition | {"constants": {"k": k}}), TOLERANCE)
        for k in (-1, 5, 12)
    )
    for table in (stable, unstable):
        assert score_formulas(table, x=lambda t: np.sin(t)).metrics["relative_l2"] < table.uncertainty
    assert stable.uncertainty < 1e-9 and 1e-5 < unstable.uncertainty < 1e-3
    assert divergent.values is None and "does not settle" in divergent.method


def test_without_a_reference_there_is_no_score(tmp_path, monkeypatch):
    monkeypatch.setattr(initial_value, "integrate_radau", lambda ode, t, _: np.full((len(t), 1), np.nan))
    tabulate_reference(define_problem(DECAY), TOLERANCE).save(tmp_path / "reference.npz")
    table = Tabulation.load(tmp_path / "reference.npz")
    assert table.method == "Radau gives values that are not finite"
    assert score_formulas(table, x=lambda t: np.exp(-t)) == ({}, {})
