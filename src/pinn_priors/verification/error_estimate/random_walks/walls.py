"""The walls at which a random walk ends or is reflected: the faces of a box, and the surface of a ball."""

from typing import NamedTuple

import numpy as np

from pinn_priors.problems.geometry.shapes import Ellipsoid
from pinn_priors.problems.model import Problem


class WallContacts(NamedTuple):
    """The nearest wall of each of some points. Coordinates are in the order of the problem's `domain`."""

    distances: np.ndarray
    """[point], in the user's units. They are negative outside the geometry."""
    normals: np.ndarray
    """[point, coordinate]: the wall's outward unit normal."""
    projections: np.ndarray
    """[point, coordinate]: the point moved onto the wall, and into the ranges."""


def has_simple_walls(problem: Problem) -> bool:
    """Return True if the geometry of `problem` is a box, or an ellipsoid that no face of its box cuts."""
    shape = problem.shape
    if not isinstance(shape, Ellipsoid):
        return problem.geometry.is_box
    axes = [problem.domain[name] for name in shape.coordinates]
    overhangs = [
        max(axis.low - low, high - axis.high) / axis.length
        for axis, low, high in zip(axes, *shape.bounds, strict=True)
    ]
    return max(overhangs) <= problem.geometry.tolerance and all(axis.has_boundary for axis in axes)


class Walls:
    """The boundary of `problem` in space and in time, which `has_simple_walls` must accept."""

    def __init__(self, problem: Problem) -> None:
        self._axes = problem.coordinates
        self._lows = np.array([axis.low for axis in self._axes])
        self._highs = np.array([axis.high for axis in self._axes])
        self.lengths = self._highs - self._lows
        self._ball = problem.shape if isinstance(problem.shape, Ellipsoid) else None
        ball_names = self._ball.coordinates if self._ball else ()
        self._ball_columns = [list(problem.domain).index(name) for name in ball_names]
        self._has_faces = np.array([not axis.periodic and axis.name not in ball_names for axis in self._axes])

    def wrap_positions(self, positions: np.ndarray) -> None:
        """Shift the periodic coordinates of `positions`, [point, coordinate], into their ranges, in place."""
        for column, axis in enumerate(self._axes):
            if axis.periodic:
                positions[:, column] = axis.wrap_values(positions[:, column])

    def find_contacts(self, positions: np.ndarray) -> WallContacts:
        """Return the nearest wall of each of `positions`, [point, coordinate], in fractions of the ranges."""
        offsets = (positions - self._lows) / self.lengths - 0.5
        fractions = np.where(self._has_faces, 0.5 - abs(offsets), np.inf)
        rows = np.arange(len(positions))
        columns = fractions.argmin(1)
        is_high = offsets[rows, columns] > 0
        normals = np.zeros_like(positions)
        normals[rows, columns] = np.where(is_high, 1.0, -1.0)
        projections = positions.copy()
        projections[rows, columns] = np.where(is_high, self._highs[columns], self._lows[columns])
        contacts = WallContacts(fractions[rows, columns] * self.lengths[columns], normals, projections)
        if self._ball:
            ball_contacts = self._find_ball_contacts(self._ball, positions)
            ball_fractions = ball_contacts.distances / np.linalg.norm(
                ball_contacts.normals * self.lengths, axis=1
            )
            is_nearer = ball_fractions < fractions[rows, columns]
            for target, values in zip(contacts, ball_contacts, strict=True):
                target[is_nearer] = values[is_nearer]
        return contacts._replace(projections=contacts.projections.clip(self._lows, self._highs))

    def _find_ball_contacts(self, ball: Ellipsoid, positions: np.ndarray) -> WallContacts:
        """Return the contacts of `positions` with the surface of `ball`, along the rays from its centre."""
        offsets = (positions[:, self._ball_columns] - ball.center) / ball.radii
        radii = np.linalg.norm(offsets, axis=1, keepdims=True)
        directions = offsets / radii
        gradients = directions / ball.radii
        slopes = np.linalg.norm(gradients, axis=1, keepdims=True)
        normals = np.zeros_like(positions)
        normals[:, self._ball_columns] = gradients / slopes
        projections = positions.copy()
        projections[:, self._ball_columns] = ball.center + directions * ball.radii
        return WallContacts(((1 - radii) / slopes)[:, 0], normals, projections)
