"""Adam in JAX, in float32: a tanh MLP with explicit forward derivatives, optax, and `jit` around `lax.scan`.

A jet is a list of arrays, [point, unit]: a layer's values, then the derivatives of them that the loss needs.
Each array is a component. A component that is the same at every point has one row.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from timing import StepRunner

LEARNING_RATE = 5e-4
"""As in the recipe `paper`. It does not affect the time of a step."""

Layers = list[tuple[Array, Array]]
"""The weight matrix, [input, output], and the bias, [output], of each layer."""

ChainRule = Callable[..., Sequence[Array]]
"""Maps y = tanh(z), dy/dz and the derivative components of z to the derivative components of y."""


class _AdamState(NamedTuple):
    weights: Any
    optimizer_state: optax.OptState


def initialize_layers(*widths: int) -> Layers:
    """Return an MLP with LeCun normal weights and zero biases. `widths` runs from inputs to outputs."""
    generator = np.random.default_rng(0)
    layers = []
    for input_count, output_count in pairwise(widths):
        matrix = generator.normal(size=(input_count, output_count)) / np.sqrt(input_count)
        layers.append((jnp.float32(matrix), jnp.zeros(output_count)))
    return layers


def propagate_jet(layers: Layers, jet: Sequence[Array], chain_rule: ChainRule, stacked: bool) -> list[Array]:
    """Return the output jet of the MLP `layers` for the input `jet`, with `chain_rule` at each tanh.

    If `stacked`, each layer after the first multiplies all components in one matrix product, and otherwise
    in one product per component.
    """
    for index, (matrix, bias) in enumerate(layers):
        if stacked and index > 0:
            value, *derivatives = jnp.split(jnp.concatenate(jet) @ matrix, len(jet))
        else:
            value, *derivatives = (component @ matrix for component in jet)
        if index == len(layers) - 1:
            break
        value = jnp.tanh(value + bias)
        jet = [value, *chain_rule(value, 1 - value * value, *derivatives)]
    return [value + bias, *derivatives]


def evaluate_network(layers: Layers, inputs: Array) -> Array:
    """Return the outputs, [point, output], of the MLP `layers` at `inputs`, [point, input]."""
    return propagate_jet(layers, [inputs], lambda *_: (), stacked=False)[0]


def build_adam_runner(compute_loss: Callable[[Any, Array], Array], initial_weights: Any) -> StepRunner:
    """Return a function that runs Adam on `compute_loss(weights, random_key)` from `initial_weights`."""
    return build_step_runner(optax.adam(LEARNING_RATE), compute_loss, initial_weights)


def build_step_runner(
    optimizer: optax.GradientTransformation, compute_loss: Callable[[Any, Array], Array], initial_weights: Any
) -> StepRunner:
    """Return a function that takes steps of `optimizer` on `compute_loss(weights, random_key)`, in one call.

    Every call starts at `initial_weights`, and every step gets a new key.
    """

    def take_step(state: _AdamState, key: Array) -> tuple[_AdamState, Array]:
        loss, gradient = jax.value_and_grad(compute_loss)(state.weights, key)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer_state)
        return _AdamState(optax.apply_updates(state.weights, updates), optimizer_state), loss

    @jax.jit
    def scan_steps(keys: Array) -> tuple[_AdamState, Array]:
        return jax.lax.scan(take_step, _AdamState(initial_weights, optimizer.init(initial_weights)), keys)

    def run_steps(step_count: int) -> object:
        return jax.block_until_ready(scan_steps(jax.random.split(jax.random.key(0), step_count)))

    return run_steps
