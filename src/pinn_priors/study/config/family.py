"""Translate an experiment's `family` into the `parameters` of its problems."""

from collections.abc import Mapping
from typing import Any

from pinn_priors.errors import InvalidValueError, format_suggestion
from pinn_priors.problems.schema import define_problem
from pinn_priors.study.config.cases import Blocks, read_named_blocks
from pinn_priors.study.config.experiments import Experiment


def translate_family(blocks: Blocks, experiment: Experiment) -> Blocks:
    """Return `blocks`, the content of `params.yaml`, with the constants in `experiment.family` as parameters.

    Only the problems of `experiment` change. Raises InvalidValueError if one lacks such a constant, or is
    invalid with it as a parameter.
    """
    if not experiment.family:
        return blocks
    problems = dict(blocks["problems"])
    for name in read_named_blocks(blocks, "problems", "problems", experiment.problems):
        problems[name] = _convert_to_parameters(problems[name], experiment.family)
        try:
            define_problem(problems[name])
        except InvalidValueError as error:
            raise InvalidValueError(("family",), f"makes the problem {name} invalid: {error}") from None
    return {**blocks, "problems": problems}


def _convert_to_parameters(block: Mapping[str, Any], ranges: Mapping[str, list[float]]) -> dict[str, Any]:
    """Return the problem `block` with the constants in `ranges`, name -> [low, high], as parameters."""
    constants = block.get("constants") or {}
    for name in ranges:
        if name not in constants:
            hint = format_suggestion(name, constants)
            raise InvalidValueError(("family", name), f"is not a constant of the problem. {hint}")
    return {
        **block,
        "constants": {name: value for name, value in constants.items() if name not in ranges},
        "parameters": {**(block.get("parameters") or {}), **ranges},
    }
