"""The linear Gaussian model of the coefficients of the free modes: its posterior and its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from pinn_priors.methods.network.assimilation.kernel import MaternKernel

FLAT_PRIOR_WIDTH = 100.0
"""The standard deviation of every mode, in units of the scales. It only keeps an unobserved one finite."""

LEVEL_WIDTH = 10.0
"""The prior standard deviation of a field's mean level, over that of its variation."""

JITTER = 1e-7
"""Added to the diagonal of a correlation matrix, so that a smooth kernel tolerates the modes' own errors."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The function z' `matrix` z + 2 `gradient`' z + `constant`: -2 log of a Gaussian density in z."""

    matrix: np.ndarray
    gradient: np.ndarray
    constant: float = 0.0

    @classmethod
    def from_rows(cls, jacobian: np.ndarray, residuals: np.ndarray) -> Self:
        """Return |`residuals` + `jacobian` z|², for `residuals` [row] and `jacobian` [row, mode]."""
        return cls(jacobian.T @ jacobian, residuals @ jacobian, float(residuals @ residuals))

    def add_scaled(self, other: "Quadratic", factor: float) -> "Quadratic":
        """Return the sum of this function and `factor` times `other`."""
        return Quadratic(
            self.matrix + factor * other.matrix,
            self.gradient + factor * other.gradient,
            self.constant + factor * other.constant,
        )

    def evaluate(self, coefficients: np.ndarray) -> float:
        """Return the value at z = `coefficients`."""
        return float(coefficients @ (self.matrix @ coefficients + 2 * self.gradient) + self.constant)

    @cached_property
    def factor(self) -> np.ndarray:
        """The upper triangular Cholesky factor of `matrix`. Raises LinAlgError unless that is definite."""
        return cholesky(self.matrix, check_finite=False)

    @cached_property
    def minimizer(self) -> np.ndarray:
        """The mean of the Gaussian."""
        return -cho_solve((self.factor, False), self.gradient, check_finite=False)

    @cached_property
    def covariance_factor(self) -> np.ndarray:
        """F, [mode, mode], such that F F' is the covariance of the Gaussian."""
        return solve_triangular(self.factor, np.eye(len(self.factor)), check_finite=False)

    def compute_log_integral(self) -> float:
        """Return -2 log of the integral over z of exp(-1/2 of this function), without the powers of 2 pi."""
        minimum = self.constant + self.gradient @ self.minimizer
        return float(minimum + 2 * np.log(self.factor.diagonal()).sum())


@dataclass(frozen=True)
class Hyperparameters:
    """The prior of the missing conditions, and the noise of the data."""

    kernel: MaternKernel
    amplitude: float
    """The prior standard deviation of each field, over its size."""
    noise_factors: Mapping[str, float]
    """Measured field -> the standard deviation of its weighted misfits."""


@dataclass(frozen=True, eq=False)
class GaussianModel:
    """The equations, the data and the fields' values, as affine functions of the modes' coefficients z."""

    equations: Quadratic
    """The sum of the squared residuals, over the square of the residual that is allowed."""
    data: Mapping[str, Quadratic]
    """Measured field -> the sum of its squared weighted misfits."""
    values: np.ndarray
    """[point, field, mode + 1]: the scaled fields at the prior's points, by z and lastly at z = 0."""
    squared_distances: np.ndarray
    """[point, point, coordinate], between the prior's points."""

    def compute_roughness(self, kernel: MaternKernel) -> Quadratic:
        """Return u' K⁻¹ u summed over the fields, for their values u and the correlations K of `kernel`."""
        point_count, field_count, column_count = self.values.shape
        rows = self.values.reshape(point_count, field_count * column_count)
        if point_count:
            correlations = kernel.compute_correlations(self.squared_distances) + LEVEL_WIDTH**2
            factor = cholesky(correlations + JITTER * np.eye(point_count), lower=True, check_finite=False)
            rows = solve_triangular(factor, rows, lower=True, check_finite=False)
        rows = rows.reshape(point_count * field_count, column_count)
        return Quadratic.from_rows(np.ascontiguousarray(rows[:, :-1]), rows[:, -1])

    def build_prior(self, roughness: Quadratic, amplitude: float, widening: float = 1.0) -> Quadratic:
        """Return the density of z before the data: the prior of `amplitude`, given the equations.

        `roughness` is from `compute_roughness`. All prior standard deviations are multiplied by `widening`.
        """
        flat = Quadratic(np.eye(len(roughness.gradient)), np.zeros_like(roughness.gradient))
        prior = self.equations.add_scaled(flat, (widening * FLAT_PRIOR_WIDTH) ** -2)
        return prior.add_scaled(roughness, (widening * amplitude) ** -2)

    def add_data(self, prior: Quadratic, noise_factors: Mapping[str, float]) -> Quadratic:
        """Return the posterior density of z from `prior`, if the data have the `noise_factors`, by field."""
        posterior = prior
        for name, misfits in self.data.items():
            posterior = posterior.add_scaled(misfits, noise_factors[name] ** -2)
        return posterior

    def build_posterior(self, hyperparameters: Hyperparameters, widening: float = 1.0) -> Quadratic:
        """Return the posterior density of z under `hyperparameters`, whose prior is scaled by `widening`."""
        roughness = self.compute_roughness(hyperparameters.kernel)
        prior = self.build_prior(roughness, hyperparameters.amplitude, widening)
        return self.add_data(prior, hyperparameters.noise_factors)
