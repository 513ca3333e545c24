"""Standard errors and confounded unknowns, against linear regression."""

import math

import numpy as np
import pytest
from scipy.stats import linregress

from pinn_priors.fitting.observations import Observations
from pinn_priors.problems.model import MEASURED, ROW_WEIGHT, Rows
from pinn_priors.verification.standard_errors import Linearization, compute_precision

X = np.linspace(0, 1e4, 30)
Y = 2 + 1e-3 * X + np.random.default_rng(0).normal(size=30)
LINE = linregress(X, Y)
MISFITS = LINE.intercept + LINE.slope * X - Y


def compute_errors(values, jacobian, misfits):
    ones = np.ones(len(misfits))
    rows = Rows(field="y", columns={MEASURED.name: Y[: len(misfits)], ROW_WEIGHT: ones})
    observations = Observations((rows,), amplitudes=ones, base_weights=ones, groups=ones.astype(int))
    linearization = Linearization(jacobian, misfits, scales=np.abs(list(values.values())))
    return compute_precision(values, linearization, observations)


def test_a_line_has_the_errors_of_linear_regression():
    precision = compute_errors({"a": LINE.intercept, "b": LINE.slope}, np.c_[X**0, X], MISFITS)
    assert precision.errors == pytest.approx({"a": LINE.intercept_stderr, "b": LINE.stderr})
    assert not precision.warning


def test_undetermined_unknowns_are_named_and_affect_no_other_error():
    precision = compute_errors({"a": 2, "b": 1, "c": 1, "d": 1}, np.c_[X**0, X, -3 * X, 0 * X], MISFITS)
    assert precision.errors == pytest.approx({"a": LINE.intercept_stderr} | dict.fromkeys("bcd", math.inf))
    assert "cannot tell b and c apart" in precision.warning
    assert "do not determine d" in precision.warning


def test_unknowns_that_the_noise_confounds_are_named():
    precision = compute_errors({"b": 1e-3, "c": 1e-3}, np.c_[X, X + 1], MISFITS)
    assert precision.confounded == (("b", "c"),)


def test_no_error_is_claimed_without_a_residual_degree_of_freedom():
    assert math.isnan(compute_errors({"a": 1}, np.ones((1, 1)), np.zeros(1)).errors["a"])
