"""A quadrature for the energy, refined wherever training exploits the gaps between its points.

A step can lower the energy on the points and raise the true energy. A rule of higher order on the same cells
detects that, and the difference between the two rules locates it.
"""

import copy
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.methods.network.energy_cells import build_initial_cells
from pinn_priors.methods.network.surrogate.energy_designs import build_design_fractions
from pinn_priors.problems.analysis.energy.model import Density
from pinn_priors.problems.analysis.parametric.designs import interpolate_range
from pinn_priors.problems.analysis.parametric.trends import DesignTrends
from pinn_priors.problems.geometry.unit_cube import WeightedUnitPoints
from pinn_priors.problems.loss import ENERGY, list_sampled_regions
from pinn_priors.problems.model import Problem, Region
from pinn_priors.training.loss.energy_form import build_energy_form
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.optimizers.linearization import MAX_GRAM_SIZE, MAX_WIDE_ENTRIES
from pinn_priors.training.sampling.cell_quadrature import Cells

NODE_COUNTS = (20, 5, 4)
"""The Gauss nodes per axis of a cell, for 1 to 3 coordinates. On a line, points cost less than overhead."""

VALIDATION_EXTRA_NODES = 2
"""The validation rule has this many more nodes per axis."""

MAX_ERROR_RATIO = 1.0
"""Cells are refined while the rule's error in a change of the energy exceeds this times its decrease."""

ROUNDING_ERROR = 1e-14
"""The error of a computed change of the energy, whose unit is the energy that the solution stores."""

MARKED_FRACTION = 0.8
"""One round bisects the fewest cells that hold this fraction of the error."""

MAX_ROUNDS = 3
"""The rounds of bisection for one change of the weights."""

MAX_POINTS = 12_000
"""A region is refined up to this many points, which limits the cost of a step."""

MAX_PARAMETRIC_POINTS = 24_000
"""That limit for the points of all designs together."""


