"""Build the shapes of a problem from their stored forms."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy

from pinn_priors.errors import InputError, InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.problems.geometry.interface import DOMAIN_SHAPE, build_domain_shape
from pinn_priors.problems.geometry.polygons import clean_vertices, find_self_intersection
from pinn_priors.problems.geometry.shapes import (
    MAX_NESTING_DEPTH,
    MAX_PRIMITIVE_COUNT,
    MAX_VERTEX_COUNT,
    BoxShape,
    Ellipsoid,
    Polygon,
    Shape,
)
from pinn_priors.problems.model import Coordinate
from pinn_priors.problems.parsing.expression_parser import NAME, parse_expression, tokenize_text
from pinn_priors.problems.parsing.name_usage import sort_by_dependencies
from pinn_priors.problems.parsing.quoting import quote_value
from pinn_priors.problems.parsing.scope import get_shape_key

_JOIN_HINT = "Join the names of shapes with + for a union, - for a difference and & for an intersection."


class BuiltShapes(NamedTuple):
    """The shape that `geometry` describes, or None for the whole domain, and the user's `shapes` by key."""

    root: Shape | None
    shapes: dict[str, Shape]


class ShapeBuilder:
    """Builds shapes in the bounding box `domain`, with `constants` (name -> value) in their numbers."""

    def __init__(self, domain: Mapping[str, Coordinate], constants: Mapping[str, sympy.Expr]) -> None:
        self.domain = domain
        self.constants = constants
        self.domain_shape = build_domain_shape(list(domain.values()))
        self.shapes: dict[str, Shape] = {DOMAIN_SHAPE: self.domain_shape}
        """By the user's names."""
        self.primitive_counts = {DOMAIN_SHAPE: 1}

    def build_shapes(self, definition: Mapping[str, Any]) -> BuiltShapes:
        """Return the shapes under `shapes` and `geometry` in the problem's `definition`.

        Raises InputError, with the key, if one is invalid or exceeds a limit.
        """
        blocks = definition.get("shapes", {})
        keys = {name: ("shapes", name) for name in blocks}
        dependencies = {}
        for name, block in blocks.items():
            with prefix_error_path(*keys[name]):
                dependencies[name] = tokenize_text(block) if isinstance(block, str) else []
        vertex_count = sum(
            len(next(iter(block["polygon"].values())))
            for block in blocks.values()
            if not isinstance(block, str) and "polygon" in block
        )
        if vertex_count > MAX_VERTEX_COUNT:
            message = (
                f"has {vertex_count} vertices, over the limit of {MAX_VERTEX_COUNT}. Simplify the polygons."
            )
            raise InvalidValueError(("shapes",), message)
        for name in sort_by_dependencies(dependencies, keys, "Write one of these shapes without it."):
            with prefix_error_path(*keys[name]):
                block = blocks[name]
                self.shapes[name] = self._build_shape(block)
                self.primitive_counts[name] = self._count_primitives(block) if isinstance(block, str) else 1
        with prefix_error_path("geometry"):
            root = (
                self._parse_shape(definition["geometry"]) if "geometry" in definition else self.domain_shape
            )
        shapes = {get_shape_key(name): self.shapes[name] for name in blocks}
        return BuiltShapes(None if root == self.domain_shape else root, shapes)

    def _build_shape(self, block: str | Mapping[str, Any]) -> Shape:
        """Return the shape for `block`, the stored form of an entry of `shapes`."""
        if isinstance(block, str):
            return self._parse_shape(block)
        if "center" in block:
            return self._build_ellipsoid(block["center"], block["radius"])
        if "box" in block:
            with prefix_error_path("box"):
                return self._build_box(block["box"])
        with prefix_error_path("polygon"):
            return self._build_polygon(block["polygon"])

    def _evaluate_number(self, text: str) -> float:
        """Return the value of `text`, an expression in the known constants."""
        try:
            return float(text) if np.isfinite(float(text)) else self._evaluate_expression(text)
        except ValueError:
            return self._evaluate_expression(text)

    def _evaluate_expression(self, text: str) -> float:
        """Parse `text`, and return its value. Raises InputError unless it is a known constant."""
        expression = parse_expression(text, self.constants)
        if not expression.is_number:
            raise InputError(
                f"is {quote_value(text)}, which depends on an unknown or a parameter. "
                "Shapes are fixed, so use a constant."
            )
        return float(expression)

    def _build_ellipsoid(self, center: Mapping[str, str], radius: Mapping[str, str]) -> Ellipsoid:
        """Return the ellipsoid whose `center` and `radius` map each of its coordinates to a text."""
        with prefix_error_path("center"):
            position = tuple(map(self._evaluate_number, center.values()))
        with prefix_error_path("radius"):
            radii = tuple(self._evaluate_number(radius[name]) for name in center)
            if min(radii) <= 0:
                raise InputError(f"is {min(radii):g}. Make it positive.")
        return Ellipsoid(tuple(center), position, radii)

    def _build_box(self, ranges: Mapping[str, list[str | None]]) -> BoxShape:
        """Return the box whose `ranges` map coordinates to [low, high]. None is an open end."""
        lows = []
        highs = []
        for name, (low_text, high_text) in ranges.items():
            axis = self.domain[name]
            with prefix_error_path(name):
                low = axis.low - axis.length if low_text is None else self._evaluate_number(low_text)
                high = axis.high + axis.length if high_text is None else self._evaluate_number(high_text)
                if high <= low:
                    raise InputError(
                        f"is empty: it runs from {low:g} to {high:g}. Put the smaller value first."
                    )
            lows.append(low)
            highs.append(high)
        return BoxShape(tuple(ranges), tuple(lows), tuple(highs))

    def _build_polygon(self, columns: Mapping[str, list[str]]) -> Polygon:
        """Return the polygon whose `columns` map each of two coordinates to the texts of its vertices."""
        vertices = list(
            zip(*(map(self._evaluate_number, column) for column in columns.values()), strict=True)
        )
        crossing = find_self_intersection(vertices)
        cleaned_vertices = clean_vertices(vertices)
        if len(cleaned_vertices) < 3:
            raise InputError("has no area, since its vertices lie on a line. Correct them.")
        if crossing is not None:
            position = " and ".join(
                f"{name} = {value:g}" for name, value in zip(columns, crossing, strict=True)
            )
            raise InputError(
                f"crosses or touches itself at {position}. List the vertices in order along the outline."
            )
        return Polygon(tuple(columns), cleaned_vertices)

    def _parse_shape(self, text: str) -> Shape:
        """Return the shape that `text` describes: names joined by +, - and &, with parentheses."""
        tokens = ["", *reversed(tokenize_text(text))]
        if self._count_primitives(text) > MAX_PRIMITIVE_COUNT:
            raise InputError(f"joins shapes over the limit of {MAX_PRIMITIVE_COUNT}. Simplify it.")
        shape = self._parse_chain(tokens, depth=0)
        if tokens[-1]:
            raise InputError(f"has an unexpected '{tokens[-1]}' in {quote_value(text)}. {_JOIN_HINT}")
        return shape

    def _count_primitives(self, text: str) -> int:
        """Return the number of primitives in the shape that `text` describes, each as often as it occurs."""
        return sum(self.primitive_counts.get(token, 0) for token in tokenize_text(text))

    def _parse_chain(self, tokens: list[str], depth: int) -> Shape:
        """Pop operands and operators off the stack `tokens`, and return their combination from left to right.

        `depth` is the number of open parentheses.
        """
        shape = self._parse_operand(tokens, depth)
        previous_operator = "&"
        while tokens[-1] in ("+", "-", "&"):
            operator = tokens.pop()
            if operator == "&" and previous_operator != "&":
                sign = previous_operator
                raise InputError(
                    f"has & after {sign}, which is ambiguous. Write (a {sign} b) & c, or a {sign} (b & c)."
                )
            previous_operator = operator
            operand = self._parse_operand(tokens, depth)
            shape = {"+": shape.__add__, "-": shape.__sub__, "&": shape.__and__}[operator](operand)
        return shape

    def _parse_operand(self, tokens: list[str], depth: int) -> Shape:
        """Pop a name or a parenthesized chain off the stack `tokens`, inside `depth` parentheses."""
        token = tokens.pop()
        if token in ("(", "["):
            if depth >= MAX_NESTING_DEPTH:
                raise InputError(f"has parentheses nested over the limit of {MAX_NESTING_DEPTH}. Flatten it.")
            shape = self._parse_chain(tokens, depth + 1)
            if tokens.pop() != {"(": ")", "[": "]"}[token]:
                raise InputError(f"has an unmatched '{token}'. {_JOIN_HINT}")
            return shape
        if not re.fullmatch(NAME, token):
            description = f"has '{token}'" if token else "ends"
            raise InputError(f"{description} where the name of a shape is expected. {_JOIN_HINT}")
        if token not in self.shapes:
            suggestion = format_suggestion(token, self.shapes)
            raise InputError(f"names {token}, which is not defined under `shapes`. {suggestion}")
        return self.shapes[token]
