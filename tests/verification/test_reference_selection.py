"""The selection of a reference solver, and a new solver as one class with one registration."""

import inspect
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import TINY, load_example

import pinn_priors as pp
from pinn_priors.problems.geometry.shapes import BoxShape
from pinn_priors.progress import NEVER
from pinn_priors.study.cache import fingerprint
from pinn_priors.study.execution.task import Task
from pinn_priors.study.planning.step import get_step_import_path
from pinn_priors.study.steps import baseline
from pinn_priors.verification import reference_selection
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.reference_selection import (
    REFERENCE_SOLVERS,
    select_reference_solver,
    tabulate_reference,
)
from pinn_priors.verification.references.interface import ReferenceSolver, SolutionReference
from pinn_priors.verification.table_verifier import TableVerifier

ROD = {
    "domain": {"x": [0, 1]},
    "fields": "u",
    "equations": "u_xx = -2",
    "conditions": ["u = 0 at x = 0", "u = 0 at x = 1"],
}
HEATED_ROD = ROD | {"equations": "u_xx = -f", "controls": ["f"], "costs": ["(u - 1)^2 + f^2"]}
DECAY = {"dynamics": {"x": "-x"}, "time": [0, 1], "initial": {"x": 1}}
FINAL_VALUE = DECAY | {"unknowns": {"start": 1}, "initial": {"x": "start"}, "target": {"x": 1}}


class FormulaSolver(ReferenceSolver):
    """Claims that `formula` of the coordinates, with `unknowns`, solves every problem that has one field."""

    def __init__(self, formula, **unknowns):
        self.formula = formula
        self.unknowns = unknowns

    def supports(self, problem):
        return len(problem.names) == 1

    def solve(self, problem, tolerance, deadline):
        (self.field_name,) = problem.names
        return SolutionReference(problem, self, "a new solver", uncertainty=1e-9, unknowns=self.unknowns)

    def at(self, points):
        return {self.field_name: self.formula(**points)}


@pytest.fixture
def register_solver(monkeypatch):
    return lambda solver: monkeypatch.setattr(
        reference_selection, "REFERENCE_SOLVERS", [solver, *REFERENCE_SOLVERS]
    )


@pytest.fixture
def build_on_other_shape():
    def build(problem):
        axis = problem.coordinates[-1]
        return replace(problem, shape=BoxShape((axis.name,), (axis.low - axis.length,), (axis.high,)))

    return build


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("heat_spike", "DensitySolver"),
        ("fields/helmholtz", "ExactSolver"),
        ("fitting/cracking", "FitSolver"),
        ("fitting/diffusivity", "FitSolver"),
        ("fitting/final_value", "OdeOptimumSolver"),
        ("pendulum", "OdeOptimumSolver"),
        ("logistic", "InitialValueSolver"),
        ("control/poisson_source", "FieldOptimumSolver"),
        ("fields/burgers", "FieldSolver"),
    ],
)
def test_each_kind_of_problem_has_its_solver_and_only_formulas_and_finite_elements_need_no_box(
    name, expected, build_on_other_shape
):
    problem = load_example(name)
    assert type(select_reference_solver(problem)).__name__ == expected
    moved_problem = build_on_other_shape(problem)
    supporting = [type(solver).__name__ for solver in REFERENCE_SOLVERS if solver.supports(moved_problem)]
    is_forward = not (problem.controls or problem.costs)
    assert supporting == ["ExactSolver"] * bool(problem.exact) + ["FiniteElementSolver"] * is_forward


def test_a_formula_is_tabulated_on_another_shape(build_on_other_shape):
    problem = build_on_other_shape(pp.build_problem(**ROD, exact="x*(1 - x)"))
    table = tabulate_reference(problem, 1e-7, point_count=3)
    assert table.values.ravel() == pytest.approx([0, 0.25, 0])


