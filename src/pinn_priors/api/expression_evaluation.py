"""Evaluate the text of an expression on a solution, at points in the user's units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from pinn_priors.problems.model import Problem, Quantity
from pinn_priors.problems.parsing.locations import has_normal
from pinn_priors.problems.parsing.translation import parse_problem_expression
from pinn_priors.problems.quantities.evaluation import ExpressionEvaluator
from pinn_priors.problems.quantities.point_checks import compute_boundary_normals, find_inside_points
from pinn_priors.problems.quantities.solutions import DifferentiableSolution


class EvaluableSolution(DifferentiableSolution, Protocol):
    """What networks and spectral elements have in common."""

    @property
    def coordinates(self) -> tuple[str, ...]: ...

    @property
    def unknowns(self) -> dict[str, float]: ...

    def at(self, coordinates: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]: ...


def evaluate_expression(
    problem: Problem, solution: EvaluableSolution, text: str, coordinates: Mapping[str, ArrayLike]
) -> np.ndarray:
    """Return the expression `text` on `solution` of `problem`, in the broadcast shape of `coordinates`.

    It is NaN outside the geometry or the parameters' ranges, and off the boundary if it has a normal. Raises
    InputError if `text` is no valid expression, and TypeError if `coordinates` lacks one on which it depends.
    """
    quantity = parse_problem_expression(problem, text)
    if quantity.integrals:
        # The quadrature follows the jumps and kinks in the problem's quantities.
        problem = replace(problem, quantities={text: quantity})
    _check_coordinates(problem, quantity, text, solution.coordinates, coordinates)
    arrays = np.broadcast_arrays(*(np.asarray(values, float) for values in coordinates.values()))
    shape = arrays[0].shape if arrays else ()
    result = np.full(shape, np.nan).ravel()
    given = {name: array.ravel() for name, array in zip(coordinates, arrays, strict=True)}
    points = problem.from_actual(given, solution.unknowns)
    points |= {name: np.full(len(result), value) for name, value in quantity.region.at.items()}
    is_valid = np.broadcast_to(find_inside_points(problem, points, problem.inputs), result.shape)
    if has_normal(quantity.expression, problem):
        normals = compute_boundary_normals(problem, points)
        is_valid = is_valid & np.isfinite(list(normals.values())).all(0)
        points |= normals
    if is_valid.any():
        # The evaluator takes the number of points from these arrays, so it needs all coordinates.
        points = {name: np.full(len(result), np.nan) for name in problem.domain} | points
        evaluator = ExpressionEvaluator(problem, solution, solution.unknowns, quantity.integrals)
        valid_points = {name: values[is_valid] for name, values in points.items()}
        result[is_valid] = evaluator.evaluate(quantity.expression, valid_points).values
    return result.reshape(shape)


def _check_coordinates(
    problem: Problem,
    quantity: Quantity,
    text: str,
    input_names: tuple[str, ...],
    coordinates: Mapping[str, ArrayLike],
) -> None:
    """Raise TypeError unless `coordinates` has what `quantity` of `problem`, parsed from `text`, depends on.

    It may have any other of `input_names`, except those that the quantity's location fixes.
    """
    required = {symbol.name for symbol in quantity.expression.free_symbols}
    required.update(name for name in input_names if name not in problem.domain)
    for integral in quantity.integrals:
        if quantity.expression.has(integral.symbol):
            required.update(integral.arguments)
    if problem.find_partials(quantity.expression) or has_normal(quantity.expression, problem):
        required.update(input_names)
    allowed_names = [name for name in input_names if name not in quantity.region.at]
    required_names = [name for name in allowed_names if name in required]
    if not set(required_names) <= set(coordinates) <= set(allowed_names):
        arguments = ", ".join([repr(text), *(f"{name}=..." for name in required_names)])
        raise TypeError(f"The call has the coordinates {list(coordinates)}. Use evaluate({arguments}).")
