"""Saddles, local minima and undetermined controls of fields, against independent answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from formulas import Formulas
from scipy.optimize import minimize_scalar

import pinn_priors as pp
from pinn_priors.classical.fields import optimum as optimum_module
from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fields.local_search import LocalSearch
from pinn_priors.classical.fields.optimum import field_minimiser, field_optimum
from pinn_priors.methods.network.outer_iterations import generate_rounds
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.schema import load_problem
from pinn_priors.progress import NEVER, Deadline
from pinn_priors.verification.pde_control_verifier import FieldControlVerifier

PROBLEMS = Path(__file__).parents[1] / "problems/control"
ROD_END = Path(__file__).parents[2] / "examples/control/rod_end.yaml"
JOULE_COST = 0.0775
"""With E the integral of I^2, the cost is (E - 0.8)^2 + 0.1 E, which is least at E = 0.75."""
TIMES = np.array([0, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 1])
POSITIONS = np.linspace(0, 1, 401)
x, t = sympy.symbols("x t")


def compute_rod_end_flux(times, mode_count=800):
    """Return the optimal q of rod_end at `times`, from the Gramian of its cosine modes.

    Mode k obeys a' = -(k pi)^2 a + b q, where b is its value at x = 1. The optimal q is a sum of the modes'
    impulse responses, weighted by their misses at the final time.
    """
    index = np.arange(mode_count)
    rates = (np.pi * index) ** 2
    input_coefficients = np.where(index, np.sqrt(2) * (-1.0) ** index, 1)
    sums = np.add.outer(rates, rates)
    gramian = np.outer(input_coefficients, input_coefficients) * np.divide(
        -np.expm1(-sums), sums, np.ones_like(sums), where=sums > 0
    )
    weights = np.linalg.solve(gramian + 0.1 * np.eye(mode_count), 1.0 * (index == 0))
    return np.exp(-np.outer(1 - times, rates)) @ (input_coefficients * weights)


def compute_smoothest_source(positions, values):
    """Return the f of least slope on POSITIONS with which -u_xx = f between zeros interpolates `values`."""
    weights = np.r_[0.5, np.ones(len(POSITIONS) - 2), 0.5] * POSITIONS[1]
    green = np.minimum.outer(positions, POSITIONS) * (1 - np.maximum.outer(positions, POSITIONS)) * weights
    differences = np.diff(np.eye(len(POSITIONS)), axis=0)
    matrix = np.block([[differences.T @ differences, green.T], [green, np.zeros((len(values),) * 2)]])
    return np.linalg.solve(matrix, np.r_[np.zeros(len(POSITIONS)), values])[: len(POSITIONS)]


def write_problem(directory, text):
    (directory / "problem.yaml").write_text(text)
    return load_problem(directory / "problem.yaml")


def write_source_problem(directory, positions, values):
    """Return source_as_control with other data."""
    pd.DataFrame({"x": positions, "T": values}).to_csv(directory / "source_as_control.csv", index=False)
    return write_problem(directory, (PROBLEMS / "source_as_control.yaml").read_text())


def write_design_problem(directory, guess, best=1.0, unit=1.0):
    """Return a problem whose cost is least, at `unit`/2, for k = `best`. Local minima are 8 times apart."""
    return write_problem(
        directory,
        f"""
        unknowns: {{k: {guess:.17f}}}
        bounds: {{k: [0, null]}}
        constants: {{best: {best:.17f}, unit: {unit:.17f}}}
        domain: {{x: [0, 1]}}
        fields: [u]
        equations: [-u_xx = 8*unit*(1 + log(k/best)^2/20 - cos(3*log(k/best))/2)]
        conditions: [u = 0 at x = 0, u = 0 at x = 1]
        costs: [u at x = 0.5]
        """,
    )


def verify_formulas(verifier, **formulas):
    return verifier(
        Formulas(verifier.problem, **{name: sympy.S(formula) for name, formula in formulas.items()})
    )


@pytest.fixture
def single_start(monkeypatch):
    monkeypatch.setattr(optimum_module, "generate_starts", lambda scales: [], raising=False)


def test_the_reference_leaves_a_saddle_without_further_starts(single_start):
    assert field_optimum(load_problem(PROBLEMS / "joule.yaml"), 1e-4).cost == pytest.approx(
        JOULE_COST, rel=1e-6
    )


def test_the_loss_minimiser_leaves_a_saddle_without_further_starts(single_start):
    weights = {"dynamics": 1e4, "initial": 1e4, "boundary": 1e4, "cost": 1}
    minimiser = field_minimiser(load_problem(PROBLEMS / "joule.yaml"), weights, False, 1e-4)
    assert minimiser.cost == pytest.approx(JOULE_COST, rel=1e-4)


def test_the_reference_leaves_a_local_minimum_of_the_control(tmp_path):
    """The source f^3 has no slope and no curvature at zero, where the cost of f makes a strict minimum."""
    problem = write_problem(
        tmp_path,
        """
        domain: {x: [0, 1], t: [0, 1]}
        fields: [y]
        controls: {f: [x]}
        equations: [y_t = f^3]
        conditions: [y = 0 at t = 0]
        costs: [(y - 1)^2 at t = 1, 0.1*f^2]
        """,
    )
    expected = minimize_scalar(lambda f: (f**3 - 1) ** 2 + 0.1 * f**2, bounds=(0.5, 1.5))
    assert field_optimum(problem, 1e-4).cost == pytest.approx(expected.fun, rel=1e-4)


def test_a_search_that_skips_starts_gives_no_reference(tmp_path, monkeypatch, single_start):
    """The time runs out after the guess, which lies in a local minimum, has been screened."""
    screen = LocalSearch.screen_start

    def screen_and_expire(search):
        estimate = screen(search)
        monkeypatch.setattr(Deadline, "should_continue", lambda *_: False)
        return estimate

    monkeypatch.setattr(LocalSearch, "screen_start", screen_and_expire)
    with pytest.raises(NoReference, match="time limit was reached"):
        field_optimum(write_design_problem(tmp_path, 60), 1e-4)


def test_the_verifier_accepts_every_optimum_of_joule_and_not_its_saddle(single_start):
    verifier = FieldControlVerifier(load_problem(PROBLEMS / "joule.yaml"), 1e-3, NEVER)
    amplitude = 0.75**0.5
    assert verifier.optimum.cost == pytest.approx(JOULE_COST, rel=1e-6)
    assert "cost's distance" in " ".join(verify_formulas(verifier, y=0.2 * t, I=0).failures)
    for current in (amplitude, -amplitude, amplitude * sympy.tanh(1e9 * (t - 0.3))):
        assert not verify_formulas(verifier, y=0.95 * t, I=current).failures
    ramp = verify_formulas(verifier, y=0.2 * t + 0.75 * t**3, I=1.5 * t)
    assert not ramp.failures
    assert "not unique" in ramp.remarks[0]


def test_the_verifier_checks_a_control_with_a_negligible_share_of_the_cost():
    verifier = FieldControlVerifier(load_problem(PROBLEMS / "two_rods.yaml"), 1e-3, NEVER)
    source = np.pi**2 / (1 + 0.01 * np.pi**4) * sympy.sin(np.pi * x)
    state = source / np.pi**2
    # The ripple hardly shows in the state, and not at all in the cost.
    ripple = 0.5 * sympy.sin(20 * np.pi * x)
    optimal = verify_formulas(verifier, u=1e4 * state, f=1e4 * source, v=state, w=source)
    wrong = verify_formulas(verifier, u=1e4 * state, f=1e4 * source, v=state, w=source + ripple)
    assert not optimal.failures
    assert optimal.figures["control_error"] < 1e-6
    assert wrong.figures["control_error"] == pytest.approx(0.1, rel=0.01)
    assert ["control w" in fault for fault in wrong.failures] == [True]


def test_the_verifier_checks_the_ends_of_a_control():
    verifier = FieldControlVerifier(load_problem(PROBLEMS / "initial_state.yaml"), 1e-3, NEVER)
    decay = np.exp(-0.1 * np.pi**2)
    start = decay / (decay**2 + 0.1) * sympy.sin(np.pi * x)
    state = start * sympy.exp(-0.1 * np.pi**2 * t)
    report = verify_formulas(verifier, y=state, g=start + 300 * x * sympy.exp(-200 * x) ** 3)
    assert report.figures["cost_error"] < 1e-3
    assert any("control g" in fault for fault in report.failures)


def test_the_reference_flux_of_rod_end_matches_the_cosine_modes():
    optimum = field_optimum(load_problem(ROD_END), 1e-4)
    flux = optimum.reference.at({"x": np.ones(1), "t": TIMES})["q"]
    expected = compute_rod_end_flux(TIMES)
    assert flux[:-1] == pytest.approx(expected[:-1], abs=0.005)
    # At the final time the flux has a cusp, which is 1e-4 wide.
    assert flux[-1] == pytest.approx(expected[-1], abs=0.02)


@pytest.mark.slow
def test_solve_gets_the_flux_of_rod_end_right_at_both_ends(tmp_path):
    pp.solve(ROD_END).save(tmp_path / "result")
    result = pp.Result.load(tmp_path / "result")
    assert result.verified, result.reason
    assert result(x=1, t=TIMES)["q"] == pytest.approx(compute_rod_end_flux(TIMES), abs=0.025)


def test_the_reference_is_the_smoothest_control_that_fits(tmp_path):
    positions = np.array([0.2, 0.45, 0.6, 0.9])
    values = np.array([1, 0.5, 1.5, 0.2])
    optimum = field_optimum(write_source_problem(tmp_path, positions, values), 1e-4)
    expected = compute_smoothest_source(positions, values)
    assert optimum.reference.at({"x": POSITIONS})["f"] == pytest.approx(
        expected, abs=2e-3 * abs(expected).max()
    )


def test_the_verifier_rejects_a_rougher_control_that_fits_and_states_the_rule(tmp_path):
    verifier = FieldControlVerifier(write_source_problem(tmp_path, [0.5], [1]), 1e-3, NEVER)
    constant = verify_formulas(verifier, T=4 * x * (1 - x), f=8)
    sine = verify_formulas(verifier, T=sympy.sin(np.pi * x), f=np.pi**2 * sympy.sin(np.pi * x))
    assert not constant.failures
    assert "fit the data equally well the smoothest" in constant.remarks[0]
    assert any("control f" in fault for fault in sine.failures)


def test_without_a_cost_the_reference_is_the_smoothest_control():
    optimum = field_optimum(load_problem(PROBLEMS / "no_cost.yaml"), 1e-4)
    expected = compute_smoothest_source(np.array([0.25, 0.75]), [1, 0])
    assert optimum.cost == 0
    assert optimum.uncertainty < 1e-4
    assert optimum.reference.at({"x": POSITIONS})["f"] == pytest.approx(expected, abs=0.02)


def test_a_run_without_a_cost_is_measured():
    network = {"kind": "mlp", "width": 6, "depth": 1}
    recipe = {"optimizer": "lm", "steps": 5, "points": 30, "boundary_points": 4}
    run = pp.train(PROBLEMS / "no_cost.yaml", state=network, control=network, recipe=recipe)
    assert run.figures["cost"] == 0
    assert np.isfinite(run.figures["relative_l2"])


@pytest.mark.slow
def test_without_a_cost_the_network_finds_the_smoothest_control():
    expected = compute_smoothest_source(np.array([0.25, 0.75]), [1, 0])
    request = TrainingRequest({}, 0, torch.device("cpu"))
    windows = generate_rounds(load_problem(PROBLEMS / "no_cost.yaml"), request)
    window = next(window for window in windows if window.misfit < 1e-3)
    assert window.build_fields().at({"x": POSITIONS})["f"] == pytest.approx(expected, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.003])
def test_solve_returns_the_smoothest_source(tmp_path, noise):
    table = pd.read_csv(PROBLEMS / "source_as_control.csv")
    values = table["T"].to_numpy() + noise * np.random.default_rng(0).normal(size=len(table))
    result = pp.solve(write_source_problem(tmp_path, table["x"], values))
    expected = compute_smoothest_source(table["x"].to_numpy(), values)
    assert result.verified, result.reason
    assert "smoothest" in result.reason
    assert result(x=POSITIONS)["f"] == pytest.approx(expected, abs=(0.04 if noise else 0.02) * expected.max())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_solve_leaves_the_saddle_of_joule(seed):
    result = pp.solve(PROBLEMS / "joule.yaml", seed=seed)
    assert result.verified, result.reason
    assert result.figures["cost"] == pytest.approx(JOULE_COST, rel=1e-3)


@pytest.mark.slow
def test_solve_optimizes_a_control_with_a_negligible_share_of_the_cost():
    result = pp.solve(PROBLEMS / "two_rods.yaml")
    expected = np.pi**2 / (1 + 0.01 * np.pi**4) * np.sin(np.pi * POSITIONS)
    assert result.verified, result.reason
    assert result(x=POSITIONS)["w"] == pytest.approx(expected, abs=0.03 * expected.max())


@pytest.mark.slow
def test_the_reference_finds_the_best_horizon_a_period_from_the_guess():
    """The expected cost is the oscillator's Gramian formula, minimized over T."""
    optimum = field_optimum(load_problem(PROBLEMS / "string_horizon.yaml"), 1e-4)
    assert optimum.cost == pytest.approx(0.07549907, rel=1e-4)


