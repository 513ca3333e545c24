"""Results with random weights that together hold every kind of network, for the tests of export."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from cases import PLUGIN, TINY, build_run_settings, load_example
from interface_problems import HEATER, LEAKY_WELL, PLANE_SOURCE, STEPPED_BEAM, build_inclusion

from pinn_priors import Result, build_problem
from pinn_priors.methods.network.marching_direction import Direction
from pinn_priors.methods.network.passes import generate_passes
from pinn_priors.methods.network.solution import Networks
from pinn_priors.methods.network.window_trainer import TrainingRequest
from pinn_priors.networks.input_features import DiffusionLayers, MovingSource, serialize_feature
from pinn_priors.problems.analysis.composite_scaling import estimate_composite_scales
from pinn_priors.problems.analysis.scaling import estimate_scales
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.progress import Deadline
from pinn_priors.registry import AUTO_NETWORK, FEATURE_NETWORK
from pinn_priors.training.features.registry import find_spatial_features
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.singularities import Singularity
from pinn_priors.training.settings import Network, Recipe, Settings, Stage

HEAT = {
    "domain": {"x": [-0.3, 0.7], "t": [0.1, 2.3]},
    "fields": ["u"],
    "equations": ["u_t = 0.1*u_xx"],
    "conditions": ["u = 293.15 + cos(x) at t = 0.1", "u = 294 at x = -0.3", "u = 294 at x = 0.7"],
}
RING = HEAT | {
    "domain": {"t": [0, 1], "x": [0, 0.7]},
    "periodic": ["x"],
    "conditions": ["u = sin(2*pi*x/0.7) at t = 0"],
}
PERFORATED_RING = {
    "domain": {"x": [0, 2], "y": [0, 1]},
    "periodic": ["x"],
    "shapes": {"hole": {"polygon": {"x": [0.4, 1.2, 0.8], "y": [0.2, 0.2, 0.7]}}},
    "geometry": "domain - hole",
    "fields": ["u"],
    "equations": ["laplacian(u) = 1"],
    "conditions": ["u = 0 at boundary"],
}
FREE_HORIZON = {
    "dynamics": {"x": "v", "v": "a"},
    "controls": "a",
    "unknowns": {"T": 1.7},
    "time": [0, "T"],
    "initial": {"x": 0, "v": 0},
    "target": {"x": 1, "v": 0},
}
LAYERS = DiffusionLayers(["x", "x"], [-1, 1], [0.3, 0.1], [True, False])
SOURCE = MovingSource(["x"], [0.1], [[0.1], [0.3]], 0.07)
FRONT = Singularity("u", "x", 0.2, "t", 0.1, step=1.1, ramp=0.3, spread=0.1, rate=-0.3, bend=0.2)
CORNER = Singularity("u", "t", 1.1, "x", -0.3, step=0.7, ramp=0.1, spread=1.3, trained=True)


def build_random_result(problem, windows, **options):
    """Return a result of `problem` with a network per settings in `windows`, and `options` of `Networks`.

    Noise is added to the weights, since amplitudes and corrections start at zero.
    """
    generator = torch.Generator().manual_seed(0)
    models = [FieldModel(settings) for settings in windows]
    for model in models:
        weights = model.get_flat_weights()
        model.set_weights(weights + 0.1 * torch.randn(len(weights), generator=generator, dtype=weights.dtype))
    solution = Networks(problem, models, **options)
    return Result("unverified", "untrained", {}, solution, None, None, "network", solution.unknowns)


def build_solver_settings(problem, singularities=(), estimate=estimate_scales, **options):
    """Return settings as the network method has them for `problem`, with `options` of its network."""
    scales = estimate(problem)
    paces = [2.0] * sum(1 + axis.periodic for axis in problem.coordinates)
    options = {"width": 6, "depth": 2, "paces": paces, "sharpness": paces, "centres": []} | options
    network = Network(FEATURE_NETWORK if "features" in options else AUTO_NETWORK, options)
    recipe = Recipe(stages=(Stage("lm", 1),), scaled=True, weights={"dynamics": 1.0})
    settings = Settings(problem, {"state": network}, recipe, scales=scales, singularities=singularities)
    return replace(settings, features=find_spatial_features(scales))


def build_solver_result(keys, **options):
    """Return a one-window result of the problem `keys`. `options` are those of `build_solver_settings`."""
    problem = build_problem(**keys)
    return build_random_result(problem, [build_solver_settings(problem, **options)])


def build_geometry_result(name, **options):
    """Return a result of the geometry example `name`, with `options` of its network."""
    problem = load_example(f"geometry/{name}")
    return build_random_result(problem, [build_solver_settings(problem, **options)])


def build_windowed_result(keys, edges, coordinate="t", backward_window_count=0, **options):
    """Return a result of the problem `keys` with windows between the `edges` of `coordinate`.

    The first `backward_window_count` are marched towards lower values. `options` are the networks'.
    """
    problem = build_problem(**keys)
    windows = []
    for index, ends in enumerate(pairwise(edges)):
        direction = Direction(coordinate, -1 if index < backward_window_count else 1)
        subproblem = direction.transform_problem(problem, *sorted(direction.sign * end for end in ends))
        windows.append(replace(build_solver_settings(subproblem, **options), seed=index))
    return build_random_result(
        problem, windows, marched_coordinate=coordinate, backward_window_count=backward_window_count
    )


def build_run_result(problem, state=TINY, **recipe):
    """Return a result with the networks that a study has for `problem`, `state` and `recipe`."""
    settings = build_run_settings(problem, state, **recipe)
    return build_random_result(settings.problem, [settings])


def build_subdomain_result(closed_form):
    """Return a result with one corrected network per material of the problem of `closed_form`."""
    return build_solver_result(closed_form.keys, estimate=estimate_composite_scales, corrected=True)


def build_first_pass_result(load_problem):
    """Return a result with random weights in the networks that `solve` builds for `load_problem()`."""
    problem = load_problem()
    request = TrainingRequest({}, 0, torch.device("cpu"), Deadline(0))
    networks = next(generate_passes(problem, 1e-3, request))
    return build_random_result(problem, [window.settings for window in networks.windows])


def build_poisson_problem(coordinate_count, is_ball):
    """Return Poisson's equation in `coordinate_count` coordinates, on a ball if `is_ball` or else a box."""
    domain = {f"x{index}": [-1, 1] for index in range(coordinate_count)}
    shapes = {"shapes": {"ball": {"center": dict.fromkeys(domain, 0), "radius": 1}}, "geometry": "ball"}
    keys = {"fields": "u", "equations": "laplacian(u) = 1", "conditions": "u = x0*x1 at boundary"}
    return build_problem(domain=domain, **keys, **(shapes if is_ball else {}))


