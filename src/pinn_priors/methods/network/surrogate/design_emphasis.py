"""Move collocation points to the designs with the largest relative errors, since the worst one counts."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.sampling.designs import DESIGN_MASSES, get_design_masses, list_candidate_designs

POINTS_PER_DESIGN = 128
"""The number of points at which a design's error is estimated."""

MIN_NORM_FRACTION = 1e-2
"""An error is relative to at least this fraction of the field's size at that design, as it may vanish."""

PREVIOUS_FRACTION = 0.5
"""The weight of the previous probabilities in the new ones, so that a design stays emphasized."""


def estimate_design_errors(plain: FieldModel, corrected: FieldModel, scales: Scales) -> np.ndarray:
    """Return [candidate design]: the largest relative L2 difference of a field of `plain` from `corrected`.

    These are the networks for the parametric `scales.problem`, without and with their linearized correction.
    """
    assert scales.trends
    problem = scales.problem
    designs = list_candidate_designs(problem.parameters)
    points = sample_region_points(problem, POINTS_PER_DESIGN)
    points = {name: values[:, None] for name, values in points.items()} | dict(designs)
    actual = plain.at(points)
    errors = []
    for name, expected in corrected.at(points).items():
        sizes = scales.sizes[name] * abs(problem.evaluate([scales.trends.build_size_factor(name)], designs))
        floors = MIN_NORM_FRACTION * sizes[:, 0]
        errors.append(compute_relative_l2(actual[name], expected, np.ones(POINTS_PER_DESIGN), floors))
    return np.max(errors, 0)


def emphasize_designs(
    scales: Scales, errors: np.ndarray, state: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the entry of a sampler's `state` that shifts the candidate designs towards large `errors`.

    `errors`, [candidate design], are those of `scales.problem`. The result is empty unless they are finite.
    """
    total = errors @ errors
    if not 0 < total < np.inf:
        return {}
    previous_masses = get_design_masses(scales.problem.parameters, state)
    return {DESIGN_MASSES: PREVIOUS_FRACTION * previous_masses + (1 - PREVIOUS_FRACTION) * errors**2 / total}
