"""The loss and the networks of problems with interfaces and point sources."""

import pickle

import interface_problems as closed_forms
import numpy as np
import pytest
import torch
from cases import Formula, build_run_settings
from scipy import special

from pinn_priors import train
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.training.loss.exponential_integral import compute_exponential_integral
from pinn_priors.training.loss.objective import Objective

MAX_PASS_COUNT = 4


def sample_off_centre(problem):
    """Return evenly spread points of `problem`, without the first, which may be a source at its centre."""
    return {name: values[1:] for name, values in sample_region_points(problem, 500).items()}


def train_to_tolerance(case, tolerance):
    """Return the first networks whose error, over the variation of `case`, is below `tolerance`."""
    problem = case.build_problem()
    points = sample_off_centre(problem)
    expected = case.compute_field(**points)
    passes = generate_passes(problem, tolerance, TrainingRequest({}, 0, torch.device("cpu")))
    for _, networks in zip(range(MAX_PASS_COUNT), passes, strict=False):
        error = np.std(networks.at(points)[problem.names[0]] - expected, mean=0) / np.std(expected)
        if error < tolerance:
            break
    assert error < tolerance
    stored = pickle.loads(pickle.dumps(networks))
    inputs = torch.from_numpy(np.column_stack([points[name] for name in stored.coordinates]))
    assert np.array_equal(stored.module()(inputs)[:, 0].detach(), networks.at(points)[problem.names[0]])
    return networks


def test_a_wall_of_three_layers_is_solved_and_stored():
    assert len(train_to_tolerance(closed_forms.WALL, 1e-7).windows[0].inputs) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        closed_forms.build_inclusion(1e4),
        closed_forms.build_inclusion(1e-4),
        closed_forms.build_inclusion(100, radius=0.02),
        closed_forms.STEPPED_BEAM,
        closed_forms.HEATER,
        closed_forms.LEAKY_WELL,
        closed_forms.CHARGE_IN_SPHERE,
        closed_forms.CLAMPED_PLATE,
        closed_forms.PLANE_SOURCE,
    ],
)
def test_the_networks_match_the_closed_form(case):
    train_to_tolerance(case, 1e-4)


ROD = {
    "constants": {"k": 1, "a": 0.5},
    "domain": {"x": [0, 1]},
    "fields": "u",
    "equations": "diff((1 + (k - 1)*step(x - a))*u_x, x) = -2*delta(x - a)",
    "conditions": ["u = 0 at x = 0", "u = 0 at x = 1"],
}


def test_a_recipe_has_a_zero_loss_only_with_the_kink_that_the_flux_requires():
    settings = build_run_settings(ROD, family={"k": [2, 9]}, sampling="uniform", scaled=False)
    losses = []
    for factor in (1, 1.1):
        objective = Objective(settings)
        for name, head in objective.fields.heads.items():
            end = round(sum(head.ranges["x"]) / 2)
            tent = Formula(
                lambda x, k, end=end, factor=factor: factor * 2 * (1 - 2 * end) * (x - end) / (1 + k)
            )
            objective.fields.networks[name] = tent
        losses.append(float(objective(objective.draw_batch(0)).sum()))
    assert losses == pytest.approx([0, 0.2**2])


def test_a_jump_that_a_parameter_moves_is_no_edge_of_a_subdomain():
    problem = ROD | {"equations": "u_xx = step(x - a) + delta(x - 0.1)"}
    objective = Objective(build_run_settings(problem, family={"a": [0.2, 0.8]}, sampling="uniform"))
    partition = objective.fields.ansatz.partition
    assert [interface.separator.region.at for interface in partition.interfaces] == [{"x": 0.1}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "kind", "recipe", "tolerance"),
    [
        (closed_forms.build_inclusion(1e3), "mlp", {"optimizer": "lm", "steps": 40, "scaled": True}, 1e-2),
        (
            closed_forms.WALL,
            "mlp",
            {"optimizer": "adam", "steps": 800, "learning_rate": 1e-2, "decay": "cosine", "scaled": True},
            1e-2,
        ),
        (closed_forms.LEAKY_WELL, "gated_mlp", {"optimizer": "lbfgs", "steps": 200, "scaled": True}, 1e-2),
    ],
)
def test_recipes_with_other_networks_and_optimizers_solve_the_problem(case, kind, recipe, tolerance):
    problem = case.build_problem()
    recipe = recipe | {"points": 400} | ({"boundary_points": 100} if len(problem.space) > 1 else {})
    run = train(problem, state={"kind": kind, "width": 12, "depth": 2}, recipe=recipe)
    points = sample_off_centre(problem)
    expected = case.compute_field(**points)
    assert np.std(run(**points)[problem.names[0]] - expected, mean=0) < tolerance * np.std(expected)


def test_the_exponential_integral_and_its_slope_match_scipy():
    x = torch.logspace(-20, 3, 50, dtype=torch.float64, requires_grad=True)
    values = compute_exponential_integral(x)
    (slopes,) = torch.autograd.grad(values.sum(), x)
    x = x.detach().numpy()
    assert values.detach().numpy() == pytest.approx(special.exp1(x), rel=1e-13, abs=1e-13)
    assert slopes.numpy() == pytest.approx(-np.exp(-x) / x, rel=1e-12, abs=1e-13)
