"""Train one window's networks, adding points and width when the validation residual requires it."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pinn_priors.methods.network.collocation_budget import (
    INITIAL_ROWS_PER_WEIGHT,
    MAX_ROWS,
    MAX_ROWS_PER_WEIGHT,
    OVERFIT_RATIO,
    ROW_GROWTH,
    count_relevant_weights,
    gains_from_thinning,
)
from pinn_priors.methods.network.correction import Correction, correct_networks, extract_uncorrected_weights
from pinn_priors.methods.network.correction_schedule import (
    FINAL_CORRECTION_INTERVALS,
    MAX_NARROW_CORRECTION_RATIO,
    MAX_PARAMETRIC_CORRECTION_RATIOS,
    PLATEAU_RATIO,
    plan_first_correction,
    plan_later_correction,
)
from pinn_priors.methods.network.data_variation import measure_variations
from pinn_priors.methods.network.default_settings import (
    WIDTHS,
    build_network_options,
    build_recipe,
    compute_width,
    find_level,
)
from pinn_priors.methods.network.equation_weight import estimate_equation_weight
from pinn_priors.methods.network.feature_selection import reset_resolved_wavenumbers, select_spatial_features
from pinn_priors.methods.network.gauge import fix_gauges
from pinn_priors.methods.network.initial_sampling import build_initial_sampling_maps
from pinn_priors.methods.network.network_checkpoint import NetworkCheckpoint, build_field_model
from pinn_priors.methods.network.singularity_detection import find_singularities, subtract_singularities
from pinn_priors.methods.network.stall_detection import is_stalled
from pinn_priors.methods.network.surrogate.design_emphasis import emphasize_designs, estimate_design_errors
from pinn_priors.methods.network.surrogate.network_options import DesignProbes
from pinn_priors.methods.network.surrogate.observed_scales import sample_nominal_fields
from pinn_priors.networks.jet_cache import enable_jet_cache
from pinn_priors.networks.multiscale_mlp import copy_into_wider_network
from pinn_priors.problems.analysis.convexity import has_affine_equations
from pinn_priors.problems.analysis.parametric.estimation import fix_design
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.subdomains.variation_ratios import estimate_variation_ratios
from pinn_priors.problems.model import Field, Problem
from pinn_priors.progress import NEVER, Deadline
from pinn_priors.training.loop import TrainingCallback, train
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.optimizer import OptimizerState
from pinn_priors.training.sampling.thinning import THINNING_KEY
from pinn_priors.training.settings import AUTO, Network, Recipe, Settings
from pinn_priors.training.state import TrainingState

CHECK_INTERVAL = 4
"""The number of training steps between two checks of the residual."""

COARSE_MISFIT = 3e-4
"""The misfit of a window that is on the right solution."""

MIN_MISFIT = 1e-11
"""Training ends below this misfit, which is near the rounding error of corrected networks."""

MAX_WIDENING_RATIO = 0.5
"""If widening has left more than this fraction of the misfit, the window is divided before more widening."""


@dataclass(frozen=True)
class TrainingRequest:
    """What the caller specifies for the training of all windows."""

    networks: Mapping[str, Network]
    """Those that the user named, by role. They keep their size."""
    seed: int
    device: torch.device
    deadline: Deadline = NEVER
    """Receives the status of training, which ends when it passes."""

    def get_named_network(self, role: str) -> Network | None:
        """Return the settings that the user gave for the network of `role`, "state" or "control".

        The result is None if the network is chosen automatically.
        """
        return None if self.networks.get(role) == AUTO else self.networks.get(role)


class Window:
    """The networks and the training state for `scales.problem`, on one window of time or the whole domain.

    `level` is the index of the width in `WIDTHS`.
    """

    def __init__(self, scales: Scales, request: TrainingRequest) -> None:
        """Initialize the networks, collocation points and training state for `scales.problem`.

        `scales` has the fields' characteristic magnitudes. `request` has the user's networks, seed, device
        and deadline.
        """
        self.problem = scales.problem
        self.scales = scales
        self.request = request
        self.seed = request.seed
        self.singularities = find_singularities(scales)
        self.spatial_features = select_spatial_features(scales)
        self.variation_ratios = estimate_variation_ratios(fix_design(scales))
        self._equation_weight = estimate_equation_weight(scales)
        self._parametric_options: Mapping[str, Any] = {}
        """The options of the narrowest network for all designs, if the problem has parameters."""
        if scales.trends:
            probes = DesignProbes(scales, self.singularities)
            self.variations = probes.pool_variations()
            self._parametric_options = probes.build_network_options()
        else:
            self.variations = measure_variations(subtract_singularities(scales, self.singularities))
        self.level = 0
        self.row_count = 0
        self._stored_networks: Mapping[str, Network] = {}
        """By role, the settings of the networks that were restored. Only their width may change."""
        objective = Objective(self.build_settings())
        weights = objective.get_flat_weights().numpy()
        self.row_count = self._compute_row_count(INITIAL_ROWS_PER_WEIGHT, len(weights))
        self.record = TrainingState(
            self.seed,
            OptimizerState(weights),
            objective.term_names,
            adapter_state=build_initial_sampling_maps(objective.sampler, self.variations),
        )
        self.misfit = math.inf
        """The RMS validation residual of `build_fields()`, over that of the untrained networks."""
        self.misfit_history: list[float] = []
        """The uncorrected networks' misfits at the current width."""
        self.correction: Correction | None = None
        """The latest linearized correction, with its error estimate."""
        self._sufficient_residual = 0.0
        """The RMS residual at which the latest call of `train_to_misfit` ends."""
        self._corrected_level: int | None = None
        """The value of `level` at the latest correction in training."""
        self._uncorrected_misfit = math.inf
        """The misfit of the weights in `record`."""
        self._best: NetworkCheckpoint | None = None
        """The networks with the lowest misfit in `train_to_misfit`."""
        self._is_misfit_stale = False
        """Whether the problem has changed since `misfit` was measured."""
        self.losses: list[tuple[int, float]] = []
        """The number of steps in each check interval, and its loss."""
        self._interval_seconds = 0.0
        """The duration of the latest check interval."""
        self.is_divisible = False
        """Whether shorter windows could replace this one."""
        self.misfit_at_widening = math.inf
        """The misfit when the networks were last widened."""
        self.initial_residual = min(1.0, self._measure_violation(objective)) or 1.0

    def build_settings(self) -> Settings:
        """Return the training settings (problem, networks and recipe) at the current width and points."""
        networks = {}
        for role, is_control in (("state", False), ("control", True)):
            fields = [field for field in self.problem.fields if field.is_state != is_control]
            if fields:
                options = self._build_network_options(fields)
                if role in self._stored_networks:
                    options = {**self._stored_networks[role].options, "width": options["width"]}
                    options.pop("corrected", None)
                networks[role] = self.request.get_named_network(role) or Network(AUTO.builder, options)
        problem = fix_gauges(self.problem)
        recipe = self._build_recipe(problem, self.row_count)
        settings = Settings(problem, networks, recipe, self.seed, self.scales, self.singularities)
        return replace(settings, features=self.spatial_features, variation_ratios=self.variation_ratios)

    def _build_recipe(self, problem: Problem, row_count: int) -> Recipe:
        """Return the training recipe for `problem`, with about `row_count` residuals of its equations."""
        recipe = build_recipe(problem, row_count)
        weight = self._equation_weight * recipe.weights["dynamics"]
        return replace(recipe, weights={**recipe.weights, "dynamics": weight})

    def _build_network_options(self, fields: list[Field]) -> dict[str, Any]:
        """Return the keyword options of the automatic network that outputs `fields`, at the current width."""
        if self._parametric_options:
            return {**self._parametric_options, "width": compute_width(self.level, len(fields))}
        scales = reset_resolved_wavenumbers(self.scales)
        return build_network_options(scales, self.variations, fields, self.level)

    def set_problem(self, problem: Problem) -> None:
        """Continue training on `problem`, which has the same fields and domain as the current one.

        The weights are kept, and the singularities are detected again.
        """
        self.problem = problem
        scales = replace(self.scales, problem=problem)
        self.singularities = find_singularities(scales)
        self._equation_weight = estimate_equation_weight(scales)
        self.misfit_history = []
        self._is_misfit_stale = True

    def restore_networks(self, fields: FieldModel) -> None:
        """Continue from `fields`, the stored networks of a trainer with the same problem and scales."""
        stored = fields.settings
        self.seed = stored.seed
        self.singularities = stored.singularities
        self.spatial_features = stored.features
        self.variation_ratios = stored.variation_ratios
        self.row_count = stored.training.points * len(self.problem.equations)
        if not self.request.get_named_network("state"):
            self.level = find_level(stored.networks["state"].options, len(self.problem.states))
        self._stored_networks = stored.networks
        settings = self.build_settings()
        weights = extract_uncorrected_weights(fields)
        residual = self.initial_residual * self._measure_misfit(NetworkCheckpoint(settings, weights))
        # From the initial damping, many steps would gain nothing and look like a stall.
        self.record.optimizer_state = OptimizerState(weights, {"damping": np.array(residual**2)})
        checkpoint = NetworkCheckpoint(
            replace(settings, networks=stored.networks), fields.get_flat_weights().numpy()
        )
        self.misfit = self._measure_misfit(checkpoint)
        # With costs, the lowest residual does not identify the best networks.
        self._best = None if self.problem.costs else checkpoint

    def build_fields(self) -> FieldModel:
        """Return a copy of the best networks so far, as a torch module that evaluates the fields.

        They include their correction if it lowered the residual.
        """
        return build_field_model(self._best) if self._best else self.build_uncorrected_fields()

    def build_uncorrected_fields(self) -> FieldModel:
        """Return a copy of the networks in training, as a torch module that evaluates the fields."""
        return build_field_model(
            NetworkCheckpoint(self.build_settings(), self.record.optimizer_state.weights)
        )

    @property
    def span(self) -> tuple[float, float]:
        """The pair of the start and the end of the time interval that these networks cover."""
        assert self.problem.time
        return self.problem.time.low, self.problem.time.high

    def sample_fields(self) -> dict[str, np.ndarray]:
        """Return field name -> [point]: the networks' values at evenly spread points of their domain.

        Those of a parametric problem cover its designs, converted to the scales of the nominal one.
        """
        return sample_nominal_fields(self.build_fields(), self.scales)

    def _compute_row_count(self, per_weight: float, weight_count: int) -> int:
        """Return the number of collocation residuals: `per_weight` times `weight_count`, up to `MAX_ROWS`.

        `weight_count` is the number of network weights, and is capped if the user chose the state network.
        """
        if self.request.get_named_network("state"):
            weight_count = count_relevant_weights(self.problem, weight_count)
        return int(min(per_weight * weight_count, MAX_ROWS))

    def _measure_violation(self, objective: Objective) -> float:
        """Return the RMS residual of the equations and conditions in the loss `objective`, without the costs.

        It is taken at a fixed random sample of points, after copying the sampling state into `objective`.
        """
        objective.adapter_state.update(self.record.adapter_state)
        samples = objective.sampler.draw_samples(np.random.default_rng(0), None)
        squares = list(objective.compute_pointwise_squares(samples).values())
        if self._equation_weight > 1:
            equation_squares = objective.compute_pointwise_squares(samples, "dynamics").values()
            squares += [(self._equation_weight - 1) * square for square in equation_squares]
        return math.sqrt(sum(term.sum() for term in squares))

    def train_to_misfit(
        self, target_misfit: float, max_level: int = len(WIDTHS) - 1, correct: bool = True
    ) -> bool:
        """Train until the relative RMS residual is at most `target_misfit`, and return whether it got there.

        Overfitting adds collocation points, and a stall widens the networks, up to the index `max_level` in
        `WIDTHS`. If `correct`, the linearized correction may reach the target. Training gives up when
        progress or time ends, and at `MIN_MISFIT`.
        """
        sufficient_misfit = max(target_misfit, MIN_MISFIT)
        self._sufficient_residual = sufficient_misfit * self.initial_residual
        if correct and self._is_misfit_stale and self.correction and self._is_correctable():
            self._correct_networks()
        while (self._is_misfit_stale or not self.misfit <= sufficient_misfit) and self.should_continue():
            correct = correct and self._is_correctable()
            next_misfit = self._plan_next_correction(target_misfit) if correct else target_misfit
            final_misfit = target_misfit / self._get_correction_ratio() if correct else target_misfit
            self._train_until_change(next_misfit, final_misfit)
            if self.record.status != "running":
                break
            is_overfitting = self._is_overfitting()
            if is_overfitting:
                self._counter_overfitting()
            has_stalled = not is_overfitting and self._is_stalled(final_misfit)
            if correct and (has_stalled or self._uncorrected_misfit <= next_misfit or self._is_time_short()):
                has_stalled |= self._correct_and_detect_plateau() and self.level < max_level
            if has_stalled and self.misfit > sufficient_misfit and not self._widen_networks(max_level):
                self.misfit_history = self.misfit_history[-1:]
                break
        if self._is_misfit_stale and self._best:
            self.misfit = self._measure_misfit(self._best)
        return self.misfit <= target_misfit

    def _correct_and_detect_plateau(self) -> bool:
        """Correct the networks, and return True if that shows that only wider ones could do better.

        That is judged for a steady problem on a shape, whose corrected misfit stops falling long before the
        uncorrected one does, and for a problem with parameters.
        """
        previous_misfit = self.misfit if self._corrected_level == self.level else math.inf
        self._correct_networks()
        self._corrected_level = self.level
        if (
            self.scales.trends
            and self._get_correction_ratio() > MAX_PARAMETRIC_CORRECTION_RATIOS[bool(self.level)]
        ):
            return True
        if not self._is_steady_shape():
            return False
        is_too_narrow = not self.level and self._get_correction_ratio() > MAX_NARROW_CORRECTION_RATIO
        is_nonlinear = not has_affine_equations(self.problem)
        return self.misfit > PLATEAU_RATIO * previous_misfit or (is_too_narrow and is_nonlinear)

    def _is_steady_shape(self) -> bool:
        """Return True if the problem is steady, and has corners or holes with spatial features."""
        problem = self.problem
        return bool(self.spatial_features) and not (problem.is_tensor_product or problem.time)

    def _measure_misfit(self, checkpoint: NetworkCheckpoint) -> float:
        """Return the relative RMS residual of the networks `checkpoint` on the current problem."""
        objective = Objective(replace(self.build_settings(), networks=checkpoint.settings.networks))
        objective.set_weights(checkpoint.weights)
        return self._measure_violation(objective) / self.initial_residual

    def _is_correctable(self) -> bool:
        """Return True if the networks can get a linearized correction.

        A network that the user named keeps its form. Above half of `MAX_ROWS` weights, the factorization
        would take minutes.
        """
        weight_count = len(self.record.optimizer_state.weights)
        return not self.request.get_named_network("state") and weight_count <= MAX_ROWS / 2

    def _get_correction_ratio(self) -> float:
        """Return the fraction of the residual that the latest correction left, or 1 if it did not help."""
        if self.correction and 0 < self.correction.residual_ratio < 1:
            return self.correction.residual_ratio
        return 1.0

    def _plan_next_correction(self, target_misfit: float) -> float:
        """Return the uncorrected misfit at which a linearized correction should next be tried.

        It is where one is expected to reach `target_misfit`, within limits on its distance from the last.
        """
        is_early = self._is_steady_shape() and has_affine_equations(self.problem)
        if not self.correction:
            return plan_first_correction(target_misfit, is_early)
        last_misfit = self.correction.uncorrected_residual / self.initial_residual
        return plan_later_correction(target_misfit / self._get_correction_ratio(), last_misfit, is_early)

    @enable_jet_cache()
    def _correct_networks(self) -> None:
        """Compute the linearized correction of the current networks, and keep it if it is the best so far."""
        settings = self.build_settings()
        row_count = MAX_ROWS_PER_WEIGHT * len(self.record.optimizer_state.weights)
        recipe = self._build_recipe(settings.problem, int(row_count))
        correction = correct_networks(
            replace(settings, recipe=recipe), self.record, self.request.deadline, self._sufficient_residual
        )
        if correction:
            self.correction = correction
            self.request.deadline.report_loss(correction.residual**2)
            corrected_settings = replace(settings, networks=correction.networks)
            self._keep_if_best(NetworkCheckpoint(corrected_settings, correction.weights), correction.residual)
            if self.scales.trends:
                self._emphasize_worst_designs(
                    build_field_model(NetworkCheckpoint(corrected_settings, correction.weights))
                )

    def _emphasize_worst_designs(self, corrected: FieldModel) -> None:
        """Sample more of the designs at which the networks differ most from their `corrected` version.

        That changes the loss, so the misfits are converted to the new one.
        """
        errors = estimate_design_errors(self.build_uncorrected_fields(), corrected, self.scales)
        state = self.record.adapter_state
        self.record.adapter_state = state | emphasize_designs(self.scales, errors, state)
        if self._best and self.misfit > 0:
            ratio = self._measure_misfit(self._best) / self.misfit
            self.misfit *= ratio
            self.misfit_history = [ratio * misfit for misfit in self.misfit_history]

    def _keep_if_best(self, checkpoint: NetworkCheckpoint, residual: float) -> None:
        """Keep the networks `checkpoint` if their RMS validation `residual` is the lowest so far."""
        misfit = residual / self.initial_residual
        if misfit < (math.inf if self._is_misfit_stale else self.misfit):
            self._best = checkpoint
            self.misfit = misfit
            self._is_misfit_stale = False

    def _train_until_change(self, next_misfit: float, final_misfit: float) -> None:
        """Train until the uncorrected networks' relative RMS residual reaches `next_misfit`.

        It also stops when it overfits, when it is too slow to reach `final_misfit`, and near the deadline.
        """
        settings = self.build_settings()
        validation = Objective(settings)
        check_times = [time.monotonic()]

        def should_stop(record: TrainingState) -> bool:
            """Log the residual and the loss of the training state `record`. Return True to stop training."""
            weights = record.optimizer_state.weights
            validation.adapter_state.update(record.adapter_state)
            validation.set_weights(weights)
            residual = float(validation.compute_terms(validation.draw_batch(record.total)).sum().sqrt())
            self._keep_if_best(NetworkCheckpoint(settings, weights), residual)
            self._uncorrected_misfit = residual / self.initial_residual
            loss = math.inf if record.loss is None else record.loss
            self.misfit_history.append(math.sqrt(loss) / self.initial_residual)
            self.losses.append((CHECK_INTERVAL, record.loss or math.nan))
            check_times.append(time.monotonic())
            self._interval_seconds = check_times[-1] - check_times[-2]
            return (
                not self.should_continue()
                or self._uncorrected_misfit <= next_misfit
                or self._is_time_short()
                or self._is_overfitting()
                or self._is_stalled(final_misfit)
            )

        self.train_until(settings, should_stop)

    @enable_jet_cache()
    def train_until(self, settings: Settings, is_done: TrainingCallback) -> None:
        """Train the networks with `settings` until the callback `is_done` returns True, or time ends.

        `is_done` receives the training state every `CHECK_INTERVAL` steps.
        """
        if self.should_continue():
            request = self.request
            train(settings, [self.record], request.device, is_done, CHECK_INTERVAL, request.deadline)

    def should_continue(self) -> bool:
        """Report the number of weights and the residual as progress, and return True if time remains."""
        weight_count = len(self.record.optimizer_state.weights)
        return self.request.deadline.should_continue(f"{weight_count} weights, residual {self.misfit:.0e}")

    def _is_time_short(self) -> bool:
        """Return True if the time until the deadline suffices only for a last correction."""
        seconds = self.request.deadline.remaining_seconds
        return 0 < seconds < FINAL_CORRECTION_INTERVALS * self._interval_seconds

    def _can_start_thinning(self) -> bool:
        """Return True if the collocation points are not yet thinned, and would gain from it."""
        return gains_from_thinning(self.problem) and THINNING_KEY not in self.record.adapter_state

    def _is_overfitting(self) -> bool:
        """Return True if the networks overfit their collocation points, and can get better or more points.

        They overfit if new points have over `OVERFIT_RATIO` times the loss of those just fitted.
        """
        position = self.record.optimizer_state
        can_add_rows = self.row_count * ROW_GROWTH <= self._compute_row_count(
            MAX_ROWS_PER_WEIGHT, len(position.weights)
        )
        can_improve_points = can_add_rows or self._can_start_thinning()
        return can_improve_points and float(position.variables.get("overfit", 0)) > OVERFIT_RATIO

    def _counter_overfitting(self) -> None:
        """Start to thin the collocation points by their residuals if that applies, or else add points."""
        if self._can_start_thinning():
            self.record.adapter_state = self.record.adapter_state | {THINNING_KEY: np.array(True)}
        else:
            self.row_count = int(self.row_count * ROW_GROWTH)

    def _is_stalled(self, target_misfit: float) -> bool:
        """Return True if the relative RMS residual has lately fallen too slowly to reach `target_misfit`."""
        return is_stalled(self.misfit_history, target_misfit, COARSE_MISFIT)

    def _widen_networks(self, max_level: int) -> bool:
        """Widen the networks to the next of `WIDTHS`, keeping their weights, and add collocation points.

        Return whether they were widened. They are not at the index `max_level`, if the user chose the state
        network, or if the last widening gained little and the time interval can be split instead.
        """
        is_futile = self.is_divisible and self.misfit > MAX_WIDENING_RATIO * self.misfit_at_widening
        if is_futile or self.level >= max_level or self.request.get_named_network("state"):
            return False
        narrow = self.build_uncorrected_fields()
        previous_weight_count = len(self.record.optimizer_state.weights)
        self.level = self.level + 1
        self.misfit_at_widening = self.misfit
        wide = FieldModel(self.build_settings())
        copy_into_wider_network(narrow, wide)
        weights = wide.get_flat_weights().numpy()
        self.record.optimizer_state = replace(self.record.optimizer_state, weights=weights)
        self.record.snapshots = {}
        self.row_count = self._compute_row_count(
            max(INITIAL_ROWS_PER_WEIGHT, 0.8 * self.row_count / previous_weight_count), len(weights)
        )
        self.misfit_history = []
        return True
