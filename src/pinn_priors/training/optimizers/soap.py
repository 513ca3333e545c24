"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's running gradient covariances."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pinn_priors.training.acceleration.compiler import TensorFunction
from pinn_priors.training.acceleration.process_pool import ProcessPool
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.adam import Adam, compute_learning_rate
from pinn_priors.training.optimizers.optimizer import IntervalResult, OptimizerState
from pinn_priors.training.settings import Stage

BETA1 = 0.99
"""The decay rate of the first moment with which Wang et al. (2025) train physics-informed networks."""

BETA2 = 0.999
"""The decay rate of the second moment and the covariances, from the same source."""

EPSILON = 1e-8
"""Added to the square root of the second moment, to avoid division by zero."""

STEPS_PER_BASIS = 5
"""The steps between updates of the eigenbases, each of which costs two QR factorizations."""

VARIABLES = ("mean", "square", "left_covariance", "right_covariance", "left", "right")
"""The tensors in the state of each weight matrix, in the order in which a step function takes them."""

MatrixState = dict[str, Tensor]


def _rotate_to_eigenbasis(matrix: Tensor, state: MatrixState) -> Tensor:
    """Return L' `matrix` R, where L and R are the gradient covariances' eigenvectors in the SOAP `state`."""
    return state["left"].T @ matrix @ state["right"]


def _update_eigenbases(state: MatrixState) -> None:
    """Refine the left and right gradient covariances' eigenvectors in the SOAP `state` by one QR iteration.

    They are sorted by decreasing eigenvalue, and the second moments are reordered with them.
    """
    for axis, side in enumerate(("left", "right")):
        if len(state[side]) == 1:
            continue
        power = state[f"{side}_covariance"] @ state[side]
        order = (state[side] * power).sum(0).argsort(descending=True, stable=True)
        state["square"] = state["square"].index_select(axis, order)
        state[side] = torch.linalg.qr(power[:, order])[0].contiguous()


def _compute_covariances(gradient: Tensor) -> dict[str, Tensor]:
    """Return G G' under `left` and G' G under `right`, for the matrix G = `gradient`."""
    return {"left": gradient @ gradient.T, "right": gradient.T @ gradient}


def _initialize_state(gradient: Tensor) -> MatrixState:
    """Return the SOAP state of a weight matrix whose first gradient is the matrix `gradient`."""
    state = {name: torch.zeros_like(gradient) for name in ("mean", "square")}
    for side, covariance in _compute_covariances(gradient).items():
        state[side] = torch.linalg.eigh(covariance)[1].flip(1).contiguous()
        state[f"{side}_covariance"] = (1 - BETA2) * covariance
    return state


def _compute_direction(gradient: Tensor, state: MatrixState, bias_corrections: Tensor) -> Tensor:
    """Return SOAP's preconditioned `gradient` of one weight matrix, to be scaled by the learning rate.

    Updates the moments and covariances in that matrix's `state`. The two `bias_corrections` divide the first
    and the second moment.
    """
    state["mean"] = state["mean"].lerp(gradient, 1 - BETA1)
    state["square"] = state["square"].lerp(_rotate_to_eigenbasis(gradient, state).square(), 1 - BETA2)
    divisor = (state["square"] / bias_corrections[1]).sqrt() + EPSILON
    rotated_direction = _rotate_to_eigenbasis(state["mean"], state) / bias_corrections[0] / divisor
    for side, covariance in _compute_covariances(gradient).items():
        state[f"{side}_covariance"] = state[f"{side}_covariance"].lerp(covariance, 1 - BETA2)
    return state["left"] @ rotated_direction @ state["right"].T


def _flatten_states(states: Sequence[MatrixState]) -> list[Tensor]:
    """Return the tensors of the matrices' `states`, each in the order of `VARIABLES`."""
    return [state[name] for state in states for name in VARIABLES]


