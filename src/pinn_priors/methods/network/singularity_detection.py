"""Find the singularities of a problem in its conditions, and their coefficients in its equations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np
import sympy

from pinn_priors.problems.analysis.diffusivity import has_nonlinear_diffusivity
from pinn_priors.problems.analysis.nonsmooth_features import TooManyFeatures, find_features
from pinn_priors.problems.analysis.parametric.designs import list_probe_designs, select_nominal_design
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.formula_trees import fold_constants, is_storable
from pinn_priors.problems.functions import NumericFunction
from pinn_priors.problems.model import TIME, Coordinate, Problem
from pinn_priors.problems.partials import Partial, substitute_fields
from pinn_priors.training.features.poles import has_pole
from pinn_priors.training.loss.singularities import Coefficient, Singularity

LIMIT_OFFSET = 1e-10
"""The distance at which a one-sided limit is evaluated, as a fraction of the range."""

MIN_JUMP_FRACTION = 1e-3
"""A jump or a kink below this fraction of the field's magnitude is left to the networks."""

MAX_FOURIER_NUMBER = 1e6
"""A larger D t / L^2 means that the time derivative's coefficient vanishes, as at a no-slip wall."""

MAX_SINGULARITIES = 24
"""More singularities, as in a measured profile, are each small, and would only slow every step."""


def find_singularities(scales: Scales) -> tuple[Singularity, ...]:
    """Return the jumps and kinks in the initial and boundary values of `scales.problem`, as a tuple.

    Each describes a closed-form local solution. Those that are small against the magnitudes in `scales` are
    omitted, and there are none unless the problem is a tensor product of two coordinates. A problem
    with controls gets only corner terms with trainable amplitudes. Any other with costs or unknown constants
    gets none. The coefficients are formulas in any parameters, and a jump that these move is omitted.
    """
    if has_pole(scales):
        # The closed forms freeze the coefficients, which there hold only within the gap to the pole.
        return ()
    problem = scales.problem
    if len(problem.coordinates) != 2 or not problem.is_tensor_product:
        return ()
    if problem.controls:
        return tuple(_find_controlled_corners(scales))
    if problem.costs or problem.unknowns:
        return ()
    candidates: list[Singularity] = []
    for along, across in permutations(problem.coordinates):
        if along.name == TIME:
            continue
        for face_value in (across.low, across.high):
            with suppress(TooManyFeatures):
                candidates += _Face(scales, along, across, face_value)
    significant = []
    for candidate in candidates:
        threshold = MIN_JUMP_FRACTION * scales.sizes[candidate.field]
        length = problem.domain[candidate.along].length
        step = candidate.step * int(abs(_evaluate_nominal(problem, candidate.step)) > threshold)
        ramp = candidate.ramp * int(abs(_evaluate_nominal(problem, candidate.ramp)) * length > threshold)
        if (step or ramp) and not (step and _is_nonlinear_wall_layer(problem, candidate)):
            significant.append(replace(candidate, step=step, ramp=ramp))
    return tuple(significant) if len(significant) <= MAX_SINGULARITIES else ()


def _evaluate_nominal(problem: Problem, coefficient: Coefficient) -> float:
    """Return the number `coefficient`, or its value at the nominal design of `problem` if it is a formula."""
    if not isinstance(coefficient, sympy.Expr):
        return coefficient
    return float(problem.evaluate([coefficient], select_nominal_design(problem.parameters))[0])


def _are_finite(problem: Problem, coefficients: Iterable[Coefficient]) -> bool:
    """Return True if all `coefficients` are finite at the nominal design of `problem`."""
    return all(np.isfinite(_evaluate_nominal(problem, coefficient)) for coefficient in coefficients)


def _is_nonlinear_wall_layer(problem: Problem, jump: Singularity) -> bool:
    """Return True if `jump` is at a wall of `problem`, and spreads with a diffusivity that its field changes.

    Its profile is then no error function, but the network can learn it from the inputs for a layer.
    """
    axis = problem.domain[jump.along]
    is_at_wall = jump.across == TIME and jump.place in (axis.low, axis.high) and not axis.periodic
    return is_at_wall and has_nonlinear_diffusivity(problem, jump.field, jump.along)


