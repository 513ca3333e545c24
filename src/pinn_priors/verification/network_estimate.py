"""Compare the estimated errors of trained networks with the tolerances that a reference would apply."""

import math

from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.quantities.design_solution import DesignSolution
from pinn_priors.problems.quantities.values import compute_quantities
from pinn_priors.progress import Deadline
from pinn_priors.verification.error_checks import ErrorCheck, EstimateReport, build_relative_l2_check
from pinn_priors.verification.error_estimate.estimate import ErrorEstimate
from pinn_priors.verification.error_estimate.estimation import estimate_error
from pinn_priors.verification.quantity_checks import build_quantity_check
from pinn_priors.verification.unknown_magnitudes import compute_unknown_magnitudes


def estimate_network_errors(networks: Networks, tolerance: float, deadline: Deadline) -> EstimateReport:
    """Return the errors of the fields, unknown constants and quantities of `networks`, with no reference.

    Each is checked against the relative `tolerance`. The estimate is trusted only if it ends by `deadline`.
    """
    estimate = estimate_error(networks, deadline)
    if not estimate.is_trusted:
        return EstimateReport(untrusted_reason=estimate.reason)
    checks = (
        build_relative_l2_check(float(estimate.relative_l2), tolerance),
        *_check_unknowns(networks, estimate, tolerance),
        *_check_quantities(networks, estimate, tolerance),
    )
    return EstimateReport(checks)


def _check_unknowns(networks: Networks, estimate: ErrorEstimate, tolerance: float) -> list[ErrorCheck]:
    """Return a check of each unknown constant of `networks`, by `estimate`, to the relative `tolerance`.

    A reconstruction has none, since its status covers only the equations.
    """
    problem = networks.source
    if problem.is_reconstruction or not problem.unknowns:
        return []
    magnitudes = compute_unknown_magnitudes(problem, networks.unknowns)
    errors = {name: estimate.unknown_errors.get(name, math.nan) for name in magnitudes}
    return [
        ErrorCheck(f"the estimated error of {name}", error / magnitudes[name], tolerance)
        for name, error in errors.items()
    ]


def _check_quantities(networks: Networks, estimate: ErrorEstimate, tolerance: float) -> list[ErrorCheck]:
    """Return a check of each quantity of `networks` by `estimate`. `tolerance` is that of the fields."""
    problem = networks.source
    if problem.parameters and problem.quantities:
        values = DesignSolution(problem, networks, problem.central_design).compute_quantities()
    else:
        values = compute_quantities(problem, networks, networks.unknowns)
    return [
        build_quantity_check(problem, name, value, estimate.quantity_errors.get(name, math.nan), tolerance)
        for name, value in values.items()
    ]
