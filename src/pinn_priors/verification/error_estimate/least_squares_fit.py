"""Fit the weights of a linear correction to the residuals of a loss, one batch of points at a time."""

import itertools
import math

import numpy as np
from torch import Tensor

from pinn_priors.problems.analysis.eigenproblem import find_eigenproblem
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.linearization import (
    CheckDeadline,
    Linearization,
    evaluate_chunks,
    linearize_loss,
)
from pinn_priors.verification.error_estimate.linearized_loss import (
    DampedFactorization,
    factorize_gram_matrix,
)
from pinn_priors.verification.error_estimate.null_space import Eigenspace, measure_gain

DAMPING = 1e-13
"""Of each weight, relative to its diagonal entry of J'J. It is a little above the rounding of that matrix."""

MAX_NONLINEAR_EXCESS = 1.2
"""The iteration continues while the true residual is over this many times the linearized one."""

MAX_ITERATIONS = 5
"""The limit on the steps of the chord iteration on nonlinear equations."""

FIRST_STEP = 2**40
"""Seeds the points. Training takes fewer steps, and so has never drawn them."""


def measure_residual(objective: Objective, batch: Batch, weights: Tensor) -> float:
    """Return the RMS residual of the loss `objective` on `batch`, at the flat `weights`."""
    return math.sqrt(evaluate_chunks(objective, weights, list(objective.split_batch(batch))).loss)


class LeastSquaresFit:
    """The weights that minimize a loss on all batches so far, by recursive least squares."""

    def __init__(self, objective: Objective, seed: int, check_deadline: CheckDeadline) -> None:
        """Fit the weights of the loss `objective` to one batch from `seed`. `check_deadline` may raise."""
        self.objective = objective
        self.start = objective.get_flat_weights()
        self.weights = self.start
        self.row_count = 0
        self._check_deadline = check_deadline
        self._steps = itertools.count(FIRST_STEP * (seed + 2))
        self._gram: Tensor | float = 0.0
        self._is_eigenproblem = bool(find_eigenproblem(objective.settings.problem))
        self._eigenspace: Eigenspace | None = None
        self.add_batch()

    def add_batch(self) -> None:
        """Include a new batch in the fit, and measure the residuals on another."""
        objective = self.objective
        self._fit_batch(objective.draw_batch(next(self._steps)))
        self._check_deadline()
        validation_batch = objective.draw_batch(next(self._steps))
        self.initial_residual = measure_residual(objective, validation_batch, self.start)
        self.residual = measure_residual(objective, validation_batch, self.weights)

    def _fit_batch(self, batch: Batch) -> None:
        """Include `batch` in the fit. Of the matrices, which dominate the memory, only J'J is kept."""
        objective = self.objective
        linearization = linearize_loss(Jacobian(objective), self.weights, batch, self._check_deadline)
        if not math.isfinite(linearization.current.loss):
            raise np.linalg.LinAlgError
        self._gram = linearization.gram.add_(self._gram)
        factorization = factorize_gram_matrix(self._gram, DAMPING)
        if self._is_eigenproblem:
            self._eigenspace = Eigenspace(objective.fields, self.start, factorization)
            self.gain = self._eigenspace.gain
        else:
            self.gain = measure_gain(objective.fields, self.start, factorization)
        # The gradient on earlier batches is zero at `weights`, but would have to be recomputed after a step.
        self._take_steps(linearization, factorization, 1 if self.row_count else MAX_ITERATIONS)
        self.row_count += len(linearization.current.residuals)

    def _take_steps(
        self, linearization: Linearization, factorization: DampedFactorization, max_count: int
    ) -> None:
        """Take up to `max_count` Gauss-Newton steps with the Jacobian of `linearization` and `factorization`.

        One suffices for linear equations. `fitted_residual` becomes the RMS residual on its points, and
        `predicted_residual` that of the linearized equations.
        """
        current = linearization.current
        half_gradient = linearization.half_gradient
        for index in range(max_count):
            self._check_deadline()
            step = -factorization.solve(half_gradient)
            if self._eigenspace:
                step = self._eigenspace.remove_from_step(step)
            trial = evaluate_chunks(self.objective, self.weights + step, linearization.chunks)
            # A first Newton step may raise the residual of a nonlinear equation, and yet lower the error.
            if index and not trial.loss < current.loss:
                return
            self.predicted_residual = float((current.residuals + linearization.apply_jacobian(step)).norm())
            current = trial
            self.weights = self.weights + step
            self.fitted_residual = math.sqrt(trial.loss)
            if not self.has_nonlinear_excess:
                return
            half_gradient = linearization.apply_transpose(trial.residuals)

    def move_points_to_residual(self) -> None:
        """Make the next batches denser where the corrected fields have a large residual."""
        self.objective.set_weights(self.weights)
        self.objective.update_adapters(next(self._steps))

    @property
    def has_nonlinear_excess(self) -> bool:
        """Whether nonlinear terms leave the fitted points a larger residual than the linearized equations."""
        return self.fitted_residual > MAX_NONLINEAR_EXCESS * self.predicted_residual
