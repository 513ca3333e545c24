"""Choose the priors and noise levels by their marginal likelihood, and average over their uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, eigh, qr
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from pinn_priors.methods.network.inversion.linear_gaussian import GaussianPosterior, LinearRows
from pinn_priors.methods.network.inversion.noise import NoiseModel
from pinn_priors.methods.network.inversion.prior import MaternPrior
from pinn_priors.progress import Deadline

CONSTANT_DEVIATION = 30.0
"""The prior standard deviation of an unknown constant, in units of its size. It is nearly flat."""

MAX_SCORE = 6.0
"""The limit on each hyperparameter's distance from its hyperprior's mean, in standard deviations."""

MAX_EVALUATIONS = 30
"""Of the marginal likelihood, per search. The next linearization continues from where it ends."""

GRADIENT_TOLERANCE = 0.1
"""The search ends when the deviance has this slope, per estimated standard deviation of the posterior."""

DIFFERENCE_STEP = 1e-6
"""For the derivatives of the variances by the hyperparameters."""

CURVATURE_STEP = 0.1
"""For differences of the deviance's gradient, in estimated standard deviations of the posterior."""

DRAW_COUNT = 40
"""The number of hyperparameter vectors over which the covariance is averaged. It is even."""

MIN_VARIANCE = 1e-200
"""Added to the variances, which may underflow, before their logarithm is taken."""


class _CompressedData(NamedTuple):
    """Few rows with the same likelihood as the data, each divided by its noise profile's deviation."""

    rows: LinearRows
    columns: np.ndarray
    """[row]: the index of the measured field."""
    omitted_counts: np.ndarray
    """[row]: how many further rows of zeros count in the likelihood's normalization."""


def _compress_data(data: LinearRows, noise: NoiseModel) -> _CompressedData:
    """Return `data` over the profile of `noise`, with each long column rotated to a triangle by QR."""
    system = np.column_stack([data.matrix, data.targets]) / np.sqrt(noise.profile)[:, None]
    tables = list(noise.observations.split_by_field(system).values())
    blocks = [qr(table, mode="raw")[1] if len(table) > table.shape[1] else table for table in tables]
    counts = [len(block) for block in blocks]
    omitted_counts = np.zeros(sum(counts))
    omitted_counts[np.cumsum(counts) - 1] = np.subtract(list(map(len, tables)), counts)
    stacked = np.concatenate(blocks)
    rows = LinearRows(np.ascontiguousarray(stacked[:, :-1]), stacked[:, -1])
    return _CompressedData(rows, np.repeat(np.arange(len(blocks)), counts), omitted_counts)


