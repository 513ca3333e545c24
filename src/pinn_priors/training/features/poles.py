"""Find the faces that are near a pole of an equation's coefficients, such as r = 0 in u_rr + u_r / r.

The solution there varies with the logarithm or a power of the distance, over several decades.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.networks.pole_feature import PoleDistance, format_condition_key
from pinn_priors.problems.analysis.composite_scaling import estimate_composite_scales
from pinn_priors.problems.analysis.diffusivity import estimate_diffusivity
from pinn_priors.problems.analysis.parametric.estimation import estimate_parametric_scales
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import Condition, Coordinate, Problem, Region
from pinn_priors.problems.partials import Partial

GAP_FRACTIONS = (1e-9, 0.03)
"""The range of a pole's distance, over the coordinate's. A nearer one is on the face, as an axis is."""


class _Pole(NamedTuple):
    """A pole at `position` along `axis`, next to its end `face`."""

    axis: Coordinate
    face: float
    position: float


@np.errstate(all="ignore")
def _locate_pole(scales: Scales, equation: Condition, field: str, axis: Coordinate, face: float) -> float:
    """Return where the ratio of the coefficients of u_xx and u_x vanishes, by a Newton step from `face`.

    u is `field` and x is `axis`, in `equation` of `scales.problem`. The result is NaN if there is no ratio.
    """
    slope = equation.residual.diff(Partial(field, (axis.name,)).symbol)
    curvature = equation.residual.diff(Partial(field, (axis.name, axis.name)).symbol)
    coordinate = sympy.Symbol(axis.name)
    ratio = curvature / slope
    if slope == 0 or not ratio.has(coordinate):
        return np.nan
    # A conductivity k(u) adds a term with u_x to the ratio, which does not move the pole.
    derivatives = (partial.symbol for partial in scales.problem.find_partials(ratio) if partial.by)
    step = (ratio / ratio.diff(coordinate)).xreplace(dict.fromkeys(derivatives, sympy.S.Zero))
    position, confirmation = (
        start - np.median(scales.sample_expression(step, Region(((axis.name, start),))))
        for start in (face, axis.low + axis.length / 2)
    )
    # A step from the middle must agree, which excludes a coefficient that is steep but bounded.
    return float(position) if abs(confirmation - position) < GAP_FRACTIONS[1] * axis.length else np.nan


def _find_poles(scales: Scales) -> Iterator[_Pole]:
    """Yield at most one pole per coordinate of `scales.problem` that is just outside its range."""
    problem = scales.problem
    if not problem.is_tensor_product:
        return
    for axis in (axis for axis in problem.space if not axis.periodic):
        poles = (
            _Pole(axis, face, _locate_pole(scales, equation, field, axis, face))
            for equation in problem.equations
            for field in problem.states
            for face in (axis.low, axis.high)
        )
        for pole in poles:
            gap = axis.low - pole.position if pole.face == axis.low else pole.position - axis.high
            if GAP_FRACTIONS[0] < gap / axis.length < GAP_FRACTIONS[1]:
                yield pole
                break


def has_pole(scales: Scales) -> bool:
    """Return True if a face of `scales.problem` is near a pole of its coefficients."""
    return any(_find_poles(scales))


def _steepen_gradients(problem: Problem, condition: Condition, pole: _Pole) -> Condition:
    """Return `condition` of `problem`, with derivatives of the size that they have on the face at `pole`.

    Estimates assume that a field varies over half its range, and there it varies over the gap to the pole.
    A condition elsewhere is returned unchanged.
    """
    name = pole.axis.name
    if condition.region.at.get(name) != pole.face:
        return condition
    factor = pole.axis.length / 2 / abs(pole.face - pole.position)
    replacements = {
        partial.symbol: factor ** partial.by.count(name) * partial.symbol
        for partial in problem.find_partials(condition.residual)
    }
    return replace(condition, residual=condition.residual.xreplace(replacements))


def estimate_scales_with_poles(problem: Problem) -> Scales:
    """Return the scales of `problem`, allowing for the steep gradients on a face near a pole."""
    if problem.parameters:
        return estimate_parametric_scales(problem, estimate_scales_with_poles)
    scales = estimate_composite_scales(problem)
    conditions = problem.conditions
    for pole in _find_poles(scales):
        conditions = tuple(_steepen_gradients(problem, condition, pole) for condition in conditions)
    if conditions == problem.conditions:
        return scales
    return replace(estimate_composite_scales(replace(problem, conditions=conditions)), problem=problem)


def find_pole_features(scales: Scales) -> Iterator[PoleDistance]:
    """Yield the logarithmic inputs for each face of `scales.problem` that is near a pole."""
    problem = scales.problem
    for pole in _find_poles(scales):
        weights = {}
        for condition in problem.side_conditions:
            steepened = _steepen_gradients(problem, condition, pole)
            if steepened != condition:
                variations = [
                    scales.estimate_variation(variant.residual, variant.region)
                    for variant in (condition, steepened)
                ]
                weights[format_condition_key(problem, condition.residual)] = variations[0] / variations[1]
        axis = pole.axis
        yield PoleDistance(
            coordinate=axis.name,
            pole=pole.position,
            near_face=pole.face,
            far_face=axis.high if pole.face == axis.low else axis.low,
            diffusivity=estimate_diffusivity(scales, problem.states, axis.name),
            start_time=problem.time.low if problem.time else 0.0,
            condition_weights=weights,
        )
