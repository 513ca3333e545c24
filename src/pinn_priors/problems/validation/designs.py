"""Validate a problem, and one with parameters at several of its designs."""

from pinn_priors.errors import InvalidValueError
from pinn_priors.problems.model import Problem
from pinn_priors.problems.validation.exact_solution import check_exact_solution
from pinn_priors.problems.validation.high_dimensional import check_high_dimensional
from pinn_priors.problems.validation.well_posedness import check_variables_are_used, check_well_posed

GENERIC_FRACTION = 0.618
"""A design at this fraction of each range is unlikely to make a term vanish, as the midpoint 0 does."""


def check_problem(problem: Problem) -> None:
    """Raise InputError if `problem` is not well posed, or if its exact solution does not satisfy it.

    With parameters, that is checked at a generic design, and with all of them at either end of their ranges.
    """
    check_variables_are_used(problem)
    if not problem.parameters:
        _check_design(problem)
        return
    generic_design = {axis.name: axis.low + GENERIC_FRACTION * axis.length for axis in problem.parameters}
    _check_design(problem.fix_parameters(generic_design))
    lowest_design = {axis.name: axis.low for axis in problem.parameters}
    highest_design = {axis.name: axis.high for axis in problem.parameters}
    for design in (lowest_design, highest_design):
        try:
            _check_design(problem.fix_parameters(design))
        except InvalidValueError as error:
            values = ", ".join(f"{name} = {value:g}" for name, value in design.items())
            raise InvalidValueError(error.key, f"with {values} {error.detail}") from None


def _check_design(problem: Problem) -> None:
    """Raise InputError if `problem`, which has no parameters, or its exact solution is invalid."""
    check_high_dimensional(problem)
    check_well_posed(problem)
    check_exact_solution(problem)
