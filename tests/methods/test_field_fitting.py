"""Unknowns, data and signals in the objective, and the classical fit that verifies them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from scipy.optimize import curve_fit

import pinn_priors as pp
from pinn_priors.classical.fields.fitting import field_fit
from pinn_priors.classical.fields.optimum import field_optimum
from pinn_priors.classical.fits.galerkin import build_galerkin_estimator
from pinn_priors.fitting.minimum import converge_to_minimum
from pinn_priors.problems.model import Problem, Unknown
from pinn_priors.problems.schema import load_problem
from pinn_priors.progress import NEVER
from pinn_priors.study.config.arguments import read_arguments
from pinn_priors.training.loop import create_initial_state, train
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.loss.unknowns import build_unknown_formula
from pinn_priors.training.settings import Network, Recipe, Settings
from pinn_priors.verification.standard_errors import compute_fit_precision

EXAMPLES = Path(__file__).parents[2] / "examples"
DECAY = "unknowns: {k: 1, x0: 1}\ndynamics: {x: -k*x}\ntime: [0, 2]\ninitial: {x: x0}\ndata: decay.csv\n"


class DecayFit(NamedTuple):
    problem: Problem
    table: pd.DataFrame
    values: np.ndarray
    standard_errors: np.ndarray


def write_decay_fit(directory, row_count, text=DECAY):
    """Write noisy data and the problem `text` to `directory`, and fit the closed form to the data."""
    random = np.random.default_rng(0)
    t = random.uniform(0, 2, row_count)
    table = pd.DataFrame({"t": t, "x": 3 * np.exp(-0.7 * t) + random.normal(0, 0.02, row_count)})
    table.to_csv(directory / "decay.csv", index=False)
    (directory / "decay.yaml").write_text(text)
    values, covariance = curve_fit(lambda t, k, x0: x0 * np.exp(-k * t), t, table["x"], [0.7, 3])
    return DecayFit(load_problem(directory / "decay.yaml"), table, values, np.sqrt(np.diag(covariance)))


def build_small_objective(problem, **recipe):
    network = Network(
        "mlp",
        {"width": 4, "depth": 1, "scaling": "raw", "initialization": "torch"},
    )
    weights = {"dynamics": 1, "initial": 2, "terminal": 3, "boundary": 1, "bounds": 4, "cost": 0.5}
    point_counts = {"points": 36, "initial_points": 5, "boundary_points": 6, "shortcut": False}
    return Objective(
        Settings(
            problem, {"state": network, "control": network}, Recipe(weights=weights, **point_counts, **recipe)
        )
    )


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf), (-np.inf, 5), (0, 1e6), (-3, 2.5)])
def test_an_unknown_starts_at_its_guess_and_stays_in_its_range(bounds):
    formula = build_unknown_formula(Unknown("k", 2, *bounds), 2, 0.3, lambda _, value: sympy.Float(value))
    assert [float(expression.subs("k", 0)) for expression in (formula, formula.diff("k"))] == pytest.approx(
        [2, 0.3]
    )
    values = sympy.lambdify("k", formula)(np.linspace(-1e3, 1e3, 10_001))
    assert bounds[0] <= values.min() and values.max() <= bounds[1]


@pytest.mark.parametrize(
    "name",
    [
        "fitting/diffusivity",
        "fitting/cracking",
        "fitting/final_value",
        "control/moon_lander",
        "control/tracking",
    ],
)
def test_the_jacobian_includes_the_unknowns(name):
    objective = build_small_objective(load_problem(EXAMPLES / f"{name}.yaml"), scaled=True)
    batch = objective.draw_batch(0)
    weights = objective.get_flat_weights() + 0.1

    def compute_residuals(weights):
        objective.set_weights(weights)
        return objective.compute_residuals(batch)[0].detach()

    steps = 1e-6 * torch.eye(len(weights), dtype=torch.float64)[-3:]
    differences = [compute_residuals(weights + step) - compute_residuals(weights - step) for step in steps]
    columns = torch.stack(differences, 1) / 2e-6
    jacobian = Jacobian(objective)(batch, len(compute_residuals(weights)))[:, -3:]
    assert torch.allclose(jacobian, columns, atol=1e-7) and jacobian.abs().sum(0).all()


def test_every_row_of_a_long_table_counts(tmp_path):
    problem, table, *_ = write_decay_fit(tmp_path, 100_000)
    objective = build_small_objective(problem)
    batch = objective.draw_batch(0)
    residuals, _, terms = objective.compute_residuals(batch)
    squares = ((objective.fields.at({"t": table["t"].to_numpy()})["x"] - table["x"]) ** 2).sum()
    assert terms[-1].item() == pytest.approx(0.5 * squares)
    assert objective.compute_terms(batch)[-1].item() == pytest.approx(0.5 * squares)
    assert len(residuals) < 3000


def test_gauss_points_integrate_a_signal_exactly():
    objective = build_small_objective(load_problem(EXAMPLES / "control/tracking.yaml"), sampling="gauss")
    sample = objective.sampler.draw_samples(np.random.default_rng(0), None)["interior"]
    t, r = pd.read_csv(EXAMPLES / "control/tracking.csv").to_numpy().T
    assert sample.integral_weights @ np.interp(sample.points[:, 0], t, r) == pytest.approx(
        np.trapezoid(r, t), rel=1e-12
    )


@pytest.mark.slow
def test_both_classical_routes_agree_with_the_closed_form(tmp_path):
    problem, _, values, _ = write_decay_fit(tmp_path, 30)
    for optimum in (field_fit(problem, 1e-4), field_optimum(problem, 1e-6)):
        assert list(optimum.unknowns.values()) == pytest.approx(values, rel=1e-6)


def compute_galerkin_precision(problem):
    objective = build_galerkin_estimator(problem, 1e-4, 0, NEVER).build_objective(NEVER)
    return compute_fit_precision(problem, objective, converge_to_minimum(objective, objective.space.guesses))


def test_the_galerkin_fit_has_the_errors_of_the_closed_form(tmp_path):
    problem, _, _, errors = write_decay_fit(tmp_path, 30)
    assert list(compute_galerkin_precision(problem).errors.values()) == pytest.approx(errors, rel=1e-3)


def test_a_sum_of_unknowns_is_named(tmp_path):
    problem, *_ = write_decay_fit(
        tmp_path, 30, DECAY.replace("k: 1", "k: 1, j: 0.1").replace("-k*x", "-(k + j)*x")
    )
    assert [set(group) for group in compute_galerkin_precision(problem).confounded] == [{"k", "j"}]


def test_a_fit_by_networks_is_stored_with_its_errors(tmp_path):
    problem, _, values, errors = write_decay_fit(tmp_path, 30)
    pp.solve(problem, method="network", tolerance=1e-3, time_limit=60).save(tmp_path / "out")
    (tmp_path / "decay.csv").unlink()
    result = pp.Result.load(tmp_path / "out")
    assert result.verified, result.reason
    assert list(result.unknowns.values()) == pytest.approx(values, rel=1e-3)
    assert list(result.standard_errors.values()) == pytest.approx(errors, rel=1e-3)
    assert result.solution.unknowns == pytest.approx(result.unknowns)


@pytest.mark.parametrize("optimizer", ["adam", "lm", "lbfgs", "broyden", "soap"])
def test_every_optimizer_trains_the_unknowns(tmp_path, optimizer):
    problem, *_ = write_decay_fit(tmp_path, 30)
    recipe = {"optimizer": optimizer, "steps": 20, "points": 30, "weights": {"cost": 1}}
    settings = read_arguments(problem, {"state": {"kind": "mlp", "width": 6, "depth": 1}}, recipe, 0)
    record = create_initial_state(settings)
    fields = FieldModel(settings)
    train(settings, [record], torch.device("cpu"))
    fields.set_weights(record.optimizer_state.weights)
    assert all(abs(value - 1) > 1e-3 for value in fields.evaluate_unknowns().values())


def test_a_run_is_scored_against_the_classical_fit(tmp_path):
    problem, _, values, _ = write_decay_fit(tmp_path, 30)
    recipe = {"optimizer": "lm", "steps": 40, "points": 50}
    run = pp.train(problem, state={"kind": "mlp", "width": 8, "depth": 2}, recipe=recipe)
    error = abs(np.array(list(run.unknowns.values())) / values - 1).max()
    assert error < 1e-2 and run.figures["unknowns_error"] == pytest.approx(error, abs=1e-6)


@pytest.mark.slow
def test_a_free_horizon_is_answered_in_the_users_time(tmp_path):
    """The cost T + 12 / T^3 is least at the root of 6."""
    (tmp_path / "free.yaml").write_text(
        "unknowns: {T: 1.5}\ndynamics: {x: v, v: u}\ncontrols: [u]\ntime: [0, T]\n"
        "initial: {x: 0, v: 0}\ntarget: {x: 1, v: 0}\nrunning_cost: 1 + u^2\n"
    )
    result = pp.solve(tmp_path / "free.yaml", method="network", tolerance=1e-3, time_limit=60)
    assert result.verified, result.reason
    end = result.unknowns["T"]
    assert end == pytest.approx(6**0.5, rel=1e-2) and result.table["t"].max() == pytest.approx(end)
    assert result(t=end)["x"] == pytest.approx(1, abs=1e-3) and np.isnan(result(t=1.1 * end)["x"])
    assert result.module()(torch.tensor([[end]], dtype=torch.float64))[0, 0].item() == pytest.approx(
        1, abs=1e-3
    )


@pytest.mark.slow
def test_solve_finds_the_diffusivity():
    result = pp.solve(EXAMPLES / "fitting/diffusivity.yaml")
    answers = (
        pd.read_csv(EXAMPLES / "fitting/answers.csv").query("problem == 'diffusivity'").set_index("unknown")
    )
    assert result.verified, result.reason
    assert result.unknowns == pytest.approx(answers["value"].to_dict(), rel=1e-3)
    assert result.standard_errors == pytest.approx(answers["standard_error"].to_dict(), rel=1e-2)
