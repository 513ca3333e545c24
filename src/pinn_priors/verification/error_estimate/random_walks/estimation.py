"""Estimate the error of a high-dimensional solution from random walks.

In many coordinates the residual of a trained network is like noise, of which no correction of affordable size
removes much. The cost and the accuracy of random walks hardly depend on the number of coordinates.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinn_priors.methods.network.solution import Networks
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.geometry.region_maps import MAX_GAUSS_DIMENSION
from pinn_priors.problems.geometry.sampling import count_region_dimensions, sample_region_points
from pinn_priors.problems.model import TIME, Condition, CoordinateArrays, Problem, Quantity
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.values import compute_quantity
from pinn_priors.verification.error_estimate.estimate import ErrorEstimate
from pinn_priors.verification.error_estimate.random_walks.walkers import ErrorSampler, WalkError
from pinn_priors.verification.error_estimate.random_walks.walls import has_simple_walls


class SampleSize(NamedTuple):
    """The number of quasi-random points at which the error is sampled, and of the walks from each."""

    start_count: int
    walks_per_start: int


SAMPLE_SIZES = (SampleSize(1024, 6), SampleSize(4096, 6), SampleSize(8192, 12))
"""They are tried in turn. An error with peaks needs more points, and an oscillating residual more walks."""

MAX_BATCH_SIZE = 8192
"""The walks that are simulated at once, which bounds the memory."""

TARGET_STANDARD_ERROR = 0.2
"""Sampling ends at this relative standard error of the squared norm, which is half as much in the norm."""

MAX_STANDARD_ERROR = 0.35
"""With a larger one from the largest sample, the walks give only an upper bound on the error."""

MAX_BOUNDED_ERROR = 1e-5
"""Such a bound, two standard errors above the mean, serves as the estimate if it is below this."""

MAX_NONLINEAR_ERROR = 0.03
"""The linearization of a nonlinear problem holds up to about this relative error."""

MAX_LINEAR_ERROR = 0.3
"""With a larger error, the norm of the networks' field is no substitute for that of the solution."""

NORM_POINT_COUNT = 2**13
"""The points on which the norm of the field itself is taken."""

QUANTITY_WALK_COUNT = 2048
"""The walks for a value at a point or an integral. They give it to about a tenth of the field's error."""


def _is_on_one_wall(problem: Problem, condition: Condition) -> bool:
    """Return True if `condition` of `problem` is a value at an end in time, or at most a flux on a wall."""
    region = condition.region
    order = max((len(partial.by) for partial in problem.find_partials(condition.residual)), default=math.inf)
    if region.surface:
        return not region.at and order <= 1
    if len(region.at) != 1:
        return False
    ((name, value),) = region.fixed_coordinates
    axis = problem.domain[name]
    return value in (axis.low, axis.high) and not axis.periodic and order <= (0 if name == TIME else 1)


def supports_random_walks(networks: Networks) -> bool:
    """Return True if `networks` solve one high-dimensional equation of the second order in space.

    It must be a local forward problem on a box or a ball, with conditions on its walls only.
    """
    problem = networks.source
    if not problem.is_high_dimensional or len(problem.fields) > 1 or len(problem.equations) > 1:
        return False
    if problem.unknowns or problem.parameters or problem.integrals or networks.marched_coordinate != TIME:
        return False
    partials = problem.find_partials(problem.equations[0].residual)
    return (
        max(len(partial.by) for partial in partials) == 2
        and not any(len(partial.by) == 2 and TIME in partial.by for partial in partials)
        and has_simple_walls(problem)
        and all(_is_on_one_wall(problem, condition) for condition in problem.side_conditions)
    )


def _sample_squared_errors(problem: Problem, sampler: ErrorSampler, size: SampleSize) -> np.ndarray:
    """Return [point]: unbiased estimates by `sampler` of the squared error, at `size` points of `problem`.

    Each is the mean product of two different walks from its point, which is free of the walks' variance.
    """
    points = sample_region_points(problem, size.start_count)
    starts = np.column_stack([points[name] for name in problem.domain]).repeat(size.walks_per_start, axis=0)
    batches = np.array_split(starts, math.ceil(len(starts) / MAX_BATCH_SIZE))
    outcomes = np.concatenate([sampler.sample_errors(batch) for batch in batches]).reshape(size)
    if not np.isfinite(outcomes).all():
        raise WalkError("the residual is not finite everywhere")
    return np.asarray(outcomes.mean(1) ** 2 - outcomes.var(1, ddof=1) / size.walks_per_start)


