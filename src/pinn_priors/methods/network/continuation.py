"""Reach a steady nonlinear problem from one in which diffusion dominates, by continuation.

The highest derivatives of each equation are multiplied by a factor, which then falls to 1. For a flow that
raises the Reynolds number, and for a reaction the Damköhler number, although neither is named. Of several
solutions, it tends to select the one that is connected to the unique, diffusive one.
"""

import math
from dataclasses import replace

import sympy

from pinn_priors.methods.network.coarse_training import PROMISING_MISFIT
from pinn_priors.methods.network.steady_window import SteadyWindow
from pinn_priors.methods.network.window_trainer import TrainingRequest, Window
from pinn_priors.problems.analysis.depletion import extract_reaction, list_depletable_fields, reflect_reaction
from pinn_priors.problems.analysis.diffusion_dominance import estimate_peclet_number, find_diffusive_partials
from pinn_priors.problems.analysis.parametric.estimation import list_probe_scales
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.model import Problem

STAGE_RATIO = 4.0
"""The factor on the highest derivatives falls by this from one stage to the next."""


MAX_UNDERSHOOT = 0.03
"""A coarsely trained field that is negative by less than this fraction of its maximum is depleted there."""


def amplify_diffusion(problem: Problem, factor: float) -> Problem:
    """Return `problem` with the highest derivatives in each of its equations multiplied by `factor`."""
    conditions = list(problem.conditions)
    for equation in problem.equations:
        symbols = (partial.symbol for partial in find_diffusive_partials(problem, equation))
        residual = equation.residual.xreplace({symbol: factor * symbol for symbol in symbols})
        conditions[conditions.index(equation)] = replace(equation, residual=residual)
    return replace(problem, conditions=tuple(conditions))


def count_stages(scales: Scales) -> int:
    """Return how many stages of continuation precede `scales.problem`, whose magnitudes are in `scales`.

    In the first, the highest derivatives are about as large as all terms of the equation. There are none for
    linear equations, which have one solution, and none with unknown constants, which would absorb the factor.
    A parametric problem has as many as its most demanding design.
    """
    if scales.trends:
        return max(map(count_stages, list_probe_scales(scales)))
    problem = scales.problem
    if problem.unknowns or not any(
        is_nonlinear(problem, equation.residual) for equation in problem.equations
    ):
        return 0
    factor = estimate_peclet_number(scales)
    return round(math.log(factor, STAGE_RATIO)) if math.isfinite(factor) else 0


def is_nonlinear(problem: Problem, expression: sympy.Expr) -> bool:
    """Return True if `expression` is not affine in the fields of `problem` and their derivatives."""
    return any(
        problem.find_partials(expression.diff(partial.symbol))
        for partial in problem.find_partials(expression)
    )


def has_nonlinear_reaction(problem: Problem) -> bool:
    """Return True if an equation of `problem` is nonlinear even when all derivatives are zero."""
    return any(
        is_nonlinear(problem, extract_reaction(problem, equation.residual)) for equation in problem.equations
    )


def _reflect_reactions(problem: Problem, names: list[str]) -> Problem:
    """Return `problem` with each reaction odd in those of the fields `names` that it depletes."""
    conditions = (
        replace(condition, residual=reflect_reaction(problem, condition.residual, names))
        if condition in problem.equations
        else condition
        for condition in problem.conditions
    )
    return replace(problem, conditions=tuple(conditions))


def build_continued_window(scales: Scales, request: TrainingRequest) -> Window:
    """Return a trainer for `scales.problem`, whose networks were trained on each stage of its continuation.

    Its reactions are made odd in the fields that they deplete, and stay so in those that prove
    not to be negative. `scales` has the fields' magnitudes. `request` has the user's networks, seed, device
    and deadline.
    """
    window = SteadyWindow(scales, request)
    names = list_depletable_fields(scales.problem)
    reflected = _reflect_reactions(scales.problem, names)
    for stage in range(count_stages(scales), -1, -1):
        window.set_problem(amplify_diffusion(reflected, STAGE_RATIO**stage))
        # The next stage starts from the uncorrected networks.
        window.train_to_misfit(PROMISING_MISFIT, max_level=0, correct=False)
    values = window.sample_fields()
    names = [name for name in names if values[name].min() >= -MAX_UNDERSHOOT * values[name].max()]
    window.set_problem(_reflect_reactions(scales.problem, names))
    return window
