"""The extra inputs in which a solution varies little from one design to another.

A network multiplies its inputs only with effort, so it gets the products that the problem suggests.
"""

import math
from collections.abc import Iterator

import numpy as np
import sympy

from pinn_priors.networks.formula_inputs import FormulaInputs
from pinn_priors.problems.analysis.parametric.designs import is_logarithmic, sample_input_points
from pinn_priors.problems.analysis.parametric.natural_rates import iterate_natural_rates
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.formula_trees import fold_constants, is_storable, serialize_formula
from pinn_priors.problems.functions import Exponential, Larger, Magnitude, Sign
from pinn_priors.problems.model import TIME, Coordinate, Problem

MIN_PHASE_RANGE = 2 * math.pi
"""A phase becomes an input if it spans more than this."""

MAX_PHASE_COUNT = 6
"""The limit on those inputs, each of which adds a weight per unit of the first layer."""

PHASE_GAIN = 1.25
"""A phase is multiplied by this, so that the initial wavenumbers, up to 1, surround the true one."""

MIN_DECAY_EXPONENT = 8.0
"""A layer or a source gets inputs if it decays by more than the exponential of this within the domain."""

MIN_PHASE_DIFFERENCE = 0.05
"""Two phases are the same if they differ by less than this fraction of their range, up to a constant."""


def _sample_formula(problem: Problem, formula: sympy.Expr) -> np.ndarray:
    """Return [point]: `formula` at evenly spread points and designs of `problem`."""
    return problem.evaluate([formula], sample_input_points(problem, SCALING_POINT_COUNT))[:, 0]


def _is_input_formula(problem: Problem, formula: sympy.Expr) -> bool:
    """Return True if `formula` is smooth and finite, and has only non-periodic inputs of `problem`."""
    symbols = {sympy.Symbol(name) for name, axis in problem.inputs.items() if not axis.periodic}
    is_smooth = is_storable(formula) and not formula.has(Sign, Magnitude, Larger)
    return (
        is_smooth and formula.free_symbols <= symbols and np.isfinite(_sample_formula(problem, formula)).all()
    )


def _has_parameter(problem: Problem, formula: sympy.Expr) -> bool:
    """Return True if `formula` depends on a parameter of `problem`."""
    return formula.has(*(sympy.Symbol(parameter.name) for parameter in problem.parameters))


def _list_free_axes(problem: Problem) -> list[Coordinate]:
    """Return the coordinates of `problem` along which its equations, and not its data, set the rates."""
    return [problem.time] if problem.time else [axis for axis in problem.space if not axis.periodic]


def _is_steady_line(problem: Problem) -> bool:
    """Return True if `problem` has one coordinate, which is not the time."""
    return len(problem.coordinates) == 1 and not problem.time


def _list_distances(scales: Scales, axis: Coordinate) -> list[sympy.Expr]:
    """Return the distances along `axis` from the initial time of `scales.problem`, or from both ends."""
    assert scales.trends
    position = sympy.Symbol(axis.name)
    if axis.name == TIME:
        return [position - scales.trends.start_time]
    return [position - axis.low, axis.high - position]


def _iterate_phase_candidates(scales: Scales) -> Iterator[sympy.Expr]:
    """Yield the phases of the free waves of `scales.problem`, and then those in its prescribed functions."""
    problem = scales.problem
    for axis in () if _is_steady_line(problem) else _list_free_axes(problem):
        for rate in iterate_natural_rates(scales, axis):
            if rate.is_oscillatory:
                yield rate.formula * _list_distances(scales, axis)[0]
    for condition in problem.conditions:
        for call in sympy.ordered(condition.residual.atoms(sympy.sin, sympy.cos)):
            yield call.args[0]


def find_phases(scales: Scales) -> list[sympy.Expr]:
    """Return the inputs for the waves of `scales.problem` whose phases depend on the parameters.

    They are in radians and centred, so that one sine unit holds such a wave at every design.
    """
    problem = scales.problem
    phases = []
    samples = list[np.ndarray]()
    for phase in _iterate_phase_candidates(scales):
        if _has_parameter(problem, phase) and _is_input_formula(problem, phase):
            values = _sample_formula(problem, phase)
            is_new = all(np.ptp(values - other) > MIN_PHASE_DIFFERENCE * np.ptp(values) for other in samples)
            if np.ptp(values) > MIN_PHASE_RANGE and is_new:
                phases.append(PHASE_GAIN * (phase - float(values.mean())))
                samples.append(values)
    return phases[:MAX_PHASE_COUNT]


