"""The designs of collocation points: half cover the ranges, and half repeat designs with a large error."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product

import numpy as np

from pinn_priors.problems.analysis.parametric.designs import interpolate_range, spread_towards_ends
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice
from pinn_priors.problems.model import Coordinate

DESIGN_MASSES = "design_masses"
"""The key in a sampler's `adapter_state` of the probability of each candidate design."""

MAX_CORNER_COUNT = 256
"""The candidates include at most this many corners of the parameters' box."""

INNER_CANDIDATE_COUNT = 64
"""The number of further candidates, which lie inside the box and on its faces."""

FACE_MARGIN = 0.15
"""Such a candidate moves onto a face if it is within this fraction of the range from it."""

END_MARGIN = 1e-3
"""A candidate stays this fraction of each range from its ends, at which a solution may vanish."""

CANDIDATE_STRIDE = 2
"""One collocation point in this many has a candidate design."""


def _list_corners(dimensions: int) -> np.ndarray:
    """Return [corner, dimension]: the corners of the unit cube, or `MAX_CORNER_COUNT` fixed random ones."""
    if 2**dimensions <= MAX_CORNER_COUNT:
        return np.array(list(product((0.0, 1.0), repeat=dimensions)))
    return np.random.default_rng(0).integers(2, size=(MAX_CORNER_COUNT, dimensions)).astype(float)


@cache
def list_candidate_designs(parameters: tuple[Coordinate, ...]) -> Mapping[str, np.ndarray]:
    """Return parameter name -> [candidate]: the designs of `parameters` that training may emphasize."""
    lattice = build_unit_lattice(INNER_CANDIDATE_COUNT, len(parameters))
    # A single parameter has no faces but its corners.
    margin = FACE_MARGIN if len(parameters) > 1 else 0.0
    fractions = np.vstack([_list_corners(len(parameters)), (lattice - margin) / (1 - 2 * margin)])
    columns = fractions.clip(END_MARGIN, 1 - END_MARGIN).T
    return {
        axis.name: interpolate_range(axis, column) for axis, column in zip(parameters, columns, strict=True)
    }


def get_design_masses(parameters: tuple[Coordinate, ...], state: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return [candidate]: the probabilities of the candidate designs of `parameters` in a sampler's `state`.

    They are equal at first.
    """
    count = len(list_candidate_designs(parameters)[parameters[0].name])
    return state.get(DESIGN_MASSES, np.full(count, 1 / count))


def map_to_designs(
    parameters: tuple[Coordinate, ...], unit_points: Sequence[np.ndarray], state: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return parameter name -> [point] for `unit_points`, one array in [0, 1] for each of `parameters`.

    Every `CANDIDATE_STRIDE`th point gets a candidate design, by the probabilities in the sampler's `state`.
    The others are denser towards the ends of each range. No weight undoes either preference.
    """
    cumulative_masses = get_design_masses(parameters, state).cumsum()
    indices = np.searchsorted(cumulative_masses[:-1], unit_points[0][::CANDIDATE_STRIDE])
    designs = {}
    for axis, fractions in zip(parameters, unit_points, strict=True):
        designs[axis.name] = spread_towards_ends(axis, fractions)
        designs[axis.name][::CANDIDATE_STRIDE] = list_candidate_designs(parameters)[axis.name][indices]
    return designs
