"""The first cells of an energy's quadrature: few, but enough to integrate its loads and coefficients.

The edges around a narrow feature form a tensor grid, whose thin cells run through the whole domain. Blocks of
that grid are merged wherever one Gauss rule gives the same integrals.
"""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
import sympy

from pinn_priors.numerics.interval_mesh import merge_edges, subdivide_cells
from pinn_priors.problems.analysis.energy.model import Density
from pinn_priors.problems.analysis.feature_edges import find_feature_edges
from pinn_priors.problems.analysis.nonsmooth_features import KINKS
from pinn_priors.problems.data.signals import Signal
from pinn_priors.problems.model import Problem, Region
from pinn_priors.training.sampling.cell_quadrature import Cells

UNIFORM_CELL_COUNT = 16
"""Without features, the box has about this many cells."""

MAX_FEATURE_CELLS = (4000, 100, 24)
"""Per axis, for 1 to 3 coordinates: the limit on the tensor grid, which is integrated once."""

SUBCELL_COUNTS = (2, 3, 2)
"""For 1 to 3 coordinates, the grid divides each cell at a feature, which may span ten deviations, further."""

MERGE_TOLERANCE = 1e-4
"""A merged cell changes each integral by less than this fraction of the integral of its absolute value."""

KINK_MERGE_TOLERANCE = 1e-10
"""The same for a function with jumps or kinks, whose error later bisections would lower only slowly."""

Block = tuple[slice, ...]
"""The indices of a box of cells in a tensor grid."""


def _count_uniform_cells(problem: Problem) -> dict[str, int]:
    """Return coordinate -> the number of equal cells along it, for about `UNIFORM_CELL_COUNT` in `problem`.

    A long box gets more cells along its length, but fewer than would make them cubes.
    """
    root_lengths = np.sqrt([axis.length for axis in problem.coordinates])
    counts = root_lengths * (UNIFORM_CELL_COUNT / root_lengths.prod()) ** (1 / len(root_lengths))
    return {
        name: int(np.clip(round(count), 1, UNIFORM_CELL_COUNT))
        for name, count in zip(problem.domain, counts, strict=True)
    }


def _list_coefficients(problem: Problem, density: Density) -> list[sympy.Expr]:
    """Return the loads and the stiffnesses in `density` that vary with the coordinates of `problem`."""
    symbols = [partial.symbol for partial in problem.find_partials(density.integrand)]
    coefficients = [root.diff(symbol) ** 2 for root in density.roots for symbol in symbols]
    # A nonlinear term's dependence on the coordinates shows at any value of the fields.
    unit_fields = dict.fromkeys(symbols, sympy.S.One)
    coefficients += [density.remainder.diff(symbol).xreplace(unit_fields) for symbol in symbols]
    return [coefficient for coefficient in dict.fromkeys(coefficients) if coefficient.free_symbols]


def _integrate_coefficients(
    problem: Problem, region: Region, coefficients: list[sympy.Expr], cells: Cells, node_count: int
) -> np.ndarray:
    """Return [cell, coefficient]: weighted integrals of `coefficients` over `cells` of `problem`'s `region`.

    The rule has `node_count` nodes per axis. The weight has no symmetry, so that no error cancels by chance.
    """
    rule = cells.build_rule([node_count] * cells.axis_count)
    sample = problem.geometry.sample_interior(rule, region.at)
    weights = sample.weights * np.exp(sum(rule.unit_points))
    values = weights[:, None] * problem.evaluate(coefficients, sample.points)
    return values.reshape(len(cells), node_count**cells.axis_count, len(coefficients)).sum(1)


def _convert_blocks(blocks: Sequence[Block], edges: Sequence[np.ndarray]) -> Cells:
    """Return one cell for each of `blocks` in the tensor grid that has `edges` per axis."""
    ends = np.array(
        [
            [axis_edges[[span.start, span.stop]] for span, axis_edges in zip(block, edges, strict=True)]
            for block in blocks
        ]
    )
    return Cells(ends[..., 0], ends[..., 1] - ends[..., 0])


def _split_block(block: Block) -> list[Block]:
    """Return the two halves of `block` along the axis in which it has the most cells."""
    axis = int(np.argmax([span.stop - span.start for span in block]))
    span = block[axis]
    middle = (span.start + span.stop) // 2
    halves = (slice(span.start, middle), slice(middle, span.stop))
    return [(*block[:axis], half, *block[axis + 1 :]) for half in halves]


def build_initial_cells(problem: Problem, density: Density, node_count: int) -> Cells:
    """Return cells in the region of `density` that resolve the features of its loads and coefficients.

    They are in the unit cube of that region of `problem`, and are for a rule of `node_count` nodes per axis.
    """
    names = [axis.name for axis in problem.geometry.list_free_axes(density.region.at)]
    if not names:
        return Cells.from_edges([])
    uniform_counts = _count_uniform_cells(problem)
    feature_edges = find_feature_edges(problem, problem.central_design, MAX_FEATURE_CELLS)
    subcell_count = SUBCELL_COUNTS[len(problem.coordinates) - 1]
    uniform_edges = [np.linspace(0, 1, uniform_counts[name] + 1) for name in names]
    edges = [
        merge_edges(uniform, subdivide_cells(np.array(feature_edges[name]), subcell_count))
        for uniform, name in zip(uniform_edges, names, strict=True)
    ]
    coefficients = _list_coefficients(problem, density)
    grid_integrals = _integrate_coefficients(
        problem, density.region, coefficients, Cells.from_edges(edges), node_count
    )
    has_kinks = [coefficient.has(*KINKS, Signal) for coefficient in coefficients]
    tolerances = np.where(has_kinks, KINK_MERGE_TOLERANCE, MERGE_TOLERANCE) * abs(grid_integrals).sum(0)
    grid_integrals = grid_integrals.reshape(*(len(axis_edges) - 1 for axis_edges in edges), len(coefficients))
    spans = (
        [slice(*ends) for ends in pairwise(np.searchsorted(axis_edges, uniform))]
        for axis_edges, uniform in zip(edges, uniform_edges, strict=True)
    )
    pending = list(product(*spans))
    accepted = []
    while pending:
        cells = _convert_blocks(pending, edges)
        integrals = _integrate_coefficients(problem, density.region, coefficients, cells, node_count)
        halves = []
        for block, integral in zip(pending, integrals, strict=True):
            error = integral - grid_integrals[block].sum(tuple(range(len(block))))
            is_divisible = any(span.stop - span.start > 1 for span in block)
            if is_divisible and (abs(error) > tolerances).any():
                halves += _split_block(block)
            else:
                accepted.append(block)
        pending = halves
    return _convert_blocks(accepted, edges)
