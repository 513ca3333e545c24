"""Studies and single runs of problems with shapes and `quantities`."""

import json
import math
import shutil
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from cases import ROOT, load_example, read_example
from scipy.special import j1, jn_zeros
from studies import read_pdf_text, run_pipeline

import pinn_priors as pp
from pinn_priors.study.planning.plan import make_plan

DISC = {
    "domain": {"x": [-1, 1], "y": [-1, 1]},
    "shapes": {"disc": {"center": {"x": 0, "y": 0}, "radius": 1}},
    "geometry": "disc",
    "fields": ["u"],
    "definitions": {"load": "4"},
    "equations": ["-laplacian(u) = load"],
    "conditions": ["u = 0 at boundary"],
    "exact": {"u": "1 - x^2 - y^2"},
    "quantities": {"peak": "u at x = 0 and y = 0", "energy": "integral(dot(grad(u), grad(u)))"},
}
(BESSEL_ZERO,) = jn_zeros(0, 1)
RECIPE = {"optimizer": "lm", "steps": 5, "points": 60, "boundary_points": 30}
NETWORK = {"kind": "mlp", "width": 6, "depth": 1}
PARAMS = {
    "problems": {"disc": DISC},
    "networks": {"narrow": NETWORK, "wide": NETWORK | {"width": 12}},
    "recipes": {"short": RECIPE},
    "experiments": {"e": {"problems": ["disc"], "networks": ["narrow", "wide"], "recipe": "short"}},
}


class SignedBump(torch.nn.Module):
    """A polynomial in the squared radius that starts as a bump of the given `sign`."""

    def __init__(self, domain, outputs, sign):
        super().__init__()
        self.coefficients = torch.nn.Parameter(sign * torch.tensor([1.0, -1.0, 0.0, 0.0]))

    def forward(self, points):
        squared_radii = (points * points).sum(1, keepdim=True)
        return sum(coefficient * squared_radii**power for power, coefficient in enumerate(self.coefficients))


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return deepcopy(PARAMS)


def plan_study(params):
    Path("params.yaml").write_text(json.dumps(params))
    return make_plan()


def build_claim(metric, threshold, expect="below"):
    check = {"where": {"experiment": "e"}, "metric": metric, "expect": expect, "threshold": threshold}
    return {"text": "A claim", "checks": [check]}


def test_a_run_has_the_value_and_the_error_of_each_quantity():
    run = pp.train(pp.build_problem(**DISC), state=NETWORK, recipe=RECIPE)
    peak = run(x=0, y=0)["u"].item()
    assert run.figures["peak"] == pytest.approx(peak)
    assert run.figures["peak_error"] == pytest.approx(abs(peak - 1))
    assert run.figures["quantity_energy"] == pytest.approx(run.quantities["energy"])
    assert run.figures["quantity_energy_error"] == pytest.approx(abs(run.quantities["energy"] / math.tau - 1))
    assert "energy" not in run.figures
    assert run.reference_quantities == pytest.approx({"peak": 1, "energy": math.tau})


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_a_mode_is_compared_with_the_reference_of_its_sign(sign):
    quantities = {"center": "w at x = 0 and y = 0", "frequency": "sqrt(k2)"}
    problem = pp.build_problem(**read_example("geometry/drum", quantities=quantities))
    state = {"kind": SignedBump, "sign": sign}
    run = pp.train(problem, state=state, recipe=RECIPE | {"steps": 30, "points": 200, "scaled": False})
    assert run.figures["relative_l2"] < 0.01
    assert run.figures["center"] == pytest.approx(sign / (math.sqrt(math.pi) * j1(BESSEL_ZERO)), rel=0.01)
    assert run.figures["center_error"] < 0.01
    assert run.figures["frequency_error"] == pytest.approx(
        abs(run.figures["frequency"] / BESSEL_ZERO - 1), abs=1e-6
    )
    assert run.table["w"].to_numpy() == pytest.approx(run.reference["w"].to_numpy(), abs=0.02)


