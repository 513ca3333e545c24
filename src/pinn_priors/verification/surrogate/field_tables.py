"""The table of a surrogate's fields: blocks of rows, one per design, with a column per input and field."""

import numpy as np
import pandas as pd

from pinn_priors.problems.designs import Design
from pinn_priors.problems.model import Problem

DESIGN_TOLERANCE = 1e-12
"""Parameter values that differ by less than this fraction are equal but for the rounding of a CSV file."""


def add_design_columns(problem: Problem, table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return `table`, with the coordinates and fields of `problem`, with a column per value in `design`."""
    return table.assign(**design)[[*problem.inputs, *problem.names]]


def get_first_design(problem: Problem, table: pd.DataFrame) -> Design:
    """Return the values of the parameters of `problem` in the first row of `table`."""
    return {axis.name: float(table[axis.name].iloc[0]) for axis in problem.parameters}


def select_design_rows(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return the rows of `table` that have the parameter values `design`, without those columns."""
    names = list(design)
    is_equal = np.isclose(table[names], list(design.values()), rtol=DESIGN_TOLERANCE, atol=0)
    return table[is_equal.all(1)].drop(columns=names)
