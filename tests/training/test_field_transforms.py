"""The formula of an unknown field, and its training by an ordinary recipe."""

import numpy as np
import pytest
import sympy
from cases import TINY, build_run_settings
from reconstruction_cases import ROD, build_measured_problem

import pinn_priors as pp
from pinn_priors.problems.analysis.unknown_fields import is_logarithmic
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.field_transforms import build_unknown_field_formula

DIFFUSION = "u_t = diff(k*u_x, x)"
ROD_SOLUTION = {"u": "2*log(1 + x) - x", "k": "1 + x"}


def build_evolution(directory, equation, wall="u = 0", guess=2, **keys):
    """Return a problem in x and t with the unknown field k, in `equation` or in the condition `wall`."""
    definition = {
        "domain": {"x": [0, 1], "t": [0, 1]},
        "fields": ["u"],
        "unknown_fields": {"k": {"coordinates": ["x" if wall == "u = 0" else "t"], "guess": guess}},
        "equations": [equation],
        "conditions": ["u = x at t = 0", "u = 0 at x = 0", f"{wall} at x = 1"],
    }
    return build_measured_problem(directory, definition | keys, {"u": "x"})


def evaluate_formula(problem, outputs, x=0.5):
    """Return the unknown field of `problem` at `x`, for each of the network's `outputs`."""
    (field,) = problem.unknown_fields
    formula = build_unknown_field_formula(problem, field, None, lambda _label, value: sympy.Float(value))
    return problem.evaluate([formula], {"k": np.array(outputs, float), "x": x})[:, 0]


@pytest.mark.parametrize(
    ("equation", "keys", "expected"),
    [
        (DIFFUSION, {}, True),
        ("k*u_t = u_xx", {}, True),
        ("u_t = u_xx/k", {}, True),
        ("u_t = u_xx", {"wall": "u_x + k*u = 0"}, True),
        ("u_t = u_xx - k*u", {"bounds": {"k": [0, None]}}, True),
        ("u_t = u_xx - k*u", {}, False),
        ("u_t + k*u_x = u_xx", {}, False),
        ("u_t = exp(k)*u_xx", {}, False),
        ("u_t = u_xx", {"wall": "u_x = k"}, False),
        ("u_t = u_xx + k", {"bounds": {"k": [0, None]}}, False),
    ],
)
def test_only_a_coefficient_that_must_stay_positive_is_logarithmic(tmp_path, equation, keys, expected):
    problem = build_evolution(tmp_path, equation, **keys)
    assert is_logarithmic(problem, *problem.unknown_fields) == expected


@pytest.mark.parametrize("equation", [DIFFUSION, "u_t = u_xx + k"])
def test_a_field_starts_at_its_guess_and_approaches_its_bounds(tmp_path, equation):
    problem = build_evolution(tmp_path, equation, guess="2 + x", bounds={"k": [0.5, 9]})
    assert evaluate_formula(problem, [-1e4, 0, 1e4], x=0.9) == pytest.approx([0.5, 2.9, 9], rel=1e-4)
    assert (np.diff(evaluate_formula(problem, np.linspace(-2, 2, 41))) > 0).all()


def test_a_study_gives_each_unknown_field_the_control_network(tmp_path):
    fields = {"k": {"guess": 3}, "f": {}}
    definition = ROD | {"unknown_fields": fields, "equations": ["diff(k*u_x, x) + f = 0"]}
    build_measured_problem(tmp_path, definition, {"u": "x"})
    block = definition | {"data": str(tmp_path / "data.csv")}
    model = FieldModel(build_run_settings(block, TINY, TINY | {"width": 3, "depth": 1}))
    assert [head.outputs for head in model.heads.values()] == [["u"], ["k"], ["f"]]
    assert model.count_weights_by_role()["control_weights"] == 2 * (3 + 3 + 3 + 1)


@pytest.mark.slow
def test_a_recipe_recovers_a_field_and_is_scored_on_it(tmp_path):
    problem = build_measured_problem(tmp_path, ROD | {"exact": ROD_SOLUTION}, {"u": ROD_SOLUTION["u"]})
    recipe = {"optimizer": "lm", "steps": 30, "points": 60, "weights": {"cost": 1}}
    run = pp.train(problem, state=TINY, control=TINY | {"depth": 1}, recipe=recipe)
    x = np.linspace(0, 1, 201)
    error = np.linalg.norm(run(x=x)["k"] - 1 - x) / np.linalg.norm(1 + x)
    assert error < 0.01
    assert error / 2 < run.figures["relative_l2"] < 0.05
