"""Fits reach the global minimum from poor guesses, and a wrong one is never verified."""

import numpy as np
import pandas as pd
import pytest
from cases import ROOT
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit
from synthetic_fits import FAMILIES, build_fit

import pinn_priors as pp
from pinn_priors.classical.fits.reference import build_classical_estimator
from pinn_priors.fitting.magnitudes import estimate_magnitudes
from pinn_priors.fitting.minimum import converge_to_minimum
from pinn_priors.methods.elements import solver
from pinn_priors.progress import NEVER

PROBLEMS = ROOT / "tests/problems/fitting"
SLOW = pytest.mark.slow


def write_table(directory, **columns):
    pd.DataFrame(columns).to_csv(directory / "data.csv", index=False)
    return directory / "data.csv"


def add_noise(values, fraction=0.01):
    return values + fraction * values.std() * np.random.default_rng(0).normal(size=len(values))


def solve_verified(problem, **options):
    result = pp.solve(problem, **options)
    assert result.verified, result.reason
    return result


def build_oscillator(directory, guess):
    """Return a fit of the frequency 20, sampled so that 20 + 80 pi n and their negatives are aliases."""
    t = np.linspace(0, 1, 41)
    return pp.build_problem(
        unknowns={"w": guess},
        dynamics={"x": "v", "v": "-w^2*x"},
        time=[0, 1],
        initial={"x": 1, "v": 0},
        data=write_table(directory, t=t, x=add_noise(np.cos(20 * t))),
    )


def test_a_guess_on_a_plateau_is_left():
    t, temperatures = pd.read_csv(PROBLEMS / "seconds.csv").to_numpy().T
    expected, _ = curve_fit(
        lambda t, k, ambient, start: ambient + (start - ambient) * np.exp(-k * t),
        t,
        temperatures,
        [1e-3, 20, 90],
    )
    assert list(solve_verified(PROBLEMS / "seconds.yaml").unknowns.values()) == pytest.approx(
        expected, rel=1e-6
    )


def test_a_guess_nine_decades_too_small_is_left():
    assert solve_verified(PROBLEMS / "tiny_guess.yaml").unknowns["k"] == pytest.approx(0.7, rel=1e-6)


@pytest.mark.slow
def test_networks_pass_the_local_minimum_between_the_guess_and_the_wavenumber():
    x, u = pd.read_csv(PROBLEMS / "wavenumber.csv").to_numpy().T
    (expected,), _ = curve_fit(lambda x, k: np.sin(k * x), x, u, [20])
    result = solve_verified(PROBLEMS / "wavenumber.yaml")
    assert (result.method, result.unknowns["k"]) == ("network", pytest.approx(expected, rel=1e-4))


@pytest.mark.slow
def test_networks_fit_a_saturation_from_guesses_two_decades_too_small(tmp_path):
    x = np.array([1.0, 2, 3, 5, 7, 10])
    y = np.array([104.0, 151, 160, 187, 215, 221])
    expected, covariance = curve_fit(lambda x, b1, b2: b1 * (1 - np.exp(-b2 * x)), x, y, [200, 0.5])
    problem = pp.build_problem(
        unknowns={"b1": 1, "b2": 1},
        domain={"x": [0, 10]},
        fields="y",
        equations="y_x = b2*(b1 - y)",
        conditions="y = 0 at x = 0",
        data=write_table(tmp_path, x=x, y=y),
    )
    result = solve_verified(problem)
    assert list(result.unknowns.values()) == pytest.approx(expected, rel=1e-3)
    assert list(result.standard_errors.values()) == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-3)


def test_an_answer_in_a_local_minimum_is_refuted_and_gets_no_standard_errors(monkeypatch):
    monkeypatch.setattr(solver, "search_unknowns", lambda *_: np.array([1.0, 40.12, 90.3]))
    result = pp.solve(PROBLEMS / "seconds.yaml")
    assert not result.verified
    assert "the reference's 0.00168055" in result.reason
    assert result.standard_errors == {}


def test_a_fit_that_is_no_better_than_a_constant_is_not_verified(tmp_path):
    t = np.linspace(0, 1, 41)
    data = write_table(tmp_path, t=t, x=5 + np.random.default_rng(1).normal(size=41))
    keys = {"dynamics": {"x": "-k*(x - level)"}, "time": [0, 1], "initial": {"x": "x0"}, "data": data}
    result = pp.solve(pp.build_problem(unknowns={"k": 1, "x0": 1, "level": 0}, **keys))
    assert not result.verified
    assert "no better than a constant" in result.reason


@pytest.mark.parametrize(
    ("guess", "expected", "other"),
    [
        (-3, -20, "w = 20.00"),
        pytest.param(90, 20, "w = -20.00", marks=SLOW),
        pytest.param(260, 20 + 80 * np.pi, "w = 231.3", marks=SLOW),
    ],
)
def test_the_alias_nearest_to_the_guess_is_returned_and_others_are_named(guess, expected, other, tmp_path):
    result = solve_verified(build_oscillator(tmp_path, guess))
    assert result.unknowns["w"] == pytest.approx(expected, abs=0.01)
    assert other in result.reason


