"""Derivatives of a problem's prescribed functions by differences, where symbolic ones would be too large."""

from collections.abc import Mapping

import numpy as np
import sympy

from pinn_priors.problems.functions import compile_vectorized
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem, Region, get_normal_symbol

POINT_COUNT = 1024
"""The points at which a slope is sampled. Each coordinate costs one evaluation on them."""

RELATIVE_STEP = 1e-6
"""The step of a difference, as a fraction of the coordinate's range."""


@np.errstate(all="ignore")
def sample_slopes(
    problem: Problem, residual: sympy.Expr, region: Region, offsets: Mapping[str, float]
) -> dict[str, np.ndarray]:
    """Return coordinate of space -> [point]: the derivative of `residual` at points in `region` of `problem`.

    Each field is constant at its value in `offsets`. A derivative that is not finite counts as 0.
    """
    inputs: dict = {get_normal_symbol(axis.name).name: len(problem.space) ** -0.5 for axis in problem.space}
    inputs |= problem.guesses | problem.central_design | dict(problem.constants)
    inputs |= sample_region_points(problem, POINT_COUNT, region)
    for partial in problem.find_partials(residual):
        inputs[partial.symbol.name] = 0.0 if partial.by else offsets[partial.field]
    evaluate = compile_vectorized([residual], list(inputs))
    values = evaluate(*inputs.values())[:, 0]
    slopes = {}
    for axis in problem.space:
        step = RELATIVE_STEP * axis.length
        shifted_values = evaluate(*{**inputs, axis.name: inputs[axis.name] + step}.values())[:, 0]
        slopes[axis.name] = np.nan_to_num((shifted_values - values) / step, posinf=0, neginf=0)
    return slopes
