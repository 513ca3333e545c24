"""A step of the pipeline, identified by a hash of everything that determines its result."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pinn_priors.io.files import compute_checksum
from pinn_priors.metrics.schema import ESTIMATE_IMPORT_PATH
from pinn_priors.registry import NETWORKS, OPTIMIZERS, get_import_path
from pinn_priors.study.cache.fingerprint import PACKAGE, Fingerprint, FingerprintCache, compute_short_hash
from pinn_priors.study.cache.table_digests import replace_tables_with_checksums
from pinn_priors.training.settings import ADAPTERS, AUTO, Recipe

STEP_KIND_BY_METHOD = {"train": "train", "solve": "solve", "network": "solve", "elements": "elements"}
"""The kind of step that produces a run, by its recipe's `method`."""

TORCH_OPTIMIZER_MODULE = "torch.optim"
"""Its optimizers enter a step's id through torch's version, not through their code."""


MAX_CACHED_SETUPS = 10_000
"""Bounds the memory of a `SetupCache` that outlives its plan."""

Value = TypeVar("Value")


def get_step_import_path(kind: str) -> str:
    """Return the "module:function" path that executes pipeline steps of `kind`, such as "train"."""
    return f"pinn_priors.study.steps.{kind}:run"


def get_run_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a run's serialized settings: `settings["run"]` if present, and otherwise `settings` itself.

    `settings` belong to the pipeline step that produces the run, or to one that reads it.
    """
    return settings.get("run", settings)


def list_recipe_import_paths(recipe: Mapping[str, Any]) -> list[str]:
    """Return the "module:name" paths of the optimizers, samplers and other components that a run may load.

    `recipe` has the run's serialized training or solver settings.
    """
    if "stages" not in recipe:
        if recipe["method"] == "elements":
            return []
        # The solver generates its own recipes, from any built-in component.
        return [*OPTIMIZERS.values(), *ADAPTERS.values(), NETWORKS[AUTO.builder]]
    parsed_recipe = Recipe.from_dict(recipe)
    names = []
    for stage in parsed_recipe.stages:
        names += [get_import_path(stage.optimizer), stage.plugin or ""]
    # Whether the noise levels are estimated depends on the problem, which the recipe does not show.
    names.append(ADAPTERS["noise"])
    names += [*parsed_recipe.adapters, parsed_recipe.sampling, *parsed_recipe.weights]
    return [name for name in names if ":" in name]


def list_import_paths(kind: str, settings: dict[str, Any]) -> tuple[str, ...]:
    """Return the "module:name" paths of the code that a pipeline step of `kind` with `settings` loads.

    The step's own function is first, then its networks, training components and metrics, sorted. The
    optimizers of `torch.optim` are omitted.
    """
    run_settings = get_run_settings(settings)
    networks = run_settings.get("networks", {}).values()
    import_paths = {get_import_path(network["builder"]) for network in networks}
    if "recipe" in run_settings:
        import_paths.update(list_recipe_import_paths(run_settings["recipe"]))
    import_paths.update(settings.get("metrics", {}).values())
    if settings.get("estimate"):
        import_paths.add(ESTIMATE_IMPORT_PATH)
    hashed_paths = sorted(path for path in import_paths if not path.startswith(TORCH_OPTIMIZER_MODULE))
    return (get_step_import_path(kind), *hashed_paths)


def list_plugin_import_paths(settings: dict[str, Any]) -> list[str]:
    """Return the "source:name" paths of the user's plug-ins in a pipeline step's serialized `settings`."""
    return [path for path in list_import_paths("", settings) if not path.startswith(f"{PACKAGE.name}.")]


def select_plugin_networks(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the serialized plug-in networks in a pipeline step's `settings`, by "state" or "control"."""
    networks = get_run_settings(settings).get("networks", {})
    plugin_paths = list_plugin_import_paths(settings)
    return {role: network for role, network in networks.items() if network["builder"] in plugin_paths}


def compute_plugin_key(settings: dict[str, Any]) -> str:
    """Return a hash of the plug-ins, and their options, in a pipeline step's serialized `settings`."""
    stages = get_run_settings(settings).get("recipe", {}).get("stages", ())
    optimizer_options = [stage["options"] for stage in stages if stage["options"]]
    options = [select_plugin_networks(settings), optimizer_options]
    return compute_short_hash(json.dumps([list_plugin_import_paths(settings), options], default=str))