@dataclass(frozen=True, eq=False)
class HierarchicalModel:
    """The linear rows `data` and `constraints` in the coefficients of `priors`, followed by constants.

    A vector of `scores` has all hyperparameters, transformed so that their hyperprior is standard normal.
    """

    data: LinearRows
    constraints: LinearRows
    priors: Sequence[MaternPrior]
    noise: NoiseModel

    @cached_property
    def _compressed(self) -> _CompressedData:
        return _compress_data(self.data, self.noise)

    @property
    def _parts(self) -> list[MaternPrior | NoiseModel]:
        """The parts that have hyperparameters, in their order."""
        return [*self.priors, self.noise]

    @cached_property
    def _hyperprior_factor(self) -> np.ndarray:
        """The Cholesky factor of the covariance of all hyperparameters."""
        return np.linalg.cholesky(block_diag(*(part.hyperprior_covariance for part in self._parts)))

    @cached_property
    def _hyperprior_means(self) -> list[np.ndarray]:
        return [part.hyperprior_mean for part in self._parts]

    @property
    def median_scores(self) -> np.ndarray:
        """The scores of the hyperprior's mean, which are zeros."""
        return np.zeros(len(self._hyperprior_factor))

    @property
    def rough_scores(self) -> np.ndarray:
        """The scores of priors that allow all modes, with the median noise."""
        values = [*(prior.rough_hyperparameters for prior in self.priors), self.noise.hyperprior_mean]
        return np.linalg.solve(
            self._hyperprior_factor, np.concatenate(values) - np.concatenate(self._hyperprior_means)
        )

    def convert_scores(self, scores: np.ndarray) -> list[np.ndarray]:
        """Return the hyperparameters of each prior, and then those of the noise, for `scores`."""
        means = self._hyperprior_means
        values = np.concatenate(means) + self._hyperprior_factor @ scores.clip(-MAX_SCORE, MAX_SCORE)
        return np.split(values, np.cumsum([len(mean) for mean in means[:-1]], dtype=int))

    def _compute_variances(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the prior's variances, [parameter], and the noise's factors, [column], under `scores`."""
        *prior_values, noise_values = self.convert_scores(scores)
        blocks = [
            prior.compute_variances(values) for prior, values in zip(self.priors, prior_values, strict=True)
        ]
        blocks.append(np.full(self.data.matrix.shape[1] - sum(map(len, blocks)), CONSTANT_DEVIATION**2))
        return np.concatenate(blocks) + MIN_VARIANCE, self.noise.compute_factors(noise_values)

    def compute_posterior(self, scores: np.ndarray) -> GaussianPosterior:
        """Return the posterior of the parameters under the hyperparameters `scores`, from all rows."""
        prior_variances, factors = self._compute_variances(scores)
        row_factors = np.repeat(factors, [len(rows.weights) for rows in self.noise.observations.tables])
        return GaussianPosterior(
            self.data, self.constraints, prior_variances, row_factors * self.noise.profile
        )

    def _compute_compressed_posterior(self, scores: np.ndarray) -> GaussianPosterior:
        """Return the same posterior under `scores` as `compute_posterior`, from the compressed rows."""
        prior_variances, factors = self._compute_variances(scores)
        compressed = self._compressed
        return GaussianPosterior(
            compressed.rows, self.constraints, prior_variances, factors[compressed.columns]
        )

    def compute_damped_mean(self, scores: np.ndarray, start: np.ndarray, damping: float) -> np.ndarray:
        """Return the posterior's mean under `scores` if the parameters are also held near `start`.

        The step from `start` has `damping` times the precision of the median prior, which keeps it smooth.
        """
        prior_variances, factors = self._compute_variances(scores)
        precisions = damping / self._compute_variances(self.median_scores)[0]
        variances = 1 / (1 / prior_variances + precisions)
        centre = variances * precisions * start
        data = self._compressed.rows.move_origin(centre)
        noise_variances = factors[self._compressed.columns]
        return (
            centre
            + GaussianPosterior(data, self.constraints.move_origin(centre), variances, noise_variances).mean
        )

    def _compute_log_variance_jacobian(self, scores: np.ndarray) -> np.ndarray:
        """Return [parameter or compressed row, score]: the derivatives of their log variances at `scores`."""

        def compute_log_variances(scores: np.ndarray) -> np.ndarray:
            prior_variances, factors = self._compute_variances(scores)
            return np.log(np.concatenate([prior_variances, factors[self._compressed.columns]]))

        return np.asarray(approx_fprime(scores, compute_log_variances, DIFFERENCE_STEP))

    def _compute_deviance(self, scores: np.ndarray, posterior: GaussianPosterior) -> float:
        """Return -2 log density of the hyperparameters `scores`, given their compressed `posterior`."""
        normalization = self._compressed.omitted_counts @ np.log(posterior.noise_variances)
        return float(posterior.deviance + normalization + scores @ scores)

    def evaluate_deviance(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return -2 log posterior density of the hyperparameters `scores`, and its gradient by them."""
        posterior = self._compute_compressed_posterior(scores)
        gradient = posterior.compute_deviance_gradient()
        gradient[len(posterior.mean) :] += self._compressed.omitted_counts
        gradient = gradient @ self._compute_log_variance_jacobian(scores) + 2 * scores
        return self._compute_deviance(scores, posterior), gradient

    def _estimate_deviations(self, scores: np.ndarray) -> np.ndarray:
        """Return D, [score, direction], for which D D' is about the posterior covariance near `scores`.

        It inverts Fisher's information, with each parameter and each row taken as independent of the others.
        """
        posterior = self._compute_compressed_posterior(scores)
        row_weights = (1 - posterior.leverages) ** 2 + self._compressed.omitted_counts
        weights = np.concatenate([abs(posterior.variance_reductions), row_weights])
        jacobian = self._compute_log_variance_jacobian(scores)
        precisions, directions = eigh(np.eye(len(scores)) + jacobian.T * weights @ jacobian / 2)
        return np.asarray(directions / np.sqrt(precisions))

    def find_most_probable_scores(self, start: np.ndarray, deadline: Deadline) -> np.ndarray:
        """Return the scores of highest posterior density near `start`, or the best so far at `deadline`."""
        deviations = self._estimate_deviations(start)

        def evaluate_step(step: np.ndarray) -> tuple[float, np.ndarray]:
            deviance, gradient = self.evaluate_deviance(start + deviations @ step)
            return deviance, gradient @ deviations

        def check_deadline(_step: np.ndarray) -> None:
            if deadline.has_passed:
                raise StopIteration

        options = {"maxfun": MAX_EVALUATIONS, "gtol": GRADIENT_TOLERANCE, "ftol": 0}
        result = minimize(
            evaluate_step, 0 * start, jac=True, method="L-BFGS-B", callback=check_deadline, options=options
        )
        return np.asarray(start + deviations @ result.x).clip(-MAX_SCORE, MAX_SCORE)

    def _approximate_posterior(self, scores: np.ndarray) -> np.ndarray:
        """Return D, [score, direction], for which D D' is Laplace's covariance at the most probable `scores`.

        It is nowhere wider than the hyperprior.
        """
        deviations = self._estimate_deviations(scores)
        slopes = approx_fprime(
            0 * scores, lambda step: self.evaluate_deviance(scores + deviations @ step)[1], CURVATURE_STEP
        )
        hessian = np.atleast_2d(slopes) @ np.linalg.inv(deviations)
        precisions, directions = eigh((hessian + hessian.T) / 4)
        return np.asarray(directions / np.sqrt(precisions.clip(min=1)))

    def average_covariance(
        self, scores: np.ndarray, random: np.random.Generator, deadline: Deadline
    ) -> np.ndarray:
        """Return the parameters' second moment about their mean under the most probable `scores`.

        It is averaged over the hyperparameters' posterior by importance sampling from `random`. If `deadline`
        passes, the remaining draws are omitted.
        """
        mode = self._compute_compressed_posterior(scores)
        if deadline.has_passed:
            return mode.compute_covariance()
        deviations = self._approximate_posterior(scores)
        halves = random.standard_normal((DRAW_COUNT // 2, len(scores)))
        moments = [mode.compute_covariance()]
        log_weights = [-self._compute_deviance(scores, mode) / 2]
        for normal in np.stack([halves, -halves], 1).reshape(DRAW_COUNT, -1):
            if deadline.has_passed:
                break
            draw = scores + deviations @ normal
            posterior = self._compute_compressed_posterior(draw)
            shift = posterior.mean - mode.mean
            moments.append(posterior.compute_covariance() + np.outer(shift, shift))
            log_weights.append((float(normal @ normal) - self._compute_deviance(draw, posterior)) / 2)
        # Truncation (Ionides, 2008) keeps one draw from dominating.
        weights = softmax(log_weights).clip(max=len(moments) ** -0.5)
        return np.asarray(sum(map(np.multiply, weights / weights.sum(), moments)))
