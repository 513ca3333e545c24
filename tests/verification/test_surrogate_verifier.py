"""The verifier of a surrogate, on formulas whose error at each design is known."""

import time
from dataclasses import replace

import numpy as np
import pytest
import sympy

import pinn_priors as pp
from pinn_priors.problems.quantities.solutions import FormulaSolution
from pinn_priors.progress import NEVER, Deadline
from pinn_priors.verification.references.interface import MissingReference
from pinn_priors.verification.surrogate import design_selection
from pinn_priors.verification.surrogate.design_selection import DesignSelector
from pinn_priors.verification.surrogate.design_solver import DesignSolver
from pinn_priors.verification.surrogate.verifier import SurrogateVerifier

TOLERANCE = 1e-3
ROD = {
    "parameters": {"q": [1, 3], "k": [1, 2]},
    "domain": {"x": [0, 1]},
    "fields": "T",
    "equations": "k*T_xx = -2*q",
    "conditions": ["T = 0 at x = 0", "T = 0 at x = 1"],
}
ROD_SOLUTION = "q/k*x*(1 - x)"
CORNER_SPIKE = "0.01*exp(-10000*(3 - q + k - 1))"
"""A relative error that is negligible except at the corner q = 3, k = 1."""


@pytest.fixture(autouse=True)
def use_few_designs(monkeypatch):
    monkeypatch.setattr(design_selection, "MIN_HELD_OUT_INTERIOR_COUNT", 2)
    monkeypatch.setattr(design_selection, "MONITORED_INTERIOR_COUNT", 1)


def build_rod(**keys):
    """Return the problem of a heated rod with its exact solution, and with `keys` replaced."""
    return pp.build_problem(**ROD | {"exact": {"T": ROD_SOLUTION}} | keys)


def build_surrogate(problem, relative_error="0", formula=ROD_SOLUTION):
    """Return a solution of `problem` that is the text `formula` times 1 plus the text `relative_error`."""
    expression = sympy.sympify(f"({formula})*(1 + {relative_error})")
    return FormulaSolution(replace(problem, exact={problem.names[0]: expression}))


def test_the_worst_design_is_reported_with_its_values():
    problem = build_rod()
    report = SurrogateVerifier(problem, TOLERANCE, NEVER)(build_surrogate(problem, "1e-4*q/k"))
    assert (report.failures, report.final_check) == ([], None)
    assert report.figures["relative_l2"] == pytest.approx(3e-4)
    assert "the worst design is q = 3, k = 1, with a relative L2 error of 3.0e-04" in report.remarks
    designs = report.designs
    assert designs["relative_l2"].to_numpy() == pytest.approx(1e-4 * designs["q"] / designs["k"])
    assert len(designs.query("is_held_out and q in (1, 3) and k in (1, 2)")) == 4
    x, q, k, expected = report.reference[["x", "q", "k", "T"]].to_numpy().T
    assert expected == pytest.approx(q / k * x * (1 - x))
    assert set(zip(q, k, strict=True)) == {(2, 1.5), (3, 1), (1, 1), (3, 2)}


@pytest.mark.parametrize(("error", "is_verified"), [("8e-4", True), ("2e-3", False)])
def test_held_out_designs_are_checked_only_once_training_has_stopped(error, is_verified):
    problem = build_rod()
    report = SurrogateVerifier(problem, TOLERANCE, NEVER)(build_surrogate(problem, error))
    assert report.failures and not report.designs["is_held_out"].any()
    final_report = report.final_check()
    assert final_report.designs["is_held_out"].sum() == 8
    assert (not final_report.failures) == is_verified


def test_designs_that_have_failed_a_solution_are_replaced():
    problem = build_rod()
    verifier = SurrogateVerifier(problem, TOLERANCE, NEVER)
    first = verifier(build_surrogate(problem, CORNER_SPIKE))
    assert first.failures == [
        "a check fails at 1 of 14 designs: at q = 3, k = 1, the relative L2 error of T is 1.0e-02, "
        "over the tolerance of 1e-03"
    ]
    assert verifier(build_surrogate(problem, CORNER_SPIKE)).final_check
    second = verifier(build_surrogate(problem))
    assert not second.failures
    held_out = second.designs.query("is_held_out")
    assert len(held_out) == 4 and set(held_out["q"]).isdisjoint(first.designs["q"])
    assert any("but no corner" in remark for remark in second.remarks)


