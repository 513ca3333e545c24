"""How the unknown fields enter a problem: which must stay positive, and how large each is."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import sympy

from pinn_priors.problems.analysis.integrals import localize_integrals
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import INTERIOR, TIME, Condition, Cost, Problem, UnknownField
from pinn_priors.problems.partials import Partial

COEFFICIENT_VARIATION = 0.3
"""A coefficient is assumed to vary by this fraction of its guess."""

MAX_GUESS_DISTANCE = 10.0
"""In sizes. A source's guess that is further from the value which balances the equations is ignored."""


def sample_guess(problem: Problem, field: UnknownField) -> np.ndarray:
    """Return [point]: the guess of the unknown `field` at evenly spread points of `problem`."""
    values = problem.evaluate([field.guess], sample_region_points(problem, SCALING_POINT_COUNT))
    return values[..., 0].ravel()


def is_coefficient(problem: Problem, field: UnknownField) -> bool:
    """Return True if the unknown `field` multiplies a state of `problem`, and is not merely a source."""
    for condition in problem.conditions:
        residual = localize_integrals(problem, condition.residual)
        for partial in problem.find_partials(residual):
            factors = (
                problem.find_partials(residual.diff(partial.symbol)) if partial.field == field.name else ()
            )
            if any(factor.field in problem.states for factor in factors):
                return True
    return False


def _list_definite_partials(problem: Problem, condition: Condition) -> list[Partial]:
    """Return the derivatives of states whose coefficients in `condition` of `problem` must keep their sign.

    In an equation they are those of highest order in time, and in space unless they only advect. In a
    boundary condition on a flux they are all: a conductivity and a transfer coefficient are positive.
    """
    partials = [
        partial for partial in problem.find_partials(condition.residual) if partial.field in problem.states
    ]
    time_order = max((partial.by.count(TIME) for partial in partials), default=0)
    space_order = max((len(partial.by) - partial.by.count(TIME) for partial in partials), default=0)
    if condition.region != INTERIOR:
        return partials if space_order and TIME not in condition.region.at else []
    leading = [partial for partial in partials if time_order and partial.by.count(TIME) == time_order]
    if space_order > 1 or (space_order and not time_order):
        leading += [partial for partial in partials if len(partial.by) == space_order]
    return leading


def _must_stay_positive(problem: Problem, field: UnknownField) -> bool:
    """Return True if `problem` degenerates or is singular where its unknown `field` is zero."""
    symbol = sympy.Symbol(field.name)
    for condition in problem.conditions:
        for partial in _list_definite_partials(problem, condition):
            coefficient = condition.residual.diff(partial.symbol)
            at_zero = coefficient.subs(symbol, 0)
            if coefficient.has(symbol) and (at_zero == 0 or at_zero.has(sympy.zoo, sympy.nan)):
                return True
    return False


def is_logarithmic(problem: Problem, field: UnknownField) -> bool:
    """Return True if the unknown `field` is a coefficient with a positive guess, which must stay positive.

    Its bounds may require that, or `problem`, as for a diffusivity.
    """
    is_positive = (field.low >= 0 and is_coefficient(problem, field)) or _must_stay_positive(problem, field)
    return is_positive and bool(sample_guess(problem, field).min() > 0)


def estimate_unknown_field_scales(problem: Problem, estimate: Callable[[Problem], Scales]) -> Scales:
    """Return the scales of `problem`, which has unknown fields, by the function `estimate` for controls.

    A coefficient is centred on its guess. A source gets the size at which it explains the data, and is
    centred on its guess if that is plausible.
    """
    guesses = {field.name: sample_guess(problem, field) for field in problem.unknown_fields}
    coefficients = [field.name for field in problem.unknown_fields if is_coefficient(problem, field)]
    # Tracking costs tell the estimator the range of a coefficient.
    costs = [
        Cost(INTERIOR, (sympy.Symbol(name) - factor * float(guesses[name].mean())) ** 2)
        for name in coefficients
        for factor in (1 - COEFFICIENT_VARIATION, 1 + COEFFICIENT_VARIATION)
    ]
    fields = (replace(field, control=field.is_unknown, is_unknown=False) for field in problem.fields)
    scales = estimate(
        replace(problem, fields=tuple(fields), costs=(*problem.costs, *costs), unknown_fields=())
    )
    offsets = dict(scales.offsets)
    sizes = dict(scales.sizes)
    for field in problem.unknown_fields:
        name = field.name
        mean = float(guesses[name].mean())
        if name in coefficients or math.isclose(
            mean, offsets[name], abs_tol=MAX_GUESS_DISTANCE * sizes[name]
        ):
            sizes[name] = max(sizes[name], float(guesses[name].std()))
            offsets[name] = mean
        sizes[name] = min(sizes[name], field.high - field.low)
        offsets[name] = min(max(offsets[name], field.low), field.high)
    return Scales(problem, offsets, sizes, scales.wavenumbers)
