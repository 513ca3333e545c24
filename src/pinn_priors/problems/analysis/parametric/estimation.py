"""Estimate the scales of a parametric problem from those of a few designs, or from observed sizes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import sympy

from pinn_priors.problems.analysis.parametric.amplitudes import find_amplitudes
from pinn_priors.problems.analysis.parametric.designs import (
    list_probe_designs,
    sample_designs,
    stack_designs,
    substitute_design,
)
from pinn_priors.problems.analysis.parametric.similarity import find_scaled_out_parameters
from pinn_priors.problems.analysis.parametric.trends import (
    SLOPE_DIGITS,
    DesignTrends,
    Slopes,
    fit_bend,
    fit_power_law,
)
from pinn_priors.problems.analysis.scaling import ScaleEstimator, Scales
from pinn_priors.problems.designs import Design
from pinn_priors.problems.model import CoordinateArrays, Problem

OFFSET_TOLERANCE = 1e-3
"""An offset follows its trend if it is within this fraction of the field's size."""


def estimate_parametric_scales(
    problem: Problem, estimate_design_scales: Callable[[Problem], Scales]
) -> Scales:
    """Return the scales of `problem` at its nominal design, with their trends in its parameters.

    `estimate_design_scales` gives the scales of a problem without parameters. The trends are fitted to its
    results near both ends of each parameter's range.
    """
    designs = list_probe_designs(problem.parameters)
    probes = [estimate_design_scales(substitute_design(problem, design)) for design in designs]
    probes = list(map(_adopt_ambient_offsets, probes))
    columns = stack_designs(designs)
    for name in problem.names:
        if not _has_affine_offset(problem, columns, probes, name):
            probes = [_centre_offset(probe, name) for probe in probes]
    trends = DesignTrends(
        problem.parameters,
        offset_slopes={name: _fit_offset_slopes(problem, columns, probes, name) for name in problem.names},
        wavenumber_exponents={
            name: fit_power_law(problem.parameters, columns, np.array([s.wavenumbers[name] for s in probes]))
            for name in problem.domain
        },
        start_time=problem.time.low if problem.time else 0.0,
    )
    scales = replace(probes[0], problem=problem, trends=trends)
    scales = replace(scales, trends=replace(trends, amplitudes=find_amplitudes(scales)))
    scales = _add_size_exponents(scales, columns, probes)
    assert scales.trends
    return replace(scales, trends=replace(scales.trends, scaled_out=find_scaled_out_parameters(scales)))


def _adopt_ambient_offsets(scales: Scales) -> Scales:
    """Return one design's `scales`, with each offset within the values that the side conditions suggest.

    A condition suggests the value at which it holds without derivatives, such as the ambient one of a Robin
    condition. Only a field without a prescribed value moves, since at some designs it barely leaves that.
    """
    problem = scales.problem
    suggestions = defaultdict(list)
    prescribed_names = set()
    for condition in problem.side_conditions:
        derivatives = [partial.symbol for partial in problem.find_partials(condition.residual) if partial.by]
        at_rest = condition.residual.xreplace(dict.fromkeys(derivatives, sympy.S.Zero))
        if prescribed := problem.find_prescribed_value(at_rest):
            values = scales.sample_expression(prescribed.value, condition.region)
            suggestions[prescribed.field].append(float(values.mean()))
            if not derivatives:
                prescribed_names.add(prescribed.field)
    offsets = {
        name: min(max(scales.offsets[name], min(values)), max(values))
        for name, values in suggestions.items()
        if name not in prescribed_names
    }
    return replace(scales, offsets={**scales.offsets, **offsets})


def _add_size_exponents(scales: Scales, designs: CoordinateArrays, probes: list[Scales]) -> Scales:
    """Return the parametric `scales` with the power laws of the sizes in `probes`, the scales at `designs`.

    Each exponent follows from the two ends of its own range, so that an exact power law is found exactly.
    """
    assert scales.trends
    problem = scales.problem
    amplitudes = abs(problem.evaluate([scales.trends.build_amplitude_factor()], designs)[:, 0])
    exponents: dict[str, dict[str, float]] = {name: {} for name in problem.names}
    for index, parameter in enumerate(problem.parameters):
        ends = slice(1 + 2 * index, 3 + 2 * index)
        end_designs = {parameter.name: designs[parameter.name][ends]}
        for name in problem.names:
            sizes = np.array([probe.sizes[name] for probe in probes[ends]]) / amplitudes[ends]
            exponents[name] |= fit_power_law([parameter], end_designs, sizes)
    return replace(scales, trends=replace(scales.trends, size_exponents=exponents))


