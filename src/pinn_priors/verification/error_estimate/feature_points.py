"""Points that resolve every narrow feature of a problem's formulas, which random points may miss.

The features are located by interval arithmetic, and so independently of any sample.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pinn_priors.problems.analysis.feature_edges import SINGLE_CELL, Edges, find_feature_edges
from pinn_priors.problems.functions import NumericFunction
from pinn_priors.problems.model import Problem, Region
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.sampling.regions import RegionSampler
from pinn_priors.training.sampling.sampler import Sample

POINT_COUNT = 3000
"""The points per region, which are divided equally among the cells between the features."""

MAX_CELLS = 1000
"""Per coordinate. Any more features are as dense as the points."""

POLE_MARGIN = 3e-3
"""The fraction of a range next to a pole, as of 1/r, that is omitted. The residual is unbounded there."""


@np.errstate(all="ignore")
def _has_pole(problem: Problem, name: str, position: float) -> bool:
    """Return True if a formula of `problem` is not finite where the coordinate `name` equals `position`."""
    residuals = [equation.residual for equation in problem.equations]
    symbols = [partial.symbol for partial in problem.find_partials(*residuals)]
    symbols += [integral.symbol for integral in problem.integrals]
    point = {axis.name: axis.midpoint for axis in problem.coordinates} | {
        symbol.name: 1.0 for symbol in symbols
    }
    return not np.isfinite(problem.evaluate(residuals, point | {name: np.array(position)})).all()


def _find_edges(problem: Problem) -> dict[str, Edges]:
    """Return, by coordinate, the fractions of its range that bound the features of `problem`, but no pole."""
    # The values that a window inherits from the previous one are no formula.
    conditions = tuple(
        condition for condition in problem.conditions if not condition.residual.has(NumericFunction)
    )
    problem = replace(problem, conditions=conditions)
    all_edges = find_feature_edges(problem, problem.central_design, [MAX_CELLS] * len(problem.coordinates))
    for axis in problem.coordinates:
        if all_edges[axis.name] != SINGLE_CELL:
            low = POLE_MARGIN * _has_pole(problem, axis.name, axis.low)
            high = 1 - POLE_MARGIN * _has_pole(problem, axis.name, axis.high)
            all_edges[axis.name] = tuple(np.unique(np.clip(all_edges[axis.name], low, high)).tolist())
    return all_edges


def _move_to_features(
    problem: Problem, region: Region, sample: Sample, edges: Mapping[str, Edges], rng: np.random.Generator
) -> Sample:
    """Return points like those of `sample`, of which each cell between `edges` has an equal share.

    They are in `region` of `problem`, which is a whole section, and are drawn from `rng`. `edges` has, by
    coordinate, fractions of its range. The weights are those of a mean over the bounding box.
    """
    points = sample.points[rng.integers(len(sample.points), size=POINT_COUNT)]
    weights = np.full(POINT_COUNT, 1 / POINT_COUNT)
    for column, axis in enumerate(problem.inputs.values()):
        if axis in problem.parameters:
            points[:, column] = axis.midpoint
        elif axis.name not in region.at:
            widths = np.diff(edges[axis.name])
            cells = rng.integers(len(widths), size=POINT_COUNT)
            fractions = np.array(edges[axis.name])[cells] + widths[cells] * rng.random(POINT_COUNT)
            points[:, column] = axis.low + axis.length * fractions
            weights *= widths[cells] * len(widths)
    is_inside = problem.geometry.contains(dict(zip(problem.inputs, points.T, strict=True)))
    normals = {name: np.full(is_inside.sum(), values[0]) for name, values in sample.normals.items()}
    return Sample(points[is_inside], weights[is_inside], weights[is_inside], normals=normals)


def build_feature_batch(objective: Objective, rng: np.random.Generator) -> Batch | None:
    """Return a batch for the loss `objective` from `rng`, with points in each narrow feature of a formula.

    Surfaces and interfaces keep their usual points. The result is None if there are no features.
    """
    problem = objective.settings.problem
    edges = _find_edges(problem)
    if all(axis_edges == SINGLE_CELL for axis_edges in edges.values()):
        return None
    sampler = objective.sampler
    assert isinstance(sampler, RegionSampler)
    samples = sampler.draw_samples(rng, None)
    for region, name in sampler.set_names.items():
        is_flat = problem.geometry.is_box or not samples[name].normals
        if region.is_whole_section and is_flat and sampler.get_free_inputs(region):
            samples[name] = _move_to_features(problem, region, samples[name], edges, rng)
    return objective.build_batch(samples)
