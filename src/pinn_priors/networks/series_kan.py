"""A Kolmogorov-Arnold network with a learned Fourier series on every edge."""

import math
from itertools import pairwise

import torch
from torch import nn

from pinn_priors.networks.layers import Domain, Harmonics, Rescale


def build(domain: Domain, outputs: int, *, width: int, depth: int, modes: int) -> nn.Module:
    """Return a network from `domain` to `outputs` columns, with `depth` hidden layers of `width` nodes.

    Node j of a layer is `b_j + sum_ik (a_jik sin(k x_i) + c_jik cos(k x_i))`, k = 1..`modes`.
    The initial coefficients' standard deviation falls as 1/k^2, so that every edge starts smooth.
    Inputs span [-1, 1], less than a period, so that the network need not be periodic.
    """
    wavenumbers = torch.arange(1.0, modes + 1)
    layers: list[nn.Module] = [Rescale(domain, "symmetric")]
    for input_count, output_count in pairwise([len(domain), *[width] * depth, outputs]):
        series = nn.Linear(2 * modes * input_count, output_count)
        with torch.no_grad():
            series.weight.normal_().div_(math.sqrt(input_count) * wavenumbers.repeat(2 * input_count) ** 2)
        layers += [Harmonics(wavenumbers), series]
    return nn.Sequential(*layers)
