"""Write the noisy measurements of the two inverse problems, beside this file."""

from pathlib import Path

import numpy as np
import pandas as pd

SEED = 0
NOISE_LEVEL = 0.1
"""The standard deviation of the Gaussian noise on each value of `u`."""

GRID_SIZE = 50
"""The sensors per side of `poisson_inverse`. `heat_inverse` has as many in all, at random points."""


def generate_poisson_data(generator: np.random.Generator) -> pd.DataFrame:
    """Return the columns x, y and u on a grid of the unit square, with noise from `generator`."""
    axis = np.linspace(0, 1, GRID_SIZE)
    x, y = (values.ravel() for values in np.meshgrid(axis, axis))
    u = np.sin(np.pi * x) * np.sin(np.pi * y)
    return pd.DataFrame({"x": x, "y": y, "u": generator.normal(u, NOISE_LEVEL)})


def generate_heat_data(generator: np.random.Generator) -> pd.DataFrame:
    """Return the columns x, y, t and u at uniformly random points, with points and noise from `generator`."""
    x, y, t = generator.uniform([-1, -1, 0], [1, 1, 1], (GRID_SIZE**2, 3)).T
    u = np.exp(-t) * np.sin(np.pi * x) * np.sin(np.pi * y)
    return pd.DataFrame({"x": x, "y": y, "t": t, "u": generator.normal(u, NOISE_LEVEL)})


if __name__ == "__main__":
    for name, generate in (("poisson_inverse", generate_poisson_data), ("heat_inverse", generate_heat_data)):
        table = generate(np.random.default_rng(SEED))
        table.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False, float_format="%.6g")
