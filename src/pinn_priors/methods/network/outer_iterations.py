"""Train a problem with costs or controls round after round, from several starts if it is not convex."""

from collections.abc import Iterator

import numpy as np

from pinn_priors.methods.network.controls import ControlWindow, SmoothedControlWindow
from pinn_priors.methods.network.fixed_unknowns import copy_network_weights, fix_unknowns, train_coarsely
from pinn_priors.methods.network.optimal_control import FEASIBLE_MISFIT, MAX_RESTARTS, CostWindow
from pinn_priors.methods.network.parameter_estimation import FitWindow
from pinn_priors.methods.network.rescaling import train_with_rescaling
from pinn_priors.methods.network.starts import displace_stationary_controls, list_further_starts
from pinn_priors.methods.network.window_trainer import TrainingRequest, Window
from pinn_priors.problems.analysis.convexity import is_convex
from pinn_priors.problems.analysis.costs import balance_costs, compute_cost_size, find_cost_free_controls
from pinn_priors.problems.analysis.scaling import Scales, estimate_scales
from pinn_priors.problems.model import Problem

COST_TOLERANCE = 0.01
"""Costs that differ by less than this fraction belong to the same minimum."""
NEGLIGIBLE_COST = 1e-4
"""A cost near zero is compared as if it had this fraction of its size."""
MAX_ROUNDS_PER_START = 5
"""A start whose cost has not converged after so many rounds is compared as it is."""
COLLAPSED_FRACTION = 1e-3
"""An unknown has collapsed if the conditions are unmet and it has shrunk to this fraction of its guess."""
FREE_RANGE_WEIGHT = 1e-4
"""Of the cost, once a free range of a field is released. A heavier one would shrink the range to nothing."""
MAX_INTERLEAVED_LEVEL = 1
"""Wider networks wait until all starts have been tried, since one round of them takes as long as several."""
WORK_FACTOR_PER_LEVEL = 2
"""By about this factor a step takes longer after each widening."""


def generate_rounds(
    problem: Problem, request: TrainingRequest, first_window: CostWindow | None = None
) -> Iterator[Window]:
    """Train networks on `problem`, which has costs or controls, yielding the best trainer so far.

    It yields after each outer iteration, until time or progress ends. `request` has the user's networks,
    seed, device and deadline. If the caller continues once the cost has converged, that may mean a local
    minimum, so other starts then alternate with as much work on the best one. `first_window`, a trainer
    after one outer iteration, replaces the first start.
    """
    scales = estimate_scales(problem)
    best = _Attempt(first_window or _train_first_round(displace_stationary_controls(scales), request), scales)
    yield best.window
    while not best.has_converged() and best.train_next_round():
        yield best.window
    refinement_budget = 0
    for start in [] if is_convex(problem) else list_further_starts(problem):
        if not request.deadline.should_continue("starting afresh"):
            return
        candidate = _Attempt(_train_first_round(start, request), scales)
        # Training relaxes the conditions at first, so the cost only rises from here.
        while candidate.is_lower(best) and not candidate.has_converged() and candidate.train_next_round():
            pass
        if candidate.window.misfit < FEASIBLE_MISFIT and (
            candidate.is_lower(best) or not best.window.misfit < FEASIBLE_MISFIT
        ):
            best = candidate
            yield best.window
            continue
        refinement_budget += len(candidate.window.losses)
        while refinement_budget > 0 and _may_interleave(best.window) and best.train_next_round():
            refinement_budget -= best.last_round_work
            yield best.window
    while best.train_next_round():
        yield best.window


