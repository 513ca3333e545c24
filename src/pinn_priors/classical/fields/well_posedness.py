"""Reject problems that can be discretized, but have waves of the wrong direction or unbounded growth."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from scipy.linalg import eigvals

from pinn_priors.classical.fields.consistency_checks import FieldSampler
from pinn_priors.classical.fields.errors import IllPosedProblem, SolveFailed, SteppingFailed
from pinn_priors.classical.fields.layout import Layout
from pinn_priors.classical.fields.piecewise import Piecewise
from pinn_priors.problems.analysis.growth_rates import (
    NEGLIGIBLE_RATE_FRACTION,
    SAMPLE_COUNT,
    has_unbounded_growth,
)
from pinn_priors.problems.model import INTERIOR, Coordinate, Region
from pinn_priors.problems.partials import Partial

BLOW_UP_GROWTH = 1e3
"""A solution whose steps underflow blows up only if a field has just grown by this factor."""
BLOW_UP_TIME_TOLERANCE = 1e-2
"""Of the elapsed time. A blow-up that moves by more as the mesh is refined may be the discretization's."""


def check_blow_up(layout: Layout, failures: Sequence[SolveFailed]) -> None:
    """Raise NoReference if `failures`, those of `layout` on ever finer meshes, show a blow-up.

    The last two must have the growth and the same time. Without a meshed coordinate, one suffices.
    """
    required_count = 2 if layout.axes else 1
    blow_ups = [
        failure
        for failure in failures[-required_count:]
        if isinstance(failure, SteppingFailed) and failure.growth > BLOW_UP_GROWTH
    ]
    if len(blow_ups) < required_count:
        return
    assert layout.time_span
    time = blow_ups[-1].time
    if abs(time - blow_ups[0].time) <= BLOW_UP_TIME_TOLERANCE * abs(time - layout.time_span[0]):
        raise IllPosedProblem(
            f"the solution blows up by a factor of {blow_ups[-1].growth:.0e} at about "
            f"{layout.time_axis} = {time:.6g}. End the range of {layout.time_axis} before that"
        )


def check_growth_rates(layout: Layout) -> None:
    """Raise NoReference if short waves in `layout.problem` grow at unbounded rates, as in backward diffusion.

    It uses the dispersion relation, and checks only time-dependent problems of one field whose derivative
    terms are linear.
    """
    if not (layout.time_axis and layout.time_span):
        return
    duration = layout.time_span[1] - layout.time_span[0]
    for axis in layout.axes:
        if has_unbounded_growth(layout.problem, layout.time_axis, duration, axis):
            raise IllPosedProblem(
                f"it is ill-posed: the shorter a wave in {axis.name}, the faster it grows. "
                f"Check the signs, and at which value of {layout.time_axis} the conditions are"
            )


def _compute_characteristic_speeds(
    layout: Layout, sampler: FieldSampler, names: list[str], axis: Coordinate, region: Region
) -> np.ndarray:
    """Return [point, wave]: the characteristic speeds of the fields `names` along the coordinate `axis`.

    `layout` supplies their first-order equations, and `sampler` evaluates the coefficients on the solution at
    points of `region`. In a steady problem the speed is the coefficient of the first derivative.
    """
    equations = [
        imposed.condition.residual
        for imposed in layout.imposed
        if imposed.field in names and not imposed.slot
    ]

    def evaluate_coefficients(coordinate: str) -> np.ndarray:
        symbols = [Partial(name, (coordinate,)).symbol for name in names]
        entries = [sampler.evaluate(entry, region) for entry in sympy.Matrix(equations).jacobian(symbols)]
        return np.nan_to_num(np.stack(entries, -1), posinf=0, neginf=0).reshape(-1, len(names), len(names))

    if not layout.time_span:
        return evaluate_coefficients(axis.name)[:, 0]
    speeds = [
        eigvals(*pair).real
        for pair in zip(
            evaluate_coefficients(axis.name), evaluate_coefficients(layout.time_axis), strict=True
        )
    ]
    return np.sign(layout.time_span[1] - layout.time_span[0]) * np.nan_to_num(speeds, posinf=0, neginf=0)


def _find_open_faces(layout: Layout, sampler: FieldSampler, direction: int) -> list[Region]:
    """Return the boundary faces of `layout.problem` with more incoming characteristics than conditions.

    `sampler` evaluates the equations' coefficients on the solution. `direction` is 1, or -1 to reverse the
    flow.
    """
    problem = layout.problem
    faces = []
    for axis in layout.axes:
        names = [
            name
            for name in problem.names
            if layout.get_order(name, axis.name) == 1 and name not in layout.multipliers
        ]
        if axis.periodic or not names:
            continue
        min_speed = (
            NEGLIGIBLE_RATE_FRACTION
            * abs(_compute_characteristic_speeds(layout, sampler, names, axis, INTERIOR)).max()
        )
        face_conditions = [
            condition for condition in problem.side_conditions if list(condition.region.at) == [axis.name]
        ]
        for end, inward_sign, opposite_end in ((axis.low, 1, axis.high), (axis.high, -1, axis.low)):
            face = Region(((axis.name, end),))
            inflow_counts = (
                direction * inward_sign * _compute_characteristic_speeds(layout, sampler, names, axis, face)
                > min_speed
            ).sum(1)
            if inflow_counts.max() > sum(
                condition.region.at[axis.name] != opposite_end for condition in face_conditions
            ):
                faces.append(face)
    return faces


def check_inflow(layout: Layout, fields: Mapping[str, Piecewise]) -> None:
    """Raise NoReference if a characteristic enters `layout.problem` through a boundary with no condition.

    The speeds are evaluated on the solved `fields`. The polynomials would otherwise extrapolate arbitrary
    inflow values.
    """
    if not layout.time_span and (len(layout.problem.names) > 1 or len(layout.axes) == 1):
        return
    sampler = FieldSampler(layout, fields, SAMPLE_COUNT)
    # A steady flow may as well be followed upstream.
    faces = _find_open_faces(layout, sampler, 1)
    if faces and (layout.time_span or _find_open_faces(layout, sampler, -1)):
        raise IllPosedProblem(
            f"a flow enters at {faces[0]}, which has no condition. Add the inflow value to `conditions`"
        )