def test_corners_are_bounded_balanced_and_never_drawn_twice():
    names = "abcdefg"
    problem = build_rod(
        parameters=dict.fromkeys(names, (0.1, 0.7)), exact={}, equations="T_xx = a+b+c+d+e+f+g"
    )
    selector = DesignSelector(problem)
    corner_sets = []
    for designs in (selector.draw_initial_designs(), selector.draw_held_out_designs()):
        rows = np.array([list(planned.design.values()) for planned in designs])
        corners = rows[np.isin(rows, (0.1, 0.7)).all(1)]
        assert (corners == 0.7).sum(0).tolist() == [design_selection.MAX_CORNER_COUNT // 2] * len(names)
        corner_sets.append(set(map(tuple, corners)))
    assert {(0.1,) * 7, (0.7,) * 7} <= corner_sets[0] and corner_sets[0].isdisjoint(corner_sets[1])


@pytest.mark.parametrize("is_ill_posed", [False, True])
def test_a_design_without_a_reference_is_counted_and_blocks_verification(monkeypatch, is_ill_posed):
    solve = DesignSolver.solve

    def solve_or_fail(solver, problem, tolerance, deadline):
        if problem.constants["q"] == 3:
            return MissingReference(problem, "it diverges", is_ill_posed=is_ill_posed)
        return solve(solver, problem, tolerance, deadline)

    monkeypatch.setattr(DesignSolver, "solve", solve_or_fail)
    problem = build_rod()
    report = SurrogateVerifier(problem, TOLERANCE, NEVER)(build_surrogate(problem))
    (failure,) = report.failures
    assert "at 2 of 14 designs: at q = 3" in failure and "since it diverges" in failure
    assert report.is_inconclusive != is_ill_posed
    assert report.designs["relative_l2"].isna().sum() == 2


def test_a_solution_is_not_verified_without_time_for_held_out_designs():
    problem = build_rod()
    report = SurrogateVerifier(problem, TOLERANCE, Deadline(time.monotonic()))(build_surrogate(problem))
    assert report.is_inconclusive
    assert "`time_limit` left no time for 13 further designs" in report.remarks


def test_a_load_of_zero_has_a_reference_and_a_norm():
    keys = {"parameters": {"q": [0, 3e6]}, "constants": {"k": 1}, "quantities": {"peak": "T at x = 0.5"}}
    problem = build_rod(exact={}, **keys)
    verifier = SurrogateVerifier(problem, TOLERANCE, NEVER)
    report = verifier(build_surrogate(problem, formula="(q + 1)*x*(1 - x)"))
    assert not report.failures
    median_load = report.designs.query("q > 0")["q"].median()
    assert report.designs.query("q == 0")["relative_l2"].item() == pytest.approx(10 / median_load)
    assert verifier(build_surrogate(problem, formula="(q + 1e3)*x*(1 - x)")).failures


def test_a_small_load_is_checked_relative_to_itself():
    problem = build_rod(parameters={"q": [1, 1e4], "k": [1, 2]})
    report = SurrogateVerifier(problem, TOLERANCE, NEVER)(build_surrogate(problem, "0.01/q"))
    assert report.final_check().figures["relative_l2"] == pytest.approx(0.01)


def test_quantities_are_checked_at_each_design_on_its_own_domain():
    keys = {"parameters": {"L": [1, 3]}, "dynamics": {"x": "-x"}, "time": [0, "L"], "initial": {"x": 1}}
    problem = pp.build_problem(**keys, quantities={"rate": "x_t at t = L", "area": "integral(x)"})
    verifier = SurrogateVerifier(problem, TOLERANCE, NEVER)
    report = verifier(build_surrogate(problem, formula="exp(-t*L/2)"))
    assert not report.failures
    designs = report.designs
    for prefix in ("quantities", "reference_quantities"):
        assert designs[f"{prefix}.rate"].to_numpy() == pytest.approx(-np.exp(-designs["L"]))
        assert designs[f"{prefix}.area"].to_numpy() == pytest.approx(1 - np.exp(-designs["L"]))
    assert report.quantities["area"] == pytest.approx(1 - np.exp(-2))
    (failure,) = verifier(build_surrogate(problem, "0.1*exp(-10000*(2 - t))", "exp(-t*L/2)")).failures
    assert "the distance of rate" in failure
