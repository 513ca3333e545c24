"""The network and the collocation points of a problem with many coordinates."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pinn_priors.training.settings import Recipe

DEPTH = 3
"""The hidden layers. With polynomial inputs, five were no more accurate and took a third longer."""

INTERIOR_FRACTION = 0.6
"""The interior keeps this fraction of its points, since the faces get more than in few coordinates."""

FACE_FRACTION = 0.6
"""The initial face, and the boundary, each get this fraction of the interior's points."""


def build_high_dimensional_options(width: int, wavenumbers: Sequence[float]) -> dict[str, Any]:
    """Return the options of a multiscale MLP of `width` units, for data with `wavenumbers`, [input].

    The wavenumbers are scaled so that a unit's phase varies as much as with two inputs. There are no fronts
    and no plane waves, since no affordable number of them covers the directions.
    """
    scaled_wavenumbers = [math.sqrt(2 / len(wavenumbers)) * wavenumber for wavenumber in wavenumbers]
    return {
        "width": width,
        "depth": DEPTH,
        "paces": scaled_wavenumbers,
        "sharpness": scaled_wavenumbers,
        "centres": [],
    }


def adapt_recipe(recipe: Recipe) -> Recipe:
    """Return `recipe` with point counts that do not grow with the number of faces, and no tensor grid."""
    points = int(INTERIOR_FRACTION * recipe.points)
    return replace(
        recipe,
        points=points,
        initial_points=int(FACE_FRACTION * points),
        boundary_points=int(FACE_FRACTION * points),
        sampling="grid" if recipe.sampling == "gauss" else recipe.sampling,
    )
