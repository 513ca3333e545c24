"""Propagate input derivatives forward through any network, together with its values (Taylor mode)."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any

import torch
from torch import Tensor, nn

from pinn_priors.networks.autodiff.jet_algebra import Index, Jet, broadcast_coefficient, chain
from pinn_priors.networks.autodiff.jet_tensor import JetTensor
from pinn_priors.networks.stacked.passes import propagate_stacked_jet

__all__ = ["Jet", "call_module", "chain", "propagate", "propagate_jet"]


def propagate_jet(layer: nn.Module, jet: Jet) -> Jet:
    """Return the jet (value and input derivatives) of `layer`'s output, given the `jet` of its input.

    A Taylor-mode rule computes it, or autograd if the layer uses an operation without a rule.
    """
    if jet.layout.is_stacked:
        if stacked_output := propagate_stacked_jet(layer, jet):
            return stacked_output
    elif len(jet) == 1 and jet.layout.linear_calls is None:
        return Jet([layer(jet[0])], jet.layout)
    try:
        return Jet(propagate(layer, jet), jet.layout)
    except (TypeError, AttributeError):
        # `JetTensor` lacks an operator or a method of `Tensor`. `MissingJetRuleError` is a TypeError.
        return _propagate_by_autograd(layer, jet)


def call_module(module: nn.Module, x: Any) -> Any:
    """Return `module`(`x`) for a tensor or `JetTensor` `x`, by a stacked pass where the jet allows it."""
    if isinstance(x, JetTensor) and x.jet.layout.is_stacked:
        return JetTensor(propagate_jet(module, x.jet))
    return module(x)


@singledispatch
def propagate(layer: nn.Module, jet: Jet) -> Sequence[Tensor]:
    """Return the value and input derivatives of `layer`'s output, given those of its input in `jet`.

    The result has one tensor per component of `jet`. The default rule calls `layer` on `jet`, wrapped as a
    tensor. `@propagate.register` adds a rule for a type of layer.
    """
    return layer(JetTensor(jet)).jet


@propagate.register
def _propagate_sequential(layers: nn.Sequential, jet: Jet) -> Sequence[Tensor]:
    """Return the jet (value and input derivatives) of the output of `layers`, given the input's `jet`.

    It is propagated layer by layer, so that only a layer without a Taylor-mode rule falls back to autograd.
    """
    if type(layers).forward is not nn.Sequential.forward:
        return propagate.dispatch(nn.Module)(layers, jet)
    for layer in layers:
        jet = propagate_jet(layer, jet)
    return jet


def _compute_jvp(function: Callable[..., Any], *arguments: Tensor) -> tuple[Tensor, ...]:
    """Return the values of `function`, followed by their directional derivatives.

    The first half of `arguments` are the primals and the second half their tangents. The product is the
    transpose of the reverse-mode derivative, because torch's forward mode fails under compilation.
    """
    primal_count = len(arguments) // 2
    values, pullback = torch.func.vjp(function, *arguments[:primal_count])[:2]
    pushforward = torch.func.vjp(pullback, tuple(map(torch.zeros_like, values)))[1]
    return *values, *pushforward(arguments[primal_count:])[0]


def _compute_nested_jvp(layer: nn.Module, order: int, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Return the 2^`order` outputs of `order` nested Jacobian-vector products of `layer`.

    `inputs` has as many tensors, the input first. In both, entry k is the derivative along the directions
    whose bits are set in k.
    """

    def call_layer(x: Tensor) -> tuple[Tensor]:
        return (layer(x),)

    function: Callable[..., Any] = call_layer
    for _ in range(order):
        function = partial(_compute_jvp, function)
    return function(*inputs)


def _list_subindices(index: Index) -> list[Index]:
    """Return all 2^n subtuples of `index`, the n input columns of a partial derivative.

    They are in bit-mask order from () to `index`, as the arguments of nested Jacobian-vector products are.
    """
    return [
        tuple(column for bit, column in enumerate(index) if mask >> bit & 1)
        for mask in range(2 ** len(index))
    ]


def _propagate_by_autograd(layer: nn.Module, jet: Jet) -> Jet:
    """Return the jet (value and input derivatives) of `layer`'s output, given the `jet` of its input.

    A derivative of order k takes k nested Jacobian-vector products, which also give those below it.
    """
    input_partials = jet.partials
    zero = torch.zeros_like(jet[0])
    output_partials: dict[Index, Tensor] = {}
    operator_components = []
    for operator, component in zip(jet.layout.operators, jet[len(input_partials) :], strict=True):
        total = _compute_nested_jvp(layer, 1, [jet[0], component])[1]
        for index, coefficient in operator.items():
            if len(index) <= 1:
                continue
            # With zero for its highest derivative, the product gives only the terms that `total` lacks.
            subindices = _list_subindices(index)
            inputs = [*(input_partials[subindex] for subindex in subindices[:-1]), zero]
            *lower_partials, nonlinear_terms = _compute_nested_jvp(layer, len(index), inputs)
            output_partials |= zip(subindices, lower_partials, strict=False)
            total = total + broadcast_coefficient(coefficient, nonlinear_terms) * nonlinear_terms
        operator_components.append(total)
    for index in sorted(input_partials, key=len, reverse=True):
        if index not in output_partials:
            subindices = _list_subindices(index)
            inputs = [input_partials[subindex] for subindex in subindices]
            output_partials |= zip(subindices, _compute_nested_jvp(layer, len(index), inputs), strict=True)
    return Jet([*(output_partials[index] for index in input_partials), *operator_components], jet.layout)
