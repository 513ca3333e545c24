"""Estimate the magnitude of each field and its derivatives from the equations, to an order of magnitude.

The estimates transform with the problem: under a change of units, a shift of a coordinate or a field, or a
factor on a condition, the scaled problem stays the same.

This estimator takes any problem, and inverts the Fourier symbol of its linearized equations. Three others
serve narrower problems by other algorithms: `classical.ode.a_priori_scaling` and `fitting.magnitudes`
before a solve, and `classical.ode.trajectory_scaling` after one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from statistics import geometric_mean

import numpy as np
import sympy

from pinn_priors.problems.analysis.boundary_loads import move_local_loads
from pinn_priors.problems.analysis.field_origins import find_origins, iterate_prescribing_residuals
from pinn_priors.problems.analysis.integrals import localize_integrals, localize_problem
from pinn_priors.problems.analysis.length_scales import (
    measure_mean_chords,
    measure_obstacle,
    measure_relative_extent,
)
from pinn_priors.problems.analysis.parametric.trends import DesignTrends
from pinn_priors.problems.analysis.polynomial_response import (
    estimate_polynomial_response,
    has_polynomial_response,
)
from pinn_priors.problems.analysis.sampled_slopes import sample_slopes
from pinn_priors.problems.analysis.source_smearing import smear_sources
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import INTERIOR, TIME, Condition, Problem, Region, get_normal_symbol
from pinn_priors.problems.partials import Partial

SCALING_POINT_COUNT = 4096
"""The number of points at which prescribed functions, such as sources and initial values, are sampled."""
RANDOM_STATE_COUNT = 32
"""The number of random values of the fields at which an expression is sampled."""
MAGNITUDE_QUANTILE = 0.75
"""The quantile of absolute values that serves as a magnitude. Unlike the maximum, it ignores poles."""
GAIN_ROUNDING_TOLERANCE = 1e-10
"""An entry of an equilibrated inverse below this is a rounding error, and is set to zero."""
OVERRIDE_FACTOR = 10
"""Prescribed values determine a field's size, unless its estimated response is this many times larger."""
ZERO_GUESS_DIVISOR = 10
"""An unknown with the guess 0 has a size this many times below the value at which it dominates a residual."""
SPATIAL_PHASE = np.exp(3j * np.pi / 8)
"""A spatial derivative is modelled as its wavenumber times this. Off both axes, no wave resonates."""
TEMPORAL_PHASE = np.exp(1j * np.pi / 4)
"""A time derivative is modelled as a rate times this. Off both axes, it equals no growth rate."""
RATE_MULTIPLIERS = 4.0 ** np.arange(7)
"""The rates at which the response is estimated, as multiples of 2 / horizon."""
MIN_SCALE = 1e-300
"""Added to a divisor that may be zero."""
ROUNDING_FRACTION = 1e-12
"""A deviation below this fraction of a field's offset is a rounding error."""
MAX_ORIGIN_DISTANCE = 2 + 1e-6
"""In sizes. A nearer origin becomes the offset. The excess keeps rounding from deciding a ratio of 2."""
MAX_TAYLOR_ORDER = 3
"""A field is balanced by terms up to this power, such as a current whose square heats."""
COARSE_DEGREE = 6
"""The degree of a polynomial response. A uniformly loaded beam's displacements need it."""
FINE_DEGREE = 8
"""The degree at which that response is confirmed."""
POLYNOMIAL_ACCURACY = 3.0
"""It is confirmed if the two are within this factor. A size within this factor of it is kept."""


