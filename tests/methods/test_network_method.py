"""`solve` with fully trained networks."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from autograd_losses import compute_derivative
from cases import FIELDS, ROOT, build_run_settings, load_example, read_example

from pinn_priors import InputError, Result, build_problem, load_problem, solve
from pinn_priors.methods.network.marching_trainer import MarchingWindow
from pinn_priors.methods.network.refinement_plan import plan_refinement
from pinn_priors.methods.network.window_refinement import refine_windows
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.metrics.stored_solution import load_model
from pinn_priors.networks import multiscale_mlp
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.progress import NEVER
from pinn_priors.study.execution.task import Task
from pinn_priors.study.steps import solve as solve_step
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.settings import AUTO, Settings, Solver
from pinn_priors.verification.network_verifier import NetworkVerifier

slow = pytest.mark.slow
UNBOUNDED = [
    file.stem for file in sorted(ROOT.glob("examples/*.yaml")) if "bounds" not in read_example(file.stem)
]


@pytest.fixture(scope="module")
def helmholtz():
    return solve(build_problem(**read_example("fields/helmholtz", exact=None)))


@pytest.fixture(scope="module")
def logistic():
    return solve(load_example("logistic"), method="network")


def test_a_general_problem_is_solved_by_a_network_and_is_right(helmholtz):
    assert (helmholtz.status, helmholtz.method) == ("verified", "network")
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1000))
    exact = np.sin(np.pi * x) * np.sin(4 * np.pi * y)
    assert np.linalg.norm(helmholtz(x=x, y=y)["u"] - exact) < 1.2e-4 * np.linalg.norm(exact)
    assert list(helmholtz.table) == ["x", "y", "u"]
    assert np.isnan(helmholtz(x=2, y=0)["u"])


def test_every_weight_is_trained(helmholtz):
    (trained,) = helmholtz.solution.windows
    assert (trained.get_flat_weights() != FieldModel(trained.settings).get_flat_weights()).all()


def test_the_module_meets_the_equation_under_plain_autograd(helmholtz):
    points = torch.rand(
        50, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    u = helmholtz.module()(points)[:, 0]
    laplacian = sum(compute_derivative(compute_derivative(u, points)[:, k], points)[:, k] for k in (0, 1))
    torch.testing.assert_close(laplacian, -17 * np.pi**2 * u, rtol=0, atol=0.2)


def test_windows_lead_past_a_false_solution(logistic):
    t = np.linspace(0, 100, 501)
    assert logistic.verified
    assert len(logistic.solution.windows) > 1
    np.testing.assert_allclose(logistic(t)["x"], 1 / (1 + 99 * np.exp(-t)), atol=3e-5)
    np.testing.assert_allclose(
        logistic.module()(torch.tensor(t[::-1].copy())[:, None]).detach()[:, 0], logistic(t[::-1])["x"]
    )


@pytest.mark.parametrize(
    ("name", "coordinates"), [("helmholtz", {"x": 0.3, "y": [0.1, 0.2]}), ("logistic", {"t": [1, 99]})]
)
def test_a_result_is_saved_loaded_and_pickled_whole(name, coordinates, request, tmp_path):
    result = request.getfixturevalue(name)
    result.save(tmp_path)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["method"], stored["unknowns"]) == ("network", {})
    for restored in (Result.load(tmp_path), pickle.loads(pickle.dumps(result))):
        np.testing.assert_equal(restored(**coordinates), result(**coordinates))
        pd.testing.assert_frame_equal(restored.table, result.table)


def test_a_slightly_wrong_network_is_caught(helmholtz):
    perturbed = pickle.loads(pickle.dumps(helmholtz.solution))
    with torch.no_grad():
        perturbed.windows[0].networks["state"].base.rest[-1].bias += 3e-4
    assert NetworkVerifier(load_example("fields/helmholtz"), 1e-4, True, NEVER)(perturbed).failures


def test_without_a_reference_there_is_a_residual_and_no_score():
    floating = {"domain": {"x": [0, 1]}, "fields": "u", "equations": "u_xx = cos(pi*x)"}
    result = solve(
        build_problem(**floating, conditions=["u_x = 0 at x = 0", "u_x = 0 at x = 1"]), tolerance=1e-2
    )
    assert not result.verified
    assert "no reference" in result.reason
    assert list(result.figures) == ["residual"]
    assert result.reference["u"].isna().all()


def test_a_named_network_is_the_one_trained():
    result = solve(
        load_example("fields/stationary_density"), state={"kind": "gated_mlp", "width": 8, "depth": 2}
    )
    assert result.verified, result.reason
    assert type(result.module().networks["state"]).__name__ == "GatedMlp"


def test_a_control_is_the_optimum_and_not_a_penalized_one():
    push = {"dynamics": {"x": "v", "v": "u"}, "controls": "u", "time": [0, 1]}
    result = solve(build_problem(**push, initial={"x": 0, "v": 0}, target={"x": 1, "v": 0}), method="network")
    assert result.verified, result.reason
    assert result.figures["cost"] == pytest.approx(12, rel=1e-6)


def test_the_time_limit_ends_training_and_says_so():
    result = solve(load_example("fields/wave"), time_limit=1e-9)
    assert not result.verified
    assert "time limit" in result.reason


def test_elements_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="--method network"):
        solve(load_example("fields/wave"), method="elements")
    with pytest.raises(InputError, match="no network"):
        solve(load_example("logistic")).module()


def test_a_window_that_cannot_grow_is_divided():
    spring = build_problem(dynamics={"x": "v", "v": "-x"}, time=[0, 4], initial={"x": 1, "v": 0})
    tiny = build_run_settings("logistic", {"kind": "mlp", "width": 3, "depth": 1}).networks
    window = MarchingWindow(estimate_scales(spring), TrainingRequest(tiny, 0, torch.device("cpu")))
    window.train_to_misfit(1e-9)
    halves = refine_windows(spring, [window], plan_refinement([window], [1e-9], None, NEVER))
    assert [half.span for half in halves] == [(0, 2), (2, 4)]
    errors = [
        abs(trained.build_fields().at({"t": np.array(4.0)})["x"] - np.cos(4))
        for trained in (window, halves[1])
    ]
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("centres", [[], [[0.2]]])
def test_widening_keeps_the_function(centres):
    options = {"depth": 3, "paces": [3.0], "sharpness": [50.0], "centres": centres}
    narrow, wide = (multiscale_mlp.build({"x": (-1, 1)}, 2, width=width, **options) for width in (5, 8))
    for weight in narrow.parameters():
        torch.nn.init.constant_(weight, 0.3)
    multiscale_mlp.copy_into_wider_network(narrow, wide)
    x = torch.linspace(-1, 1, 9)[:, None]
    torch.testing.assert_close(wide(x), narrow(x))


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("fields/stationary_density", lambda x: np.exp(1.2 * x**2 - x**4)),
        ("logistic", lambda t: 1 / (1 + 99 * np.exp(-t))),
    ],
)
def test_a_study_stops_without_a_reference_and_is_within_its_tolerance(name, exact, tmp_path):
    settings = Settings(load_example(name), {"state": AUTO}, Solver("network", 1e-4))
    solve_step.run([Task(settings.to_dict(), tmp_path, {}, "cpu", lambda *_: None)])
    model = load_model(settings, tmp_path)
    (axis,) = settings.problem.coordinates
    x = np.linspace(axis.low, axis.high, 99)
    assert model.status == "finished"
    np.testing.assert_allclose(*model.at({axis.name: x}).values(), exact(x), atol=1e-4)


@slow
@pytest.mark.parametrize("name", [*FIELDS, *UNBOUNDED])
def test_every_example_is_verified(name):
    result = solve(
        build_problem(**read_example(name) | ({"exact": None} if name in FIELDS else {})), method="network"
    )
    assert result.verified, result.reason


@slow
@pytest.mark.parametrize(
    "file",
    sorted((Path(__file__).parents[1] / "problems/untuned").glob("*.yaml")),
    ids=lambda file: file.stem,
)
def test_problems_of_other_shapes_are_verified(file):
    result = solve(load_problem(file))
    assert result.verified, result.reason
