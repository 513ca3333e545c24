"""The key `parameters`: the model, single designs, and invalid input."""

import numpy as np
import pytest
import sympy

from pinn_priors.errors import InputError
from pinn_priors.problems.model import Coordinate
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.problems.schema import define_problem

ROD = {
    "parameters": {"k": [0.5, 2], "q": [-1, 1]},
    "constants": {"ratio": "q/k", "two": 2},
    "domain": {"x": [0, 1]},
    "fields": ["u"],
    "definitions": {"source": "two*ratio"},
    "equations": ["-u_xx = source"],
    "conditions": ["u = 0 at boundary"],
    "exact": "ratio*x*(1 - x)",
    "quantities": {"flux": "k*u_x at x = 0"},
}
VARIABLE_LENGTH = {
    "parameters": {"L": [1, 3]},
    "domain": {"x": [0, "L"]},
    "fields": ["u"],
    "equations": ["-u_xx = 2"],
    "conditions": ["u = 0 at x = 0", "u = 0 at x = L"],
    "exact": "x*(L - x)",
}


def test_parameters_are_inputs_and_not_coordinates():
    problem = define_problem(ROD)
    assert problem.parameters == (Coordinate("k", 0.5, 2), Coordinate("q", -1, 1))
    assert list(problem.domain) == ["x"]
    assert list(problem.inputs) == ["x", "k", "q"]
    assert problem.evaluate([sympy.sympify("k + q")], {"q": 1.0}) == [2.25]
    assert translate_definition(problem.definition).conditions == problem.conditions


def test_a_design_equals_the_problem_with_those_constants():
    design = define_problem(ROD).fix_parameters({"k": 0.7}).fix_parameters({"q": np.float64(0.3)})
    constants = {**ROD["constants"], "k": 0.7, "q": 0.3}
    expected = define_problem({**ROD, "parameters": None, "constants": constants})
    assert design.definition == expected.definition
    assert "parameters" not in design.definition
    assert design.conditions == expected.conditions
    assert design.exact == expected.exact
    assert design.quantities == expected.quantities


def test_only_a_parameter_can_be_fixed():
    with pytest.raises(InputError, match="two is not a parameter"):
        define_problem(ROD).fix_parameters({"two": 3})


def test_a_range_may_depend_on_a_parameter():
    problem = define_problem(VARIABLE_LENGTH)
    assert problem.domain["x"] == Coordinate("x", 0, 2)
    assert not problem.bounded
    assert problem.fix_parameters({"L": 3}).domain["x"].high == 3
    points = {"x": np.array([1.0, 1.0]), "L": np.array([1.0, 3.0])}
    actual_points = problem.to_actual(points, {})
    assert actual_points["x"] == pytest.approx([0.5, 1.5])
    assert problem.from_actual(actual_points, {})["x"] == pytest.approx(points["x"])
    assert problem.evaluate([problem.exact["u"]], points)[:, 0] == pytest.approx([0.25, 2.25])


def test_the_short_form_takes_parameters():
    problem = define_problem(
        {
            "parameters": {"r": [1, 2], "a": [0, 1]},
            "time": [0, 1],
            "dynamics": {"y": "-r*y"},
            "initial": {"y": "a"},
        }
    )
    assert list(problem.inputs) == ["t", "r", "a"]
    assert problem.side_conditions[0].residual == sympy.sympify("y - a")


def test_a_signal_covers_the_longest_range(tmp_path):
    (tmp_path / "load.csv").write_text("x,f\n0,1\n2.5,2\n")
    block = {**VARIABLE_LENGTH, "equations": ["-u_xx = f"], "signals": "load.csv", "exact": None}
    with pytest.raises(InputError, match="covers 0 to 3"):
        define_problem(block, tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constants": {"k": 1}}, "parameters.k is already defined under constants"),
        ({"parameters": {"k": [2, 1], "q": [0, 1]}}, "parameters.k is empty.*smaller value first"),
        ({"parameters": {"k": [2, 2], "q": [0, 1]}}, "parameters.k is empty.*`constants`"),
        ({"parameters": {"k": 2}}, "parameters.k is 2. It should be a range"),
        ({"parameters": {"k": [1, 2], "q": [0, "k"]}}, "parameters.q has 'k', which depends on k"),
        ({"parameters": {"k": [0, 2], "q": [1, 2]}}, "constants.ratio with k = 0, q = 1 divides by zero"),
        ({"parameters": {**ROD["parameters"], "c": [0, 1]}}, "parameters.c is in no equation"),
        ({"parameters": {f"p{index}": [0, 1] for index in range(17)}}, "over the limit of 16"),
        ({"equations": ["u_k = u_xx"]}, "differentiates by the parameter k"),
        ({"equations": ["diff(u, k) = u_xx"]}, "differentiates by the parameter k"),
        ({"equations": ["-u_xx = delta(x - k/4)"]}, "parameter k in the position of a delta"),
        ({"equations": ["div(where(x < k/4, 1, 2)*u_x) = q"]}, "parameter k in the position of an interface"),
        ({"conditions": ["u = 0 at x = k/4"]}, "parameter k in its location"),
        ({"conditions": ["u = 0 at k = 1"]}, "fixes the parameter k"),
        ({"conditions": ["u = 0 at x = 0"]}, "conditions are too few"),
        ({"shapes": {"a": {"box": {"x": [0, "k"]}}}}, "depends on an unknown or a parameter"),
        ({"domain": {"x": [0, "1 + 2*q"]}}, "domain.x has the length -1"),
        ({"exact": "q/1.25*x*(1 - x)"}, "exact does not satisfy the equation"),
        ({"data": "sensors.csv"}, "parameters cannot be combined with `data`"),
        ({"unknowns": {"a": 1}}, "parameters cannot be combined with `unknowns`"),
    ],
)
def test_invalid_parameters_are_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        define_problem({**ROD, **changes})
