"""Random walks whose outcomes average to the error of a solution at their starting points.

By the Feynman-Kac formula, e(x) = E[integral of w R ds + w e(exit)]. A walk starts at x, has the drift b and
the diffusion A of the linearized equation, and the weight w = exp(integral of c ds). The time is one of its
coordinates, and drifts towards the initial or final condition.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.geometry.coverage import contains_in_region
from pinn_priors.problems.model import TIME
from pinn_priors.problems.quantities.solutions import evaluate_fields
from pinn_priors.verification.error_estimate.random_walks.linearization import (
    LinearizedCondition,
    PointFunction,
)
from pinn_priors.verification.error_estimate.random_walks.walls import WallContacts, Walls

ABSORBED_STEP_FRACTION = 0.5
"""Between absorbing walls, a step is this fraction of the geometry's volume over its surface."""

REFLECTED_STEP = 0.05
"""Between reflecting walls a walk is far longer, and a step is this fraction of a range."""

MAX_LOG_WEIGHT_CHANGE = 0.1
"""A step changes the logarithm of a weight by at most this."""

WALL_SHIFT = 0.5826
"""A walk is absorbed this many standard deviations of its step before a wall, which accounts for the exits
between two steps (the continuity correction of Broadie, Glasserman and Kou)."""

COEFFICIENT_INTERVAL = 4
"""The coefficients are frozen for this many steps, since those of a nonlinear equation need the networks."""

MAX_STEP_COUNT = 2000
"""A walk that has not ended after this many steps is lost."""

MAX_LOST_FRACTION = 0.01
"""The lost walks may carry this much weight, per walk that started."""

DIFFUSION_FLOOR = 1e-10
"""This fraction of the largest diffusion is added along each axis, so that a degenerate one has a factor."""

OVERSHOOT = 1e-9
"""The fraction of the range by which a walk passes an end in time, and a window's edge is sampled aside."""


class WalkError(ArithmeticError):
    """The walks do not represent the error. The message is a clause that says why."""


class _Source:
    """A sum of weighted values of `function` along each walk, sampled at one point each.

    Each point is selected with a probability proportional to its weight, to evaluate the networks once.
    """

    def __init__(self, function: PointFunction, shape: tuple[int, int], rng: np.random.Generator) -> None:
        """Start empty sums of `function` for walks of the `shape` (walk, coordinate). `rng` samples them."""
        self._function = function
        self._rng = rng
        self._positions = np.empty(shape)
        self._normals = np.zeros(shape)
        self._totals = np.zeros(shape[0])
        self._signs = np.zeros(shape[0])

    def add_terms(
        self, walks: np.ndarray, weights: np.ndarray, positions: np.ndarray, normals: np.ndarray | None = None
    ) -> None:
        """Add to each of the indices `walks` its `weights` times the function at `positions`, `normals`."""
        self._totals[walks] += abs(weights)
        is_selected = self._rng.random(len(walks)) * self._totals[walks] <= abs(weights)
        selected_walks = walks[is_selected]
        self._signs[selected_walks] = np.sign(weights[is_selected])
        self._positions[selected_walks] = positions[is_selected]
        if normals is not None:
            self._normals[selected_walks] = normals[is_selected]

    def evaluate_sums(self) -> np.ndarray:
        """Return [walk]: an unbiased estimate of each walk's sum. It is NaN if a weight was."""
        sums = self._signs * self._totals
        has_term = self._totals > 0
        if has_term.any():
            sums[has_term] *= self._function(self._positions[has_term], self._normals[has_term])
        return sums


@dataclass
class _Walks:
    """The walks that have not ended. Every array has the walk as its first axis."""

    indices: np.ndarray
    positions: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _Steps:
    """One Euler step of each of some walks. Every array has the walk as its first axis."""

    durations: np.ndarray
    """ds, negative where the equation had to be negated to make its diffusion positive."""
    reactions: np.ndarray
    """c ds."""
    drifts: np.ndarray
    """b ds, as [walk, coordinate]."""
    deviations: np.ndarray
    """A factor of the covariance 2 A ds, as [walk, coordinate, coordinate]."""


