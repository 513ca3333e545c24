"""Estimate a problem's wavenumbers and noise levels by smoothing its data, without its equations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from pinn_priors.methods.network.assimilation.kernel import MaternKernel, compute_squared_distances
from pinn_priors.problems.analysis.scaling import Scales, update_time_frequency
from pinn_priors.problems.model import TIME, Problem, Rows
from pinn_priors.training.features.poles import estimate_scales_with_poles

MAX_SMOOTHED_ROWS = 300
"""A longer column is smoothed on a sample, since each trial factorizes a matrix of this order."""

KERNEL_ORDER = 3
"""The smoother's number of derivatives."""

TRIAL_LENGTHS = (1.0, 0.3, 0.1, 0.03, 0.01)
"""The correlation lengths, in fractions of each range, from the best of which the search starts."""

LOG_LENGTH_BOUNDS = (np.log(0.005), np.log(10.0))
"""Of a correlation length, in fractions of its range."""

LOG_NOISE_BOUNDS = (np.log(1e-4), np.log(10.0))
"""Of the noise over the signal's amplitude."""

START_NOISE = 0.05
"""That ratio at the start of the search."""

EVALUATIONS_PER_VARIABLE = 15
"""The search needs only a factor of about 1.5 in each variable."""

DIFFERENCE_STEP = 1e-5
"""Of the smoother's slopes, as a fraction of each range."""


@dataclass(frozen=True)
class SmoothedColumn:
    """What a Gaussian-process regression of one measured field shows."""

    noise: float
    """The RMS of the noise, in the user's units."""
    wavenumbers: Mapping[str, float]
    """Coordinate -> the smoothed field's RMS slope over the data's standard deviation."""


def sample_rows(rows: Rows, max_count: int) -> Rows:
    """Return `rows`, or a fixed random sample of `max_count` of them if there are more."""
    count = len(rows.measured_values)
    if count <= max_count:
        return rows
    return rows.select_rows(np.sort(np.random.default_rng(0).choice(count, max_count, replace=False)))


def smooth_column(problem: Problem, rows: Rows) -> SmoothedColumn:
    """Return the noise and the wavenumbers of `rows` of `problem`, by the most probable Matérn regression."""
    rows = sample_rows(rows, MAX_SMOOTHED_ROWS)
    deviation = rows.measured_values.std()
    if not deviation:
        return SmoothedColumn(0.0, dict.fromkeys(problem.domain, 0.0))
    values = (rows.measured_values - rows.measured_values.mean()) / deviation
    distances = compute_squared_distances(problem.coordinates, rows.columns, rows.columns)

    def factorize_covariance(logarithms: np.ndarray) -> tuple[np.ndarray, bool]:
        noise, *lengths = np.exp(logarithms)
        correlations = MaternKernel(tuple(lengths), KERNEL_ORDER).compute_correlations(distances)
        return cho_factor(correlations + noise**2 * np.eye(len(values)))

    def compute_deviance(logarithms: np.ndarray) -> float:
        factor = factorize_covariance(logarithms)
        return (
            len(values) * np.log(values @ cho_solve(factor, values)) + 2 * np.log(factor[0].diagonal()).sum()
        )

    dimension = len(problem.coordinates)
    start = min(
        (np.log([START_NOISE, *[length] * dimension]) for length in TRIAL_LENGTHS), key=compute_deviance
    )
    best = minimize(
        compute_deviance,
        start,
        method="COBYQA",
        bounds=[LOG_NOISE_BOUNDS, *[LOG_LENGTH_BOUNDS] * dimension],
        options={"maxfev": EVALUATIONS_PER_VARIABLE * len(start), "final_tr_radius": 0.1},
    ).x
    coefficients = cho_solve(factorize_covariance(best), values)
    noise, *lengths = np.exp(best)
    kernel = MaternKernel(tuple(lengths), KERNEL_ORDER)
    smoothed = kernel.compute_correlations(distances) @ coefficients
    wavenumbers = {}
    for axis in problem.coordinates:
        step = DIFFERENCE_STEP * axis.length
        shifted = {**rows.columns, axis.name: rows.columns[axis.name] + step}
        correlations = kernel.compute_correlations(
            compute_squared_distances(problem.coordinates, shifted, rows.columns)
        )
        wavenumbers[axis.name] = float(np.sqrt(np.mean((correlations @ coefficients - smoothed) ** 2)) / step)
    return SmoothedColumn(
        float(deviation * noise * np.sqrt(values @ coefficients / len(values))), wavenumbers
    )


def estimate_data_scales(problem: Problem, columns: Mapping[str, SmoothedColumn]) -> Scales:
    """Return the scales of `problem`, with wavenumbers at least those of its smoothed `columns`, by field.

    The data alone give the frequency of a field in time, unless all rows are at one time.
    """
    scales = estimate_scales_with_poles(problem)
    wavenumbers = {
        name: max(wavenumber, *(column.wavenumbers[name] for column in columns.values()))
        for name, wavenumber in scales.wavenumbers.items()
    }
    scales = replace(scales, wavenumbers=wavenumbers)
    if not problem.time or not problem.space:
        return scales
    if not any(np.ptp(rows.columns[TIME]) for rows in problem.data):
        return update_time_frequency(scales)
    frequency = max(2 / problem.time.length, *(column.wavenumbers[TIME] for column in columns.values()))
    return replace(scales, wavenumbers=wavenumbers | {TIME: frequency})