def test_exchanged_rates_are_named(tmp_path):
    t = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24])
    concentration = 100 / 30 * 1.5 / 1.4 * (np.exp(-0.1 * t) - np.exp(-1.5 * t))
    problem = pp.build_problem(
        unknowns={"ka": 1, "ke": 0.2, "V": 10},
        dynamics={"dose": "-ka*dose", "c": "ka*dose/V - ke*c"},
        time=[0, 24],
        initial={"dose": 100, "c": 0},
        data=write_table(tmp_path, t=t, c=concentration),
    )
    result = solve_verified(problem)
    assert result.unknowns == pytest.approx({"ka": 1.5, "ke": 0.1, "V": 30}, rel=1e-6)
    assert "as good with ka = 0.1 and ke = 1.5 and V = 2" in result.reason


def test_a_saddle_is_left_along_its_negative_curvature(tmp_path):
    """At a = b = 0 the gradient vanishes, and so does the curvature along each axis."""
    t = np.linspace(0, 1, 10)
    keys = {"dynamics": {"x": "-a*b*x"}, "time": [0, 1], "initial": {"x": 1}}
    problem = pp.build_problem(
        unknowns={"a": 0, "b": 0}, data=write_table(tmp_path, t=t, x=np.exp(-2 * t)), **keys
    )
    objective = build_classical_estimator(problem, 1e-6, 0, NEVER).build_objective(NEVER)
    minimum = converge_to_minimum(objective, np.zeros(2))
    assert minimum.is_optimal
    assert minimum.values.prod() == pytest.approx(2, rel=1e-6)


def test_the_time_of_a_switch_is_found(tmp_path):
    t = np.linspace(0, 10, 40)
    data = write_table(tmp_path, t=t, x=np.where(t > 6.3, 2 * (1 - np.exp(-1.5 * (t - 6.3))), 0))
    keys = {"dynamics": {"x": "k*(2*step(t - t0) - x)"}, "time": [0, 10], "initial": {"x": 0}, "data": data}
    result = solve_verified(pp.build_problem(unknowns={"t0": 1, "k": 1}, **keys))
    assert result.unknowns == pytest.approx({"t0": 6.3, "k": 1.5}, rel=1e-5)


@pytest.mark.slow
def test_balanced_magnitudes_follow_a_change_of_units(tmp_path):
    ratios = []
    for seed in (0, 2):
        fit = build_fit("predation", seed, tmp_path)
        ratios.append(estimate_magnitudes(fit.problem).unknowns / list(fit.true_values.values()))
    assert ratios[0] == pytest.approx(ratios[1], rel=0.1)
    assert ((ratios[0] > 0.03) & (ratios[0] < 3)).all()


@SLOW
def test_a_chaotic_system_is_fitted_from_one_of_its_states(tmp_path):
    def compute_rates(_, u):
        return 10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]

    t = np.linspace(0, 5, 200)
    x = solve_ivp(compute_rates, (0, 5), [-8, 7, 27], "DOP853", t, rtol=1e-10, atol=1e-12).y[0]
    problem = pp.build_problem(
        unknowns={"s": 1, "r": 1, "b": 1},
        dynamics={"x": "s*(y - x)", "y": "x*(r - z) - y", "z": "x*y - b*z"},
        time=[0, 5],
        initial={"x": -8, "y": 7, "z": 27},
        data=write_table(tmp_path, t=t, x=add_noise(x)),
    )
    assert solve_verified(problem).unknowns == pytest.approx({"s": 10, "r": 28, "b": 8 / 3}, rel=3e-3)


@SLOW
def test_a_wave_speed_is_found_from_a_guess_fifty_times_too_small(tmp_path):
    x, t = np.random.default_rng(1).uniform(0, 1, (2, 60))
    problem = pp.build_problem(
        unknowns={"c": 0.1},
        domain={"x": [0, 1], "t": [0, 1]},
        fields="u",
        equations="u_tt = c^2*u_xx",
        conditions=["u = sin(pi*x) at t = 0", "u_t = 0 at t = 0", "u = 0 at x = 0", "u = 0 at x = 1"],
        data=write_table(tmp_path, x=x, t=t, u=add_noise(np.sin(np.pi * x) * np.cos(5 * np.pi * t))),
    )
    assert solve_verified(problem).unknowns["c"] == pytest.approx(5, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "seed", "general"),
    [
        *((name, 1, False) for name in ("cooling", "logistic", "oscillator", "chain")),
        *(pytest.param(name, seed, False, marks=SLOW) for name in FAMILIES for seed in range(2, 8)),
        *(pytest.param(name, 0, True, marks=SLOW) for name in ("cooling", "logistic", "oscillator", "chain")),
    ],
)
def test_a_fit_is_right_in_any_units_and_from_guesses_three_decades_off(name, seed, general, tmp_path):
    fit = build_fit(name, seed, tmp_path, is_general_form=general)
    result = solve_verified(fit.problem)
    assert result.figures["cost"] == pytest.approx(fit.expected_cost, rel=2e-3)
    assert result.unknowns == pytest.approx(fit.expected_values, rel=2e-3)