@dataclass(frozen=True)
class Scales:
    """The characteristic scales of `problem`: a field is about `offset + size * O(1)`."""

    problem: Problem
    offsets: Mapping[str, float]
    """Field or unknown -> its central value."""
    sizes: Mapping[str, float]
    """Field or unknown -> the magnitude of its deviation from the offset."""
    wavenumbers: Mapping[str, float]
    """Coordinate -> the characteristic wavenumber or frequency, by which a derivative multiplies a size."""
    trends: DesignTrends | None = field(default=None, kw_only=True)
    """How the scales, which are then those of the nominal design, change with the problem's parameters."""

    def compute_partial_scale(self, partial: Partial) -> float:
        """Return the typical magnitude of the derivative `partial` of a field.

        It is the field's typical deviation, times the coordinate's wavenumber for each differentiation.
        """
        return self.sizes[partial.field] * math.prod(self.wavenumbers[name] for name in partial.by)

    def sample_expression(
        self, expression: sympy.Expr, region: Region = INTERIOR, count: int = RANDOM_STATE_COUNT
    ) -> np.ndarray:
        """Return `expression` at `count` points of `region`, with random fields of typical magnitude.

        The result has the shape [`count`], and zeros for non-finite values and for those that a rounding
        error of the offsets explains. The draws are deterministic. Where `region` has no normal, a diagonal
        one stands in.
        """
        expression = localize_integrals(self.problem, expression)
        space = self.problem.space
        inputs = {get_normal_symbol(axis.name).name: len(space) ** -0.5 for axis in space}
        inputs |= {**self.problem.constants, **sample_region_points(self.problem, count, region)}
        inputs |= self.trends.nominal_design if self.trends else {}
        perturbed_inputs = {}
        for partial in self.problem.find_partials(expression):
            name = partial.symbol.name
            generator = np.random.default_rng(list(name.encode()))
            offset = 0 if partial.by else self.offsets[partial.field]
            inputs[name] = offset + self.compute_partial_scale(partial) * generator.uniform(-1, 1, count)
            if offset:
                perturbed_inputs[name] = inputs[name] + offset * ROUNDING_FRACTION * generator.uniform(1, 2)
        values = self.problem.evaluate([expression], inputs)[:, 0]
        if perturbed_inputs:
            perturbed = self.problem.evaluate([expression], inputs | perturbed_inputs)[:, 0]
            with np.errstate(invalid="ignore"):
                values[abs(perturbed - values) > abs(values) / 2] = 0
        return np.resize(np.nan_to_num(values, posinf=0, neginf=0), count)

    def estimate_magnitude(self, expression: sympy.Expr, region: Region = INTERIOR) -> float:
        """Return the typical absolute value of `expression` in `region`, for random fields of typical size.

        It is the `MAGNITUDE_QUANTILE` of the samples.
        """
        return float(np.quantile(abs(self.sample_expression(expression, region)), MAGNITUDE_QUANTILE))

    def estimate_variation(self, residual: sympy.Expr, region: Region = INTERIOR) -> float:
        """Return the first-order change of `residual` in `region` as each field moves by its typical size.

        The absolute contributions are summed. If `residual` has no field, the unknown constants change
        instead.
        """
        integrals = self.problem.find_integrals(residual)
        if integrals:
            # Each integral counts apart, since in `u - integral(u)` its pointwise substitute would cancel.
            return sum(
                self.estimate_magnitude(residual.diff(integral.symbol), region)
                * self._estimate_field_variation(localize_integrals(self.problem, integral.symbol), region)
                for integral in integrals
            ) + self._estimate_field_variation(residual, region)
        unknowns = [Partial(unknown.name) for unknown in self.problem.unknowns if unknown.name in self.sizes]
        partials = self.problem.find_partials(residual) or unknowns
        return sum(self.estimate_contribution(residual, partial, region) for partial in partials)

    def _estimate_field_variation(self, residual: sympy.Expr, region: Region) -> float:
        """Return the absolute changes of `residual` in `region` by the fields outside integrals, summed."""
        return sum(
            self.estimate_magnitude(residual.diff(partial.symbol), region)
            * self.compute_partial_scale(partial)
            for partial in self.problem.find_partials(residual)
        )

    def evaluate_at_offsets(self, expression: sympy.Expr, region: Region) -> np.ndarray:
        """Return `expression` at `SCALING_POINT_COUNT` points of `region`, as [point], for constant fields.

        Each field is at its estimated central value, and its derivatives are zero.
        """
        return replace(self, sizes=defaultdict(float)).sample_expression(
            expression, region, SCALING_POINT_COUNT
        )

    def compute_other_terms_rms(self, residual: sympy.Expr, region: Region, name: str) -> float:
        """Return the RMS of `residual` in `region`, with the field `name` constant at its offset."""
        scales = replace(self, sizes={**self.sizes, name: 0.0})
        return _compute_rms(scales.sample_expression(residual, region, SCALING_POINT_COUNT))

    def estimate_contribution(self, residual: sympy.Expr, partial: Partial, region: Region) -> float:
        """Return the absolute first-order change of `residual` in `region` that `partial` causes.

        `partial` is a field or one of its derivatives, and changes by its typical magnitude.
        """
        residual = localize_integrals(self.problem, residual)
        sensitivity = self.estimate_magnitude(residual.diff(partial.symbol), region)
        return sensitivity * self.compute_partial_scale(partial)


