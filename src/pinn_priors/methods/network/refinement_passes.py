"""Refine the windows that cover a domain, pass after pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pinn_priors.methods.network.error_growth import (
    GrowthCurve,
    has_unstable_window,
    is_growth_suspected,
    measure_growth_curve,
)
from pinn_priors.methods.network.error_sensitivity import estimate_sensitivities
from pinn_priors.methods.network.marching_direction import Direction
from pinn_priors.methods.network.marching_trainer import MarchingWindow
from pinn_priors.methods.network.refinement_plan import plan_refinement
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_refinement import refine_windows
from pinn_priors.methods.network.window_trainer import COARSE_MISFIT, MIN_MISFIT, TrainingRequest, Window
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline

FIRST_TARGET_FACTOR = 3.0
"""The target misfit of the first refinement, over the tolerance."""

TARGET_REDUCTION = 2.0
"""Each further target is the misfit that was reached, divided by this."""

MAX_TARGET_REDUCTION = 30.0
"""The upper limit of that divisor, which grows while the estimated error is far above the tolerance."""

MAX_OVERESTIMATE = 20.0
"""An estimated error may be this many times the true one."""

PASS_TIME_FRACTION = 0.9
"""A pass of time stepping plans with this fraction of the remaining time, since windows may exceed theirs."""

STALL_RATIO = 0.9
"""Refinement ends when two consecutive passes leave more than this fraction of the misfit."""


@dataclass
class WindowChain:
    """The trainers of consecutive time intervals of `problem`, or the one trainer of its whole domain."""

    problem: Problem
    windows: list[Window]
    direction: Direction = field(default_factory=Direction)
    """The change of coordinates that gave `problem`."""
    period: float | None = None
    """The period of the forcing in time, if it has one."""
    growth_curve: GrowthCurve | None = None
    """How errors grow along the horizon, once that has been measured."""

    @property
    def misfits(self) -> np.ndarray:
        """The relative RMS residual of each trainer, as [window]."""
        return np.array([window.misfit for window in self.windows])

    @property
    def marching_windows(self) -> list[MarchingWindow]:
        """The trainers if they are those of time stepping, and else none."""
        return [window for window in self.windows if isinstance(window, MarchingWindow)]

    @property
    def has_features(self) -> bool:
        """Whether the network of any trainer has input features."""
        return any(window.features for window in self.marching_windows)

    def estimate_sensitivities(self, with_growth: bool = True) -> np.ndarray:
        """Return [window]: the relative error that each causes per unit of misfit, or 1 if not marched.

        If `with_growth`, it includes the amplification by later windows, which is measured on first use.
        """
        windows = self.marching_windows
        if not windows:
            return np.ones(len(self.windows))
        if with_growth and self.growth_curve is None and is_growth_suspected(windows):
            self.growth_curve = measure_growth_curve(self.problem, windows)
        sensitivities = estimate_sensitivities(windows)
        if self.growth_curve:
            sensitivities *= self.growth_curve.compute_amplifications(windows)
        return sensitivities

    def refine(self, target_misfits: np.ndarray, deadline: Deadline) -> bool:
        """Train each window towards its entry of `target_misfits`. Return True if that made progress.

        Windows of time stepping share the time until `deadline`.
        """
        previous_misfits = self.misfits
        targets = target_misfits.tolist()
        if windows := self.marching_windows:
            plan = plan_refinement(windows, targets, self.growth_curve, deadline)
            self.windows = list(refine_windows(self.problem, windows, plan, self.period))
        else:
            for window, target in zip(self.windows, targets, strict=True):
                window.train_to_misfit(target)
        if len(self.windows) > len(previous_misfits):
            return True
        is_due = previous_misfits > target_misfits
        has_improved = self.misfits <= np.maximum(target_misfits, STALL_RATIO * previous_misfits)
        return bool(has_improved[is_due].any() or not is_due.any())


def generate_refinements(
    problem: Problem, windows: list[Window], tolerance: float, request: TrainingRequest
) -> Iterator[Networks]:
    """Refine the coarsely trained `windows` of `problem`, and yield the solution after each pass.

    The first pass aims at a residual near `tolerance`. They end when progress or the time of `request` does.
    """
    yield from generate_chain_refinements(problem, [WindowChain(problem, windows)], tolerance, request)


def generate_chain_refinements(
    problem: Problem, chains: list[WindowChain], tolerance: float, request: TrainingRequest
) -> Iterator[Networks]:
    """Refine `chains`, the trainers for each direction of `problem`, and yield the solution after each pass.

    A backward chain comes first. The first pass aims at a residual near `tolerance`. They end when progress
    or the time of `request` does. If the trainers do not cover the domain, they are yielded unchanged.
    """
    solution = _join_chains(problem, chains)
    if solution.describe_untrained_range():
        yield solution
        return
    target = tolerance if problem.parameters else min(COARSE_MISFIT, FIRST_TARGET_FACTOR * tolerance)
    has_warm_starts = any(window.is_warm_started for chain in chains for window in chain.marching_windows)
    is_unstable = has_warm_starts and any(has_unstable_window(chain.marching_windows) for chain in chains)
    with_growth = is_unstable or target < COARSE_MISFIT / MAX_TARGET_REDUCTION
    sensitivities = [chain.estimate_sensitivities(with_growth) for chain in chains]
    if has_warm_starts:
        # The errors of many short windows add up, and each further pass corrects them all.
        target = tolerance / math.sqrt(sum(len(chain.windows) for chain in chains))
    else:
        # Estimates of the error tend to be too high, so they make no target stricter before the first result.
        sensitivities = [factors.clip(max=1) for factors in sensitivities]
    if any(chain.has_features for chain in chains):
        # Such windows leave the coarse pass at a high misfit, and may be accurate well before `target`.
        target = max(target, _estimate_max_error(chains, sensitivities) / TARGET_REDUCTION)
    stall_count = 0
    while True:
        improvements = [
            chain.refine(
                target / factors, request.deadline.take_fraction(PASS_TIME_FRACTION / (len(chains) - index))
            )
            for index, (chain, factors) in enumerate(zip(chains, sensitivities, strict=True))
        ]
        solution = _join_chains(problem, chains)
        yield solution
        stall_count = 0 if any(improvements) else stall_count + 1
        if (
            stall_count == 2
            or not MIN_MISFIT < solution.misfit < math.inf
            or not request.deadline.should_continue("refining")
        ):
            return
        sensitivities = [chain.estimate_sensitivities() for chain in chains]
        max_error = _estimate_max_error(chains, sensitivities)
        # Amplified errors exceed the misfits by far, and each further pass would retrain all later windows.
        max_reduction = math.inf if any(chain.growth_curve for chain in chains) else MAX_TARGET_REDUCTION
        target = max_error / np.clip(
            max_error / (MAX_OVERESTIMATE * tolerance), TARGET_REDUCTION, max_reduction
        )


def _estimate_max_error(chains: list[WindowChain], sensitivities: list[np.ndarray]) -> float:
    """Return the largest misfit in `chains` times its entry of `sensitivities`, [chain][window]."""
    pairs = zip(chains, sensitivities, strict=True)
    return float(max((factors * chain.misfits).max() for chain, factors in pairs))


def build_solution(problem: Problem, windows: list[Window]) -> Networks:
    """Return one solution of `problem` from `windows`, the trainers of its consecutive time intervals.

    It has their networks, their joined loss history, their total steps and their largest residual.
    """
    history = np.concatenate([np.reshape(window.losses, (-1, 2)) for window in windows])
    history[:, 0] = history[:, 0].cumsum()
    misfit = max(window.misfit for window in windows)
    steps = sum(window.record.total for window in windows)
    return Networks(problem, [window.build_fields() for window in windows], misfit, steps, history)


def _join_chains(problem: Problem, chains: list[WindowChain]) -> Networks:
    """Return one solution of `problem` from `chains`, its trainers in each direction, the backward first."""
    windows = [window for chain in chains for window in chain.windows[:: chain.direction.sign]]
    return replace(
        build_solution(problem, windows),
        marched_coordinate=chains[0].direction.coordinate,
        backward_window_count=sum(len(chain.windows) for chain in chains if chain.direction.sign < 0),
    )
