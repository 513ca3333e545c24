"""Find the fields and constants that the data and the stated conditions do not determine."""

from itertools import compress

import numpy as np
import sympy

from pinn_priors.methods.network.assimilation.gaussian_model import GaussianModel, Hyperparameters, Quadratic
from pinn_priors.methods.network.assimilation.tangent_space import TangentSpace
from pinn_priors.problems.analysis.scaling import ScaleEstimator
from pinn_priors.problems.model import Problem

MAX_FIELD_DEVIATION = 0.3
"""A field is undetermined if its RMS standard deviation exceeds this fraction of its size."""

NEGLIGIBLE_TERM_FRACTION = 0.03
"""A field near zero may exceed that, up to this fraction of the other terms in its equations."""

MAX_PRIOR_FRACTION = 0.5
"""A field is also undetermined if the data leave more than this fraction of its prior deviation."""

MIN_FIELD_DEVIATION = 1e-2
"""Unless that is below this fraction of its size, as it is if the conditions alone determine the field."""

PRIOR_WIDENING = 10.0
"""The prior is widened by this factor to see whether a constant's standard error comes from it."""

MAX_ERROR_GROWTH = 5.0
"""A constant is undetermined if that multiplies its standard error by more than this."""


def _measure_field_deviations(space: TangentSpace, density: Quadratic) -> np.ndarray:
    """Return [field]: the RMS standard deviation inside under `density`, over the sizes of `space`."""
    inner_modes = space.value_modes[space.anchors.boundary_count :]
    return np.sqrt(np.mean(np.sum((inner_modes @ density.covariance_factor) ** 2, 2), 0))


def _compute_max_deviations(space: TangentSpace) -> np.ndarray:
    """Return [field]: the largest standard deviation of a determined field of `space`, over its size."""
    problem = space.problem
    estimator = ScaleEstimator(problem)
    balancing_sizes = [
        estimator.estimate_largest_balancing_size(space.scales, problem.equations, name) / space.sizes[name]
        for name in problem.names
    ]
    return np.maximum(MAX_FIELD_DEVIATION, NEGLIGIBLE_TERM_FRACTION * np.array(balancing_sizes))


def _list_cancelling_constants(problem: Problem) -> list[str]:
    """Return the constants of `problem` whose being zero makes an equation void, and that occur nowhere else.

    Only their ratios matter, as in m x'' + k x = 0, and at zero any field fits the data.
    """
    for equation in problem.equations:
        others = [condition.residual for condition in problem.conditions if condition != equation]
        elsewhere = sympy.Tuple(*problem.list_with_integrands(*others)).free_symbols
        symbols = [unknown.symbol for unknown in problem.unknowns]
        exclusive_symbols = [
            symbol for symbol in symbols if equation.residual.has(symbol) and symbol not in elsewhere
        ]
        if equation.residual.xreplace(dict.fromkeys(exclusive_symbols, sympy.S.Zero)) == 0:
            return [symbol.name for symbol in exclusive_symbols]
    return []


def list_undetermined(
    space: TangentSpace, model: GaussianModel, hyperparameters: Hyperparameters
) -> list[str]:
    """Return the fields and constants of `space` whose posterior under `model` owes little to the data."""
    prior = model.build_prior(model.compute_roughness(hyperparameters.kernel), hyperparameters.amplitude)
    posterior = model.add_data(prior, hyperparameters.noise_factors)
    limits = MAX_PRIOR_FRACTION * _measure_field_deviations(space, prior)
    is_free = _measure_field_deviations(space, posterior) > limits.clip(
        MIN_FIELD_DEVIATION, _compute_max_deviations(space)
    )
    errors, widened_errors = (
        np.linalg.norm(space.unknown_modes @ density.covariance_factor, axis=1)
        for density in (posterior, model.build_posterior(hyperparameters, PRIOR_WIDENING))
    )
    flags = [*is_free, *(widened_errors > MAX_ERROR_GROWTH * errors)]
    names = compress([*space.problem.names, *space.problem.guesses], flags)
    return _list_cancelling_constants(space.problem) or list(names)
