"""The held-out misfits of a right model pass as noise, and those of a wrong model do not."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from reconstruction_cases import SQUARE, build_measured_problem

from pinn_priors.fitting.neighbor_correlation import measure_neighbor_correlation
from pinn_priors.verification.reconstruction.data_checks import (
    CONSISTENCY_REMARK,
    SIGNIFICANCE,
    check_against_data,
)
from pinn_priors.verification.report import Verification

NOISE = 0.01
ROW_COUNT = 200


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    definition = {"domain": SQUARE, "fields": ["u"], "equations": ["laplacian(u) = 0"], "conditions": []}
    directory = tmp_path_factory.mktemp("data")
    return build_measured_problem(directory, definition, {"u": "x*y"}, ROW_COUNT, sigma={"u": NOISE})


def check_misfits(problem, misfits, noise=NOISE, undetermined=()):
    reconstruction = SimpleNamespace(
        standard_errors={},
        held_out_misfits={"u": misfits},
        held_out_standard_deviations={"u": np.full(ROW_COUNT, noise)},
        undetermined=undetermined,
        evaluate_standard_deviations=lambda points, names: dict.fromkeys(names, points["x"] / 10),
    )
    table = pd.DataFrame({"x": [0.0, 1.0], "y": [0.0, 1.0], "u": [0.0, 1.0]})
    report = Verification(table, table)
    check_against_data(
        report, SimpleNamespace(source=problem, unknowns={}, reconstruction=reconstruction), 1e-3
    )
    return report


def draw_noise():
    return np.random.default_rng(0).normal(0, NOISE, ROW_COUNT)


def test_white_noise_passes_with_a_remark_and_standard_deviations(problem):
    report = check_misfits(problem, draw_noise())
    assert not report.failures
    assert report.remarks == [CONSISTENCY_REMARK]
    assert report.solution["u_std"].tolist() == [0.0, 0.1]


def test_smooth_misfit_as_large_as_the_noise_fails(problem):
    misfits = draw_noise() + 1.4 * NOISE * np.sin(6 * problem.data[0].columns["x"])
    (failure,) = check_misfits(problem, misfits, noise=misfits.std()).failures
    assert "between neighboring rows" in failure


def test_smooth_misfit_below_the_tolerance_passes(problem):
    assert not check_misfits(problem, 1e-5 * problem.data[0].columns["x"], noise=1e-7).failures


def test_noise_above_the_stated_sigma_fails(problem):
    (failure,) = check_misfits(problem, 2 * draw_noise()).failures
    assert "as large as the stated sigma explains" in failure


def test_undetermined_field_fails_conclusively(problem):
    report = check_misfits(problem, draw_noise(), undetermined=("u",))
    assert "do not determine u" in report.failures[0]
    assert not report.is_inconclusive


def test_heavy_tailed_noise_is_rejected_at_about_the_stated_rate():
    generator = np.random.default_rng(0)
    positions = generator.uniform(size=(50, 2))
    probabilities = np.array(
        [measure_neighbor_correlation(positions, generator.standard_t(3, 50)).probability for _ in range(500)]
    )
    assert np.mean(probabilities < 0.05) == pytest.approx(0.05, abs=0.03)
    assert np.mean(probabilities < SIGNIFICANCE) < 0.01
