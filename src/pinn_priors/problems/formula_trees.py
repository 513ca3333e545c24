"""Store a formula as nested lists, which are read back without parsing or executing any text."""

from typing import Any

import sympy

from pinn_priors.problems.functions import (
    SMOOTH_FUNCTIONS,
    Exponential,
    Larger,
    Magnitude,
    Sign,
    compile_vectorized,
)

OPERATIONS: dict[str, Any] = {
    operation.__name__: operation
    for operation in (
        *(sympy.Add, sympy.Mul, sympy.Pow, sympy.exp, sympy.erf, Exponential, Sign, Magnitude, Larger),
        *(getattr(sympy, name) for name in SMOOTH_FUNCTIONS),
    )
}
"""The operations that a stored formula may have, by name."""


def fold_constants(formula: sympy.Expr) -> sympy.Expr:
    """Return `formula` with each call or power of constants evaluated. It is NaN where that is undefined."""
    if not formula.args:
        return formula
    if formula.is_number:
        return sympy.Float(compile_vectorized([formula], [])()[0])
    return formula.func(*map(fold_constants, formula.args))


def is_storable(formula: sympy.Expr) -> bool:
    """Return True if `formula` has only numbers, symbols and `OPERATIONS`."""
    return all(
        not node.args or type(node).__name__ in OPERATIONS for node in sympy.preorder_traversal(formula)
    )


def serialize_formula(formula: sympy.Expr) -> Any:
    """Return `formula` as JSON data: a number, a symbol's name, or [operation's name, *arguments]."""
    if formula.is_Symbol:
        return formula.name
    if not formula.args:
        return int(formula) if formula.is_Integer else float(formula)
    return [type(formula).__name__, *map(serialize_formula, formula.args)]


def parse_formula(data: Any) -> sympy.Expr:
    """Return the formula that `serialize_formula` stored as `data`."""
    if isinstance(data, str):
        return sympy.Symbol(data)
    if isinstance(data, list):
        return OPERATIONS[data[0]](*map(parse_formula, data[1:]))
    return sympy.Integer(data) if isinstance(data, int) else sympy.Float(data)
