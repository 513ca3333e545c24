"""Decide claims from the table of runs, by rules that were fixed before any run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from pinn_priors.aggregation.statistics import (
    MIN_SEED_COUNT,
    Estimate,
    compute_t_quantile,
    count_paired_seeds,
    estimate_location,
    estimate_paired_ratio,
)
from pinn_priors.metrics.schema import RUN_LABELS, SEED_COUPLED_METRICS

EQUIVALENCE_MARGIN = 1.1
"""A ratio between this factor and its reciprocal counts as no difference."""

ACCURATE_ERROR_THRESHOLD = 0.01
"""The relative error under which the report calls a solution accurate."""

FAILURE_ERROR_THRESHOLD = 0.1
"""The relative error over which the report calls a solution a failure."""

STATISTICAL_POWER = 0.8
"""The probability with which the required number of seeds gives a verdict."""

MAX_REQUIRED_SEEDS = 1000
"""Any larger number of required seeds is reported as this one."""

SUPPORTED = "supported"
"""The verdict if the confidence interval agrees with the claim."""

REFUTED = "not supported"
"""The verdict if the confidence interval contradicts the claim."""

INCONCLUSIVE = "inconclusive"
"""The verdict if the runs neither support nor contradict the claim."""

UNTESTED = "not tested"
"""The verdict if the study lacks the claim's runs or metric."""

SINGLE_RUN_SUPPORTED = "reproduced in one run"
"""The verdict if a threshold holds in too few seeds for an interval."""

SINGLE_RUN_REFUTED = "not reproduced in one run"
"""The verdict if a threshold fails in too few seeds for an interval."""

_CONFIGURATION_LABELS = RUN_LABELS[:-1]
"""The labels other than `seed`, which the repetitions of one configuration share."""


@dataclass(frozen=True)
class CheckOutcome:
    """The result of one check of a claim."""

    verdict: str
    estimate: Estimate
    """A comparison's ratio. For a threshold, the worst value among the cases that have the verdict."""
    runs: pd.DataFrame
    pooled: str = ""
    """What a comparison averages over besides seeds, such as `3 arms, 2 problems`."""
    seeds_needed: int | None = None
    """The number of seeds that would probably decide an inconclusive comparison."""


class _CaseOutcome(NamedTuple):
    verdict: str
    estimate: Estimate


def classify_ratio(ratio: Estimate) -> str:
    """Return "higher", "lower", "similar" or "unclear" for `ratio`, an estimate (value, low, high).

    The first three mean that its confidence interval lies wholly above, below or within the band from 1 /
    `EQUIVALENCE_MARGIN` to `EQUIVALENCE_MARGIN`.
    """
    for direction in ("higher", "lower", "similar"):
        if decide_ratio(ratio, direction) == SUPPORTED:
            return direction
    return "unclear"


def decide_ratio(ratio: Estimate, expect: str) -> str:
    """Return "supported", "not supported" or "inconclusive" for the hypothesis `expect` about `ratio`.

    `expect` is `higher`, `lower`, `different` or `similar`. The confidence interval of `ratio` is compared
    with the band from 1 / `EQUIVALENCE_MARGIN` to `EQUIVALENCE_MARGIN`, which counts as no difference.
    """
    is_higher = ratio.low > EQUIVALENCE_MARGIN
    is_lower = ratio.high < 1 / EQUIVALENCE_MARGIN
    excludes_higher = ratio.high < EQUIVALENCE_MARGIN
    excludes_lower = ratio.low > 1 / EQUIVALENCE_MARGIN
    is_different = is_higher or is_lower
    is_similar = excludes_higher and excludes_lower
    is_supported, is_refuted = {
        "higher": (is_higher, excludes_higher),
        "lower": (is_lower, excludes_lower),
        "different": (is_different, is_similar),
        "similar": (is_similar, is_different),
    }[expect]
    if is_supported:
        return SUPPORTED
    return REFUTED if is_refuted else INCONCLUSIVE


