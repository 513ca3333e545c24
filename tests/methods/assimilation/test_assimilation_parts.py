"""Each linear-algebra part of an assimilation agrees with an independent formula."""

import numpy as np
import pytest
from reconstruction_cases import SQUARE, build_measured_problem
from scipy.special import gamma, kv
from scipy.stats import multivariate_normal

from pinn_priors.methods.network.assimilation.anchors import sample_anchors
from pinn_priors.methods.network.assimilation.data_scales import smooth_column
from pinn_priors.methods.network.assimilation.gaussian_model import Quadratic
from pinn_priors.methods.network.assimilation.kernel import MaternKernel, compute_squared_distances
from pinn_priors.methods.network.assimilation.null_space import compute_null_space
from pinn_priors.problems.model import Coordinate

ROD = {"domain": {"x": [0, 1], "t": [0, 1]}, "fields": ["u"]}


@pytest.mark.parametrize("order", [1, 3, 7])
def test_kernel_equals_the_bessel_form_of_matern(order):
    distances = np.linspace(0.01, 1, 20)
    smoothness = order + 0.5
    radii = np.sqrt(2 * smoothness) * distances / 0.3
    expected = 2 ** (1 - smoothness) / gamma(smoothness) * radii**smoothness * kv(smoothness, radii)
    assert MaternKernel((0.3,), order).compute_correlations(distances[:, None] ** 2) == pytest.approx(
        expected
    )


def test_ends_of_a_periodic_coordinate_have_no_distance():
    ends = {"x": np.array([2.0, 6.0])}
    assert compute_squared_distances([Coordinate("x", 2, 6, periodic=True)], ends, ends).max() < 1e-30


def test_modes_span_the_null_space_and_have_unit_values():
    generator = np.random.default_rng(0)
    jacobian = generator.normal(size=(60, 17)) @ generator.normal(size=(17, 20))
    values = generator.normal(size=(40, 20))
    modes = compute_null_space(jacobian, values).modes
    assert (values @ modes).T @ (values @ modes) == pytest.approx(np.eye(3), abs=1e-6)
    assert abs(jacobian @ modes).max() < 1e-8


def test_ratio_of_integrals_is_the_marginal_likelihood():
    generator = np.random.default_rng(0)
    design = generator.normal(size=(8, 3))
    measured = generator.normal(size=8)
    mean = generator.normal(size=3)
    prior = Quadratic.from_rows(np.eye(3) / 2, -mean / 2)
    posterior = prior.add_scaled(Quadratic.from_rows(design, -measured), 1.0)
    expected = multivariate_normal(design @ mean, 4 * design @ design.T + np.eye(8)).logpdf(measured)
    deviance = posterior.compute_log_integral() - prior.compute_log_integral() + 8 * np.log(2 * np.pi)
    assert deviance == pytest.approx(-2 * expected)


def test_smoothing_finds_the_noise_and_the_wavenumbers(tmp_path):
    definition = {"domain": SQUARE, "fields": ["u"], "equations": ["laplacian(u) = 0"]}
    problem = build_measured_problem(tmp_path, definition, {"u": "sin(12*x + 3*y)"}, 150, noise=0.05)
    column = smooth_column(problem, problem.data[0])
    assert column.noise == pytest.approx(0.05, rel=0.2)
    assert column.wavenumbers == pytest.approx({"x": 12, "y": 3}, rel=0.1)


def test_prior_covers_the_interior_only_if_a_derivative_is_missing(tmp_path):
    heat = sample_anchors(build_measured_problem(tmp_path, ROD | {"equations": ["u_t = u_xx"]}, {"u": "x"}))
    x = heat.points["x"][: heat.prior_count]
    assert ((x == 0) | (x == 1) | (heat.points["t"][: heat.prior_count] == 0)).all()
    wave = sample_anchors(build_measured_problem(tmp_path, ROD | {"equations": ["u_tt = u_xx"]}, {"u": "x"}))
    assert wave.prior_count == wave.count > wave.boundary_count
