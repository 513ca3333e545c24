"""A study's run as a `Result`: one that is stored, or one that `train` makes."""

import math
from collections.abc import Mapping, Sequence
from contextlib import chdir
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pinn_priors import plugins
from pinn_priors.api.result import Result
from pinn_priors.api.run_figures import RunFigures
from pinn_priors.errors import InputError
from pinn_priors.io.npz import read_archive
from pinn_priors.io.vtk_files import MeshData, read_vtk_files
from pinn_priors.methods.network.solution import Networks
from pinn_priors.metrics.ntk import Kernel
from pinn_priors.metrics.ntk_decomposition import compute_tangent_kernel
from pinn_priors.metrics.overfitting import detect_overfitting
from pinn_priors.metrics.quantity_columns import (
    QUANTITIES_KEY,
    extract_quantity_metrics,
    list_quantity_metrics,
)
from pinn_priors.metrics.schema import (
    CLASSICAL_METHOD,
    COUNT_COLUMNS,
    ESTIMATE_IMPORT_PATH,
    ESTIMATE_METRIC,
    METRICS,
)
from pinn_priors.metrics.stored_solution import (
    ElementsModel,
    NetworkMethodModel,
    StoredModel,
    TrainedModel,
    load_model,
)
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.problems.quantities.design_solution import DesignSolution
from pinn_priors.problems.quantities.values import QuantityValue, compute_quantities
from pinn_priors.problems.schema import as_problem
from pinn_priors.study.cache.published_files import TABLE_OF_RUNS
from pinn_priors.study.config.arguments import read_arguments
from pinn_priors.study.config.error_estimate import lacks_reference_solver
from pinn_priors.study.config.networks import NetworkArgument
from pinn_priors.study.execution.single_run import (
    find_study_directory,
    limit_to_one_thread,
    read_run_manifest,
    run_scoring_steps,
    train_run,
)
from pinn_priors.study.planning.step import list_plugin_import_paths
from pinn_priors.training.settings import Recipe, Settings
from pinn_priors.verification.reference_grid import Tabulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_TIME_POINT_COUNT = 1001
"""The rows of a run's table if it has no reference to supply the times."""


class Measurement(NamedTuple):
    """The results of the steps that score a run."""

    metrics: Mapping[str, Any]
    curves: Mapping[str, np.ndarray]
    reference: pd.DataFrame
    reference_quantities: dict[str, float]
    mesh: MeshData | None