def estimate_required_seeds(
    ratio: Estimate, seed_count: int, comparison_count: int = 1, expect: str = "different"
) -> int | None:
    """Return the number of seeds that would decide the hypothesis `expect` with `STATISTICAL_POWER`.

    `expect` says that a ratio is `higher`, `lower`, `different` or `similar`, relative to 1. The effect size
    and the deviation are taken from `ratio` (value, low, high), which was estimated from `seed_count` seeds
    as one of `comparison_count` comparisons. The result is None unless its interval is positive and finite.
    """
    if not 0 < ratio.low < ratio.high < np.inf:
        return None
    half_width = np.log(ratio.high / ratio.low) / 2
    deviation = half_width / compute_t_quantile(seed_count, comparison_count) * np.sqrt(seed_count)
    log_ratio = np.log(ratio.value)
    effect = {"higher": 1, "lower": -1}.get(expect, np.sign(log_ratio)) * log_ratio
    log_margin = np.log(EQUIVALENCE_MARGIN)
    margin_distances = [abs(effect - log_margin)]
    if expect in ("similar", "different") and effect < log_margin:
        # To lie within the margin, the interval has to exclude both of its ends.
        margin_distances.append(effect + log_margin)
    counts = np.arange(seed_count + 1, MAX_REQUIRED_SEEDS)
    critical_values = compute_t_quantile(counts, comparison_count)
    undecided_probabilities = sum(
        stdtr(counts - 1, critical_values - distance * np.sqrt(counts) / deviation)
        for distance in margin_distances
    )
    sufficient_counts = counts[undecided_probabilities <= 1 - STATISTICAL_POWER]
    return int(min(sufficient_counts, default=max(MAX_REQUIRED_SEEDS, seed_count + 1)))


def _describe_pooling(*groups: pd.DataFrame | None) -> str:
    """Return a phrase such as "3 arms, 2 problems" for what a comparison averages over besides seeds.

    It counts the distinct values of each label column that varies within one of `groups`, which are tables of
    runs or None.
    """
    plurals = {"state": "state networks", "control": "control networks", "value": "swept values"}
    counts = {
        label: max(group[label].nunique() for group in groups if group is not None)
        for label in _CONFIGURATION_LABELS
    }
    return ", ".join(
        f"{count} {plurals.get(label, f'{label}s')}" for label, count in counts.items() if count > 1
    )


def combine_verdicts(verdicts: Sequence[str]) -> str:
    """Return the least favourable of `verdicts`: refuted, then inconclusive, then supported.

    A mix of supported and untested verdicts is inconclusive.
    """
    if UNTESTED in verdicts and set(verdicts) <= {UNTESTED, SUPPORTED, SINGLE_RUN_SUPPORTED}:
        return UNTESTED if set(verdicts) == {UNTESTED} else INCONCLUSIVE
    precedence = (REFUTED, SINGLE_RUN_REFUTED, INCONCLUSIVE, SINGLE_RUN_SUPPORTED, SUPPORTED)
    return next(verdict for verdict in precedence if verdict in verdicts)


def filter_runs_by_labels(runs: pd.DataFrame, selection: Mapping[str, Any]) -> pd.DataFrame:
    """Return the rows of `runs` that match `selection`, a value or a list of values by column name."""
    for label, values in selection.items():
        runs = runs[runs[label].isin(values if isinstance(values, list) else [values])]
    return runs


def _is_unmeasured(runs: pd.DataFrame, metric: str) -> bool:
    """Return True if `metric` does not apply to `runs`: all of them finished, and none has a value."""
    if metric not in runs:
        # It is a quantity of a problem that no experiment solves.
        return True
    return bool((runs[metric].isna() & (runs["status"] == "finished")).all())


def _is_majority(complete_count: int, seed_count: int) -> bool:
    """Return True if `complete_count`, the seeds with a value, is over half of `seed_count`.

    An estimate from a minority of the seeds has survivorship bias.
    """
    return 2 * complete_count > seed_count


def _decide_threshold(values: np.ndarray, estimate: Estimate, limit: float, expect: str) -> str:
    """Return the verdict text on the claim that a metric is `expect` ("below" or "above") `limit`.

    `values` [seed] has NaN for a failed run, and `estimate` is the mean and confidence interval of the
    others. The interval decides, or with too few seeds the values themselves. A failed run counts against
    `below`, since it did not reach `limit`, and is no evidence for `above`.
    """
    measured = values[~np.isnan(values)]
    has_failures = len(measured) < len(values)
    is_single_run = len(values) < MIN_SEED_COUNT
    if is_single_run:
        is_below = bool((measured < limit).all())
        is_above = bool((measured >= limit).all())
    else:
        is_below = estimate.high < limit
        is_above = estimate.low > limit
    supported = SINGLE_RUN_SUPPORTED if is_single_run else SUPPORTED
    refuted = SINGLE_RUN_REFUTED if is_single_run else REFUTED
    if not has_failures:
        if not (is_below or is_above):
            return INCONCLUSIVE
        return supported if is_below == (expect == "below") else refuted
    if expect == "below":
        return refuted if (measured >= limit).all() else INCONCLUSIVE
    return supported if is_above and _is_majority(len(measured), len(values)) else INCONCLUSIVE


