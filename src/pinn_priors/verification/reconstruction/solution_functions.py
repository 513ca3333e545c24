"""The fields of a solution as SymPy functions, which a classical solver takes as given coefficients."""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np
import sympy

from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.expression_mapping import build_forward_problem
from pinn_priors.problems.functions import NumericFunction
from pinn_priors.problems.model import Problem
from pinn_priors.problems.partials import MAX_ORDER, Partial
from pinn_priors.problems.quantities.solutions import DifferentiableSolution

CACHED_CALL_COUNT = 32
"""The evaluations that are kept, since every Newton iteration asks for the same points."""

_ArrayContent = tuple[tuple[int, ...], bytes]
"""The shape and the data of an array, which can be hashed."""


class _FieldFunction(NumericFunction):
    """`partial` of a field of the solution of `owner`. Its derivatives are that solution's own."""

    owner: ClassVar["SolutionFunctions"]
    partial: ClassVar[Partial]

    @classmethod
    def eval(cls, *arguments: sympy.Expr) -> sympy.Expr | None:
        """Return the value if all `arguments` are numbers, and otherwise None, which keeps the call."""
        if not all(argument.is_number for argument in arguments):
            return None
        return sympy.Float(float(cls.values(*map(float, arguments))))

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        """Return the derivative by the argument `argindex`, which counts from 1."""
        coordinate = self.owner.problem.dependence[self.partial.field][argindex - 1]
        return self.owner.get_function_class(self.partial.differentiate_by(coordinate))(*self.args)


class SolutionFunctions:
    """Builds expressions that NumPy evaluates as the fields of `solution`, a solution of `problem`."""

    def __init__(self, problem: Problem, solution: DifferentiableSolution) -> None:
        self.problem = problem
        self.solution = solution
        self._classes: dict[Partial, type[_FieldFunction]] = {}
        self._evaluate_cached = lru_cache(CACHED_CALL_COUNT)(self._evaluate_contents)

    def build_call(self, partial: Partial) -> sympy.Expr:
        """Return an expression in the coordinates for `partial`, a field or one of its derivatives."""
        return self.get_function_class(partial)(*map(sympy.Symbol, self.problem.dependence[partial.field]))

    def get_function_class(self, partial: Partial) -> type[_FieldFunction]:
        """Return the one SymPy function for `partial`, whose arguments are the field's coordinates."""
        if partial not in self._classes:
            attributes = {
                "owner": self,
                "partial": partial,
                "values": staticmethod(lambda *columns: self._evaluate_partial(partial, columns)),
            }
            self._classes[partial] = type(f"recovered {partial}", (_FieldFunction,), attributes)
        return self._classes[partial]

    def _evaluate_partial(self, partial: Partial, columns: tuple[np.ndarray, ...]) -> np.ndarray:
        """Return `partial` at `columns`: one array per coordinate of its field, which broadcast."""
        contents = tuple((np.shape(column), np.asarray(column, float).tobytes()) for column in columns)
        return self._evaluate_cached(partial, contents).copy()

    def _evaluate_contents(self, partial: Partial, contents: tuple[_ArrayContent, ...]) -> np.ndarray:
        """Return `partial` at the arrays with `contents`, one per coordinate of its field."""
        arrays = np.broadcast_arrays(*(np.frombuffer(data).reshape(shape) for shape, data in contents))
        points = {axis.name: np.full(arrays[0].size, axis.low) for axis in self.problem.coordinates}
        points |= zip(self.problem.dependence[partial.field], map(np.ravel, arrays), strict=True)
        return self.solution.evaluate_partials([partial], points)[partial].reshape(arrays[0].shape)


def substitute_estimates(problem: Problem, networks: Networks) -> Problem:
    """Return the problem of the states of `problem`, with the unknown fields and constants of `networks`."""
    functions = SolutionFunctions(problem, networks)
    replacements = {sympy.Symbol(name): sympy.Float(value) for name, value in networks.unknowns.items()}
    for field in problem.unknown_fields:
        for order in range(MAX_ORDER + 1):
            for by in combinations_with_replacement(sorted(field.coordinates), order):
                partial = Partial(field.name, by)
                replacements[partial.symbol] = functions.build_call(partial)
    return build_forward_problem(problem, replacements)
