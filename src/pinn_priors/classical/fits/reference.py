"""The reference for a fit: a global search with starts of its own, over the model that suits the problem."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from pinn_priors.classical.fields.errors import NoReference, format_timeout
from pinn_priors.classical.fits.galerkin import build_galerkin_estimator
from pinn_priors.classical.further_conditions import remove_further_conditions
from pinn_priors.fitting.estimation import Estimate, Estimator
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline

REFERENCE_STREAM = 1
"""The first entry of the seeds of the reference's starts. The solvers use other streams."""

MAX_EFFORT = 1
"""Of the reference's searches."""


@lru_cache(maxsize=4)
def is_plain_fit(problem: Problem) -> bool:
    """Return True if `problem` only fits unknown constants to data, with no constraint on them.

    It must have no condition beyond those that determine the states for given constants.
    """
    if not problem.is_data_fit:
        return False
    from pinn_priors.classical.fits.first_order import reduce_to_first_order

    if system := reduce_to_first_order(problem):
        return not system.has_further_conditions
    with suppress(NoReference):
        return set(problem.conditions) <= set(remove_further_conditions(problem).conditions)
    return False


def build_classical_estimator(
    problem: Problem, tolerance: float, effort: int, deadline: Deadline
) -> Estimator:
    """Return an estimator that fits the unknown constants of `problem` to its data, without constraints.

    An initial-value problem uses shooting. Any other uses finite elements, with the cost to the relative
    `tolerance`, until `deadline`. A higher search level `effort`, from 0, has more starts and allows longer
    solves.
    """
    # CasADi loads only for a problem that has data.
    from pinn_priors.classical.fits.first_order import reduce_to_first_order
    from pinn_priors.classical.fits.shooting_search import build_shooting_estimator

    if system := reduce_to_first_order(problem):
        return build_shooting_estimator(problem, system, effort)
    return build_galerkin_estimator(problem, tolerance, effort, deadline)


class ReferenceFitSearch:
    """Searches for the best fit of `problem`, with its cost accurate to `tolerance`, once per effort level.

    No solution of the equations runs past `deadline`. `build_estimator` takes the arguments of
    `build_classical_estimator`.
    """

    def __init__(
        self,
        problem: Problem,
        tolerance: float,
        deadline: Deadline,
        build_estimator: Callable[[Problem, float, int, Deadline], Estimator] = build_classical_estimator,
    ) -> None:
        self._build_estimator = build_estimator
        self._problem = problem
        self._tolerance = tolerance
        self._next_effort = 0
        self._estimator = self._build_estimator(problem, tolerance, 0, deadline)
        self.objective = self._estimator.build_objective(deadline)
        """The deviance under the accurate model, which is the same at every effort."""

    @property
    def is_exhausted(self) -> bool:
        """True once the search has run at every effort level, each with more starts than the last."""
        return self._next_effort > MAX_EFFORT

    def find_estimate(self, deadline: Deadline) -> Estimate:
        """Return the best fit of the unknown constants to the data, with any equally good alternatives.

        It runs the untried effort levels, each a global search with more starts than the last, until one
        finds a fit. Raises NoReference if none does before `deadline`.
        """
        while not self.is_exhausted:
            effort = self._next_effort
            self._next_effort += 1
            if effort > 0:
                self._estimator = self._build_estimator(self._problem, self._tolerance, effort, deadline)
            if estimate := self._estimator.find_estimate([REFERENCE_STREAM, effort], deadline):
                return estimate
            if deadline.has_passed:
                raise NoReference(format_timeout("the classical fit converged"))
        names = ", ".join(self._problem.guesses)
        raise NoReference(
            f"the classical solver failed at every start for {names}. "
            "Give closer guesses in `unknowns`, or `bounds`"
        )


def search_reference_fit(problem: Problem, tolerance: float, deadline: Deadline) -> Estimate:
    """Return the best fit of the unknown constants of `problem` to its data, by a classical global search.

    The cost has the relative error `tolerance`. A search that finds nothing is repeated with more starts.
    Raises NoReference if there is no fit before `deadline`.
    """
    return ReferenceFitSearch(problem, tolerance, deadline).find_estimate(deadline)
