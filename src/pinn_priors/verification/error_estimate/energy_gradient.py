"""The gradient of an energy by the weights, integrated by parts.

Near a minimum the terms of the gradient cancel, and a quadrature's error would exceed their sum. After
integration by parts they cancel point by point, so that the error is relative to the residual.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import sympy
import torch
from torch import Tensor

from pinn_priors.methods.network.energy_quadrature import AdaptiveQuadrature
from pinn_priors.networks.autodiff.reverse_mode import compute_weight_gradients
from pinn_priors.problems.loss import ENERGY, build_loss_terms
from pinn_priors.problems.model import INTERIOR, Problem, Region
from pinn_priors.problems.partials import Partial, differentiate, differentiate_by_symbol
from pinn_priors.training.loss.field_model import FieldModel, get_trainable_weights
from pinn_priors.training.sampling.cell_quadrature import Cells

Variation = Mapping[Region, Mapping[Partial, sympy.Expr]]
"""A linear functional: per region, the integrand's coefficient of each derivative of the fields' change."""

CHUNK_POINT_COUNT = 4096
"""The points per backward pass, which bounds the memory."""


def build_variation(fields: FieldModel) -> Variation:
    """Return the first variation of the energy loss of `fields`, integrated by parts as far as possible.

    The interior then has the residuals of the equations, and the faces those of the natural conditions.
    """
    ansatz = fields.ansatz
    problem = ansatz.problem
    pending = []
    for term in build_loss_terms(problem, ansatz.scales, [ENERGY], energy=ansatz.energy):
        factor = fields.settings.training.weights[ENERGY] / (term.units[0] if term.units else 1.0)
        density = sympy.Add(*(root**2 for root in term.roots), term.remainder)
        for partial in problem.find_partials(density):
            pending.append((term.region, partial, factor * differentiate_by_symbol(density, partial.symbol)))
    variation: dict[Region, dict[Partial, sympy.Expr]] = defaultdict(lambda: defaultdict(sympy.Add))
    while pending:
        region, partial, coefficient = pending.pop()
        index = next((index for index, name in enumerate(partial.by) if name not in region.at), None)
        if index is None:
            variation[region][partial] += coefficient
            continue
        axis = problem.domain[partial.by[index]]
        lower = Partial(partial.field, partial.by[:index] + partial.by[index + 1 :])
        pending.append((region, lower, -differentiate(coefficient, axis.name, problem.dependence)))
        for end, sign in () if axis.periodic else ((axis.low, -1), (axis.high, 1)):
            face = Region(tuple(sorted([*region.fixed_coordinates, (axis.name, end)])))
            pending.append((face, lower, sign * coefficient))
    return variation


def _project_cells(problem: Problem, cells: Cells, region: Region) -> Cells:
    """Return the sides of the interior `cells` of `problem` that lie in `region`: a face, edge or corner."""
    axes = problem.geometry.axes
    is_adjacent = np.ones(len(cells), bool)
    for column, axis in enumerate(axes):
        if axis.name in region.at:
            fraction = (region.at[axis.name] - axis.low) / axis.length
            centers = cells.lows[:, column] + cells.widths[:, column] / 2
            is_adjacent &= abs(fraction - centers) < 0.501 * cells.widths[:, column]
    is_free = [axis.name not in region.at for axis in axes]
    return Cells(cells.lows[is_adjacent][:, is_free], cells.widths[is_adjacent][:, is_free])


@torch.enable_grad()
def compute_half_gradient(fields: FieldModel, variation: Variation, quadrature: AdaptiveQuadrature) -> Tensor:
    """Return half the gradient of an energy by the weights of `fields`, from its `variation`, as [weight].

    The integrals are taken on the interior cells of `quadrature`, and on their sides.
    """
    problem = quadrature.problem
    rewrite = fields.ansatz.rewrite_expression
    weights = list(get_trainable_weights(fields).values())
    gradient = torch.zeros_like(fields.get_flat_weights())
    for region, coefficients in variation.items():
        cells = _project_cells(problem, quadrature.cells[INTERIOR], region)
        rule = cells.build_rule([quadrature.node_count] * cells.axis_count)
        sample = problem.geometry.sample_interior(rule, region.at)
        values = fields.build_evaluator([rewrite(formula) for formula in coefficients.values()])(
            sample.points
        )
        # A coefficient may be 0/0 on an axis of symmetry, where its limit is zero.
        cotangents = torch.from_numpy(np.nan_to_num(values, posinf=0, neginf=0) * sample.weights).T
        points = torch.from_numpy(np.stack([sample.points[name] for name in fields.ansatz.inputs], 1))
        planned = fields.plan_derivatives([rewrite(partial.symbol) for partial in coefficients], fold=False)
        for chunk, cotangent in zip(
            points.split(CHUNK_POINT_COUNT), cotangents.split(CHUNK_POINT_COUNT), strict=True
        ):
            blocks = compute_weight_gradients(fields.evaluate_formulas(*planned, chunk), weights, cotangent)
            gradient += torch.cat([block.flatten() for block in blocks])
    return gradient / 2
