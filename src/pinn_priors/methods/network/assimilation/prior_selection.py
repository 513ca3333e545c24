"""Choose the prior of the missing conditions and the noise levels, by the marginal likelihood of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from pinn_priors.methods.network.assimilation.gaussian_model import GaussianModel, Hyperparameters, Quadratic
from pinn_priors.methods.network.assimilation.kernel import MaternKernel
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import Rows
from pinn_priors.progress import Deadline

KERNEL_ORDERS = (1, 3, 7)
"""The numbers of derivatives that are tried: from a rough field to a nearly analytic one."""

LOG_LENGTH_BOUNDS = (math.log(0.02), math.log(5.0))
"""Of a correlation length, in fractions of its range. The anchors resolve no shorter one."""

LOG_LENGTH_DEVIATION = 1.0
"""Of a length's logarithm about the expected one. It decides where a few modes leave the likelihood flat."""

LOG_AMPLITUDE_BOUNDS = (math.log(0.1), math.log(100.0))
"""Of the prior's standard deviation, over the fields' sizes."""

LOG_ACCURACY = 0.1
"""Of the lengths and the amplitude. The posterior hardly depends on smaller changes."""

EVALUATIONS_PER_LENGTH = 8
"""The limit on the kernels that one search tries, per coordinate."""

NOISE_ITERATIONS = 8
"""Of the fixed-point iteration for the noise levels, each of which gains about a digit."""

MIN_MEAN_NOISE = 1e-6
"""The data together fix a field to no less than this fraction of its size, which keeps Cholesky stable."""

FAILED_DEVIANCE = 1e30
"""Of hyperparameters whose matrices rounding has made indefinite."""


class _Candidate(NamedTuple):
    """`hyperparameters` with -2 log of the data's marginal likelihood under them, up to a constant."""

    deviance: float
    hyperparameters: Hyperparameters


def estimate_lengths(scales: Scales) -> tuple[float, ...]:
    """Return, per coordinate, the correlation length for the wavenumbers in `scales`, over its range."""
    lengths = [2 / (scales.wavenumbers[axis.name] * axis.length) for axis in scales.problem.coordinates]
    return tuple(np.clip(lengths, *np.exp(LOG_LENGTH_BOUNDS)).tolist())


class PriorSelector:
    """Maximizes the marginal likelihood of the `tables` of data under `model`, until `deadline`.

    `scales` has the fields' sizes, and the wavenumbers from which the correlation lengths are expected.
    """

    def __init__(
        self, model: GaussianModel, tables: Sequence[Rows], scales: Scales, deadline: Deadline
    ) -> None:
        self.expected_lengths = estimate_lengths(scales)
        self.model = model
        self.tables = tables
        self.deadline = deadline
        self._floors = {
            rows.field: MIN_MEAN_NOISE * scales.sizes[rows.field] * float(np.linalg.norm(rows.weights))
            for rows in tables
        }

    def select_hyperparameters(self, start: Hyperparameters) -> Hyperparameters:
        """Return the most probable prior and noise levels, by a local search from `start` per smoothness."""
        best = self._update_noise(start)
        if not len(self.model.values):
            return best
        best = self._update_noise(self._fit_amplitude(best).hyperparameters)
        starts = (replace(best, kernel=replace(best.kernel, order=order)) for order in KERNEL_ORDERS)
        candidate = min(map(self._fit_lengths, starts), key=lambda candidate: candidate.deviance)
        best = self._update_noise(candidate.hyperparameters)
        return self._update_noise(self._fit_lengths(best).hyperparameters)

    def _fit_amplitude(self, start: Hyperparameters) -> _Candidate:
        """Return `start` with the most probable amplitude for its kernel and its noise."""
        model = self.model
        roughness = model.compute_roughness(start.kernel)

        def compute_deviance(logarithm: float) -> float:
            prior = model.build_prior(roughness, math.exp(logarithm))
            try:
                posterior = model.add_data(prior, start.noise_factors)
                return posterior.compute_log_integral() - prior.compute_log_integral()
            except np.linalg.LinAlgError:
                return FAILED_DEVIANCE

        result = minimize_scalar(
            compute_deviance, bounds=LOG_AMPLITUDE_BOUNDS, options={"xatol": LOG_ACCURACY}
        )
        return _Candidate(result.fun, replace(start, amplitude=math.exp(result.x)))

    def _fit_lengths(self, start: Hyperparameters) -> _Candidate:
        """Return `start` with the most probable correlation lengths and amplitude near its own."""
        candidates: list[_Candidate] = []

        def compute_deviance(logarithms: np.ndarray) -> float:
            if candidates and self.deadline.has_passed:
                return FAILED_DEVIANCE
            kernel = MaternKernel(tuple(np.exp(logarithms).tolist()), start.kernel.order)
            deviance, hyperparameters = self._fit_amplitude(replace(start, kernel=kernel))
            penalty = np.sum((logarithms - np.log(self.expected_lengths)) ** 2) / LOG_LENGTH_DEVIATION**2
            candidates.append(_Candidate(deviance + penalty, hyperparameters))
            return candidates[-1].deviance

        dimension = len(start.kernel.lengths)
        minimize(
            compute_deviance,
            np.log(start.kernel.lengths),
            method="COBYQA",
            bounds=[LOG_LENGTH_BOUNDS] * dimension,
            options={
                "maxfev": EVALUATIONS_PER_LENGTH * dimension,
                "initial_tr_radius": 0.5,
                "final_tr_radius": LOG_ACCURACY,
            },
        )
        return min(candidates, key=lambda candidate: candidate.deviance)

    def _update_noise(self, start: Hyperparameters) -> Hyperparameters:
        """Return `start` with the most probable noise levels for its prior. Stated levels are kept."""
        prior = self.model.build_prior(self.model.compute_roughness(start.kernel), start.amplitude)
        factors = {name: max(start.noise_factors[name], floor) for name, floor in self._floors.items()}
        for _ in range(NOISE_ITERATIONS):
            factors = self._estimate_noise(self.model.add_data(prior, factors), factors)
        return replace(start, noise_factors=factors)

    def _estimate_noise(self, posterior: Quadratic, factors: Mapping[str, float]) -> dict[str, float]:
        """Return field -> the root of its squared misfits per degree of freedom that `posterior` leaves it.

        `posterior` was computed with the noise `factors`. Pooled columns share one result.
        """
        covariance = posterior.covariance_factor @ posterior.covariance_factor.T
        squares = {}
        freedoms = {}
        for rows in self.tables:
            misfits = self.model.data[rows.field]
            squares[rows.field] = max(misfits.evaluate(posterior.minimizer), 0.0)
            fitted_count = np.vdot(covariance, misfits.matrix) / factors[rows.field] ** 2
            freedoms[rows.field] = len(rows.weights) - fitted_count
        estimates = {}
        pooled = [rows.field for rows in self.tables if rows.noise == "pooled"]
        for rows in self.tables:
            names = pooled if rows.noise == "pooled" else [rows.field]
            freedom = sum(freedoms[name] for name in names)
            estimate = 1.0 if rows.noise == "stated" else factors[rows.field]
            # Rows that the fit interpolates say nothing of their noise.
            if rows.noise != "stated" and freedom >= 1:
                estimate = math.sqrt(sum(squares[name] for name in names) / freedom)
            estimates[rows.field] = max(estimate, self._floors[rows.field])
        return estimates
