"""SIREN: sine activations, with the initialization of Sitzmann et al. (2020)."""

import math
from itertools import pairwise

from torch import nn

from pinn_priors.networks.layers import Domain, Rescale, Sine


def build(domain: Domain, outputs: int, *, width: int, depth: int, frequency: float) -> nn.Module:
    """Return a network from `domain` to `outputs` columns, with `depth` hidden layers of `width` units.

    The activation is sin(`frequency` x).
    """
    layers: list[nn.Module] = [Rescale(domain, "symmetric")]
    for index, (input_count, output_count) in enumerate(pairwise([len(domain), *[width] * depth, outputs])):
        linear = nn.Linear(input_count, output_count)
        limit = math.sqrt(6 / input_count) / frequency if index else 1 / input_count
        nn.init.uniform_(linear.weight, -limit, limit)
        layers += [linear, Sine(frequency)]
    return nn.Sequential(*layers[:-1])
