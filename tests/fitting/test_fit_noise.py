"""Noise levels weight a fit, and its standard errors cover the truth."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import ROOT
from scipy.optimize import curve_fit
from synthetic_fits import build_fit
from typer.testing import CliRunner

import pinn_priors as pp
from pinn_priors.classical.fits.reference import build_classical_estimator
from pinn_priors.cli import app
from pinn_priors.fitting.minimum import converge_to_minimum
from pinn_priors.progress import NEVER
from pinn_priors.verification.standard_errors import compute_fit_precision

PROBLEMS = ROOT / "tests/problems/fitting"
Z_95 = 1.959964


def solve_verified(problem, **options):
    result = pp.solve(problem, **options)
    assert result.verified, result.reason
    return result


def write_shared_rate(directory, start=0):
    """Write two columns that decay at one rate. The larger is also relatively far noisier."""
    random = np.random.default_rng(0)
    t = np.linspace(0, 4, 15)
    table = pd.DataFrame({"t": t, "big_sd": 20 + 10 * t})
    table["big"] = 1000 * np.exp(-0.7 * t) + table["big_sd"] * random.normal(size=15)
    table["small"] = np.exp(-0.7 * t) + 1e-3 * random.normal(size=15)
    table.assign(t=t + start).to_csv(directory / "data.csv", index=False)
    return table


def build_shared_rate(directory, sigma, start=0, **keys):
    return pp.build_problem(
        unknowns={"k": 1, "big0": 500},
        dynamics={"big": "-k*big", "small": "-k*small"},
        time=[start, start + 4],
        initial={"big": "big0", "small": 1},
        data={"file": directory / "data.csv", "sigma": sigma},
        **keys,
    )


def fit_shared_rate(table, sigma, absolute=True):
    """Return SciPy's values, standard errors and unweighted sum of squares for the closed form."""

    def predict(t, k, big0):
        return np.r_[big0 * np.exp(-k * t), np.exp(-k * t)]

    t = table["t"].to_numpy()
    measured = np.r_[table["big"], table["small"]]
    values, covariance = curve_fit(predict, t, measured, [0.7, 1000], sigma, absolute, xtol=1e-13, ftol=1e-13)
    return values, np.diag(covariance) ** 0.5, np.sum((predict(t, *values) - measured) ** 2)


def test_each_column_has_its_own_noise_level():
    t, _, c = pd.read_csv(PROBLEMS / "mixed_units.csv").to_numpy().T
    (rate,), covariance = curve_fit(lambda t, b: np.exp(-b * t), t, c, [1])
    result = solve_verified(PROBLEMS / "mixed_units.yaml")
    assert result.unknowns["b"] == pytest.approx(rate, rel=1e-6)
    assert result.standard_errors["b"] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("bounds", "start"), [({}, 0), ({}, 1900), pytest.param({"big": [0, None]}, 1900, marks=pytest.mark.slow)]
)
def test_stated_sigma_weights_the_fit_and_leaves_the_cost_unweighted(bounds, start, tmp_path):
    table = write_shared_rate(tmp_path, start)
    values, errors, cost = fit_shared_rate(table, np.r_[table["big_sd"], np.full(15, 1e-3)])
    result = solve_verified(
        build_shared_rate(tmp_path, {"big": "big_sd", "small": 1e-3}, start, bounds=bounds)
    )
    assert list(result.unknowns.values()) == pytest.approx(values, rel=1e-4)
    assert list(result.standard_errors.values()) == pytest.approx(errors, rel=1e-3)
    assert result.figures["cost"] == pytest.approx(cost, rel=1e-3)


def test_pooled_sigma_is_plain_least_squares(tmp_path):
    values, errors, _ = fit_shared_rate(write_shared_rate(tmp_path), None, absolute=False)
    result = solve_verified(build_shared_rate(tmp_path, "pooled"))
    assert list(result.unknowns.values()) == pytest.approx(values, rel=1e-6)
    assert list(result.standard_errors.values()) == pytest.approx(errors, rel=1e-4)


