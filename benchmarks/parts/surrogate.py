"""The time for a new design by the Burgers surrogate and by the classical solver, and when training pays."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from statistics import mean, median

import numpy as np
from tables import ROOT, Row

import pinn_priors as pp
from pinn_priors.classical.fields.reference import field_reference
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.model import CoordinateArrays, Problem

TOLERANCE = 1e-3
"""Both the surrogate and the classical solver are asked for this relative L2 error."""

TRUE_TOLERANCE = 1e-6
"""Their errors are measured against a classical solution of this accuracy."""

DESIGN_COUNT = 8
"""The number of random designs over which the times are averaged."""

CLASSICAL_REPEAT_COUNT = 3
"""A design's classical time is the median of this many solves."""

SURROGATE_REPEAT_COUNT = 21
"""The same for the surrogate, whose calls are short."""

MINIATURE_SECONDS = 10
"""The time limit of training in a miniature run."""

OUTPUTS: Mapping[str, CoordinateArrays] = {
    "A profile, 256": {"x": np.linspace(-1, 1, 256), "t": np.array(1.0)},
    "101 x 11": {"x": np.linspace(-1, 1, 101)[:, None], "t": np.linspace(0, 1, 11)},
    "256 x 100": {"x": np.linspace(-1, 1, 256)[:, None], "t": np.linspace(0, 1, 100)},
}
"""The points at which both evaluate a design, by the label of their row."""


def _measure_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median CPU time of `repeat_count` calls of `function`."""
    seconds = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return median(seconds)


def _solve_classically(problem: Problem, points: CoordinateArrays) -> np.ndarray:
    """Return u at `points`, by the classical solver of the parsed `problem` at `TOLERANCE`."""
    return field_reference(problem, TOLERANCE).at(points)["u"]


def _compute_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the relative L2 error of `actual` against `expected`, with equal weights."""
    return float(compute_relative_l2(actual, expected, np.ones(expected.shape)))


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row per set of output points. `miniature` trains briefly, and times one design."""
    problem = pp.load_problem(ROOT / "examples/parametric/burgers_family.yaml")
    start = time.process_time()
    result = pp.solve(problem, time_limit=MINIATURE_SECONDS) if miniature else pp.solve(problem)
    training_seconds = time.process_time() - start
    generator = np.random.default_rng(0)
    designs = [
        {axis.name: generator.uniform(axis.low, axis.high) for axis in problem.parameters}
        for _ in range(1 if miniature else DESIGN_COUNT)
    ]
    fixed_problems = [problem.fix_parameters(design) for design in designs]
    truths = [field_reference(fixed, TRUE_TOLERANCE) for fixed in fixed_problems]
    for label, points in OUTPUTS.items():
        surrogates = [partial(result, **points, **design) for design in designs]
        solvers = [partial(_solve_classically, fixed, points) for fixed in fixed_problems]
        expected = [truth.at(points)["u"] for truth in truths]
        surrogate_error = max(map(_compute_error, (call()["u"] for call in surrogates), expected))
        classical_error = max(map(_compute_error, (call() for call in solvers), expected))
        surrogate_seconds = mean(_measure_seconds(call, SURROGATE_REPEAT_COUNT) for call in surrogates)
        classical_seconds = mean(_measure_seconds(call, CLASSICAL_REPEAT_COUNT) for call in solvers)
        yield {
            "Output points": label,
            "Surrogate, ms": 1e3 * surrogate_seconds,
            "Classical, ms": 1e3 * classical_seconds,
            "Ratio": classical_seconds / surrogate_seconds,
            "Surrogate error": f"{surrogate_error:.0e}",
            "Classical error": f"{classical_error:.0e}",
            "Training": f"{training_seconds:.0f} s, {result.status}",
            "Designs to break even": math.ceil(training_seconds / (classical_seconds - surrogate_seconds)),
        }
