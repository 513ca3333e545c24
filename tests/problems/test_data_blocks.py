"""The long form of `data` and `signals`: `file`, `columns` and `sigma`."""

import numpy as np
import pytest

from pinn_priors import InputError, build_problem
from pinn_priors.problems.data.tables import unpack_columns
from pinn_priors.problems.parsing.translation import bind_unknowns, translate_definition
from pinn_priors.reporting.text.problem_statement import build_problem_statement
from pinn_priors.study.cache.table_digests import replace_tables_with_checksums

KEYS = {
    "constants": {"scale": 4},
    "unknowns": {"k": 1},
    "dynamics": {"x": "v", "v": "-k*x"},
    "time": [0, 1],
    "initial": {"x": 1, "v": 0},
}
CONTENT = "t,x,v,error\n1,0.75,-0.5,0.3\n0,1.5,0,0.1\n0.5,1.25,,0.2\n"


@pytest.fixture
def build_fit(tmp_path):
    def build_from_content(content=CONTENT, **block):
        path = tmp_path / "file.csv"
        path.write_text(content)
        return build_problem(**KEYS, data={"file": path, **block})

    return build_from_content


def test_long_form_has_the_definition_of_the_short_form(build_fit, tmp_path):
    renamed = CONTENT.replace("t,x,v", "Day,450,v")
    mapped = build_fit(renamed, columns={"t": "Day", "x": 450})
    (tmp_path / "short.csv").write_text(CONTENT)
    short = build_problem(**KEYS, data=tmp_path / "short.csv")
    assert mapped.definition == short.definition
    assert set(short.definition["data"]) == {"columns", "packed"}
    assert mapped.data_source.columns == {"t": "Day", "x": "450", "v": "v"}
    assert mapped.data_source.row_count == 3
    assert translate_definition(mapped.definition).data_source is None


def test_signals_take_columns(tmp_path):
    (tmp_path / "file.csv").write_text("Clock,Setpoint\n0,1\n1,3\n")
    signals = {"file": tmp_path / "file.csv", "columns": {"t": "Clock", "r": "Setpoint"}}
    problem = build_problem(**KEYS, running_cost="(x - r)^2", signals=signals)
    np.testing.assert_equal(unpack_columns(problem.definition["signals"]), {"t": [0, 1], "r": [1, 3]})
    assert problem.signal_source.columns == signals["columns"]


@pytest.mark.parametrize(
    ("sigma", "expected"),
    [
        ({"x": "error", "v": 2}, {"sigma(x)": [0.1, 0.2, 0.3], "sigma(v)": [2, np.nan, 2]}),
        ({"v": "scale/8"}, {"sigma(v)": [0.5, np.nan, 0.5]}),
        (3, {"sigma(x)": [3, 3, 3], "sigma(v)": [3, np.nan, 3]}),
        ("error", {"sigma(x)": [0.1, 0.2, 0.3], "sigma(v)": [0.1, np.nan, 0.3]}),
    ],
)
def test_stated_sigma_becomes_a_column(build_fit, sigma, expected):
    columns = unpack_columns(build_fit(sigma=sigma).definition["data"])
    np.testing.assert_equal(columns, unpack_columns(build_fit().definition["data"]) | expected)


def test_pooled_sigma_enters_the_definition_and_the_run_id(build_fit):
    pooled = build_fit(sigma="pooled").definition
    default = build_fit().definition
    assert pooled["data"] == default["data"] | {"sigma": "pooled"}
    assert replace_tables_with_checksums({"problem": pooled}) != replace_tables_with_checksums(
        {"problem": default}
    )


def test_statement_lists_sigma_apart_from_the_columns(build_fit):
    lines = dict(build_problem_statement(build_fit(sigma={"x": 2}).definition))
    assert lines["Data"] == ['"a table of" t, x, v', '"with the standard deviations of" x']


@pytest.mark.parametrize(
    ("content", "block", "message"),
    [
        (CONTENT, {"sigma": {"x": 0}}, "data.sigma.x is 0. A standard deviation must be positive"),
        (CONTENT, {"sigma": {"x": "2*k"}}, "data.sigma.x is 2.k, which depends on an unknown"),
        (CONTENT, {"sigma": {"y": 1}}, "data.sigma.y is not one of the problem's fields"),
        (CONTENT, {"sigma": [1, 2]}, "data.sigma is .* It should be pooled, a number"),
        (CONTENT, {"sigma": {"x": "eror"}}, "no header 'eror' .* Did you mean error"),
        ("t,x\n0,1\n", {"sigma": {"v": 1}}, "data.sigma.v is stated, but the file has no values of v"),
        ("t,x,scale\n0,1,1\n", {"sigma": "scale"}, "both a constant and a header"),
        (CONTENT, {"columns": {"x": "v", "v": "v"}}, "one column 'v' for both x and v"),
        (CONTENT, {"columns": {"t": None}}, "data.columns.t is null"),
        (CONTENT, {"sheet": "Run"}, "is not an .xlsx workbook"),
        ("t,x,s\n0,1,1\n1,2,\n", {"sigma": {"x": "s"}}, "no value under 's' on line 3"),
        ("t,x,s\n0,1,-1\n1,,\n", {"sigma": {"x": "s"}}, "has -1 under 's' on line 2"),
        (CONTENT, {"columns": {"Day": "t"}}, "data.columns.Day is not .* Put the name first: {t: Day}"),
        (CONTENT, {"colums": {}}, "data.colums is unknown. Did you mean columns"),
    ],
)
def test_invalid_block_is_refused(build_fit, content, block, message):
    with pytest.raises(InputError, match=message):
        build_fit(content, **block)


def build_free_horizon(directory, time, first, last):
    """Return a problem with the free range `time` and a signal from `first` to `last`."""
    (directory / "signal.csv").write_text(f"t,r\n{first},1\n{last},2\n")
    return build_problem(
        unknowns={"T": 10},
        time=time,
        dynamics={"x": "r"},
        initial={"x": 0},
        target={"x": 5},
        signals=directory / "signal.csv",
    )


@pytest.mark.parametrize(
    ("time", "first", "last", "message"),
    [
        ([0, "T"], 100, 102, "gives r only from t = 100 to 102.* fixed start at 0"),
        ([0, "T"], 1, 20, "fixed start at 0"),
        ([0, "T"], -5, 0, "fixed start at 0"),
        (["-T", 0], -20, -1, "fixed end at 0"),
        (["-T", "T"], 100, 102, "-10 to 10 at the guesses"),
    ],
)
def test_signal_outside_a_free_range_is_refused(tmp_path, time, first, last, message):
    with pytest.raises(InputError, match=message):
        build_free_horizon(tmp_path, time, first, last)


@pytest.mark.parametrize(
    ("time", "first", "last"), [([0, "T"], 0, 2), (["-T", 0], -2, 0), (["-T", "T"], 0, 2)]
)
def test_signal_is_constant_towards_a_free_end(tmp_path, time, first, last):
    problem = bind_unknowns(build_free_horizon(tmp_path, time, first, last), {"T": 7})
    points = {"t": np.array([problem.time.low, problem.time.high]), "x't": 0}
    assert (-problem.evaluate([problem.equations[0].residual], points)).ravel().tolist() == [1, 2]