def _is_positive_finite(estimate: float) -> bool:
    """Return True if `estimate` is positive and finite: it has neither overflowed nor underflowed."""
    return 0 < estimate < math.inf


def _compute_rms(values: np.ndarray) -> float:
    """Return the root mean square of `values` through `hypot`, since their squares could overflow."""
    return float(np.hypot.reduce(values, initial=0)) / math.sqrt(len(values))


def estimate_scales(problem: Problem) -> Scales:
    """Return the `Scales` of `problem`, estimated from its prescribed values and equations.

    They are a central value (offset) and a typical deviation (size) per field and unknown constant, and a
    typical wavenumber or frequency per coordinate.
    """
    return ScaleEstimator(problem).estimate_scales()


class ScaleEstimator:
    """Estimates the scales of `problem`. A subclass reproduces those of earlier releases."""

    def __init__(self, problem: Problem) -> None:
        self.original_problem = problem
        problem = smear_sources(localize_problem(problem))
        self.problem = problem
        """A pointwise problem with about the same magnitudes."""
        zeros = dict.fromkeys(problem.names, 0.0)
        base_wavenumbers = {name: 2 / extent for name, extent in measure_mean_chords(problem).items()}
        self.zero_scales = Scales(problem, zeros, zeros, base_wavenumbers)
        """Evaluates expressions with all fields at zero, and has each coordinate's minimum wavenumber."""
        extremes = self._collect_prescribed_extremes()
        centres = {name: (min(values) + max(values)) / 2 for name, values in extremes.items()}
        self.origins = self.find_origins(centres)
        self.centres = self.origins | centres
        """Field -> the middle of its prescribed values, or its origin if it has none."""
        self.half_ranges = zeros
        for name, values in extremes.items():
            if max(values) - min(values) > ROUNDING_FRACTION * abs(centres[name]):
                self.half_ranges = self.half_ranges | {name: (max(values) - min(values)) / 2}

    @np.errstate(all="ignore")
    def estimate_scales(self) -> Scales:
        """Return the offset and size of each field and unknown, and the wavenumber of each coordinate."""
        wavenumbers = _estimate_wavenumbers(replace(self.zero_scales, offsets=self.origins))
        if not self.problem.geometry.is_box and find_multiplier_fields(self.problem):
            # An obstacle turns a flow, whose continuity would have too little weight along the channel.
            mean = geometric_mean(wavenumbers[axis.name] for axis in self.problem.space)
            minima = self.zero_scales.wavenumbers
            wavenumbers |= {axis.name: max(mean, minima[axis.name]) for axis in self.problem.space}
        scales = Scales(self.problem, self.centres, self.half_ranges, wavenumbers)
        # The sizes and the frequency in time each depend on the other.
        for _ in range(2):
            scales = self.fill_zero_sizes(self._apply_responses(replace(scales, sizes=self.half_ranges)))
            scales = update_time_frequency(self._balance_multipliers(scales))
        scales = self.apply_polynomial_response(scales)
        offsets = dict(scales.offsets)
        sizes = dict(scales.sizes)
        for name, origin in self.origins.items():
            distance = abs(offsets[name] - origin)
            if distance <= MAX_ORIGIN_DISTANCE * sizes[name]:
                offsets[name] = origin
                sizes[name] = max(sizes[name], distance + self.half_ranges[name])
        for unknown in self.problem.unknowns:
            sizes[unknown.name] = abs(unknown.guess) or _estimate_zero_guess_size(scales, unknown.symbol)
            if self.original_problem.integral_conditions and not self.problem.costs:
                # A total fixes the fields' sizes, and so that of a constant whose guess is far too small.
                balancing_size = ZERO_GUESS_DIVISOR * _estimate_zero_guess_size(scales, unknown.symbol)
                sizes[unknown.name] = max(sizes[unknown.name], balancing_size)
        return Scales(self.original_problem, offsets | self.problem.guesses, sizes, scales.wavenumbers)

    def find_origins(self, centres: Mapping[str, float]) -> dict[str, float]:
        """Return field -> the value that plays the role of zero, given the prescribed values' `centres`."""
        return find_origins(self.problem, centres)

    def iterate_prescribing_residuals(self) -> Iterator[tuple[sympy.Expr, Region]]:
        """Yield (residual, region) for each condition or squared cost that may prescribe a field's value."""
        return iterate_prescribing_residuals(self.problem)

    def _collect_prescribed_extremes(self) -> dict[str, list[float]]:
        """Return field name -> a flat list with the minimum and maximum of each value prescribed for it.

        The values are initial, boundary and terminal data, and the targets of tracking costs.
        """
        extremes: dict[str, list[float]] = defaultdict(list)
        for residual, region in self.iterate_prescribing_residuals():
            prescribed = self.problem.find_prescribed_value(residual)
            if prescribed:
                values = self.zero_scales.evaluate_at_offsets(prescribed.value, region)
                extremes[prescribed.field] += [values.min(), values.max()]
        return extremes

    def _apply_responses(self, scales: Scales) -> Scales:
        """Return `scales` with the sizes that a flux condition or the equations imply, where far larger."""
        problem = self.problem
        for condition in problem.side_conditions:
            partials = problem.find_partials(condition.residual)
            if len({partial.field for partial in partials}) == 1 and any(partial.by for partial in partials):
                name = partials[0].field
                # The field that a flux through a small hole or patch drives decays within its extent.
                extent = measure_relative_extent(problem, condition.region)
                local = {axis.name: scales.wavenumbers[axis.name] / extent for axis in problem.space}
                start = replace(scales, sizes=self.half_ranges, wavenumbers={**scales.wavenumbers, **local})
                size = self.estimate_balancing_size(start, condition, name)
                scales = _override_sizes(scales, {name: size})
        responses = self._estimate_responses(scales)
        if obstacle := measure_obstacle(problem):
            # A hole deflects a flow or a stress, and so drives fields that the straight walls leave small.
            local = {name: max(scales.wavenumbers[name], 2 / extent) for name, extent in obstacle.items()}
            near_obstacle = replace(scales, wavenumbers={**scales.wavenumbers, **local})
            responses = np.maximum(responses, self._estimate_responses(near_obstacle))
        return _override_sizes(scales, dict(zip(problem.states, responses, strict=True)))

    def _balance_multipliers(self, scales: Scales) -> Scales:
        """Return `scales` in which a field like a pressure balances each equation that it is in.

        In a channel, the walls and the inlet set the velocity, and the pressure takes up the remainder. Such
        a field has no derivative in time or of second order. A tensor-product problem keeps its `scales`.
        """
        problem = self.problem
        if self.original_problem.is_tensor_product:
            return scales
        sizes = dict(scales.sizes)
        for name in find_multiplier_fields(problem):
            balancing_size = self.estimate_largest_balancing_size(scales, problem.equations, name)
            sizes[name] = max(sizes[name], balancing_size)
        return replace(scales, sizes=sizes)

    def estimate_balancing_size(self, scales: Scales, condition: Condition, name: str) -> float:
        """Return the magnitude at which the field `name` balances the other terms of `condition`, or 0.

        The other fields have the magnitudes in `scales`. The residual is expanded about the field's offset,
        and the first term of that Taylor series to reach the other terms decides.
        """
        other_terms = scales.compute_other_terms_rms(condition.residual, condition.region, name)
        at_offset = replace(scales, sizes={**scales.sizes, name: 0.0})
        gains = {
            partial.symbol: math.prod(scales.wavenumbers[axis] for axis in partial.by)
            for partial in self.problem.find_partials(condition.residual)
            if partial.field == name
        }
        sizes = []
        for order in range(1, MAX_TAYLOR_ORDER + 1):
            coefficient = 0.0
            for symbols in combinations_with_replacement(gains, order):
                if derivative := condition.residual.diff(*symbols):
                    magnitude = at_offset.estimate_magnitude(derivative, condition.region)
                    coefficient += magnitude * math.prod(gains[symbol] for symbol in symbols)
            if coefficient:
                sizes.append((math.factorial(order) * other_terms / coefficient) ** (1 / order))
        return min(sizes, default=0.0)

    def estimate_largest_balancing_size(
        self, scales: Scales, conditions: Iterable[Condition], name: str
    ) -> float:
        """Return the largest size at which the field `name` balances the other terms of one of `conditions`.

        The other fields have the magnitudes in `scales`. The result is 0 if there is no such size.
        """
        sizes = (self.estimate_balancing_size(scales, condition, name) for condition in conditions)
        return max(filter(_is_positive_finite, sizes), default=0.0)

    def _estimate_responses(self, scales: Scales) -> np.ndarray:
        """Return each state's typical magnitude, [state], as its response to the forcing of the equations.

        It inverts the Fourier symbol of the equations, linearized at random fields of the magnitudes in
        `scales`, at several trial frequencies in time.
        """
        residuals = [equation.residual for equation in self.problem.equations]
        operator = _build_operator_symbol(scales, residuals)
        state_units = self.compute_state_units(operator)
        operator = operator * state_units
        forcing = abs(np.transpose([scales.sample_expression(residual) for residual in residuals]))
        # The interior is sampled densely for this, since few samples would miss a narrow source.
        at_origins = replace(scales, offsets=self.origins)
        sources = [
            at_origins.evaluate_at_offsets(self.get_source(residual), INTERIOR) for residual in residuals
        ]
        forcing = np.maximum(forcing, [abs(source - np.median(source)).mean() for source in sources])
        row_scales = abs(operator).max(-1) + MIN_SCALE
        column_scales = abs(operator / row_scales[..., None]).max(-2) + MIN_SCALE
        equilibrated = np.nan_to_num(operator / row_scales[..., None] / column_scales[..., None, :])
        gains = abs(np.linalg.pinv(equilibrated))
        gains[gains < GAIN_ROUNDING_TOLERANCE] = 0
        responses = (gains * (forcing / row_scales)[..., None, :]).sum(-1) / column_scales
        return state_units * self.select_responses(np.quantile(responses, MAGNITUDE_QUANTILE, 1))

    def select_responses(self, responses: np.ndarray) -> np.ndarray:
        """Return [state]: the largest of `responses`, [rate, state], or that at the lowest rate.

        The lowest rate is for a state without a time derivative, such as a pressure. Its response to random
        fields that violate a constraint would grow with the rate without bound.
        """
        partials = self.problem.find_partials(*(equation.residual for equation in self.problem.equations))
        evolving = {partial.field for partial in partials if TIME in partial.by}
        return np.where([name in evolving for name in self.problem.states], responses.max(0), responses[0])

    def get_source(self, residual: sympy.Expr) -> sympy.Expr:
        """Return the part of an equation's `residual` that is searched for a narrow source: all of it."""
        return residual

    def compute_state_units(self, operator: np.ndarray) -> np.ndarray:
        """Return [state]: factors on the columns of `operator`, [..., equation, state], that remove units.

        With a factor per row, they bring the logarithms of the nonzero entries nearest to zero.
        """
        magnitudes = abs(operator).max((0, 1))
        equation_count, state_count = magnitudes.shape
        rows, columns = np.nonzero((magnitudes > 0) & np.isfinite(magnitudes))
        incidence = np.hstack([np.eye(equation_count)[rows], np.eye(state_count)[columns]])
        logarithms = np.linalg.lstsq(incidence, -np.log(magnitudes[rows, columns]))[0]
        return np.exp(logarithms[equation_count:] - logarithms[-1])

    def fill_zero_sizes(self, scales: Scales) -> Scales:
        """Return `scales` in which each size of zero is replaced, by the first of these that is not zero.

        1. The size at which the field balances the other terms of its equations.
        2. The distance between its prescribed value and its origin.
        3. The size at which it balances the other terms of any condition, such as a traction or a bound.
        4. 1. Nothing then drives the field away from its offset, so the problem gives it no scale.

        Each new size may determine further ones through the equations.
        """
        problem = self.problem
        while zero_names := [name for name in problem.names if not scales.sizes[name]]:
            balanced = scales
            for name in zero_names:
                size = self.estimate_largest_balancing_size(
                    balanced, list_governing_conditions(problem, name), name
                )
                balanced = _override_sizes(balanced, {name: size})
            if balanced.sizes == scales.sizes:
                balanced = _override_sizes(scales, self._find_fallback_size(scales, zero_names))
            scales = balanced
        return scales

    def _find_fallback_size(self, scales: Scales, names: Sequence[str]) -> dict[str, float]:
        """Return {name: size} for one of the fields `names`, whose sizes in `scales` are zero."""
        for name in names:
            distance = abs(self.centres[name] - self.origins[name])
            if ROUNDING_FRACTION * abs(self.origins[name]) < distance < math.inf:
                return {name: distance}
        for name in names:
            if size := self.estimate_largest_balancing_size(scales, self.problem.conditions, name):
                return {name: size}
        return {names[0]: 1.0}

    def apply_polynomial_response(self, scales: Scales) -> Scales:
        """Return `scales` with the sizes that a linear problem's boundary conditions allow, where far larger.

        Polynomials of two degrees must agree on such a size. Each field then gets the lower of its two
        estimates, as its old size times a power of two, which an ill-conditioned system cannot perturb.
        """
        if not has_polynomial_response(self.problem):
            return scales
        problem = move_local_loads(self.problem)
        coarse = estimate_polynomial_response(problem, scales.offsets, scales.sizes, COARSE_DEGREE)
        if not any(coarse[name] > POLYNOMIAL_ACCURACY * size for name, size in scales.sizes.items()):
            return scales
        fine = estimate_polynomial_response(problem, scales.offsets, scales.sizes, FINE_DEGREE)
        lower = {name: np.minimum(coarse[name], fine[name]) for name in scales.sizes}
        if not any(
            POLYNOMIAL_ACCURACY * size < lower[name]
            and max(coarse[name], fine[name]) < POLYNOMIAL_ACCURACY * lower[name]
            for name, size in scales.sizes.items()
        ):
            return scales
        sizes = {
            name: size * 2.0 ** round(math.log2(max(1.0, lower[name] / size)))
            for name, size in scales.sizes.items()
        }
        return update_time_frequency(self._limit_wavenumbers(replace(scales, sizes=sizes)))

    def _limit_wavenumbers(self, scales: Scales) -> Scales:
        """Return `scales` with wavenumbers so low that the derivatives do not exceed the sources' peaks.

        The wavenumbers were those of the sources. A field that is far larger than its local response is
        smoother: under a narrow load, a beam's deflection has the length scale of the beam.
        """
        minima = self.zero_scales.wavenumbers
        spatial = {axis.name: scales.wavenumbers[axis.name] for axis in self.problem.space}
        scales = replace(scales, wavenumbers={**minima, **spatial})
        divisors = []
        for condition in self.problem.conditions:
            source_range = np.ptp(scales.evaluate_at_offsets(condition.residual, condition.region))
            partials = self.problem.find_partials(condition.residual)
            if source_range and partials:
                order = max(len(partial.by) for partial in partials)
                excess = scales.estimate_variation(condition.residual, condition.region) / source_range
                divisors.append(max(1.0, excess ** (1 / order)) if order else 1.0)
        divisor = min(divisors, default=1.0)
        wavenumbers = {name: max(value / divisor, minima[name]) for name, value in scales.wavenumbers.items()}
        return replace(scales, wavenumbers=wavenumbers)


