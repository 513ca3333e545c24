"""Polynomials of each coordinate as extra inputs, for a network with many coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pinn_priors.networks.spatial_features import PointColumns, SpatialFeature


@dataclass(frozen=True)
class PolynomialInputs(SpatialFeature):
    """The Chebyshev polynomials of the degrees 2 to `degree` of each coordinate in `ranges`.

    With them one unit of the first layer takes any smooth sum over the coordinates, such as a squared
    distance or the logarithm of a product. From the coordinates alone, that needs a unit for each.
    """

    ranges: Mapping[str, Sequence[float]]
    """Coordinate -> [low, high], which is mapped to [-1, 1]."""
    degree: int
    amplitude: float
    """The largest slope of each input, by the coordinate in [-1, 1]."""

    @property
    def column_count(self) -> int:
        """The number of extra inputs: one per coordinate and degree."""
        return len(self.ranges) * (self.degree - 1)

    def compute_columns(self, points: PointColumns) -> Tensor:
        """Return the polynomials at `points`, as [point, column], ordered by degree and then by coordinate.

        Each is scaled to the slope `amplitude` at the ends, where its own is the square of its degree.
        """
        coordinates = torch.cat([points[name] for name in self.ranges], 1)
        lows, highs = torch.tensor(
            list(self.ranges.values()), dtype=coordinates.dtype, device=coordinates.device
        ).T
        x = (coordinates - lows) * (2 / (highs - lows)) - 1
        polynomials = [x, 2 * x * x - 1]
        while len(polynomials) < self.degree:
            polynomials.append(2 * x * polynomials[-1] - polynomials[-2])
        return torch.cat(
            [self.amplitude / degree**2 * values for degree, values in enumerate(polynomials[1:], 2)], 1
        )
