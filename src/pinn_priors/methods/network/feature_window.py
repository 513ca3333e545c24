"""A window of time stepping, whose network gets extra inputs for diffusion layers and moving sources."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import sympy

from pinn_priors.methods.network.dispersion import build_free_wave_options
from pinn_priors.methods.network.layer_detection import find_diffusion_layers
from pinn_priors.methods.network.singularity_detection import find_singularities
from pinn_priors.methods.network.source_tracking import find_moving_sources
from pinn_priors.methods.network.subproblems import build_regression_problem
from pinn_priors.methods.network.window_trainer import TrainingRequest, Window
from pinn_priors.networks.input_features import Feature, MovingSource, parse_feature, serialize_feature
from pinn_priors.problems.analysis.parametric.estimation import fix_design
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.subdomains.partition import find_partition
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.registry import FEATURE_NETWORK
from pinn_priors.training.features.poles import has_pole
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.settings import Network, Settings

REGRESSION_MISFIT = 3e-3
"""A window is fitted this closely to the networks from which it starts."""

MAX_NARROW_STEPS = 32
"""After this many steps the narrowest networks gain slowly, and widening them gains tenfold or more."""


def find_input_features(scales: Scales, is_smooth_start: bool = False) -> list[Feature]:
    """Return the extra inputs that a network needs for the problem of `scales`: none if it is steady.

    Near a pole there are none either, since `PoleDistance` has the similarity variable of such a face. With
    interfaces, the ansatz has the layers. If `is_smooth_start`, the initial values continue a solution, and
    what they violate at a face is training error and no layer.
    """
    if not scales.problem.time or has_pole(fix_design(scales)):
        return []
    if is_smooth_start or find_partition(scales.problem).interfaces:
        return [*find_moving_sources(scales)]
    layers = find_diffusion_layers(fix_design(scales), find_singularities(scales))
    return [*filter(None, [layers]), *find_moving_sources(scales)]


def reset_wavenumbers(scales: Scales, features: Sequence[Feature]) -> Scales:
    """Return `scales` with the lowest wavenumber for each coordinate in which `features` resolve the detail.

    These are the time, if there are any features, and the coordinates along which a source is narrow.
    """
    names = [TIME] if features else []
    names += [name for feature in features if isinstance(feature, MovingSource) for name in feature.names]
    lowest = {name: 2 / scales.problem.domain[name].length for name in names}
    return replace(scales, wavenumbers={**scales.wavenumbers, **lowest})


def weight_equations(problem: Problem, features: Sequence[Feature]) -> Problem:
    """Return `problem` with each equation that has a time derivative times the weights of `features`."""
    inputs = {
        name: 2 * (sympy.Symbol(name) - axis.low) / axis.length - 1 for name, axis in problem.domain.items()
    }
    weight = sympy.Mul(*(feature.build_residual_weight(inputs) for feature in features))
    conditions = [
        replace(condition, residual=weight * condition.residual)
        if condition in problem.equations
        and any(TIME in partial.by for partial in problem.find_partials(condition.residual))
        else condition
        for condition in problem.conditions
    ]
    return replace(problem, conditions=tuple(conditions))


class FeatureWindow(Window):
    """A trainer for one time interval, whose network has the input `features` that its problem needs."""

    def __init__(self, scales: Scales, request: TrainingRequest, is_smooth_start: bool = False) -> None:
        """Detect the features of the initial-value problem of `scales`, and initialize the networks.

        `request` has the user's networks, seed, device and deadline. A user's network gets no features.
        If `is_smooth_start`, the initial values continue a solution, so no diffusion layer starts.
        """
        self.features = (
            [] if request.get_named_network("state") else find_input_features(scales, is_smooth_start)
        )
        super().__init__(reset_wavenumbers(scales, self.features), request)

    def build_settings(self) -> Settings:
        """Return the training settings, with the features as inputs and their weights on the equations.

        An automatic network without features gets the equations' free waves, unless it was restored.
        """
        settings = super().build_settings()
        if self.request.get_named_network("state") or (self._stored_networks and not self.features):
            return settings
        network = settings.networks["state"]
        if not self.features:
            options = {**network.options, **build_free_wave_options(self.scales, self.level)}
            return replace(settings, networks={"state": replace(network, options=options)})
        options = {"features": [serialize_feature(feature) for feature in self.features]}
        options = {**network.options, **options}
        if any(isinstance(feature, MovingSource) for feature in self.features):
            options |= {"centres": []}
        return replace(
            settings,
            problem=weight_equations(settings.problem, self.features),
            networks={"state": Network(FEATURE_NETWORK, options)},
        )

    def restore_networks(self, fields: FieldModel) -> None:
        """Continue from `fields`, the stored networks of the same time interval, with their features."""
        stored_features = fields.settings.networks["state"].options.get("features", ())
        self.features = [parse_feature(feature) for feature in stored_features]
        super().restore_networks(fields)

    @property
    def has_free_waves(self) -> bool:
        """Whether the network has plane waves that solve the equations, which are then linear."""
        return "wave_vectors" in self.build_settings().networks["state"].options

    def start_from(self, fields: FieldModel) -> None:
        """Fit the untrained networks to `fields`, those of the previous or of an enclosing time interval.

        From random weights, training on a stiff equation drifts to a smoother solution with other conserved
        quantities, whose residual is small too. A window with closed-form singularities is left as it is, and
        so is one with free waves, which solve its linear equations at any frequency.
        """
        if self.singularities or self.has_free_waves:
            return
        problem = self.problem
        self.set_problem(build_regression_problem(problem, fields))
        self.train_to_misfit(REGRESSION_MISFIT, self.level, correct=False)
        self.set_problem(problem)
        self.misfit = math.inf

    def widen_if_exhausted(self) -> None:
        """Widen networks with several inputs that have their initial width after `MAX_NARROW_STEPS`."""
        if len(self.problem.inputs) > 1 and self.record.total >= MAX_NARROW_STEPS:
            self._widen_networks(max_level=1)

    def solve_linearized(self, problem: Problem) -> FieldModel | None:
        """Return the networks after one linearized correction for `problem`, and leave this trainer as it is.

        `problem` differs from the trainer's own in its initial values. The result is None if time is up.
        """
        probe = copy.copy(self)
        probe.record = copy.copy(self.record)
        probe.correction = None
        probe.set_problem(problem)
        probe._correct_networks()
        return probe.build_fields() if probe.correction else None
