"""Give a jump that lies on the boundary its limit from inside.

`sign(g)` is 0 where g is 0, and so `step(g)` is 1/2. Where g is 0 on a whole face, a condition or a cost on
that face, or a mesh node on it, would get a value that the function has nowhere inside the domain.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy

from pinn_priors.problems.functions import Sign, compile_vectorized
from pinn_priors.problems.geometry.indicator import Inside
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import (
    INTERIOR,
    TIME,
    Condition,
    Coordinate,
    Integral,
    Problem,
    Quantity,
    Region,
    get_normal_symbol,
)

RELATIVE_TOLERANCE = 1e-12
"""A jump within this fraction of a coordinate's range from a face lies on that face."""
ROUNDING_ULPS = 8
"""The tolerance is at least this many units in the last place, for a range that is far from zero."""
LIMIT_OFFSET = 1e-7
"""The limit is evaluated this fraction of the range inside a face. There, even 1 - cos(x) is not 0."""
SAMPLE_COUNT = 8
"""The number of random points on a face at which a jump's argument must be 0."""
SURFACE_SAMPLE_COUNT = 1024
"""The number of points on a shape's surface at which a jump is compared with its limit."""
MIN_COINCIDENT_FRACTION = 0.002
"""A jump that differs from its limit at more than this fraction of them lies along a piece of the surface."""


def apply_face_limits(problem: Problem) -> Problem:
    """Return a copy of `problem` in which a jump on the boundary takes its limit from inside.

    Otherwise sign(g) would be 0 there. This covers the conditions, the costs, the integrals, the quantities
    and the exact solution.
    """

    def rewrite_jumps(expression: sympy.Expr, region: Region) -> sympy.Expr:
        """Return `expression`, used in `region`, with each jump on the boundary taken from inside."""
        if not expression.has(Sign, Inside):
            return expression
        expression = _apply_surface_limits(expression, region, problem)
        return expression.replace(Sign, lambda argument: _build_jump(argument, region, problem))

    def rewrite_integrals(integrals: Sequence[Integral]) -> tuple[Integral, ...]:
        """Return `integrals` with the jumps of each integrand rewritten for its region."""
        return tuple(
            replace(entry, integrand=rewrite_jumps(entry.integrand, entry.region)) for entry in integrals
        )

    def rewrite_condition(condition: Condition) -> Condition:
        """Return `condition` with the jumps of its residual and of its fluxes rewritten for its region."""
        region = condition.region
        fluxes = {name: rewrite_jumps(flux, region) for name, flux in (condition.fluxes or {}).items()}
        return replace(
            condition,
            residual=rewrite_jumps(condition.residual, region),
            flux=None if condition.flux is None else rewrite_jumps(condition.flux, region),
            fluxes=fluxes or None,
        )

    costs = [replace(cost, integrand=rewrite_jumps(cost.integrand, cost.region)) for cost in problem.costs]
    quantities = {
        name: Quantity(
            rewrite_jumps(entry.expression, entry.region), entry.region, rewrite_integrals(entry.integrals)
        )
        for name, entry in problem.quantities.items()
    }
    return replace(
        problem,
        conditions=tuple(map(rewrite_condition, problem.conditions)),
        costs=tuple(costs),
        exact={name: rewrite_jumps(formula, INTERIOR) for name, formula in problem.exact.items()},
        integrals=rewrite_integrals(problem.integrals),
        quantities=quantities,
    )


def _apply_surface_limits(expression: sympy.Expr, region: Region, problem: Problem) -> sympy.Expr:
    """Return `expression` with the limit from inside for each jump that lies on `region`, a boundary part.

    This is for the jumps that the faces of the bounding box of `problem` do not cover: indicators, and signs
    on a shape. Such a jump is evaluated slightly inside, against the normal.
    """
    jumps = expression.atoms(Inside) if problem.shape is None else expression.atoms(Inside, Sign)
    known_names = {*problem.domain, *problem.constants}
    jumps = [jump for jump in jumps if {symbol.name for symbol in jump.free_symbols} <= known_names]
    if not jumps or not (region.surface or set(region.at) - {TIME}):
        return expression
    points = sample_region_points(problem, SURFACE_SAMPLE_COUNT, region)
    if get_normal_symbol(problem.space[0].name).name not in points:
        return expression
    inner_point = {
        sympy.Symbol(axis.name): sympy.Symbol(axis.name)
        - LIMIT_OFFSET * axis.length * get_normal_symbol(axis.name)
        for axis in problem.space
    }
    replacements = {}
    for jump in jumps:
        inner_jump = jump.xreplace(inner_point)
        values, inner_values = problem.evaluate([jump, inner_jump], {**problem.constants, **points}).T
        if np.mean(values != inner_values) > MIN_COINCIDENT_FRACTION:
            replacements[jump] = inner_jump if np.ptp(inner_values) else sympy.Integer(int(inner_values[0]))
    return expression.xreplace(replacements)


