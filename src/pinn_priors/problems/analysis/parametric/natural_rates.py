"""How fast the free modes of a problem's equations oscillate or decay along a coordinate, by design."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
import sympy

from pinn_priors.problems.analysis.integrals import localize_problem
from pinn_priors.problems.analysis.parametric.designs import SAMPLE_DESIGN_COUNT, sample_designs
from pinn_priors.problems.analysis.parametric.trends import fit_power_law
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Coordinate

MAX_DIMENSIONLESS_RATE = 1e6
"""A root that is larger, over the range of its coordinate, is an infinite one with a rounding error."""

MAX_FIT_RATIO = 2.0
"""A power law represents a mode's rate if it is within this factor at every design."""


class NaturalRate(NamedTuple):
    """The modulus of the exponent s of a mode exp(s x), as a power law in the parameters."""

    formula: sympy.Expr
    is_oscillatory: bool
    """Whether the mode turns faster than it decays at some design."""


def _build_pencils(scales: Scales, axis: Coordinate) -> np.ndarray:
    """Return the symbol of `scales.problem` for modes exp(s x), as [power of s, design, equation, field].

    x is `axis` over its length. The equations are linearized at the fields' offsets, at a point inside the
    geometry. Along the time, the modes have the typical wavenumbers in space, and otherwise they are constant
    across `axis`.
    """
    assert scales.trends
    problem = localize_problem(scales.problem)
    residuals = [equation.residual for equation in problem.equations]
    partials = problem.find_partials(*residuals)
    points = sample_region_points(problem, 1) | sample_designs(problem.parameters)
    for partial in partials:
        offset = scales.offsets[partial.field] + scales.trends.build_offset_shift(partial.field)
        points[partial.symbol.name] = problem.evaluate([sympy.S.Zero if partial.by else offset], points)[:, 0]
    order = max(partial.by.count(axis.name) for partial in partials)
    pencils = np.zeros((order + 1, SAMPLE_DESIGN_COUNT, len(residuals), len(problem.names)), complex)
    for partial in partials:
        others = [name for name in partial.by if name != axis.name]
        if others and axis.name != TIME:
            continue
        power = len(partial.by) - len(others)
        factor = math.prod(1j * scales.wavenumbers[name] for name in others) / axis.length**power
        coefficients = problem.evaluate([residual.diff(partial.symbol) for residual in residuals], points)
        column = problem.names.index(partial.field)
        pencils[power, :, :, column] += factor * scales.sizes[partial.field] * coefficients
    return np.nan_to_num(pencils / abs(pencils).max((0, 3), keepdims=True), posinf=0, neginf=0)


def _compute_roots(pencil: np.ndarray) -> np.ndarray:
    """Return the s at which the sum of `pencil`[p] s^p is singular, by descending modulus.

    Those that are infinite or undefined are replaced by 0.
    """
    *lower_terms, leading_term = pencil
    field_count = len(leading_term)
    left = np.eye(len(lower_terms) * field_count, k=field_count, dtype=complex)
    left[-field_count:] = -np.concatenate(lower_terms, -1)
    right = np.eye(len(left), dtype=complex)
    right[-field_count:, -field_count:] = leading_term
    roots = scipy.linalg.eigvals(left, right)
    roots = np.where(abs(roots) < MAX_DIMENSIONLESS_RATE, roots, 0)
    return roots[np.argsort(-abs(roots))]


@np.errstate(all="ignore")
def _compute_design_roots(scales: Scales, axis: Coordinate) -> np.ndarray:
    """Return [mode, sample design]: the exponents s of the modes exp(s `axis`) of `scales.problem`.

    The fastest mode is the first. There is none if the equations have no derivative by `axis`.
    """
    pencils = _build_pencils(scales, axis)
    if len(pencils) == 1 or len(scales.problem.equations) != len(scales.problem.names):
        return np.empty((0, SAMPLE_DESIGN_COUNT))
    return np.transpose([_compute_roots(pencil) for pencil in pencils.swapaxes(0, 1)]) / axis.length


def estimate_growth_rate(scales: Scales) -> float:
    """Return the fastest rate in time at which any design of `scales.problem` leaves its offsets, or 0."""
    return float(_compute_design_roots(scales, scales.problem.domain[TIME]).real.max(initial=0.0))


def iterate_natural_rates(scales: Scales, axis: Coordinate) -> Iterator[NaturalRate]:
    """Yield the rates along `axis` of the free modes of the parametric `scales.problem`, the fastest first.

    A rate that no power law in the parameters represents is omitted. Each of two conjugate modes is yielded.
    """
    assert scales.trends
    problem = scales.problem
    designs = sample_designs(problem.parameters)
    for roots in _compute_design_roots(scales, axis):
        if not roots.all():
            continue
        rates = abs(roots)
        law = scales.trends.build_power_law(fit_power_law(problem.parameters, designs, rates))
        logarithms = np.log(rates / problem.evaluate([law], designs)[:, 0])
        if abs(logarithms - logarithms.mean()).max() < math.log(MAX_FIT_RATIO):
            yield NaturalRate(
                math.exp(logarithms.mean()) * law, bool((abs(roots.imag) > abs(roots.real)).any())
            )
