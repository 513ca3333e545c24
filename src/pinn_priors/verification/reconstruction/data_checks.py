"""Check a reconstruction against its held-out data, and report its uncertainty. No solver is needed."""

import numpy as np
from scipy.special import chdtrc

from pinn_priors.fitting.neighbor_correlation import measure_neighbor_correlation
from pinn_priors.methods.network.inversion.reconstruction import Reconstruction
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import Problem, Rows
from pinn_priors.verification.report import Verification

SIGNIFICANCE = 1e-3
"""The probability with which each test rejects a right model, at most."""

MAX_NOISE_CORRELATION = 0.1
"""A smaller correlation is tolerated, since 100,000 rows would reveal any slight flaw of a model."""

MAX_NOISE_RATIO = 1.25
"""The noise may exceed a stated sigma by this factor, since that is seldom known to more than one digit."""

CONSISTENCY_REMARK = "the checks show that the result is consistent with the data, not that it is unique"


def _check_column(
    report: Verification, problem: Problem, rows: Rows, reconstruction: Reconstruction, tolerance: float
) -> None:
    """Add a failure to `report` unless the held-out misfits of `rows` in `reconstruction` look like noise.

    They must be uncorrelated between neighbors in the domain of `problem`, and no larger than a stated sigma.
    Misfits below the fraction `tolerance` of the data's variation always pass.
    """
    misfits = reconstruction.held_out_misfits[rows.field]
    if np.sqrt(np.mean(misfits**2)) <= tolerance * rows.measured_values.std():
        return
    scores = misfits / reconstruction.held_out_standard_deviations[rows.field]
    subject = f"the held-out misfits of {rows.field}"
    if not np.isfinite(scores).all():
        report.add_fatal_failure(f"{subject} could not be computed")
        return
    if chdtrc(len(scores), scores @ scores / MAX_NOISE_RATIO**2) < SIGNIFICANCE:
        noise = "stated sigma" if rows.noise == "stated" else "estimated noise"
        ratio = np.sqrt(np.mean(scores**2))
        report.add_fatal_failure(f"{subject} are {ratio:.3g} times as large as the {noise} explains")
    positions = np.column_stack([rows.columns[axis.name] / axis.length for axis in problem.coordinates])
    correlation, probability = measure_neighbor_correlation(positions, scores)
    if correlation > MAX_NOISE_CORRELATION and probability < SIGNIFICANCE:
        report.add_fatal_failure(
            f"{subject} have a correlation of {correlation:.2f} between neighboring rows, "
            "so the equations do not explain the data, or the noise is not independent"
        )


def _add_standard_deviations(
    report: Verification, networks: Networks, reconstruction: Reconstruction
) -> None:
    """Add a column `NAME_std` from `reconstruction` to the table in `report` per field that `networks` infer.

    These are the unknown fields, and with missing conditions the states too.
    """
    problem = networks.source
    names = [field.name for field in problem.fields if field.is_unknown or problem.has_missing_conditions]
    points = {name: report.solution[name].to_numpy() for name in problem.domain}
    deviations = reconstruction.evaluate_standard_deviations(
        problem.from_actual(points, networks.unknowns), names
    )
    report.solution = report.solution.assign(**{f"{name}_std": deviations[name] for name in names})


def check_against_data(report: Verification, networks: Networks, tolerance: float) -> None:
    """Add to `report` the checks of the reconstruction `networks` on held-out rows, and its uncertainty.

    It fails if the data do not determine a field or a constant, or if the held-out misfits are neither like
    noise nor within the relative `tolerance`. The report gains standard errors and `NAME_std` columns.
    """
    reconstruction = networks.reconstruction
    if reconstruction is None:
        report.failures.append("training ended before the posterior was computed")
        return
    problem = networks.source
    report.standard_errors = dict(reconstruction.standard_errors)
    _add_standard_deviations(report, networks, reconstruction)
    for rows in problem.data:
        _check_column(report, problem, rows, reconstruction, tolerance)
    if reconstruction.undetermined:
        report.add_fatal_failure(
            f"the data and the conditions do not determine {' or '.join(reconstruction.undetermined)}; "
            "add a condition or a measured column"
        )
    if not report.failures or report.is_inconclusive:
        report.remarks.append(CONSISTENCY_REMARK)
