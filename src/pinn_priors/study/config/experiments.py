"""The `experiments` of `params.yaml`: their keys, their arms, and the settings that they override."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pinn_priors.errors import InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.metrics.schema import BASE_ARM
from pinn_priors.problems.parsing.base_schema import Block, Names

MAX_RUNS = 100_000
"""The limit on a study's runs, tuning trials included. It bounds the time and memory of planning."""

MAX_SWEEP = 1000
"""The limit on a sweep's values, and on a tuning's combinations and seeds, for the same reason."""

SEED_LIMIT = 2**32
"""Seeds are unsigned 32-bit integers."""

MAX_NAME_BYTES = 60
"""The limit on a name's UTF-8 length. A step's directory name joins three names, in at most 255 bytes."""


def _expand_seed_count(value: Any) -> Any:
    """Return the seeds [0, ..., `value` - 1] if `value` is an int, and otherwise `value` unchanged.

    An excessive count is cut to one that still fails validation.
    """
    return list(range(min(value, MAX_RUNS + 1))) if type(value) is int else value


Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=SEED_LIMIT)]],
    Field(min_length=1, max_length=MAX_RUNS),
    BeforeValidator(_expand_seed_count),
]
SweepValues = Annotated[list[Any], Field(min_length=1, max_length=MAX_SWEEP)]


class Params(Block):
    """The top-level sections of `params.yaml`. The blocks inside them are validated separately."""

    problems: dict[str, Any] = {}
    networks: dict[str, Any] = {}
    recipes: dict[str, Any] = {}
    experiments: Annotated[dict[str, Any], Field(min_length=1)]
    claims: dict[str, Any] = {}
    metrics: dict[str, str] = {}
    names: dict[str, str] = {}


def is_number(value: Any) -> bool:
    """Return True if `value` is an int or a float, not a bool, within the finite range of a float."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


class Tune(Block):
    """An experiment's `tune` block: a `grid` of values by dotted key, a count of `seeds` and a `metric`."""

    grid: Annotated[dict[str, SweepValues], Field(min_length=1)]
    seeds: Annotated[int, Field(ge=1, le=MAX_SWEEP)] = 3
    metric: str | None = None


class Experiment(Block):
    """An experiment, or one of its arms. `docs/params.md` documents the keys."""

    title: str = ""
    description: str = ""
    problems: Annotated[Names, Field(min_length=1)]
    networks: Annotated[Names, Field(min_length=1)] = ["mlp"]
    state: Names = []
    control: Names = []
    recipe: str
    seeds: Seeds = [0]
    sweep: dict[str, SweepValues] = {}
    curriculum: bool = False
    start_from: str | None = None
    family: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] = {}
    set: dict[str, Any] = {}
    arms: dict[str, dict[str, Any] | None] = {}
    match: Literal["weights", "compute"] | None = None
    tune: dict[str, Any] | None = None
    kernel: bool = False
    forecast: bool = False
    estimate: bool | None = None

    def select_enabled_keys(self, *keys: str) -> list[str]:
        """Return those of the field names `keys` whose values here are neither false, empty nor None."""
        return [key for key in keys if getattr(self, key)]

    def uses_setting(self, dotted_key: str) -> bool:
        """Return True if `dotted_key`, a path in `params.yaml`, is under an entry that this experiment uses.

        The entries are its problems, its networks and its recipe (training settings).
        """
        networks = [*(self.state or self.networks), *(self.control or self.networks)]
        names_by_section = {"problems": self.problems, "networks": networks, "recipes": [self.recipe]}
        return any(
            dotted_key.startswith(f"{section}.{name}.")
            for section, names in names_by_section.items()
            for name in names
        )

    def check_consistency(self) -> None:
        """Raise an error if the keys contradict each other, or if the sweep or the seeds are invalid."""
        if len(self.sweep) > 1:
            raise InvalidValueError(
                ("sweep",),
                f"has more than one constant or setting: {', '.join(self.sweep)}. "
                "Keep one, and vary the others in `arms`.",
            )
        if self.curriculum and not self.sweep:
            raise InvalidValueError(
                ("curriculum",), "is true, but there is no numeric `sweep`. Add one, or remove `curriculum`."
            )
        comparison_keys = self.select_enabled_keys("tune", "match")
        warm_start_keys = self.select_enabled_keys("curriculum", "start_from")
        if comparison_keys and warm_start_keys:
            raise InvalidValueError(
                (comparison_keys[0],), f"cannot be used with {warm_start_keys[0]}. Remove one of the two."
            )
        for setting, values in self.sweep.items():
            self._check_sweep(setting, values)
        _check_distinct_values("seeds", self.seeds)

    def _check_sweep(self, setting: str, values: list[Any]) -> None:
        """Raise InvalidValueError unless the swept `values` are distinct finite numbers.

        `setting` is a constant's name, or a dotted path in `params.yaml`, which this experiment must use.
        """
        if "." in setting and not self.uses_setting(setting):
            raise InvalidValueError(
                ("sweep", setting),
                "is no setting of this experiment's problems, networks or recipe. "
                f"Name one of theirs, such as recipes.{self.recipe}.steps.",
            )
        for index, value in enumerate(values):
            if not is_number(value):
                hint = "It should be a finite number; write decimals with a point: 0.4, not 0,4."
                raise InvalidValueError(("sweep", setting, index), f"is {repr(value)[:60]}. {hint}")
        _check_distinct_values("sweep", values)


