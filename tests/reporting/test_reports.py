"""Studies of general problems, with every step run in this process."""

import json
import re

import pandas as pd
import pytest
from cases import FIELDS, SMALL_PDE, TINY, read_example
from studies import read_pdf_text

from pinn_priors import plugins
from pinn_priors.aggregation.run_table import RunStore, build_run_table
from pinn_priors.reporting.selection.catalog import ReportCatalog
from pinn_priors.reporting.text.display_names import DisplayNames
from pinn_priors.study.execution.task import Task
from pinn_priors.study.planning.plan import make_plan
from pinn_priors.study.planning.step import get_step_import_path

DRIFT = read_example("fields/convection", constants={"beta": 2})
HEATED = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "fields": ["y"],
    "controls": {"q": ["t"]},
    "equations": ["y_t = y_xx"],
    "conditions": ["y = 0 at t = 0", "y_x = 0 at x = 0", "y_x = q at x = 1"],
    "costs": ["(y - 1)^2 at t = 1", "0.1*q^2 at x = 1"],
}
CUBE = {
    "domain": {"x": [0, 1], "y": [0, 1], "z": [0, 1], "t": [0, 1]},
    "periodic": ["x", "y", "z"],
    "fields": ["u"],
    "equations": ["u_t = 0.01*(u_xx + u_yy + u_zz) + u^2"],
    "conditions": ["u = sin(2*pi*x)*sin(2*pi*y)*sin(2*pi*z)/2 at t = 0", "u <= -1"],
}
"""Its initial condition violates its bound, so no solver can give a reference."""

CART = {
    "domain": {"t": [0, 1]},
    "fields": ["x"],
    "controls": ["u"],
    "equations": ["x_t = u"],
    "conditions": ["x = 0 at t = 0", "x = 1 at t = 1"],
}
SPRING = {"dynamics": {"x": "v", "v": "-x"}, "time": [0, 3], "initial": {"x": 1, "v": 0}}
COMMON_PARAMS = {
    "networks": {"small": TINY, "wide": TINY | {"width": 12}},
    "recipes": {
        "short": {"steps": 30, "learning_rate": 0.01, "snapshots": 3, **SMALL_PDE},
        "classical": {"method": "elements", "tolerance": 1e-10},
    },
}


def build_experiment(*problems, **overrides):
    return {"problems": list(problems), "networks": ["small"], "recipe": "short", "seeds": 1} | overrides


SHAPES = {
    "problems": {
        "drift": DRIFT,
        "plate": read_example("fields/insulated_plate"),
        "heated": HEATED,
        "cube": CUBE,
        "spring": SPRING,
        "cart": CART,
    },
    "experiments": {
        "ladder": build_experiment("drift", sweep={"beta": [1, 2]}, curriculum=True),
        "all": build_experiment("drift", family={"beta": [1, 2]}),
        "shapes": build_experiment("plate", "heated", "cart"),
        "blind": build_experiment("cube", networks=["small", "wide"]),
        "exact": build_experiment("spring", recipe="classical"),
        "again": build_experiment("plate"),
    },
}


class Report:
    """The outputs of a study with `params`, whose steps are run in `directory`."""

    def __init__(self, directory, params):
        (directory / "params.yaml").write_text(json.dumps(COMMON_PARAMS | params))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(directory)
            plan = make_plan()
        for step in plan.steps.values():
            if not (directory / step.id).exists():
                (directory / step.id).mkdir()
                inputs = {name: directory / step_id for name, step_id in step.inputs.items()}
                task = Task(
                    json.loads(json.dumps(step.settings)), directory / step.id, inputs, "cpu", lambda *_: None
                )
                plugins.load_object(get_step_import_path(step.kind))([task])
        summary_directory = directory / plan.get_first_step("summary").id
        self.figures_directory = directory / plan.get_first_step("figures").id
        paper_directory = directory / plan.get_first_step("paper").id
        self.values = json.loads((summary_directory / "reports/metrics.json").read_text())
        self.runs = pd.read_parquet(summary_directory / "data/metrics/runs.parquet")
        self.text = read_pdf_text(paper_directory / "reports/paper.pdf")
        self.plan = plan

    def list_figures(self, subject):
        return {
            file.stem.split(".")[-1]
            for file in self.figures_directory.glob(f"reports/figures/{subject}.*.png")
        }

    def read_table(self, name):
        return pd.read_csv(self.figures_directory / f"reports/tables/{name}.csv")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return Report(tmp_path_factory.mktemp("shapes"), SHAPES)


@pytest.mark.parametrize(
    ("subject", "figures"),
    [
        ("ladder.drift", "maps profiles bands octaves frequencies losses"),
        ("all.drift", "members losses"),
        ("shapes.plate", "maps profiles bands octaves frequencies losses"),
        ("shapes.heated", "maps profiles solutions bands octaves frequencies losses"),
        ("shapes.cart", "controls phase spectra spectrograms losses"),
        ("blind.cube", "maps profiles losses comparison"),
        ("exact.spring", "solutions phase frequencies"),
    ],
)
def test_figures_follow_the_shape(report, subject, figures):
    assert report.list_figures(subject) == set(figures.split())


