"""A semilinear evolution as ordinary differential equations for the coefficients of its modes."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from pinn_priors.classical.spectral.axes import FourierAxis, LegendreAxis, SpectralAxis
from pinn_priors.classical.spectral.form import FieldEquation
from pinn_priors.problems.functions import compile_evaluator
from pinn_priors.problems.model import TIME, Problem


class FieldBasis:
    """The tensor product of modes for the field with `equation`, on `node_counts` nodes per axis of space."""

    def __init__(self, problem: Problem, equation: FieldEquation, node_counts: Sequence[int]) -> None:
        self.offset = equation.offset
        self.axes = list[SpectralAxis]()
        """In the order of `problem.space`."""
        periodic_names = [coordinate.name for coordinate in problem.space if coordinate.periodic]
        for index, (coordinate, node_count) in enumerate(zip(problem.space, node_counts, strict=True)):
            if coordinate.periodic:
                is_real = coordinate.name == periodic_names[-1]
                self.axes.append(FourierAxis(coordinate, index, node_count, is_real))
            else:
                self.axes.append(LegendreAxis(coordinate, index, node_count, equation.faces[coordinate.name]))
        # The transforms of real values come before those of complex ones.
        self._analysis_order = sorted(self.axes, key=lambda axis: (axis.name in periodic_names, -axis.index))
        self.eigenvalues = sum(
            (
                factor * self._compute_eigenvalues(partial.by)
                for partial, factor in equation.linear_terms.items()
            ),
            0 * self._compute_eigenvalues(()),
        )
        """The factor by which L multiplies each mode."""

    def _compute_eigenvalues(self, by: Sequence[str]) -> np.ndarray:
        """Return the factor by which the derivative along the coordinates `by` multiplies each mode."""
        factors = (axis.compute_eigenvalues(by.count(axis.name)) for axis in self.axes)
        return reduce(np.multiply.outer, factors)

    def analyze_values(self, values: np.ndarray) -> np.ndarray:
        """Return the coefficients of the modes that interpolate `values`, which broadcast to the nodes."""
        coefficients = np.broadcast_to(values, [len(axis.nodes) for axis in self.axes])
        for axis in self._analysis_order:
            coefficients = axis.analyze_values(coefficients)
        return coefficients

    def synthesize_values(self, coefficients: np.ndarray, by: Sequence[str] = ()) -> np.ndarray:
        """Return the sum of the modes times `coefficients` at the nodes, differentiated along `by`."""
        values = coefficients
        for axis in reversed(self._analysis_order):
            values = axis.synthesize_values(values, by.count(axis.name))
        return values


class SpectralSystem:
    """The equations c' = `eigenvalues` * c + N(t, c) of `problem`, whose semilinear form is `equations`.

    The vector c holds the coefficients of all fields, on `node_counts` nodes per axis of space.
    """

    def __init__(
        self, problem: Problem, equations: Mapping[str, FieldEquation], node_counts: Sequence[int]
    ) -> None:
        self.problem = problem
        self.bases = {name: FieldBasis(problem, equations[name], node_counts) for name in problem.names}
        self.axes = self.bases[problem.names[0]].axes
        """The nodes of all fields."""
        self.weights = reduce(np.multiply.outer, (axis.weights for axis in self.axes))
        self.eigenvalues = np.concatenate([basis.eigenvalues.ravel() for basis in self.bases.values()])
        self._ends = np.cumsum([basis.eigenvalues.size for basis in self.bases.values()])
        self._grid = np.ix_(*(axis.nodes for axis in self.axes))
        self._initial_values = [equations[name].initial_value for name in problem.names]
        remainders = [equations[name].remainder for name in problem.names]
        self._partials = problem.find_partials(*remainders)
        names = [
            TIME,
            *(axis.name for axis in self.axes),
            *(partial.symbol.name for partial in self._partials),
        ]
        self._evaluate_remainders = compile_evaluator(remainders, names)

    def _split_fields(self, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """Return each field's part of the vector `coefficients` by name, with one axis per coordinate."""
        parts = zip(self.bases.items(), np.split(coefficients, self._ends[:-1]), strict=True)
        return {name: part.reshape(basis.eigenvalues.shape) for (name, basis), part in parts}

    def _analyze_fields(self, fields: Sequence[np.ndarray]) -> np.ndarray:
        """Return the vector of coefficients that interpolates `fields`, one array of nodal values each."""
        pairs = zip(self.bases.values(), fields, strict=True)
        return np.concatenate([basis.analyze_values(values).ravel() for basis, values in pairs])

    def compute_initial_coefficients(self) -> np.ndarray:
        """Return the vector of coefficients at the initial time."""
        points = dict(zip((axis.name for axis in self.axes), self._grid, strict=True))
        values = self.problem.evaluate(self._initial_values, {TIME: self.problem.domain[TIME].low, **points})
        offsets = [basis.offset for basis in self.bases.values()]
        return self._analyze_fields(list(np.moveaxis(values - offsets, -1, 0)))

    def synthesize_changes(self, coefficients: np.ndarray) -> np.ndarray:
        """Return [field, *nodes]: the fields of the vector `coefficients`, without their offsets."""
        parts = self._split_fields(coefficients)
        return np.stack([basis.synthesize_values(parts[name]) for name, basis in self.bases.items()])

    def compute_remainder(self, time: float, coefficients: np.ndarray) -> np.ndarray:
        """Return N, the vector of the terms outside L, at `time` and the vector `coefficients`."""
        parts = self._split_fields(coefficients)
        arguments = []
        for field, by in self._partials:
            values = self.bases[field].synthesize_values(parts[field], by)
            arguments.append(values if by else values + self.bases[field].offset)
        return self._analyze_fields(self._evaluate_remainders(time, *self._grid, *arguments))

    def compute_norms(self, values: np.ndarray) -> np.ndarray:
        """Return [field]: the root mean square over space of `values`, [field, *nodes]."""
        return np.sqrt(np.tensordot(values**2, self.weights, self.weights.ndim))
