"""Solve an `ode` or `fokker_planck` problem to a tolerance, from its equations alone."""

from pinn_priors.classical.fits.reference import is_plain_fit
from pinn_priors.classical.fits.starting_values import start_at_unknowns
from pinn_priors.methods.elements.basis import Basis, build_legendre_basis
from pinn_priors.methods.elements.fit import refine_unknowns, search_unknowns, solve_at_unknowns
from pinn_priors.methods.elements.fokker_planck import solve_fokker_planck
from pinn_priors.methods.elements.initial_value import solve_initial_value
from pinn_priors.methods.elements.optimization import solve_control
from pinn_priors.methods.elements.solution import Solution, Trajectory
from pinn_priors.methods.elements.status import fix_reported_status
from pinn_priors.methods.elements.stop_reasons import CONVERGED
from pinn_priors.problems.analysis.structured_forms import FokkerPlanck, Structured
from pinn_priors.progress import NEVER, Deadline, Status

MAX_EFFORT = 2
"""The highest level of effort, for which the search over unknowns has settings."""
SEARCH_TIME_FRACTION = 0.8
"""The fraction of a fit's time for the global search. The remainder is for the trajectory."""
SEARCH_STATUS = Status("searching for the unknowns", 0.3)
"""What is reported during that search, whose duration is not known in advance."""


def solve_by_elements(
    problem: Structured,
    seed: int,
    tolerance: float,
    effort: int = 0,
    deadline: Deadline = NEVER,
    start: Solution | None = None,
    extra_degree: int = 0,
) -> Solution:
    """Solve `problem` by spectral elements. Return an ODE's trajectory, or a Fokker-Planck density.

    Local errors are well below the relative `tolerance`. A higher retry number `effort`, from 0, lowers them
    further and adds initial guesses, which `seed` draws. The solve ends early when `deadline` passes. If a
    data fit has additional constraints, the result of its global search is the first guess.

    `start` is an earlier solution. If that is a converged optimum, it is refined and there is no search. Time
    stepping ignores it, since a lower tolerance needs shorter steps from the first one on.
    `extra_degree` is added to the degree of every polynomial.
    """

    def build_basis(size: int) -> Basis:
        """Return a basis of `size` polynomials, plus those that the extra degree adds."""
        return build_legendre_basis(size + extra_degree)

    accuracy = max(tolerance / 30 ** (1 + effort), 1e-11)
    if isinstance(problem, FokkerPlanck):
        return solve_fokker_planck(problem, build_basis(9), build_basis(6), accuracy, deadline)
    if not problem.is_optimization:
        return solve_initial_value(problem, build_basis(11), accuracy, deadline)
    bases = {"state": build_basis(9), "control": build_basis(8)}
    optimum = start if isinstance(start, Trajectory) and start.stop == CONVERGED else None
    if problem.source.is_data_fit and (optimum is None or is_plain_fit(problem.source)):
        search_deadline = fix_reported_status(deadline.take_fraction(SEARCH_TIME_FRACTION), SEARCH_STATUS)
        if optimum is None:
            unknowns = search_unknowns(problem, seed, effort, search_deadline)
        else:
            unknowns = refine_unknowns(problem, optimum.unknowns, search_deadline)
        if unknowns is not None:
            if is_plain_fit(problem.source):
                return solve_at_unknowns(problem, unknowns, build_basis(11), accuracy, deadline)
            problem = start_at_unknowns(problem, unknowns)
    return solve_control(problem, bases, accuracy, seed, effort, deadline, optimum)
