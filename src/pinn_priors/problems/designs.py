"""A design: one value of each parameter of a problem."""

from collections.abc import Mapping

import numpy as np

from pinn_priors.problems.model import Problem

Design = Mapping[str, float]
"""Parameter name -> value."""

NORM_FLOOR_FRACTION = 0.1
"""The errors of a field that vanishes somewhere are relative to at least this fraction of its median norm."""


def name_design(problem: Problem, values: np.ndarray) -> Design:
    """Return `values`, [parameter], keyed by the names of the parameters of `problem`."""
    return {axis.name: float(value) for axis, value in zip(problem.parameters, values, strict=True)}


def format_design(design: Design) -> str:
    """Return the parameter values `design` as text, such as `nu = 0.03, A = 1.5`."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in design.items())
