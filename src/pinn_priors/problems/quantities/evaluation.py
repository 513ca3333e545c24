"""Evaluate an expression in a solution's fields, their derivatives and integrals, at given points.

Each value has a *scale*: the larger of its magnitude and of its first-order change if every field and
derivative changed by its typical magnitude. Errors are relative to it where the value itself vanishes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike

from pinn_priors.problems.analysis.integral_rules import (
    SectionRule,
    build_section_rule,
    find_representative_section,
    select_section,
)
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import CoordinateArrays, Integral, Problem
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.extrema import find_maximum
from pinn_priors.problems.quantities.solutions import DifferentiableSolution

MAGNITUDE_POINT_COUNT = 512
"""The points at which the typical magnitude of a field or derivative is measured."""

MAX_CHUNK_NODES = 500_000
"""The quadrature nodes that are evaluated at once, which bounds the memory."""

MIN_RULE_NODES = 200
"""Two rules with fewer nodes may agree because both miss a narrow peak."""

MAX_RULE_NODES = 100_000
"""Refinement ends after a rule with more nodes than this, since the next one would take seconds."""

MAX_LEVEL = 10
"""The finest quadrature level that is tried."""

DEFAULT_ACCURACY = 1e-9
"""Refinement ends when two levels agree to this fraction of the scale, less than a solution's error."""


class ScaledValues(NamedTuple):
    """An expression's `values`, with their `scales`. Both are [point]."""

    values: np.ndarray
    scales: np.ndarray


UNDEFINED = ScaledValues(np.full(1, np.nan), np.full(1, np.nan))
"""The value of an integral or an extremum over an empty section."""


class ConvergedValues(NamedTuple):
    """An expression's `values`, their `scales`, and their `changes` in the last refinement, as [point]."""

    values: np.ndarray
    scales: np.ndarray
    changes: np.ndarray


