"""The statements of PINNacle's cases."""

import pandas as pd
import pytest
import sympy
from cases import ROOT

import pinn_priors as pp
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.partials import substitute_fields

DIRECTORY = ROOT / "examples/pinnacle"


@pytest.mark.parametrize("name", ["poisson_inverse", "heat_inverse"])
def test_the_true_fields_of_an_inverse_case_solve_its_equation(name):
    problem = pp.load_problem(DIRECTORY / f"{name}.yaml")
    answers = pd.read_csv(DIRECTORY / "answers.csv").query("problem == @name")
    formulas = dict(zip(answers["quantity"], map(sympy.sympify, answers["expected"]), strict=True))
    (equation,) = problem.equations
    residual = substitute_fields(equation.residual, formulas, {})
    assert abs(problem.evaluate([residual], sample_region_points(problem, 50))).max() < 1e-11
    (rows,) = problem.data
    noise = rows.measured_values - problem.evaluate([formulas["u"]], rows.columns)[:, 0]
    assert noise.std() == pytest.approx(0.1, rel=0.05)
