"""The model of a problem: a domain, the fields on it, the conditions that they satisfy, and costs.

Unknown constants are symbols in the expressions, and are solved for together with the fields. Data are costs
over `Rows`. Parameters are symbols too, and one solution covers all their values. Signals are functions in
the expressions (see `data.signals`). The bounding box is always fixed: a range that depends on unknowns or
parameters is rescaled to that at their guesses or midpoints, and `Problem.actual` maps back to the user's
coordinates.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import sympy
from numpy.typing import ArrayLike

from pinn_priors.errors import KeyPath
from pinn_priors.problems.data.source import TableSource
from pinn_priors.problems.functions import compile_vectorized
from pinn_priors.problems.geometry.indicator import Inside
from pinn_priors.problems.geometry.interface import WHOLE_BOUNDARY, Geometry
from pinn_priors.problems.geometry.shapes import Shape
from pinn_priors.problems.partials import Partial, collect_field_partials

TIME = "t"
"""The name that marks a coordinate as the time."""

GEOMETRY_CACHE_SIZE = 32
"""The number of geometries that keep their decompositions, which are slow to compute."""

MAX_GRID_COORDINATES = 4
"""In more coordinates a tensor grid is too coarse to score on, and no classical solver gives a reference."""

CoordinateArrays = Mapping[str, np.ndarray]
"""Coordinate -> values. The arrays broadcast against each other."""


@dataclass(frozen=True)
class Coordinate:
    """One axis of the bounding box, or one parameter, with the range from `low` to `high`."""

    name: str
    low: float
    high: float
    periodic: bool = False

    @property
    def length(self) -> float:
        return self.high - self.low

    @property
    def midpoint(self) -> float:
        return (self.low + self.high) / 2

    @property
    def has_boundary(self) -> bool:
        """Whether the domain has a boundary along this coordinate: it is neither time nor periodic."""
        return self.name != TIME and not self.periodic

    def wrap_values(self, values: Any) -> Any:
        """Return `values`, an array or tensor, shifted by whole periods into the range if it is periodic."""
        return self.low + (values - self.low) % self.length if self.periodic else values


@dataclass(frozen=True)
class Field:
    """A function of `coordinates` to solve for: a state, unless it is a `control` or `is_unknown`."""

    name: str
    coordinates: tuple[str, ...]
    control: bool = False
    is_unknown: bool = False
    """Whether it is recovered from data. An `UnknownField` of its name then has its guess and bounds."""

    @property
    def is_state(self) -> bool:
        """Whether the equations determine it."""
        return not self.control and not self.is_unknown


@dataclass(frozen=True)
class UnknownField:
    """A function of `coordinates` to recover from data. `low` and `high` are not `Condition`s."""

    name: str
    coordinates: tuple[str, ...]
    guess: sympy.Expr
    """An expression in `coordinates`, within the bounds."""
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Region:
    """A part of the geometry: its interior, a section, a surface, an edge or a point, or a part of these.

    Without a `surface`, a fixed coordinate means the flat part of the boundary in that plane if there is one,
    and otherwise the section through the geometry.
    """

    fixed_coordinates: tuple[tuple[str, float], ...] = ()
    """Pairs of a coordinate's name and its value."""
    surface: str | None = None
    """The name of a shape, `DOMAIN_SHAPE` or `WHOLE_BOUNDARY`: the part of the boundary on that surface."""
    restrictions: tuple[sympy.Expr, ...] = ()
    """Expressions in the coordinates, each of which is at most 0 in the region."""
    is_interface: bool = False
    """Whether it is a surface inside the geometry. Its normal points out of the shape, or up a coordinate."""

    @property
    def at(self) -> dict[str, float]:
        """Coordinate name -> value, for the coordinates that this region fixes. Empty for the interior."""
        return dict(self.fixed_coordinates)

    @property
    def is_whole_section(self) -> bool:
        """Whether the fixed coordinates alone define it: it has no surface, restriction or interface."""
        return self.surface is None and not self.restrictions and not self.is_interface

    def __str__(self) -> str:
        parts = [self.surface] if self.surface else []
        parts += [f"{name} = {value:g}" for name, value in self.fixed_coordinates]
        parts += map(_format_restriction, self.restrictions)
        return " and ".join(parts)


