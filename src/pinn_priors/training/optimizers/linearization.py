"""The Gauss-Newton model of the loss at given weights, and its damped steps.

The Jacobian J is wide if it has fewer residuals than weights, and tall otherwise.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from pinn_priors.errors import InputError
from pinn_priors.numerics.parallel_algebra import multiply_by_vectors, multiply_transposed
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.curvature import compute_curvature
from pinn_priors.training.loss.field_model import get_trainable_weights
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.gram_matrix import (
    CheckDeadline,
    LinearSolver,
    add_gram_matrix,
    compute_gram_matrix,
    factorize_gram_matrix,
)

MAX_GRAM_SIZE = 10_000
"""The order of the largest Gram matrix, which takes 0.8 GB, and as much again for its factor."""

MAX_WIDE_ENTRIES = 200_000_000
"""The size limit of a wide Jacobian, which has to be stored whole."""

MAX_TALL_ENTRIES = 60_000_000
"""A tall Jacobian with more entries is processed in chunks. In float32 the limit is twice this."""

CHUNK_ENTRIES = 10_000_000
"""The entries in each such chunk. The network passes for a chunk take several times as much memory."""


class Evaluation(NamedTuple):
    """The weighted residuals and terms at some weights."""

    residuals: Tensor
    terms: Tensor

    @property
    def loss(self) -> float:
        """The total loss: the sum of the weighted terms."""
        return float(self.terms.sum())


class DampedSystem(NamedTuple):
    """The results of factorizing J'J + damping."""

    solve: LinearSolver
    """Maps errors e in the residuals to the correcting step -(J'J + damping)^-1 J'e."""
    step: Tensor
    """-(J'J + damping)^-1 times half the loss's gradient."""


@torch.no_grad()
def evaluate_chunks(objective: Objective, weights: Tensor, chunks: Sequence[Batch]) -> Evaluation:
    """Set the loss `objective` to the flat `weights`, and evaluate it on `chunks` of collocation points.

    Returns the weighted residuals, concatenated, and the vector of loss terms, summed over `chunks`.
    """
    objective.set_weights(weights)
    residuals, _, terms = zip(*map(objective.compute_residuals, chunks), strict=True)
    return Evaluation(torch.cat(residuals), torch.stack(terms).sum(0))


