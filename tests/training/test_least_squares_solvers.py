"""The least-squares solvers, which factorize the Jacobian or its Gram matrix."""

import numpy as np
import pytest
import torch

from pinn_priors import build_problem
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers import least_squares, linearization
from pinn_priors.training.optimizers.least_squares import GramFactorization
from pinn_priors.training.optimizers.linearization import evaluate_chunks
from pinn_priors.training.optimizers.orthogonal_factorization import OrthogonalFactorization
from pinn_priors.training.settings import Network, Recipe, Settings


@pytest.mark.parametrize("solver_type", [GramFactorization, OrthogonalFactorization])
@pytest.mark.parametrize(("chunk_entries", "stored_entries"), [(10**7, 10**7), (500, 10**7), (500, 0)])
def test_the_solution_is_that_of_a_dense_least_squares_solver(
    solver_type, chunk_entries, stored_entries, monkeypatch
):
    monkeypatch.setattr(least_squares, "MAX_STORED_ENTRIES", stored_entries)
    monkeypatch.setattr(linearization, "CHUNK_ENTRIES", chunk_entries)
    problem = build_problem(
        domain={"x": [0, 1]},
        fields="u",
        equations="u_xx = exp(u)",
        conditions=["u = 0 at x = 0", "u = 1 at x = 1"],
    )
    options = {"width": 3, "depth": 2, "paces": [3.0], "sharpness": [3.0], "centres": []}
    recipe = Recipe(points=60, sampling="uniform", weights={"dynamics": 1.0, "boundary": 1.0})
    objective = Objective(Settings(problem, {"state": Network("auto", options)}, recipe))
    weights = objective.get_flat_weights()
    damping = 1e-4
    factorization = solver_type(objective, objective.draw_batch(0), damping, lambda: None)
    residuals = evaluate_chunks(objective, weights, factorization.chunks).residuals
    actual = factorization.solve(residuals)

    def compute_residuals(change):
        return evaluate_chunks(objective, weights + change, factorization.chunks).residuals.numpy()

    changes = 1e-5 * torch.eye(len(weights), dtype=torch.float64)
    jacobian = (
        np.transpose([compute_residuals(change) - compute_residuals(-change) for change in changes]) / 2e-5
    )
    matrix = np.vstack([jacobian, np.diag(np.sqrt(damping) * np.linalg.norm(jacobian, axis=0))])
    expected = np.linalg.lstsq(matrix, np.r_[-residuals.numpy(), np.zeros(len(weights))])[0]
    assert (len(factorization.chunks) > 1) == (chunk_entries == 500)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)
