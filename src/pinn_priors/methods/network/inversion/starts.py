"""The scales with which the iteration starts, and better ones where its progress shows them to be wrong."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import sympy

from pinn_priors.fitting.magnitudes import estimate_magnitudes
from pinn_priors.methods.network.fit_starts import search_start
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.analysis.unknown_fields import (
    estimate_unknown_field_scales,
    is_coefficient,
    is_logarithmic,
    sample_guess,
)
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem, Unknown
from pinn_priors.problems.partials import substitute_fields
from pinn_priors.training.features.poles import estimate_scales_with_poles
from pinn_priors.training.loss.field_model import FieldModel

SEARCH_TIME_FRACTION = 0.15
"""Of the time that is left, for the search for the fields' levels."""

MAX_SIZE_RATIO = 10.0
"""The iteration restarts if the size of a field or a constant is off by this factor."""

MIN_SIZE_FRACTION = 1e-6
"""A state that moves by less than this fraction of its size does not move at all, and keeps that size."""


def estimate_start_scales(problem: Problem, levels: Mapping[str, float] | None = None) -> Scales:
    """Return the scales of `problem`, at the guesses of its unknown fields and constants.

    `levels` replaces the mean of the guess of each field, and the guess of each constant, that it names.
    """
    levels = levels or {}
    fields = (
        replace(field, guess=sympy.Float(levels[field.name])) if field.name in levels else field
        for field in problem.unknown_fields
    )
    leveled = replace(problem, unknown_fields=tuple(fields)).replace_guesses(problem.guesses | dict(levels))
    return replace(estimate_unknown_field_scales(leveled, estimate_scales_with_poles), problem=problem)


def _build_level_problem(problem: Problem) -> Problem:
    """Return the data fit in which each unknown field of `problem` is a constant of its name.

    Conditions and data without a state are dropped.
    """
    names = [field.name for field in problem.unknown_fields]
    constants = {name: sympy.Symbol(name) for name in names}
    conditions = (
        replace(condition, residual=substitute_fields(condition.residual, constants, {}))
        for condition in problem.conditions
        if any(partial.field not in names for partial in problem.find_partials(condition.residual))
    )
    unknowns = []
    for field in problem.unknown_fields:
        low = max(field.low, 0) if is_logarithmic(problem, field) else field.low
        unknowns.append(Unknown(field.name, float(sample_guess(problem, field).mean()), low, field.high))
    return replace(
        problem,
        fields=tuple(field for field in problem.fields if field.is_state),
        conditions=tuple(conditions),
        costs=tuple(
            cost for cost, rows in zip(problem.costs, problem.data, strict=True) if rows.field not in names
        ),
        unknowns=(*problem.unknowns, *unknowns),
        unknown_fields=(),
    )


def has_sources(problem: Problem) -> bool:
    """Return True if `problem` has missing conditions, or an unknown field that is no coefficient."""
    return problem.has_missing_conditions or not all(
        is_coefficient(problem, field) for field in problem.unknown_fields
    )


def _balance_levels(problem: Problem) -> dict[str, float]:
    """Return name -> a level from dimensional analysis, where the guess of `problem` is far from it.

    Only coefficients and constants get one, with the sign of their guess and within their bounds.
    """
    level_problem = _build_level_problem(problem)
    sources = [field.name for field in problem.unknown_fields if not is_coefficient(problem, field)]
    magnitudes = estimate_magnitudes(level_problem)
    levels = {}
    for index, unknown in enumerate(level_problem.unknowns):
        level = (
            replace(unknown, guess=math.copysign(magnitudes.unknowns[index], unknown.guess))
            .clip_guess()
            .guess
        )
        is_far = unknown.guess and level and not 1 / MAX_SIZE_RATIO < unknown.guess / level < MAX_SIZE_RATIO
        if is_far and unknown.name not in sources and index not in magnitudes.locations:
            levels[unknown.name] = level
    return levels


def generate_starts(problem: Problem, request: TrainingRequest) -> Iterator[Scales]:
    """Yield scales of `problem` at its guesses, and then at other levels of its coefficients and constants.

    Those come from dimensional analysis, and from a global search with the seed and deadline of `request`.
    The search takes each field as uniform, so it does not apply to sources.
    """
    yield estimate_start_scales(problem)
    level_problem = _build_level_problem(problem)
    if problem.integrals or not level_problem.data:
        return
    if levels := _balance_levels(problem):
        yield estimate_start_scales(problem, levels)
    if has_sources(problem) or problem.jump_conditions:
        return
    searched_scales = search_start(
        level_problem, request.seed, 0, request.deadline.take_fraction(SEARCH_TIME_FRACTION)
    )
    if searched_scales:
        yield estimate_start_scales(problem, searched_scales.problem.guesses)


def propose_scales(scales: Scales, fields: FieldModel) -> Scales | None:
    """Return the scales of `scales.problem` that the networks `fields` show, or None if `scales` are near."""
    problem = scales.problem
    values = fields.at(sample_region_points(problem, SCALING_POINT_COUNT))
    coefficients = [field.name for field in problem.unknown_fields if is_coefficient(problem, field)]
    levels = {name: float(values[name].mean()) for name in coefficients} | fields.evaluate_unknowns()
    if not np.isfinite([*levels.values(), *(values[name].sum() for name in problem.names)]).all():
        return None
    estimated = estimate_start_scales(problem, levels)
    offsets = dict(estimated.offsets)
    sizes = dict(estimated.sizes)
    for name in problem.states:
        offsets[name] = float(np.clip(offsets[name], values[name].min(), values[name].max()))
        size = float(abs(values[name] - offsets[name]).max())
        sizes[name] = size if size > MIN_SIZE_FRACTION * scales.sizes[name] else scales.sizes[name]
    ratios = {name: sizes[name] / scales.sizes[name] for name in (*problem.states, *levels)}
    # A constant or a coefficient that may change its sign can be near zero at any size.
    for name in levels:
        if not any(field.name == name and is_logarithmic(problem, field) for field in problem.unknown_fields):
            ratios[name] = max(ratios[name], 1)
            sizes[name] = max(sizes[name], scales.sizes[name])
    is_near = all(abs(math.log(ratio)) < math.log(MAX_SIZE_RATIO) for ratio in ratios.values())
    return None if is_near else replace(estimated, offsets=offsets, sizes=sizes)
