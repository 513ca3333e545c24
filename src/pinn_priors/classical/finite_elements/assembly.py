"""Assemble the residual and the Jacobians of a weak form on a finite-element space."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import ngsolve
import numpy as np
import sympy
from scipy import sparse

from pinn_priors.classical.finite_elements.coefficients import Coefficient, CoefficientCompiler
from pinn_priors.classical.finite_elements.forms.model import (
    EXTRA_DIFFUSION,
    PENALTY,
    MeshRegion,
    Point,
    Term,
    WeakForm,
    list_space_derivatives,
)
from pinn_priors.classical.finite_elements.mesh.curved_mesh import build_rules
from pinn_priors.classical.finite_elements.spaces import Space
from pinn_priors.problems.functions import compile_vectorized
from pinn_priors.problems.model import TIME, get_normal_symbol
from pinn_priors.problems.partials import Partial

PENALTY_FACTOR = 20.0
"""Nitsche's penalty over degree^2/height. It must exceed the constant of an inverse inequality, about 3."""
EXTRA_QUADRATURE_ORDER = 2
"""The quadrature's order beyond twice the degree, for curved elements and variable coefficients."""

State = Sequence[np.ndarray]
"""The coefficients of all variables, then those of each derivative in time."""


class Integrand(NamedTuple):
    """A `term` of a weak form, or a term of its derivative by `trial`, which that partial multiplies."""

    term: Term
    trial: Partial | None = None


class CompiledForm:
    """The weak `form` with its symbolic Jacobians, which all discretizations of it share."""

    def __init__(self, form: WeakForm) -> None:
        self.form = form
        self.time_order = max(form.time_orders.values())
        self.residual = [Integrand(term) for term in form.terms]
        self.jacobians: list[list[Integrand]] = [[] for _ in range(self.time_order + 1)]
        for term in form.terms:
            for partial in form.find_partials(term.coefficient):
                derivative = term._replace(coefficient=term.coefficient.diff(partial.symbol))
                self.jacobians[partial.by.count(TIME)].append(Integrand(derivative, partial))
        coefficients = [integrand.term.coefficient for jacobian in self.jacobians for integrand in jacobian]
        self.is_linear = not form.find_partials(*coefficients)
        self.has_constant_jacobians = self.is_linear and not any(
            coefficient.has(sympy.Symbol(TIME)) for coefficient in coefficients
        )
        self.is_autonomous = not any(term.coefficient.has(sympy.Symbol(TIME)) for term in form.terms)


