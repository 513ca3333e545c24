"""Choose how the network method trains a problem, by its structure and by a trial."""

from collections.abc import Iterator
from dataclasses import replace

from pinn_priors.errors import InputError
from pinn_priors.methods.network.assimilation.passes import generate_assimilation_passes
from pinn_priors.methods.network.coarse_training import PROMISING_MISFIT
from pinn_priors.methods.network.eigenmode_passes import generate_eigenmode_passes
from pinn_priors.methods.network.energy_passes import generate_energy_passes
from pinn_priors.methods.network.fit_rounds import train_fit
from pinn_priors.methods.network.form_selection import find_energy, has_rough_coefficient, has_singular_corner
from pinn_priors.methods.network.inversion.passes import generate_inversion_passes
from pinn_priors.methods.network.outer_iterations import generate_rounds
from pinn_priors.methods.network.refinement_passes import build_solution, generate_refinements
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.steady import generate_steady_passes, train_steady_window
from pinn_priors.methods.network.subproblems import is_initial_value_problem
from pinn_priors.methods.network.time_marching import generate_marching_passes
from pinn_priors.methods.network.window_trainer import COARSE_MISFIT, TrainingRequest
from pinn_priors.problems.analysis.eigenproblem import find_eigenproblem
from pinn_priors.problems.model import Problem

TRIAL_TIME_FRACTION = 0.1
"""The share of the time within which the strong form must reach `COARSE_MISFIT`, or yield to the energy."""

MAX_SMOOTH_MISFIT = 1e-6
"""A strong form that ends below this has a smooth solution, on which the energy form is less accurate."""


def generate_passes(problem: Problem, tolerance: float, request: TrainingRequest) -> Iterator[Networks]:
    """Train networks on `problem`, and yield the increasingly accurate solution after each refinement.

    The first aims at a residual near `tolerance`. There is at least one, and they end when time or progress
    does. `request` has the user's networks, seed, device and deadline.
    """
    if problem.parameters and (problem.controls or problem.costs):
        raise InputError(
            f"`parameters` has {problem.parameters[0].name}, but `solve` optimizes `controls` and `costs` "
            "for one design only. Move it to `constants`, and solve once per value."
        )
    if problem.unknown_fields:
        yield from generate_inversion_passes(problem, request)
    elif eigenproblem := find_eigenproblem(problem):
        yield from generate_eigenmode_passes(eigenproblem, tolerance, request)
    elif problem.has_missing_conditions:
        yield from generate_assimilation_passes(problem, tolerance, request)
    elif problem.costs or problem.controls:
        train = train_fit if problem.is_data_fit else generate_rounds
        yield from (build_solution(problem, [window]) for window in train(problem, request))
    elif is_initial_value_problem(problem):
        yield from generate_marching_passes(problem, tolerance, request)
    else:
        yield from _generate_boundary_value_passes(problem, tolerance, request)


def _generate_boundary_value_passes(
    problem: Problem, tolerance: float, request: TrainingRequest
) -> Iterator[Networks]:
    """Yield increasingly accurate solutions of `problem` under `request`, in the form that suits it.

    The strong form's first pass aims at a residual near `tolerance`. It is the more accurate for a smooth
    solution, so unless the structure rules it out, it gets a trial.
    """
    energy = find_energy(problem)
    if energy is None:
        yield from generate_steady_passes(problem, tolerance, request)
        return
    energy_passes = generate_energy_passes(problem, request)
    if has_singular_corner(problem, energy):
        yield from energy_passes
        return
    if problem.parameters:
        # Each design multiplies the cost of the energy's quadrature, and a load may move off its cells.
        yield from generate_steady_passes(problem, tolerance, request)
        return
    if has_rough_coefficient(problem, energy):
        yield from _chain_passes(energy_passes, generate_steady_passes(problem, tolerance, request), request)
        return
    trial_request = replace(request, deadline=request.deadline.take_fraction(TRIAL_TIME_FRACTION))
    window = train_steady_window(problem, trial_request)
    window.request = request
    strong_passes = generate_refinements(problem, [window], tolerance, request)
    if window.misfit <= COARSE_MISFIT or request.deadline.has_passed:
        yield from _chain_passes(strong_passes, energy_passes, request, MAX_SMOOTH_MISFIT)
    else:
        # The trial is the best result if time ends before the energy form overtakes it.
        yield build_solution(problem, [window])
        yield from _chain_passes(energy_passes, strong_passes, request)


def _chain_passes(
    first: Iterator[Networks], second: Iterator[Networks], request: TrainingRequest, final_misfit: float = 0.0
) -> Iterator[Networks]:
    """Yield the solutions of `first`, and then those of `second`, the other form, that are near a solution.

    `second` is not started if the time of `request` is up, or if `first` ended below `final_misfit`.
    """
    for solution in first:
        yield solution
    if not solution.misfit < final_misfit and request.deadline.should_continue("changing the form"):
        yield from (solution for solution in second if solution.misfit < PROMISING_MISFIT)
