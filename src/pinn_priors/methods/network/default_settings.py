"""The network and the recipe for one window, from its scales and its size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinn_priors.methods.network.data_variation import Variation
from pinn_priors.methods.network.high_dimensional import adapt_recipe, build_high_dimensional_options
from pinn_priors.methods.network.natural_waves import estimate_natural_wavenumber
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.loss import CONDITION_TERM_NAMES, build_loss_terms
from pinn_priors.problems.model import BOUNDARY, MAX_GRID_COORDINATES, Field, Problem
from pinn_priors.training.settings import Recipe, Stage

DEPTH = 5
"""The number of hidden layers of a network with several coordinates."""
DEPTH_1D = 3
"""A function of one coordinate needs fewer layers."""
WIDTHS = (12, 16, 20, 25, 31)
"""By level. Each about doubles the weights, and so makes a step five times as costly."""

WAVE_BANDWIDTH = 1.5
"""Plane waves start with wavenumbers up to this many times that of the equations' free waves."""

MAX_WAVE_COUNT = 600
"""With about four weights each, more plane waves would make a step take seconds."""

FACE_POINT_FRACTION = 0.15
"""The initial face, and the other faces together, each get this fraction of the interior's points."""

PIECE_POINT_FRACTION = 0.015
"""A boundary of many pieces gets this fraction for each, up to as many points as the interior."""

MIN_POINTS = 120
"""The minimum number of interior points, however few weights the networks have."""

UNLIMITED_STEPS = 10**6
"""Never reached: the caller ends training through its callback."""


def compute_width(level: int, output_count: int) -> int:
    """Return the width of a network with `output_count` outputs, at the index `level` in `WIDTHS`."""
    return WIDTHS[level] + min(output_count - 1, WIDTHS[-1])


def find_level(options: Mapping[str, Any], output_count: int) -> int:
    """Return the index in `WIDTHS` of a network with the keyword `options` and `output_count` outputs."""
    return [compute_width(level, output_count) for level in range(len(WIDTHS))].index(options["width"])


def build_network_options(
    scales: Scales, variations: Mapping[str, Variation], fields: list[Field], level: int
) -> dict[str, Any]:
    """Return the keyword options of a multiscale MLP that outputs `fields`: its size and its input features.

    `level` is the index of its width in `WIDTHS`. Its wavenumbers come from the problem's characteristic
    `scales`. The features are centred by `variations`, which tells by coordinate where the prescribed
    functions vary.
    """
    coordinates = fields[0].coordinates
    output_count = len(fields)
    wavenumbers: list[float] = []
    sharpness = []
    centres = []
    for axis in (scales.problem.domain[name] for name in coordinates):
        variation = variations[axis.name]
        positions = 2 * np.random.default_rng(len(wavenumbers)).permutation(variation.quantiles) - 1
        wavenumber = scales.wavenumbers[axis.name] * axis.length / 2 / (np.pi if axis.periodic else 1)
        columns = (np.cos(np.pi * positions), np.sin(np.pi * positions)) if axis.periodic else (positions,)
        for column in columns:
            wavenumbers.append(
                max(1.0, wavenumber * variation.occupancy if variation.is_localized else wavenumber)
            )
            sharpness.append(
                max(wavenumber, 1 / variation.occupancy) if variation.is_localized else wavenumbers[-1]
            )
            centres.append(column)
    if len(coordinates) > MAX_GRID_COORDINATES:
        return build_high_dimensional_options(compute_width(level, output_count), wavenumbers)
    is_localized = any(variations[name].is_localized for name in coordinates)
    return {
        "width": compute_width(level, output_count),
        "depth": DEPTH if len(coordinates) > 1 else DEPTH_1D,
        "paces": wavenumbers,
        "sharpness": sharpness,
        "centres": np.transpose(centres).tolist() if is_localized else [],
        **_build_wave_options(scales, coordinates),
    }


def _build_wave_options(scales: Scales, coordinates: Sequence[str]) -> dict[str, Any]:
    """Return the multiscale MLP's options for the plane waves that the equations of `scales.problem` carry.

    There is one wave per two cells of the Nyquist grid in `coordinates`. The result is empty if the first
    layer has as many sines, or if a coordinate is periodic, since its inputs are then not linear in it.
    """
    axes = [scales.problem.domain[name] for name in coordinates]
    paces = [
        max(1.0, WAVE_BANDWIDTH * estimate_natural_wavenumber(scales, axis.name) * axis.length / 2)
        for axis in axes
    ]
    count = round(math.prod(max(1.0, 2 * pace / math.pi) for pace in paces) / 2)
    if count <= WIDTHS[0] or any(axis.periodic for axis in axes):
        return {}
    return {"wave_count": min(count, MAX_WAVE_COUNT), "wave_paces": paces}


def _count_face_points(problem: Problem, interior_count: int) -> int:
    """Return the number of points on the initial face of `problem`, given `interior_count` inside it.

    Its parameters together count as one more coordinate of space.
    """
    return int(FACE_POINT_FRACTION * interior_count * (len(problem.space) + bool(problem.parameters))) + 2


def _count_boundary_points(problem: Problem, interior_count: int) -> int:
    """Return the number of points on the boundary of `problem`, given `interior_count` inside it."""
    count = _count_face_points(problem, interior_count)
    if problem.geometry.is_box or not problem.geometry.shape_axes:
        return count
    piece_count = problem.geometry.get_region_map(BOUNDARY).piece_count
    return max(count, int(min(1, PIECE_POINT_FRACTION * piece_count) * interior_count))


def build_recipe(problem: Problem, residual_count: int) -> Recipe:
    """Return the Levenberg-Marquardt training configuration for `problem`: points, sampling and loss weights.

    It has about `residual_count` interior residuals. A problem with costs gets fixed points, for its
    multipliers.
    """
    points = max(MIN_POINTS, residual_count // len(problem.equations))
    names = dict.fromkeys(term.name for term in build_loss_terms(problem))
    weights = {name: 1.0 for name in names if name in (*CONDITION_TERM_NAMES, "bounds")}
    recipe = Recipe(
        stages=(Stage("lm", UNLIMITED_STEPS),),
        points=points,
        initial_points=_count_face_points(problem, points),
        boundary_points=_count_boundary_points(problem, points),
        sampling="gauss" if problem.costs else "residual",
        multipliers=bool(problem.costs),
        shortcut=False,
        scaled=True,
        weights=weights,
    )
    return adapt_recipe(recipe) if problem.is_high_dimensional else recipe
