"""Combine the checks of a surrogate at single designs into one report."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pinn_priors.problems.designs import format_design
from pinn_priors.problems.model import Problem
from pinn_priors.verification.report import Verification
from pinn_priors.verification.surrogate.design_checks import DesignCheck
from pinn_priors.verification.surrogate.design_table import (
    ERROR_COLUMN,
    FAILURES_COLUMN,
    HELD_OUT_COLUMN,
    name_quantity_column,
    name_reference_column,
)
from pinn_priors.verification.surrogate.field_tables import add_design_columns

MAXIMUM_METRICS = ("relative_l2", "reference_error", "quantities_error")
"""The metrics of a design whose largest values are those of the surrogate."""


def _get_error(check: DesignCheck) -> float:
    """Return the relative L2 error in `check`, infinity if it is NaN, or -1 if there is no reference."""
    error = check.report.figures.get("relative_l2", -1.0)
    return math.inf if math.isnan(error) else error


def is_ill_posed(report: Verification) -> bool:
    """Return True if `report`, of one design, has a fatal failure that no error estimate may lift."""
    return report.has_fatal_failure and report.failures[0] not in report.inconclusive_failures


def is_refuted(report: Verification) -> bool:
    """Return True if the reference in `report`, of one design, shows an error that training may remove."""
    return bool(report.failures) and not report.is_inconclusive and not is_ill_posed(report)


def _describe_failures(checks: Sequence[DesignCheck], total_count: int, predicate: str) -> str:
    """Return a message that counts `checks` among `total_count` with `predicate`, and details the worst."""
    worst = max(checks, key=lambda check: check.report.max_error_ratio)
    details = ", and ".join(worst.report.failures)
    return (
        f"{predicate} at {len(checks)} of {total_count} designs: at {format_design(worst.design)}, {details}"
    )


def _add_failures(report: Verification, checks: Sequence[DesignCheck]) -> None:
    """Add to `report` one failure for each kind of failure in `checks`, with its count and worst design."""
    if refuted := [check for check in checks if is_refuted(check.report)]:
        report.failures.append(_describe_failures(refuted, len(checks), "a check fails"))
    if inconclusive := [check for check in checks if check.report.is_inconclusive]:
        report.record_missing_reference(_describe_failures(inconclusive, len(checks), "no reference decides"))
    if ill_posed := [check for check in checks if is_ill_posed(check.report)]:
        report.add_fatal_failure(_describe_failures(ill_posed, len(checks), "the problem cannot be checked"))


def _build_design_row(problem: Problem, check: DesignCheck) -> dict[str, float | bool | str]:
    """Return the row of the table of designs of `problem` for `check`, by column name."""
    report = check.report
    row: dict[str, float | bool | str] = {**check.design, HELD_OUT_COLUMN: check.is_held_out}
    row[ERROR_COLUMN] = _get_error(check) if "relative_l2" in report.figures else math.nan
    row["reference_error"] = report.figures.get("reference_error", math.nan)
    for name in problem.quantities:
        row[name_quantity_column(name)] = report.quantities.get(name, math.nan)
        row[name_reference_column(name)] = report.reference_quantities.get(name, math.nan)
    return row | {FAILURES_COLUMN: "; ".join(report.failures)}


def _select_tabulated_checks(problem: Problem, checks: Sequence[DesignCheck]) -> list[DesignCheck]:
    """Return those `checks` of `problem` whose fields are written: the central, worst and extreme designs."""
    designs = [
        problem.central_design,
        max(checks, key=_get_error).design,
        {axis.name: axis.low for axis in problem.parameters},
        {axis.name: axis.high for axis in problem.parameters},
    ]
    return [check for check in checks if check.design in designs and not check.report.solution.empty]


def summarize_checks(problem: Problem, checks: Sequence[DesignCheck]) -> Verification:
    """Return the report on a surrogate of `problem` from its `checks`, the first at the central design.

    Its errors are those of the worst designs. Its quantities and its mesh are those of the central one.
    """
    tabulated = _select_tabulated_checks(problem, checks)
    solutions = [add_design_columns(problem, check.report.solution, check.design) for check in tabulated]
    references = [add_design_columns(problem, check.report.reference, check.design) for check in tabulated]
    center = checks[0].report
    report = Verification(
        pd.concat(solutions, ignore_index=True),
        pd.concat(references, ignore_index=True),
        max_error_ratio=max(check.report.max_error_ratio for check in checks),
        mesh=center.mesh,
        quantities=center.quantities,
        reference_quantities=center.reference_quantities,
        designs=pd.DataFrame([_build_design_row(problem, check) for check in checks]),
    )
    for name in MAXIMUM_METRICS:
        if values := [check.report.figures[name] for check in checks if name in check.report.figures]:
            report.figures[name] = float(np.max(values))
    _add_failures(report, checks)
    if "relative_l2" in report.figures:
        worst = format_design(max(checks, key=_get_error).design)
        error = report.figures["relative_l2"]
        report.remarks.append(f"the worst design is {worst}, with a relative L2 error of {error:.1e}")
    return report
