"""The scales of a problem with parameters, against the closed forms of their trends."""

import json

import numpy as np
import pytest
import sympy

from pinn_priors import build_problem
from pinn_priors.problems.analysis.parametric.designs import interpolate_range, sample_designs
from pinn_priors.problems.analysis.parametric.estimation import (
    estimate_parametric_scales,
    fit_size_trends,
    fix_design,
)
from pinn_priors.problems.analysis.parametric.natural_rates import estimate_growth_rate, iterate_natural_rates
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.problems.formula_trees import parse_formula, serialize_formula
from pinn_priors.problems.functions import Exponential
from pinn_priors.problems.model import Coordinate


def estimate_rod_scales(parameters, equation, conditions=("u = 0 at x = 0", "u = 0 at x = 1")):
    problem = build_problem(
        parameters=parameters,
        domain={"x": [0, 1]},
        fields="u",
        equations=equation,
        conditions=list(conditions),
    )
    return estimate_parametric_scales(problem, estimate_scales)


def test_a_range_of_decades_is_divided_by_ratios():
    assert interpolate_range(Coordinate("Re", 10, 1000), 0.5) == pytest.approx(100)
    assert interpolate_range(Coordinate("Re", 10, 30), 0.5) == pytest.approx(20)
    assert interpolate_range(Coordinate("Re", 0, 1000), 0.5) == pytest.approx(500)


def test_a_load_and_a_stiffness_only_scale_a_linear_problem():
    scales = estimate_rod_scales({"f": [0, 1e3], "E": [1e9, 1e11], "a": [0.1, 1]}, "-E*(1 + a*x)*u_xx = f")
    assert scales.trends.scaled_out == ["f", "E"]
    soft = fix_design(scales, {"f": 1e3, "E": 1e9, "a": 0.5})
    stiff = fix_design(scales, {"f": 10, "E": 1e11, "a": 0.5})
    assert soft.sizes["u"] / stiff.sizes["u"] == pytest.approx(1e4)


@pytest.mark.parametrize(
    "equation",
    ["-u_xx + u^3 = f", "-u_xx = f + 1e-4*x", "-u_xx = exp(-(x - f/3)^2/1e-5)", "-u_xx + 1e-4*f*u = 1"],
    ids=["nonlinear", "small second load", "narrow moving load", "weak coefficient"],
)
def test_a_parameter_that_changes_the_shape_stays_an_input(equation):
    assert estimate_rod_scales({"f": [1, 2]}, equation).trends.scaled_out == []


def test_a_difference_of_temperatures_is_an_amplitude_even_where_it_changes_sign():
    parameters = {"a": [280, 400], "b": [280, 400], "h": [1, 9]}
    scales = estimate_rod_scales(parameters, "u_xx = h*(u - a)", ["u = b at x = 0", "u_x = 0 at x = 1"])
    designs = {"a": np.array([300, 300, 340]), "b": np.array([300, 320, 300]), "h": 2}
    equal, warm, cold = scales.problem.evaluate([scales.trends.build_size_factor("u")], designs)[:, 0]
    assert equal == pytest.approx(0, abs=1e-12)
    assert cold / warm == pytest.approx(-2)
    assert scales.trends.scaled_out == ["a", "b"]


def test_a_load_beside_another_is_no_amplitude():
    assert not estimate_rod_scales({"f": [0, 1]}, "-u_xx = f + x").trends.amplitudes


def test_observed_sizes_that_saturate_are_fitted_within_a_factor_of_two():
    scales = estimate_rod_scales({"h": [0.1, 10], "k": [0.1, 10]}, "k*u_xx = h*(u - 1)")
    designs = sample_designs(scales.problem.parameters)
    expected = designs["h"] / (designs["h"] + designs["k"])
    fitted = fit_size_trends(scales, {"u": expected})
    actual = (
        fitted.sizes["u"] * scales.problem.evaluate([fitted.trends.build_size_factor("u")], designs)[:, 0]
    )
    assert abs(np.log2(actual / expected)).max() < 1


def test_the_natural_frequency_and_growth_rate_of_a_first_order_system():
    problem = build_problem(
        parameters={"k": [100, 900], "r": [0.1, 0.2]},
        domain={"t": [0, 2]},
        fields=["x", "v"],
        equations=["x_t = v", "2*v_t = 4*r*v - k*x"],
        conditions=["x = 1 at t = 0", "v = 0 at t = 0"],
    )
    scales = estimate_parametric_scales(problem, estimate_scales)
    rate = next(iterate_natural_rates(scales, problem.time))
    assert rate.is_oscillatory
    assert problem.evaluate([rate.formula], {"k": 800, "r": 0.1})[0] == pytest.approx(20)
    assert estimate_growth_rate(scales) == pytest.approx(0.2, rel=0.01)


def test_a_stored_formula_keeps_its_value():
    k = sympy.Symbol("k")
    formula = -sympy.sqrt(k) * Exponential(0.1 * sympy.log(k / 3)) + sympy.pi
    restored = parse_formula(json.loads(json.dumps(serialize_formula(formula))))
    values = [expression.replace(Exponential, sympy.exp).subs(k, 2.0) for expression in (formula, restored)]
    assert float(values[1]) == pytest.approx(float(values[0]), rel=1e-14)
