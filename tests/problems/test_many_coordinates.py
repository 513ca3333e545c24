"""Parsing, validation and sampling in more than four coordinates."""

import numpy as np
import pytest
from many_coordinates import build_cube, format_sum, list_coordinates

from pinn_priors.errors import InputError
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice
from pinn_priors.problems.model import BOUNDARY
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.schema import define_problem
from pinn_priors.training.loss.derivative_plan import plan_network_pass

POISSON = build_cube(6) | {"equations": ["laplacian(u) = 1"], "conditions": ["u = 0 at boundary"]}


def test_a_derivative_may_name_coordinates_of_several_letters():
    problem = define_problem(POISSON | build_cube(11) | {"equations": ["laplacian(u) + u_x1x11 = 1"]})
    assert Partial("u", ("x1", "x11")) in problem.find_partials(problem.equations[0].residual)


def test_a_laplacian_in_20_coordinates_is_one_component_and_its_boundary_one_region():
    problem = define_problem(POISSON | build_cube(20))
    assert [condition.region for condition in problem.side_conditions] == [BOUNDARY]
    _, plan = plan_network_pass([problem.equations[0].residual], ["u"], list(problem.domain), {}, fold=True)
    assert len(plan.indices) == 21
    assert len(plan.operators) == 1


def test_a_condition_on_every_face_becomes_one_on_the_boundary():
    conditions = [f"u = 0 at {name} = {end}" for name in list_coordinates(6) for end in (-1, 1)]
    (merged,) = define_problem(POISSON | {"conditions": conditions}).side_conditions
    assert merged.region == BOUNDARY
    assert (
        len(define_problem(POISSON | {"conditions": ["u = 1 at x1 = -1", *conditions[1:]]}).side_conditions)
        == 12
    )


def test_every_pair_of_20_coordinates_is_covered_evenly():
    points = build_unit_lattice(1000, 20)
    for first in range(20):
        for second in range(first):
            counts, _, _ = np.histogram2d(points[:, first], points[:, second], 4, [(0, 1), (0, 1)])
            assert abs(counts / counts.mean() - 1).max() < 0.1


def test_sampled_points_may_be_changed_by_the_caller():
    problem = define_problem(POISSON)
    sample_region_points(problem, 16)["x1"][:] = 7
    assert sample_region_points(problem, 16)["x1"].max() < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"equations": [f"laplacian(u) = 1 + 1e6*exp(-30*{format_sum('#^2', 6)})"]},
            "concentrated in less than",
        ),
        ({"equations": [f"laplacian(u) = step(0.01 - {format_sum('#^2', 6)})"]}, "concentrated in less than"),
        ({"equations": ["laplacian(u) = delta(x1)"]}, "unsupported in more than 4 coordinates"),
        ({"equations": ["laplacian(u) + a*u = 0"], "unknowns": {"a": 1}}, "needs an integral"),
        ({"quantities": {"peak": "maximum(u)"}}, "takes a maximum in more than 4 coordinates"),
        (build_cube(21), "Use at most 20 besides t"),
    ],
)
def test_what_points_cannot_resolve_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        define_problem(POISSON | changes)
