"""Detect an initial-value problem in which ever shorter waves grow ever faster, as in backward diffusion."""

import numpy as np

from pinn_priors.problems.analysis.parametric.designs import sample_input_points
from pinn_priors.problems.model import Coordinate, Problem

SAMPLE_COUNT = 64
"""The number of points at which the coefficients of the equations are examined."""

HIGH_WAVENUMBER = 1e7
"""The wavenumber, times the domain's length, at which only the highest derivatives matter."""

NEGLIGIBLE_RATE_FRACTION = 1e-3
"""A speed below this fraction of the largest is zero, as is such a growth rate over the frequency."""


def has_unbounded_growth(problem: Problem, time_name: str, duration: float, axis: Coordinate) -> bool:
    """Return True if short waves along `axis` grow ever faster in `problem`, by its dispersion relation.

    It evolves along the coordinate `time_name` for `duration`, which is negative if that is backwards. Only a
    problem of one field whose derivative terms are linear is examined.
    """
    if len(problem.names) > 1:
        return False
    residual = problem.equations[0].residual
    partials = [
        partial
        for partial in problem.find_partials(residual)
        if partial.by and set(partial.by) <= {time_name, axis.name}
    ]
    coefficients = [residual.diff(partial.symbol) for partial in partials]
    if not partials or problem.find_partials(*coefficients) or problem.find_integrals(*coefficients):
        return False
    wavenumber = 1j * HIGH_WAVENUMBER / axis.length
    orders = [partial.by.count(time_name) for partial in partials]
    for values in problem.evaluate(coefficients, sample_input_points(problem, SAMPLE_COUNT)):
        dispersion_polynomial = np.zeros(max(orders) + 1, complex)
        for partial, order, value in zip(partials, orders, np.nan_to_num(values), strict=True):
            dispersion_polynomial[order] += value * wavenumber ** partial.by.count(axis.name)
        rates = np.sign(duration) * np.roots(dispersion_polynomial[::-1])
        if (rates.real > NEGLIGIBLE_RATE_FRACTION * abs(rates) + HIGH_WAVENUMBER**0.5 / abs(duration)).any():
            return True
    return False
