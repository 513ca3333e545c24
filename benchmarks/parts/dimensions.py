"""The cost of `solve` against the number of coordinates, on the heat equation in a cube."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from solve_timing import measure_solve
from tables import Row

DIMENSIONS = (2, 5, 10, 20)
"""The numbers of coordinates of space."""

TIME_LIMIT = 1200
"""In seconds. It is far above every run, so that the table of CPU times holds on a busy machine too."""


def build_heat_problem(dimension: int) -> dict[str, Any]:
    """Return the keys of the heat equation in `dimension` coordinates of space, for a spreading Gaussian."""
    names = [f"x{index}" for index in range(1, dimension + 1)]
    squared_radius = " + ".join(f"{name}^2" for name in names)
    return {
        "domain": {name: [-1, 1] for name in names} | {"t": [0, 1]},
        "fields": ["u"],
        "definitions": {"g": f"exp(-({squared_radius})/(4*(t + 1)))/(t + 1)^({dimension}/2)"},
        "equations": ["u_t = laplacian(u)"],
        "conditions": ["u = g at boundary", "u = g at t = 0"],
        "exact": "g",
    }


def measure(miniature: bool) -> Iterator[Row]:
    """Yield a row for each of `DIMENSIONS`, from the seed 0. `miniature` runs only five coordinates."""
    for dimension in DIMENSIONS[1:2] if miniature else DIMENSIONS:
        with TemporaryDirectory() as directory:
            problem_file = Path(directory, "problem.yaml")
            problem_file.write_text(json.dumps(build_heat_problem(dimension)))
            run = measure_solve(problem_file, 0, ["--time-limit", str(TIME_LIMIT)])
        estimate = run.result["estimated_error"]
        yield {
            "`d`": dimension,
            "Status": run.result["status"],
            "Error": f"{run.error:.1e}",
            "Estimate": "none" if estimate is None else f"{estimate:.1e}",
            "CPU time, s": run.cpu_seconds,
            "Peak memory, MB": run.peak_megabytes,
        }
