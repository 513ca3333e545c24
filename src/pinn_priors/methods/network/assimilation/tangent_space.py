"""The equations, the data and the fields' values as linear functions of a change of the networks' weights."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch

from pinn_priors.methods.network.assimilation.anchors import Anchors
from pinn_priors.methods.network.assimilation.collocation import draw_batch_with_edges
from pinn_priors.methods.network.assimilation.gaussian_model import GaussianModel, Quadratic
from pinn_priors.methods.network.assimilation.kernel import compute_squared_distances
from pinn_priors.methods.network.assimilation.null_space import compute_null_space
from pinn_priors.methods.network.inversion.value_jacobian import (
    iterate_value_changes,
    iterate_value_jacobians,
)
from pinn_priors.problems.model import CoordinateArrays, Problem, Rows
from pinn_priors.training.loss.field_model import MAX_CHUNK_ROWS, UNKNOWNS
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.linearization import evaluate_chunks

MODE_RESIDUAL_FRACTION = 0.2
"""A free mode of size 1 has about ten times the residual of the networks, and this suits a size of 2%."""

MIN_MODE_RESIDUAL = 1e-5
"""The floor of that residual, which is well above what rounding and damping give a mode."""


class TangentSpace:
    """Linearizes `problem` at the weights of `objective`, the loss of its equations and conditions alone.

    The fields are scaled by `sizes`, by name, and compared at `anchors`. `step` seeds the other points.
    """

    def __init__(
        self, problem: Problem, objective: Objective, anchors: Anchors, sizes: Mapping[str, float], step: int
    ) -> None:
        self.problem = problem
        self.objective = objective
        self.anchors = anchors
        assert objective.settings.scales
        self.scales = objective.settings.scales
        self.sizes = sizes
        self.weights = objective.get_flat_weights()
        self.chunks = list(objective.split_batch(draw_batch_with_edges(objective, step)))
        """The collocation points."""
        residuals = [evaluate_chunks(objective, self.weights, [chunk]).residuals for chunk in self.chunks]
        self.residuals = torch.cat(residuals).numpy()
        compute_jacobian = Jacobian(objective)
        pairs = zip(self.chunks, residuals, strict=True)
        jacobian = np.vstack([compute_jacobian(chunk, len(rows)).numpy().copy() for chunk, rows in pairs])
        values = np.stack(list(map(self._compute_anchor_jacobian, problem.names)), 1)
        constants = np.eye(len(self.weights))[self._list_unknown_indices()]
        self.null_space = compute_null_space(
            jacobian, np.vstack([values.reshape(-1, len(self.weights)) / anchors.count**0.5, constants])
        )
        modes = self.null_space.modes
        self.value_modes = (values.reshape(-1, len(modes)) @ modes).reshape(*values.shape[:2], -1)
        """[anchor, field, mode]: the change of the scaled fields."""
        self.unknown_modes = constants @ modes
        """[unknown, mode]: the change of the trained variable of each unknown constant."""
        self._data_modes = {
            rows.field: np.vstack(
                list(
                    iterate_value_changes(
                        objective.fields, rows.field, self._stack_points(rows.columns), modes
                    )
                )
            )
            for rows in problem.data
        }
        """Measured field -> [row, mode]: the change of its misfits."""
        self.set_tables(problem.data)

    def set_tables(self, tables: Sequence[Rows]) -> None:
        """Use `tables`, which are the problem's data with any weights, in all later models."""
        self.tables = tables
        self._data_matrices = {}
        for rows in tables:
            weighted = rows.weights[:, None] * self._data_modes[rows.field]
            self._data_matrices[rows.field] = weighted.T @ weighted

    def compute_mode_residual(self) -> float:
        """Return the RMS residual that the equations must be allowed if the free modes are to stay free."""
        return max(MIN_MODE_RESIDUAL, MODE_RESIDUAL_FRACTION * float(np.linalg.norm(self.residuals)))

    def compute_leverages(self, rows: Rows, factor: np.ndarray) -> np.ndarray:
        """Return [row]: the variances of the weighted predictions of `rows`, for the covariance `factor`."""
        return rows.weights**2 * np.sum((self._data_modes[rows.field] @ factor) ** 2, 1)

    def _list_unknown_indices(self) -> list[int]:
        """Return the index in the flat weights of the trained variable of each unknown constant."""
        indices = self.objective.unflatten_weights(torch.arange(len(self.weights)))
        layers = (layer for name, layer in indices.items() if name.startswith(f"fields.networks.{UNKNOWNS}."))
        return [index for layer in layers for index in layer.flatten().tolist()[: len(self.problem.unknowns)]]

    def _stack_points(self, points: CoordinateArrays) -> np.ndarray:
        """Return `points`, coordinate -> [point], as the networks' [point, input]."""
        return np.column_stack([points[name] for name in self.objective.fields.ansatz.inputs])

    def _compute_anchor_jacobian(self, name: str) -> np.ndarray:
        """Return [anchor, weight]: the Jacobian of the field `name` over its size."""
        chunks = iterate_value_jacobians(self.objective.fields, name, self._stack_points(self.anchors.points))
        return np.vstack(list(chunks)) / self.sizes[name]

    def predict_fields(self, change: np.ndarray, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return field -> [point]: its values at `points`, to first order in the `change` of the weights."""
        objective = self.objective

        def evaluate_fields(weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
            named = {
                name.removeprefix("fields."): w for name, w in objective.unflatten_weights(weights).items()
            }
            return torch.func.functional_call(objective.fields, named, (inputs,))

        chunks = []
        for inputs in torch.from_numpy(self._stack_points(points)).split(MAX_CHUNK_ROWS):
            with torch.no_grad():
                values, changes, *_ = torch.func.jvp(
                    partial(evaluate_fields, inputs=inputs), (self.weights,), (torch.from_numpy(change),)
                )
            chunks.append((values + changes).numpy())
        return dict(zip(self.problem.names, np.vstack(chunks).T, strict=True))

    def compute_misfits(self, change: np.ndarray) -> dict[str, np.ndarray]:
        """Return measured field -> [row]: predicted minus measured, after the `change` of the weights."""
        return {
            rows.field: self.predict_fields(change, rows.columns)[rows.field] - rows.measured_values
            for rows in self.problem.data
        }

    def build_model(
        self, change: np.ndarray, residuals: np.ndarray, allowed_residual: float
    ) -> GaussianModel:
        """Return the Gaussian model of the modes that are added to the `change` of the weights.

        The equations have `residuals` after `change`, and `allowed_residual` as their standard deviation.
        """
        null_space = self.null_space
        equations = Quadratic(
            np.diag(null_space.squared_residuals) / allowed_residual**2,
            residuals @ null_space.jacobian @ null_space.modes / allowed_residual**2,
        )
        misfits = self.compute_misfits(change)
        data = {}
        for rows in self.tables:
            weighted = rows.weights * misfits[rows.field]
            gradient = (rows.weights * weighted) @ self._data_modes[rows.field]
            data[rows.field] = Quadratic(self._data_matrices[rows.field], gradient, weighted @ weighted)
        count = self.anchors.prior_count
        offsets = self.scales.offsets
        fields = self.predict_fields(change, self.anchors.points)
        values = np.column_stack([(fields[name] - offsets[name]) / self.sizes[name] for name in fields])
        points = {name: column[:count] for name, column in self.anchors.points.items()}
        return GaussianModel(
            equations,
            data,
            np.concatenate([self.value_modes, values[..., None]], 2)[:count],
            compute_squared_distances(self.problem.coordinates, points, points),
        )
