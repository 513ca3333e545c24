"""Parametrize an unknown field by a network's output, so that it starts at its guess and stays in bounds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import sympy

from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.unknown_fields import is_logarithmic, sample_guess
from pinn_priors.problems.functions import Exponential, Larger, Magnitude
from pinn_priors.problems.model import Problem, UnknownField

BOUND_WIDTH = 0.1
"""A bound rounds a field off over this fraction of its size, or of the distance between its bounds."""


class OutputMap(NamedTuple):
    """With a uniform guess and no bounds, a field or its logarithm is `offset` + `gain` * output."""

    offset: float
    gain: float


def compute_output_map(problem: Problem, field: UnknownField, scales: Scales | None) -> OutputMap:
    """Return the map from a network's output to the unknown `field` of `problem`, or to its logarithm.

    At zero the field has its offset in `scales`, or without them its mean guess. The output is in units of
    the field's size, unless it is a logarithm.
    """
    offset = scales.offsets[field.name] if scales else float(sample_guess(problem, field).mean())
    if is_logarithmic(problem, field):
        return OutputMap(math.log(offset), 1.0)
    return OutputMap(offset, scales.sizes[field.name] if scales else abs(offset) or 1.0)


def _build_softplus(value: sympy.Expr) -> sympy.Expr:
    """Return log(1 + exp(`value`)), in a form that cannot overflow."""
    return Larger(value, 0) + sympy.log(1 + Exponential(-Magnitude(value)))


def _clip_smoothly(value: sympy.Expr, low: float, high: float, size: float) -> sympy.Expr:
    """Return an increasing function of `value` that stays between `low` and `high`, which may be infinite.

    It equals `value` except within a fraction of `size` from them.
    """
    width = BOUND_WIDTH * min(size, high - low)
    raised = width * _build_softplus((low - value) / width) if math.isfinite(low) else 0
    lowered = width * _build_softplus((value - high) / width) if math.isfinite(high) else 0
    return value + raised - lowered


def build_unknown_field_formula(
    problem: Problem,
    field: UnknownField,
    scales: Scales | None,
    define_constant: Callable[[str, float], sympy.Symbol],
) -> sympy.Expr:
    """Return a SymPy formula for the unknown `field` of `problem` in the network output of the same name.

    Where that is zero, the field has the shape of its guess, about the offset in `scales` if they are given.
    `define_constant(label, value)` supplies the symbols for the coefficients.
    """
    output_map = compute_output_map(problem, field, scales)
    value = define_constant(f"offset {field.name}", output_map.offset)
    value += define_constant(f"size {field.name}", output_map.gain) * sympy.Symbol(field.name)
    mean_guess = float(sample_guess(problem, field).mean())
    if not is_logarithmic(problem, field):
        value += field.guess - mean_guess if field.guess.free_symbols else 0
        return _clip_smoothly(value, field.low, field.high, output_map.gain)
    value += sympy.log(field.guess / mean_guess) if field.guess.free_symbols else 0
    low = math.log(field.low) if field.low > 0 else -math.inf
    return Exponential(_clip_smoothly(value, low, math.log(field.high), output_map.gain))