class ErrorSampler:
    """Draws unbiased samples of the error of `networks`, which solve one equation of the second order."""

    def __init__(self, networks: Networks, check_deadline: Callable[[], None]) -> None:
        """Linearize the problem of `networks`. `check_deadline` is polled, and may raise to abort."""
        problem = networks.source
        self._networks = networks
        self._problem = problem
        self._check_deadline = check_deadline
        self._rng = np.random.default_rng(0)
        self._walls = Walls(problem)
        self._equation = LinearizedCondition(problem, problem.equations[0], networks)
        self._conditions = [
            LinearizedCondition(problem, entry, networks) for entry in problem.side_conditions
        ]
        self.is_linear = all(entry.is_linear for entry in (self._equation, *self._conditions))
        self._is_time = np.array([name == TIME for name in problem.domain])
        self._window_edges = networks.edges[1:-1] if problem.time else np.empty(0)
        is_absorbing = any(not entry.order and TIME not in entry.region.at for entry in self._conditions)
        # The volume over the surface is 1 / (2 d) of the range, both in a cube and in a ball.
        self._step = ABSORBED_STEP_FRACTION / (2 * len(problem.space)) if is_absorbing else REFLECTED_STEP

    @np.errstate(all="ignore")
    def sample_errors(self, starts: np.ndarray) -> np.ndarray:
        """Return [walk]: the outcome of one walk from each of `starts`, [walk, coordinate].

        Its expectation is the true solution minus the networks' there. Raises WalkError if it has none.
        """
        create_source = partial(_Source, shape=starts.shape, rng=self._rng)
        interior = create_source(self._equation.evaluate_residual)
        sides = [create_source(condition.evaluate_residual) for condition in self._conditions]
        jumps = [create_source(partial(self._evaluate_jump, edge)) for edge in self._window_edges]
        walks = _Walks(np.arange(len(starts)), starts.copy(), np.ones(len(starts)))
        lost_weight = 0.0
        for _ in range(MAX_STEP_COUNT // COEFFICIENT_INTERVAL):
            self._check_deadline()
            steps = self._plan_steps(walks.positions)
            for _ in range(COEFFICIENT_INTERVAL):
                self._advance_walks(walks, steps, interior, jumps)
                lost_weight += self._apply_walls(walks, steps, sides)
            is_running = walks.weights != 0
            walks = _Walks(walks.indices[is_running], walks.positions[is_running], walks.weights[is_running])
            if not walks.weights.sum() > MAX_LOST_FRACTION * len(starts) / 2:
                break
        if not lost_weight + walks.weights.sum() <= MAX_LOST_FRACTION * len(starts):
            raise WalkError("random walks do not reach a condition that prescribes the field")
        return np.sum([source.evaluate_sums() for source in (interior, *sides, *jumps)], axis=0)

    def _evaluate_jump(self, edge: float, positions: np.ndarray, _normals: np.ndarray) -> np.ndarray:
        """Return [point]: the field just before the time `edge` minus that just after, at `positions`."""
        points = dict(zip(self._problem.domain, positions.T, strict=True))
        points[TIME] = edge + OVERSHOOT * self._problem.domain[TIME].length * np.array([[-1], [1]])
        ((before, after),) = evaluate_fields(self._networks, self._problem.names, points).values()
        return np.asarray(before - after)

    def _plan_steps(self, positions: np.ndarray) -> _Steps:
        """Return the steps from `positions`, [walk, coordinate]. Raises WalkError if A is indefinite."""
        lengths = self._walls.lengths
        reaction, drift, diffusion = self._equation.evaluate_coefficients(positions, np.zeros_like(positions))
        diffusion /= np.outer(lengths, lengths)
        diagonals = np.diagonal(diffusion, axis1=1, axis2=2)
        rates = np.maximum(2 * abs(diagonals).max(1) / self._step**2, abs(reaction) / MAX_LOG_WEIGHT_CHANGE)
        rates = np.maximum(rates, abs(drift / lengths).max(1) / self._step)
        durations = np.where(diagonals.sum(1) < 0, -1, 1) / rates
        covariances = 2 * durations[:, None, None] * diffusion
        try:
            factors = np.linalg.cholesky(covariances + DIFFUSION_FLOOR * self._step**2 * np.eye(len(lengths)))
        except np.linalg.LinAlgError:
            raise WalkError("the equation is neither elliptic nor parabolic") from None
        deviations = (lengths * ~self._is_time)[:, None] * factors
        return _Steps(durations, durations * reaction, durations[:, None] * drift, deviations)

    def _advance_walks(self, walks: _Walks, steps: _Steps, interior: _Source, jumps: list[_Source]) -> None:
        """Move `walks` by `steps`, and add their terms to `interior` and to the `jumps` between windows."""
        fractions = np.ones(len(walks.indices))
        previous_times = walks.positions[:, self._is_time].sum(1)
        if time := self._problem.time:
            time_steps = steps.drifts[:, self._is_time].sum(1)
            remaining = np.where(time_steps < 0, previous_times - time.low, time.high - previous_times)
            fractions = ((remaining + OVERSHOOT * time.length) / abs(time_steps)).clip(0, 1)
        interior.add_terms(walks.indices, walks.weights * fractions * steps.durations, walks.positions)
        noise = np.einsum("wij,wj->wi", steps.deviations, self._rng.normal(size=walks.positions.shape))
        walks.positions += fractions[:, None] * steps.drifts + np.sqrt(fractions)[:, None] * noise
        walks.weights *= np.exp(fractions * steps.reactions)
        self._walls.wrap_positions(walks.positions)
        times = walks.positions[:, self._is_time].sum(1)
        for edge, source in zip(self._window_edges, jumps, strict=True):
            directions = (previous_times > edge).astype(int) - (times > edge)
            source.add_terms(walks.indices, directions * walks.weights, walks.positions)

    def _apply_walls(self, walks: _Walks, steps: _Steps, sides: list[_Source]) -> float:
        """Absorb or reflect those of `walks` that `steps` took to a wall, with terms in the sources `sides`.

        An absorbed walk gets the weight 0. Return the weight that left through walls without a condition.
        """
        lost_weight = 0.0
        rows = np.flatnonzero(walks.weights)
        # At an edge of a box, a reflected walk may still be beyond other faces.
        for _ in self._problem.coordinates:
            contacts = self._walls.find_contacts(walks.positions[rows])
            deviations = np.linalg.norm(
                np.einsum("wi,wij->wj", contacts.normals, steps.deviations[rows]), axis=1
            )
            is_near = contacts.distances < WALL_SHIFT * deviations
            is_unhandled = contacts.distances < 0
            is_at_time = contacts.normals[:, self._is_time].any(1)
            points = dict(zip(self._problem.domain, contacts.projections.T, strict=True))
            is_reflected = np.zeros(len(rows), bool)
            for condition, source in zip(self._conditions, sides, strict=True):
                mask = (is_unhandled if condition.order else is_near) & (walks.weights[rows] != 0)
                mask &= is_at_time == (TIME in condition.region.at)
                mask &= contains_in_region(self._problem.geometry, condition.region, points)
                if mask.any():
                    selected = WallContacts(*(values[mask] for values in contacts))
                    _apply_condition(condition, source, walks, rows[mask], selected)
                    is_unhandled &= ~mask
                    is_reflected |= mask & bool(condition.order)
            lost_weight += walks.weights[rows[is_unhandled]].sum()
            walks.weights[rows[is_unhandled]] = 0
            rows = rows[is_reflected]
            if not len(rows):
                break
        return lost_weight


def _apply_condition(
    condition: LinearizedCondition, source: _Source, walks: _Walks, rows: np.ndarray, contacts: WallContacts
) -> None:
    """Apply `condition` to the `rows` of `walks`, which have `contacts`, and add its terms to `source`.

    With the residual B, it is B + c e + b . grad(e) = 0. Without b the walk ends with e = -B / c. Otherwise
    it is mirrored along b, over which distance e changes by a multiple of b . grad(e).
    """
    reaction, drift, _ = condition.evaluate_coefficients(contacts.projections, contacts.normals)
    if condition.order:
        multiples = -2 * contacts.distances / (drift * contacts.normals).sum(1)
        walks.positions[rows] -= multiples[:, None] * drift
        weight_factors = np.exp(-multiples * reaction)
    else:
        multiples = 1 / reaction
        weight_factors = np.zeros(len(rows))
    source.add_terms(
        walks.indices[rows], -multiples * walks.weights[rows], contacts.projections, contacts.normals
    )
    walks.weights[rows] *= weight_factors
