"""Replace a condition that is repeated on every face of a box with many faces by one on its boundary."""

from collections import defaultdict
from dataclasses import replace

from pinn_priors.problems.model import BOUNDARY, Condition, Problem, Region


def merge_face_conditions(problem: Problem) -> Problem:
    """Return `problem` with one condition on the boundary for each residual that all of its faces have.

    Each region costs a pass through the networks. A problem that is not high-dimensional is unchanged.
    """
    if not problem.is_high_dimensional or not problem.geometry.is_box:
        return problem
    faces = {
        Region(((axis.name, end),)) for axis in problem.geometry.shape_axes for end in (axis.low, axis.high)
    }
    groups: dict[tuple, list[Condition]] = defaultdict(list)
    for condition in problem.conditions:
        if condition.region in faces and not condition.point_sources:
            groups[condition.residual, condition.inequality].append(condition)
    conditions = list(problem.conditions)
    for group in groups.values():
        if {condition.region for condition in group} == faces:
            conditions = [condition for condition in conditions if condition not in group]
            conditions.append(replace(group[0], region=BOUNDARY))
    return replace(problem, conditions=tuple(conditions))