def draw_units(generator):
    """Return the constants block of random units of length, time, state and control, and a random start."""
    length, duration, state, control = 10 ** generator.uniform(-2, 3, 4)
    start = duration * generator.uniform(0, 100)
    values = {"L": length, "D": duration, "Y": state, "U": control, "t0": start}
    return "constants: {" + ", ".join(f"{name}: {value:.17f}" for name, value in values.items()) + "}"


def draw_joule(directory, generator):
    """Return joule in random units, and its least cost."""
    text = f"""
        {draw_units(generator)}
        domain: {{x: [0, L], t: [t0, t0 + D]}}
        fields: [y]
        controls: {{I: [t]}}
        equations: [D*y_t = L^2*y_xx + Y*(I/U)^2 + 0.2*Y]
        conditions: [y = 0 at t = t0, y_x = 0 at x = 0, y_x = 0 at x = L]
        costs: [(y/Y - 1)^2/L at t = t0 + D, 0.1*(I/U)^2/(L*D)]
        """
    return write_problem(directory, text), JOULE_COST


def draw_rod_end(directory, generator):
    """Return rod_end in random units, and its least cost by the Gramian of 800 cosine modes."""
    text = f"""
        {draw_units(generator)}
        domain: {{x: [0, L], t: [t0, t0 + D]}}
        fields: [y]
        controls: {{q: [t]}}
        equations: [D*y_t = L^2*y_xx]
        conditions: [y = 0 at t = t0, y_x = 0 at x = 0, L*y_x = Y*q/U at x = L]
        costs: [(y/Y - 1)^2/L at t = t0 + D, 0.1*(q/U)^2/D at x = L]
        """
    return write_problem(directory, text), 0.10024044


