"""Divide a study's runs between its GPUs and its cores, so that both finish at about the same time."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinn_priors.study.execution.batching_rules import (
    MAX_RUNS_PER_BATCH,
    can_batch,
    can_overlap,
    list_optimizers,
    serialize_without_seed,
)
from pinn_priors.study.execution.device_costs import estimate_gpu_latency, estimate_gpu_share
from pinn_priors.study.execution.devices import Hardware
from pinn_priors.study.execution.run_dependencies import compute_critical_paths, group_by_root
from pinn_priors.study.planning.step import Step
from pinn_priors.training.settings import Recipe

GPU_OPTIMIZERS = frozenset({"adam", "lm"})
"""The optimizers that compute on a GPU."""

LATENCY_OVERLAP = 4
"""The number of batches whose latencies overlap on average."""

GPU_STARTUP_SECONDS = 15.0
"""The time to load torch, initialize CUDA and capture the first graphs."""

CORES_PER_SAMPLING_PROCESS = 4
"""A GPU job has one process that draws points for every so many cores of its share of the machine."""

MAX_SAMPLING_PROCESSES = 4
"""A run's points take about three times as long to draw as its step is expected to take on a GPU."""

BISECTION_STEPS = 20
"""Enough to find the shortest duration to a millionth of that on the cores alone."""

_TENSOR_OPTIONS = ("scaling", "fundamental", "initialization")
"""The network options that change only the values of tensors."""


@dataclass(frozen=True, eq=False)
class _Workload:
    """Runs that are assigned as a whole, since they share batches or start from each other."""

    steps: list[Step]
    core_seconds: float
    """The sum over the runs, on one core."""
    core_path_seconds: float
    """The duration with unlimited cores."""
    gpu_seconds: float
    """What it adds to the time of a GPU that is occupied."""
    gpu_path_seconds: float
    """The duration with a GPU to itself."""


class GpuShare(NamedTuple):
    """The `steps` of one GPU, their estimated wall time in `seconds`, and the cores that its job needs."""

    steps: list[Step]
    seconds: float
    core_count: int


def _describe_expected_batch(step: Step) -> str:
    """Return a JSON key that is probably equal for the training runs that share a batch with `step`.

    It is computed from the settings alone. The job decides by tracing each loss, which needs torch.
    """
    if not can_overlap(step):
        return serialize_without_seed(step)
    settings = step.settings
    networks = [
        [
            network["builder"],
            {key: value for key, value in network["options"].items() if key not in _TENSOR_OPTIONS},
        ]
        for network in settings["networks"].values()
    ]
    recipe = settings["recipe"]
    loss = recipe | {"stages": len(recipe["stages"]), "snapshots": None, "weights": list(recipe["weights"])}
    problem = settings["problem"] | {"constants": None}
    return json.dumps([problem, networks, loss], default=str)


def _estimate_workload(
    steps: list[Step], core_seconds: Mapping[str, float], sampling_process_count: int
) -> _Workload:
    """Return the training runs `steps` with their total and critical-path seconds on cores and on a GPU.

    `core_seconds` has each run's time on one core, by id. `sampling_process_count` processes draw the GPU's
    collocation points.
    """

    def estimate_overlapping_latency(step: Step) -> float:
        """Return the GPU launch seconds of the run `step`, or 0 if it cannot share the GPU."""
        return estimate_gpu_latency(step) if can_overlap(step) else 0.0

    overlapping_latency = max(compute_critical_paths(steps, estimate_overlapping_latency).values())
    exclusive_latency_by_batch = {
        serialize_without_seed(step) if can_batch(step) else step.id: estimate_gpu_latency(step)
        for step in steps
        if not can_overlap(step)
    }
    exclusive_seconds = sum(exclusive_latency_by_batch.values())
    exclusive_seconds += sum(estimate_gpu_share(step, sampling_process_count) for step in steps)
    return _Workload(
        steps,
        core_seconds=sum(core_seconds[step.id] for step in steps),
        core_path_seconds=max(compute_critical_paths(steps, lambda step: core_seconds[step.id]).values()),
        gpu_seconds=exclusive_seconds + overlapping_latency / LATENCY_OVERLAP,
        gpu_path_seconds=exclusive_seconds + overlapping_latency,
    )


def _select_gpu_candidates(steps: Sequence[Step]) -> list[Step]:
    """Return the training runs in `steps` that use only Adam or Levenberg-Marquardt, which suit a GPU.

    A run that starts from the weights of an excluded run is excluded too.
    """
    excluded_ids = set()
    for step in steps:
        optimizers = set(list_optimizers(step))
        if not optimizers or not optimizers <= GPU_OPTIMIZERS or step.inputs.get("parent") in excluded_ids:
            excluded_ids.add(step.id)
    return [step for step in steps if step.id not in excluded_ids]


