"""Compare a reconstruction with a classical solution under its own unknown fields and constants."""

import numpy as np

from pinn_priors.classical.completion_key import COMPLETION_KEY
from pinn_priors.classical.fields.errors import NoReference
from pinn_priors.classical.further_conditions import remove_further_conditions
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.analysis.scaling import find_multiplier_fields
from pinn_priors.problems.model import Condition, Problem
from pinn_priors.problems.quantities.evaluation import ExpressionEvaluator
from pinn_priors.progress import Deadline
from pinn_priors.verification.reconstruction.completion import complete_conditions
from pinn_priors.verification.reconstruction.condition_checks import (
    check_condition,
    sample_relative_residuals,
)
from pinn_priors.verification.reconstruction.solution_functions import SolutionFunctions, substitute_estimates
from pinn_priors.verification.references.fields import FieldSolver
from pinn_priors.verification.references.finite_elements import FiniteElementSolver
from pinn_priors.verification.references.interface import ReferenceSolver, UnavailableSolver
from pinn_priors.verification.report import Verification
from pinn_priors.verification.table_verifier import TableVerifier


def check_forward_solution(
    problem: Problem, networks: Networks, tolerance: float, deadline: Deadline, skip_reason: str = ""
) -> Verification:
    """Return a report on the states of `networks`, against a classical solution of `problem` by `deadline`.

    That solution has the unknown fields and constants of `networks`, and their initial and boundary values
    where conditions are missing. The states, and the conditions that it does not impose, must hold to the
    relative `tolerance`. A `skip_reason` skips the solve, and says why there is no reference.
    """
    stated = substitute_estimates(problem, networks)
    forward = stated
    solver: ReferenceSolver = UnavailableSolver(skip_reason)
    try:
        if problem.has_missing_conditions:
            forward = complete_conditions(stated, SolutionFunctions(problem, networks))
        else:
            forward = remove_further_conditions(stated)
        if not skip_reason:
            solver = FieldSolver() if forward.is_tensor_product else FiniteElementSolver()
    except NoReference as failure:
        solver = UnavailableSolver(str(failure))
    report = TableVerifier(solver, forward, tolerance, deadline)(networks, {})
    report.unknowns = networks.unknowns
    if report.has_fatal_failure and problem.has_missing_conditions:
        # The completed problem is not the user's, so a refusal of it says nothing of the solution.
        report.inconclusive_failures = [report.failures[0], *report.inconclusive_failures]
    if "relative_l2" in report.figures:
        report.figures["state_error"] = report.figures["relative_l2"]
    pairs = zip(problem.conditions, stated.conditions, strict=True)
    further = [condition for condition, substituted in pairs if substituted not in forward.conditions]
    evaluator = ExpressionEvaluator(problem, networks, networks.unknowns, problem.integrals)
    for condition in further:
        check_condition(report, evaluator, condition, tolerance)
    if any(_is_added_gauge(forward, condition) for condition in forward.conditions):
        # The classical solver absorbs a net flux through the boundary in a uniform source.
        means = [sample_relative_residuals(evaluator, equation).mean() for equation in problem.equations]
        report.check_tolerance("the mean residual of the equations", np.abs(means).max(), tolerance)
    return report


def _is_added_gauge(problem: Problem, condition: Condition) -> bool:
    """Return True if `condition` was added to `problem` to fix a field like a pressure at one point."""
    partials = problem.find_partials(condition.residual)
    return condition.key == COMPLETION_KEY and partials[0].field in find_multiplier_fields(problem)
