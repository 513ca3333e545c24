"""The CPU time of an Adam or SOAP step against JAX, on the default study and on PDEs at three sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import workloads
from jax_ode_losses import build_control_runner, build_van_der_pol_runner
from jax_pde_losses import build_pde_runner
from tables import Row
from timing import StepRunner, time_our_step, time_peer_step

from pinn_priors.training.settings import Settings, Stage


class Size(NamedTuple):
    """An MLP's hidden layers, its interior points, and a number of steps that takes a second or two."""

    depth: int
    width: int
    point_count: int
    step_count: int


class Case(NamedTuple):
    """One row's workload: our `settings` for `step_count` steps, and the same loss in JAX."""

    label: str
    settings: Settings
    step_count: int
    build_jax_runner: Callable[[bool], StepRunner]
    """Its argument is `stacked`, the layout of the matrix products."""


SMALL = Size(depth=3, width=32, point_count=1000, step_count=1500)
MEDIUM = Size(depth=4, width=64, point_count=2500, step_count=250)
LARGE = Size(depth=5, width=128, point_count=10_000, step_count=25)

PDE_TITLES = {"burgers": "Burgers", "korteweg_de_vries": "Korteweg-de Vries", "kovasznay": "Kovasznay"}

PDE_WORKLOADS = [
    ("burgers", SMALL, "uniform"),
    *product(PDE_TITLES, [MEDIUM], ("grid", "uniform")),
    ("kovasznay", LARGE, "uniform"),
]
"""The example, its size and its sampling."""

JAX_TIMING_SECONDS = 0.15
"""The approximate duration of one timing of JAX."""

MIN_JAX_STEP_SECONDS = 1e-3
"""JAX's step is assumed to take as long as ours, but at least this, when choosing how many steps to time."""

ROUND_COUNT = 3
"""The two sides alternate this often, so that a period in which the machine is slow decides no ratio."""

RATIO_HEADING = "JAX / ours"


def _generate_cases() -> Iterator[Case]:
    # The shortcut needs more nodes as training proceeds, so the ODE runs are timed over their full length.
    step_count = workloads.PAPER_STEP_COUNT
    for kinds, settings in zip(workloads.PAIRINGS, workloads.build_rlc_settings(), strict=True):
        yield Case(
            f"RLC, {'/'.join(kinds)}", settings, step_count, partial(build_control_runner, "rlc", kinds, 64)
        )
    yield Case("Van der Pol", workloads.build_van_der_pol_settings(), step_count, build_van_der_pol_runner)
    settings = workloads.build_heat_settings()
    yield Case("Heat, the first 2,000 steps", settings, 2000, partial(build_pde_runner, "heat", settings))
    for name, size, sampling in PDE_WORKLOADS:
        settings = workloads.build_pde_settings(name, size.depth, size.width, size.point_count, sampling)
        sampling_label = "fixed" if sampling == "grid" else "fresh"
        label = (
            f"{PDE_TITLES[name]}, {size.depth} x {size.width}, {size.point_count:,} {sampling_label} points"
        )
        yield Case(label, settings, size.step_count, partial(build_pde_runner, name, settings))
        if size == SMALL:
            recipe = replace(settings.training, stages=(Stage("soap"),))
            settings = replace(settings, recipe=recipe)
            yield Case(f"{label}, SOAP", settings, size.step_count, partial(build_pde_runner, name, settings))


def _measure_case(case: Case) -> Row:
    """Return the mean time per step of our fastest run, and JAX's best in the faster of its two layouts."""
    jax_runners = [case.build_jax_runner(stacked) for stacked in (False, True)]
    our_seconds = math.inf
    jax_seconds = math.inf
    for _ in range(ROUND_COUNT):
        our_seconds = min(our_seconds, time_our_step(case.settings, case.step_count))
        jax_step_count = 1 + int(JAX_TIMING_SECONDS / max(our_seconds, MIN_JAX_STEP_SECONDS))
        jax_seconds = min(jax_seconds, *(time_peer_step(runner, jax_step_count) for runner in jax_runners))
    return {
        "Work": case.label,
        "Ours, ms": 1e3 * our_seconds,
        "JAX, ms": 1e3 * jax_seconds,
        RATIO_HEADING: jax_seconds / our_seconds,
    }


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row per case. `miniature` runs only the first, for 100 steps."""
    cases = _generate_cases()
    if miniature:
        yield _measure_case(next(cases)._replace(step_count=100))
    else:
        yield from map(_measure_case, cases)


def format_headline(rows: Sequence[Row]) -> str:
    """Return the README's summary of `rows`: the speed-up on the RLC pairings, and its range on the PDEs."""
    rlc_rows = rows[: len(workloads.PAIRINGS)]
    _van_der_pol_row, *pde_rows = rows[len(workloads.PAIRINGS) :]
    rlc_ratio = sum(row["JAX, ms"] for row in rlc_rows) / sum(row["Ours, ms"] for row in rlc_rows)
    pde_ratios = [row[RATIO_HEADING] for row in pde_rows]
    return (
        f"On one core, a step of the paper's protocol is {rlc_ratio:.1f} times as fast as in compiled JAX, "
        "and one on fields\n"
        f"{min(pde_ratios):.2f} to {max(pde_ratios):.2f} times as fast. "
        "See [performance](docs/performance.md)."
    )
