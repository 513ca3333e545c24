"""Check that the formulas under `exact` satisfy their problem."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.errors import InputError, InvalidValueError
from pinn_priors.problems.analysis.integrals import localize_integrals
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import (
    INTERIOR,
    TIME,
    Condition,
    Coordinate,
    JumpCondition,
    Problem,
    Region,
    get_normal_symbol,
)
from pinn_priors.problems.parsing.calculus import MAX_NODES, check_node_count
from pinn_priors.problems.partials import Partial, differentiate_by_symbol, substitute_fields
from pinn_priors.problems.validation.exact_integrals import evaluate_with_integrals

POINT_COUNT = 2**13
"""The number of points per region at which the formulas are checked."""
INTEGRAL_POINT_COUNT = 5
"""The same for a condition with an integral, which needs a quadrature per point."""
INTERIOR_TOLERANCE = 1e-5
"""The largest accepted relative residual in the interior."""
BOUNDARY_TOLERANCE = 1e-3
"""The same on a face. A formula for an unbounded domain satisfies a box's conditions only approximately."""
ROUNDING_TOLERANCE = 1e-9
"""A residual below this fraction of a field's magnitude is accepted, even if the field is constant."""
RANGE_IN_DEVIATIONS = 4
"""The range of a smooth field is about this many standard deviations. That of a spike is far more."""
MIN_SCALE = 1e-300
"""Added to a divisor that may be zero."""


class _ResidualCheck(NamedTuple):
    failure_message: str
    relative_residual: float
    tolerance: float


def _compute_finite_max_abs(values: np.ndarray) -> float:
    """Return the largest magnitude among the finite `values`, or 0 if there are none.

    A formula may be singular at isolated points, such as the initial time.
    """
    return float(abs(values[np.isfinite(values)]).max(initial=0))


