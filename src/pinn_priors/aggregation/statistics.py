"""Statistics over seeds. docs/statistics.md has the formulas."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform
from scipy.special import bdtr, stdtrit

from pinn_priors.metrics.schema import DISTANCE_METRICS, RUN_LABELS

MIN_SEED_COUNT = 3
"""Fewer seeds get no confidence interval."""

SIGNIFICANCE_LEVEL = 0.05
"""All confidence intervals are two-sided at 95%."""

MIN_ORDER_STATISTIC_COUNT = 6
"""With fewer values, even their full range covers the median with a probability under 95%."""


class Estimate(NamedTuple):
    """A value with its 95% confidence interval, which is NaN under `MIN_SEED_COUNT` seeds."""

    value: float
    low: float = np.nan
    high: float = np.nan


def compute_t_quantile(seed_count: ArrayLike, comparison_count: int) -> np.ndarray:
    """Return Student's two-sided critical t at `SIGNIFICANCE_LEVEL`, for the mean of `seed_count` samples.

    The level is divided by `comparison_count`, which is Bonferroni's correction.
    """
    return stdtrit(np.subtract(seed_count, 1), 1 - SIGNIFICANCE_LEVEL / (2 * comparison_count))


def estimate_mean(values: np.ndarray, comparison_count: int = 1) -> Estimate:
    """Return the mean of `values` with its 95% t interval, as (value, low, high).

    The interval is Bonferroni-corrected for `comparison_count` simultaneous comparisons, and is NaN with
    fewer than `MIN_SEED_COUNT` values or with an infinite one.
    """
    if len(values) < MIN_SEED_COUNT or np.isinf(values).any():
        with np.errstate(invalid="ignore"):
            return Estimate(float(values.mean()) if len(values) else np.nan)
    half_width = compute_t_quantile(len(values), comparison_count) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(*(float(values.mean() + sign * half_width) for sign in (0, -1, 1)))


def estimate_geometric_mean(log_values: np.ndarray, comparison_count: int = 1) -> Estimate:
    """Return exp(mean(`log_values`)) with its 95% t interval, as (value, low, high).

    The interval is Bonferroni-corrected for `comparison_count` simultaneous comparisons.
    """
    with np.errstate(over="ignore"):
        return Estimate(*np.exp(estimate_mean(log_values, comparison_count)).tolist())


def estimate_median(values: np.ndarray) -> Estimate:
    """Return the median of `values` with a distribution-free 95% interval, as (value, low, high).

    The bounds are order statistics. Under `MIN_ORDER_STATISTIC_COUNT` values, they are instead the t interval
    of the geometric mean, or of the arithmetic mean if a value is not positive.
    """
    values = np.sort(values)
    count = len(values)
    if count >= MIN_ORDER_STATISTIC_COUNT:
        tail_count = int((bdtr(np.arange(count), count, 0.5) <= SIGNIFICANCE_LEVEL / 2).sum()) - 1
        return Estimate(float(np.median(values)), float(values[tail_count]), float(values[-1 - tail_count]))
    return estimate_location(values)._replace(value=float(np.median(values)) if count else np.nan)


def estimate_location(values: np.ndarray) -> Estimate:
    """Return the geometric mean of `values` with its 95% t interval, as (value, low, high).

    If a value is not positive, the arithmetic mean is used instead.
    """
    return estimate_geometric_mean(np.log(values)) if (values > 0).all() else estimate_mean(values)


def _average_by_seed(runs: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Return a series, indexed by seed, of the mean of `values`, which has one entry per row of `runs`.

    The mean is NaN if a run of that seed has no value.
    """
    return values.groupby(runs["seed"]).mean(skipna=False)


