"""Check the stated conditions that a forward solve did not impose."""

import numpy as np

from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import Condition
from pinn_priors.problems.quantities.evaluation import ExpressionEvaluator
from pinn_priors.verification.report import Verification

POINT_COUNT = 1024
"""The points of its region at which a condition is evaluated."""

INTEGRAL_ACCURACY = 1e-6
"""Of the integrals in a condition, relative to its scale."""


def sample_relative_residuals(evaluator: ExpressionEvaluator, condition: Condition) -> np.ndarray:
    """Return [point]: the residual of `condition` in its region, on the solution of `evaluator`.

    It is relative to the residual's mean change when each field changes by its magnitude.
    """
    is_pointwise = evaluator.problem.find_partials(condition.residual) or condition.region.at
    points = sample_region_points(evaluator.problem, POINT_COUNT if is_pointwise else 1, condition.region)
    result = evaluator.evaluate(condition.residual, points, INTEGRAL_ACCURACY)
    return result.values / (result.scales.mean() or 1.0)


def check_condition(
    report: Verification, evaluator: ExpressionEvaluator, condition: Condition, tolerance: float
) -> None:
    """Add a failure to `report` if the solution of `evaluator` violates `condition` by over `tolerance`.

    The RMS relative residual of an equality enters the metric `relative_miss`, and the maximum of an
    inequality enters `bound_violation`.
    """
    residuals = sample_relative_residuals(evaluator, condition)
    violation = np.maximum(residuals.max(), 0) if condition.inequality else np.sqrt(np.mean(residuals**2))
    metric = "bound_violation" if condition.inequality else "relative_miss"
    report.figures[metric] = float(np.maximum(violation, report.figures.get(metric, 0.0)))
    report.check_tolerance(f"the violation of {'.'.join(map(str, condition.key))}", violation, tolerance)
