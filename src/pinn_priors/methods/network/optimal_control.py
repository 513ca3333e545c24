"""Train a problem with costs by the method of multipliers, in one window."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pinn_priors.methods.network.default_settings import WIDTHS
from pinn_priors.methods.network.window_trainer import CHECK_INTERVAL, TrainingRequest, Window
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT, Scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Cost, Problem, Rows
from pinn_priors.training.adaptation.multipliers import UPDATE_COUNT_KEY
from pinn_priors.training.features.poles import estimate_scales_with_poles
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.settings import Settings
from pinn_priors.training.state import TrainingState

INITIAL_COST_WEIGHT = 1e-2
"""Of the cost, relative to the conditions. A large weight moves the fields near the optimum quickly."""

COST_WEIGHT_DECAY = 0.1
"""Multiplies the weight after the first round and when nothing else helps, so multipliers converge faster."""

MIN_COST_WEIGHT = 1e-6
"""Under a smaller weight, training would raise the cost to remove a residual in a singular corner."""

MAX_CHECKS_PER_ROUND = 25
"""A round ends after this many check intervals, even if it has not converged."""

FEASIBLE_MISFIT = 1e-3
"""A misfit at which the equations approximately hold."""

TARGET_REDUCTION = 30
"""A round ends when the misfit has fallen by this factor."""

STALL_RATIO = 0.7
"""Rounds that leave more than this fraction of the best earlier misfit make no progress."""

STALL_WINDOW = 2
"""The networks are widened after this many rounds without progress."""

MAX_RESTARTS = 4
"""The most restarts with proposed scales. Unknowns may take several to come near their values."""

MAGNITUDE_RESCALE_FACTOR = 10
"""Training restarts if a field's magnitude is off by this factor."""

WAVENUMBER_RESCALE_FACTOR = 3
"""Training restarts if a coordinate's wavenumber is off by this factor."""

MAGNITUDE_FLOOR_FRACTION = 0.01
"""In a restart, an unknown keeps at least this fraction of its magnitude."""


