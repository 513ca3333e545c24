"""The part `missing_conditions`: how often reconstructions are within two standard deviations of truth."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sympy
import torch
from tables import Row

from pinn_priors import build_problem
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem

DRAW_COUNT = 5
"""Per case. Each draw has new sensors and noise, and a seed of its own."""

POINT_COUNT = 500
"""The points at which the fields are compared with the true ones."""

TOLERANCE = 1e-3
"""The default of `solve` for these problems."""


@dataclass(frozen=True)
class Case:
    """A problem whose data are the `measured` fields, at random sensors, of the formulas `truth`."""

    name: str
    definition: Mapping[str, Any]
    truth: Mapping[str, str]
    measured: tuple[str, ...]
    row_count: int
    noise: float
    """The noise's standard deviation over that of the measured values. It is not stated to the solver."""
    constants: Mapping[str, float] = field(default_factory=dict)
    """The true value of each unknown constant."""
    sensor_plane: Mapping[str, float] = field(default_factory=dict)
    """The coordinates that all sensors share."""


class Outcome(NamedTuple):
    """The result of one draw."""

    coverage: float
    """Of the worst field."""
    covered_constant_count: int


KOVASZNAY_RATE = "(20 - sqrt(400 + 4*pi^2))"

CASES = [
    Case(
        "A damped oscillator with two constants and no initial values",
        {
            "domain": {"t": [0, 10]},
            "fields": ["x"],
            "unknowns": {"c": 1, "k": 1},
            "equations": ["x_tt + c*x_t + k*x = 0"],
        },
        truth={"x": "exp(-0.2*t)*cos(4*t + 1)"},
        measured=("x",),
        row_count=60,
        noise=0.05,
        constants={"c": 0.4, "k": 16.04},
    ),
    Case(
        "Heat conduction, from its final state",
        {
            "domain": {"x": [0, 1], "t": [0, 0.2]},
            "fields": ["u"],
            "equations": ["u_t = 0.1*u_xx"],
            "conditions": ["u = 0 at boundary"],
        },
        truth={"u": "exp(-0.1*pi^2*t)*sin(pi*x) + 0.5*exp(-0.9*pi^2*t)*sin(3*pi*x)"},
        measured=("u",),
        row_count=50,
        noise=0.001,
        sensor_plane={"t": 0.2},
    ),
    Case(
        "Laplace's equation, from values and fluxes on one face",
        {
            "domain": {"x": [0, 1], "y": [0, 0.5]},
            "fields": ["u"],
            "equations": ["laplacian(u) = 0"],
            "conditions": ["u_y = 0 at y = 0", "u_x = 0 at x = 0", "u_x = 0 at x = 1"],
        },
        truth={"u": "cos(pi*x)*cosh(pi*y) + 0.1*cos(2*pi*x)*cosh(2*pi*y)"},
        measured=("u",),
        row_count=60,
        noise=0.01,
        sensor_plane={"y": 0},
    ),
    Case(
        "Kovasznay's flow, as above",
        {
            "domain": {"x": [-0.5, 1], "y": [-0.5, 0.5]},
            "fields": ["u", "v", "p"],
            "unknowns": {"nu": 0.1},
            "equations": [
                "u*u_x + v*u_y + p_x = nu*laplacian(u)",
                "u*v_x + v*v_y + p_y = nu*laplacian(v)",
                "u_x + v_y = 0",
            ],
            "conditions": ["p = 0 at x = 0 and y = 0"],
        },
        truth={
            "u": f"1 - exp({KOVASZNAY_RATE}*x)*cos(2*pi*y)",
            "v": f"{KOVASZNAY_RATE}/(2*pi)*exp({KOVASZNAY_RATE}*x)*sin(2*pi*y)",
            "p": f"(1 - exp(2*{KOVASZNAY_RATE}*x))/2",
        },
        measured=("u", "v"),
        row_count=400,
        noise=0.01,
        constants={"nu": 0.025},
    ),
]


def evaluate_truth(case: Case, name: str, points: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the true field `name` of `case` at `points`."""
    return sympy.lambdify(list(points), sympy.sympify(case.truth[name]))(*points.values())


def build_noisy_problem(case: Case, seed: int) -> Problem:
    """Return the problem of `case`, with sensors and noise drawn from `seed`."""
    generator = np.random.default_rng(seed)
    domain = case.definition["domain"]
    sensors = {name: generator.uniform(low, high, case.row_count) for name, (low, high) in domain.items()}
    sensors |= {name: np.full(case.row_count, value) for name, value in case.sensor_plane.items()}
    table = pd.DataFrame(sensors)
    for name in case.measured:
        values = evaluate_truth(case, name, sensors)
        table[name] = generator.normal(values, case.noise * values.std())
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        table.to_csv(path, index=False)
        return build_problem(**case.definition, data=str(path))


def measure_draw(case: Case, seed: int) -> Outcome:
    """Return how much of the truth of `case` the first pass covers, with the data and networks of `seed`."""
    problem = build_noisy_problem(case, seed)
    solution = next(generate_passes(problem, TOLERANCE, TrainingRequest({}, seed, torch.device("cpu"))))
    points = sample_region_points(problem, POINT_COUNT)
    values = solution.at(points)
    deviations = solution.reconstruction.evaluate_standard_deviations(points)
    coverage = min(
        np.mean(abs(values[name] - evaluate_truth(case, name, points)) <= 2 * deviations[name])
        for name in case.truth
    )
    covered_constant_count = sum(
        abs(solution.unknowns[name] - expected) <= 2 * solution.reconstruction.standard_errors[name]
        for name, expected in case.constants.items()
    )
    return Outcome(coverage, covered_constant_count)


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row per case. `miniature` runs only the first, with one draw."""
    for case in CASES[:1] if miniature else CASES:
        draws = pd.DataFrame([measure_draw(case, seed) for seed in range(1 if miniature else DRAW_COUNT)])
        constant_count = len(draws) * len(case.constants)
        covered_constants = f"{draws['covered_constant_count'].sum()} of {constant_count}"
        yield {
            "Problem": case.name,
            "Rows": case.row_count,
            "Noise, %": 100 * case.noise,
            "Covered, %": 100 * draws["coverage"].mean(),
            "Worst draw, %": 100 * draws["coverage"].min(),
            "Constants covered": covered_constants if constant_count else "",
        }
