"""A result's networks with NaN outside its geometry, in operations that `torch.export` can record."""

import math
from collections.abc import Mapping
from functools import reduce, singledispatch

import numpy as np
import torch
from torch import Tensor, nn

from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.surrogate.range_map import FixedRangeMap
from pinn_priors.problems.geometry import shapes
from pinn_priors.problems.parsing.locations import END_SNAP_FRACTION

PointTensors = Mapping[str, Tensor]
"""Coordinate -> values, all of one shape."""


@singledispatch
def compute_depth(shape: shapes.Shape, points: PointTensors) -> Tensor:
    """Return how far `points` are inside `shape`, in units of its rounding: within [-1, 1] on its surface."""
    raise NotImplementedError(f"`compute_depth` has no rule for the shape type {type(shape).__name__}.")


@compute_depth.register
def _compute_ellipsoid_depth(shape: shapes.Ellipsoid, points: PointTensors) -> Tensor:
    """Return the depth of `points` in the ellipsoid `shape`, to first order near its surface."""
    positions = torch.stack([points[name] for name in shape.coordinates], -1)
    offsets = (positions - positions.new_tensor(shape.center)) / positions.new_tensor(shape.radii)
    return (1 - (offsets * offsets).sum(-1)) / (2 * float((shape.rounding / shape.radii).max()))


@compute_depth.register
def _compute_box_depth(shape: shapes.BoxShape, points: PointTensors) -> Tensor:
    """Return the least depth of `points` behind any face of the box `shape`."""
    if not shape.coordinates:
        return torch.full_like(next(iter(points.values())), math.inf)
    positions = torch.stack([points[name] for name in shape.coordinates], -1)
    lows, highs = map(positions.new_tensor, shape.bounds)
    return (torch.minimum(positions - lows, highs - positions) / positions.new_tensor(shape.rounding)).amin(
        -1
    )


@compute_depth.register
def _compute_polygon_depth(shape: shapes.Polygon, points: PointTensors) -> Tensor:
    """Return the distance of `points` from the outline of the polygon `shape`, negative outside."""
    origin = shape.vertex_array[0]
    starts = (shape.vertex_array - origin) / shape.rounding
    ends = np.roll(starts, -1, 0)
    x, y = (
        (points[name][..., None] - float(offset)) / float(rounding)
        for name, offset, rounding in zip(shape.coordinates, origin, shape.rounding, strict=True)
    )
    start_x, start_y = map(x.new_tensor, starts.T)
    edge_x, edge_y = map(x.new_tensor, (ends - starts).T)
    offset_x = x - start_x
    offset_y = y - start_y
    fractions = ((offset_x * edge_x + offset_y * edge_y) / (edge_x**2 + edge_y**2)).clamp(0, 1)
    squared_distances = (offset_x - fractions * edge_x) ** 2 + (offset_y - fractions * edge_y) ** 2
    is_spanned = (y >= start_y) ^ (y >= x.new_tensor(ends[:, 1]))
    is_crossed = is_spanned & ((edge_x * offset_y - edge_y * offset_x) * edge_y > 0)
    return (2 * (is_crossed.long().sum(-1) % 2) - 1) * squared_distances.amin(-1).sqrt()


@compute_depth.register
def _compute_union_depth(shape: shapes.Union, points: PointTensors) -> Tensor:
    """Return the largest depth of `points` in any part of `shape`."""
    return reduce(torch.maximum, (compute_depth(part, points) for part in shape.parts))


@compute_depth.register
def _compute_intersection_depth(shape: shapes.Intersection, points: PointTensors) -> Tensor:
    """Return the least depth of `points` in any part of `shape`."""
    return reduce(torch.minimum, (compute_depth(part, points) for part in shape.parts))


@compute_depth.register
def _compute_difference_depth(shape: shapes.Difference, points: PointTensors) -> Tensor:
    """Return the lesser of the depths of `points` inside the base of `shape` and outside its removed part."""
    return torch.minimum(compute_depth(shape.base, points), -compute_depth(shape.removed, points))


def find_points_in_shape(shape: shapes.Shape, points: PointTensors) -> Tensor:
    """Return a mask of the `points`, each [point], in `shape` or on its surface, as `Shape.contains` does.

    A point on a surface counts if a neighbour is inside, which excludes the mouth of a notch.
    """
    depths = compute_depth(shape, points)
    for count in shapes.PROBE_COUNTS:
        undecided = torch.nonzero(depths.abs() <= 1)[:, 0]
        directions = shapes.draw_probe_directions(count, len(shape.coordinates))
        neighbours = {
            name: points[name][undecided][:, None] + depths.new_tensor(shape.probe_distances[name] * steps)
            for name, steps in zip(shape.coordinates, directions, strict=True)
        }
        neighbour_depths = compute_depth(shape, neighbours).amax(1).clamp(min=0)
        depths = depths.scatter(0, undecided, neighbour_depths)
    return depths > 1


class MaskedNetworks(nn.Module):
    """[point, input] -> [point, output] in the user's units, with the values of calling the result."""

    def __init__(self, networks: Networks, module: nn.Module) -> None:
        """Wrap `module`, a copy of `networks.module()`, which extrapolates outside the geometry."""
        super().__init__()
        self.networks = module.eval().requires_grad_(False)
        self.problem = networks.source
        self.range_map = (
            FixedRangeMap(self.problem, networks.unknowns) if self.problem.actual else nn.Identity()
        )

    def _find_inside_points(self, points: Tensor) -> Tensor:
        """Return a mask of the `points`, [point, input], that are in the geometry or on its boundary."""
        axes = list(self.problem.inputs.values())
        points = self.range_map(points)
        lows = points.new_tensor([axis.low for axis in axes])
        fractions = (points - lows) / points.new_tensor([axis.length for axis in axes])
        margins = points.new_tensor([math.inf if axis.periodic else END_SNAP_FRACTION for axis in axes])
        is_inside = ((fractions >= -margins) & (fractions <= 1 + margins)).all(1)
        geometry = self.problem.geometry
        if geometry.is_box:
            return is_inside
        columns = {
            axis.name: axis.wrap_values(column) for axis, column in zip(axes, points.unbind(1), strict=True)
        }
        return is_inside & find_points_in_shape(geometry.clipped_shape, columns)

    def forward(self, points: Tensor) -> Tensor:
        """Return the [point, output] values at `points`, [point, input], with NaN outside the geometry."""
        # Indexing tells `torch.export` that the windows' row counts sum to that of `points`.
        values = self.networks(points)[torch.arange(points.shape[0])]
        return torch.where(self._find_inside_points(points.detach())[:, None], values, math.nan)
