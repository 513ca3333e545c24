"""Reject a problem with many coordinates that evenly spread points cannot solve."""

import numpy as np
import sympy

from pinn_priors.errors import InvalidValueError, KeyPath
from pinn_priors.problems.geometry.sampling import sample_region_points
from pinn_priors.problems.model import MAX_GRID_COORDINATES, TIME, Condition, Problem

POINT_COUNT = 2**13
"""The number of points at which a prescribed function is sampled."""
MIN_EFFECTIVE_POINT_COUNT = 8
"""A function that fewer of them carry is met by about one collocation point per step, or by none."""


def check_high_dimensional(problem: Problem) -> None:
    """Raise InputError if `problem` has many coordinates, and a feature that is unsupported in them."""
    if not problem.is_high_dimensional:
        return
    if problem.is_reconstruction:
        raise _build_error(("data",), "must determine an unknown field or missing conditions", "Remove them")
    for jump in problem.jump_conditions:
        raise _build_error(jump.key, "has an interface or a delta", "Smooth it with tanh or a wide Gaussian")
    for condition in problem.conditions:
        if condition.point_sources:
            raise _build_error(condition.key, "has a delta", "Replace it by a wide Gaussian")
        integrals = problem.find_integrals(*problem.list_with_integrands(condition.residual))
        if any(len(integral.coordinates) > MAX_GRID_COORDINATES for integral in integrals):
            raise _build_error(
                condition.key, "needs an integral over the domain", "Prescribe a value at one point instead"
            )
        if set(condition.region.at) <= {TIME} and not condition.region.surface:
            _check_concentration(problem, condition)


def _build_error(key: KeyPath, description: str, hint: str) -> InvalidValueError:
    """Return the error for the unsupported entry at `key`, with its `description` and the remedy `hint`."""
    message = f"{description}, which is unsupported in more than {MAX_GRID_COORDINATES} coordinates."
    return InvalidValueError(key, f"{message} {hint}.")


@np.errstate(all="ignore")
def _count_effective_points(values: np.ndarray) -> np.ndarray:
    """Return [column]: the number of rows of `values`, [point, column], that carry its variation.

    It is (sum of squares)^2 / (sum of fourth powers) of the deviations from the median, or 0 without any.
    """
    finite_values = np.nan_to_num(values, posinf=0, neginf=0)
    magnitudes = abs(finite_values - np.median(finite_values, axis=0))
    squares = (magnitudes / magnitudes.max(0)) ** 2
    return np.nan_to_num(squares.sum(0) ** 2 / (squares**2).sum(0))


def _check_concentration(problem: Problem, condition: Condition) -> None:
    """Raise InputError if a source or an initial value in `condition` of `problem` fills almost no volume.

    Training and scoring would both miss it, and so agree on a wrong solution. Each summand counts alone, so
    that a broad one cannot hide a peak.
    """
    fixed_values = {sympy.Symbol(name): sympy.Float(value) for name, value in condition.region.at.items()}
    coordinates = set(map(sympy.Symbol, problem.domain))
    terms = [term for term in _list_summands(condition.residual) if term.free_symbols <= coordinates]
    terms = [term for term in (term.xreplace(fixed_values) for term in terms) if term.free_symbols]
    points = sample_region_points(problem, POINT_COUNT, condition.region)
    effective_count = _count_effective_points(problem.evaluate(terms, points)).min(initial=POINT_COUNT)
    if effective_count < MIN_EFFECTIVE_POINT_COUNT:
        raise InvalidValueError(
            condition.key,
            f"has a term that is concentrated in less than {MIN_EFFECTIVE_POINT_COUNT / POINT_COUNT:.1%} of "
            f"the domain, which collocation points miss in {len(problem.coordinates)} coordinates. "
            "Narrow the domain, or write the equations for the logarithm of a density.",
        )


def _list_summands(expression: sympy.Expr) -> list[sympy.Expr]:
    """Return the summands of `expression`, with those of a sum that has a constant factor listed apart."""
    summands = []
    for term in sympy.Add.make_args(expression):
        _, factor = term.as_coeff_Mul()
        summands += _list_summands(factor) if factor.is_Add else [factor]
    return summands
