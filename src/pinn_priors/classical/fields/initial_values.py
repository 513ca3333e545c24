"""Give a stepped solution its stated values at the start, where its polynomials ring beside a jump."""

import numpy as np

from pinn_priors.classical.fields.layout import Layout
from pinn_priors.problems.model import CoordinateArrays


def impose_initial_values(
    layout: Layout, points: CoordinateArrays, values: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return `values`, field name -> array at `points`, with the initial values of `layout` at its start.

    Points on a face keep their values, since a condition there may contradict the initial value.
    """
    problem = layout.problem
    if not (layout.time_span and layout.axes):
        return values
    imposed = dict(values)
    for condition in problem.side_conditions:
        if list(condition.region.at) != [layout.time_axis]:
            continue
        is_initial = np.equal(points[layout.time_axis], condition.region.at[layout.time_axis])
        prescribed = is_initial.any() and problem.find_prescribed_value(condition.residual)
        if not prescribed:
            continue
        for axis in layout.axes:
            positions = np.asarray(points[axis.name])
            is_initial = is_initial & (axis.low < positions) & (positions < axis.high)
        stated = problem.evaluate([prescribed.value], {**points, **condition.region.at})[..., 0]
        imposed[prescribed.field] = np.where(
            is_initial & np.isfinite(stated), stated, values[prescribed.field]
        )
    return imposed
