"""Draw each recovered field with its standard deviation and the sensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from pinn_priors.problems.model import TIME, Problem
from pinn_priors.reporting.figures.field_slices import FieldView
from pinn_priors.reporting.figures.observations import DATA_COLOR
from pinn_priors.reporting.figures.panels import SOLUTION_COLOR, create_panels, draw_curve, draw_maps

BAND_DEVIATIONS = 2
"""The band about a curve is this many standard deviations wide on each side."""

MAX_SENSORS = 400
"""More sensors would hide a map, so a random subset is drawn."""


class RecoveredField(NamedTuple):
    """An unknown field and its standard deviation, on one grid."""

    field: FieldView
    deviation: FieldView


def _list_sensors(problem: Problem, coordinates: Sequence[str]) -> np.ndarray:
    """Return [sensor, coordinate]: up to `MAX_SENSORS` distinct `coordinates` of the data of `problem`."""
    positions = [np.column_stack([rows.columns[name] for name in coordinates]) for rows in problem.data]
    return np.random.default_rng(0).permutation(np.unique(np.concatenate(positions), axis=0))[:MAX_SENSORS]


def _draw_band(panels: Sequence[Axes], problem: Problem, recovered: RecoveredField) -> None:
    """Draw the curve `recovered` in its band on the first of `panels`, and its deviation on the second.

    Both get a mark at each position of the data of `problem`.
    """
    field_panel, deviation_panel = panels
    ((coordinate, points),) = recovered.field.axes.items()
    values = recovered.field.solution
    width = BAND_DEVIATIONS * recovered.deviation.solution
    draw_curve(field_panel, recovered.field)
    label = f"{BAND_DEVIATIONS} standard deviations"
    field_panel.fill_between(
        points, values - width, values + width, color=SOLUTION_COLOR, alpha=0.2, lw=0, label=label
    )
    draw_curve(deviation_panel, recovered.deviation)
    deviation_panel.set_ylim(bottom=0)
    sensors = _list_sensors(problem, [coordinate])[:, 0]
    for panel in panels:
        heights = np.full(len(sensors), 0.03)
        panel.plot(
            sensors, heights, "|", color=DATA_COLOR, transform=panel.get_xaxis_transform(), label="sensors"
        )


def _draw_planes(figure: SubFigure, problem: Problem, recovered: RecoveredField) -> None:
    """Add to `figure` maps of `recovered` and of its deviation, under the sensors of `problem`.

    A field of three coordinates is cut by a plane, onto which the sensors are projected.
    """
    (plane,) = recovered.field.take_slices(2, 1)
    deviation = recovered.deviation
    for name, value in plane.fixed.items():
        deviation = deviation.fix_coordinate(name, int(abs(deviation.axes[name] - value).argmin()))
    draw_maps(figure, [replace(plane, reference=None), deviation])
    sensors = _list_sensors(problem, sorted(plane.axes, key=lambda name: name != TIME))
    for panel in figure.get_axes()[:2]:
        panel.plot(*sensors.T, "o", color=DATA_COLOR, mec="white", mew=0.4, ms=3, label="sensors")


def draw_recovered_field(figure: SubFigure, problem: Problem, recovered: RecoveredField) -> None:
    """Add to `figure` a panel of the unknown field `recovered` of `problem`, and one of its deviation."""
    if len(recovered.field.axes) == 1:
        _draw_band(list(create_panels(figure, 2, 2)), problem, recovered)
    else:
        _draw_planes(figure, problem, recovered)
