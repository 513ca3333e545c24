"""Tables whose every number is read from `reports/metrics.json` by its key.

Throughout, `runs` has one row per run with the columns of `add_display_labels`, `values` is the content of
`reports/metrics.json`, and `names` gives display names. A pairing is a state network with its control
network.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pinn_priors.aggregation.claim_tests import MAX_REQUIRED_SEEDS
from pinn_priors.aggregation.run_table import CASE_COLUMNS, list_network_contrasts, list_run_rows
from pinn_priors.metrics.schema import (
    CLASSICAL_METHOD,
    ERROR_METRIC,
    ESTIMATE_METRIC,
    METRICS,
    REFERENCE_LIMIT_FACTOR,
    REPORTED_EFFECT_METRICS,
    REPORTED_ERROR_METRICS,
    RESIDUAL_METRIC,
    build_metric_key,
    format_effect_subject,
    get_metric_title,
)
from pinn_priors.reporting.selection.report_item import APPENDIX, BODY
from pinn_priors.reporting.tables.formatting import MetricValues, Table, format_table_number
from pinn_priors.reporting.text.display_names import DisplayNames, join_words, to_greek_letter

MAX_BODY_ROWS = 12
"""A longer table would crowd the body of the paper, and goes to the appendix."""

ROUNDING_ERROR = 1e-12
"""The relative error that rounding may cause even with an exact reference."""


def is_informative(runs: pd.DataFrame, metric: str) -> bool:
    """Return True if any row of the table `runs` has a value in the column `metric`.

    The initial condition's error, `initial_l2`, counts only well above the reference's error and rounding,
    which are all that it measures if that condition is built into the network.
    """
    threshold = -math.inf
    if metric == "initial_l2":
        threshold = REFERENCE_LIMIT_FACTOR * runs["reference_error"].clip(lower=ROUNDING_ERROR)
    return bool((runs[metric] > threshold).any())


def select_table_section(table: Table) -> str:
    """Return the report's section for `table`: "body" up to `MAX_BODY_ROWS` rows, and else "appendix"."""
    return BODY if len(table.rows) <= MAX_BODY_ROWS else APPENDIX


def format_estimate(values: MetricValues, key: str, statistic: str = "median", digits: int = 3) -> str:
    """Return the entry `key.statistic` of the results `values` as text, with `digits` significant digits.

    Any 95% interval, from `key.low` and `key.high`, follows in brackets on a new line.
    """
    text = format_table_number(values.get(f"{key}.{statistic}"), digits)
    if f"{key}.low" in values:
        low = format_table_number(values[f"{key}.low"], digits)
        high = format_table_number(values[f"{key}.high"], digits)
        text += f"\n[{low}, {high}]"
    return text


def format_seeds_needed(values: MetricValues, key: str) -> str:
    """Return a suffix such as " (about 12 seeds needed)" for an undecided comparison, or else "".

    The count is the entry `key.seeds_needed` of `values`, the content of `reports/metrics.json`.
    """
    seed_count = values.get(f"{key}.seeds_needed")
    if not seed_count:
        return ""
    qualifier = "about" if seed_count < MAX_REQUIRED_SEEDS else "at least"
    return f" ({qualifier} {seed_count} seeds needed)"


def _format_completed_count(values: MetricValues, key: str) -> str:
    """Return a cell such as "4/5" (runs that did not fail, of all), then the counts of any warnings.

    The counts are read under the prefix `key` from `values`, the content of `reports/metrics.json`.
    """
    kinds = (kind for kind in ("inaccurate", "unfinished", "untrusted") if f"{key}.{kind}" in values)
    warning_counts = ", ".join(f"{values[f'{key}.{kind}']} {kind}" for kind in kinds)
    run_count = values[f"{key}.runs"]
    completed_count = run_count - values[f"{key}.failed"]
    return f"{completed_count}/{run_count}\n{warning_counts}".strip()


def format_model_label(run: Mapping[str, Any]) -> str:
    """Return the display name of the networks of the table row `run`, or "none (elements)" if classical."""
    return f"none ({CLASSICAL_METHOD})" if run["method"] == CLASSICAL_METHOD else run["maker"]


def _format_reference_caveat(values: MetricValues, key: str, metric: str) -> str:
    """Return a suffix for an error's table cell if the reference solution's accuracy limits it, or else "".

    `metric` names the cell's metric, and `key` is the prefix of its runs' entries in the results `values`.
    """
    if metric == ERROR_METRIC and f"{key}.limited_by_reference" in values:
        return "\n(limited by the reference)"
    return ""


def _format_ratio_cells(values: MetricValues, key: str) -> list[str]:
    """Return two table cells: a ratio with its interval, and its direction, such as "higher" or "unclear".

    Both are read under the prefix `key` from `values`, the content of `reports/metrics.json`.
    """
    ratio = format_estimate(values, key, "ratio").replace("\n", " ")
    comparison_count = values.get(f"{key}.comparisons")
    if comparison_count and f"{key}.low" in values:
        ratio += f", corrected for {comparison_count} comparisons"
    return [ratio, values[f"{key}.direction"] + format_seeds_needed(values, key)]


