import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from energy_cases import CASES, COOLED_ROD, GUIDED_BEAM, UNIT_SQUARE, build_keys
from studies import run_pipeline

import pinn_priors as pp
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.schema import build_problem
from pinn_priors.study.cache.published_files import TABLE_OF_RUNS
from pinn_priors.study.config.recipes import read_recipe, resolve_recipe
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.linearization import linearize_loss
from pinn_priors.training.sampling.cell_quadrature import Cells
from pinn_priors.training.settings import Network, Settings

SMALL_MLP = {"kind": "mlp", "width": 8, "depth": 2}

GUIDED_PLATE = build_keys(
    UNIT_SQUARE,
    ["w"],
    ["w_xxxx + 2*w_xxyy + w_yyyy + w = 1"],
    [
        *(f"w_x = {end}*y^2 at x = {end}" for end in (0, 1)),
        *(f"w_xxx = 0 at x = {end}" for end in (0, 1)),
        "w = 2 at y = 0",
        "w_y = 0 at y = 0",
        "w = 3 + x^2/2 at y = 1",
        "w_yy = 0 at y = 1",
    ],
)


def build_objective(keys, **recipe_keys):
    """Return the energy form's loss of the problem with `keys`, for a small network."""
    problem = build_problem(**keys)
    recipe = resolve_recipe(read_recipe({"form": "energy", **recipe_keys}), problem)
    options = {"width": 8, "depth": 2, "scaling": "raw", "initialization": "torch", "activation": "tanh"}
    return Objective(Settings(problem, {"state": Network("mlp", options)}, recipe))


def evaluate_expression(fields, expression, points):
    """Return `expression`, in the fields of the problem of the networks `fields`, at `points`."""
    problem = fields.settings.problem
    inputs = {p.symbol.name: fields.build_derivative(p)(points) for p in problem.find_partials(expression)}
    return problem.evaluate([expression], points | inputs)[:, 0]


@pytest.mark.parametrize("keys", [GUIDED_BEAM, GUIDED_PLATE], ids=["beam", "plate"])
def test_untrained_networks_satisfy_the_essential_conditions(keys):
    fields = build_objective(keys).fields
    problem = fields.settings.problem
    assert len(fields.ansatz.enforced_conditions) == len(fields.ansatz.energy.essential_conditions) > 2
    for condition in fields.ansatz.enforced_conditions:
        points = sample_region_points(problem, 7, condition.region)
        assert abs(evaluate_expression(fields, condition.residual, points)).max() < 1e-12


@pytest.mark.parametrize("name", ["rod", "radiation"])
def test_change_of_the_loss_is_the_work_of_the_strong_residuals(name):
    """By Green's identity, which takes the problem's own statements and nothing of the derivation."""
    objective = build_objective(CASES[name].keys, points=30)
    fields = objective.fields
    problem = objective.settings.problem
    (axis,) = problem.coordinates
    nodes, weights = np.polynomial.legendre.leggauss(30)
    points = {"x": np.r_[axis.length * (nodes + 1) / 2, axis.high]}
    equation = evaluate_expression(fields, problem.equations[0].residual, points)[:-1]
    robin = evaluate_expression(fields, problem.side_conditions[1].residual, points)[-1]
    forces = -np.r_[equation * weights * axis.length / 2, robin]
    start = objective.get_flat_weights()
    gradient = objective.evaluate(start, objective.draw_batch(0)).gradient
    works = []
    for index in range(0, len(start), 10):
        values = []
        for step in (-1e-5, 1e-5):
            moved = start.clone()
            moved[index] += step
            objective.set_weights(moved)
            values.append(fields.at(points)["T"])
        works.append(forces @ (values[1] - values[0]) / 2e-5)
    ratios = gradient.numpy()[::10] / works
    assert ratios[0] > 0
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)


def test_loss_ignores_the_offset_of_a_field():
    losses = []
    for offset in (1e3, 1e6):
        conditions = [f"T = {offset} at x = 0", f"-(1 + x)*T_x = 5*(T - {offset} + 1) at x = 2"]
        objective = build_objective(COOLED_ROD | {"conditions": conditions})
        losses.append(objective.compute_terms(objective.draw_batch(0)).item())
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)


def compute_beam_error(run):
    """Return the largest error of the trained `run` on `GUIDED_BEAM`, against the quartic that solves it."""
    x, a, b = sympy.symbols("x a b")
    w = x**4 / 32 + a * x**3 + b * x**2 + x / 2 + 1
    w = w.subs(sympy.solve([w.diff(x).subs(x, 2) + 1, 4 * w.diff(x, 3).subs(x, 2) + 6], [a, b]))
    points = np.linspace(0, 2, 21)
    return abs(run(x=points)["w"] - sympy.lambdify(x, w)(points)).max()