def _compute_distance_pseudovalues(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Return a first-order jackknife pseudo-value of log(mean distance) for each row of the table `runs`.

    `metric` names a column of L2 distances between learned controls, whose mean is over the seeds of one
    configuration. A distance between seeds depends on two of them, so leaving out one of n seeds moves the
    mean 2 (n - 1) / (n - 2) times as far as it would if the seeds' values were independent.
    """
    if metric == "distance_ratio":
        numerator = _compute_distance_pseudovalues(runs, "distance_pairings")
        return numerator - _compute_distance_pseudovalues(runs, "distance_seeds")
    by_pairing = runs.groupby([label for label in RUN_LABELS if label != "seed"], dropna=False)[metric]
    mean = by_pairing.transform("mean")
    seed_count = by_pairing.transform("count")
    inflation = 2 * (seed_count - 1) / (seed_count - 2).clip(lower=1) if metric == "distance_seeds" else 1
    return np.log(mean.where(mean > 0)) + inflation * (runs[metric] / mean - 1)


def compute_seed_log_means(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Return a series, indexed by seed, of the mean logarithm of the positive column `metric` of `runs`.

    Distances between runs enter by jackknife pseudo-values, so that the entries are nearly independent.
    """
    if metric in DISTANCE_METRICS:
        return _average_by_seed(runs, _compute_distance_pseudovalues(runs, metric))
    return _average_by_seed(runs, np.log(runs[metric]))


def _estimate_signed_ratio(values: pd.Series, baseline_values: pd.Series, comparison_count: int) -> Estimate:
    """Return 1 + mean(values - baseline_values) / mean(|baseline_values|) as (value, low, high).

    Both series are indexed by seed. The result is above 1 exactly if `values` are higher, whatever their
    sign, and for positive ones it is the ratio of the means. The 95% interval is by the delta method,
    Bonferroni-corrected for `comparison_count` comparisons.
    """
    differences = (values - baseline_values).dropna()
    magnitudes = baseline_values[differences.index].abs()
    if not magnitudes.sum():
        return Estimate(np.nan)
    relative_change = differences.mean() / magnitudes.mean()
    linearized = 1 + relative_change + (differences - relative_change * magnitudes) / magnitudes.mean()
    return estimate_mean(linearized.to_numpy(), comparison_count)


def estimate_paired_ratio(
    runs: pd.DataFrame, baseline_runs: pd.DataFrame | None, metric: str, comparison_count: int = 1
) -> Estimate:
    """Return the ratio of the column `metric` in `runs` to that in `baseline_runs`, as (value, low, high).

    It is the geometric mean of the per-seed ratios, or 1 plus the relative change of the mean if a value is
    not positive. If `baseline_runs` is None, the denominator is 1. The 95% interval is Bonferroni-corrected
    for `comparison_count` comparisons.
    """
    groups = (group for group in (runs, baseline_runs) if group is not None)
    if metric not in DISTANCE_METRICS and any((group[metric] <= 0).any() for group in groups):
        values = _average_by_seed(runs, runs[metric])
        if baseline_runs is None:
            baseline_values = pd.Series(1.0, values.index)
        else:
            baseline_values = _average_by_seed(baseline_runs, baseline_runs[metric])
        return _estimate_signed_ratio(values, baseline_values, comparison_count)
    log_ratios = compute_seed_log_means(runs, metric)
    if baseline_runs is not None:
        baseline_logs = compute_seed_log_means(baseline_runs, metric)
        if (np.isinf(log_ratios) & np.isinf(baseline_logs)).any():
            # Two untrusted error estimates have no ratio, and their seed must not be dropped.
            return Estimate(np.nan)
        log_ratios = log_ratios - baseline_logs
    return estimate_geometric_mean(log_ratios.dropna().to_numpy(), comparison_count)


def count_paired_seeds(runs: pd.DataFrame, baseline_runs: pd.DataFrame | None, metric: str) -> int:
    """Return the number of seeds that have `metric` in all their `runs` and `baseline_runs`."""
    means = (_average_by_seed(group, group[metric]) for group in (runs, baseline_runs) if group is not None)
    return len(pd.concat(means, axis=1).dropna())


def count_lower_seeds(runs: pd.DataFrame, baseline_runs: pd.DataFrame, metric: str) -> int:
    """Return the number of seeds whose mean of `metric` is lower in `runs` than in `baseline_runs`."""
    means = _average_by_seed(runs, runs[metric])
    baseline_means = _average_by_seed(baseline_runs, baseline_runs[metric])
    return int((means - baseline_means < 0).sum())


def compute_variance_fractions(
    values: np.ndarray, factors: tuple[str, str] = ("state", "control")
) -> dict[str, float]:
    """Return the two-way analysis of variance of `values`, [first factor, second factor, seed].

    The fractions of the sum of squares have the keys `factors`, `interaction` and `seed`, and add up to 1.
    """
    centred = values - values.mean()
    first_effects = centred.mean((1, 2), keepdims=True)
    second_effects = centred.mean((0, 2), keepdims=True)
    cell_means = centred.mean(2, keepdims=True)
    effects = {
        factors[0]: first_effects,
        factors[1]: second_effects,
        "interaction": cell_means - first_effects - second_effects,
        "seed": centred - cell_means,
    }
    total = (centred**2).mean()
    return {name: float((effect**2).mean() / total) if total else np.nan for name, effect in effects.items()}


def decompose_metric_variance(values: np.ndarray, factors: tuple[str, str]) -> dict[str, float]:
    """Return the fractions of the variance of `values` [first factor, second factor, seed], by source.

    The keys are the two names in `factors`, `interaction` and `seed`. Seeds with a non-finite value are
    dropped, and the result is empty if under two remain. Positive values enter by their logarithms.
    """
    values = values[..., np.isfinite(values).all((0, 1))]
    if values.shape[-1] < 2:
        return {}
    return compute_variance_fractions(np.log(values) if (values > 0).all() else values, factors)


def compute_mean_distances(controls: np.ndarray, volume: float) -> np.ndarray:
    """Return each run's mean L2 distance to the other runs, or NaN if there is only one.

    `controls` is [run, point, control], at uniform points of a domain with the measure `volume`.
    """
    run_count = len(controls)
    if run_count < 2:
        return np.full(run_count, np.nan)
    distances = squareform(pdist(controls.reshape(run_count, -1))) * np.sqrt(volume / controls.shape[1])
    return distances.sum(1) / (run_count - 1)
