"""The columns of the table of runs, and the keys made from them."""

from collections.abc import Mapping
from typing import Any

from pinn_priors.metrics.registry import REGISTERED_METRICS

RUN_LABELS = ("experiment", "arm", "problem", "state", "control", "value", "seed")
"""The columns that identify a run. `value` is that of the swept constant or setting."""

BASE_ARM = "base"
"""The arm that the others are compared with, and that of an experiment without arms."""

METRICS = {
    "loss": "Loss",
    "residual": "Mean squared residual",
    "fresh_residual": "Residual on fresh points",
    "energy": "Energy",
    "smoothness": "Smoothness",
    "centroid_fft": "FFT centroid",
    "centroid_2000": "FFT centroid on 2,000 samples",
    "centroid_3000": "FFT centroid on 3,000 samples",
    "rms_frequency": "RMS frequency",
    "state_frequency": "RMS frequency of the states",
    "terminal_error": "Terminal error",
    "terminal_miss": "Integrated miss",
    "relative_miss": "Miss / starting distance",
    "cost": "Integrated cost",
    "cost_error": "Relative error of the cost",
    "energy_ratio": "Energy / optimum",
    "minimiser_energy_ratio": "Energy / minimiser's",
    "loss_ratio": "Loss / minimiser's",
    "distance_pairings": "Distance to the other pairings",
    "distance_seeds": "Distance to the other seeds",
    "distance_ratio": "Distance across pairings / across seeds",
    "relative_l2": "Relative L2 error",
    "estimated_error": "Estimated error",
    "reference_error": "The reference's own error",
    "unknowns_error": "Relative error of the unknowns",
    "initial_l2": "Error at the start",
    "worst_l2": "Worst error",
    "best_l2": "Best error",
    "mass_drift": "Mass drift",
    **{metric.name: metric.title for metric in REGISTERED_METRICS},
    "kernel_top": "Largest eigenvalue",
    "kernel_rank": "Fast directions",
    "kernel_rank_trained": "Fast directions, trained",
    "kernel_frequency": "Their frequency",
    "kernel_slow_share": "Residual in slow directions",
    "kernel_drift": "Drift of the kernel",
    "kernel_rotation": "Rotation of the kernel",
    "forecast_energy": "Forecast energy",
    "forecast_l2": "Forecast error",
    "forecast_loss": "Forecast loss",
    "forecast_factor": "Forecast's error factor",
}
"""The title of each built-in metric, by its column."""

OPTIONAL_METRICS = tuple(name for name in METRICS if name.startswith(("kernel_", "forecast_")))
"""Only the runs of an experiment with `kernel` or `forecast` have these."""

ADDITIONAL_REPORTED_METRICS = (
    "cost",
    "centroid_2000",
    "centroid_3000",
    "best_l2",
    *(metric.name for metric in REGISTERED_METRICS),
    *OPTIONAL_METRICS,
)
"""`reports/metrics.json` also holds these, for an article to quote."""

DISTANCE_METRICS = ("distance_pairings", "distance_seeds", "distance_ratio")
"""The metrics that compare a run's control with those of other runs."""

SEED_COUPLED_METRICS = DISTANCE_METRICS[1:]
"""A run's value depends on the other seeds' runs, so these are not independent samples."""

REPORTED_CONTROL_METRICS = (
    "energy",
    "smoothness",
    "centroid_fft",
    "rms_frequency",
    "residual",
    "terminal_error",
    "terminal_miss",
    "loss_ratio",
    "minimiser_energy_ratio",
    "energy_ratio",
    "cost_error",
)
"""The metrics of a control problem that the report quotes, and that `reports/metrics.json` holds."""

REPORTED_ERROR_METRICS = (
    "relative_l2",
    "estimated_error",
    "unknowns_error",
    "initial_l2",
    "worst_l2",
    "mass_drift",
    "fresh_residual",
    "loss",
)
"""The reported metrics of a problem without controls."""

REPORTED_EFFECT_METRICS = REPORTED_CONTROL_METRICS[:4]
"""The metrics whose ratios between networks are reported."""

ENERGY_METRIC = "energy"
"""The primary metric of a run with controls. The column `headline` names a run's primary metric."""

ERROR_METRIC = "relative_l2"
"""The primary metric of a run that has a reference and no controls."""

ESTIMATE_METRIC = "estimated_error"
"""The error as estimated without a reference. In the table of runs it is infinite unless it is trusted."""

UNTRUSTED_COLUMN = "untrusted"
"""Says why a run's error estimate is not trusted."""

ESTIMATE_IMPORT_PATH = "pinn_priors.metrics.estimated_error:estimate_run_error"
"""Computes both. It is loaded by name, so that only the hashes of the steps that use it cover its code."""

RESIDUAL_METRIC = "fresh_residual"
"""The primary metric of a run with neither controls nor a reference."""

CLASSICAL_METHOD = "elements"
"""The method whose runs have no network."""

REFERENCE_LIMIT_FACTOR = 10
"""An error under this multiple of the reference's error is limited by the reference."""

COUNT_COLUMNS = ("steps", "nodes", "rollbacks", "state_weights", "control_weights", "windows", "operations")
"""The columns of nullable integers."""

INTERNAL_COLUMNS = [
    "pairing",
    "case",
    "baseline",
    "minimiser",
    "measure",
    "headline",
    "maker",
    "match",
    "own",
    "kernel",
    "forecast",
]
"""The columns that the published table omits."""

TEXT_COLUMNS = [
    "experiment",
    "arm",
    "problem",
    "kind",
    "state",
    "control",
    "swept",
    "run_id",
    "status",
    "stop",
    "method",
    "reference",
    "unfinished",
    UNTRUSTED_COLUMN,
]
"""The published columns of strings."""

RESERVED_COLUMNS = {
    *RUN_LABELS,
    *METRICS,
    *COUNT_COLUMNS,
    *INTERNAL_COLUMNS,
    *TEXT_COLUMNS,
    "shortcut_drift",
    "compute",
    "variant",
    "series",
    "panel",
    "title",
}
"""The columns of the table of runs, and those that reports add to it."""


def format_effect_subject(role: str, network: str, baseline: str) -> str:
    """Return `<role>=<network>_over_<baseline>`, the part of a metric's key that names a ratio.

    `network` and `baseline` name the compared architectures, and `role` is `state` or `control`.
    """
    return f"{role}={network}_over_{baseline}"


def build_metric_key(run: Mapping[str, Any], *suffixes: str) -> str:
    """Return a dotted key of `reports/metrics.json` for `run`, a row of the table of runs.

    Its segments are the columns `experiment`, `arm`, `problem` and `case`, then `suffixes`. The default arm
    (experiment variant) `base` and empty segments are omitted.
    """
    arm = "" if run["arm"] == BASE_ARM else run["arm"]
    return ".".join(filter(None, (run["experiment"], arm, run["problem"], run["case"], *suffixes)))


def format_run_labels(run: Mapping[str, Any], *labels: str) -> str:
    """Return the values of the columns `labels` in `run`, a row of the table of runs, joined by spaces.

    Empty values and the default arm (experiment variant) `base` are omitted.
    """
    return " ".join(run[label] for label in labels if run[label] and (label, run[label]) != ("arm", BASE_ARM))


def get_metric_title(metric: str) -> str:
    """Return the title of `metric`. That of a study's custom metric is its name."""
    return METRICS.get(metric, metric)
