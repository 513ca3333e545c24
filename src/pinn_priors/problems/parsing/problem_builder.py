"""The steps of translation that all forms have in common: names, ranges, unknowns, bounds and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from pinn_priors.errors import MAX_LISTED_CHOICES, InputError, InvalidValueError, KeyPath, prefix_error_path
from pinn_priors.problems.data.signals import build_signal
from pinn_priors.problems.data.tables import format_sigma_name, unpack_columns
from pinn_priors.problems.model import (
    INTERIOR,
    MEASURED,
    ROW_WEIGHT,
    TIME,
    Condition,
    Coordinate,
    Cost,
    Field,
    JumpCondition,
    Problem,
    Quantity,
    Rows,
    Unknown,
    UnknownField,
)
from pinn_priors.problems.parsing.expression_parser import convert_number, parse_expression
from pinn_priors.problems.parsing.free_ranges import RangeMap
from pinn_priors.problems.parsing.locations import EVERYWHERE
from pinn_priors.problems.parsing.quoting import quote_value
from pinn_priors.problems.parsing.scope import Scope
from pinn_priors.problems.parsing.shape_builder import BuiltShapes, ShapeBuilder
from pinn_priors.problems.parsing.statement_reader import StatementReader
from pinn_priors.problems.parsing.statements import read_scalar

Definition = Mapping[str, Any]
"""A problem's validated block, as plain data."""

MISSING_CONDITIONS_KEY = "has_missing_conditions"
"""The entry of a definition, present only if true, which records that its data replace conditions."""
MIN_RANGE_LENGTH = 1e-60
"""Over a shorter range of a coordinate, a fourth derivative overflows."""
MAX_RANGE_LENGTH = 1e60
"""Over a longer range of a coordinate, a fourth derivative underflows."""
MIN_FREE_RANGE_FRACTION = 1e-6
"""A free range stays longer than this fraction of its guess, so that its ends cannot cross."""


