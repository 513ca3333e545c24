"""The relative L2 difference between two sets of networks, as `solve` defines the error of a solution."""

from itertools import product
from typing import NamedTuple

import numpy as np

from pinn_priors.methods.network.solution import Networks
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.analysis.parametric.designs import sample_designs
from pinn_priors.problems.designs import NORM_FLOOR_FRACTION
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Problem, Region
from pinn_priors.problems.partials import Partial
from pinn_priors.training.loss.field_model import FieldModel

POINT_COUNT = 4000
"""The points at which fields are compared, over all windows."""

GROUP_POINT_COUNT = 800
"""The points for each design, and for each time of a density."""

MIN_WINDOW_POINT_COUNT = 100
"""Each of many windows gets at least this many points."""

MAX_CORNER_COUNT = 32
"""If the parameters' box has more corners, this many are drawn at random."""

SNAPSHOTS_PER_WINDOW = 5
"""The times in each window at which a density is compared, with both ends."""

MAX_CONSTANT_VARIATION = 0.5
"""A corrected field is constant if it varies by less than this fraction of its correction."""

MAX_CONSTANT_CORRECTION = 0.01
"""That correction must also be below this fraction of the field's size. More may hide any variation."""


class _PointGroups(NamedTuple):
    """Sets of points, each of which has a relative error of its own."""

    points: dict[str, np.ndarray]
    """Input name -> [group, point]."""
    weights: np.ndarray
    """[point]."""


def select_designs(problem: Problem) -> dict[str, np.ndarray]:
    """Return parameter name -> [design]: the corners of the ranges in `problem`, then designs inside."""
    parameters = problem.parameters
    if 2 ** len(parameters) <= MAX_CORNER_COUNT:
        is_high = np.array(list(product((False, True), repeat=len(parameters))))
    else:
        is_high = np.random.default_rng(0).random((MAX_CORNER_COUNT, len(parameters))) < 0.5
    inner_designs = sample_designs(parameters)
    return {
        axis.name: np.concatenate([np.where(column, axis.high, axis.low), inner_designs[axis.name]])
        for axis, column in zip(parameters, is_high.T, strict=True)
    }


