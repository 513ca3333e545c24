"""A case: one problem of an experiment, with its recipe and networks after the experiment's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from pinn_priors.errors import InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.model import Problem
from pinn_priors.problems.schema import define_problem
from pinn_priors.study.config.experiments import Experiment, apply_overrides
from pinn_priors.study.config.networks import parse_network_block
from pinn_priors.study.config.recipes import read_recipe, resolve_recipe
from pinn_priors.training.settings import AUTO, Network, Recipe, Settings, Solver

Blocks = Mapping[str, Any]
"""The unparsed blocks of `params.yaml`, by section and then by name."""


class Pairing(NamedTuple):
    """The names of a run's `state` network and `control` network. Without controls the latter is None."""

    state: str
    control: str | None


def read_block(blocks: Blocks, section: str, name: str) -> Any:
    """Return `blocks[section][name]` parsed as a network, a problem or a recipe (training settings).

    `blocks` is the unparsed content of `params.yaml`, and `section` is "networks", "problems" or "recipes".
    """
    block = blocks[section][name]
    with prefix_error_path(section, name):
        if section == "networks":
            return parse_network_block(name, block)
        if section == "problems":
            return define_problem(block)
        return read_recipe(block)


def read_named_blocks(
    blocks: Blocks, section: str, key: str, names: list[str], override_key: str = "set"
) -> dict[str, Any]:
    """Parse the entries `names` of `blocks[section]`, and return the networks, problems or recipes by name.

    `blocks` is the content of `params.yaml` with an experiment's overrides. An unknown name is reported at
    the experiment's `key`. The entries were valid before the overrides, so an invalid one is at
    `override_key`.
    """
    for name in names:
        if name not in blocks[section]:
            hint = format_suggestion(name, blocks[section])
            raise InvalidValueError((key,), f"names {name}, which is not in {section}. {hint}")
    try:
        return {name: read_block(blocks, section, name) for name in names}
    except InvalidValueError as error:
        raise InvalidValueError((override_key,), f"makes a block invalid: {error}") from None


def define_with_constants(block: Mapping[str, Any], key: str, values: Mapping[str, float]) -> Problem:
    """Return the problem that the mapping `block` defines, with its constants overridden by `values`.

    `values` is keyed by constant name. Errors are reported at the configuration key `key`.
    """
    constants = block.get("constants") or {}
    for name in values:
        if name not in constants:
            raise InvalidValueError(
                (key, name), f"is not a constant of the problem. {format_suggestion(name, constants)}"
            )
    try:
        return define_problem({**block, "constants": {**constants, **values}})
    except InvalidValueError as error:
        raise InvalidValueError((key,), f"makes the problem invalid at {values}: {error}") from None


def classify_problem_structure(problem: Problem) -> str:
    """Return the class of `problem`: "ode", "control", "fokker_planck" or "pde".

    A state-space ODE is "control" if it has controls. Any other conservation law is "fokker_planck".
    """
    ode = Ode.from_problem(problem)
    if ode:
        return "control" if ode.controls else "ode"
    return "fokker_planck" if problem.is_conservation_law else "pde"


def _read_networks_by_role(
    experiment: Experiment, blocks: Blocks, override_key: str
) -> dict[str, dict[str, Network]]:
    """Return the networks of `experiment` as {"state" or "control": {name: network}}.

    A role that lists none takes the experiment's `networks`. They are parsed from `blocks`, the content of
    `params.yaml`, and an invalid one is reported at the configuration key `override_key`.
    """
    networks_by_role = {}
    for role, names in (("state", experiment.state), ("control", experiment.control)):
        key = role if names else "networks"
        networks_by_role[role] = read_named_blocks(
            blocks, "networks", key, names or experiment.networks, override_key
        )
    return networks_by_role


