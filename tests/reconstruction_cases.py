"""Problems with unknown fields or missing conditions, whose data come from known formulas."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy

import pinn_priors as pp
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Problem
from pinn_priors.problems.quantities.solutions import FormulaSolution

SQUARE = {"x": [0, 1], "y": [0, 1]}
DISK = {"domain": {"x": [-1, 1], "y": [-1, 1]}, "geometry": "disk"}
DISK["shapes"] = {"disk": {"center": {"x": 0, "y": 0}, "radius": 1}}
ROD = {
    "domain": {"x": [0, 1]},
    "fields": ["u"],
    "unknown_fields": {"k": {"guess": 1}},
    "equations": ["diff(k*u_x, x) + 1 = 0"],
    "conditions": ["u = 0 at x = 0", "u_x = 0 at x = 1"],
}
STOKES = ["p_x = u_xx + u_yy", "p_y = v_xx + v_yy", "u_x + v_y = 0"]
STOKES_FLOW = {"u": "2*x*y + y**2", "v": "x**2 - y**2", "p": "2*x"}


@dataclass(frozen=True)
class FormulaNetworks:
    """Stands in for trained networks of `source`, and has the given `formulas` and `unknowns`."""

    source: Problem
    formulas: Mapping[str, str]
    unknowns: Mapping[str, float] = field(default_factory=dict)

    def evaluate_partials(self, partials, points):
        exact = {name: sympy.sympify(text) for name, text in self.formulas.items()}
        return FormulaSolution(replace(self.source, exact=exact)).evaluate_partials(partials, points)

    def at(self, points):
        return evaluate_formulas(self.formulas, points)


def evaluate_formulas(formulas: Mapping[str, str], points) -> dict[str, np.ndarray]:
    """Return each of `formulas` by name at `points`, whose arrays broadcast."""
    shape = np.broadcast_shapes(*map(np.shape, points.values()))
    return {
        name: np.broadcast_to(sympy.lambdify(list(points), sympy.sympify(text))(*points.values()), shape)
        for name, text in formulas.items()
    }


def build_measured_problem(
    directory: Path,
    definition: Mapping[str, Any],
    measured: Mapping[str, str],
    row_count: int = 20,
    noise: float = 0.0,
    seed: int = 0,
    sigma: Any = None,
) -> Problem:
    """Return the problem of `definition`, with `row_count` rows of the formulas `measured` as its data.

    Their noise has the standard deviation `noise`, and is drawn from `seed`. `sigma` is stated if given. The
    file is written to `directory`.
    """
    geometry_keys = {key: definition[key] for key in ("domain", "shapes", "geometry") if key in definition}
    points = sample_region_points(
        pp.build_problem(**geometry_keys, fields=["u"], equations=["u = 1"]), row_count
    )
    generator = np.random.default_rng(seed)
    columns = evaluate_formulas(measured, points)
    table = points | {
        name: values + generator.normal(0, noise, row_count) for name, values in columns.items()
    }
    pd.DataFrame(table).to_csv(directory / "data.csv", index=False)
    data = {"file": str(directory / "data.csv")} | ({"sigma": sigma} if sigma else {})
    return pp.build_problem(**definition, data=data)
