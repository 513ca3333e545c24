"""Check on a solution the conditions that the discretization does not impose."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.classical.completion_key import COMPLETION_KEY
from pinn_priors.classical.fields.errors import IllPosedProblem, SolveFailed, TrivialSolution
from pinn_priors.classical.fields.layout import Layout
from pinn_priors.classical.fields.piecewise import Piecewise
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import INTERIOR, Condition, Region
from pinn_priors.problems.partials import Partial, collect_field_partials

SAMPLE_COUNT = 2048
"""The default number of quasi-random points at which a condition is checked."""
UNCERTAINTY_MARGIN = 100
"""A residual of this many uncertainties is a contradiction. Derivatives are less accurate than values."""
PERSISTENCE_TOLERANCE = 0.01
"""A violation that changes by less than this fraction between two degrees is that of the true solution."""
NEGLIGIBLE_FRACTION = 1e-6
"""A relative residual or variation of this size is treated as zero."""


class FieldSampler:
    """Evaluates expressions of `fields` at `point_count` quasi-random points of the problem of `layout`."""

    def __init__(
        self, layout: Layout, fields: Mapping[str, Piecewise], point_count: int = SAMPLE_COUNT
    ) -> None:
        self.problem = layout.problem
        self.fields = fields
        self.point_count = point_count

    def evaluate(self, expression: sympy.Expr, region: Region = INTERIOR) -> np.ndarray:
        """Return [point]: the SymPy `expression` of the solved fields at quasi-random points of `region`."""
        points = sample_region_points(self.problem, self.point_count, region)
        partial_values = {
            partial.symbol.name: self.fields[partial.field].at(points, partial.by)
            for partial in collect_field_partials([expression], self.fields)
        }
        return self.problem.evaluate([expression], points | partial_values)[:, 0]

    def estimate_magnitude(self, partial: Partial) -> float:
        """Return the typical magnitude of `partial`, a solved field or a derivative of one.

        For a field it is the range of its values. For a derivative it is the mean absolute value, and at
        least that range over the domain's length along each differentiation.
        """
        values = self.evaluate(sympy.Symbol(partial.field))
        variation = np.ptp(values) + NEGLIGIBLE_FRACTION * abs(values).max()
        range_estimate = variation / prod(self.problem.domain[name].length for name in partial.by)
        return (
            max(range_estimate, abs(self.evaluate(partial.symbol)).mean()) if partial.by else range_estimate
        )

    def estimate_residual_scale(self, condition: Condition) -> float:
        """Return the scale against which the residual of `condition` is judged.

        It sums, over the fields and derivatives in the residual, the mean sensitivity to each times its
        typical magnitude.
        """
        return sum(
            abs(self.evaluate(condition.residual.diff(partial.symbol), condition.region)).mean()
            * self.estimate_magnitude(partial)
            for partial in self.problem.find_partials(condition.residual)
        )


def _format_key(condition: Condition) -> str:
    """Return the dotted path of `condition` in the problem file, such as `conditions.0`."""
    return ".".join(map(str, condition.key))


class _Violation(NamedTuple):
    """By how much a solution misses a condition that the discretization does not impose."""

    key: str
    """Of the condition."""
    size: float
    scale: float
    """The typical magnitude of the terms, in the units of `size`."""
    contradiction: str
    """The message if the violation is not an error of the discretization."""


def _measure_violations(layout: Layout, fields: Mapping[str, Piecewise]) -> Iterator[_Violation]:
    """Yield the violation by `fields` of each condition that `layout` does not impose, or imposes by a slack.

    A slack is a source that was added to an equation, and must be zero. Conditions that were completed from
    an approximate solution cannot be exactly compatible, so their slack is exempt.
    """
    sampler = FieldSampler(layout, fields)
    for condition in layout.unimposed:
        key = _format_key(condition)
        residual = sampler.evaluate(condition.residual, condition.region)
        size = (residual if condition.inequality else abs(residual)).max()
        message = f"the solution that the other conditions determine violates {key} by {size:.2g}"
        yield _Violation(key, size, sampler.estimate_residual_scale(condition), message)
    for name, slack in layout.slacks.items():
        if slack.condition.key == COMPLETION_KEY:
            continue
        key = _format_key(slack.condition)
        size = abs(sampler.evaluate(sympy.Symbol(name))).mean()
        message = (
            f"no solution meets both {key} and the other conditions, "
            f"unless a source of {size:.2g} is added to {_format_key(slack.equation)}"
        )
        yield _Violation(key, size, sampler.estimate_residual_scale(slack.equation), message)


def check_unimposed_conditions(
    layout: Layout,
    fields: Mapping[str, Piecewise],
    coarse_fields: Mapping[str, Piecewise],
    uncertainty: float,
) -> None:
    """Raise NoReference if the solved `fields` violate a condition that the discretization did not impose.

    `layout` lists those conditions. `uncertainty` is the relative error of `fields`, and sets the tolerance.
    The conditions are said to contradict each other only if `coarse_fields`, the solution at a lower degree,
    has the same violation. Otherwise the exception is SolveFailed, since a finer mesh may remove it.
    """
    tolerance = NEGLIGIBLE_FRACTION + UNCERTAINTY_MARGIN * uncertainty
    for index, violation in enumerate(_measure_violations(layout, fields)):
        if violation.size > tolerance * violation.scale:
            coarse_size = list(_measure_violations(layout, coarse_fields))[index].size
            if abs(coarse_size - violation.size) < PERSISTENCE_TOLERANCE * violation.size:
                raise IllPosedProblem(f"{violation.contradiction}. Remove or correct one of them")
            raise SolveFailed(
                f"the discrete solution misses {violation.key} by an amount that has not converged"
            )


def check_nontrivial(layout: Layout, fields: Mapping[str, Piecewise]) -> None:
    """Raise NoReference if the solved `fields` are a trivial solution of the steady `layout.problem`.

    That is a constant solution of a nonlinear problem or zero in an eigenproblem, which is seldom intended.
    """
    problem = layout.problem
    sampler = FieldSampler(layout, fields)
    residuals = [condition.residual for condition in problem.conditions]
    derivatives = [
        residual.diff(partial.symbol) for residual in residuals for partial in problem.find_partials(residual)
    ]
    values = [sampler.evaluate(sympy.Symbol(name)) for name in problem.names]
    is_constant = all(np.ptp(samples) <= NEGLIGIBLE_FRACTION**2 * abs(samples).max() for samples in values)
    if not is_constant or layout.time_span:
        return
    names = ", ".join(problem.names)
    constants = {name: float(np.mean(samples)) for name, samples in zip(problem.names, values, strict=True)}
    if problem.find_partials(*derivatives):
        raise TrivialSolution(
            f"the solver found only constant fields {names}, and cannot exclude other solutions. "
            "To select one, add its value at an interior point to `conditions`",
            constants,
        )
    if not np.any(values):
        raise TrivialSolution(
            f"the linear problem has no source, and its solution is zero in {names}. "
            "For an eigenfunction, add a nonzero value to `conditions`",
            constants,
        )
