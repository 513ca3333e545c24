"""Enforce a field's prescribed values exactly, by the formula lift + vanishing_factor * network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.problems.analysis.energy.model import Energy
from pinn_priors.problems.analysis.nonsmooth_features import KINKS
from pinn_priors.problems.data.signals import Signal
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Condition, Problem, Region
from pinn_priors.problems.partials import differentiate

CHECK_POINT_COUNT = 64
"""The number of points in a region at which a lift is checked."""

ROUNDING_TOLERANCE = 1e-10
"""A difference below this fraction of the lift's magnitude counts as zero."""


class Lifting(NamedTuple):
    """The two factors of a field's formula, and the conditions that they enforce."""

    lift: sympy.Expr
    """Satisfies `conditions`."""
    vanishing_factor: sympy.Expr
    """Zero on the faces with a prescribed value, and to second order if the slope is prescribed too."""
    conditions: tuple[Condition, ...] = ()
    guided_faces: tuple[Region, ...] = ()
    """The faces on which the slope is prescribed and the value is free, which no factor can express."""

    def build_formula(self, problem: Problem, name: str, scale: sympy.Expr) -> sympy.Expr:
        """Return the formula of the field `name` of `problem`, in `scale` times the network output `name`.

        With V the vanishing factor times that, it is lift + V. Across guided faces V becomes V - h dV/dx,
        where h is 0 at both ends and has the slope 1 on those faces. Its slope there is zero for every V.
        """
        variation = scale * self.vanishing_factor * sympy.Symbol(name)
        for axis in problem.coordinates:
            x = sympy.Symbol(axis.name)
            positions = [face.at[axis.name] for face in self.guided_faces if axis.name in face.at]
            if positions:
                opposite = {axis.low: axis.high, axis.high: axis.low}
                blends = (
                    (x - a) * ((x - opposite[a]) / (a - opposite[a])) ** len(positions) for a in positions
                )
                variation -= sympy.Add(*blends) * differentiate(variation, axis.name, problem.dependence)
        return self.lift + variation


class _Constraint(NamedTuple):
    """By `condition`, a field's derivative of `order` by `coordinate` is `value` at `position`."""

    condition: Condition
    coordinate: sympy.Symbol
    position: float
    order: int
    value: sympy.Expr


def _evaluate_in_region(problem: Problem, expression: sympy.Expr, region: Region) -> np.ndarray:
    """Return `expression` at `CHECK_POINT_COUNT` points in `region` of `problem`, as [point, 1]."""
    points = sample_region_points(problem, CHECK_POINT_COUNT, region)
    return problem.evaluate([expression], {**problem.constants, **points})


def _is_negligible(problem: Problem, difference: np.ndarray, lift: sympy.Expr) -> bool:
    """Return True if the array `difference` is within rounding error of the expression `lift`.

    The error is relative to the largest magnitude of `lift` in the domain of `problem`.
    """
    magnitude = abs(_evaluate_in_region(problem, lift, Region())).max()
    return bool(abs(difference).max() <= ROUNDING_TOLERANCE * magnitude)


def _build_constraint(
    problem: Problem, condition: Condition, order: int, value: sympy.Expr
) -> _Constraint | None:
    """Return the constraint by which `condition` gives `value` to a field's normal derivative of `order`.

    Return None unless `value` is smooth, and the condition holds on a whole face of `problem`. In many
    coordinates that must be at a fixed time, since each further axis triples the size of the lift.
    """
    if not problem.is_tensor_product or (problem.is_high_dimensional and TIME not in condition.region.at):
        return None
    (axis, position), *other_axes = condition.region.fixed_coordinates
    is_unsupported = value.has(*KINKS, Signal, *(unknown.symbol for unknown in problem.unknowns))
    if is_unsupported or other_axes or problem.domain[axis].periodic:
        return None
    x = sympy.Symbol(axis)
    return _Constraint(condition, x, position, order, value.xreplace({x: sympy.Float(position)}))


