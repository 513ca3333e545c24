"""One Gauss-Newton step of an assimilation: find the posterior mean, and train the networks towards it."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pinn_priors.methods.network.assimilation.anchors import sample_anchors
from pinn_priors.methods.network.assimilation.data_scales import SmoothedColumn
from pinn_priors.methods.network.assimilation.estimate import (
    TangentObjective,
    estimate_linearized,
    refine_by_chord,
)
from pinn_priors.methods.network.assimilation.gaussian_model import Hyperparameters
from pinn_priors.methods.network.assimilation.kernel import MaternKernel
from pinn_priors.methods.network.assimilation.posterior import summarize_posterior
from pinn_priors.methods.network.assimilation.prior_selection import KERNEL_ORDERS, estimate_lengths
from pinn_priors.methods.network.assimilation.tangent_space import TangentSpace
from pinn_priors.methods.network.assimilation.trainer import AssimilationWindow
from pinn_priors.methods.network.refinement_passes import build_solution
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import MIN_MISFIT
from pinn_priors.problems.analysis.convexity import has_affine_equations
from pinn_priors.problems.model import Problem

MIN_SIZE_FRACTION = 0.3
"""A field's prior has at least this fraction of its estimated scale, even if the field seems to vanish."""

MAX_STEP = 0.3
"""The largest RMS change of a field, over its size, that one linearization is trusted for."""

SHORT_STEP = 0.1
"""After a longer step, nonlinear equations are linearized again before the posterior counts."""

MISFIT_REDUCTION = 3.0
"""Training towards a posterior mean ends once it has divided the networks' residual by this."""


class Assimilator:
    """The posterior of `problem` in the tangent spaces of the networks that `window` trains.

    `columns` has the smoothed data by field. The equations may have a residual of up to `max_residual`.
    """

    def __init__(
        self,
        problem: Problem,
        window: AssimilationWindow,
        columns: Mapping[str, SmoothedColumn],
        max_residual: float,
    ) -> None:
        self.problem = problem
        self.window = window
        self._max_residual = max_residual
        self._anchors = sample_anchors(problem)
        self._sizes = {
            name: max(float(values.std()), MIN_SIZE_FRACTION * float(window.scales.sizes[name]))
            for name, values in window.sample_fields().items()
        }
        self._hyperparameters = Hyperparameters(
            MaternKernel(estimate_lengths(window.scales), KERNEL_ORDERS[1]),
            amplitude=1.0,
            noise_factors={
                rows.field: columns[rows.field].noise * rows.weights.mean() for rows in problem.data
            },
        )
        self._targets: dict[str, np.ndarray] = {}
        self._step_length = math.inf

    @property
    def is_linearization_valid(self) -> bool:
        """Whether the latest posterior mean is near the networks in training, or the problem is linear."""
        is_linear = not self.problem.unknowns and has_affine_equations(self.problem)
        return is_linear or self._step_length < SHORT_STEP

    def limit_residual(self, residual: float) -> None:
        """Allow the equations at most `residual` in later estimates."""
        self._max_residual = min(self._max_residual, max(residual, MIN_MISFIT))

    def estimate_solution(self) -> Networks:
        """Return the posterior mean near the current networks, with its residual and its uncertainty.

        A network that the user named keeps its form, and so is returned as it is. Its residual then includes
        its distance from that mean.
        """
        window = self.window
        deadline = window.request.deadline
        step = window.record.total
        space = TangentSpace(
            self.problem, window.build_equation_objective(), self._anchors, self._sizes, step
        )
        estimate = estimate_linearized(space, self._hyperparameters, self._max_residual, deadline)
        self._hyperparameters = estimate.hyperparameters
        solution = build_solution(self.problem, [window])
        if window.request.get_named_network("state"):
            self._set_targets(space, estimate.change)
            solution = replace(solution, misfit=max(solution.misfit, self._step_length))
        else:
            objective = TangentObjective(space)
            estimate = refine_by_chord(objective, estimate, deadline)
            self._set_targets(space, estimate.change)
            misfit = objective.measure_misfit(estimate.change, step + 1)
            deadline.report_loss(misfit**2)
            solution = replace(solution, windows=[objective.build_fields(estimate.change)], misfit=misfit)
        return replace(solution, reconstruction=summarize_posterior(space, estimate, solution.windows[0]))

    def _set_targets(self, space: TangentSpace, change: np.ndarray) -> None:
        """Store the fields at the anchors after the `change` of the weights in `space`, or a part of it."""
        points = self._anchors.points
        current = space.objective.fields.at(points)
        steps = {
            name: values - current[name] for name, values in space.predict_fields(change, points).items()
        }
        self._step_length = max(math.sqrt(np.mean(steps[name] ** 2)) / self._sizes[name] for name in steps)
        fraction = MAX_STEP / max(self._step_length, MAX_STEP)
        self._targets = {name: current[name] + fraction * steps[name] for name in steps}

    def follow_estimate(self) -> None:
        """Train the networks towards the latest posterior mean, and to a lower residual than they have."""
        self.window.follow_values(self._anchors.points, self._targets, self.window.misfit / MISFIT_REDUCTION)
