"""Select the few results in `reports/metrics.json` that summarize a study."""

import math
from collections.abc import Mapping
from typing import Any

from pinn_priors.metrics.schema import ENERGY_METRIC, ERROR_METRIC, ESTIMATE_METRIC, RESIDUAL_METRIC

FORMAT = 1
"""The version of the format of `reports/dvc_metrics.json`."""

MIN_READABLE_VALUE = 0.01
"""DVC prints five decimals, which leave too few digits of anything smaller."""

WARNING_COUNT_KEYS = ("study.inaccurate", "study.unfinished", "study.untrusted")
"""The counts of runs with a warning. The results of earlier releases lack these keys."""

MetricValues = Mapping[str, Any]
"""The content of `reports/metrics.json`."""


def is_verdict(key: str) -> bool:
    """Return True if `key` names a categorical result: a verdict, a direction or a tuning winner."""
    return key.endswith((".verdict", ".direction", ".tuned.winner"))


def select_primary_keys(values: MetricValues) -> list[str]:
    """Return the keys of the main results in `values`, the content of `reports/metrics.json`.

    These are the medians, ratios and directions of control energy, error and estimated error (and, without
    an error, of the residual), the claims' verdicts, and the settings that tuning selected.
    """
    primary_metrics = (ENERGY_METRIC, ERROR_METRIC, ESTIMATE_METRIC, RESIDUAL_METRIC)
    keys = []
    for key in values:
        subject, metric, statistic = ["", "", *key.rsplit(".", 2)][-3:]
        if statistic in ("median", "ratio", "direction") and metric in primary_metrics:
            if metric != RESIDUAL_METRIC or f"{subject}.{ERROR_METRIC}.{statistic}" not in values:
                keys.append(key)
        elif (statistic == "verdict" and key.count(".") == 2) or key.endswith(".tuned.winner"):
            keys.append(key)
    return keys


def build_dvc_metrics(values: MetricValues) -> dict[str, Any]:
    """Return a flat dictionary of a study's main results and run counts, for `dvc metrics` to show.

    `values` is the content of `reports/metrics.json`. Errors and losses, which DVC would round to zero, are
    given as logarithms, under keys that end in `.log10`.
    """
    metrics = {"format": FORMAT} | {key: values[key] for key in ("study.runs", "study.failed")}
    metrics |= {key: values[key] for key in WARNING_COUNT_KEYS if key in values}
    loss_keys = [key for key in values if key.endswith(".loss.median")]
    for key in (*select_primary_keys(values), *loss_keys):
        value = values[key]
        is_energy = key.endswith(f".{ENERGY_METRIC}.median")
        is_positive_median = key.endswith(".median") and isinstance(value, float) and value > 0
        if is_positive_median and (not is_energy or value < MIN_READABLE_VALUE):
            metrics[f"{key}.log10"] = round(math.log10(value), 3)
        if is_energy or not is_positive_median:
            metrics[key] = float(f"{value:.4g}") if isinstance(value, float) else value
    return metrics
