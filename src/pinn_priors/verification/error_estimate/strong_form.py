"""Solve the error equation of trained networks by least squares, and check the result on fresh points.

If u are the trained fields and R(u) their residuals, the error e satisfies R(u + e) = 0.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from pinn_priors.methods.network.default_settings import build_recipe
from pinn_priors.methods.network.feature_window import weight_equations
from pinn_priors.methods.network.gauge import fix_gauges
from pinn_priors.networks.input_features import parse_feature
from pinn_priors.networks.jet_cache import enable_jet_cache
from pinn_priors.problems.model import Problem
from pinn_priors.registry import FEATURE_NETWORK
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.linearization import (
    CheckDeadline,
)
from pinn_priors.training.settings import Settings
from pinn_priors.verification.error_estimate.enrichment import EnrichmentSize
from pinn_priors.verification.error_estimate.feature_points import build_feature_batch
from pinn_priors.verification.error_estimate.least_squares_fit import (
    FIRST_STEP,
    LeastSquaresFit,
    measure_residual,
)
from pinn_priors.verification.error_estimate.linearized_loss import (
    FieldCorrection,
    build_linearized_objective,
    measure_scaled_change,
)
from pinn_priors.verification.error_estimate.reconstruction import ANCHOR_WEIGHT
from pinn_priors.verification.error_estimate.singular_corners import list_weighted_features

log = logging.getLogger(__name__)

ROWS_PER_WEIGHT = 2.5
"""The interior residuals per weight of the correction. With fewer it oscillates between the points."""

SURVEY_POINT_COUNT = 500
"""The interior points per batch on which the residual is located, before the points are drawn."""

SURVEY_ROUNDS = 2
"""The number of times that the sampling density is fitted to the residual."""

MAX_RESIDUAL_RATIO = 0.5
"""A correction is conclusive if it leaves at most this fraction of the residual on fresh points."""

MAX_NOISE_RATIO = 4.0
"""What it leaves must also cause at most this many times the correction, if it were random. A lattice
integrates it several times more accurately than that."""

MAX_CONFIRMABLE_RATIO = 1.2
"""Two corrections that agree are conclusive if the second leaves at most this fraction of the residual."""

MAX_CONFIRMABLE_RESIDUAL = 1e-3
"""It must also leave at most this RMS residual. With more, both may miss the same large error."""

MAX_OVERFIT_RATIO = 1.5
"""If fresh points have over this many times the residual of the fitted ones, a second batch is added."""

MAX_FEATURE_RATIO = 2.0
"""Points in narrow features may show up to this many times the residual on ordinary points."""

FAR_FROM_SOLUTION = "the networks are too far from a solution of the nonlinear equations"
"""The doubt if one Jacobian does not lead from the networks to a solution."""


def _build_strong_settings(fields: FieldModel, problem: Problem) -> Settings:
    """Return the settings of `fields` with the strong form of `problem`. Their ansatz is unchanged.

    The residuals have the weights that the network method gives them, and others at singular corners.
    """
    settings = fields.settings
    network = settings.networks["state"]
    features = network.options["features"] if network.builder == FEATURE_NETWORK else ()
    weighted = weight_equations(fix_gauges(problem), [parse_feature(feature) for feature in features])
    spatial_features = list_weighted_features(fields, problem)
    return replace(settings, problem=weighted, quadrature=None, features=spatial_features)


def _set_row_count(settings: Settings, row_count: int) -> Settings:
    """Return `settings` with a recipe of the same ansatz that has about `row_count` interior residuals."""
    trained = settings.training
    default = build_recipe(replace(settings.problem, costs=()), row_count)
    recipe = replace(
        default,
        weights={**default.weights, **({"cost": ANCHOR_WEIGHT} if settings.problem.costs else {})},
        form=trained.form,
        derive_states=trained.derive_states,
        scaled=trained.scaled,
        built_in=trained.built_in,
    )
    return replace(settings, recipe=recipe)


def _build_sampled_objective(fields: FieldModel, problem: Problem, size: EnrichmentSize) -> Objective:
    """Return the loss of `problem` for a correction of `size` to `fields`, with points at its residual."""
    settings = _build_strong_settings(fields, problem)
    survey_settings = _set_row_count(settings, SURVEY_POINT_COUNT * len(problem.equations))
    survey = build_linearized_objective(fields, survey_settings, size)
    for step in range(SURVEY_ROUNDS):
        survey.update_adapters(FIRST_STEP + step)
    row_count = max(size.min_rows, int(ROWS_PER_WEIGHT * len(survey.get_flat_weights())))
    objective = build_linearized_objective(fields, _set_row_count(settings, row_count), size)
    objective.adapter_state.update(survey.adapter_state)
    return objective


def _assess_fit(fit: LeastSquaresFit) -> FieldCorrection:
    """Return the corrected fields of `fit`, with any doubt that its residuals on fresh points raise."""
    fields = fit.objective.fields
    before = fit.initial_residual
    after = fit.residual
    gain = fit.gain
    noise = gain * after / math.sqrt(fit.row_count)
    change = measure_scaled_change(fields, fit.start, fit.weights)
    log.debug("residual %.1e to %.1e, gain %.0e, noise %.1e of %.1e", before, after, gain, noise, change)
    if fit.has_nonlinear_excess and fit.fitted_residual > before:
        return FieldCorrection(fields, gain, FAR_FROM_SOLUTION, is_final=True)
    if after <= MAX_RESIDUAL_RATIO * before and noise <= MAX_NOISE_RATIO * change:
        return FieldCorrection(fields, gain)
    doubt = f"a correction took the residual on fresh points from {before:.1e} to {after:.1e}"
    is_confirmable = after <= min(MAX_CONFIRMABLE_RATIO * before, MAX_CONFIRMABLE_RESIDUAL)
    return FieldCorrection(fields, gain, doubt, is_confirmable)


def _has_missed_feature(fit: LeastSquaresFit) -> bool:
    """Return True if the corrected fields of `fit` have a large residual in a narrow feature of a formula."""
    batch = build_feature_batch(fit.objective, np.random.default_rng(0))
    if batch is None:
        return False
    residual = measure_residual(fit.objective, batch, fit.weights)
    log.debug("residual in features %.1e", residual)
    return residual > MAX_FEATURE_RATIO * max(fit.initial_residual, fit.residual)


@enable_jet_cache()
def solve_strong_correction(
    fields: FieldModel, problem: Problem, size: EnrichmentSize, check_deadline: CheckDeadline
) -> FieldCorrection:
    """Return `fields` plus the correction of `size` that minimizes the squared residuals of `problem`.

    `problem` has the domain of `fields` and no costs. `check_deadline` is polled, and may raise to abort.
    Raises LinAlgError if the residuals or their Jacobian are not finite.
    """
    fit = LeastSquaresFit(_build_sampled_objective(fields, problem, size), size.seed, check_deadline)
    correction = _assess_fit(fit)
    if correction.is_final:
        return correction
    if correction.doubt and fit.residual > MAX_OVERFIT_RATIO * fit.fitted_residual:
        fit.move_points_to_residual()
        fit.add_batch()
        correction = _assess_fit(fit)
    if _has_missed_feature(fit):
        doubt = "the networks do not resolve a narrow feature of a formula"
        correction = FieldCorrection(correction.fields, correction.gain, doubt, is_final=True)
    fit.objective.set_weights(fit.weights)
    return correction
