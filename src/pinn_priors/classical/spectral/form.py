"""Recognize the semilinear form u_t = L u + N, in which L has constant coefficients and the highest order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.problems.analysis.convexity import is_affine
from pinn_priors.problems.analysis.nonsmooth_features import KINKS
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Condition, Coordinate, Problem
from pinn_priors.problems.partials import Partial

SAMPLE_COUNT = 1024
"""The number of points at which an initial value is compared with a face's condition."""
MAX_RELATIVE_JUMP = 1e-4
"""A larger difference there, over the initial value's peak, would make the modes converge slowly."""


class UnsupportedForm(Exception):
    """The problem is not in the semilinear form. The message says which part is not."""


class FaceCondition(NamedTuple):
    """`value_factor` * (u - offset) + `slope_factor` * u_x = 0 on one face across the coordinate x."""

    value_factor: float
    slope_factor: float
    offset: float | None
    """None if `value_factor` is 0."""


FaceConditions = Mapping[str, tuple[FaceCondition, FaceCondition]]
"""The conditions at the low and the high end of each coordinate of space that is not periodic."""


@dataclass(frozen=True)
class FieldEquation:
    """The evolution of one field u: with w = u - `offset`, w_t = L w + `remainder`."""

    linear_terms: Mapping[Partial, float]
    """The coefficient in L of each derivative of the field."""
    remainder: sympy.Expr
    """N, in the coordinates, the fields and their derivatives in space."""
    initial_value: sympy.Expr
    faces: FaceConditions
    offset: float


def extract_semilinear_form(problem: Problem) -> dict[str, FieldEquation]:
    """Return the evolution of each field of the forward `problem` on a box, by name.

    Raises UnsupportedForm unless it is smooth, every equation gives one field's first derivative in time, and
    the conditions are an initial value and one linear condition per field and face.
    """
    rates = dict(_solve_for_rate(problem, equation) for equation in problem.equations)
    face_count = 2 * sum(axis.has_boundary for axis in problem.space)
    if any(condition.residual.has(*KINKS) for condition in problem.conditions):
        raise UnsupportedForm("an expression has a jump or a kink")
    if set(rates) != set(problem.names) or len(problem.conditions) != len(problem.names) * (2 + face_count):
        raise UnsupportedForm("the equations and conditions do not pair with the fields")
    return {name: _build_field_equation(problem, name, rates[name]) for name in problem.names}


def _solve_for_rate(problem: Problem, equation: Condition) -> tuple[str, sympy.Expr]:
    """Return the field whose first derivative in time `equation` of `problem` gives, and that derivative."""
    rates = [partial for partial in problem.find_partials(equation.residual) if TIME in partial.by]
    if len(rates) != 1 or rates[0].by != (TIME,):
        raise UnsupportedForm("an equation is not of first order in time")
    (rate,) = rates
    capacity = equation.residual.diff(rate.symbol)
    if not capacity.is_number:
        raise UnsupportedForm("a derivative in time has a variable coefficient")
    return rate.field, -equation.residual.xreplace({rate.symbol: sympy.S.Zero}) / capacity


def _build_field_equation(problem: Problem, name: str, rate: sympy.Expr) -> FieldEquation:
    """Return the evolution of the field `name` of `problem`, whose derivative in time is `rate`."""
    faces = {
        axis.name: (_find_face(problem, name, axis, axis.low), _find_face(problem, name, axis, axis.high))
        for axis in problem.space
        if axis.has_boundary
    }
    offsets = {face.offset for pair in faces.values() for face in pair if face.offset is not None}
    if len(offsets) > 1:
        raise UnsupportedForm(f"{name} has different values on its faces")
    offset = offsets.pop() if offsets else 0.0
    linear_terms, remainder = _split_linear_terms(problem, name, rate)
    _check_orders(problem, linear_terms, remainder)
    initial_value = _find_initial_value(problem, name)
    _check_compatibility(problem, initial_value - offset, faces)
    remainder += linear_terms.get(Partial(name), 0.0) * offset
    return FieldEquation(linear_terms, remainder, initial_value, faces, offset)


