"""The grammar of a location: the text after `at`."""

import re

import sympy

from pinn_priors.errors import InputError, format_suggestion
from pinn_priors.problems.geometry.interface import DOMAIN_SHAPE, WHOLE_BOUNDARY
from pinn_priors.problems.model import Coordinate, Region
from pinn_priors.problems.parsing.distributions import Delta
from pinn_priors.problems.parsing.expression_parser import NAME
from pinn_priors.problems.parsing.locations import (
    END_SNAP_FRACTION,
    EVERYWHERE,
    Location,
    Restriction,
    fix_coordinates,
    resolve_location,
)
from pinn_priors.problems.parsing.name_usage import CLAUSE_ENDS, find_location_start
from pinn_priors.problems.parsing.operator_parser import INEQUALITY_SIDE, OperatorParser

MAX_PART_COUNT = 50
"""The maximum number of locations that `or` may join. Each becomes a condition of its own."""
_SURFACE_HINT = (
    "A curved or slanted location is unsupported as an equation: define a shape, and write at NAME."
)
"""The end of the error message for an equality that does not fix a coordinate at a constant."""
_SIDE_NAMES = ("left", "right", "top", "bottom", "front", "back", "inlet", "outlet", "wall", "walls")
"""Names that a user may expect to denote faces of the domain."""


