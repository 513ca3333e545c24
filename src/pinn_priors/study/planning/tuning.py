"""Grid search: the candidates, the seeds on which they are evaluated, and the selection among them."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Self

from pinn_priors.errors import InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.metrics.quantity_columns import list_quantity_metrics
from pinn_priors.metrics.schema import (
    DISTANCE_METRICS,
    ERROR_METRIC,
    ESTIMATE_METRIC,
    METRICS,
    OPTIONAL_METRICS,
)
from pinn_priors.problems.model import Problem
from pinn_priors.study.config.cases import Case, Pairing
from pinn_priors.study.config.error_estimate import lacks_reference_solver
from pinn_priors.study.config.experiments import MAX_SWEEP, Tune, is_number
from pinn_priors.training.settings import Settings

FIRST_TUNING_SEED = 1_000_000
"""Larger than any seed count of an experiment, so that tuning and evaluation use different seeds."""


@dataclass(frozen=True, eq=False)
class Tuning:
    """The grid search of one pairing in one case, which minimizes the median of `metric` over `seeds`."""

    grid: Mapping[str, list[Any]]
    """The values to try, by dotted key."""
    combinations: list[dict[str, Any]]
    """The Cartesian product of `grid`."""
    candidates: list[Settings]
    """The settings for each of `combinations`."""
    seeds: range
    metric: str

    @classmethod
    def from_case(cls, case: Case, pairing: Pairing, plugin_metrics: Iterable[str]) -> Self | None:
        """Return the grid search for one configuration of an experiment, or None if there is nothing to tune.

        `case` has the experiment and its problem, and `pairing` names the state and control networks. The
        grid's keys of other networks are ignored. `plugin_metrics` names the user's own metrics, which
        `tune.metric` may select too.
        """
        if case.experiment.tune is None:
            return None
        with prefix_error_path("tune"):
            tune = Tune.read(case.experiment.tune)
            _check_tune_block(tune, case, plugin_metrics)
        prefixes = ("recipes.", *(f"networks.{name}." for name in pairing))
        grid = {key: values for key, values in tune.grid.items() if key.startswith(prefixes)}
        combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        candidates = [
            case.override_settings("tune", overrides).build_settings(pairing) for overrides in combinations
        ]
        if len(candidates) > 1 and _are_identical(candidates):
            raise InvalidValueError(
                ("tune", "grid"), f"changes nothing in the runs of {case.problem_name}. Tune other settings."
            )
        if not grid:
            return None
        metric = tune.metric or _select_default_metric(case.problem)
        seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + tune.seeds)
        return cls(grid, combinations, candidates, seeds, metric)

    def find_keys_at_grid_edge(self, candidate_index: int) -> list[str]:
        """Return the dotted keys of the settings in which grid point `candidate_index` is at the boundary.

        That is the minimum or the maximum of several numeric values.
        """
        return [
            key
            for key, values in self.grid.items()
            if len(values) > 1 and all(map(is_number, values))
            if self.combinations[candidate_index][key] in (min(values), max(values))
        ]


def _select_default_metric(problem: Problem) -> str:
    """Return the metric on which the runs of `problem` are tuned if the study names none."""
    if problem.controls:
        return "cost_error"
    return ESTIMATE_METRIC if lacks_reference_solver(problem) else ERROR_METRIC


def _are_identical(candidates: Sequence[Settings]) -> bool:
    """Return True if all `candidates`, the run settings of a grid search, are equal."""
    return all(candidate.to_dict() == candidates[0].to_dict() for candidate in candidates)


def _check_tune_block(tune: Tune, case: Case, plugin_metrics: Iterable[str]) -> None:
    """Raise InvalidValueError if the metric, size, seeds or keys of the grid search `tune` are invalid.

    `case` has the experiment that it tunes, and `plugin_metrics` names the user's own metrics.
    """
    experiment = case.experiment
    metrics = (*METRICS, *plugin_metrics, *list_quantity_metrics(case.problem.quantities))
    valid_metrics = [name for name in metrics if name not in (*DISTANCE_METRICS, *OPTIONAL_METRICS)]
    if tune.metric and tune.metric not in valid_metrics:
        raise InvalidValueError(
            ("metric",),
            f"is {tune.metric}, not a metric of one run. {format_suggestion(tune.metric, valid_metrics)}",
        )
    if math.prod(map(len, tune.grid.values())) > MAX_SWEEP:
        raise InvalidValueError(
            ("grid",), f"exceeds the limit of {MAX_SWEEP} combinations. List fewer values."
        )
    if any(FIRST_TUNING_SEED <= seed < FIRST_TUNING_SEED + tune.seeds for seed in experiment.seeds):
        raise InvalidValueError(
            ("seeds",), f"start at {FIRST_TUNING_SEED} and overlap the experiment's `seeds`. Change those."
        )
    for key in tune.grid:
        if key.startswith("problems.") or not experiment.uses_setting(key):
            hint = f"Write it like recipes.{experiment.recipe}.learning_rate."
            raise InvalidValueError(
                ("grid", key), f"is not a setting of this experiment's recipe or networks. {hint}"
            )
        if key in experiment.sweep:
            raise InvalidValueError(("grid", key), "is also swept. Remove one of the two.")


def compute_median_score(scores: Sequence[float | None]) -> float:
    """Return the median of `scores`, in which None, the score of a failed run, counts as infinity."""
    return median(math.inf if score is None else score for score in scores)


def select_best_candidate(scores: Sequence[Sequence[float | None]]) -> int:
    """Return the index of the first candidate with the lowest median in `scores` [candidate, seed]."""
    return min(range(len(scores)), key=lambda index: compute_median_score(scores[index]))