def _format_restriction(restriction: sympy.Expr) -> str:
    """Return the inequality `restriction` <= 0 as text with its constant on the right, as in `x < 0.5`."""
    constant, variable_part = restriction.as_coeff_Add()
    if variable_part.could_extract_minus_sign():
        return f"{sympy.sstr(-variable_part, full_prec=False)} > {float(constant) + 0:g}"
    return f"{sympy.sstr(variable_part, full_prec=False)} < {float(-constant) + 0:g}"


INTERIOR = Region()
"""The whole geometry: no coordinate is fixed."""
BOUNDARY = Region(surface=WHOLE_BOUNDARY)
"""The whole boundary of the geometry in space."""


def get_normal_symbol(coordinate: str) -> sympy.Symbol:
    """Return the symbol for the component of a region's unit normal along the named `coordinate`.

    Its values come with the region's points, as the column of the symbol's name.
    """
    return sympy.Symbol(f"(normal_{coordinate})")


MEASURED = sympy.Symbol("(measured)")
"""The symbol for the measured value in a row of data."""
ROW_WEIGHT = "(weight)"
"""The column of `Rows` that multiplies each row's misfit: 1/sigma, or 1 where sigma is not stated."""

NoiseKind = Literal["stated", "pooled", "estimated"]


@dataclass(frozen=True, kw_only=True)
class Rows(Region):
    """The points at which a field was measured. An integral over them is a sum, weighted by `weights**2`."""

    columns: CoordinateArrays = dataclasses.field(compare=False, repr=False)
    """Every coordinate, `MEASURED` and `ROW_WEIGHT`, by name."""
    field: str
    noise: NoiseKind = "estimated"
    """Whether the noise level is stated, estimated together with the other columns', or estimated alone."""

    @property
    def measured_values(self) -> np.ndarray:
        """The measured value of the field at each data point, with the shape [point]."""
        return self.columns[MEASURED.name]

    @property
    def weights(self) -> np.ndarray:
        """The factor of each data point's misfit, [point]: 1/sigma, or 1 if sigma is not stated."""
        return self.columns[ROW_WEIGHT]

    def select_rows(self, indices: np.ndarray) -> "Rows":
        """Return a copy with only the data points at `indices`, which are integers or a mask."""
        return replace(self, columns={name: column[indices] for name, column in self.columns.items()})

    def __str__(self) -> str:
        return f"the data of {self.field}"


@dataclass(frozen=True)
class Unknown:
    """A constant to solve for. Each solver enforces `low` and `high`, which are not `Condition`s."""

    name: str
    guess: float
    low: float = -math.inf
    high: float = math.inf

    @property
    def symbol(self) -> sympy.Symbol:
        """The SymPy symbol that stands for this unknown constant in expressions."""
        return sympy.Symbol(self.name)

    def clip_guess(self) -> "Unknown":
        """Return a copy whose `guess` is clipped to the range from `low` to `high`."""
        return replace(self, guess=min(max(self.guess, self.low), self.high))


@dataclass(frozen=True)
class PointSource:
    """The term `strength` times the product of Dirac deltas at `location`, in a condition's residual."""

    location: Mapping[str, float] = dataclasses.field(hash=False)
    """Coordinate -> value, for each coordinate that has a delta."""
    strength: sympy.Expr


@dataclass(frozen=True)
class Condition:
    """`residual` is zero in `region`, or at most zero if it is an `inequality`.

    The residual holds classically: in it, jumps have the derivative 0, and deltas are dropped.
    """

    region: Region
    residual: sympy.Expr
    key: KeyPath
    """The key path of the statement in the user's input."""
    inequality: bool = False
    flux: sympy.Expr | None = None
    """The flux of a conservation law, whose residual is u_t + flux_x. None for other conditions."""
    fluxes: Mapping[str, sympy.Expr] | None = dataclasses.field(default=None, hash=False)
    """Coordinate -> F, where `residual` is the sum of the derivatives of each F, plus terms without them.

    It is given in a problem with an interface, or if F is nonlinear in a gradient, and None otherwise.
    """
    point_sources: tuple[PointSource, ...] = ()
    """The deltas that `residual` lacks. A lone delta in an equation is in a jump condition too."""


