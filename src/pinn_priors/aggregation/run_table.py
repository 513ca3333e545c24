"""The table of runs, and the stored results behind each row."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pinn_priors.aggregation.record_arrays import unpack_curves, unpack_record_arrays
from pinn_priors.aggregation.run_warnings import find_unfinished_reason
from pinn_priors.aggregation.statistics import compute_mean_distances
from pinn_priors.io.npz import Archive
from pinn_priors.io.records import read_record
from pinn_priors.metrics.ntk import Kernel
from pinn_priors.metrics.ntk_forecast_columns import build_forecast_columns
from pinn_priors.metrics.quantity_columns import QUANTITIES_KEY, extract_quantity_metrics
from pinn_priors.metrics.schema import (
    CLASSICAL_METHOD,
    COUNT_COLUMNS,
    ENERGY_METRIC,
    ERROR_METRIC,
    ESTIMATE_METRIC,
    INTERNAL_COLUMNS,
    METRICS,
    RESIDUAL_METRIC,
    TEXT_COLUMNS,
    UNTRUSTED_COLUMN,
)
from pinn_priors.verification.reference_grid import Tabulation

CASE_COLUMNS = ["experiment", "arm", "problem", "case"]
"""The columns that identify a case. Its runs solve the same problem with the same recipe."""

RunRow = dict[str, Any]
"""One row of the table of runs."""


class NetworkContrast(NamedTuple):
    """A comparison of `network` with `baseline`, the first network in the `role` `state` or `control`."""

    role: str
    network: str
    baseline: str


class RunStore:
    """Reads the stored results of a study's pipeline steps.

    A `run` is a row of the plan or of the table of runs, whose columns name the run's steps. Arrays have the
    resolution that `record_arrays` gives them.
    """

    def __init__(self, directories: Mapping[str, Path]) -> None:
        """Set up cached reading of results. `directories` has each pipeline step's directory by step id."""
        self.read_record = cache(lambda step_id: read_record(directories[step_id]))
        self._read_arrays = cache(lambda step_id: unpack_record_arrays(self.read_record(step_id).arrays))
        self._read_curves = cache(
            lambda measure_id, baseline_id: unpack_curves(
                self.read_record(measure_id).arrays, self._read_arrays(baseline_id)
            )
        )
        self._read_grid = cache(lambda step_id: Tabulation.from_archive(*self._read_archive(step_id)))

    def _read_archive(self, step_id: str) -> Archive:
        """Return the pair (header dictionary, arrays by name) stored by the pipeline step `step_id`."""
        return Archive(self.read_record(step_id).values, self._read_arrays(step_id))

    def read_metrics(self, run: Any) -> dict[str, Any]:
        """Return the stored status, metadata and built-in metrics, by name, of the table row `run`."""
        return self.read_record(run["measure"]).values

    def list_quantities(self, runs: pd.DataFrame) -> list[str]:
        """Return the distinct names of the `quantities` that are measured for a row of the table `runs`."""
        records = (self.read_record(step_id).values for step_id in runs["measure"])
        return list(dict.fromkeys(name for record in records for name in record.get(QUANTITIES_KEY, ())))

    def read_custom_metrics(self, run: Any) -> dict[str, Any]:
        """Return the user-defined metrics, by name, of `run`, a row of the run table."""
        return self.read_record(run["own"]).values["metrics"]

    def read_curves(self, run: Any) -> dict[str, np.ndarray]:
        """Return the stored arrays for figures, by name, of `run`, a row of the run table.

        They include the loss `history` and the solution's `values`, where the run has them.
        """
        return self._read_curves(run["measure"], run["baseline"])

    def read_kernel(self, run: Any) -> Kernel:
        """Return the neural tangent kernel's spectra before and after training, for the table row `run`."""
        return Kernel.from_archive(*self._read_archive(run["kernel"]))

    def read_optional_metrics(self, row: Mapping[str, Any], primary_metric: str) -> dict[str, Any]:
        """Return a run's tangent-kernel metrics and forecasts of its training results, by column name.

        `row` has the ids of the run's pipeline steps; without a kernel or forecast step, those metrics are
        absent or None. The forecast's accuracy is measured on the metric named `primary_metric`.
        """
        columns = self.read_record(row["kernel"]).values["metrics"] if "kernel" in row else {}
        forecast = self.read_record(row["forecast"]).values if "forecast" in row else {}
        return columns | build_forecast_columns(self.read_metrics(row), forecast, primary_metric)

    def read_reference_grid(self, run: Any) -> Tabulation:
        """Return the evaluation grid, with the problem and any reference solution, of the table row `run`.

        The run must not be of a control problem in state-space form.
        """
        return self._read_grid(run["baseline"])

    def read_reference(self, run: Any, step_kind: str = "baseline") -> Archive:
        """Return the pair (header dictionary, arrays by name) of a classical solution for the row `run`.

        `step_kind` selects it: `baseline` is the reference solution, and `minimiser` the classical minimiser
        of the training loss. If the run has no such step, the header's `metrics` and the arrays are empty.
        """
        if not isinstance(run[step_kind], str):
            return Archive({"metrics": {}}, {})
        return self._read_archive(run[step_kind])


