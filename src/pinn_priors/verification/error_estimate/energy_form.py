"""Solve the error equation of networks that were trained on an energy, by Galerkin's method.

Their squared residuals may be large or even unbounded, although their error is small.
"""

import logging
from dataclasses import replace

import numpy as np
from torch import Tensor

from pinn_priors.methods.network.energy_quadrature import AdaptiveQuadrature
from pinn_priors.networks.jet_cache import enable_jet_cache
from pinn_priors.problems.loss import ENERGY
from pinn_priors.problems.model import INTERIOR, Problem
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.linearization import CheckDeadline, evaluate_chunks, linearize_loss
from pinn_priors.training.sampling.cell_quadrature import Cells
from pinn_priors.training.settings import Settings, Stage
from pinn_priors.verification.error_estimate.energy_gradient import (
    Variation,
    build_variation,
    compute_half_gradient,
)
from pinn_priors.verification.error_estimate.enrichment import EnrichmentSize
from pinn_priors.verification.error_estimate.linearized_loss import (
    FieldCorrection,
    build_linearized_objective,
    factorize_gram_matrix,
    measure_scaled_change,
)
from pinn_priors.verification.error_estimate.null_space import measure_gain

log = logging.getLogger(__name__)

POINTS_PER_WEIGHT = (2.0, 2.0, 0.8)
"""For 1 to 3 coordinates: cells are bisected until the interior has this many points per weight."""

CORNER_LEVELS = (0, 5, 1)
"""For 1 to 3 coordinates: how often the cells at the corners of the box are bisected further."""

EXTRA_NODES = (0, 1, 1)
"""For 1 to 3 coordinates: the nodes per axis beyond those of training, since the new units oscillate."""

DAMPINGS = (1e-4, 1e-6, 1e-8, 1e-10)
"""Relative to the diagonal. Each admits finer detail, until the quadrature no longer resolves it."""

MIN_VALIDATED_FRACTION = 0.5
"""A finer quadrature must confirm this fraction of the decrease of the energy that a step predicts."""

MAX_LAST_CHANGE = 0.7
"""The last two confirmed corrections may differ by this fraction of the last."""


def _bisect_corner_cells(cells: Cells) -> Cells:
    """Return `cells` with those that touch two or more faces of the unit cube halved across these faces."""
    touches_face = (cells.lows == 0) | np.isclose(cells.lows + cells.widths, 1, rtol=0, atol=1e-12)
    return cells.bisect_cells(touches_face & (touches_face.sum(1, keepdims=True) > 1))


def _build_quadrature(problem: Problem, point_count: float) -> AdaptiveQuadrature:
    """Return a quadrature for the energy of `problem`, with at least `point_count` points inside."""
    quadrature = AdaptiveQuadrature(problem)
    dimension = len(problem.coordinates)
    quadrature.node_count += EXTRA_NODES[dimension - 1]
    while len(quadrature.cells[INTERIOR]) * quadrature.node_count**dimension < point_count:
        for region, cells in quadrature.cells.items():
            quadrature.cells[region] = cells.bisect_cells(np.ones(cells.lows.shape, bool))
    for region in quadrature.cells:
        for _ in range(CORNER_LEVELS[dimension - 1]):
            quadrature.cells[region] = _bisect_corner_cells(quadrature.cells[region])
    return quadrature


def _build_energy_settings(fields: FieldModel, problem: Problem) -> Settings:
    """Return the settings of `fields` for `problem`, with the energy as the only term and no adapters."""
    trained = fields.settings.training
    weights = {ENERGY: trained.weights[ENERGY]}
    recipe = replace(trained.with_uniform_sampling(), stages=(Stage("lm"),), shortcut=False, weights=weights)
    return replace(fields.settings, problem=problem, recipe=recipe, quadrature=None)


class _StepValidator:
    """Measures the decrease of a quadratic energy model, with a quadrature that no step was fitted to."""

    def __init__(self, objective: Objective, variation: Variation, quadrature: AdaptiveQuadrature) -> None:
        """Linearize the energy `objective`, whose points are those of `quadrature`, from its `variation`."""
        self._objective = objective
        self._start = objective.get_flat_weights()
        self._chunks = list(objective.split_batch(objective.draw_batch(0)))
        self._roots = evaluate_chunks(objective, self._start, self._chunks).residuals
        self._half_gradient = compute_half_gradient(objective.fields, variation, quadrature)

    def measure_decrease(self, step: Tensor) -> float:
        """Return the decrease of the energy if the flat weights change by `step`."""
        change = evaluate_chunks(self._objective, self._start + step, self._chunks).residuals - self._roots
        return float(-2 * self._half_gradient @ step - change @ change)


def _have_steps_converged(
    fields: FieldModel, start: Tensor, previous_step: Tensor, last_step: Tensor
) -> bool:
    """Return True if `previous_step` and `last_step` from the flat weights `start` change `fields` alike."""
    difference = measure_scaled_change(fields, start + previous_step, start + last_step)
    change = measure_scaled_change(fields, start, start + last_step)
    log.debug("disagreement %.1e of %.1e", difference, change)
    return difference <= MAX_LAST_CHANGE * change


@enable_jet_cache()
def solve_energy_correction(
    fields: FieldModel, problem: Problem, size: EnrichmentSize, check_deadline: CheckDeadline
) -> FieldCorrection:
    """Return `fields` plus the correction of `size` that minimizes the energy of `problem`.

    `fields` were trained on that energy. `check_deadline` is polled, and may raise to abort. Raises
    LinAlgError if the energy is not finite.
    """
    settings = _build_energy_settings(fields, problem)
    corrected = build_linearized_objective(fields, settings, size).fields
    start = corrected.get_flat_weights()
    point_count = max(size.min_rows, POINTS_PER_WEIGHT[len(problem.coordinates) - 1] * len(start))
    quadrature = _build_quadrature(problem, point_count)
    objective = build_linearized_objective(fields, replace(settings, quadrature=quadrature), size)
    gram = linearize_loss(Jacobian(objective), start, objective.draw_batch(0), check_deadline).gram
    variation = build_variation(corrected)
    half_gradient = compute_half_gradient(corrected, variation, quadrature)
    finer = quadrature.raise_order()
    validation = build_linearized_objective(fields, replace(settings, quadrature=finer), size)
    validator = _StepValidator(validation, variation, finer)
    steps = []
    for damping in DAMPINGS:
        check_deadline()
        step = -factorize_gram_matrix(gram, damping).solve(half_gradient)
        if not validator.measure_decrease(step) >= MIN_VALIDATED_FRACTION * float(-half_gradient @ step):
            break
        steps.append(step)
    gain = measure_gain(corrected, start, factorize_gram_matrix(gram, DAMPINGS[-1])) if steps else 0.0
    if len(steps) < 2 or not _have_steps_converged(corrected, start, *steps[-2:]):
        return FieldCorrection(
            corrected, gain, "a finer quadrature does not confirm a correction of the energy"
        )
    corrected.set_weights(start + steps[-1])
    return FieldCorrection(corrected, gain)