@pytest.mark.parametrize(
    ("recipe", "max_error"),
    [
        ({"optimizer": "lm", "steps": 25}, 1e-5),
        pytest.param({"optimizer": "broyden", "steps": 60}, 1e-3, marks=pytest.mark.slow),
        pytest.param({"optimizer": "lbfgs", "steps": 150}, 1e-3, marks=pytest.mark.slow),
        pytest.param(
            {"optimizer": "soap", "steps": 400, "learning_rate": 1e-2, "decay": "cosine"},
            1e-2,
            marks=pytest.mark.slow,
        ),
        pytest.param({"steps": 800, "learning_rate": 1e-2, "decay": "cosine"}, 2e-2, marks=pytest.mark.slow),
        pytest.param(
            {"steps": 800, "learning_rate": 1e-2, "decay": "cosine", "sampling": "uniform", "points": 400},
            5e-2,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_recipe_minimizes_the_energy(recipe, max_error):
    recipe = {"form": "energy", "points": 30, **recipe}
    run = pp.train(build_problem(**GUIDED_BEAM), state=SMALL_MLP, recipe=recipe)
    assert list(run.history) == ["step", "energy"]
    assert compute_beam_error(run) < max_error


def test_levenberg_marquardt_does_not_exploit_a_coarse_rule():
    recipe = {"form": "energy", "points": 5, "optimizer": "lm", "steps": 30}
    assert compute_beam_error(pp.train(build_problem(**GUIDED_BEAM), state=SMALL_MLP, recipe=recipe)) < 1e-2


def test_the_energy_is_valid_for_every_design():
    keys = build_keys({"x": [0, 1]}, ["u"], ["k*u_xx = u"], ["u = 1 at x = 0", "k*u_x = 1 at x = 1"])
    energy = build_objective(keys | {"parameters": {"k": (1, 2)}}, sampling="uniform").fields.ansatz.energy
    assert energy.densities[0].integrand.has(sympy.Symbol("k"))
    with pytest.raises(pp.InputError, match=r"form is energy, but .* differ in sign"):
        build_objective(keys | {"parameters": {"k": (-1, 2)}}, sampling="uniform")


@pytest.mark.parametrize(
    ("top_value", "reason"),
    [("1", "conditions.3 are not smooth, or contradict"), ("0.5 - abs(x - 0.5)", "conditions.3")],
)
def test_values_that_cannot_be_built_in_are_refused(top_value, reason):
    conditions = ["u = 0 at x = 0", "u = 0 at x = 1", "u = 0 at y = 0", f"u = {top_value} at y = 1"]
    with pytest.raises(pp.InputError, match=f"form is energy, but .*{reason}.* Use strong."):
        build_objective(build_keys(UNIT_SQUARE, ["u"], ["u_xx + u_yy = 0"], conditions))


def test_curvature_of_a_potential_completes_the_hessian_in_the_fields():
    objective = build_objective(CASES["radiation"].keys, points=9)
    weights = objective.get_flat_weights()
    batch = objective.draw_batch(0)
    upper = linearize_loss(Jacobian(objective), weights, batch, lambda: None).gram
    # The fields are linear in the output bias, which is the last weight.
    step = 1e-5 * torch.eye(len(weights), dtype=torch.float64)[-1]
    gradients = [objective.evaluate(weights + sign * step, batch).gradient[-1] for sign in (1, -1)]
    assert 2 * upper[-1, -1].item() == pytest.approx(float(gradients[0] - gradients[1]) / 2e-5, rel=1e-6)


@pytest.mark.slow
def test_tangent_kernel_is_refused():
    run = pp.train(
        build_problem(**COOLED_ROD),
        state=SMALL_MLP,
        recipe={"form": "energy", "optimizer": "lm", "steps": 1, "points": 9},
    )
    with pytest.raises(pp.InputError, match=r"recipe.form is energy"):
        _ = run.kernel


@pytest.mark.slow
def test_study_compares_the_forms_and_refuses_a_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment = {"problems": ["rod"], "networks": ["small"], "recipe": "short"}
    params = {
        "problems": {"rod": COOLED_ROD},
        "networks": {"small": SMALL_MLP},
        "recipes": {"short": {"optimizer": "lm", "steps": 25, "points": 40}},
        "experiments": {"forms": experiment | {"sweep": {"recipes.short.form": ["strong", "energy"]}}},
    }
    run_pipeline(params)
    runs = pd.read_parquet(TABLE_OF_RUNS).set_index("arm")
    assert runs.loc["energy", "loss"] < 0 < runs.loc["strong", "loss"]
    assert (runs["relative_l2"] < 1e-3).all()
    params["experiments"]["forms"]["kernel"] = True
    with pytest.raises(pp.InputError, match="needs residuals that tend to zero"):
        run_pipeline(params)


def test_bisected_cells_integrate_polynomials_exactly():
    cells = Cells.from_edges([(0, 0.3, 1), (0, 1)]).bisect_cells(np.array([[True, True], [False, True]]))
    (x, y), weights = cells.build_rule([3, 2])
    assert len(cells) == 6
    assert weights @ (x**5 * y**3) == pytest.approx(1 / 24, rel=1e-13)
