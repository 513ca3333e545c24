"""A jump on a face of the domain has its limit from inside."""

import numpy as np
import pytest

from pinn_priors import build_problem, solve
from pinn_priors.classical.fields.reference import field_reference
from pinn_priors.problems.parsing.translation import translate_definition


def build_rod(condition, domain=(0, 1), **keys):
    conditions = [condition, f"u = 0 at x = {domain[0]}", f"u = 0 at x = {domain[1]}", "u = 0 at t = 0"]
    return build_problem(
        domain={"x": list(domain), "t": [0, 2]},
        fields=["u"],
        equations=["u_t = u_xx"],
        conditions=conditions,
        **keys,
    )


def evaluate_prescribed_value(problem, **point):
    condition = problem.conditions[1]
    return -problem.evaluate([condition.residual], {"u": 0.0, **condition.region.at, **point})[..., 0]


@pytest.mark.parametrize(
    ("condition", "point", "expected"),
    [
        ("step(x) at x = 0", {}, 1),
        ("step(-x) at x = 0", {}, 0),
        ("step(1 - x) at x = 1", {}, 1),
        ("sign(x - 1) at x = 1", {}, -1),
        ("step(t) at t = 0", {}, 1),
        ("step(t - 2) at t = 2", {}, 0),
        ("step(x^2) at x = 0", {}, 1),
        ("step(sqrt(x)) at x = 0", {}, 1),
        ("sign(sin(2*pi*x)) at x = 1", {}, -1),
        ("diff(abs(x), x) at x = 0", {}, 1),
        ("step(x + t) at x = 0 and t = 0", {}, 1),
        ("sign(x*(t - 1)) at x = 0", {"t": [0.5, 1.5]}, [-1, 1]),
        ("step(t) at x = 0", {"t": [0, 1, 2]}, [1, 1, 1]),
        ("step(x - t) at x = 0", {"t": [0, 1]}, [0, 0]),
        ("sign(sin(2*pi*x)) at t = 0", {"x": [0, 0.49, 0.51, 1]}, [1, 1, -1, -1]),
        ("step(x - 0.5) at x = 0.5", {}, 0.5),
        ("step(1e-9 - t) at t = 0", {}, 1),
        ("step(x - 1e-9) at x = 0", {}, 0),
    ],
)
def test_condition_has_the_limit_from_inside(condition, point, expected):
    problem = build_rod(f"u = {condition}")
    arrays = {name: np.array(values, float) for name, values in point.items()}
    np.testing.assert_array_equal(evaluate_prescribed_value(problem, **arrays), expected)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("start", "domain"), [("0.1*3", (0.3, 1)), (1.7e9, (1.7e9, 1.7e9 + 10))])
def test_jump_at_a_constant_is_on_the_face_despite_rounding(start, domain, symbolic):
    problem = build_rod(f"u = step(x - a) at x = {domain[0]}", domain, constants={"a": start})
    problem = translate_definition(problem.definition, symbolic=symbolic)
    assert evaluate_prescribed_value(problem, **problem.constants) == 1


def test_costs_and_dynamics_have_the_limit_on_a_free_horizon():
    problem = build_problem(
        unknowns={"T": 3, "delay": 0},
        time=[0, "T"],
        dynamics={"x": "step(t) + 10*step(t - delay)"},
        initial={"x": 0},
        terminal_cost="step(T - t)*x",
    )
    assert problem.evaluate([problem.costs[0].integrand], {"t": 3, "x": 1, "T": 7}) == 1
    rate = -problem.evaluate([problem.conditions[0].residual], {"t": 0, "x't": 0, "delay": np.array([-1, 1])})
    np.testing.assert_allclose(rate[:, 0], [11, 1])


def build_linear_profile():
    """Return the problem whose solution is 1 + 2 x. With steps of 1/2 it would be 1/2 + x."""
    conditions = ["u = step(x) at x = 0", "u_x = 2*step(1 - x) at x = 1"]
    return build_problem(domain={"x": [0, 1]}, fields=["u"], equations=["u_xx = 0"], conditions=conditions)


def test_reference_uses_the_limit():
    reference = field_reference(build_linear_profile(), 1e-6)
    np.testing.assert_allclose(reference.solution.at({"x": np.array([0.0, 1.0])})["u"], [1, 3], rtol=1e-6)


def test_network_uses_the_limit():
    result = solve(build_linear_profile(), method="network")
    assert result.status == "verified"
    np.testing.assert_allclose(result(x=np.array([0.0, 1.0]))["u"], [1, 3], rtol=1e-3)


def test_optimal_control_uses_the_limit():
    """The cost c^2 + (1 + c)^2 of a constant control c is least at c = -1/2, where x ends at 1/2."""
    problem = build_problem(
        dynamics={"x": "step(t) + u"},
        controls=["u"],
        time=[0, 1],
        initial={"x": 0},
        terminal_cost="step(1 - t)*x^2",
    )
    result = solve(problem)
    assert result.status == "verified"
    np.testing.assert_allclose(result(t=np.array([1.0]))["x"], 0.5, rtol=1e-5)