class Soap(Adam):
    """SOAP in float64 on the CPU, with Adam's means of compiling a step.

    A step function takes the weights, the `VARIABLES` of each matrix, three factors and the data. The
    eigenbases are updated between steps. A vector of weights counts as a matrix with one column.
    """

    def __init__(self, objective: Objective, stage: Stage, device: torch.device) -> None:
        """Prepare to minimize `objective` with the settings `stage`. `device` is not used."""
        super().__init__(objective, replace(stage, precision="float64"), torch.device("cpu"))

    def _split_matrices(self, vector: Tensor) -> list[Tensor]:
        """Return the flat `vector` as one matrix per parameter of the networks."""
        blocks = map(torch.atleast_1d, self.objective.unflatten_weights(vector).values())
        return [block.reshape(block.shape[0], -1) for block in blocks]

    def _take_states(self, tensors: Iterator[Tensor]) -> list[MatrixState]:
        """Return the state of each matrix, consuming `tensors` in the order of `_flatten_states`."""
        return [
            dict(zip(VARIABLES, islice(tensors, len(VARIABLES)), strict=True))
            for _ in self.objective.weight_shapes
        ]

    def apply_update(self, compute_gradient: TensorFunction, *arguments: Tensor) -> list[Tensor]:
        """Take one step, and return the weights, the matrices' states and the loss terms before the step.

        `arguments` are the weights, those states, the factors and the data.
        `compute_gradient(weights, *data)` returns the gradient and the loss terms.
        """
        remaining = iter(arguments[1:])
        states = self._take_states(remaining)
        factors, *data = remaining
        gradient, terms = compute_gradient(arguments[0], *data)
        directions = [
            _compute_direction(matrix, state, factors[1:]).flatten()
            for matrix, state in zip(self._split_matrices(gradient), states, strict=True)
        ]
        return [arguments[0] - factors[0] * torch.cat(directions), *_flatten_states(states), terms]

    def build_example_arguments(self) -> list[Tensor]:
        """Return distinct tensors with the shapes of a step's state and factors, the weights first."""
        weights = self.objective.get_flat_weights()
        states = list(map(_initialize_state, self._split_matrices(torch.ones_like(weights))))
        return [weights, *_flatten_states(states), weights.new_ones(3)]

    def compute_factors(self, steps: range) -> Tensor:
        """Return [step, 3] at the indices `steps`: the learning rate, and both moments' bias corrections."""
        factors = [(compute_learning_rate(self.stage, k), 1 - BETA1**k, 1 - BETA2**k) for k in steps]
        return torch.tensor(factors, dtype=torch.float64)

    def run_interval(self, state: OptimizerState, steps: range, node_count: int | None) -> IntervalResult:
        """Run SOAP for `steps` from `state`. Return the new state and the [step, term] losses.

        The first step of a stage only initializes the eigenbases. A non-finite gradient leaves NaN weights.
        The loss uses a reduced quadrature rule of `node_count` nodes, or all points if it is None.
        """
        batch = self.objective.draw_batch(steps.start, node_count)
        weights = torch.tensor(state.weights, dtype=torch.float64)
        keys = [f"{name}.{variable}" for name in self.objective.weight_shapes for variable in VARIABLES]
        history = []
        if state.variables:
            tensors = [torch.tensor(state.variables[key]) for key in keys]
        else:
            terms, gradient = self.objective.evaluate(weights, batch)
            history.append(terms)
            if not gradient.isfinite().all():
                return IntervalResult(OptimizerState(np.nan * state.weights), terms[None].numpy())
            tensors = _flatten_states(list(map(_initialize_state, self._split_matrices(gradient))))
            steps = steps[1:]
        step_function = self._get_step_function(batch, node_count)
        data = self.iterate_data(steps, node_count)
        for step, factors, step_data in zip(steps, self.compute_factors(steps), data, strict=False):
            weights, *tensors, terms = step_function(weights, *tensors, factors, *step_data)
            history.append(terms)
            if step % STEPS_PER_BASIS == 0:
                states = self._take_states(iter(tensors))
                for matrix_state in states:
                    _update_eigenbases(matrix_state)
                tensors = _flatten_states(states)
        variables = {key: tensor.numpy() for key, tensor in zip(keys, tensors, strict=True)}
        return IntervalResult(OptimizerState(weights.numpy(), variables), torch.stack(history).numpy())

    @classmethod
    def create_batched_runner(cls, optimizers: Sequence[Self], pool: ProcessPool | None) -> None:
        """Return None: `optimizers` cannot step as one batch, so `pool` is not used."""
