"""The outputs of a result with unknown fields or with parameters."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import ROOT, TINY
from reconstruction_cases import DISK, build_measured_problem

from pinn_priors import InputError, Result, build_problem
from pinn_priors.api.command_output import print_result
from pinn_priors.api.resumption import select_better_result
from pinn_priors.methods.network.inversion.reconstruction import (
    PriorDescription,
    Reconstruction,
    Regularization,
)
from pinn_priors.methods.network.solution import Networks
from pinn_priors.study.config.arguments import read_arguments
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.verification.references.interface import MissingReference

SOURCE = DISK | {
    "fields": ["u"],
    "unknown_fields": {"f": {"coordinates": ["x"]}},
    "equations": ["laplacian(u) = f"],
    "conditions": ["u = 0 at boundary"],
}
X = np.array([-0.99, 0.2, 1.5])


def build_untrained_result(problem):
    settings = read_arguments(problem, {"state": TINY, "control": TINY}, None, 0)
    fields = FieldModel(
        replace(settings, networks=dict.fromkeys(["state", "control"], settings.networks["state"]))
    )
    return Result("unverified", "untrained", {}, Networks(problem, [fields]), None, None, "network")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    problem = build_measured_problem(tmp_path_factory.mktemp("data"), SOURCE, {"u": "x**2 + y**2 - 1"})
    result = build_untrained_result(problem)
    (fields,) = result.solution.windows
    result.solution.reconstruction = Reconstruction(
        fields=fields,
        covariance_factor=np.random.default_rng(0).normal(size=(len(fields.get_flat_weights()), 2)),
        standard_errors={},
        noise_levels={"u": 0.1},
        regularization=Regularization("evidence", (PriorDescription("f", "log", 1.0, {"x": 0.5}, 2.5),), 3.0),
        held_out_misfits={"u": np.array([1.0, -7.0])},
        held_out_standard_deviations={"u": np.ones(2)},
    )
    return result


@pytest.mark.parametrize("method_name", ["__call__", "evaluate_standard_deviations"])
def test_an_unknown_field_needs_only_its_own_coordinates(result, method_name):
    evaluate = getattr(result, method_name)
    expected = evaluate(x=X, y=0.1)
    assert list(expected) == ["u", "f"]
    assert np.isfinite(expected["f"]).tolist() == [True, True, False]
    actual = evaluate(x=X)
    assert list(actual) == ["f"]
    np.testing.assert_allclose(actual["f"], expected["f"], rtol=1e-12)
    assert np.isnan(evaluate(x=0.9, y=0.9)["u"])
    assert np.isnan(evaluate(x=2)["f"])
    with pytest.raises(TypeError, match=r"result\(x=..., y=...\)"):
        evaluate(y=0.5)


def test_the_summaries_state_the_regularization_and_the_noise(result, tmp_path, capsys):
    grid = MissingReference(result.get_problem(), "").tabulate_fields(100)
    result.table = grid.build_dataframe(grid.evaluate_solution(result.solution))
    result.reference = grid.build_dataframe(None)
    result.save(tmp_path)
    summary = json.loads((tmp_path / "result.json").read_text())
    assert (summary["noise_levels"], summary["held_out_misfits"]) == ({"u": 0.1}, {"u": 5.0})
    assert summary["regularization"]["priors"][0]["length_scales"] == {"x": 0.5}
    loaded = Result.load(tmp_path)
    assert loaded.figures == {}
    np.testing.assert_equal(
        loaded.evaluate_standard_deviations(x=X), result.evaluate_standard_deviations(x=X)
    )
    print_result(loaded)
    output = capsys.readouterr().out
    assert "Held-out RMS misfit of u: 5\n" in output
    assert "Prior of log(f): amplitude 1, smoothness 2.5, length 0.5 in x" in output


def test_a_verified_reconstruction_is_kept_if_resuming_finds_no_reference(result):
    table = pd.DataFrame({"x": [0.0], "y": 0.0, "u": 1.0, "f": 1.0})
    previous = replace(
        result, status="verified", tolerance=1e-3, table=table, reference=table.assign(f=np.nan)
    )
    resumed = replace(
        previous, status="unverified", tolerance=1e-5, reference=table.assign(u=np.nan, f=np.nan)
    )
    selected = select_better_result(previous, resumed, is_inconclusive=True)
    assert (selected.status, selected.reference["u"][0]) == ("unverified", 1)


def test_a_forward_solution_has_no_standard_deviations():
    with pytest.raises(InputError, match="unknown_fields"):
        Result.load(ROOT / "tests/released/solve/initial_value").evaluate_standard_deviations(t=0.5)


def test_a_parameter_is_required_and_gives_nan_outside_its_range():
    decay = build_problem(dynamics={"x": "-k*x"}, time=[0, 1], initial={"x": 1}, parameters={"k": [1, 3]})
    result = build_untrained_result(decay)
    assert np.isfinite(result(t=0.5, k=[0.9, 1, 3, 3.1])["x"]).tolist() == [False, True, True, False]
    with pytest.raises(TypeError, match=r"parameter k in \[1, 3\]. Use result\(t=..., k=...\)"):
        result(t=0.5)
