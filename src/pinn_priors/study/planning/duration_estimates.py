"""Estimate a step's duration on one core. Estimates size jobs and inform the user, and affect no result.

The constants are fitted to times on the reference processor, an AMD EPYC (Zen 3) with all cores in use.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pinn_priors.study.planning.step import SetupCache
from pinn_priors.study.planning.workload import (
    NetworkSize,
    ProblemShape,
    compute_problem_shape,
    estimate_network_size,
)
from pinn_priors.training.acceleration.compile_cache import is_compilation_enabled
from pinn_priors.training.settings import Recipe, Stage

SECONDS_PER_PRODUCT = 1.2e-10
"""The time per weight, point and derivative in an uncompiled float32 gradient."""

SECONDS_PER_COMPILED_PRODUCT = 5.7e-11
"""As `SECONDS_PER_PRODUCT`, in a compiled gradient."""

FLOAT64_COST_FACTOR = 2.0
"""The cost of float64 arithmetic relative to float32."""

WEIGHTS_PER_UNIT = 48
"""The cost of a hidden unit's activation, as an equivalent number of weights."""

SECONDS_PER_TERM = 3.7e-4
"""The overhead that each equation and each condition adds to an uncompiled gradient."""

SECONDS_PER_LAYER = 3.1e-4
"""The overhead that each layer adds to an uncompiled gradient, per derivative."""

SECONDS_PER_COMPILED_TERM = 1.4e-5
"""As `SECONDS_PER_TERM`, in a compiled optimizer step."""

SECONDS_PER_RESAMPLING = 2.9e-4
"""The time to draw new collocation points."""

SECONDS_PER_INTERPOLATION_ENTRY = 5.6e-8
"""The time per node and point to interpolate from the shortcut's nodes to newly drawn points."""

GRADIENTS_PER_STEP = {"lbfgs": 1.3, "broyden": 2.0, "lm": 10.0}
"""The cost of an optimizer step with its line search or corrections, in gradients. Other optimizers: 1."""

SOAP_SECONDS_PER_LAYER = 1.8e-4
"""The time of SOAP's preconditioner, per layer."""

BROYDEN_SECONDS_PER_ENTRY = 5.4e-9
"""The time of Broyden's update, per entry of its [weight, weight] matrix."""

LM_SECONDS_PER_PRODUCT = 3.2e-11
"""The time per multiplication in Levenberg-Marquardt's normal equations."""

SHORTCUT_NODE_COUNT = 49
"""The mean number of nodes to which `shortcut` reduces a line's points, for a smooth perceptron."""

SHORTCUT_NODES_PER_CYCLE = 12
"""The further nodes for each cycle of the networks' fastest feature."""

SHORTCUT_MAX_FRACTION = 0.6
"""Training uses all points once the nodes would exceed this fraction of them."""

SHORTCUT_REFERENCE_STEPS = 15_000
"""The steps of Adam for which `SHORTCUT_NODE_COUNT` holds."""

SHORTCUT_GROWTH_EXPONENT = 0.3
"""A network that has trained longer has finer features, so its nodes grow as this power of the steps."""

EARLY_STOP_FRACTION = 0.6
"""The mean fraction of its `steps` that a stage with a `tolerance` takes."""

RUN_SETUP_SECONDS = 0.1
"""The time to build a run's networks and loss, and to store its result."""

TRACING_SECONDS = 0.7
"""The time to trace an optimizer step, which each compiled run does to find its library in the cache."""

COMPILATION_SECONDS = 31.0
"""The time to compile, once per shape of optimizer step."""

JOB_STARTUP_SECONDS = 3.4
"""The time to start a job's process."""

PIPELINE_SECONDS = 12.0
"""The time outside the jobs: starting Snakemake, planning and publishing."""

SOLVER_SECONDS_1D = 12.0
"""A guess for one coordinate. The solver trains until it converges, so only stored times are better."""

SOLVER_SECONDS_MULTIDIMENSIONAL = 30.0
"""A guess for several coordinates and one equation. It is scaled by the root of the equation count."""

