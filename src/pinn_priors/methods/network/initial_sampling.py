"""Where the collocation points lie before any residual is known."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.methods.network.data_variation import Variation
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice
from pinn_priors.training.sampling.importance_map import fit_importance_map
from pinn_priors.training.sampling.regions import RegionSampler
from pinn_priors.training.sampling.sampler import Sampler


def build_initial_sampling_maps(
    sampler: Sampler, variations: Mapping[str, Variation]
) -> dict[str, np.ndarray]:
    """Return the initial importance sampling maps of `sampler`, as named arrays. Fixed points have none.

    They put half of the points where `variations`, by coordinate, has a localized source or boundary value.
    """
    assert isinstance(sampler, RegionSampler)
    maps = dict[str, np.ndarray]()
    for region in sampler.set_names:
        names = sampler.get_mapped_inputs(region)
        if not (names and sampler.resampled):
            continue
        unit_points = list(build_unit_lattice(SCALING_POINT_COUNT, len(names)).T)
        for column, name in zip(unit_points, names, strict=True):
            quantiles = variations[name].quantiles
            if variations[name].is_localized:
                column[::2] = np.interp(column[::2], np.linspace(0, 1, len(quantiles)), quantiles)
        maps |= sampler.build_map_entries(
            region, fit_importance_map(unit_points, np.ones(len(unit_points[0])))
        )
    return maps
