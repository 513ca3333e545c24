"""The designs over which the energy of a parametric problem is summed.

Each design needs a whole quadrature in space, since its energy is a small difference of large local terms.
"""

import math

import numpy as np

from pinn_priors.problems.analysis.parametric.designs import NOMINAL_FRACTIONS, is_logarithmic
from pinn_priors.problems.analysis.parametric.trends import DesignTrends
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice

LINEAR_NODE_COUNT = 4
"""The number of values of a parameter that the networks receive."""

LOGARITHMIC_NODE_COUNT = 6
"""That number for a range that spans a wide ratio."""

MAX_DESIGN_COUNT = 24
"""A larger grid of designs is replaced by this many points of a lattice, since each costs a whole solve."""


def build_design_fractions(trends: DesignTrends | None, extra_nodes: int = 0) -> np.ndarray:
    """Return [design, parameter]: equally weighted designs, as fractions of the ranges in `trends`.

    They are Chebyshev nodes, with `extra_nodes` more per parameter. A parameter that `trends` scale out has
    one value. Without `trends`, there is one design of no parameters.
    """
    if not trends:
        return np.empty((1, 0))
    columns = [trends.parameters.index(parameter) for parameter in trends.input_parameters]
    counts = [
        extra_nodes + (LOGARITHMIC_NODE_COUNT if is_logarithmic(parameter) else LINEAR_NODE_COUNT)
        for parameter in trends.input_parameters
    ]
    if math.prod(counts) <= MAX_DESIGN_COUNT:
        uniform = (np.array(list(np.ndindex(*counts))) + 0.5) / counts
    else:
        uniform = build_unit_lattice(MAX_DESIGN_COUNT * (1 + extra_nodes), len(counts))
    fractions = np.tile(np.resize(NOMINAL_FRACTIONS, len(trends.parameters)), (len(uniform), 1))
    fractions[:, columns] = np.sin(np.pi / 2 * uniform) ** 2
    return fractions
