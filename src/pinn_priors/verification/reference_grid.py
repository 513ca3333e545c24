"""A problem's reference solution at the weighted points where runs are scored and plotted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pinn_priors.io.npz import read_archive, write_archive
from pinn_priors.problems.model import Problem, Solution
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.verification.point_sets import (
    PointSet,
    ScatteredPoints,
    TensorGrid,
    add_prefix,
    read_point_set,
    select_prefixed,
)

SOURCE_DISTANCE = 1e-9
"""A grid point within this fraction of the domain from a point source lies on it, but for rounding."""


@dataclass(frozen=True)
class Tabulation:
    """Weighted points in the bounding box of `problem`, with the reference's values if there are any.

    In the shapes below, `*points` is the shape of a tensor grid, or else the number of points. A point
    outside the geometry has the value NaN, and is not scored.
    """

    problem: Problem
    point_set: PointSet
    values: np.ndarray | None = None
    """[member, *points, field], with a member per value of the parameters. None if there is no reference."""
    method: str = ""
    """How the values were computed, or why there are none."""
    uncertainty: float = 0.0
    """The estimated relative error of `values`."""
    members: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Each parameter, with its value in each member."""
    modes: np.ndarray | None = None
    """[mode, *points, field]: a normalized basis of the eigenspace, if the problem is an eigenproblem."""

    @property
    def has_grid(self) -> bool:
        """Whether the points are a tensor grid, and not scattered."""
        return isinstance(self.point_set, TensorGrid)

    @property
    def grid(self) -> TensorGrid:
        """The table's points and quadrature weights as a tensor grid. Asserts that they are one."""
        assert isinstance(self.point_set, TensorGrid)
        return self.point_set

    @property
    def axes(self) -> Mapping[str, np.ndarray]:
        """The sorted 1-D grid points of each coordinate, by name. The points must be a tensor grid."""
        return self.grid.axes

    @property
    def reference_values(self) -> np.ndarray:
        """The reference solution, [member, *points, field]. Asserts that the table has one."""
        assert self.values is not None
        return self.values

    @property
    def has_finite_values(self) -> bool:
        """Whether the reference solution is finite at every point of the table inside the geometry."""
        return bool(np.isfinite(self.select_scored(self.reference_values)).all())

    @cached_property
    def is_inside(self) -> np.ndarray:
        """A boolean mask in the shape of the table's points: True at those inside the geometry."""
        points = self.point_set.points
        shape = np.broadcast_shapes(*(values.shape for values in points.values()))
        geometry = self.problem.geometry
        return np.broadcast_to(True if geometry.is_box else geometry.contains(points), shape)

    def compute_weights(self) -> np.ndarray:
        """Return the quadrature weight of each point, in the points' shape, with 0 outside the geometry.

        Where two faces of a general problem meet, their conditions may disagree, so that a field has no value
        there. Those points of a grid have the weight 0 too, as have those of `is_singular`.
        """
        if isinstance(self.point_set, ScatteredPoints):
            return self.point_set.weights * self.is_inside
        weights = self.point_set.compute_weights(omit_edges=self.problem.is_general_form) * self.is_inside
        regular_weights = weights * ~self.is_singular
        return regular_weights if regular_weights.any() else weights

    @cached_property
    def is_singular(self) -> np.ndarray:
        """A mask that broadcasts to the table's points: True where a field may be infinite or have no value.

        In two or more coordinates of space, these are the point sources, and the boundary unless the problem
        is a tensor-product problem. There a condition may change, or a corner may make a pressure infinite.
        """
        problem = self.problem
        if problem.is_tensor_product or len(problem.space) < 2:
            return np.array(False)
        points = self.point_set.points
        mask = problem.geometry.clipped_shape.locate_points(points) == 0
        for condition in problem.conditions:
            for source in condition.point_sources:
                distances = (
                    abs(points[name] - value) / problem.domain[name].length
                    for name, value in source.location.items()
                )
                mask = mask | (sum(distances) < SOURCE_DISTANCE)
        return mask

    def list_points(self) -> dict[str, np.ndarray]:
        """Return all points of the table as coordinate name -> [point], with a grid flattened in C order."""
        points = self.point_set.points
        shape = self.is_inside.shape
        return {name: np.broadcast_to(points[name], shape).ravel() for name in self.problem.domain}

    def build_scored_points(self) -> ScatteredPoints:
        """Return the table's points inside the geometry as a flat point set, with their quadrature weights.

        They are in the order of `select_scored`.
        """
        points = {name: values[self.is_inside.ravel()] for name, values in self.list_points().items()}
        return ScatteredPoints(points, self.compute_weights()[self.is_inside])

    def select_scored(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, [member, *points, field], inside the geometry only, as [member, point, field].

        A member is one set of values of the parameters. A problem without parameters has one.
        """
        rows = values.reshape(len(values), self.is_inside.size, -1)
        return rows if self.is_inside.all() else rows[:, self.is_inside.ravel()]

    def evaluate_solution(self, solution: Solution) -> np.ndarray:
        """Return `solution` at the table's points, as [member, *points, field], NaN outside the geometry.

        A member is one set of values of the parameters. A problem without parameters has one.
        """
        if self.is_inside.all():
            return self._evaluate_members(solution, self.point_set.points)
        inside_values = self._evaluate_members(solution, self.build_scored_points().points)
        values = np.full((len(inside_values), *self.is_inside.shape, len(self.problem.names)), np.nan)
        values[:, self.is_inside] = inside_values
        return values

    def _evaluate_members(self, solution: Solution, points: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return `solution` at `points`, coordinate name -> array, as [member, *points, field].

        A member is one set of values of the parameters. A problem without parameters has one.
        """
        members = [
            dict(zip(self.members, row, strict=True)) for row in zip(*self.members.values(), strict=True)
        ]
        member_fields = (solution.at({**points, **member}) for member in members or [{}])
        names = self.problem.names
        return np.array([np.stack([fields[name] for name in names], -1) for fields in member_fields])

    def build_dataframe(
        self, values: np.ndarray | None, unknowns: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """Return a data frame with a row per point in the geometry: the user's coordinates, then the fields.

        `values` are the fields, [*points, field], or None for NaN. `unknowns`, the unknown constants' values
        by name, give the length of a free time horizon.
        """
        points = self.problem.to_actual(self.list_points(), unknowns or {})
        shape = (self.is_inside.size, len(self.problem.names))
        fields = np.full(shape, np.nan) if values is None else values.reshape(shape)
        rows = np.column_stack([*points.values(), fields])[self.is_inside.ravel()]
        return pd.DataFrame(rows, columns=[*points, *self.problem.names])

    def save(self, path: Path, extra_header: Mapping[str, Any] | None = None) -> None:
        """Write the problem, points and values to the npz file `path`, with `extra_header` in its header."""
        uncertainty = self.uncertainty if np.isfinite(self.uncertainty) else None
        header = {"problem": self.problem.definition, "method": self.method, "uncertainty": uncertainty}
        arrays = {} if self.values is None else {"values": self.values}
        arrays |= {} if self.modes is None else {"modes": self.modes}
        arrays |= self.point_set.to_arrays() | add_prefix("members.", self.members)
        write_archive(path, {**header, **(extra_header or {})}, arrays)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """Return the tabulation in the `header` and `arrays` of an archive that `save` wrote."""
        return cls(
            problem=translate_definition(header["problem"]),
            point_set=read_point_set(arrays),
            values=arrays.get("values"),
            method=header["method"],
            uncertainty=np.inf if header["uncertainty"] is None else header["uncertainty"],
            members=select_prefixed("members.", arrays),
            modes=arrays.get("modes"),
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the tabulation that `save` wrote to `path`."""
        return cls.from_archive(*read_archive(path))


def concatenate_tables(tables: Sequence[Tabulation], measures: np.ndarray) -> Tabulation:
    """Return one table of the scored points of all `tables`, which are of one problem and have values.

    Each table's weights are multiplied by its entry in `measures`.
    """
    point_sets = [table.build_scored_points() for table in tables]
    points = {
        name: np.concatenate([point_set.points[name] for point_set in point_sets])
        for name in tables[0].problem.domain
    }
    weights = [measure * point_set.weights for measure, point_set in zip(measures, point_sets, strict=True)]
    values = np.concatenate([table.select_scored(table.reference_values) for table in tables], 1)
    return replace(tables[0], point_set=ScatteredPoints(points, np.concatenate(weights)), values=values)