ERROR_ESTIMATE_SECONDS = 1.5
"""The linearized solve that estimates a run's error."""

MEASURE_SECONDS = 0.15
"""The time to load a run and to store its metrics."""

MEASURE_SECONDS_PER_WEIGHT = 1.2e-5
"""The time to score a run's final weights, per weight."""

SNAPSHOT_COST_FRACTION = 0.2
"""The time to evaluate a snapshot, relative to scoring the final weights."""

FIELD_CONTROL_MEASURE_SECONDS = 2.0
"""The time of the further metrics of a control that has several coordinates."""

SECONDS_BY_STEP_KIND = {
    "elements": 1.0,
    "baseline": 2.0,
    "minimiser": 1.0,
    "own": 0.2,
    "kernel": 3.0,
    "forecast": 6.0,
    "paper": 1.0,
}
"""Constant estimates for the other steps that train no network."""

MESHED_BASELINE_SECONDS = {2: 6.0, 3: 40.0}
"""The time of a reference by finite elements, by the number of coordinates of space."""

SECONDS_PER_ROW_BY_KIND = {"summary": 0.04, "figures": 0.1}
"""What each run of the study adds to a report step."""

FIGURE_SECONDS_PER_EXPERIMENT = 4.0
"""The time to draw one experiment's figures."""

DEFAULT_STEP_SECONDS = 1.0
"""The estimate for any other kind of step."""


class Duration(NamedTuple):
    """Seconds on the reference processor, divided by what limits them."""

    interpreter: float = 0.0
    """Python, and the overhead of calling torch."""
    arithmetic: float = 0.0
    """Uncompiled operations on large arrays."""
    compiled: float = 0.0
    """The same in a compiled step, whose matrix products come from another library on some processors."""

    def add(self, other: "Duration", count: float = 1) -> "Duration":
        """Return this duration, followed by `count` times `other`."""
        return Duration(*(first + count * second for first, second in zip(self, other, strict=True)))


class _Workload(NamedTuple):
    """What a run's stages share."""

    recipe: Recipe
    shape: ProblemShape
    sizes: list[NetworkSize]

    @property
    def weight_count(self) -> int:
        """The total number of weights in the run's networks."""
        return sum(size.weight_count for size in self.sizes)

    @property
    def layer_count(self) -> int:
        """The total number of layers in the run's networks."""
        return sum(size.layer_count for size in self.sizes)

    @property
    def term_count(self) -> int:
        """The number of loss terms, estimated as one per equation, control and condition."""
        return self.shape.equation_count + self.shape.control_count + self.shape.condition_count

    @property
    def derivative_count(self) -> int:
        """The number of derivatives that are propagated at an interior point, the value included.

        A state that is computed by differentiating another state needs one more.
        """
        return self.shape.derivative_count + self.recipe.derive_states

    @property
    def boundary_point_count(self) -> int:
        """The estimated number of collocation points for the initial and boundary conditions."""
        if self.shape.coordinate_count == 1:
            return self.recipe.initial_points * bool(self.shape.parameter_count)
        return self.recipe.initial_points + self.recipe.boundary_points


def _list_network_sizes(settings: Mapping[str, Any], shape: ProblemShape) -> list[NetworkSize]:
    """Return the estimated size of each network in a run's serialized `settings`.

    `shape` has the problem's dimensions, whose coordinates and parameters are the networks' inputs.
    """
    input_count = shape.coordinate_count + shape.parameter_count
    return [estimate_network_size(network, input_count) for network in settings["networks"].values()]


def is_stage_compiled(stage: Stage) -> bool:
    """Return True if training compiles the optimizer step of `stage`."""
    return stage.optimizer in ("adam", "soap") and is_compilation_enabled(stage.steps)


