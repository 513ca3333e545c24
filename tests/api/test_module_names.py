"""`module()` names its columns, whose order is not that of a positional call."""

import pytest
import torch

import pinn_priors as pp
from pinn_priors.io.npz import read_archive

RECIPE = {"steps": 1, "points": 8}
NETWORK = {"kind": "mlp", "width": 3, "depth": 1}


def assert_columns_match_names(result, point):
    module = result.module()
    row = torch.tensor([[point[name] for name in module.input_names]], dtype=torch.float64)
    outputs = dict(zip(module.output_names, module(row)[0].tolist(), strict=True))
    assert outputs == pytest.approx({name: float(value) for name, value in result(**point).items()})


def test_inputs_follow_the_domain_and_positional_calls_take_time_first(tmp_path):
    problem = pp.build_problem(
        domain={"x": [0, 1], "t": [0, 1]},
        fields=["w", "u"],
        equations=["w_t = w_xx", "u_t = w"],
        conditions=["w = sin(pi*x) at t = 0", "u = 0 at t = 0", "w = 0 at x = 0", "w = 0 at x = 1"],
        exact={"w": "sin(pi*x)*exp(-pi**2*t)", "u": "sin(pi*x)*(1 - exp(-pi**2*t))/pi**2"},
    )
    run = pp.train(problem, state=NETWORK, recipe=RECIPE)
    run.solution.save(tmp_path / "weights.npz")
    loaded = type(run.solution).from_archive(*read_archive(tmp_path / "weights.npz"))
    for module in (run.module(), loaded.module()):
        assert module.input_names == ("x", "t")
        assert module.output_names == ("w", "u")
    assert_columns_match_names(run, {"t": 0.2, "x": 0.7})
    assert run(0.2, 0.7) == run(t=0.2, x=0.7)


def test_controls_follow_the_fields():
    problem = pp.build_problem(
        dynamics={"x": "a"}, controls="a", time=[0, 1], initial={"x": 0}, target={"x": 1}
    )
    run = pp.train(problem, state=NETWORK, control=NETWORK, recipe=RECIPE)
    assert run.module().output_names == ("x", "a")
    assert_columns_match_names(run, {"t": 0.3})
