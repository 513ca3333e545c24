"""Parse the arguments of a Python call or a command by the same rules as `params.yaml`."""

from collections.abc import Collection, Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from pinn_priors.errors import InputError, InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.io.yaml import open_yaml_document
from pinn_priors.problems.model import Problem
from pinn_priors.problems.parsing.quoting import quote_value
from pinn_priors.registry import OPTIMIZERS
from pinn_priors.study.config.experiments import SEED_LIMIT, Params
from pinn_priors.study.config.networks import (
    NETWORK_SCHEMAS,
    NetworkArgument,
    parse_network_block,
    parse_network_or_class,
)
from pinn_priors.study.config.recipes import read_recipe, resolve_recipe
from pinn_priors.study.planning.plan import PARAMS
from pinn_priors.training.settings import AUTO, Network, Recipe, Settings


def parse_name_or_block(option: str, text: str) -> str | Mapping[str, Any]:
    """Return `text`, the value of `--option`: parsed as YAML if it starts with a brace, else unchanged."""
    if not text.lstrip().startswith("{"):
        return text
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError, TypeError):
        raise InputError(
            f"--{option} is {quote_value(text)}, which is not valid YAML. "
            "Write a block like '{key: 1, other: 2}'."
        ) from None


def _read_study_block(section: str, name: str, builtin_names: Collection[str]) -> Any:
    """Return the unparsed entry `name` in `section` of the working directory's `params.yaml`.

    Raises InvalidValueError if it is missing, suggesting a similar name from there or from `builtin_names`.
    """
    blocks = {}
    if PARAMS.exists():
        with open_yaml_document(PARAMS) as data:
            blocks = getattr(Params.read(data), section)
    if name not in blocks:
        hint = format_suggestion(name, [*builtin_names, *blocks])
        raise InvalidValueError((), f"is {name[:60]}, which is neither built in nor in ./{PARAMS}. {hint}")
    return blocks[name]


def _parse_network_argument(argument: NetworkArgument) -> Network:
    """Return the network specification, a builder and its options, for a caller's `argument`.

    That is a built-in name, a name in `params.yaml`, an import path, a mapping of options, or a class.
    """
    if isinstance(argument, str) and argument not in (*NETWORK_SCHEMAS, "auto") and ":" not in argument:
        return parse_network_block(argument, _read_study_block("networks", argument, NETWORK_SCHEMAS))
    return parse_network_or_class(argument)


def _get_recipe_block(recipe: str | Mapping[str, Any] | None) -> Any:
    """Return the unparsed training settings for `recipe`: a mapping or None as it is, or a name resolved.

    The name is that of an optimizer, or of an entry under `recipes` in `params.yaml`.
    """
    if not isinstance(recipe, str):
        return recipe
    if recipe in OPTIMIZERS:
        return {"optimizer": recipe}
    return _read_study_block("recipes", recipe, OPTIMIZERS)


def read_arguments(
    problem: Problem,
    networks: Mapping[str, NetworkArgument],
    recipe: str | Mapping[str, Any] | None,
    seed: int,
) -> Settings:
    """Validate a caller's arguments, and return the settings of one run on `problem` with `seed`.

    `networks` has a network's name, options or class at "state", and at "control" for controls or unknown
    fields.
    `recipe` is a mapping of training settings, the name of an optimizer or of a recipe in `params.yaml`, or
    None for the defaults.
    """
    if type(seed) is not int or not 0 <= seed < SEED_LIMIT:
        raise InputError(f"seed is {seed!r}. Give an integer from 0 to 2^32 - 1.")
    roles = ("state", "control") if problem.controls or problem.unknown_fields else ("state",)
    parsed_networks = {}
    for role in roles:
        with prefix_error_path(role):
            parsed_networks[role] = _parse_network_argument(networks[role])
    with prefix_error_path("recipe"):
        resolved_recipe = resolve_recipe(read_recipe(_get_recipe_block(recipe)), problem)
        if isinstance(resolved_recipe, Recipe) and AUTO in parsed_networks.values():
            raise InvalidValueError(
                (),
                "has `method: train`, but the network auto requires `method: network`. "
                "Set that method, or name another network.",
            )
    return Settings(problem, parsed_networks, resolved_recipe, seed)
