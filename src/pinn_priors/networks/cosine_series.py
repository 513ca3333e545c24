"""A network whose one linear layer holds the coefficients of a tensor product of cosines."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pinn_priors.networks.layers import Domain

EXTENSION = 2.0
"""The cosines span this many times the range of an input, so that they impose nothing at its ends."""


def compute_wavenumbers(mode_count: int, is_periodic: bool) -> np.ndarray:
    """Return [mode]: the wavenumbers of the first `mode_count` modes along an input that spans [-1, 1].

    If the input `is_periodic`, each wavenumber but 0 has a cosine and a sine.
    """
    orders = np.arange(mode_count)
    return math.pi * ((orders + 1) // 2 if is_periodic else orders / (2 * EXTENSION))


class _Cosines(nn.Module):
    """The first `mode_count` cosines of the input `column`, which spans [-1, 1]."""

    wavenumbers: Tensor

    def __init__(self, column: int, mode_count: int) -> None:
        super().__init__()
        self.column = column
        self.register_buffer("wavenumbers", torch.from_numpy(compute_wavenumbers(mode_count, False)))

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, mode] for `x`, [point, input]."""
        return ((x[:, self.column : self.column + 1] + EXTENSION) * self.wavenumbers).cos()


class _PeriodicModes(nn.Module):
    """The first `mode_count` of 1, cos(a), sin(a), cos(2a), ..., with cos(a) and sin(a) from `column` on."""

    def __init__(self, column: int, mode_count: int) -> None:
        super().__init__()
        self.column = column
        self.mode_count = mode_count

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, mode] for `x`, [point, input]. The angle-sum formulas double the orders."""
        cosines = x[:, self.column : self.column + 1]
        sines = x[:, self.column + 1 : self.column + 2]
        for _ in range((self.mode_count // 2).bit_length()):
            higher_cosines = cosines * cosines[:, -1:] - sines * sines[:, -1:]
            higher_sines = sines * cosines[:, -1:] + cosines * sines[:, -1:]
            cosines = torch.cat([cosines, higher_cosines], 1)
            sines = torch.cat([sines, higher_sines], 1)
        harmonics = torch.stack([cosines, sines], 2).flatten(1)
        return torch.cat([0 * cosines[:, :1] + 1, harmonics[:, : self.mode_count - 1]], 1)


def evaluate_modes(values: np.ndarray, mode_count: int, is_periodic: bool) -> np.ndarray:
    """Return [point, mode]: the first `mode_count` modes at `values` of an input that spans [-1, 1]."""
    x = torch.tensor(values)[:, None]
    if is_periodic:
        return _PeriodicModes(0, mode_count)(torch.cat([(math.pi * x).cos(), (math.pi * x).sin()], 1)).numpy()
    return _Cosines(0, mode_count)(x).numpy()


class CosineSeries(nn.Module):
    """The sum over all products of one mode per axis, each times a weight that starts at zero.

    The flat weights are in row-major order of the axes' mode indices.
    """

    def __init__(self, axes: Sequence[nn.Module], mode_counts: Sequence[int]) -> None:
        """Build the series of `axes`, which map the inputs to their `mode_counts` modes."""
        super().__init__()
        self.axes = nn.ModuleList(axes)
        self.mode_counts = list(mode_counts)
        self.coefficients = nn.Linear(mode_counts[-1], math.prod(mode_counts[:-1]), bias=False)
        nn.init.zeros_(self.coefficients.weight)

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, 1] for `x`, [point, input], by summing over one axis after another."""
        *leading_modes, last_modes = (axis(x) for axis in self.axes)
        sums: Tensor = self.coefficients(last_modes)
        for modes, count in zip(leading_modes[::-1], self.mode_counts[-2::-1], strict=True):
            sums = (sums.unflatten(1, (-1, count)) * modes[:, None]).sum(2)
        return sums


def build(domain: Domain, outputs: int, *, mode_counts: Sequence[int]) -> nn.Module:
    """Return a `CosineSeries` of the inputs `domain`, which span [-1, 1]. `outputs` must be 1.

    `mode_counts` has one entry per coordinate. A periodic one has the two inputs `NAME.cos` and `NAME.sin`.
    """
    assert outputs == 1
    first_inputs = [(column, name) for column, name in enumerate(domain) if not name.endswith(".sin")]
    axes = [
        _PeriodicModes(column, count) if name.endswith(".cos") else _Cosines(column, count)
        for (column, name), count in zip(first_inputs, mode_counts, strict=True)
    ]
    return CosineSeries(axes, mode_counts)
