"""Find the posterior mean in the tangent space of trained networks."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pinn_priors.methods.network.assimilation.gaussian_model import GaussianModel, Hyperparameters
from pinn_priors.methods.network.assimilation.prior_selection import PriorSelector
from pinn_priors.methods.network.assimilation.tangent_space import TangentSpace
from pinn_priors.methods.network.correction import build_tangent_fields
from pinn_priors.methods.network.inversion.noise import fit_noise_shape
from pinn_priors.problems.model import ROW_WEIGHT, Rows
from pinn_priors.progress import Deadline
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.linearization import evaluate_chunks

RESIDUAL_FRACTION = 0.3
"""The equations' standard deviation is at least this fraction of the residual that the networks can reach."""

MAX_CHORD_ITERATIONS = 12
"""Each evaluates the residuals once, and reuses the factorization."""

MAX_CONTRACTION = 0.8
"""The chord iteration ends once a step leaves more than this fraction of the residual."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The posterior mean under `model` and `hyperparameters`, as a `change` of the weights."""

    change: np.ndarray
    model: GaussianModel
    hyperparameters: Hyperparameters
    allowed_residual: float
    """The standard deviation of the equations in `model`."""


def estimate_linearized(
    space: TangentSpace, start: Hyperparameters, max_residual: float, deadline: Deadline
) -> Estimate:
    """Return the posterior mean of the problem as `space` linearizes it, under the most probable prior.

    The search for that begins at `start`, and ends at `deadline`. The equations may have a residual of
    up to `max_residual`, or more if the networks cannot reach it.
    """
    null_space = space.null_space
    change = null_space.solve_equations(space.residuals)
    # The semi-normal equations need one step of iterative refinement.
    change += null_space.solve_equations(space.residuals + null_space.jacobian @ change)
    residuals = space.residuals + null_space.jacobian @ change
    allowed_residual = max(max_residual, RESIDUAL_FRACTION * float(np.linalg.norm(residuals)))

    def select_estimate(guess: Hyperparameters) -> Estimate:
        model = space.build_model(change, residuals, allowed_residual)
        hyperparameters = PriorSelector(model, space.tables, space.scales, deadline).select_hyperparameters(
            guess
        )
        mean = change + null_space.modes @ model.build_posterior(hyperparameters).minimizer
        return Estimate(mean, model, hyperparameters, allowed_residual)

    estimate = select_estimate(start)
    if not any(rows.noise == "estimated" for rows in space.tables):
        return estimate
    space.set_tables(_weight_by_signal(space, estimate))
    return select_estimate(estimate.hyperparameters)


def _weight_by_signal(space: TangentSpace, estimate: Estimate) -> list[Rows]:
    """Return the data of `space`, with weights for noise that grows with the signal as `estimate` shows.

    A column whose noise is stated or pooled keeps its weights.
    """
    misfits = space.compute_misfits(estimate.change)
    factor = estimate.model.build_posterior(estimate.hyperparameters).covariance_factor
    tables = []
    for rows in space.tables:
        weights = rows.weights
        if rows.noise == "estimated":
            leverages = space.compute_leverages(
                rows, factor / estimate.hyperparameters.noise_factors[rows.field]
            )
            column = misfits[rows.field]
            weights = weights * fit_noise_shape(rows.measured_values + column, column, 1 - leverages) ** -0.5
        tables.append(replace(rows, columns={**rows.columns, ROW_WEIGHT: weights}))
    return tables


class TangentObjective:
    """The equations' loss of the networks N(w) + dN/dw v, where w are the weights of `space`."""

    def __init__(self, space: TangentSpace) -> None:
        self.space = space
        self._objective = Objective(self.build_fields(np.zeros(len(space.weights))).settings)

    def build_fields(self, change: np.ndarray) -> FieldModel:
        """Return the networks for v = `change`."""
        return build_tangent_fields(self.space.objective.settings, self.space.weights, torch.tensor(change))

    def compute_residuals(self, change: np.ndarray) -> np.ndarray:
        """Return the residuals for v = `change`, on the collocation points of the tangent space."""
        weights = self.build_fields(change).get_flat_weights()
        return evaluate_chunks(self._objective, weights, self.space.chunks).residuals.numpy()

    def measure_misfit(self, change: np.ndarray, step: int) -> float:
        """Return the RMS residual for v = `change`, on the collocation points of the training `step`."""
        self._objective.set_weights(self.build_fields(change).get_flat_weights())
        return float(self._objective.compute_terms(self.space.objective.draw_batch(step)).sum().sqrt())


@np.errstate(over="ignore", invalid="ignore")
def refine_by_chord(objective: TangentObjective, estimate: Estimate, deadline: Deadline) -> Estimate:
    """Return `estimate` after Gauss-Newton steps on the true residuals `objective`, with one Jacobian.

    They end when the residual stops falling, or at `deadline`.
    """
    space = objective.space
    null_space = space.null_space
    residuals = objective.compute_residuals(estimate.change)
    for _ in range(MAX_CHORD_ITERATIONS):
        step = null_space.solve_equations(residuals)
        remaining = residuals + null_space.jacobian @ step
        model = space.build_model(estimate.change + step, remaining, estimate.allowed_residual)
        step += null_space.modes @ model.build_posterior(estimate.hyperparameters).minimizer
        previous_norm = np.linalg.norm(residuals)
        residuals = objective.compute_residuals(estimate.change + step)
        if np.linalg.norm(residuals) < previous_norm:
            estimate = replace(estimate, change=estimate.change + step, model=model)
        if not np.linalg.norm(residuals) < MAX_CONTRACTION * previous_norm or deadline.has_passed:
            break
    return estimate
