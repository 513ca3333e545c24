"""The free waves of a linear evolution equation."""

import math
import pickle

import numpy as np
import pytest
import torch

from pinn_priors import build_problem
from pinn_priors.methods.network import error_growth
from pinn_priors.methods.network.dispersion import (
    NOMINAL_WAVE_COUNT,
    build_free_wave_options,
    estimate_max_duration,
)
from pinn_priors.methods.network.feature_window import FeatureWindow
from pinn_priors.methods.network.marching_trainer import MarchingWindow
from pinn_priors.methods.network.refinement_passes import build_solution
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.analysis.scaling import estimate_scales


def estimate_rod_scales(equations, duration=2, fields="u"):
    conditions = ["u = x*(3 - x) at t = 0", "u = 0 at x = 0", "u = 0 at x = 3"]
    conditions += ["u_t = 0 at t = 0"] if "u_tt" in equations else []
    conditions += ["u_xx = 0 at x = 0", "u_xx = 0 at x = 3"] if "u_xxxx" in equations else []
    conditions += ["v = 0 at t = 0"] if "v" in fields else []
    problem = build_problem(
        domain={"t": [0, duration], "x": [0, 3]},
        fields=list(fields),
        equations=equations.split("; "),
        conditions=conditions,
    )
    return estimate_scales(problem)


@pytest.mark.parametrize(
    ("equations", "fields", "compute_frequency"),
    [
        ("u_tt = 25*u_xx + sin(t)", "u", lambda k: 5 * k),
        ("u_tt = -4*u_xxxx", "u", lambda k: 2 * k**2),
        ("u_t = v_x; v_t = 9*u_x", "uv", lambda k: 3 * k),
    ],
)
def test_the_waves_lie_on_the_dispersion_curve(equations, fields, compute_frequency):
    options = build_free_wave_options(estimate_rod_scales(equations, fields=fields), 0)
    frequencies, wavenumbers = (np.array(options["wave_vectors"]) / [1, 1.5]).T
    np.testing.assert_allclose(abs(frequencies), compute_frequency(wavenumbers), rtol=1e-3)
    assert frequencies.min() < 0 < frequencies.max()


@pytest.mark.parametrize("equation", ["u_t = u_xx", "u_tt = (1 + x)*u_xx", "u_tt = u_xx - sin(u)"])
def test_diffusion_and_variable_coefficients_have_no_free_waves(equation):
    scales = estimate_rod_scales(equation)
    assert build_free_wave_options(scales, 1) == {}
    assert estimate_max_duration(scales) == math.inf


def test_the_longest_window_has_the_nominal_number_of_waves():
    duration = estimate_max_duration(estimate_rod_scales("u_tt = -4*u_xxxx"))
    options = build_free_wave_options(estimate_rod_scales("u_tt = -4*u_xxxx", duration), 0)
    assert options["wave_count"] == pytest.approx(NOMINAL_WAVE_COUNT, abs=3)


def test_waves_survive_widening_saving_and_restoring():
    scales = estimate_rod_scales("u_tt = u_xx")
    request = TrainingRequest({}, 0, torch.device("cpu"))
    window = FeatureWindow(scales, request)
    weights = window.record.optimizer_state.weights
    weights += 0.1 * np.random.default_rng(0).normal(size=len(weights))
    points = {"t": np.linspace(0, 2, 7), "x": np.linspace(0, 3, 7)}
    expected = window.build_fields().at(points)["u"]
    assert window._widen_networks(1)
    (stored,) = pickle.loads(pickle.dumps(build_solution(scales.problem, [window]))).windows
    restored = FeatureWindow(scales, request)
    restored.restore_networks(stored)
    np.testing.assert_allclose(restored.build_uncorrected_fields().at(points)["u"], expected, atol=1e-12)


@pytest.mark.parametrize(("equation", "expected"), [("u_tt = u_xx", False), ("u_tt = u_xx + u^3", True)])
def test_the_growth_of_errors_is_not_measured_along_free_waves(equation, expected, monkeypatch):
    monkeypatch.setattr(error_growth, "measure_error_gain", lambda window: 100.0)
    window = MarchingWindow(estimate_rod_scales(equation), TrainingRequest({}, 0, torch.device("cpu")))
    assert error_growth.is_growth_suspected([window, window]) == expected