def _list_workloads(
    steps: Sequence[Step], core_seconds: Mapping[str, float], sampling_process_count: int
) -> list[_Workload]:
    """Return groups of the runs in `steps` that a GPU can train, with their times, best speedup first.

    A group's runs share batches or start from each other. `core_seconds` has each run's time on one core, by
    id. `sampling_process_count` processes draw the GPU's collocation points.
    """
    trees_by_batches = defaultdict(list)
    for tree in group_by_root(_select_gpu_candidates(steps)):
        trees_by_batches[frozenset(map(_describe_expected_batch, tree))].append(tree)
    workloads = []
    for trees in trees_by_batches.values():
        for start in range(0, len(trees), MAX_RUNS_PER_BATCH):
            workload_steps = [step for tree in trees[start : start + MAX_RUNS_PER_BATCH] for step in tree]
            workloads.append(_estimate_workload(workload_steps, core_seconds, sampling_process_count))
    return sorted(workloads, key=lambda workload: workload.gpu_seconds / workload.core_seconds)


def _estimate_gpu_seconds(workloads: Sequence[_Workload], gpu_count: int = 1) -> float:
    """Return the wall seconds of `workloads`, groups of runs, on `gpu_count` GPUs, start-up included."""
    if not workloads:
        return 0.0
    occupied_seconds = sum(workload.gpu_seconds for workload in workloads) / gpu_count
    return GPU_STARTUP_SECONDS + max(occupied_seconds, *(workload.gpu_path_seconds for workload in workloads))


def _count_job_cores(hardware: Hardware) -> int:
    """Return how many CPU cores of `hardware` each GPU job gets: one, plus those that draw points."""
    core_share = hardware.core_count // hardware.gpu_count
    return 1 + min(MAX_SAMPLING_PROCESSES, core_share // CORES_PER_SAMPLING_PROCESS)


def _select_for_deadline(
    workloads: Sequence[_Workload], total_core_seconds: float, core_count: int, deadline: float
) -> list[_Workload]:
    """Return the `workloads` (groups of runs) to move to GPUs, so that the CPUs finish in time.

    `core_count` cores have `deadline` seconds for what remains of `total_core_seconds`, the single-core time
    of all runs. Groups that are too long in themselves are taken first, and then others in order.
    """
    selected = [workload for workload in workloads if workload.core_path_seconds > deadline]
    remaining_seconds = total_core_seconds - sum(workload.core_seconds for workload in selected)
    for workload in workloads:
        if remaining_seconds > core_count * deadline and workload.core_path_seconds <= deadline:
            selected.append(workload)
            remaining_seconds -= workload.core_seconds
    return selected


def _balance_workloads(
    workloads: Sequence[_Workload], total_core_seconds: float, hardware: Hardware
) -> list[_Workload]:
    """Return the `workloads` (groups of runs) to move to GPUs, so that all of `hardware` ends soonest.

    `total_core_seconds` is the single-core time of all runs. The end time is found by bisection.
    """
    free_core_count = max(1, hardware.core_count - hardware.gpu_count * _count_job_cores(hardware))
    path_seconds = (workload.core_path_seconds for workload in workloads)
    met_deadline = max(total_core_seconds / hardware.core_count, *path_seconds)
    missed_deadline = 0.0
    best_selection: list[_Workload] = []
    for _ in range(BISECTION_STEPS):
        deadline = (missed_deadline + met_deadline) / 2
        selection = _select_for_deadline(workloads, total_core_seconds, free_core_count, deadline)
        if _estimate_gpu_seconds(selection, hardware.gpu_count) <= deadline:
            met_deadline = deadline
            best_selection = selection
        else:
            missed_deadline = deadline
    return best_selection


def assign_runs_to_gpus(
    steps: Sequence[Step], core_seconds: Mapping[str, float], hardware: Hardware
) -> list[GpuShare]:
    """Return (runs, estimated seconds, CPU cores needed) for each GPU of `hardware` that gets any runs.

    The cores run the rest of the pipeline `steps`. `core_seconds` has each step's duration on one core, by
    id. `steps` and each GPU's runs list parents first, and no GPU waits for a step of `steps` that runs
    elsewhere.
    """
    if not hardware.gpu_count:
        return []
    workloads = _list_workloads(steps, core_seconds, _count_job_cores(hardware) - 1)
    if workloads and hardware.is_balanced:
        workloads = _balance_workloads(workloads, sum(core_seconds.values()), hardware)
    workloads_by_gpu: list[list[_Workload]] = [[] for _ in range(hardware.gpu_count)]
    for workload in sorted(workloads, key=lambda workload: -workload.gpu_seconds):
        min(workloads_by_gpu, key=_estimate_gpu_seconds).append(workload)
    shares = []
    for gpu_workloads in filter(None, workloads_by_gpu):
        gpu_steps = [step for workload in gpu_workloads for step in workload.steps]
        is_resampled = any(Recipe.from_dict(step.settings["recipe"]).resampled for step in gpu_steps)
        core_count = _count_job_cores(hardware) if is_resampled else 1
        shares.append(GpuShare(gpu_steps, _estimate_gpu_seconds(gpu_workloads), core_count))
    return shares
