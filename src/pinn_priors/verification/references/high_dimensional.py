"""The reference of a problem with too many coordinates for a mesh: its exact formulas, or none."""

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.problems.model import MAX_GRID_COORDINATES, Problem
from pinn_priors.problems.quantities.solutions import FormulaSolution
from pinn_priors.problems.validation.exact_solution import check_exact_solution
from pinn_priors.progress import Deadline
from pinn_priors.verification.references.interface import Reference, ReferenceSolver, SolutionReference


class HighDimensionalSolver(ReferenceSolver):
    """Keeps high-dimensional problems from the solvers with meshes, whose cost would be exponential."""

    def supports(self, problem: Problem) -> bool:
        """Return True if `problem` has more than `MAX_GRID_COORDINATES` coordinates."""
        return problem.is_high_dimensional

    def solve(self, problem: Problem, tolerance: float, deadline: Deadline) -> Reference:
        """Return a reference that evaluates the exact formulas of `problem`, or raise NoReference without.

        `tolerance` and `deadline` have no effect.
        """
        if not problem.exact:
            raise NoReference(f"no classical solver supports more than {MAX_GRID_COORDINATES} coordinates")
        uncertainty = check_exact_solution(problem)
        return SolutionReference(problem, FormulaSolution(problem), "the exact formula", uncertainty)
