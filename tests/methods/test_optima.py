"""A verified control problem has the global optimum over its unknowns, and each control is accurate."""

import numpy as np
import pytest
from known_optima import BUILDERS, RestatedProblem, compute_oscillator_cost, minimize_on_grid
from scipy.linalg import solve as solve_linear
from scipy.optimize import lsq_linear

from pinn_priors import build_problem, solve
from pinn_priors.api import elements_method
from pinn_priors.classical.ode.trajectory_scaling import measure_path_scale
from pinn_priors.classical.optimal_control.collocation import refine_optimum
from pinn_priors.classical.optimal_control.dispatch import solve_optimal_control
from pinn_priors.classical.optimal_control.result import NoOptimum
from pinn_priors.methods.elements.basis import build_legendre_basis
from pinn_priors.methods.elements.control import MeshSearch
from pinn_priors.methods.elements.solution import Trajectory, shift_start_time
from pinn_priors.methods.elements.solver import solve_by_elements
from pinn_priors.problems.analysis.structured_forms import Ode, detect_structure
from pinn_priors.progress import NEVER
from pinn_priors.verification import optimal_control_verifier
from pinn_priors.verification.ode_verifier import OdeVerifier
from pinn_priors.verification.parameter_estimates import compute_trajectory_precision

BASES = {"state": build_legendre_basis(9), "control": build_legendre_basis(8)}
OSCILLATOR = {
    "unknowns": {"T": 1},
    "dynamics": {"x": "v", "v": "u - x"},
    "controls": "u",
    "time": [0, "T"],
    "initial": {"x": 1, "v": 0},
    "target": {"x": 1.2, "v": 0},
    "running_cost": "u^2 + 0.01",
}
SMALL_COST_FRACTION = {
    "dynamics": {"x": "u", "y": "w"},
    "controls": ["u", "w"],
    "time": [0, 1],
    "initial": {"x": 0, "y": 0},
    "target": {"x": 1000, "y": 0},
    "bounds": {"w": [-1, 1]},
    "running_cost": "u^2 + (y - sin(6*t))^2 + 0.01*w^2",
}
ONE_STATE = {"controls": "u", "time": [0, 1], "initial": {"x": 0}}
SADDLE = ONE_STATE | {"dynamics": {"x": "u^2 + 0.2"}, "running_cost": "0.1*u^2", "terminal_cost": "(x - 1)^2"}


def solve_and_verify(definition, **options):
    result = solve(build_problem(**definition), **options)
    assert result.verified, result.reason
    return result


def build_ode(definition):
    return detect_structure(build_problem(**definition))


def solve_without_verifying(definition):
    return solve_by_elements(build_ode(definition), 0, 1e-5)


def raise_no_optimum(*_):
    raise NoOptimum("no start converged")


@pytest.mark.slow
def test_the_best_horizon_is_found_a_period_from_the_guess():
    horizon = minimize_on_grid(lambda h: compute_oscillator_cost(h, 0.01), np.arange(0.5, 60, 0.05))
    result = solve_and_verify(OSCILLATOR)
    assert result.unknowns["T"] == pytest.approx(horizon, 1e-4)
    assert result.figures["cost"] == pytest.approx(0.07549907, 1e-6)
    assert "restarted from the answer" not in result.reason


@pytest.mark.slow
@pytest.mark.parametrize("guess", [0.0063, 6300])
def test_the_best_horizon_is_found_three_decades_from_the_guess(guess):
    result = solve_and_verify(OSCILLATOR | {"unknowns": {"T": guess}})
    assert result.figures["cost"] == pytest.approx(0.07549907, 1e-6)


