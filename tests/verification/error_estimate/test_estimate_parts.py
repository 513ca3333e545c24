"""The parts of the error estimate, each against an independent computation."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import ROOT, TINY, build_run_settings

import pinn_priors as pp
from pinn_priors.methods.network.energy_quadrature import AdaptiveQuadrature
from pinn_priors.problems.analysis.parametric.designs import sample_input_points
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.verification.error_estimate import least_squares_fit
from pinn_priors.verification.error_estimate.energy_gradient import build_variation, compute_half_gradient
from pinn_priors.verification.error_estimate.enrichment import EnrichmentSize
from pinn_priors.verification.error_estimate.linearized_loss import (
    build_linearized_objective,
    factorize_gram_matrix,
)
from pinn_priors.verification.error_estimate.null_space import MAX_GAIN, Eigenspace, measure_gain
from pinn_priors.verification.error_estimate.singular_corners import list_weighted_features

SIZE = EnrichmentSize(max_base_weights=100, new_weight_ratio=0.5, min_new_weights=0, min_rows=0, seed=0)
PLATE = {
    "domain": {"x": [0, 2], "y": [0, 1]},
    "fields": ["u"],
    "equations": ["diff((1 + x)*u_x, x) + u_yy = x*y"],
    "conditions": ["u = 1 at x = 0", "u_x = 2 - u at x = 2", "u_y = 0 at y = 0", "u_y = x at y = 1"],
}
CANTILEVER = {
    "domain": {"x": [0, 2]},
    "fields": ["u"],
    "equations": ["u_xxxx = x"],
    "conditions": ["u = 0 at x = 0", "u_x = 0 at x = 0", "u_xx = 1 at x = 2", "u_xxx = 3 at x = 2"],
}


def build_objective(problem, state=TINY, size=SIZE, quadrature=None, **recipe):
    settings = build_run_settings(problem, state, optimizer="lm", scaled=True, points=200, **recipe)
    fields = FieldModel(settings)
    settings = replace(settings, quadrature=quadrature)
    return fields, build_linearized_objective(fields, settings, size)


def compute_residuals(objective, weights, batch):
    objective.set_weights(weights)
    return objective.compute_residuals(batch).residuals.detach()


def test_a_large_network_is_corrected_linearly_by_few_weights():
    fields, objective = build_objective(PLATE, {"kind": "mlp", "width": 40, "depth": 2})
    start = objective.get_flat_weights()
    assert len(start) <= 2 * SIZE.max_base_weights < len(fields.get_flat_weights())
    points = sample_input_points(fields.settings.problem, 20)
    np.testing.assert_allclose(objective.fields.at(points)["u"], fields.at(points)["u"], rtol=1e-12)
    batch = objective.draw_batch(0)
    initial = compute_residuals(objective, start, batch)
    jacobian = Jacobian(objective)(batch, len(initial))
    step = torch.from_numpy(np.random.default_rng(0).normal(scale=100, size=len(start)))
    change = compute_residuals(objective, start + step, batch) - initial
    assert (change - jacobian @ step).norm() < 1e-7 * change.norm()


@pytest.mark.parametrize("problem", [PLATE, CANTILEVER], ids=["plate", "cantilever"])
def test_integration_by_parts_keeps_the_gradient_of_the_energy(problem):
    quadrature = AdaptiveQuadrature(pp.build_problem(**problem))
    quadrature.node_count = 20
    _, objective = build_objective(problem, quadrature=quadrature, form="energy", sampling="gauss")
    expected = objective.evaluate(objective.get_flat_weights(), objective.draw_batch(0)).gradient / 2
    actual = compute_half_gradient(objective.fields, build_variation(objective.fields), quadrature)
    assert (actual - expected).norm() < 1e-7 * expected.norm()


def test_a_null_space_is_found_and_removed_from_a_step():
    problem = {
        "domain": {"x": [0, 1]},
        "fields": ["u"],
        "equations": ["u_xx + pi^2*u = sin(2*pi*x)"],
        "conditions": ["u = 0 at x = 0", "u = 0 at x = 1"],
    }
    fields, objective = build_objective(problem)
    start = objective.get_flat_weights()
    batch = objective.draw_batch(0)
    jacobian = Jacobian(objective)(batch, len(compute_residuals(objective, start, batch)))
    factorization = factorize_gram_matrix(jacobian.T @ jacobian, 1e-13)
    eigenspace = Eigenspace(objective.fields, start, factorization)
    assert eigenspace.gain < 100 < MAX_GAIN < measure_gain(objective.fields, start, factorization)
    objective.set_weights(start + eigenspace.remove_from_step(torch.ones_like(start)))
    x = (np.arange(1000) + 0.5) / 1000
    change = objective.fields.at({"x": x})["u"] - fields.at({"x": x})["u"]
    assert abs(np.mean(change * np.sin(np.pi * x))) < 1e-2 * change.std()


def test_networks_without_features_get_weights_at_a_reentrant_corner_only():
    problem = pp.load_problem(ROOT / "examples/geometry/l_shape.yaml")
    fields = FieldModel(build_run_settings(dict(problem.definition), TINY))
    (feature,) = list_weighted_features(fields, problem)
    assert feature["centers"] == [pytest.approx({"x": 0, "y": 0}, abs=1e-9)]


def test_a_fit_releases_its_factorization_before_the_next_batch(monkeypatch):
    factorizations = []

    def factorize_and_track(gram, damping):
        assert all(reference() is None for reference in factorizations)
        factorization = factorize_gram_matrix(gram, damping)
        factorizations.append(weakref.ref(factorization))
        return factorization

    monkeypatch.setattr(least_squares_fit, "factorize_gram_matrix", factorize_and_track)
    _, objective = build_objective(PLATE)
    least_squares_fit.LeastSquaresFit(objective, 0, lambda: None).add_batch()
    assert len(factorizations) == 2