def find_multiplier_fields(problem: Problem) -> set[str]:
    """Return the fields of `problem` that, like a pressure, have only first derivatives in space.

    There are none unless another field has a derivative in time or of second order.
    """
    partials = problem.find_partials(*(equation.residual for equation in problem.equations))
    dynamic_names = {partial.field for partial in partials if len(partial.by) > 1 or TIME in partial.by}
    return {partial.field for partial in partials if partial.by} - dynamic_names if dynamic_names else set()


def list_governing_conditions(problem: Problem, name: str) -> list[Condition]:
    """Return the equations of `problem`, or its side conditions if the field `name` is in no equation.

    A control of a wall or of the start is such a field.
    """
    partials = problem.find_partials(*(equation.residual for equation in problem.equations))
    is_in_equations = any(partial.field == name for partial in partials)
    return problem.equations if is_in_equations else problem.side_conditions


def _override_sizes(scales: Scales, sizes: Mapping[str, float]) -> Scales:
    """Return `scales` with each of `sizes`, by field, that is finite and far above that field's size."""
    larger = {
        name: size for name, size in sizes.items() if OVERRIDE_FACTOR * scales.sizes[name] < size < math.inf
    }
    return replace(scales, sizes={**scales.sizes, **larger})


def _estimate_zero_guess_size(scales: Scales, unknown: sympy.Symbol) -> float:
    """Return a typical magnitude for the constant with the symbol `unknown`, whose initial guess is 0.

    It is the smallest value at which its term matches the fields' terms in a condition, over
    `ZERO_GUESS_DIVISOR`, or 1 if there is none. `scales` has the problem and the fields' magnitudes.
    """
    dominant_values = (
        np.divide(
            scales.estimate_variation(condition.residual, condition.region),
            scales.estimate_magnitude(condition.residual.diff(unknown), condition.region),
        )
        for condition in scales.problem.conditions
    )
    smallest = min(filter(_is_positive_finite, dominant_values), default=ZERO_GUESS_DIVISOR)
    return float(smallest) / ZERO_GUESS_DIVISOR


