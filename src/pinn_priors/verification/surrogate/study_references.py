"""The references against which a study scores a problem with parameters, as one table."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinn_priors.errors import InputError
from pinn_priors.problems.designs import Design, name_design
from pinn_priors.problems.model import Problem
from pinn_priors.progress import NEVER
from pinn_priors.verification.point_sets import PointSet, TensorGrid
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.reference_selection import select_reference_solver
from pinn_priors.verification.references.grids import get_default_point_count
from pinn_priors.verification.references.interface import Reference
from pinn_priors.verification.surrogate.study_designs import list_corners, sample_designs

POINT_COUNT_DIVISOR = 10
"""Each design is scored on this many times fewer points than a problem without parameters."""


class SolvedDesign(NamedTuple):
    """The `reference` of the problem at one `design`, and its `table` in the user's coordinates."""

    design: Design
    reference: Reference
    table: Tabulation


class StudyReferences(NamedTuple):
    """The references of a problem with parameters."""

    table: Tabulation
    """All designs on one point set, in the coordinates of the problem's fixed box."""
    designs: list[SolvedDesign]
    """In the order of `table`. Empty if it has no values."""


def _transfer_points(point_set: PointSet, source: Problem, target: Problem) -> PointSet:
    """Return `point_set`, in the bounding box of `source`, rescaled to that of `target`.

    The weights are unchanged, since they count only up to a common factor.
    """

    def rescale_axis(name: str, values: np.ndarray) -> np.ndarray:
        old = source.domain[name]
        new = target.domain[name]
        return values if old == new else np.interp(values, (old.low, old.high), (new.low, new.high))

    if isinstance(point_set, TensorGrid):
        return replace(
            point_set, axes={name: rescale_axis(name, axis) for name, axis in point_set.axes.items()}
        )
    return replace(
        point_set, points={name: rescale_axis(name, axis) for name, axis in point_set.points.items()}
    )


def solve_design(
    problem: Problem, design: Design, tolerance: float, template: Tabulation | None = None
) -> SolvedDesign:
    """Solve `problem` classically at the parameter values `design`, to the relative `tolerance`.

    The table has the points of `template`, rescaled to this design's domain, or else points of its own.
    """
    fixed_problem = problem.fix_parameters(design)
    reference = select_reference_solver(fixed_problem).try_solve(fixed_problem, tolerance, NEVER)
    point_count = get_default_point_count(problem) // POINT_COUNT_DIVISOR + 1
    point_set = _transfer_points(template.point_set, template.problem, fixed_problem) if template else None
    return SolvedDesign(design, reference, reference.tabulate_fields(point_count, point_set))


def _move_to_box(problem: Problem, table: Tabulation, rows: np.ndarray) -> Tabulation:
    """Return `table`, of one design, as one of `problem` for the designs `rows`, [design, parameter]."""
    return replace(
        table,
        problem=problem,
        point_set=_transfer_points(table.point_set, table.problem, problem),
        members=dict(zip(problem.central_design, rows.T, strict=True)),
    )


def solve_study_designs(problem: Problem, tolerance: float) -> StudyReferences:
    """Solve `problem` classically to the relative `tolerance`, at random designs and then at the corners.

    All share the first one's points. A corner may be a singular limit, such as a viscosity of 0. One without
    a reference is omitted, and the table's `method` says so.
    """
    rows = sample_designs(problem)
    solved: list[SolvedDesign] = []
    for row in rows:
        template = solved[0].table if solved else None
        solved.append(solve_design(problem, name_design(problem, row), tolerance, template))
        if solved[-1].table.values is None:
            return StudyReferences(_move_to_box(problem, solved[-1].table, rows), [])
    corners = list_corners(problem)
    for row in corners:
        with suppress(InputError):
            corner = solve_design(problem, name_design(problem, row), tolerance, solved[0].table)
            if corner.table.values is not None:
                solved.append(corner)
    omitted_count = len(rows) + len(corners) - len(solved)
    omission = f" (none at {omitted_count} of the parameters' corners)" if omitted_count else ""
    table = replace(
        solved[0].table,
        values=np.concatenate([entry.table.reference_values for entry in solved]),
        method=solved[0].table.method + omission,
        uncertainty=max(entry.table.uncertainty for entry in solved),
    )
    solved_rows = np.array([list(entry.design.values()) for entry in solved])
    return StudyReferences(_move_to_box(problem, table, solved_rows), solved)
