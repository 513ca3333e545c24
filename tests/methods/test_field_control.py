"""Controls of fields, against optima that are known in closed form."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from formulas import Formulas
from scipy.integrate import quad

import pinn_priors as pp
from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fields.forward_solve import solve_forward
from pinn_priors.classical.fields.optimum import field_minimiser, field_optimum
from pinn_priors.classical.fields.state_equations import extract_state_problem
from pinn_priors.metrics.pde_control import compute_field_control_metrics
from pinn_priors.problems.schema import load_problem
from pinn_priors.progress import NEVER
from pinn_priors.verification.pde_control_verifier import FieldControlVerifier

EXAMPLES = Path(__file__).parents[2] / "examples/control"
TEST_PROBLEMS = Path(__file__).parents[1] / "problems/control"
x, y, t = sympy.symbols("x y t")


def compute_rod_field_cost():
    """Each sine mode is a scalar system, whose least energy is its target squared over its Gramian."""
    rates = 0.1 * np.pi**2 * np.array([1, 9])
    return (np.array([1, 0.25]) * rates / (1 - np.exp(-2 * rates))).sum()


def compute_cubic_cost():
    def compute_integrand(x):
        s = np.sin(np.pi * x)
        tracking_error = 0.01 * ((np.pi**4 - 6 * np.pi**2) * s + 12 * np.pi**2 * s**3 + 3 * s**5)
        return tracking_error**2 + 0.01 * (np.pi**2 * s + s**3) ** 2

    return quad(compute_integrand, 0, 1)[0]


def compute_capped_cost():
    def compute_integrand(x):
        source = min(0.3, 2 * x * (1 - x))
        return source**2 - 4 * x * (1 - x) * source

    return quad(compute_integrand, 0, 1, points=0.5 + np.sqrt(0.1) * np.array([-1, 1]))[0]


OPTIMA = {
    EXAMPLES / "rod_field.yaml": compute_rod_field_cost(),
    EXAMPLES / "poisson_source.yaml": 0.01 / 8 / (1 + 0.04 * np.pi**4),
    EXAMPLES / "rod_end.yaml": pd.read_csv(EXAMPLES / "optima.csv", index_col=0)["optimal_cost"]["rod_end"],
    TEST_PROBLEMS / "initial_state.yaml": 0.05 / (np.exp(-0.2 * np.pi**2) + 0.1),
    TEST_PROBLEMS / "string.yaml": np.pi**2 / 2,
    TEST_PROBLEMS / "cubic.yaml": compute_cubic_cost(),
    TEST_PROBLEMS / "capped.yaml": compute_capped_cost(),
}


@pytest.mark.parametrize("path", OPTIMA, ids=lambda path: path.stem)
def test_the_optimum_is_within_its_stated_error(path):
    optimum = field_optimum(load_problem(path), 1e-4)
    assert optimum.uncertainty < 1e-4
    assert optimum.cost == pytest.approx(OPTIMA[path], rel=optimum.uncertainty + 1e-7)


def test_targets_do_not_go_into_the_true_equations():
    states, constraints = extract_state_problem(load_problem(TEST_PROBLEMS / "string.yaml"))
    assert [condition.key for condition in constraints] == [("conditions", 4), ("conditions", 5)]
    assert len(states.conditions) == 5


def test_a_target_out_of_reach_has_no_optimum(tmp_path):
    text = (
        (TEST_PROBLEMS / "capped.yaml")
        .read_text()
        .replace("u = 0 at x = 1", "u = 0 at x = 1, u = 1 at x = 0.5")
    )
    (tmp_path / "far.yaml").write_text(text)
    with pytest.raises(NoReference):
        field_optimum(load_problem(tmp_path / "far.yaml"), 1e-4)


def test_the_true_cost_of_a_control():
    problem = load_problem(EXAMPLES / "rod_end.yaml")
    k = np.pi * np.arange(1, 2000)
    squares = 2 * (((1 - np.exp(-(k**2))) / k**2) ** 2).sum()
    response = solve_forward(problem, Formulas(problem, q=sympy.S.One).build_derivative, 1e-4)
    assert response.cost == pytest.approx(squares + 0.1, rel=1e-5)


def test_the_verifier_accepts_only_the_optimum_with_its_true_states():
    problem = load_problem(EXAMPLES / "poisson_source.yaml")
    verifier = FieldControlVerifier(problem, 1e-3, NEVER)
    mode = sympy.sin(np.pi * x) * sympy.sin(np.pi * y)
    source = mode / (1 + 0.04 * np.pi**4)

    def get_failures(state, control):
        return " ".join(
            verifier(Formulas(problem, u=state * source / (2 * np.pi**2), f=control * source)).failures
        )

    assert not get_failures(1, 1)
    assert "cost's distance" in get_failures(0.9, 0.9) and "gap" not in get_failures(0.9, 0.9)
    assert "gap" in get_failures(1.01, 1) and "cost" not in get_failures(1.01, 1)


def test_the_verifier_detects_a_violated_bound():
    problem = load_problem(TEST_PROBLEMS / "capped.yaml")
    free = Formulas(problem, f=2 * x * (1 - x), u=(x**4 - 2 * x**3 + x) / 6)
    report = FieldControlVerifier(problem, 1e-3, NEVER)(free)
    assert report.figures["bound_violation"] == pytest.approx(0.2 / 0.5, rel=1e-3)
    assert "bound violation" in report.failures[0]


def test_the_least_loss_of_one_mode():
    """With u = a sin sin and f = b sin sin, and exact boundary conditions, it is least squares in a and b."""
    problem = load_problem(EXAMPLES / "poisson_source.yaml")
    k = 2 * np.pi**2
    rows = np.array([[-k, 1], [np.sqrt(0.5), 0], [0, np.sqrt(0.005)]])
    expected_loss = np.linalg.lstsq(rows, [0, np.sqrt(0.5) / k, 0])[1][0] / 4
    minimum = field_minimiser(problem, {"dynamics": 1, "boundary": 1e7, "cost": 1}, False, 1e-6)
    assert minimum.cost == pytest.approx(expected_loss, rel=1e-5)


def test_the_metrics_of_a_control_in_closed_form():
    """The source sin(pi x) drives that mode alone, and the claimed state ends at zero."""
    problem = load_problem(EXAMPLES / "rod_field.yaml")
    rate = 0.1 * np.pi**2
    metrics = compute_field_control_metrics(
        problem, Formulas(problem, y=x * (1 - t), f=sympy.sin(np.pi * x)).build_derivative
    )
    shortfall = 1 - (1 - np.exp(-rate)) / rate
    expected = {"energy": 0.5, "cost": 0.5, "smoothness": np.pi**2 / 2, "rms_frequency": 0.5}
    expected |= {"terminal_error": 0.625**0.5, "terminal_miss": (shortfall**2 / 2 + 0.125) ** 0.5}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_a_trained_control_is_measured_by_the_optimum_and_the_minimiser():
    network = {"kind": "mlp", "width": 8, "depth": 2}
    recipe = {"optimizer": "lm", "steps": 60, "points": 100, "boundary_points": 2}
    run = pp.train(TEST_PROBLEMS / "cubic.yaml", state=network, control=network, recipe=recipe)
    assert run.figures["cost_error"] == pytest.approx(
        abs(run.figures["cost"] / compute_cubic_cost() - 1), abs=1e-6
    )
    assert run.figures["loss_ratio"] == pytest.approx(1, abs=0.05)
    assert list(run.table) == ["x", "u", "f"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", [*list(OPTIMA)[:4], TEST_PROBLEMS / "cubic.yaml"], ids=lambda path: path.stem
)
def test_solve_reaches_the_optimum(path):
    result = pp.solve(path)
    assert result.verified, result.reason
    assert result.figures["cost"] == pytest.approx(OPTIMA[path], rel=1e-3)