class CostWindow(Window):
    """A window for a problem with costs. Its misfit is the conditions' scaled RMS validation residual."""

    initial_cost_weight = INITIAL_COST_WEIGHT
    is_provisional = False
    """Whether the loss still has a term that moves its minimum away from the problem's."""

    def __init__(self, scales: Scales, request: TrainingRequest) -> None:
        """Initialize the networks for `scales.problem`, and the weight of its cost in the loss.

        `scales` has the fields' characteristic magnitudes. `request` has the user's networks, seed, device
        and deadline.
        """
        self.cost_weight = self.initial_cost_weight
        self.update_count = 0
        super().__init__(scales, request)

    def build_settings(self) -> Settings:
        """Return the training settings (problem, networks and recipe), with the cost's current weight."""
        settings = super().build_settings()
        weights = {**settings.training.weights, "cost": self.cost_weight}
        return replace(settings, recipe=replace(settings.training, weights=weights))

    def restore_networks(self, fields: FieldModel) -> None:
        """Continue from `fields`, the stored networks of this problem, at their weight of the cost.

        The Lagrange multipliers are not stored, and start at zero.
        """
        self.cost_weight = fields.settings.training.weights["cost"]
        super().restore_networks(fields)

    def _has_converged(self) -> bool:
        """Return True if training has updated the Lagrange multipliers since the previous call.

        They are updated only at a minimum of the loss.
        """
        previous_count = self.update_count
        self.update_count = int(self.record.adapter_state.get(UPDATE_COUNT_KEY, 0))
        return self.update_count > previous_count

    def evaluate_costs(self, costs: Sequence[Cost]) -> float:
        """Return the sum of the integrals `costs` under the current networks, as a float.

        Each is estimated at evenly spread points, or at its data points if it is a data misfit.
        """
        fields = self.build_fields()
        total = 0.0
        for cost in costs:
            rows = cost.region if isinstance(cost.region, Rows) else None
            points = (
                rows.columns if rows else sample_region_points(self.problem, SCALING_POINT_COUNT, cost.region)
            )
            partials = self.problem.find_partials(cost.integrand)
            values = {partial.symbol.name: fields.build_derivative(partial)(points) for partial in partials}
            arguments: dict[str, ArrayLike] = {**points, **values, **fields.evaluate_unknowns()}
            integrand = self.problem.evaluate([cost.integrand], arguments)[:, 0]
            mean = np.average(integrand, weights=rows.weights**2 if rows else None)
            total += self.problem.compute_volume(cost.region) * float(mean)
        return total

    def _choose_target_misfit(self) -> float:
        """Return the RMS residual at which an outer iteration of training ends, even if it has not converged.

        It is the lower of the current residual and `FEASIBLE_MISFIT`, divided by `TARGET_REDUCTION`.
        """
        return min(FEASIBLE_MISFIT, self.misfit) / TARGET_REDUCTION

    def train_round(self) -> None:
        """Run one outer iteration: train until the loss converges or the residual meets its target.

        It also ends at the deadline or a step limit. The residual is stored in `misfit` and `misfit_history`.
        """
        settings = self.build_settings()
        max_check_count = len(self.losses) + MAX_CHECKS_PER_ROUND
        validation = Objective(replace(settings, recipe=settings.training.with_uniform_sampling()))
        target_misfit = self._choose_target_misfit()

        def should_stop(record: TrainingState) -> bool:
            """Log the validation residual of the training state `record`. Return True to stop training."""
            validation.set_weights(record.optimizer_state.weights)
            terms = zip(
                validation.term_names,
                validation.compute_terms(validation.draw_batch(0)).tolist(),
                strict=True,
            )
            self.misfit = math.sqrt(sum(value for name, value in terms if name != "cost"))
            self.losses.append((CHECK_INTERVAL, record.loss or math.nan))
            is_done = (
                self._has_converged() or self.misfit < target_misfit or len(self.losses) >= max_check_count
            )
            return not self.should_continue() or is_done

        self.train_until(settings, should_stop)
        self.misfit_history.append(self.misfit)

    def _reduce_cost_weight(self) -> None:
        """Multiply the cost's loss weight and the Lagrange multipliers by `COST_WEIGHT_DECAY`.

        The history of residuals is cleared.
        """
        self.cost_weight = COST_WEIGHT_DECAY * self.cost_weight
        self.misfit_history = []
        self.record.adapter_state = {
            key: COST_WEIGHT_DECAY * values if key.endswith(".shift") else values
            for key, values in self.record.adapter_state.items()
        }

    def _widen_and_reset_multipliers(self) -> bool:
        """Widen the networks if possible, and return whether they were widened.

        If so, the Lagrange multipliers are discarded, since the collocation points change.
        """
        is_widened = self._widen_networks(len(WIDTHS) - 1)
        if is_widened:
            self.record.adapter_state = {
                key: values for key, values in self.record.adapter_state.items() if not key.endswith(".shift")
            }
        return is_widened

    @property
    def have_rounds_stalled(self) -> bool:
        """Whether the last `STALL_WINDOW` rounds hardly lowered the misfit."""
        recent_misfit = min(self.misfit_history[-STALL_WINDOW:], default=0.0)
        earlier_misfit = min(self.misfit_history[:-STALL_WINDOW], default=math.inf)
        return recent_misfit > STALL_RATIO * earlier_misfit

    def prepare_round(self) -> bool:
        """Lower the cost's loss weight or widen the networks, as the next outer iteration of training needs.

        The weight falls after the first iteration, and on a stall that widening cannot address. Return False
        if training has failed, or has stalled with nothing left to change.
        """
        if self.cost_weight == self.initial_cost_weight:
            self._reduce_cost_weight()
        elif self.have_rounds_stalled and not self._widen_and_reset_multipliers():
            if self.cost_weight < 2 * MIN_COST_WEIGHT:
                return False
            self._reduce_cost_weight()
        return self.record.status == "running"

    def _estimate_scales(self, problem: Problem) -> Scales:
        """Return the scales that a trainer of this class would use for `problem`."""
        return estimate_scales_with_poles(problem)

    def propose_scales(self) -> Scales | None:
        """Return characteristic magnitudes and wavenumbers that match the trained solution, for a restart.

        Their problem has the trained unknown constants as its guesses. The result is None if the current
        scales are close, or if the residual is not finite.
        """
        if not math.isfinite(self.misfit):
            return None
        old_scales = self.scales
        unknowns = self.build_fields().evaluate_unknowns()
        guessed = tuple(replace(unknown, guess=unknowns[unknown.name]) for unknown in self.problem.unknowns)
        new_scales = self._estimate_scales(replace(self.problem, unknowns=guessed))
        sizes = {
            name: max(new_scales.sizes[name], MAGNITUDE_FLOOR_FRACTION * old_scales.sizes[name])
            for name in unknowns
        }
        for name, values in self.sample_fields().items():
            observed = float(abs(values - new_scales.offsets[name]).max())
            sizes[name] = (
                observed if observed > self.misfit * old_scales.sizes[name] else new_scales.sizes[name]
            )
        ratios = [
            np.log(sizes[name] / old_scales.sizes[name]) / np.log(MAGNITUDE_RESCALE_FACTOR)
            for name in self.problem.names
        ]
        ratios += [
            np.log(new_scales.wavenumbers[name] / wavenumber) / np.log(WAVENUMBER_RESCALE_FACTOR)
            for name, wavenumber in old_scales.wavenumbers.items()
        ]
        return replace(new_scales, sizes=sizes) if np.abs(ratios).max() > 1 else None
