"""The differences between the quantities of two sets of networks."""

from typing import NamedTuple

from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.designs import Design
from pinn_priors.problems.quantities.design_solution import DesignSolution
from pinn_priors.problems.quantities.values import QuantityValue, compute_quantities
from pinn_priors.verification.error_estimate.differences import select_designs

DESIGN_COUNT = 8
"""A surrogate's quantities are compared at this many designs, corners first, and at the central one."""


class _QuantityDifference(NamedTuple):
    """The absolute `error` of a quantity, and the `magnitude` that its relative error is measured against."""

    error: float
    magnitude: float


def _compute_values(networks: Networks, design: Design) -> dict[str, QuantityValue]:
    """Return the quantities of `networks` by name, at `design`, which is empty without parameters."""
    problem = networks.source
    if not design:
        return compute_quantities(problem, networks, networks.unknowns)
    return DesignSolution(problem, networks, design).compute_quantities()


def _compare_at_design(
    actual: Networks, expected: Networks, design: Design
) -> dict[str, _QuantityDifference]:
    """Return, by name, the difference between the quantities of `actual` and `expected` at `design`."""
    expected_values = _compute_values(expected, design)
    return {
        name: _QuantityDifference(
            abs(value.value - expected_values[name].value) + value.quadrature_error, value.magnitude
        )
        for name, value in _compute_values(actual, design).items()
    }


def compare_quantities(actual: Networks, expected: Networks) -> dict[str, float]:
    """Return name -> the absolute difference between the quantities of `actual` and `expected`.

    With parameters, it is the largest relative difference of a design times the central one's magnitude.
    """
    problem = actual.source
    central = _compare_at_design(actual, expected, problem.central_design)
    all_differences = [central]
    if problem.parameters and problem.quantities:
        designs = select_designs(problem)
        for index in range(DESIGN_COUNT):
            design = {name: float(values[index]) for name, values in designs.items()}
            all_differences.append(_compare_at_design(actual, expected, design))
    return {
        name: magnitude * max(row[name].error / row[name].magnitude for row in all_differences)
        for name, (_, magnitude) in central.items()
    }
