"""The magnitudes of the fields' derivatives within one subdomain.

A field varies little in a material that is far stiffer than its neighbours, or in a small one. Its
*variation ratio* there is its variation across the subdomain, over its size in the whole domain.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.subdomains.partition import Subdomain
from pinn_priors.problems.model import TIME
from pinn_priors.problems.partials import Partial


@dataclass(frozen=True)
class LocalScales(Scales):
    """The scales of a problem, with those of derivatives in space as they are in one subdomain."""

    refinements: Mapping[str, float]
    """Coordinate of space -> the factor, at least 1, by which the subdomain raises its wavenumber."""
    ratios: Mapping[str, float]
    """Field -> its variation ratio across the subdomain's thinnest direction. It is 1 if omitted."""

    @classmethod
    def from_scales(cls, scales: Scales, subdomain: Subdomain, ratios: Mapping[str, float]) -> Self:
        """Return the global `scales` within `subdomain`, where the fields have the variation `ratios`."""
        refinements = {
            name: max(1.0, 2 / (high - low) / scales.wavenumbers[name])
            for name, (low, high) in subdomain.ranges.items()
        }
        return cls(**vars(scales), refinements=refinements, ratios=ratios)

    def _compute_variation_ratio(self, name: str, refinement: float) -> float:
        """Return the variation ratio of the field `name` along a direction with the factor `refinement`.

        Along a thin subdomain, as along a fin, it exceeds that across by the square of the aspect ratio.
        """
        return min(1.0, self.ratios.get(name, 1.0) * (max(self.refinements.values()) / refinement) ** 2)

    def compute_amplitude(self, name: str) -> float:
        """Return the variation of the field `name` over the whole subdomain, as a fraction of its size."""
        return self._compute_variation_ratio(name, min(self.refinements.values()))

    def compute_input_refinement(self, coordinate: str) -> float:
        """Return the factor by which the fields' length scale along `coordinate` is below the global one.

        A thin layer has a short one only if the fields vary as much across it as along it.
        """
        slopes = (self.ratios.get(name, 1.0) / self.compute_amplitude(name) for name in self.problem.states)
        return max(1.0, min(self.refinements[coordinate], max(slopes) * max(self.refinements.values())))

    def compute_partial_scale(self, partial: Partial) -> float:
        """Return the typical magnitude of the derivative `partial` of a field in the subdomain."""
        scale = super().compute_partial_scale(partial)
        refinements = [self.refinements[name] for name in partial.by if name != TIME]
        if not refinements:
            return scale
        return scale * math.prod(refinements) * self._compute_variation_ratio(partial.field, max(refinements))