def _has_affine_offset(problem: Problem, designs: CoordinateArrays, probes: list[Scales], name: str) -> bool:
    """Return True if the offset of the field `name` is affine in the parameters of `problem`.

    `probes` are the scales at `designs`, parameter -> [design], and the first is the nominal one.
    """
    slopes = _fit_offset_slopes(problem, designs, probes, name)
    shifts = sum(slope * (designs[key] - designs[key][0]) for key, slope in slopes.items())
    errors = np.array([probe.offsets[name] for probe in probes]) - probes[0].offsets[name] - shifts
    return bool((abs(errors) < OFFSET_TOLERANCE * np.array([probe.sizes[name] for probe in probes])).all())


def _centre_offset(scales: Scales, name: str) -> Scales:
    """Return one design's `scales`, with the middle of its prescribed values as the field `name`'s offset.

    The estimate moves an offset from there to the field's origin at some designs, which no trend can follow.
    """
    return replace(scales, offsets={**scales.offsets, name: ScaleEstimator(scales.problem).centres[name]})


def _fit_offset_slopes(
    problem: Problem, designs: CoordinateArrays, probes: list[Scales], name: str
) -> Slopes:
    """Return the slopes of the offset of the field `name` of `problem` in its parameters.

    `probes` are the scales at `designs`, parameter -> [design], and the first is the nominal one. An error of
    the fit counts in units of the field's size at that design.
    """
    sizes = np.array([probe.sizes[name] for probe in probes])
    shifts = np.array([probe.offsets[name] - probes[0].offsets[name] for probe in probes])
    steps = np.transpose([(designs[p.name] - designs[p.name][0]) / p.length for p in problem.parameters])
    changes = np.linalg.lstsq(steps / sizes[:, None], shifts / sizes)[0]
    return {
        parameter.name: change / parameter.length
        for parameter, change in zip(problem.parameters, changes.tolist(), strict=True)
        if round(change / sizes.min(), SLOPE_DIGITS)
    }


def fit_size_trends(scales: Scales, sizes: Mapping[str, np.ndarray]) -> Scales:
    """Return the parametric `scales` with trends fitted to `sizes`: field -> [sample design], all positive.

    The trends in the parameters that are scaled out are exact, and stay.
    """
    assert scales.trends
    problem = scales.problem
    trends = scales.trends
    designs = sample_designs(problem.parameters)

    def divide_by_trend(name: str, candidate: DesignTrends) -> np.ndarray:
        return sizes[name] / abs(problem.evaluate([candidate.build_size_factor(name)], designs)[:, 0])

    nominal_sizes = dict(scales.sizes)
    for name in sizes:
        exact = {key: value for key, value in trends.size_exponents[name].items() if key in trends.scaled_out}
        trends = trends.replace_size_law(name, exact, None)
        bend = fit_bend(trends.input_parameters, designs, divide_by_trend(name, trends))
        trends = trends.replace_size_law(name, exact, bend)
        exponents = fit_power_law(trends.input_parameters, designs, divide_by_trend(name, trends))
        trends = trends.replace_size_law(name, {**exact, **exponents}, bend)
        nominal_sizes[name] = geometric_mean(divide_by_trend(name, trends).tolist())
    return replace(scales, sizes=nominal_sizes, trends=trends)


def fix_design(scales: Scales, design: Design | None = None) -> Scales:
    """Return the scales of the one `design` of the parametric `scales.problem`, by default its nominal one.

    Their problem has no parameters. The scales of a problem without parameters are returned unchanged. A size
    is the nominal one where it would be zero.
    """
    trends = scales.trends
    if not trends:
        return scales
    problem = scales.problem
    values = design or trends.nominal_design

    def evaluate(formula: sympy.Expr) -> float:
        return float(problem.evaluate([formula], values)[0])

    return Scales(
        substitute_design(problem, values),
        {name: offset + evaluate(trends.build_offset_shift(name)) for name, offset in scales.offsets.items()},
        {
            name: size * (abs(evaluate(trends.build_size_factor(name))) or 1.0)
            for name, size in scales.sizes.items()
        },
        {
            name: wavenumber * evaluate(trends.build_wavenumber_factor(name))
            for name, wavenumber in scales.wavenumbers.items()
        },
    )


def list_probe_scales(scales: Scales) -> list[Scales]:
    """Return `scales` at the nominal design, and near each end of each parameter's range if there are any."""
    return [fix_design(scales, design) for design in list_probe_designs(scales.problem.parameters)]
