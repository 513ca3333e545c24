"""Elementwise functions, each as a generator of its value and its derivatives up to the fourth.

The generators are lazy, so an order that the caller does not consume is not computed.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

import torch
from torch import Tensor

DerivativeGenerator = Callable[[Tensor], Iterator[Tensor]]
"""Maps `x` to f(x), f'(x), f''(x), ..., each with the shape of `x`."""


def generate_tanh_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield tanh(`x`) and its first four derivatives."""
    value = torch.tanh(x)
    yield value
    first_derivative = 1 - value * value
    yield first_derivative
    yield -2 * value * first_derivative
    yield first_derivative * (4 - 6 * first_derivative)
    yield 8 * value * first_derivative * (3 * first_derivative - 1)


def generate_sigmoid_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield sigmoid(`x`) = (1 + tanh(`x` / 2)) / 2 and its first four derivatives."""
    for order, derivative in enumerate(generate_tanh_derivatives(x / 2)):
        yield derivative / 2 ** (order + 1) if order else (1 + derivative) / 2


def generate_sin_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield sin(`x`) and its first four derivatives."""
    sine = x.sin()
    yield sine
    cosine = x.cos()
    yield cosine
    yield -sine
    yield -cosine
    yield sine


def generate_cos_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield cos(`x`) and its first four derivatives."""
    cosine = x.cos()
    yield cosine
    sine = x.sin()
    yield -sine
    yield -cosine
    yield sine
    yield cosine


def generate_exp_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield exp(`x`) and its first four derivatives."""
    yield from [x.exp()] * 5


def generate_erf_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield erf(`x`) and its first four derivatives."""
    yield x.erf()
    gaussian = 2 / math.sqrt(math.pi) * (-x * x).exp()
    yield gaussian
    yield -2 * x * gaussian
    yield (4 * x * x - 2) * gaussian
    yield x * (12 - 8 * x * x) * gaussian


def generate_power_derivatives(x: Tensor, exponent: float) -> Iterator[Tensor]:
    """Yield `x` ** `exponent` and its derivatives of every order."""
    factor = 1.0
    for order in count():
        yield factor * x ** (exponent - order) if factor else torch.zeros_like(x)
        factor *= exponent - order


def generate_log_derivatives(x: Tensor) -> Iterator[Tensor]:
    """Yield log(`x`) and its derivatives of every order."""
    yield x.log()
    yield from generate_power_derivatives(x, -1)


DERIVATIVE_GENERATORS: dict[str, DerivativeGenerator] = {
    "tanh": generate_tanh_derivatives,
    "sigmoid": generate_sigmoid_derivatives,
    "sin": generate_sin_derivatives,
    "cos": generate_cos_derivatives,
    "exp": generate_exp_derivatives,
    "erf": generate_erf_derivatives,
    "log": generate_log_derivatives,
}
"""The generator of each function, by its name in torch."""
