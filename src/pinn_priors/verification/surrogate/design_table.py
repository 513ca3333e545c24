"""The table of the designs at which a surrogate was checked: a column per parameter, then those below."""

from pathlib import Path

import pandas as pd
from pyarrow import csv

from pinn_priors.problems.designs import Design
from pinn_priors.problems.model import Problem

HELD_OUT_COLUMN = "is_held_out"
"""True if the design's error never decided whether training went on."""

ERROR_COLUMN = "relative_l2"
"""The error of the worst field. NaN without a reference."""

FAILURES_COLUMN = "failed_checks"
"""The messages of the checks that failed at the design, or an empty text."""


def name_quantity_column(quantity: str) -> str:
    """Return the name of the column with the surrogate's values of `quantity`."""
    return f"quantities.{quantity}"


def name_reference_column(quantity: str) -> str:
    """Return the name of the column with the references' values of `quantity`."""
    return f"reference_quantities.{quantity}"


def find_worst_design(problem: Problem, designs: pd.DataFrame | None) -> Design | None:
    """Return the design of `problem` with the largest error in the table `designs`, if any has one."""
    if designs is None or designs[ERROR_COLUMN].isna().all():
        return None
    row = designs.iloc[designs[ERROR_COLUMN].argmax()]
    return {axis.name: float(row[axis.name]) for axis in problem.parameters}


def read_design_table(path: Path) -> pd.DataFrame:
    """Return the table of designs in the CSV file `path`, with the exact stored floats."""
    options = csv.ConvertOptions(column_types={FAILURES_COLUMN: "string"})
    table = csv.read_csv(path, convert_options=options).to_pandas()
    return table.astype(dict.fromkeys(table.columns.drop([HELD_OUT_COLUMN, FAILURES_COLUMN]), float))