def draw_design(directory, generator):
    """Return the design problem in random units with a guess up to three decades off, and its least cost."""
    best, unit, factor = 10 ** generator.uniform(-3, 3, 3)
    return write_design_problem(directory, factor * best, best, unit), unit / 2


def draw_horizon(directory, generator):
    """Return a free horizon in random units with a guess up to three decades off, and its least cost.

    One mode decays at the rate 1 / D, so reaching 1 after s D takes the energy 2 / (1 - exp(-2 s)).
    """
    units = draw_units(generator)
    text = f"""
        {units}
        unknowns: {{T: D*{10 ** generator.uniform(-3, 3):.17f}}}
        domain: {{x: [0, pi*L], t: [t0, t0 + T]}}
        fields: [y]
        controls: {{u: [t]}}
        equations: [D*y_t = L^2*y_xx + Y*u/U*sin(x/L)]
        conditions: [y = 0 at t = t0, y = 0 at x = 0, y = 0 at x = pi*L, y = Y*sin(x/L) at t = t0 + T]
        costs: [((u/U)^2 + 1)/(pi*L*D)]
        """
    expected = minimize_scalar(lambda s: s + 2 / (1 - np.exp(-2 * s)), bounds=(0.1, 5))
    return write_problem(directory, text), expected.fun


