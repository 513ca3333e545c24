"""The classical reference for general problems: its accuracy, its stated uncertainty and its refusals."""

import math

import numpy as np
import pytest
from cases import ROOT
from field_problems import (
    INSULATED_CONDITIONS,
    ROD,
    ROD_IN_TIME,
    SQUARE,
    UNIT_INTERVAL,
    WALL_CONDITION_TEMPLATE,
    ZERO_END_CONDITIONS,
    build_field_problem,
    solve_numerically,
)
from references import EXAMPLE_FILES, TEST_PROBLEM_FILES, compute_exact_error, compute_spot_value_error

from pinn_priors.classical.fields.basis import Basis
from pinn_priors.classical.fields.discretization import DiscreteSystem
from pinn_priors.classical.fields.layout_builder import build_layout
from pinn_priors.classical.fields.radau import RadauStepper
from pinn_priors.classical.fields.reference import NoReference, field_reference
from pinn_priors.classical.fields.steady import solve_steady
from pinn_priors.numerics.norms import compute_grid_weights
from pinn_priors.problems.schema import load_problem
from pinn_priors.progress import Deadline

FILES = {path.stem: path for path in EXAMPLE_FILES + TEST_PROBLEM_FILES}
EXPENSIVE_PROBLEMS = ("taylor_green", "cube")
ROUNDING_ERROR = 1e-13


def check_file(name, tolerance):
    problem = load_problem(FILES[name])
    reference = solve_numerically(problem, tolerance)
    assert reference.uncertainty <= tolerance
    if problem.exact:
        assert compute_exact_error(problem, reference) <= reference.uncertainty + ROUNDING_ERROR
    else:
        assert compute_spot_value_error(name, reference) <= tolerance