def _estimate_relative_l2(networks: Networks, sampler: ErrorSampler) -> float:
    """Return the relative L2 error of `networks` by `sampler`. Raises WalkError if it stays uncertain."""
    (values,) = networks.at(sample_region_points(networks.source, NORM_POINT_COUNT)).values()

    def normalize_error(mean_square: float) -> float:
        """Return the relative L2 error whose absolute `mean_square` is given."""
        return float(compute_relative_l2(values + math.sqrt(mean_square), values, np.ones(len(values))))

    for size in SAMPLE_SIZES:
        squares = _sample_squared_errors(networks.source, sampler, size)
        standard_error = squares.std() / math.sqrt(len(squares))
        if standard_error <= TARGET_STANDARD_ERROR * squares.mean():
            break
    if standard_error <= MAX_STANDARD_ERROR * squares.mean():
        return normalize_error(squares.mean())
    upper_bound = normalize_error(max(squares.mean(), 0) + 2 * standard_error)
    if not upper_bound <= MAX_BOUNDED_ERROR:
        raise WalkError("the outcomes of random walks scatter too much")
    return upper_bound


@dataclass(frozen=True)
class _SampledSolution:
    """The field of `networks` plus a random function from `sampler`, whose expectation is their error."""

    networks: Networks
    sampler: ErrorSampler

    def evaluate_partials(
        self, partials: Sequence[Partial], points: CoordinateArrays
    ) -> dict[Partial, np.ndarray]:
        """Return the field at `points`, coordinate -> [point]. `partials` must have no derivative."""
        (field,) = partials
        values = self.networks.evaluate_partials(partials, points)[field]
        positions = np.column_stack([points[name] for name in self.networks.source.domain])
        rows = np.arange(QUANTITY_WALK_COUNT) % len(values)
        outcomes = self.sampler.sample_errors(positions[rows])
        # Of more points than walks the first are sampled, which in a quasi-random rule are evenly spread.
        errors = np.bincount(rows, outcomes, len(values)) * len(values) / QUANTITY_WALK_COUNT
        return {field: values + errors}


def _is_sampled_evenly(problem: Problem, quantity: Quantity) -> bool:
    """Return True if `quantity` of `problem` needs only values, at one point or at quasi-random ones."""
    expressions = [quantity.expression, *(integral.integrand for integral in quantity.integrals)]
    if any(partial.by for partial in problem.find_partials(*expressions)):
        return False
    return all(
        not integral.arguments
        and not 0 < count_region_dimensions(problem, integral.region) <= MAX_GAUSS_DIMENSION
        for integral in quantity.integrals
    )


def _estimate_quantity_errors(networks: Networks, sampler: ErrorSampler) -> dict[str, float]:
    """Return name -> absolute error by `sampler`, for the quantities of `networks` that walks can give."""
    problem = networks.source
    errors = {}
    for name, quantity in problem.quantities.items():
        if _is_sampled_evenly(problem, quantity):
            actual = compute_quantity(problem, quantity, networks, {})
            expected = compute_quantity(problem, quantity, _SampledSolution(networks, sampler), {})
            errors[name] = abs(actual.value - expected.value) + actual.quadrature_error
    return errors


def estimate_by_random_walks(networks: Networks, check_deadline: Callable[[], None]) -> ErrorEstimate:
    """Return the errors of `networks`, which `supports_random_walks` must accept.

    `check_deadline` is polled, and may raise to abort.
    """
    sampler = ErrorSampler(networks, check_deadline)
    try:
        relative_l2 = _estimate_relative_l2(networks, sampler)
        if not (
            relative_l2 <= MAX_NONLINEAR_ERROR or (sampler.is_linear and relative_l2 <= MAX_LINEAR_ERROR)
        ):
            raise WalkError("the networks are too far from a solution")
        quantity_errors = _estimate_quantity_errors(networks, sampler)
    except WalkError as failure:
        return ErrorEstimate(reason=str(failure))
    return ErrorEstimate(relative_l2, is_trusted=True, quantity_errors=quantity_errors)
