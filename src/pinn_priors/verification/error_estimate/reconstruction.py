"""Pose the error equation of a reconstruction, whose data and unknown fields are not in question."""

from dataclasses import replace

import sympy

from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.methods.network.assimilation.anchors import sample_anchors
from pinn_priors.methods.network.assimilation.trainer import replace_data_by_values
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import INTERIOR, Condition, Problem
from pinn_priors.problems.partials import Partial
from pinn_priors.verification.reconstruction.completion import complete_conditions
from pinn_priors.verification.reconstruction.solution_functions import SolutionFunctions, substitute_estimates

ANCHOR_WEIGHT = 1e-4
"""Of the squared change of the fields, beside the squared residuals. It selects the nearest solution."""


def pose_error_problem(networks: Networks) -> Problem:
    """Return a problem whose solution is a solution of the equations near the reconstruction `networks`.

    Its unknown fields and constants keep their estimates. Missing conditions are completed from the networks'
    own values. Where that is impossible, a cost ties the fields weakly to those values instead.
    """
    problem = networks.source
    functions = SolutionFunctions(problem, networks)
    forward = substitute_estimates(problem, networks)
    # A condition on unknown fields alone has become an identity.
    conditions = [
        condition
        for condition in forward.conditions
        if forward.find_partials(*forward.list_with_integrands(condition.residual))
    ]
    posed = replace(problem, costs=(), integrals=forward.integrals, jump_conditions=forward.jump_conditions)
    if problem.has_missing_conditions:
        try:
            completed = complete_conditions(forward, functions)
            conditions += [
                condition for condition in completed.side_conditions if condition not in conditions
            ]
        except NoReference:
            points = sample_anchors(problem).points
            values = networks.evaluate_partials(list(map(Partial, problem.states)), points)
            scales = networks.windows[0].ansatz.scales
            assert scales
            posed = replace_data_by_values(
                posed, points, {key.field: row for key, row in values.items()}, scales
            )
    conditions += [
        Condition(
            INTERIOR,
            sympy.Symbol(field.name) - functions.build_call(Partial(field.name)),
            ("unknown_fields",),
        )
        for field in problem.unknown_fields
    ]
    return replace(posed, conditions=tuple(conditions))
