"""Residual-driven importance sampling: more points, with smaller weights, where the residual is large."""

from collections import defaultdict

import numpy as np

from pinn_priors.problems.model import Region
from pinn_priors.training.adaptation.adapter import Adapter
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.sampling.importance_map import fit_importance_map
from pinn_priors.training.sampling.regions import RegionSampler
from pinn_priors.training.sampling.sampler import Sample

BATCH_COUNT = 4
"""The residual is evaluated on this many newly drawn batches."""

PREVIOUS_FRACTION = 0.5
"""The weight of the previous density in the new one."""

UNIFORM_FRACTION = 0.15
"""The weight of the uniform density, which keeps points everywhere."""

RESIDUAL_FRACTION = 0.35
"""The weight of the density that is proportional to the residual's magnitude."""

FEATURE_FRACTION = 0.35
"""The additional weight of the density that spatial features ask for, as near corners and holes."""


def _compute_feature_densities(objective: Objective, region: Region, sample: Sample) -> np.ndarray:
    """Return [point]: the summed densities of the features of `objective`, at `sample` of `region`."""
    ansatz = objective.fields.ansatz
    points = dict(zip(ansatz.inputs, sample.points.T, strict=True))
    densities = np.zeros(len(sample.points))
    for feature in ansatz.features:
        densities += feature.compute_point_density(points, region)
    return densities


class ResidualSampling(Adapter):
    """Fits each region's importance map to a mixture of the previous, uniform and residual densities."""

    def compute_state(self, objective: Objective, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return, as arrays by key, sampling maps that put more points where `objective`'s residual is large.

        Each region's map is fitted to a mixture of the previous, uniform and residual densities, at points
        drawn from `rng`. A high-dimensional problem has too few points for a map of several cells per axis.
        """
        if objective.settings.problem.is_high_dimensional:
            return {}
        sampler = objective.sampler
        assert isinstance(sampler, RegionSampler)
        tables = defaultdict(list)
        for _ in range(BATCH_COUNT):
            samples = sampler.draw_samples(rng, None)
            squares_by_set = objective.compute_pointwise_squares(samples)
            for region, set_name in sampler.set_names.items():
                if set_name in squares_by_set and sampler.get_mapped_inputs(region):
                    sample = samples[set_name]
                    unit_points = sampler.map_to_unit_cube(region, sample)
                    densities = _compute_feature_densities(objective, region, sample)
                    columns = [*unit_points, sample.mean_weights, densities, squares_by_set[set_name]]
                    tables[region].append(np.column_stack(columns))
        state: dict[str, np.ndarray] = {}
        for region, batches in tables.items():
            *columns, volumes, densities, squares = np.concatenate(batches).T
            magnitudes = np.sqrt(volumes * np.nan_to_num(squares, posinf=0)) + 1e-300 * volumes
            masses = (
                PREVIOUS_FRACTION / len(magnitudes)
                + UNIFORM_FRACTION * volumes / volumes.sum()
                + RESIDUAL_FRACTION * magnitudes / magnitudes.sum()
            )
            if densities.any():
                masses += FEATURE_FRACTION * volumes * densities / (volumes @ densities)
            importance_map = fit_importance_map(columns, masses)
            state |= sampler.build_map_entries(region, importance_map)
        return state
