"""Select designs, which are values of all parameters, and restrict a problem to one of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import sympy

from pinn_priors.problems.designs import Design
from pinn_priors.problems.expression_mapping import map_conditions_and_jumps
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice
from pinn_priors.problems.model import INTERIOR, Coordinate, Problem, Region

MIN_LOGARITHMIC_RATIO = 5.0
"""A range whose ends differ by at least this factor is divided by ratios, and not by differences."""

NOMINAL_FRACTIONS = (0.618, 0.437, 0.724, 0.528, 0.352, 0.671, 0.573, 0.391)
"""The nominal design is at these fractions of the ranges in turn, since zero or equal values are atypical."""

PROBE_FRACTIONS = (0.0191, 0.9809)
"""The fractions of a range at which its ends are probed. At an end itself, a solution may vanish."""

SAMPLE_DESIGN_COUNT = 64
"""The number of designs at which a trained solution is measured."""


def is_logarithmic(parameter: Coordinate) -> bool:
    """Return True if the ends of the range of `parameter` have a ratio of `MIN_LOGARITHMIC_RATIO` or more."""
    smaller, larger = sorted([abs(parameter.low), abs(parameter.high)])
    return parameter.low * parameter.high > 0 and larger >= MIN_LOGARITHMIC_RATIO * smaller


def interpolate_range(parameter: Coordinate, fractions: np.ndarray | float) -> np.ndarray:
    """Return the values at `fractions` of the range of `parameter`, on its linear or logarithmic scale."""
    if is_logarithmic(parameter):
        return np.asarray(parameter.low * (parameter.high / parameter.low) ** fractions)
    return np.asarray(parameter.low + parameter.length * fractions)


def spread_towards_ends(parameter: Coordinate, fractions: np.ndarray) -> np.ndarray:
    """Map uniform `fractions` in [0, 1] to values of `parameter` that have Chebyshev's density on its scale.

    A least-squares fit under that density has about the same error at the ends as in the middle.
    """
    return interpolate_range(parameter, np.sin(np.pi / 2 * fractions) ** 2)


def select_nominal_design(parameters: Sequence[Coordinate]) -> dict[str, float]:
    """Return the design of `parameters` at which a problem's structure is analysed."""
    pairs = zip(parameters, cycle(NOMINAL_FRACTIONS))
    return {parameter.name: float(interpolate_range(parameter, fraction)) for parameter, fraction in pairs}


def list_probe_designs(parameters: Sequence[Coordinate]) -> list[dict[str, float]]:
    """Return the nominal design of `parameters`, then that with each parameter near either end in turn."""
    nominal = select_nominal_design(parameters)
    variants = (
        nominal | {parameter.name: float(interpolate_range(parameter, fraction))}
        for parameter in parameters
        for fraction in PROBE_FRACTIONS
    )
    return [nominal, *variants]


def stack_designs(designs: Iterable[Design]) -> dict[str, np.ndarray]:
    """Return parameter name -> [design]: the values in `designs`, of which there is at least one."""
    rows = list(designs)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def substitute_design(problem: Problem, design: Design) -> Problem:
    """Return `problem` without parameters, with the values of `design` in its conditions and integrals.

    Unlike `Problem.fix_parameters`, it keeps what was changed since parsing, such as a window's initial
    values. The result is only for analysis: it has neither a matching definition nor quantities.
    """
    if not problem.parameters:
        return problem
    values = {sympy.Symbol(name): sympy.Float(value) for name, value in design.items()}
    substituted = map_conditions_and_jumps(problem, lambda expression: expression.xreplace(values))
    return replace(substituted, parameters=(), quantities={})


def sample_designs(parameters: Sequence[Coordinate]) -> dict[str, np.ndarray]:
    """Return parameter name -> [design]: `SAMPLE_DESIGN_COUNT` designs of `parameters`, many near ends."""
    lattice = build_unit_lattice(SAMPLE_DESIGN_COUNT + 1, len(parameters) + 1)[1:, 1:]
    pairs = zip(parameters, lattice.T, strict=True)
    return {parameter.name: spread_towards_ends(parameter, fractions) for parameter, fractions in pairs}


def sample_input_points(problem: Problem, count: int, region: Region = INTERIOR) -> dict[str, np.ndarray]:
    """Return `count` evenly spread points in `region` of `problem`, as input name -> [point].

    They cycle through the designs of `sample_designs`, if the problem has parameters.
    """
    points = sample_region_points(problem, count, region)
    if not problem.parameters:
        return points
    return {
        name: np.resize(values, count)
        for name, values in (points | sample_designs(problem.parameters)).items()
    }
