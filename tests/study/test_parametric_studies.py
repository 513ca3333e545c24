"""Problems with `parameters` in `train`, `predict` and studies, and the key `family` that stands for them."""

import numpy as np
import pytest
from cases import TINY, build_run_settings
from studies import Study, read_pdf_text

import pinn_priors as pp
from pinn_priors.training.settings import Settings
from pinn_priors.verification.surrogate import study_designs

DECAY = {"dynamics": {"x": "-k*x"}, "time": [0, 1], "initial": {"x": 1}}
ROD = {
    "parameters": {"L": [1, 2], "q": [1, 3]},
    "domain": {"x": [0, "L"]},
    "fields": "T",
    "equations": "T_xx = -q",
    "conditions": ["T = 0 at x = 0", "T = 0 at x = L"],
    "exact": {"T": "q*x*(L - x)/2"},
    "quantities": {"flux": "T_x at x = 0"},
}
RECIPE = {"sampling": "uniform", "points": 200, "boundary_points": 100}


def test_a_family_gives_the_settings_of_the_problem_with_those_parameters():
    constants = {"k": 1, "rate": "2*k"}
    keys = DECAY | {"dynamics": {"x": "-rate*x"}}
    translated = build_run_settings(keys | {"constants": constants}, family={"k": [1, 2]}, **RECIPE)
    stated = build_run_settings(keys | {"constants": {"rate": "2*k"}, "parameters": {"k": [1, 2]}}, **RECIPE)
    assert translated.to_dict() == stated.to_dict()


def test_a_stored_family_becomes_parameters():
    stored = build_run_settings(DECAY | {"constants": {"k": 1}}, **RECIPE).to_dict()
    problem = Settings.from_dict(stored | {"family": {"k": [1.0, 2.0]}}).problem
    assert problem.definition == pp.build_problem(**DECAY, parameters={"k": [1, 2]}).definition


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"constants": {"k": 1}}, {"family": {"kk": [1, 2]}, **RECIPE}, "Did you mean k"),
        ({"constants": {"k": 1}}, {"family": {"k": [2, 1]}, **RECIPE}, "family makes .* is empty"),
        ({"parameters": {"k": [1, 2]}}, {"sampling": "grid"}, "parameters need random points"),
        ({"parameters": {"k": [1, 2]}}, {"method": "elements"}, "cannot solve for parameters"),
        (
            {"parameters": {"k": [1, 2]}, "dynamics": {"x": "k*u"}, "controls": "u", "target": {"x": 0}},
            RECIPE,
            "parameters with controls",
        ),
    ],
)
def test_an_unsuitable_experiment_is_refused(keys, options, message):
    with pytest.raises(pp.InputError, match=message):
        build_run_settings(DECAY | keys, **options)


def test_a_run_is_scored_on_each_designs_own_domain(monkeypatch):
    monkeypatch.setattr(study_designs, "CURVE_SAMPLE_COUNT", 2)
    run = pp.train(pp.build_problem(**ROD), state=TINY, recipe=RECIPE | {"optimizer": "lm", "steps": 15})
    x, length, q, expected = run.reference[["x", "L", "q", "T"]].to_numpy().T
    assert x.max() == pytest.approx(2)
    assert expected == pytest.approx(q * x * (length - x) / 2, abs=1e-12)
    rows = run.table.assign(squared_error=(run.table["T"] - expected) ** 2, square=expected**2)
    sums = rows.groupby(["L", "q"])[["squared_error", "square"]].sum()
    worst_error = np.sqrt(sums["squared_error"] / sums["square"]).max()
    assert run.figures["worst_l2"] == pytest.approx(worst_error, rel=0.05)

    length, q = np.transpose(sums.index.to_list())
    flux_errors = abs(run.evaluate("T_x at x = 0", L=length, q=q) / (q * length / 2) - 1)
    assert run.figures["flux_error"] == pytest.approx(flux_errors.max())
    assert run.reference_quantities["flux"] == pytest.approx(1.5)
    assert run.quantities["flux"] == pytest.approx(run.evaluate("T_x at x = 0", L=1.5, q=2))


def test_a_recipe_samples_parameters_by_default():
    assert build_run_settings(DECAY | {"parameters": {"k": [1, 2]}}).recipe.sampling == "uniform"


@pytest.mark.slow
def test_a_study_reports_on_parameters_through_dvc(tmp_path):
    study = Study(tmp_path / "study").write_files()
    decay = DECAY | {"constants": {"k": 1}}
    study.edit_params(
        {
            "problems": {"rod": {key: ROD[key] for key in ROD if key != "exact"}, "decay": decay},
            "recipes": {"a": {"steps": 20, "points": 50}, "solver": {"method": "network"}},
            "experiments": {
                "solved": {"problems": ["rod"], "networks": ["auto"], "recipe": "solver"},
                "trained": {
                    "problems": ["decay"],
                    "recipe": "a",
                    "arms": {"one": None, "all": {"family": {"k": [1, 2]}, "forecast": True, "kernel": True}},
                },
            },
        }
    )
    study.reproduce_and_commit()
    runs = study.read_runs()
    assert runs["kind"].tolist() == ["family", "ode", "family"]
    solved = runs.iloc[0]
    assert solved["status"] == "finished" and solved["worst_l2"] < 1e-3 and solved["flux_error"] < 1e-2
    assert solved["flux"] == pytest.approx(1.5, rel=1e-2)
    assert (study.directory / "reports/figures/solved.rod.members.png").exists()
    text = read_pdf_text(study.directory / "reports/paper.pdf")
    assert "At values of the parameters that training did not see" in text
    assert "its value is that at their midpoints" in text
