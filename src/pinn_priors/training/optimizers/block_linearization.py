"""The Gauss-Newton model of a loss with many subdomains, whose Jacobian is stored as a block matrix.

Its memory, and the cost of its factorization, grow about in proportion to the number of subdomains.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from pinn_priors.training.loss.collocation_sets import Batch, CollocationSet
from pinn_priors.training.loss.field_model import get_trainable_weights
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.block_matrix import BlockMatrix, BlockRow, factorize_normal_equations
from pinn_priors.training.optimizers.gram_matrix import CheckDeadline, LinearSolver
from pinn_priors.training.optimizers.least_squares import LeastSquaresSolver
from pinn_priors.training.optimizers.linearization import Linearization, evaluate_chunks

MIN_SUBDOMAIN_COUNT = 5
"""With fewer subdomains, most blocks of the Gram matrix are nonzero."""


def has_block_jacobian(objective: Objective) -> bool:
    """Return True if the loss `objective` has many subdomains, and is a sum of local squares on the CPU."""
    fields = objective.fields
    return (
        fields.subdomain_count >= MIN_SUBDOMAIN_COUNT
        and objective.numbers.is_cpu
        and not (fields.differentiators or objective.settings.problem.costs)
        and not any(objective.integrals.values())
    )


class BlockJacobian(Jacobian):
    """Computes the Jacobian of `objective` with a group of columns per network."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self._weights = {
            name: list(get_trainable_weights(network).values())
            for name, network in objective.fields.networks.items()
        }
        self._column_counts = {
            name: sum(map(torch.numel, weights)) for name, weights in self._weights.items()
        }

    @torch.enable_grad()
    def compute_blocks(self, batch: Batch) -> BlockMatrix:
        """Return the Jacobian, [residual, weight], of the weighted residuals on `batch`."""
        sets = self.objective.collocation_sets
        rows = [row for collocation_set in sets for row in self._iterate_block_rows(collocation_set, batch)]
        return BlockMatrix(list(self._column_counts.values()), rows)

    def _iterate_block_rows(self, collocation_set: CollocationSet, batch: Batch) -> Iterator[BlockRow]:
        """Yield the Jacobian of each vector of residuals on the points of `collocation_set` in `batch`."""
        objective = self.objective
        names = list(collocation_set.derivative_plans) or ["state"]
        groups = list(map(list(self._weights).index, names))
        column_counts = [self._column_counts[name] for name in names]
        weights = [weight for name in names for weight in self._weights[name]]
        bounds = pairwise(accumulate(map(torch.numel, weights), initial=0))
        self.columns = {id(weight): slice(*pair) for weight, pair in zip(weights, bounds, strict=True)}
        trace = self._trace_set(collocation_set, (), batch)
        for compiled in collocation_set.compiled_terms:
            for root in compiled.evaluate_pointwise(trace.symbol_values, objective.numbers, batch).roots:
                block = root.new_empty(len(root), sum(column_counts))
                self._fill_block(
                    block, objective.get_root_weight(compiled) * root, trace, compiled.location.rows
                )
                parts = compiled.apply_transform(block, batch).split(column_counts, 1)
                yield {group: part.numpy() for group, part in zip(groups, parts, strict=True)}


class BlockLinearization(Linearization):
    """The model of a loss for which `has_block_jacobian` holds. It supports steps in a trust region."""

    is_stored = False

    def _prepare_jacobian(self, jacobian: Jacobian) -> None:
        """Store the blocks of the residuals' Jacobian J from `jacobian`."""
        self.is_wide = False
        self.blocks = BlockJacobian(jacobian.objective).compute_blocks(self.chunks[0])

    def compute_gram_trace(self) -> float:
        """Return the trace of J'J, which is the sum of the squares of J."""
        if self._gram_trace is None:
            self._gram_trace = float(self.blocks.compute_gram_diagonal().sum())
        return self._gram_trace

    def apply_jacobian(self, step: Tensor) -> Tensor:
        """Return the residuals' Jacobian times `step`, which is [weight] or [weight, column]."""
        return torch.from_numpy(self.blocks.multiply_vector(step.numpy()))

    def apply_transpose(self, errors: Tensor) -> Tensor:
        """Return the transposed Jacobian of the residuals times the [residual] `errors`, as [weight]."""
        return torch.from_numpy(self.blocks.multiply_transposed(errors.numpy()))

    def build_shifted_inverse(self, shift: float) -> LinearSolver:
        """Return a function that maps b, [weight], to (J'J + `shift` I)^-1 b."""
        damping = np.full(len(self.weights), shift)
        solve = factorize_normal_equations(self.blocks, damping, self.check_deadline)
        return lambda vector: torch.from_numpy(solve(vector.numpy()))


def linearize_block_loss(
    jacobian: Jacobian, weights: Tensor, batch: Batch, check_deadline: CheckDeadline
) -> BlockLinearization:
    """Return the model of the loss of `jacobian` at the flat `weights`, on the collocation points `batch`.

    `check_deadline` is polled, and may raise to abort.
    """
    check_deadline()
    current = evaluate_chunks(jacobian.objective, weights, [batch])
    return BlockLinearization(jacobian, weights, [batch], current, check_deadline)


class BlockFactorization(LeastSquaresSolver):
    """The solver for a loss for which `has_block_jacobian` holds. It stores the blocks of its Jacobian J."""

    def __init__(
        self, objective: Objective, batch: Batch, damping: float, check_deadline: CheckDeadline
    ) -> None:
        """Factorize J for `objective` on `batch`, with the relative `damping`, polling `check_deadline`."""
        self.chunks = [batch]
        self._blocks = BlockJacobian(objective).compute_blocks(batch)
        squares = self._blocks.compute_gram_diagonal()
        squares[squares == 0] = 1
        self._solve = factorize_normal_equations(self._blocks, damping * squares, check_deadline)

    def solve(self, residuals: Tensor) -> Tensor:
        """Return the change v of the weights, [weight], that minimizes |`residuals` + J v|² plus damping."""
        return -torch.from_numpy(self._solve(self._blocks.multiply_transposed(residuals.numpy())))
