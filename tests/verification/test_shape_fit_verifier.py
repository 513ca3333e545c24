"""A fit of constants on a shape is verified by finite elements, and matches its closed form."""

import numpy as np
import pytest
from reconstruction_cases import DISK, FormulaNetworks, build_measured_problem

import pinn_priors as pp
from pinn_priors.classical.fits.reference import is_plain_fit
from pinn_priors.progress import NEVER
from pinn_priors.verification.shape_fit_verifier import ShapeFitVerifier

HEATED_DISK = DISK | {
    "fields": ["u"],
    "unknowns": {"q": 1},
    "equations": ["laplacian(u) + 4*q = 0"],
    "conditions": ["u = 0 at boundary"],
}
PROFILE = "(1 - x**2 - y**2)"


@pytest.fixture
def problem(tmp_path):
    return build_measured_problem(tmp_path, HEATED_DISK, {"u": f"3*{PROFILE}"}, noise=0.03)


def fit_closed_form(problem):
    """Return the least-squares source of the heated disk `problem`, and its standard error."""
    (rows,) = problem.data
    profile = 1 - rows.columns["x"] ** 2 - rows.columns["y"] ** 2
    (source,), (cost,), _, _ = np.linalg.lstsq(profile[:, None], rows.measured_values)
    return source, np.sqrt(cost / (len(profile) - 1) / (profile @ profile))


def test_fit_on_a_shape_is_plain_unless_it_has_a_target(problem, tmp_path):
    assert is_plain_fit(problem)
    targeted = HEATED_DISK | {"conditions": ["u = 0 at boundary", "u = 3 at x = 0 and y = 0"]}
    assert not is_plain_fit(build_measured_problem(tmp_path, targeted, {"u": PROFILE}))


@pytest.mark.slow
def test_solution_for_another_constant_than_the_best_fails(problem):
    source = 1.01 * fit_closed_form(problem)[0]
    networks = FormulaNetworks(problem, {"u": f"{source}*{PROFILE}"}, {"q": source})
    report = ShapeFitVerifier(problem, 1e-3, NEVER)(networks)
    assert report.figures["state_error"] < 1e-4
    assert report.figures["unknowns_error"] == pytest.approx(0.01, rel=0.01)
    assert any("the distance of q" in failure for failure in report.failures)


@pytest.mark.slow
def test_fit_on_a_disk_matches_its_closed_form(problem):
    source, standard_error = fit_closed_form(problem)
    result = pp.solve(problem)
    assert result.status == "verified", result.reason
    assert result.unknowns["q"] == pytest.approx(source, rel=1e-3)
    assert result.standard_errors["q"] == pytest.approx(standard_error, rel=0.01)
