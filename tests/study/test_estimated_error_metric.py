"""`estimated_error` as a metric of studies and of `train`."""

import json
import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from studies import DECAY, PARAMS, Study, read_pdf_text, run_pipeline
from synthetic_runs import ENERGY_CHECK, create_synthetic_runs

import pinn_priors as pp
from pinn_priors.aggregation.claim_tests import evaluate_check
from pinn_priors.aggregation.statistics import estimate_median
from pinn_priors.study.planning.plan import make_plan

COORDINATES = [f"x{index}" for index in range(1, 11)]
CUBE = {
    "domain": {name: [0, 1] for name in COORDINATES},
    "fields": ["u"],
    "equations": ["laplacian(u) = 2"],
    "conditions": ["u = x1^2 + x2 at boundary"],
}
TUNE = {"grid": {"recipes.a.steps": [1, 15]}, "seeds": 1}
CLAIM = {
    "text": "It is accurate.",
    "checks": [{"where": {}, "metric": "estimated_error", "expect": "below", "threshold": 0.1}],
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_params(problem=DECAY, claims=None, **experiment_keys):
    return deepcopy(PARAMS) | {
        "problems": {"p": problem},
        "networks": {"mlp": {"width": 6, "depth": 1}},
        "recipes": {"a": {"optimizer": "lm", "steps": 15, "points": 200}},
        "experiments": {"e": {"problems": ["p"], "recipe": "a"} | experiment_keys},
        "claims": claims or {},
    }


def plan_study(params):
    Path("params.yaml").write_text(json.dumps(params))
    return make_plan()


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (create_params(), [False]),
        (create_params(estimate=True), [True]),
        (create_params(claims={"c": CLAIM}), [True]),
        (create_params(CUBE), [True]),
        (create_params(CUBE, estimate=False), [False]),
        (create_params(CUBE, tune=TUNE), [True, True]),
        (create_params(estimate=True, tune=TUNE), [False, False]),
    ],
)
def test_only_the_runs_that_need_it_are_estimated(params, expected):
    assert ["estimate" in step.settings for step in plan_study(params).select_steps("measure")] == expected


def test_asking_for_the_estimate_trains_nothing_again_and_hashes_its_code():
    plain = plan_study(create_params())
    estimated = plan_study(create_params(estimate=True))
    assert plain.get_first_step("train").id == estimated.get_first_step("train").id
    assert plain.get_first_step("measure").code != estimated.get_first_step("measure").code


@pytest.mark.parametrize(
    "recipe",
    [
        {"optimizer": "lm", "steps": 8, "points": 50},
        pytest.param({"method": "elements"}, marks=pytest.mark.slow),
    ],
)
def test_a_trained_run_estimates_its_error(recipe):
    problem = pp.build_problem(**DECAY | {"dynamics": {"x": "-9*x^2"}})
    run = pp.train(problem, state={"kind": "mlp", "width": 6, "depth": 1}, recipe=recipe)
    assert "estimated_error" not in list(run.figures)
    assert pickle.loads(pickle.dumps(run)).figures == run.figures
    assert 0.5 < run.figures["estimated_error"] / run.figures["relative_l2"] < 2


def test_untrusted_estimates_rank_worst_and_support_no_claim():
    assert estimate_median(np.array([1.0, 2.0, np.inf])).value == 2
    runs = create_synthetic_runs(np.random.default_rng(0), effect=2)
    threshold_check = ENERGY_CHECK | {"than": None, "expect": "below", "threshold": 1e3}
    for check in (ENERGY_CHECK, threshold_check):
        assert evaluate_check(runs, check).verdict == "supported"
        for is_untrusted in (runs["seed"] == 0, runs.index == runs.index[-1]):
            untrusted_runs = runs.assign(energy=runs["energy"].mask(is_untrusted, np.inf))
            assert evaluate_check(untrusted_runs, check).verdict == "inconclusive"


@pytest.mark.slow
def test_a_study_without_a_reference_tunes_on_the_estimate_and_reports_it():
    run_pipeline(create_params(CUBE, {"c": CLAIM}, tune=TUNE))
    study = pp.open_study()
    assert study.metrics["e.p.mlp.tuned.metric"] == "estimated_error"
    assert study.metrics["e.p.mlp.tuned.winner"] == "steps 15"
    assert study.metrics["claims.c.verdict"] == "reproduced in one run"
    points = dict(zip(COORDINATES, np.random.default_rng(0).random((10, 5000)), strict=True))
    expected = points["x1"] ** 2 + points["x2"]
    error = np.linalg.norm(study.run()(**points)["u"] - expected) / np.linalg.norm(expected)
    assert 0.5 < study.metrics["e.p.mlp.estimated_error.median"] / error < 2
    assert "the error is estimated" in read_pdf_text("reports/paper.pdf")


@pytest.mark.slow
def test_dvc_counts_the_runs_whose_estimate_is_untrusted(tmp_path):
    study = Study(tmp_path).write_files()
    control = {
        "dynamics": {"x": "u"},
        "controls": ["u"],
        "time": [0, 1],
        "initial": {"x": 0},
        "target": {"x": 1},
    }
    params = create_params(estimate=True, seeds=3)
    params["problems"]["q"] = control
    params["experiments"]["e"]["problems"].append("q")
    Path("params.yaml").write_text(json.dumps(params))
    study.reproduce_and_commit()
    runs = study.read_runs().set_index("problem")
    assert np.isinf(runs.loc["q", "estimated_error"]).all()
    assert runs.loc["q", "untrusted"].notna().all()
    metrics = json.loads(Path("reports/dvc_metrics.json").read_text())
    assert metrics["study.untrusted"] == runs["untrusted"].notna().sum()
    assert "e.p.mlp.estimated_error.median.log10" in metrics
    assert study.run_training() == []