class LocationParser(OperatorParser):
    """A parser of the location at the end of a statement."""

    def parse_locations(self) -> tuple[Location, ...]:
        """Skip the text before `at`, and return the parts of the location after it, or else `EVERYWHERE`."""
        statement_tokens = self.tokens[:0:-1]
        self.tokens = self.tokens[: len(self.tokens) - find_location_start(statement_tokens)]
        if not self.accept_token("at"):
            return EVERYWHERE
        locations = self._parse_alternative()
        while self.accept_token("or"):
            locations += self._parse_alternative()
            if len(locations) > MAX_PART_COUNT:
                raise InputError(
                    f"has a location of over {MAX_PART_COUNT} parts. Join shapes under `shapes`, as in a + b."
                )
        if self.tokens[-1] in (",", "+", "-", "&", "at", "for", "if", "when", "where", "except"):
            raise InputError(
                f"has '{self.tokens[-1]}' in the location of {self.quoted_text}. "
                "Narrow a location with `and`, join two with `or`, and write decimals with a point."
            )
        self.expect_token("")
        return tuple(dict.fromkeys(locations))

    def _parse_alternative(self) -> list[Location]:
        """Consume clauses joined by `and`, and return the parts of the location where all of them hold."""
        surfaces = []
        fixed_values: dict[str, float] = {}
        restrictions = []
        while True:
            name = self.tokens[-1]
            if not name:
                raise InputError(
                    f"is {self.quoted_text}, whose region is incomplete. Write one like at x = 0."
                )
            if re.fullmatch(NAME, name) and self.tokens[-2] == "=":
                coordinate = self._parse_fixed_coordinate()
                if name in fixed_values:
                    raise InputError(f"fixes {name} twice in {self.quoted_text}. Join two faces with `or`.")
                fixed_values[name] = self._parse_coordinate_value(coordinate)
            elif self._is_surface_next():
                surfaces.append(self._parse_surface())
            else:
                restrictions += self._parse_restrictions()
            if not self.accept_token("and"):
                break
        if len(surfaces) > 1:
            raise InputError(f"joins the surfaces {' and '.join(surfaces[:2])}. For both, write `or`.")
        frame = self.scope.frame
        region = fix_coordinates(frame, Region(surface=surfaces[0] if surfaces else None), fixed_values)
        return resolve_location(frame, region, restrictions)

    def _is_surface_next(self) -> bool:
        """Return True if the next token is a name that stands alone, or names a shape and no value."""
        name = self.tokens[-1]
        shape_names = [*self.scope.frame.definition.get("shapes", ()), DOMAIN_SHAPE, WHOLE_BOUNDARY]
        if name in shape_names and name not in self.names:
            return True
        return bool(re.fullmatch(NAME, name)) and self.tokens[-2] in CLAUSE_ENDS

    def _parse_surface(self) -> str:
        """Consume the name of a shape, `domain` or `boundary`, and return it as a region's `surface`."""
        name = self.tokens.pop()
        is_shape = name in self.scope.frame.definition.get("shapes", ())
        if name in self.scope.domain and not is_shape:
            raise InputError(
                f"is {self.quoted_text}, whose region gives {name} no value. Write at {name} = 0."
            )
        if name in _SIDE_NAMES and not is_shape:
            raise InputError(
                f"names {name}, which is not defined under `shapes`. Write a face as in at x = 0."
            )
        return self.scope.resolve_shape_key(name, [WHOLE_BOUNDARY, DOMAIN_SHAPE])

    def _parse_restrictions(self) -> list[Restriction]:
        """Consume a chain of inequalities, or inside(NAME), and return its restrictions."""
        is_indicator = self.tokens[-2:] == ["(", "inside"]
        left = self.parse_scalar(INEQUALITY_SIDE)
        inequalities = self.parse_inequalities(left)
        if not inequalities and is_indicator:
            inequalities = [Restriction(sympy.S.Half - left, is_strict=False)]
        if not inequalities:
            raise InputError(f"is {self.quoted_text}, whose region fixes no coordinate. {_SURFACE_HINT}")
        restrictions = []
        for inequality in inequalities:
            expression = self.scope.substitute_constants(inequality.expression)
            self.scope.reject_parameters(expression, "its location")
            coordinates = self.scope.list_coordinates(expression)
            has_other_symbol = len(expression.free_symbols) > len(coordinates) or expression.has(Delta)
            if has_other_symbol or set(coordinates) & set(self.scope.free_ranges):
                raise InputError(
                    f"is {self.quoted_text}, whose location depends on the solution, which is unsupported. "
                    "Use only constants, and coordinates with fixed ranges, in its inequalities."
                )
            restrictions.append(inequality._replace(expression=expression))
        return restrictions

    def _parse_fixed_coordinate(self) -> Coordinate:
        """Consume `NAME =`, and return the coordinate of that name."""
        name = self.tokens.pop()
        self.expect_token("=")
        if name in self.context.definitions:
            raise InputError(f"fixes the definition {name}. {_SURFACE_HINT}")
        if name in self.scope.frame.central_design:
            raise InputError(
                f"fixes the parameter {name}, but it must hold for all values. Remove that clause."
            )
        if name not in self.scope.domain:
            suggestion = format_suggestion(name, self.scope.domain)
            raise InputError(f"fixes {name}, which is not a coordinate. {suggestion}")
        return self.scope.domain[name]

    def _parse_coordinate_value(self, coordinate: Coordinate) -> float:
        """Consume a constant expression, and return it as a float within the range of `coordinate`.

        A value very near an end becomes that end. If the range depends on unknown constants, the value must
        be a fixed fraction of it, and is mapped to the range at their initial guesses.
        """
        expression = self.scope.substitute_constants(self.parse_scalar(f"the value of {coordinate.name}"))
        if coordinate.name in self.scope.free_ranges:
            start, end = self.scope.free_ranges[coordinate.name]
            fraction = sympy.cancel(sympy.nsimplify((expression - start) / (end - start), rational=True))
            if not fraction.is_number:
                raise InputError(
                    f"fixes {coordinate.name} at {expression}, which moves within its free range. "
                    "Use an end of the range, or a fixed fraction of it, as in at t = T/2."
                )
            expression = coordinate.low + fraction * coordinate.length
        self.scope.reject_parameters(expression, "its location")
        if expression.free_symbols:
            raise InputError(f"fixes {coordinate.name} to no constant in {self.quoted_text}. {_SURFACE_HINT}")
        value = float(self.scope.frame.evaluate([expression], {})[0])
        for end_value in (coordinate.low, coordinate.high):
            if abs(value - end_value) <= END_SNAP_FRACTION * coordinate.length:
                return end_value
        if not coordinate.low <= value <= coordinate.high:
            raise InputError(
                f"is at {coordinate.name} = {value:.10g}, outside the domain. "
                f"Use a value from {coordinate.low:.10g} to {coordinate.high:.10g}, or widen the domain."
            )
        return value
