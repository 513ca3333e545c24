"""The plane waves that solve a linear evolution equation exactly, from its dispersion relation.

A weak, fast mode costs a deep network as many units as a strong one. Plane waves on the dispersion curve hold
it with a few weights each, and only the initial and boundary conditions remain to be fitted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pinn_priors.methods.network.default_settings import MAX_WAVE_COUNT
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import TIME, Problem

WAVE_SPACING = 0.75 * math.pi
"""The arc length between waves, for inputs in [-1, 1]. With its trained weights, one spans a Nyquist cell."""

MIN_HALF_WAVELENGTHS = 4
"""The waves reach at least this mode of the domain, since any load excites more than the lowest one."""

DATA_BANDWIDTH = 2.0
"""They also reach this many times the RMS wavenumber of the prescribed functions."""

BANDWIDTH_GROWTH = 1.5
"""Each widening of the network multiplies the highest wavenumber by this."""

NOMINAL_WAVE_COUNT = 128
"""A window is so short that its frequencies need at most this many waves, about a network's weights."""

SAMPLE_COUNT = 512
"""The number of wavenumbers at which the dispersion relation is solved."""


class _DispersionCurves(NamedTuple):
    """The complex `frequencies`, [wavenumber, branch], of waves exp(i (k x + w t)) with the `wavenumbers`."""

    wavenumbers: np.ndarray
    frequencies: np.ndarray


def _build_symbol(problem: Problem, wavenumbers: np.ndarray) -> np.ndarray | None:
    """Return the symbol of the equations of `problem`, as [power of w, wavenumber, equation, field].

    It is their matrix for waves exp(i (k x + w t)), with each k in `wavenumbers`. The result is None unless
    every field and derivative has a constant coefficient.
    """
    residuals = [equation.residual for equation in problem.equations]
    partials = problem.find_partials(*residuals)
    order = max((partial.by.count(TIME) for partial in partials), default=0)
    symbol = np.zeros((order + 1, len(wavenumbers), len(residuals), len(problem.names)), complex)
    for partial in partials:
        coefficients = [residual.diff(partial.symbol) for residual in residuals]
        if not all(coefficient.is_number for coefficient in coefficients):
            return None
        power = partial.by.count(TIME)
        factors = 1j ** len(partial.by) * wavenumbers ** (len(partial.by) - power)
        symbol[power, :, :, problem.names.index(partial.field)] += np.outer(
            factors, np.array(coefficients, float)
        )
    return symbol


@np.errstate(all="ignore")
def _compute_polynomial_eigenvalues(symbol: np.ndarray, shift: complex) -> np.ndarray:
    """Return [wavenumber, branch]: the w at which the sum of `symbol`[p] w^p is singular, sorted.

    The companion pencil is inverted at `shift`, which must be no eigenvalue, since the leading matrix is
    singular if the fields differ in their order. That gives roots that are infinite or huge.
    """
    *lower_terms, leading_term = symbol
    field_count = leading_term.shape[-1]
    size = len(lower_terms) * field_count
    left = np.tile(np.eye(size, k=field_count, dtype=complex), (len(leading_term), 1, 1))
    left[:, -field_count:] = -np.concatenate(lower_terms, -1)
    right = np.tile(np.eye(size, dtype=complex), (len(leading_term), 1, 1))
    right[:, -field_count:, -field_count:] = leading_term
    return np.sort(shift + 1 / np.linalg.eigvals(np.linalg.solve(left - shift * right, right)))


def _compute_curves(scales: Scales, level: int) -> _DispersionCurves | None:
    """Return the dispersion relation of `scales.problem`, up to the wavenumber for the width index `level`.

    A frequency is NaN where its wave decays within the horizon or within half a period. The result is None
    unless the problem is a linear evolution with constant coefficients, in one bounded coordinate of space.
    """
    problem = scales.problem
    if not problem.time or problem.costs or len(problem.space) != 1 or problem.space[0].periodic:
        return None
    if problem.parameters:
        # A wave's frequency and amplitude would have to vary with them.
        return None
    (axis,) = problem.space
    limit = max(MIN_HALF_WAVELENGTHS * math.pi / axis.length, DATA_BANDWIDTH * scales.wavenumbers[axis.name])
    wavenumbers = np.linspace(0, limit * BANDWIDTH_GROWTH**level, SAMPLE_COUNT + 1)[1:]
    symbol = _build_symbol(problem, wavenumbers)
    if symbol is None or len(symbol) == 1 or len(problem.equations) != len(problem.names):
        return None
    try:
        frequencies = _compute_polynomial_eigenvalues(symbol, (1 - 1j) * scales.wavenumbers[TIME])
    except np.linalg.LinAlgError:
        return None
    max_decay_rates = np.minimum(abs(frequencies.real) / math.pi, 2 / problem.time.length)
    return _DispersionCurves(
        wavenumbers, np.where(abs(frequencies.imag) < max_decay_rates, frequencies.real, np.nan)
    )


def estimate_max_duration(scales: Scales) -> float:
    """Return the longest time for which `NOMINAL_WAVE_COUNT` waves resolve those of `scales.problem`.

    It is infinite if the problem has no free waves.
    """
    curves = _compute_curves(scales, 0)
    bandwidth = np.nansum(abs(np.diff(curves.frequencies, axis=0))) if curves else 0.0
    return float(2 * NOMINAL_WAVE_COUNT * WAVE_SPACING / bandwidth) if bandwidth else math.inf


def _select_wave_vectors(scales: Scales, level: int) -> np.ndarray:
    """Return [wave, coordinate]: evenly spaced points of the dispersion curves of `scales.problem`.

    They are for inputs in [-1, 1], and sorted by wavenumber, so that a higher width index `level` only
    appends some.
    """
    problem = scales.problem
    curves = _compute_curves(scales, level)
    if curves is None:
        return np.empty((0, len(problem.coordinates)))
    branches = []
    for frequencies in curves.frequencies.T:
        wavenumbers = curves.wavenumbers * problem.space[0].length / 2
        phases = frequencies * problem.domain[TIME].length / 2
        arc_lengths = np.nancumsum(np.r_[0, np.hypot(np.diff(wavenumbers), np.diff(phases))])
        positions = np.arange(WAVE_SPACING / 2, arc_lengths[-1], WAVE_SPACING)[:MAX_WAVE_COUNT]
        branches.append([np.interp(positions, arc_lengths, values) for values in (wavenumbers, phases)])
    vectors = np.concatenate(branches, 1).T
    columns = [int(name == TIME) for name in problem.domain]
    return vectors[vectors[:, 0].argsort(kind="stable")][:MAX_WAVE_COUNT, columns]


def build_free_wave_options(scales: Scales, level: int) -> dict[str, Any]:
    """Return the multiscale MLP's options for the free waves of the evolution `scales.problem`.

    `level` is the index of the network's width. The result is empty if there are no such waves, or if the
    narrowest network would need more than half of `MAX_WAVE_COUNT`.
    """
    if not 0 < len(_select_wave_vectors(scales, 0)) <= MAX_WAVE_COUNT / 2:
        return {}
    vectors = _select_wave_vectors(scales, level)
    return {
        "wave_count": len(vectors),
        "wave_paces": abs(vectors).max(0).tolist(),
        "wave_vectors": vectors.tolist(),
    }
