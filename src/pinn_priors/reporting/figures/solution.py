"""The figure of one solved problem."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure, FigureBase

from pinn_priors.errors import InputError
from pinn_priors.problems.model import Problem
from pinn_priors.reporting.figures.field_slices import FieldView, build_field_views, truncate_views
from pinn_priors.reporting.figures.map_layout import compute_map_height
from pinn_priors.reporting.figures.observations import draw_with_observations
from pinn_priors.reporting.figures.panels import create_panels, draw_maps, draw_slices
from pinn_priors.reporting.figures.style import add_legend, count_grid_columns
from pinn_priors.reporting.figures.unknown_fields import RecoveredField, draw_recovered_field
from pinn_priors.reporting.table_grid import is_tensor_grid, reshape_to_grid

MAX_CURVES = 12
"""The number of fields of one coordinate that fit in the figure."""

MAX_FIELDS = 4
"""The number of fields of several coordinates that fit in the figure."""

FIGURE_WIDTH = 10.8
"""In inches, for three columns of panels."""

ROW_HEIGHT = 2.2
"""In inches, for one row of maps."""


def _build_views(problem: Problem, table: pd.DataFrame, reference: pd.DataFrame) -> list[FieldView]:
    """Return a `FieldView` (grid, solution and reference values) for each field of `problem`.

    The solution `table` and `reference` have a column per coordinate and field, and a row per grid point.
    """
    axes, values = reshape_to_grid(problem, table)
    return build_field_views(problem, axes, values, reshape_to_grid(problem, reference).values)


def _build_recovered_fields(
    problem: Problem, table: pd.DataFrame, views: Sequence[FieldView]
) -> list[RecoveredField]:
    """Return the `views` of inferred fields of `problem`, each with its column `NAME_std` of `table`.

    They are the unknown fields, or else the states that are not measured, or else all states.
    """
    measured = {rows.field for rows in problem.data}
    unmeasured = [name for name in problem.states if name not in measured]
    inferred = [field.name for field in problem.unknown_fields] or unmeasured or problem.states
    names = [name for name in inferred if f"{name}_std" in table]
    if not names:
        return []
    axes, values = reshape_to_grid(problem, table.assign(**{name: table[f"{name}_std"] for name in names}))
    return [
        RecoveredField(view, replace(deviation, name=f"standard deviation of {view.name}"))
        for view, deviation in zip(views, build_field_views(problem, axes, values, None), strict=True)
        if view.name in names and (len(view.axes) == 1 or view.supports_map)
    ][:MAX_FIELDS]


def plot_solution(
    problem: Problem,
    table: pd.DataFrame,
    reference: pd.DataFrame,
    title: str,
    draw_last_row: Callable[[FigureBase], None] | None = None,
) -> Figure:
    """Return a figure of the solution `table` of `problem` against `reference`, under `title`.

    Fields of several coordinates are drawn as maps and slices, and the others as curves. Both tables have a
    column per coordinate and field, and a row per point of a full tensor grid. A missing reference is NaN.
    An inferred field is drawn with its column `NAME_std` of `table`.
    `draw_last_row` fills a further subfigure.
    """
    if not is_tensor_grid(problem, table):
        raise InputError(
            f"The {len(table)} points of `table` are no tensor grid, which the figure needs. "
            "Evaluate the result on a grid, and plot those values."
        )
    views = _build_views(problem, table, reference)
    recovered_fields = _build_recovered_fields(problem, table, views)
    drawn_names = {recovered.field.name for recovered in recovered_fields} - set(problem.states)
    views = [view for view in views if view.name not in drawn_names]
    curves = truncate_views([view for view in views if len(view.axes) == 1], MAX_CURVES)
    fields = truncate_views([view for view in views if len(view.axes) > 1], MAX_FIELDS)
    planes = []
    for view in fields:
        if view.supports_map:
            planes += view.take_slices(2, max(1, 3 // len(fields)))
    observations = {rows.field: rows for rows in problem.data}
    curves += [view for view in fields if view.name in observations]

    column_count = count_grid_columns(len(curves))
    heights = [1.1 if len(recovered.field.axes) == 1 else 1.5 for recovered in recovered_fields]
    heights += [compute_map_height(planes), 0.8 * len(fields), 1.1 * math.ceil(len(curves) / column_count)]
    heights.append(1.0 if draw_last_row else 0.0)
    width = (
        FIGURE_WIDTH
        if fields or draw_last_row or recovered_fields
        else max(6, FIGURE_WIDTH * min(len(curves), column_count) / 3)
    )
    figure = Figure((width, ROW_HEIGHT * sum(heights) + 0.9), dpi=120, layout="constrained")
    height_ratios = [height for height in heights if height]
    subfigures = iter(figure.subfigures(len(height_ratios), height_ratios=height_ratios, squeeze=False).flat)

    for recovered in recovered_fields:
        draw_recovered_field(next(subfigures), problem, recovered)
    if planes:
        draw_maps(next(subfigures), planes)
    if fields:
        draw_slices(next(subfigures), fields, problem.is_conservation_law)
    if curves:
        panels = create_panels(next(subfigures), len(curves), column_count)
        for view, panel in zip(curves, panels, strict=True):
            draw_with_observations(panel, view, observations.get(view.name))
    if draw_last_row:
        draw_last_row(next(subfigures))
    figure.suptitle(textwrap.fill(title, int(12 * width)), fontsize=9, parse_math=False)
    return add_legend(figure)
