import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from energy_cases import CASES, COOLED_ROD, ELASTIC_BLOCK, RADIATING_WALL, UNIT_SQUARE, build_keys
from scipy.optimize import brentq

import pinn_priors as pp
from pinn_priors.io.npz import read_archive
from pinn_priors.methods.network import passes
from pinn_priors.methods.network.energy_correction import correct_fields
from pinn_priors.methods.network.energy_passes import generate_energy_passes, resume_energy_passes
from pinn_priors.methods.network.energy_quadrature import AdaptiveQuadrature, QuadratureValidator
from pinn_priors.methods.network.energy_trainer import EnergyTrainer, build_energy_settings
from pinn_priors.methods.network.form_selection import find_energy, has_rough_coefficient, has_singular_corner
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.problems.model import INTERIOR
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.schema import build_problem
from pinn_priors.progress import Deadline
from pinn_priors.training.settings import Network
from pinn_priors.verification.convergence_monitor import train_until_converged

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))
GROUNDED_SIDES = [f"u = 0 at {name} = {end}" for name in "xy" for end in (0, 1)]
STIFFNESS = 2e7
LOAD = 3e3

PARTLY_LOADED_CANTILEVER = build_keys(
    {"x": [0, 4]},
    ["w"],
    [f"{STIFFNESS}*w_xxxx = {LOAD}*step(1.3 - x)"],
    ["w = 0 at x = 0", "w_x = 0 at x = 0", "w_xx = 0 at x = 4", "w_xxx = 0 at x = 4"],
)
TIP_DEFLECTION = LOAD * 1.3**3 * (4 * 4 - 1.3) / (24 * STIFFNESS)


def measure_tip_error(solution):
    """Return the relative error of the deflection of `solution` at the tip of `PARTLY_LOADED_CANTILEVER`."""
    return abs(solution.at({"x": 4.0})["w"] / TIP_DEFLECTION - 1)


@pytest.mark.parametrize(
    ("keys", "is_singular", "is_rough"),
    [
        pytest.param(ELASTIC_BLOCK, True, False, marks=pytest.mark.slow),
        (CASES["plate"].keys, True, False),
        pytest.param(CASES["anisotropic"].keys, False, False, marks=pytest.mark.slow),
        (PARTLY_LOADED_CANTILEVER, False, True),
        (COOLED_ROD | {"equations": ["diff((2 + tanh((x - 1)/0.01))*T_x, x) = 0"]}, False, True),
        (
            build_keys(
                {"r": [0.1, 10]}, ["v"], ["v_rr + v_r/r = v/r^2"], ["v = 1 at r = 0.1", "v = 1 at r = 10"]
            ),
            False,
            False,
        ),
    ],
)
def test_structure_that_rules_out_the_strong_form_is_recognized(keys, is_singular, is_rough):
    problem = build_problem(**keys)
    energy = find_energy(problem)
    assert has_singular_corner(problem, energy) == is_singular
    assert has_rough_coefficient(problem, energy) == is_rough


def test_rough_load_is_trained_on_the_energy_and_resumes_from_its_file(tmp_path):
    problem = build_problem(**PARTLY_LOADED_CANTILEVER)
    solution = next(passes.generate_passes(problem, 1e-4, REQUEST))
    assert solution.windows[0].settings.training.form == "energy"
    solution.save(tmp_path / "solution.npz")
    stored = Networks.from_archive(*read_archive(tmp_path / "solution.npz"))
    assert measure_tip_error(stored) == measure_tip_error(solution)
    resumed = next(resume_energy_passes(problem, stored, REQUEST))
    assert measure_tip_error(resumed) < 1e-4
    assert resumed.misfit < stored.misfit / 2


@pytest.mark.slow
@pytest.mark.parametrize(("time_fraction", "form"), [(0.5, "strong"), (0, "energy")])
def test_strong_form_is_kept_only_if_its_trial_succeeds(monkeypatch, time_fraction, form):
    monkeypatch.setattr(passes, "TRIAL_TIME_FRACTION", time_fraction)
    request = TrainingRequest({}, 0, torch.device("cpu"), Deadline(end_time=1e12))
    _, solution = itertools.islice(passes.generate_passes(build_problem(**COOLED_ROD), 1e-3, request), 2)
    assert solution.windows[0].settings.training.form == form


@pytest.mark.slow
def test_nonlinear_energy_gives_the_radiative_balance():
    surface = brentq(lambda t: 2 * (900 - t) / 0.1 - 5e-8 * (t**4 - 300**4), 300, 900)
    solution = next(
        itertools.islice(generate_energy_passes(build_problem(**RADIATING_WALL), REQUEST), 1, None)
    )
    assert solution.at({"x": 0.1})["T"] == pytest.approx(surface, rel=1e-6)


def test_failed_trial_of_the_strong_form_selects_the_energy(monkeypatch):
    failed_trial = SimpleNamespace(misfit=1.0)
    monkeypatch.setattr(passes, "train_steady_window", lambda problem, request: failed_trial)
    monkeypatch.setattr(passes, "generate_energy_passes", lambda problem, request: iter(["energy"]))
    monkeypatch.setattr(passes, "build_solution", lambda problem, windows: "trial")
    solutions = passes.generate_passes(build_problem(**COOLED_ROD), 1e-3, REQUEST)
    assert list(itertools.islice(solutions, 2)) == ["trial", "energy"]