def _get_primary_metric(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """Return the name of the metric that ranks runs, from their reference's stored `header` and `arrays`.

    It is the control energy for a control problem, else the relative L2 error if there is a reference
    solution, else the residual.
    """
    if "metrics" in header:
        return ENERGY_METRIC
    return ERROR_METRIC if "values" in arrays else RESIDUAL_METRIC


def _build_run_row(row: Mapping[str, Any], store: RunStore) -> RunRow:
    """Return a run's complete table row: the labels and step ids in `row`, plus its results from `store`.

    Among the added columns, `headline` names the primary metric, `maker` the networks or the classical
    method, and `unfinished` any reason to train longer.
    """
    header, arrays = store.read_reference(row)
    metrics = store.read_metrics(row)
    primary_metric = _get_primary_metric(header, arrays)
    return {
        **row,
        **metrics,
        **store.read_optional_metrics(row, primary_metric),
        "run_id": row["run"],
        "reference": f"none: {header['method']}" if primary_metric == RESIDUAL_METRIC else header["method"],
        "headline": primary_metric,
        "maker": CLASSICAL_METHOD if metrics["method"] == CLASSICAL_METHOD else row["pairing"],
        "unfinished": find_unfinished_reason({**row, **metrics}, store.read_curves(row)["history"]),
    }


def get_control_volume(curves: Mapping[str, np.ndarray]) -> float:
    """Return the length or volume of the domain on which a run's controls are uniformly sampled.

    `curves` has the run's stored arrays by name: the `volume` itself, or the sample times `t`.
    """
    return float(curves["volume"] if "volume" in curves else np.ptp(curves["t"]))


def _fill_distance_columns(table: pd.DataFrame, store: RunStore) -> None:
    """Set the columns `distance_pairings` and `distance_seeds` of the run `table`, in place.

    For each finished control run, they are the mean L2 distance of its final control, read from `store`, to
    those of the same configuration's runs with other networks and with other seeds, respectively.
    """
    control_runs = table[(table["headline"] == ENERGY_METRIC) & (table["status"] == "finished")]
    for column, fixed_label in (("distance_pairings", "seed"), ("distance_seeds", "pairing")):
        for _, group in control_runs.groupby([*CASE_COLUMNS, fixed_label]):
            group_curves = [store.read_curves(run) for run in list_run_rows(group)]
            controls = np.array([curves["controls"][-1] for curves in group_curves], float)
            volume = get_control_volume(group_curves[0])
            table.loc[group.index, column] = compute_mean_distances(controls, volume)


def build_run_table(
    rows: Sequence[Mapping[str, Any]], store: RunStore, custom_metrics: Sequence[str] = ()
) -> pd.DataFrame:
    """Return a data frame with one row per training run: its labels, metrics, quantities and constants.

    Each of `rows` has one run's labels and pipeline step ids, by which its results are read from `store`.
    `custom_metrics` names the user-defined metrics to add as columns.
    """
    float_columns = ["value", *METRICS, "shortcut_drift"]
    table = pd.DataFrame([_build_run_row(row, store) for row in rows])
    table = table.reindex(columns=[*TEXT_COLUMNS, "seed", *float_columns, *COUNT_COLUMNS, *INTERNAL_COLUMNS])
    table = table.astype(dict.fromkeys(float_columns, float) | dict.fromkeys(COUNT_COLUMNS, "Int64"))
    table = table.astype(dict.fromkeys([*TEXT_COLUMNS, "minimiser"], object))
    # An untrusted estimate ranks worst, whereas a missing value would be dropped from the statistics.
    table.loc[table[UNTRUSTED_COLUMN].notna(), ESTIMATE_METRIC] = np.inf
    _fill_distance_columns(table, store)
    if custom_metrics:
        custom_values = [store.read_custom_metrics(row) for row in rows]
        table = table.join(pd.DataFrame(custom_values, columns=list(custom_metrics), dtype=float))
    quantity_metrics = [extract_quantity_metrics(store.read_metrics(row)) for row in rows]
    table = table.join(pd.DataFrame(quantity_metrics, dtype=float))
    constants = pd.DataFrame(
        [row["constants"] | store.read_metrics(row).get("unknowns", {}) for row in rows], dtype=float
    )
    table = table.join(constants[[name for name in constants if name not in table]])
    table["distance_ratio"] = table["distance_pairings"] / table["distance_seeds"]
    return table


def mask_failed_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return `runs` with NaN for the metrics of failed runs, which statistics must count and may not use."""
    return runs.assign(**{metric: runs[metric].where(runs["status"] == "finished") for metric in METRICS})


def count_training_operations(runs: pd.DataFrame) -> pd.Series:
    """Return the operations per step times the steps, for each row of the table `runs`.

    It is NaN where operations were not counted. They are counted only in experiments that equalize budgets.
    """
    return runs["operations"].astype(float) * runs["steps"].astype(float)


def list_network_contrasts(case: pd.DataFrame) -> Iterator[NetworkContrast]:
    """Yield a tuple (role, network name, baseline network name) for each comparison between networks.

    `case` is the table of runs of one problem configuration. In each role, `state` or `control`, the first
    network is the baseline of all the others.
    """
    for role in ("state", "control"):
        networks = case.loc[case["method"] != CLASSICAL_METHOD, role].dropna().unique()
        for network in networks[1:]:
            yield NetworkContrast(role, network, networks[0])


def list_run_rows(runs: pd.DataFrame) -> list[RunRow]:
    """Return the rows of `runs` as dictionaries, with None for a missing integer.

    `to_dict` gives the same, but builds a series for each of about a hundred columns.
    """
    names = runs.columns.tolist()
    return [
        {name: None if value is pd.NA else value for name, value in zip(names, row, strict=True)}
        for row in runs.to_numpy(object).tolist()
    ]
