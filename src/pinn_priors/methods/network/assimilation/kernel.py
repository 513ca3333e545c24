"""The Matérn correlation between points of a problem's domain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinn_priors.problems.model import Coordinate, CoordinateArrays


@dataclass(frozen=True)
class MaternKernel:
    """The correlation of a random field with `order` derivatives, which is Matérn's for `order` + 1/2."""

    lengths: tuple[float, ...]
    """Per coordinate, the correlation length as a fraction of its range."""
    order: int

    def compute_correlations(self, squared_distances: np.ndarray) -> np.ndarray:
        """Return the correlations at `squared_distances`, [..., coordinate], in fractions of the ranges."""
        order = self.order
        radii = np.sqrt((2 * order + 1) * (squared_distances @ np.power(self.lengths, -2.0)))
        coefficients = [
            2**power * math.comb(order, power) / math.perm(2 * order, power) for power in range(order + 1)
        ]
        return np.polynomial.polynomial.polyval(radii, coefficients) * np.exp(-radii)


def compute_squared_distances(
    axes: Sequence[Coordinate], first: CoordinateArrays, second: CoordinateArrays
) -> np.ndarray:
    """Return [first point, second point, axis]: the squared distances along `axes`, in fractions of ranges.

    `first` and `second` map coordinates to [point] arrays. A periodic axis is a circle, on which the distance
    is the chord.
    """
    distances = []
    for axis in axes:
        difference = np.subtract.outer(first[axis.name], second[axis.name]) / axis.length
        distances.append(np.sin(np.pi * difference) / np.pi if axis.periodic else difference)
    return np.stack(distances, -1) ** 2
