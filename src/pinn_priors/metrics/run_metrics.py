"""One run's metrics for the tables, and its curves for the figures."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.metrics.interface import ScoredRun
from pinn_priors.metrics.ode_control import compute_control_metrics, get_sample_times
from pinn_priors.metrics.pde_control import compute_field_control_metrics, sample_controls
from pinn_priors.metrics.registry import REGISTERED_METRICS
from pinn_priors.metrics.schema import ERROR_METRIC
from pinn_priors.metrics.stored_solution import StoredModel
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.model import INTERIOR, TIME
from pinn_priors.verification import error_metrics
from pinn_priors.verification.eigenspace import align_table
from pinn_priors.verification.error_metrics import Score
from pinn_priors.verification.point_sets import TensorGrid
from pinn_priors.verification.reference_grid import Tabulation


def measure_fields(model: StoredModel, grid: Tabulation, quadrature: Tabulation | None = None) -> Score:
    """Return the scalar metrics and the arrays for figures of the stored run `model`.

    The metrics are its losses, and its errors if the table `grid` has a reference solution. The arrays have
    its fields on `grid`, and its errors per time, frequency octave or value of the parameters.
    `quadrature` has the reference on weighted points that follow a shape. The larger error then counts.
    """
    values_by_step = {}
    if grid.values is not None and not grid.members and grid.problem.geometry.is_box:
        values_by_step = {step: grid.evaluate_solution(model) for step in model.iterate_snapshots()}
    values = list(values_by_step.values())[-1] if values_by_step else grid.evaluate_solution(model)
    grid = align_table(grid, values)
    metrics, curves = error_metrics.compute_score(grid, values, model.get_scored_indices())
    if quadrature:
        metrics[ERROR_METRIC] = float(np.maximum(metrics[ERROR_METRIC], _compute_error(model, quadrature)))
    if grid.modes is not None:
        curves["reference"] = grid.reference_values
    band_curves = error_metrics.compute_band_error_history(grid, values_by_step, model.get_scored_indices())
    curves = {"values": values, **curves, **band_curves}
    return Score(model.compute_losses() | metrics | _compute_registered_metrics(model, grid, curves), curves)


def _compute_error(model: StoredModel, table: Tabulation) -> float:
    """Return the relative L2 error of the worst scored field of the run `model`, on the points of `table`."""
    values = table.evaluate_solution(model)
    score = error_metrics.compute_score(align_table(table, values), values, model.get_scored_indices())
    return score.metrics[ERROR_METRIC]


def measure_control(
    problem: Ode, model: StoredModel, optimum: Mapping[str, float], minimiser: Mapping[str, float]
) -> Score:
    """Return the scalar metrics and the arrays for figures of the stored run `model` of an ODE control.

    `optimum` and `minimiser` are the metrics of the optimal control of `problem` and of the minimiser of the
    training loss, to which ratios are added. Each is empty if it was not found.
    """
    t = get_sample_times(problem)
    metrics = model.compute_losses() | compute_control_metrics(problem, model.evaluate_trajectory)
    _add_reference_ratios(metrics, optimum, minimiser)
    controls_by_step = {
        step: model.evaluate_trajectory(t)[:, len(problem.states) :] for step in model.iterate_snapshots()
    }
    values = model.evaluate_trajectory(t)[:, problem.field_columns]
    curves = {"t": t, "values": values, **_stack_control_snapshots(controls_by_step)}
    grid = Tabulation(problem.source, TensorGrid.from_axes({TIME: t}))
    return Score(metrics | _compute_registered_metrics(model, grid, curves), curves)


def measure_field_control(
    model: StoredModel, grid: Tabulation, optimum: Mapping[str, float], minimiser: Mapping[str, float]
) -> Score:
    """Return the scalar metrics and the arrays for figures of the stored run `model` of a PDE control.

    Its errors are the distances from the optimal fields in the table `grid`. `optimum` and `minimiser` are
    the metrics of the optimal control and of the minimiser of the training loss, to which ratios are added.
    Each is empty if it was not found.
    """
    problem = grid.problem
    errors, curves = measure_fields(model, grid)
    metrics = errors | compute_field_control_metrics(problem, model.build_derivative)
    _add_reference_ratios(metrics, optimum, minimiser)
    controls_by_step = {step: sample_controls(problem, model) for step in model.iterate_snapshots()}
    volume = np.array(problem.compute_volume(INTERIOR))
    return Score(metrics, curves | _stack_control_snapshots(controls_by_step) | {"volume": volume})


def compute_unknowns_error(actual: Mapping[str, float], expected: Mapping[str, float]) -> dict[str, float]:
    """Return {"unknowns_error": the largest relative error of `actual` against `expected`}.

    Both map unknown constants to their values. The result is empty if `expected` is.
    """
    errors = [abs(actual[name] - value) / (abs(value) or 1) for name, value in expected.items()]
    return {"unknowns_error": float(np.max(errors))} if errors else {}


def _build_scored_run(model: StoredModel, grid: Tabulation, curves: Mapping[str, np.ndarray]) -> ScoredRun:
    """Return the input of the registered metrics: the stored run `model` at points inside the geometry.

    It has flat arrays of the points, weights and reference of the table `grid`, and of the run's fields.
    `curves` are the run's arrays for figures, whose entry `values` has its fields at all points of `grid`.
    """
    names = grid.problem.names

    def split_fields(values: np.ndarray) -> dict[str, np.ndarray]:
        """Return `values`, [..., field] on the grid, as field name -> [point] inside the geometry."""
        member_values = values.reshape(-1, *grid.is_inside.shape, len(names))
        return dict(zip(names, grid.select_scored(member_values).reshape(-1, len(names)).T, strict=True))

    scored = grid.build_scored_points()
    member_count = max(map(len, grid.members.values()), default=1)
    points = {name: np.tile(values, member_count) for name, values in scored.points.items()}
    points |= {name: values.repeat(len(scored.weights)) for name, values in grid.members.items()}
    return ScoredRun(
        problem=grid.problem,
        solution=model,
        points=points,
        weights=np.tile(scored.weights, member_count),
        values=split_fields(curves["values"]),
        reference=None if grid.values is None else split_fields(grid.values),
        curves=curves,
    )


def _compute_registered_metrics(
    model: StoredModel, grid: Tabulation, curves: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Return, by name, the value of each of `REGISTERED_METRICS` that applies to the stored run `model`.

    `grid` has the points and the reference. `curves` are the run's arrays for figures, with its field values.
    """
    run = _build_scored_run(model, grid, curves)
    values = {metric.name: metric.compute(run) for metric in REGISTERED_METRICS}
    return {name: value for name, value in values.items() if value is not None}