class Assembler:
    """Evaluates the `compiled` weak form on `space`. Its symbols `parameter_names` have adjustable values."""

    def __init__(self, space: Space, compiled: CompiledForm, parameter_names: Iterable[str] = ()) -> None:
        self.space = space
        self.compiled = compiled
        self._parameters = {
            name: ngsolve.Parameter(0) for name in (TIME, EXTRA_DIFFUSION.name, *parameter_names)
        }
        self._functions = [ngsolve.GridFunction(space.product) for _ in compiled.jacobians]
        self._trials = dict(zip(space.variables, space.product.TrialFunction(), strict=True))
        self._tests = dict(zip(space.variables, space.product.TestFunction(), strict=True))
        frame = space.mesh.frame
        normal = ngsolve.specialcf.normal(space.mesh.dimension)
        self._conormal = [normal[axis] * (1 / scale) for axis, scale in enumerate(frame.scales)]
        self._facet_measure_factor = ngsolve.sqrt(
            sum((component * component for component in self._conormal), ngsolve.CF(0))
        )
        self._compiler = CoefficientCompiler(space.mesh, space.degree, self._build_inputs())
        self._point_rows: dict[tuple[Point, Partial], sparse.csr_array] = {}
        self.is_essential = np.zeros(space.size, bool)
        for term in compiled.form.terms:
            if term.is_essential and isinstance(term.domain, MeshRegion):
                self.is_essential[space.find_facet_indices(term.test.field, term.domain)] = True

    def _build_inputs(self) -> dict[str, Coefficient]:
        """Return symbol name -> coefficient function, for every symbol that the weak form may have."""
        space = self.space
        frame = space.mesh.frame
        inputs = dict(self._parameters)
        for axis, name in enumerate(frame.names):
            inputs[name] = frame.origin[axis] + frame.scales[axis] * space.mesh.position[axis]
            inputs[get_normal_symbol(name).name] = self._conormal[axis] / self._facet_measure_factor
        inputs[PENALTY.name] = (
            PENALTY_FACTOR * space.degree**2 * self._facet_measure_factor / ngsolve.specialcf.mesh_size
        )
        form = self.compiled.form
        for partial in form.find_partials(*(term.coefficient for term in form.terms)):
            components = self._functions[partial.by.count(TIME)].components
            inputs[partial.symbol.name] = space.differentiate(
                components[list(space.variables).index(partial.field)], partial
            )
        return inputs

    def set_parameter(self, name: str, value: float) -> None:
        """Give the symbol `name`, such as the time, `value` in all later evaluations."""
        self._parameters[name].Set(value)
        if name == TIME:
            self._compiler.set_time(value)

    def _load_state(self, state: State) -> None:
        """Copy `state` into the grid functions that the coefficients read. Missing derivatives are zero."""
        for order, function in enumerate(self._functions):
            function.vec.FV().NumPy()[:] = state[order] if order < len(state) else 0.0

    def _build_integral(self, function: Coefficient, region: MeshRegion) -> ngsolve.comp.SumOfIntegrals:
        """Return the integral of `function` over `region`, in the measure of the user's coordinates."""
        mesh = self.space.mesh
        rules = build_rules(mesh.dimension - region.is_facet, 2 * self.space.degree + EXTRA_QUADRATURE_ORDER)
        scaled = float(np.prod(mesh.frame.scales)) * function
        elements = mesh.select_region(*region)
        if region.is_facet:
            return (self._facet_measure_factor * scaled).Compile() * ngsolve.ds(
                definedon=elements, skeleton=True, intrules=rules
            )
        return scaled.Compile() * ngsolve.dx(definedon=elements, intrules=rules)

    def _add_integrals(
        self, target: ngsolve.LinearForm | ngsolve.BilinearForm, integrands: Sequence[Integrand]
    ) -> None:
        """Add `integrands` to the form `target`, with one integrator per region and pair of variables."""
        sums: dict[tuple[MeshRegion, str, str | None], Coefficient] = {}
        coefficients = self._compiler.compile_expressions(
            [integrand.term.coefficient for integrand in integrands]
        )
        for (term, trial), coefficient in zip(integrands, coefficients, strict=True):
            assert isinstance(term.domain, MeshRegion)
            product = coefficient * self.space.differentiate(self._tests[term.test.field], term.test)
            if trial:
                product = product * self.space.differentiate(self._trials[trial.field], trial)
            key = (term.domain, term.test.field, trial and trial.field)
            sums[key] = sums[key] + product if key in sums else product
        for (region, _, _), function in sums.items():
            target += self._build_integral(function, region)

    @staticmethod
    def _select_integrals(integrands: Sequence[Integrand], is_essential: bool) -> list[Integrand]:
        """Return those of `integrands` that are over a region of the mesh and match `is_essential`."""
        return [
            integrand
            for integrand in integrands
            if isinstance(integrand.term.domain, MeshRegion)
            and integrand.term.is_essential == is_essential
            and integrand.term.coefficient != 0
        ]

    @cached_property
    def _linear_forms(self) -> list[ngsolve.LinearForm]:
        """The integrals of the residual: the ordinary ones, then the essential ones."""
        forms = [ngsolve.LinearForm(self.space.product) for _ in range(2)]
        for form, is_essential in zip(forms, (False, True), strict=True):
            self._add_integrals(form, self._select_integrals(self.compiled.residual, is_essential))
        return forms

    def _get_point_row(self, point: Point, partial: Partial) -> sparse.csr_array:
        """Return the row, [1, coefficient], whose product with coefficients is `partial` at `point`."""
        space = self.space
        key = (point, Partial(partial.field, list_space_derivatives(partial)))
        if key not in self._point_rows:
            row = np.zeros(space.size)
            if space.variables[partial.field].is_scalar:
                row[space.slices[partial.field]] = 1
            else:
                functional = ngsolve.LinearForm(space.product)
                position = space.mesh.frame.to_mesh(dict(point.location))
                functional += space.differentiate(self._tests[partial.field], partial)(*position.tolist())
                row[:] = functional.Assemble().vec.FV().NumPy()
            self._point_rows[key] = sparse.csr_array(row[None])
        return self._point_rows[key]

    def _evaluate_at_point(self, point: Point, expression: sympy.Expr) -> float:
        """Return `expression` at `point`, for the loaded state and parameters."""
        values = {name: parameter.Get() for name, parameter in self._parameters.items()} | dict(
            point.location
        )
        for partial in self.compiled.form.find_partials(expression):
            vector = self._functions[partial.by.count(TIME)].vec.FV().NumPy()
            values[partial.symbol.name] = (self._get_point_row(point, partial) @ vector)[0]
        return float(compile_vectorized([expression], list(values))(*values.values())[0])

    def compute_residual(self, state: State) -> np.ndarray:
        """Return [coefficient]: the weak form for each test function, at `state`."""
        self._load_state(state)
        ordinary, essential = (form.Assemble().vec.FV().NumPy() for form in self._linear_forms)
        for term in self.compiled.form.terms:
            if isinstance(term.domain, Point):
                row = self._get_point_row(term.domain, term.test)
                ordinary[row.indices] += self._evaluate_at_point(term.domain, term.coefficient) * row.data
        return np.where(self.is_essential, essential, ordinary)

    def _assemble_matrix(self, integrands: Sequence[Integrand]) -> sparse.csr_array:
        """Return the matrix of the bilinear `integrands`, which are over regions of the mesh."""
        shape = (self.space.size,) * 2
        if not integrands:
            return sparse.csr_array(shape)
        form = ngsolve.BilinearForm(self.space.product, check_unused=False)
        self._add_integrals(form, integrands)
        values, columns, row_starts = form.Assemble().mat.CSR()
        matrix = sparse.csr_array(
            (np.array(values), np.array(columns), np.array(row_starts, np.int32)), shape
        )
        matrix.eliminate_zeros()
        return matrix

    def compute_jacobian(self, state: State, time_order: int = 0) -> sparse.csr_array:
        """Return the derivative of the residual at `state` by its derivative of `time_order` in time."""
        self._load_state(state)
        integrands = self.compiled.jacobians[time_order]
        matrix = self._assemble_matrix(self._select_integrals(integrands, is_essential=False))
        for term, trial in integrands:
            if isinstance(term.domain, Point) and trial:
                factor = self._evaluate_at_point(term.domain, term.coefficient)
                matrix += sparse.csr_array(
                    factor
                    * self._get_point_row(term.domain, term.test).T
                    @ self._get_point_row(term.domain, trial)
                )
        essential = self._assemble_matrix(self._select_integrals(integrands, is_essential=True))
        return _select_rows(matrix, ~self.is_essential) + _select_rows(essential, self.is_essential)


def _select_rows(matrix: sparse.csr_array, is_selected: np.ndarray) -> sparse.csr_array:
    """Return `matrix`, which is modified, with zeros in the rows other than those that are `is_selected`."""
    matrix.data[np.repeat(~is_selected, np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    return matrix
