"""Find the faces from which diffusion layers grow, because the initial values contradict their conditions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.methods.network.surface_parts import CurvedPart, list_curved_parts, list_faces
from pinn_priors.networks.input_features import DiffusionLayers, EllipsoidLayer
from pinn_priors.problems.analysis.diffusivity import estimate_diffusivity
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.functions import NumericFunction
from pinn_priors.problems.model import TIME, Condition, Coordinate, Region
from pinn_priors.problems.partials import substitute_fields
from pinn_priors.training.loss.singularities import Singularity

START_OFFSET = 1e-10
"""A condition is evaluated this fraction of the time range after the start, where it may switch."""

PROBE_FRACTION = 1e-4
"""The diffusivity near a face is sampled at this fraction of the range from it, and at twice that."""

MIN_MISMATCH = 1e-2
"""Initial values that violate a condition by less than this fraction of its scale count as compatible."""


def _collect_initial_values(scales: Scales) -> dict[str, sympy.Expr]:
    """Return field name -> its prescribed initial value, for the problem of `scales`."""
    problem = scales.problem
    residuals = (each.residual for each in problem.side_conditions if list(each.region.at) == [TIME])
    return dict(filter(None, map(problem.find_prescribed_value, residuals)))


def _is_contradicted(scales: Scales, wall: Condition, initial_values: dict[str, sympy.Expr]) -> bool:
    """Return True if `initial_values`, by field name, violate the boundary condition `wall`.

    `scales` has the problem and its magnitudes. If `wall` needs a value that is not prescribed, it counts as
    violated, unless the initial values come from an earlier window, which has satisfied it.
    """
    problem = scales.problem
    partials = problem.find_partials(wall.residual)
    if any(partial.field not in initial_values or TIME in partial.by for partial in partials):
        return not any(value.has(NumericFunction) for value in initial_values.values())
    time = problem.domain[TIME]
    start = (TIME, time.low + START_OFFSET * time.length)
    edge = Region((*wall.region.fixed_coordinates, start), wall.region.surface)
    mismatch = scales.sample_expression(
        substitute_fields(wall.residual, initial_values, problem.dependence), edge
    )
    return bool(np.abs(mismatch).max() > MIN_MISMATCH * scales.estimate_variation(wall.residual, wall.region))


class _LayerGrowth(NamedTuple):
    """A layer grows as the elapsed time to the power 1 / `order`, to `width` at the end of the time range."""

    order: int
    width: float


def _estimate_layer_growth(scales: Scales, fields: list[str], axis: Coordinate, face: float) -> _LayerGrowth:
    """Return how the layer of `fields` grows from the end `face` of `axis`, in `scales.problem`.

    The diffusivity may grow as the inverse distance from the face, since a flow along a wall stops there.
    """
    duration = scales.problem.domain[TIME].length
    distance = PROBE_FRACTION * axis.length
    inward = 1 if face == axis.low else -1
    near, far = (
        estimate_diffusivity(scales, fields, axis.name, Region(((axis.name, face + inward * offset),)))
        for offset in (distance, 2 * distance)
    )
    if far and math.isclose(near, 2 * far, rel_tol=0.1):
        return _LayerGrowth(3, (9 * near * distance * duration) ** (1 / 3))
    return _LayerGrowth(2, math.sqrt(4 * estimate_diffusivity(scales, fields, axis.name) * duration))


def _build_ellipsoid_layer(
    scales: Scales, fields: list[str], part: CurvedPart, is_jump: bool
) -> EllipsoidLayer:
    """Return the layer of `fields` on `part` of the boundary of `scales.problem`, in the networks' inputs.

    `is_jump` tells whether its condition is on a value. Its width is 0 unless the fields diffuse.
    """
    ellipsoid = part.ellipsoid
    axes = [scales.problem.domain[name] for name in ellipsoid.coordinates]
    lows = np.array([axis.low for axis in axes])
    gains = np.array([2 / axis.length for axis in axes])
    diffusivity = max(estimate_diffusivity(scales, fields, axis.name) for axis in axes)
    width = math.sqrt(4 * diffusivity * scales.problem.domain[TIME].length) / np.mean(ellipsoid.radii)
    center = gains * (ellipsoid.center - lows) - 1
    radii = gains * ellipsoid.radii
    return EllipsoidLayer(
        ellipsoid.coordinates, center.tolist(), radii.tolist(), float(width), part.is_hole, is_jump
    )


def find_diffusion_layers(scales: Scales, singularities: Sequence[Singularity]) -> DiffusionLayers | None:
    """Return the input features for the layers that grow from faces of the initial-value `scales.problem`.

    Faces whose layer is among the closed-form `singularities` are omitted. The result is None if no face is
    left, and for a high-dimensional problem.
    """
    problem = scales.problem
    if problem.is_high_dimensional:
        return None
    initial_values = _collect_initial_values(scales)
    closed_form_faces = {(singularity.along, singularity.place) for singularity in singularities}
    widths = {}
    orders = []
    is_jump: dict[tuple[str, int], bool] = {}
    curved_layers: dict[CurvedPart, EllipsoidLayer] = {}
    for wall in problem.side_conditions:
        partials = problem.find_partials(wall.residual)
        fields = [partial.field for partial in partials]
        is_value = not any(partial.by for partial in partials)
        faces = [
            (name, position)
            for name, position in list_faces(problem, wall.region)
            if (name, position) not in closed_form_faces and estimate_diffusivity(scales, fields, name)
        ]
        parts = list_curved_parts(problem, wall.region)
        if not ((faces or parts) and _is_contradicted(scales, wall, initial_values)):
            continue
        for name, position in faces:
            axis = problem.domain[name]
            order, width = _estimate_layer_growth(scales, fields, axis, position)
            orders.append(order)
            face = (name, -1 if position == axis.low else 1)
            widths[face] = 2 * width / axis.length
            is_jump[face] = is_jump.get(face, False) or is_value
        for part in parts:
            layer = _build_ellipsoid_layer(scales, fields, part, is_value)
            if layer.width and (is_value or part not in curved_layers):
                curved_layers[part] = layer
                orders.append(2)
    if not orders:
        return None
    return DiffusionLayers(
        names=[name for name, _ in widths],
        positions=[position for _, position in widths],
        widths=list(widths.values()),
        is_jump=list(is_jump.values()),
        time_exponent=1 / min(orders),
        ellipsoids=list(curved_layers.values()),
    )