def test_a_local_minimum_is_rejected_and_the_next_effort_replaces_it(monkeypatch):
    double_well = ONE_STATE | {"unknowns": {"k": 1}, "dynamics": {"x": "u + k"}, "target": {"x": -0.2}}
    double_well["running_cost"] = "u^2 + 5*(k^2 - 1)^2"
    local_minimum = solve_without_verifying(double_well | {"bounds": {"k": [0.5, 1.5]}})
    efforts = []

    def return_local_minimum_at_first(problem, seed, tolerance, effort, deadline, _start):
        efforts.append(effort)
        return (
            solve_by_elements(problem, seed, tolerance, deadline=deadline)
            if effort
            else shift_start_time(local_minimum, problem)
        )

    monkeypatch.setattr(elements_method, "solve_by_elements", return_local_minimum_at_first)
    expected = minimize_on_grid(lambda k: (k + 0.2) ** 2 + 5 * (k**2 - 1) ** 2, np.arange(-2, 2, 0.01))
    assert solve_and_verify(double_well).unknowns["k"] == pytest.approx(expected, 1e-3)
    assert efforts == [0, 1]


def test_of_equal_minima_the_nearest_to_the_guess_is_returned_and_the_other_is_named():
    definition = {"unknowns": {"k": -0.1}, "dynamics": {"x": "k^2"}, "time": [0, 1], "initial": {"x": 0}}
    result = solve_and_verify(definition | {"target": {"x": 4}})
    assert result.unknowns["k"] == pytest.approx(-2, 1e-5)
    assert "the cost is as low with k = 2," in result.reason


@pytest.mark.slow
@pytest.mark.parametrize(("guess", "periods"), [(9, 1), (10, 2), (21.5, 3)])
def test_of_equally_good_periods_the_nearest_is_returned(guess, periods):
    definition = OSCILLATOR | {"unknowns": {"T": guess}, "target": {"x": 1, "v": 0}, "running_cost": "u^2"}
    result = solve_and_verify(definition)
    assert result.unknowns["T"] == pytest.approx(2 * np.pi * periods, 1e-4)
    assert "the cost is as low with T = " in result.reason


@pytest.mark.slow
def test_a_cost_that_falls_with_every_further_period_is_not_verified():
    result = solve(build_problem(**OSCILLATOR | {"running_cost": "u^2"}), time_limit=1000)
    assert not result.verified
    assert "need bounds" in result.reason


@pytest.mark.slow
def test_an_unknown_that_enters_squared_escapes_the_guess_zero():
    definition = SADDLE | {
        "unknowns": {"k": 0},
        "dynamics": {"x": "k^2 + u"},
        "running_cost": "u^2 + 0.1*k^2",
    }
    assert solve_and_verify(definition).unknowns["k"] ** 2 == pytest.approx(0.9, 1e-3)


def evaluate_saddle_path(t):
    """Return the path of `SADDLE` under u = 0, which is stationary and costs 0.64."""
    return np.stack([0.2 * t, 0 * t], -1)


def test_the_solver_escapes_a_saddle_point():
    search = MeshSearch(build_ode(SADDLE), BASES, NEVER)
    candidate = search.solve_start(np.linspace(0, 1, 5), evaluate_saddle_path, 0, 0)
    assert candidate.cost == pytest.approx(0.0775, 1e-4)


def test_the_reference_escapes_a_saddle_point():
    optimum = refine_optimum(build_ode(SADDLE), np.linspace(0, 1, 5), evaluate_saddle_path, 0.64, 1e-7)
    assert optimum.cost == pytest.approx(0.0775, 1e-5)


def test_a_restart_from_the_answer_does_not_confirm_a_saddle_point(monkeypatch):
    monkeypatch.setattr(optimal_control_verifier, "solve_optimal_control", raise_no_optimum)
    saddle = Trajectory.from_path(build_ode(SADDLE), BASES, np.linspace(0, 1, 5), evaluate_saddle_path)
    verification = OdeVerifier(1e-5, True)(saddle)
    assert verification.figures["cost"] == pytest.approx(0.64)
    assert verification.failures


@pytest.fixture(scope="module")
def small_cost_control():
    """Times, and the optimal w of `SMALL_COST_FRACTION` there, by bounded least squares on cells."""
    cell_count = 200
    t = (np.arange(cell_count) + 0.5) / cell_count
    integration = (np.tri(cell_count) - np.eye(cell_count) / 2) / cell_count
    matrix = np.vstack([integration, 0.1 * np.eye(cell_count), np.full((1, cell_count), 100.0)])
    return t, lsq_linear(matrix, np.pad(np.sin(6 * t), (0, cell_count + 1)), (-1, 1), "bvls").x


