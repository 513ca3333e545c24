"""Locate the surfaces inside a geometry at which jumps and deltas lie."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.errors import InputError
from pinn_priors.problems.geometry.indicator import Inside
from pinn_priors.problems.geometry.shapes import BoxShape, Ellipsoid
from pinn_priors.problems.model import TIME, Coordinate, Region
from pinn_priors.problems.parsing.distributions import Delta
from pinn_priors.problems.parsing.locations import END_SNAP_FRACTION
from pinn_priors.problems.parsing.scope import Scope

ROOT_GRID_SIZE = 2**14 + 1
"""The number of points at which the nonlinear argument of a step is searched for changes of sign."""
MAX_INTERFACE_COUNT = 200
"""The maximum number of interfaces in a problem."""


class Plane(NamedTuple):
    """The surface at which `coordinate` has `value`."""

    coordinate: str
    value: float


def is_same_position(axis: Coordinate, first: float, second: float) -> bool:
    """Return True if the values `first` and `second` of the coordinate `axis` differ only by rounding."""
    return abs(first - second) <= END_SNAP_FRACTION * axis.length


def is_same_interface(first: Region, second: Region, scope: Scope) -> bool:
    """Return True if the interfaces `first` and `second` in the domain of `scope` differ only by rounding."""
    if first.surface != second.surface or first.at.keys() != second.at.keys():
        return False
    return all(
        is_same_position(scope.domain[name], value, second.at[name]) for name, value in first.at.items()
    )


def find_interfaces(jumps: Iterable[sympy.Expr], scope: Scope) -> list[Region]:
    """Return the distinct surfaces inside the geometry of `scope` at which `jumps` are discontinuous.

    `jumps` are signs, indicators and deltas. Raises InputError for one that is neither on a shape's surface
    nor at fixed values of one coordinate.
    """
    interfaces: list[Region] = []
    for jump in dict.fromkeys(jumps):
        for region in _list_surfaces(jump, scope):
            is_new = not any(is_same_interface(region, other, scope) for other in interfaces)
            if is_new and scope.frame.compute_volume(region) > 0:
                interfaces.append(region)
            if len(interfaces) > MAX_INTERFACE_COUNT:
                raise InputError(
                    f"has interfaces over the limit of {MAX_INTERFACE_COUNT}. Average the material."
                )
    return interfaces


def _list_surfaces(jump: sympy.Expr, scope: Scope) -> list[Region]:
    """Return the surfaces inside the bounding box of `scope` at which `jump` is discontinuous."""
    if isinstance(jump, Inside) and len(jump.shape.coordinates) > 1:
        name = next(name for name, shape in scope.frame.shapes.items() if shape == jump.shape)
        return [Region(surface=name, is_interface=True)]
    regions = []
    for plane in _list_planes(jump, scope):
        axis = scope.domain[plane.coordinate]
        is_at_end = any(is_same_position(axis, plane.value, end) for end in (axis.low, axis.high))
        if axis.low < plane.value < axis.high and not is_at_end:
            regions.append(Region(((plane.coordinate, plane.value),), is_interface=True))
    return regions


def _list_planes(jump: sympy.Expr, scope: Scope) -> list[Plane]:
    """Return the planes at which `jump`, a function of one coordinate of `scope`, is discontinuous."""
    if isinstance(jump, Delta):
        return [Plane(jump.args[0].name, float(jump.args[1]))]
    if isinstance(jump, Inside):
        ends: list[float] = []
        for primitive in jump.shape.list_primitives():
            if isinstance(primitive, BoxShape):
                ends += [*primitive.lows, *primitive.highs]
            elif isinstance(primitive, Ellipsoid):
                ends += [primitive.center[0] - primitive.radii[0], primitive.center[0] + primitive.radii[0]]
        return [Plane(jump.shape.coordinates[0], end) for end in ends]
    argument = scope.substitute_constants(jump.args[0])
    scope.reject_parameters(argument, "the position of an interface")
    coordinates = scope.list_coordinates(argument)
    if TIME in coordinates or len(argument.free_symbols) > len(coordinates):
        raise InputError(
            "differentiates a jump that moves or whose position is unknown, which is unsupported. "
            "Smooth the jump with tanh."
        )
    if len(coordinates) > 1:
        raise InputError(
            "differentiates a step along a curved or slanted line, which is unsupported. "
            "Define that part under `shapes`, and write inside(NAME)."
        )
    return [Plane(name, root) for name in coordinates for root in _find_roots(argument, name, scope)]


def _find_roots(expression: sympy.Expr, coordinate: str, scope: Scope) -> list[float]:
    """Return the values of `coordinate`, the only symbol of `expression`, at which it changes its sign.

    Unless `expression` is affine, only the range in the domain of `scope` is searched.
    """
    from scipy.optimize import brentq  # Every command imports this module, and few need SciPy's optimizers.

    def evaluate(values: np.ndarray | float) -> np.ndarray:
        """Return the expression at the coordinate's `values`."""
        return scope.frame.evaluate([expression], {coordinate: values})[..., 0]

    slope = expression.diff(sympy.Symbol(coordinate))
    if slope.is_number and slope != 0 and expression.is_polynomial():
        return [float(-evaluate(0.0) / scope.frame.evaluate([slope], {})[0])]
    axis = scope.domain[coordinate]
    grid = np.linspace(axis.low, axis.high, ROOT_GRID_SIZE)
    signs = np.sign(evaluate(grid))
    changes = np.flatnonzero(np.isfinite(signs[:-1] * signs[1:]) & (signs[:-1] != signs[1:]))
    is_bracket = signs[changes] * signs[changes + 1] < 0
    brackets = changes[is_bracket][: MAX_INTERFACE_COUNT + 1]
    roots = [
        brentq(evaluate, grid[index], grid[index + 1], xtol=np.spacing(axis.length)) for index in brackets
    ]
    zero_indices = [index + (signs[index] != 0) for index in changes[~is_bracket]]
    return sorted({*map(float, roots), *map(float, grid[zero_indices])})