def _evaluate_threshold_case(case: pd.DataFrame, check: Mapping[str, Any]) -> _CaseOutcome:
    """Return the pair (verdict, mean with interval) of a threshold test on one configuration's runs.

    `case` has a row per seed. `check` gives the `metric`, the `threshold`, and in `expect` the claimed side.
    """
    metric = check["metric"]
    if _is_unmeasured(case, metric):
        return _CaseOutcome(UNTESTED, Estimate(np.nan))
    # An untrusted error estimate is infinite, and counts like a failed run.
    values = case[metric].replace(np.inf, np.nan).to_numpy(float)
    if metric in SEED_COUPLED_METRICS:
        estimate = estimate_paired_ratio(case, None, metric)
    else:
        estimate = estimate_location(values[np.isfinite(values)])
    return _CaseOutcome(_decide_threshold(values, estimate, check["threshold"], check["expect"]), estimate)


def _evaluate_threshold(runs: pd.DataFrame, check: Mapping[str, Any]) -> _CaseOutcome:
    """Return the pair (verdict, estimate) of a threshold test on every configuration in the table `runs`.

    `check` gives the `metric`, the `threshold`, and in `expect` the claimed side. The verdict is the least
    favourable one, and the estimate is the worst among the configurations that have that verdict.
    """
    cases = runs.groupby(list(_CONFIGURATION_LABELS), dropna=False)
    outcomes = [_evaluate_threshold_case(case, check) for _, case in cases]
    verdict = combine_verdicts([outcome.verdict for outcome in outcomes])
    select_worst = max if check["expect"] == "below" else min
    worst_estimate = select_worst(
        (outcome.estimate for outcome in outcomes if outcome.verdict == verdict),
        default=Estimate(np.nan),
        key=lambda estimate: np.nan_to_num(estimate.value, nan=np.inf),
    )
    return _CaseOutcome(verdict, worst_estimate)


def _count_shared_seeds(runs: pd.DataFrame, baseline_runs: pd.DataFrame | None) -> int:
    """Return the number of seeds, failed or not, in both tables; or in `runs` if `baseline_runs` is None."""
    return len(set(runs["seed"]) & set((runs if baseline_runs is None else baseline_runs)["seed"]))


def _names_absent_experiment(runs: pd.DataFrame, check: Mapping[str, Any]) -> bool:
    """Return True if the row filter `where` or `than` of `check` names an experiment absent from `runs`."""
    experiments = [selection.get("experiment", []) for selection in (check["where"], check["than"] or {})]
    return bool(set(np.hstack(experiments)) - set(runs["experiment"]))


def evaluate_check(runs: pd.DataFrame, check: Mapping[str, Any]) -> CheckOutcome:
    """Test one hypothesis `check` on the table `runs`, and return its verdict, estimate and source runs.

    `check` has the keys of a claim's check in params.yaml: the column `metric`, in the rows that the filter
    `where` selects, should relate as `expect` says to `threshold`, or to the rows that `than` selects.
    """
    metric = check["metric"]
    selected_runs = filter_runs_by_labels(runs, check["where"])
    baseline_runs = filter_runs_by_labels(runs, check["where"] | check["than"]) if check["than"] else None
    source_runs = pd.concat([selected_runs, baseline_runs])
    lacks_baseline = baseline_runs is not None and baseline_runs.empty
    if _is_unmeasured(selected_runs, metric) or _names_absent_experiment(runs, check) or lacks_baseline:
        return CheckOutcome(UNTESTED, Estimate(np.nan), source_runs)
    if check["threshold"] is not None:
        verdict, estimate = _evaluate_threshold(selected_runs, check)
        return CheckOutcome(verdict, estimate, source_runs)
    ratio = estimate_paired_ratio(selected_runs, baseline_runs, metric)
    verdict = decide_ratio(ratio, check["expect"])
    seed_count = count_paired_seeds(selected_runs, baseline_runs, metric)
    required_seeds = None
    if verdict == INCONCLUSIVE:
        required_seeds = estimate_required_seeds(ratio, seed_count, expect=check["expect"])
    elif verdict == SUPPORTED and not _is_majority(
        seed_count, _count_shared_seeds(selected_runs, baseline_runs)
    ):
        verdict = INCONCLUSIVE
    pooling = _describe_pooling(selected_runs, baseline_runs)
    return CheckOutcome(verdict, ratio, source_runs, pooling, required_seeds)
