"""Train a run by the `network` method of `solve`."""

from collections.abc import Sequence

import torch

from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.progress import Deadline
from pinn_priors.study.execution.task import Task
from pinn_priors.training.settings import Settings, Solver
from pinn_priors.verification.convergence_monitor import train_until_converged
from pinn_priors.verification.report import get_default_tolerance

REPORTED_FRACTION = 0.5
"""The progress that is reported throughout, since the number of steps until convergence is unknown."""


def run(tasks: Sequence[Task]) -> None:
    """Train networks to the tolerance of the only task in `tasks`, and write them to `solution.npz`."""
    (task,) = tasks
    settings = Settings.from_dict(task.settings)
    assert isinstance(settings.recipe, Solver)
    tolerance = settings.recipe.tolerance or get_default_tolerance(settings.problem)
    # A step has no time limit, since its result would then depend on the machine.
    deadline = Deadline(report_status=lambda status: task.report_progress(REPORTED_FRACTION, status.message))
    request = TrainingRequest(settings.networks, settings.seed, torch.device("cpu"), deadline)
    solution = train_until_converged(settings.problem, tolerance, request)
    solution.save(task.output_directory / "solution.npz")
