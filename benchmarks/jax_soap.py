"""SOAP in JAX, in float64, with the decay rates and the schedule of eigenbasis updates that we use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax_adam import LEARNING_RATE, build_step_runner
from timing import StepRunner

from pinn_priors.training.optimizers.soap import BETA1, BETA2, EPSILON, STEPS_PER_BASIS


class _MatrixState(NamedTuple):
    """The moments of one weight matrix, and its gradient's left and right covariances and eigenbases."""

    mean: Array
    square: Array
    covariances: tuple[Array, Array]
    bases: tuple[Array, Array]


def _initialize_state(weight: Array) -> _MatrixState:
    """Return the state of the matrix or vector `weight`. Identity bases cost a step as much as any others."""
    zeros = jnp.zeros_like(weight).reshape(len(weight), -1)
    identities = (jnp.eye(zeros.shape[0]), jnp.eye(zeros.shape[1]))
    return _MatrixState(zeros, zeros, identities, identities)


def _update_bases(state: _MatrixState) -> _MatrixState:
    """Return `state` with its eigenbases refined by one QR iteration, and sorted by decreasing eigenvalue."""
    square = state.square
    bases = []
    for axis, (covariance, basis) in enumerate(zip(state.covariances, state.bases, strict=True)):
        power = covariance @ basis
        order = jnp.argsort(-(basis * power).sum(0))
        square = jnp.take(square, order, axis)
        bases.append(jnp.linalg.qr(power[:, order])[0] if len(basis) > 1 else basis)
    return state._replace(square=square, bases=tuple(bases))


def _update_matrix(gradient: Array, state: _MatrixState, step: Array) -> tuple[Array, _MatrixState]:
    """Return the change of one weight with this `gradient`, and its `state` after the 1-based `step`."""
    matrix = gradient.reshape(state.mean.shape)
    left, right = state.bases
    mean = BETA1 * state.mean + (1 - BETA1) * matrix
    square = BETA2 * state.square + (1 - BETA2) * (left.T @ matrix @ right) ** 2
    rotated = left.T @ mean @ right / (1 - BETA1**step) / (jnp.sqrt(square / (1 - BETA2**step)) + EPSILON)
    covariances = (
        BETA2 * state.covariances[0] + (1 - BETA2) * matrix @ matrix.T,
        BETA2 * state.covariances[1] + (1 - BETA2) * matrix.T @ matrix,
    )
    change = -LEARNING_RATE * (left @ rotated @ right.T).reshape(gradient.shape)
    return change, _MatrixState(mean, square, covariances, state.bases)


def _initialize_optimizer(weights: Any) -> tuple[Array, list[_MatrixState]]:
    """Return the step count and the state of each leaf of `weights`."""
    return jnp.array(0), list(map(_initialize_state, jax.tree.leaves(weights)))


def _update_optimizer(gradients: Any, optimizer_state: tuple[Array, list[_MatrixState]]) -> tuple[Any, Any]:
    """Return the changes of the weights for the tree `gradients`, and the next `optimizer_state`."""
    step = optimizer_state[0] + 1
    leaves, structure = jax.tree.flatten(gradients)
    results = [_update_matrix(*pair, step) for pair in zip(leaves, optimizer_state[1], strict=True)]
    states = jax.lax.cond(
        step % STEPS_PER_BASIS == 0,
        lambda states: list(map(_update_bases, states)),
        lambda states: states,
        [state for _, state in results],
    )
    return structure.unflatten([change for change, _ in results]), (step, states)


def build_soap_runner(compute_loss: Callable[[Any, Array], Array], initial_weights: Any) -> StepRunner:
    """Return a function that runs SOAP on `compute_loss(weights, random_key)` from `initial_weights`."""
    optimizer = optax.GradientTransformation(_initialize_optimizer, _update_optimizer)
    with jax.enable_x64():
        run_in_float64 = build_step_runner(
            optimizer, compute_loss, jax.tree.map(jnp.float64, initial_weights)
        )

    def run_steps(step_count: int) -> object:
        with jax.enable_x64():
            return run_in_float64(step_count)

    return run_steps