class Linearization:
    """The model of `jacobian`'s objective on `chunks` at `weights`, where it evaluates to `current`."""

    is_stored = True
    """Whether J is held in `matrix`. That lasts until `jacobian` is called again."""

    product_dtype = torch.float64
    """The type in which products with J are computed. Their rounding acts like that of J'J in that type."""

    _gram_trace: float | None = None

    def __init__(
        self,
        jacobian: Jacobian,
        weights: Tensor,
        chunks: Sequence[Batch],
        current: Evaluation,
        check_deadline: CheckDeadline,
    ) -> None:
        """Build the Gauss-Newton model of a loss at the flat `weights`: its Jacobian and its gradient.

        `jacobian` differentiates the loss's residuals on the `chunks` of collocation points. `current` has
        the residuals and loss terms at `weights`. `check_deadline` is polled, and may raise to abort.
        """
        objective = jacobian.objective
        self.check_deadline = check_deadline
        self.objective = objective
        self.dtype = jacobian.dtype
        """The floating-point type of J. Products with it are returned in float64."""
        self.weights = weights
        self.chunks = chunks
        self.current = current
        # A potential's curvature can only be added to J'J.
        adds_potential = objective.has_nonlinear_energy and len(weights) <= MAX_GRAM_SIZE
        self.is_wide = len(chunks) == 1 and len(current.residuals) < len(weights) and not adds_potential
        # A study's recipe has no `scales`, and keeps the rounding by which its stored results were trained.
        self._uses_thread_pool = weights.is_cpu and objective.settings.scales is not None
        self._prepare_jacobian(jacobian)
        self.remainder_gradient = torch.zeros_like(weights)
        """Half the gradient of the part of the loss that is not a sum of squares."""
        has_curvature = objective.settings.training.multipliers or adds_potential
        needs_curvature = has_curvature and len(chunks) == 1 and not self.is_wide
        self.curvature = compute_curvature(jacobian, chunks[0]) if needs_curvature else None
        if self.curvature is not None:
            self.gram += self.curvature
        if objective.has_remainder:
            for chunk in chunks:
                self.remainder_gradient += (
                    self._compute_gradient(objective.compute_residuals(chunk).remainder) / 2
                )
        self.half_gradient = self.apply_transpose(current.residuals) + self.remainder_gradient
        """Half the gradient of the loss."""

    def _compute_gradient(self, value: Tensor) -> Tensor:
        """Return the flat gradient of the scalar `value` with respect to the trainable weights."""
        weights = list(get_trainable_weights(self.objective).values())
        gradients = torch.autograd.grad(value + 0 * weights[0].sum(), weights, materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in gradients])

    def _prepare_jacobian(self, jacobian: Jacobian) -> None:
        """Store the residuals' Jacobian J from `jacobian`."""
        self.matrix = jacobian(self.chunks[0], len(self.current.residuals))

    @cached_property
    def gram(self) -> Tensor:
        """The smaller of J J' and J'J, plus any curvature. On the CPU only its upper triangle is set."""
        return compute_gram_matrix(self.matrix, self.is_wide, self.check_deadline)

    def compute_gram_trace(self) -> float:
        """Return the trace of J'J, which is the sum of the squares of J."""
        if self._gram_trace is None:
            entries = self.matrix.flatten()
            self._gram_trace = sum(float(part @ part) for part in entries.split(CHUNK_ENTRIES))
        return self._gram_trace

    def iterate_blocks(self) -> Iterator[Tensor]:
        """Yield J in blocks of consecutive rows, [residual, weight]. Each may overwrite the last."""
        yield self.matrix

    def apply_jacobian(self, step: Tensor) -> Tensor:
        """Return the residuals' Jacobian times `step`, which is [weight] or [weight, column]."""
        if not self._uses_thread_pool:
            return self.matrix @ step
        product = multiply_by_vectors(self.matrix.numpy(), step.to(self.product_dtype).numpy())
        return torch.from_numpy(product).double()

    def apply_transpose(self, errors: Tensor) -> Tensor:
        """Return the transposed Jacobian of the residuals times the [residual] `errors`, as [weight]."""
        if not self._uses_thread_pool:
            return errors @ self.matrix
        product = multiply_transposed(self.matrix.numpy(), errors.to(self.product_dtype).numpy())
        return torch.from_numpy(product).double()

    def predict_decrease(self, step: Tensor, change: Tensor) -> float:
        """Return the loss decrease that the quadratic model predicts for the weight update `step`.

        `change` is J `step`, the linearized change of the residuals.
        """
        curvature_term = 0.0 if self.curvature is None else step @ self.curvature @ step
        return float(-2 * self.half_gradient @ step - change @ change - curvature_term)

    def solve_damped_system(self, damping: float) -> DampedSystem:
        """Return (solve, step) from one factorization of the Gauss-Newton matrix J'J + `damping` I.

        `step` is the damped update of the weights. `solve` maps residual errors e to -(J'J + `damping` I)^-1
        J'e.
        """
        solve = factorize_gram_matrix(self.gram, damping)

        def compute_correction(errors: Tensor) -> Tensor:
            """Return the weight update -(J'J + damping I)^-1 J' `errors`, for errors in the residuals."""
            if self.is_wide:
                return -self.apply_transpose(solve(errors))
            return -solve(self.apply_transpose(errors))

        if not self.is_wide:
            return DampedSystem(compute_correction, -solve(self.half_gradient))
        errors = self.current.residuals - self.apply_jacobian(self.remainder_gradient) / damping
        return DampedSystem(
            compute_correction, compute_correction(errors) - self.remainder_gradient / damping
        )


