"""The inputs and the initial wavenumbers of a network that covers all designs of a parametric problem."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from pinn_priors.methods.network.data_variation import QUANTILE_COUNT, Variation, measure_variations
from pinn_priors.methods.network.default_settings import DEPTH, build_network_options
from pinn_priors.methods.network.singularity_detection import subtract_singularities
from pinn_priors.problems.analysis.parametric.designs import list_probe_designs
from pinn_priors.problems.analysis.parametric.estimation import list_probe_scales
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.training.features.parameter_features import find_phases
from pinn_priors.training.loss.singularities import Singularity

PARAMETER_WAVENUMBER_SUM = 2.0
"""The parameters share this initial wavenumber, up to 1 each, so that units vary slowly between corners."""


def _pool_variations(variations: Sequence[Variation]) -> Variation:
    """Return one variation along a coordinate that covers all `variations`, those of several designs."""
    localized = [variation for variation in variations if variation.is_localized] or variations
    levels = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    quantiles = np.quantile(np.concatenate([variation.quantiles for variation in localized]), levels)
    return Variation(min(variation.occupancy for variation in variations), quantiles)


class DesignProbes:
    """The scales and the variations of the data at a problem's probe designs, the nominal one first."""

    def __init__(self, scales: Scales, singularities: Sequence[Singularity]) -> None:
        """Analyse the parametric `scales.problem`, after subtracting the closed-form `singularities`."""
        self.problem = scales.problem
        assert scales.trends
        self.parameters = scales.trends.input_parameters
        self.scales = list_probe_scales(subtract_singularities(scales, singularities))
        self.phases = find_phases(scales)
        self.variations = [measure_variations(probe) for probe in self.scales]

    def pool_variations(self) -> dict[str, Variation]:
        """Return, by coordinate name, where the prescribed functions of any design vary along it."""
        return {
            name: _pool_variations([variations[name] for variations in self.variations])
            for name in self.problem.domain
        }

    def build_network_options(self) -> Mapping[str, Any]:
        """Return the keyword options of the narrowest multiscale MLP for the fields of all designs.

        In each coordinate it resolves the most demanding design. Each front is centred at a design's data.
        """
        parameters = self.parameters
        fields = list(self.problem.fields)
        all_options = [
            build_network_options(probe, variations, fields, 0)
            for probe, variations in zip(self.scales, self.variations, strict=True)
        ]
        options = {**all_options[0], "centres": []}
        if parameters:
            options["depth"] = DEPTH
        for design, design_options in zip(
            list_probe_designs(self.problem.parameters), all_options, strict=True
        ):
            inputs = [2 * (design[axis.name] - axis.low) / axis.length - 1 for axis in parameters]
            options["centres"] += [[*centre, *inputs] for centre in design_options["centres"]]
        parameter_wavenumbers = [min(1.0, PARAMETER_WAVENUMBER_SUM / len(parameters)) for _ in parameters]
        for key in ("paces", "sharpness", "wave_paces"):
            if rows := [design_options[key] for design_options in all_options if key in design_options]:
                options[key] = [*np.max(rows, 0).tolist(), *parameter_wavenumbers]
        if "wave_paces" in options:
            options["wave_count"] = max(design_options.get("wave_count", 0) for design_options in all_options)
        return self._transfer_wavenumbers(options)

    def _transfer_wavenumbers(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the network's `options`, with its waves along the phases instead of their coordinates.

        The phases are the inputs that follow the parameters.
        """
        columns = [axis for axis in self.problem.coordinates for _ in range(1 + axis.periodic)]
        has_phase = [any(phase.has(sympy.Symbol(axis.name)) for phase in self.phases) for axis in columns]
        for key in options.keys() & {"paces", "wave_paces"}:
            for column in np.flatnonzero(has_phase):
                options[key][column] = 1.0
        if "wave_paces" in options:
            options["wave_paces"] += [1.0] * len(self.phases)
        return options
