"""Recover unknown fields by a reduced Gauss-Newton iteration, in passes of growing accuracy."""

from collections.abc import Iterator
from dataclasses import replace

from pinn_priors.errors import InputError
from pinn_priors.methods.network.default_settings import WIDTHS
from pinn_priors.methods.network.inversion.completion import complete_conditions
from pinn_priors.methods.network.inversion.gauss_newton import GaussNewtonIteration
from pinn_priors.methods.network.inversion.resolution import find_max_resolution, find_resolution
from pinn_priors.methods.network.inversion.starts import generate_starts, has_sources, propose_scales
from pinn_priors.methods.network.inversion.summary import build_inverse_solution
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import Problem

MAX_UNEXPLAINED_FRACTION = 0.25
"""If the guesses leave more than this fraction of the data's variance, a search looks for better ones."""

MAX_RESTARTS = 3
"""With scales that the previous iteration has shown to be better."""

MAX_DEVIANCE_LOSS = 10.0
"""An iteration with more modes has gone astray if its -2 log marginal likelihood is higher by this much."""

CONSTRAINT_REDUCTION = 2.0
"""Each pass divides the tolerance of the constraints by this, as a wider network divides its own error."""

RESIDUAL_REDUCTION = 4.0
"""Each pass trains the state towards a residual that is lower by this factor."""


def generate_inversion_passes(problem: Problem, request: TrainingRequest) -> Iterator[Networks]:
    """Recover the unknown fields of `problem`, and yield the solution with its posterior after each pass.

    There is at least one. `request` has the user's state network, seed and deadline. Raises InputError if it
    names a control network.
    """
    if request.get_named_network("control"):
        raise InputError(
            "`control` names a network, but the network method gives an unknown field its own, with a prior. "
            "Set `control` to auto, or train that network by a recipe with `method: train`."
        )
    iteration = _choose_start(problem, request)
    iteration.run_to_convergence()
    for _ in range(MAX_RESTARTS):
        scales = propose_scales(iteration.scales, iteration.trainer.fields)
        if scales is None or not request.deadline.should_continue("rescaling"):
            break
        iteration = _restart_iteration(iteration, scales, iteration.resolution)
    yield from _generate_refinements(_raise_resolution(iteration))


def resume_inversion_passes(
    problem: Problem, stored: Networks, request: TrainingRequest
) -> Iterator[Networks]:
    """Yield further passes on `problem` under `request`, which continue from the networks `stored`."""
    (fields,) = stored.windows
    assert fields.settings.scales
    scales = replace(fields.settings.scales, problem=problem)
    mode_counts = fields.settings.networks["control"].options["mode_counts"]
    iteration = GaussNewtonIteration(
        scales, request, find_resolution(complete_conditions(scales).problem, problem.names, mode_counts)
    )
    iteration.restore_networks(fields)
    iteration.update_model()
    iteration.run_to_convergence()
    yield from _generate_refinements(_raise_resolution(iteration))


def _choose_start(problem: Problem, request: TrainingRequest) -> GaussNewtonIteration:
    """Return an iteration on `problem` under `request`, at the first start near the data, or at the best.

    With sources, whose guesses say little, a start is judged by the prediction of its first step.
    """
    candidates: list[tuple[float, GaussNewtonIteration]] = []
    for scales in generate_starts(problem, request):
        iteration = GaussNewtonIteration(scales, request)
        iteration.update_model()
        parameters = iteration.propose_parameters() if has_sources(problem) else iteration.model.parameters
        fraction = iteration.observations.compute_unexplained_fraction(
            iteration.model.data.compute_misfits(parameters)
        )
        if candidates and request.deadline.has_passed:
            break
        candidates.append((fraction, iteration))
        if fraction < MAX_UNEXPLAINED_FRACTION or not request.deadline.should_continue("choosing a start"):
            break
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _restart_iteration(
    previous: GaussNewtonIteration, scales: Scales, resolution: int
) -> GaussNewtonIteration:
    """Return a converged iteration with `scales` at the index `resolution`, or `previous` if time ends first.

    It starts from the unknown fields of `previous`, the constants in `scales`, and a new state network.
    """
    request = previous.trainer.request
    iteration = GaussNewtonIteration(scales, request, resolution)
    iteration.copy_unknown_fields(previous)
    iteration.update_model()
    iteration.run_to_convergence()
    return iteration if iteration.is_converged or not request.deadline.has_passed else previous


def _raise_resolution(iteration: GaussNewtonIteration) -> GaussNewtonIteration:
    """Return `iteration`, or while its misfits show a missing detail, one with more modes."""
    problem = iteration.scales.problem
    while iteration.resolution < find_max_resolution(problem) and iteration.fit.has_correlated_misfits(
        problem
    ):
        if not iteration.trainer.request.deadline.should_continue("adding modes"):
            break
        offsets = {**iteration.scales.offsets, **iteration.trainer.fields.evaluate_unknowns()}
        finer = _restart_iteration(
            iteration, replace(iteration.scales, offsets=offsets), iteration.resolution + 1
        )
        if (
            finer is iteration
            or finer.fit.posterior.deviance > iteration.fit.posterior.deviance + MAX_DEVIANCE_LOSS
        ):
            break
        iteration = finer
    return iteration


def _generate_refinements(iteration: GaussNewtonIteration) -> Iterator[Networks]:
    """Yield the solution of `iteration`, and again after each widening while time lasts."""
    trainer = iteration.trainer
    yield build_inverse_solution(iteration)
    for level in range(trainer.level + 1, len(WIDTHS)):
        if not trainer.request.deadline.should_continue("refining"):
            return
        if not trainer.request.get_named_network("state"):
            trainer.widen_network(level)
        iteration.target_residual /= RESIDUAL_REDUCTION
        iteration.constraint_tolerance /= CONSTRAINT_REDUCTION
        iteration.update_model()
        iteration.run_to_convergence()
        yield build_inverse_solution(iteration)
