"""The interface of a registered metric. Planning imports every such metric, so none may load torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pinn_priors.problems.model import Problem, Solution


@dataclass(frozen=True)
class ScoredRun:
    """A finished run at the weighted points where it is scored. They lie in the geometry of `problem`.

    With parameters, the points of all scored designs are concatenated, and `points` has the parameters too.
    """

    problem: Problem
    solution: Solution
    """Evaluates the run's fields at other points."""
    points: Mapping[str, np.ndarray]
    """Coordinate -> [point]."""
    weights: np.ndarray
    """[point]: the quadrature weights, up to a common factor."""
    values: Mapping[str, np.ndarray]
    """Field -> [point]."""
    reference: Mapping[str, np.ndarray] | None
    """Field -> [point]. None without a reference, and for the control of an ODE."""
    curves: Mapping[str, np.ndarray]
    """The arrays that are stored for the figures. Those that need a tensor grid are absent without one."""


@dataclass(frozen=True)
class Metric:
    """A column of the table of runs, which `reports/metrics.json`, claims and tuning can use too."""

    name: str
    title: str
    compute: Callable[[ScoredRun], float | None]
    """Returns None for a run to which the metric does not apply."""