@pytest.mark.parametrize("name", [name for name in FILES if name not in EXPENSIVE_PROBLEMS])
def test_the_stated_uncertainty_bounds_the_error(name):
    check_file(name, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_every_file_settles_to_a_millionth(name):
    check_file(name, 1e-6)


@pytest.mark.slow
def test_burgers_meets_the_cole_hopf_integral_to_ten_digits():
    reference = solve_numerically(load_problem(FILES["burgers"]), 1e-10)
    nu = 0.01 / np.pi
    x, t, z = np.ix_(reference.axes(200**2)["x"], np.linspace(0.05, 1, 8), np.linspace(-12, 12, 2001))
    y = x - np.sqrt(4 * nu * t) * z
    kernel = np.exp(-np.cos(np.pi * y) / (2 * np.pi * nu) - z**2)
    expected = -(np.sin(np.pi * y) * kernel).sum(-1) / kernel.sum(-1)
    assert reference.uncertainty <= 1e-10
    assert abs(reference.at({"x": x[..., 0], "t": t[..., 0]})["u"] - expected).max() < 1e-10


def test_helmholtz_settles_to_ten_digits():
    check_file("helmholtz", 1e-10)


@pytest.mark.parametrize(("end", "order"), [("u = sin(3)", 5), ("u_x = 3*cos(3)", 4)])
def test_the_error_in_space_falls_at_the_stated_order(end, order):
    problem = build_field_problem(
        ROD, "u_xx + u^2 = sin(3*x)^2 - 9*sin(3*x)", f"u = 0 at x = 0; {end} at x = 1"
    )
    x = np.linspace(0, 1, 999)
    errors = []
    for cell_count in (32, 64):
        basis = Basis(build_layout(problem), {"x": np.linspace(0, 1, cell_count + 1)}, 4)
        values, _ = solve_steady(basis, None, 1e-13, lambda: None)
        errors.append(np.std(basis.to_piecewise(values)["u"].at({"x": x}) - np.sin(3 * x)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.3)


def test_the_error_in_time_falls_at_the_number_of_stages():
    basis = Basis(
        build_layout(build_field_problem({"t": [0, 8]}, "u_tt = -u", "u = 1 at t = 0; u_t = 0 at t = 0")),
        {},
        8,
    )
    t = np.linspace(0, 8, 999)
    errors = []
    for length in (1, 0.5):
        stepper = RadauStepper(basis, 1, lambda: None, False)
        stepper.integrate_span(np.arange(0, 8.1, length), lambda time: np.inf, np.inf)
        errors.append(np.std(basis.to_piecewise(*stepper.collect_history())["u"].at({"t": t}) - np.cos(t)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(7, abs=0.3)


@pytest.mark.parametrize("name", ["kovasznay_walls", "stream_function", "long_wave", "radiating_wall"])
def test_the_jacobians_are_the_derivatives_of_the_residual(name):
    layout = build_layout(load_problem(FILES[name]))
    generator = np.random.default_rng(0)
    mesh = {axis.name: axis.low + axis.length * np.array([0, 0.3, 1]) for axis in layout.axes}
    system = DiscreteSystem(Basis(layout, mesh, 6), layout.imposed)
    times = np.array([0.3])
    state, direction = generator.normal(size=(2, len(layout.initial_conditions) + 1, system.basis.size, 1))
    above, below = (system.compute_residual(state + step * direction, times) for step in (1e-4, -1e-4))
    actual = sum(
        jacobian @ component
        for jacobian, component in zip(system.compute_jacobians(state, times), direction, strict=True)
    )
    assert actual == pytest.approx((above - below) / 2e-4, rel=1e-6, abs=1e-8)


TRIANGLE = "min(abs({0}), 1 - abs({0}))*sign({0})"
HARD_PROBLEMS = {
    "a plucked string": build_field_problem(
        ROD_IN_TIME,
        "u_tt = u_xx",
        f"u = min(x, 1 - x) at t = 0; u_t = 0 at t = 0; {ZERO_END_CONDITIONS}",
        exact={"u": f"({TRIANGLE.format('x - t')} + {TRIANGLE.format('1 - x - t')})/2"},
    ),
    "a narrow source that moves over a background": build_field_problem(
        ROD_IN_TIME,
        "u_t = exp(-((x - 0.2 - 0.01*t)/1e-4)^2)/1e-4/sqrt(pi)",
        "u = x at t = 0",
        exact={"u": "x + 50*(erf((x - 0.2)/1e-4) - erf((x - 0.2 - 0.01*t)/1e-4))"},
    ),
    "a narrow spot in the middle of a cell": build_field_problem(
        ROD_IN_TIME,
        "u_t = 1e8*exp(-1e8*((x - 17/32)^2 + (t - 17/32)^2))",
        "u = x at t = 0",
        exact={"u": "x + 1e4*sqrt(pi)/2*exp(-1e8*(x - 17/32)^2)*(1 + erf(1e4*(t - 17/32)))"},
    ),
    "growth from a seed": build_field_problem(
        {"t": [0, 50]}, "u_t = u*(1 - u)", "u = 1e-12 at t = 0", exact={"u": "1/(1 + (1e12 - 1)*exp(-t))"}
    ),
    "a field that stays zero": build_field_problem(
        ROD_IN_TIME,
        "u_t = u_xx; v_t = u - exp(-pi^2*t)*sin(pi*x)",
        f"u = sin(pi*x) at t = 0; v = 0 at t = 0; {ZERO_END_CONDITIONS}",
        "uv",
        exact={"u": "exp(-pi^2*t)*sin(pi*x)", "v": "0"},
    ),
    "a flow that leaves at both ends": build_field_problem(
        {"x": [-1, 1], "t": UNIT_INTERVAL},
        "u_t + x*u_x = 0",
        "u = sin(3*x) at t = 0",
        exact={"u": "sin(3*x*exp(-t))"},
    ),
    "a condition in the middle of the time": build_field_problem(
        {"t": [-1, 1]}, "u_t = -2*t*u", "u = 1 at t = 0", exact={"u": "exp(-t^2)"}
    ),
}


@pytest.mark.parametrize("problem", HARD_PROBLEMS.values(), ids=HARD_PROBLEMS)
def test_the_uncertainty_bounds_the_error_on_rough_and_unusual_problems(problem):
    reference = solve_numerically(problem, 2e-3)
    assert compute_exact_error(problem, reference) - ROUNDING_ERROR <= reference.uncertainty <= 2e-3


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (build_field_problem(SQUARE, "u_xx + u_yy = cos(pi*x)", INSULATED_CONDITIONS), "one solution"),
        (
            build_field_problem(
                SQUARE, "u_xx + u_yy = 1", f"{INSULATED_CONDITIONS}; u = 0 at x = 0.5 and y = 0.5"
            ),
            "conditions.4",
        ),
        (
            build_field_problem(
                SQUARE, "u_xx + u_yy + 2*pi^2*u = sin(2*pi*x)", WALL_CONDITION_TEMPLATE.format("u = 0")
            ),
            "one solution",
        ),
        (
            build_field_problem(
                ROD_IN_TIME, "u_t = 0; v_xx = u", "u = sin(2*pi*x) at t = 0", "uv", periodic=["x"]
            ),
            "one sol",
        ),
        (build_field_problem(ROD, "u_xx + 5*exp(u) = 0", ZERO_END_CONDITIONS), "did not converge"),
        (build_field_problem(ROD, "0.01*u_xx + u - u^3 = 0", ZERO_END_CONDITIONS), "other solutions"),
        (
            build_field_problem(ROD_IN_TIME, "u_t = u_xx", f"u = sin(pi*x) at t = 1; {ZERO_END_CONDITIONS}"),
            "ill-posed",
        ),
        (
            build_field_problem(ROD_IN_TIME, "u_t + 0.1*u_x = 0", "u = x at t = 0; u = 1 - 0.1*t at x = 1"),
            "enters at x = 0",
        ),
        (
            build_field_problem(
                ROD_IN_TIME, "u_t = u_xx", f"u = sin(pi*x) at t = 0; u_t = 0 at t = 0; {ZERO_END_CONDITIONS}"
            ),
            "conditions.1",
        ),
        (build_field_problem(ROD, "u_xx = 8", f"{ZERO_END_CONDITIONS}; u >= -0.5"), "conditions.2"),
        (build_field_problem({"t": [0, 2]}, "u_t = u^2", "u = 1 at t = 0"), "blows up .* t = 1"),
        (
            build_field_problem(
                ROD, "u_xx = f", ZERO_END_CONDITIONS, controls=["f"], costs=["(u - 1)^2 + f^2"]
            ),
            "controls",
        ),
    ],
)
def test_a_problem_without_one_solution_is_refused(problem, reason):
    with pytest.raises(NoReference, match=reason):
        field_reference(problem, 1e-4)


def test_a_stop_gives_the_best_level_so_far():
    problem = load_problem(FILES["helmholtz"])
    with pytest.raises(NoReference, match="time limit was reached"):
        solve_numerically(problem, 1e-12, Deadline(end_time=0))

    class DeadlineAfterOneFifth(Deadline):
        def should_continue(self, message, fraction=None):
            return fraction < 0.2

    reference = solve_numerically(problem, 1e-12, DeadlineAfterOneFifth())
    assert 1e-12 < reference.uncertainty < 1e-2
    assert compute_exact_error(problem, reference) <= reference.uncertainty


def test_any_shape_of_points_gives_the_same_values_each_time():
    problem = load_problem(FILES["beam"])
    first = solve_numerically(problem, 1e-4)
    second = solve_numerically(problem, 1e-4)
    axes = first.axes(600)
    assert list(axes) == ["t", "s"]
    t, s = np.ix_(axes["t"], axes["s"][::2])
    values = first.at({"t": t, "s": s})["w"]
    assert np.array_equal(second.at({"s": s.T, "t": t.T})["w"], values.T)
    assert first.at(dict(zip("ts", np.broadcast_arrays(t, s), strict=True)))["w"] == pytest.approx(values)
    assert first.at({"t": t[3, 0], "s": s[0, 4]})["w"] == pytest.approx(values[3, 4])


@pytest.mark.parametrize("solve", [field_reference, solve_numerically])
def test_the_axes_resolve_a_thin_layer(solve):
    problem = build_field_problem(
        ROD, "1e-4*u_xx + u_x = 0", "u = 1 at x = 0; u = 0 at x = 1", exact={"u": "exp(-1e4*x)"}
    )
    reference = solve(problem, 1e-4)
    x = reference.axes(300)["x"]
    assert (len(x), x[0], x[-1]) == (300, 0, 1)
    assert compute_grid_weights(x) @ reference.at({"x": x})["u"] ** 2 == pytest.approx(0.5e-4, rel=0.01)


def test_a_formula_is_finite_at_the_first_instant():
    reference = field_reference(load_problem(FILES["quench"]), 1e-6)
    values = reference.at({"x": np.array([0, 0.5]), "t": np.array(0.0)})["u"]
    assert values == pytest.approx([0, 1], abs=1e-4)


def test_the_start_has_the_stated_values_beside_a_sudden_change():
    """Polynomials that meet the face's value ring around the initial value, by 10% of the jump."""
    reference = field_reference(load_problem(ROOT / "tests/problems/untuned/quenched_rod.yaml"), 1e-3)
    x = np.r_[0, np.geomspace(1e-5, 1, 20)]
    start, later = reference.at({"x": x, "t": np.array([[0.0], [0.1]])})["u"]
    assert start == pytest.approx([100] + 20 * [20])
    assert later == pytest.approx(
        [20 + 80 * math.erfc(position / math.sqrt(0.2)) for position in x], rel=1e-3
    )
