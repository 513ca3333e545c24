"""Train one network on a problem's energy, keeping only the steps that a finer quadrature confirms."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pinn_priors.methods.network.correction import extract_uncorrected_weights
from pinn_priors.methods.network.data_variation import measure_variations
from pinn_priors.methods.network.default_settings import (
    UNLIMITED_STEPS,
    WIDTHS,
    build_network_options,
    find_level,
)
from pinn_priors.methods.network.energy_correction import CorrectedFields, correct_fields, set_correction
from pinn_priors.methods.network.energy_quadrature import (
    AdaptiveQuadrature,
    QuadratureValidator,
)
from pinn_priors.methods.network.energy_scaling import calibrate_settings
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.surrogate.network_options import DesignProbes
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.networks.multiscale_mlp import copy_into_wider_network
from pinn_priors.problems.analysis.parametric.estimation import estimate_parametric_scales
from pinn_priors.problems.analysis.scaling import Scales, estimate_scales
from pinn_priors.problems.loss import ENERGY
from pinn_priors.problems.model import Problem
from pinn_priors.progress import DeadlineExceeded
from pinn_priors.training.features.parameter_features import find_parameter_features
from pinn_priors.training.features.registry import serialize_features
from pinn_priors.training.loop import train
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.optimizers.optimizer import OptimizerState
from pinn_priors.training.settings import AUTO, Network, Recipe, Settings, Stage
from pinn_priors.training.state import TrainingState

RECIPE = Recipe(
    form="energy",
    stages=(Stage("lm", UNLIMITED_STEPS),),
    sampling="gauss",
    shortcut=False,
    scaled=True,
    weights={ENERGY: 1.0},
)
"""The training configuration before calibration. An adaptive quadrature replaces its points."""

VALIDATION_INTERVAL = 2
"""The number of steps between two validations, each of which costs about half a step."""

MIN_PASS_STEPS = 12
"""A pass has at least this many accepted steps."""

PASS_GROWTH = 0.25
"""It also has this fraction of all earlier steps, so that slow progress does not look like convergence."""

REJECTION_DAMPING_FACTOR = 3.0
"""After steps that raised the validated energy, they are repeated with this many times the damping."""

MAX_REJECTIONS = 8
"""Training is stuck after this many rejected intervals in a row."""


def _build_automatic_network(scales: Scales) -> Network:
    """Return the narrowest automatic network for the fields of `scales.problem`.

    It has no steep fronts. At random weights their energy would far exceed the solution's, and a smooth
    network learns a narrow source several times sooner.
    """
    if scales.trends:
        options = DesignProbes(scales, ()).build_network_options()
    else:
        options = build_network_options(scales, measure_variations(scales), list(scales.problem.fields), 0)
    return Network(AUTO.builder, {**options, "centres": []})


def build_energy_settings(problem: Problem, request: TrainingRequest) -> Settings:
    """Return calibrated settings for training the networks of `request` on the energy of `problem`."""
    scales = (
        estimate_parametric_scales(problem, estimate_scales)
        if problem.parameters
        else estimate_scales(problem)
    )
    network = request.get_named_network("state") or _build_automatic_network(scales)
    quadrature = AdaptiveQuadrature(problem, trends=scales.trends)
    settings = Settings(problem, {"state": network}, RECIPE, request.seed, scales, quadrature=quadrature)
    features = serialize_features(find_parameter_features(scales)) if scales.trends else ()
    return calibrate_settings(replace(settings, features=features))


class EnergyTrainer:
    """The networks of `settings` in the energy form, with their training state and their quadrature."""

    def __init__(self, settings: Settings, request: TrainingRequest) -> None:
        """Prepare to train the networks of `settings`, on the device and by the deadline of `request`."""
        self.settings = set_correction(replace(settings, quadrature=None), False)
        self.request = request
        self.weights = FieldModel(self.settings).get_flat_weights().numpy()
        """The accepted weights: those with the lowest validated energy."""
        trends = settings.scales.trends if settings.scales else None
        self.quadrature = AdaptiveQuadrature(settings.problem, len(self.weights), trends)
        self.damping = 1.0
        self.step_count = 0
        """The number of accepted steps."""
        self.restored_step_count = 0
        """The number of steps before training was resumed."""
        self.history: list[tuple[int, float]] = []
        """The step count and the loss after each accepted interval."""
        self.corrected: CorrectedFields | None = None
        """The result of the last whole pass. Training continues from the uncorrected weights."""

    @property
    def misfit(self) -> float:
        """The weak residual after the last whole pass, or 1 before the first."""
        return self.corrected.misfit if self.corrected else 1.0

    def restore_solution(self, solution: Networks) -> None:
        """Continue from the weights and the misfit of `solution`, which has these settings."""
        (fields,) = solution.windows
        self.corrected = CorrectedFields(fields, solution.misfit)
        self.weights = extract_uncorrected_weights(fields)
        self.damping = min(self.damping, solution.misfit**2)
        self.restored_step_count = solution.steps

    def build_fields(self) -> FieldModel:
        """Return a copy of the networks in training, as a torch module that evaluates the fields."""
        return FieldModel.from_weights(self.settings, self.weights)

    def build_solution(self) -> Networks:
        """Return the result of the last whole pass, or else the networks in training, as a solution."""
        fields = self.corrected.fields if self.corrected else self.build_fields()
        history = np.reshape(self.history, (-1, 2))
        return Networks(self.settings.problem, [fields], self.misfit, self.step_count, history)

    def should_continue(self) -> bool:
        """Report the number of weights and the misfit as progress, and return True if time remains."""
        message = f"{len(self.weights)} weights, weak residual {self.misfit:.0e}"
        return self.request.deadline.should_continue(message)

    def _check_deadline(self) -> None:
        """Raise DeadlineExceeded if no time remains."""
        if not self.should_continue():
            raise DeadlineExceeded

    def train_pass(self) -> None:
        """Train for one pass, or until progress ends. If time remains, update `corrected`."""
        self._take_validated_steps()
        test_network = None
        # A network that the user named may be too small to show its own error.
        if self.settings.networks["state"].builder != AUTO.builder:
            assert self.settings.scales
            test_network = _build_automatic_network(self.settings.scales)
        with suppress(DeadlineExceeded, np.linalg.LinAlgError):
            self.corrected = correct_fields(
                self.settings, self.weights, self.quadrature, test_network, self._check_deadline
            )

    def _build_optimizer_state(self) -> OptimizerState:
        """Return the state of Levenberg-Marquardt at the accepted weights and their damping."""
        return OptimizerState(self.weights, {"damping": np.array(self.damping)})

    def _take_validated_steps(self) -> None:
        """Take one pass's steps, and undo each interval that does not lower the validated energy."""
        settings = replace(self.settings, quadrature=self.quadrature)
        validator = QuadratureValidator(FieldModel(self.settings), self.quadrature)
        earlier_steps = self.restored_step_count + self.step_count
        end_step = self.step_count + max(MIN_PASS_STEPS, PASS_GROWTH * earlier_steps)
        rejection_count = 0

        def validate_interval(record: TrainingState) -> bool:
            """Accept or undo the last steps in the training state `record`. Return True to stop training."""
            nonlocal rejection_count
            state = record.optimizer_state
            if validator.validate_change(self.weights, state.weights) < 0:
                self.weights = state.weights
                self.damping = float(state.variables.get("damping", self.damping))
                self.step_count += VALIDATION_INTERVAL
                self.history.append((self.step_count, math.nan if record.loss is None else record.loss))
                rejection_count = 0
            else:
                self.damping *= REJECTION_DAMPING_FACTOR
                record.optimizer_state = self._build_optimizer_state()
                rejection_count += 1
            is_done = self.step_count >= end_step or rejection_count == MAX_REJECTIONS
            return is_done or not self.should_continue()

        request = self.request
        record = TrainingState(settings.seed, self._build_optimizer_state(), [ENERGY])
        train(settings, [record], request.device, validate_interval, VALIDATION_INTERVAL, request.deadline)

    def widen_networks(self) -> bool:
        """Widen an automatic network to the next of `WIDTHS`, keeping its function. Return True if done."""
        network = self.settings.networks["state"]
        if network.builder != AUTO.builder:
            return False
        level = find_level(network.options, len(self.settings.problem.fields))
        if level == len(WIDTHS) - 1:
            return False
        width = network.options["width"] + WIDTHS[level + 1] - WIDTHS[level]
        narrow = self.build_fields()
        wide_network = replace(network, options={**network.options, "width": width})
        self.settings = replace(self.settings, networks={"state": wide_network})
        wide = FieldModel(self.settings)
        copy_into_wider_network(narrow, wide)
        self.weights = wide.get_flat_weights().numpy()
        return True
