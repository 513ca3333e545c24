"""The tangent kernel of a run, and the kernel and forecast columns of a study."""

import numpy as np
import pandas as pd
import pytest
import torch
from cases import ROOT
from studies import DECAY, run_pipeline
from torch import nn

import pinn_priors as pp
from pinn_priors.metrics.ntk_decomposition import compute_tangent_kernel
from pinn_priors.reporting.figures.ntk import plot_forecasts
from pinn_priors.reporting.figures.style import assign_colors
from pinn_priors.study.config.arguments import read_arguments
from pinn_priors.study.planning.plan import make_plan
from pinn_priors.training import subsample
from pinn_priors.training.loss.objective import Objective

SMALL_NETWORK = {"kind": "mlp", "width": 5, "depth": 2}
SMALL_RECIPE = {"points": 24, "initial_points": 8, "boundary_points": 8}


class SineBasis(nn.Linear):
    """Sines of 2, 5 and 11 cycles on [0, 1], with amplitudes 1, 1e-2 and 1e-4."""

    def __init__(self, domain, outputs):
        super().__init__(3, outputs, bias=False)
        self.register_buffer("cycles", torch.tensor([[2.0, 5.0, 11.0]]))
        self.register_buffer("amplitudes", torch.tensor([1, 1e-2, 1e-4]))

    def forward(self, t):
        return super().forward(self.amplitudes * torch.sin(2 * torch.pi * t * self.cycles))


def create_settings(file, recipe=SMALL_RECIPE, network=SMALL_NETWORK):
    problem = pp.load_problem(ROOT / f"examples/{file}.yaml")
    return read_arguments(problem, {"state": network, "control": network}, recipe, 1)


def compute_autograd_kernel(objective, weights):
    objective.set_weights(weights)
    residuals = objective.compute_residuals(objective.draw_batch(0))[0]
    parameters = list(objective.parameters())
    rows = (
        torch.autograd.grad(residual, parameters, retain_graph=True, materialize_grads=True)
        for residual in residuals
    )
    jacobian = torch.stack([nn.utils.parameters_to_vector(row) for row in rows]).numpy()
    return jacobian @ jacobian.T, residuals.detach().numpy()


