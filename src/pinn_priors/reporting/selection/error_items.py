"""Select the tables and figures of an experiment without controls."""

from collections.abc import Iterator

from pinn_priors.metrics.quantity_columns import name_quantity_columns
from pinn_priors.metrics.schema import ERROR_METRIC, ESTIMATE_METRIC, RESIDUAL_METRIC
from pinn_priors.reporting.figures.comparison import select_comparison_items
from pinn_priors.reporting.selection.field_items import select_field_items
from pinn_priors.reporting.selection.report_item import (
    APPENDIX,
    FILES,
    INTERVALS_NOTE,
    RATIOS_NOTE,
    ReportItem,
    RunGroup,
)
from pinn_priors.reporting.tables.results import (
    build_effects_table,
    build_errors_table,
    is_informative,
    select_table_section,
)

COMPARISON_METRICS = (ERROR_METRIC, "unknowns_error", "initial_l2", "mass_drift", RESIDUAL_METRIC, "loss")
"""The candidates for the figure that compares runs without controls, in order of priority.

The errors of any quantities follow the first.
"""

MAX_COMPARISON_METRICS = 3
"""The number of panels that fit side by side in that figure."""


def select_error_items(group: RunGroup) -> Iterator[ReportItem]:
    """Yield the report's tables of errors and of their ratios between networks, and figures of the solutions.

    `group` has the runs and results of one experiment on one problem. A control problem yields nothing.
    """
    if group.has_controls:
        return
    runs = group.runs
    lacks_reference = runs["headline"] == RESIDUAL_METRIC
    table = build_errors_table(runs, group.values)
    title = "Errors"
    if lacks_reference.all():
        subject = "Estimated errors" if is_informative(runs, ESTIMATE_METRIC) else "Residuals"
        title = f"{subject}, for lack of a reference"
    section = select_table_section(table)
    yield ReportItem("errors", table, title, INTERVALS_NOTE, section, section)

    table = build_effects_table(runs, group.values, group.names)
    section = APPENDIX if len(table.rows) > 1 else FILES
    yield ReportItem("effects", table, "The effect of each network", RATIOS_NOTE, section, section)

    if runs["title"].nunique() > 1 and (runs["swept"].isna().any() or lacks_reference.any()):
        quantity_errors = [name_quantity_columns(name).error for name in group.store.list_quantities(runs)]
        candidates = (COMPARISON_METRICS[0], *quantity_errors, *COMPARISON_METRICS[1:])
        metrics = tuple(metric for metric in candidates if is_informative(runs, metric))
        yield from select_comparison_items(runs, group.colors, metrics[:MAX_COMPARISON_METRICS])
    yield from select_field_items(runs, group.store, group.colors)
