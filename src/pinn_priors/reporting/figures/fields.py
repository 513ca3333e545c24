"""Figures of a study's solutions, whatever their coordinates.

Of the `runs` that share a `title`, the one with the median result is drawn. `store` has the runs' results.
"""

import math
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinn_priors.aggregation.run_table import RunRow, RunStore
from pinn_priors.reporting.figures.field_slices import FieldView, build_field_views, truncate_views
from pinn_priors.reporting.figures.map_layout import compute_map_height
from pinn_priors.reporting.figures.observations import draw_with_observations
from pinn_priors.reporting.figures.panels import (
    create_panels,
    draw_curve,
    draw_maps,
    draw_slices,
)
from pinn_priors.reporting.figures.style import TITLE_WIDTH, add_legend, create_figure
from pinn_priors.reporting.selection.pagination import select_median_runs
from pinn_priors.reporting.text.display_names import to_greek_letter

MAX_FIELDS = 4
"""The number of fields that one figure draws for each run."""

CURVE_ROW_HEIGHT = 1.35
"""In inches."""

SLICE_ROW_HEIGHT = 1.0
"""In inches."""

MAP_ROW_HEIGHT = 1.35
"""In inches."""

MAP_ROWS_PER_PAGE = 6
"""A row has the maps of one field of one run."""

ViewPredicate = Callable[[FieldView], bool]


def is_curve(view: FieldView) -> bool:
    """Return True if the gridded field `view` has one coordinate."""
    return len(view.axes) == 1


def is_multidimensional(view: FieldView) -> bool:
    """Return True if the gridded field `view` has several coordinates."""
    return len(view.axes) > 1


def is_mappable(view: FieldView) -> bool:
    """Return True if the gridded field `view` has enough coordinates and points for a color map."""
    return view.supports_map


def has_sensors(run: RunRow, view: FieldView, store: RunStore) -> bool:
    """Return True if the field `view` has several coordinates and measurements in the problem of `run`.

    `run` is a row of the run table, whose problem is read from `store`.
    """
    return is_multidimensional(view) and view.name in (
        rows.field for rows in store.read_reference_grid(run).problem.data
    )


def load_all_views(
    run: RunRow, store: RunStore, predicate: ViewPredicate, design_index: int = 0
) -> list[FieldView]:
    """Return a `FieldView` (grid, solution and reference) for each field of `run` that `predicate` accepts.

    `run` is a row of the run table, with results in `store`. `design_index` selects the values of
    any parameters. Where a coordinate's range ends at an unknown constant, the solution and
    the reference each use their own value of it.
    """
    table = store.read_reference_grid(run)
    curves = store.read_curves(run)
    solution = curves["values"][design_index]
    reference = None if table.values is None else curves.get("reference", table.values)[design_index]
    reference_header, _ = store.read_reference(run)
    design = {name: values[design_index] for name, values in table.members.items()}
    axes = table.problem.to_actual(table.axes, store.read_metrics(run).get("unknowns", {}) | design)
    reference_axes = table.problem.to_actual(table.axes, reference_header.get("unknowns", {}) | design)
    return [
        replace(view, case_label=run["title"], reference_axes=reference_axes)
        for view in build_field_views(table.problem, axes, solution, reference)
        if predicate(view)
    ]


def load_displayed_views(
    run: RunRow, store: RunStore, predicate: ViewPredicate, design_index: int = 0
) -> list[FieldView]:
    """Return up to `MAX_FIELDS` of the fields of `run` that `predicate` accepts, as `FieldView` objects.

    `run` is a row of the run table, with results in `store`. `design_index` selects the values of
    any parameters.
    """
    return truncate_views(load_all_views(run, store, predicate, design_index), MAX_FIELDS)


def _load_median_views(runs: pd.DataFrame, store: RunStore, predicate: ViewPredicate) -> list[FieldView]:
    """Return one list of the `FieldView` objects that `predicate` accepts, up to `MAX_FIELDS` per run.

    They are read from `store`, for the seed with the median result of each configuration in the table `runs`.
    """
    return [view for run in select_median_runs(runs) for view in load_displayed_views(run, store, predicate)]