@dataclass
class ExpressionEvaluator:
    """Evaluates expressions on `solution` of `problem`. They may have the symbols of `integrals`."""

    problem: Problem
    solution: DifferentiableSolution
    unknowns: Mapping[str, float]
    integrals: Sequence[Integral]
    _level: int = 0
    _max_node_count: int = 0
    """Of any quadrature rule so far."""
    _magnitudes: dict[Partial, float] = field(default_factory=dict)
    _extrema: dict[tuple[Integral, tuple[float, ...]], ScaledValues] = field(default_factory=dict)
    """The extrema without inner integrals by their arguments, since they do not depend on the level."""

    @property
    def parameters(self) -> list[str]:
        """The names of the problem's parameters. They come with the points, and every integral has them."""
        return [axis.name for axis in self.problem.parameters]

    def evaluate(
        self, expression: sympy.Expr, points: CoordinateArrays, accuracy: float = DEFAULT_ACCURACY
    ) -> ConvergedValues:
        """Return `expression` at `points`, which maps coordinates and normal components to [point] arrays.

        Its integrals are refined until the values change by less than `accuracy` times their scale.
        """
        self._level = 0
        self._max_node_count = 0
        current = self._evaluate_at_level(expression, points)
        changes = np.zeros_like(current.values)
        while self._level < MAX_LEVEL and 1 < self._max_node_count <= MAX_RULE_NODES:
            self._level += 1
            previous = current
            current = self._evaluate_at_level(expression, points)
            changes = abs(current.values - previous.values)
            if self._max_node_count >= MIN_RULE_NODES and not (changes > accuracy * current.scales).any():
                break
        return ConvergedValues(current.values, current.scales, changes)

    def _evaluate_at_level(self, expression: sympy.Expr, points: CoordinateArrays) -> ScaledValues:
        """Return `expression` at `points`, name -> [point], with the quadrature of the current level."""
        inputs: dict[str, ArrayLike] = {**self.problem.constants, **self.unknowns, **points}
        input_scales: dict[sympy.Symbol, np.ndarray | float] = {}
        partials = self.problem.find_partials(expression)
        if partials:
            for requested, values in self.solution.evaluate_partials(partials, points).items():
                inputs[requested.symbol.name] = values
                input_scales[requested.symbol] = self._measure_magnitude(requested, points)
        for integral in self._find_integrals(expression):
            inputs[integral.symbol.name], input_scales[integral.symbol] = self._evaluate_integral(
                integral, points
            )
        derivatives = [expression.diff(symbol) for symbol in input_scales]
        values, *sensitivities = self.problem.evaluate([expression, *derivatives], inputs).T
        pairs = zip(sensitivities, input_scales.values(), strict=True)
        change = sum(np.nan_to_num(abs(sensitivity), posinf=0) * scale for sensitivity, scale in pairs)
        return ScaledValues(values, np.maximum(abs(values), change))

    def _find_integrals(self, expression: sympy.Expr) -> list[Integral]:
        """Return those of `integrals` whose symbols are in `expression`."""
        return [integral for integral in self.integrals if expression.has(integral.symbol)]

    def _measure_magnitude(self, requested: Partial, points: CoordinateArrays) -> float:
        """Return the RMS of the field or derivative `requested` over the geometry, without any offset.

        A derivative that vanishes gets the magnitude that its field and the domain's size imply. The
        parameters have the values of the first of `points`.
        """
        if requested not in self._magnitudes:
            sample = sample_region_points(self.problem, MAGNITUDE_POINT_COUNT)
            sample |= {name: np.full(MAGNITUDE_POINT_COUNT, points[name][0]) for name in self.parameters}
            values = np.nan_to_num(self.solution.evaluate_partials([requested], sample)[requested])
            magnitude = _compute_variation(values)
            if requested.by:
                length = math.prod(self.problem.domain[name].length for name in requested.by)
                magnitude = max(magnitude, self._measure_magnitude(Partial(requested.field), points) / length)
            self._magnitudes[requested] = magnitude
        return self._magnitudes[requested]

    def _evaluate_integral(self, integral: Integral, points: CoordinateArrays) -> ScaledValues:
        """Return the integral or extremum `integral` at `points`, computed once per distinct argument."""
        names = [*integral.arguments, *self.parameters]
        point_count = len(next(iter(points.values())))
        table = np.reshape([points[name] for name in names], (len(names), point_count)).T
        rows, indices = np.unique(table, axis=0, return_inverse=True) if names else (table[:1], 0)
        if integral.kind == "integral":
            parts = self._integrate_sections(integral, names, rows)
        else:
            parts = [self._find_extremum(integral, dict(zip(names, row, strict=True))) for row in rows]
        values, scales = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        indices = np.broadcast_to(indices, point_count)
        return ScaledValues(values[indices], scales[indices])

    def _integrate_sections(
        self, integral: Integral, names: Sequence[str], rows: np.ndarray
    ) -> list[ScaledValues]:
        """Return `integral`, in consecutive parts, at `rows`, [row, argument], of the arguments `names`."""
        section = find_representative_section(self.problem, integral)
        if section is None:
            return [self._integrate_section(integral, dict(zip(names, row, strict=True))) for row in rows]
        rule = build_section_rule(self.problem, integral, section, self._level)
        chunk_count = min(len(rows), math.ceil(len(rows) * rule.weights.size / MAX_CHUNK_NODES))
        return [
            self._apply_rule(integral.integrand, rule.repeat_at(dict(zip(names, chunk.T, strict=True))))
            for chunk in np.array_split(rows, chunk_count)
        ]

    def _integrate_section(self, integral: Integral, arguments: Mapping[str, float]) -> ScaledValues:
        """Return `integral` at the values `arguments` as arrays of one entry, or NaN if it has no range."""
        section = self._shift_section(integral, arguments)
        if not self.problem.compute_volume(select_section(self.problem, integral, section)):
            return UNDEFINED
        rule = build_section_rule(self.problem, integral, section, self._level)
        columns = {name: np.array([value]) for name, value in arguments.items()}
        return self._apply_rule(integral.integrand, rule.repeat_at(columns))

    def _shift_section(self, integral: Integral, arguments: Mapping[str, float]) -> dict[str, float]:
        """Return the `arguments` of `integral`, moved off any face of the geometry, towards its centre.

        In the plane of a face, a region would be that face alone, and not the whole section.
        """
        shifted = {}
        for name in integral.arguments:
            axis = self.problem.domain[name]
            offset = self.problem.geometry.side_offset * axis.length
            shifted[name] = arguments[name] + math.copysign(
                offset, axis.low + axis.length / 2 - arguments[name]
            )
        return shifted

    def _apply_rule(self, integrand: sympy.Expr, rule: SectionRule) -> ScaledValues:
        """Return the integral of `integrand` over each section of `rule`, as [section]."""
        self._max_node_count = max(self._max_node_count, rule.weights.shape[1])
        nodes = {name: values.ravel() for name, values in rule.points.items()}
        values, scales = np.reshape(self._evaluate_at_level(integrand, nodes), (2, *rule.weights.shape))
        return ScaledValues((rule.weights * values).sum(1), (rule.weights * scales).sum(1))

    def _find_extremum(self, extremum: Integral, arguments: Mapping[str, float]) -> ScaledValues:
        """Return the maximum or minimum `extremum` at the values `arguments`, as arrays of one entry."""
        key = (extremum, tuple(arguments.values()))
        if key in self._extrema:
            return self._extrema[key]
        sign = 1 if extremum.kind == "maximum" else -1

        def evaluate_at(points: CoordinateArrays) -> ScaledValues:
            count = len(next(iter(points.values())))
            parameters = {name: np.full(count, arguments[name]) for name in self.parameters}
            return self._evaluate_at_level(extremum.integrand, {**points, **parameters})

        region = select_section(self.problem, extremum, self._shift_section(extremum, arguments))
        if not self.problem.compute_volume(region):
            return UNDEFINED
        location = find_maximum(self.problem, region, lambda points: sign * evaluate_at(points).values)
        result = evaluate_at(location)
        if not self._find_integrals(extremum.integrand):
            self._extrema[key] = result
        return result


def _compute_variation(values: np.ndarray) -> float:
    """Return the RMS distance of `values` from the number in their range that is nearest to zero."""
    return float(np.sqrt(np.mean((values - np.clip(0, values.min(), values.max())) ** 2)))
