"""Find the path and the width of a narrow source that moves, from its formula."""

from typing import NamedTuple

import numpy as np
import sympy
from numpy.polynomial import chebyshev, polynomial

from pinn_priors.networks.input_features import MovingSource
from pinn_priors.problems.analysis.diffusivity import estimate_diffusivity
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice
from pinn_priors.problems.model import TIME, Condition, Coordinate, Problem

TIME_COUNT = 13
"""The number of times at which a source is located. Its path has a degree below half of this."""

ZOOM_COUNT = 3
"""A source is located on this many lattices, each around the estimate from the last."""

ZOOM_RADIUS = 5.0
"""A lattice extends this many standard deviations of the source from its centre."""

MAX_DEVIATION = 0.12
"""A source is narrow along an input in [-1, 1] if its standard deviation is below this."""

MAX_PATH_ERROR = 0.2
"""A polynomial follows the source if it stays within this many standard deviations of its centre."""

WIDTH_FACTOR = 1.5
"""The features are smooth within this many standard deviations of the centre, as the solution is."""


class _Spot(NamedTuple):
    """The centroid and standard deviations of a source, each [axis], with each range mapped to [-1, 1]."""

    centre: np.ndarray
    deviations: np.ndarray


def _map_to_range(axis: Coordinate, values: np.ndarray) -> np.ndarray:
    """Return `values` mapped from [-1, 1] to the range of `axis`."""
    return axis.low + axis.length * (values + 1) / 2


def _locate_source(problem: Problem, source: sympy.Expr, axes: list[Coordinate]) -> _Spot:
    """Return the centroid and spread of |`source` - its median| over `axes`, its only coordinates.

    They are NaN if `source`, an expression of `problem`, is constant or not finite.
    """
    lattice = build_unit_lattice(SCALING_POINT_COUNT, len(axes))
    low = np.full(len(axes), -1.0)
    high = np.full(len(axes), 1.0)
    background = None
    for _ in range(ZOOM_COUNT):
        points = low + (high - low) * lattice
        coordinates = {
            axis.name: _map_to_range(axis, column) for axis, column in zip(axes, points.T, strict=True)
        }
        values = problem.evaluate([source], coordinates)[:, 0]
        background = np.median(values) if background is None else background
        masses = abs(values - background) / abs(values - background).sum()
        centre = masses @ points
        deviations = np.sqrt(masses @ (points - centre) ** 2)
        spacing = (high - low) / SCALING_POINT_COUNT ** (1 / len(axes))
        radius = ZOOM_RADIUS * deviations + spacing
        low = np.maximum(centre - radius, -1)
        high = np.minimum(centre + radius, 1)
    return _Spot(centre, deviations)


def _fit_path(times: np.ndarray, centres: np.ndarray, deviations: np.ndarray) -> np.ndarray | None:
    """Return [power, axis]: the polynomial of the lowest degree through `centres`, [time, axis], at `times`.

    It must stay within `MAX_PATH_ERROR` times `deviations`, [axis]. The result is None if none does.
    """
    for degree in range(len(times) // 2 + 1):
        coefficients = polynomial.polyfit(times, centres, degree)
        if (abs(polynomial.polyval(times, coefficients).T - centres) <= MAX_PATH_ERROR * deviations).all():
            return coefficients
    return None


def _extract_source(scales: Scales, condition: Condition) -> sympy.Expr:
    """Return the residual of `condition` on its region, for constant fields at their offsets in `scales`."""
    replacements = {sympy.Symbol(name): sympy.Float(value) for name, value in condition.region.at.items()}
    for partial in scales.problem.find_partials(condition.residual):
        replacements[partial.symbol] = sympy.Float(0 if partial.by else scales.offsets[partial.field])
    return condition.residual.xreplace(replacements)


@np.errstate(all="ignore")
def _track_source(scales: Scales, condition: Condition) -> MovingSource | None:
    """Return the features of the narrow source in `condition`, an equation or a boundary condition.

    The result is None unless it has one that moves, and acts on a diffusing field of `scales.problem`.
    """
    problem = scales.problem
    source = _extract_source(scales, condition)
    axes = [axis for axis in problem.space if source.has(sympy.Symbol(axis.name))]
    if not (axes and source.has(sympy.Symbol(TIME))) or any(axis.periodic for axis in axes):
        return None
    time = problem.domain[TIME]
    times = chebyshev.chebpts1(TIME_COUNT)
    snapshots = (source.xreplace({sympy.Symbol(TIME): sympy.Float(t)}) for t in _map_to_range(time, times))
    centres, deviations = np.stack([_locate_source(problem, snapshot, axes) for snapshot in snapshots], 1)
    is_narrow = (deviations.min(0) > 0) & (deviations.max(0) < MAX_DEVIATION)
    if not is_narrow.any():
        return None
    axes = [axis for axis, flag in zip(axes, is_narrow, strict=True) if flag]
    deviations = np.median(deviations, 0)[is_narrow]
    path = _fit_path(times, centres[:, is_narrow], deviations)
    fields = [partial.field for partial in problem.find_partials(condition.residual)]
    diffusivity = estimate_diffusivity(scales, fields, axes[0].name)
    if path is None or len(path) == 1 or not diffusivity:
        return None
    radii = {axis.name: deviation * axis.length / 2 for axis, deviation in zip(axes, deviations, strict=True)}
    min_radius = min(radii.values())
    # A source on a face is as narrow across it as along it.
    for name, position in condition.region.at.items():
        axis = problem.domain[name]
        radii[name] = min_radius
        path = np.column_stack([path, np.eye(len(path))[0] * (2 * (position - axis.low) / axis.length - 1)])
    widths = [
        float(2 * WIDTH_FACTOR * radius / problem.domain[name].length) for name, radius in radii.items()
    ]
    return MovingSource(
        list(radii), widths, path.tolist(), float(2 * min_radius**2 / diffusivity / time.length)
    )


def find_moving_sources(scales: Scales) -> list[MovingSource]:
    """Return the input features for each narrow source that moves in the initial-value `scales.problem`."""
    if scales.trends or scales.problem.is_high_dimensional:
        return []
    sources = (_track_source(scales, condition) for condition in scales.problem.conditions)
    return [source for source in sources if source]
