"""Decide which runs of a study get an error estimate, which takes about a second each."""

from collections.abc import Mapping
from typing import Any

from pinn_priors.metrics.schema import ESTIMATE_METRIC
from pinn_priors.problems.model import Problem
from pinn_priors.study.config.experiments import Experiment


def lacks_reference_solver(problem: Problem) -> bool:
    """Return True if `problem` has no `exact` formula, and too many coordinates for a classical solver."""
    return problem.is_high_dimensional and not problem.exact


def is_estimate_claimed(claims: Mapping[str, Any]) -> bool:
    """Return True if a check in `claims`, the unvalidated blocks of `params.yaml`, uses the estimate."""
    check_lists = [claim.get("checks") for claim in claims.values() if isinstance(claim, Mapping)]
    checks = [check for check_list in check_lists if isinstance(check_list, list) for check in check_list]
    return any(isinstance(check, Mapping) and check.get("metric") == ESTIMATE_METRIC for check in checks)


def is_estimate_requested(experiment: Experiment, problem: Problem, tuning_metric: str | None) -> bool:
    """Return True if the runs of `experiment` on `problem`, which is tuned on `tuning_metric`, are estimated.

    Unless the key `estimate` decides, they are if tuning uses the estimate or if no reference can exist.
    """
    if experiment.estimate is not None:
        return experiment.estimate
    return tuning_metric == ESTIMATE_METRIC or lacks_reference_solver(problem)