def _estimate_wavenumbers(origin_scales: Scales) -> dict[str, float]:
    """Return coordinate -> the largest RMS wavenumber of the source terms and the prescribed values.

    `origin_scales` has the problem, evaluates expressions with each field at its origin, and gives each
    coordinate's minimum wavenumber. The time keeps that minimum.
    """
    wavenumbers = dict(origin_scales.wavenumbers)
    for condition in origin_scales.problem.conditions:
        region = condition.region
        found = _measure_wavenumbers(origin_scales, condition.residual, region)
        if found and not region.is_whole_section:
            # On a small surface, even a linear function varies by its whole range within a short distance.
            limits = _measure_wavenumbers(origin_scales, condition.residual, INTERIOR)
            found = {name: min(value, limits.get(name, 0.0)) for name, value in found.items()}
        wavenumbers |= {name: max(wavenumbers[name], value) for name, value in found.items()}
    return wavenumbers


def _measure_wavenumbers(origin_scales: Scales, residual: sympy.Expr, region: Region) -> dict[str, float]:
    """Return coordinate -> the RMS wavenumber of `residual` in `region`, for each free coordinate of space.

    `origin_scales` evaluates it with each field at its origin. The result is empty if it is constant.
    """
    deviation = origin_scales.evaluate_at_offsets(residual, region).std()
    problem = origin_scales.problem
    slopes = (
        sample_slopes(problem, residual, region, origin_scales.offsets) if problem.is_high_dimensional else {}
    )
    wavenumbers = {}
    for axis in problem.space:
        if axis.name not in region.at and deviation:
            derivative = slopes.get(axis.name)
            if derivative is None:
                derivative = origin_scales.evaluate_at_offsets(residual.diff(sympy.Symbol(axis.name)), region)
            wavenumbers[axis.name] = min(
                _compute_rms(derivative) / deviation, SCALING_POINT_COUNT / axis.length
            )
    return wavenumbers