def _split_linear_terms(
    problem: Problem, name: str, rate: sympy.Expr
) -> tuple[dict[Partial, float], sympy.Expr]:
    """Return the constant coefficient in `rate` of each derivative of the field `name`, and the other terms.

    Odd derivatives across the faces of `problem` are among the latter, since no mode diagonalizes them.
    """
    terms = dict(sympy.expand_mul(rate, deep=False).as_coefficients_dict())
    linear_terms = {}
    for partial in problem.find_partials(rate):
        is_odd = any(axis.has_boundary and partial.by.count(axis.name) % 2 for axis in problem.space)
        if partial.field == name and partial.symbol in terms and not is_odd:
            linear_terms[partial] = float(terms.pop(partial.symbol))
    return linear_terms, sympy.Add(*(factor * term for term, factor in terms.items()))


def _check_compatibility(problem: Problem, initial_change: sympy.Expr, faces: FaceConditions) -> None:
    """Raise UnsupportedForm if a field of `problem` starts with a jump at a face that prescribes its value.

    `initial_change` is its initial value minus its offset, and `faces` are its conditions.
    """
    points = {**sample_region_points(problem, SAMPLE_COUNT), TIME: np.array(problem.domain[TIME].low)}
    max_jump = MAX_RELATIVE_JUMP * abs(problem.evaluate([initial_change], points)).max()
    for name, pair in faces.items():
        axis = problem.domain[name]
        for position, face in zip((axis.low, axis.high), pair, strict=True):
            jump = abs(problem.evaluate([initial_change], {**points, name: position})).max()
            if not face.slope_factor and not jump <= max_jump:
                raise UnsupportedForm(f"an initial value contradicts the condition at {name} = {position:g}")


def _check_orders(problem: Problem, linear_terms: Mapping[Partial, float], remainder: sympy.Expr) -> None:
    """Raise UnsupportedForm unless L, `linear_terms`, has the highest derivatives of a field of `problem`.

    N, `remainder`, must be of lower order. Across faces, L must be of second order and N of at most first.
    """
    explicit_partials = problem.find_partials(remainder)
    linear_order = max((len(partial.by) for partial in linear_terms), default=0)
    if any(len(partial.by) >= max(linear_order, 1) for partial in explicit_partials):
        raise UnsupportedForm("a highest derivative has a variable coefficient")
    for axis in filter(lambda axis: axis.has_boundary, problem.space):
        linear_count = max((partial.by.count(axis.name) for partial in linear_terms), default=0)
        if linear_count != 2 or any(partial.by.count(axis.name) > 1 for partial in explicit_partials):
            raise UnsupportedForm(f"an equation is not of second order in {axis.name}")


def _find_initial_value(problem: Problem, name: str) -> sympy.Expr:
    """Return the expression that `problem` prescribes for its field `name` at the lowest time."""
    start = {TIME: problem.domain[TIME].low}
    for condition in problem.side_conditions:
        prescribed = condition.region.at == start and problem.find_prescribed_value(condition.residual)
        if prescribed and prescribed.field == name:
            return prescribed.value
    raise UnsupportedForm(f"{name} has no initial value")


def _find_face(problem: Problem, name: str, axis: Coordinate, position: float) -> FaceCondition:
    """Return the condition of `problem` on its field `name`, on the face where `axis` is `position`."""
    value = Partial(name).symbol
    slope = Partial(name, (axis.name,)).symbol
    for condition in problem.side_conditions:
        residual = condition.residual
        is_on_face = condition.region.at == {axis.name: position}
        if not (is_on_face and residual.free_symbols <= {value, slope} and is_affine(problem, residual)):
            continue
        value_factor = float(residual.diff(value))
        constant = float(residual.xreplace({value: sympy.S.Zero, slope: sympy.S.Zero}))
        if value_factor or not constant:
            offset = -constant / value_factor if value_factor else None
            return FaceCondition(value_factor, float(residual.diff(slope)), offset)
    raise UnsupportedForm(f"{name} has no homogeneous condition at {axis.name} = {position:g}")