def test_first_cells_integrate_a_narrow_source_without_a_tensor_grid():
    source = "exp(-((x - 0.3)^2 + (y - 0.6)^2)/0.002^2)"
    problem = build_problem(**build_keys(UNIT_SQUARE, ["u"], [f"u_xx + u_yy = {source}"], GROUNDED_SIDES))
    quadrature = AdaptiveQuadrature(problem)
    (x, y), weights = quadrature.build_rule(INTERIOR)
    integral = weights @ np.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 0.002**2)
    assert integral == pytest.approx(math.pi * 0.002**2, rel=1e-3)
    assert len(quadrature.cells[INTERIOR]) < 150


def test_first_cells_end_at_a_jump_of_the_load():
    (x,), weights = AdaptiveQuadrature(build_problem(**PARTLY_LOADED_CANTILEVER)).build_rule(INTERIOR)
    assert weights @ (4 * x < 1.3) == pytest.approx(1.3 / 4, rel=1e-12)


def test_validation_refines_the_cells_at_a_front_between_the_points():
    problem = build_problem(**COOLED_ROD)
    trainer = EnergyTrainer(build_energy_settings(problem, REQUEST), REQUEST)
    fields = trainer.build_fields()
    first_layer = fields.networks["state"].rest[0]
    with torch.no_grad():
        first_layer.weight *= 100
        first_layer.bias *= 100
    validator = QuadratureValidator(trainer.build_fields(), trainer.quadrature)
    cell_count = len(trainer.quadrature.cells[INTERIOR])
    assert validator.validate_change(trainer.weights, fields.get_flat_weights().numpy()) > 0
    widths = trainer.quadrature.cells[INTERIOR].widths
    assert widths.min() < widths.max() == 1 / cell_count


def test_network_that_is_too_small_keeps_a_large_residual():
    options = {"width": 1, "depth": 1, "scaling": "raw", "initialization": "torch", "activation": "tanh"}
    request = TrainingRequest({"state": Network("mlp", options)}, 0, torch.device("cpu"))
    keys = build_keys({"x": [0, 1]}, ["u"], ["u_xx = sin(9*x)"], ["u = 0 at x = 0", "u = 0 at x = 1"])
    solution = next(generate_energy_passes(build_problem(**keys), request))
    x = (np.arange(1000) + 0.5) / 1000
    slopes = np.sin(9) / 81 - np.cos(9 * x) / 9
    errors = solution.build_derivative(Partial("u", ("x",)))({"x": x}) - slopes
    assert 0.5 < solution.misfit / (np.linalg.norm(errors) / np.linalg.norm(slopes)) < 2


def test_refinement_stays_within_the_limits_of_a_large_network():
    quadrature = AdaptiveQuadrature(build_problem(**COOLED_ROD), weight_count=50_000)
    while quadrature.bisect_cells(INTERIOR, np.ones((len(quadrature.cells[INTERIOR]), 1), bool)):
        pass
    assert 320 < len(quadrature.build_rule(INTERIOR).weights) <= 2000


def test_correction_lowers_the_error_of_untrained_networks():
    trainer = EnergyTrainer(
        build_energy_settings(build_problem(**PARTLY_LOADED_CANTILEVER), REQUEST), REQUEST
    )
    corrected = correct_fields(trainer.settings, trainer.weights, trainer.quadrature, None, lambda: None)
    assert measure_tip_error(corrected.fields) < 1e-2 * measure_tip_error(trainer.build_fields())


def test_widening_keeps_the_function():
    trainer = EnergyTrainer(build_energy_settings(build_problem(**COOLED_ROD), REQUEST), REQUEST)
    points = {"x": np.linspace(0, 2, 9)}
    narrow = trainer.build_fields()
    assert trainer.widen_networks()
    assert len(trainer.weights) > len(narrow.get_flat_weights())
    np.testing.assert_allclose(trainer.build_fields().at(points)["T"], narrow.at(points)["T"], rtol=1e-13)


def test_passed_deadline_still_gives_a_finite_unconverged_solution():
    request = TrainingRequest({}, 0, torch.device("cpu"), Deadline(end_time=0))
    solution = train_until_converged(build_problem(**PARTLY_LOADED_CANTILEVER), 1e-4, request)
    assert not solution.is_converged
    assert math.isfinite(measure_tip_error(solution))


@pytest.mark.slow
def test_converged_passes_are_within_the_tolerance():
    solution = train_until_converged(build_problem(**PARTLY_LOADED_CANTILEVER), 1e-5, REQUEST)
    assert solution.is_converged
    assert measure_tip_error(solution) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["rod", "guided_beam", "sphere", "polar", "tapered_beam_on_springs", "timoshenko"]
)
def test_minimizer_of_the_energy_is_the_classical_solution(monkeypatch, name):
    monkeypatch.setattr(passes, "has_singular_corner", lambda problem, energy: True)
    assert pp.solve(build_problem(**CASES[name].keys)).status == "verified"
