"""The points and weights by which an integral is computed at each collocation point.

A stencil has groups of equally many nodes, and the weighted sum over each group is one number. Either each
collocation point has its own group, or a matrix interpolates between groups that are fixed.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from pinn_priors.errors import InputError
from pinn_priors.problems.analysis.integral_rules import (
    SectionRule,
    build_section_rule,
    find_representative_section,
)
from pinn_priors.problems.data.signals import Signal
from pinn_priors.problems.functions import Larger, Magnitude, Sign
from pinn_priors.problems.geometry.indicator import Inside
from pinn_priors.problems.model import Coordinate, Integral, Problem
from pinn_priors.training.loss.ansatz import Ansatz
from pinn_priors.training.sampling.sampler import Sample

NODES_PER_POINT = 3
"""An integral's nodes number up to this many times the interior's points. Most need no derivative."""

MIN_NODES_PER_AXIS = 16
"""Each coordinate gets at least about this many nodes, however few collocation points there are."""

MAX_NODES_PER_AXIS = 64
"""The limit on the interpolation nodes per argument, each of which is a column of a dense matrix."""

MAX_POINTWISE_NODES = 32
"""The limit on the nodes of an integral that is computed anew for each collocation point."""

MAX_INTERPOLATED_ARGUMENTS = 2
"""With more, the tensor grid of interpolation nodes would exceed the collocation points many times over."""

MAX_LEVEL = 8
"""The finest quadrature level, which ends the search where a rule does not grow, as on a single point."""


class WeightedNodes(NamedTuple):
    """The nodes of all groups, group after group, with their `weights`, [node]."""

    sample: Sample
    weights: np.ndarray


class Stencil(ABC):
    """The nodes for one integral, as inputs of `ansatz`. Each group has `node_count`."""

    def __init__(self, ansatz: Ansatz, node_count: int) -> None:
        self.input_names = list(ansatz.inputs)
        self.node_count = node_count

    @abstractmethod
    def build_rule(self, host_sample: Sample) -> SectionRule:
        """Return the nodes and weights, as [group, node], for the collocation points `host_sample`."""

    def build_matrix(self, host_sample: Sample) -> np.ndarray | None:
        """Return the [point, group] matrix for `host_sample`, or None if each point has its own group."""
        return None

    def build_nodes(self, host_sample: Sample) -> WeightedNodes:
        """Return the rule for the collocation points `host_sample` as a flat sample, and its weights."""
        rule = self.build_rule(host_sample)
        columns = {name: values.ravel() for name, values in rule.points.items()}
        points = np.column_stack([columns.pop(name) for name in self.input_names])
        ones = np.ones(len(points))
        return WeightedNodes(Sample(points, ones, ones, normals=columns), rule.weights.ravel())

    def get_columns(self, sample: Sample) -> dict[str, np.ndarray]:
        """Return input name -> [point] for the points of `sample`."""
        return dict(zip(self.input_names, sample.points.T, strict=True))


class PointwiseStencil(Stencil):
    """Gives each collocation point a copy of `rule`, at its own values of `arguments`."""

    def __init__(self, ansatz: Ansatz, rule: SectionRule, arguments: Sequence[str]) -> None:
        super().__init__(ansatz, rule.weights.size)
        self.rule = rule
        self.arguments = arguments

    def build_rule(self, host_sample: Sample) -> SectionRule:
        """Return the quadrature rule on the section through each point of `host_sample`."""
        columns = self.get_columns(host_sample)
        return self.rule.repeat_at({name: columns[name] for name in self.arguments})


class InterpolatedStencil(Stencil):
    """Has a copy of `rule` at each node of a Chebyshev grid of `arguments`, and interpolates.

    The grid has `count` nodes per argument. Without arguments there is one group.
    """

    def __init__(
        self, ansatz: Ansatz, rule: SectionRule, arguments: Sequence[Coordinate], count: int
    ) -> None:
        super().__init__(ansatz, rule.weights.size)
        self.arguments = arguments
        nodes = chebyshev.chebpts1(count)
        self.values_to_series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        grid = np.array(list(itertools.product((nodes + 1) / 2, repeat=len(arguments))))
        pairs = zip(arguments, grid.T, strict=True)
        self.rule = rule.repeat_at({axis.name: axis.low + axis.length * values for axis, values in pairs})

    def build_rule(self, host_sample: Sample) -> SectionRule:
        """Return the quadrature rule at each node of the grid. It does not depend on `host_sample`."""
        return self.rule

    def build_matrix(self, host_sample: Sample) -> np.ndarray:
        """Return the [point, group] matrix of polynomial interpolation to the points of `host_sample`."""
        columns = self.get_columns(host_sample)
        matrix = np.ones((len(host_sample.points), 1))
        for axis in self.arguments:
            positions = 2 * (columns[axis.name] - axis.low) / axis.length - 1
            factor = chebyshev.chebvander(positions, len(self.values_to_series) - 1) @ self.values_to_series
            matrix = (matrix[:, :, None] * factor[:, None]).reshape(len(matrix), -1)
        return matrix


def build_integral_stencil(ansatz: Ansatz, integral: Integral, point_count: int) -> Stencil:
    """Return the stencil for `integral`, in a loss with the inputs of `ansatz` and `point_count` points.

    The problem's parameters count as arguments. Raises InputError if the integral's range varies with its
    arguments, or if it has too many of them.
    """
    problem = ansatz.problem
    section = find_representative_section(problem, integral)
    arguments = [
        axis
        for name, axis in ansatz.inputs.items()
        if name in integral.arguments or name not in problem.domain
    ]
    argument_names = [axis.name for axis in arguments]
    description = f"The integral over {', '.join(integral.coordinates)}"
    if section is None:
        raise InputError(
            f"{description} has a range that varies with {', '.join(integral.arguments)}, which cannot be "
            "trained. Integrate over all of space, or multiply the integrand by a smooth weight."
        )
    dimension = len(integral.coordinates) - (integral.region.surface is not None)
    if dimension <= 1 and (len(arguments) > 1 or _has_kink_in_argument(problem, integral)):
        rule = _select_rule(problem, integral, section, MAX_POINTWISE_NODES)
        return PointwiseStencil(ansatz, rule, argument_names)
    if len(arguments) > MAX_INTERPOLATED_ARGUMENTS:
        raise InputError(
            f"{description} is a function of {', '.join(argument_names)}, and the limit is "
            f"{MAX_INTERPOLATED_ARGUMENTS} arguments. Replace some `parameters` by constants."
        )
    nodes_per_axis = (NODES_PER_POINT * point_count) ** (1 / max(1, dimension + len(arguments)))
    nodes_per_axis = max(nodes_per_axis, MIN_NODES_PER_AXIS)
    rule = _select_rule(problem, integral, section, nodes_per_axis**dimension)
    count = round(min(nodes_per_axis, MAX_NODES_PER_AXIS))
    return InterpolatedStencil(ansatz, rule, arguments, count)


def _has_kink_in_argument(problem: Problem, integral: Integral) -> bool:
    """Return True if `integral` of `problem` may jump or have a kink, which no polynomial interpolates."""
    nodes = integral.integrand.atoms(Sign, Magnitude, Larger, Signal, Inside)
    names = {symbol.name for node in nodes for symbol in node.free_symbols}
    if problem.jump_conditions:
        names.update(axis.name for axis in problem.space)
    return not names.isdisjoint(integral.arguments)


def _select_rule(
    problem: Problem, integral: Integral, section: Mapping[str, float], max_node_count: float
) -> SectionRule:
    """Return the finest rule of at most `max_node_count` nodes, or else the coarsest one.

    It is for `integral` of `problem`, at the values `section` of its arguments.
    """
    rule = build_section_rule(problem, integral, section, 0)
    for level in range(1, MAX_LEVEL + 1):
        finer_rule = build_section_rule(problem, integral, section, level)
        if finer_rule.weights.size > max_node_count:
            break
        rule = finer_rule
    return rule
