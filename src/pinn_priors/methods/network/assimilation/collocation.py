"""Collocation points that reach the boundary, where no condition constrains a linearized network."""

import numpy as np

from pinn_priors.problems.geometry.unit_cube import build_lattice_rule
from pinn_priors.problems.model import INTERIOR
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.sampling.regions import RegionSampler
from pinn_priors.training.sampling.sampler import Sample

EDGE_POINT_FRACTION = 0.5
"""The points that cluster at the boundary, over the other interior points."""


def draw_batch_with_edges(objective: Objective, step: int) -> Batch:
    """Return collocation points for the loss `objective`, with further ones of Chebyshev's density inside.

    Without those, the fields could violate the equations in a thin layer to fit the data or the prior. They
    have equal weights, so that the layer counts more than its volume. `step` seeds the points.
    """
    sampler = objective.sampler
    assert isinstance(sampler, RegionSampler)
    generator = np.random.default_rng([objective.settings.seed, step])
    samples = sampler.draw_samples(generator, None)
    inner = samples[sampler.set_names[INTERIOR]]
    count = round(EDGE_POINT_FRACTION * len(inner.points))
    lattice = build_lattice_rule(count, len(sampler.get_free_inputs(INTERIOR)), generator).unit_points
    fractions = [np.sin(np.pi / 2 * column) ** 2 for column in lattice]
    outer = sampler.build_sample(INTERIOR, fractions, np.full(count, 1 / len(inner.points)))
    samples[sampler.set_names[INTERIOR]] = Sample(
        np.vstack([inner.points, outer.points]),
        np.r_[inner.mean_weights, outer.mean_weights],
        np.r_[inner.integral_weights, outer.integral_weights],
    )
    return objective.build_batch(samples)
