"""The classical solve of a reconstruction accepts true solutions, and refutes slightly wrong ones."""

from typing import NamedTuple

import pytest
from reconstruction_cases import DISK, SQUARE, STOKES, STOKES_FLOW, FormulaNetworks, build_measured_problem

from pinn_priors.progress import NEVER
from pinn_priors.verification.reconstruction.forward_check import check_forward_solution

ROD = {"x": [0, 1], "t": [0, 1]}
SLOW = pytest.mark.slow


class Case(NamedTuple):
    """A problem's `definition`, the `formulas` of a solution, and an `error` in the first that breaks it."""

    definition: dict
    formulas: dict
    error: str
    unknowns: dict = {}


def define_problem(equations, conditions=(), fields="u", **keys):
    return {"fields": list(fields), "equations": equations, "conditions": list(conditions), **keys}


CONDUCTIVITY = {"k": {"coordinates": ["x", "y"], "guess": 1}}
CASES = {
    "coefficient_on_box": Case(
        define_problem(
            ["div(k*grad(u)) = exp(x)*(2*x + 4)"],
            ["u = x^2 + y^2 at boundary", "k = 1 at x = 0"],
            domain=SQUARE,
            unknown_fields=CONDUCTIVITY,
        ),
        {"u": "x**2 + y**2", "k": "exp(x)"},
        "x*y*(1 - x)*(1 - y)",
    ),
    "coefficient_on_disk": Case(
        define_problem(
            ["div(k*grad(u)) = exp(x)*(2*x + 4)"], ["u = 1 at boundary"], unknown_fields=CONDUCTIVITY, **DISK
        ),
        {"u": "x**2 + y**2", "k": "exp(x)"},
        "1 - x**2 - y**2",
    ),
    "flux_in_time_with_final_values": Case(
        define_problem(
            ["u_t = u_xx"],
            ["u = cos(x) at t = 0", "u_x = 0 at x = 0", "u_x = q at x = 1", "u = exp(-1)*cos(x) at t = 1"],
            domain=ROD,
            unknown_fields={"q": {"coordinates": ["t"], "guess": 0}},
        ),
        {"u": "exp(-t)*cos(x)", "q": "-exp(-t)*sin(1)"},
        "t*(1 - t)",
    ),
    "source_in_time_on_disk": Case(
        define_problem(
            ["u_t = laplacian(u) + f"],
            ["u = 0 at t = 0", "u = 0 at boundary"],
            **{**DISK, "domain": {**DISK["domain"], "t": [0, 1]}},
            unknown_fields={"f": {"coordinates": ["x", "y", "t"], "guess": 0}},
        ),
        {"u": "sin(t)*(1 - x**2 - y**2)", "f": "cos(t)*(1 - x**2 - y**2) + 4*sin(t)"},
        "t*(1 - x**2 - y**2)",
    ),
    "rate_of_ode": Case(
        define_problem(
            ["u_t = -k*u"],
            ["u = 1 at t = 0"],
            domain={"t": [0, 1]},
            unknown_fields={"k": {"coordinates": ["t"], "guess": 1}},
        ),
        {"u": "exp(-t**2)", "k": "2*t"},
        "t",
    ),
    "oscillator_without_initial_values": Case(
        define_problem(["u_tt = -k*u"], domain={"t": [0, 5]}, unknowns={"k": 1}),
        {"u": "sin(2*t + 1)"},
        "t",
        {"k": 4.0},
    ),
    "cauchy_problem": Case(
        define_problem(["laplacian(u) = 0"], ["u = sin(x) at y = 0", "u_y = sin(x) at y = 0"], domain=SQUARE),
        {"u": "exp(y)*sin(x)"},
        "y**2*(1 - y)*x*(1 - x)*10",
    ),
    "transport": Case(define_problem(["u_t = u_x"], domain=ROD), {"u": "sin(x + t)"}, "t*(1 - x)"),
    "dispersion": Case(define_problem(["u_t + u_xxx = 0"], domain=ROD), {"u": "sin(x + t)"}, "x*(1 - x)**2"),
    "wave": Case(define_problem(["u_tt = u_xx"], domain=ROD), {"u": "sin(x + t)"}, "t**2*x*(1 - x)"),
    "flow_on_box": Case(
        define_problem(STOKES, ["p = 0 at x = 0 and y = 0"], "uvp", domain=SQUARE), STOKES_FLOW, "x"
    ),
    "flow_on_disk": Case(define_problem(STOKES, ["integral(p) = 0"], "uvp", **DISK), STOKES_FLOW, "y**2"),
    "heat_on_disk": Case(
        define_problem(["u_t = laplacian(u)"], **{**DISK, "domain": {**DISK["domain"], "t": [0, 1]}}),
        {"u": "exp(-t)*sin(x)"},
        "t*(1 - x**2 - y**2)",
    ),
}
QUICK_CASES = ("rate_of_ode", "cauchy_problem", "transport")


def check_case(directory, case, formulas):
    problem = build_measured_problem(directory, case.definition, {"u": case.formulas["u"]})
    assert problem.is_reconstruction
    return check_forward_solution(problem, FormulaNetworks(problem, formulas, case.unknowns), 1e-3, NEVER)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK_CASES else SLOW) for name in CASES]
)
def test_true_solution_passes_and_perturbed_one_fails(tmp_path, name):
    case = CASES[name]
    report = check_case(tmp_path, case, case.formulas)
    assert not report.failures
    assert report.figures["state_error"] < 1e-4
    report = check_case(tmp_path, case, case.formulas | {"u": f"{case.formulas['u']} + 0.05*({case.error})"})
    assert report.failures
    assert not report.is_inconclusive


def test_stated_condition_that_is_not_imposed_is_checked(tmp_path):
    case = CASES["cauchy_problem"]
    report = check_case(tmp_path, case, {"u": "exp(y)*sin(x) + 0.01*y"})
    assert report.figures["state_error"] < 1e-4
    assert [failure.partition(" is ")[0] for failure in report.failures] == ["the violation of conditions.1"]


def test_coupled_transport_has_no_reference(tmp_path):
    formulas = {"u": "sin(x + t)", "v": "sin(x + t)"}
    case = Case(define_problem(["u_t = v_x", "v_t = u_x"], fields="uv", domain=ROD), formulas, "")
    report = check_case(tmp_path, case, formulas)
    assert report.is_inconclusive
    assert "cannot be completed" in report.failures[0]
    assert report.solution["v"].notna().all()
