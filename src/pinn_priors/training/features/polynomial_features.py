"""Give polynomial inputs to the network of a problem with many coordinates."""

import math
from collections.abc import Iterator

import numpy as np

from pinn_priors.networks.polynomial_inputs import PolynomialInputs
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.geometry.sampling import sample_region_points

BOX_DEGREE = 6
"""The degree on a box. With the degree 4, a sum of sines stalled at an error near 1e-4."""

MIN_DEGREE = 2
"""Squares serve Gaussians and distances on any geometry."""


def find_polynomial_features(scales: Scales) -> Iterator[PolynomialInputs]:
    """Yield polynomials of the bounded coordinates of space if `scales.problem` is high-dimensional.

    The points of a ball spread over only a part of each range, so it gets a lower degree and larger values.
    The values shrink with the number of coordinates, so that a random combination varies as much in any.
    """
    problem = scales.problem
    axes = [axis for axis in problem.space if not axis.periodic]
    if not (problem.is_high_dimensional and axes):
        return
    points = sample_region_points(problem, SCALING_POINT_COUNT)
    # The standard deviation of uniform points is the length over the root of 12.
    spread = round(float(np.max([math.sqrt(12) * points[axis.name].std() / axis.length for axis in axes])), 2)
    yield PolynomialInputs(
        ranges={axis.name: [axis.low, axis.high] for axis in axes},
        degree=max(MIN_DEGREE, round(BOX_DEGREE * spread)),
        amplitude=math.sqrt(2 / len(axes)) / spread**2,
    )