class ProblemBuilder:
    """Accumulates the parts of a `Problem` from `definition`. Constants stay symbols if `symbolic`.

    The parts are in the user's coordinates until `build_problem` maps them to fixed ranges.
    """

    def __init__(self, definition: Definition, symbolic: bool) -> None:
        """Start an empty problem with the constants of `definition`, a problem file's validated content.

        If `symbolic`, known constants stay symbols in expressions instead of becoming numbers.
        """
        self.definition = definition
        self.numeric_constants = {
            name: convert_number(value) for name, value in definition["constants"].items()
        }
        """Name -> its value in ranges and bounds: a number, or an expression in unknowns and parameters."""
        self.constants = {
            name: sympy.Symbol(name) if symbolic else value for name, value in self.numeric_constants.items()
        }
        """Name -> its value in all other expressions."""
        self.unknowns = {name: Unknown(name, guess) for name, guess in definition.get("unknowns", {}).items()}
        self.parameters = {
            name: Coordinate(name, *limits) for name, limits in definition.get("parameters", {}).items()
        }
        for namespace in (self.numeric_constants, self.constants):
            namespace |= {name: sympy.Symbol(name) for name in (*self.unknowns, *self.parameters)}
            for name, text in definition.get("derived", ()):
                namespace[name] = parse_expression(text, namespace)
        self.signals: dict[str, sympy.Expr] = {}
        self.coordinates: list[Coordinate] = []
        self.free_ranges: dict[str, tuple[sympy.Expr, sympy.Expr]] = {}
        """Coordinate -> the ends of its range, if they depend on unknowns or parameters."""
        self.fields: list[Field] = []
        self.unknown_fields: list[UnknownField] = []
        self.conditions: list[Condition] = []
        self.costs: list[Cost] = []
        self.exact: dict[str, sympy.Expr] = {}
        self.rates: dict[str, sympy.Expr] = {}
        """State -> its right-hand side, in the kind `ode`."""
        self.shapes = BuiltShapes(None, {})
        self.jump_conditions: list[JumpCondition] = []
        self.quantities: dict[str, Quantity] = {}

    @property
    def scope(self) -> Scope:
        """A `Scope` for the parser, with the coordinates, fields, constants and signals defined so far."""
        frame = Problem(
            coordinates=tuple(self.coordinates),
            fields=tuple(self.fields),
            conditions=(),
            costs=(),
            exact={},
            constants=self.definition["constants"],
            definition=self.definition,
            unknowns=tuple(self.unknowns.values()),
            shape=self.shapes.root,
            shapes=self.shapes.shapes,
            parameters=tuple(self.parameters.values()),
        )
        variables = {name: sympy.Symbol(name) for name in (*frame.domain, *frame.names)}
        return Scope(frame, self.constants | self.signals | variables, self.free_ranges)

    @cached_property
    def reader(self) -> StatementReader:
        """The parser of statements. Add all coordinates, shapes, fields and signals before using it."""
        return StatementReader(self.scope)

    def read_entry(self, key: KeyPath, variables: Sequence[str] = ()) -> sympy.Expr:
        """Return the text at the path `key` of the problem's definition, with definitions and operators.

        Raises InputError if it varies with a coordinate or a field that is not in `variables`, or has a
        derivative of a field, an integral or a location.
        """
        reader = self.reader
        frame = reader.scope.frame
        with prefix_error_path(*key):
            statement = read_scalar(reader, self._get_entry(key), "this entry")
            expression = EVERYWHERE[0].substitute_normal(statement.value, frame)
            if reader.table.find_integrals(expression) or statement.calculus.locations != EVERYWHERE:
                raise InputError("has an integral or a location, which is unsupported here. Remove it.")
            for name in (
                *reader.scope.list_coordinates(expression),
                *map(str, frame.find_partials(expression)),
            ):
                if name not in variables:
                    choices = ", ".join(["constants", *variables[:MAX_LISTED_CHOICES]])
                    raise InputError(f"depends on {name}, which it must not. Use only {choices}.")
        return expression

    def add_shapes(self) -> None:
        """Build the definition's `shapes` and `geometry`. Raises InputError if that is empty."""
        if "shapes" not in self.definition and "geometry" not in self.definition:
            return
        free_names = [name for name in self.free_ranges if name != TIME]
        if free_names:
            raise InvalidValueError(
                ("domain", free_names[0]),
                "depends on an unknown or a parameter, which shapes do not support. Use constants.",
            )
        self.shapes = ShapeBuilder(self.scope.domain, self.numeric_constants).build_shapes(self.definition)
        with prefix_error_path("geometry"):
            if not self.scope.frame.geometry.measure() > 0:
                raise InputError(
                    f"is {quote_value(self.definition['geometry'])}, which is empty within `domain`. "
                    "Check the shapes' positions, sizes and units, and the order of each difference."
                )

    def parse_entry(self, key: KeyPath, variables: Sequence[str] = ()) -> sympy.Expr:
        """Return the text at the path `key` of the problem's definition as a SymPy expression.

        It may use the constants and the names in `variables`. Unless `variables` is empty, it may also use
        the tabulated functions (signals).
        """
        names = dict(self.constants)
        if variables:
            names |= self.signals
            names |= {name: sympy.Symbol(name) for name in variables}
        with prefix_error_path(*key):
            return parse_expression(self._get_entry(key), names)

    def add_coordinate(self, name: str, key: KeyPath, periodic: bool = False) -> Coordinate:
        """Add and return the coordinate `name`, which is optionally `periodic`.

        Its range is at the path `key` of the problem's definition. A range that depends on unknown constants
        is evaluated at their initial guesses, and one that depends on parameters at their midpoints.
        """
        start, end = self.parse_limits(key)
        low, high = map(float, self.scope.frame.evaluate([start, end], {}))
        if high <= low:
            raise InvalidValueError(
                key, f"is empty: it runs from {low:g} to {high:g}. Put the smaller value first."
            )
        if not MIN_RANGE_LENGTH <= high - low <= MAX_RANGE_LENGTH:
            limits = f"outside the limits of {MIN_RANGE_LENGTH:g} to {MAX_RANGE_LENGTH:g}"
            raise InvalidValueError(key, f"has the length {high - low:g}, {limits}. Rescale the coordinate.")
        coordinate = Coordinate(name, low, high, periodic)
        self.coordinates.append(coordinate)
        if start.free_symbols or end.free_symbols:
            self.free_ranges[name] = (start, end)
            if self.parameters:
                self._check_range_at_corners(end - start, key)
            if any(symbol.name in self.unknowns for symbol in (end - start).free_symbols):
                self._add_inequality(MIN_FREE_RANGE_FRACTION * (high - low) - (end - start), key)
        return coordinate

    def evaluate_at_corners(self, expression: sympy.Expr) -> np.ndarray:
        """Return `expression` at each corner of the box of the parameters that it has, as [corner]."""
        axes = [axis for name, axis in self.parameters.items() if expression.has(sympy.Symbol(name))]
        corners = np.meshgrid(*([axis.low, axis.high] for axis in axes), sparse=True)
        points = {axis.name: values for axis, values in zip(axes, corners, strict=True)}
        return self.scope.frame.evaluate([expression], points).ravel()

    def _check_range_at_corners(self, length: sympy.Expr, key: KeyPath) -> None:
        """Raise InputError if `length`, that of the range at the path `key`, is not positive in a design."""
        min_length = self.evaluate_at_corners(length).min()
        if not min_length > 0:
            raise InvalidValueError(
                key, f"has the length {min_length:g} for some values of the parameters. Narrow their ranges."
            )

    def declare_unknown_fields(self) -> None:
        """Add a `Field` for each entry of the definition's `unknown_fields`, so that texts can name it."""
        for name, block in self.definition.get("unknown_fields", {}).items():
            self.fields.append(Field(name, tuple(block["coordinates"]), is_unknown=True))

    def add_bounds(self) -> None:
        """Add the [low, high] pairs under `bounds` in the problem's definition as inequality conditions.

        A numeric bound on an unknown constant narrows that constant's range instead. The bounds of an unknown
        field belong to its `UnknownField`.
        """
        for name, texts in self.definition["bounds"].items():
            key = ("bounds", name)
            symbol = sympy.Symbol(name)
            low, high = self.parse_limits(key)
            if low.is_number and high.is_number and not low < high:
                raise InvalidValueError(
                    key,
                    f"is empty: it runs from {float(low):g} to {float(high):g}. "
                    "Put the smaller value first, or null for no bound.",
                )
            if name in self.definition.get("unknown_fields", ()):
                continue
            for text, numeric_bound, sign in zip(texts, (low, high), (-1, 1), strict=True):
                if text is None:
                    continue
                bound = numeric_bound if name in self.unknowns else parse_expression(text, self.constants)
                residual = sign * (symbol - bound)
                if not residual.has(symbol):
                    raise InvalidValueError(
                        key, f"has the bound '{text}', in which {name} cancels. Use a number or another name."
                    )
                self._add_inequality(residual, key)

    def add_signals(self) -> None:
        """Store in `signals` a symbolic linear interpolant per column of the definition's `signals` table.

        The first column is their coordinate. Without that table, do nothing.
        """
        if "signals" not in self.definition:
            return
        (coordinate, knots), *value_columns = unpack_columns(self.definition["signals"]).items()
        for name, values in value_columns:
            has_value = np.isfinite(values)
            self.signals[name] = build_signal(knots[has_value], values[has_value], sympy.Symbol(coordinate))

    def add_data(self) -> None:
        """Add a least-squares cost for each field that has a column in the table under `data`."""
        if "data" not in self.definition:
            return
        table = unpack_columns(self.definition["data"])
        for field in self.fields:
            if field.name in table:
                rows = self._build_rows(table, field.name)
                self.costs.append(Cost(rows, (sympy.Symbol(field.name) - MEASURED) ** 2))

    def build_problem(self) -> Problem:
        """Return the `Problem` with the parts added so far, with each free range mapped to a fixed one."""
        expressions = [condition.residual for condition in self.conditions]
        expressions += [cost.integrand for cost in self.costs]
        expressions += [
            source.strength for condition in self.conditions for source in condition.point_sources
        ]
        problem = replace(
            self.scope.frame,
            conditions=tuple(self.conditions),
            costs=tuple(self.costs),
            exact=self.exact,
            unknowns=tuple(unknown.clip_guess() for unknown in self.unknowns.values()),
            jump_conditions=tuple(self.jump_conditions),
            integrals=self.reader.table.collect_integrals(expressions),
            quantities=self.quantities,
            unknown_fields=tuple(self.unknown_fields),
            has_missing_conditions="data" in self.definition and MISSING_CONDITIONS_KEY in self.definition,
        )
        return RangeMap(self.scope).transform_problem(problem)

    def _get_entry(self, key: KeyPath) -> Any:
        """Return the value in the problem's definition at `key`, a path of keys and list indices."""
        value: Any = self.definition
        for component in key:
            value = value[component]
        return value

    def parse_limits(self, key: KeyPath) -> list[sympy.Expr]:
        """Return the pair [low, high] at the path `key` of the problem's definition as SymPy expressions.

        They may contain unknown constants and parameters. An end that is None becomes infinite.
        """
        with prefix_error_path(*key):
            return [
                default if text is None else parse_expression(text, self.numeric_constants)
                for text, default in zip(self._get_entry(key), (-sympy.oo, sympy.oo), strict=True)
            ]

    def _add_inequality(self, residual: sympy.Expr, key: KeyPath) -> None:
        """Add the condition `residual` <= 0, which comes from the path `key` of the user's input.

        If `residual` is affine in one unknown constant and has no other symbol, narrow that constant's range
        instead.
        """
        symbol, *other_symbols = residual.free_symbols
        coefficient = residual.diff(symbol)
        if other_symbols or symbol.name not in self.unknowns or not (coefficient.is_number and coefficient):
            self.conditions.append(Condition(INTERIOR, residual, key, inequality=True))
            return
        unknown = self.unknowns[symbol.name]
        bound = float(-residual.subs(symbol, 0) / coefficient)
        if coefficient > 0:
            unknown = replace(unknown, high=min(unknown.high, bound))
        else:
            unknown = replace(unknown, low=max(unknown.low, bound))
        if not unknown.low < unknown.high:
            raise InvalidValueError(
                key,
                f"restricts {unknown.name} to the empty range from {unknown.low:g} to {unknown.high:g}. "
                "Widen its bounds.",
            )
        self.unknowns[unknown.name] = unknown

    def _build_rows(self, table: Mapping[str, np.ndarray], field_name: str) -> Rows:
        """Return the measurements of `field_name` in `table` (column name -> values) as `Rows`.

        They have the coordinates, the values and the weights: 1/sigma, or 1 if `table` has no sigma. Rows
        without a value are dropped.
        """
        has_value = np.isfinite(table[field_name])
        columns = {axis.name: table[axis.name][has_value] for axis in self.coordinates}
        columns[MEASURED.name] = table[field_name][has_value]
        sigma = table.get(format_sigma_name(field_name))
        if sigma is not None:
            columns[ROW_WEIGHT] = 1 / sigma[has_value]
            return Rows(field=field_name, columns=columns, noise="stated")
        columns[ROW_WEIGHT] = np.ones(has_value.sum())
        return Rows(
            field=field_name, columns=columns, noise=self.definition["data"].get("sigma", "estimated")
        )