def _check_recipe_method(
    recipe: Recipe | Solver, experiment: Experiment, networks_by_role: Mapping[str, Mapping[str, Network]]
) -> None:
    """Raise InvalidValueError if the method of `recipe`, the training or solver settings, is unsuitable.

    A solver excludes warm starts and size matching in `experiment`. Plain training
    excludes the network `auto` in `networks_by_role`, which has the state and control networks by name.
    """
    if isinstance(recipe, Solver):
        keys = experiment.select_enabled_keys("curriculum", "start_from", "match")
        if keys:
            raise InvalidValueError(
                ("recipe",),
                f"is {experiment.recipe}, whose method {recipe.method} takes no {' or '.join(keys)}. "
                "Remove that key, or use `method: train`.",
            )
    elif any(AUTO in networks.values() for networks in networks_by_role.values()):
        raise InvalidValueError(
            ("recipe",),
            f"is {experiment.recipe}, which has `method: train`, but the network auto requires "
            "`method: network`. Set that method, or name another network.",
        )


@dataclass(frozen=True)
class Case:
    """One `problem` of an `experiment`, with the `recipe` and the networks that `blocks` define for it."""

    experiment: Experiment
    blocks: Blocks
    problem_name: str
    problem: Problem
    recipe: Recipe | Solver
    networks_by_role: Mapping[str, Mapping[str, Network]]
    """For "state" and "control", the networks by name."""

    @classmethod
    def from_experiment(
        cls,
        experiment: Experiment,
        blocks: Blocks,
        problem_name: str,
        problem: Problem,
        override_key: str = "set",
    ) -> Self:
        """Return `problem` combined with the training settings and networks that `experiment` selects.

        These are parsed from `blocks`, the content of `params.yaml`, where `problem` is called
        `problem_name`. An invalid entry is reported at `override_key`, the experiment's key that last changed
        `blocks`.
        """
        (recipe,) = read_named_blocks(blocks, "recipes", "recipe", [experiment.recipe], override_key).values()
        networks_by_role = _read_networks_by_role(experiment, blocks, override_key)
        _check_recipe_method(recipe, experiment, networks_by_role)
        try:
            resolved_recipe = resolve_recipe(recipe, problem)
        except InvalidValueError as error:
            raise InvalidValueError(
                ("recipe",), f"is {experiment.recipe}, which does not suit {problem_name}: its {error}"
            ) from None
        return cls(experiment, blocks, problem_name, problem, resolved_recipe, networks_by_role)

    def override_settings(self, key: str, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with the problem, training settings and networks reparsed after `overrides`.

        `overrides` has values by dotted path in `params.yaml`. Errors are reported at the experiment's `key`.
        """
        blocks = apply_overrides(self.blocks, overrides, key)
        problem = self.problem
        if any(dotted_key.startswith(f"problems.{self.problem_name}.") for dotted_key in overrides):
            (problem,) = read_named_blocks(blocks, "problems", "problems", [self.problem_name], key).values()
        return self.from_experiment(self.experiment, blocks, self.problem_name, problem, key)

    def apply_sweep_value(self, setting: str, value: float) -> Self:
        """Return a copy with `setting`, a dotted path in `params.yaml` or a constant, set to `value`."""
        if "." in setting:
            return self.override_settings("sweep", {setting: value})
        problem_block = self.blocks["problems"][self.problem_name]
        problem = define_with_constants(problem_block, "sweep", {setting: float(value)})
        return self.from_experiment(self.experiment, self.blocks, self.problem_name, problem)

    @cached_property
    def structure(self) -> str:
        """The class of the problem: "ode", "control", "fokker_planck" or "pde"."""
        return classify_problem_structure(self.problem)

    @property
    def pairings(self) -> list[Pairing]:
        """Every (state network name, control network name) pair. The latter is None if no field needs it."""
        has_control_role = self.problem.controls or self.problem.unknown_fields
        controls = list(self.networks_by_role["control"]) if has_control_role else [None]
        return [Pairing(state, control) for state in self.networks_by_role["state"] for control in controls]

    def build_settings(self, pairing: Pairing, seed: int = 0) -> Settings:
        """Return the settings of one run with `seed`. `pairing` names its state and control networks."""
        names = {"state": pairing.state, "control": pairing.control}
        networks = {role: self.networks_by_role[role][name] for role, name in names.items() if name}
        return Settings(self.problem, networks, self.recipe, seed)
