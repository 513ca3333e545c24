"""The losses of four PDE problems in JAX, with the same jet components as the package propagates.

A problem's linear differential operator L is one component, as in the package. The suffix `_l` denotes it.
Each loss takes an MLP's `layers`, the collocation `points`, and the layout `stacked` of `propagate_jet`.
tests/test_benchmarks.py checks that the values equal the package's.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax_adam import Layers, build_adam_runner, evaluate_network, initialize_layers, propagate_jet
from jax_soap import build_soap_runner
from timing import StepRunner

from pinn_priors.training.settings import Settings

PI = jnp.pi


class UnitPoints(NamedTuple):
    """Collocation points, with each coordinate's range mapped to [0, 1]."""

    interior: Array
    """[point, 2]: x, then the other coordinate."""
    initial: Array
    """[point]: x at the initial time."""
    boundary: Array
    """[point]: the other coordinate. The points alternate between the lower and the upper end of x."""


def _stack_columns(*columns: Array | float) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*columns), 1)


def _alternate_values(low: float, high: float, count: int) -> Array:
    return jnp.where(jnp.arange(count) % 2, high, low)


def _chain_diffusion(diffusivity: float, y: Array, y_z: Array, z_x: Array, z_l: Array) -> list[Array]:
    """Apply the chain rule of y = tanh(z) to the components d/dx and L = d/dt - `diffusivity` d2/dx2."""
    return [y_z * z_x, y_z * (z_l + 2 * diffusivity * y * z_x * z_x)]


def _evaluate_on_faces(layers: Layers, initial_x: Array, boundary_x: Array, boundary_t: Array) -> list[Array]:
    """Return the network's values at the initial points and at the boundary points, from one pass."""
    inputs = jnp.concatenate([_stack_columns(initial_x, 0.0), _stack_columns(boundary_x, boundary_t)])
    return jnp.split(evaluate_network(layers, inputs)[:, 0], [len(initial_x)])


def compute_heat_loss(layers: Layers, points: UnitPoints, stacked: bool) -> Array:
    """Return the loss of p_t = p_xx on [-10, 10] x [0, 1], from the heat kernel at t0 = 0.1."""
    inputs = _stack_columns(20 * points.interior[:, 0] - 10, points.interior[:, 1])
    input_jet = [inputs, *jnp.eye(2)[:, None]]
    _, _, residual = propagate_jet(layers, input_jet, partial(_chain_diffusion, 1), stacked)

    initial_x = 20 * points.initial - 10
    boundary_x = _alternate_values(-10, 10, len(points.boundary))
    initial_p, boundary_p = _evaluate_on_faces(layers, initial_x, boundary_x, points.boundary)
    heat_kernel = jnp.exp(-(initial_x**2) / 0.4) / jnp.sqrt(0.4 * PI)
    return (residual**2).mean() + 10 * ((initial_p - heat_kernel) ** 2).mean() + (boundary_p**2).mean()


def compute_burgers_loss(layers: Layers, points: UnitPoints, stacked: bool) -> Array:
    """Return the loss of u_t + u u_x = 0.01 / pi u_xx on [-1, 1] x [0, 1], from u = -sin(pi x)."""
    inputs = _stack_columns(2 * points.interior[:, 0] - 1, points.interior[:, 1])
    input_jet = [inputs, *jnp.eye(2)[:, None]]
    u, u_x, u_l = propagate_jet(layers, input_jet, partial(_chain_diffusion, 0.01 / PI), stacked)

    initial_x = 2 * points.initial - 1
    boundary_x = _alternate_values(-1, 1, len(points.boundary))
    initial_u, boundary_u = _evaluate_on_faces(layers, initial_x, boundary_x, points.boundary)
    initial_loss = ((initial_u + jnp.sin(PI * initial_x)) ** 2).mean()
    return ((u_l + u * u_x) ** 2).mean() + 10 * initial_loss + (boundary_u**2).mean()


def compute_korteweg_de_vries_loss(layers: Layers, points: UnitPoints, stacked: bool) -> Array:
    """Return the loss of u_t + u u_x + 0.022^2 u_xxx = 0 on [-1, 1] x [0, 1], from u = cos(pi x).

    x is periodic, so it enters as a cosine and a sine, and there is no boundary term. The components are
    d/dx, d2/dx2 and L = d/dt + dispersion d3/dx3.
    """
    dispersion = 0.022**2

    def apply_chain_rule(y: Array, y_z: Array, z_x: Array, z_xx: Array, z_l: Array) -> list[Array]:
        third_order_terms = z_x * ((4 - 6 * y_z) * z_x * z_x - 6 * y * z_xx)
        return [y_z * z_x, y_z * (z_xx - 2 * y * z_x * z_x), y_z * (z_l + dispersion * third_order_terms)]

    angle = PI * (2 * points.interior[:, 0] - 1)
    cosine = jnp.cos(angle)
    sine = jnp.sin(angle)
    input_jet = [
        _stack_columns(cosine, sine, points.interior[:, 1]),
        PI * _stack_columns(-sine, cosine, 0.0),
        -(PI**2) * _stack_columns(cosine, sine, 0.0),
        _stack_columns(dispersion * PI**3 * sine, -dispersion * PI**3 * cosine, 1.0),
    ]
    u, u_x, _, u_l = propagate_jet(layers, input_jet, apply_chain_rule, stacked)

    initial_angle = PI * (2 * points.initial - 1)
    initial_inputs = _stack_columns(jnp.cos(initial_angle), jnp.sin(initial_angle), 0.0)
    initial_u = evaluate_network(layers, initial_inputs)[:, 0]
    return ((u_l + u * u_x) ** 2).mean() + 10 * ((initial_u - jnp.cos(initial_angle)) ** 2).mean()


