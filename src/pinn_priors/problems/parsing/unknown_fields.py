"""Read the guess and the bounds of each unknown field."""

import math

import numpy as np
import sympy

from pinn_priors.errors import InvalidValueError
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Field, UnknownField
from pinn_priors.problems.parsing.expression_parser import convert_number
from pinn_priors.problems.parsing.problem_builder import ProblemBuilder

DEFAULT_GUESS = 1.0
"""The guess of a field without one. With 0, a coefficient would remove its term from the equation."""
POINT_COUNT = 1024
"""The number of points at which a guess is compared with the bounds."""


def read_unknown_field(builder: ProblemBuilder, field: Field) -> UnknownField:
    """Return `field` with the guess and the bounds that `builder.definition` gives it.

    Raises InputError if a bound is not constant, or the guess is not finite and within the bounds.
    """
    low, high = _read_bounds(builder, field.name)
    if builder.definition["unknown_fields"][field.name]["guess"] is None:
        return UnknownField(
            field.name, field.coordinates, convert_number(_choose_guess(low, high)), low, high
        )
    key = ("unknown_fields", field.name, "guess")
    scope = builder.reader.scope
    guess = scope.substitute_constants(builder.read_entry(key, field.coordinates))
    guess = guess.xreplace(
        {sympy.Symbol(name): convert_number(value) for name, value in scope.frame.guesses.items()}
    )
    values = scope.frame.evaluate([guess], sample_region_points(scope.frame, POINT_COUNT))
    if not np.isfinite(values).all():
        raise InvalidValueError(key, "is not finite throughout the domain. Check its roots and divisors.")
    outside_values = values[(values < low) | (values > high)]
    if outside_values.size:
        message = f"has the value {outside_values[0]:g}, outside the bounds [{low:g}, {high:g}]."
        raise InvalidValueError(key, f"{message} Change it, or widen them.")
    return UnknownField(field.name, field.coordinates, guess, low, high)


def _read_bounds(builder: ProblemBuilder, name: str) -> list[float]:
    """Return [low, high] for the unknown field `name` of `builder`. An end without a bound is infinite."""
    if name not in builder.definition["bounds"]:
        return [-math.inf, math.inf]
    limits = builder.parse_limits(("bounds", name))
    if not all(limit.is_number for limit in limits):
        raise InvalidValueError(
            ("bounds", name), "depends on an unknown, which is unsupported for an unknown field. Use numbers."
        )
    return list(map(float, limits))


def _choose_guess(low: float, high: float) -> float:
    """Return a constant guess strictly between the bounds `low` and `high`, which may be infinite."""
    if math.isfinite(low) and math.isfinite(high):
        return math.sqrt(low * high) if low > 0 else (low + high) / 2
    if low < DEFAULT_GUESS < high:
        return DEFAULT_GUESS
    return 2 * low if math.isfinite(low) else high - max(abs(high), DEFAULT_GUESS)
