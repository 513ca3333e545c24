"""Eliminate the state network from the linearized problem, which leaves a linear model in the parameters.

The parameters are the coefficients of the unknown fields and the unknown constants. With the residuals r and
their Jacobians A by the state's weights and B by the parameters, the QR factorization

    [A  B  r] = Q [[R, S, q], [0, E, e]]

gives the change -R^-1 (q + S d) of those weights that solves the equations after a change d of the
parameters. What no state can remove is E d + e: a condition on the parameters, or the network's own error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import solve_triangular

from pinn_priors.fitting.observations import Observations
from pinn_priors.methods.network.inversion.linear_gaussian import LinearRows
from pinn_priors.methods.network.inversion.value_jacobian import iterate_value_changes
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.gram_matrix import ignore_deadline
from pinn_priors.training.optimizers.linearization import split_into_blocks
from pinn_priors.training.optimizers.orthogonal_factorization import append_damping, append_rows

DAMPING = 1e-16
"""Of each state weight, relative to its diagonal entry of A'A. It only suppresses rounding errors."""

PARAMETER_ROW_WEIGHT = 10.0
"""Multiplies the residuals that have no state, such as a condition on a field, and so no network's error."""


@dataclass(frozen=True, eq=False)
class ReducedModel:
    """The equations and the data, linearized at the flat `weights`, as functions of the parameters alone."""

    weights: np.ndarray
    parameters: np.ndarray
    """Those among `weights`."""
    correction: np.ndarray
    """[weight]: the change that solves the linearized equations at `parameters`."""
    removable_residual: float
    """The RMS residual that `correction` removes."""
    prediction_errors: np.ndarray
    """[row]: by how much `correction` changes the prediction of each measurement."""
    responses: np.ndarray
    """[weight, parameter]: the further change per change of a parameter."""
    data: LinearRows
    """The misfits of the measurements."""
    constraints: LinearRows
    """The residuals that no change of the state removes, over `constraint_tolerance`."""
    constraint_tolerance: float
    """An RMS residual of this size counts as much as one misfit of one standard deviation."""

    def estimate_min_residual(self, parameters: np.ndarray) -> float:
        """Return a lower bound on the RMS residual that any state leaves under `parameters`."""
        violation = float(np.linalg.norm(self.constraints.compute_misfits(parameters)))
        return violation * self.constraint_tolerance / PARAMETER_ROW_WEIGHT

    def compute_weight_change(self, parameters: np.ndarray) -> np.ndarray:
        """Return [weight]: the change that sets `parameters` and solves the linearized equations."""
        return np.asarray(self.correction + self.responses @ (parameters - self.parameters))


def _iterate_system_blocks(objective: Objective, batch: Batch, order: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of rows of [J r], for the residuals r of `objective` on `batch` and their Jacobian J.

    The columns of J are in `order`.
    """
    jacobian = Jacobian(objective)
    for chunk in split_into_blocks(objective, batch):
        with torch.no_grad():
            residuals = objective.compute_residuals(chunk).residuals
        columns = jacobian(chunk, len(residuals)).numpy().T
        yield np.vstack([columns[order], residuals.numpy()]).T


def _factorize_system(objective: Objective, batch: Batch, order: np.ndarray, state_count: int) -> np.ndarray:
    """Return the triangular QR factor of [A B r] for `objective` on `batch`, with A damped.

    `order` lists the flat weights, first the `state_count` of A. The memory does not grow with the points.
    """
    factor = np.zeros((len(order) + 1, len(order) + 1))
    for block in _iterate_system_blocks(objective, batch, order):
        block[~block[:, :state_count].any(1)] *= PARAMETER_ROW_WEIGHT
        append_rows(factor, block, ignore_deadline)
    append_damping(factor, DAMPING, state_count, ignore_deadline)
    return factor


def _linearize_data(fields: FieldModel, observations: Observations, changes: np.ndarray) -> LinearRows:
    """Return the misfits of `fields` to `observations`, linearized along `changes`, [weight, direction]."""
    blocks: list[np.ndarray] = []
    predictions = []
    for rows in observations.tables:
        points = np.column_stack([rows.columns[name] for name in fields.ansatz.inputs])
        blocks += iterate_value_changes(fields, rows.field, points, changes)
        predictions.append(fields.at(rows.columns)[rows.field])
    return LinearRows(np.concatenate(blocks), observations.values - np.concatenate(predictions))


def reduce_model(
    objective: Objective,
    batch: Batch,
    is_parameter: np.ndarray,
    observations: Observations,
    constraint_tolerance: float,
) -> ReducedModel:
    """Return the equations `objective` on `batch` and the `observations`, linearized at the current weights.

    The mask `is_parameter` marks the flat weights that remain as variables. The constraints on them are in
    units of the RMS residual `constraint_tolerance`.
    """
    weights = objective.get_flat_weights().numpy()
    parameters = weights[is_parameter]
    count = len(weights) - len(parameters)
    factor = _factorize_system(objective, batch, is_parameter.argsort(kind="stable"), count)
    # The last column of `changes` is the correction, and the others are the responses.
    changes = np.empty((len(weights), len(parameters) + 1))
    changes[~is_parameter] = -solve_triangular(
        factor[:count, :count], factor[:count, count:], check_finite=False
    )
    changes[is_parameter] = np.eye(len(parameters), len(parameters) + 1)
    data = _linearize_data(objective.fields, observations, changes)
    sensitivities = np.ascontiguousarray(data.matrix[:, :-1])
    constraints = np.ascontiguousarray(factor[count:, count:-1]) / constraint_tolerance
    return ReducedModel(
        weights=weights,
        parameters=parameters,
        correction=changes[:, -1],
        removable_residual=float(np.linalg.norm(factor[:count, -1])),
        prediction_errors=data.matrix[:, -1].copy(),
        responses=changes[:, :-1],
        data=LinearRows(sensitivities, data.targets - data.matrix[:, -1] + sensitivities @ parameters),
        constraints=LinearRows(
            constraints, constraints @ parameters - factor[count:, -1] / constraint_tolerance
        ),
        constraint_tolerance=constraint_tolerance,
    )