def build_cases(seeds, *draws, marks=()):
    return [
        pytest.param(draw, seed, marks=marks, id=f"{draw.__name__}-{seed}")
        for draw in draws
        for seed in seeds
    ]


@pytest.mark.parametrize(
    ("draw", "seed"),
    [
        *build_cases([0], draw_joule, draw_rod_end, draw_design),
        *build_cases(
            range(1, 6), draw_joule, draw_rod_end, draw_design, draw_horizon, marks=pytest.mark.slow
        ),
    ],
)
@pytest.mark.slow
def test_the_reference_is_right_in_any_units_and_from_any_guess(tmp_path, draw, seed):
    problem, expected = draw(tmp_path, np.random.default_rng(seed))
    optimum = field_optimum(problem, 1e-4)
    assert optimum.uncertainty < 1e-4
    assert optimum.cost == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "seed"), build_cases([1, 2], draw_joule, draw_rod_end, draw_design, draw_horizon)
)
def test_solve_verifies_no_wrong_optimum(tmp_path, draw, seed):
    problem, expected = draw(tmp_path, np.random.default_rng(seed))
    result = pp.solve(problem, time_limit=150)
    if not result.verified:
        pytest.xfail(result.reason)
    assert result.figures["cost"] == pytest.approx(expected, rel=1e-3)
