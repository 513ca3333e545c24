"""Random walks must recover a known error, which is added to an exact solution as a formula."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest
from many_coordinates import build_ball, build_cube, format_sum

from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem
from pinn_priors.problems.parsing.translation import parse_problem_expression
from pinn_priors.problems.quantities.solutions import FormulaSolution, evaluate_fields
from pinn_priors.problems.schema import define_problem
from pinn_priors.verification.error_estimate.random_walks import estimation, walkers
from pinn_priors.verification.error_estimate.random_walks.estimation import (
    estimate_by_random_walks,
    supports_random_walks,
)

SQUARED_RADIUS = format_sum("#^2", 5)
CENTRE = "x1 = 0 and x2 = 0 and x3 = 0 and x4 = 0 and x5 = 0"
BUMP = f"1e-3*exp(-{SQUARED_RADIUS})"
RIPPLE = "1e-3*(cos(2*x1 + x2) + x3)"


@dataclass
class FormulaNetworks:
    """A test double for `Networks`: the formulas of `windows`, which have the times between `edges`."""

    source: Problem
    windows: list[FormulaSolution]
    edges: np.ndarray
    marched_coordinate: str = "t"

    def evaluate_partials(self, partials, points):
        indices = np.searchsorted(self.edges[1:-1], points.get("t", 0))
        values = [window.evaluate_partials(partials, points) for window in self.windows]
        return {partial: np.choose(indices, [entry[partial] for entry in values]) for partial in partials}

    def at(self, points):
        return evaluate_fields(self, ["u"], points)


def build_networks(problem, *errors):
    """Return the definition g of `problem` plus one of the formulas `errors` in each of equal windows."""
    formulas = [parse_problem_expression(problem, f"g + {error}").expression for error in errors]
    windows = [FormulaSolution(replace(problem, exact={"u": formula})) for formula in formulas]
    return FormulaNetworks(problem, windows, np.linspace(0, 1, len(errors) + 1))


def build_problem(geometry, solution, operator, *conditions, **keys):
    """Return the problem on `geometry` whose `operator` and `conditions` have the values of `solution`."""
    statements = []
    for text in (operator, *conditions):
        expression, keyword, location = text.partition(" at ")
        statements.append(
            f"{expression.replace('#', 'u')} = {expression.replace('#', 'g')}{keyword}{location}"
        )
    block = {"definitions": {"g": solution}, "equations": statements[:1], "conditions": statements[1:]}
    return define_problem(geometry | block | keys)


def estimate_error(networks):
    """Return the estimate by random walks for `networks`, without a deadline."""
    assert supports_random_walks(networks)
    return estimate_by_random_walks(networks, lambda: None)


@pytest.fixture(autouse=True)
def reduce_walk_count(monkeypatch):
    monkeypatch.setattr(estimation, "SAMPLE_SIZES", [estimation.SampleSize(256, 6)])


CASES = {
    "anisotropic": (
        (build_cube(5), "x1*x2", "-laplacian(#) - #_x1x2 + 3*#_x3 + 2*#", "# at boundary"),
        [RIPPLE],
    ),
    "interior_error": (
        (build_ball(5), "x1", "laplacian(#)", "# at boundary"),
        [f"1e-3*(1 - {SQUARED_RADIUS})"],
    ),
    "robin": ((build_ball(5), "x1", "laplacian(#)", "diff(#, normal) + 3*# at boundary"), [BUMP]),
    "nonlinear_backward": (
        (
            build_cube(5, t=[0, 1]),
            f"{SQUARED_RADIUS}*t",
            "#_t + laplacian(#) - dot(grad(#), grad(#))",
            "# at boundary",
            "# at t = 1",
        ),
        [RIPPLE],
    ),
    "flux_and_windows": (
        (
            build_ball(5, t=[0, 1]),
            "x1*t",
            "#_t - laplacian(#)/10",
            "diff(#, normal) at boundary",
            "# at t = 0",
        ),
        ["0", f"t*{BUMP} + 1e-3"],
    ),
    "periodic": (
        (build_cube(5) | {"periodic": ["x1", "x2", "x3", "x4"]}, "x5", "laplacian(#) - 4*#", "# at boundary"),
        ["1e-3*(1 + cos(pi*x1))"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_estimate_matches_a_known_error(name):
    arguments, errors = CASES[name]
    problem = build_problem(*arguments)
    networks = build_networks(problem, *errors)
    points = sample_region_points(problem, 4096)
    exact_values = build_networks(problem, "0").at(points)["u"]
    expected = compute_relative_l2(networks.at(points)["u"], exact_values, np.ones(4096))
    estimate = estimate_error(networks)
    assert estimate.is_trusted
    assert estimate.relative_l2 == pytest.approx(expected, rel=0.25)


def test_the_error_of_a_value_is_estimated_and_that_of_a_derivative_is_not():
    quantities = {"value": f"u at {CENTRE}", "slope": f"u_x1 at {CENTRE}"}
    problem = build_problem(build_cube(5), "x1", "laplacian(#)", "# at boundary", quantities=quantities)
    estimate = estimate_error(build_networks(problem, BUMP))
    assert estimate.quantity_errors == {"value": pytest.approx(1e-3, rel=0.25)}


@pytest.mark.parametrize(
    ("geometry", "statements", "reason"),
    [
        (build_ball(5), ["laplacian(#)", "diff(#, normal) at boundary"], "do not reach a condition"),
        (build_cube(5, t=[0, 1]), ["#_t + laplacian(#)/10", "# at boundary", "# at t = 0"], "do not reach"),
        (build_cube(5), ["laplacian(#) - 2*#_x1x1", "# at boundary"], "neither elliptic nor parabolic"),
        (build_cube(5), ["laplacian(#) + 40*#", "# at boundary"], "scatter|do not reach|too far"),
    ],
    ids=["pure_neumann", "backward_heat", "hyperbolic", "helmholtz"],
)
def test_the_estimate_is_not_trusted_without_a_maximum_principle(monkeypatch, geometry, statements, reason):
    monkeypatch.setattr(walkers, "MAX_STEP_COUNT", 200)
    estimate = estimate_error(build_networks(build_problem(geometry, "x1", *statements), RIPPLE))
    assert not estimate.is_trusted
    assert re.search(reason, estimate.reason)


def test_a_wave_equation_gets_no_random_walks():
    conditions = ["# at boundary", "# at t = 0", "#_t at t = 0"]
    problem = build_problem(build_cube(5, t=[0, 1]), "x1", "#_tt - laplacian(#)", *conditions)
    assert not supports_random_walks(build_networks(problem, "0"))
