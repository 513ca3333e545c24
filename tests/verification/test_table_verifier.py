"""The error against a tabulated reference where a feature moves, and the pointer to a good reference."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from field_problems import ROD, ZERO_END_CONDITIONS, build_field_problem

from pinn_priors.progress import NEVER
from pinn_priors.verification.error_metrics import compute_field_errors
from pinn_priors.verification.network_verifier import NetworkVerifier
from pinn_priors.verification.reference_selection import select_reference_solver
from pinn_priors.verification.references.fields import FieldSolver
from pinn_priors.verification.report import Verification
from pinn_priors.verification.table_verifier import TableVerifier

WIDTH = 0.01


@pytest.mark.parametrize("axes", ["xy", pytest.param("xyz", marks=pytest.mark.slow)])
def test_an_error_inside_a_narrow_moving_spot_is_measured(axes):
    spot = f"exp(-({' + '.join(f'({axis} - 0.2 - 0.{6 - k}*t)^2' for k, axis in enumerate(axes))})/{WIDTH}^2)"
    problem = build_field_problem(
        dict.fromkeys([*axes, "t"], (0, 1)),
        f"u_t = diff({spot}, t)",
        f"u = {spot} at t = 0",
        exact={"u": spot},
    )
    verifier = TableVerifier(select_reference_solver(problem), problem, 1e-4, NEVER)

    def evaluate_with_error(points):
        values = verifier.reference.solution.at(points)["u"]
        return {"u": values + 1e-3 * values**4}

    report = verifier(SimpleNamespace(at=evaluate_with_error), {})
    # The fourth power of a Gaussian has half its width along each axis.
    expected = 1e-3 * 0.5 ** (len(axes) / 2)
    assert 0.9 * expected < report.figures["relative_l2"] < 2 * expected
    slices = verifier.slice_table
    assert compute_field_errors(slices, slices.values + 1e-3 * slices.values**4) == pytest.approx(
        expected, rel=0.3
    )


def test_a_failed_network_points_to_the_reference_and_its_error():
    problem = build_field_problem(ROD, "u_xx = sin(20*x)", ZERO_END_CONDITIONS)
    networks = SimpleNamespace(at=lambda points: {"u": 0 * points["x"]}, unknowns={}, misfit=1.0)
    report = NetworkVerifier(problem, 1e-4, True, NEVER)(networks)
    (remark,) = report.remarks
    assert f"estimated error of {report.figures['reference_error']:.0e}, is in reference.csv" in remark


@pytest.mark.parametrize(
    ("values", "failures", "is_fatal"), [(1.0, [], False), (np.nan, ["no"], False), (1.0, ["no"], True)]
)
def test_the_reference_is_not_recommended_after_a_pass_or_if_it_is_at_fault(values, failures, is_fatal):
    table = pd.DataFrame({"x": [0.0], "u": [values]})
    report = Verification(table, table, failures=failures, has_fatal_failure=is_fatal)
    report.recommend_reference()
    assert not report.remarks


def verify_zero_field(problem, solver=None):
    verifier = TableVerifier(solver or select_reference_solver(problem), problem, 1e-4, NEVER)
    return verifier(SimpleNamespace(at=lambda points: {"u": 0 * points["x"]}), {})


def test_a_problem_that_no_solver_supports_is_inconclusive():
    problem = build_field_problem(ROD, "u_xx = 1", ZERO_END_CONDITIONS)
    assert verify_zero_field(problem, select_reference_solver(problem, [FieldSolver])).is_inconclusive


@pytest.mark.parametrize(
    ("equation", "conditions"),
    [("u_xx = 0", "u_x = 0 at x = 0; u_x = 0 at x = 1"), ("u_xx + pi^2*u = 1", ZERO_END_CONDITIONS)],
)
def test_a_problem_that_is_refused_as_ill_posed_is_not_inconclusive(equation, conditions):
    report = verify_zero_field(build_field_problem(ROD, equation, conditions))
    assert report.failures[0].startswith("there is no reference")
    assert not report.is_inconclusive


@pytest.mark.parametrize(("error", "expected"), [(1e-5, True), (1e-3, True), (2e-3, False), (np.nan, False)])
def test_an_inaccurate_reference_refutes_only_errors_beyond_its_own(error, expected):
    report = Verification(pd.DataFrame(), pd.DataFrame())
    report.record_missing_reference("the reference is good only to 1e-3")
    report.check_tolerance("the error", error, 1e-4, reference_error=1e-3)
    assert report.is_inconclusive == expected


def test_a_failure_against_an_accurate_reference_is_conclusive():
    report = Verification(pd.DataFrame(), pd.DataFrame())
    report.check_tolerance("the error", 1.2e-4, 1e-4, reference_error=4e-5)
    assert not report.is_inconclusive
