"""The reduced Gauss-Newton iteration on the unknown fields and constants, with fitted priors."""

import math

import numpy as np

from pinn_priors.fitting.observations import Observations
from pinn_priors.methods.network.correction import extract_uncorrected_weights
from pinn_priors.methods.network.inversion.completion import complete_conditions
from pinn_priors.methods.network.inversion.posterior_fit import (
    PosteriorFit,
    fit_first_posterior,
    refit_posterior,
)
from pinn_priors.methods.network.inversion.reduction import ReducedModel
from pinn_priors.methods.network.inversion.resolution import build_priors
from pinn_priors.methods.network.inversion.state_trainer import StateTrainer
from pinn_priors.methods.network.window_trainer import MIN_MISFIT, TrainingRequest
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.unknown_fields import is_coefficient
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.field_transforms import compute_output_map

INITIAL_RESIDUAL = 3e-3
"""The state is first trained to this RMS residual. Its linearized correction removes most of the rest."""

INITIAL_CONSTRAINT_TOLERANCE = 1e-3
"""The first `constraint_tolerance`. It exceeds a corrected network's error, which must not act as a prior."""

MAX_STATE_ERROR = 0.02
"""Relative to the data's amplitude. The uncorrected state's error is also that of the sensitivities."""

STATE_ERROR_MARGIN = 3.0
"""A state with a larger error is trained towards one that is this many times below that limit."""

RESIDUAL_MARGIN = 1.5
"""Training also ends at this multiple of the residual that the parameters make unavoidable."""

MAX_RESIDUAL_RATIO = 10.0
"""A state network that stalls at this multiple of its target residual is too narrow for further steps."""

MAX_RADIUS = 1.0
"""The most that a step changes a coefficient, in its logarithm or its size, or a constant in its size."""

SOURCE_RADIUS_FACTOR = 100.0
"""A source without bounds may change this many times as much, since the equations are often linear in it."""

DAMPINGS = 4.0 ** np.arange(-1, 24)
"""Tried in turn until a step is within that limit, in units of the precision of the median prior."""

MIN_RADIUS = 1e-3
"""The iteration ends when rejected steps have lowered that limit to this."""

RADIUS_SHRINKAGE = 0.3
"""After a rejected step, the limit is this fraction of that step's change."""

RADIUS_GROWTH = 2.0
"""Multiplies the limit after a step that has gained about as much as predicted."""

MIN_GAIN_RATIO = 0.5
"""That is a step which gains at least this fraction of the prediction."""

CONVERGED_CHANGE = 1e-2
"""The iteration ends when a step changes every field and constant by less than this RMS."""

CONVERGED_MERIT_RATIO = 1.1
"""It also requires that the step lowers the weighted sum of squares by less than about this factor."""

MAX_MERIT_RATIO = 1.5
"""A step is rejected if it raises that sum, to more than this multiple of its prediction."""

MAX_STEPS = 25
"""Per call of `run_to_convergence`, rejected ones included."""

POINT_COUNT = 512
"""The number of points at which the change of a field is measured."""