def _build_logarithmic_input(problem: Problem, exponent: sympy.Expr) -> sympy.Expr | None:
    """Return log(1 + `exponent`), mapped to [-1, 1] on `problem`, or None if exp(-`exponent`) is wide."""
    if not _is_input_formula(problem, exponent):
        return None
    values = _sample_formula(problem, exponent)
    if values.max() < MIN_DECAY_EXPONENT or values.min() < 0:
        return None
    # The square keeps the input finite where a window's networks are evaluated before its start.
    return sympy.log((1 + exponent) ** 2) / math.log1p(values.max()) - 1


def _iterate_layer_inputs(scales: Scales) -> Iterator[sympy.Expr | None]:
    """Yield the logarithmic distances from the faces of `scales.problem`, in its shortest decay lengths."""
    problem = scales.problem
    for axis in _list_free_axes(problem):
        decays = (rate.formula for rate in iterate_natural_rates(scales, axis) if not rate.is_oscillatory)
        rate = next(decays, sympy.S.Zero)
        for distance in _list_distances(scales, axis):
            yield _build_logarithmic_input(problem, rate * distance)


def _iterate_standing_wave_inputs(scales: Scales) -> Iterator[sympy.Expr]:
    """Yield the sine and cosine of the phase from each end, and across the range, of a steady line's wave.

    The solution of `scales.problem` is a rational function of these, whose denominator has the resonances.
    """
    problem = scales.problem
    for axis in _list_free_axes(problem) if _is_steady_line(problem) else ():
        rates = (rate.formula for rate in iterate_natural_rates(scales, axis) if rate.is_oscillatory)
        wavenumber = next(rates, sympy.S.Zero)
        if _sample_formula(problem, wavenumber).max() * axis.length > MIN_PHASE_RANGE:
            for distance in (*_list_distances(scales, axis), axis.length):
                if (wavenumber * distance).free_symbols:
                    yield from (sympy.sin(wavenumber * distance), sympy.cos(wavenumber * distance))


def _iterate_source_inputs(problem: Problem) -> Iterator[sympy.Expr | None]:
    """Yield log-polar coordinates about each narrow Gaussian of `problem` that moves, in time or by design.

    For exp(-Q), with Q the sum of the squared offsets d, they are log(1 + Q) and each d / sqrt(1 + Q).
    """
    residuals = [condition.residual for condition in problem.conditions if TIME not in condition.region.at]
    space = [sympy.Symbol(axis.name) for axis in problem.space]
    for call in sympy.ordered(sympy.Tuple(*residuals).atoms(Exponential)):
        exponent = -call.args[0]
        curvatures = {x: exponent.diff(x, 2) for x in space if exponent.has(x)}
        is_gaussian = curvatures and all(
            value != 0 and not value.has(*space) for value in curvatures.values()
        )
        is_moving = _has_parameter(problem, exponent) or exponent.has(sympy.Symbol(TIME))
        radial_input = _build_logarithmic_input(problem, exponent) if is_gaussian and is_moving else None
        if radial_input is not None:
            yield radial_input
            yield from (
                exponent.diff(x) / sympy.sqrt(2 * value * (1 + exponent)) for x, value in curvatures.items()
            )


def find_parameter_features(scales: Scales) -> Iterator[FormulaInputs]:
    """Yield the extra inputs of the parametric `scales.problem`. The first are those of `find_phases`.

    The others are for layers and sources, and the logarithm of each parameter whose range spans a wide ratio.
    """
    assert scales.trends
    problem = scales.problem
    formulas = [*find_phases(scales), *_iterate_standing_wave_inputs(scales)]
    candidates = (*_iterate_layer_inputs(scales), *_iterate_source_inputs(problem))
    formulas += [formula for formula in candidates if formula is not None]
    if formulas:
        nominal = scales.trends.nominal_design
        constants = {sympy.Symbol(name): sympy.Float(nominal[name]) for name in scales.trends.scaled_out}
        yield FormulaInputs(
            [serialize_formula(fold_constants(formula.xreplace(constants))) for formula in formulas]
        )
    wide_ranges = list(filter(is_logarithmic, scales.trends.input_parameters))
    logarithms = [
        2 * sympy.log(sympy.Symbol(axis.name) / axis.low) / math.log(axis.high / axis.low) - 1
        for axis in wide_ranges
    ]
    if logarithms:
        yield FormulaInputs(list(map(serialize_formula, logarithms)), [axis.name for axis in wide_ranges])
