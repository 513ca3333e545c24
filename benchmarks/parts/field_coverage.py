"""The part `field_coverage`: how often a recovered field is within two standard deviations of the truth."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sympy
import torch
from tables import Row

from pinn_priors import build_problem
from pinn_priors.classical.fields.reference import field_reference
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem

DRAW_COUNT = 6
"""Per case. Each draw has new noise, and is solved from the guess with a seed of its own."""

POINT_COUNT = 2000
"""The points at which the recovered field is compared with the true one."""

REFERENCE_TOLERANCE = 1e-6
"""Of the classical solve that makes the data."""

TOLERANCE = 1e-3
"""The default of `solve` for these problems."""


@dataclass(frozen=True)
class Case:
    """A problem whose data come from the formula `truth` for its one unknown field."""

    name: str
    definition: Mapping[str, Any]
    truth: str
    sensors: Mapping[str, np.ndarray]
    noise: float
    """The noise's standard deviation over that of the measured values. It is not stated to the solver."""


class Outcome(NamedTuple):
    """The result of one draw. The norms are relative to the true field's."""

    coverage: float
    error: float
    deviation: float
    seconds: float


SQUARE_SENSORS = dict(zip("xy", np.random.default_rng(0).random((2, 100)), strict=True))

CONDUCTION = {
    "domain": {"x": [0, 1], "y": [0, 1]},
    "fields": ["u"],
    "unknown_fields": {"k": {"guess": 1}},
    "equations": ["div(k*grad(u)) + 10 = 0"],
    "conditions": ["u = 0 at boundary"],
}

HEATED_WALL = {
    "domain": {"x": [0, 1], "t": [0, 2]},
    "fields": ["u"],
    "unknown_fields": {"q": {"coordinates": ["t"], "guess": 0}},
    "equations": ["u_t = u_xx"],
    "conditions": ["u = 0 at t = 0", "-u_x = q at x = 0", "u_x = 0 at x = 1"],
}

WALL_SENSORS = {"x": np.full(100, 0.3), "t": np.linspace(0.02, 2, 100)}

ROD = {
    "domain": {"x": [0, 1]},
    "fields": ["u"],
    "unknown_fields": {"k": {"guess": 1}},
    "equations": ["diff(k*u_x, x) + 1 = 0"],
    "conditions": ["u = 0 at x = 0", "u_x = 0 at x = 1"],
}

ROD_SENSORS = {"x": np.linspace(0.02, 1, 50)}

CASES = [
    Case("Rod, smooth", ROD, "1 + 0.5*sin(5*x)", ROD_SENSORS, 0.01),
    Case("Rod, steep step", ROD, "1.5 + 0.5*tanh((x - 0.4)/0.02)", ROD_SENSORS, 0.01),
    Case(
        "Heat flux, two pulses",
        HEATED_WALL,
        "exp(-30*(t - 0.6)^2) + 0.5*exp(-80*(t - 1.4)^2)",
        WALL_SENSORS,
        0.01,
    ),
    Case("Heat flux, triangle", HEATED_WALL, "max(0, 0.6 - abs(t - 0.8))", WALL_SENSORS, 0.01),
    Case("Plate, one bump", CONDUCTION, "1 + exp(-((x - 0.6)^2 + (y - 0.4)^2)/0.05)", SQUARE_SENSORS, 0.01),
    Case("Plate, waves", CONDUCTION, "exp(0.5*sin(3*pi*x)*cos(2*pi*y))", SQUARE_SENSORS, 0.03),
]


def solve_forward(case: Case) -> np.ndarray:
    """Return the state at the sensors of `case`, by a classical solve with its true field."""
    definition = dict(case.definition)
    (name,) = definition.pop("unknown_fields")
    problem = build_problem(**definition, definitions={name: case.truth})
    return field_reference(problem, REFERENCE_TOLERANCE).solution.at(case.sensors)["u"]


def build_noisy_problem(case: Case, values: np.ndarray, seed: int) -> Problem:
    """Return the problem of `case`, whose data are the state's `values` plus noise drawn from `seed`."""
    noise = np.random.default_rng(seed).normal(0, case.noise * values.std(), len(values))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        pd.DataFrame({**case.sensors, "u": values + noise}).to_csv(path, index=False)
        return build_problem(**case.definition, data=str(path))


def measure_draw(case: Case, problem: Problem, seed: int) -> Outcome:
    """Return how well the first pass with `seed` on `problem` recovers the true field of `case`."""
    start = time.process_time()
    solution = next(generate_passes(problem, TOLERANCE, TrainingRequest({}, seed, torch.device("cpu"))))
    seconds = time.process_time() - start
    (name,) = case.definition["unknown_fields"]
    points = sample_region_points(problem, POINT_COUNT)
    expected = sympy.lambdify(list(points), sympy.sympify(case.truth))(*points.values())
    errors = solution.at(points)[name] - expected
    deviations = solution.reconstruction.evaluate_standard_deviations(points, [name])[name]
    norm = np.linalg.norm(expected)
    coverage = np.mean(abs(errors) <= 2 * deviations)
    return Outcome(coverage, np.linalg.norm(errors) / norm, np.linalg.norm(deviations) / norm, seconds)


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row per case. `miniature` runs only the first, with one draw."""
    for case in CASES[:1] if miniature else CASES:
        values = solve_forward(case)
        seeds = range(1 if miniature else DRAW_COUNT)
        draws = pd.DataFrame(
            [measure_draw(case, build_noisy_problem(case, values, seed), seed) for seed in seeds]
        )
        yield {
            "True field": case.name,
            "Rows": len(values),
            "Noise, %": 100 * case.noise,
            "Covered, %": 100 * draws["coverage"].mean(),
            "Worst draw, %": 100 * draws["coverage"].min(),
            "Error, %": 100 * np.sqrt(np.mean(draws["error"] ** 2)),
            "Standard deviation, %": 100 * np.sqrt(np.mean(draws["deviation"] ** 2)),
            "CPU time, s": draws["seconds"].median(),
        }