def test_the_curves_of_repeated_runs_are_shown_once(report):
    assert "losses" in report.list_figures("again.plate")
    assert "Training loss (shapes, plate)" in report.text
    assert "Training loss (again, plate)" not in report.text


def test_without_a_reference_there_is_a_residual_and_no_error(report):
    runs = report.runs[report.runs["problem"] == "cube"]
    assert runs["relative_l2"].isna().all() and runs["reference"].str.startswith("none: ").all()
    assert not [key for key in report.values if key.startswith("blind") and "_l2" in key]
    assert list(report.read_table("blind.cube.errors"))[1:-1] == ["Residual on fresh points", "Loss"]
    small, wide = runs["fresh_residual"]
    ratio = report.values["blind.cube.effect.state=wide_over_small.fresh_residual.ratio"]
    assert ratio == pytest.approx(wide / small)
    section = re.search(r"\d blind \(cube\) (.*?) See ", report.text)[1]
    assert (
        "There is no reference" in section
        and "wide has too few seeds for a verdict on the residual" in section
    )
    assert not re.search("fails|accurate|median error", section)


def test_the_report_states_each_reference_and_where_it_limits_the_score(report):
    references = report.read_table("references").set_index("Problem")
    assert references.loc["plate", "Reference"] == "the exact formula"
    assert 1e-10 <= float(references.loc["spring", "Its own error"]) < 1e-8
    assert [key for key in report.values if "limited" in key] == ["exact.spring.small.limited_by_reference"]
    assert "limited by the reference" in report.read_table("exact.spring.errors")["Relative L2 error"][0]
    assert report.text.count("The score is limited by the reference") == 1


def test_a_scaled_control_run_is_not_taken_for_overfitted(report):
    assert set(report.runs["status"]) == {"finished"}


def test_elements_are_not_presented_as_a_network(report):
    assert report.read_table("exact.spring.errors")["Network"].tolist() == ["none (elements)"]
    assert report.text.count("The runs use the classical method elements") == 1


def test_the_paper_states_general_problems(report):
    for expected in ("Scaling.", "cosine and sine", "At values of the parameters"):
        assert expected in report.text
    assert "yx=qatx=1" in report.text.replace(" ", "")


@pytest.mark.slow
def test_a_fit_shows_its_data_and_a_free_horizon_its_own_time(tmp_path):
    (tmp_path / "readings.csv").write_text("t,x\n0.5,0.6\n1,0.37\n")
    fit = {"unknowns": {"k": 2}, "dynamics": {"x": "-k*x"}, "time": [0, 1], "initial": {"x": 1}}
    dash = {"unknowns": {"T": 3}, "dynamics": {"x": "u"}, "controls": ["u"], "time": [0, "T"]}
    dash |= {"initial": {"x": 0}, "target": {"x": 1}, "running_cost": "1 + u^2"}
    problems = {"fit": fit | {"data": "readings.csv"}, "dash": dash}
    report = Report(tmp_path, {"problems": problems, "experiments": {"e": build_experiment("fit", "dash")}})
    store = RunStore({step: tmp_path / step for step in report.plan.steps})
    catalog = ReportCatalog(
        build_run_table(report.plan.rows, store), store, report.values, {}, DisplayNames({})
    )

    def get_lines(name):
        (panel,) = next(entry for entry in catalog if entry.name == name).content().axes
        return {line.get_label().lstrip("\N{ZERO WIDTH SPACE}"): line.get_xydata() for line in panel.lines}

    assert sorted(get_lines("e.fit.solutions")["data"].tolist()) == [[0.5, 0.6], [1, 0.37]]
    end_times = {label: points[-1, 0] for label, points in get_lines("e.dash.controls").items()}
    assert end_times["optimum"] == pytest.approx(1, rel=1e-4)
    assert end_times["small / small"] == pytest.approx(report.values["e.dash.small/small.unknowns.T.median"])
    assert float(report.read_table("e.dash.unknowns")["T"][0]) == 1


EXAMPLES = {
    "problems": {name.removeprefix("fields/"): read_example(name) for name in FIELDS},
    "experiments": {"fields": build_experiment(*(name.removeprefix("fields/") for name in FIELDS))},
}


@pytest.mark.slow
def test_every_example_is_scored_and_drawn(tmp_path):
    report = Report(tmp_path, EXAMPLES)
    assert (report.runs["relative_l2"] > 0).all() and (report.runs["reference_error"] < 1e-6).all()
    for name, problem in EXAMPLES["problems"].items():
        expected = {"solutions"} if len(problem["domain"]) == 1 else {"maps", "profiles"}
        assert report.list_figures(f"fields.{name}") == expected | {
            "bands",
            "octaves",
            "frequencies",
            "losses",
        }
