"""Check that a finite-element solution satisfies the conditions that its weak form does not impose."""

import numpy as np
import sympy

from pinn_priors.classical.completion_key import COMPLETION_KEY
from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.classical.finite_elements.comparison import Comparison
from pinn_priors.classical.finite_elements.forms.model import WeakForm
from pinn_priors.classical.finite_elements.mesh.partition import Part, Partition
from pinn_priors.classical.finite_elements.solution import FiniteElementSolution
from pinn_priors.problems.functions import compile_vectorized
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import TIME, Condition, CoordinateArrays
from pinn_priors.problems.partials import Partial, collect_field_partials

INEQUALITY_POINT_COUNT = 2000
"""The points at which an inequality is checked."""
MIN_VIOLATION = 10.0
"""A violation counts from this multiple of the tolerance or the uncertainty, whichever is larger."""
AGREEMENT = 0.05
"""It counts only if both degrees agree on it to this fraction. Otherwise it is a discretization error."""
REACTION_AGREEMENT = 1e-3
"""A reaction on which both degrees agree to this fraction is no rounding or discretization error."""


def _evaluate_expressions(
    solution: FiniteElementSolution, expressions: list[sympy.Expr], points: CoordinateArrays
) -> np.ndarray:
    """Return [point, expression]: `expressions`, in the variables of `solution`, at `points`."""
    mesh = solution.space.mesh
    mesh_points = mesh.locate_points(mesh.frame.to_mesh(points))
    inputs = {**solution.unknowns, **points}
    for partial in collect_field_partials(expressions, solution.space.variables):
        inputs[partial.symbol.name] = solution.evaluate_variable(
            partial, points.get(TIME, np.zeros(())), mesh_points
        )
    return compile_vectorized(expressions, list(inputs))(*inputs.values())


def _estimate_term_size(
    solution: FiniteElementSolution, residual: sympy.Expr, points: CoordinateArrays, inner: CoordinateArrays
) -> float:
    """Return how much `residual` would change at `points` if `solution` varied by its range over `inner`."""
    partials = collect_field_partials([residual], solution.space.variables)
    domain = solution.reduced.problem.domain
    ranges = np.ptp(
        _evaluate_expressions(solution, [Partial(partial.field).symbol for partial in partials], inner),
        axis=0,
    )
    lengths = [np.prod([domain[name].length for name in partial.by]) for partial in partials]
    factors = abs(
        _evaluate_expressions(solution, [residual.diff(partial.symbol) for partial in partials], points)
    ).mean(0)
    return float(factors @ (ranges / lengths))


def _add_time(solution: FiniteElementSolution, parts: list[Part], time: float) -> dict[str, np.ndarray]:
    """Return the points of `parts`, at `time` if the problem of `solution` has one."""
    points = {name: np.concatenate([part.points[name] for part in parts]) for name in parts[0].points}
    return points | {TIME: np.array(time)} if solution.reduced.problem.time else points


def _is_violated(
    comparison: Comparison,
    residual: sympy.Expr,
    points: CoordinateArrays,
    inner: CoordinateArrays,
    tolerance: float,
) -> bool:
    """Return True if both solutions of `comparison` agree that `residual` is not zero at `points`.

    Its size is judged by the fields at the points `inner`, and by the relative `tolerance`.
    """
    fine, coarse = (
        _evaluate_expressions(modes[0], [residual], points) for modes in (comparison.fine, comparison.coarse)
    )
    size = _estimate_term_size(comparison.fine[0], residual, points, inner)
    threshold = MIN_VIOLATION * max(tolerance, comparison.uncertainty) * size
    return bool(((abs(fine) > threshold) & (abs(fine - coarse) < AGREEMENT * abs(fine))).any())


def _describe_condition(condition: Condition) -> str:
    """Return the key of `condition` in the user's input, as in `conditions.3`."""
    return ".".join(map(str, condition.key))


def check_consistency(comparison: Comparison, form: WeakForm, partition: Partition, tolerance: float) -> None:
    """Raise NoReference if the solution in `comparison` violates a condition by more than `tolerance` allows.

    Checked are the surplus conditions of the weak `form` on `partition`, its reactions, and the inequalities.
    """
    fine = comparison.fine[0]
    end = float(fine.trajectory.edges[-1])
    inner = _add_time(fine, list(partition.subdomains), end)
    for condition, parts in form.surplus_conditions:
        if _is_violated(comparison, condition.residual, _add_time(fine, parts, end), inner, tolerance):
            raise IllPosedProblem(
                f"the conditions at {condition.region} are more than the equations allow, "
                f"and the solution violates `{_describe_condition(condition)}`"
            )
    for name, condition in form.multipliers:
        # Conditions that were completed from an approximate solution cannot be exactly compatible.
        if condition.key == COMPLETION_KEY:
            continue
        reaction, coarse_reaction = (
            solution.trajectory.evaluate(end)[solution.space.slices[name]][0]
            for solution in (fine, comparison.coarse[0])
        )
        if abs(reaction - coarse_reaction) < REACTION_AGREEMENT * abs(reaction):
            raise IllPosedProblem(
                f"`{_describe_condition(condition)}` can be met only by a source that the equations lack, "
                "so the conditions contradict each other"
            )
    _check_inequalities(fine, MIN_VIOLATION * max(tolerance, comparison.uncertainty))


def _check_inequalities(solution: FiniteElementSolution, tolerance: float) -> None:
    """Raise NoReference if `solution` exceeds an inequality by the fraction `tolerance` of its terms."""
    problem = solution.reduced.original
    for condition in problem.conditions:
        if not condition.inequality:
            continue
        if problem.find_integrals(condition.residual):
            raise NoReference("the finite elements cannot check an inequality on an integral")
        points = sample_region_points(problem, INEQUALITY_POINT_COUNT, condition.region)
        partials = solution.evaluate_partials(problem.find_partials(condition.residual), points)
        inputs: dict[str, np.ndarray | float] = {**points, **solution.unknowns}
        inputs |= {partial.symbol.name: values for partial, values in partials.items()}
        terms = problem.evaluate(list(sympy.Add.make_args(condition.residual)), inputs)
        if terms.sum(-1).max() > tolerance * abs(terms).max():
            raise IllPosedProblem(
                f"the solution of the equations violates `{_describe_condition(condition)}`"
            )
