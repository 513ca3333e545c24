"""The panels of a recovered field."""

import numpy as np
import pandas as pd
import pytest
from reconstruction_cases import SQUARE, build_measured_problem

from pinn_priors.reporting.figures.solution import plot_solution


@pytest.mark.parametrize("coordinates", [["x"], ["x", "y"]])
def test_a_field_is_drawn_with_its_deviation_and_the_sensors(tmp_path, coordinates):
    definition = {
        "domain": SQUARE,
        "fields": ["u"],
        "unknown_fields": {"f": {"coordinates": coordinates}},
        "equations": ["laplacian(u) = f"],
        "conditions": ["u = 0 at boundary"],
    }
    problem = build_measured_problem(tmp_path, definition, {"u": "x*y"})
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.linspace(0, 1, 13)] * 2, indexing="ij"))
    table = pd.DataFrame({"x": x, "y": y, "u": x * y, "f": 5 + x, "f_std": 0.1 + 0.2 * x})
    figure = plot_solution(problem, table, table.assign(u=np.nan, f=np.nan), "title")
    field_panel, deviation_panel = figure.subfigs[0].get_axes()[:2]
    sensors = deviation_panel.lines[-1].get_xdata()
    np.testing.assert_allclose(np.sort(sensors), np.sort(problem.data[0].columns["x"]))
    if len(coordinates) == 1:
        band = field_panel.collections[0].get_paths()[0].vertices[:, 1]
        assert (band.min(), band.max()) == pytest.approx((4.8, 6.6))
    else:
        deviations = deviation_panel.collections[0].get_array()
        assert (deviations.min(), deviations.max()) == pytest.approx((0.1, 0.3))
