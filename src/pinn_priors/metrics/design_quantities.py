"""The `quantities` of a study's problem with parameters: their central values, and their worst errors."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinn_priors.io.files import replace_nonfinite
from pinn_priors.metrics.quantity_columns import StoredQuantities
from pinn_priors.metrics.reference_quantities import compute_reference_quantities
from pinn_priors.problems.designs import Design
from pinn_priors.problems.model import Problem
from pinn_priors.problems.quantities.design_solution import DesignSolution
from pinn_priors.problems.quantities.solutions import DifferentiableSolution
from pinn_priors.problems.quantities.values import QuantityValue
from pinn_priors.verification.surrogate.study_references import SolvedDesign

DESIGNS_KEY = "designs"
"""The key, in a reference's entry for a quantity, of a [design, `QuantityValue`] pair per scored design."""


def store_design_quantities(center: SolvedDesign, designs: Sequence[SolvedDesign]) -> StoredQuantities:
    """Return the record of the quantities of the reference `center`, with their values at all `designs`.

    A quantity that cannot be computed at one of them is omitted.
    """
    if center.table.values is None:
        return {}
    records = [compute_reference_quantities(entry.reference, entry.table) for entry in designs]
    entries = {}
    for name, entry in compute_reference_quantities(center.reference, center.table).items():
        if all(name in record for record in records):
            pairs = zip(designs, records, strict=True)
            values = [[solved.design, record[name]["candidates"][0]] for solved, record in pairs]
            entries[name] = entry | {DESIGNS_KEY: values}
    return entries


def measure_design_quantities(
    problem: Problem, solution: DifferentiableSolution, expected: StoredQuantities
) -> StoredQuantities:
    """Return each quantity's `value` at the central design of `problem`, and its `error` at the worst one.

    `solution` is a run's, and `expected` is the reference's record. An error is None without it.
    """
    cache: dict[tuple[float, ...], Mapping[str, QuantityValue]] = {}

    def compute_value(name: str, design: Design) -> float:
        key = tuple(design.values())
        if key not in cache:
            cache[key] = DesignSolution(problem, solution, design).compute_quantities()
        return cache[key][name].value

    entries = {}
    for name in problem.quantities:
        errors = [
            QuantityValue(*numbers).compute_relative_error(compute_value(name, design))
            for design, numbers in expected.get(name, {}).get(DESIGNS_KEY, ())
        ]
        error = float(np.max(errors)) if errors else None
        entries[name] = replace_nonfinite(
            {"value": compute_value(name, problem.central_design), "error": error}
        )
    return entries
