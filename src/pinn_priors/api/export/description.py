"""What an exported file says about itself: its input and output columns, and the result that it came from."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import sympy

from pinn_priors.io.files import replace_nonfinite
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import TIME, Coordinate, Problem

FORMAT = 1
"""The version of the metadata."""

PRODUCER = "pinn-priors"
"""The value of `producer`, by which an earlier export is recognized."""

INPUT_NAME = "points"
"""The name of the model's one input, [point, input]."""

OUTPUT_NAME = "values"
"""The name of the model's one output, [point, output]."""


def _convert_to_user_range(networks: Networks, axis: Coordinate) -> Coordinate:
    """Return `axis` with its ends in the user's units, which differ if they are unknowns of `networks`.

    If they depend on parameters, the range is the widest over the corners of the parameters' ranges.
    """
    problem = networks.source
    if axis.name not in problem.actual:
        return axis
    symbols = problem.actual[axis.name].free_symbols
    inputs = [other for other in problem.inputs.values() if sympy.Symbol(other.name) in symbols]
    grid = np.meshgrid(*([other.low, other.high] for other in inputs), sparse=True)
    corners = {other.name: values for other, values in zip(inputs, grid, strict=True)}
    ends = problem.to_actual(corners, networks.unknowns)[axis.name]
    return replace(axis, low=float(ends.min()), high=float(ends.max()))


def _describe_varying_ranges(problem: Problem) -> dict[str, list[str]]:
    """Return coordinate -> its two ends as the user wrote them, for the ranges that depend on parameters."""
    if not problem.parameters:
        return {}
    ranges = problem.definition.get("domain") or {TIME: problem.definition["time"]}
    return {name: list(ranges[name]) for name in problem.actual}


@dataclass(frozen=True)
class ModelDescription:
    """The metadata of an exported model."""

    inputs: list[Coordinate]
    """The input columns in order, with their ranges in the user's units."""
    outputs: list[str]
    """The names of the output columns in order."""
    parameters: list[str]
    """The names of the last inputs, which are parameters and not coordinates."""
    varying_ranges: dict[str, list[str]]
    """Coordinate -> the expressions of its ends, if they depend on parameters."""
    unknowns: dict[str, float]
    status: str
    reason: str

    @classmethod
    def from_networks(cls, networks: Networks, status: str, reason: str) -> Self:
        """Return the description of `networks`, the solution of a result with that `status` and `reason`."""
        problem = networks.source
        return cls(
            inputs=[_convert_to_user_range(networks, axis) for axis in problem.inputs.values()],
            outputs=problem.names,
            parameters=[axis.name for axis in problem.parameters],
            varying_ranges=_describe_varying_ranges(problem),
            unknowns=networks.unknowns,
            status=status,
            reason=reason,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the metadata as JSON data, with an object per input and output column."""
        return {
            "producer": PRODUCER,
            "format": FORMAT,
            "inputs": [asdict(axis) for axis in self.inputs],
            "outputs": [{"name": name} for name in self.outputs],
            "parameters": self.parameters,
            "varying_ranges": self.varying_ranges,
            "unknowns": replace_nonfinite(self.unknowns),
            "status": self.status,
            "reason": self.reason,
        }

    def to_json_entries(self) -> dict[str, str]:
        """Return each key of the metadata with its value as JSON text."""
        return {key: json.dumps(value, ensure_ascii=False) for key, value in self.to_dict().items()}

    def format_signature(self) -> str:
        """Return two lines of text: the input columns with their ranges, and the output columns."""
        ranges = (
            f"{axis.name} in [{axis.low:.12g}, {axis.high:.12g}]" + " (periodic)" * axis.periodic
            for axis in self.inputs
        )
        return (
            f"{INPUT_NAME}: float64 [point, {len(self.inputs)}], the columns {', '.join(ranges)}\n"
            f"{OUTPUT_NAME}: float64 [point, {len(self.outputs)}], the columns {', '.join(self.outputs)}"
        )
