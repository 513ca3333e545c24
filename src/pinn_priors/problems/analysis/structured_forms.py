"""Two structures that solvers recognize in the model: state space, and drift-diffusion. Both need a box."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, final

import numpy as np
import sympy

from pinn_priors.problems.analysis.state_space import ClassifiedConditions, Constraint, VariableObservations
from pinn_priors.problems.functions import Sign, compile_vectorized
from pinn_priors.problems.model import INTERIOR, TIME, Problem, Region
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.problems.partials import Partial

DENSITY_GRID_SIZE = 2**17 + 1
"""The number of points at which an initial density is sampled, so that narrow spikes are resolved."""


@dataclass(frozen=True, eq=False)
class Equations:
    """The base class of the structured forms of the problem `source`, with times from `start` to `end`."""

    source: Problem
    start: float
    end: float

    @property
    def horizon(self) -> float:
        """The length of the time range."""
        return self.end - self.start

    @property
    def variables(self) -> list[str]:
        """The names of the positional arguments of this form's NumPy functions, such as t and states."""
        raise NotImplementedError

    def compile_function(self, *expressions: sympy.Expr) -> Callable[..., np.ndarray]:
        """Return a NumPy function that evaluates the SymPy `expressions` as [..., expression].

        Its arguments are `self.variables`: t, the states and the controls of an ODE, or x and t of a PDE.
        """
        return compile_vectorized(expressions, self.variables)

    def __getstate__(self) -> dict[str, Any]:
        """Return the dataclass fields by name for pickling, without the unpicklable cached functions."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@final
@dataclass(frozen=True, eq=False)
class Ode(Equations):
    """States driven by `dynamics` from `initial`, possibly with controls. Variables: t, states, controls.

    The unknowns are the last states. Their rates are zero and their initial values are `free`, so that a
    solver needs no special case for them, and no condition couples two times.
    """

    states: list[str]
    controls: list[str]
    dynamics: list[sympy.Expr]
    initial: np.ndarray
    fixed: list[int]
    """The indices of the states that have a `target`."""
    target: np.ndarray
    lower: np.ndarray
    """The lower bound of each of `names`."""
    upper: np.ndarray
    running_cost: sympy.Expr
    terminal_cost: sympy.Expr
    free: list[int]
    """The indices of the states whose initial value is optimized. Their entries in `initial` are guesses."""
    constraints: list[Constraint]
    observations: list[VariableObservations]

    @classmethod
    def from_problem(cls, problem: Problem) -> Self | None:
        """Return `problem` as an explicit first-order system x' = f(t, x, u), or None if it is not one.

        Unknown constants become extra states with zero derivatives. Without those or controls, each state
        needs an initial value and no other condition.
        """
        if problem.is_reconstruction:
            return None
        conditions = ClassifiedConditions.from_problem(problem) if problem.is_tensor_product else None
        if conditions is None:
            return None
        states = [*problem.states, *problem.guesses]
        names = states + problem.controls
        free = [index for index, name in enumerate(states) if name not in conditions.initial]
        needs_optimization = free or conditions.target or conditions.constraints or problem.bounded
        if needs_optimization and not (problem.controls or problem.unknowns):
            return None
        costs = _split_costs(problem, conditions.end)
        if costs is None:
            return None
        initial = problem.guesses | conditions.guessed_initial | conditions.initial
        lower = conditions.lower | {unknown.name: unknown.low for unknown in problem.unknowns}
        upper = conditions.upper | {unknown.name: unknown.high for unknown in problem.unknowns}
        return cls(
            source=problem,
            start=conditions.start,
            end=conditions.end,
            states=states,
            controls=problem.controls,
            dynamics=[conditions.rates.get(name, sympy.S.Zero) for name in states],
            initial=np.array([initial.get(name, 0.0) for name in states]),
            fixed=[index for index, name in enumerate(states) if name in conditions.target],
            target=np.array([conditions.target[name] for name in states if name in conditions.target]),
            lower=np.array([lower.get(name, -np.inf) for name in names]),
            upper=np.array([upper.get(name, np.inf) for name in names]),
            running_cost=costs.running,
            terminal_cost=costs.terminal,
            free=free,
            constraints=conditions.constraints,
            observations=[
                VariableObservations(
                    names.index(rows.field), rows.columns[TIME], rows.measured_values, rows.weights
                )
                for rows in problem.data
            ],
        )

    @property
    def is_optimization(self) -> bool:
        """Whether there are controls or initial values to optimize, unlike in an initial-value problem."""
        return bool(self.controls or self.free)

    @property
    def unknowns(self) -> list[int]:
        """The indices of the states that represent unknown constants."""
        return list(range(len(self.source.states), len(self.states)))

    @property
    def known_initial_indices(self) -> list[int]:
        """The indices of the states whose initial value is prescribed."""
        return [index for index in range(len(self.states)) if index not in self.free]

    @property
    def field_columns(self) -> list[int]:
        """The indices of the true states and the controls in the vector of all variables.

        That vector has the states, the unknown constants, and then the controls.
        """
        return [self.names.index(name) for name in self.source.names]

    def extract_unknowns(self, variables: np.ndarray) -> dict[str, float]:
        """Return name -> value for the unknown constants in the vector `variables`.

        `variables` has the states, the unknown constants and the controls at one time.
        """
        return {self.names[index]: float(variables[index]) for index in self.unknowns}

    def join_variables(self, fields: np.ndarray, unknowns: Mapping[str, float]) -> np.ndarray:
        """Return an array, [..., variable], of the states, the unknown constants and the controls.

        `fields`, [..., field], has the states and the controls. `unknowns` has the constants by name.
        """
        values = np.empty((*fields.shape[:-1], len(self.names)))
        values[..., self.field_columns] = fields
        values[..., self.unknowns] = [unknowns[name] for name in self.source.guesses]
        return values

    def compute_actual_times(self, t: np.ndarray, variables: np.ndarray) -> np.ndarray:
        """Return the solver's times `t` in the user's time, which differs if the time range is free.

        The unknown constants that set that range are read from `variables`, the vector of the states, those
        constants and the controls at one time.
        """
        return self.source.to_actual({TIME: t}, self.extract_unknowns(variables))[TIME]

    def replace_free_initial(self, variables: np.ndarray) -> Self:
        """Return a copy whose guesses for the optimized initial values are taken from `variables`.

        `variables` is a vector that starts with the states. Return `self` if no initial value is optimized,
        or if a new guess is not finite.
        """
        if not (self.free and np.isfinite(variables[self.free]).all()):
            return self
        initial = self.initial.copy()
        initial[self.free] = variables[self.free]
        return replace(self, initial=initial)

    @cached_property
    def mixed_constraint_indices(self) -> list[int]:
        """The indices in `constraints` of the path inequalities that contain a control."""
        control_symbols = self.symbols[len(self.states) :]
        return [
            index
            for index, constraint in enumerate(self.constraints)
            if constraint.inequality and constraint.time is None and constraint.residual.has(*control_symbols)
        ]

    @property
    def names(self) -> list[str]:
        """The names of the states, the unknown constants and the controls, in that order."""
        return self.states + self.controls

    @property
    def bounded(self) -> bool:
        """Whether a state or a control has a finite bound, or a constraint is an inequality."""
        has_finite_bound = np.isfinite([self.lower, self.upper])[:, self.field_columns].any()
        return bool(has_finite_bound or any(constraint.inequality for constraint in self.constraints))

    @property
    def variables(self) -> list[str]:
        """The argument names of the NumPy functions: t, the states, unknown constants and controls."""
        return [TIME, *self.names]

    @cached_property
    def symbols(self) -> list[sympy.Symbol]:
        """The SymPy symbols of the states, the unknown constants and the controls, in that order."""
        return [sympy.Symbol(name) for name in self.names]

    @cached_property
    def jacobian(self) -> list[list[sympy.Expr]]:
        """The symbolic Jacobian of the right-hand side, as nested lists [equation][state or control]."""
        rows = []
        for rate in self.dynamics:
            rate_symbols = rate.free_symbols
            rows.append(
                [rate.diff(symbol) if symbol in rate_symbols else sympy.S.Zero for symbol in self.symbols]
            )
        return rows

    @cached_property
    def affine(self) -> bool:
        """Whether the dynamics are linear in the states and controls, apart from a term in time."""
        # A sign or a step has a zero derivative, yet is not linear.
        jumps = (jump for rate in self.dynamics for jump in rate.atoms(Sign))
        derivatives = (derivative for row in self.jacobian for derivative in row)
        return all(expression.free_symbols <= {sympy.Symbol(TIME)} for expression in (*jumps, *derivatives))

    @cached_property
    def dependent_rate_indices(self) -> list[list[int]]:
        """Per state or control, a list of the indices of the states whose derivative depends on it."""
        symbols_by_rate = [rate.free_symbols for rate in self.dynamics]
        return [
            [row for row, rate_symbols in enumerate(symbols_by_rate) if symbol in rate_symbols]
            for symbol in self.symbols
        ]

    @cached_property
    def rates(self) -> Callable[..., np.ndarray]:
        """A NumPy function of (t, *states, *controls) that gives the right-hand side as [..., state]."""
        return self.compile_function(*self.dynamics)

    @cached_property
    def decay_rates(self) -> Callable[..., np.ndarray]:
        """A NumPy function of (t, *states, *controls) that gives df_i/dx_i as [..., state].

        This is the diagonal of the Jacobian of the right-hand side f, so it is negative for a decay.
        """
        return self.compile_function(*(row[state] for state, row in enumerate(self.jacobian)))

    @cached_property
    def state_jacobian(self) -> Callable[..., np.ndarray]:
        """A NumPy function of (t, *states, *controls) that gives df/dx as [..., equation, state]."""
        state_count = len(self.states)
        nonzero_indices = [
            (row, column) for column in range(state_count) for row in self.dependent_rate_indices[column]
        ]
        evaluate_entries = self.compile_function(
            *(self.jacobian[row][column] for row, column in nonzero_indices)
        )
        rows, columns = np.array(nonzero_indices, int).reshape(-1, 2).T

        def evaluate_jacobian(*values: Any) -> np.ndarray:
            """Return df/dx as [..., equation, state] at `values`: t, the states and the controls."""
            entries = evaluate_entries(*values)
            matrix = np.zeros((*entries.shape[:-1], state_count, state_count))
            matrix[..., rows, columns] = entries
            return matrix

        return evaluate_jacobian


class _BolzaCosts(NamedTuple):
    running: sympy.Expr
    terminal: sympy.Expr


def _split_costs(problem: Problem, end_time: float) -> _BolzaCosts | None:
    """Return the running cost's integrand and the terminal cost at `end_time` of `problem`.

    Data misfits are left out. Return None if a cost is at another time or has a derivative, or if the
    terminal cost has a control.
    """
    end_region = Region(((TIME, end_time),))
    running = sympy.Add(*(cost.integrand for cost in problem.costs if cost.region == INTERIOR))
    terminal = sympy.Add(*(cost.integrand for cost in problem.costs if cost.region == end_region))
    if (
        any(cost.region not in (INTERIOR, end_region, *problem.data) for cost in problem.costs)
        or any(partial.by for partial in problem.find_partials(running, terminal))
        or any(partial.field in problem.controls for partial in problem.find_partials(terminal))
    ):
        return None
    return _BolzaCosts(running, terminal)


class DensitySamples(NamedTuple):
    """A `density` on the uniform grid `x`. Both have the shape [point]."""

    x: np.ndarray
    density: np.ndarray


@dataclass(frozen=True, eq=False)
class FokkerPlanck(Equations):
    """p_t = -(drift p)_x + (diffusion p)_xx, with p = 0 at both ends. Variables: x, t."""

    left: float
    right: float
    drift: sympy.Expr
    diffusion: sympy.Expr
    density: sympy.Expr
    """The initial density."""

    @classmethod
    def from_problem(cls, problem: Problem) -> Self | None:
        """Return `problem` as p_t = -(drift p)_x + (diffusion p)_xx, with its ranges and initial density.

        Return None unless it is stated as a conservation law in time on a box.
        """
        if problem.is_reconstruction:
            return None
        if not problem.is_conservation_law or problem.time is None or not problem.is_tensor_product:
            return None
        (axis,) = problem.space
        (equation,) = problem.equations
        density = Partial(problem.names[0])
        assert equation.flux is not None
        diffusion = -equation.flux.diff(density.differentiate_by(axis.name).symbol)
        drift = equation.flux.diff(density.symbol) + diffusion.diff(sympy.Symbol(axis.name))
        (initial_condition,) = (
            condition for condition in problem.side_conditions if TIME in condition.region.at
        )
        return cls(
            source=problem,
            start=problem.time.low,
            end=problem.time.high,
            left=axis.low,
            right=axis.high,
            drift=drift,
            diffusion=diffusion,
            density=density.symbol - initial_condition.residual,
        )

    @property
    def width(self) -> float:
        """The length of the range in space."""
        return self.right - self.left

    @property
    def variables(self) -> list[str]:
        """The argument names of this equation's NumPy functions: x, then t."""
        return ["x", TIME]

    def evaluate_initial_density(self, x: np.ndarray) -> np.ndarray:
        """Return the initial density at `x`, with the shape of `x`."""
        return self.compile_function(self.density)(x, self.start)[..., 0]

    def sample_initial_density(self) -> DensitySamples:
        """Return a uniform grid of `DENSITY_GRID_SIZE` points, and the initial density on it."""
        x = np.linspace(self.left, self.right, DENSITY_GRID_SIZE)
        return DensitySamples(x, self.evaluate_initial_density(x))


Structured = Ode | FokkerPlanck


def detect_structure(problem: Problem) -> Structured | None:
    """Return `problem` as a `FokkerPlanck` equation or an explicit `Ode`, or None if it is neither.

    A problem with parameters is neither, since the solvers of these forms cover one design.
    """
    if problem.parameters:
        return None
    return FokkerPlanck.from_problem(problem) or Ode.from_problem(problem)


def build_structured_form(definition: Mapping[str, Any]) -> Structured:
    """Return the `Ode` or `FokkerPlanck` for `definition`, a problem serialized as plain data.

    The problem must have one of these two forms.
    """
    structure = detect_structure(translate_definition(definition))
    assert structure is not None
    return structure
