"""Remove the conditions that a forward solve does not need, on a box or on a shape."""

from dataclasses import replace

from pinn_priors.classical.fields.state_equations import extract_state_problem
from pinn_priors.problems.analysis.scaling import find_multiplier_fields
from pinn_priors.problems.model import TIME, Condition, Problem


def _is_imposed_on_shape(problem: Problem, condition: Condition) -> bool:
    """Return True if the finite elements need `condition` to determine the states of `problem`.

    They need no inequality, no condition without a state, and no value at a later time. They need a value at
    a point only to fix a field like a pressure.
    """
    names = {
        partial.field for partial in problem.find_partials(*problem.list_with_integrands(condition.residual))
    }
    fixed = condition.region.at
    is_later = bool(problem.time and fixed.get(TIME, problem.time.low) != problem.time.low)
    is_point = len(problem.space) > 1 and all(axis.name in fixed for axis in problem.space)
    is_target = is_point and names.isdisjoint(find_multiplier_fields(problem))
    return bool(names) and not (condition.inequality or is_later or is_target)


def remove_further_conditions(problem: Problem) -> Problem:
    """Return the forward `problem` without the conditions beyond those that determine its states."""
    if problem.is_tensor_product:
        return extract_state_problem(problem).problem
    conditions = (condition for condition in problem.conditions if _is_imposed_on_shape(problem, condition))
    return replace(problem, conditions=tuple(conditions))