def _find_controlled_corners(scales: Scales) -> Iterator[Singularity]:
    """Yield singular terms with trainable amplitudes where a controlled boundary meets the initial time.

    They are for the diffusion equations of `scales.problem`, with magnitudes from `scales`. An optimal
    control seldom agrees with the initial condition. Smooth networks would distort the control until it does,
    since that hardly changes the cost.
    """
    problem = scales.problem
    if problem.time is None:
        return
    (axis,) = problem.space
    start = _Face(scales, axis, problem.time, problem.time.low)
    for wall in problem.side_conditions:
        used_partials = problem.find_partials(wall.residual)
        if list(wall.region.at) != [axis.name] or not any(
            partial.field in problem.controls for partial in used_partials
        ):
            continue
        position = wall.region.at[axis.name]
        side = 1 if position == axis.low else -1
        for name in (
            name for name in start.values if any(partial.field == name for partial in used_partials)
        ):
            local = start.find_local_equation(name, {side: position})
            if local:
                template = replace(local, velocity=0.0, rate=0.0, trained=True)
                derivative = Partial(name, (axis.name,))
                if derivative in used_partials:
                    yield replace(template, ramp=float(scales.compute_partial_scale(derivative)))
                else:
                    yield replace(template, step=float(scales.sizes[name]))
                yield replace(
                    template, bend=float(scales.compute_partial_scale(derivative.differentiate_by(axis.name)))
                )


def subtract_singularities(scales: Scales, singularities: Sequence[Singularity]) -> Scales:
    """Return `scales`, with the closed-form `singularities` subtracted from its problem's side conditions.

    These initial and boundary conditions then describe the smooth remainder. Singularities with trainable
    amplitudes are ignored.
    """
    fixed = [singularity for singularity in singularities if not singularity.trained]
    if not fixed:
        return scales
    problem = scales.problem
    sums = {name: sympy.Symbol(name) for name in problem.names}
    for singularity in fixed:
        sums[singularity.field] += singularity.build_formula(problem)
    remaining = [
        replace(condition, residual=substitute_fields(condition.residual, sums, problem.dependence))
        for condition in problem.side_conditions
    ]
    return replace(scales, problem=replace(problem, conditions=(*problem.equations, *remaining)))