@pytest.mark.parametrize("distance", [1e3, pytest.param(1e8, marks=pytest.mark.slow)])
def test_a_control_with_a_small_cost_fraction_is_optimal(distance, small_cost_control):
    t, expected = small_cost_control
    result = solve_and_verify(SMALL_COST_FRACTION | {"target": {"x": distance, "y": 0}})
    assert result(t)["w"] == pytest.approx(expected, abs=0.03)
    assert np.interp(t, result.reference["t"], result.reference["w"]) == pytest.approx(expected, abs=0.1)
    assert result.figures["control_error"] < 0.01


@pytest.mark.parametrize("has_reference", [True, False])
def test_a_wrong_control_with_a_small_cost_fraction_is_rejected(has_reference, monkeypatch):
    if not has_reference:
        monkeypatch.setattr(optimal_control_verifier, "solve_optimal_control", raise_no_optimum)

    def evaluate_suboptimal_path(t):
        return np.stack([1000 * t, t * (1 - t) / 2, 1000 + 0 * t, 0.5 - t], -1)

    suboptimal = Trajectory.from_path(
        build_ode(SMALL_COST_FRACTION), BASES, np.linspace(0, 1, 7), evaluate_suboptimal_path
    )
    (failure,) = OdeVerifier(1e-3, True)(suboptimal).failures
    assert "the error of the control w" in failure


@pytest.mark.slow
def test_a_network_is_verified_only_if_its_small_cost_control_is_accurate(small_cost_control):
    t, expected = small_cost_control
    result = solve(build_problem(**SMALL_COST_FRACTION), method="network", time_limit=40)
    assert result.verified == (np.sqrt(np.mean((result(t)["w"] - expected) ** 2)) < 0.03)


def test_both_signs_of_a_symmetric_optimum_are_verified():
    definition = ONE_STATE | {"dynamics": {"x": "u"}, "terminal_cost": "9*(x^2 - 1)^2"}
    solution = solve_without_verifying(definition)
    verifier = OdeVerifier(1e-5, True)
    for sign in (1, -1):
        mirrored = Trajectory(solution.problem, solution.bases, solution.edges, sign * solution.coefficients)
        assert verifier(mirrored).failures == []


def test_a_control_that_the_optimum_does_not_determine_is_verified():
    def evaluate_arbitrary_path(t):
        return np.stack([1000 * t, t * (1 - t), 1000 + 0 * t, 1 - 2 * t], -1)

    problem = build_ode(SMALL_COST_FRACTION | {"running_cost": "u^2"})
    answer = Trajectory.from_path(problem, BASES, np.linspace(0, 1, 7), evaluate_arbitrary_path)
    assert OdeVerifier(1e-3, True)(answer).failures == []


@pytest.fixture
def sampled_response(tmp_path):
    """The definition of x' = -x + u with 20 exact samples of the response to u = sin(3 t)."""
    t = np.linspace(0.1, 2, 20)
    x = (np.sin(3 * t) - 3 * np.cos(3 * t) + 3 * np.exp(-t)) / 10
    np.savetxt(tmp_path / "x.csv", np.c_[t, x], "%.17g", ",", header="t,x", comments="")
    return ONE_STATE | {"dynamics": {"x": "-x + u"}, "time": [0, 2], "data": tmp_path / "x.csv"}


def compute_smoothest_control(sample_times, samples, t):
    """Return the piecewise linear u on `t` with the least squared rate under which x' = -x + u fits."""
    weights = np.gradient(t) * np.clip(np.sign(np.round(sample_times[:, None] - t, 9)) + 1, 0, 2) / 2
    weights[:, 0] /= 2
    response = weights * np.exp(t - sample_times[:, None])
    differences = np.diff(np.eye(len(t)), axis=0)
    system = np.block([[differences.T @ differences, response.T], [response, np.zeros((len(samples),) * 2)]])
    return solve_linear(system, np.pad(samples, (len(t), 0)))[: len(t)]


