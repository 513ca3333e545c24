"""The solver's perceptron, whose first layer is initialized at the length scales of a problem's data."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pinn_priors.networks.layers import Domain, Rescale, Sine
from pinn_priors.networks.tangent_network import Dual, TangentNetwork, propagate_tangent

FIRST_LAYER_SCALE = 3.0
"""The first layer's outputs are multiplied by this, so that a damped step moves its wavenumbers further."""

STEEPNESS_RANGE = 30.0
"""A front's steepness is drawn log-uniformly between `sharpness` divided by this and `sharpness`."""


class AlternatingSineTanh(nn.Module):
    """The activation of `width` units: the sine of every even unit and the tanh of every odd one."""

    odd: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("odd", torch.arange(width) % 2.0)

    def forward(self, x: Tensor) -> Tensor:
        """Return sin at the even units of the scaled `x`, [point, unit], and tanh at the odd ones."""
        x = FIRST_LAYER_SCALE * x
        return x.sin() * (1 - self.odd) + x.tanh() * self.odd


@propagate_tangent.register
def _propagate_alternating(layer: AlternatingSineTanh, _change: nn.Module, x: Dual) -> Dual:
    """Return the activation `layer` of `x`, and its derivative along the tangent of `x`."""
    value = layer(x.value)
    slope = (FIRST_LAYER_SCALE * x.value).cos() * (1 - layer.odd) + (1 - value * value) * layer.odd
    return Dual(value, FIRST_LAYER_SCALE * slope * x.tangent)


class SkipConnectionMlp(nn.Module):
    """`rest(first(x)) + direct(first(x))`, so that a wave need not pass through the tanh layers of `rest`."""

    def __init__(self, first: nn.Module, rest: nn.Module, direct: nn.Linear) -> None:
        super().__init__()
        self.first = first
        self.rest = rest
        self.direct = direct
        nn.init.zeros_(direct.weight)

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, output] for `x`, [point, input], with a linear skip from the first layer."""
        x = self.first(x)
        return self.rest(x) + self.direct(x)


@propagate_tangent.register
def _propagate_skip_connection(network: SkipConnectionMlp, change: SkipConnectionMlp, x: Dual) -> Dual:
    """Return the output of `network` for `x`, and its derivative along the weights of `change`."""
    x = propagate_tangent(network.first, change.first, x)
    deep = propagate_tangent(network.rest, change.rest, x)
    direct = propagate_tangent(network.direct, change.direct, x)
    return Dual(deep.value + direct.value, deep.tangent + direct.tangent)


class NetworkSum(nn.Module):
    """`deep(x) + waves(x)`, for two networks with the same inputs and outputs."""

    def __init__(self, deep: nn.Module, waves: nn.Module) -> None:
        super().__init__()
        self.deep = deep
        self.waves = waves

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, output] for `x`, [point, input]: the sum of both networks' outputs."""
        return self.deep(x) + self.waves(x)


@propagate_tangent.register
def _propagate_sum(network: NetworkSum, change: NetworkSum, x: Dual) -> Dual:
    """Return the output of `network` for `x`, and its derivative along the weights of `change`."""
    deep = propagate_tangent(network.deep, change.deep, x)
    waves = propagate_tangent(network.waves, change.waves, x)
    return Dual(deep.value + waves.value, deep.tangent + waves.tangent)


@torch.no_grad()
def _initialize_first_layer(
    layer: nn.Linear,
    max_wavenumbers: Sequence[float],
    sharpness: Sequence[float],
    centres: Sequence[Sequence[float]],
) -> None:
    """Set the weights and biases of the linear `layer` in place, to random wave vectors and phases.

    Wavenumbers reach `max_wavenumbers`, [input]. If there are `centres`, [centre, input], each odd unit is
    instead a front through one of them, with a steepness of up to `sharpness`, [input].
    """
    width, input_count = layer.weight.shape
    wave_vectors, origins = torch.empty(2, width, input_count).uniform_(-1, 1)
    wave_vectors *= torch.tensor(max_wavenumbers)
    if centres:
        front_count = width // 2
        steepness = torch.tensor(sharpness) / STEEPNESS_RANGE ** torch.rand(front_count, 1)
        excess_steepness = (steepness - torch.tensor(max_wavenumbers)).clamp(min=0)
        wave_vectors[1::2] = wave_vectors[1::2] + excess_steepness * wave_vectors[1::2].sign()
        origins[1::2] = torch.tensor(centres)[torch.randint(len(centres), (front_count,))]
    phases = torch.empty(width).uniform_(-1, 1)
    layer.weight.copy_(wave_vectors / FIRST_LAYER_SCALE)
    layer.bias.copy_((phases - (wave_vectors * origins).sum(1)) / FIRST_LAYER_SCALE)