def _estimate_interior_point_count(stage: Stage, workload: _Workload) -> float:
    """Return the mean number of interior points that the networks evaluate per step of an optimizer `stage`.

    `workload` has the run's training settings and sizes. A reduced quadrature rule counts by its nodes.
    """
    recipe = workload.recipe
    if not recipe.weights.keys() & {"dynamics", "energy"} and not workload.shape.control_count:
        return 0
    is_line = workload.shape.coordinate_count == 1 and not workload.shape.parameter_count
    if not (is_line and recipe.shortcut) or (stage.optimizer == "lm" and recipe.resampled):
        return recipe.points
    # The other optimizers reach in few steps what Adam reaches in many.
    relative_steps = stage.steps / SHORTCUT_REFERENCE_STEPS if stage.optimizer == "adam" else 1
    node_count = SHORTCUT_NODE_COUNT * relative_steps**SHORTCUT_GROWTH_EXPONENT
    node_count += SHORTCUT_NODES_PER_CYCLE * max(size.cycle_count for size in workload.sizes)
    return node_count if node_count <= SHORTCUT_MAX_FRACTION * recipe.points else recipe.points


def _estimate_sampling_seconds(recipe: Recipe, point_count: float) -> float:
    """Return the seconds to draw one step's collocation points under the training settings `recipe`.

    The networks evaluate `point_count` points, and if these are fewer, interpolating to all adds to the time.
    """
    if not recipe.resampled:
        return 0.0
    entry_count = point_count * recipe.points if point_count < recipe.points else 0
    return SECONDS_PER_RESAMPLING + SECONDS_PER_INTERPOLATION_ENTRY * entry_count


def _estimate_gradient(stage: Stage, workload: _Workload, point_count: float) -> Duration:
    """Return the estimated `Duration` of one loss gradient on `point_count` interior points.

    `stage` has the optimizer's settings, and `workload` the sizes of the run's problem and networks.
    """
    evaluation_count = point_count * workload.derivative_count + workload.boundary_point_count
    unit_count = sum(size.unit_count for size in workload.sizes)
    product_count = evaluation_count * (workload.weight_count + WEIGHTS_PER_UNIT * unit_count)
    if stage.precision == "float64" or stage.optimizer == "soap":
        product_count *= FLOAT64_COST_FACTOR
    sampling_seconds = _estimate_sampling_seconds(workload.recipe, point_count)
    if is_stage_compiled(stage):
        overhead_seconds = SECONDS_PER_COMPILED_TERM * workload.term_count
        return Duration(
            sampling_seconds + overhead_seconds, compiled=SECONDS_PER_COMPILED_PRODUCT * product_count
        )
    overhead_seconds = SECONDS_PER_TERM * workload.term_count
    overhead_seconds += SECONDS_PER_LAYER * workload.layer_count * workload.derivative_count
    return Duration(sampling_seconds + overhead_seconds, SECONDS_PER_PRODUCT * product_count)


def _estimate_update(optimizer: str, workload: _Workload, point_count: float) -> Duration:
    """Return the estimated `Duration` of the linear algebra in one step of `optimizer`, without gradients.

    `optimizer` is a name, `workload` has the problem's and networks' sizes, and `point_count` counts the
    interior points.
    """
    if optimizer == "soap":
        return Duration(interpreter=SOAP_SECONDS_PER_LAYER * workload.layer_count)
    if optimizer == "broyden":
        return Duration(arithmetic=BROYDEN_SECONDS_PER_ENTRY * workload.weight_count**2)
    if optimizer == "lm":
        # A control has the residuals of its cost and of its smoothness.
        residuals_per_point = workload.shape.equation_count + 2 * workload.shape.control_count
        residual_count = point_count * residuals_per_point + workload.boundary_point_count
        smaller_dimension, larger_dimension = sorted((residual_count, workload.weight_count))
        return Duration(arithmetic=LM_SECONDS_PER_PRODUCT * smaller_dimension**2 * larger_dimension)
    return Duration()


