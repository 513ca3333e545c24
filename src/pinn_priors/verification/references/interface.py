"""The interface of a reference solver, and of the reference that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.problems.model import Problem, Solution
from pinn_priors.progress import Deadline
from pinn_priors.verification.point_sets import PointSet
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.references.grids import (
    build_interior_points,
    build_uniform_grid,
    get_default_point_count,
)

MAX_REFERENCE_UNCERTAINTY = 0.1
"""A reference with a larger relative error cannot even show that a run failed."""

STUDY_TOLERANCE = 1e-7
"""The relative error that a study's reference of a forward problem aims for."""


@dataclass(frozen=True)
class Reference(ABC):
    """What a reference solver found for `problem`."""

    problem: Problem
    unknowns: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """The value of each unknown of `problem`."""
    is_ill_posed: bool = field(default=False, kw_only=True)
    """True if the solver refused `problem` because it has no solution, or not exactly one."""

    def tabulate_fields(
        self, point_count: int | None = None, point_set: PointSet | None = None
    ) -> Tabulation:
        """Return a table of the reference fields on `point_set`, or else on about `point_count` points.

        The default count depends on the dimension. If there are no reliable values, the result's `values` is
        None and its `method` gives the reason.
        """
        point_set = point_set or self.build_point_set(point_count or get_default_point_count(self.problem))
        return self.check_table(self.compute_table(point_set))

    def tabulate_slices(self) -> Tabulation | None:
        """Return a second table to score on, or None if the grid of `tabulate_fields` suffices.

        Its weighted points follow moving features, or fill a geometry that is no box.
        """
        return None

    def build_point_set(self, point_count: int) -> PointSet:
        """Return about `point_count` weighted points: a uniform grid, or quasi-random in many coordinates."""
        if self.problem.is_high_dimensional:
            return build_interior_points(self.problem, point_count)
        return build_uniform_grid(self.problem, point_count)

    @abstractmethod
    def compute_table(self, point_set: PointSet) -> Tabulation:
        """Return a table of the reference fields on `point_set`, with their estimated relative error."""

    def check_table(self, table: Tabulation) -> Tabulation:
        """Return the reference `table`, with `values` set to None if they are not finite or too uncertain.

        Its `method` then gives the reason.
        """
        if table.values is None:
            return table
        if not table.has_finite_values:
            return replace(table, values=None, method=f"{table.method} gives values that are not finite")
        if not table.uncertainty <= MAX_REFERENCE_UNCERTAINTY:
            return replace(table, values=None, method=f"the solution by {table.method} does not settle")
        return table


@dataclass(frozen=True)
class SolutionReference(Reference):
    """A reference whose `solution` can be evaluated at any points of the domain."""

    solution: Solution
    method: str
    """How the solution was computed, as results and reports name it."""
    uncertainty: float
    """The estimated relative L2 error of the worst field."""

    def compute_table(self, point_set: PointSet) -> Tabulation:
        """Return a table of the stored solution's fields on `point_set`, with its method and uncertainty."""
        table = Tabulation(
            self.problem, point_set=point_set, method=self.method, uncertainty=self.uncertainty
        )
        return replace(table, values=table.evaluate_solution(self.solution))


@dataclass(frozen=True)
class MissingReference(Reference):
    """Stands for a reference that does not exist. Its tabulation has a grid and no values."""

    reason: str
    """Completes "there is no reference, since"."""

    def compute_table(self, point_set: PointSet) -> Tabulation:
        """Return a table with the points of `point_set`, no values, and the reason as its `method`."""
        return Tabulation(self.problem, point_set=point_set, method=self.reason)


class ReferenceSolver(ABC):
    """A classical solver of one kind of problem, against which solutions are verified and runs are scored."""

    @abstractmethod
    def supports(self, problem: Problem) -> bool:
        """Return True if `solve` applies to `problem`, including its geometry."""

    @abstractmethod
    def solve(self, problem: Problem, tolerance: float, deadline: Deadline) -> Reference:
        """Return the reference of `problem`, refined towards the relative `tolerance` until `deadline`.

        Raises NoReference, whose message completes "there is no reference, since".
        """

    def try_solve(self, problem: Problem, tolerance: float, deadline: Deadline) -> Reference:
        """Return the reference solution of `problem`, refined to the relative `tolerance` until `deadline`.

        If the solver fails, return a `MissingReference` with the reason instead of raising.
        """
        try:
            return self.solve(problem, tolerance, deadline)
        except NoReference as failure:
            return MissingReference(problem, str(failure), is_ill_posed=isinstance(failure, IllPosedProblem))

    def get_study_tolerance(self, problem: Problem) -> float:
        """Return the tolerance of the reference against which a study scores its runs of `problem`."""
        return STUDY_TOLERANCE


class UnavailableSolver(ReferenceSolver):
    """Stands in where no classical solve is possible. `reason` completes "there is no reference, since"."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def supports(self, problem: Problem) -> bool:
        """Return False, since this placeholder solves no `problem`."""
        return False

    def solve(self, problem: Problem, tolerance: float, deadline: Deadline) -> Reference:
        """Raise NoReference with the stored reason. `problem`, `tolerance` and `deadline` are ignored."""
        raise NoReference(self.reason)
