import numpy as np
import pytest
import sympy

from pinn_priors.numerics.interval_mesh import map_to_cells
from pinn_priors.numerics.norms import compute_grid_weights, compute_relative_l2
from pinn_priors.problems.analysis.interval_arithmetic import compile_enclosure
from pinn_priors.problems.analysis.nonsmooth_features import (
    FeatureFinder,
    TooManyFeatures,
    build_path_ranges,
    find_features,
    list_feature_nodes,
)
from pinn_priors.problems.functions import FUNCTIONS, compile_vectorized
from pinn_priors.problems.parsing.expression_parser import parse_expression


def parse_formula(text):
    return parse_expression(text, {name: sympy.Symbol(name) for name in "txy"})


@pytest.mark.parametrize(
    "text",
    [f"{name}({', '.join('xy'[:count])})" for name, (count, _) in FUNCTIONS.items()]
    + ["x + y", "x*y", "x/y", "x^2", "x^3", "x^-2", "x^1.5", "x^-0.5", "x^100", "2^x", "abs(x)^y"],
)
def test_bounds_hold_and_are_attained(text):
    generator = np.random.default_rng(0)
    expression = parse_formula(text)
    x, y = np.sort(generator.uniform(-4, 4, (2, 2, 60)), 1)
    low, high = (bound[:, 0] for bound in compile_enclosure([expression])({"x": x, "y": y}))
    values = compile_vectorized([expression], "xy")(np.linspace(*x, 801)[:, None], np.linspace(*y, 9))[..., 0]
    tolerance = 1e-12 * abs(values)
    assert not ((values < low - tolerance) | (values > high + tolerance)).any()
    is_finite = np.isfinite(values).all((0, 1)) & np.isfinite([low, high]).all(0)
    np.testing.assert_allclose(
        values.min((0, 1))[is_finite], low[is_finite], 1e-3, 0.2 if "^y" in text else 0.01
    )
    np.testing.assert_allclose(values.max((0, 1))[is_finite], high[is_finite], 1e-3, 0.01)


@pytest.mark.parametrize(
    ("text", "area"),
    [
        ("exp(-((t - 37.3)/1e-5)^2)", 1e-5 * np.sqrt(np.pi)),
        ("exp(-((t - 50)/1e-3)^2)", 1e-3 * np.sqrt(np.pi)),
        ("exp(-(t^2 - 6*t + 9)/1e-4)", 1e-2 * np.sqrt(np.pi)),
        ("1/(1 + ((t - 61)/1e-6)^2)", 1e-6 * np.pi),
        ("1/cosh((t - 7)/1e-4)^2", 2e-4),
        ("tanh((t - 7)/1e-5) - tanh((t - 7.001)/1e-5)", 2e-3),
        ("step(1e-5 - abs(t - 12.3))", 2e-5),
        ("step(t - 3)*step(3.00001 - t)", 1e-5),
        ("max(0, 1 - abs(t - 80.1)/1e-4)", 1e-4),
        ("exp(-abs(t - 9)/1e-4)", 2e-4),
        ("exp(1e8*(cos(2*pi*t) - 1))", 100 / np.sqrt(2e8 * np.pi)),
    ],
)
def test_a_quadrature_between_the_features_finds_the_area(text, area):
    edges = np.r_[0, find_features([parse_formula(text)], "t", (0, 100)).locations, 100]
    points, weights = np.polynomial.legendre.leggauss(20)
    values = compile_vectorized([parse_formula(text)], "t")(map_to_cells(edges, points))[..., 0]
    assert np.diff(edges) / 2 @ values @ weights == pytest.approx(area, rel=1e-4)


@pytest.mark.parametrize("text", ["t^3 - t", "sin(1000*t)^2", "exp(sin(900*t))", "sqrt(sin(t)^2 + cos(t)^2)"])
def test_what_any_sample_shows_is_no_feature(text):
    assert not len(find_features([parse_formula(text)], "t", (0, 100)).locations)


def test_other_symbols_range_over_their_box():
    spot = parse_formula("exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-8) + step(x - 0.7)*y")
    box = {"y": (0, 1)}
    features = find_features([spot], "x", (0, 1), box)
    assert features.switches == pytest.approx([0.7], abs=1e-14)
    assert (abs(features.cuts - 0.3) < 6e-4).sum() >= 3
    moving = find_features([parse_formula("step(x - 0.2 - 0.5*y)")], "x", (0, 1), box)
    assert moving.switches == pytest.approx([0.2, 0.7])


def test_a_bump_in_a_state_is_found_where_a_path_crosses_it():
    finder = FeatureFinder(list_feature_nodes([parse_formula("exp(-((x - 4)/1e-5)^2)")]), "t", (0, 3))
    cuts = finder(np.array([0.0, 3]), build_path_ranges(lambda t: t[:, None] ** 2, ["x"])).cuts
    assert (abs(cuts - 2) < 2e-5).sum() >= 3


def test_endless_features_are_rejected():
    with pytest.raises(TooManyFeatures, match="limit"):
        find_features([parse_formula("sign(sin(1e7*t))")], "t", (0, 100))


def test_an_error_is_relative_to_how_far_each_variable_moves():
    t = np.linspace(0, 2 * np.pi, 1001)
    wave = np.sin(t)
    one = np.ones_like(t)
    reference = np.c_[wave, 6.4e6 + wave, 1e200 * wave, 5 * one, 0 * one]
    errors = compute_relative_l2(
        reference + np.array([1e-3, 1e-3, 0, 1e-3, 1e-3]), reference, compute_grid_weights(t)
    )
    np.testing.assert_allclose(errors, 1e-3 * np.array([2**0.5, 1.5**-0.5, 0, 0.2, 1]), 1e-4)
    assert compute_relative_l2(1e-3 * one, 0 * one, compute_grid_weights(t), floor=0.1) == pytest.approx(1e-2)


def test_an_error_on_an_uneven_grid_of_two_dimensions():
    x = np.linspace(0, 1, 400) ** 2
    y = np.linspace(0, 1, 300)
    assert compute_relative_l2(
        np.outer(x, y) + 0.01, np.outer(x, y), compute_grid_weights(x, y)
    ) == pytest.approx(0.03, 1e-4)
