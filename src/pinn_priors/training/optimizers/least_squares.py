"""Solve a linearized loss for many right-hand sides, by one factorization of its Jacobian J."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from pinn_priors.networks.autodiff.reverse_mode import compute_weight_gradients
from pinn_priors.numerics.parallel_algebra import multiply_transposed
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.field_model import get_trainable_weights
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.gram_matrix import (
    CheckDeadline,
    LinearSolver,
    add_gram_matrix,
    allocate_gram_matrix,
    factorize_gram_matrix,
)
from pinn_priors.training.optimizers.linearization import split_into_blocks

MIN_DAMPING_PER_WEIGHT = 1e-16
"""Times the weight count, the least relative damping of J'J. Rounding perturbs it by a quarter of that."""

MAX_STORED_ENTRIES = 20_000_000
"""A larger J is discarded. Products with it come from autograd, which is cheap beside its factorization."""


class LeastSquaresSolver(ABC):
    """The damped least-squares solver for the Jacobian J of a loss's residuals by its weights."""

    chunks: Sequence[Batch]
    """The parts of the collocation points, in the order of the residuals."""
    excess_damping: Tensor | float = 0.0
    """[weight]: what rounding made it add to the diagonal of J'J, beyond the requested damping."""

    @abstractmethod
    def __init__(
        self, objective: Objective, batch: Batch, damping: float, check_deadline: CheckDeadline
    ) -> None:
        """Factorize J for the loss `objective` at its current weights, on the collocation points `batch`.

        Each weight is damped by `damping` times the squared norm of its column of J. `check_deadline` is
        polled, and may raise to abort.
        """

    @abstractmethod
    def solve(self, residuals: Tensor) -> Tensor:
        """Return the change v of the weights, [weight], that minimizes |`residuals` + J v|² plus the damping.

        The loss's weights must not have changed since the factorization.
        """


class DenseFactorization(LeastSquaresSolver):
    """A solver that computes J in dense blocks of rows, and keeps a triangular factor of J'J."""

    def __init__(
        self, objective: Objective, batch: Batch, damping: float, check_deadline: CheckDeadline
    ) -> None:
        """Factorize J for `objective` on `batch`, with the relative `damping`, polling `check_deadline`."""
        self._objective = objective
        self._check_deadline = check_deadline
        self._weight_count = len(objective.get_flat_weights())
        self.chunks = split_into_blocks(objective, batch)
        self._row_counts = list(map(objective.count_residuals, self.chunks))
        self._stores_blocks = self._weight_count * sum(self._row_counts) <= MAX_STORED_ENTRIES
        self._stored_blocks: list[Tensor] = []
        self._invert = self._build_inverse(damping)

    def _iterate_blocks(self) -> Iterator[Tensor]:
        """Yield J in blocks of consecutive rows, [residual, weight]. Each may overwrite the last."""
        jacobian = Jacobian(self._objective)
        for chunk, row_count in zip(self.chunks, self._row_counts, strict=True):
            self._check_deadline()
            block = jacobian(chunk, row_count)
            if self._stores_blocks:
                self._stored_blocks.append(block)
                jacobian = Jacobian(self._objective)
            yield block

    @abstractmethod
    def _build_inverse(self, damping: float) -> LinearSolver:
        """Return the product with the inverse of J'J plus `damping` times its diagonal."""

    def solve(self, residuals: Tensor) -> Tensor:
        """Return the change of the weights for `residuals`, from the normal equations."""
        errors = residuals.split(self._row_counts)
        gradients = [self._apply_transpose(index, part) for index, part in enumerate(errors)]
        return -self._invert(torch.stack(gradients).sum(0))

    def _apply_transpose(self, index: int, errors: Tensor) -> Tensor:
        """Return the transposed Jacobian of the chunk at `index` times its `errors`, as [weight]."""
        if self._stores_blocks:
            return torch.from_numpy(multiply_transposed(self._stored_blocks[index].numpy(), errors.numpy()))
        weights = list(get_trainable_weights(self._objective).values())
        residuals = self._objective.compute_residuals(self.chunks[index]).residuals
        gradients = compute_weight_gradients(residuals, weights, errors)
        return torch.cat([gradient.flatten() for gradient in gradients])


class GramFactorization(DenseFactorization):
    """The solver by a Cholesky factorization of J'J, whose rounding sets a lower limit to the damping."""

    def _build_inverse(self, damping: float) -> LinearSolver:
        """Return the product with the inverse of J'J plus at least `damping` times its diagonal.

        Raises LinAlgError if that matrix is not positive definite.
        """
        gram = allocate_gram_matrix(self._weight_count, torch.float64, self._objective.numbers.device)
        for block in self._iterate_blocks():
            add_gram_matrix(gram, block, self._check_deadline)
        squared_norms = gram.diagonal().where(gram.diagonal() > torch.finfo(gram.dtype).tiny ** 0.5, 1.0)
        self.excess_damping = max(0.0, MIN_DAMPING_PER_WEIGHT * self._weight_count - damping) * squared_norms
        return factorize_gram_matrix(gram, damping * squared_norms + self.excess_damping, overwrite=True)
