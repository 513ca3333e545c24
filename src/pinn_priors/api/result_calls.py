"""Evaluate a result's fields and their standard deviations at the arguments of a call."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pinn_priors.api.result_files import AnySolution
from pinn_priors.errors import InputError
from pinn_priors.methods.elements.solution import Solution
from pinn_priors.problems.model import TIME, CoordinateArrays, Problem
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.point_checks import find_inside_points

FieldValues = dict[str, np.ndarray]
"""Field name -> its values."""


def bind_arguments(
    problem: Problem,
    input_names: Sequence[str],
    positional: Sequence[ArrayLike],
    named: Mapping[str, ArrayLike],
) -> dict[str, ArrayLike]:
    """Return input name -> values, for a call of a result of `problem` with `positional` and `named` values.

    Positional values are in the order of `input_names`, but with `t` first. Raises TypeError unless every
    input is given once, or the named ones suffice for an unknown field.
    """
    names = sorted(input_names, key=lambda name: name != TIME)
    points = dict(zip(names, positional, strict=False)) | dict(named)
    is_unambiguous = set(points) <= set(names) and len(points) == len(positional) + len(named)
    is_partial_call = not positional and _list_evaluable_unknown_fields(problem, points)
    if is_unambiguous and (len(points) == len(names) or is_partial_call):
        return points
    signature = ", ".join(f"{name}=..." for name in names)
    missing = [parameter for parameter in problem.parameters if parameter.name not in points]
    if is_unambiguous and missing:
        ranges = ", ".join(f"{axis.name} in [{axis.low:g}, {axis.high:g}]" for axis in missing)
        raise TypeError(f"The call has no value for the parameter {ranges}. Use result({signature}).")
    raise TypeError(
        f"The call has {len(positional)} positional arguments and the names {list(named)}. "
        f"Give each coordinate once: result({signature})."
    )


def evaluate_fields(problem: Problem, solution: AnySolution, points: Mapping[str, ArrayLike]) -> FieldValues:
    """Return the fields of `solution` of `problem` at `points`, input name -> values, with NaN outside.

    If `points` lacks an input, the result has only the unknown fields that do not depend on it.
    """
    if len(points) == len(solution.coordinates):
        return solution.at(points)

    def evaluate_networks(columns: CoordinateArrays, names: Sequence[str]) -> FieldValues:
        values = solution.evaluate_partials([Partial(name) for name in names], columns)
        return {partial.field: column for partial, column in values.items()}

    return _evaluate_inside(problem, solution, points, evaluate_networks)


def evaluate_standard_deviations(
    problem: Problem, solution: AnySolution, points: Mapping[str, ArrayLike]
) -> FieldValues:
    """Return the posterior standard deviations of the fields that `evaluate_fields` returns at `points`.

    Raises InputError unless `solution` of `problem` is a reconstruction with a posterior.
    """
    if isinstance(solution, Solution) or solution.reconstruction is None:
        raise InputError(
            "The result has no standard deviations of fields. They require a finished solve of a problem "
            "with `unknown_fields`, or with `data` in place of missing conditions."
        )
    return _evaluate_inside(problem, solution, points, solution.reconstruction.evaluate_standard_deviations)


def _list_evaluable_unknown_fields(problem: Problem, points: Mapping[str, ArrayLike]) -> list[str]:
    """Return the names of the unknown fields of `problem` whose coordinates are all in `points`."""
    return [field.name for field in problem.unknown_fields if set(field.coordinates) <= set(points)]


def _evaluate_inside(
    problem: Problem,
    solution: AnySolution,
    points: Mapping[str, ArrayLike],
    evaluate: Callable[[CoordinateArrays, Sequence[str]], FieldValues],
) -> FieldValues:
    """Return `evaluate(columns, field_names)` in the broadcast shape of `points`, with NaN outside `problem`.

    The columns are flat, in the internal ranges of `solution`, and have the midpoint of each input that
    `points` lacks. The fields are those that depend on no such input.
    """
    arrays = np.broadcast_arrays(*(np.asarray(values, float) for values in points.values()))
    given = problem.from_actual(dict(zip(points, arrays, strict=True)), solution.unknowns)
    is_inside = np.broadcast_to(find_inside_points(problem, given, problem.inputs), arrays[0].shape)
    columns = {name: np.full(is_inside.sum(), axis.midpoint) for name, axis in problem.inputs.items()}
    columns |= {name: values[is_inside] for name, values in given.items()}
    is_complete = len(points) == len(columns)
    names = problem.names if is_complete else _list_evaluable_unknown_fields(problem, points)
    fields = {name: np.full(is_inside.shape, np.nan) for name in names}
    for name, values in evaluate(columns, names).items():
        fields[name][is_inside] = values
    return fields