def _plot_with_observations(
    runs: pd.DataFrame, store: RunStore, predicate: Callable[[RunRow, FieldView], bool]
) -> Figure:
    """Return a figure with a subplot per field for which `predicate(run, view)` holds, with any measurements.

    Each configuration in the table `runs` shows its seed with the median result, read from `store`.
    """
    views = []
    view_observations = []
    for run in select_median_runs(runs):
        observations_by_field = {rows.field: rows for rows in store.read_reference_grid(run).problem.data}
        for view in load_displayed_views(run, store, partial(predicate, run)):
            views.append(view)
            view_observations.append(observations_by_field.get(view.name))
    column_count = 3 if len({view.name for view in views}) == 3 else 4
    row_height = CURVE_ROW_HEIGHT if len(views) > 2 else 1.7
    figure = create_figure(math.ceil(len(views) / column_count), row_height)
    panels = create_panels(figure, len(views), column_count)
    for view, observations, panel in zip(views, view_observations, panels, strict=True):
        draw_with_observations(panel, view, observations)
        panel.set_title(textwrap.fill(view.case_label, TITLE_WIDTH // min(column_count, len(views))))
    return add_legend(figure)


def plot_curves(runs: pd.DataFrame, store: RunStore) -> Figure:
    """Return a figure with a line plot of each field of one coordinate, with its reference and measurements.

    Each configuration in the table `runs` shows its seed with the median result, read from `store`.
    """
    return _plot_with_observations(runs, store, lambda _, view: is_curve(view))


def plot_sensors(runs: pd.DataFrame, store: RunStore) -> Figure:
    """Return a figure of each multidimensional field's measurements, with the solution at their locations.

    Each configuration in the table `runs` shows its seed with the median result, read from `store`.
    """
    return _plot_with_observations(runs, store, partial(has_sensors, store=store))


def plot_slices(runs: pd.DataFrame, store: RunStore) -> Figure:
    """Return a figure with a row of line plots through each multidimensional field and its reference.

    Each configuration in the table `runs` shows its seed with the median result, read from `store`.
    """
    views = _load_median_views(runs, store, is_multidimensional)
    figure = create_figure(len(views), SLICE_ROW_HEIGHT, extra_height=0.25)
    problem = store.read_reference_grid(select_median_runs(runs)[0]).problem
    draw_slices(figure, views, problem.is_conservation_law)
    return add_legend(figure)


def _plot_views_as_maps(views: list[FieldView]) -> Figure:
    """Return a figure with color maps of the solution, reference and error of the gridded fields `views`.

    A field of more than two coordinates is shown by two-dimensional slices.
    """
    planes = [plane for view in views for plane in view.take_slices(2, max(1, 3 // len(views)))]
    row_count = min(compute_map_height(planes), max(len(planes), MAP_ROWS_PER_PAGE))
    figure = create_figure(row_count, MAP_ROW_HEIGHT)
    draw_maps(figure, planes)
    return figure


def _plot_views_as_curves(views: list[FieldView]) -> Figure:
    """Return a figure with a line plot of each of `views`, up to six fields of one coordinate."""
    figure = create_figure(2, 1.5)
    for view, panel in zip(views, create_panels(figure, len(views), 3), strict=True):
        draw_curve(panel, replace(view, case_label=textwrap.fill(view.case_label, TITLE_WIDTH // 3)))
    return figure


def plot_maps(runs: pd.DataFrame, store: RunStore) -> Figure:
    """Return a figure with color maps of the solution, reference and error of each multidimensional field.

    Each configuration in the table `runs` shows its seed with the median result, read from `store`.
    """
    return _plot_views_as_maps(_load_median_views(runs, store, is_mappable))


def plot_designs(runs: pd.DataFrame, store: RunStore) -> Figure:
    """Return a figure of the first field for several designs, which are values of the parameters.

    `runs` has the seeds of one configuration, of which that with the median result is read from `store`. The
    designs are ordered by error, or without a reference by the value of the first parameter.
    """
    (run,) = select_median_runs(runs)
    table = store.read_reference_grid(run)
    errors = store.read_curves(run).get("member_errors")
    order = np.argsort(next(iter(table.members.values())) if errors is None else errors)
    is_one_dimensional = len(table.axes) == 1
    design_count = 6 if is_one_dimensional else 3
    views = []
    for index in order[np.linspace(0, len(order) - 1, design_count).astype(int)]:
        labels = [f"{to_greek_letter(name)}={values[index]:.2g}" for name, values in table.members.items()]
        if errors is not None:
            labels.append(f"error\N{NO-BREAK SPACE}{errors[index]:.1e}")
        first_view = load_displayed_views(run, store, lambda _: True, index)[0]
        views.append(replace(first_view, case_label=", ".join(labels)))
    figure = _plot_views_as_curves(views) if is_one_dimensional else _plot_views_as_maps(views)
    figure.suptitle(run["title"])
    return add_legend(figure)
