"""Test whether the misfits of nearby rows are correlated."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

NEIGHBOR_COUNT = 4
"""Each row's misfit is correlated with those of this many nearest rows."""


class NeighborCorrelation(NamedTuple):
    """The correlation of the misfits of nearby rows, and how probable one as large is for white noise."""

    correlation: float
    probability: float


def measure_neighbor_correlation(positions: np.ndarray, misfits: np.ndarray) -> NeighborCorrelation:
    """Return Moran's statistic of `misfits`, [row], between the nearest rows at `positions`, [row, axis].

    The misfits are not centred, so that a common bias counts too. The probability treats their signs as
    random, and so does not depend on their distribution.
    """
    count = len(misfits)
    _, neighbors = KDTree(positions).query(positions, range(1, min(NEIGHBOR_COUNT + 1, count) + 1))
    pairs = np.column_stack([np.repeat(np.arange(count), neighbors.shape[1]), neighbors.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)
    products = misfits[pairs].prod(1)
    if not products.any():
        return NeighborCorrelation(0.0, 1.0)
    score = products.sum() / np.linalg.norm(products)
    return NeighborCorrelation(float(products.mean() / np.mean(misfits**2)), float(ndtr(-score)))