class _ChunkedLinearization(Linearization):
    """Sums J'J chunk by chunk and discards J, so that memory does not grow with the points."""

    is_stored = False

    def _prepare_jacobian(self, jacobian: Jacobian) -> None:
        """Store the [weight, weight] J'J, summed over chunks of points, with each J from `jacobian`."""
        self._jacobian = jacobian
        self.row_counts = list(map(self.objective.count_residuals, self.chunks))
        self.gram = self.weights.new_zeros(len(self.weights), len(self.weights))
        for block in self.iterate_blocks():
            add_gram_matrix(self.gram, block, self.check_deadline)

    def compute_gram_trace(self) -> float:
        """Return the trace of J'J, which is the sum of the squares of J."""
        return float(self.gram.trace())

    def iterate_blocks(self) -> Iterator[Tensor]:
        """Yield J in blocks of consecutive rows, [residual, weight]. Each overwrites the last."""
        self.objective.set_weights(self.weights)
        for chunk, row_count in zip(self.chunks, self.row_counts, strict=True):
            self.check_deadline()
            yield self._jacobian(chunk, row_count)

    def apply_jacobian(self, step: Tensor) -> Tensor:
        """Return the residuals' Jacobian times `step`, [weight] or [weight, column], by autograd."""
        if step.ndim == 2:
            return torch.stack([self.apply_jacobian(column) for column in step.T], 1)
        self.objective.set_weights(self.weights)
        weights = list(get_trainable_weights(self.objective).values())
        changes: list[Tensor] = []
        for chunk in self.chunks:
            residuals = self.objective.compute_residuals(chunk).residuals
            cotangent = torch.zeros_like(residuals, requires_grad=True)
            gradients = torch.autograd.grad(
                residuals, weights, cotangent, create_graph=True, materialize_grads=True
            )
            flat_gradient = torch.cat([gradient.flatten() for gradient in gradients])
            changes += torch.autograd.grad(flat_gradient @ step, cotangent)
        return torch.cat(changes)

    def apply_transpose(self, errors: Tensor) -> Tensor:
        """Return the transposed Jacobian times the [residual] `errors`, as [weight], by backpropagation."""
        self.objective.set_weights(self.weights)
        gradients = [
            self._compute_gradient(self.objective.compute_residuals(chunk).residuals @ chunk_errors)
            for chunk, chunk_errors in zip(self.chunks, errors.split(self.row_counts), strict=True)
        ]
        return torch.stack(gradients).sum(0)


def split_into_blocks(objective: Objective, batch: Batch) -> list[Batch]:
    """Return the parts of `batch` on which the Jacobian of `objective` has at most about `CHUNK_ENTRIES`."""
    entry_count = len(objective.get_flat_weights()) * objective.count_residuals(batch)
    chunk_count = max(objective.count_chunks(batch), math.ceil(entry_count / CHUNK_ENTRIES))
    return list(objective.split_batch(batch, chunk_count))


def linearize_loss(
    jacobian: Jacobian, weights: Tensor, batch: Batch, check_deadline: CheckDeadline
) -> Linearization:
    """Return the Gauss-Newton model of a loss at the flat `weights`, on the collocation points `batch`.

    `jacobian` holds the loss and differentiates its residuals. `check_deadline` is polled, and may raise to
    abort. Raises InputError if neither J J' nor J'J fits the size limits.
    """
    check_deadline()
    objective = jacobian.objective
    chunks = list(objective.split_batch(batch))
    current = evaluate_chunks(objective, weights, chunks)
    rows = len(current.residuals)
    columns = len(weights)
    max_entries = MAX_WIDE_ENTRIES if rows < columns else MAX_TALL_ENTRIES
    max_entries *= torch.float64.itemsize // jacobian.dtype.itemsize
    if len(chunks) == 1 and rows * columns <= max_entries and min(rows, columns) <= MAX_GRAM_SIZE:
        return Linearization(jacobian, weights, chunks, current, check_deadline)
    if columns > MAX_GRAM_SIZE:
        max_rows = min(MAX_GRAM_SIZE, MAX_WIDE_ENTRIES // columns)
        raise InputError(
            f"`optimizer: lm` has {rows} residuals and {columns} weights, and its limit is {MAX_GRAM_SIZE} "
            f"weights, or else {max_rows} residuals. Use fewer `points`, a smaller network, or lbfgs."
        )
    chunks = split_into_blocks(objective, batch)
    current = evaluate_chunks(objective, weights, chunks)
    return _ChunkedLinearization(jacobian, weights, chunks, current, check_deadline)