@pytest.mark.parametrize(
    "route", ["elements", pytest.param("constrained", marks=pytest.mark.slow), "network", "recipe"]
)
def test_estimated_levels_let_the_precise_column_decide(route, tmp_path):
    """Unweighted, the rate is about 30 of these standard errors off."""
    table = write_shared_rate(tmp_path)
    (rate,), covariance = curve_fit(lambda t, k: np.exp(-k * t), table["t"], table["small"], [1])
    problem = build_shared_rate(tmp_path, None, bounds={"big": [0, None]} if route == "constrained" else {})
    if route == "recipe":
        recipe = {"optimizer": "lm", "steps": 60, "points": 40, "scaled": True, "weights": {"cost": 1e-2}}
        result = pp.train(problem, state={"kind": "mlp", "width": 8, "depth": 1}, recipe=recipe)
    else:
        result = solve_verified(
            problem, method="network" if route == "network" else "elements", tolerance=1e-3
        )
    assert result.unknowns["k"] == pytest.approx(rate, abs=covariance[0, 0] ** 0.5)


def test_a_sigma_far_below_the_misfits_is_remarked_on(tmp_path):
    write_shared_rate(tmp_path)
    assert "times the stated sigma" in solve_verified(build_shared_rate(tmp_path, {"big": 1})).reason


def test_the_command_prints_and_stores_what_it_read(tmp_path):
    (tmp_path / "decay.csv").write_text("Year,N (counts)\n2000,100\n2001,52\n2002,24\n2003,13\n")
    (tmp_path / "decay.yaml").write_text(
        "unknowns: {k: 1}\ndynamics: {N: -k*N}\ntime: [2000, 2003]\ninitial: {N: 100}\ndata: decay.csv\n"
    )
    output = (
        CliRunner()
        .invoke(app, ["solve", str(tmp_path / "decay.yaml"), "--out", str(tmp_path / "out")])
        .output
    )
    stored = json.loads((tmp_path / "out/result.json").read_text())
    misfits = 100 * np.exp(-stored["unknowns"]["k"] * np.arange(4)) - [100, 52, 24, 13]
    expected = np.sqrt(np.mean(misfits**2))
    assert stored["data"] == {
        "columns": {"t": "Year", "N": "N (counts)"},
        "row_count": 4,
        "rms_misfit": {"N": pytest.approx(expected)},
        "units": {"N": "counts"},
    }
    assert 'Read 4 rows from decay.csv: t from "Year", N from "N (counts)" in counts' in output
    assert f"RMS misfit of N: {expected:.4g}" in output
    assert pp.Result.load(tmp_path / "out").data.rms_misfit == stored["data"]["rms_misfit"]


def count_covered(fit, values, errors):
    return [abs(values[name] - true) <= Z_95 * errors[name] for name, true in fit.true_values.items()]


@pytest.mark.parametrize("name", ["cooling", "chain"])
@pytest.mark.slow
def test_the_95_percent_intervals_cover_the_truth(name, tmp_path):
    """In random units, with late starts. `chain` has two columns with their own units and noise levels."""
    covered = []
    for seed in range(60):
        fit = build_fit(name, seed, tmp_path, guess_decades=0)
        objective = build_classical_estimator(fit.problem, 1e-6, 0, NEVER).build_objective(NEVER)
        minimum = converge_to_minimum(objective, objective.space.guesses)
        errors = compute_fit_precision(fit.problem, objective, minimum).errors
        covered += count_covered(fit, dict(zip(errors, minimum.values, strict=True)), errors)
    assert 0.90 <= np.mean(covered) <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cooling", "chain"])
def test_the_intervals_of_solve_cover_the_truth(name, tmp_path):
    covered = []
    for seed in range(100, 180):
        fit = build_fit(name, seed, tmp_path)
        result = solve_verified(fit.problem)
        covered += count_covered(fit, result.unknowns, result.standard_errors)
    assert 0.90 <= np.mean(covered) <= 0.99