@pytest.mark.parametrize(
    "change", [{"geometry": "disc & domain"}, {"definitions": {"load": "2 + 2"}}, {"quantities": {}}]
)
def test_shapes_definitions_and_quantities_enter_the_ids_of_steps(change, params):
    before = plan_study(params).rows[0]
    params["problems"]["disc"] |= change
    after = plan_study(params).rows[0]
    assert after["baseline"] != before["baseline"]
    assert after["measure"] != before["measure"]


def test_a_condition_on_a_surface_keeps_the_recipes_boundary_points(params):
    plan = plan_study(params)
    assert plan.steps[plan.rows[0]["run"]].settings["recipe"]["boundary_points"] == RECIPE["boundary_points"]


@pytest.mark.slow
def test_the_example_study_has_the_example_problem(params):
    shutil.copy(ROOT / "examples/plate_study/params.yaml", "params.yaml")
    plan = make_plan()
    expected = load_example("geometry/plate_with_hole").definition
    assert plan.steps[plan.rows[0]["baseline"]].settings["problem"] == json.loads(json.dumps(expected))
    assert {row["state"] for row in plan.rows} == {"mlp", "siren"}


@pytest.mark.parametrize(
    "keys",
    [
        {"shapes": {"disc": {"center": {"x": 0, "y": 0}, "radius": "a"}}},
        {"equations": ["-laplacian(u) = delta(x - a/2)*delta(y)"]},
    ],
)
def test_a_family_may_not_move_a_shape_or_a_source(keys, params):
    problem = {key: value for key, value in DISC.items() if key not in ("exact", "quantities")}
    params["problems"]["disc"] = problem | keys | {"constants": {"a": 1}}
    params["recipes"]["short"]["sampling"] = "uniform"
    params["experiments"]["e"]["family"] = {"a": [0.5, 1]}
    with pytest.raises(pp.InputError, match=r"family makes the problem disc invalid: .* parameter"):
        plan_study(params)


def test_a_misspelled_quantity_in_a_claim_gets_a_suggestion(params):
    with pytest.raises(pp.InputError, match="Did you mean peak_error"):
        plan_study(params | {"claims": {"c": build_claim("peak_eror", 1)}})


def test_two_metrics_may_not_share_a_name(params):
    Path("scores.py").write_text("def peak(solution, problem):\n    return 1\n")
    with pytest.raises(pp.InputError, match=r"metrics\.peak is already a metric"):
        plan_study(params | {"metrics": {"peak": "scores.py:peak"}})
    params["problems"]["disc"]["quantities"]["peak_error"] = "peak - 1"
    with pytest.raises(pp.InputError, match="both give the metric peak_error"):
        plan_study(params)


@pytest.mark.slow
def test_claims_tuning_and_the_report_use_quantities(params):
    params["problems"]["unused"] = DISC | {"quantities": {"total": "integral(u)"}}
    tune = {"grid": {"recipes.short.steps": [1, 20]}, "seeds": 1, "metric": "peak_error"}
    params["experiments"]["e"] |= {"tune": tune, "seeds": 3}
    params["claims"] = {
        "accurate": build_claim("peak", 0.9, "above"),
        "large": build_claim("quantity_energy", 7, "above"),
        "unsolved": build_claim("total", 1),
    }
    run_pipeline(params)
    study = pp.open_study()
    assert study.metrics["e.disc.wide.tuned.winner"] == "steps 20"
    assert study.metrics["e.disc.reference.quantities.energy"] == pytest.approx(math.tau)
    verdicts = [study.metrics[f"claims.{name}.verdict"] for name in params["claims"]]
    assert verdicts == ["supported", "not supported", "not tested"]
    runs = study.runs
    assert runs["peak_error"].tolist() == pytest.approx(abs(runs["peak"] - 1).tolist())
    wide_peaks = runs.loc[runs["state"] == "wide", "peak"]
    assert study.metrics["e.disc.wide.peak.median"] == pytest.approx(wide_peaks.median())
    assert study.run(state="wide", seed=0).figures["peak"] == wide_peaks.iloc[0]
    assert "| 6.2831" in Path("reports/tables/e.disc.quantities.md").read_text()
    assert "where the reference has 6.2832" in read_pdf_text("reports/paper.pdf")
