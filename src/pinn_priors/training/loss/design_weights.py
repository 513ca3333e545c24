"""The weights that make a residual equally large at every design, and bounded at poles."""

import math
from collections.abc import Mapping

import numpy as np
import sympy

from pinn_priors.problems.analysis.integrals import localize_integrals
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.formula_trees import fold_constants
from pinn_priors.problems.functions import Magnitude
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Region, get_normal_symbol
from pinn_priors.problems.partials import Partial, collect_field_partials
from pinn_priors.training.loss.subdomain_terms import get_field_name

STATE_COUNT = 6
"""A coefficient that varies in space or with the fields is averaged over this many points and states."""

MIN_AMPLITUDE_FRACTION = 1e-3
"""An amplitude counts as at least about this fraction of its nominal value, which bounds the weight."""

POLE_PROBE_FRACTIONS = (1e-8, 1e-7)
"""A coefficient's order of growth towards a face is measured at these distances, in units of the range."""

POLE_WEIGHT_FRACTION = 0.2
"""The weight that cancels a pole on a face levels off at this fraction of the range from it."""


def _build_partial_scale(scales: Scales, partial: Partial) -> sympy.Expr:
    """Return the typical magnitude of `partial` under the parametric `scales`, as a positive formula."""
    trends = scales.trends
    assert trends
    name = get_field_name(partial.field)
    factors = [trends.build_size_law(name)]
    factors += map(trends.build_wavenumber_factor, partial.by)
    if trends.amplitudes:
        factors.append(Magnitude(trends.build_amplitude_factor()) + MIN_AMPLITUDE_FRACTION)
    return scales.compute_partial_scale(Partial(name, partial.by)) * math.prod(factors)


def _draw_states(
    scales: Scales, partials: list[Partial], region: Region
) -> list[dict[sympy.Expr, sympy.Expr]]:
    """Return substitutions of a point of `region` and of typical values of `partials`, under `scales`.

    The values are formulas in the parameters. The draws are deterministic.
    """
    assert scales.trends
    problem = scales.problem
    columns: dict[str, np.ndarray | float] = {
        get_normal_symbol(axis.name).name: 1.0 for axis in problem.space
    }
    columns |= sample_region_points(problem, STATE_COUNT, region)
    generator = np.random.default_rng(0)
    states = []
    for index in range(STATE_COUNT):
        state = {
            sympy.Symbol(name): sympy.Float(np.resize(values, STATE_COUNT)[index])
            for name, values in columns.items()
        }
        for partial in partials:
            name = get_field_name(partial.field)
            offset = 0 if partial.by else scales.offsets[name] + scales.trends.build_offset_shift(name)
            state[partial.symbol] = offset + generator.uniform(-1, 1) * _build_partial_scale(scales, partial)
        states.append(state)
    return states


def build_design_weight(
    scales: Scales, root: sympy.Expr, region: Region, dependence: Mapping[str, tuple[str, ...]]
) -> sympy.Expr:
    """Return the magnitude of the residual `root` in `region` at the nominal design, over that at any design.

    The result is a formula in the parameters of `scales.problem`. A magnitude is the first-order change
    as each field moves by its size at that design. `dependence` has the fields that `root` may name.
    """
    assert scales.trends
    problem = scales.problem
    integrals = problem.find_integrals(root)
    # Each integral counts apart, since in `u - integral(u)` its pointwise substitute would cancel.
    parts = [root, *(root.diff(integral.symbol) * integral.symbol for integral in integrals)]
    partials = collect_field_partials([localize_integrals(problem, part) for part in parts], dependence)
    parts[1:] = [localize_integrals(problem, part) for part in parts[1:]]
    states = _draw_states(scales, partials, region)
    magnitude = sympy.S.Zero
    for part in parts:
        for partial in partials:
            coefficient = localize_integrals(problem, part.diff(partial.symbol))
            samples = (fold_constants(Magnitude(coefficient.xreplace(state))) for state in states)
            total = sympy.Add(
                *(sample for sample in samples if not sample.has(sympy.nan, sympy.zoo, sympy.oo))
            )
            magnitude += total * _build_partial_scale(scales, partial)
    nominal = float(problem.evaluate([magnitude], scales.trends.nominal_design)[0])
    return nominal / magnitude if 0 < nominal < math.inf else sympy.S.One


def build_pole_weight(
    scales: Scales, root: sympy.Expr, region: Region, dependence: Mapping[str, tuple[str, ...]]
) -> sympy.Expr:
    """Return a factor that keeps the residual `root` in `region` bounded at a pole on a face, or else 1.

    With u_r / r, its square is integrable only if u_r is exactly zero on the axis, which one network for all
    designs of `scales.problem` cannot achieve. `dependence` has the fields that `root` may name.
    """
    assert scales.trends
    problem = scales.problem
    root = localize_integrals(problem, root)
    partials = collect_field_partials([root], dependence)
    coefficients = sympy.Tuple(*(root.diff(partial.symbol) for partial in partials))
    weight = sympy.S.One
    for axis in problem.space:
        position = sympy.Symbol(axis.name)
        if axis.name in region.at or not coefficients.has(position):
            continue
        state = _draw_states(scales, partials, region)[0]
        profiles = list(coefficients.xreplace(state | {position: position}))
        for face, length in ((axis.low, axis.length), (axis.high, -axis.length)):
            points = {
                **scales.trends.nominal_design,
                axis.name: face + length * np.array(POLE_PROBE_FRACTIONS),
            }
            pairs = abs(problem.evaluate(profiles, points)).T.tolist()
            orders = (round(math.log10(near / far)) for near, far in pairs if 0 < far < near < math.inf)
            distance = (position - face) / length
            weight *= (distance / (distance + POLE_WEIGHT_FRACTION)) ** max(orders, default=0)
    return weight
