"""The derivatives of any order of the activations that stacked passes support."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from pinn_priors.networks.layers import Sine
from pinn_priors.networks.multiscale_mlp import FIRST_LAYER_SCALE, AlternatingSineTanh

Activation = Callable[[np.ndarray, int], list[np.ndarray]]
"""Maps x, [unit, point], and an order n to the new arrays f(x), f'(x), ... up to the nth derivative."""


def compute_tanh_derivatives(x: np.ndarray, order: int, scale: float = 1.0) -> list[np.ndarray]:
    """Return f(`x`) = tanh(`scale` `x`) and its derivatives up to `order`.

    They follow from f' = `scale` (1 - f²) by Leibniz's rule.
    """
    # In float64, torch's sigmoid is three to six times as fast as either tanh, with the same absolute error.
    value = 2 * scale * x
    torch.from_numpy(value).sigmoid_()
    value *= 2
    value -= 1
    derivatives = [value]
    for last_order in range(order):
        derivative = value * derivatives[last_order]
        derivative *= -scale * (2 if last_order else 1)
        for left_order in range(1, last_order):
            multiplicity = math.comb(last_order, left_order)
            derivative -= (
                scale * multiplicity * derivatives[left_order] * derivatives[last_order - left_order]
            )
        if not last_order:
            derivative += scale
        derivatives.append(derivative)
    return derivatives


def compute_sine_derivatives(x: np.ndarray, order: int, frequency: float) -> list[np.ndarray]:
    """Return sin(`frequency` `x`) and its derivatives up to `order`."""
    # Unlike NumPy's, torch's float64 sine and cosine are vectorized.
    phases = torch.from_numpy(frequency * x)
    derivatives = [phases.sin().numpy()]
    if order:
        derivatives.append(phases.cos_().numpy())
        derivatives[1] *= frequency
    while len(derivatives) <= order:
        derivatives.append(-(frequency**2) * derivatives[-2])
    return derivatives


def compute_alternating_derivatives(x: np.ndarray, order: int) -> list[np.ndarray]:
    """Return `AlternatingSineTanh` of `x`, [unit, point], and its derivatives up to `order`."""
    derivatives = [np.empty_like(x) for _ in range(order + 1)]
    sines = compute_sine_derivatives(x[0::2], order, FIRST_LAYER_SCALE)
    fronts = compute_tanh_derivatives(x[1::2], order, FIRST_LAYER_SCALE)
    for derivative, sine, front in zip(derivatives, sines, fronts, strict=True):
        derivative[0::2] = sine
        derivative[1::2] = front
    return derivatives


def find_activation(module: nn.Module) -> Activation | None:
    """Return the derivatives of the activation `module`, or None if it is of no supported type."""
    if type(module) is nn.Tanh:
        return compute_tanh_derivatives
    if type(module) is Sine:
        return partial(compute_sine_derivatives, frequency=module.frequency)
    if type(module) is AlternatingSineTanh:
        return compute_alternating_derivatives
    return None
