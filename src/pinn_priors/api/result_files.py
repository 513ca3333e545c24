"""Read and write the weights and the tables of a result."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pinn_priors.api.history import HistoryRow, build_history
from pinn_priors.methods.elements.solution import Solution, load_solution, save_solution

if TYPE_CHECKING:
    from pinn_priors.methods.network.solution import Networks

AnySolution: TypeAlias = "Solution | Networks"


def read_history(path: Path) -> pd.DataFrame:
    """Return the table in the CSV file `path`, with an integer column `step` and the exact stored floats."""
    return csv.read_csv(path).to_pandas().astype(float).astype({"step": int})


def extract_history(solution: AnySolution) -> pd.DataFrame:
    """Return the history of a result without a history file: the losses in `solution`, with NaN as times."""
    if isinstance(solution, Solution):
        return build_history()
    return build_history([HistoryRow(int(step), loss, math.nan) for step, loss in solution.history])


def read_weights(path: Path, method: str) -> AnySolution:
    """Return the solution in the npz archive `path`: spectral elements or networks, according to `method`."""
    if method == "elements":
        return load_solution(path)
    from pinn_priors.api.network_files import load_networks

    return load_networks(path)


def write_weights(solution: AnySolution, path: Path) -> None:
    """Write `solution`, spectral elements or networks, to the npz archive `path`."""
    if isinstance(solution, Solution):
        save_solution(solution, path)
        return
    from pinn_priors.api.network_files import save_networks

    save_networks(solution, path)


def restore_nan(values: dict[str, float | None]) -> dict[str, float]:
    """Return `values` with NaN in place of each None, which JSON stores for a float that is not finite."""
    return {name: math.nan if value is None else value for name, value in values.items()}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path`. Arrow is ten times as fast as pandas, but would quote the header."""
    with path.open("wb") as file:
        table.head(0).to_csv(file, index=False)
        csv.write_csv(
            pa.Table.from_pandas(table, preserve_index=False), file, csv.WriteOptions(include_header=False)
        )
