"""Points along one coordinate. Both ends share the interior's pass through the networks."""

from dataclasses import replace

import numpy as np

from pinn_priors.problems.loss import Term, get_condition_term_name, list_sampled_regions
from pinn_priors.problems.model import INTERIOR, Region
from pinn_priors.training.acceleration.quadrature import (
    build_grid_rule,
    build_interpolation_rule,
    list_node_counts,
)
from pinn_priors.training.loss.ansatz import Ansatz
from pinn_priors.training.sampling.sampler import Sample, Sampler, TermLocation
from pinn_priors.training.settings import Loss, Settings

LINE_SET_NAME = "interior"
"""The collocation set of the line, including its ends."""


class LineSampler(Sampler):
    """Samples the one coordinate of `ansatz` as `loss` specifies.

    The first rows lie at the low end and the last at the high end. Any parameters are drawn per row.
    """

    def __init__(self, ansatz: Ansatz, loss: Loss) -> None:
        super().__init__()
        self.axis, *self.parameters = ansatz.inputs.values()
        self.point_count = loss.points
        self.initial_count = loss.initial_points if self.parameters else 1
        self.resampled = loss.resampled
        self.interpolates = loss.resampled
        self.node_counts = list_node_counts(loss.points) if loss.shortcut and not self.parameters else []
        low = Region(((self.axis.name, self.axis.low),))
        high = Region(((self.axis.name, self.axis.high),))
        self.rows = {INTERIOR: slice(None), low: slice(self.initial_count), high: slice(-1, None)}
        self.inner_regions = [
            region for region in list_sampled_regions(ansatz.problem) if region not in self.rows
        ]
        """The single points between the ends at which conditions hold. Each is a collocation set."""

    @staticmethod
    def supports(settings: Settings) -> bool:
        """Return True if the problem in `settings` is on one interval, with `grid` or `uniform` sampling.

        No region may be a surface, an interface or restricted, and a problem with parameters may only have
        initial conditions.
        """
        problem = settings.problem
        if len(problem.coordinates) > 1 or not problem.geometry.is_box:
            return False
        regions = [condition.region for condition in problem.conditions]
        regions += [cost.region for cost in problem.costs]
        regions += [integral.region for integral in problem.integrals]
        if problem.jump_conditions or not all(region.is_whole_section for region in regions):
            return False
        # Only the initial point has enough rows to sample the parameters.
        only_initial = all(
            get_condition_term_name(problem, condition) == "initial" for condition in problem.side_conditions
        )
        return settings.training.sampling in ("grid", "uniform") and (only_initial or not problem.parameters)

    def locate_term(self, term: Term) -> TermLocation:
        """Return the name of the collocation set of the loss `term`, and the slice of its points.

        The interior and both ends share one set. A condition at an inner point has a set of its own.
        """
        if term.region in self.inner_regions:
            return TermLocation(f"pin{self.inner_regions.index(term.region)}")
        return TermLocation(LINE_SET_NAME, self.rows[term.region])

    def draw_samples(self, rng: np.random.Generator, node_count: int | None) -> dict[str, Sample]:
        """Return the weighted collocation points by set name: the interval, and each inner condition's point.

        The interval has its ends and random points from `rng`, or else a uniform grid. With `node_count`,
        networks are evaluated at only that many interpolation or quadrature nodes.
        """
        count = self.point_count
        axis = self.axis
        if self.resampled:
            positions = np.concatenate([np.zeros(self.initial_count), rng.random(count), [1]])
            mean_weights = np.concatenate([np.zeros(self.initial_count), np.full(count, 1 / count), [0]])
            unit_weights = mean_weights
        else:
            positions, weights = build_grid_rule(count, node_count)
            mean_weights = weights / count
            unit_weights = np.r_[0.5, weights[1:-1], 0.5] / (count - 1)
        parameters = [rng.uniform(bounds.low, bounds.high, len(positions)) for bounds in self.parameters]
        points = np.stack([axis.low + axis.length * positions, *parameters], 1)
        sample = Sample(points, mean_weights, axis.length * unit_weights)
        if self.resampled and node_count:
            rule = build_interpolation_rule(positions, node_count)
            nodes = axis.low + axis.length * rule.nodes[:, None]
            sample = replace(sample, nodes=nodes, interpolation=rule.interpolation)
        samples = {LINE_SET_NAME: sample}
        for index, region in enumerate(self.inner_regions):
            samples[f"pin{index}"] = Sample(np.array([[region.at[axis.name]]]), np.ones(1), np.ones(1))
        return samples
