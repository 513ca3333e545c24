"""A run's loss on few enough points that its Jacobian can be stored and factorized."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from pinn_priors.errors import InputError
from pinn_priors.training.acceleration.quadrature_check import QuadratureCheck
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.sampling.line import LineSampler
from pinn_priors.training.settings import Loss, Recipe, Settings

TARGET_ROWS = 1024
"""The target number of residuals. The Jacobian's Gram matrix then takes half a second."""

TARGET_ENTRIES = 20_000_000
"""The target size of the Jacobian, which lowers the residual count for large networks."""

MAX_ROWS = 4096
"""A loss with more residuals than this, even on the fewest points, is rejected."""

MAX_ENTRIES = 80_000_000
"""A larger Jacobian is rejected, since it and its copies would exceed 2 GB."""

MIN_INTERIOR_POINTS = 32
"""The lower limit when the interior is subsampled."""

MIN_FACE_POINTS = 8
"""The lower limit when a face is subsampled."""

INTERIOR_TO_FACE_RATIO = 8
"""A subsampled face gets this many times fewer points than the interior, since it has a dimension less."""

NODE_TOLERANCE = 0.02
"""The allowed relative quadrature error of the loss and its gradient, far below a forecast's error."""


class SubsampleLoss(NamedTuple):
    """The weighted residuals, [residual], and the weighted terms, [term]."""

    residuals: np.ndarray
    terms: np.ndarray


def _limit_points(recipe: Recipe, max_points: int) -> Recipe:
    """Return the training configuration `recipe` with at most `max_points` interior collocation points.

    Faces get proportionally few, and a fixed grid is replaced by `uniform` sampling.
    """
    max_face_points = max(max_points // INTERIOR_TO_FACE_RATIO, MIN_FACE_POINTS)
    return replace(
        recipe,
        points=min(recipe.points, max_points),
        initial_points=min(recipe.initial_points, max_face_points),
        boundary_points=min(recipe.boundary_points, max_face_points),
        sampling=recipe.sampling if recipe.resampled else "uniform",
    )


@torch.no_grad()
def _count_residuals(objective: Objective, node_count: int | None = None) -> int:
    """Return the residual count of the loss `objective`, on all points or `node_count` nodes per line."""
    return len(objective.compute_residuals(objective.draw_batch(0, node_count)).residuals)


class Subsample:
    """The loss of `settings` without adapters, on Gauss nodes for one coordinate and else on random points.

    A recipe with few points keeps them. Raises InputError if the Jacobian cannot be made small enough.
    """

    def __init__(self, settings: Settings) -> None:
        if settings.training.form == "energy":
            raise InputError(
                "recipe.form is energy, but a tangent kernel needs residuals that tend to zero. Use strong."
            )
        recipe = replace(settings.training, causality=0.0, balanced=False, multipliers=False, shortcut=True)
        self.objective = Objective(replace(settings, recipe=recipe))
        weight_count = len(self.objective.get_flat_weights())
        self._row_limit = min(TARGET_ROWS, TARGET_ENTRIES // weight_count)
        self._node_counts: list[int | None] = []
        if isinstance(self.objective.sampler, LineSampler) and not settings.problem.parameters:
            self._use_quadrature_nodes(recipe)
        if not self._node_counts:
            self._node_counts = [None]
            self._use_random_points(recipe)
        self.nodes = self._node_counts[-1]
        row_count = _count_residuals(self.objective, self.nodes)
        if row_count > MAX_ROWS or row_count * weight_count > MAX_ENTRIES:
            raise InputError(
                f"The tangent kernel would need {row_count} residuals of {weight_count} weights, "
                f"but its limits are {MAX_ROWS} residuals, and {MAX_ENTRIES} for the product. "
                "Use a smaller network, or fewer equations or data."
            )
        self._jacobian = Jacobian(self.objective)
        self.batch = self.objective.draw_batch(0, self.nodes)

    def _set_recipe(self, recipe: Recipe) -> None:
        """Rebuild the loss `objective` with the training configuration `recipe`, and no other change."""
        self.objective = Objective(replace(self.objective.settings, recipe=recipe))

    def _use_quadrature_nodes(self, recipe: Recipe) -> None:
        """Rebuild the loss on a grid, from the training configuration `recipe` of a problem on one interval.

        Store the quadrature node counts that keep the Jacobian within its row limit, or else the smallest
        count.
        """
        # Resampled points cover the line as a fine grid does, and refining that grid changes nothing.
        points = Loss.points if recipe.resampled else min(recipe.points, MAX_ROWS)
        self._set_recipe(replace(recipe, points=points, sampling="grid"))
        counts = [*self.objective.sampler.node_counts, None]
        rows_per_point = _count_residuals(self.objective, counts[0]) // (counts[0] or points)
        within_limit = [count for count in counts if (count or points) * rows_per_point <= self._row_limit]
        self._node_counts = within_limit or counts[:1]

    def _use_random_points(self, recipe: Recipe) -> None:
        """Rebuild the loss on fewer, random points if its residuals exceed the Jacobian's row limit.

        `recipe` is the training configuration with the original point counts.
        """
        if max(recipe.points, recipe.initial_points, recipe.boundary_points) > MAX_ROWS:
            self._set_recipe(_limit_points(recipe, self._row_limit))
        points = min(recipe.points, self._row_limit)
        if _count_residuals(self.objective) > self._row_limit:
            self._set_recipe(_limit_points(recipe, points))
            points = points * self._row_limit // _count_residuals(self.objective)
            self._set_recipe(_limit_points(recipe, max(points, MIN_INTERIOR_POINTS)))

    @property
    def points(self) -> int:
        """The number of interior collocation points, or of the quadrature nodes that replace them."""
        return self.nodes or self.objective.settings.training.points

    def resample_points(self, draw_index: int, weights: np.ndarray) -> None:
        """Replace `batch` by the collocation points that are seeded by `draw_index`.

        With quadrature nodes, use the fewest that integrate the loss accurately at the flat network
        `weights`. That count never decreases.
        """
        if len(self._node_counts) > 1:
            check = QuadratureCheck(self.objective, weights)
            while len(self._node_counts) > 1 and (
                check.compute_relative_error(self._node_counts[0]) > NODE_TOLERANCE
            ):
                self._node_counts.pop(0)
        self.nodes = self._node_counts[0]
        self.batch = self.objective.draw_batch(draw_index, self.nodes)

    @torch.no_grad()
    def evaluate(self, weights: np.ndarray) -> SubsampleLoss:
        """Load the flat network `weights`, and return the weighted residuals and loss terms as vectors."""
        self.objective.set_weights(weights)
        result = self.objective.compute_residuals(self.batch)
        return SubsampleLoss(result.residuals.numpy(), result.terms.numpy())

    @torch.no_grad()
    def compute_sampled_mask(self) -> np.ndarray:
        """Return [residual] booleans: True at sampled collocation points, False at data and single points."""
        masks = []
        for compiled, residuals, _ in self.objective.evaluate_compiled_terms(self.batch):
            location = compiled.location
            is_sampled = location.has_all_rows and location.set_name not in self.objective.data_samples
            masks += [np.full(len(residual), is_sampled and len(residual) > 1) for residual in residuals]
        return np.concatenate(masks)

    def compute_jacobian(self, weights: np.ndarray) -> np.ndarray:
        """Return the residuals' Jacobian, [residual, weight], at the flat network `weights`.

        The next call overwrites it.
        """
        return self._jacobian(self.batch, len(self.evaluate(weights).residuals)).numpy()
