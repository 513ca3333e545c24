"""The reference solution of a general problem: its formula, or else a numerical solution."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pinn_priors.classical.fields.basis import Mesh
from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.fields.grids import build_graded_axes
from pinn_priors.classical.fields.initial_mesh import build_initial_mesh
from pinn_priors.classical.fields.initial_values import impose_initial_values
from pinn_priors.classical.fields.piecewise import Piecewise
from pinn_priors.classical.fields.refinement import RefinedSolution, refine_to_tolerance
from pinn_priors.problems.analysis.nonsmooth_features import TooManyFeatures
from pinn_priors.problems.model import CoordinateArrays, Problem, Solution
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.validation.exact_solution import check_exact_solution
from pinn_priors.progress import NEVER, Deadline

__all__ = ["FieldReference", "NoReference", "PiecewiseSolution", "field_reference"]

SINGULARITY_OFFSET = 1e-12
"""Where a formula is not finite, as at the initial time, it is evaluated this fraction of each range away."""


@dataclass(frozen=True, eq=False)
class FieldReference:
    """A reference `solution`, the `method` that computed it, and a `mesh` that resolves it."""

    method: str
    uncertainty: float
    """The reference's relative L2 error, in the worst field."""
    solution: Solution
    mesh: Mesh
    discrete_solution: RefinedSolution | None = None
    """With its discretization, if the reference was refined to a tolerance."""

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field name -> reference values at `points`, which maps coordinates to arrays.

        The arrays are broadcast. Open grids, as from `np.ix_`, are fastest.
        """
        values = self.solution.at(points)
        if self.discrete_solution is None:
            return values
        return impose_initial_values(self.discrete_solution.layout, points, values)

    def axes(self, point_count: int) -> dict[str, np.ndarray]:
        """Return coordinate -> sorted points of a tensor grid, which is denser where the fields vary.

        The grid has about `point_count` points in all.
        """
        return build_graded_axes(self.solution, self.mesh, point_count)


@dataclass(frozen=True)
class _ExactSolution:
    """The `exact` formulas of `problem`, as a solution."""

    problem: Problem

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field name -> values of its exact formula at `points`, which maps coordinates to arrays.

        Where a formula is not finite, it is evaluated at a slightly shifted point.
        """
        problem = self.problem
        formulas = [self.problem.exact[name] for name in self.problem.names]
        points = {name: np.asarray(points[name], float) for name in problem.domain}
        values = problem.evaluate(formulas, points)
        is_singular = ~np.isfinite(values)
        if is_singular.any():
            shifted_points = {}
            for name, axis in problem.domain.items():
                offset = np.maximum(SINGULARITY_OFFSET * axis.length, np.spacing(abs(points[name])))
                shifted_points[name] = points[name] + np.where(points[name] < axis.high, offset, -offset)
            values[is_singular] = problem.evaluate(formulas, shifted_points)[is_singular]
        return dict(zip(problem.names, np.moveaxis(values, -1, 0), strict=True))


@dataclass(frozen=True)
class PiecewiseSolution:
    """A solution whose `fields` are piecewise Legendre series."""

    fields: Mapping[str, Piecewise]

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field name -> values at `points`, which maps coordinates to broadcastable arrays."""
        return {name: field.at(points) for name, field in self.fields.items()}

    def get_derivative_function(self, partial: Partial) -> Callable[[CoordinateArrays], np.ndarray]:
        """Return a function from coordinate arrays to the values of `partial`, a field or its derivative."""
        return lambda points: self.fields[partial.field].at(points, partial.by)


def field_reference(problem: Problem, tolerance: float, deadline: Deadline = NEVER) -> FieldReference:
    """Return the reference solution of the forward `problem`: its exact formula, or else by finite elements.

    The mesh is refined until the relative L2 uncertainty is below `tolerance` or stagnates, or until
    `deadline`. Raises NoReference if no solution is accurate enough to use.
    """
    try:
        mesh = build_initial_mesh(problem)
    except TooManyFeatures as reason:
        if not problem.exact:
            raise NoReference(str(reason)) from None
        mesh = {axis.name: np.array([axis.low, axis.high]) for axis in problem.coordinates}
    if problem.exact:
        return FieldReference(
            "the exact formula", check_exact_solution(problem), _ExactSolution(problem), mesh
        )
    return wrap_discrete_solution(refine_to_tolerance(problem, mesh, tolerance, deadline))


def wrap_discrete_solution(solution: RefinedSolution) -> FieldReference:
    """Return the finite-element `solution` as a reference, with the name of its method."""
    method_names = []
    if solution.layout.axes:
        method_names.append(f"Galerkin elements of degree {solution.degree}")
    if solution.layout.time_span:
        method_names.append("Radau steps")
    method = " and ".join(method_names)
    return FieldReference(
        method, solution.uncertainty, PiecewiseSolution(solution.fields), solution.mesh, solution
    )