def _is_periodic(problem: Problem, lift: sympy.Expr) -> bool:
    """Return True if the expression `lift` and its derivative match across `problem`'s periodic faces.

    No residual would detect a kink there.
    """
    for axis in problem.coordinates:
        if not axis.periodic:
            continue
        for expression in (lift, axis.length * lift.diff(sympy.Symbol(axis.name))):
            low_values = _evaluate_in_region(problem, expression, Region(((axis.name, axis.low),)))
            high_values = _evaluate_in_region(problem, expression, Region(((axis.name, axis.high),)))
            if not _is_negligible(problem, low_values - high_values, lift):
                return False
    return True


def _list_constraints(problem: Problem, name: str, energy: Energy | None) -> list[_Constraint]:
    """Return the smooth values of the field `name` that `problem` prescribes on whole faces.

    They are followed by the slopes that are essential conditions of its `energy`, if that is given.
    """
    constraints = []
    for condition in problem.side_conditions:
        prescribed = problem.find_prescribed_value(condition.residual)
        if prescribed and prescribed.field == name:
            constraints.append(_build_constraint(problem, condition, 0, prescribed.value))
    for essential in energy.essential_conditions if energy else ():
        if essential.partial.field == name and essential.partial.by:
            constraints.append(_build_constraint(problem, essential.condition, 1, essential.value))
    return [constraint for constraint in constraints if constraint]


def _extend_lift(lift: sympy.Expr, constraint: _Constraint, enforced: Sequence[_Constraint]) -> sympy.Expr:
    """Return `lift` plus the term of Newton's interpolation by which it also satisfies `constraint`.

    The term leaves the `enforced` constraints on parallel faces intact.
    """
    x = constraint.coordinate
    position = constraint.position
    multiplicities = {
        other.position: other.order + 1
        for other in enforced
        if other.coordinate == x and other.position != position
    }
    blend = sympy.Mul(*(((x - other) / (position - other)) ** k for other, k in multiplicities.items()))
    current = lift.diff(x, constraint.order).xreplace({x: sympy.Float(position)})
    return lift + (x - position) ** constraint.order * blend * (constraint.value - current)


def _satisfies_constraint(problem: Problem, lift: sympy.Expr, constraint: _Constraint) -> bool:
    """Return True if the expression `lift` satisfies `constraint` on its face of `problem`, to rounding."""
    difference = lift.diff(constraint.coordinate, constraint.order) - constraint.value
    length = problem.domain[constraint.coordinate.name].length
    errors = _evaluate_in_region(problem, difference, constraint.condition.region)
    return _is_negligible(problem, length**constraint.order * errors, lift)


def build_lifting(problem: Problem, name: str, offset: sympy.Expr, energy: Energy | None = None) -> Lifting:
    """Return the hard-constraint form, lift + vanishing_factor * network, of `problem`'s field `name`.

    The result has both expressions and the conditions that they enforce: Dirichlet values, and the essential
    slopes of `energy` if it is given. The lift is a transfinite interpolation that starts from the constant
    `offset`. A face whose values disagree with an earlier face at their intersection remains a loss term, as
    does every condition of a problem that is no tensor product, since the interpolation needs whole faces.
    """
    lift = offset
    factor = sympy.S.One
    enforced: list[_Constraint] = []
    guided_faces = []
    for constraint in _list_constraints(problem, name, energy):
        region = constraint.condition.region
        orders = [other.order for other in enforced if other.condition.region == region]
        if constraint.order in orders:
            continue
        extended_lift = _extend_lift(lift, constraint, enforced)
        if (
            np.isfinite(_evaluate_in_region(problem, extended_lift, Region())).all()
            and all(_satisfies_constraint(problem, extended_lift, other) for other in enforced)
            and _is_periodic(problem, extended_lift)
        ):
            lift = extended_lift
            enforced.append(constraint)
            x = constraint.coordinate
            if constraint.order > len(orders):
                guided_faces.append(region)
            else:
                factor *= 2 * (x - constraint.position) / problem.domain[x.name].length
    return Lifting(lift, factor, tuple(other.condition for other in enforced), tuple(guided_faces))