def _build_reference_points(
    problem: Problem, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the points at which a stored reference solution of `problem` has values, as name -> [point].

    The names are those of the coordinates and of any sampled parameters. `header` and `arrays` are the
    content of the reference's npz archive. An archive without points gives equally spaced times.
    """
    if not any(name.startswith(("axes.", "points.")) for name in arrays):
        interval = problem.domain[TIME]
        return {TIME: arrays.get("t", np.linspace(interval.low, interval.high, DEFAULT_TIME_POINT_COUNT))}
    reference_table = Tabulation.from_archive(header, arrays)
    parameter_samples = reference_table.members
    sample_count = max(map(len, parameter_samples.values()), default=1)
    points = reference_table.list_points()
    coordinates = {name: np.tile(values, sample_count) for name, values in points.items()}
    point_count = reference_table.is_inside.size
    return coordinates | {name: np.repeat(values, point_count) for name, values in parameter_samples.items()}


def _build_reference_table(
    problem: Problem, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Return the reference solution of `problem` in the `header` and `arrays` of an archive, as a table.

    It has a row per point in the geometry, and a column per input and per field. The fields are NaN if the
    archive has no values.
    """
    points = _build_reference_points(problem, header, arrays)
    point_count = len(next(iter(points.values())))
    field_count = len(problem.names)
    values = arrays.get("values", np.full(field_count, np.nan)).reshape(-1, field_count)
    columns = (np.resize(column, point_count) for column in values.T)
    table = pd.DataFrame(points | dict(zip(problem.names, columns, strict=True)))
    return (
        table if problem.geometry.is_box else table[problem.geometry.contains(points)].reset_index(drop=True)
    )


def _select_nearest_value(candidates: Sequence[Sequence[float]], actual: float) -> float:
    """Return the value nearest to `actual` among `candidates`, the stored `QuantityValue`s of a reference.

    There are several if the quantity depends on the arbitrary sign of a mode.
    """
    return min((QuantityValue(*row).value for row in candidates), key=lambda value: abs(value - actual))


def _load_file_plugins(settings: Settings) -> dict[str, Any]:
    """Import the objects that the run's `settings` name as `file.py:name`. Return import path -> object."""
    return {
        import_path: plugins.load_object(import_path)
        for import_path in list_plugin_import_paths(settings.to_dict())
        if Path(import_path.rpartition(":")[0]).is_file()
    }


class Run(Result):
    """A trained run, from `train`, `Study.run` or `Result.load`.

    `status` is `finished`, `diverged`, `overfitted` or `unconverged`: a run is scored, not verified.
    Attributes that need the classical reference are computed on first use.
    """

    def __init__(self, settings: Settings, directory: Path, study_directory: Path) -> None:
        """Load the trained solution and the loss history of the run in `directory`, trained with `settings`.

        Paths of plug-in files in `settings` are relative to `study_directory`.
        """
        self.settings = settings
        self._directory = directory
        self._study_directory = study_directory
        with chdir(study_directory):
            model = load_model(settings, directory)
            # Scoring comes later, and must not see a plug-in's file that was edited in between.
            self._plugins = _load_file_plugins(settings)
        if isinstance(model, TrainedModel):
            self.solution = Networks(settings.problem, [model.objective.fields])
        else:
            assert isinstance(model, ElementsModel | NetworkMethodModel)
            self.solution = model.solver_result
        self.method = CLASSICAL_METHOD if isinstance(model, ElementsModel) else "network"
        self.reason = model.get_metadata()["stop"]
        self.standard_errors = {}
        self.unknowns = getattr(self.solution, "unknowns", {})
        term_names = model.training_state.terms if isinstance(model, TrainedModel) else ["loss"]
        self.history = pd.DataFrame(model.history, columns=["step", *term_names])
        """The weighted terms of the loss at each logged step."""

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle, without the objects that were loaded from plug-in files."""
        # A class from a plug-in's file has no importable name, which pickle needs.
        return vars(self) | {"_plugins": {}}

    @cached_property
    def _measurement(self) -> Measurement:
        """The run's metrics, arrays for figures and reference table, computed on first use."""
        with (
            TemporaryDirectory() as temporary_name,
            chdir(self._study_directory),
            plugins.pin_objects(self._plugins),
        ):
            temporary_directory = Path(temporary_name)
            run_directory = self._prepare_run_directory(temporary_directory)
            directories = run_scoring_steps(self.settings, temporary_directory, run_directory)
            problem = self.settings.problem
            metrics, curves = read_archive(directories.measure / "metrics.npz")
            header, arrays = read_archive(directories.baseline / "reference.npz")
            # A run of an eigenproblem is compared with the mode that is nearest to it.
            if "reference" in curves:
                arrays["values"] = curves["reference"]
            quantities = {
                name: _select_nearest_value(entry["candidates"], self.quantities.get(name, 0.0))
                for name, entry in header.get(QUANTITIES_KEY, {}).items()
            }
            mesh = read_vtk_files(directories.baseline, is_steady=not problem.time)
            return Measurement(
                metrics, curves, _build_reference_table(problem, header, arrays), quantities, mesh
            )

    def _prepare_run_directory(self, temporary_directory: Path) -> Path:
        """Return the directory in which the run's files are stored.

        `temporary_directory` is unused here: it is for a subclass that keeps its files in memory.
        """
        return self._directory

    @cached_property
    def _metrics(self) -> Mapping[str, Any]:
        """Metric name -> value: this run's row in its study's table of runs, or else computed anew."""
        run_table_path = self._study_directory / TABLE_OF_RUNS
        if run_table_path.exists():
            rows = pd.read_parquet(run_table_path, filters=[("run_id", "=", self._directory.name)])
            if not rows.empty:
                return rows.iloc[0].dropna().to_dict()
        return self._measurement.metrics

    @cached_property
    def status(self) -> str:  # type: ignore[override]
        """How training ended: `finished`, `diverged`, `overfitted` or `unconverged`."""
        return self._metrics["status"]

    def _get_unscored_status(self) -> str:
        """Return `status` if it is known, and else derive it from the stored run without a reference."""
        if "status" in vars(self):
            return self.status
        with chdir(self._study_directory), plugins.pin_objects(self._plugins):
            return _compute_status(load_model(self.settings, self._directory))

    @cached_property
    def figures(self) -> dict[str, float]:  # type: ignore[override]
        """The run's finite metrics and counts, by name. `estimated_error` is computed if it is looked up."""
        metrics = {**self._metrics, **extract_quantity_metrics(self._metrics)}
        names = (*METRICS, *list_quantity_metrics(self.settings.problem.quantities), *COUNT_COLUMNS)
        values = {name: metrics.get(name) for name in names}
        finite_values = {
            name: float(value) for name, value in values.items() if value is not None and math.isfinite(value)
        }
        return RunFigures(finite_values, self)

    @cached_property
    def estimated_error(self) -> float | None:
        """The worst field's relative L2 error, as estimated with no reference. None unless it is trusted."""
        if self._get_unscored_status() in ("diverged", "overfitted"):
            return None
        with chdir(self._study_directory), plugins.pin_objects(self._plugins), limit_to_one_thread():
            with TemporaryDirectory() as temporary_name:
                model = load_model(self.settings, self._prepare_run_directory(Path(temporary_name)))
            return plugins.load_object(ESTIMATE_IMPORT_PATH)(model)[ESTIMATE_METRIC]

    @cached_property
    def quantities(self) -> dict[str, float]:  # type: ignore[override]
        """The value of each of the problem's quantities, with any parameters at their midpoints."""
        problem = self.settings.problem
        if problem.parameters:
            values = DesignSolution(problem, self.solution, problem.central_design).compute_quantities()
        else:
            values = compute_quantities(problem, self.solution, self.unknowns)
        return {name: value.value for name, value in values.items()}

    @cached_property
    def reference_quantities(self) -> dict[str, float]:  # type: ignore[override]
        """The value of each of the problem's quantities by the reference. Empty if there is none."""
        return self._measurement.reference_quantities

    @cached_property
    def mesh(self) -> MeshData | None:  # type: ignore[override]
        """On a shape, the cells of the VTK files, with the reference at their nodes. None on a box."""
        return self._measurement.mesh

    @cached_property
    def reference(self) -> pd.DataFrame:
        """The classical reference solution, as a table with a row per point and a column per input and field.

        A coordinate whose range ends at an unknown constant or a parameter is rescaled by its value.
        """
        problem = self.settings.problem
        table = self._measurement.reference
        box_coordinates = {name: table[name].to_numpy() for name in problem.inputs}
        return table.assign(**problem.to_actual(box_coordinates, self.unknowns))

    @cached_property
    def kernel(self) -> Kernel:
        """The neural tangent kernel, at the initial weights and at this run's trained weights.

        Raises InputError if the run's recipe names no optimizer, or if its residuals are not finite.
        """
        if not isinstance(self.settings.recipe, Recipe):
            raise InputError(
                f"recipe.method is {self.settings.recipe.method}, so this run has no kernel. "
                "Train by a recipe that names an optimizer."
            )
        assert isinstance(self.solution, Networks)
        with chdir(self._study_directory), plugins.pin_objects(self._plugins), limit_to_one_thread():
            kernel = compute_tangent_kernel(
                self.settings, self.solution.windows[0].get_flat_weights().numpy()
            )
        if kernel is None:
            raise InputError(
                f"This run has no kernel, since its residuals are not finite ({self.reason}). "
                "Lower `learning_rate`, or set `scaled: true` in the recipe."
            )
        return kernel

    def plot_kernel(self) -> "Figure":
        """Return a Matplotlib figure of the run's neural tangent kernel, `kernel`."""
        from pinn_priors.reporting.figures.ntk import plot_kernel

        return plot_kernel(self.kernel)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The run's solution at the points of the `reference` table, with a column per input and field."""
        points = {name: self.reference[name].to_numpy() for name in self.solution.coordinates}
        return self.reference.assign(**self.solution.at(points))


class UnstoredRun(Run):
    """A run that `train` made. It keeps its files in memory until it is scored."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        """Load the run that was trained with `settings` from `directory`, and copy its files into memory."""
        super().__init__(settings, directory, Path.cwd())
        self._files = {path.name: path.read_bytes() for path in directory.iterdir()}
        self.status = _compute_status(load_model(settings, directory))

    def _prepare_run_directory(self, temporary_directory: Path) -> Path:
        """Write the run's files from memory to `temporary_directory`, and return that directory."""
        for name, content in self._files.items():
            (temporary_directory / name).write_bytes(content)
        return temporary_directory

    @cached_property
    def _metrics(self) -> Mapping[str, Any]:
        """Metric name -> value, computed on first use, since this run is in no study's table of runs."""
        if lacks_reference_solver(self.settings.problem):
            return {**self._measurement.metrics, ESTIMATE_METRIC: self.estimated_error}
        return self._measurement.metrics


def _compute_status(model: StoredModel) -> str:
    """Return the status of the trained run `model`, such as "finished", without computing a reference.

    It is the stored status, or "overfitted" if a finished run on an ODE control problem has overfitted its
    collocation points.
    """
    settings = model.settings
    ode = Ode.from_problem(settings.problem) if settings.problem.controls else None
    if ode is None or model.status != "finished" or not isinstance(model, TrainedModel):
        return model.status
    with limit_to_one_thread(), np.errstate(all="ignore"):
        is_overfitted = detect_overfitting(
            ode, model.evaluate_trajectory, model.compute_losses()["residual"], settings.training.scaled
        )
    return "overfitted" if is_overfitted else model.status


def open_run(directory: Path) -> Run:
    """Return the study's run in `directory`. Raise `StoreError` if it is damaged or its plug-ins changed."""
    directory = directory.absolute()
    settings = Settings.from_dict(read_run_manifest(directory)["settings"])
    return Run(settings, directory, find_study_directory(directory))


def train(
    problem: Problem | str | Path,
    *,
    state: NetworkArgument = "mlp",
    control: NetworkArgument = "mlp",
    recipe: str | Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Run:
    """Train one run on `problem` as a study would, with the weights and points of `seed`. Nothing is written.

    Its reference, and the study's metrics in `figures`, are computed on first use.
    `state`, `control` and `recipe` are blocks as in `params.yaml`, or names: a kind of network, an optimizer,
    or else a block of the `params.yaml` in the working directory. A network or its `kind` may be a class.
    """
    settings = read_arguments(as_problem(problem), {"state": state, "control": control}, recipe, seed)
    with TemporaryDirectory() as temporary_name:
        train_run(settings, Path(temporary_name))
        return UnstoredRun(settings, Path(temporary_name))