def _format_role(run: Mapping[str, Any], role: str) -> str:
    """Return `role`, "state" or "control", or "" if the table row `run` has no control network."""
    return role if pd.notna(run["control"]) else ""


def format_network_heading(runs: pd.DataFrame) -> str:
    """Return the title of a table's column of networks, which mentions controls if any of `runs` has one."""
    return "State / control network" if runs["control"].notna().any() else "Network"


def select_distinct_runs(runs: pd.DataFrame, *labels: str) -> list[dict[str, Any]]:
    """Return one row of `runs`, as a dictionary, per problem configuration and value of the columns `labels`.

    Each is the first such row, and the list is grouped by problem configuration.
    """
    distinct = runs.drop_duplicates([*CASE_COLUMNS, *labels])
    return [run for _, case in distinct.groupby(CASE_COLUMNS, sort=False) for run in list_run_rows(case)]


def build_architectures_table(runs: pd.DataFrame, values: MetricValues, names: DisplayNames) -> Table:
    """Return a table of each network's weight count on each problem, with the experiments that use it.

    `runs` has a row per run, `values` is the content of `reports/metrics.json`, and `names` maps
    configuration names to display names.
    """
    experiments_by_row: dict[tuple[str, ...], dict[str, None]] = {}
    for run in select_distinct_runs(runs, "pairing"):
        for role in ("state", "control"):
            key = build_metric_key(run, run["pairing"], f"{role}_weights")
            if key in values:
                cells = (names(run["problem"]), names(run[role]), _format_role(run, role), str(values[key]))
                experiments_by_row.setdefault(cells, {})[names(run["experiment"])] = None
    rows = [[*cells, join_words(list(experiments))] for cells, experiments in experiments_by_row.items()]
    return Table(["Problem", "Network", "Role", "Weights", "Experiments"], rows).drop_empty_columns()


def build_controls_table(runs: pd.DataFrame, values: MetricValues, metrics: Sequence[str]) -> Table:
    """Return a table of a control problem's results, with a column for each of `metrics` that has values.

    Its rows are the classical optimum, the exact minimiser of the training loss, and the medians of each
    choice of networks in `runs`, which share one problem configuration. The numbers are read from `values`,
    the content of `reports/metrics.json`.
    """
    distinct_runs = select_distinct_runs(runs, "pairing")
    available_metrics = [metric for metric in metrics if runs[metric].notna().any()]
    rows = []
    for name, label in (("optimum", "optimum"), ("minimiser", "loss minimiser")):
        references = [
            values.get(build_metric_key(distinct_runs[0], name, metric)) for metric in available_metrics
        ]
        if any(value is not None for value in references):
            rows.append([label, *(format_table_number(value, 4) for value in references), ""])
    for run in distinct_runs:
        key = build_metric_key(run, run["pairing"])
        cells = [
            format_estimate(values, f"{key}.{metric}", digits=5 if metric.endswith("energy_ratio") else 3)
            for metric in available_metrics
        ]
        rows.append([format_model_label(run), *cells, _format_completed_count(values, key)])
    header = [format_network_heading(runs), *map(get_metric_title, available_metrics), "Completed"]
    return Table(header, rows).drop_empty_columns()


def build_cases_table(runs: pd.DataFrame, values: MetricValues, metrics: Sequence[str]) -> Table:
    """Return a table of medians over seeds, with a row per problem configuration and networks in `runs`.

    It has a column for each of `metrics` found in `values`, the content of `reports/metrics.json`, and one
    that counts the completed runs.
    """
    distinct_runs = select_distinct_runs(runs, "pairing")
    keys = [build_metric_key(run, run["pairing"]) for run in distinct_runs]
    available_metrics = [
        metric for metric in metrics if any(f"{key}.{metric}.median" in values for key in keys)
    ]
    rows = []
    for run, key in zip(distinct_runs, keys, strict=True):
        cells = [
            format_estimate(values, f"{key}.{metric}") + _format_reference_caveat(values, key, metric)
            for metric in available_metrics
        ]
        rows.append([run["variant"], format_model_label(run), *cells, _format_completed_count(values, key)])
    header = ["Case", format_network_heading(runs), *map(get_metric_title, available_metrics), "Completed"]
    return Table(header, rows).drop_empty_columns()


def _list_unknowns(runs: Sequence[Mapping[str, Any]], values: MetricValues) -> list[str]:
    """Return the distinct names of the unknown constants that any of `runs`, a list of table rows, learned.

    They are taken from the keys of `values`, the content of `reports/metrics.json`.
    """
    unknowns: list[str] = []
    for run in runs:
        prefix = build_metric_key(run, run["pairing"], "unknowns.")
        unknowns += [key.removeprefix(prefix).split(".")[0] for key in values if key.startswith(prefix)]
    return list(dict.fromkeys(unknowns))


