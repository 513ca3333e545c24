"""The terms of a weak form on the boundary, for any mixture of conditions.

Integration by parts leaves each equation's normal flux f on the boundary. Let z be the normal derivatives of
the fields, and the pressures. If the conditions are C = 0, with A = df/dz and B = dC/dz, then f is replaced
by f - A B^+ C, where B^+ is the pseudo-inverse. That changes nothing for the exact solution, and removes z
from f. A condition C on a combination of values, such as slip, enters as Nitsche's term: it has the row dC/du
in B, and is multiplied by a penalty. A condition on the value of one field replaces that field's equation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.classical.finite_elements.forms.divergence_form import DivergenceForm
from pinn_priors.classical.finite_elements.forms.model import (
    PENALTY,
    Point,
    Term,
    Variable,
    build_terms,
    list_space_derivatives,
)
from pinn_priors.classical.finite_elements.forms.pairing import Pair
from pinn_priors.classical.finite_elements.forms.probe import VARIATION_TOLERANCE, Probe
from pinn_priors.classical.finite_elements.mesh.partition import Part
from pinn_priors.problems.model import Condition, get_normal_symbol
from pinn_priors.problems.partials import Partial

RANK_TOLERANCE = 1e-7
"""Normalized conditions are dependent if their smallest singular value is below this."""


class _Row(NamedTuple):
    """A relation `residual` = 0 on the boundary, with the `derivatives` that form its row of B."""

    residual: sympy.Expr
    derivatives: list[sympy.Expr]
    condition: Condition | None
    """None for a first-order equation, which also holds on the boundary."""


@dataclass
class BoundaryTerms:
    """The `terms` on a part of the boundary, and the conditions that they do not impose with certainty."""

    terms: list[Term] = field(default_factory=list)
    unused_conditions: list[Condition] = field(default_factory=list)
    unknown_fluxes: list[Variable] = field(default_factory=list)
    """At an end of a line, the fluxes that no condition gives."""


class BoundaryTermBuilder:
    """Builds boundary terms for the equations of `pairs`, whose divergence `forms` are listed by field."""

    def __init__(self, probe: Probe, pairs: Sequence[Pair], forms: Mapping[str, DivergenceForm]) -> None:
        self.probe = probe
        self.problem = probe.problem
        self.partition = probe.partition
        self.pairs = pairs
        self.forms = forms

    def build_boundary_terms(self, conditions: Sequence[Condition], parts: Sequence[Part]) -> BoundaryTerms:
        """Return the terms that impose `conditions` on the facets `parts`. Raises NoReference."""
        result = BoundaryTerms()
        prescribed_fields: set[str] = set()
        flux_conditions = []
        for condition in conditions:
            if condition.point_sources and self._is_on_values(condition):
                raise NoReference(
                    f"the finite elements cannot impose a delta on a value at {condition.region}"
                )
            name = self._find_prescribed_field(condition)
            if name is None:
                flux_conditions.append(condition)
            elif name in prescribed_fields:
                result.unused_conditions.append(condition)
            else:
                prescribed_fields.add(name)
                result.terms += self._build_essential_terms(condition, name, parts)
        if not parts[0].is_boundary:
            result.unused_conditions += flux_conditions
        elif not self.is_on_axis(parts[0]):
            free_fields = [pair.field for pair in self.pairs if pair.field not in prescribed_fields]
            self._add_flux_terms(result, flux_conditions, free_fields, parts)
        return result

    def is_on_axis(self, part: Part) -> bool:
        """Return True if the facet `part` lies on an axis of symmetry, through which nothing flows."""
        axes = (axis for form in self.forms.values() for axis in form.axes.items())
        return any(self.partition.is_in_plane(part, name, value) for name, value in axes)

    def _is_on_values(self, condition: Condition) -> bool:
        """Return True if `condition` has no pressure and no derivative in space."""
        pressures = {pair.field for pair in self.pairs if pair.is_pressure}
        partials = self.problem.find_partials(condition.residual)
        return not any(list_space_derivatives(partial) or partial.field in pressures for partial in partials)

    def _find_prescribed_field(self, condition: Condition) -> str | None:
        """Return the field whose value `condition` prescribes, or None if it is of another kind."""
        names = {partial.field for partial in self.problem.find_partials(condition.residual)}
        return names.pop() if len(names) == 1 and self._is_on_values(condition) else None

    def _build_essential_terms(self, condition: Condition, name: str, parts: Sequence[Part]) -> list[Term]:
        """Return the terms that project the value of the field `name` in `condition` onto `parts`."""
        derivative = condition.residual.diff(self.problem.find_partials(condition.residual)[-1].symbol)
        # Conditions that meet at a corner share rows, so each must have the same sign and size.
        divisor = float(np.nan_to_num(self.probe.evaluate([derivative], parts)[0, 0])) or 1.0
        return build_terms(
            self.partition, parts, Partial(name), condition.residual / divisor, is_essential=True
        )

    def _differentiate_by_normal_values(self, expression: sympy.Expr) -> list[sympy.Expr]:
        """Return, per field, the derivative of `expression` by its normal derivative, or by a pressure."""
        derivatives = []
        for pair in self.pairs:
            if pair.is_pressure:
                derivatives.append(expression.diff(Partial(pair.field).symbol))
            else:
                names = self.partition.frame.names
                terms = (
                    get_normal_symbol(name) * expression.diff(Partial(pair.field, (name,)).symbol)
                    for name in names
                )
                derivatives.append(sympy.Add(*terms))
        return derivatives

    def _list_rows(self, conditions: Sequence[Condition]) -> list[_Row]:
        """Return the relations on a boundary with `conditions`: those on values first, constraints last."""
        rows = []
        for condition in sorted(conditions, key=lambda condition: not self._is_on_values(condition)):
            residual = condition.residual
            for partial in self.problem.find_partials(condition.residual):
                if len(list_space_derivatives(partial)) > 1:
                    raise NoReference(f"the finite elements cannot impose a condition on {partial}")
            if self._is_on_values(condition):
                derivatives = [residual.diff(Partial(pair.field).symbol) for pair in self.pairs]
                rows.append(_Row(PENALTY * residual, derivatives, condition))
            else:
                rows.append(_Row(residual, self._differentiate_by_normal_values(residual), condition))
        for pair in self.pairs:
            if pair.is_pressure:
                residual = pair.equation.residual
                rows.append(_Row(residual, self._differentiate_by_normal_values(residual), None))
        return rows

    def _evaluate_matrix(self, rows: Sequence[Sequence[sympy.Expr]], parts: Sequence[Part]) -> np.ndarray:
        """Return [point, row, column]: the matrix of expressions `rows` at the points of `parts`."""
        values = self.probe.evaluate([entry for row in rows for entry in row], parts)
        return np.nan_to_num(values).reshape(len(values), len(rows), len(self.pairs))

    def _add_flux_terms(
        self,
        result: BoundaryTerms,
        conditions: Sequence[Condition],
        fields: Sequence[str],
        parts: Sequence[Part],
    ) -> None:
        """Add to `result` the normal flux of the equations of `fields` on `parts`, under `conditions`."""
        fluxes = {name: self.forms[name].normal_flux for name in fields if self.forms[name].normal_flux != 0}
        if not fluxes:
            result.unused_conditions += conditions
            return
        flux_derivatives = [self._differentiate_by_normal_values(flux) for flux in fluxes.values()]
        flux_matrix = self._evaluate_matrix(flux_derivatives, parts)
        column_scales = self._compute_column_scales(flux_matrix)
        rows = self._list_rows(conditions)
        row_matrix = self._evaluate_matrix([row.derivatives for row in rows], parts) * column_scales
        selected = _select_independent_rows(row_matrix)
        result.unused_conditions += [
            row.condition for index, row in enumerate(rows) if row.condition and index not in selected
        ]
        rows = [rows[index] for index in selected]
        factors = _compute_factors(flux_matrix * column_scales, row_matrix[:, selected])
        for index, (name, flux) in enumerate(fluxes.items()):
            is_determined = any(
                factors[:, index, column].any() for column, row in enumerate(rows) if row.condition
            )
            if flux_matrix[:, index].any() and not is_determined:
                self._add_unknown_fluxes(result, name, parts)
                continue
            if _is_constant(factors[:, index]):
                multiples = [sympy.Float(value) for value in factors[0, index]]
            else:
                multiples = _derive_factors(flux_derivatives[index], rows, column_scales)
            correction = sympy.Add(
                *(multiple * row.residual for multiple, row in zip(multiples, rows, strict=True))
            )
            result.terms += build_terms(self.partition, parts, Partial(name), flux - correction)
            for multiple, row in zip(multiples, rows, strict=True):
                if row.condition and multiple != 0:
                    result.terms += self._build_load_terms(row.condition, Partial(name), -multiple, parts)

    def _add_unknown_fluxes(self, result: BoundaryTerms, name: str, parts: Sequence[Part]) -> None:
        """Add to `result` a scalar variable for the flux of the field `name` through each of `parts`.

        Raises NoReference unless they are points, the ends of a line.
        """
        names = self.partition.frame.names
        if len(names) > 1:
            location = ", ".join(f"{axis} = {parts[0].points[axis][0]:.4g}" for axis in names)
            raise IllPosedProblem(f"no condition gives {name} or its flux on the boundary at {location}")
        for part in parts:
            flux = Variable(f"(flux of {name} at {part.points[names[0]][0]:g})", is_scalar=True)
            result.unknown_fluxes.append(flux)
            result.terms += build_terms(self.partition, [part], Partial(name), sympy.Symbol(flux.name))

    def _build_load_terms(
        self, condition: Condition, test: Partial, factor: sympy.Expr, parts: Sequence[Part]
    ) -> list[Term]:
        """Return `factor` times the point loads in `condition` on the flat `parts`, tested by `test`."""
        terms = []
        for source in condition.point_sources:
            location = {**source.location, **condition.region.at}
            is_covered = self.partition.select_parts(condition.region) == list(parts)
            if len(location) != self.partition.frame.dimension or not is_covered:
                raise NoReference(f"the finite elements cannot impose a delta at {condition.region}")
            normals = {symbol: parts[0].points[symbol.name][0] for symbol in map(get_normal_symbol, location)}
            terms.append(Term(Point(tuple(location.items())), test, (factor * source.strength).subs(normals)))
        return terms

    def _compute_column_scales(self, flux_matrix: np.ndarray) -> np.ndarray:
        """Return [column]: factors that remove the units from A, `flux_matrix` [point, flux, column].

        The factor is 0 for a column that is in no flux, and so need not be eliminated.
        """
        magnitudes = abs(flux_matrix).max(0)
        is_pressure = np.array([pair.is_pressure for pair in self.pairs])
        largest = magnitudes[:, ~is_pressure].max(1, keepdims=True, initial=0)
        relative = (magnitudes / np.where(largest > 0, largest, np.inf)).max(0)
        is_present = np.where(is_pressure, relative > 0, relative > np.finfo(float).eps)
        return np.where(is_pressure, 1 / np.where(is_present, relative, 1), 1) * is_present


def _normalize_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `matrix`, [point, row, column], with rows of unit length, and their former lengths or 1."""
    lengths = np.linalg.norm(matrix, axis=2, keepdims=True)
    lengths[lengths == 0] = 1
    return matrix / lengths, lengths


