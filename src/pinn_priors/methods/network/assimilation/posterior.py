"""Summarize the posterior of an assimilation: its uncertainty, its held-out misfits and its prior."""

from dataclasses import replace

import numpy as np

from pinn_priors.methods.network.assimilation.estimate import Estimate
from pinn_priors.methods.network.assimilation.gaussian_model import GaussianModel, Hyperparameters, Quadratic
from pinn_priors.methods.network.assimilation.identifiability import list_undetermined
from pinn_priors.methods.network.assimilation.tangent_space import TangentSpace
from pinn_priors.methods.network.inversion.reconstruction import (
    PriorDescription,
    Reconstruction,
    Regularization,
)
from pinn_priors.methods.network.inversion.summary import compute_constant_errors
from pinn_priors.training.loss.field_model import FieldModel

NEGLIGIBLE_VARIANCE = 1e-5
"""The directions that together hold less of each field's variance are not stored."""

MIN_HELD_OUT_FRACTION = 1e-12
"""The floor of 1 minus a row's leverage, which rounding could make negative."""


def _relax_equations(space: TangentSpace, estimate: Estimate) -> GaussianModel:
    """Return the model of `estimate`, with equations so loose that they constrain no free mode of `space`."""
    factor = min(1.0, estimate.allowed_residual / space.compute_mode_residual()) ** 2
    equations = estimate.model.equations
    return replace(
        estimate.model, equations=Quadratic(factor * equations.matrix, factor * equations.gradient)
    )


def _compress_covariance(space: TangentSpace, factor: np.ndarray) -> np.ndarray:
    """Return `factor`, [mode, direction], without the directions that hardly change any field of `space`."""
    changes = space.value_modes @ factor
    changes = changes / (np.sqrt(np.sum(changes**2, (0, 2), keepdims=True)) + np.finfo(float).tiny)
    rows = changes.reshape(-1, factor.shape[1])
    variances, directions = np.linalg.eigh(rows.T @ rows)
    return factor @ directions[:, variances.cumsum() > NEGLIGIBLE_VARIANCE]


def _describe_priors(space: TangentSpace, hyperparameters: Hyperparameters) -> tuple[PriorDescription, ...]:
    """Return the prior of each field of `space` under `hyperparameters` in the user's units, if any."""
    kernel = hyperparameters.kernel
    pairs = zip(space.problem.coordinates, kernel.lengths, strict=True)
    lengths = {axis.name: fraction * axis.length for axis, fraction in pairs}
    return tuple(
        PriorDescription(name, "identity", hyperparameters.amplitude * size, lengths, kernel.order + 0.5)
        for name, size in space.sizes.items()
        if space.anchors.prior_count
    )


def summarize_posterior(space: TangentSpace, estimate: Estimate, fields: FieldModel) -> Reconstruction:
    """Return the posterior around `estimate` in `space`, whose mean the networks `fields` represent."""
    model = estimate.model
    hyperparameters = estimate.hyperparameters
    misfits = space.compute_misfits(estimate.change)
    factor = model.build_posterior(hyperparameters).covariance_factor
    noise_levels = {}
    held_out_misfits = {}
    held_out_deviations = {}
    parameter_count = 0.0
    for rows in space.tables:
        noise_factor = hyperparameters.noise_factors[rows.field]
        leverages = space.compute_leverages(rows, factor / noise_factor)
        remainders = np.maximum(1 - leverages, MIN_HELD_OUT_FRACTION)
        sigmas = noise_factor / rows.weights
        noise_levels[rows.field] = float(np.sqrt(np.mean(sigmas**2)))
        held_out_misfits[rows.field] = misfits[rows.field] / remainders
        held_out_deviations[rows.field] = sigmas / np.sqrt(remainders)
        parameter_count += float(leverages.sum())
    relaxed = _relax_equations(space, estimate)
    factor = relaxed.build_posterior(hyperparameters).covariance_factor
    variances = np.sum((space.unknown_modes @ factor) ** 2, 1, keepdims=True)
    priors = _describe_priors(space, hyperparameters)
    return Reconstruction(
        fields=fields,
        covariance_factor=space.null_space.modes @ _compress_covariance(space, factor),
        standard_errors=compute_constant_errors(
            fields, dict(zip(space.problem.guesses, variances, strict=True))
        ),
        noise_levels=noise_levels,
        regularization=Regularization("marginal likelihood" if priors else "none", priors, parameter_count),
        held_out_misfits=held_out_misfits,
        held_out_standard_deviations=held_out_deviations,
        undetermined=tuple(list_undetermined(space, relaxed, hyperparameters)),
    )