def _sample_windows(networks: Networks, count: int) -> _PointGroups:
    """Return one group of about `count` points in the windows of `networks`, weighted by their lengths."""
    count = max(MIN_WINDOW_POINT_COUNT, count // len(networks.windows))
    samples = networks.sample_window_points(count)
    times = (window.settings.problem.time for window in networks.windows)
    weights = np.repeat([time.length if time else 1.0 for time in times], count)
    points = {name: np.concatenate([sample[name] for sample in samples]) for name in networks.source.domain}
    return _PointGroups({name: values[None] for name, values in points.items()}, weights)


def _sample_snapshots(networks: Networks) -> _PointGroups:
    """Return a group of points in space for each of several times in each window of `networks`."""
    edges = networks.edges
    times = np.unique(np.linspace(edges[:-1], edges[1:], SNAPSHOTS_PER_WINDOW))
    space = sample_region_points(networks.source, GROUP_POINT_COUNT, Region(((TIME, edges[0]),)))
    points = {name: np.tile(values, (len(times), 1)) for name, values in space.items()}
    points[TIME] = np.repeat(times[:, None], GROUP_POINT_COUNT, 1)
    return _PointGroups(points, np.ones(GROUP_POINT_COUNT))


def _sample_groups(networks: Networks) -> _PointGroups:
    """Return the groups of points of which the worst gives the error of `networks`.

    There is one for each design, or for each time of a density, and otherwise one in all.
    """
    problem = networks.source
    if problem.parameters:
        points, weights = _sample_windows(networks, GROUP_POINT_COUNT)
        points |= {name: values[:, None] for name, values in select_designs(problem).items()}
        return _PointGroups(dict(zip(points, np.broadcast_arrays(*points.values()), strict=True)), weights)
    if problem.is_conservation_law and problem.time and not problem.is_general_form:
        return _sample_snapshots(networks)
    return _sample_windows(networks, POINT_COUNT)


def _evaluate_groups(networks: Networks, groups: _PointGroups) -> np.ndarray:
    """Return [group, point, field]: the fields of `networks` at `groups`."""
    partials = [Partial(name) for name in networks.source.names]
    values = networks.evaluate_partials(
        partials, {name: column.ravel() for name, column in groups.points.items()}
    )
    return np.stack(list(values.values()), -1).reshape(-1, len(groups.weights), len(partials))


class FieldDifference(NamedTuple):
    """The difference between trained networks and more accurate ones."""

    relative_l2: float
    """That of the worst field, in the worst design or at the worst time of a density."""
    is_trivial: bool
    """Whether every accurate field is zero, as far as the difference resolves it."""


class _FieldNorms(NamedTuple):
    """The magnitudes of the accurate fields, each [group, field]."""

    variations: np.ndarray
    """The RMS distance from the value in a field's range that is nearest to zero."""
    means: np.ndarray
    is_constant: np.ndarray
    is_zero: np.ndarray


def _measure_norms(
    actual: np.ndarray, expected: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> _FieldNorms:
    """Return the norms of `expected`, as far as its difference from `actual` resolves them.

    Both are [group, point, field], with `weights`, [point]. `sizes`, [field], are the fields' scales.
    """

    def compute_rms(values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.average(values**2, 1, weights))

    means = np.average(expected, 1, weights)
    errors = compute_rms(actual - expected)
    is_flat = compute_rms(expected - means[:, None]) <= MAX_CONSTANT_VARIATION * errors
    return _FieldNorms(
        variations=compute_rms(expected - np.clip(0, expected.min(1), expected.max(1))[:, None]),
        means=means,
        is_constant=is_flat & (errors <= MAX_CONSTANT_CORRECTION * sizes),
        is_zero=is_flat & (abs(means) <= MAX_CONSTANT_VARIATION * errors),
    )


def _compute_floors(norms: _FieldNorms, sizes: np.ndarray, has_designs: bool) -> np.ndarray:
    """Return [group, field]: the least divisors of the relative errors of fields with `norms`.

    A constant field is measured against its value, or 1 if that is zero, but at most its entry of `sizes`. If
    the groups are designs (`has_designs`), one that is constant in only some has a floor in all.
    """
    floors = norms.is_constant * np.minimum(sizes, np.where(norms.is_zero, 1, abs(norms.means)))
    for column, is_constant in enumerate(norms.is_constant.T):
        if has_designs and is_constant.any() and not is_constant.all():
            floors[:, column] = NORM_FLOOR_FRACTION * np.median(norms.variations[~is_constant, column])
    return floors


def compare_networks(actual: Networks, expected: Networks) -> FieldDifference:
    """Return the difference of the networks `actual` from `expected`, which have the same windows."""
    groups = _sample_groups(actual)
    scales = actual.windows[0].ansatz.scales
    sizes = np.array([scales.sizes[name] if scales else 1.0 for name in actual.source.names])
    actual_values = _evaluate_groups(actual, groups)
    expected_values = _evaluate_groups(expected, groups)
    norms = _measure_norms(actual_values, expected_values, groups.weights, sizes)
    all_floors = _compute_floors(norms, sizes, bool(actual.source.parameters))
    errors = [
        compute_relative_l2(actual_group, expected_group, groups.weights, floors)
        for actual_group, expected_group, floors in zip(
            actual_values, expected_values, all_floors, strict=True
        )
    ]
    return FieldDifference(float(np.max(errors)), bool(norms.is_zero.all()))


def measure_window_difference(actual: FieldModel, expected: FieldModel) -> float:
    """Return the relative L2 difference of the networks `actual` from `expected`, on their own domain."""
    problem = actual.settings.problem
    return compare_networks(Networks(problem, [actual]), Networks(problem, [expected])).relative_l2
