"""The scales that releases up to 0.3.0 estimated, without which their stored networks have other values.

A run stores its weights and settings, and not its scales. These rules depend on units, and never change.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import sympy

from pinn_priors.problems.analysis.composite_scaling import estimate_composite_scales
from pinn_priors.problems.analysis.scaling import (
    ScaleEstimator,
    Scales,
    list_governing_conditions,
)
from pinn_priors.problems.analysis.unknown_fields import estimate_unknown_field_scales
from pinn_priors.problems.model import Condition, Problem, Region

RELEASED_SCALING_VERSION = 1
"""The rules of this module. Stored settings that state no version have this one."""
SCALING_VERSION = 2
"""The rules of `scaling.estimate_scales`. A change of their results needs a new version."""


def estimate_versioned_scales(problem: Problem, version: int) -> Scales:
    """Return the scales of `problem` by the rules of `version`, which is stored with a run's settings."""
    if version == RELEASED_SCALING_VERSION:
        return _ReleasedScaleEstimator(problem).estimate_scales()
    if problem.unknown_fields:
        return estimate_unknown_field_scales(problem, estimate_composite_scales)
    return estimate_composite_scales(problem)


class _ReleasedScaleEstimator(ScaleEstimator):
    """The estimator of releases up to 0.3.0."""

    def find_origins(self, centres: Mapping[str, float]) -> dict[str, float]:
        """Return zero as the origin of every field, whatever the prescribed values' `centres` are."""
        return dict.fromkeys(self.problem.names, 0.0)

    def iterate_prescribing_residuals(self) -> Iterator[tuple[sympy.Expr, Region]]:
        """Yield (residual, region) for each side condition, and each squared cost whose target is not 0."""
        condition_count = len(self.problem.side_conditions)
        for index, (residual, region) in enumerate(super().iterate_prescribing_residuals()):
            if index < condition_count or self.zero_scales.evaluate_at_offsets(residual, region).any():
                yield residual, region

    def get_source(self, residual: sympy.Expr) -> sympy.Expr:
        """Return the summands of an equation's `residual` that contain no field."""
        field_symbols = (partial.symbol for partial in self.problem.find_partials(residual))
        return residual.as_independent(*field_symbols, as_Add=True)[0]

    def compute_state_units(self, operator: np.ndarray) -> np.ndarray:
        """Return a factor of 1 for each column of `operator`, [..., equation, state]."""
        return np.ones(operator.shape[-1])

    def select_responses(self, responses: np.ndarray) -> np.ndarray:
        """Return [state]: the maximum of `responses`, [rate, state], over the rates."""
        return responses.max(0)

    def estimate_balancing_size(self, scales: Scales, condition: Condition, name: str) -> float:
        """Return the other terms of `condition` under `scales`, over those of the field `name` at size 1."""
        unit_scales = replace(scales, sizes={**scales.sizes, name: 1.0})
        sensitivity = sum(
            unit_scales.estimate_contribution(condition.residual, partial, condition.region)
            for partial in self.problem.find_partials(condition.residual)
            if partial.field == name
        )
        other_terms = scales.compute_other_terms_rms(condition.residual, condition.region, name)
        return other_terms / sensitivity if sensitivity else 0.0

    def fill_zero_sizes(self, scales: Scales) -> Scales:
        """Return `scales` with each size of zero replaced by a balancing size, the absolute offset, or 1."""
        for name in self.problem.names:
            if not scales.sizes[name]:
                conditions = list_governing_conditions(self.problem, name)
                size = self.estimate_largest_balancing_size(scales, conditions, name)
                scales = replace(
                    scales, sizes={**scales.sizes, name: size or abs(scales.offsets[name]) or 1.0}
                )
        return scales

    def apply_polynomial_response(self, scales: Scales) -> Scales:
        """Return `scales` unchanged."""
        return scales