@dataclass(frozen=True)
class JumpCondition:
    """Across the interface `region`, `expression` jumps by `value`.

    The jump is the limit on the side that the normal points to, minus the limit on the other side. The
    continuity of the fields, and of the slope of a field of fourth order, is implied.
    """

    region: Region
    expression: sympy.Expr
    value: sympy.Expr
    key: KeyPath
    """The key path of the equation that it is derived from."""


IntegralKind = Literal["integral", "maximum", "minimum"]


@dataclass(frozen=True)
class Integral:
    """`symbol` stands for the integral of `integrand` over `coordinates` within `region`, or its extremum."""

    symbol: sympy.Symbol
    integrand: sympy.Expr
    """It may have the symbols of integrals that are listed before this one."""
    region: Region
    coordinates: tuple[str, ...]
    """None of them is fixed in `region`. On a surface they are all coordinates of space."""
    kind: IntegralKind = "integral"
    arguments: tuple[str, ...] = ()
    """The coordinates that it is a function of: those that are neither integrated nor fixed."""


@dataclass(frozen=True)
class Quantity:
    """A number to report: `expression`, in the symbols of `integrals` and in partials at a point `region`."""

    expression: sympy.Expr
    region: Region
    integrals: tuple[Integral, ...] = ()


@dataclass(frozen=True)
class Cost:
    """The integral of `integrand` over `region`, its value at a point, or its sum over `Rows`."""

    region: Region
    integrand: sympy.Expr


class PrescribedValue(NamedTuple):
    """The expression `value` that a condition prescribes for `field`."""

    field: str
    value: sympy.Expr


@lru_cache(maxsize=GEOMETRY_CACHE_SIZE)
def _build_geometry(
    axes: tuple[Coordinate, ...], shape: Shape | None, named_shapes: tuple[tuple[str, Shape], ...]
) -> Geometry:
    """Return the part of the box `axes` in `shape`, with `named_shapes`. Copies of a problem share it."""
    return Geometry(axes, shape, dict(named_shapes))


