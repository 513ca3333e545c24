"""The linear Gaussian model of an inversion, against dense textbook formulas."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from pinn_priors.fitting.observations import Observations
from pinn_priors.methods.network.inversion.evidence import HierarchicalModel
from pinn_priors.methods.network.inversion.linear_gaussian import GaussianPosterior, LinearRows
from pinn_priors.methods.network.inversion.noise import NoiseModel
from pinn_priors.methods.network.inversion.prior import MaternPrior
from pinn_priors.problems.model import (
    MEASURED,
    ROW_WEIGHT,
    Coordinate,
    Cost,
    Field,
    Problem,
    Rows,
    UnknownField,
)
from pinn_priors.progress import NEVER

AXIS = Coordinate("x", 0, 4)
PRIOR = MaternPrior("f", [AXIS], [24])
NO_CONSTRAINTS = LinearRows(np.zeros((1, 24)), np.zeros(1))


def build_regression(x, values, sigma=None):
    """Return the hierarchical model in which a series of `PRIOR` has the noisy `values` at `x`."""
    columns = {"x": x, MEASURED.name: values, ROW_WEIGHT: np.full(len(x), 1 / (sigma or 1))}
    rows = Rows(columns=columns, field="f", noise="stated" if sigma else "estimated")
    problem = Problem(
        (AXIS,), (Field("f", ("x",), is_unknown=True),), (), (Cost(rows, sympy.S.Zero),), {}, {}, {}
    )
    problem = replace(problem, unknown_fields=(UnknownField("f", ("x",), sympy.S.Zero),))
    noise = NoiseModel.from_observations(Observations.from_problem(problem))
    return HierarchicalModel(
        LinearRows(PRIOR.evaluate_modes({"x": x}), values), NO_CONSTRAINTS, [PRIOR], noise
    )


@pytest.fixture
def arguments():
    """The arguments of a small `GaussianPosterior` whose constraints have zero targets."""
    random = np.random.default_rng(0)
    data = LinearRows(random.normal(size=(9, 6)), random.normal(size=9))
    constraints = LinearRows(30 * random.normal(size=(2, 6)), np.zeros(2))
    return data, constraints, random.uniform(0.1, 2, 6), random.uniform(0.1, 1, 9)


def test_the_posterior_and_its_deviance_match_gaussian_conditioning(arguments):
    data, constraints, prior_variances, noise_variances = arguments
    prior = np.linalg.inv(np.diag(1 / prior_variances) + constraints.matrix.T @ constraints.matrix)
    marginal = data.matrix @ prior @ data.matrix.T + np.diag(noise_variances)
    gain = prior @ data.matrix.T @ np.linalg.inv(marginal)
    posterior = GaussianPosterior(*arguments)
    np.testing.assert_allclose(posterior.mean, gain @ data.targets, atol=1e-10)
    np.testing.assert_allclose(posterior.compute_covariance(), prior - gain @ data.matrix @ prior, atol=1e-10)
    expected = -2 * multivariate_normal(cov=marginal).logpdf(data.targets) - 9 * np.log(2 * np.pi)
    assert posterior.deviance == pytest.approx(expected)


def test_leverages_give_the_misfit_of_a_fit_without_the_row(arguments):
    data, constraints, prior_variances, noise_variances = arguments
    posterior = GaussianPosterior(*arguments)
    others = LinearRows(data.matrix[1:], data.targets[1:])
    refit = GaussianPosterior(others, constraints, prior_variances, noise_variances[1:])
    assert posterior.held_out_misfits[0] == pytest.approx(data.compute_misfits(refit.mean)[0])
    expected_variance = noise_variances[0] + data.matrix[0] @ refit.compute_covariance() @ data.matrix[0]
    assert posterior.held_out_deviations[0] ** 2 == pytest.approx(expected_variance)


@pytest.mark.parametrize("row_count", [10, 200])
def test_the_compressed_deviance_and_its_gradient_match_those_of_all_rows(row_count):
    x = np.linspace(0, 4, row_count)
    model = build_regression(x, np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.05, row_count))
    model = replace(model, noise=replace(model.noise, profile=np.ones(row_count)))
    scores = np.array([0.3, -0.2, 0.1, 0.4])

    def compute_deviance(scores):
        return model.compute_posterior(scores).deviance + scores @ scores

    deviance, gradient = model.evaluate_deviance(scores)
    assert deviance == pytest.approx(compute_deviance(scores))
    np.testing.assert_allclose(gradient, approx_fprime(scores, compute_deviance, 1e-6), rtol=1e-3, atol=1e-2)


def test_the_evidence_finds_the_noise_and_the_band_widens_beyond_the_data():
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 400)
    model = build_regression(x, np.sin(2 * x) + random.normal(0, 0.05, 400))
    scores = model.find_most_probable_scores(model.median_scores, NEVER)
    posterior = model.compute_posterior(scores)
    assert np.sqrt(posterior.noise_variances.mean()) == pytest.approx(0.05, rel=0.1)
    modes = PRIOR.evaluate_modes({"x": np.array([1.0, 3.5])})
    deviations = np.sqrt(np.diag(modes @ model.average_covariance(scores, random, NEVER) @ modes.T))
    assert deviations[0] < 0.01 < 0.3 < deviations[1]
    assert (abs(modes @ posterior.mean - np.sin([2, 7])) < 3 * deviations).all()


@pytest.mark.parametrize(
    ("fraction", "sigma", "expected_ratio"), [(0.05, None, 9), (0, None, 1), (0.05, 0.1, 1)]
)
def test_the_noise_follows_the_signal_only_if_it_does_and_is_not_stated(fraction, sigma, expected_ratio):
    signals = np.linspace(1, 9, 2000)
    misfits = (fraction * signals if fraction else 0.1) * np.random.default_rng(0).normal(size=2000)
    noise = build_regression(signals / 3, signals - misfits, sigma).noise.fit_profile(misfits, np.zeros(2000))
    assert np.sqrt(noise.profile[-1] / noise.profile[0]) == pytest.approx(expected_ratio, rel=0.2)


def test_damping_moves_the_mean_from_the_posterior_to_the_start():
    x = np.linspace(0, 4, 30)
    model = build_regression(x, np.sin(2 * x), sigma=0.1)
    scores = model.median_scores
    start = np.random.default_rng(0).normal(0, 0.01, 24)
    undamped = model.compute_damped_mean(scores, start, 1e-12)
    np.testing.assert_allclose(undamped, model.compute_posterior(scores).mean, atol=1e-6)
    np.testing.assert_allclose(model.compute_damped_mean(scores, start, 1e12), start, atol=1e-6)


def test_the_amplitude_is_the_rms_of_the_series_about_its_level():
    prior = MaternPrior("f", [AXIS, Coordinate("y", 0, 1, periodic=True)], [8, 7])
    variances = prior.compute_variances(np.log([0.7, 2.5, 0.5, 0.8]))
    x, y = np.meshgrid(np.linspace(-2, 6, 33)[1::2], np.linspace(0, 1, 33)[1::2])
    mean_squares = (prior.evaluate_modes({"x": x.ravel(), "y": y.ravel()}) ** 2).mean(0)
    assert mean_squares[1:] @ variances[1:] == pytest.approx(0.7**2)