def sample_points(result, count=300):
    """Return [point, input]: random points within and around the ranges of `result`, and on its faces."""
    networks = result.solution
    axes = {name: networks.windows[0].ansatz.inputs.get(name) for name in networks.coordinates}
    generator = np.random.default_rng(0)
    columns = {}
    for name, axis in (axes | networks.source.domain).items():
        fractions = generator.uniform(-0.05, 1.05, count)
        fractions[: count // 4] = generator.integers(0, 11, count // 4) / 10
        columns[name] = axis.low + axis.length * fractions
    if networks.source.is_high_dimensional:
        # Nearly all of the points above are outside.
        for name, values in sample_region_points(networks.source, count // 2).items():
            columns[name][1::2] = values
    return np.column_stack(list(networks.source.to_actual(columns, networks.unknowns).values()))


def evaluate_result(result, points):
    """Return [point, output]: `result` called at `points`, [point, input]."""
    return np.column_stack(
        list(result(**dict(zip(result.solution.coordinates, points.T, strict=True))).values())
    )


FIN = {
    "parameters": {"L": [0.5, 2], "m": [1, 30]},
    "domain": {"x": [0, "2*L"]},
    "fields": "T",
    "equations": "T_xx = m*T",
    "conditions": ["T = 1 at x = 0", "T_x = 0 at x = 2*L"],
}

ARCHITECTURES = {
    "mlp": TINY,
    "gelu": TINY | {"activation": "gelu"},
    "silu": TINY | {"activation": "silu"},
    "sigmoid": TINY | {"activation": "sigmoid"},
    "plugin": {"kind": PLUGIN, "width": 4},
    **{
        kind: {"kind": kind, "width": 4, "depth": 1}
        for kind in ("fourier_kan", "series_kan", "siren", "random_fourier", "gated_mlp", "pirate")
    },
}

CASES = {
    "windows": partial(build_windowed_result, HEAT, [0.1, 0.54, 1.2, 2.3], corrected=True),
    "stopped_early": partial(build_windowed_result, HEAT, [0.1, 1.2]),
    "marched_in_space": partial(
        build_windowed_result,
        {"domain": {"x": [-1, 2]}, "fields": "u", "equations": "u_x = -u", "conditions": "u = 1 at x = 0.2"},
        [-1, 0.2, 2],
        coordinate="x",
        backward_window_count=1,
    ),
    "waves_and_fronts": partial(
        build_solver_result, HEAT, centres=[[0.1, 0.2]], wave_count=5, wave_paces=[9, 9], corrected=True
    ),
    "input_features": partial(
        build_solver_result, HEAT, features=list(map(serialize_feature, (LAYERS, SOURCE))), corrected=True
    ),
    "singularities": partial(build_solver_result, HEAT, singularities=(FRONT, CORNER)),
    "periodic": partial(build_solver_result, RING),
    "hard_constraints": partial(build_run_result, HEAT, built_in=True, scaled=True),
    "free_horizon": partial(build_run_result, FREE_HORIZON, derive_states=True),
    "family": partial(
        build_run_result,
        HEAT | {"constants": {"k": 1}, "equations": "u_t = k*u_xx"},
        family={"k": [0.5, 2]},
        sampling="uniform",
    ),
    "varying_range": partial(build_solver_result, FIN),
    "surrogate": partial(build_first_pass_result, partial(load_example, "parametric/plume_family")),
    "unknown_field": partial(build_first_pass_result, partial(load_example, "inverse/conductivity")),
    "box_10": partial(build_first_pass_result, partial(build_poisson_problem, 10, is_ball=False)),
    "ball_20": partial(build_first_pass_result, partial(build_poisson_problem, 20, is_ball=True)),
    "hole": partial(build_geometry_result, "hole", corrected=True),
    "periodic_with_a_hole": partial(build_run_result, PERFORATED_RING, sampling="uniform"),
    "l_shape": partial(build_geometry_result, "l_shape"),
    "plate_with_hole": partial(build_geometry_result, "plate_with_hole"),
    "inclusion": partial(build_subdomain_result, build_inclusion(10)),
    "stepped_beam": partial(build_subdomain_result, STEPPED_BEAM),
    "heater": partial(build_subdomain_result, HEATER),
    "point_source": partial(build_subdomain_result, LEAKY_WELL),
    "plane_source": partial(build_subdomain_result, PLANE_SOURCE),
    **{name: partial(build_run_result, HEAT, state) for name, state in ARCHITECTURES.items()},
    **{
        f"derived_states_{name}": partial(build_run_result, FREE_HORIZON, state, derive_states=True)
        for name, state in ARCHITECTURES.items()
        if name != "mlp"
    },
}
"""Name -> a function that builds the result."""
