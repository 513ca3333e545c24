"""Weights on the residuals at singular corners, without which least squares prefers a wrong function.

Where the true solution's residual is not square-integrable, a smooth function with a large error has the
smaller loss. Weighted by the distance from the corner, every function of finite energy has a finite loss.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pinn_priors.networks.length_scale_weights import LengthScaleWeights
from pinn_priors.problems.analysis.corners.singular_points import find_singular_points
from pinn_priors.problems.analysis.parametric.designs import select_nominal_design, substitute_design
from pinn_priors.problems.analysis.scaling import Scales, estimate_scales
from pinn_priors.problems.model import Problem
from pinn_priors.training.features.geometry_features import build_length_scale_weights, find_plane_linearizer
from pinn_priors.training.features.recipe_features import resolve_features
from pinn_priors.training.loss.field_model import FieldModel

WEIGHTS_KIND = "length_scale_weights"
"""The `kind` of a serialized `LengthScaleWeights`."""

EXPONENT_TOLERANCE = 1e-3
"""An exponent this close to the limit of square-integrability is an integer with a rounding error."""


def _may_have_singular_corner(problem: Problem) -> bool:
    """Return False if `problem` is of second order in one field without mixed derivatives, on a plain box."""
    partials = problem.find_partials(*(condition.residual for condition in problem.conditions))
    is_simple = all(len(partial.by) <= 2 and len(set(partial.by)) <= 1 for partial in partials)
    return len(problem.space) > 1 and not (
        problem.is_tensor_product and len(problem.fields) == 1 and is_simple
    )


def _find_corner_weights(scales: Scales) -> LengthScaleWeights | None:
    """Return weights about the corners at which `scales.problem` has no square-integrable residual.

    They are found in a plane and on prisms. The result is None if there are none.
    """
    linearizer = find_plane_linearizer(scales)
    if not linearizer:
        return None
    corners = [
        point
        for point in find_singular_points(linearizer)
        if point.smoothness < point.families[0].system.energy_order - EXPONENT_TOLERANCE
    ]
    centers = [dict(zip(linearizer.plane, point.position.tolist(), strict=True)) for point in corners]
    return build_length_scale_weights(scales.problem, centers, corners) if corners else None


def list_weighted_features(fields: FieldModel, problem: Problem) -> tuple[Mapping[str, Any], ...]:
    """Return the serialized spatial features of `fields`, and any weights that they lack for `problem`."""
    features = resolve_features(fields.settings)
    if any(feature["kind"] == WEIGHTS_KIND for feature in features) or not _may_have_singular_corner(problem):
        return features
    nominal = substitute_design(problem, select_nominal_design(problem.parameters))
    scales = fields.settings.scales
    weights = _find_corner_weights(replace(scales, problem=nominal) if scales else estimate_scales(nominal))
    return (*features, {"kind": WEIGHTS_KIND, **vars(weights)}) if weights else features
