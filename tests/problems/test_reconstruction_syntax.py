"""The key `unknown_fields`, and data in place of conditions."""

import math

import pytest
import sympy

from pinn_priors.errors import InputError
from pinn_priors.problems.model import UnknownField
from pinn_priors.problems.parsing.translation import bind_unknowns, translate_definition
from pinn_priors.problems.schema import define_problem

ROD = {
    "domain": {"x": [0, 1], "t": [0, 2]},
    "constants": {"c": 3},
    "fields": ["u"],
    "unknown_fields": {"k": {}},
    "definitions": {"flux": "-k*u_x"},
    "equations": ["u_t + flux_x = c"],
    "conditions": ["u = 0 at boundary", "u = 0 at t = 0", "k = 1 at x = 1"],
    "data": "sensors.csv",
}
KNOWN_ROD = {**ROD, "unknown_fields": None, "definitions": {"flux": "-u_x"}}


@pytest.fixture
def directory(tmp_path):
    """Return a directory with a table in which u and k are measured at different points."""
    (tmp_path / "sensors.csv").write_text("x,t,u,k\n0.2,1,0.5,\n0.4,1,0.7,\n0.6,0,,1.5\n")
    return tmp_path


def test_an_unknown_field_is_neither_a_state_nor_a_control(directory):
    problem = define_problem(ROD, directory)
    assert problem.unknown_fields == (UnknownField("k", ("x",), sympy.S.One),)
    assert problem.dependence == {"u": ("x", "t"), "k": ("x",)}
    assert problem.states == ["u"]
    assert not problem.controls
    assert problem.is_reconstruction
    assert not problem.is_data_fit
    assert not problem.has_missing_conditions
    assert {rows.field: rows.columns["x"].tolist() for rows in problem.data} == {"u": [0.2, 0.4], "k": [0.6]}


@pytest.mark.parametrize(
    ("entries", "bounds", "expected"),
    [
        (["k"], None, UnknownField("k", ("x",), sympy.S.One)),
        ({"k": None}, [4, 16], UnknownField("k", ("x",), sympy.Integer(8), 4, 16)),
        ({"k": ["t", "x"]}, [2, None], UnknownField("k", ("x", "t"), sympy.Integer(4), 2, math.inf)),
        ({"k": "c + x"}, ["c", None], UnknownField("k", ("x",), sympy.sympify("3 + x"), 3, math.inf)),
        ({"k": {"coordinates": "t", "guess": 2}}, None, UnknownField("k", ("t",), sympy.Integer(2))),
    ],
)
def test_guess_coordinates_and_bounds_are_read(directory, entries, bounds, expected):
    problem = define_problem(
        {**ROD, "unknown_fields": entries, "bounds": bounds and {"k": bounds}}, directory
    )
    assert problem.unknown_fields == (expected,)
    assert not problem.bounded


def test_a_condition_on_an_unknown_field_does_not_count_for_a_state(directory):
    conditions = ["u = 0 at x = 0", "u = 0 at t = 0", "k = 1 at x = 1"]
    assert define_problem({**ROD, "conditions": conditions}, directory).has_missing_conditions


def test_an_unknown_field_may_be_a_boundary_value(directory):
    block = {
        **KNOWN_ROD,
        "unknown_fields": {"g": ["t"]},
        "conditions": ["u = g at boundary", "u = 0 at t = 0"],
    }
    assert not define_problem(block, directory).has_missing_conditions


def test_data_replace_conditions_also_in_a_stored_definition(directory):
    problem = define_problem({**KNOWN_ROD, "conditions": ["u = 0 at boundary"]}, directory)
    assert problem.has_missing_conditions
    assert not problem.is_data_fit
    assert translate_definition(problem.definition, symbolic=True).has_missing_conditions


def test_data_replace_a_part_of_a_boundary(directory):
    block = {
        **KNOWN_ROD,
        "unknowns": {"a": 1},
        "conditions": ["u = a at t = 0 and x < 0.5", "u = 0 at boundary"],
    }
    problem = define_problem(block, directory)
    assert problem.has_missing_conditions
    assert bind_unknowns(problem, {"a": 2}).has_missing_conditions


def test_data_replace_the_condition_opposite_a_face_with_two(directory):
    conditions = ["u = 0 at x = 0", "u_x = 1 at x = 0", "u = 0 at t = 0"]
    assert define_problem({**KNOWN_ROD, "conditions": conditions}, directory).has_missing_conditions


def test_the_short_form_takes_an_unknown_field(directory):
    block = {"time": [0, 2], "dynamics": {"u": "-r*u"}, "initial": {"u": 1}, "unknown_fields": "r"}
    problem = define_problem({**block, "data": "sensors.csv"}, directory)
    assert problem.dependence == {"u": ("t",), "r": ("t",)}
    assert not problem.has_missing_conditions


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": None}, "unknown_fields has k, but there is no `data`"),
        ({"unknown_fields": {"k": ["y"]}}, "unknown_fields.k.coordinates.y is not one of"),
        ({"unknown_fields": {"k": []}}, "Move a constant to `unknowns`"),
        ({"unknown_fields": {"k": {"gues": 1}}}, "unknown_fields.k.gues is unknown. Did you mean guess"),
        ({"unknown_fields": {"k": "1 + t"}}, "unknown_fields.k.guess depends on t"),
        ({"unknown_fields": {"k": "u"}}, "unknown_fields.k.guess depends on u"),
        ({"unknown_fields": {"k": "sqrt(x - 1/2)"}}, "guess is not finite"),
        (
            {"unknown_fields": {"k": 1}, "bounds": {"k": [2, 3]}},
            r"has the value 1, outside the bounds \[2, 3\]",
        ),
        ({"unknown_fields": ["k", "f"]}, "unknown_fields.f is in no equation"),
        ({"unknown_fields": ["k", "u"]}, "unknown_fields.u is already defined under fields"),
        ({"unknown_fields": [f"k{index}" for index in range(11)]}, "over the limit of 10"),
        ({"unknown_fields": 3}, "unknown_fields must be a map"),
        ({"bounds": {"k": [3, 2]}}, "bounds.k is empty"),
        ({"controls": ["f"]}, "controls cannot be combined with `unknown_fields`"),
        ({"costs": ["k_x^2"]}, "costs cannot be combined with `unknown_fields`"),
        ({**KNOWN_ROD, "conditions": ROD["conditions"][:2]}, "data requires an entry in"),
    ],
)
def test_invalid_reconstructions_are_rejected(directory, changes, message):
    with pytest.raises(InputError, match=message):
        define_problem({**ROD, **changes}, directory)
