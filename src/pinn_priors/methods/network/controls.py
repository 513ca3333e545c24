"""Train a problem with controls, so that the loss determines each of them."""

from dataclasses import replace

import numpy as np

from pinn_priors.methods.network.default_settings import build_network_options
from pinn_priors.methods.network.optimal_control import MIN_COST_WEIGHT, CostWindow
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.costs import (
    balance_costs,
    build_roughness_cost,
    compute_cost_size,
    find_cost_free_controls,
)
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import Cost
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.settings import Settings

CONTROL_CHANGE = 0.005
"""A control has converged if a check interval changes it nowhere by more than this fraction of its peak."""
INFEASIBLE_MISFIT = 0.03
"""A misfit above this means that the cost outweighs the conditions."""
MAX_COST_TERM = 2e-3
"""A larger weighted cost means that its size was underestimated, and slows the multipliers."""
FIRST_SMOOTHING = 1e-6
"""Over the cost's size, the first weight of the roughness. It is heavy enough to shape the whole control."""
SMOOTHING_FACTOR = 100
"""That weight falls by at most this factor from one round to the next."""
TIE_FRACTION = 2e-6
"""It falls until the penalty is this fraction of the cost, and so only breaks ties between controls."""
NEGLIGIBLE_COST = 1e-3
"""A cost near zero counts as this fraction of its size."""
DATA_WEIGHT = 1.0
"""The cost's first weight if there are data, whose small misfits hardly pull on the equations."""
DATA_WAVENUMBER_FACTOR = 5
"""The smoothest control bends between rows of data, on a finer scale than the equations suggest."""
MIN_ROUGHNESS = 1.0
"""That of a ramp over the control's size. A flatter control is weighted as if it had this roughness."""


class ControlWindow(CostWindow):
    """Minimizes the costs, balanced between subsystems. Without any cost, the roughness takes its place."""

    def __init__(self, scales: Scales, request: TrainingRequest) -> None:
        """Initialize the networks for the control problem `scales.problem`, with its costs rebalanced.

        `scales` has the fields' characteristic magnitudes. `request` has the user's networks, seed, device
        and deadline.
        """
        self.original_scales = scales
        self.controls: dict[str, np.ndarray] = {}
        """Their values at the last check."""
        super().__init__(replace(scales, problem=replace(scales.problem, costs=self._build_costs())), request)

    def _build_costs(self) -> tuple[Cost, ...]:
        """Return the tuple of cost terms to minimize: the problem's, reweighted to balance its subsystems.

        A problem without costs gets the roughness of its controls as the only term.
        """
        return balance_costs(self.original_scales) or (
            build_roughness_cost(self.original_scales, self.original_scales.problem.controls),
        )

    def _has_converged(self) -> bool:
        """Return True if the loss has converged and the controls have hardly changed since the previous call.

        The controls' values are stored for the next call. They are ignored while the cost has its initial
        weight.
        """
        values = self.sample_fields()
        previous = self.controls
        self.controls = {name: values[name] for name in self.problem.controls}
        is_stationary = all(
            abs(current - previous.get(name, np.inf)).max() <= CONTROL_CHANGE * abs(current).max()
            for name, current in self.controls.items()
        )
        return super()._has_converged() and (is_stationary or self.cost_weight == self.initial_cost_weight)

    def _measure_relative_cost(self) -> float:
        """Return the absolute value of the cost under the current networks, over its a priori magnitude."""
        costs = self.problem.costs
        return abs(self.evaluate_costs(costs)) / compute_cost_size(self.scales, costs)

    def prepare_round(self) -> bool:
        """Adjust the cost's weight or the networks' width for the next outer iteration of training.

        A weight under which the cost dominates the equations is lowered first. Return False if training has
        failed or no setting can change.
        """
        too_heavy = (
            self.misfit > INFEASIBLE_MISFIT
            or self.cost_weight * self._measure_relative_cost() > MAX_COST_TERM
        )
        if too_heavy and self.cost_weight > 2 * MIN_COST_WEIGHT:
            self._reduce_cost_weight()
            return self.record.status == "running"
        return super().prepare_round()

    def propose_scales(self) -> Scales | None:
        """Return characteristic scales that match the trained solution, for a restart of training.

        Their problem has the costs as the user stated them. The result is None if the current scales are
        close.
        """
        scales = super().propose_scales()
        return scales and replace(
            scales, problem=replace(scales.problem, costs=self.original_scales.problem.costs)
        )


