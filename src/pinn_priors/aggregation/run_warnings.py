"""Warnings about runs that did not fail but are inaccurate or undertrained. Verdicts report their counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pinn_priors.aggregation.claim_tests import FAILURE_ERROR_THRESHOLD
from pinn_priors.metrics.schema import ERROR_METRIC, ESTIMATE_METRIC, UNTRUSTED_COLUMN
from pinn_priors.training.settings import OUT_OF_STEPS

ABOVE_MINIMUM = "above the minimum"
"""The value of the column `unfinished` if the loss is far above the loss minimiser's."""

STILL_FALLING = "still falling"
"""The value of the column `unfinished` if the loss was decreasing when the steps ran out."""

MAX_FINISHED_LOSS_RATIO = 1.5
"""A run whose loss exceeds this multiple of the loss minimiser's is unfinished."""

MAX_FINISHED_LOSS_DECREASE = 1.25
"""A run whose loss fell by more than this factor in the last quarter of the steps is unfinished."""

EARLIER_WINDOW = (0.65, 0.75)
"""The fractions of the steps over which the earlier loss is a median, so that no spike decides."""

FINAL_WINDOW = (0.9, 1.0)
"""The fractions of the steps over which the final loss is a median."""


def _compute_median_loss(history: np.ndarray, window: tuple[float, float]) -> float:
    """Return the median total loss over `window`, a pair (start, end) of fractions of the training steps.

    Each row of `history` holds a step, followed by the terms of the loss.
    """
    steps = history[:, 0]
    losses = history[:, 1:].sum(1)
    window_steps = np.linspace(*window, len(losses)) * steps[-1]
    return np.median(np.interp(window_steps, steps, losses))


def _is_loss_decreasing(history: np.ndarray) -> bool:
    """Return True if the loss fell by over `MAX_FINISHED_LOSS_DECREASE` times in training's last quarter.

    Each row of `history` holds a step, followed by the terms of the loss.
    """
    earlier_loss = _compute_median_loss(history, EARLIER_WINDOW)
    final_loss = _compute_median_loss(history, FINAL_WINDOW)
    return bool(earlier_loss - final_loss > (MAX_FINISHED_LOSS_DECREASE - 1) * abs(final_loss))


def find_unfinished_reason(run: Mapping[str, Any], history: np.ndarray) -> str | None:
    """Return why `run`, a mapping of one run's results, is undertrained, or None if nothing indicates it.

    The reason is "above the minimum" if its loss is far above the classically computed minimum, or "still
    falling". Each row of `history` holds a step, followed by the terms of the loss.
    """
    if run["status"] != "finished" or not len(history):
        return None
    if run.get("minimiser_applies") and run.get("loss_ratio") is not None:
        return ABOVE_MINIMUM if run["loss_ratio"] > MAX_FINISHED_LOSS_RATIO else None
    return STILL_FALLING if run["stop"].endswith(OUT_OF_STEPS) and _is_loss_decreasing(history) else None


def count_run_warnings(runs: pd.DataFrame) -> dict[str, int]:
    """Return the number of rows of `runs` by warning: `inaccurate`, `unfinished`, `off_optimum`, `untrusted`.

    These mean a large relative error, undertraining, a cost far from the optimal one, and an error estimate
    that is not trusted. The last is omitted without estimates. The metrics of failed runs must be NaN.
    """
    masks = {
        "inaccurate": (runs["headline"] == ERROR_METRIC) & (runs[ERROR_METRIC] > FAILURE_ERROR_THRESHOLD),
        "unfinished": runs["unfinished"].notna(),
        "off_optimum": runs["cost_error"] > FAILURE_ERROR_THRESHOLD,
    }
    if runs[ESTIMATE_METRIC].notna().any():
        masks[UNTRUSTED_COLUMN] = runs[UNTRUSTED_COLUMN].notna()
    return {kind: int(mask.sum()) for kind, mask in masks.items()}
