"""The posterior and the marginal likelihood of a linear model with independent Gaussian priors and noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack

MIN_INFORMATION = 1e-6
"""A parameter whose precision the rows raise by less than this fraction keeps its prior, which saves time."""

ROUNDING_MARGIN = 1e-14
"""The diagonal of a precision matrix is raised by this fraction, so that rounding leaves it definite."""


@dataclass(frozen=True, eq=False)
class LinearRows:
    """The statement that `matrix` @ parameters is about `targets`."""

    matrix: np.ndarray
    """[row, parameter]."""
    targets: np.ndarray
    """[row]."""

    @cached_property
    def gram(self) -> np.ndarray:
        """[parameter, parameter]: the transpose of `matrix` times `matrix`."""
        return np.asarray(self.matrix.T @ self.matrix)

    def compute_misfits(self, parameters: np.ndarray) -> np.ndarray:
        """Return [row]: the prediction for `parameters`, minus the target."""
        return np.asarray(self.matrix @ parameters - self.targets)

    def move_origin(self, origin: np.ndarray) -> "LinearRows":
        """Return the same rows in terms of the parameters minus `origin`."""
        return LinearRows(self.matrix, -self.compute_misfits(origin))


class _WhitenedPrecision:
    """I + `information`: the precision of parameters whose prior is standard normal."""

    def __init__(self, information: np.ndarray) -> None:
        """Factorize I + `information`, of which only the lower triangle is read."""
        precision = np.array(information, order="F")
        np.fill_diagonal(
            precision, (1 + information.diagonal()) * (1 + ROUNDING_MARGIN * len(information) ** 0.5)
        )
        self.factor = cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
        self.log_determinant = 2 * float(np.log(self.factor.diagonal()).sum())

    @cached_property
    def inverse_factor(self) -> np.ndarray:
        """The lower triangular B with B' B equal to the covariance."""
        return np.asarray(lapack.dtrtri(self.factor, lower=True)[0])

    def compute_variances(self) -> np.ndarray:
        """Return [parameter]: the diagonal of the covariance."""
        return np.asarray(np.einsum("ij,ij->j", self.inverse_factor, self.inverse_factor))


class GaussianPosterior:
    """The posterior of parameters with the mean 0 and the independent `prior_variances`.

    The rows `data` have the independent `noise_variances`, and the rows `constraints` unit noise.
    """

    def __init__(
        self,
        data: LinearRows,
        constraints: LinearRows,
        prior_variances: np.ndarray,
        noise_variances: np.ndarray,
    ) -> None:
        self.prior_variances = prior_variances
        self.noise_variances = noise_variances
        information = np.einsum("ij,ij,i->j", data.matrix, data.matrix, 1 / noise_variances)
        information = prior_variances * (information + constraints.gram.diagonal())
        self._is_active = information >= min(MIN_INFORMATION, information.max())
        self._deviations = np.sqrt(prior_variances[self._is_active])
        noise_deviations = np.sqrt(noise_variances)
        self._matrix = data.matrix[:, self._is_active] * self._deviations / noise_deviations[:, None]
        gram = constraints.gram[np.ix_(self._is_active, self._is_active)]
        self._constraint_information = gram * np.outer(self._deviations, self._deviations)
        self._precision = _WhitenedPrecision(
            self._constraint_information + blas.dsyrk(1.0, self._matrix.T, lower=True)
        )
        self.mean = np.zeros(len(prior_variances))
        """[parameter]."""
        # The second iteration removes the rounding errors of the normal equations.
        for _ in range(2):
            gradient = data.compute_misfits(self.mean) / noise_variances @ data.matrix
            gradient += constraints.compute_misfits(self.mean) @ constraints.matrix
            whitened = (
                self._deviations * gradient[self._is_active] + self.mean[self._is_active] / self._deviations
            )
            step = cho_solve((self._precision.factor, True), whitened, check_finite=False)
            self.mean[self._is_active] -= self._deviations * step
        self.misfits = data.compute_misfits(self.mean)
        """[row]: predicted minus measured."""
        self._violations = constraints.compute_misfits(self.mean)

    @cached_property
    def _constrained_prior(self) -> _WhitenedPrecision:
        """The precision given the constraints alone."""
        return _WhitenedPrecision(self._constraint_information)

    @cached_property
    def _whitened_mean(self) -> np.ndarray:
        return np.asarray(self.mean[self._is_active] / self._deviations)

    @cached_property
    def deviance(self) -> float:
        """-2 log marginal likelihood of the data, up to a constant.

        The determinant is that given the constraints, so that their many exact rows do not reward a prior
        for having no variance. Their misfit counts, so that the prior must allow them to hold.
        """
        squares = (self.misfits**2 / self.noise_variances).sum() + self._violations @ self._violations
        log_determinant = self._precision.log_determinant - self._constrained_prior.log_determinant
        log_determinant += np.log(self.noise_variances).sum()
        return float(squares + self._whitened_mean @ self._whitened_mean + log_determinant)

    @cached_property
    def leverages(self) -> np.ndarray:
        """[row]: the diagonal of the hat matrix, which maps the data to their predictions."""
        projected = blas.dtrmm(1.0, self._precision.inverse_factor, self._matrix.T, lower=True)
        return np.asarray(np.einsum("ij,ij->j", projected, projected))

    @property
    def held_out_misfits(self) -> np.ndarray:
        """[row]: predicted minus measured, each under the posterior without that row."""
        return np.asarray(self.misfits / self._residual_freedoms)

    @property
    def held_out_deviations(self) -> np.ndarray:
        """[row]: the standard deviation of each of `held_out_misfits`, by the noise and that posterior."""
        return np.asarray(np.sqrt(self.noise_variances / self._residual_freedoms))

    @property
    def _residual_freedoms(self) -> np.ndarray:
        """[row]: 1 minus the leverage, which rounding must not make negative."""
        return np.asarray(np.maximum(1 - self.leverages, np.finfo(float).eps))

    @cached_property
    def variance_reductions(self) -> np.ndarray:
        """[parameter]: the fraction of its prior variance that the data remove, given the constraints."""
        reductions = np.zeros(len(self.mean))
        reductions[self._is_active] = (
            self._constrained_prior.compute_variances() - self._precision.compute_variances()
        )
        return reductions

    def compute_deviance_gradient(self) -> np.ndarray:
        """Return the derivatives of `deviance` by the log variances of the prior, then of the noise."""
        by_prior = self.variance_reductions - self.mean**2 / self.prior_variances
        by_noise = 1 - self.leverages - self.misfits**2 / self.noise_variances
        return np.concatenate([by_prior, by_noise])

    def compute_covariance(self) -> np.ndarray:
        """Return the posterior covariance, [parameter, parameter]."""
        factor = self._precision.inverse_factor * self._deviations
        covariance = np.diag(self.prior_variances)
        covariance[np.ix_(self._is_active, self._is_active)] = factor.T @ factor
        return covariance
