"""The VTK files of a result."""

from pathlib import Path

import pandas as pd

from pinn_priors.api.expression_evaluation import EvaluableSolution
from pinn_priors.io.output_directory import DESIGNS_FILE, list_unmodified_files
from pinn_priors.io.vtk_files import (
    COLLECTION_FILE,
    MAX_FRAME_COUNT,
    STEADY_FILE,
    MeshData,
    format_frame_name,
    read_vtk_files,
    write_vtk_files,
)
from pinn_priors.problems.model import Problem
from pinn_priors.problems.quantities.design_solution import DesignSolution
from pinn_priors.reporting.mesh_definitions import add_definitions_to_mesh
from pinn_priors.reporting.mesh_export import add_solution_to_mesh, build_grid_mesh
from pinn_priors.reporting.table_grid import is_tensor_grid
from pinn_priors.verification.reference_mesh import has_mesh_output
from pinn_priors.verification.surrogate.field_tables import get_first_design, select_design_rows


def list_mesh_file_names(problem: Problem) -> list[str]:
    """Return the paths, relative to the output directory, of the VTK files that `problem` may get."""
    if not has_mesh_output(problem):
        return []
    if not problem.time:
        return [STEADY_FILE]
    return [COLLECTION_FILE, *map(format_frame_name, range(MAX_FRAME_COUNT))]


def list_optional_file_names(problem: Problem) -> list[str]:
    """Return the paths of the VTK files and of the table of designs, as far as `problem` may get them."""
    return list_mesh_file_names(problem) + [DESIGNS_FILE] * bool(problem.parameters)


def write_mesh_files(
    directory: Path,
    problem: Problem,
    solution: EvaluableSolution,
    mesh: MeshData | None,
    table: pd.DataFrame,
    reference: pd.DataFrame,
) -> None:
    """Write `solution` with its reference, error and definitions as VTK files of `problem` to `directory`.

    `mesh` follows the geometry and has the reference's values. Without it, the cells are those of the grid of
    the solution `table` and of `reference`. With parameters, the values are those of the tables' first
    design. Nothing is written without two or three coordinates of space.
    """
    if not has_mesh_output(problem):
        return
    unknowns = solution.unknowns
    fields: EvaluableSolution | DesignSolution = solution
    if problem.parameters:
        design = get_first_design(problem, table)
        fields = DesignSolution(problem, solution, design)
        problem = fields.fixed_problem
        table = select_design_rows(table, design)
        reference = select_design_rows(reference, design)
    if mesh:
        mesh = add_solution_to_mesh(problem, mesh, fields)
    elif is_tensor_grid(problem, table):
        mesh = build_grid_mesh(problem, table, reference)
    else:
        return
    write_vtk_files(directory, add_definitions_to_mesh(problem, mesh, fields, unknowns))


def read_mesh_files(directory: Path, problem: Problem, recorded_names: set[str]) -> MeshData | None:
    """Return the mesh in the VTK files of the result of `problem` in `directory`, with its values.

    `recorded_names` are the files that `result.json` lists. Return None for a box, whose mesh follows from
    its tables, and if a VTK file is missing or was edited.
    """
    names = recorded_names.intersection(list_mesh_file_names(problem))
    if problem.geometry.is_box or not names or not names <= list_unmodified_files(directory):
        return None
    return read_vtk_files(directory, is_steady=not problem.time)
