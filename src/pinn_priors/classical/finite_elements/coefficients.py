"""Convert SymPy expressions to NGSolve's coefficient functions."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import TypeAlias

import ngsolve
import numpy as np
import sympy

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.finite_elements.mesh.curved_mesh import CurvedMesh, build_rules
from pinn_priors.problems.data.signals import Curve
from pinn_priors.problems.functions import (
    SMOOTH_FUNCTIONS,
    NumericFunction,
    build_operation_table,
    compile_evaluator,
    compile_vectorized,
)
from pinn_priors.problems.geometry.indicator import Inside
from pinn_priors.problems.model import TIME

Coefficient: TypeAlias = ngsolve.CoefficientFunction

TANH_SATURATION = 20.0
"""Beyond this argument tanh is 1 to double precision, and its numerator and denominator may overflow."""
CACHED_TIME_COUNT = 8
"""Projections are kept for this many times, since each Newton iteration returns to the stages of its step."""


def _compute_sign(x: Coefficient) -> Coefficient:
    """Return 1 where `x` is positive, -1 where it is negative, and otherwise 0."""
    return ngsolve.IfPos(x, 1, ngsolve.IfPos(-x, -1, 0))


def _compute_maximum(a: Coefficient | float, b: Coefficient | float) -> Coefficient:
    """Return the larger of `a` and `b`."""
    return ngsolve.IfPos(a - b, a, b)


def _compute_tanh(x: Coefficient) -> Coefficient:
    """Return the hyperbolic tangent of `x`, which NGSolve lacks."""
    return ngsolve.IfPos(TANH_SATURATION**2 - x * x, ngsolve.sinh(x) / ngsolve.cosh(x), _compute_sign(x))


def _compute_power(base: Coefficient | float, exponent: Coefficient | float) -> Coefficient:
    """Return `base` to the power `exponent`. An integer power is a product, and so allows a negative base."""
    if not isinstance(exponent, float) or not exponent.is_integer():
        return ngsolve.CF(base) ** ngsolve.CF(exponent)
    power = base ** int(abs(exponent))
    return power if exponent >= 0 else 1 / power


def _evaluate_curve(curve: Curve, x: Coefficient) -> Coefficient:
    """Return the tabulated function `curve` at `x`."""
    knots = curve.knots.tolist()
    clipped = _compute_maximum(-_compute_maximum(-x, -knots[-1]), knots[0])
    if not curve.derivative:
        return ngsolve.BSpline(2, [knots[0], *knots, knots[-1]], curve.values.tolist())(clipped)
    slope = ngsolve.BSpline(1, knots, curve.slopes[1:-1].tolist())(clipped)
    return ngsolve.IfPos((x - knots[0]) * (knots[-1] - x), slope, 0)


_MODULE = SimpleNamespace(
    **{name: _compute_tanh if name == "tanh" else getattr(ngsolve, name) for name in SMOOTH_FUNCTIONS},
    exp=ngsolve.exp,
    sign=_compute_sign,
)
OPERATIONS = {
    **build_operation_table(_MODULE, ngsolve.erf, lambda x: ngsolve.IfPos(x, x, -x), _compute_maximum),
    "Pow": _compute_power,
    "Signal": _evaluate_curve,
}
"""The operations on coefficient functions, by the class name of a SymPy node."""


class Projector:
    """Projects NumPy functions in L2 onto the polynomials of `degree` in each element of `mesh`."""

    def __init__(self, mesh: CurvedMesh, degree: int) -> None:
        sample_space = ngsolve.comp.IntegrationRuleSpace(mesh.mesh, order=degree)
        rules = sample_space.GetIntegrationRules() if mesh.dimension > 1 else build_rules(1, 2 * degree)
        self.positions = mesh.position(mesh.map_rules(rules))
        """[point, axis]: where a function is sampled, in mesh coordinates."""
        self.points = mesh.frame.from_mesh(self.positions)
        """The same in the user's units, as coordinate -> [point]."""
        self.space = ngsolve.L2(mesh.mesh, order=degree)
        self._samples = ngsolve.GridFunction(sample_space)
        trial, test = self.space.TnT()
        measure = ngsolve.dx(intrules=rules)
        mass = ngsolve.BilinearForm(trial * test * measure).Assemble().mat
        self._inverse_mass = mass.Inverse(inverse="sparsecholesky")
        self._load = ngsolve.LinearForm(self._samples * test * measure)

    def compute_coefficients(self, values: np.ndarray) -> np.ndarray:
        """Return the coefficients in `space` of the function that has `values`, [point], at `points`."""
        self._samples.vec.FV().NumPy()[:] = values
        return (self._inverse_mass * self._load.Assemble().vec).Evaluate().FV().NumPy().copy()

    def project_values(self, values: np.ndarray) -> ngsolve.GridFunction:
        """Return the projection of the function that has `values`, [point], at `points`."""
        projection = ngsolve.GridFunction(self.space)
        projection.vec.FV().NumPy()[:] = self.compute_coefficients(values)
        return projection


