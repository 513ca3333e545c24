"""The time and memory of a study's training jobs, as one of its dimensions grows tenfold."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import workloads
from tables import Row
from timing import enter_temporary_study, time_command

WORKER_SCRIPT = (
    "from pinn_priors.study.execution.worker import main; main(); print(open('/proc/self/status').read())"
)
"""Runs a job as the pipeline does, then prints the process's status, in which VmHWM is the peak memory."""

WARMUP_STEP_COUNT = 2000
"""The length of an untimed job that fills the compile cache."""


class Variant(NamedTuple):
    """A study's size. `overrides` are values by their path in params.yaml."""

    seed_count: int = 1
    state_count: int = 2
    overrides: dict[str, Any] = {}


NO_SHORTCUT = {"recipes.paper.shortcut": False, "recipes.paper.steps": 2000}
TENFOLD_POINTS = {"recipes.paper.points": 9000}
VARIANTS = {
    "None": Variant(),
    "10x seeds": Variant(seed_count=10),
    "10x steps": Variant(overrides={"recipes.paper.steps": 10 * workloads.PAPER_STEP_COUNT}),
    "10x points": Variant(overrides=TENFOLD_POINTS),
    "10x states": Variant(state_count=20),
    "No shortcut, 2,000 steps": Variant(overrides=NO_SHORTCUT),
    "The same with 10x points": Variant(overrides=NO_SHORTCUT | TENFOLD_POINTS),
}


def _build_params(variant: Variant) -> dict[str, Any]:
    """Return params for `mlp/mlp` on the chain x0' = u - x0, x1' = x0 - x1, ..., in place of RLC."""
    states = [f"x{index}" for index in range(variant.state_count)]
    inputs = ["u", *states[:-1]]
    chain = {
        "problems.rlc.dynamics": {
            state: f"{source} - {state}" for state, source in zip(states, inputs, strict=True)
        },
        "problems.rlc.initial": dict.fromkeys(states, 1),
        "problems.rlc.target": {"x0": 0},
    }
    return workloads.select_experiment(
        "pairings",
        problems=["rlc"],
        networks=["mlp"],
        seeds=variant.seed_count,
        set=chain | variant.overrides,
    )


def _run_job(job_file: Path) -> int:
    """Run the training job `job_file` on one thread, and return its peak memory in kilobytes."""
    status = subprocess.check_output([sys.executable, "-c", WORKER_SCRIPT, job_file, "1"], text=True)
    return int(status.split("VmHWM:")[1].split()[0])


def _measure_jobs(params: dict[str, Any]) -> Row:
    """Return the total wall time and the peak memory of the training jobs of `params`, run in turn."""
    with enter_temporary_study(params):
        # A dry run writes the jobs' files.
        time_command("snakemake", "--dry-run", "--quiet", "all")
        start = time.perf_counter()
        peak_kilobytes = max(map(_run_job, sorted(Path("store/jobs/train_runs").glob("*.json"))))
        wall_seconds = time.perf_counter() - start
    return {"Time, s": wall_seconds, "Peak memory, MB": peak_kilobytes / 1e3}


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row per variant. `miniature` runs only the first, for 10 steps."""
    for label, variant in VARIANTS.items():
        params = _build_params(variant)
        if miniature:
            yield {"Change": label, **_measure_jobs(workloads.override_step_count(params, 10))}
            return
        _measure_jobs(workloads.override_step_count(params, WARMUP_STEP_COUNT))
        yield {"Change": label, **_measure_jobs(params)}
