"""Problems with closed-form solutions, randomly shifted, rescaled, reordered and given unrelated states.

A canonical problem runs over T in [0, 1] in variables of order one, whose names are capital letters.
Every random number is a short binary fraction, so that a transformation adds no rounding error.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import erf

from pinn_priors import build_problem


@dataclass
class CanonicalProblem:
    """An ODE or optimal control problem before its transformation."""

    name: str
    definition: dict
    exact: dict
    """The closed-form solution of each state, as a function of time."""
    cost: float | None = None
    controls: list = field(default_factory=list)


class Spike(NamedTuple):
    """A narrow function of area 1."""

    expression: str
    antiderivative: Callable


class AffineMap(NamedTuple):
    """A transformed variable is `offset + scale * canonical`."""

    offset: float
    scale: float


class TransformedProblem(NamedTuple):
    name: str
    definition: dict
    compute_error: Callable
    """Returns the true error of a result, in canonical units."""


class RandomCase(NamedTuple):
    name: str
    problem: object
    compute_error: Callable
    """Returns the true error of a result, in canonical units."""
    tolerance: float
    """The default tolerance of `solve` for `problem`."""


def draw_binary_fraction(random, low, high):
    return round(random.uniform(low, high) * 2**20) / 2**20


def draw_power_of_two(random, min_exponent, max_exponent):
    return 2.0 ** int(random.integers(min_exponent, max_exponent + 1))


def compute_log_cosh(z):
    """Return log(2 cosh(`z`)) without overflow."""
    return np.logaddexp(z, -z)


def integrate_plateau(z):
    return 0.5 + (compute_log_cosh(z + 4) - compute_log_cosh(z - 4)) / 16


def integrate_triangle(z):
    clipped = np.clip(z, -1, 1)
    return 0.5 + clipped - clipped * abs(clipped) / 2


def draw_spike(random, variable, smooth=False):
    """Return a spike in `variable` of random center, width and shape, without kinks if `smooth`."""
    center = draw_binary_fraction(random, 0.2, 0.8)
    width = draw_power_of_two(random, -19, -8)
    argument = f"(({variable} - {center})/{width})"
    shapes = [
        (f"exp(-{argument}^2)/sqrt(pi)", lambda z: (1 + erf(z)) / 2),
        (f"(1 - tanh({argument})^2)/2", lambda z: (1 + np.tanh(z)) / 2),
        (f"(tanh({argument} + 4) - tanh({argument} - 4))/16", integrate_plateau),
        (f"step({argument})*step(1 - {argument})", lambda z: np.clip(z, 0, 1)),
        (f"max(0, 1 - abs({argument}))", integrate_triangle),
    ]
    expression, antiderivative = shapes[random.integers(3 if smooth else len(shapes))]
    return Spike(f"({expression})/{width}", lambda value: antiderivative((value - center) / width))


def draw_initial_value_problem(random):
    """Return a canonical problem with the closed form of each state."""
    pulse, integrate_pulse = draw_spike(random, "T")
    bump, integrate_bump = draw_spike(random, "X")
    rate = draw_binary_fraction(random, 3, 30)
    cases = {
        "oscillator": (
            {"X": f"{rate}*Y", "Y": f"-{rate}*X"},
            {"X": lambda t: np.cos(rate * t), "Y": lambda t: -np.sin(rate * t)},
        ),
        "logistic": ({"X": f"{rate}*X*(1 - X)"}, {"X": lambda t: 1 / (1 + 7 * np.exp(-rate * t))}),
        "pulse": ({"X": f"X*({pulse} - 1)"}, {"X": lambda t: np.exp(integrate_pulse(t) - t)}),
        "lone pulse": ({"X": pulse}, {"X": integrate_pulse}),
        "bump": (
            {"X": "2*T", "Y": f"1 + 2*T*{bump}"},
            {"X": lambda t: t**2, "Y": lambda t: t + integrate_bump(t**2)},
        ),
    }
    name = random.choice(list(cases))
    dynamics, exact = cases[name]
    initial = {state: float(formula(0.0)) for state, formula in exact.items()}
    return CanonicalProblem(name, {"dynamics": dynamics, "initial": initial}, exact)


def draw_control_problem(random):
    """Return a canonical problem with its optimal cost."""
    pulse, integrate_pulse = draw_spike(random, "T")
    bump = draw_spike(random, "X", smooth=True).expression
    penalty = draw_power_of_two(random, 0, 30)
    t = np.linspace(0, 1, 2**21 + 1)
    integrator = {"dynamics": {"X": "U"}, "initial": {"X": 0}, "running_cost": "U^2"}
    cases = {
        "cart": (
            {"dynamics": {"X": "V", "V": "U"}, "initial": {"X": 0, "V": 0}, "target": {"X": 1, "V": 0}},
            12,
        ),
        "growth": ({"dynamics": {"X": "U*X"}, "initial": {"X": 1}, "target": {"X": 3}}, np.log(3) ** 2),
        "regulator": ({"initial": {"X": 1}, "running_cost": "U^2 + X^2"}, np.tanh(1)),
        "penalty": ({"terminal_cost": f"{penalty}*(X - 1)^2"}, penalty / (1 + penalty)),
        "saturated": ({"terminal_cost": "-4*X", "bounds": {"U": [-1, 1]}}, -3),
        "pulse": ({"dynamics": {"X": f"U + {pulse}"}, "target": {"X": 3}}, 4),
        "pulse in the cost": (
            {"running_cost": f"U^2 - 2*X*{pulse}"},
            -np.trapezoid((1 - integrate_pulse(t)) ** 2, t),
        ),
        "bump in the cost": ({"running_cost": f"U^2 + U*{bump}", "target": {"X": 1}}, 2),
    }
    name = random.choice(list(cases))
    overrides, cost = cases[name]
    return CanonicalProblem(name, integrator | overrides, {}, cost, ["U"])


def _draw_affine_map(random):
    """Return a random scale, with an offset of up to 2^26 times it in half of the draws."""
    scale = draw_power_of_two(random, -30, 30) if random.random() < 0.7 else 1.0
    offset = scale * draw_power_of_two(random, 0, 26) * random.choice([0, 0, 1, -1])
    return AffineMap(offset, scale)


def _substitute_variables(expression, maps):
    """Return `expression` in the variables transformed by `maps`, whose names are lowercase."""

    def format_inverse_map(match):
        offset, scale = maps[match[0]]
        return f"(({match[0].lower()} - {offset})/{scale})"

    return re.sub(r"\b[A-Z]\b", format_inverse_map, str(expression))


def transform_ode(canonical, random):
    """Return `canonical` in random units, in a random order, and with up to two unrelated decaying states."""
    source = {
        key: dict(value) if isinstance(value, dict) else value for key, value in canonical.definition.items()
    }
    exact = dict(canonical.exact)
    for name in "NM"[: random.integers(3)]:
        source["dynamics"][name] = f"-{name}"
        source["initial"][name] = 1
        exact[name] = lambda t: np.exp(-t)
    maps = {name: _draw_affine_map(random) for name in ["T", *source["dynamics"], *canonical.controls]}
    if "N" in maps:
        maps["N"] = AffineMap(0.0, draw_power_of_two(random, -70, 70))
    start, horizon = maps["T"]
    cost_offset, cost_scale = _draw_affine_map(random)
    cost_offset /= 2**12

    def transform_value(name, value):
        return maps[name].offset + maps[name].scale * np.array(value)

    dynamics = {}
    for name in random.permutation(list(source["dynamics"])):
        rate = _substitute_variables(source["dynamics"][name], maps)
        dynamics[name.lower()] = f"{maps[name].scale / horizon}*({rate})"
    definition = {"time": [start, start + horizon], "dynamics": dynamics}
    for key in {"initial", "target", "bounds"} & set(source):
        definition[key] = {
            name.lower(): transform_value(name, value).tolist() for name, value in source[key].items()
        }
    if canonical.controls:
        running_cost = _substitute_variables(source["running_cost"], maps)
        terminal_cost = _substitute_variables(source.get("terminal_cost", 0), maps)
        definition["controls"] = [name.lower() for name in canonical.controls]
        definition["running_cost"] = f"{cost_scale / horizon}*({running_cost})"
        definition["terminal_cost"] = f"{cost_offset} + {cost_scale}*({terminal_cost})"

    def compute_error(result):
        t = np.arange(1, 129) / 128
        actual = result(transform_value("T", t))
        differences = [
            (actual[name.lower()] - maps[name].offset) / maps[name].scale - formula(t)
            for name, formula in exact.items()
        ]
        errors = [np.sqrt(np.mean(difference**2)) for difference in differences]
        if canonical.controls:
            errors.append(abs((result.figures["cost"] - cost_offset) / cost_scale / canonical.cost - 1))
        return np.max(errors)

    return TransformedProblem(canonical.name, definition, compute_error)


def draw_density_problem(random):
    """Return Gaussians on [-8, 8] that diffuse and drift. One may be a spike, or the drift a pulse."""
    pulse = draw_spike(random, "T")
    spike_center = draw_binary_fraction(random, -1, 1)
    spike_width = draw_power_of_two(random, -18, -6)
    name = random.choice(["plain", "pulse", "spike"])
    drift, integrate_drift = pulse if name == "pulse" else ("1", lambda t: t)
    gaussians = [(0.0, 0.5)]
    if name == "spike":
        gaussians.append((spike_center, spike_width))
    maps = {"T": _draw_affine_map(random), "X": _draw_affine_map(random)}
    height = draw_power_of_two(random, -40, 40)
    start, horizon = maps["T"]
    x_offset, x_scale = maps["X"]
    initial = " + ".join(f"exp(-((X - {center})/{width})^2)/{width}" for center, width in gaussians)
    definition = {
        "kind": "fokker_planck",
        "time": [start, start + horizon],
        "space": [x_offset - 8 * x_scale, x_offset + 8 * x_scale],
        "diffusion": x_scale**2 / horizon / 4,
        "drift": f"{x_scale / horizon}*{_substitute_variables(drift, maps)}",
        "initial": f"{height}*({_substitute_variables(initial, maps)})",
    }

    def compute_error(result):
        x = np.arange(-256, 257) / 32
        t = np.c_[[0.125, 1.0]]
        expected = sum(
            np.exp(-((x - center - integrate_drift(t)) ** 2) / (width**2 + t)) / np.sqrt(width**2 + t)
            for center, width in gaussians
        )
        actual = result(x=x_offset + x_scale * x, t=start + horizon * t)["p"] / height
        return np.linalg.norm(actual - expected) / np.linalg.norm(expected)

    return TransformedProblem(name, definition, compute_error)


def draw_case(kind, seed):
    """Return the random problem for `seed`, of the `kind` "initial_value", "control" or "density"."""
    random = np.random.default_rng(seed)
    if kind == "density":
        name, definition, compute_error = draw_density_problem(random)
    else:
        draw_problem = {"initial_value": draw_initial_value_problem, "control": draw_control_problem}[kind]
        name, definition, compute_error = transform_ode(draw_problem(random), random)
    tolerance = 1e-3 if kind == "density" or "bounds" in definition else 1e-5
    return RandomCase(name, build_problem(**definition), compute_error, tolerance)
