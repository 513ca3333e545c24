"""Weighted points in a region of a problem, with the region's normals."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from pinn_priors.problems.geometry.factors import WeightedPoints
from pinn_priors.problems.geometry.region_maps import BoxSectionMap, RegionMap
from pinn_priors.problems.geometry.unit_cube import WeightedUnitPoints, build_lattice_rule, build_unit_lattice
from pinn_priors.problems.model import INTERIOR, Problem, Region, Rows, get_normal_symbol

CACHED_SAMPLE_COUNT = 32
"""The analysis of a problem samples the same few regions hundreds of times."""


class RegionSample(NamedTuple):
    """Points in a region. Every array has the shape [point]."""

    points: dict[str, np.ndarray]
    """Every coordinate, and on a surface or a face the normal's components, by their symbols' names."""
    weights: np.ndarray
    """The weights of an integral. They sum to the region's measure, up to the quadrature error."""
    mean_weights: np.ndarray
    """The weights of a mean: `weights` over that measure."""


@cache
def _get_normal_name(coordinate: str) -> str:
    """Return the name of the column with the normal's component along `coordinate`."""
    return str(get_normal_symbol(coordinate).name)


def build_point_columns(problem: Problem, sample: WeightedPoints) -> dict[str, np.ndarray]:
    """Return symbol name -> values for the coordinates of `problem` in `sample`, then for any normals."""
    columns = {axis.name: sample.points[axis.name] for axis in problem.coordinates}
    for axis in problem.space if sample.normals else ():
        component = sample.normals.get(axis.name)
        columns[_get_normal_name(axis.name)] = (
            np.zeros(len(sample.weights)) if component is None else component
        )
    return columns


def count_region_dimensions(problem: Problem, region: Region) -> int:
    """Return the dimension of the unit cube that `sample_region` maps to `region` of `problem`."""
    return len(problem.geometry.get_region_map(region).rule_axes)


def sample_region(problem: Problem, region: Region, rule: WeightedUnitPoints) -> RegionSample:
    """Map the unit-cube quadrature `rule` to `region` of `problem`, point for point.

    Evenly spread points stay so, except that the small pieces of a boundary get more, with smaller weights.
    Raises InputError if the region is empty.
    """
    region_map = problem.geometry.get_nonempty_map(region)
    sample = region_map.map_rule(rule)
    mean_weights = region_map.compute_mean_weights(rule, sample.weights)
    return RegionSample(build_point_columns(problem, sample), sample.weights, mean_weights)


def sample_region_points(problem: Problem, count: int, region: Region = INTERIOR) -> dict[str, np.ndarray]:
    """Return `count` evenly distributed points in `region` of `problem`, as symbol name -> [point].

    They include any normals, but on a whole face of a box, whose normal the parser substitutes. A region that
    is a single point gives one point. Measured data (`Rows`) give evenly spaced data points, which may
    repeat, with their values and weights too.
    """
    if isinstance(region, Rows):
        indices = (build_unit_lattice(count, 1)[:, 0] * len(region.measured_values)).astype(int)
        return {name: column[indices] for name, column in region.columns.items()}
    region_map = problem.geometry.get_nonempty_map(region)
    points = build_point_columns(problem, _map_lattice(region_map, count))
    names = problem.domain if isinstance(region_map, BoxSectionMap) else points
    return {name: points[name].copy() for name in names}


@lru_cache(CACHED_SAMPLE_COUNT)
def _map_lattice(region_map: RegionMap, count: int) -> WeightedPoints:
    """Return the images under `region_map` of `count` lattice points, or of one if its region is a point."""
    dimensions = len(region_map.rule_axes)
    return region_map.map_rule(build_lattice_rule(count if dimensions else 1, dimensions))
