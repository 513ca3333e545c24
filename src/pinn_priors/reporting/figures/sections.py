"""The figure of a problem with many coordinates: planes and lines through the middle of its geometry."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.problems.quantities.solutions import DifferentiableSolution, FormulaSolution, evaluate_fields
from pinn_priors.reporting.figures.field_slices import FieldView
from pinn_priors.reporting.figures.map_layout import compute_map_height
from pinn_priors.reporting.figures.panels import SLICE_COUNT, create_panels, draw_curve, draw_maps
from pinn_priors.reporting.figures.solution import FIGURE_WIDTH, ROW_HEIGHT
from pinn_priors.reporting.figures.style import add_legend
from pinn_priors.verification.reference_solutions import SolutionWithUnknowns

AXIS_POINT_COUNT = 101
"""The points of a section along each of its coordinates."""

MAX_FIELDS = 2
"""The number of fields that fit in the figure."""

LINE_ROW_HEIGHT = 0.7
"""The height of a row of lines, as a fraction of that of a row of maps."""

CENTROID_POINT_COUNT = 4096
"""The points whose mean is the middle of the geometry."""


@dataclass(frozen=True)
class _Sections:
    """Evaluates `solution` and any `reference` of `problem` on sections through the point `origin`."""

    problem: Problem
    solution: SolutionWithUnknowns
    reference: DifferentiableSolution | None
    origin: Mapping[str, float]

    def build_view(self, field: str, names: Sequence[str]) -> FieldView:
        """Return `field` on the grid on which only the coordinates `names` vary, NaN outside the geometry."""
        problem = self.problem
        axes = {
            name: np.linspace(problem.domain[name].low, problem.domain[name].high, AXIS_POINT_COUNT)
            for name in names
        }
        grid = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
        points = {name: np.full_like(grid[names[0]], value) for name, value in self.origin.items()} | grid
        is_inside = problem.geometry.contains(points)
        inside_points = {name: values[is_inside] for name, values in points.items()}

        def evaluate_field(solution: DifferentiableSolution) -> np.ndarray:
            """Return the field of `solution` on the grid."""
            values = np.full(is_inside.shape, np.nan)
            values[is_inside] = evaluate_fields(solution, [field], inside_points)[field]
            return values

        expected = None if self.reference is None else evaluate_field(self.reference)
        actual_axes = problem.to_actual(axes, self.solution.unknowns)
        return FieldView(field, actual_axes, evaluate_field(self.solution), expected)


def _find_origin(problem: Problem) -> dict[str, float]:
    """Return input -> value: the middle of the geometry and parameters of `problem`, at an end in time.

    That end is the one without conditions, where the solution is not prescribed.
    """
    points = sample_region_points(problem, CENTROID_POINT_COUNT)
    origin = {name: float(points[name].mean()) for name in problem.domain} | problem.central_design
    if time := problem.time:
        has_final_condition = any(entry.region.at.get(TIME) == time.high for entry in problem.side_conditions)
        origin[TIME] = time.low if has_final_condition else time.high
    return origin


def plot_sections(
    problem: Problem, solution: SolutionWithUnknowns, reference_table: pd.DataFrame, title: str
) -> Figure:
    """Return a figure of `solution` of the high-dimensional `problem`, under `title`.

    Each field gets a map in the first two coordinates of space, and a curve along every coordinate. They are
    compared with the exact formulas, unless `reference_table` shows by its NaN that these were not used.
    """
    has_reference = problem.exact and reference_table[problem.names].notna().any(axis=None)
    reference = FormulaSolution(problem) if has_reference else None
    origin = _find_origin(problem)
    sections = _Sections(problem, solution, reference, origin)
    fields = problem.names[:MAX_FIELDS]
    plane_names = [axis.name for axis in islice(problem.space, 2)]
    planes = [sections.build_view(field, plane_names) for field in fields]
    lines = [sections.build_view(field, [name]) for field in fields for name in problem.dependence[field]]
    heights = [compute_map_height(planes), LINE_ROW_HEIGHT * math.ceil(len(lines) / SLICE_COUNT)]
    figure = Figure((FIGURE_WIDTH, ROW_HEIGHT * sum(heights) + 1.1), dpi=120, layout="constrained")
    map_figure, line_figure = figure.subfigures(2, height_ratios=heights, squeeze=False).flat
    draw_maps(map_figure, planes)
    panels = create_panels(line_figure, len(lines), SLICE_COUNT, sharey=len(fields) == 1)
    for line, panel in zip(lines, panels, strict=True):
        draw_curve(panel, line)
    location = "Sections through the middle of the geometry"
    if problem.time and TIME not in problem.actual:
        location += f", at t = {origin[TIME]:g}"
    text = textwrap.fill(title, int(12 * FIGURE_WIDTH))
    figure.suptitle(f"{text}\n{location}", fontsize=9, parse_math=False)
    return add_legend(figure)
