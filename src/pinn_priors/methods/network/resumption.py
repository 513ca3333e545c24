"""Continue the training of stored networks."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from pinn_priors.methods.network.assimilation.passes import generate_assimilation_passes
from pinn_priors.methods.network.coarse_training import PROMISING_MISFIT
from pinn_priors.methods.network.energy_passes import resume_energy_passes
from pinn_priors.methods.network.fit_rounds import refine_fit_window
from pinn_priors.methods.network.inversion.passes import resume_inversion_passes
from pinn_priors.methods.network.outer_iterations import choose_window_class, generate_rounds
from pinn_priors.methods.network.parameter_estimation import FitWindow
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.refinement_passes import (
    build_solution,
    generate_refinements,
)
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.steady_window import SteadyWindow
from pinn_priors.methods.network.subproblems import is_initial_value_problem
from pinn_priors.methods.network.time_marching import generate_marching_passes
from pinn_priors.methods.network.window_trainer import TrainingRequest, Window
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import Problem
from pinn_priors.registry import AUTO_NETWORK, FEATURE_NETWORK, SERIES_NETWORK
from pinn_priors.training.loss.field_model import FieldModel


def generate_resumed_passes(
    problem: Problem, stored: Networks, tolerance: float, request: TrainingRequest
) -> Iterator[Networks]:
    """Train the networks `stored` further on `problem`, and yield the solution after each pass.

    The first pass aims at a residual near `tolerance`. `request` has the device and the deadline, and its
    networks and seed are replaced by the stored ones. If the stored networks are untrained, or stall far from
    a solution, a new solve follows.
    """
    settings = stored.windows[0].settings
    named = {
        role: network
        for role, network in settings.networks.items()
        if network.builder not in (AUTO_NETWORK, FEATURE_NETWORK, SERIES_NETWORK)
    }
    request = replace(request, networks=named, seed=settings.seed)
    misfit = math.inf
    if stored.steps:
        for solution in _refine_stored_networks(problem, stored, tolerance, request):
            misfit = solution.misfit
            yield replace(solution, steps=stored.steps + solution.steps)
    is_solved = misfit < PROMISING_MISFIT and not problem.is_data_fit
    if not is_solved and request.deadline.should_continue("starting afresh"):
        yield from generate_passes(problem, tolerance, request)


def _refine_stored_networks(
    problem: Problem, stored: Networks, tolerance: float, request: TrainingRequest
) -> Iterator[Networks]:
    """Return ever more accurate solutions of `problem` under `request`, from the networks `stored`."""
    if problem.unknown_fields:
        return resume_inversion_passes(problem, stored, request)
    if stored.windows[0].settings.training.form == "energy":
        return resume_energy_passes(problem, stored, request)
    if problem.has_missing_conditions:
        return generate_assimilation_passes(problem, tolerance, request, stored.windows[0])
    if problem.costs or problem.controls:
        return _resume_rounds(problem, stored.windows[0], request)
    if is_initial_value_problem(problem) and stored.windows[0].settings.problem.time:
        return generate_marching_passes(problem, tolerance, request, stored)
    return _resume_single_window(problem, stored.windows[0], tolerance, request)


def _resume_rounds(problem: Problem, fields: FieldModel, request: TrainingRequest) -> Iterator[Networks]:
    """Yield the solution of the fit or control `problem` after each round under `request`, from `fields`."""
    window = choose_window_class(problem)(_get_stored_scales(fields, problem), request)
    window.restore_networks(fields)
    window.train_round()
    rounds: Iterator[Window]
    if problem.is_data_fit:
        assert isinstance(window, FitWindow)
        rounds = chain([window], refine_fit_window(window, math.inf))
    else:
        rounds = generate_rounds(problem, request, window)
    yield from (build_solution(problem, [trained]) for trained in rounds)


def _resume_single_window(
    problem: Problem, fields: FieldModel, tolerance: float, request: TrainingRequest
) -> Iterator[Networks]:
    """Yield refinements of the networks `fields`, which cover all of `problem`, towards `tolerance`.

    Networks that stall far from a solution under `request` are not widened, since they need another start.
    """
    window = SteadyWindow(_get_stored_scales(fields, problem), request)
    window.restore_networks(fields)
    if window.train_to_misfit(PROMISING_MISFIT, max(window.level, 1)):
        yield from generate_refinements(problem, [window], tolerance, request)
    else:
        yield build_solution(problem, [window])


def _get_stored_scales(fields: FieldModel, problem: Problem) -> Scales:
    """Return the scales with which the networks `fields` were trained, for `problem` with its conditions."""
    assert fields.settings.scales
    return replace(fields.settings.scales, problem=problem)