class SmoothedControlWindow(ControlWindow):
    """Adds a vanishing penalty on the roughness of the controls that have no cost.

    The limit is the smoothest of the optimal controls.
    """

    def __init__(self, scales: Scales, request: TrainingRequest) -> None:
        """Initialize the networks for `scales.problem`, penalizing the roughness of controls without a cost.

        `scales` has the fields' characteristic magnitudes. `request` has the user's networks, seed, device
        and deadline.
        """
        self.cost_free = find_cost_free_controls(scales.problem)
        self.smoothing = FIRST_SMOOTHING
        self.is_provisional = True
        if scales.problem.data:
            self.initial_cost_weight = DATA_WEIGHT
        super().__init__(scales, request)

    def _build_costs(self) -> tuple[Cost, ...]:
        """Return the tuple of the problem's rebalanced cost terms, then a roughness penalty.

        The penalty is on the controls that have no cost. Its weight is `smoothing` times the magnitude of the
        other terms.
        """
        costs = super()._build_costs()
        weight = self.smoothing * compute_cost_size(self.original_scales, costs)
        return *costs, build_roughness_cost(self.original_scales, self.cost_free, weight)

    def build_settings(self) -> Settings:
        """Return the training settings: the problem, the networks and the recipe.

        If the problem has data, networks that the user did not choose get higher initial wavenumbers along
        the coordinates of the controls that have no cost.
        """
        settings = super().build_settings()
        if not self.problem.data:
            return settings
        axes = {axis for name in self.cost_free for axis in self.problem.dependence[name]}
        wavenumbers = {
            axis: wavenumber * (DATA_WAVENUMBER_FACTOR if axis in axes else 1)
            for axis, wavenumber in self.scales.wavenumbers.items()
        }
        scales = replace(self.scales, wavenumbers=wavenumbers)
        networks = dict(settings.networks)
        for role, network in settings.networks.items():
            if not self.request.get_named_network(role):
                fields = [field for field in self.problem.fields if field.control == (role == "control")]
                networks[role] = replace(
                    network, options=build_network_options(scales, self.variations, fields, self.level)
                )
        return replace(settings, networks=networks)

    def _choose_target_misfit(self) -> float:
        """Return 0 as the target residual, so that a small residual never ends an outer iteration.

        It would say nothing about the control's convergence.
        """
        return 0.0

    def prepare_round(self) -> bool:
        """Lower the weight of the controls' roughness penalty for the next outer iteration of training.

        Once that penalty is negligible, adjust the cost's weight or the networks' width instead. Return False
        if training has failed or no setting can change.
        """
        final = self._compute_final_smoothing()
        if self.smoothing < 2 * final:
            self.is_provisional = False
            return super().prepare_round()
        self._set_smoothing(max(self.smoothing / SMOOTHING_FACTOR, final))
        self.is_provisional = self.smoothing > final
        return self.record.status == "running"

    def restore_networks(self, fields: FieldModel) -> None:
        """Continue from `fields`, this problem's stored networks, with a negligible roughness penalty."""
        super().restore_networks(fields)
        self._set_smoothing(min(self.smoothing, self._compute_final_smoothing()))
        self.is_provisional = False

    def _compute_final_smoothing(self) -> float:
        """Return the weight at which the current controls' roughness is `TIE_FRACTION` of the cost."""
        roughness = self.evaluate_costs([build_roughness_cost(self.original_scales, self.cost_free)])
        cost = max(self._measure_relative_cost(), NEGLIGIBLE_COST)
        return TIE_FRACTION * cost / max(roughness, MIN_ROUGHNESS)

    def _set_smoothing(self, smoothing: float) -> None:
        """Give the roughness penalty the relative weight `smoothing`, and rebuild the problem's costs."""
        self.smoothing = smoothing
        self.problem = replace(self.problem, costs=self._build_costs())
        self.scales = replace(self.scales, problem=self.problem)