class _Attempt:
    """A window, and its cost after each round. `scales` are those of the problem as it was stated."""

    def __init__(self, window: CostWindow, scales: Scales) -> None:
        """Start the cost history of the trainer `window` with its current cost.

        `scales` are the characteristic magnitudes of the problem as stated, which weight the cost's terms.
        """
        self.window = window
        self.costs = balance_costs(scales)
        self.floor = NEGLIGIBLE_COST * compute_cost_size(scales, self.costs)
        self.history = [window.evaluate_costs(self.costs)]
        self.is_exhausted = False
        self.last_round_work = 0
        """In check intervals of the narrowest networks."""

    def train_next_round(self) -> bool:
        """Run one more outer iteration of training, append its cost to `history`, and return True.

        Return False without training if the deadline has passed or no setting can change.
        """
        window = self.window
        self.is_exhausted = self.is_exhausted or not (
            window.prepare_round() and window.request.deadline.should_continue("refining")
        )
        if self.is_exhausted:
            return False
        check_count = len(window.losses)
        window.train_round()
        self.last_round_work = (len(window.losses) - check_count) * WORK_FACTOR_PER_LEVEL**window.level
        self.history.append(window.evaluate_costs(self.costs))
        return True

    def _get_cost_tolerance(self) -> float:
        """Return the absolute difference in cost below which two costs count as equal."""
        return COST_TOLERANCE * max(abs(self.history[-1]), self.floor)

    def has_converged(self) -> bool:
        """Return True if the last two outer iterations left the cost unchanged, or more are futile.

        They are futile after `MAX_ROUNDS_PER_START`, or if the equations are unmet and an unknown constant
        has shrunk to near zero.
        """
        is_stationary = len(self.history) > 2 and np.ptp(self.history[-3:]) < self._get_cost_tolerance()
        return is_stationary or len(self.history) >= MAX_ROUNDS_PER_START or _has_collapsed(self.window)

    def is_lower(self, other: "_Attempt") -> bool:
        """Return True if this attempt's cost is significantly below that of the attempt `other`.

        It is also True if the networks of `other` violate the equations.
        """
        return (
            self.history[-1] < other.history[-1] - other._get_cost_tolerance()
            or not other.window.misfit < FEASIBLE_MISFIT
        )


def _may_interleave(window: CostWindow) -> bool:
    """Return True if the next round of `window` may run before the remaining starts have been tried."""
    next_level = window.level + 1 if window.have_rounds_stalled else window.level
    return next_level <= MAX_INTERLEAVED_LEVEL and not _has_collapsed(window)


def _has_collapsed(window: Window) -> bool:
    """Return True if the networks of the trainer `window` violate the equations and a constant is near zero.

    That is an unknown constant, such as a free horizon, below `COLLAPSED_FRACTION` of its initial guess.
    """
    unknowns = window.build_fields().evaluate_unknowns()
    guesses = window.problem.guesses
    has_shrunk = any(abs(unknowns[name]) < COLLAPSED_FRACTION * abs(guess) for name, guess in guesses.items())
    return has_shrunk and not window.misfit < FEASIBLE_MISFIT


def choose_window_class(problem: Problem) -> type[CostWindow]:
    """Return the trainer class for `problem`: that for a data fit, another cost, or controls.

    If there are costs but some control has none, it is the class that also penalizes that control's
    roughness.
    """
    if not problem.controls:
        return FitWindow if problem.data else CostWindow
    return SmoothedControlWindow if problem.costs and find_cost_free_controls(problem) else ControlWindow


def _train_first_round(scales: Scales, request: TrainingRequest) -> CostWindow:
    """Return a trainer for `scales.problem`, which has costs or controls, after its first outer iteration.

    It restarts until the characteristic `scales` match its solution, and continues until any roughness
    penalty is negligible. `request` has the user's networks, seed, device and deadline.
    """
    window_class = choose_window_class(scales.problem)

    def train_window(start: Scales) -> CostWindow:
        """Return a new trainer with the characteristic scales `start`, after one outer iteration."""
        window = window_class(start, request)
        if isinstance(window, FitWindow):
            window.pretrain_networks()
        elif start.problem.unknowns:
            _start_at_guesses(window, start)
        window.train_round()
        return window

    window = train_with_rescaling(scales, train_window, _propose_scales, MAX_RESTARTS)
    while window.is_provisional and window.prepare_round() and request.deadline.should_continue("smoothing"):
        window.train_round()
    return window


def _propose_scales(window: CostWindow) -> Scales | None:
    """Return characteristic scales that match the solution of the trainer `window`, for a restart.

    The result is None if its scales are close, or if it violates the equations with an unknown constant near
    zero.
    """
    scales = None if _has_collapsed(window) else window.propose_scales()
    return scales and displace_stationary_controls(scales)


def _start_at_guesses(window: CostWindow, scales: Scales) -> None:
    """Pretrain the networks of the trainer `window` in place, with the unknown constants fixed.

    Their values are the initial guesses of `scales.problem`. If a PDE's domain has a free end, the cost's
    weight is also capped.
    """
    problem = scales.problem
    # Without controls the conditions determine the fields.
    fixed_scales = fix_unknowns(scales, keeps_costs=bool(problem.controls))
    if problem.controls:
        control_window = choose_window_class(fixed_scales.problem)(fixed_scales, window.request)
        control_window.train_round()
        copy_network_weights(control_window, window)
    else:
        state_window = Window(fixed_scales, window.request)
        train_coarsely(state_window)
        copy_network_weights(state_window, window)
    if problem.actual and problem.space:
        window.cost_weight = min(window.cost_weight, FREE_RANGE_WEIGHT)