def _estimate_training(settings: Mapping[str, Any]) -> Duration:
    """Return the estimated `Duration` of training with a run's serialized `settings`, without compilation."""
    shape = compute_problem_shape(settings["problem"])
    recipe = Recipe.from_dict(settings["recipe"])
    workload = _Workload(recipe, shape, _list_network_sizes(settings, shape))
    duration = Duration(interpreter=RUN_SETUP_SECONDS)
    for stage in recipe.stages:
        point_count = _estimate_interior_point_count(stage, workload)
        step_count = stage.steps * (EARLY_STOP_FRACTION if stage.tolerance else 1)
        gradient_count = step_count * GRADIENTS_PER_STEP.get(stage.optimizer, 1)
        duration = duration.add(_estimate_gradient(stage, workload, point_count), gradient_count)
        duration = duration.add(_estimate_update(stage.optimizer, workload, point_count), step_count)
        duration = duration.add(Duration(interpreter=TRACING_SECONDS), is_stage_compiled(stage))
    return duration


def _estimate_solver(settings: Mapping[str, Any]) -> Duration:
    """Return a guess of the adaptive solver's `Duration`, from the problem in a run's `settings`."""
    shape = compute_problem_shape(settings["problem"])
    if shape.coordinate_count == 1:
        return Duration(interpreter=SOLVER_SECONDS_1D)
    return Duration(arithmetic=SOLVER_SECONDS_MULTIDIMENSIONAL * math.sqrt(shape.equation_count))


def _estimate_measurement(settings: Mapping[str, Any]) -> Duration:
    """Return the estimated `Duration` of computing the metrics of the run serialized in `settings["run"]`."""
    run_settings = settings["run"]
    shape = compute_problem_shape(run_settings["problem"])
    weight_count = sum(size.weight_count for size in _list_network_sizes(run_settings, shape))
    evaluation_count = 1 + SNAPSHOT_COST_FRACTION * run_settings["recipe"].get("snapshots", 0)
    is_field_control = shape.control_count and shape.coordinate_count > 1
    estimate_seconds = ERROR_ESTIMATE_SECONDS if settings.get("estimate") else 0
    return Duration(
        MEASURE_SECONDS + (FIELD_CONTROL_MEASURE_SECONDS if is_field_control else 0),
        MEASURE_SECONDS_PER_WEIGHT * weight_count * evaluation_count + estimate_seconds,
    )


def _estimate_report(kind: str, settings: Mapping[str, Any]) -> Duration:
    """Return the estimated `Duration` of the report `kind`, "summary" or "figures".

    It grows with the number of runs in `settings["rows"]`.
    """
    seconds = SECONDS_PER_ROW_BY_KIND[kind] * len(settings["rows"])
    if kind == "figures":
        seconds += FIGURE_SECONDS_PER_EXPERIMENT * len({row["experiment"] for row in settings["rows"]})
    return Duration(interpreter=seconds)


def _compute_step_duration(kind: str, settings: Mapping[str, Any]) -> Duration:
    """Return the estimated `Duration` of a pipeline step of `kind`, such as "train", with `settings`."""
    if kind == "train":
        return _estimate_training(settings)
    if kind == "solve":
        return _estimate_solver(settings)
    if kind == "measure":
        return _estimate_measurement(settings)
    if kind == "baseline":
        dimension = compute_problem_shape(settings["problem"]).mesh_dimension
        return Duration(interpreter=MESHED_BASELINE_SECONDS.get(dimension, SECONDS_BY_STEP_KIND[kind]))
    if kind in SECONDS_PER_ROW_BY_KIND:
        return _estimate_report(kind, settings)
    return Duration(interpreter=SECONDS_BY_STEP_KIND.get(kind, DEFAULT_STEP_SECONDS))


_step_durations = SetupCache(_compute_step_duration)


def estimate_step_duration(kind: str, settings: dict[str, Any]) -> Duration:
    """Return the estimated `Duration` of a pipeline step of `kind`, such as "train", with `settings`.

    It has the reference processor's seconds by kind of work, without start-up and compilation.
    """
    return _step_durations.get_value(kind, settings)


def estimate_step_seconds(kind: str, settings: dict[str, Any]) -> float:
    """Return the estimated seconds on the reference processor of a pipeline step of `kind` with `settings`.

    Start-up and compilation are excluded.
    """
    return sum(estimate_step_duration(kind, settings))
