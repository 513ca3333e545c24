"""The Levenberg-Marquardt rule: increase the damping of a Newton step until it decreases the objective."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

MIN_DAMPING = 1e-18
"""Keeps the damping positive, so that multiplying it can increase it again."""

MAX_DAMPING = 1e14
"""At this damping a step is negligible, and the search ends."""

MIN_RELATIVE_DECREASE = 1e-15
"""A predicted decrease under this fraction of the objective is rounding error."""

Step = TypeVar("Step")


def find_damped_step(
    value: float,
    propose_step: Callable[[float], tuple[Step, float]],
    evaluate_step: Callable[[Step], float],
    damping: float,
) -> tuple[Step, float] | None:
    """Return a step that lowers the objective from `value`, and the next damping (Nielsen, 1999).

    The search starts at `damping`, and returns None if there is no such step. `propose_step` maps a damping
    to a step and its predicted decrease, and raises LinAlgError if the damping is too weak.
    `evaluate_step` returns the objective after a step.
    """
    growth_factor = 2.0
    while damping < MAX_DAMPING:
        try:
            step, predicted_decrease = propose_step(damping)
        except np.linalg.LinAlgError:
            damping *= 5
            continue
        if predicted_decrease <= MIN_RELATIVE_DECREASE * abs(value):
            return None
        improvement_ratio = (value - evaluate_step(step)) / predicted_decrease
        if improvement_ratio > 0:
            damping_factor = max(0.2, 1 - (2 * min(improvement_ratio, 1) - 1) ** 3)
            return step, max(MIN_DAMPING, damping * damping_factor)
        damping = damping * growth_factor
        growth_factor = 2 * growth_factor
    return None
