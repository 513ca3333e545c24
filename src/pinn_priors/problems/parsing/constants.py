"""Evaluate a problem's constants, the guesses of its unknowns, and the ranges of its parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from pinn_priors.errors import InputError, InvalidValueError, prefix_error_path
from pinn_priors.problems.parsing.expression_parser import parse_expression
from pinn_priors.problems.parsing.name_usage import sort_by_dependencies
from pinn_priors.problems.parsing.quoting import quote_value


class ResolvedConstants(NamedTuple):
    """The constants of a problem, each as a number or as a text that depends on a variable."""

    numbers: dict[str, float]
    derived: list[list[str]]
    """[name, text] for each constant that depends on unknowns or parameters, in dependency order."""
    values: dict[str, sympy.Expr]
    """Name -> expression, for all constants and variables."""

    def evaluate_number(self, text: str) -> float:
        """Return the value of `text`. Raises InputError if it depends on an unknown or a parameter."""
        expression = parse_expression(text, self.values)
        if not expression.is_number:
            name = min(symbol.name for symbol in expression.free_symbols)
            raise InputError(
                f"has {quote_value(text)}, which depends on {name}. Use numbers and known constants."
            )
        return float(expression)


def resolve_constants(texts: Mapping[str, str], variables: Iterable[str]) -> ResolvedConstants:
    """Evaluate the constants `texts` (name -> expression), which may use each other in any order.

    They may also use `variables`: the names of the unknown constants and of the parameters.
    """
    values = {name: sympy.Symbol(name) for name in (*texts, *variables)}

    def parse_constant(name: str) -> sympy.Expr:
        """Return the expression of the constant `name`, with the constants so far substituted."""
        with prefix_error_path("constants", name):
            return parse_expression(texts[name], values)

    dependencies = {name: [symbol.name for symbol in parse_constant(name).free_symbols] for name in texts}
    keys = {name: ("constants", name) for name in texts}
    order = sort_by_dependencies(dependencies, keys, "Give one of these constants a number.")
    for name in order:
        values[name] = parse_constant(name)
    numbers = {name: float(values[name]) for name in texts if values[name].is_number}
    return ResolvedConstants(numbers, [[name, texts[name]] for name in order if name not in numbers], values)


def evaluate_constant_sections(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries `constants`, `derived`, `unknowns` and `parameters` of a stored definition.

    In `definition`, the validated input, the numbers of these sections are still expression texts.
    """
    guess_texts = definition.get("unknowns", {})
    constants = resolve_constants(definition["constants"], [*guess_texts, *definition["parameters"]])
    guesses = {}
    for name, text in guess_texts.items():
        with prefix_error_path("unknowns", name):
            guesses[name] = constants.evaluate_number(text)
    ranges = {
        name: _evaluate_range(name, texts, constants) for name, texts in definition["parameters"].items()
    }
    return {
        "constants": constants.numbers,
        "derived": constants.derived,
        "unknowns": guesses,
        "parameters": ranges,
    }


def _evaluate_range(name: str, texts: Sequence[str], constants: ResolvedConstants) -> list[float]:
    """Return [low, high] of the parameter `name`, from the two `texts` in `constants`."""
    with prefix_error_path("parameters", name):
        low, high = map(constants.evaluate_number, texts)
    if not low < high:
        hint = "Put the smaller value first" if low > high else "Move a single value to `constants`"
        raise InvalidValueError(("parameters", name), f"is empty: it runs from {low:g} to {high:g}. {hint}.")
    return [low, high]
