"""Map each range that depends on unknowns or parameters, such as a free final time, to a fixed range."""

import math
from collections.abc import Iterable
from dataclasses import replace

import sympy

from pinn_priors.problems.model import Cost, Integral, Problem, Quantity
from pinn_priors.problems.parsing.expression_parser import convert_number
from pinn_priors.problems.parsing.scope import Scope


class RangeMap:
    """Transforms expressions from the user's coordinates in `scope` to coordinates with fixed ranges."""

    def __init__(self, scope: Scope) -> None:
        self.frame = scope.frame
        self.scale_factors: dict[str, sympy.Expr] = {}
        """Coordinate with a free range -> the ratio of its actual length to its fixed length."""
        self.actual_coordinates: dict[str, sympy.Expr] = {}
        """Coordinate with a free range -> the user's coordinate, as an expression in the new one."""
        for name, (start, end) in scope.free_ranges.items():
            axis = scope.domain[name]
            self.scale_factors[name] = (end - start) / convert_number(axis.length)
            self.actual_coordinates[name] = start + self.scale_factors[name] * (
                sympy.Symbol(name) - convert_number(axis.low)
            )

    def transform_problem(self, problem: Problem) -> Problem:
        """Return `problem` with all its expressions in the new coordinates."""
        if not self.scale_factors:
            return problem
        conditions = [
            replace(condition, residual=self._transform_residual(condition.residual))
            for condition in problem.conditions
        ]
        costs = []
        for cost in problem.costs:
            jacobian = self._compute_jacobian(name for name in problem.domain if name not in cost.region.at)
            costs.append(Cost(cost.region, jacobian * self._transform_expression(cost.integrand)))
        return replace(
            problem,
            conditions=tuple(conditions),
            costs=tuple(costs),
            exact={name: self._transform_expression(formula) for name, formula in problem.exact.items()},
            actual=self.actual_coordinates,
            integrals=tuple(map(self._transform_integral, problem.integrals)),
            quantities={name: self.transform_quantity(entry) for name, entry in problem.quantities.items()},
        )

    def transform_quantity(self, quantity: Quantity) -> Quantity:
        """Return `quantity` with its expression and its integrals in the new coordinates."""
        integrals = tuple(map(self._transform_integral, quantity.integrals))
        return Quantity(self._transform_expression(quantity.expression), quantity.region, integrals)

    def _compute_jacobian(self, coordinates: Iterable[str]) -> sympy.Expr:
        """Return the product of the scale factors of the named `coordinates`, which may repeat."""
        return math.prod(self.scale_factors.get(name, 1) for name in coordinates)

    def _transform_integral(self, integral: Integral) -> Integral:
        """Return `integral` with the integrand that gives the same value in the new coordinates."""
        jacobian = self._compute_jacobian(integral.coordinates if integral.kind == "integral" else ())
        return replace(integral, integrand=jacobian * self._transform_expression(integral.integrand))

    def _transform_expression(self, expression: sympy.Expr) -> sympy.Expr:
        """Return `expression` in the new coordinates, with the chain rule for derivatives."""
        replacements = {
            partial.symbol: partial.symbol / self._compute_jacobian(partial.by)
            for partial in self.frame.find_partials(expression)
        }
        replacements |= {sympy.Symbol(name): formula for name, formula in self.actual_coordinates.items()}
        return expression.xreplace(replacements)

    def _transform_residual(self, residual: sympy.Expr) -> sympy.Expr:
        """Return `residual` in the new coordinates, multiplied by the scales that divide it.

        It gives x' - scale * f, since x' / scale - f has a pole, and a long range would shrink it.
        """
        partials = self.frame.find_partials(residual)
        multiplier = math.prod(
            factor ** max((partial.by.count(name) for partial in partials), default=0)
            for name, factor in self.scale_factors.items()
        )
        terms = sympy.Add.make_args(self._transform_expression(residual))
        return sympy.Add(*(multiplier * term for term in terms))
