"""An initial-value problem in one coordinate, of any order, as an explicit first-order system in CasADi."""

from dataclasses import dataclass
from functools import lru_cache

import casadi
import numpy as np
import sympy

from pinn_priors.classical.optimal_control.casadi_model import CASADI
from pinn_priors.problems.analysis.nonsmooth_features import find_features
from pinn_priors.problems.functions import compile_evaluator
from pinn_priors.problems.model import Coordinate, Problem
from pinn_priors.problems.partials import Partial


@dataclass(frozen=True, eq=False)
class FirstOrderSystem:
    """y' = rates(x, y, unknowns) from y = initial(unknowns). y has the fields and their lower derivatives."""

    coordinate: Coordinate
    states: list[Partial]
    rates: casadi.Function
    initial: casadi.Function
    breakpoints: np.ndarray
    """Where an equation jumps, kinks or has a narrow feature, whatever the unknowns are."""
    has_further_conditions: bool
    """Whether the problem has conditions that the system leaves out."""


@lru_cache(maxsize=4)
def reduce_to_first_order(problem: Problem) -> FirstOrderSystem | None:
    """Return `problem` as a first-order system, or None if it is no explicit initial-value problem.

    Its equations must be linear in the highest derivatives, and its conditions at the low end linear in the
    lower ones. Inequalities and conditions elsewhere are left out.
    """
    axis = problem.coordinates[0]
    if len(problem.coordinates) > 1 or axis.periodic or problem.controls or not problem.geometry.is_box:
        return None
    if problem.space and not problem.is_tensor_product:
        return None
    equations = [equation.residual for equation in problem.equations if equation.key[0] != "conditions"]
    starts = [c.residual for c in problem.side_conditions if c.region.at[axis.name] == axis.low]
    orders = dict.fromkeys(problem.names, 0)
    for partial in problem.find_partials(*equations):
        orders[partial.field] = max(orders[partial.field], len(partial.by))
    states = [Partial(name, (axis.name,) * k) for name, order in orders.items() for k in range(order)]
    highest = [Partial(name, (axis.name,) * order) for name, order in orders.items()]
    starts = [residual for residual in starts if problem.find_partials(residual)][: len(states)]
    if min(orders.values()) == 0 or not set(problem.find_partials(*starts)) <= set(states):
        return None

    position = casadi.SX.sym("x")
    state_vector = casadi.SX.sym("y", len(states))
    highest_vector = casadi.SX.sym("highest", len(highest))
    unknown_vector = casadi.SX.sym("unknowns", len(problem.unknowns))
    names = [axis.name, *(partial.symbol.name for partial in states + highest), *problem.guesses]
    arguments = casadi.vertsplit(casadi.vertcat(position, state_vector, highest_vector, unknown_vector))

    def convert_to_casadi(residuals: list[sympy.Expr]) -> casadi.SX:
        return casadi.vertcat(*map(casadi.SX, compile_evaluator(residuals, names, CASADI)(*arguments)))

    highest_values = _solve_linear(convert_to_casadi(equations), highest_vector)
    initial_values = _solve_linear(
        casadi.substitute(convert_to_casadi(starts), position, axis.low), state_vector
    )
    if highest_values is None or initial_values is None:
        return None
    values = dict(zip(states, casadi.vertsplit(state_vector), strict=True))
    values.update(zip(highest, casadi.vertsplit(highest_values), strict=True))
    rates = casadi.vertcat(*(values[state.differentiate_by(axis.name)] for state in states))
    return FirstOrderSystem(
        axis,
        states,
        casadi.Function("rates", [position, state_vector, unknown_vector], [rates]),
        casadi.Function("initial", [unknown_vector], [initial_values]),
        find_features(equations, axis.name, (axis.low, axis.high)).locations,
        has_further_conditions=len(problem.conditions) > len(equations) + len(starts),
    )


def _solve_linear(residuals: casadi.SX, variables: casadi.SX) -> casadi.SX | None:
    """Solve `residuals` = 0 for the symbols `variables`, and return the solution as a CasADi expression.

    Return None unless the system is square, linear in `variables` and structurally nonsingular.
    """
    matrix = casadi.jacobian(residuals, variables)
    is_regular = matrix.is_square() and casadi.sprank(matrix) == variables.numel()
    if not is_regular or casadi.depends_on(matrix, variables):
        return None
    offset = casadi.substitute(residuals, variables, casadi.SX.zeros(variables.numel()))
    return casadi.densify(casadi.solve(matrix, -offset))
