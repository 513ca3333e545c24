"""Collocation points from a given quadrature."""

from collections.abc import Sequence

import numpy as np

from pinn_priors.problems.analysis.parametric.designs import interpolate_range
from pinn_priors.problems.geometry.unit_cube import WeightedUnitPoints
from pinn_priors.problems.model import Region
from pinn_priors.training.loss.ansatz import Ansatz
from pinn_priors.training.sampling.quadrature import Quadrature
from pinn_priors.training.sampling.regions import RegionSampler
from pinn_priors.training.settings import Loss


class QuadratureSampler(RegionSampler):
    """Takes the points of every step from `quadrature`, whatever the point counts of `loss`."""

    def __init__(self, ansatz: Ansatz, loss: Loss, quadrature: Quadrature) -> None:
        super().__init__(ansatz, loss)
        self.quadrature = quadrature

    def map_parameters(self, unit_points: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Return parameter name -> [point] for `unit_points`, the quadrature's fractions of their ranges."""
        pairs = zip(self.parameters, unit_points, strict=True)
        return {axis.name: interpolate_range(axis, fractions) for axis, fractions in pairs}

    def draw_weighted_points(
        self, rng: np.random.Generator, regions: list[Region], count: int
    ) -> list[WeightedUnitPoints]:
        """Return the quadrature's unit-cube rule for each of `regions`. `rng` and `count` are unused."""
        return [self.quadrature.build_rule(region) for region in regions]
