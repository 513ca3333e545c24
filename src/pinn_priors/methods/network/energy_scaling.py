"""Measure the sizes of the fields and of their energy, by one linearized solve for a network's weights.

An estimate from the equations alone misses what the boundary contributes: a slender beam is thousands of
times softer than its material.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinn_priors.methods.network.surrogate.observed_scales import sample_nominal_fields
from pinn_priors.problems.loss import ENERGY
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.gram_matrix import ignore_deadline
from pinn_priors.training.optimizers.linearization import linearize_loss
from pinn_priors.training.settings import Settings

RELATIVE_DAMPING = 1e-8
"""The damping of the solve, over the largest diagonal entry. Less would fit the quadrature's error."""

DIFFERENCE_STEP = 1e-5
"""The largest change of a weight in the finite difference that gives the linearized fields."""

MAX_SIZE_RATIO = 3.0
"""The solve is repeated with the measured sizes while one differs from the assumed size by this factor."""

MAX_SOLVES = 4
"""The limit on those repetitions. A field that is zero has no size to converge to."""


class _Measurement(NamedTuple):
    """The magnitudes of a linearized solution."""

    sizes: dict[str, float]
    """Field -> its largest deviation from its offset."""
    stored_energy: float
    """The part of the loss that is a sum of squares."""


def _measure_solution(settings: Settings) -> _Measurement:
    """Return the magnitudes at the minimum of the energy of `settings`, linearized in the first weights."""
    assert settings.scales
    objective = Objective(settings)
    weights = objective.get_flat_weights()
    linearization = linearize_loss(Jacobian(objective), weights, objective.draw_batch(0), ignore_deadline)
    damping = RELATIVE_DAMPING * float(linearization.gram.diagonal().max())
    step = linearization.solve_damped_system(damping).step
    roots = linearization.current.residuals + linearization.apply_jacobian(step)
    fraction = DIFFERENCE_STEP / max(float(step.abs().max()), DIFFERENCE_STEP)
    objective.set_weights(weights)
    initial = sample_nominal_fields(objective.fields, settings.scales)
    objective.set_weights(weights + fraction * step)
    sizes = {}
    for name, moved in sample_nominal_fields(objective.fields, settings.scales).items():
        values = initial[name] + (moved - initial[name]) / fraction
        sizes[name] = float(abs(values - settings.scales.offsets[name]).max())
    return _Measurement(sizes, float(roots @ roots))


def calibrate_settings(settings: Settings) -> Settings:
    """Return `settings`, of the energy form, with the fields' measured sizes and a stored energy near 1."""
    for remaining_solves in range(MAX_SOLVES - 1, -1, -1):
        scales = settings.scales
        assert scales
        try:
            sizes, stored_energy = _measure_solution(settings)
        except np.linalg.LinAlgError:
            # A nonlinear potential may be concave, or overflow, at the untrained fields.
            return settings
        ratios = np.array([size / scales.sizes[name] for name, size in sizes.items()])
        if not all(0 < value < math.inf for value in (*ratios, stored_energy)):
            return settings
        if not remaining_solves or (abs(np.log(ratios)) < math.log(MAX_SIZE_RATIO)).all():
            break
        settings = replace(settings, scales=replace(scales, sizes=sizes))
    weights = {ENERGY: settings.training.weights[ENERGY] / stored_energy}
    return replace(settings, recipe=replace(settings.training, weights=weights))
