"""The report's description of a study's problems, settings and arms."""

import json

import pytest
from studies import DECAY, PARAMS

from pinn_priors.reporting.text.case_settings import CaseSettings
from pinn_priors.reporting.text.study_description import describe_study
from pinn_priors.study.planning.plan import make_plan

ARMS = {
    "base": {"problems": ["decay", "push"]},
    "fast": {"set": {"recipes.a.learning_rate": 0.1, "problems.decay.constants.k": 3}},
    "free": {"set": {"recipes.a.weights.initial": 0}},
    "long": {"set": {"problems.decay.time": [0, 2]}},
    "other": {"networks": ["siren"]},
}
PUSH = {"dynamics": {"x": "u"}, "controls": "u", "time": [0, 1], "initial": {"x": 0}, "target": {"x": 1}}


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    experiments = {
        "e": {"problems": ["decay"], "recipe": "a", "arms": ARMS},
        "many": {"problems": ["decay"], "recipe": "a", "sweep": {"recipes.a.steps": list(range(5, 15))}},
    }
    problems = {"decay": DECAY | {"constants": {"k": "pi/2"}}, "push": PUSH}
    with pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("description")
        patch.chdir(directory)
        (directory / "params.yaml").write_text(
            json.dumps(PARAMS | {"problems": problems, "experiments": experiments})
        )
        settings = make_plan().get_first_step("paper").settings
    return describe_study([CaseSettings(**keys) for keys in settings["setups"]], settings["study"])


def test_an_arm_is_told_by_what_it_changes_on_each_problem(description):
    assert {arm: changes for _, _, arm, changes in description["arms"]} == {
        "fast": {"learning rate": "0.1", "k": "3"},
        "free": {"initial weight": "0"},
        "long": {"the problem": "its own form, stated above"},
        "other": {"networks": "SIREN"},
    }


def test_a_setting_has_its_default_and_every_exception(description):
    training = description["training"]
    assert training["e"]["learning rate"] == "0.0005, or 0.1 (fast)"
    assert training["e"]["initial weight"] == "100, or none (free)"
    assert training["many"]["steps"] == "10 values from 5 to 14"
    assert description["networks"]["siren"]["frequency"] == "30"


def test_a_changed_problem_is_stated_as_far_as_it_differs(description):
    (_, first_lines), (subset, changed_lines) = description["problems"]["decay"]
    assert dict(first_lines)["Constants"] == ['k = frac(π, 2) "(also" 3")"']
    assert subset == "e: long" and dict(changed_lines)["Domain"] == ["0 <= t <= 2"]
    assert "Equations" not in dict(changed_lines)