@dataclass(frozen=True)
class Step:
    """A cached unit of work. The field names are keys of job files and manifests."""

    id: str
    """A readable label, followed by a hash of the other fields."""
    kind: str
    """The name of the module in `study.steps` that runs it."""
    settings: dict[str, Any]
    inputs: dict[str, str]
    """The id of each step that this one reads, by name."""
    code: str
    """The hash of the source code that it imports."""
    libraries: dict[str, str]
    """The version of each library that it imports."""
    uses: dict[str, str | None] = field(default_factory=dict)
    """The hash of each file that its plug-ins import or open, by path."""


class SetupCache(Generic[Value]):
    """Caches `compute(kind, settings)` for steps that differ only in their seed, which it must not read.

    Planning gives such steps the same objects as the other values of their settings, so the key is those
    objects' identities. They must not be mutated while the cache is in use.
    """

    def __init__(self, compute: Callable[[str, dict[str, Any]], Value]) -> None:
        """Create an empty cache of `compute(kind, settings)` for pipeline steps, which ignores their seed."""
        self._compute = compute
        self._entries: dict[tuple[Any, ...], tuple[Value, list[Any]]] = {}

    def get_value(self, kind: str, settings: dict[str, Any]) -> Value:
        """Return `compute(kind, settings)` for a pipeline step, cached across its seeds."""
        items = [item for item in settings.items() if item[0] not in ("seed", "run")]
        items += [item for item in settings.get("run", {}).items() if item[0] != "seed"]
        key = (kind, *[(name, id(value)) for name, value in items])
        if key not in self._entries:
            if len(self._entries) == MAX_CACHED_SETUPS:
                self._entries.clear()
            # The entry refers to the objects, so that their identities cannot be reused.
            self._entries[key] = (self._compute(kind, settings), items)
        return self._entries[key][0]


class _Setup(NamedTuple):
    """What determines a step's result, apart from its seed and its inputs."""

    digest: str
    fingerprint: Fingerprint
    file_digests: dict[str, str | None]


def _remove_seed(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a pipeline step's `settings` without "seed", which is under "run" if that exists."""
    if "run" in settings:
        return settings | {"run": _remove_seed(settings["run"])}
    return {key: value for key, value in settings.items() if key != "seed"}


class StepFactory:
    """Creates steps, and reads each source file only once.

    `plugin_files` lists the files that plug-ins depend on, by `compute_plugin_key`.
    """

    def __init__(self, plugin_files: Mapping[str, Iterable[str]] | None = None) -> None:
        """Create a factory of pipeline steps, with empty caches of source hashes.

        `plugin_files` has the paths of the files that plug-ins depend on, by a hash of plug-ins and options.
        """
        self._fingerprints = FingerprintCache()
        self._setups = SetupCache(self._compute_setup)
        self.plugin_files = plugin_files or {}

    def create_step(self, kind: str, label: str, settings: dict[str, Any], inputs: dict[str, str]) -> Step:
        """Return a pipeline step of `kind` with `settings`. `inputs` has the ids of steps it reads, by name.

        Its id is `label`, then a hash of these and of the code, libraries and plug-in files that it uses.
        """
        setup = self._setups.get_value(kind, settings)
        seed = get_run_settings(settings).get("seed")
        step_id = f"{label}-{compute_short_hash(ascii([setup.digest, seed, inputs]))}"
        return Step(step_id, kind, settings, inputs, **setup.fingerprint, uses=setup.file_digests)

    def _compute_setup(self, kind: str, settings: dict[str, Any]) -> _Setup:
        """Return the seed-independent hashes of a pipeline step of `kind` with `settings`.

        They are (overall digest, code hash and library versions, hash of each plug-in file by path).
        """
        file_names: tuple[str, ...] = ()
        if self.plugin_files:
            file_names = tuple(sorted(self.plugin_files.get(compute_plugin_key(settings), ())))
        fingerprint = self._fingerprints.compute_fingerprint(list_import_paths(kind, settings), file_names)
        file_digests = {name: self._fingerprints.compute_path_digest(Path(name)) for name in file_names}
        # The id omits the files' directories, which differ between machines.
        portable_digests = [(Path(name).name, digest) for name, digest in file_digests.items()]
        identity = [
            kind,
            replace_tables_with_checksums(_remove_seed(settings)),
            fingerprint,
            portable_digests,
        ]
        return _Setup(compute_checksum(json.dumps(identity, default=str).encode()), fingerprint, file_digests)


def is_current(step: Step) -> bool:
    """Return True if the code, libraries and plug-in files of the pipeline `step` are still as planned."""
    existing_files = [name for name in step.uses if Path(name).is_file()]
    step_factory = StepFactory({compute_plugin_key(step.settings): existing_files})
    label = step.id.rpartition("-")[0]
    return step_factory.create_step(step.kind, label, step.settings, step.inputs).id == step.id
