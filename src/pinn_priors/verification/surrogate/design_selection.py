"""Select the designs at which `solve` checks a surrogate: some to monitor training, others held out."""

import itertools
from typing import NamedTuple

import numpy as np

from pinn_priors.problems.analysis.parametric.designs import interpolate_range
from pinn_priors.problems.designs import Design, name_design
from pinn_priors.problems.model import Problem

MAX_CORNER_COUNT = 32
"""All corners of up to five parameters. Their number doubles with each one, and each needs a reference."""

MAX_NEAR_CORNER_COUNT = 16
"""The monitored designs near a corner. They predict the errors there, which are often the largest."""

CORNER_DISTANCES = (0.001, 0.005)
"""The least and the largest distance of such a design from its corner, as a fraction of each range."""

MONITORED_INTERIOR_COUNT = 2
"""The random monitored designs. The central one is monitored too."""

MIN_HELD_OUT_INTERIOR_COUNT = 6
"""The least number of random held-out designs. Beyond three parameters there are two per parameter."""

LEADING_COUNT = 2
"""If time is short, this many corners and this many random designs come before the remaining corners."""


class PlannedDesign(NamedTuple):
    """A `design` to check. If it `is_held_out`, its error must not decide when training stops."""

    design: Design
    is_held_out: bool


class DesignSelector:
    """Draws designs of `problem` from a fixed seed. No held-out design is drawn twice."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._generator = np.random.default_rng(0)
        self._unused_corners = self._shuffle_corners()

    def _shuffle_corners(self) -> np.ndarray:
        """Return [corner, parameter]: all corners of the unit cube, in opposite pairs, the origin's first.

        Any leading pairs thus have each parameter equally often at either end.
        """
        count = len(self._problem.parameters)
        origin, *others = itertools.product((0,), *[(0, 1)] * (count - 1))
        firsts = np.array([origin, *self._generator.permutation(others)], float)
        return np.stack([firsts, 1 - firsts], 1).reshape(-1, count)

    def _convert_to_designs(self, fractions: np.ndarray, is_held_out: bool) -> list[PlannedDesign]:
        """Return the designs at `fractions`, [design, parameter], of the ranges, marked by `is_held_out`."""
        parameters = self._problem.parameters
        # Interpolation would round the upper end of a range.
        columns = [
            np.where(column == 1, axis.high, interpolate_range(axis, column))
            for axis, column in zip(parameters, fractions.T, strict=True)
        ]
        return [PlannedDesign(name_design(self._problem, row), is_held_out) for row in np.transpose(columns)]

    def _draw_interior(self, count: int, is_held_out: bool) -> list[PlannedDesign]:
        """Return a Latin hypercube of `count` random designs, marked by `is_held_out`."""
        strata = np.tile(np.arange(count)[:, None], len(self._problem.parameters))
        fractions = (self._generator.permuted(strata, axis=0) + self._generator.random(strata.shape)) / count
        return self._convert_to_designs(fractions, is_held_out)

    def _list_zero_designs(self) -> list[PlannedDesign]:
        """Return the central design with one parameter at 0, for each range that has 0 off its centre.

        A solution often vanishes there, which decides the norm of its errors.
        """
        return [
            PlannedDesign(self._problem.central_design | {axis.name: 0.0}, False)
            for axis in self._problem.parameters
            if axis.low < 0 < axis.high and axis.midpoint != 0
        ]

    def draw_held_out_designs(self) -> list[PlannedDesign]:
        """Return new held-out designs: any unused corners and random others, the most important first."""
        corners = self._convert_to_designs(self._unused_corners[:MAX_CORNER_COUNT], True)
        self._unused_corners = self._unused_corners[MAX_CORNER_COUNT:]
        interior_count = max(MIN_HELD_OUT_INTERIOR_COUNT, 2 * len(self._problem.parameters))
        interior = self._draw_interior(interior_count, True)
        return (
            corners[:LEADING_COUNT]
            + interior[:LEADING_COUNT]
            + corners[LEADING_COUNT:]
            + interior[LEADING_COUNT:]
        )

    def draw_initial_designs(self) -> list[PlannedDesign]:
        """Return the central design, then monitored and held-out ones, the most important first."""
        corners = self._unused_corners[:MAX_NEAR_CORNER_COUNT]
        distances = self._generator.uniform(*CORNER_DISTANCES, corners.shape)
        monitored = self._list_zero_designs() + self._convert_to_designs(abs(corners - distances), False)
        monitored += self._draw_interior(MONITORED_INTERIOR_COUNT, False)
        center = PlannedDesign(self._problem.central_design, False)
        return [center, *_interleave_designs(self.draw_held_out_designs(), monitored)]


def _interleave_designs(first: list[PlannedDesign], second: list[PlannedDesign]) -> list[PlannedDesign]:
    """Return the designs in `first` and `second`, with any leading part having the same fraction of both."""
    positions = [index / len(designs) for designs in (first, second) for index in range(len(designs))]
    designs = first + second
    return [designs[index] for index in np.argsort(positions, kind="stable")]
