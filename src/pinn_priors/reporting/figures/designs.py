"""The figure of a surrogate: its fields at one design, and its errors and quantities at all checked ones."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from pinn_priors.problems.analysis.parametric.designs import is_logarithmic
from pinn_priors.problems.designs import Design, format_design
from pinn_priors.problems.model import Coordinate, Problem
from pinn_priors.reporting.figures.panels import REFERENCE_COLOR, SOLUTION_COLOR, create_panels
from pinn_priors.reporting.figures.solution import plot_solution
from pinn_priors.reporting.figures.style import expand_y_to_decades
from pinn_priors.verification.surrogate.design_table import ERROR_COLUMN, HELD_OUT_COLUMN
from pinn_priors.verification.surrogate.field_tables import select_design_rows

MAX_PARAMETER_PANELS = 6
"""The number of parameters whose panels fit in one row."""

MIN_ERROR_FRACTION = 1e-4
"""A smaller error, as at a load of 0, is drawn at this fraction of the largest."""

MONITORED_COLOR = "#999999"


def _draw_errors(panel: Axes, designs: pd.DataFrame, parameter: Coordinate, tolerance: float | None) -> None:
    """Draw the error of each of `designs` against `parameter` in `panel`, with a line at `tolerance`."""
    min_error = MIN_ERROR_FRACTION * np.ma.masked_invalid(designs[ERROR_COLUMN]).max()
    for is_held_out, rows in designs.groupby(HELD_OUT_COLUMN):
        panel.semilogy(
            rows[parameter.name],
            rows[ERROR_COLUMN].clip(lower=min_error),
            "o" if is_held_out else "x",
            markersize=4,
            color=SOLUTION_COLOR if is_held_out else MONITORED_COLOR,
            label="held-out design" if is_held_out else "monitored design",
        )
    if tolerance:
        panel.axhline(tolerance, color=REFERENCE_COLOR, linestyle=":", linewidth=1, label="tolerance")
    if is_logarithmic(parameter) and parameter.low > 0:
        panel.set_xscale("log")
        ticks = np.geomspace(parameter.low, parameter.high, 3)
        panel.set_xticks(ticks, [f"{float(f'{tick:.3g}'):g}" for tick in ticks])
        panel.tick_params("x", which="minor", labelbottom=False)
    panel.set_xlabel(parameter.name, parse_math=False)


def _draw_design_errors(
    problem: Problem, designs: pd.DataFrame, tolerance: float | None, figure: FigureBase
) -> None:
    """Draw in `figure` the errors of `designs` against each parameter of `problem`, and the `tolerance`."""
    parameters = problem.parameters[:MAX_PARAMETER_PANELS]
    panels = list(create_panels(figure, len(parameters), len(parameters), sharey=True))
    for panel, parameter in zip(panels, parameters, strict=True):
        _draw_errors(panel, designs, parameter, tolerance)
    panels[0].set_ylabel("relative L2 error")
    expand_y_to_decades(panels[0])


def plot_design(
    problem: Problem,
    design: Design,
    table: pd.DataFrame,
    reference: pd.DataFrame,
    designs: pd.DataFrame | None,
    tolerance: float | None,
    title: str,
) -> Figure:
    """Return a figure of the solution `table` of `problem` against `reference` at `design`, under `title`.

    A last row has the errors in the table `designs`, if it has any, with a line at the `tolerance`.
    """
    draw_errors = None
    if designs is not None and designs[ERROR_COLUMN].between(0, np.inf, "neither").any():
        draw_errors = partial(_draw_design_errors, problem, designs, tolerance)
    return plot_solution(
        problem.fix_parameters(design),
        select_design_rows(table, design),
        select_design_rows(reference, design),
        f"{title}. The fields are drawn at {format_design(design)}.",
        draw_errors,
    )
