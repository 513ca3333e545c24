"""The mesh on which a solution is written for ParaView, with the reference's values at its nodes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.finite_elements.availability import require_ngsolve
from pinn_priors.io.vtk_files import MeshData
from pinn_priors.problems.model import TIME, Problem, Solution
from pinn_priors.progress import Deadline
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.references.interface import Reference, SolutionReference

SIMPLEX_TYPES = {2: "triangle", 3: "tetra"}
"""meshio's name of a cell, for each number of coordinates of space that a mesh can have."""

MAX_CELL_COUNTS = {2: 40_000, 3: 100_000}
"""By dimension. Refinement stops below about 20,000 nodes, which take a second to evaluate and write."""

EVOLVING_CELL_DIVISOR = 4
"""A mesh that is evaluated and written at every time has this many times fewer cells."""

RETREAT_FRACTIONS = (1e-8, 1e-6, 1e-4, 1e-2, 1.0)
"""A node just outside the geometry moves by the least of these fractions of the way to a cell's center."""

FRAME_COUNT = 21
"""The evenly spaced times at which an evolving solution on a shape is written."""


def has_mesh_output(problem: Problem) -> bool:
    """Return True if `problem` has two or three coordinates of space, so that VTK files can show it."""
    return len(problem.space) in SIMPLEX_TYPES


def format_reference_name(field: str) -> str:
    """Return the name of the array with the reference of `field`. No field's own name has a space."""
    return f"{field} reference"


def pad_to_three_dimensions(positions: np.ndarray) -> np.ndarray:
    """Return `positions`, [node, dimension], with zeros as a third coordinate if they lie in a plane."""
    return np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))


def list_node_points(problem: Problem, mesh: MeshData) -> dict[str, np.ndarray]:
    """Return the nodes of `mesh` at each of its times, as coordinate of `problem` -> [frame, node]."""
    points = {axis.name: mesh.nodes[None, :, index] for index, axis in enumerate(problem.space)}
    if mesh.times is not None:
        points[TIME] = mesh.times[:, None]
    return dict(zip(points, np.broadcast_arrays(*points.values()), strict=True))


def name_reference_arrays(reference: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `reference`, field -> values, by the names of its arrays, without fields that are all NaN."""
    return {
        format_reference_name(field): values
        for field, values in reference.items()
        if not np.isnan(values).all()
    }


def mask_positions(problem: Problem, positions: np.ndarray) -> np.ndarray:
    """Return a mask of the `positions`, [point, coordinate of space], in the geometry of `problem`."""
    points = {axis.name: positions[:, index] for index, axis in enumerate(problem.space)}
    if problem.time:
        points[TIME] = np.array(problem.time.low)
    return problem.geometry.contains(points)


def _move_nodes_inside(problem: Problem, nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return `nodes`, [node, coordinate], with any outside the geometry of `problem` moved into `cells`.

    The mesher follows an ellipsoid only to about 1e-6, and a solution has no value outside.
    """
    centers = nodes.copy()
    centers[cells] = nodes[cells].mean(1, keepdims=True)
    moved = nodes
    for fraction in RETREAT_FRACTIONS:
        is_inside = mask_positions(problem, moved)
        if is_inside.all():
            break
        moved = np.where(is_inside[:, None], moved, nodes + fraction * (centers - nodes))
    return moved


def generate_output_mesh(problem: Problem, deadline: Deadline) -> MeshData | None:
    """Return triangles or tetrahedra that follow the shape of `problem`, without values.

    Return None for a box, without NGSolve, and if meshing fails or `deadline` passes. The cells of a grid are
    then written instead.
    """
    if problem.geometry.is_box or not has_mesh_output(problem):
        return None
    max_cell_count = MAX_CELL_COUNTS[len(problem.space)] // (EVOLVING_CELL_DIVISOR if problem.time else 1)
    try:
        with require_ngsolve():
            from pinn_priors.classical.finite_elements.mesh.simplex_mesh import generate_simplex_mesh

        nodes, cells = generate_simplex_mesh(problem, max_cell_count, deadline)
    except NoReference:
        return None
    nodes = _move_nodes_inside(problem, nodes, cells)
    times = np.linspace(problem.time.low, problem.time.high, FRAME_COUNT) if problem.time else None
    return MeshData(pad_to_three_dimensions(nodes), SIMPLEX_TYPES[len(problem.space)], cells, times)


def add_reference_to_mesh(problem: Problem, mesh: MeshData, reference: Solution) -> MeshData:
    """Return `mesh` with the fields of `reference`, a solution of `problem`, at its nodes."""
    values = reference.at(list_node_points(problem, mesh))
    return replace(mesh, point_data=name_reference_arrays({name: values[name] for name in problem.names}))


def add_common_reference(mesh: MeshData, reference: Reference, table: Tabulation) -> MeshData:
    """Return `mesh` with the fields of `reference` at its nodes, if they are the same for every solution.

    It is unchanged if the reference's `table` has no values, or has modes, whose sign varies.
    """
    if not isinstance(reference, SolutionReference) or table.values is None or table.modes is not None:
        return mesh
    return add_reference_to_mesh(reference.problem, mesh, reference.solution)
