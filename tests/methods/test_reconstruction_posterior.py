"""The standard deviations of a reconstruction, and its storage."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from pinn_priors import build_problem
from pinn_priors.methods.network.convergence import have_passes_converged
from pinn_priors.methods.network.correction import build_tangent_fields
from pinn_priors.methods.network.inversion.reconstruction import (
    PriorDescription,
    Reconstruction,
    Regularization,
)
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import TrainingRequest, Window
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.training.loss.field_model import FieldModel

POINTS = {"x": np.linspace(0, 2, 5)[:, None], "y": np.linspace(0, 1, 3)}


@pytest.fixture(scope="module")
def settings():
    problem = build_problem(
        domain={"x": [0, 2], "y": [0, 1]},
        fields="u",
        equations="laplacian(u) = 50",
        conditions="u = 300 at boundary",
    )
    return Window(estimate_scales(problem), TrainingRequest({}, 0, torch.device("cpu"))).build_settings()


@pytest.fixture(scope="module")
def reconstruction(settings):
    weights = FieldModel(settings).get_flat_weights()
    return Reconstruction(
        fields=build_tangent_fields(settings, weights, torch.zeros_like(weights)),
        covariance_factor=np.random.default_rng(0).normal(size=(len(weights), 2)),
        standard_errors={},
        noise_levels={"u": 0.1},
        regularization=Regularization("evidence", (PriorDescription("k", "log", 1.0, {"x": 0.5}, 2.5),), 3.0),
        held_out_misfits={"u": np.array([0.1, -0.2])},
        held_out_standard_deviations={"u": np.array([0.15, 0.12])},
    )


def test_standard_deviations_match_finite_differences_along_the_factor(settings, reconstruction):
    weights = FieldModel(settings).get_flat_weights().numpy()
    step = 1e-5
    slopes = []
    for direction in reconstruction.covariance_factor.T:
        above = FieldModel.from_weights(settings, weights + step * direction).at(POINTS)["u"]
        below = FieldModel.from_weights(settings, weights - step * direction).at(POINTS)["u"]
        slopes.append((above - below) / (2 * step))
    actual = reconstruction.evaluate_standard_deviations(POINTS)["u"]
    np.testing.assert_allclose(actual, np.hypot(*slopes), rtol=1e-5)


def test_a_stored_reconstruction_has_the_same_content(settings, reconstruction):
    networks = Networks(settings.problem, [reconstruction.fields])
    assert pickle.loads(pickle.dumps(networks)).reconstruction is None
    loaded = pickle.loads(pickle.dumps(replace(networks, reconstruction=reconstruction))).reconstruction
    assert loaded.regularization == reconstruction.regularization
    assert loaded.noise_levels == reconstruction.noise_levels
    np.testing.assert_array_equal(loaded.held_out_misfits["u"], [0.1, -0.2])
    np.testing.assert_array_equal(loaded.held_out_standard_deviations["u"], [0.15, 0.12])
    np.testing.assert_allclose(
        loaded.evaluate_standard_deviations(POINTS)["u"],
        reconstruction.evaluate_standard_deviations(POINTS)["u"],
        rtol=1e-12,
    )


@pytest.mark.parametrize(("deviation_count", "expected"), [(0.1, True), (1, False)])
def test_passes_agree_within_a_fraction_of_the_standard_deviation(
    settings, reconstruction, deviation_count, expected
):
    weights = FieldModel(settings).get_flat_weights()
    direction = reconstruction.covariance_factor[:, :1]
    earlier = build_tangent_fields(settings, weights, deviation_count * torch.from_numpy(direction[:, 0]))
    posterior = replace(reconstruction, covariance_factor=direction)
    later = Networks(settings.problem, [reconstruction.fields], 1e-5, reconstruction=posterior)
    assert have_passes_converged(Networks(settings.problem, [earlier], 1e-4), later, 1e-3) == expected
