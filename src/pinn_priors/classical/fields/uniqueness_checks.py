"""Evidence that a problem does not determine one solution: a function that can be added to any solution.

A matrix that is singular to rounding is no such evidence, since bad scaling has the same effect.
"""

from collections.abc import Iterable
from math import prod

import numpy as np

from pinn_priors.classical.fields.assembly import ResidualBlock, State
from pinn_priors.classical.fields.basis import Basis, Mesh
from pinn_priors.classical.fields.discretization import DiscreteSystem
from pinn_priors.classical.fields.errors import IllPosedProblem, NoReference
from pinn_priors.classical.fields.layout import Layout, find_highest_order
from pinn_priors.classical.fields.linear_solvers import check_direct_size
from pinn_priors.classical.fields.piecewise import compute_rms
from pinn_priors.classical.fields.sparse_solver import LUFactors, sample_rounding_noise
from pinn_priors.problems.model import Problem
from pinn_priors.problems.partials import Partial

CANCELLATION_TOLERANCE = 1e-7
"""Terms cancel if their sum is below this fraction of their magnitudes, which allows for rounding."""
PERTURBATION_FACTOR = 10
"""A matrix is perturbed by this many rounding errors, so that its factorization has no zero pivot."""
INVERSE_ITERATION_COUNT = 2
"""Each multiplies the null vector's share by about the inverse of the rounding error."""


def check_free_constants(problem: Problem) -> None:
    """Raise NoReference if a field of `problem` occurs only in derivatives, so that its level is free."""
    partials = problem.find_partials(*(condition.residual for condition in problem.conditions))
    for name in problem.names:
        if Partial(name) not in partials:
            raise IllPosedProblem(
                f"the equations do not determine one solution: {name} occurs only in derivatives, so any "
                f"constant can be added to it. Add a value of {name} to `conditions`"
            )


def _compute_null_state(system: DiscreteSystem, times: np.ndarray, rate: float) -> State:
    """Return the function v exp(`rate` t) that the linear `system` at `times` maps nearest to zero.

    The result is [time derivative][coefficient, 1]. A field whose part is rounding noise is zero in it.
    Raises NoReference if the matrix cannot be factored.
    """
    basis = system.basis
    multipliers = rate ** np.arange(len(basis.layout.initial_conditions) + 1)
    jacobians = system.compute_jacobians([np.zeros((basis.size, 1))] * len(multipliers), times)
    terms = [multiplier * jacobian for multiplier, jacobian in zip(multipliers, jacobians, strict=True)]
    matrix = sum(terms[1:], terms[0])
    matrix.data += PERTURBATION_FACTOR * sample_rounding_noise(matrix.data)
    factors = LUFactors(matrix, basis.elimination_order)
    scaled = np.random.default_rng(0).normal(size=basis.size)
    for _ in range(INVERSE_ITERATION_COUNT):
        scaled = factors.solve((scaled / factors.row_scales)[:, None])[:, 0] / factors.column_scales
        scaled /= abs(scaled).max()
    for rows in basis.slices.values():
        if abs(scaled[rows]).max() < CANCELLATION_TOLERANCE:
            scaled[rows] = 0
    return [multiplier * (factors.column_scales * scaled)[:, None] for multiplier in multipliers]


def _do_terms_cancel(block: ResidualBlock, state: State, times: np.ndarray) -> bool:
    """Return True if the function `state` meets the linear condition `block` without its sources, pointwise.

    `state` is [time derivative][coefficient, 1] at `times`. Each term counts on its own scale, so a small
    coefficient, such as that of a weak heat transfer, is not mistaken for zero.
    """
    basis = block.basis
    weights = [np.ones(1), *(axis_weights for _, axis_weights in block.rules)]
    terms = []
    for partial, sensitivity, values in zip(
        block.partials, block.compute_sensitivities(state, times), block.evaluate_partials(state), strict=True
    ):
        magnitude = abs(state[block.get_time_order(partial)][basis.slices[partial.field]]).max()
        length = prod(axis.length ** partial.by.count(axis.name) for axis in basis.layout.axes)
        if abs(values).max() > CANCELLATION_TOLERANCE * magnitude / length:
            terms.append(sensitivity * values)
    total_magnitude = sum(compute_rms(term, weights) for term in terms)
    return (
        not terms
        or compute_rms(sum(terms[1:], terms[0]), weights) <= CANCELLATION_TOLERANCE * total_magnitude
    )


@np.errstate(all="ignore")
def _has_null_function(basis: Basis) -> bool:
    """Return True if a nonzero function in `basis` meets its linear problem without the sources."""
    layout = basis.layout
    system = DiscreteSystem(basis, layout.imposed)
    if not system.has_constant_jacobian:
        return False
    start, end = layout.time_span or (0.0, 1.0)
    times = np.array([start])
    try:
        check_direct_size(basis)
        # An evolution is undetermined if every rate has a null function. This one is no problem's eigenvalue.
        state = _compute_null_state(system, times, np.euler_gamma / (end - start))
    except NoReference:
        return False
    has_slack = any(state[0][basis.slices[name]].any() for name in layout.slacks)
    if has_slack or not np.isfinite(state[0]).all():
        return False
    return all(_do_terms_cancel(block, state, times) for block in system.all_blocks)


def _is_conforming(layout: Layout) -> bool:
    """Return True if no condition of `layout` differentiates along its face more often than the equations.

    Otherwise the basis is not smooth enough between cells, and a function with a jump meets that condition in
    every cell.
    """
    return all(
        find_highest_order([condition], name, axis.name) <= layout.get_order(name, axis.name)
        for condition in layout.problem.side_conditions
        for axis in layout.axes
        if axis.name not in condition.region.at
        for name in layout.problem.names
    )


def check_null_functions(layout: Layout, meshes: Iterable[Mesh], degree: int) -> None:
    """Raise NoReference if a function can be added to any solution of the linear problem of `layout`.

    The candidates are the null vectors of the discrete equations on one cell, and of `degree` on `meshes`.
    One counts only if it meets the equations and conditions pointwise, whatever the mesh and the units.
    """
    # A rigid motion is a polynomial, which one cell of a low degree gives with the least rounding.
    one_cell = {axis.name: np.array([axis.low, axis.high]) for axis in layout.axes}
    order = max(
        (layout.get_order(name, axis) for name in layout.problem.names for axis in one_cell), default=0
    )
    bases = [Basis(layout, one_cell, 2 * order + 1)]
    if _is_conforming(layout):
        bases += [Basis(layout, mesh, degree) for mesh in meshes]
    if any(map(_has_null_function, bases)):
        raise IllPosedProblem(
            "the equations do not determine one solution: a nonzero function meets them and `conditions` "
            "without their sources, as in a resonance or a rigid motion. Add a condition that excludes it"
        )
