"""Weighted points in the unit cube, which a geometry maps to its interior or its boundary."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

ROOT_ITERATIONS = 60
"""Fixed-point iterations for the root of x^d = x + 1. This many converge to rounding for every d >= 2."""

MAX_KRONECKER_DIMENSIONS = 6
"""In more, the steps of the Kronecker sequence are so similar that its points fall on a few planes."""

CACHED_SOBOL_COUNT = 32
"""The Sobol sequences that are kept. Scrambling one takes longer than the rest of a step's sampling."""

COARSEST_SOBOL_EXPONENT = 12
"""A Sobol rule of level 0 has 2 to this power points."""


class WeightedUnitPoints(NamedTuple):
    """A quadrature rule on the unit cube."""

    unit_points: list[np.ndarray]
    """One array of the shape [point] per dimension."""
    weights: np.ndarray
    """[point]: the weights of a mean over the cube."""


@lru_cache(CACHED_SOBOL_COUNT)
def _generate_sobol_points(exponent: int, dimensions: int) -> np.ndarray:
    """Return the first 2^`exponent` points of a fixed scrambled Sobol sequence, as [point, `dimensions`]."""
    from scipy.stats import qmc  # Importing scipy.stats takes half a second, and few problems need it.

    return qmc.Sobol(dimensions, rng=0).random_base2(exponent)


def build_unit_lattice(count: int, dimensions: int) -> np.ndarray:
    """Return `count` points in the unit cube, with the shape [`count`, `dimensions`].

    The first column has cell centres, and the others a Kronecker sequence. Its steps are inverse powers of
    the root of x^d = x + 1, so in two dimensions this is the Fibonacci lattice. In more than
    `MAX_KRONECKER_DIMENSIONS`, all columns are scrambled Sobol points instead.
    """
    if dimensions > MAX_KRONECKER_DIMENSIONS:
        return _generate_sobol_points(int(count - 1).bit_length(), dimensions)[:count].copy()
    root = 2.0
    if dimensions > 1:
        for _ in range(ROOT_ITERATIONS):
            root = (1 + root) ** (1 / dimensions)
    index = np.arange(count)[:, None]
    cell_centres = (index + 0.5) / count
    kronecker_sequence = (0.5 + index / root ** np.arange(1, max(dimensions, 1))) % 1
    return np.c_[cell_centres, kronecker_sequence][:, :dimensions]


def build_lattice_rule(
    count: int, dimensions: int, rng: np.random.Generator | None = None
) -> WeightedUnitPoints:
    """Return a quadrature rule of `count` lattice points in the unit cube of `dimensions` dimensions.

    It has an array of positions per dimension, and the weights 1/`count`. With `rng`, the lattice is shifted
    at random, which is as unbiased as random points and far more even.
    """
    lattice = build_unit_lattice(count, dimensions)
    if rng is not None:
        lattice = (lattice + rng.random(dimensions)) % 1
    return WeightedUnitPoints(list(lattice.T), np.full(count, 1 / count))


def build_sobol_rule(level: int, dimensions: int) -> WeightedUnitPoints:
    """Return a fixed rule of scrambled Sobol points in the unit cube of `dimensions` dimensions.

    It has four times as many points per refinement `level`. In many dimensions it beats a lattice.
    """
    points = _generate_sobol_points(COARSEST_SOBOL_EXPONENT + 2 * level, dimensions).copy()
    return WeightedUnitPoints(list(points.T), np.full(len(points), 1 / len(points)))
