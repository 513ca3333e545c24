"""What a problem's structure says about the form of the loss that suits it.

The strong form needs a residual that is square-integrable and that the network can make small everywhere. The
energy form needs half as many derivatives of the fields, and none of the coefficients.
"""

from collections import defaultdict
from itertools import combinations

import numpy as np

from pinn_priors.methods.network.energy_cells import MAX_FEATURE_CELLS
from pinn_priors.methods.network.energy_quadrature import NODE_COUNTS
from pinn_priors.problems.analysis.energy.model import Energy, NoEnergy
from pinn_priors.problems.analysis.feature_edges import find_feature_edges
from pinn_priors.problems.analysis.nonsmooth_features import KINKS
from pinn_priors.problems.data.signals import Signal
from pinn_priors.problems.model import Problem
from pinn_priors.training.loss.energy_form import build_energy_form


def find_energy(problem: Problem) -> Energy | None:
    """Return the energy on which the network method can train `problem`, or None if it has none."""
    if len(problem.coordinates) > len(NODE_COUNTS):
        return None
    try:
        return build_energy_form(problem)
    except NoEnergy:
        return None


def has_singular_corner(problem: Problem, energy: Energy) -> bool:
    """Return True if `problem` is a system or of fourth order, and its support changes at a corner.

    The support of a face is what the essential conditions of `energy` fix on it. Where a clamped face meets a
    free one the stress is unbounded, and a wrong function has a lower residual than the solution.
    """
    partials = problem.find_partials(*energy.densities[0].roots)
    if len(problem.fields) == 1 and all(len(partial.by) < 2 for partial in partials):
        return False
    supports = defaultdict(set)
    for essential in energy.essential_conditions:
        (face,) = essential.condition.region.fixed_coordinates
        supports[face].add((essential.partial.field, len(essential.partial.by)))
    faces = [(axis.name, end) for axis in problem.geometry.shape_axes for end in (axis.low, axis.high)]
    return any(
        first[0] != second[0] and supports[first] != supports[second]
        for first, second in combinations(faces, 2)
    )


def has_rough_coefficient(problem: Problem, energy: Energy) -> bool:
    """Return True if a load or coefficient in the `energy` of `problem` jumps, kinks or has a narrow feature.

    A function that is steep only towards an end of a range, as 1/r is, does not count.
    """
    if any(density.integrand.has(*KINKS, Signal) for density in energy.densities):
        return True
    all_widths = map(np.diff, find_feature_edges(problem, {}, MAX_FEATURE_CELLS).values())
    return any(widths.min() < min(widths[0], widths[-1]) / 2 for widths in all_widths)
