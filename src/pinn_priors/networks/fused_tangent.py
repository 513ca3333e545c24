"""Evaluate a trained `TangentNetwork` in few, large operations, without derivatives.

A layer's value and tangent are the two halves of one [2 * unit, point] array. A linear layer is then one
matrix product, and an activation overwrites contiguous rows.
"""

from collections.abc import Callable
from functools import partial, reduce, singledispatch

import torch
from torch import Tensor, nn

from pinn_priors.networks.layers import Sine
from pinn_priors.networks.multiscale_mlp import SkipConnectionMlp
from pinn_priors.networks.tangent_network import Dual, TangentNetwork, propagate_tangent

FusedLayer = Callable[[Tensor], Tensor]
"""Maps [2 * unit, point] to the same for the layer's output. An activation may overwrite its argument."""

CHUNK_POINT_COUNT = 1024
"""This many points are evaluated at a time, so that the activations stay in the processor's cache."""


@singledispatch
def _fuse_layer(layer: nn.Module, change: nn.Module) -> FusedLayer:
    """Return the function that applies `layer` and its derivative along the weights of `change`."""

    def apply_layer(stacked: Tensor) -> Tensor:
        output = propagate_tangent(layer, change, Dual(*stacked.T.chunk(2, 1)))
        return torch.cat([output.value.T, output.tangent.T])

    return apply_layer


@_fuse_layer.register
def _fuse_linear(layer: nn.Linear, change: nn.Linear) -> FusedLayer:
    """Return the product with [[W, 0], [V, W]] plus the biases, for W of `layer` and V of `change`."""
    weight = layer.weight.detach()
    matrix = torch.block_diag(weight, weight)
    matrix[layer.out_features :, : layer.in_features] = change.weight.detach()
    if layer.bias is None:
        return partial(torch.mm, matrix)
    return partial(torch.addmm, torch.cat([layer.bias, change.bias]).detach()[:, None], matrix)


@_fuse_layer.register
def _fuse_tanh(_layer: nn.Tanh, _change: nn.Module) -> FusedLayer:
    """Return tanh and its derivative, by the logistic function, which torch computes twice as fast."""

    def apply_tanh(stacked: Tensor) -> Tensor:
        value, tangent = stacked.chunk(2)
        value.add_(value).sigmoid_().add_(value).sub_(1)
        tangent.addcmul_(tangent * value, value, value=-1)
        return stacked

    return apply_tanh


@_fuse_layer.register
def _fuse_sine(layer: Sine, _change: nn.Module) -> FusedLayer:
    """Return the sine at the frequency of `layer`, and its derivative."""

    def apply_sine(stacked: Tensor) -> Tensor:
        value, tangent = stacked.mul_(layer.frequency).chunk(2)
        tangent.mul_(value.cos())
        value.sin_()
        return stacked

    return apply_sine


@_fuse_layer.register
def _fuse_sequential(layers: nn.Sequential, changes: nn.Sequential) -> FusedLayer:
    """Return the composition of `layers`, each with its derivative along its entry of `changes`."""
    functions = list(map(_fuse_layer, layers, changes))
    return partial(reduce, lambda stacked, function: function(stacked), functions)


@_fuse_layer.register
def _fuse_skip_connection(network: SkipConnectionMlp, change: SkipConnectionMlp) -> FusedLayer:
    """Return the output of `network`, and its derivative along the weights of `change`."""
    first = _fuse_layer(network.first, change.first)
    rest = _fuse_layer(network.rest, change.rest)
    direct = _fuse_layer(network.direct, change.direct)

    def apply_network(stacked: Tensor) -> Tensor:
        hidden = first(stacked)
        return direct(hidden) + rest(hidden)

    return apply_network


class FusedTangentNetwork(nn.Module):
    """The function of the `TangentNetwork` `network`, at its present weights. It has no derivatives."""

    def __init__(self, network: TangentNetwork) -> None:
        super().__init__()
        self.apply_layers = _fuse_layer(network.base, network.change)

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, output] for `x`, [point, input]."""
        stacked = torch.cat([x.T, torch.zeros_like(x.T)])
        outputs = [self.apply_layers(chunk) for chunk in stacked.split(CHUNK_POINT_COUNT, 1)]
        value, tangent = torch.cat(outputs, 1).chunk(2)
        return (value + tangent).T