def test_without_ngsolve_a_network_is_trained_and_the_result_says_why(build_on_other_shape, monkeypatch):
    monkeypatch.setitem(sys.modules, "ngsolve", None)
    for name in [name for name in sys.modules if name.startswith("pinn_priors.classical.finite_elements.")]:
        monkeypatch.delitem(sys.modules, name)
    result = pp.solve(build_on_other_shape(pp.build_problem(**ROD)), tolerance=1e-2)
    assert result.status == "estimated"
    assert "there is no reference, since the finite-element library cannot be" in result.reason
    assert "pip install ngsolve" in result.reason
    assert result(x=0.5)["u"] == pytest.approx(0.25, rel=1e-2)


def test_without_a_solver_the_table_says_why(build_on_other_shape):
    table = tabulate_reference(build_on_other_shape(pp.build_problem(**HEATED_ROD)), 1e-4)
    assert table.values is None
    assert "supports a problem with controls" in table.method


def test_solve_verifies_a_network_against_a_new_solver(register_solver):
    register_solver(FormulaSolver(lambda x: x * (1 - x)))
    result = pp.solve(pp.build_problem(**ROD))
    assert result.verified, result.reason
    assert result.figures["reference_error"] == 1e-9


@pytest.mark.parametrize("start", [0, 1e9])
@pytest.mark.parametrize("rate", [1, 1.01])
def test_solve_verifies_elements_against_a_new_solver(start, rate, register_solver):
    register_solver(FormulaSolver(lambda t: np.exp(-rate * (t - start))))
    result = pp.solve(pp.build_problem(**DECAY | {"time": [start, start + 1]}))
    assert result.verified == (rate == 1)
    assert result.figures["reference_error"] == 1e-9
    assert result.table["t"].iloc[0] == start


@pytest.mark.parametrize("unknowns", [{"start": np.e}, {"start": 2.8}, {}])
def test_the_unknowns_are_compared_with_those_of_a_new_solver(unknowns):
    solver = FormulaSolver(lambda t: np.exp(1 - t), **unknowns)
    verifier = TableVerifier(solver, pp.build_problem(**FINAL_VALUE), 1e-5, NEVER)
    report = verifier(solver, {"start": np.e})
    assert report.figures["relative_l2"] == 0
    assert ["start" in failure for failure in report.failures] == [True] * (unknowns != {"start": np.e})


def test_train_scores_against_a_new_solver(register_solver):
    register_solver(FormulaSolver(lambda x: 7 * x))
    run = pp.train(pp.build_problem(**ROD), state=TINY, recipe={"steps": 1, "points": 8})
    assert run.reference["u"].to_numpy() == pytest.approx(7 * run.reference["x"])
    assert run.figures["reference_error"] == 1e-9


def test_the_baseline_of_a_study_comes_from_a_new_solver(register_solver, tmp_path):
    register_solver(FormulaSolver(lambda x: 7 * x))
    settings = {"problem": pp.build_problem(**ROD).definition}
    baseline.run([Task(settings, tmp_path, {}, "cpu", lambda *_: None)])
    table = Tabulation.load(tmp_path / "reference.npz")
    assert table.method == "a new solver"
    assert table.values.max() == 7


def test_the_hash_of_a_baseline_covers_every_solver(monkeypatch):
    edited_files = []
    read_bytes = Path.read_bytes

    def compute_hash():
        return fingerprint.FingerprintCache().compute_fingerprint((get_step_import_path("baseline"),))["code"]

    monkeypatch.setattr(
        Path, "read_bytes", lambda file: read_bytes(file) + b"EDITED = 1" * (file in edited_files)
    )
    hashes = {compute_hash()}
    for solver in REFERENCE_SOLVERS:
        edited_files.append(Path(inspect.getfile(type(solver))))
        hashes.add(compute_hash())
    assert len(hashes) == 1 + len(REFERENCE_SOLVERS)


def test_the_table_of_an_ode_optimum_has_its_fields():
    """The least energy that moves x' = a by 1 in the time 1 has a = 1."""
    transfer = {"dynamics": {"x": "a"}, "controls": "a", "time": [0, 1], "initial": {"x": 0}}
    table = tabulate_reference(pp.build_problem(**transfer, target={"x": 1}), 1e-8, point_count=5)
    assert table.values[0] == pytest.approx(np.c_[np.linspace(0, 1, 5), np.ones(5)])