def test_of_the_controls_that_fit_the_data_the_smoothest_is_returned(sampled_response):
    result = solve_and_verify(sampled_response)
    t = np.linspace(0, 2, 801)
    expected = compute_smoothest_control(
        *np.loadtxt(sampled_response["data"], delimiter=",", skiprows=1).T, t
    )
    assert result(t)["u"] == pytest.approx(expected, abs=2e-3)
    assert result(t[80:-80])["u"] == pytest.approx(np.sin(3 * t[80:-80]), abs=1e-2)
    assert "smoothest" in result.reason


def test_an_unknown_that_a_control_without_a_cost_can_absorb_gets_no_standard_error(tmp_path):
    (tmp_path / "x.csv").write_text("t,x\n0.25,0.3\n0.5,0.4\n0.75,0.55\n1,0.6\n")
    definition = {"unknowns": {"k": 1}, "dynamics": {"x": "u - k*x"}, "controls": ["u"], "initial": {"x": 0}}
    problem = Ode.from_problem(build_problem(**definition, time=[0, 1], data=tmp_path / "x.csv"))
    times = np.linspace(0, 1, 9)
    scale = measure_path_scale(problem, times, np.c_[times, times**0, 1 + times])
    assert compute_trajectory_precision(None, scale, NEVER).errors == {}


def test_an_oscillating_control_that_fits_the_data_is_rejected(sampled_response):
    def evaluate_oscillating_path(t):
        frequency = 10 * np.pi
        x = (np.sin(3 * t) - 3 * np.cos(3 * t) + 3 * np.exp(-t)) / 10 + 0.01 * np.sin(frequency * t)
        u = np.sin(3 * t) + 0.01 * (np.sin(frequency * t) + frequency * np.cos(frequency * t))
        return np.stack([x, u], -1)

    oscillating = Trajectory.from_path(
        build_ode(sampled_response), BASES, np.linspace(0, 2, 41), evaluate_oscillating_path
    )
    (failure,) = OdeVerifier(1e-5, True)(oscillating).failures
    assert "excess rate" in failure


def test_without_any_cost_the_smoothest_control_meets_the_target():
    cart = {"dynamics": {"x": "v", "v": "u"}, "initial": {"x": 0, "v": 0}, "target": {"x": 1, "v": 0}}
    result = solve_and_verify(ONE_STATE | cart | {"running_cost": 0})
    t = np.linspace(0, 1, 11)
    # The Euler-Lagrange equation makes u a cubic, with no slope at either end.
    assert result(t)["u"] == pytest.approx(5 - 30 * t**2 + 20 * t**3, abs=1e-3)
    assert result.figures["cost"] == 0
    assert "smoothest" in result.reason


def test_a_terminal_cost_that_many_controls_cancel_gets_a_constant_one():
    definition = ONE_STATE | {"dynamics": {"x": "-x + u"}, "running_cost": 0, "terminal_cost": "(x - 1)^2"}
    result = solve_and_verify(definition)
    assert result(np.linspace(0, 1, 11))["u"] == pytest.approx(1 / (1 - np.exp(-1)), 1e-4)
    assert "smoothest" in result.reason


def test_the_reference_of_a_study_is_the_global_optimum():
    definition = ONE_STATE | {"unknowns": {"k": 1}, "dynamics": {"x": "u + k"}, "target": {"x": -1}}
    optimum = solve_optimal_control(build_ode(definition | {"running_cost": "u^2 + 20*(k^2 - 1)^2 + 1"}))
    assert optimum.cost == pytest.approx(1, 1e-6)


def count_verified(cases):
    """Return how many of the (name, seed) `cases` are verified, asserting that each of those is correct."""
    verified_count = 0
    for name, seed in cases:
        restated = RestatedProblem(name, seed)
        result = solve(restated.build_problem())
        assert not result.verified or restated.is_correct(result), (name, seed)
        verified_count += result.verified
    return verified_count


@pytest.mark.slow
def test_restated_problems_are_solved_and_no_wrong_answer_is_verified():
    cases = [("design_constant", 3), ("free_start", 1), ("saddle", 0), ("small_cost_fraction", 5)]
    assert count_verified(cases) == len(cases)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILDERS)
def test_no_wrong_answer_is_verified_over_many_restatements(name):
    assert count_verified((name, seed) for seed in range(10)) >= 9