def _build_jump(argument: sympy.Expr, region: Region, problem: Problem) -> sympy.Expr:
    """Return sign(`argument`) for use in `region`, with its limit from inside on the faces of `problem`.

    A coordinate that `region` holds at such a face is replaced by a value just inside. Any other is shifted
    inwards by the tolerance, which moves the jump just outside.
    """
    axes = [axis for axis in problem.coordinates if argument.has(sympy.Symbol(axis.name))]
    samples = _sample_symbols(argument, region, problem)
    substitutions = {}
    for axis in axes:
        symbol = sympy.Symbol(axis.name)
        ends = [end for end in (axis.low, axis.high) if region.at.get(axis.name, end) == end]
        jump_ends = [end for end in ends if _is_zero_on_face(argument, axis, end, samples)]
        if jump_ends and axis.name in region.at:
            offset = max(LIMIT_OFFSET * axis.length, _compute_tolerance(axis))
            substitutions[symbol] = sympy.Float(_move_inside(axis, jump_ends[0], 2 * offset))
        elif jump_ends:
            substitutions[symbol] = _shift_coordinate(axis, jump_ends)
    if not substitutions:
        return Sign(argument)
    jump = Sign(argument.xreplace(substitutions))
    value = float(compile_vectorized([jump], [])()[0]) if jump.is_number else math.nan
    return jump if math.isnan(value) else sympy.Integer(int(value))


def _sample_symbols(argument: sympy.Expr, region: Region, problem: Problem) -> dict[str, np.ndarray]:
    """Return name -> `SAMPLE_COUNT` values for each symbol in the expression `argument`.

    Coordinates are at random points of `region` of `problem`, and constants have their values. Fields,
    parameters and unknowns are random too, so that a jump which they move is not taken to be on a face.
    """
    generator = np.random.default_rng(0)
    samples = {}
    for name in sorted(symbol.name for symbol in argument.free_symbols):
        fractions = generator.uniform(size=SAMPLE_COUNT)
        if name in region.at:
            samples[name] = np.full(SAMPLE_COUNT, region.at[name])
        elif name in problem.inputs:
            samples[name] = problem.inputs[name].low + fractions * problem.inputs[name].length
        elif name in problem.constants:
            samples[name] = np.full(SAMPLE_COUNT, problem.constants[name])
        else:
            samples[name] = (problem.guesses.get(name) or 1.0) * 10 ** (2 * fractions - 1)
    return samples


def _is_zero_on_face(
    argument: sympy.Expr, axis: Coordinate, end: float, samples: Mapping[str, np.ndarray]
) -> bool:
    """Return True if the expression `argument` is zero, up to rounding, on the face `axis` = `end`.

    That must hold at all `samples`, which maps each of its symbols to an array of test values.
    """
    evaluate = compile_vectorized([argument], list(samples))
    inner = _move_inside(axis, end, _compute_tolerance(axis))
    face_values = evaluate(*{**samples, axis.name: np.float64(end)}.values())
    inner_values = evaluate(*{**samples, axis.name: np.float64(inner)}.values())
    if not np.isfinite([face_values, inner_values]).all():
        return False
    return bool((abs(face_values) <= abs(inner_values - face_values)).all())


def _shift_coordinate(axis: Coordinate, ends: Sequence[float]) -> sympy.Expr:
    """Return an affine expression in the coordinate `axis` that moves `ends` just inside its range.

    `ends` has the low end of that range, the high end, or both.
    """
    symbol = sympy.Symbol(axis.name)
    offset = 2 * _compute_tolerance(axis)
    if len(ends) == 1:
        return symbol + (offset if ends[0] == axis.low else -offset)
    center = (axis.low + axis.high) / 2
    return symbol + (center - symbol) * (2 * offset / axis.length)


def _compute_tolerance(axis: Coordinate) -> float:
    """Return the distance from an end of `axis` within which a discontinuity counts as on that end."""
    rounding = ROUNDING_ULPS * math.ulp(max(abs(axis.low), abs(axis.high)))
    return max(RELATIVE_TOLERANCE * axis.length, rounding)


def _move_inside(axis: Coordinate, end: float, distance: float) -> float:
    """Return `end`, the low or high end of the coordinate `axis`, moved inwards by `distance`."""
    return end + distance if end == axis.low else end - distance