@pytest.mark.parametrize("file", ["duffing", "heat_spike", "control/rod_end", "control/brachistochrone"])
def test_the_kernel_is_that_of_autograd(file):
    settings = create_settings(file)
    objective = Objective(settings)
    initial_weights = objective.get_flat_weights().numpy()
    final_weights = initial_weights + 0.1 * np.random.default_rng(0).normal(size=len(initial_weights))
    initial_matrix, _ = compute_autograd_kernel(objective, initial_weights)
    final_matrix, residuals = compute_autograd_kernel(objective, final_weights)
    kernel = compute_tangent_kernel(settings, final_weights)
    for spectrum, matrix in ((kernel.untrained, initial_matrix), (kernel.trained, final_matrix)):
        expected = np.linalg.svd(matrix, compute_uv=False)
        assert spectrum.eigenvalues == pytest.approx(expected, abs=1e-10 * expected[0])
    initial_projector, final_projector = (
        np.linalg.pinv(matrix, 1e-6, True) @ matrix for matrix in (initial_matrix, final_matrix)
    )
    expected = {
        "kernel_rank": np.trace(initial_projector),
        "kernel_rank_trained": np.trace(final_projector),
        "kernel_slow_share": 1 - residuals @ initial_projector @ residuals / (residuals @ residuals),
        "kernel_drift": np.linalg.norm(final_matrix - initial_matrix) / np.linalg.norm(initial_matrix),
        "kernel_rotation": 1 - np.trace(initial_projector @ final_projector) / np.trace(final_projector),
    }
    assert {name: kernel.figures[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_a_sum_of_sines_has_their_frequencies_and_a_kernel_that_stays():
    problem = pp.build_problem(dynamics={"x": "cos(22*pi*t)"}, time=[0, 1], initial={"x": 0})
    run = pp.train(problem, state=SineBasis, recipe={"steps": 300, "points": 200, "learning_rate": 0.02})
    assert run.kernel.untrained.frequencies[:3] == pytest.approx([2, 5, 11], rel=0.01)
    metrics = run.kernel.figures
    assert (metrics["kernel_rank"], metrics["kernel_frequency"]) == pytest.approx((2, 3.5), rel=0.01)
    assert metrics["kernel_slow_share"] > 0.99
    assert (metrics["kernel_drift"], metrics["kernel_rotation"]) == pytest.approx((0, 0), abs=1e-12)
    assert len(run.plot_kernel().axes) == 3


@pytest.mark.parametrize("file", ["rlc", "fields/kovasznay"])
def test_many_points_are_thinned_to_the_same_loss(file):
    settings = create_settings(file, {"points": 20_000})
    sample = subsample.Subsample(settings)
    objective = Objective(settings)
    residuals, terms = sample.evaluate(objective.get_flat_weights().numpy())
    assert len(residuals) < 1.1 * subsample.TARGET_ROWS
    assert terms.sum() == pytest.approx(
        float(objective.compute_terms(objective.draw_batch(0)).sum()), rel=0.2
    )


def test_a_network_that_is_too_large_is_refused():
    with pytest.raises(pp.InputError, match=r"residuals of \d+ weights.*Use a smaller network"):
        subsample.Subsample(create_settings("rlc", network={"width": 800, "depth": 2}))


def test_a_run_that_is_not_finite_has_no_kernel():
    problem = pp.build_problem(dynamics={"x": "sqrt(x - 5)"}, time=[0, 1], initial={"x": 6})
    run = pp.predict(problem, state=SMALL_NETWORK, recipe={"points": 20})
    assert run.status == "diverged"
    with pytest.raises(pp.InputError, match="has no kernel"):
        run.plot_kernel()


def create_params(**keys):
    control_problem = DECAY | {"dynamics": {"x": "u - k*x"}, "controls": ["u"], "target": {"x": 0}}
    check = {"metric": "kernel_rank", "where": {"problem": "decay"}, "expect": "above", "threshold": 1}
    return {
        "problems": {"decay": DECAY, "steered": control_problem},
        "networks": {"mlp": {"width": 4, "depth": 1}},
        "recipes": {"a": {"steps": 20, "points": 20}, "lm": {"optimizer": "lm"}, "b": {"method": "elements"}},
        "experiments": {"first": {"problems": ["decay", "steered"], "recipe": "a"} | keys},
        "claims": {"fast": {"text": "Some directions are fast", "checks": [check]}},
    }


def plan_study(directory, params):
    (directory / "params.yaml").write_text(repr(params))
    return make_plan()


@pytest.mark.slow
def test_a_study_gains_columns_and_figures_without_training_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base_plan = plan_study(tmp_path, create_params())
    plan = run_pipeline(create_params(kernel=True, forecast=True))
    assert [step.id for step in base_plan.select_steps("train")] == [
        step.id for step in plan.select_steps("train")
    ]
    assert [step.inputs for step in plan.select_steps("forecast")] == [{}, {}]
    study = pp.open_study(tmp_path)
    row = study.runs.set_index("problem").loc["steered"]
    run = study.run(problem="steered")
    assert row[list(run.kernel.figures)].to_dict() == pytest.approx(run.kernel.figures)
    energy = pp.predict(
        run.settings.problem, state={"width": 4, "depth": 1}, control={"width": 4, "depth": 1}, recipe="a"
    ).figures["energy"]
    assert row["forecast_energy"] == pytest.approx(energy)
    assert row["forecast_factor"] == pytest.approx(max(energy / row["energy"], row["energy"] / energy))
    figure_names = {file.stem for file in tmp_path.glob("reports/figures/*")}
    assert {
        "first.decay.kernel",
        "first.steered.kernel",
        "forecast.decay",
        "forecast.steered",
    } <= figure_names
    assert study.metrics["first.decay.mlp.forecast_l2.median"] > 0
    assert study.metrics["forecast.steered.median_factor"] == pytest.approx(row["forecast_factor"])
    sources = pd.read_parquet("data/metrics/sources.parquet").set_index("key")["steps"]
    kinds = {
        metric: {plan.steps[step].kind for step in sources[f"first.decay.mlp.{metric}.median"]}
        for metric in ("loss", "kernel_rank", "forecast_l2")
    }
    assert kinds == {
        "loss": {"train"},
        "kernel_rank": {"train", "kernel"},
        "forecast_l2": {"train", "measure"},
    }
    assert study.metrics["claims.fast.check1.value"] == study.metrics["first.decay.mlp.kernel_rank.median"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel": True, "recipe": "b"}, "first.kernel needs one fixed loss"),
        ({"forecast": True, "recipe": "lm"}, "first.forecast does not suit the recipe lm, which uses lm"),
        ({"forecast": True, "tune": {"grid": {"recipes.a.optimizer": ["adam", "soap"]}}}, "uses soap"),
        ({"forecast": True, "sweep": {"k": [1, 2]}, "curriculum": True}, "needs untrained networks"),
    ],
)
def test_planning_refuses_what_cannot_be_worked_out(keys, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pp.InputError, match=message):
        plan_study(tmp_path, create_params(**keys))


def test_forecast_and_result_have_the_same_ticks():
    runs = pd.DataFrame({"maker": "a", "energy": [0.036, 0.48], "forecast_energy": [0.036, 0.45]})
    (panel,) = plot_forecasts(runs, "forecast_energy", assign_colors(["a"])).axes
    assert list(panel.get_yticks()) == list(panel.get_xticks())
    assert 0.2 in panel.get_yticks().round(6)