class AdaptiveQuadrature:
    """Gauss rules on cells of each region of `problem`. The cells start at its features, and are refined."""

    def __init__(self, problem: Problem, weight_count: int = 0, trends: DesignTrends | None = None) -> None:
        """Divide each region of `problem` into cells that resolve its energy's loads and coefficients.

        Refinement stays within the residuals that Levenberg-Marquardt supports for `weight_count` weights.
        With parameters, whose scales have `trends`, each rule is repeated at several designs.
        """
        self.problem = problem
        self.trends = trends
        self.design_fractions = build_design_fractions(trends)
        """[design, parameter]: fractions of the parameters' ranges."""
        self.node_count = NODE_COUNTS[len(problem.coordinates) - 1]
        densities = {region: Density(region, (), sympy.S.Zero) for region in list_sampled_regions(problem)}
        densities |= {density.region: density for density in build_energy_form(problem).densities}
        self.max_points = MAX_POINTS
        if weight_count > MAX_GRAM_SIZE:
            root_count = sum(len(density.roots) for density in densities.values())
            # Half of the residuals are left for `raise_order`.
            self.max_points = min(MAX_GRAM_SIZE, MAX_WIDE_ENTRIES // weight_count) // (2 * root_count)
        if len(self.design_fractions) > 1:
            self.max_points = min(self.max_points, MAX_PARAMETRIC_POINTS // len(self.design_fractions))
        self.cells = {
            region: build_initial_cells(problem, density, self.node_count)
            for region, density in densities.items()
        }

    def build_rule(self, region: Region) -> WeightedUnitPoints:
        """Return the training points of `region` in its unit cube, with the weights of a mean."""
        cells = self.cells[region]
        unit_points, weights = cells.build_rule([self.node_count] * cells.axis_count)
        count = len(self.design_fractions)
        columns = [np.tile(column, count) for column in unit_points]
        columns += [column.repeat(len(weights)) for column in self.design_fractions.T]
        return WeightedUnitPoints(columns, np.tile(weights, count) / count)

    def list_designs(self) -> dict[str, np.ndarray]:
        """Return parameter name -> [design, 1]: the designs at which each rule is repeated."""
        pairs = zip(self.problem.parameters, self.design_fractions.T, strict=True)
        return {axis.name: interpolate_range(axis, fractions[:, None]) for axis, fractions in pairs}

    def raise_order(self) -> "AdaptiveQuadrature":
        """Return a quadrature on the current cells with one more node per axis and per parameter."""
        finer = copy.copy(self)
        finer.cells = dict(self.cells)
        finer.node_count += 1
        finer.design_fractions = build_design_fractions(self.trends, extra_nodes=1)
        return finer

    def bisect_cells(self, region: Region, is_split: np.ndarray) -> bool:
        """Halve the cells of `region` where `is_split`, [cell, axis], unless that exceeds `max_points`.

        Return whether they were halved.
        """
        cells = self.cells[region].bisect_cells(is_split)
        is_within_limit = len(cells) * self.node_count**cells.axis_count <= self.max_points
        if is_within_limit:
            self.cells[region] = cells
        return is_within_limit


class _WeightChange(NamedTuple):
    """The flat network weights before and after some steps of training."""

    before: np.ndarray
    after: np.ndarray


class _CellChanges(NamedTuple):
    """The change of the energy in each cell of a region. Both arrays have the shape [cell]."""

    values: np.ndarray
    """By the validation rule."""
    errors: np.ndarray
    """The absolute difference between that and the training rule."""


class QuadratureValidator:
    """Integrates the energy of the networks `fields` cell by cell, and refines `quadrature`."""

    def __init__(self, fields: FieldModel, quadrature: AdaptiveQuadrature) -> None:
        """Compile the energy densities of `fields`, whose weights the methods overwrite, for `quadrature`."""
        self.fields = fields
        self.quadrature = quadrature
        weight = fields.settings.training.weights[ENERGY]
        self._evaluators = {}
        for term in fields.ansatz.build_loss_terms([ENERGY]):
            density = Density(term.region, term.roots, term.remainder)
            self._evaluators[term.region] = fields.build_evaluator([weight * density.integrand])

    def measure_change(self, before: np.ndarray, after: np.ndarray) -> float:
        """Return the change of the loss from the flat weights `before` to `after`, by the validation rule."""
        total_change = 0.0
        for region in self._evaluators:
            cells = self.quadrature.cells[region]
            extra_nodes = np.full(cells.axis_count, VALIDATION_EXTRA_NODES)
            total_change += self._integrate_change(
                _WeightChange(before, after), region, cells, extra_nodes
            ).sum()
        return float(total_change)

    def validate_change(self, before: np.ndarray, after: np.ndarray) -> float:
        """Return the change of the loss from the flat weights `before` to `after`, by the validation rule.

        Cells are first bisected where the training rule misses too much of that change.
        """
        weights = _WeightChange(before, after)
        for remaining_rounds in range(MAX_ROUNDS, -1, -1):
            changes = {region: self._compare_rules(weights, region) for region in self._evaluators}
            total_change = float(sum(change.values.sum() for change in changes.values()))
            errors = np.sort(np.concatenate([change.errors for change in changes.values()]))[::-1]
            is_inaccurate = errors.sum() > max(-MAX_ERROR_RATIO * total_change, ROUNDING_ERROR)
            if not (is_inaccurate and remaining_rounds):
                break
            threshold = errors[np.searchsorted(errors.cumsum(), MARKED_FRACTION * errors.sum())]
            were_bisected = [
                self._bisect_cells(weights, region, change.values, change.errors >= threshold)
                for region, change in changes.items()
            ]
            if not any(were_bisected):
                break
        return total_change

    def _integrate_change(
        self, weights: _WeightChange, region: Region, cells: Cells, extra_nodes: np.ndarray
    ) -> np.ndarray:
        """Return [cell]: how the loss in the `cells` of `region` changes between the two `weights`.

        The rule has `extra_nodes`, [axis], more nodes than the training rule.
        """
        rule = cells.build_rule((self.quadrature.node_count + extra_nodes).tolist())
        sample = self.quadrature.problem.geometry.sample_interior(rule, region.at)
        points = {**sample.points, **self.quadrature.list_designs()}
        self.fields.set_weights(weights.before)
        densities_before = self._evaluators[region](points)[0]
        self.fields.set_weights(weights.after)
        densities_after = self._evaluators[region](points)[0]
        changes = (densities_after - densities_before).reshape(-1, len(sample.weights)).mean(0)
        return (sample.weights * changes).reshape(len(cells), -1).sum(1)

    def _compare_rules(self, weights: _WeightChange, region: Region) -> _CellChanges:
        """Return each cell's change of the loss in `region` between the two `weights`, and its error."""
        cells = self.quadrature.cells[region]
        extra_nodes = np.zeros(cells.axis_count, int)
        training = self._integrate_change(weights, region, cells, extra_nodes)
        validation = self._integrate_change(weights, region, cells, extra_nodes + VALIDATION_EXTRA_NODES)
        return _CellChanges(validation, abs(validation - training))

    def _bisect_cells(
        self, weights: _WeightChange, region: Region, changes: np.ndarray, is_marked: np.ndarray
    ) -> bool:
        """Bisect the cells of `region` at which `is_marked` is True, along the axes that cause their error.

        `changes`, [cell], are the validated changes of the loss between the two `weights`. An axis's error is
        that of the rule which has the training rule's nodes along that axis only. Return whether any changed.
        """
        cells = self.quadrature.cells[region]
        if not (cells.axis_count and is_marked.any()):
            return False
        marked = cells.select_cells(is_marked)
        estimates = [
            self._integrate_change(weights, region, marked, extra_nodes)
            for extra_nodes in VALIDATION_EXTRA_NODES * (1 - np.eye(cells.axis_count, dtype=int))
        ]
        axis_errors = abs(np.transpose(estimates) - changes[is_marked, None])
        is_split = np.zeros(cells.lows.shape, bool)
        is_split[is_marked] = axis_errors >= axis_errors.max(1, keepdims=True) / 2
        return self.quadrature.bisect_cells(region, is_split)