def build_unknowns_table(runs: pd.DataFrame, values: MetricValues) -> Table:
    """Return a table of learned unknown constants, a row per problem configuration and networks in `runs`.

    A row with the classical fit or optimum precedes the rows that share it. The medians are read from
    `values`, the content of `reports/metrics.json`. Without unknown constants, the table has no rows.
    """
    distinct_runs = select_distinct_runs(runs, "pairing")
    unknowns = _list_unknowns(distinct_runs, values)
    rows = []
    for run, previous_run in zip(distinct_runs, [None, *distinct_runs], strict=False):
        if not previous_run or previous_run["baseline"] != run["baseline"]:
            references = [
                values.get(build_metric_key(run, "reference", "unknowns", name)) for name in unknowns
            ]
            rows.append(["", "reference", *(format_table_number(value, 4) for value in references)])
        keys = [build_metric_key(run, run["pairing"], "unknowns", name) for name in unknowns]
        cells = [format_estimate(values, key, digits=4) for key in keys]
        rows.append([run["variant"], format_model_label(run), *cells])
    header = ["Case", format_network_heading(runs), *map(to_greek_letter, unknowns)]
    return Table(header, rows if unknowns else []).drop_empty_columns()


def build_errors_table(runs: pd.DataFrame, values: MetricValues) -> Table:
    """Return a table of median errors, with a row per problem configuration and networks in `runs`.

    It includes the residual if a run has no reference. `values` is the content of `reports/metrics.json`.
    """
    lacks_reference = (runs["headline"] == RESIDUAL_METRIC).any()
    metrics = [metric for metric in REPORTED_ERROR_METRICS if lacks_reference or metric != RESIDUAL_METRIC]
    return build_cases_table(runs, values, [metric for metric in metrics if is_informative(runs, metric)])


def build_references_table(runs: pd.DataFrame, values: MetricValues, names: DisplayNames) -> Table:
    """Return a table of each problem's reference methods in `runs`, with each method's largest own error.

    `values` is the content of `reports/metrics.json`, and `names` maps problem names to display names.
    """
    rows = []
    for (problem, method), group in runs.groupby(["problem", "reference"], sort=False):
        errors = [
            values.get(build_metric_key(run, "reference", "error")) for run in select_distinct_runs(group)
        ]
        max_error = max((error for error in errors if error is not None), default=None)
        rows.append([names(str(problem)), str(method), format_table_number(max_error, 2)])
    return Table(["Problem", "Reference", "Its own error"], rows)


def build_effects_table(
    runs: pd.DataFrame,
    values: MetricValues,
    names: DisplayNames,
    metrics: Sequence[str] = (*REPORTED_EFFECT_METRICS, ERROR_METRIC, ESTIMATE_METRIC, RESIDUAL_METRIC),
) -> Table:
    """Return a table of the ratios of `metrics` between each network in `runs` and the first in its role.

    A role is state or control. There is a row per problem configuration, network and metric, with its
    verdict. `values` is the content of `reports/metrics.json`, and `names` gives display names.
    """
    rows = []
    for _, case in runs.groupby(CASE_COLUMNS, sort=False):
        run = list_run_rows(case)[0]
        for (role, network, base_network), metric in itertools.product(list_network_contrasts(case), metrics):
            key = build_metric_key(run, "effect", format_effect_subject(role, network, base_network), metric)
            if f"{key}.ratio" in values:
                contrast = f"{names(network)} over {names(base_network)}"
                labels = [run["variant"], contrast, _format_role(run, role), get_metric_title(metric)]
                rows.append([*labels, *_format_ratio_cells(values, key)])
    return Table(["Case", "Network", "Role", "Metric", "Ratio", "Verdict"], rows).drop_empty_columns()


def build_arms_table(runs: pd.DataFrame, values: MetricValues) -> Table:
    """Return a table that compares each experiment variant (arm) in `runs` with the default one, `base`.

    A row has the primary metric's ratio and its verdict, from `values`, the content of
    `reports/metrics.json`.
    """
    rows = []
    for run in select_distinct_runs(runs):
        metric = run["headline"]
        key = build_metric_key(run, "over_base", metric)
        if f"{key}.direction" in values:
            rows.append([run["variant"], METRICS[metric], *_format_ratio_cells(values, key)])
    return Table(["Arm", "Metric", "Ratio", "Verdict"], rows)


def build_variance_table(runs: pd.DataFrame, values: MetricValues) -> Table:
    """Return a table of the percentage of each log metric's variance due to networks, interaction and seed.

    It has a row per metric and problem configuration in `runs`. `values` is the content of
    `reports/metrics.json`.
    """
    sources = ("state", "control", "interaction", "seed")
    rows = []
    for run in select_distinct_runs(runs):
        for metric in REPORTED_EFFECT_METRICS:
            fractions = [values.get(build_metric_key(run, "variance", metric, source)) for source in sources]
            if fractions[0] is not None:
                rows.append([run["variant"], METRICS[metric], *(f"{fraction:.0%}" for fraction in fractions)])
    header = ["Case", "Metric", "State network", "Control network", "Interaction", "Seed"]
    return Table(header, rows).drop_empty_columns()
