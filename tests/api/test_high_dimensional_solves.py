"""Problems with more than four coordinates, from their statement to their stored results."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from cases import ROOT, TINY, build_run_settings
from doc_blocks import list_commands, read_code_blocks
from many_coordinates import build_ball, build_cube, format_sum, list_coordinates
from scipy.integrate import dblquad
from scipy.interpolate import CubicSpline
from typer.testing import CliRunner

import pinn_priors as pp
from pinn_priors.cli import app
from pinn_priors.training.loss.objective import Objective

QUADRATIC = {
    "equations": ["laplacian(u) = 10"],
    "conditions": [f"u = {format_sum('#^2', 5)} at boundary"],
    "exact": format_sum("#^2", 5),
}


def compute_exit_time(radius):
    """Return the mean exit time of the manual's example from `radius`, by quadrature along the radius."""
    return dblquad(lambda s, r: 4 * np.exp(2 * (r**2 - s**2)) * (s / r) ** 9, radius, 1, 0, lambda r: r)[0]


def test_a_run_is_scored_on_scattered_points_against_its_formula():
    recipe = {"optimizer": "lm", "steps": 5, "points": 200, "boundary_points": 200, "features": True}
    run = pp.train(pp.build_problem(**build_cube(5), **QUADRATIC), state=TINY, recipe=recipe)
    points = np.random.default_rng(0).uniform(-1, 1, (5, 20_000))
    expected = (points**2).sum(0)
    errors = run(**dict(zip(list_coordinates(5), points, strict=True)))["u"] - expected
    relative_l2 = np.linalg.norm(errors) / np.linalg.norm(expected)
    assert run.figures["relative_l2"] == pytest.approx(relative_l2, rel=0.15)


def test_collocation_points_reach_the_centre_of_a_ball():
    problem = build_ball(12) | {"equations": ["laplacian(u) = 1"], "conditions": ["u = 0 at boundary"]}
    sampler = Objective(build_run_settings(problem, TINY, sampling="residual", points=200)).sampler
    samples = sampler.draw_samples(np.random.default_rng(0), None)
    interior_radii, boundary_radii = (np.linalg.norm(sample.points, axis=1) for sample in samples.values())
    assert interior_radii.min() < 0.1
    assert 0.9 < np.median(interior_radii) < 1
    assert boundary_radii == pytest.approx(1)


@pytest.mark.slow
def test_the_manual_example_has_the_error_that_it_estimates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (problem,) = read_code_blocks("docs/dimensions.md", "yaml")
    Path("exit_time.yaml").write_text(problem)
    (arguments,) = list_commands("docs/dimensions.md")
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    result = pp.Result.load("exit_time")
    assert result.status == "estimated"
    assert Path("exit_time/solution.png").exists()
    assert result.quantities["from_centre"] == pytest.approx(compute_exit_time(0), rel=1e-4)
    assert f"`from_centre` is {compute_exit_time(0):.4f}" in (ROOT / "docs/dimensions.md").read_text()

    points = result.table[list_coordinates(10)].to_numpy()[:4096]
    values = result.table["T"].to_numpy()[:4096]
    radii = np.linspace(0.1, 1, 200)
    expected = CubicSpline(radii, list(map(compute_exit_time, radii)))(np.linalg.norm(points, axis=1))
    relative_l2 = np.linalg.norm(values - expected) / np.linalg.norm(expected)
    assert 0.5 < result.estimated_error / relative_l2 < 2

    result.export("model.onnx")
    (exported,) = onnxruntime.InferenceSession("model.onnx").run(["values"], {"points": points})
    assert exported[:, 0] == pytest.approx(values, abs=1e-10)


@pytest.mark.slow
def test_poisson_in_ten_coordinates_is_estimated_and_matches_its_answer():
    result = pp.solve(ROOT / "examples/parametric/poisson_10d.yaml")
    assert result.status == "estimated"
    expected = np.sin(np.pi / 2 * result.table[list_coordinates(10)]).sum(axis=1)
    relative_l2 = np.linalg.norm(result.table["u"] - expected) / np.linalg.norm(expected - expected.min())
    assert relative_l2 < 1e-4
    assert 0.5 < result.estimated_error / relative_l2 < 2


@pytest.mark.slow
def test_an_evolution_with_a_flux_is_verified_and_resumed_to_a_tighter_tolerance(tmp_path):
    problem = pp.build_problem(
        **build_ball(5, t=[0, 1]),
        definitions={"r2": format_sum("#^2", 5), "g": "exp(r2/2 + t)"},
        equations=["u_t = laplacian(u)/5 - r2*g/5"],
        conditions=["diff(u, normal) = g at boundary", "u = g at t = 0"],
        exact="g",
    )
    first = pp.solve(problem)
    assert first.verified
    first.save(tmp_path / "heat")
    second = pp.solve(problem, tolerance=1e-6, resume=tmp_path / "heat")
    assert second.verified
    assert second.figures["relative_l2"] < 1e-6
