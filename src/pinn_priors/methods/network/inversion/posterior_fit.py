"""The posterior of the parameters under one linearization, with the hyperparameters that the data choose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pinn_priors.fitting.neighbor_correlation import measure_neighbor_correlation
from pinn_priors.fitting.observations import Observations
from pinn_priors.methods.network.inversion.evidence import HierarchicalModel
from pinn_priors.methods.network.inversion.linear_gaussian import GaussianPosterior
from pinn_priors.methods.network.inversion.noise import NoiseModel
from pinn_priors.methods.network.inversion.prior import MaternPrior
from pinn_priors.methods.network.inversion.reduction import ReducedModel
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline

MISFIT_REDUCTION = 0.03
"""A linearization is trusted down to this fraction of its current misfit, which counts as noise."""

MIN_NOISE_LEVEL = 1e-5
"""Relative to a column's amplitude: about the error of the predictions. Exact data get this noise."""

CORRELATION_SIGNIFICANCE = 2e-3
"""Misfits show a missing detail if white noise has their correlation with less than this probability."""


@dataclass(frozen=True, eq=False)
class PosteriorFit:
    """The `posterior` of the parameters of `hierarchy`, under its most probable hyperparameters `scores`."""

    hierarchy: HierarchicalModel
    scores: np.ndarray
    posterior: GaussianPosterior

    @classmethod
    def from_search(cls, hierarchy: HierarchicalModel, start: np.ndarray, deadline: Deadline) -> Self:
        """Return the fit of `hierarchy` that a search from the scores `start` finds by `deadline`."""
        scores = hierarchy.find_most_probable_scores(start, deadline)
        return cls(hierarchy, scores, hierarchy.compute_posterior(scores))

    def has_correlated_misfits(self, problem: Problem) -> bool:
        """Return True if the held-out misfits of a column of `problem` resemble those of their neighbors."""
        observations = self.hierarchy.noise.observations
        scores = observations.split_by_field(
            self.posterior.held_out_misfits / self.posterior.held_out_deviations
        )
        for rows in observations.tables:
            positions = np.column_stack(
                [rows.columns[axis.name] / axis.length for axis in problem.coordinates]
            )
            if (
                measure_neighbor_correlation(positions, scores[rows.field]).probability
                < CORRELATION_SIGNIFICANCE
            ):
                return True
        return False

    def compute_merit(self, model: ReducedModel, parameters: np.ndarray | None = None) -> float:
        """Return the sum of squares of the data and the constraints of `model`, with the weights of this fit.

        It is taken at `parameters`, or else at those at which `model` was linearized.
        """
        parameters = model.parameters if parameters is None else parameters
        data_squares = model.data.compute_misfits(parameters) ** 2 / self.posterior.noise_variances
        violations = model.constraints.compute_misfits(parameters)
        return float(data_squares.sum() + violations @ violations)


def _build_hierarchy(
    model: ReducedModel, priors: Sequence[MaternPrior], noise: NoiseModel
) -> HierarchicalModel:
    """Return `model` with `priors`, and with `noise` plus the error that its linearization may have."""
    observations = noise.observations
    misfits = model.data.compute_misfits(model.parameters)
    errors = np.maximum(MISFIT_REDUCTION * abs(misfits), MIN_NOISE_LEVEL * observations.amplitudes)
    rms_errors = np.sqrt([np.mean(column**2) for column in observations.split_by_field(errors).values()])
    return HierarchicalModel(model.data, model.constraints, priors, replace(noise, model_errors=rms_errors))


def fit_first_posterior(
    model: ReducedModel, priors: Sequence[MaternPrior], problem: Problem, deadline: Deadline
) -> PosteriorFit:
    """Return the posterior under `model`, the first linearization of `problem`, with fitted `priors`.

    The marginal likelihood may have a second maximum, at which fine detail is signal and not noise. It is
    sought, until `deadline`, if the first leaves correlated misfits.
    """
    hierarchy = _build_hierarchy(
        model, priors, NoiseModel.from_observations(Observations.from_problem(problem))
    )
    fit = PosteriorFit.from_search(hierarchy, hierarchy.median_scores, deadline)
    if deadline.has_passed or not fit.has_correlated_misfits(problem):
        return fit
    rough_fit = PosteriorFit.from_search(hierarchy, hierarchy.rough_scores, deadline)
    return rough_fit if rough_fit.posterior.deviance < fit.posterior.deviance else fit


def refit_posterior(previous: PosteriorFit, model: ReducedModel, deadline: Deadline) -> PosteriorFit:
    """Return the posterior under the new linearization `model`, by a search from `previous` until `deadline`.

    The misfits of `previous` give the profile of the noise.
    """
    noise = previous.hierarchy.noise.fit_profile(previous.posterior.misfits, previous.posterior.leverages)
    hierarchy = _build_hierarchy(model, previous.hierarchy.priors, noise)
    return PosteriorFit.from_search(hierarchy, previous.scores, deadline)
