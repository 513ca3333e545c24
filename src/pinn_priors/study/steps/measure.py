"""One run's metrics and curves, from its stored weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinn_priors import plugins
from pinn_priors.aggregation.record_arrays import pack_curves
from pinn_priors.io.files import replace_nonfinite
from pinn_priors.io.npz import Archive, read_archive, write_archive
from pinn_priors.io.records import read_record
from pinn_priors.metrics.design_quantities import measure_design_quantities
from pinn_priors.metrics.overfitting import detect_overfitting
from pinn_priors.metrics.quantity_columns import QUANTITIES_KEY, StoredQuantities
from pinn_priors.metrics.run_metrics import (
    compute_unknowns_error,
    measure_control,
    measure_field_control,
    measure_fields,
)
from pinn_priors.metrics.run_quantities import measure_quantities
from pinn_priors.metrics.schema import CLASSICAL_METHOD, ESTIMATE_IMPORT_PATH
from pinn_priors.metrics.stored_solution import StoredModel, load_model
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.study.execution.baseline_files import QUADRATURE_FILE
from pinn_priors.study.execution.step_record import write_step_record
from pinn_priors.study.execution.task import Task
from pinn_priors.training.settings import Settings
from pinn_priors.verification.error_metrics import Score
from pinn_priors.verification.reference_grid import Tabulation


class _ScoredRun(NamedTuple):
    status: str
    """The model's status, or `overfitted`."""
    score: Score


def _read_reference_metrics(task: Task, input_name: str) -> dict[str, float]:
    """Return the metrics by name of the classical solution that is the input `input_name` of `task`.

    The dictionary is empty if `task` has no such input.
    """
    if input_name not in task.inputs:
        return {}
    return read_record(task.inputs[input_name]).values["metrics"]


def _score_model(task: Task, model: StoredModel, baseline: Archive, scaled: bool) -> _ScoredRun:
    """Return the status and the score (metrics, arrays for figures) of the trained solution `model`.

    `baseline` is the reference solution's (header, arrays). A control is also compared with the loss's exact
    minimizer, if `task` has that input. `scaled` is True if the loss used scaled residuals. An unfinished run
    has an empty score, and the status may become "overfitted".
    """
    if model.status != "finished":
        return _ScoredRun(model.status, Score({}, {}))
    header, arrays = baseline
    if "metrics" not in header:
        quadrature_path = task.inputs["baseline"] / QUADRATURE_FILE
        quadrature = Tabulation.load(quadrature_path) if quadrature_path.exists() else None
        score = measure_fields(model, Tabulation.from_archive(header, arrays), quadrature)
        return _ScoredRun(model.status, score)
    optimum_metrics = header["metrics"]
    minimizer_metrics = _read_reference_metrics(task, "minimiser")
    ode = Ode.from_problem(model.settings.problem)
    if not ode:
        score = measure_field_control(
            model, Tabulation.from_archive(header, arrays), optimum_metrics, minimizer_metrics
        )
        return _ScoredRun(model.status, score)
    score = measure_control(ode, model, optimum_metrics, minimizer_metrics)
    residual = score.metrics.get("residual", np.nan)
    if "energy" in score.metrics and detect_overfitting(ode, model.evaluate_trajectory, residual, scaled):
        return _ScoredRun("overfitted", score)
    return _ScoredRun(model.status, score)


def _measure_quantities(model: StoredModel, status: str, baseline: Archive) -> StoredQuantities:
    """Return the value and error of each quantity of the run `model`, against the reference `baseline`.

    The entries are empty unless `status` is "finished".
    """
    problem = model.settings.problem
    if status != "finished":
        return {name: {} for name in problem.quantities}
    expected = baseline.header.get(QUANTITIES_KEY, {})
    if problem.parameters:
        return measure_design_quantities(problem, model.get_differentiable_solution(), expected)
    return measure_quantities(problem, model.get_differentiable_solution(), model.get_unknowns(), expected)


def run(tasks: Sequence[Task]) -> None:
    """Score the trained run that the only task in `tasks` reads, against its reference solution.

    It writes the metrics and the arrays for figures to `metrics.npz`, and a compact copy for reports. The
    error is also estimated without the reference, if the task's setting `estimate` is true.
    """
    (task,) = tasks
    model = load_model(Settings.from_dict(task.settings["run"]), task.inputs["run"])
    recipe = task.settings["run"]["recipe"]
    scaled = recipe.get("scaled", recipe["method"] != CLASSICAL_METHOD)
    baseline = read_archive(task.inputs["baseline"] / "reference.npz")
    with np.errstate(all="ignore"):
        status, score = _score_model(task, model, baseline, scaled)
    metrics = score.metrics
    unknowns = model.get_unknowns() if model.status == "finished" else {}
    if unknowns:
        metrics = metrics | compute_unknowns_error(unknowns, baseline.header.get("unknowns", {}))
    header = {
        "status": status,
        "method": recipe["method"],
        "scaled": scaled,
        **model.get_metadata(),
        **replace_nonfinite({name: float(value) for name, value in metrics.items()}),
        "unknowns": replace_nonfinite(unknowns),
    }
    if model.settings.problem.quantities:
        header[QUANTITIES_KEY] = _measure_quantities(model, status, baseline)
    if task.settings.get("estimate") and status == "finished":
        header |= plugins.load_object(ESTIMATE_IMPORT_PATH)(model)
    curves = score.curves | {"history": model.history}
    write_archive(task.output_directory / "metrics.npz", header, curves)
    write_step_record(task, header, pack_curves(curves, baseline.arrays))