def _select_independent_rows(matrix: np.ndarray) -> list[int]:
    """Return the indices of the first linearly independent rows of `matrix`, [point, row, column]."""
    normalized, _ = _normalize_rows(matrix)
    selected: list[int] = []
    for index in range(matrix.shape[1]):
        ranks = np.linalg.matrix_rank(normalized[:, [*selected, index]], RANK_TOLERANCE)
        if np.median(ranks) > len(selected):
            selected.append(index)
    return selected


def _compute_factors(flux_matrix: np.ndarray, row_matrix: np.ndarray) -> np.ndarray:
    """Return A B^+ at each point, for A = `flux_matrix` and B = `row_matrix`, without rounding noise."""
    normalized, lengths = _normalize_rows(row_matrix)
    factors = flux_matrix @ np.linalg.pinv(normalized)
    factors[abs(factors) < VARIATION_TOLERANCE * abs(flux_matrix).max(2, keepdims=True)] = 0
    return factors / lengths.transpose(0, 2, 1)


def _is_constant(values: np.ndarray) -> bool:
    """Return True if each column of `values`, [point, column], is the same at all points."""
    return bool((np.ptp(values, axis=0) <= VARIATION_TOLERANCE * abs(values).max(0)).all())


def _derive_factors(
    flux_derivatives: list[sympy.Expr], rows: Sequence[_Row], column_scales: np.ndarray
) -> list[sympy.Expr]:
    """Return the row A B^+ as expressions, for A = `flux_derivatives` and the B of `rows`.

    The columns of both are multiplied by `column_scales` first.
    """
    scales = sympy.diag(
        *(sympy.Integer(scale) if scale in (0, 1) else scale for scale in column_scales.tolist())
    )
    row_matrix = sympy.Matrix([row.derivatives for row in rows]) * scales
    gram = row_matrix * row_matrix.T
    # SymPy would simplify the entries while it inverts, which takes minutes.
    placeholders = sympy.Matrix(*gram.shape, lambda *_: sympy.Dummy())
    entries = dict(zip(placeholders, gram, strict=True))
    inverse = (placeholders.adjugate() / placeholders.det()).xreplace(entries)
    return list(sympy.Matrix([flux_derivatives]) * scales * row_matrix.T * inverse)