def _build_operator_symbol(scales: Scales, residuals: list[sympy.Expr]) -> np.ndarray:
    """Return the Fourier symbol of the linearized `residuals`, as [rate, sample, equation, state].

    `scales` has the problem, the spatial wavenumbers, and the field magnitudes from which the linearization
    points are sampled. A time derivative becomes each of several complex trial rates.
    """
    problem = scales.problem
    rates = 2 / problem.time.length * RATE_MULTIPLIERS[:, None] if problem.time else np.ones((1, 1))
    derivative_factors = {name: wavenumber * SPATIAL_PHASE for name, wavenumber in scales.wavenumbers.items()}
    derivative_factors[TIME] = rates * TEMPORAL_PHASE
    operator = np.zeros((len(rates), RANDOM_STATE_COUNT, len(residuals), len(problem.states)), complex)
    for row, residual in enumerate(residuals):
        for partial in problem.find_partials(residual):
            if partial.field in problem.states:
                coefficient = scales.sample_expression(residual.diff(partial.symbol))
                factor = math.prod(derivative_factors[name] for name in partial.by)
                operator[..., row, problem.states.index(partial.field)] += coefficient * factor
    return operator


def update_time_frequency(scales: Scales) -> Scales:
    """Return a copy of `scales`, a problem's typical magnitudes, with its slowest equation's frequency.

    At an equation's frequency, its highest time derivative balances its other terms. It is stored as the
    wavenumber of the time. A steady problem's `scales` are returned unchanged.
    """
    problem = scales.problem
    if problem.time is None:
        return scales
    base_frequency = 2 / problem.time.length
    base_scales = replace(scales, wavenumbers={**scales.wavenumbers, TIME: base_frequency})
    if problem.space:
        # A source is sized to balance the other terms, and would count them a second time.
        base_scales = replace(base_scales, sizes={**scales.sizes, **dict.fromkeys(problem.controls, 0.0)})
    frequencies = []
    for equation in problem.equations:
        leading = max(problem.find_partials(equation.residual), key=lambda partial: partial.by.count(TIME))
        if TIME not in leading.by:
            continue
        leading_term = base_scales.estimate_contribution(equation.residual, leading, INTERIOR)
        if leading_term:
            ratio = base_scales.estimate_variation(equation.residual) / leading_term
            frequencies.append(base_frequency * ratio ** (1 / leading.by.count(TIME)))
    frequency = min(filter(_is_positive_finite, frequencies), default=base_frequency)
    return replace(scales, wavenumbers={**scales.wavenumbers, TIME: frequency})
