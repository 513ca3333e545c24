"""The error of a stored run, estimated without a reference.

Only a step that asks for it loads this module, so that its code is not in the hash of any other.
"""

from pinn_priors.metrics.schema import ESTIMATE_METRIC, UNTRUSTED_COLUMN
from pinn_priors.metrics.stored_solution import ElementsModel, NetworkMethodModel, StoredModel, TrainedModel
from pinn_priors.progress import NEVER
from pinn_priors.training.settings import Solver
from pinn_priors.verification.error_estimate.estimate import ErrorEstimate
from pinn_priors.verification.error_estimate.estimation import estimate_error, estimate_model_error
from pinn_priors.verification.refinement_estimate import RefinementEstimator
from pinn_priors.verification.report import get_default_tolerance


def estimate_run_error(model: StoredModel) -> dict[str, float | str | None]:
    """Return the columns `estimated_error` and `untrusted` of the finished run `model`.

    An estimate that is not trusted is None, and `untrusted` then has the reason.
    """
    # A step has no time limit, since its result would then depend on the machine.
    if isinstance(model, TrainedModel):
        estimate = estimate_model_error(model.objective.fields, NEVER)
    elif isinstance(model, NetworkMethodModel):
        estimate = estimate_error(model.solver_result, NEVER)
    else:
        assert isinstance(model, ElementsModel)
        estimate = _estimate_elements_error(model)
    if estimate.is_trusted:
        return {ESTIMATE_METRIC: float(estimate.relative_l2)}
    return {ESTIMATE_METRIC: None, UNTRUSTED_COLUMN: estimate.reason}


def _estimate_elements_error(model: ElementsModel) -> ErrorEstimate:
    """Return the distance of the run `model`, by spectral elements, from a finer solve."""
    settings = model.settings
    assert isinstance(settings.recipe, Solver)
    tolerance = settings.recipe.tolerance or get_default_tolerance(settings.problem)
    solution = model.solver_result
    report = RefinementEstimator(solution.problem, tolerance, settings.seed, NEVER).estimate_errors(solution)
    if report.relative_l2 is None:
        return ErrorEstimate(reason=report.untrusted_reason)
    return ErrorEstimate(report.relative_l2, is_trusted=True)
