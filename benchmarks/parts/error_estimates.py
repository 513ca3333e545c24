"""The estimate that needs no reference, against the true errors of finished and of unfinished training."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from tables import ROOT, Row

import pinn_priors as pp
from pinn_priors.cancellation import Cancellation
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.exact_removal import remove_exact_solution
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline
from pinn_priors.verification.error_estimate.estimation import estimate_error
from pinn_priors.verification.network_verifier import NetworkVerifier
from pinn_priors.verification.report import get_default_tolerance

DIRECTORIES = (
    "examples",
    "examples/fields",
    "examples/geometry",
    "examples/parametric",
    "tests/problems/engineering",
    "tests/problems/fields",
    "tests/problems/shapes",
    "tests/problems/untuned",
)
"""Every forward problem in these is solved."""

TRAINING_SECONDS = 30.0
"""The time limit of training. A problem that needs more gives a case that was stopped early."""

REFERENCE_SECONDS = 60.0
"""The time limit of the reference."""

STOP_FRACTIONS = (0.15, 0.4)
"""A finished run of one window is repeated, and stopped after these fractions of its steps."""

ADAM_GROUP = "Adam, float32"
"""The group of the runs of `ADAM_NETWORKS`."""

ADAM_EXAMPLES = ("burgers", "couette", "insulated_plate", "kovasznay")
"""The problems in examples/fields that each of `ADAM_NETWORKS` is trained on."""

ADAM_NETWORKS = ({"kind": "mlp", "width": 32, "depth": 3}, {"kind": "gated_mlp", "width": 24, "depth": 2})

ADAM_RECIPE = {
    "optimizer": "adam",
    "steps": 1500,
    "learning_rate": 0.01,
    "decay": "cosine",
    "sampling": "uniform",
    "scaled": True,
    "points": 400,
    "initial_points": 100,
    "boundary_points": 100,
}

FINISHED = "finished"
STOPPED_EARLY = "stopped early"


class Case(NamedTuple):
    """One set of networks, with its true and its estimated error."""

    group: str
    stage: str
    true_error: float
    reference_error: float
    estimated_error: float
    """NaN if the estimate is not trusted."""
    tolerance: float
    time_ratio: float
    """The CPU time of the estimate over that of the reference and of training."""

    @property
    def is_scored(self) -> bool:
        """Whether the estimate is trusted, and the reference is accurate enough to give the true error."""
        return not math.isnan(self.estimated_error) and self.true_error > self.reference_error

    @property
    def factor(self) -> float:
        """The larger of the estimated and the true error, over the smaller."""
        ratio = self.estimated_error / self.true_error
        return max(ratio, 1 / ratio) if ratio else math.inf


class Sample(NamedTuple):
    """Trained networks, their metrics against the reference, and the CPU seconds that both took."""

    networks: Networks
    figures: dict[str, float]
    stage: str
    seconds: float


class _StepLimit(Cancellation):
    """Requests a stop after `max_count` steps."""

    def __init__(self, max_count: float) -> None:
        super().__init__()
        self.max_count = max_count
        self.count = 0

    def count_step(self, _loss: float) -> None:
        """Count one step of training."""
        self.count += 1

    def is_requested(self) -> bool:
        """Return True once `max_count` steps have been counted."""
        return self.count >= self.max_count


def _train_networks(problem: Problem, limit: _StepLimit) -> Iterator[Networks]:
    """Yield the passes of the network method on `problem`, with default options, until `limit`."""
    deadline = Deadline(time.monotonic() + TRAINING_SECONDS, cancellation=limit, report_loss=limit.count_step)
    request = TrainingRequest({}, 0, torch.device("cpu"), deadline)
    for networks in generate_passes(remove_exact_solution(problem), get_default_tolerance(problem), request):
        yield replace(networks, source=problem)


def generate_solver_samples(problem: Problem) -> Iterator[Sample]:
    """Yield the last two passes on `problem` up to the first verified one, then runs with fewer steps.

    There are none if it has no reference.
    """
    start_time = time.process_time()
    deadline = Deadline(time.monotonic() + 2 * REFERENCE_SECONDS)
    verifier = NetworkVerifier(problem, get_default_tolerance(problem), False, deadline)
    counter = _StepLimit(math.inf)
    samples = []
    for networks in _train_networks(problem, counter):
        report = verifier(networks)
        if "relative_l2" not in report.figures:
            return
        if report.final_check:
            report = report.final_check()
        stage = STOPPED_EARLY if report.failures else FINISHED
        samples.append(Sample(networks, report.figures, stage, time.process_time() - start_time))
        if stage == FINISHED:
            break
    yield from samples[-2:]
    # With more windows, a stop would only leave the march unfinished.
    for fraction in STOP_FRACTIONS if stage == FINISHED and len(networks.windows) == 1 else ():
        *_, stopped = _train_networks(problem, _StepLimit(fraction * counter.count))
        yield Sample(stopped, verifier(stopped).figures, STOPPED_EARLY, math.nan)


def generate_adam_samples(problem: Problem) -> Iterator[Sample]:
    """Yield a run of `ADAM_RECIPE` on `problem` for each of `ADAM_NETWORKS`."""
    for network in ADAM_NETWORKS:
        run = pp.train(problem, state=network, recipe=ADAM_RECIPE)
        yield Sample(run.solution, dict(run.figures), STOPPED_EARLY, math.nan)


def estimate_sample(group: str, sample: Sample) -> Case:
    """Estimate the error of `sample`, and return it beside the true one, as a case in `group`."""
    start_time = time.process_time()
    estimate = estimate_error(sample.networks)
    return Case(
        group,
        sample.stage,
        true_error=sample.figures.get("relative_l2", math.nan),
        reference_error=sample.figures.get("reference_error", 0.0),
        estimated_error=estimate.relative_l2,
        tolerance=get_default_tolerance(sample.networks.source),
        time_ratio=(time.process_time() - start_time) / sample.seconds,
    )


def list_problem_files() -> list[tuple[str, Path]]:
    """Return (group, path) for each problem in `DIRECTORIES`, and then for each of `ADAM_EXAMPLES`."""
    files = [(f"`{name}`", path) for name in DIRECTORIES for path in sorted((ROOT / name).glob("*.yaml"))]
    return files + [(ADAM_GROUP, ROOT / f"examples/fields/{name}.yaml") for name in ADAM_EXAMPLES]


def measure_problem(group: str, path: Path) -> list[Case]:
    """Return the cases of `group` for the problem in the file `path`: none unless it is a forward one."""
    problem = pp.load_problem(path)
    if problem.costs or problem.controls:
        return []
    generate_samples = generate_adam_samples if group == ADAM_GROUP else generate_solver_samples
    return [estimate_sample(group, sample) for sample in generate_samples(problem)]


def summarize_cases(group: str, stage: str, cases: Sequence[Case]) -> Row:
    """Return the row for `cases`, which are those of `group` at `stage`."""
    factors = [case.factor for case in cases if case.is_scored]
    accepted = [case for case in cases if case.estimated_error <= case.tolerance]
    excesses = [case.true_error / case.tolerance for case in accepted if not math.isnan(case.true_error)]
    return {
        "Problems": group,
        "Stage": stage,
        "Cases": len(cases),
        "Trusted": sum(not math.isnan(case.estimated_error) for case in cases),
        "Scored": len(factors),
        "Within 2x": sum(factor <= 2 for factor in factors),
        "Worst factor": max(factors, default=""),
        "Estimated": len(accepted),
        "Worst error / tolerance": max(excesses, default=""),
        "Time ratio": median(case.time_ratio for case in cases) if stage == FINISHED else "",
    }


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row per group and stage, and then the totals. `miniature` solves only `couette`."""
    files = [("", ROOT / "examples/fields/couette.yaml")] if miniature else list_problem_files()
    all_cases = []
    for group, members in groupby(files, key=lambda member: member[0]):
        cases = [case for member in members for case in measure_problem(*member)]
        all_cases += cases
        for stage in sorted({case.stage for case in cases}):
            yield summarize_cases(group, stage, [case for case in cases if case.stage == stage])
    for stage in (FINISHED, STOPPED_EARLY):
        yield summarize_cases("All", stage, [case for case in all_cases if case.stage == stage])
    yield summarize_cases("All", "all", all_cases)