def _compute_kovasznay_boundary_loss(layers: Layers, unit_y: Array, reynolds: float) -> Array:
    """Return the mean of three terms: the velocity error at each end of x, and p^2 at the origin."""
    decay_rate = reynolds / 2 - (reynolds**2 / 4 + 4 * PI**2) ** 0.5
    # The last point is the origin.
    x = jnp.append(_alternate_values(-0.5, 1, len(unit_y)), 0)
    y = jnp.append(2 * unit_y - 0.5, 0)
    u, v, p = evaluate_network(layers, _stack_columns(x, jnp.cos(PI * (y - 0.5)), jnp.sin(PI * (y - 0.5)))).T
    amplitude = jnp.exp(decay_rate * x)
    u_error = u - 1 + amplitude * jnp.cos(2 * PI * y)
    v_error = v - decay_rate / (2 * PI) * amplitude * jnp.sin(2 * PI * y)
    return (2 * (u_error**2 + v_error**2)[:-1].mean() + p[-1] ** 2) / 3


def compute_kovasznay_loss(layers: Layers, points: UnitPoints, stacked: bool) -> Array:
    """Return the loss of the steady Navier-Stokes equations on [-0.5, 1] x [-0.5, 1.5], for Kovasznay flow.

    y is periodic, so it enters as a cosine and a sine. The components are d/dx, d/dy and L, the Laplacian.
    """
    reynolds = 40

    def apply_chain_rule(tanh: Array, tanh_z: Array, z_x: Array, z_y: Array, z_l: Array) -> list[Array]:
        return [tanh_z * z_x, tanh_z * z_y, tanh_z * (z_l - 2 * tanh * (z_x * z_x + z_y * z_y))]

    angle = PI * (2 * points.interior[:, 1] - 1)
    cosine = jnp.cos(angle)
    sine = jnp.sin(angle)
    input_jet = [
        _stack_columns(1.5 * points.interior[:, 0] - 0.5, cosine, sine),
        jnp.eye(3)[:1],
        PI * _stack_columns(0.0, -sine, cosine),
        -(PI**2) * _stack_columns(0.0, cosine, sine),
    ]
    values, x_derivatives, y_derivatives, laplacians = propagate_jet(
        layers, input_jet, apply_chain_rule, stacked
    )
    u, v, _ = values.T
    u_x, v_x, p_x = x_derivatives.T
    u_y, v_y, p_y = y_derivatives.T
    u_l, v_l, _ = laplacians.T
    residuals = [
        u * u_x + v * u_y + p_x - u_l / reynolds,
        u * v_x + v * v_y + p_y - v_l / reynolds,
        u_x + v_y,
    ]
    equation_loss = sum((residual**2).mean() for residual in residuals)
    return equation_loss + _compute_kovasznay_boundary_loss(layers, points.boundary, reynolds)


LOSS_FUNCTIONS = {
    "heat": compute_heat_loss,
    "burgers": compute_burgers_loss,
    "korteweg_de_vries": compute_korteweg_de_vries_loss,
    "kovasznay": compute_kovasznay_loss,
}


def build_pde_runner(name: str, settings: Settings, stacked: bool) -> StepRunner:
    """Return a function that takes optimizer steps on `LOSS_FUNCTIONS[name]` with the layout `stacked`.

    The optimizer, the network's size and the point counts are those of `settings`. Points are drawn once if
    its sampling is `grid`, and otherwise in every step.
    """
    recipe = settings.training

    def draw_points(key: Array) -> UnitPoints:
        interior_key, initial_key, boundary_key = jax.random.split(key, 3)
        return UnitPoints(
            interior=jax.random.uniform(interior_key, (recipe.points, 2)),
            initial=jax.random.uniform(initial_key, (recipe.initial_points,)),
            boundary=jax.random.uniform(boundary_key, (recipe.boundary_points,)),
        )

    fixed_points = draw_points(jax.random.key(1))

    def compute_loss(layers: Layers, key: Array) -> Array:
        points = fixed_points if recipe.sampling == "grid" else draw_points(key)
        return LOSS_FUNCTIONS[name](layers, points, stacked)

    options = settings.networks["state"].options
    input_count = sum(2 if coordinate.periodic else 1 for coordinate in settings.problem.coordinates)
    hidden_widths = [options["width"]] * options["depth"]
    initial_layers = initialize_layers(input_count, *hidden_widths, len(settings.problem.fields))
    build_runner = build_soap_runner if recipe.stages[0].optimizer == "soap" else build_adam_runner
    return build_runner(compute_loss, initial_layers)
