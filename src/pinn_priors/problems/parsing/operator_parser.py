"""The grammar of expressions in fields: derivatives, vector operators, indicators, deltas and integrals."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, get_args

import sympy

from pinn_priors.errors import InputError, format_suggestion
from pinn_priors.problems.functions import FUNCTIONS
from pinn_priors.problems.geometry.indicator import build_indicator
from pinn_priors.problems.geometry.interface import DOMAIN_SHAPE
from pinn_priors.problems.model import MAX_GRID_COORDINATES, TIME, IntegralKind, get_normal_symbol
from pinn_priors.problems.parsing.calculus import NORMAL, Calculus
from pinn_priors.problems.parsing.distributions import Delta
from pinn_priors.problems.parsing.expression_parser import (
    COMPARISONS,
    Parser,
    convert_number,
    normalize_numbers,
)
from pinn_priors.problems.parsing.locations import END_SNAP_FRACTION, Restriction
from pinn_priors.problems.parsing.vectors import (
    Value,
    apply_vector_operation,
    build_vector,
    check_equal_ranks,
    compute_dot_product,
    map_components,
    require_scalar,
)
from pinn_priors.problems.partials import MAX_ORDER

_FUNCTION_HINTS = {
    **dict.fromkeys(("integrate", "int", "Integral"), "Write integral(f), or integral(f, x)."),
    **dict.fromkeys(("laplace", "lap", "Laplacian", "Δ"), "Write laplacian(u)."),
    **dict.fromkeys(("gradient", "nabla", "Grad"), "Write grad(u)."),
    **dict.fromkeys(("divergence", "Div"), "Write div(a)."),
    **dict.fromkeys(("curl", "rot", "cross"), "Write its components, as in v_x - u_y."),
    **dict.fromkeys(("inner", "Dot"), "Write dot(a, b)."),
    **dict.fromkeys(("norm", "mag"), "Write sqrt(dot(a, a))."),
    **dict.fromkeys(("mean", "average", "avg"), "Write integral(f)/integral(1)."),
    **dict.fromkeys(("dirac", "Dirac", "DiracDelta", "δ"), "Write delta(x - a)."),
    **dict.fromkeys(("heaviside", "Heaviside"), "Write step(x - a)."),
    **dict.fromkeys(("if", "piecewise", "Piecewise"), "Write where(x < a, b, c)."),
    "outside": "Write 1 - inside(NAME).",
}
"""Function that a user may try -> what to write."""
INEQUALITY_SIDE = "a side of an inequality"
"""The subject of the error message for a vector in an inequality."""


def _explain_parameter_derivative(name: str) -> str:
    """Return the error message for a derivative by the parameter `name`."""
    return (
        f"differentiates by the parameter {name}, but the equations hold for each value separately. "
        f"Move {name} to `domain` to make it a coordinate."
    )


class Residual(NamedTuple):
    """Each component of `value` is 0, or at most 0 if it is an `inequality`."""

    value: Value
    inequality: bool


@dataclass
class ParseContext:
    """What the expressions of one statement share."""

    calculus: Calculus
    definitions: dict[str, Value] = field(default_factory=dict)
    """The values of the definitions that the statement uses."""
    defined_names: Sequence[str] = ()
    """The names of all definitions."""


class OperatorParser(Parser):
    """A parser of `text` that also knows derivatives, vectors and the built-in operators."""

    def __init__(self, text: str, context: ParseContext) -> None:
        """Tokenize `text`. `context` has the names that it may use, and the location of its statement."""
        self.context = context
        self.calculus = context.calculus
        self.scope = context.calculus.scope
        super().__init__(text, {**self.scope.names, **context.definitions})

    def apply_operation(self, build: Callable[..., sympy.Expr], *arguments: Value) -> Value:
        """Return the SymPy operator or function `build` applied to `arguments`, which may be vectors."""
        return apply_vector_operation(build, *arguments)

    def parse_scalar(self, subject: str) -> sympy.Expr:
        """Consume and return a sum, which must be a scalar. `subject` names it in the error message."""
        return require_scalar(self.parse_sum(), subject)

    def parse_inequalities(self, left: sympy.Expr) -> list[Restriction]:
        """Consume a chain such as `a < x <= b` after its first side `left`, and return its inequalities."""
        inequalities = []
        while comparison := self.accept_token(*COMPARISONS):
            right = self.parse_scalar(INEQUALITY_SIDE)
            expression = left - right if comparison.startswith("<") else right - left
            inequalities.append(Restriction(expression, is_strict="=" not in comparison))
            left = right
        return inequalities

    def expect_location(self) -> None:
        """Raise InputError unless the next token starts the statement's location, or ends the text."""
        token = self.tokens[-1]
        if token in ("for", "on", "if", "when", "where", "in", "over"):
            raise InputError(f"has '{token}'. Write the location after `at`, as in at y = 0 and x < 0.5.")
        if token != "at":
            self.expect_token("")

    def parse_value(self) -> Value:
        """Consume an expression that is no relation, up to any location, and return it."""
        value = self.parse_sum()
        if self.tokens[-1] == "=":
            raise InputError(f"is {self.quoted_text}, which has an =. Write only an expression.")
        self.expect_location()
        return value

    def parse_residual(self) -> Residual:
        """Consume `left = right` or an inequality, up to any location, and return it with 0 on the right."""
        left = self.parse_sum()
        comparison = self.accept_token("=", *COMPARISONS)
        if not comparison:
            if self.tokens[-1] in ("", "at"):
                raise InputError(f"has no = in {self.quoted_text}. Write it as left = right.")
            self.expect_token("=")
        right = self.parse_sum()
        if self.accept_token("=", *COMPARISONS):
            raise InputError(
                f"has two relations in {self.quoted_text}. Write one per line, and any region after `at`."
            )
        self.expect_location()
        check_equal_ranks([left, right])
        sides = (right, left) if comparison.startswith(">") else (left, right)
        difference = map_components(normalize_numbers, map_components(operator.sub, *sides))
        return Residual(difference, inequality=comparison != "=")

    def parse_atom(self) -> Value:
        """Consume a number, a name, a call, a parenthesized sum or a bracketed vector, and return it."""
        if not self.accept_token("["):
            return super().parse_atom()
        components = [self.parse_sum()]
        while self.accept_token(","):
            components.append(self.parse_sum())
        self.expect_token("]")
        if len(components) != len(self.scope.space):
            raise InputError(
                f"has a vector of length {len(components)} in {self.quoted_text}. Give it one component "
                f"per coordinate of space ({', '.join(self.scope.space) or 'none'}), and group with ( )."
            )
        return build_vector(components)

    def parse_name(self, token: str) -> Value:
        """Return the value of the consumed identifier `token`, and consume any call's arguments.

        It may be a defined name, a function, a derivative such as `u_x`, or the normal. Any other raises
        InputError.
        """
        if self.tokens[-1] == "(":
            return self._parse_named_call(token)
        if token in self.names:
            return self.names[token]
        if derivative := self.scope.resolve_derivative(token, self.context.definitions):
            return self.calculus.differentiate(self.names[derivative.field], derivative.by)
        normal = {f"{NORMAL}_{name}": get_normal_symbol(name) for name in self.scope.space}
        if token in normal:
            return normal[token]
        if token == NORMAL and normal:
            return build_vector(list(normal.values()))
        raise InputError(self._explain_undefined_name(token))

    def _explain_undefined_name(self, name: str) -> str:
        """Return the error message for the identifier `name`, which has no meaning."""
        scope = self.scope
        operands = [*scope.fields, *self.context.defined_names]
        operand, _, suffix = name.rpartition("_")
        if operand in operands and suffix in ("n", NORMAL):
            return f"has {name}, which is no derivative by a coordinate. Write diff({operand}, normal)."
        if name == "n" or name.removeprefix("n").removeprefix("_") in scope.space:
            return f"uses the undefined name '{name}'. Define it, or for the normal write normal or normal_x."
        if operand in operands and suffix in scope.frame.central_design:
            return _explain_parameter_derivative(suffix)
        if operand in operands or operand == NORMAL:
            verb = "has a normal along" if operand not in operands else f"differentiates {operand} by"
            choices = scope.domain if operand in operands else scope.space
            return f"{verb} '{suffix}', which is not made of coordinates. Choose from: {', '.join(choices)}."
        if operand and suffix and set(suffix) <= set(scope.domain):
            return f"differentiates {operand}, which is not a field. {format_suggestion(operand, operands)}"
        if name in scope.frame.definition.get("shapes", ()):
            return f"uses the shape {name} as a number. Write inside({name}), or `at {name}`."
        if name in scope.frame.definition.get("quantities", ()):
            return f"uses the quantity {name}, which only other quantities can. Move it to `definitions`."
        suggestion = format_suggestion(name, [*self.names, *self.context.defined_names])
        sections = "fields or constants" if scope.frame.is_general_form else "constants"
        return f"uses the undefined name '{name}'; correct it, or define it under {sections}. {suggestion}"

    def _parse_named_call(self, name: str) -> Value:
        """Consume the parenthesized arguments after the identifier `name`, and return the call's value."""
        operators = self._list_operators()
        if name in self.scope.fields or self.scope.resolve_derivative(name):
            raise InputError(
                f"calls {name} with arguments, but delays and values at other points are unsupported. "
                "Write a region as in u = 0 at x = 1, or for equal ends use `periodic`."
            )
        if name in FUNCTIONS or (name in self.names and name not in operators):
            return super().parse_name(name)
        if name in self.names and name != "diff":
            raise InputError(
                f"calls {name}, but the problem defines that name. "
                f"Write {name}*(...) for a product, or rename yours to use the built-in {name}."
            )
        if name not in operators:
            hint = _FUNCTION_HINTS.get(name) or format_suggestion(name, [*FUNCTIONS, *operators])
            raise InputError(f"calls the unknown function '{name}'. {hint}")
        self.expect_token("(")
        value = operators[name]()
        if self.tokens[-1] == ",":
            raise InputError(f"calls {name} with too many arguments in {self.quoted_text}. Remove the last.")
        self.expect_token(")")
        return value

    def _list_operators(self) -> Mapping[str, Callable[[], Value]]:
        """Return built-in operator name -> a function that consumes its arguments and returns its value."""
        calculus = self.calculus
        return {
            "diff": self._parse_derivative,
            "grad": lambda: calculus.compute_gradient(self.parse_scalar("the argument of grad")),
            "div": lambda: calculus.compute_divergence(self.parse_sum()),
            "laplacian": lambda: calculus.compute_laplacian(self.parse_sum()),
            "dot": self._parse_dot_product,
            "where": self._parse_choice,
            "inside": self._parse_indicator,
            "delta": self._parse_delta,
            **{kind: partial(self._parse_integral, kind) for kind in get_args(IntegralKind)},
        }

    def _parse_next_argument(self, usage: str) -> Value:
        """Consume a comma and a sum, and return the sum. `usage` shows the call in the error message."""
        if not self.accept_token(","):
            raise InputError(f"has too few arguments in {self.quoted_text}. Write {usage}.")
        return self.parse_sum()

    def _parse_derivative(self) -> Value:
        """Consume the arguments of diff(f, x), diff(f, x, 2) or diff(f, x, y), and return the derivative.

        A direction is a coordinate or `normal`.
        """
        operand = self.parse_sum()
        directions: list[str] = []
        while self.accept_token(","):
            token = self.tokens.pop()
            if not token:
                raise InputError(f"is {self.quoted_text}, which is incomplete. Write diff(expression, x).")
            if directions and re.match(r"\.?[0-9]", token):
                if token not in map(str, range(1, MAX_ORDER + 1)):
                    raise InputError(
                        f"has the derivative order {token[:9]}, which is unsupported. "
                        f"Use an integer from 1 to {MAX_ORDER}."
                    )
                directions += [directions[-1]] * (int(token) - 1)
            elif token in self.scope.domain or (token == NORMAL and token not in self.names):
                directions.append(token)
            elif token in self.scope.frame.central_design:
                raise InputError(_explain_parameter_derivative(token))
            else:
                hint = format_suggestion(token, self.scope.domain)
                if token == "n":
                    hint = "Write diff(expression, normal)."
                raise InputError(f"differentiates by '{token}', which is not a coordinate. {hint}")
        if not directions:
            self.expect_token(")")
            raise InputError(
                f"calls diff without a coordinate in {self.quoted_text}. Write diff(expression, x)."
            )
        return self.calculus.differentiate(operand, directions)

    def _parse_dot_product(self) -> Value:
        """Consume the two arguments of `dot`, and return their product. On a line they are scalars."""
        left = self.parse_sum()
        right = self._parse_next_argument("dot(a, b)")
        if len(self.scope.space) <= 1:
            return self.apply_operation(sympy.Mul, left, right)
        return compute_dot_product(left, right)

    def _parse_choice(self) -> Value:
        """Consume the arguments of where(x < 1, a, b), and return `a` where they hold, else `b`."""
        usage = "where(x < 1, a, b)"
        inequalities = self.parse_inequalities(self.parse_scalar(INEQUALITY_SIDE))
        while inequalities and self.accept_token("and"):
            inequalities += self.parse_inequalities(self.parse_scalar(INEQUALITY_SIDE))
        if not inequalities:
            raise InputError(f"calls where without an inequality in {self.quoted_text}. Write {usage}.")
        steps = [self.apply_operation(FUNCTIONS["step"].build, -entry.expression) for entry in inequalities]
        indicator = sympy.Mul(*steps)
        branches = [
            self.apply_operation(sympy.Mul, weight, self._parse_next_argument(usage))
            for weight in (indicator, 1 - indicator)
        ]
        return self.apply_operation(sympy.Add, *branches)

    def _parse_indicator(self) -> sympy.Expr:
        """Consume the argument of inside(NAME), and return the function that is 1 in that shape."""
        name = self.tokens.pop()
        if not name or self.tokens[-1] not in (")", ""):
            raise InputError(
                f"calls inside with more than a name in {self.quoted_text}. "
                "Define one shape under `shapes`, or write where(x < 1, a, b)."
            )
        key = self.scope.resolve_shape_key(name, [DOMAIN_SHAPE])
        return sympy.S.One if key == DOMAIN_SHAPE else build_indicator(self.scope.frame.shapes[key])

    def _parse_delta(self) -> sympy.Expr:
        """Consume the arguments of delta(x - a) or delta(x - a, y - b), and return the product of deltas."""
        product = self._build_delta(self.parse_scalar("the argument of delta"))
        while self.accept_token(","):
            product *= self._build_delta(self.parse_scalar("the argument of delta"))
        return product

    def _build_delta(self, argument: sympy.Expr) -> sympy.Expr:
        """Return the Dirac delta of `argument`, which must be affine in one coordinate of space."""
        argument = self.scope.substitute_constants(argument)
        self.scope.reject_parameters(argument, "the position of a delta")
        coordinates = self.scope.list_coordinates(argument)
        symbol = sympy.Symbol(coordinates[0] if coordinates else TIME)
        slope = argument.diff(symbol)
        if argument.free_symbols != {symbol} or not slope.is_number or slope.is_zero:
            raise InputError(
                f"has a curved, slanted, moving or unknown delta in {self.quoted_text}, "
                "which is unsupported. Write delta(x - a) with a constant a, or use a narrow Gaussian."
            )
        if symbol.name == TIME:
            raise InputError(
                "has a delta in time, which is unsupported. "
                "State the impulse as an initial condition, or use a narrow Gaussian."
            )
        offset, gain = self.scope.frame.evaluate([argument, slope], {symbol.name: 0.0})
        return Delta(symbol, sympy.Float(-offset / gain)) * convert_number(1 / abs(gain))

    def _parse_integral(self, kind: IntegralKind) -> Value:
        """Consume the arguments of an integral or extremum (`kind`), and return an expression for it.

        The forms are (f), (f, x), (f, x, y) and (f, x, low, high).
        """
        integrand = self.parse_sum()
        if self.tokens[-1] == "at":
            raise InputError(
                f"has `at` inside its {kind}. Write {kind}(f) at NAME, as a definition if there are several."
            )
        if kind != "integral":
            require_scalar(integrand, f"the argument of {kind}")
        limits: dict[str, list[sympy.Expr]] = {}
        while self.accept_token(","):
            name = self.tokens.pop()
            if name not in self.scope.domain or name in limits:
                hint = f"Write {kind}(f, x), {kind}(f) at NAME, or {kind}(f*inside(NAME))."
                if kind != "integral":
                    hint = f"Write {kind}(f) over a location, or {kind[:3]}(a, b) for two values."
                raise InputError(f"takes the {kind} over '{name}', which is no further coordinate. {hint}")
            has_limits = self.tokens[-1] == "," and self.tokens[-2] not in self.scope.domain
            limits[name] = self._parse_limits(name) if has_limits else []
        if kind != "integral" and len(limits or self.scope.domain) > MAX_GRID_COORDINATES:
            raise InputError(
                f"takes a {kind} in more than {MAX_GRID_COORDINATES} coordinates, where a search can fail. "
                "Ask for the value at a point, or for an integral."
            )
        self.calculus.has_integral = True
        table = self.calculus.table
        locations = self.calculus.locations
        if limits:
            return map_components(lambda f: table.add_over_coordinates(kind, f, limits, locations), integrand)
        is_point = len(locations) == 1 and set(self.scope.space) <= set(locations[0].region.at)
        self.calculus.has_point_integral |= kind == "integral" and is_point and bool(self.scope.space)
        return map_components(lambda f: table.add_over_locations(kind, f, locations), integrand)

    def _parse_limits(self, name: str) -> list[sympy.Expr]:
        """Consume `, low, high`, and return the restrictions that keep the coordinate `name` between them."""
        axis = self.scope.domain[name]
        arguments = [self._parse_next_argument(f"integral(f, {name}, low, high)") for _ in range(2)]
        ends = [self.scope.substitute_constants(require_scalar(end, "a limit")) for end in arguments]
        if not all(end.is_number for end in ends) or name in self.scope.free_ranges:
            raise InputError(
                f"has a limit or a range of {name} that is not constant, which is unsupported. "
                f"Define the running integral as a field q, with diff(q, {name}) = f."
            )
        low, high = map(float, self.scope.frame.evaluate(ends, {}))
        tolerance = END_SNAP_FRACTION * axis.length
        if not axis.low - tolerance <= low < high <= axis.high + tolerance:
            raise InputError(
                f"has the limits {low:g} and {high:g} for {name}. "
                f"Use increasing values from {axis.low:g} to {axis.high:g}."
            )
        symbol = sympy.Symbol(name)
        restrictions = [convert_number(low) - symbol] if low > axis.low + tolerance else []
        return restrictions + ([symbol - convert_number(high)] if high < axis.high - tolerance else [])