class _Face:
    """The fields' prescribed values at one end of `across`. Iteration yields their singularities."""

    def __init__(self, scales: Scales, along: Coordinate, across: Coordinate, face_value: float) -> None:
        """Collect the fields' given values on the side of a 2D domain where `across` equals `face_value`.

        `across` and `along` are the two coordinates of `scales.problem`. The values are expressions in
        `along`.
        """
        problem = scales.problem
        self.problem = problem
        self.offsets = {name: sympy.Float(scales.offsets[name]) for name in problem.names}
        if scales.trends:
            self.offsets = {
                name: offset + scales.trends.build_offset_shift(name) for name, offset in self.offsets.items()
            }
        self.along = along
        self.across = across
        self.face_value = face_value
        self.inwards = across.length * (1 if face_value == across.low else -1)
        conditions = (
            condition
            for condition in problem.side_conditions
            if condition.region.at == {across.name: face_value}
        )
        prescribed = filter(
            None, (problem.find_prescribed_value(condition.residual) for condition in conditions)
        )
        self.values = {
            name: value.xreplace({sympy.Symbol(across.name): face_value}) for name, value in prescribed
        }

    def __iter__(self) -> Iterator[Singularity]:
        """Yield a `Singularity` for each possible jump, kink or corner mismatch in this boundary's values."""
        axis = self.along
        for name, value in self.values.items():
            sides = [(x, x) for x in self._find_switches(value)[: MAX_SINGULARITIES + 1]]
            if axis.periodic:
                sides.append((axis.high, axis.low))
            candidates = [self._measure_jump(name, *pair) for pair in sides] + list(self._find_corners(name))
            for candidate in candidates:
                if candidate and _are_finite(self.problem, [candidate.step, candidate.ramp]):
                    yield candidate

    def _find_switches(self, value: sympy.Expr) -> list[float]:
        """Return the positions at which the prescribed `value` may jump or kink, in every design alike."""
        # Initial values from a previous window's networks are smooth.
        if value.has(NumericFunction):
            return []
        axis = self.along
        variants = dict.fromkeys(
            value.xreplace({sympy.Symbol(name): sympy.Float(number) for name, number in design.items()})
            for design in list_probe_designs(self.problem.parameters)
        )
        nominal, *others = (
            find_features([variant], axis.name, (axis.low, axis.high)).switches for variant in variants
        )
        tolerance = LIMIT_OFFSET * axis.length
        return [x for x in nominal if all((abs(np.subtract(other, x)) < tolerance).any() for other in others)]

    def _evaluate_limits(self, expressions: list[sympy.Expr], x: float, side: int) -> np.ndarray:
        """Return [expression]: the one-sided limits of `expressions` at the position `x` along this boundary.

        `side` is 1 for the limit from above and -1 from below. Fields take their prescribed boundary values,
        or their estimated offsets if they have none. The entries are formulas in any parameters.
        """
        problem = self.problem
        values = self.offsets | self.values
        point = {
            self.along.name: x + side * LIMIT_OFFSET * self.along.length,
            self.across.name: self.face_value + LIMIT_OFFSET * self.inwards,
        }
        formulas = [substitute_fields(expression, values, problem.dependence) for expression in expressions]
        if not problem.parameters:
            return problem.evaluate(formulas, point)
        replacements = {sympy.Symbol(name): sympy.Float(value) for name, value in point.items()}
        limits = (fold_constants(formula.xreplace(replacements)) for formula in formulas)
        return np.array([limit if is_storable(limit) else sympy.nan for limit in limits], object)

    def find_local_equation(self, name: str, sides: Mapping[int, float]) -> Singularity | None:
        """Return a `Singularity` of zero amplitude with the local PDE coefficients of the field `name`.

        They are the diffusivity, advection speed and decay rate, averaged over the one-sided limits in
        `sides`, which maps a side (1 or -1) to a position along this boundary. The result is None unless the
        equation is of the heat or Laplace type.
        """
        x = self.along.name
        y = self.across.name
        required = [Partial(name, by) for by in ((y,) if y == TIME else (y, y), (x, x), (x,), ())]
        for residual in (equation.residual for equation in self.problem.equations):
            partials = self.problem.find_partials(residual)
            field_partials = {partial for partial in partials if partial.field == name}
            # A system without time, such as that of a flow, has other singularities than Laplace's.
            is_uncoupled = y == TIME or all(partial in field_partials for partial in partials if partial.by)
            if not (is_uncoupled and {*required[:2]} <= field_partials <= {*required, Partial(name, (y,))}):
                continue
            leading, *others = (residual.diff(partial.symbol) for partial in required)
            limits = [
                self._evaluate_limits([coefficient / leading for coefficient in others], at, side)
                for side, at in sides.items()
            ]
            diffusivity, velocity, decay = np.mean(limits, 0).tolist()
            template = Singularity(name, x, float(sides[max(sides)]), y, self.face_value, 0, 0, diffusivity)
            nominal_diffusivity = _evaluate_nominal(self.problem, diffusivity)
            if y != TIME and 0 < nominal_diffusivity < np.inf:
                return template
            fourier_number = -nominal_diffusivity * self.inwards / self.along.length**2
            is_diffusive = y == TIME and 0 < fourier_number < MAX_FOURIER_NUMBER
            if is_diffusive and _are_finite(self.problem, np.ravel(limits)):
                # Growth would not stay linear, so only decay is followed.
                is_decaying = _evaluate_nominal(self.problem, decay) * self.inwards > 0
                return replace(
                    template, spread=-diffusivity, velocity=velocity, rate=-decay * int(is_decaying)
                )
        return None

    def _measure_jump(self, name: str, left: float, right: float) -> Singularity | None:
        """Return the `Singularity` with half the jumps in the boundary value and slope of the field `name`.

        They are between the limits from below at the position `left` and from above at `right`, which differ
        only across a periodic end. The result is None unless the field's equation smooths jumps.
        """
        jets = [Partial(name).symbol, Partial(name, (self.along.name,)).symbol]
        step, ramp = (
            (self._evaluate_limits(jets, right, 1) - self._evaluate_limits(jets, left, -1)) / 2
        ).tolist()
        local = self.find_local_equation(name, {-1: left, 1: right})
        return local and replace(local, step=step, ramp=ramp)

    def _find_corners(self, name: str) -> Iterator[Singularity]:
        """Yield a `Singularity` at each end of this boundary where field `name` meets another condition.

        Its amplitude is how far this boundary's values violate that condition: a jump for a condition on the
        value, and a kink for one on the derivative.
        """
        value = Partial(name)
        derivative = Partial(name, (self.along.name,))
        # Two faces in space see the same jump, so only one of them takes it.
        takes_jumps = self.across.name == TIME or self.across.name > self.along.name
        for side, x in ((1, self.along.low), (-1, self.along.high)):
            for wall in (
                condition
                for condition in self.problem.side_conditions
                if condition.region.at == {self.along.name: x}
            ):
                used_partials = set(self.problem.find_partials(wall.residual))
                if not used_partials <= {value, derivative}:
                    continue
                local = self.find_local_equation(name, {side: x})
                if not local:
                    continue
                coefficient = wall.residual.diff(
                    (derivative if derivative in used_partials else value).symbol
                )
                gap = side * self._evaluate_limits([wall.residual / coefficient], x, side).item()
                if derivative in used_partials:
                    yield replace(local, step=0.0, ramp=gap, velocity=0.0, rate=0.0)
                else:
                    yield replace(local, step=gap * int(takes_jumps), ramp=0.0, velocity=0.0, rate=0.0)
