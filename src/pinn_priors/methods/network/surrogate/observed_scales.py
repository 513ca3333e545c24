"""Measure a parametric problem's trained fields design by design, and update its scales to match."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.problems.analysis.parametric.designs import (
    SAMPLE_DESIGN_COUNT,
    sample_designs,
    sample_input_points,
)
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.training.loss.field_model import FieldModel

MIN_SIZE_FRACTION = 1e-6
"""An observed size counts as at least this fraction of the assumed one, so that its logarithm is finite."""


def sample_nominal_fields(fields: FieldModel, scales: Scales) -> dict[str, np.ndarray]:
    """Return field name -> [point]: the networks `fields` at evenly spread points of `scales.problem`.

    With parameters, the points cycle through the designs, and the values are converted to the offset and the
    size of the nominal design.
    """
    problem = scales.problem
    points = sample_input_points(problem, SCALING_POINT_COUNT)
    samples = fields.at(points)
    if not scales.trends:
        return samples
    for name, offset in scales.offsets.items():
        formulas = [scales.trends.build_offset_shift(name), scales.trends.build_size_factor(name)]
        shifts, factors = problem.evaluate(formulas, points).T
        samples[name] = offset + (samples[name] - offset - shifts) / factors
    return samples


def compute_design_sizes(scales: Scales, name: str) -> np.ndarray:
    """Return [design]: the size of the field `name` under the parametric `scales`, at the sample designs."""
    assert scales.trends
    designs = sample_designs(scales.problem.parameters)
    factors = scales.problem.evaluate([scales.trends.build_size_factor(name)], designs)[:, 0]
    return scales.sizes[name] * abs(factors)


def measure_design_sizes(samples: Mapping[str, np.ndarray], scales: Scales) -> dict[str, np.ndarray]:
    """Return field name -> [design]: its largest deviation from its offset at each sample design.

    `samples` are the values that `sample_nominal_fields` gives for the parametric `scales`.
    """
    sizes = {}
    for name, values in samples.items():
        deviations = abs(values - scales.offsets[name]).reshape(-1, SAMPLE_DESIGN_COUNT).max(0)
        ratios = np.nan_to_num(deviations / scales.sizes[name], nan=1.0, posinf=1.0)
        sizes[name] = ratios.clip(min=MIN_SIZE_FRACTION) * compute_design_sizes(scales, name)
    return sizes