def _stack_control_snapshots(controls_by_step: Mapping[int, np.ndarray]) -> dict[str, np.ndarray]:
    """Return a dictionary of the arrays `steps`, [snapshot], and `controls`, [snapshot, point, control].

    `controls_by_step` maps a training step to the controls' values then, [point, control].
    """
    return {
        "steps": np.array(list(controls_by_step)),
        "controls": np.array(list(controls_by_step.values()), np.float32),
    }


def _add_reference_ratios(
    metrics: dict[str, float], optimum: Mapping[str, float], minimiser: Mapping[str, float]
) -> None:
    """Add to a run's `metrics` its energy ratios, cost error and loss ratio, or NaN for a missing value.

    `optimum` has the metrics of the optimal control, and `minimiser` those of the training loss's minimiser.
    """

    def compute_ratio(metric: str, reference: Mapping[str, float]) -> float:
        return np.divide(metrics.get(metric, np.nan), reference.get(metric) or np.nan)

    metrics["energy_ratio"] = compute_ratio("energy", optimum)
    metrics["minimiser_energy_ratio"] = compute_ratio("energy", minimiser)
    metrics["cost_error"] = abs(compute_ratio("cost", optimum) - 1)
    # A cost can make the minimal loss negative, and a higher ratio must still mean a higher loss.
    min_loss = minimiser.get("loss") or np.nan
    metrics["loss_ratio"] = 1 + (metrics.get("loss", np.nan) - min_loss) / abs(min_loss)
