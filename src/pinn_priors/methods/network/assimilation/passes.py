"""Alternate between the posterior mean in the networks' tangent space, and training towards that mean."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pinn_priors.methods.network.assimilation.assimilator import Assimilator
from pinn_priors.methods.network.assimilation.data_scales import SmoothedColumn, smooth_column
from pinn_priors.methods.network.assimilation.trainer import AssimilationWindow, train_on_data
from pinn_priors.methods.network.refinement_passes import build_solution
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.model import Problem
from pinn_priors.training.loss.field_model import FieldModel

RESIDUAL_FRACTION = 0.03
"""The equations' standard deviation over the tolerance, so that the data cannot bend them noticeably."""

REJECTED_RESIDUAL_FRACTION = 0.3
"""After a result that the caller rejects, it is at most this fraction of that result's residual."""

FIRST_TIME_FRACTION = 0.6
"""Of the time, for training on the data. The rest is left for at least one posterior."""

STALL_RATIO = 0.5
"""A pass has stalled if it leaves more than this fraction of the least residual so far."""

MAX_STALLED_PASSES = 4
"""Training ends after this many stalled passes in a row that widening could not address."""


def generate_assimilation_passes(
    problem: Problem, tolerance: float, request: TrainingRequest, stored: FieldModel | None = None
) -> Iterator[Networks]:
    """Yield ever more accurate reconstructions of `problem`, whose data replace missing conditions.

    The first has a residual below `tolerance`, unless time or progress ends before. `request` has the user's
    networks, seed, device and deadline. Training continues from the networks `stored`, if given.
    """
    columns = {rows.field: smooth_column(problem, rows) for rows in problem.data}
    window = _prepare_window(problem, columns, request, stored)
    assimilator = Assimilator(problem, window, columns, RESIDUAL_FRACTION * tolerance)
    best = build_solution(problem, [window])
    is_best_yielded = False
    for solution in _generate_improvements(assimilator):
        best = solution
        is_best_yielded = solution.misfit < tolerance and assimilator.is_linearization_valid
        if is_best_yielded:
            yield solution
            assimilator.limit_residual(REJECTED_RESIDUAL_FRACTION * solution.misfit)
    if not is_best_yielded:
        yield best


def _prepare_window(
    problem: Problem,
    columns: Mapping[str, SmoothedColumn],
    request: TrainingRequest,
    stored: FieldModel | None,
) -> AssimilationWindow:
    """Return a trainer under `request` for `problem`, with the networks `stored` or else trained on its data.

    `columns` has the smoothed data by field.
    """
    if stored:
        assert stored.settings.scales
        window = AssimilationWindow(replace(stored.settings.scales, problem=problem), request)
        window.restore_networks(stored)
        return window
    window = train_on_data(
        problem, columns, replace(request, deadline=request.deadline.take_fraction(FIRST_TIME_FRACTION))
    )
    window.request = request
    return window


def _generate_improvements(assimilator: Assimilator) -> Iterator[Networks]:
    """Yield each posterior mean of `assimilator` that is better than all earlier ones.

    One from a valid linearization is better than any other, and otherwise the lower residual decides.
    They end with time or progress, or once two in a row leave something undetermined. Further steps would
    only follow the prior there, to values at which the linearization may no longer show that.
    """
    window = assimilator.window
    least_misfit = math.inf
    best_rank = (True, math.inf)
    stalled_count = 0
    was_undetermined = False
    while stalled_count < MAX_STALLED_PASSES and math.isfinite(window.misfit) and window.should_continue():
        solution = assimilator.estimate_solution()
        has_stalled = not solution.misfit < STALL_RATIO * least_misfit
        least_misfit = min(least_misfit, solution.misfit)
        rank = (not assimilator.is_linearization_valid, solution.misfit)
        if rank < best_rank and math.isfinite(solution.misfit):
            best_rank = rank
            yield solution
        is_undetermined = bool(solution.reconstruction and solution.reconstruction.undetermined)
        if is_undetermined and was_undetermined:
            return
        was_undetermined = is_undetermined
        if has_stalled and not (assimilator.is_linearization_valid and window.widen_networks()):
            stalled_count += 1
        else:
            stalled_count = 0
        assimilator.follow_estimate()
