"""The names that a problem's statements may use."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import sympy

from pinn_priors.errors import InputError, format_suggestion
from pinn_priors.problems.geometry.interface import DOMAIN_SHAPE, WHOLE_BOUNDARY
from pinn_priors.problems.model import TIME, Coordinate, Problem
from pinn_priors.problems.parsing.expression_parser import convert_number
from pinn_priors.problems.partials import Partial

CARTESIAN_NAMES = frozenset("xyz")
"""Coordinates with these names are the components of a vector in alphabetical order."""


def list_space_coordinates(coordinates: Iterable[str]) -> list[str]:
    """Return the names in `coordinates` other than the time, in the order of a vector's components.

    That is their given order, or alphabetical order if they are all among x, y and z.
    """
    names = [name for name in coordinates if name != TIME]
    return sorted(names) if CARTESIAN_NAMES.issuperset(names) else names


def split_coordinate_names(text: str, coordinates: Collection[str]) -> list[str] | None:
    """Return the names among `coordinates` that `text` joins, as in x1x10, or None if it is no such text.

    Where several splits exist, the one that starts with the longest name is returned.
    """
    splits: dict[int, list[str]] = {len(text): []}
    for start in reversed(range(len(text))):
        names = [name for name in coordinates if text.startswith(name, start) and start + len(name) in splits]
        if names:
            longest_name = max(names, key=len)
            splits[start] = [longest_name, *splits[start + len(longest_name)]]
    return splits.get(0)


def get_shape_key(name: str) -> str:
    """Return the key in `Geometry.shapes` of the user's shape `name`, which never equals a built-in one."""
    return f"shapes.{name}" if name in (DOMAIN_SHAPE, WHOLE_BOUNDARY) else name


@dataclass(frozen=True)
class Scope:
    """The names that a statement may use, and their meanings."""

    frame: Problem
    """The problem's coordinates, fields, constants and shapes, without any statement."""
    names: Mapping[str, sympy.Expr]
    free_ranges: Mapping[str, tuple[sympy.Expr, sympy.Expr]]
    """The ends of each range that depends on unknowns or parameters. In `domain` they are numbers."""

    @property
    def domain(self) -> dict[str, Coordinate]:
        """Name -> `Coordinate` with its range."""
        return self.frame.domain

    @property
    def fields(self) -> dict[str, tuple[str, ...]]:
        """Field name -> the coordinates that the field depends on."""
        return self.frame.dependence

    @property
    def space(self) -> list[str]:
        """The names of the coordinates of space, in the order of a vector's components."""
        return list_space_coordinates(self.domain)

    def resolve_derivative(self, name: str, operands: Collection[str] = ()) -> Partial | None:
        """Return the `Partial` derivative that a `name` such as `u_xt` denotes, or None if it is none.

        It is a derivative of a field, or of one of the further names `operands`.
        """
        operand, _, suffix = name.rpartition("_")
        if operand not in self.fields and operand not in operands:
            return None
        coordinates = split_coordinate_names(suffix, self.domain)
        return Partial(operand).differentiate_by(*coordinates) if coordinates else None

    def resolve_shape_key(self, name: str, built_in_names: Collection[str]) -> str:
        """Return the key of the shape `name`: a shape of the user, or else one of `built_in_names`.

        Raises InputError if it is neither.
        """
        user_names = self.frame.definition.get("shapes", ())
        if name in user_names:
            return get_shape_key(name)
        if name in built_in_names:
            return name
        suggestion = format_suggestion(name, [*user_names, *built_in_names])
        raise InputError(f"names {name}, which is not defined under `shapes`. {suggestion}")

    def substitute_constants(self, expression: sympy.Expr) -> sympy.Expr:
        """Return `expression` with a number in place of each symbol of a known constant."""
        constants = self.frame.constants
        return expression.xreplace(
            {
                symbol: convert_number(constants[symbol.name])
                for symbol in expression.free_symbols
                if symbol.name in constants
            }
        )

    def reject_parameters(self, expression: sympy.Expr, subject: str) -> None:
        """Raise InputError if `expression`, which `subject` describes, depends on a parameter."""
        for parameter in self.frame.parameters:
            if expression.has(sympy.Symbol(parameter.name)):
                raise InputError(
                    f"has the parameter {parameter.name} in {subject}, which is unsupported. "
                    f"Move {parameter.name} to `constants`, or write a smooth function with tanh or exp."
                )

    def list_coordinates(self, expression: sympy.Expr) -> list[str]:
        """Return the names of the coordinates whose symbols occur in `expression`, in the domain's order."""
        symbols = expression.free_symbols
        return [name for name in self.domain if sympy.Symbol(name) in symbols]