def _check_distinct_values(key: str, values: list[Any]) -> None:
    """Raise InvalidValueError at the configuration key `key` if `values` has a duplicate."""
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise InvalidValueError(
            (key,), f"repeats a value, {value}. List each once, with decimals written 0.4 and not 0,4."
        )


def check_name(*key: str) -> None:
    """Raise InvalidValueError unless the last element of the configuration path `key` is a usable name.

    That is up to 48 letters, digits, _ and -, so that it can name a directory.
    """
    name = key[-1]
    if not re.fullmatch(r"\w[\w-]{0,47}", name) or len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidValueError(key, "is not a usable name. Use up to 48 letters, digits, _ and -.")


def _expand_categorical_sweep(arm: str, experiment: Experiment) -> Iterator[tuple[str, Experiment]]:
    """Yield one (variant name, experiment) pair per value if `experiment` sweeps non-numeric values.

    Otherwise yield only (`arm`, `experiment`), where `arm` is the name of this variant of the experiment.
    Strings, booleans and lists cannot be plotted along an axis.
    """
    setting, values = next(iter(experiment.sweep.items()), ("", []))
    if len(experiment.sweep) != 1 or not experiment.uses_setting(setting) or all(map(is_number, values)):
        yield arm, experiment
        return
    for value in values:
        text = str(value).lower() if type(value) is bool else str(value)
        name = "_".join(re.findall(r"\w+", text))
        if experiment.arms:
            name = f"{arm}-{name}"
        check_name("sweep", setting, name)
        yield name, experiment.model_copy(update={"sweep": {}, "set": experiment.set | {setting: value}})


def _read_declared_arms(block: Any) -> dict[str, Experiment]:
    """Parse the experiment definition `block`, and return an `Experiment` per variant in its `arms`, by name.

    Without `arms`, the experiment itself is the only variant.
    """
    base = Experiment.read(block)
    if not base.arms:
        return {BASE_ARM: base}
    arms = {}
    for arm, overrides in base.arms.items():
        check_name("arms", arm)
        with prefix_error_path("arms", arm):
            arms[arm] = Experiment.read(block | (overrides or {}))
        arms[arm].set = base.set | arms[arm].set
    return arms


def read_arms(name: str, block: Any, params: Params) -> dict[str, Experiment]:
    """Return the arms (variants) of the experiment `name`, as an `Experiment` by arm name.

    `block` is its unparsed definition in the study configuration `params`. An arm is the experiment with some
    keys replaced and its `set` overrides extended. Each value of a non-numeric sweep also becomes an arm.
    """
    with prefix_error_path("experiments", name):
        declared_arms = _read_declared_arms(block)
        for experiment in declared_arms.values():
            if experiment.start_from and experiment.start_from not in params.experiments:
                hint = format_suggestion(experiment.start_from, params.experiments)
                raise InvalidValueError(
                    ("start_from",), f"is {experiment.start_from[:60]}, which names no experiment. {hint}"
                )
        named_arms: list[tuple[str, Experiment]] = []
        for arm, experiment in declared_arms.items():
            named_arms.extend(_expand_categorical_sweep(arm, experiment))
        arms = dict(named_arms)
        if len(arms) < len(named_arms):
            arm, _ = Counter(name for name, _ in named_arms).most_common(1)[0]
            raise InvalidValueError(
                ("sweep",), f"gives two arms one name, {arm}. List each value once, or define `arms`."
            )
    return arms


def sort_experiments(arms_by_experiment: Mapping[str, Mapping[str, Experiment]]) -> list[str]:
    """Return the experiment names in topological order, each after those whose weights it starts from.

    `arms_by_experiment` has each experiment's variants by name. A cycle raises InvalidValueError.
    """
    dependencies = {
        name: [arm.start_from for arm in arms.values() if arm.start_from]
        for name, arms in arms_by_experiment.items()
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = error.args[1]
        message = f"forms a cycle: {' -> '.join(cycle)}. Remove `start_from` from one of these experiments."
        raise InvalidValueError(("experiments", cycle[0], "start_from"), message) from None


def apply_overrides(
    blocks: Mapping[str, Any], overrides: Mapping[str, Any], key: str = "set"
) -> dict[str, Any]:
    """Return a copy of `blocks`, the sections of `params.yaml`, with `overrides`, values by dotted path, set.

    Errors are reported at `key`, the experiment's key that holds `overrides`.
    """
    result = dict(blocks)
    for dotted_key, value in overrides.items():
        section, _, remainder = dotted_key.partition(".")
        name, *path = remainder.split(".")
        if name not in blocks.get(section, ()) or not path:
            raise InvalidValueError((key, dotted_key), "names no setting. Write it like recipes.paper.steps.")
        result[section] = result[section] | {name: deepcopy(result[section][name]) or {}}
        parent = result[section][name]
        for component in path[:-1]:
            parent = parent.setdefault(component, {})
            if not isinstance(parent, dict):
                raise InvalidValueError(
                    (key, dotted_key),
                    f"indexes {component}, which is not a map. Set the whole value of {component}.",
                )
        if path[0] == "constants" and len(path) == 2 and path[1] not in parent:
            raise InvalidValueError(
                (key, dotted_key), f"names no constant. {format_suggestion(path[1], parent)}"
            )
        parent[path[-1]] = value
    return result