class _Projection:
    """The projection by `projector` of `node`, an expression in the coordinates, at one time."""

    def __init__(self, projector: Projector, node: sympy.Expr) -> None:
        self.function = ngsolve.GridFunction(projector.space)
        self.is_steady = not node.has(sympy.Symbol(TIME))
        evaluate = compile_vectorized([node], [TIME, *projector.points])
        self._compute_coefficients = lru_cache(CACHED_TIME_COUNT)(
            lambda time: projector.compute_coefficients(evaluate(time, *projector.points.values())[:, 0])
        )

    def set_time(self, time: float) -> None:
        """Make `function` the projection at `time`."""
        self.function.vec.FV().NumPy()[:] = self._compute_coefficients(time)


class CoefficientCompiler:
    """Converts expressions on `mesh` whose symbols stand for `inputs`, coefficient functions by name.

    A function that only NumPy can evaluate is projected onto polynomials of `degree`.
    """

    def __init__(self, mesh: CurvedMesh, degree: int, inputs: Mapping[str, Coefficient]) -> None:
        self._mesh = mesh
        self._degree = degree
        self._inputs = dict(inputs)
        self._time = 0.0
        self._projections: dict[sympy.Expr, sympy.Symbol] = {}
        self._evolving_projections: list[_Projection] = []

    @cached_property
    def _projector(self) -> Projector:
        return Projector(self._mesh, self._degree)

    def set_time(self, time: float) -> None:
        """Project the functions that vary in time at `time`, for all later evaluations."""
        self._time = time
        for projection in self._evolving_projections:
            projection.set_time(time)

    def _project_node(self, node: sympy.Expr) -> None:
        """Add an input for `node`. Raises NoReference if it depends on anything but the coordinates."""
        if not {symbol.name for symbol in node.free_symbols} <= {TIME, *self._mesh.frame.names}:
            raise NoReference(f"the finite elements cannot evaluate {node}, which depends on the solution")
        projection = _Projection(self._projector, node)
        projection.set_time(self._time)
        if not projection.is_steady:
            self._evolving_projections.append(projection)
        symbol = sympy.Symbol(f"(projection {len(self._projections)})")
        self._projections[node] = symbol
        self._inputs[symbol.name] = projection.function

    def compile_expressions(self, expressions: Sequence[sympy.Expr]) -> list[Coefficient]:
        """Return a coefficient function for each of `expressions`. They share their subexpressions."""
        for expression in expressions:
            for node in expression.atoms(NumericFunction, Inside) - self._projections.keys():
                self._project_node(node)
        replaced = [expression.xreplace(self._projections) for expression in expressions]
        values = compile_evaluator(replaced, list(self._inputs), OPERATIONS)(*self._inputs.values())
        return [ngsolve.CF(value) for value in values]
