"""A problem's classical solution, on the grids that runs are scored on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pinn_priors.aggregation.record_arrays import pack_reference
from pinn_priors.classical.fields.reference import PiecewiseSolution
from pinn_priors.io.files import replace_nonfinite
from pinn_priors.io.npz import read_archive, write_archive
from pinn_priors.io.vtk_files import write_vtk_files
from pinn_priors.metrics.design_quantities import store_design_quantities
from pinn_priors.metrics.ode_control import compute_control_metrics, get_sample_times
from pinn_priors.metrics.pde_control import compute_field_control_metrics
from pinn_priors.metrics.quantity_columns import QUANTITIES_KEY
from pinn_priors.metrics.reference_quantities import compute_reference_quantities
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.progress import NEVER
from pinn_priors.study.execution.baseline_files import QUADRATURE_FILE
from pinn_priors.study.execution.step_record import write_step_record
from pinn_priors.study.execution.task import Task
from pinn_priors.verification.point_sets import TensorGrid
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.reference_mesh import add_common_reference, generate_output_mesh
from pinn_priors.verification.reference_selection import select_reference_solver
from pinn_priors.verification.references.exact import ExactSolver
from pinn_priors.verification.references.field_optimum import FieldOptimumReference
from pinn_priors.verification.references.interface import (
    STUDY_TOLERANCE,
    MissingReference,
    Reference,
    ReferenceSolver,
)
from pinn_priors.verification.references.ode_optimum import OdeOptimumReference, OdeOptimumSolver
from pinn_priors.verification.surrogate.study_references import solve_design, solve_study_designs


def write_ode_reference(output_directory: Path, reference: Reference, cost_name: str) -> None:
    """Write `reference`, the classical optimal control of an ODE, to `reference.npz` in `output_directory`.

    The optimum's objective is stored as the metric `cost_name`. A failure is stored too, with its reason.
    """
    file = output_directory / "reference.npz"
    header: dict[str, Any] = {"problem": reference.problem.definition}
    if not isinstance(reference, OdeOptimumReference):
        reason = reference.reason if isinstance(reference, MissingReference) else "its solver states no cost"
        write_archive(file, header | {"method": f"none: {reason}", "metrics": {}}, {})
        return
    ode = reference.ode
    optimum = reference.optimum
    with np.errstate(all="ignore"):
        metrics = replace_nonfinite(compute_control_metrics(ode, optimum.path) | {cost_name: optimum.cost})
    times = get_sample_times(ode)
    header |= {"method": optimum.method, "metrics": metrics, "unknowns": dict(reference.unknowns)}
    values = optimum.path(times)[:, ode.field_columns]
    if reference.problem.quantities:
        table = Tabulation(reference.problem, TensorGrid.from_axes({TIME: times}), values[None])
        header[QUANTITIES_KEY] = compute_reference_quantities(reference, table)
    write_archive(file, header, {"t": times, "values": values})


def _write_shape_files(output_directory: Path, reference: Reference, table: Tabulation) -> None:
    """Write `reference` on weighted points and on a mesh that follow its shapes, to `output_directory`.

    `table` has it on a grid. Runs are scored on the points, and saved on the mesh.
    """
    if table.values is not None and (quadrature := reference.tabulate_slices()):
        quadrature.save(output_directory / QUADRATURE_FILE)
    if mesh := generate_output_mesh(reference.problem, NEVER):
        write_vtk_files(output_directory, add_common_reference(mesh, reference, table))


def write_field_reference(output_directory: Path, reference: Reference, cost_name: str) -> None:
    """Write the classical solution `reference`, on its grid, to `reference.npz` in `output_directory`.

    Any fitted constants and quantities are included. An optimal control also has its metrics, with its
    objective under the key `cost_name`.
    """
    problem = reference.problem
    header: dict[str, Any] = {"unknowns": dict(reference.unknowns)}
    if problem.controls and isinstance(reference, FieldOptimumReference):
        fields = reference.solution.solution
        assert isinstance(fields, PiecewiseSolution)
        metrics = compute_field_control_metrics(problem, fields.get_derivative_function)
        header["metrics"] = replace_nonfinite(metrics | {cost_name: reference.optimum.cost})
    elif problem.controls and isinstance(reference, MissingReference):
        header |= {"method": f"none: {reference.reason}", "metrics": {}}
    table = reference.tabulate_fields()
    if problem.quantities and table.values is not None:
        header[QUANTITIES_KEY] = compute_reference_quantities(reference, table)
    table.save(output_directory / "reference.npz", header)
    if not problem.is_tensor_product:
        _write_shape_files(output_directory, reference, table)


def write_design_references(output_directory: Path, problem: Problem) -> None:
    """Write classical solutions of `problem` at several designs to `reference.npz` in `output_directory`.

    Any quantities are included, at those designs and at the central one.
    """
    references = solve_study_designs(problem, STUDY_TOLERANCE)
    header = {}
    if problem.quantities and references.designs:
        center = solve_design(problem, problem.central_design, STUDY_TOLERANCE)
        header[QUANTITIES_KEY] = store_design_quantities(center, references.designs)
    references.table.save(output_directory / "reference.npz", header)


def _compute_reference(problem: Problem, excluded: type[ReferenceSolver]) -> Reference:
    """Return the classical solution of `problem`, or a `MissingReference` with the reason for a failure.

    The solver is selected automatically, from all but the class `excluded`.
    """
    solver = select_reference_solver(problem, [excluded])
    return solver.try_solve(problem, solver.get_study_tolerance(problem), NEVER)


def write_reference_record(task: Task) -> None:
    """Write the compact result that reports read, from `reference.npz` in the output directory of `task`."""
    header, arrays = read_archive(task.output_directory / "reference.npz")
    write_step_record(task, header, pack_reference(arrays))


def run(tasks: Sequence[Task]) -> None:
    """Solve the problem of the only task in `tasks` classically, as the reference for scoring runs.

    It writes `reference.npz`, and a compact copy for reports, to the task's output directory.
    """
    (task,) = tasks
    problem = translate_definition(task.settings["problem"])
    if problem.parameters:
        write_design_references(task.output_directory, problem)
    elif problem.controls and Ode.from_problem(problem):
        # These runs are scored by the optimal cost, which a formula does not give.
        write_ode_reference(task.output_directory, _compute_reference(problem, ExactSolver), "cost")
    else:
        # These are scored by their fields, whose error collocation does not estimate.
        write_field_reference(task.output_directory, _compute_reference(problem, OdeOptimumSolver), "cost")
    write_reference_record(task)
