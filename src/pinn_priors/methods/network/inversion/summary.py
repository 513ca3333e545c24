"""Turn the state of the Gauss-Newton iteration into networks of the stated problem, with their posterior."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import sympy
from scipy.linalg import eigh

from pinn_priors.methods.network.inversion.gauss_newton import GaussNewtonIteration
from pinn_priors.methods.network.inversion.reconstruction import (
    PriorDescription,
    Reconstruction,
    Regularization,
)
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.analysis.unknown_fields import is_logarithmic
from pinn_priors.training.loss.field_model import UNKNOWNS, FieldModel
from pinn_priors.training.loss.field_transforms import compute_output_map

CRITERION = "marginal likelihood"
"""How the priors and the noise levels are chosen."""

MIN_VARIANCE_FRACTION = 1e-14
"""Directions of the covariance with less than this fraction of the largest variance are rounding errors."""

MIN_UNDETERMINED_FRACTION = 0.9
"""A field is undetermined if each of its coefficients keeps this fraction of its prior's variance."""

MAX_RELATIVE_ERROR = 3.0
"""A constant is undetermined if its standard error exceeds this multiple of its size."""

DRAW_STREAM = 5
"""Distinguishes the random numbers of the hyperparameters' draws from others of the same seed."""


def _select_stated_fields(fields: FieldModel, iteration: GaussNewtonIteration) -> FieldModel:
    """Return a copy of the networks `fields` for the stated problem of `iteration`: only its fields."""
    scales = iteration.scales
    stated = FieldModel(replace(fields.settings, problem=scales.problem, scales=scales))
    weights = fields.state_dict()
    stated.load_state_dict({name: weights[name] for name in stated.state_dict()})
    return stated


def _compute_covariance_factor(covariance: np.ndarray) -> np.ndarray:
    """Return F, [parameter, direction], for which F F' is `covariance` up to rounding."""
    variances, directions = eigh(covariance)
    is_significant = variances > MIN_VARIANCE_FRACTION * variances[-1]
    return np.asarray(directions[:, is_significant] * np.sqrt(variances[is_significant]))


def _describe_regularization(iteration: GaussNewtonIteration) -> Regularization:
    """Return the priors of the stated unknown fields of `iteration`, in the user's units."""
    problem = iteration.scales.problem
    hyperparameters = iteration.fit.hierarchy.convert_scores(iteration.fit.scores)
    descriptions = []
    for field, prior, values in zip(problem.unknown_fields, iteration.priors, hyperparameters, strict=False):
        amplitude, smoothness, *lengths = np.exp(values).tolist()
        transform = "log" if is_logarithmic(problem, field) else "identity"
        unit = compute_output_map(problem, field, iteration.scales).gain
        length_scales = {
            axis.name: length * axis.length / 2 for axis, length in zip(prior.axes, lengths, strict=True)
        }
        descriptions.append(
            PriorDescription(field.name, transform, amplitude * unit, length_scales, smoothness)
        )
    return Regularization(CRITERION, tuple(descriptions), float(iteration.fit.posterior.leverages.sum()))


def _list_undetermined(iteration: GaussNewtonIteration) -> tuple[str, ...]:
    """Return the stated fields and constants of `iteration` about which the data say nothing.

    That is a field whose coefficients all keep their prior's variance, and a constant whose standard error is
    several times its size.
    """
    problem = iteration.scales.problem
    variances = iteration.split_parameters(iteration.fit.posterior.compute_covariance().diagonal())
    prior_variances = iteration.split_parameters(iteration.fit.posterior.prior_variances)
    names = [
        field.name
        for field in problem.unknown_fields
        if (variances[field.name] >= MIN_UNDETERMINED_FRACTION * prior_variances[field.name]).all()
    ]
    return (*names, *(name for name in problem.guesses if variances[name][0] > MAX_RELATIVE_ERROR**2))


def compute_constant_errors(fields: FieldModel, variances: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Return name -> the standard deviation of each unknown constant of the networks `fields`.

    `variances` has, by name, the variance of the trained variable of each.
    """
    ansatz = fields.ansatz
    constants = {sympy.Symbol(name): value for name, value in ansatz.constants.items()}
    errors = {}
    for index, (symbol, formula) in enumerate(ansatz.unknowns.items()):
        variable = fields.networks[UNKNOWNS].get_parameter("weight")[index].item()
        slope = float(formula.diff(symbol).subs(constants | {symbol: variable}))
        errors[symbol.name] = abs(slope) * math.sqrt(variances[symbol.name][0])
    return errors


def _build_reconstruction(
    iteration: GaussNewtonIteration, fields: FieldModel, parameters: np.ndarray
) -> Reconstruction:
    """Return the posterior of `iteration` about `parameters`, with which `fields` are its stated networks.

    If they are not the posterior's mean, their distance from it adds to the covariance and to the misfits.
    """
    request = iteration.trainer.request
    posterior = iteration.fit.posterior
    random = np.random.default_rng([request.seed, DRAW_STREAM])
    shift = parameters - posterior.mean
    covariance = iteration.fit.hierarchy.average_covariance(iteration.fit.scores, random, request.deadline)
    covariance += np.outer(shift, shift)
    responses = iteration.model.responses[iteration.mark_stated_weights()]
    split_by_field = iteration.observations.split_by_field
    variances = split_by_field(posterior.noise_variances)
    return Reconstruction(
        fields=fields,
        covariance_factor=responses @ _compute_covariance_factor(covariance),
        standard_errors=compute_constant_errors(fields, iteration.split_parameters(covariance.diagonal())),
        noise_levels={name: math.sqrt(values.mean()) for name, values in variances.items()},
        regularization=_describe_regularization(iteration),
        held_out_misfits=split_by_field(posterior.held_out_misfits + iteration.model.data.matrix @ shift),
        held_out_standard_deviations=split_by_field(posterior.held_out_deviations),
        undetermined=_list_undetermined(iteration),
    )


def build_inverse_solution(iteration: GaussNewtonIteration) -> Networks:
    """Return the networks of `iteration` with their posterior. A negligible last step is included."""
    trainer = iteration.trainer
    parameters = iteration.fit.posterior.mean if iteration.is_converged else iteration.model.parameters
    fields = trainer.build_solved_fields(iteration.model, parameters)
    stated_fields = _select_stated_fields(fields, iteration)
    return Networks(
        iteration.scales.problem,
        [stated_fields],
        misfit=trainer.measure_residual(fields),
        steps=len(trainer.losses),
        history=np.column_stack([1 + np.arange(len(trainer.losses)), trainer.losses]),
        reconstruction=_build_reconstruction(iteration, stated_fields, parameters),
    )