@dataclass(frozen=True, eq=False)
class Problem:
    """A parsed problem. Its expressions are in the coordinates, parameters, unknowns and `Partial`s."""

    coordinates: tuple[Coordinate, ...]
    fields: tuple[Field, ...]
    """The states, and then the controls or the unknown fields."""
    conditions: tuple[Condition, ...]
    costs: tuple[Cost, ...]
    exact: Mapping[str, sympy.Expr]
    """A formula for every field, or for none."""
    constants: Mapping[str, float]
    """Name -> value of each numeric constant."""
    definition: Mapping[str, Any]
    """The validated block as plain data: the form in which a problem is hashed and stored."""
    unknowns: tuple[Unknown, ...] = ()
    actual: Mapping[str, sympy.Expr] = dataclasses.field(default_factory=dict)
    """For each coordinate with a free range, the user's one in terms of it, unknowns and parameters.

    Conditions and costs are already transformed. With `time: [0, T]` and the guess 2, the time here runs
    from 0 to 2, `actual` is {t: T*t/2}, and the dynamics and the running cost have the factor T/2.
    """
    data_source: TableSource | None = None
    """What was read from the `data` file. None without one, and in a problem from a stored definition."""
    signal_source: TableSource | None = None
    """The same for the `signals` file."""
    jump_conditions: tuple[JumpCondition, ...] = ()
    integrals: tuple[Integral, ...] = ()
    """The integrals in conditions and costs. Each quantity has its own."""
    quantities: Mapping[str, Quantity] = dataclasses.field(default_factory=dict)
    shape: Shape | None = None
    """What `geometry` describes, or None for the whole bounding box."""
    shapes: Mapping[str, Shape] = dataclasses.field(default_factory=dict)
    """The named shapes."""
    parameters: tuple[Coordinate, ...] = ()
    """The constants whose whole ranges one solution covers. They are in neither `domain` nor `geometry`."""
    unknown_fields: tuple[UnknownField, ...] = ()
    has_missing_conditions: bool = False
    """Whether it has data, and too few conditions for a forward solve."""
    parameter_binder: Callable[["Problem", Mapping[str, float]], "Problem"] | None = None
    """Implements `fix_parameters`. The parser supplies it, since the model cannot import the parser."""

    def __repr__(self) -> str:
        return f"Problem({', '.join(self.names)} of {', '.join(self.inputs)})"

    @property
    def inputs(self) -> dict[str, Coordinate]:
        """Name -> `Coordinate` with its range, for the coordinates and then the parameters."""
        return {axis.name: axis for axis in (*self.coordinates, *self.parameters)}

    @property
    def central_design(self) -> dict[str, float]:
        """Parameter name -> the midpoint of its range."""
        return {parameter.name: parameter.midpoint for parameter in self.parameters}

    def fix_parameters(self, values: Mapping[str, float]) -> "Problem":
        """Return the problem in which the parameters in `values` (name -> number) are constants.

        It is parsed anew from `definition`, so changes made to this copy are lost. A parameter that `values`
        omits stays one. Raises InputError for another name.
        """
        assert self.parameter_binder, "Only a problem from the parser has a definition to parse anew."
        return self.parameter_binder(self, values)

    @property
    def domain(self) -> dict[str, Coordinate]:
        """Name -> `Coordinate` with its range, for each axis of the domain's bounding box."""
        return {coordinate.name: coordinate for coordinate in self.coordinates}

    @cached_property
    def geometry(self) -> Geometry:
        """The part of the bounding box on which the fields are defined. The time is its first axis."""
        axes = sorted(self.coordinates, key=lambda axis: axis.name != TIME)
        return _build_geometry(tuple(axes), self.shape, tuple(self.shapes.items()))

    @cached_property
    def is_tensor_product(self) -> bool:
        """Whether it is a local problem on a box, whose conditions and costs are on whole sections of it.

        It then has no surface, restriction, `inside`, jump condition, point source or integral, except in its
        quantities.
        """
        regions = [condition.region for condition in self.conditions] + [cost.region for cost in self.costs]
        expressions = [condition.residual for condition in self.conditions]
        expressions += [cost.integrand for cost in self.costs]
        return (
            self.geometry.is_box
            and not any(expression.has(Inside) for expression in expressions)
            and all(region.is_whole_section for region in regions)
            and not any(condition.point_sources for condition in self.conditions)
            and not self.jump_conditions
            and not self.integrals
        )

    @property
    def is_high_dimensional(self) -> bool:
        """Whether it has more than `MAX_GRID_COORDINATES` coordinates. Parameters do not count."""
        return len(self.coordinates) > MAX_GRID_COORDINATES

    @property
    def time(self) -> Coordinate | None:
        """The `Coordinate` named `t`, with its range, or None for a steady problem."""
        return self.domain.get(TIME)

    @property
    def space(self) -> list[Coordinate]:
        """The `Coordinate` objects, with their ranges, of all axes other than the time."""
        return [coordinate for coordinate in self.coordinates if coordinate.name != TIME]

    @property
    def names(self) -> list[str]:
        """The names of all functions to solve for: the states, then the controls or unknown fields."""
        return [field.name for field in self.fields]

    @property
    def states(self) -> list[str]:
        """The names of the fields that are neither controls nor unknown fields."""
        return [field.name for field in self.fields if field.is_state]

    @property
    def controls(self) -> list[str]:
        """The names of the controls."""
        return [field.name for field in self.fields if field.control]

    @property
    def dependence(self) -> dict[str, tuple[str, ...]]:
        """Field name -> the coordinates that the field depends on."""
        return {field.name: field.coordinates for field in self.fields}

    @property
    def guesses(self) -> dict[str, float]:
        """Name -> initial guess, for each unknown constant to solve for."""
        return {unknown.name: unknown.guess for unknown in self.unknowns}

    @property
    def data(self) -> list[Rows]:
        """The measurements: a `Rows` object, with points, values and weights, per measured field."""
        return [cost.region for cost in self.costs if isinstance(cost.region, Rows)]

    @property
    def is_data_fit(self) -> bool:
        """Whether only constants are sought, with complete conditions and data misfits as the only costs."""
        has_only_misfits = bool(self.data) and len(self.costs) == len(self.data)
        return has_only_misfits and not self.controls and not self.is_reconstruction

    @property
    def is_reconstruction(self) -> bool:
        """Whether the data must determine an unknown field, or replace missing conditions."""
        return bool(self.unknown_fields) or self.has_missing_conditions

    @property
    def has_estimated_weights(self) -> bool:
        """Whether it is a pure data fit of several fields, with a noise level estimated per field.

        The fields' relative weights then depend on their misfits.
        """
        return (
            self.is_data_fit and len(self.data) > 1 and any(rows.noise == "estimated" for rows in self.data)
        )

    @property
    def equations(self) -> list[Condition]:
        """The `Condition` objects of the equalities that hold at each point of the whole domain."""
        return [condition for condition in self._list_pointwise_equalities() if condition.region == INTERIOR]

    @property
    def side_conditions(self) -> list[Condition]:
        """The `Condition` objects of the initial, terminal, boundary and point equalities."""
        return [condition for condition in self._list_pointwise_equalities() if condition.region != INTERIOR]

    @property
    def integral_conditions(self) -> list[Condition]:
        """The `Condition` objects in which fields occur only under integrals, such as a normalization."""
        return [condition for condition in self.conditions if self._is_integral_condition(condition)]

    def _is_integral_condition(self, condition: Condition) -> bool:
        """Return True if the residual of `condition` has an integral, and no field outside of integrals."""
        return bool(self.find_integrals(condition.residual)) and not self.find_partials(condition.residual)

    def _list_pointwise_equalities(self) -> list[Condition]:
        """Return the conditions that are neither inequalities nor conditions on integrals alone."""
        return [
            condition
            for condition in self.conditions
            if not condition.inequality and not self._is_integral_condition(condition)
        ]

    @property
    def is_general_form(self) -> bool:
        """Whether the problem was written in the general form (`kind: pde`), which has separate defaults."""
        return bool(self.definition["kind"] == "pde")

    @property
    def bounded(self) -> bool:
        """Whether any condition is an inequality."""
        return any(condition.inequality for condition in self.conditions)

    @property
    def is_conservation_law(self) -> bool:
        """Whether the only field is a density, whose integral changes only by the flux through the ends."""
        return any(condition.flux is not None for condition in self.conditions)

    def replace_horizon(self, start: float, end: float) -> "Problem":
        """Return a copy whose time runs from `start` to `end`. Conditions keep their original times."""
        axes = (
            replace(axis, low=start, high=end) if axis.name == TIME else axis for axis in self.coordinates
        )
        return replace(self, coordinates=tuple(axes))

    def replace_guesses(self, guesses: Mapping[str, float]) -> "Problem":
        """Return a copy with `guesses` (name -> value) as the initial guesses of all unknown constants.

        No coordinate's range may depend on those constants.
        """
        unknowns = tuple(replace(unknown, guess=guesses[unknown.name]) for unknown in self.unknowns)
        return replace(self, unknowns=unknowns)

    def replace_row_weights(self, weights: Mapping[str, np.ndarray]) -> "Problem":
        """Return a copy whose data misfits have the factors `weights`: field name -> 1/sigma, [point].

        The noise levels then count as stated, and are not estimated.
        """
        costs = []
        for cost in self.costs:
            rows = cost.region
            if isinstance(rows, Rows):
                columns = {**rows.columns, ROW_WEIGHT: weights[rows.field]}
                cost = replace(cost, region=replace(rows, columns=columns, noise="stated"))
            costs.append(cost)
        return replace(self, costs=tuple(costs))

    def compute_volume(self, region: Region) -> float:
        """Return the measure of `region`: the factor that turns a mean over it into an integral.

        It is 1 for a single point, and the sum of the squared weights for measured data.
        """
        if isinstance(region, Rows):
            return float(region.weights @ region.weights)
        return self.geometry.measure_region(region)

    def find_partials(self, *expressions: sympy.Expr) -> list[Partial]:
        """Return a sorted list with a `Partial` per field or derivative of a field in `expressions`."""
        return collect_field_partials(expressions, self.dependence)

    def find_integrals(self, *expressions: sympy.Expr) -> list[Integral]:
        """Return the problem's `Integral` objects whose symbols occur in any of `expressions`."""
        return [
            integral
            for integral in self.integrals
            if any(expression.has(integral.symbol) for expression in expressions)
        ]

    def list_with_integrands(self, *expressions: sympy.Expr) -> list[sympy.Expr]:
        """Return `expressions`, followed by the integrands of their integrals, nested ones included."""
        integrands = [integral.integrand for integral in self.find_integrals(*expressions)]
        return [*expressions, *(self.list_with_integrands(*integrands) if integrands else ())]

    def find_prescribed_value(self, residual: sympy.Expr) -> PrescribedValue | None:
        """Solve `residual` = 0 for its only field, and return that field's name and its expression.

        Return None unless `residual` is affine in that field and has no derivative, other field or integral.
        """
        partials = self.find_partials(residual)
        if len(partials) != 1 or partials[0].by or self.find_integrals(residual):
            return None
        (partial,) = partials
        coefficient = residual.diff(partial.symbol)
        if self.find_partials(coefficient):
            return None
        value = (-residual / coefficient).xreplace({partial.symbol: sympy.S.Zero})
        return PrescribedValue(partial.field, value)

    def evaluate(self, expressions: list[sympy.Expr], points: Mapping[str, ArrayLike]) -> np.ndarray:
        """Return `expressions` at `points` (symbol name -> values), with the shape [..., expression].

        An unknown constant that is not in `points` takes its initial guess, and a parameter its midpoint.
        """
        values = {**self.guesses, **self.central_design, **points}
        return compile_vectorized(expressions, list(values))(*values.values())

    def to_actual(self, points: CoordinateArrays, unknowns: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Return `points` (coordinate -> values) mapped from solver coordinates to the user's.

        Solvers use a fixed range in place of one that depends on unknown constants, such as a free final
        time. `unknowns` has those constants' values by name, and either argument may have parameters' values.
        Other coordinates are unchanged.
        """
        converted = {**points}
        design = {name: points[name] for name in self.central_design if name in points}
        for name in points:
            if name in self.actual:
                values: dict[str, ArrayLike] = {**unknowns, **design, name: points[name]}
                converted[name] = self.evaluate([self.actual[name]], values)[..., 0]
        return converted

    def from_actual(self, points: CoordinateArrays, unknowns: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Return `points` (coordinate -> values) mapped from the user's coordinates to the solver's.

        Solvers use a fixed range in place of one that depends on unknown constants, such as a free final
        time. `unknowns` has those constants' values by name, and either argument may have parameters' values.
        Other coordinates are unchanged.
        """
        converted = {**points}
        design = {name: points[name] for name in self.central_design if name in points}
        for name in points:
            if name in self.actual:
                axis = self.domain[name]
                low = self.to_actual({**design, name: np.array(axis.low)}, unknowns)[name]
                high = self.to_actual({**design, name: np.array(axis.high)}, unknowns)[name]
                converted[name] = axis.low + axis.length * (points[name] - low) / (high - low)
        return converted


class Solution(Protocol):
    """The result of any solver: a map from named coordinates to named fields."""

    def at(self, points: CoordinateArrays, /) -> dict[str, np.ndarray]:
        """Return field name -> values at `points`, which maps coordinates to arrays that broadcast."""
        ...
