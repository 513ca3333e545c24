import numpy as np
import pytest
import torch
from cases import ROOT
from torch import nn
from typer.testing import CliRunner

import pinn_priors as pp
from pinn_priors import cli
from pinn_priors.api import train as train_api
from pinn_priors.training.forecast import integration, moments

RLC = ROOT / "examples/rlc.yaml"
SMALL = {"width": 6, "depth": 1}


class GaussianBasis(nn.Linear):
    """Linear in its weights, so that only the model of Adam is tested."""

    def __init__(self, domain, outputs):
        super().__init__(12, outputs)
        self.register_buffer("centres", torch.linspace(0, 8, 12))

    def forward(self, t):
        return super().forward(torch.exp(-0.5 * (t - self.centres) ** 2))


@pytest.mark.slow
def test_a_linear_model_ends_where_adam_takes_it(monkeypatch):
    monkeypatch.setenv("PINN_PRIORS_COMPILE", "never")
    arguments = {
        "state": GaussianBasis,
        "control": GaussianBasis,
        "recipe": {"steps": 1500, "learning_rate": 3e-3, "points": 40},
    }
    forecast, trained = (call(RLC, **arguments) for call in (pp.predict, pp.train))
    actual = forecast.table["u"]
    expected = trained.table["u"]
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)
    assert np.linalg.norm(trained.reference["u"] - expected) > 0.5 * np.linalg.norm(expected)
    assert forecast.figures["energy"] == pytest.approx(trained.figures["energy"], rel=0.15)


def test_oscillations_hold_the_stiffest_direction_at_the_limit():
    directions = np.random.default_rng(0).normal(size=(4, 50)) * [[10], [3], [1], [0.1]]
    rate = 1e-2
    squares = moments._compute_oscillations(directions, np.full(50, 1e-8), rate)
    sharpness = np.linalg.eigvalsh(2 * rate * (directions / np.sqrt(squares + 1e-8)) @ directions.T)[-1]
    assert sharpness == pytest.approx(moments.STABILITY_FRACTION * 38, rel=0.01)
    assert moments._compute_oscillations(directions, np.full(50, 1e4), rate).max() < 1e-6


def test_a_forecast_takes_few_strides_and_no_reference(monkeypatch):
    monkeypatch.setattr(train_api, "run_scoring_steps", None)
    recipe = {"steps": 300, "points": 20, "then": [{"steps": 10**6, "learning_rate": 1e-6}]}
    result = pp.predict(RLC, state=SMALL, control=SMALL, recipe=recipe)
    assert (result.status, result.history["step"].iloc[-1]) == ("forecast", 10**6 + 300)
    assert len(result.history) <= 2 * integration.MAX_STRIDES
    with torch.no_grad():
        assert result.module()(torch.tensor([[2.0]], dtype=torch.float64))[0, -1] == result(t=2.0)["u"]


def test_a_forecast_that_runs_out_of_strides_says_so(monkeypatch):
    monkeypatch.setattr(integration, "MAX_STRIDES", 3)
    result = pp.predict(RLC, state=SMALL, control=SMALL, recipe={"points": 20})
    assert result.status == "partial"
    assert result.reason.startswith(f"only {result.figures['steps']:.0f} of 15000 steps")


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("lm", "recipe uses lm, and only Adam"),
        ({"then": [{"optimizer": "lbfgs"}]}, "recipe uses lbfgs"),
        ({"optimizer": "torch.optim:SGD"}, "recipe uses torch.optim:SGD"),
        ({"method": "network"}, "recipe has method network"),
        ({"balanced": True}, "recipe has balanced.*Remove it"),
        ({"tolerance": 1e-3}, "recipe has tolerance"),
    ],
)
def test_other_recipes_are_refused(recipe, message):
    with pytest.raises(pp.InputError, match=message):
        pp.predict(RLC, recipe=recipe)


def test_the_command_writes_what_python_gives(tmp_path):
    file = ROOT / "examples/fields/wave.yaml"
    recipe = {"steps": 50, "points": 30, "initial_points": 8, "boundary_points": 8}
    options = ["predict", str(file), "--out", str(tmp_path / "out"), "--state", "{width: 6, depth: 1}"]
    invocation = CliRunner().invoke(cli.app, [*options, "--recipe", str(recipe), "--seed", "2"])
    assert (invocation.exit_code, invocation.stdout.partition(",")[0]) == (0, "forecast: 50 steps of Adam")
    saved = pp.Result.load(tmp_path / "out")
    expected = pp.predict(file, state=SMALL, recipe=recipe, seed=2)
    assert (saved.status, saved.verified) == ("forecast", False)
    assert saved(x=0.3, t=0.4)["u"] == expected(x=0.3, t=0.4)["u"]
    error = CliRunner().invoke(cli.app, [*options, "--recipe", "{steps: 5"]).exception
    assert isinstance(error, pp.InputError)
    assert "--recipe is " in str(error)
    assert "which is not valid YAML" in str(error)
