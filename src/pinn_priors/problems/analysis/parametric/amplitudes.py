"""Find the amplitudes of a parametric problem, such as a load or a difference of two temperatures.

An amplitude is an affine function of the parameters, at whose zero constant fields solve the problem. As a
factor of the networks' outputs, it keeps the relative error bounded where the solution vanishes.
"""

from collections.abc import Iterator

import numpy as np
import sympy

from pinn_priors.problems.analysis.parametric.designs import list_probe_designs, stack_designs
from pinn_priors.problems.analysis.parametric.trends import Slopes
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem, Region

REST_TOLERANCE = 1e-11
"""A load below this fraction of the typical variation of its condition is zero up to rounding."""

Load = tuple[sympy.Expr, Region, float]
"""A residual or a source for constant fields, its region, and the level below which it counts as zero."""


def _list_loads(scales: Scales) -> list[Load]:
    """Return what drives the fields of `scales.problem` from their offsets, in each condition."""
    assert scales.trends
    problem = scales.problem
    terms = [(condition.residual, condition.region) for condition in problem.conditions]
    terms += [(jump.value, jump.region) for jump in problem.jump_conditions]
    terms += [
        (source.strength, condition.region)
        for condition in problem.conditions
        for source in condition.point_sources
    ]
    loads = []
    for expression, region in terms:
        at_rest = {
            partial.symbol: sympy.S.Zero
            if partial.by
            else scales.offsets[partial.field] + scales.trends.build_offset_shift(partial.field)
            for partial in problem.find_partials(expression)
        }
        tolerance = REST_TOLERANCE * scales.estimate_variation(expression, region)
        loads.append((expression.xreplace(at_rest), region, tolerance))
    return loads


def _iterate_candidates(problem: Problem, loads: list[Load]) -> Iterator[sympy.Expr]:
    """Yield each parameter of `problem` whose range has zero, then the sums of parameters in `loads`."""
    yield from (sympy.Symbol(axis.name) for axis in problem.parameters if axis.low <= 0 <= axis.high)
    symbols = {sympy.Symbol(axis.name) for axis in problem.parameters}
    for load, _, _ in loads:
        for factor in sympy.Mul.make_args(sympy.factor_terms(load)):
            is_sum = factor.is_Add and factor.free_symbols and factor.free_symbols <= symbols
            if is_sum and all(factor.diff(symbol).is_number for symbol in factor.free_symbols):
                yield factor


def _removes_loads(problem: Problem, loads: list[Load], amplitude: sympy.Expr) -> bool:
    """Return True if all `loads` of `problem` vanish wherever the affine formula `amplitude` does."""
    designs = stack_designs(list_probe_designs(problem.parameters))
    symbol = min(amplitude.free_symbols, key=str)
    zero = symbol - amplitude / amplitude.diff(symbol)
    designs[symbol.name] = problem.evaluate([sympy.expand(zero)], designs)[:, 0]
    for load, region, tolerance in loads:
        points = sample_region_points(problem, SCALING_POINT_COUNT, region)
        inputs = {name: np.reshape(values, (-1, 1)) for name, values in points.items()} | designs
        is_evaluable = {symbol.name for symbol in load.free_symbols} <= inputs.keys()
        if not (is_evaluable and (abs(problem.evaluate([load], inputs)) <= tolerance).all()):
            return False
    return True


def find_amplitudes(scales: Scales) -> list[Slopes]:
    """Return the amplitudes of `scales.problem`, each as its slopes over its nominal value.

    No two have a parameter in common. There are none with integrals or inequalities.
    """
    assert scales.trends
    problem = scales.problem
    if problem.integrals or problem.bounded:
        return []
    loads = _list_loads(scales)
    amplitudes = list[Slopes]()
    for candidate in _iterate_candidates(problem, loads):
        symbols = sorted(candidate.free_symbols, key=str)
        is_new = not any(symbol.name in slopes for slopes in amplitudes for symbol in symbols)
        nominal_value = float(problem.evaluate([candidate], scales.trends.nominal_design)[0])
        if is_new and nominal_value and _removes_loads(problem, loads, candidate):
            amplitudes.append(
                {symbol.name: float(candidate.diff(symbol)) / nominal_value for symbol in symbols}
            )
    return amplitudes
