"""Plan one Taylor-mode pass through a network, with the fewest jet components that expressions need.

To fold is to replace a linear combination of highest derivatives, such as a Laplacian, by one component.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from pinn_priors.networks.autodiff.jet_algebra import Index, get_lower_indices
from pinn_priors.problems.functions import Sign, compile_evaluator
from pinn_priors.problems.partials import Partial, collect_field_partials, differentiate_by_symbol

LinearOperator = tuple[tuple[Index, sympy.Expr], ...]
"""Derivatives with their coefficients."""


@dataclass(frozen=True)
class DerivativePlan:
    """The components of a network's jet: the derivatives `indices`, then the `operators`."""

    indices: tuple[Index, ...]
    operators: tuple[LinearOperator, ...]
    symbols: Mapping[str, tuple[int, int]]
    """The jet component and the output column of each symbol."""

    @property
    def order(self) -> int:
        """The highest order of derivative that the network computes, including those inside operators."""
        folded = [index for operator in self.operators for index, _ in operator]
        return max(map(len, [*self.indices, *folded]))


class NetworkPlan(NamedTuple):
    """Expressions in the symbols of `plan`, which is None if they need no output of the network."""

    expressions: list[sympy.Expr]
    plan: DerivativePlan | None


class _OperatorCollector:
    """Folds expressions, and numbers the distinct operators in them."""

    def __init__(self, outputs: Sequence[str], inputs: Sequence[str], constants: Mapping[str, float]) -> None:
        self.outputs = outputs
        self.inputs = inputs
        self.constants = constants
        self.operators: dict[LinearOperator, int] = {}

    def get_index(self, partial: Partial) -> Index:
        """Return the sorted tuple of the input columns by which the derivative `partial` is taken."""
        return tuple(sorted(map(self.inputs.index, partial.by)))

    def collect_indices(self, expressions: Sequence[sympy.Expr]) -> set[Index]:
        """Return the set of derivatives of network outputs in `expressions`, as tuples of input columns."""
        return set(map(self.get_index, collect_field_partials(expressions, self.outputs)))

    def fold_expression(
        self, expression: sympy.Expr, lower_indices: set[Index], known_symbols: set[sympy.Symbol]
    ) -> sympy.Expr:
        """Return `expression` with each output's linear high-order terms replaced by one operator symbol.

        These are the derivatives outside `lower_indices`, a set of tuples of input columns, whose
        coefficients contain only `known_symbols`. Each new operator, such as a Laplacian, is recorded in
        `operators`.
        """
        nonsmooth_symbols = {symbol for sign in expression.atoms(Sign) for symbol in sign.free_symbols}
        for output in self.outputs:
            coefficients = {
                partial: differentiate_by_symbol(expression, partial.symbol)
                for partial in collect_field_partials([expression], [output])
                if self.get_index(partial) not in lower_indices and partial.symbol not in nonsmooth_symbols
            }
            linear = {
                partial: value
                for partial, value in coefficients.items()
                if value.free_symbols <= known_symbols
            }
            if linear:
                factor = self._extract_constant_factor(next(iter(linear.values())))
                operator = tuple(
                    (self.get_index(partial), value / factor) for partial, value in linear.items()
                )
                number = self.operators.setdefault(operator, len(self.operators))
                remainder = expression.xreplace({partial.symbol: sympy.S.Zero for partial in linear})
                expression = remainder + factor * sympy.Symbol(f"(operator {number} {output})")
        return expression

    def _extract_constant_factor(self, coefficient: sympy.Expr) -> sympy.Expr:
        """Return the factor of the SymPy `coefficient` that depends on no input, or 1 if its value is zero.

        Differential operators that differ only by this factor are then computed once.
        """
        factor = coefficient.as_independent(*map(sympy.Symbol, self.inputs), as_Add=False)[0]
        (value,) = compile_evaluator([factor], list(self.constants))(*self.constants.values())
        return factor if value else sympy.S.One


def plan_network_pass(
    expressions: Sequence[sympy.Expr],
    outputs: Sequence[str],
    inputs: Sequence[str],
    constants: Mapping[str, float],
    fold: bool,
) -> NetworkPlan:
    """Return `expressions`, rewritten, and the derivatives that one Taylor-mode pass must compute for them.

    `outputs` and `inputs` are the network's, by name. The derivatives are None if no output occurs. If
    `fold`, a linear combination of derivatives whose coefficients depend only on `inputs` and `constants`
    becomes one operator symbol, where that saves computed tensors.
    """
    collector = _OperatorCollector(outputs, inputs, constants)
    required = collector.collect_indices(expressions)
    if not required:
        return NetworkPlan(list(expressions), None)
    lower = {()}.union(*map(get_lower_indices, required))
    known_symbols = set(map(sympy.Symbol, [*inputs, *constants]))
    folded = [collector.fold_expression(formula, lower, known_symbols) for formula in expressions if fold]
    operators = tuple(collector.operators)
    if not fold or len(lower | collector.collect_indices(folded)) + len(operators) >= len(lower | required):
        folded = list(expressions)
        operators = ()
    indices = tuple(sorted(lower | collector.collect_indices(folded), key=lambda index: (len(index), index)))
    symbols = {
        partial.symbol.name: (indices.index(collector.get_index(partial)), outputs.index(partial.field))
        for partial in collect_field_partials(folded, outputs)
    }
    for number in range(len(operators)):
        for column, name in enumerate(outputs):
            symbols[f"(operator {number} {name})"] = (len(indices) + number, column)
    return NetworkPlan(folded, DerivativePlan(indices, operators, symbols))