class _ExactSolutionChecker:
    """Measures the relative residuals of `problem.exact`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.interior_points = sample_region_points(problem, POINT_COUNT)

    def evaluate(self, expression: sympy.Expr, region: Region = INTERIOR) -> np.ndarray:
        """Return `expression` at sample points of `region`, as [point], for the stated exact solution."""
        if region == INTERIOR:
            points = self.interior_points
        else:
            points = sample_region_points(self.problem, POINT_COUNT, region)
        return self.problem.evaluate([substitute_fields(expression, self.problem.exact, {})], points)[:, 0]

    def estimate_scale(self, partial: Partial, include_spikes: bool = True) -> float:
        """Return the typical magnitude of `partial`, a field of the exact solution or its derivative.

        It is the field's range, divided by the coordinate's length for each differentiation. Unless
        `include_spikes`, the range is limited to `RANGE_IN_DEVIATIONS` standard deviations.
        """
        values = self.evaluate(sympy.Symbol(partial.field))
        value_range = np.ptp(values)
        if not include_spikes:
            value_range = min(value_range, RANGE_IN_DEVIATIONS * values.std())
        value_range += ROUNDING_TOLERANCE / INTERIOR_TOLERANCE * _compute_finite_max_abs(values)
        return value_range / math.prod(self.problem.domain[name].length for name in partial.by)

    def compute_term_scale(self, expression: sympy.Expr, region: Region) -> np.ndarray:
        """Return the summed magnitudes of the fields' terms in `expression`, at sample points of `region`.

        With a pointwise scale, a spike hides no error elsewhere. Terms under integrals are not counted.
        """
        is_on_spatial_face = region.surface is not None or any(name != TIME for name in region.at)
        scale = np.array(MIN_SCALE)
        for partial in self.problem.find_partials(expression):
            sensitivity = abs(
                self.evaluate(localize_integrals(self.problem, expression.diff(partial.symbol)), region)
            )
            offset = 0 if partial.by else np.median(self.evaluate(partial.symbol))
            local_size = abs(self.evaluate(partial.symbol, region) - offset)
            global_size = self.estimate_scale(partial, include_spikes=is_on_spatial_face)
            mean_sensitivity = (sensitivity + np.nanmedian(sensitivity)) / 2
            scale = scale + sensitivity * local_size + mean_sensitivity * global_size
        return scale

    @np.errstate(all="ignore")
    def compute_relative_residual(self, condition: Condition) -> float:
        """Return the exact solution's largest residual in `condition`, relative to its terms there."""
        problem = self.problem
        region = condition.region
        scale = self.compute_term_scale(condition.residual, region)
        if problem.find_integrals(condition.residual):
            points = sample_region_points(problem, INTEGRAL_POINT_COUNT, region)
            residuals = evaluate_with_integrals(problem, condition.residual, points)
            scale = np.nanmean(
                scale + self.compute_term_scale(localize_integrals(problem, condition.residual), region)
            )
        else:
            residuals = self.evaluate(condition.residual, region)
        if condition.inequality:
            residuals = residuals.clip(0)
        return _compute_finite_max_abs(residuals / scale)

    def compute_periodic_mismatch(self, partial: Partial, axis: Coordinate) -> float:
        """Return the largest relative difference of `partial` between the two ends of the coordinate `axis`.

        `partial` is a field of the stated exact solution, or its derivative.
        """
        low_values = self.evaluate(partial.symbol, Region(((axis.name, axis.low),)))
        high_values = self.evaluate(partial.symbol, Region(((axis.name, axis.high),)))
        mismatch = _compute_finite_max_abs(high_values - low_values)
        scale = self.estimate_scale(partial)
        if partial.by:
            scale += _compute_finite_max_abs(low_values)
        return mismatch / (scale + MIN_SCALE)

    def check_periodicity(self) -> Iterator[_ResidualCheck]:
        """Yield (failure message, relative mismatch, tolerance) for the exact solution's periodicity.

        There is one per field and one per first derivative, across each periodic coordinate.
        """
        for axis in self.problem.coordinates:
            if not axis.periodic:
                continue
            for name in self.problem.names:
                for partial in (Partial(name), Partial(name, (axis.name,))):
                    mismatch = self.compute_periodic_mismatch(partial, axis)
                    yield _ResidualCheck(f"is not periodic in {axis.name}", mismatch, BOUNDARY_TOLERANCE)

    def check_conditions(self) -> Iterator[_ResidualCheck]:
        """Yield (failure message, relative residual, tolerance) for the exact solution, per condition."""
        for condition in self.problem.conditions:
            is_interior = condition.region == INTERIOR
            subject = "the equation" if is_interior else f"the condition at {condition.region}"
            message = f"does not satisfy {subject} ({'.'.join(map(str, condition.key))})"
            is_local = is_interior and not self.problem.find_integrals(condition.residual)
            tolerance = INTERIOR_TOLERANCE if is_local else BOUNDARY_TOLERANCE
            yield _ResidualCheck(message, self.compute_relative_residual(condition), tolerance)

    def evaluate_beside(self, expression: sympy.Expr, interface: Region, side: int) -> np.ndarray:
        """Return `expression` for the exact solution next to `interface`, as [point].

        `side` is 1 for the side that the normal points to, and -1 for the other.
        """
        problem = self.problem
        points = sample_region_points(problem, POINT_COUNT, interface)
        for axis in problem.space:
            distance = side * problem.geometry.side_offset * axis.length
            points[axis.name] = points[axis.name] + distance * points[get_normal_symbol(axis.name).name]
        return problem.evaluate([substitute_fields(expression, problem.exact, {})], points)[:, 0]

    def compute_jump_mismatch(self, jump: JumpCondition) -> float:
        """Return the largest error of the exact solution in the condition `jump`, relative to its terms."""
        upper_values = self.evaluate_beside(jump.expression - jump.value, jump.region, 1)
        mismatch = _compute_finite_max_abs(
            upper_values - self.evaluate_beside(jump.expression, jump.region, -1)
        )
        scale = MIN_SCALE
        for partial in self.problem.find_partials(jump.expression):
            sensitivities = [
                _compute_finite_max_abs(
                    self.evaluate_beside(jump.expression.diff(partial.symbol), jump.region, side)
                )
                for side in (1, -1)
            ]
            scale += min(sensitivities) * self.estimate_scale(partial)
        is_flux = any(partial.by for partial in self.problem.find_partials(jump.expression))
        return mismatch / (scale + is_flux * _compute_finite_max_abs(upper_values))

    def check_interfaces(self) -> Iterator[_ResidualCheck]:
        """Yield (failure message, relative mismatch, tolerance) for the exact solution at each interface.

        There is one per jump condition, and one for the continuity of each field.
        """
        problem = self.problem
        for region in dict.fromkeys(jump.region for jump in problem.jump_conditions):
            for name in problem.states:
                mismatch = self.compute_jump_mismatch(
                    JumpCondition(region, sympy.Symbol(name), sympy.S.Zero, ())
                )
                yield _ResidualCheck(f"has a jump of {name} at {region}", mismatch, BOUNDARY_TOLERANCE)
        for jump in problem.jump_conditions:
            if not problem.find_integrals(jump.expression, jump.value):
                message = f"does not balance the flux at {jump.region} ({'.'.join(map(str, jump.key))})"
                yield _ResidualCheck(message, self.compute_jump_mismatch(jump), BOUNDARY_TOLERANCE)


def _check_derivative_size(problem: Problem, partial: Partial) -> None:
    """Raise InputError if the exact solution of `problem` is too large for the derivative `partial`.

    Each order can multiply the node count. The last derivative is not differentiated, so it needs no check.
    """
    formula = problem.exact[partial.field]
    try:
        for name in partial.by:
            check_node_count(formula)
            formula = differentiate_by_symbol(formula, sympy.Symbol(name))
    except InputError:
        message = f"has a derivative over the limit of {MAX_NODES} operations, so it cannot be checked."
        raise InvalidValueError(("exact", partial.field), f"{message} Simplify it, or remove it.") from None


def check_exact_solution(problem: Problem) -> float:
    """Return the largest relative residual of `problem.exact`, or 0 if there is no exact solution.

    That residual limits its accuracy as a reference. Raises InputError if a residual exceeds its tolerance.
    """
    if not problem.exact:
        return 0.0
    checker = _ExactSolutionChecker(problem)
    hint = "Correct it, or remove it to score against a numerical reference."
    for name in problem.names:
        if not np.isfinite(checker.evaluate(sympy.Symbol(name))).all():
            raise InvalidValueError(("exact", name), f"is not finite throughout the domain. {hint}")
    for partial in problem.find_partials(*(condition.residual for condition in problem.conditions)):
        _check_derivative_size(problem, partial)
    checks = [*checker.check_periodicity(), *checker.check_conditions(), *checker.check_interfaces()]
    for message, relative_residual, tolerance in checks:
        if relative_residual > tolerance:
            raise InvalidValueError(
                ("exact",),
                f"{message}: its relative residual is {relative_residual:.1g}, above {tolerance:g}. {hint}",
            )
    return max(check.relative_residual for check in checks)