def _build_wave_network(
    count: int, max_wavenumbers: Sequence[float], wave_vectors: Sequence[Sequence[float]], outputs: int
) -> nn.Module:
    """Return a network that sums `count` plane waves into each of `outputs` columns, with zero amplitudes.

    Their phases are random. So are their wavenumbers, up to `max_wavenumbers`, [input], unless they are
    given as `wave_vectors`, [wave, input].
    """
    phases = nn.Linear(len(max_wavenumbers), count)
    _initialize_first_layer(phases, max_wavenumbers, (), ())
    if wave_vectors:
        phases.weight.data.copy_(torch.tensor(wave_vectors, dtype=torch.float64) / FIRST_LAYER_SCALE)
    amplitudes = nn.Linear(count, outputs, bias=False)
    nn.init.zeros_(amplitudes.weight)
    return nn.Sequential(phases, Sine(FIRST_LAYER_SCALE), amplitudes)


def build(
    domain: Domain,
    outputs: int,
    *,
    width: int,
    depth: int,
    paces: Sequence[float],
    sharpness: Sequence[float],
    centres: Sequence[Sequence[float]],
    wave_count: int = 0,
    wave_paces: Sequence[float] = (),
    wave_vectors: Sequence[Sequence[float]] = (),
    corrected: bool = False,
) -> nn.Module:
    """Return a network from `domain` to `outputs` columns, with `depth` hidden layers of `width` units.

    Ranges are mapped to [-1, 1]. The first layer has sines with wavenumbers up to `paces`, [input], and the
    others have tanh. If there are `centres`, [centre, input], half of the first layer's units are instead
    tanh fronts through them, with a steepness of up to `sharpness`, [input]. Such data are far from
    sinusoidal, so that network has no skip connection.

    `wave_count` plane waves are added to the output. They start at `wave_vectors`, [wave, input], or else at
    random wavenumbers up to `wave_paces`, [input]. If `corrected`, the result is the `TangentNetwork` of all
    that.

    `domain` may end with further inputs, which are features. They get the wavenumber 1, and plane waves only
    if `wave_paces` covers them.
    """
    feature_count = len(domain) - len(paces)
    paces = [*paces, *[1.0] * feature_count]
    sharpness = [*sharpness, *[1.0] * feature_count]
    centres = [[*centre, *[0.0] * feature_count] for centre in centres]
    wave_paces = [*wave_paces, *[0.0] * (len(domain) - len(wave_paces))]
    wave_vectors = [[*vector, *[0.0] * feature_count] for vector in wave_vectors]
    shapes = pairwise([len(domain), *[width] * depth, outputs])
    first_layer, *hidden_layers, last_layer = (nn.Linear(*shape) for shape in shapes)
    _initialize_first_layer(first_layer, paces, sharpness, centres)
    with torch.no_grad():
        for layer in hidden_layers:
            layer.weight.normal_(0, 1 / math.sqrt(width))
        last_layer.weight.mul_(0.1)
        last_layer.bias.zero_()
    hidden_modules = [module for layer in hidden_layers for module in (layer, nn.Tanh())]
    network: nn.Module
    if centres:
        network = nn.Sequential(first_layer, AlternatingSineTanh(width), *hidden_modules, last_layer)
    else:
        network = SkipConnectionMlp(
            nn.Sequential(first_layer, Sine(FIRST_LAYER_SCALE)),
            nn.Sequential(*hidden_modules, last_layer),
            nn.Linear(width, outputs, bias=False),
        )
    if wave_count:
        network = NetworkSum(network, _build_wave_network(wave_count, wave_paces, wave_vectors, outputs))
    if corrected:
        network = TangentNetwork(network)
    is_symmetric = all(tuple(bounds) == (-1, 1) for bounds in domain.values())
    return network if is_symmetric else nn.Sequential(Rescale(domain, "symmetric"), network)


@torch.no_grad()
def copy_into_wider_network(narrow: nn.Module, wide: nn.Module) -> None:
    """Set the weights of `wide` so that it computes the same function as `narrow`.

    The additional units keep their initial weights, and their weights into the other units are zero.
    """
    for source, target in zip(narrow.parameters(), wide.parameters(), strict=True):
        target[: len(source)] = 0
        target[tuple(map(slice, source.shape))] = source
