"""Complex arithmetic on pairs of real tensors, since ONNX Runtime has no complex type."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinn_priors.api.export.float64_functions import compute_atan2, compute_cos

aten = torch.ops.aten


@dataclass(frozen=True)
class ComplexPair:
    """A complex tensor as its parts `real` and `imag`, which have the same shape."""

    real: Tensor
    imag: Tensor

    def __add__(self, other: "ComplexPair") -> "ComplexPair":
        return ComplexPair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "ComplexPair") -> "ComplexPair":
        return ComplexPair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "ComplexPair") -> "ComplexPair":
        return ComplexPair(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def compute_squared_magnitude(self) -> Tensor:
        """Return the square of the absolute value."""
        return self.real * self.real + self.imag * self.imag

    def compute_reciprocal(self) -> "ComplexPair":
        """Return 1 divided by this number."""
        squared_magnitude = self.compute_squared_magnitude()
        return ComplexPair(self.real / squared_magnitude, -self.imag / squared_magnitude)

    def compute_exponential(self) -> "ComplexPair":
        """Return e to the power of this number."""
        magnitude = self.real.exp()
        return ComplexPair(magnitude * compute_cos(self.imag), magnitude * self.imag.sin())

    def compute_angle(self) -> Tensor:
        """Return the argument, in [-pi, pi]."""
        return compute_atan2(self.imag, self.real)

    def compute_logarithm(self) -> "ComplexPair":
        """Return the principal value of the natural logarithm."""
        return ComplexPair(self.compute_squared_magnitude().log() / 2, self.compute_angle())


def convert_to_pair(value: ComplexPair | Tensor | complex) -> ComplexPair:
    """Return `value`, which may be a real tensor or a number, as a pair of real tensors."""
    if isinstance(value, ComplexPair):
        return value
    if isinstance(value, Tensor):
        return ComplexPair(value, torch.zeros_like(value))
    return ComplexPair(*(torch.tensor(part, dtype=torch.float64) for part in (value.real, value.imag)))


def _accept_real_operands(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a version of `function` of pairs that also takes real tensors and numbers."""
    return lambda *operands: function(*map(convert_to_pair, operands))


def _select_pairs(mask: Tensor, if_true: Any, if_false: Any) -> ComplexPair:
    """Return the complex `if_true` where `mask` holds, and `if_false` elsewhere."""
    first = convert_to_pair(if_true)
    second = convert_to_pair(if_false)
    return ComplexPair(torch.where(mask, first.real, second.real), torch.where(mask, first.imag, second.imag))


COMPLEX_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    aten.complex: ComplexPair,
    aten.real: operator.attrgetter("real"),
    aten.imag: operator.attrgetter("imag"),
    **dict.fromkeys((aten.conj, aten._conj), lambda z: ComplexPair(z.real, -z.imag)),
    aten.neg: lambda z: ComplexPair(-z.real, -z.imag),
    aten.abs: lambda z: z.compute_squared_magnitude().sqrt(),
    aten.angle: ComplexPair.compute_angle,
    aten.reciprocal: ComplexPair.compute_reciprocal,
    aten.exp: ComplexPair.compute_exponential,
    aten.log: ComplexPair.compute_logarithm,
    aten.add: _accept_real_operands(operator.add),
    aten.sub: _accept_real_operands(operator.sub),
    aten.rsub: _accept_real_operands(lambda a, b: b - a),
    aten.mul: _accept_real_operands(operator.mul),
    aten.div: _accept_real_operands(lambda a, b: a * b.compute_reciprocal()),
    aten.addcmul: _accept_real_operands(lambda a, b, c: a + b * c),
    aten.where: _select_pairs,
    aten.sym_size: lambda z, dimension: z.real.shape[dimension],
}
"""ATen operator -> its replacement if an operand or the result is complex."""
