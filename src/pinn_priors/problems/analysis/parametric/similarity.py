"""Find the parameters that only shift or scale the solution, such as the load of a linear problem."""

import numpy as np
from numpy.typing import ArrayLike

from pinn_priors.problems.analysis.parametric.designs import list_probe_designs, sample_designs
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.designs import Design
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Condition, Coordinate

STATE_AMPLITUDES = (1.0, 1e-3, 0.0)
"""The random fields are tested at these multiples of their sizes, so that no term hides a smaller one."""

BASE_DESIGN_COUNT = 3
"""A parameter is varied at this many values of the others."""

SIMILARITY_TOLERANCE = 1e-8
"""Two residuals are proportional if they differ by less than this fraction of their largest value."""

ROUNDING_FRACTION = 1e-12
"""A difference below this fraction of the residual for fields of their full size is a rounding error."""


def _sample_residual(scales: Scales, condition: Condition, design: Design) -> np.ndarray:
    """Return [amplitude, point]: the residual of `condition` at `design`, for random scaled fields.

    The draws are the same at every design, and `scales` converts them to that design's offsets and sizes.
    """
    assert scales.trends
    problem = scales.problem
    inputs: dict[str, ArrayLike] = {**design}
    inputs |= sample_region_points(problem, SCALING_POINT_COUNT, condition.region)
    generator = np.random.default_rng(0)
    for partial in problem.find_partials(condition.residual):
        name = partial.field
        formulas = [scales.trends.build_offset_shift(name), scales.trends.build_size_factor(name)]
        shift, factor = problem.evaluate(formulas, design)
        draws = np.outer(STATE_AMPLITUDES, generator.uniform(-1, 1, SCALING_POINT_COUNT))
        offset = 0.0 if partial.by else scales.offsets[name] + shift
        inputs[partial.symbol.name] = offset + factor * scales.compute_partial_scale(partial) * draws
    return problem.evaluate([condition.residual], inputs)[..., 0]


@np.errstate(all="ignore")
def _are_proportional(first: np.ndarray, second: np.ndarray) -> bool:
    """Return True if the residuals `first` and `second`, [amplitude, point], differ by one finite factor."""
    errors = abs(first - second * (first[0] @ second[0]) / (second[0] @ second[0])).max(1)
    magnitudes = abs(first).max(1)
    return bool((errors <= SIMILARITY_TOLERANCE * magnitudes + ROUNDING_FRACTION * magnitudes[0]).all())


def _is_scaled_out(scales: Scales, parameter: Coordinate) -> bool:
    """Return True if `parameter` only multiplies each condition of `scales.problem`, in the scaled fields."""
    problem = scales.problem
    designs = sample_designs(problem.parameters)
    values = [design[parameter.name] for design in list_probe_designs([parameter])]
    for index in range(BASE_DESIGN_COUNT):
        base = {name: float(column[index]) for name, column in designs.items()}
        for condition in problem.conditions:
            expected = _sample_residual(scales, condition, base)
            variants = (
                _sample_residual(scales, condition, base | {parameter.name: value}) for value in values
            )
            if not all(_are_proportional(expected, variant) for variant in variants):
                return False
    return True


def find_scaled_out_parameters(scales: Scales) -> list[str]:
    """Return the parameters of `scales.problem` whose whole effect is in the trends of its offsets and sizes.

    The networks need not receive them. None is sought in a problem with integrals, inequalities, interfaces
    or point sources, whose conditions are not all in its residuals.
    """
    problem = scales.problem
    has_sources = any(condition.point_sources for condition in problem.conditions)
    if problem.integrals or problem.bounded or problem.jump_conditions or has_sources:
        return []
    return [parameter.name for parameter in problem.parameters if _is_scaled_out(scales, parameter)]