class GaussNewtonIteration:
    """Estimates the parameters of `scales.problem`: its unknown fields' coefficients, and its constants."""

    model: ReducedModel
    """The latest linearization, from `update_model`."""

    def __init__(self, scales: Scales, request: TrainingRequest, resolution: int = 0) -> None:
        """Initialize untrained networks. `request` has the user's state network, seed and deadline.

        The index `resolution` sets the number of the fields' modes, and the state network's first width.
        """
        self.resolution = resolution
        self.scales = scales
        self.observations = Observations.from_problem(scales.problem)
        self._completed_scales = complete_conditions(scales)
        self._problem = self._completed_scales.problem
        self.priors = build_priors(self._problem, scales.problem.names, resolution)
        self.trainer = StateTrainer(self._completed_scales, request, self.priors, resolution)
        self.target_residual = INITIAL_RESIDUAL
        """The RMS residual towards which the state is trained."""
        self.constraint_tolerance = INITIAL_CONSTRAINT_TOLERANCE
        """An RMS residual of this size counts as much as one misfit of one standard deviation."""
        self.is_converged = False
        self._radius = MAX_RADIUS
        self._earlier_model: ReducedModel | None = None
        self._fit: PosteriorFit | None = None

    @property
    def fit(self) -> PosteriorFit:
        """The posterior under `model`, computed on first use. Its mean ends the next undamped step."""
        deadline = self.trainer.request.deadline
        if self._fit is None:
            self._fit = fit_first_posterior(self.model, self.priors, self._problem, deadline)
        elif self._fit.hierarchy.data is not self.model.data:
            self._fit = refit_posterior(self._fit, self.model, deadline)
        return self._fit

    def split_parameters(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """Return name -> the entries of `vector`, [parameter], of each unknown field and constant."""
        counts = {prior.field: prior.coefficient_count for prior in self.priors}
        counts |= dict.fromkeys(self._problem.guesses, 1)
        return dict(zip(counts, np.split(vector, np.cumsum(list(counts.values()))), strict=False))

    def mark_stated_weights(self) -> np.ndarray:
        """Return a mask of the flat weights that is False for the fields that replace missing conditions."""
        names = [*self.scales.problem.names, *self._problem.guesses]
        is_stated = np.ones(len(self.trainer.is_parameter), bool)
        for name, indices in self.split_parameters(np.flatnonzero(self.trainer.is_parameter)).items():
            is_stated[indices] = name in names
        return is_stated

    def restore_networks(self, fields: FieldModel) -> None:
        """Continue from `fields`, the stored networks of the same problem and scales."""
        self.trainer.match_width(fields.settings)
        weights = self.trainer.fields.get_flat_weights().numpy()
        weights[self.mark_stated_weights()] = extract_uncorrected_weights(fields)
        self.trainer.fields.set_weights(weights)

    def copy_unknown_fields(self, source: "GaussNewtonIteration") -> None:
        """Give the unknown fields their values in `source`, which has the same problem with other scales."""
        parameters = np.zeros(self.trainer.is_parameter.sum())
        blocks = self.split_parameters(parameters)
        source_blocks = source.split_parameters(source.model.parameters)
        for field, prior, source_prior in zip(
            self._problem.unknown_fields, self.priors, source.priors, strict=True
        ):
            old = compute_output_map(self._problem, field, source._completed_scales)
            new = compute_output_map(self._problem, field, self._completed_scales)
            coefficients = prior.pad_coefficients(source_blocks[field.name], source_prior.mode_counts)
            blocks[field.name][:] = coefficients * old.gain / new.gain
            blocks[field.name][0] += (old.offset - new.offset) / new.gain
        self.trainer.set_parameters(parameters)

    def _measure_state_error(self, model: ReducedModel) -> float:
        """Return the uncorrected state's RMS error in `model`, over the data's amplitude or misfit."""
        compute_mean_square = self.observations.compute_unexplained_fraction
        misfits = model.data.compute_misfits(model.parameters)
        return math.sqrt(
            compute_mean_square(model.prediction_errors) / max(1.0, compute_mean_square(misfits))
        )

    def _train_and_linearize(self, min_residual: float = 0.0) -> ReducedModel:
        """Train the state at the current parameters, and return the linearization there.

        If its correction is too large for a linearization, `target_residual` falls and training continues.
        The parameters are expected to cause `min_residual`, which no state can remove.
        """
        while True:
            residual = self.trainer.train(math.hypot(self.target_residual, RESIDUAL_MARGIN * min_residual))
            model = self.trainer.linearize_problem(self.observations, self.constraint_tolerance)
            error = self._measure_state_error(model)
            if not (error > MAX_STATE_ERROR and MIN_MISFIT < residual <= self.target_residual):
                return model
            self.target_residual = residual * MAX_STATE_ERROR / (STATE_ERROR_MARGIN * error)

    def update_model(self) -> None:
        """Train the state at the current parameters, and replace `model` by the linearization there."""
        self.model = self._train_and_linearize()

    def _measure_changes(self, step: np.ndarray) -> dict[str, np.ndarray]:
        """Return name -> the absolute changes that the parameters' `step` causes in a series or a constant.

        A series has one per point of the domain. A constant's is relative to its size plus its change so far.
        """
        points = sample_region_points(self._problem, POINT_COUNT)
        blocks = self.split_parameters(step)
        values = self.split_parameters(self.model.parameters)
        changes = {
            prior.field: abs(prior.evaluate_modes(points) @ blocks[prior.field]) for prior in self.priors
        }
        return changes | {name: abs(blocks[name]) / (1 + abs(values[name])) for name in self._problem.guesses}

    def _measure_step(self, parameters: np.ndarray) -> float:
        """Return the largest change on the way to `parameters`, as the trust region limits it."""
        changes = self._measure_changes(parameters - self.model.parameters)
        for field in self._problem.unknown_fields:
            if math.isinf(field.low) and math.isinf(field.high) and not is_coefficient(self._problem, field):
                changes[field.name] /= SOURCE_RADIUS_FACTOR
        return max(float(values.max()) for values in changes.values())

    def propose_parameters(self) -> np.ndarray:
        """Return the end of the next step: the posterior's mean, or a damped step within the trust region."""
        fit = self.fit
        parameters = fit.posterior.mean
        for damping in DAMPINGS:
            if self._measure_step(parameters) <= self._radius:
                break
            parameters = fit.hierarchy.compute_damped_mean(fit.scores, self.model.parameters, damping)
        return parameters

    def _is_step_negligible(self) -> bool:
        """Return True if the step to the posterior's mean gains little, and hardly changes what is stated."""
        mean = self.fit.posterior.mean
        changes = self._measure_changes(mean - self.model.parameters)
        problem = self.scales.problem
        names = [*(field.name for field in problem.unknown_fields), *problem.guesses]
        is_small = all(np.mean(changes[name] ** 2) < CONVERGED_CHANGE**2 for name in names)
        chance_gain = math.sqrt(len(self.observations))
        max_merit = CONVERGED_MERIT_RATIO * self.fit.compute_merit(self.model, mean) + chance_gain
        return is_small and self.fit.compute_merit(self.model) < max_merit

    def _accept_step(self, model: ReducedModel) -> bool:
        """Return whether to move to the linearization `model`, by its merit, and adapt the trust region."""
        current_merit = self.fit.compute_merit(self.model)
        predicted_merit = self.fit.compute_merit(self.model, model.parameters)
        merit = self.fit.compute_merit(model)
        # In a curved valley a good step may fit worse than its start, but not than the point before.
        earlier_merit = self.fit.compute_merit(self._earlier_model or self.model)
        if not merit <= max(current_merit, earlier_merit, MAX_MERIT_RATIO * predicted_merit):
            is_too_narrow = self.model.removable_residual > MAX_RESIDUAL_RATIO * self.target_residual
            self._radius = 0.0 if is_too_narrow else RADIUS_SHRINKAGE * self._measure_step(model.parameters)
            return False
        if current_merit - merit > MIN_GAIN_RATIO * (current_merit - predicted_merit):
            self._radius = min(MAX_RADIUS, RADIUS_GROWTH * self._radius)
        return True

    def _try_step(self, parameters: np.ndarray) -> None:
        """Move to `parameters`, unless the fit gets worse or time ends first."""
        self.trainer.set_parameters(parameters)
        model = self._train_and_linearize(self.model.estimate_min_residual(parameters))
        if not self.trainer.request.deadline.has_passed and self._accept_step(model):
            self._earlier_model = self.model
            self.model = model
        else:
            self.trainer.fields.set_weights(self.model.weights.copy())

    def run_to_convergence(self) -> None:
        """Take steps from the latest model until the next one is negligible, and set `is_converged`."""
        self._radius = MAX_RADIUS
        for step_count in range(MAX_STEPS + 1):
            self.is_converged = self._is_step_negligible()
            is_done = self.is_converged or step_count == MAX_STEPS or self._radius < MIN_RADIUS
            if is_done or not self.trainer.request.deadline.should_continue("recovering the fields"):
                return
            self._try_step(self.propose_parameters())
