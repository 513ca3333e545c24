"""Open the result that `solve` is to continue, validate it, and keep it unless a new one is better."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pinn_priors import plugins
from pinn_priors.api.result import ESTIMATED_ERROR, SOLVE_STATUSES, Result
from pinn_priors.errors import InputError
from pinn_priors.io.output_directory import SUMMARY_FILE, WEIGHTS_FILE, list_unmodified_files
from pinn_priors.methods.elements.solution import Solution
from pinn_priors.problems.exact_removal import remove_exact_solution
from pinn_priors.problems.model import Problem
from pinn_priors.registry import AUTO_NETWORK, FEATURE_NETWORK
from pinn_priors.training.settings import Network

MAX_RESIDUAL_RATIO = 0.25
"""A solution without an error estimate replaces one that has it only if its residual is this much lower."""


def open_previous_result(
    resume: Result | str | Path, problem: Problem, method: str | None, networks: Mapping[str, Network]
) -> Result:
    """Return the result `resume`, or that in the directory `resume`, for `solve` to continue.

    Raise InputError if there is none, if it does not solve `problem`, or if it contradicts the `method` or
    the `networks` by role that the user named.
    """
    if not isinstance(resume, Result | str | Path):
        raise InputError(f"resume is {resume!r}. Give an earlier result, or the directory that holds it.")
    label = "the result" if isinstance(resume, Result) else f"the result in {resume}"
    previous = resume if isinstance(resume, Result) else _load_result(Path(resume))
    if previous.status not in SOLVE_STATUSES:
        raise InputError(
            f"resume requires a result of solve, and {label} is a run with the status {previous.status}. "
            "Solve without resume."
        )
    if keys := _list_changed_keys(previous.get_problem(), problem):
        raise InputError(
            f"resume requires the same problem, and that of {label} differs in {', '.join(keys)}. "
            "Solve without resume, or give the original problem."
        )
    if method not in (None, previous.method):
        raise InputError(
            f"method is {method}, and that of {label} is {previous.method}. Omit either method or resume."
        )
    if not isinstance(previous.solution, Solution):
        for role, stored in previous.solution.windows[0].settings.networks.items():
            if role in networks and not _is_same_network(networks[role], stored):
                raise InputError(
                    f"{role} differs from the network of {label}, which is "
                    f"{plugins.remove_suffix(stored.builder)}. Omit either {role} or resume."
                )
    return previous


def is_already_solved(previous: Result, tolerance: float, use_reference: bool) -> bool:
    """Return True if the result `previous` meets `tolerance`, so that resuming has nothing to do.

    If `use_reference`, an estimated result does not suffice, since a reference may verify or refute it.
    """
    is_accepted = previous.verified or (previous.succeeded and not use_reference)
    return is_accepted and previous.tolerance is not None and previous.tolerance <= tolerance


def select_better_result(previous: Result, resumed: Result, is_inconclusive: bool) -> Result:
    """Return the result `resumed`, unless it lacks the evidence that it is no worse than `previous`.

    `previous` is then returned with a status for the new tolerance. `is_inconclusive` is True if only a
    missing reference kept `resumed` from being verified.
    """
    assert resumed.tolerance
    is_undecided = is_inconclusive and not resumed.succeeded
    if is_undecided and is_already_solved(previous, resumed.tolerance, use_reference=False):
        return previous
    if _has_reference(resumed) or _is_improvement(previous, resumed):
        return resumed
    status = resumed.status
    reason = f"{resumed.reason}; the earlier solution and its metrics were kept"
    if resumed.succeeded and _is_refuted(previous, resumed.tolerance):
        status = "unverified"
        reason = f"an error estimate does not overrule the earlier reference: {previous.reason}"
        if previous.verified:
            reason = f"the earlier reference shows an error over the tolerance of {resumed.tolerance:.0e}"
    figures = previous.figures
    if status == "estimated":
        figures = {ESTIMATED_ERROR: resumed.figures[ESTIMATED_ERROR]} | figures
    return replace(previous, status=status, reason=reason, figures=figures, tolerance=resumed.tolerance)


def _has_reference(result: Result) -> bool:
    """Return True if the reference of `result` has a value wherever its solution has one.

    An unknown field never has a reference, and does not count.
    """
    names = [field.name for field in result.get_problem().fields if not field.is_unknown]
    is_missing = result.reference[names].isna().to_numpy() & result.table[names].notna().to_numpy()
    return not is_missing.any()


def _is_refuted(result: Result, tolerance: float) -> bool:
    """Return True if the reference of `result` has shown that it does not meet the relative `tolerance`."""
    if result.status == "estimated" or not _has_reference(result):
        return False
    has_failed = not result.succeeded and not result.interrupted and tolerance <= (result.tolerance or 0)
    return has_failed or result.figures.get("relative_l2", math.inf) > tolerance


def _is_improvement(previous: Result, resumed: Result) -> bool:
    """Return True if `resumed`, which has no reference, is shown to be at least as accurate as `previous`."""
    if _has_reference(previous):
        measured_error = previous.figures.get("relative_l2", math.inf)
        is_lower = resumed.estimated_error is not None and resumed.estimated_error < measured_error
        return is_lower and not _is_same_solution(previous, resumed)
    if previous.estimated_error is None or resumed.succeeded:
        return True
    if resumed.estimated_error is not None:
        return resumed.estimated_error <= previous.estimated_error
    max_residual = MAX_RESIDUAL_RATIO * previous.figures.get("residual", 0.0)
    return resumed.figures.get("residual", math.inf) < max_residual


def _is_same_solution(first: Result, second: Result) -> bool:
    """Return True if the result `second` has the values of `first` at the points of its own table."""
    points = {name: second.table[name].to_numpy() for name in second.solution.coordinates}
    expected = first(**points)
    return all(
        np.array_equal(values, expected[name], equal_nan=True) for name, values in second(**points).items()
    )


def _load_result(directory: Path) -> Result:
    """Return the result in `directory`. Raise InputError if it has none, or if its weights were modified."""
    names = list_unmodified_files(directory)
    if SUMMARY_FILE not in names:
        raise InputError(
            f"resume requires a result in {directory}, which has no {SUMMARY_FILE} that solve wrote. "
            "Solve without resume first."
        )
    if WEIGHTS_FILE not in names:
        raise InputError(
            f"resume requires {directory / WEIGHTS_FILE}, which is missing or has changed since solve wrote "
            "it. Restore it, or solve without resume."
        )
    return Result.load(directory)


def _list_changed_keys(stored: Problem, given: Problem) -> list[str]:
    """Return the top-level keys, other than `exact`, in which the definitions of two problems differ.

    A key that `stored` or `given` lacks counts as empty, since later releases add optional keys.
    """

    def read_entries(problem: Problem) -> dict[str, Any]:
        """Return the nonempty entries of the definition of `problem`, with the types that JSON restores."""
        definition = json.loads(json.dumps(remove_exact_solution(problem).definition))
        return {key: value for key, value in definition.items() if value}

    old = read_entries(stored)
    new = read_entries(given)
    return [key for key in old | new if old.get(key) != new.get(key)]


def _is_same_network(named: Network, stored: Network) -> bool:
    """Return True if the user's settings `named` describe the network that has the settings `stored`."""
    if named.builder == AUTO_NETWORK:
        return stored.builder in (AUTO_NETWORK, FEATURE_NETWORK)
    named_text, stored_text = (
        json.dumps([plugins.remove_suffix(network.builder), network.options], sort_keys=True, default=repr)
        for network in (named, stored)
    )
    return named_text == stored_text
