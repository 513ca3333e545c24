"""Validate a study's experiments and expand them into single runs."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pinn_priors.errors import InvalidValueError, prefix_error_path
from pinn_priors.metrics.schema import RESERVED_COLUMNS
from pinn_priors.study.config.cases import (
    Blocks,
    Case,
    Pairing,
    read_block,
    read_named_blocks,
)
from pinn_priors.study.config.diagnostics import select_diagnostics
from pinn_priors.study.config.error_estimate import is_estimate_claimed, is_estimate_requested
from pinn_priors.study.config.experiments import (
    MAX_RUNS,
    Experiment,
    Params,
    apply_overrides,
    check_name,
    read_arms,
    sort_experiments,
)
from pinn_priors.study.config.family import translate_family
from pinn_priors.study.config.import_paths import check_import_path
from pinn_priors.study.config.networks import NETWORK_SCHEMAS
from pinn_priors.study.planning.matching import Match
from pinn_priors.study.planning.tuning import Tuning
from pinn_priors.training.settings import Recipe, Settings

BLOCK_SECTIONS = ("problems", "networks", "recipes")
"""The sections of `params.yaml` whose blocks an experiment selects and may override."""


class Labels(NamedTuple):
    """The labels that identify a run in the tables. The field names are column names."""

    experiment: str
    arm: str
    problem: str = ""
    state: str = ""
    control: str | None = None
    seed: int = 0
    swept: str | None = None
    """The name of the swept constant or setting, which has `value` in this run."""
    value: float | None = None

    @property
    def case(self) -> str:
        """The sweep point as "name=value", or "" without a sweep."""
        return f"{self.swept}={self.value:.12g}" if self.swept else ""

    @property
    def pairing(self) -> str:
        """The networks' names as "state/control", or only the state network's name."""
        return "/".join(filter(None, (self.state, self.control)))

    @property
    def warm_start_key(self) -> tuple[str, str, str | None, int]:
        """(problem, state network, control network, seed), shared with the run whose weights it loads."""
        return self.problem, self.state, self.control, self.seed


@dataclass(frozen=True, eq=False)
class Run:
    """A planned run. `settings` and `parent` determine its numerical result."""

    labels: Labels
    settings: Settings
    structure: str
    """The result of `classify_problem_structure` for its problem."""
    parent: "Run | None"
    """The run whose final weights it starts from."""
    tuning: Tuning | None = None
    match: Match | None = None
    candidate_index: int | None = None
    """The index into the tuning's candidates if the run is a tuning trial, else None."""
    operation_count: int | None = None
    """The floating-point operations of one optimizer step, once the run is matched."""
    metrics: Mapping[str, str] = field(default_factory=dict)
    """The import paths of the plug-in metrics, by name. A trial has only the one that its tuning uses."""
    diagnostics: tuple[str, ...] = ()
    """Those of "kernel" and "forecast" that its experiment requests."""
    has_estimate: bool = False
    """Whether its error is estimated without a reference."""

    @property
    def is_trial(self) -> bool:
        """Whether the run evaluates a candidate of a hyperparameter search."""
        return self.candidate_index is not None


def expand_experiments(params: Params) -> list[Run]:
    """Validate the study configuration `params`, and return its planned runs without hyperparameter trials.

    A run comes after the run whose weights it starts from.
    """
    _check_names_and_metrics(params)
    blocks = _collect_validated_blocks(params)
    arms_by_experiment = {name: read_arms(name, block, params) for name, block in params.experiments.items()}
    runs_by_experiment: dict[str, list[Run]] = {}
    run_count = 0
    for name in sort_experiments(arms_by_experiment):
        runs_by_experiment[name] = []
        for arm, experiment in arms_by_experiment[name].items():
            key = ("experiments", name, "arms", arm) if experiment.arms else ("experiments", name)
            if experiment.estimate is None and is_estimate_claimed(params.claims):
                experiment = experiment.model_copy(update={"estimate": True})
            runs = _expand_arm(Labels(name, arm), experiment, blocks, runs_by_experiment, params.metrics)
            with prefix_error_path(*key):
                for run in runs:
                    runs_by_experiment[name].append(run)
                    run_count += 1 + _count_new_trials(run, experiment)
                    if run_count > MAX_RUNS:
                        raise InvalidValueError(
                            (),
                            f"exceeds the study's limit of {MAX_RUNS} runs. Use fewer seeds, or two studies.",
                        )
    return list(itertools.chain(*runs_by_experiment.values()))


def _check_names_and_metrics(params: Params) -> None:
    """Raise InvalidValueError if the study configuration `params` has an unusable name or plug-in metric.

    A metric must have an existing file or package, and must not be named like a built-in result column.
    """
    for section in (*BLOCK_SECTIONS, "experiments", "claims", "metrics"):
        for name in getattr(params, section):
            check_name(section, name)
    for name, import_path in params.metrics.items():
        if name in RESERVED_COLUMNS:
            raise InvalidValueError(
                ("metrics", name), "is already a column of the table of runs. Choose another name."
            )
        check_import_path(("metrics", name), import_path)


def _collect_validated_blocks(params: Params) -> Blocks:
    """Validate the problems, networks and recipes of the study `params`, and return their unparsed entries.

    The result is keyed by section and then by name, with None for each built-in network that is not
    redefined.
    """
    blocks = {section: getattr(params, section) for section in BLOCK_SECTIONS}
    blocks["networks"] = dict.fromkeys([*NETWORK_SCHEMAS, "auto"]) | blocks["networks"]
    for section in BLOCK_SECTIONS:
        for name in blocks[section]:
            read_block(blocks, section, name)
    return blocks


def _count_new_trials(run: Run, experiment: Experiment) -> int:
    """Return how many hyperparameter trials, candidates times trial seeds, `run` adds to the study.

    All seeds of `experiment` share the trials, so the result is 0 except for its first seed.
    """
    if run.tuning is None or run.labels.seed != experiment.seeds[0]:
        return 0
    return len(run.tuning.candidates) * len(run.tuning.seeds)


def _find_parents(experiment: Experiment, runs_by_experiment: Mapping[str, list[Run]]) -> dict[Any, Run]:
    """Return the runs from whose weights `experiment` starts, by (problem, state, control, seed) labels.

    Each is the last such run in `runs_by_experiment[experiment.start_from]`. Without `start_from` there are
    none.
    """
    runs = runs_by_experiment.get(experiment.start_from or "", ())
    parents = {run.labels.warm_start_key: run for run in runs}
    if any(parent.match or parent.tuning for parent in parents.values()):
        raise InvalidValueError(
            ("start_from",),
            f"is {experiment.start_from}, which is tuned or matched. "
            "Replace its `tune` or `match` by the resulting settings.",
        )
    return parents


def _expand_arm(
    labels: Labels,
    experiment: Experiment,
    blocks: Blocks,
    runs_by_experiment: Mapping[str, list[Run]],
    metrics: Mapping[str, str],
) -> Iterator[Run]:
    """Yield the runs of `experiment`, one variant, for each problem, network pair, seed and sweep value.

    `labels` has the experiment's and the variant's names, `blocks` the unparsed sections of `params.yaml`,
    `runs_by_experiment` earlier runs to start from, and `metrics` the plug-in metrics' import paths by name.
    Nothing is validated before the first run is requested.
    """
    blocks = translate_family(apply_overrides(blocks, experiment.set), experiment)
    experiment.check_consistency()
    swept_setting, values = next(iter(experiment.sweep.items()), (None, []))
    swept_label = swept_setting and swept_setting.rpartition(".")[2]
    parents = _find_parents(experiment, runs_by_experiment)
    for name, problem in read_named_blocks(blocks, "problems", "problems", experiment.problems).items():
        base_case = Case.from_experiment(experiment, blocks, name, problem)
        cases: dict[float | None, Case] = {None: base_case}
        if swept_setting:
            cases = {float(value): base_case.apply_sweep_value(swept_setting, value) for value in values}
        for state, control in base_case.pairings:
            pairing_labels = labels._replace(problem=name, swept=swept_label, state=state, control=control)
            yield from _expand_pairing(pairing_labels, cases, parents, metrics)


def _expand_pairing(
    labels: Labels, cases: Mapping[float | None, Case], parents: Mapping[Any, Run], metrics: Mapping[str, str]
) -> Iterator[Run]:
    """Yield a run for each seed and sweep value, with the problem and the networks that `labels` names.

    `cases` has the problem and settings by sweep value (None without a sweep), `parents` the runs to start
    from by `Labels.warm_start_key`, and `metrics` the plug-in metrics' import paths by name.
    """
    pairing = Pairing(labels.state, labels.control)
    experiment = next(iter(cases.values())).experiment
    tunings = {}
    matches = {}
    for value, case in cases.items():
        tunings[value] = Tuning.from_case(case, pairing, metrics)
        matches[value] = Match.from_case(case)
    diagnostics = {value: select_diagnostics(case, tunings[value]) for value, case in cases.items()}
    for seed in experiment.seeds:
        parent = parents.get(labels._replace(seed=seed).warm_start_key)
        for value, case in cases.items():
            settings = case.build_settings(pairing, seed)
            _check_warm_start(experiment, parent, settings)
            tuning = tunings[value]
            tuning_metric = tuning.metric if tuning else None
            run = Run(
                labels._replace(seed=seed, value=value),
                settings,
                case.structure,
                parent,
                tuning,
                matches[value],
                metrics=metrics,
                diagnostics=diagnostics[value],
                has_estimate=is_estimate_requested(experiment, case.problem, tuning_metric),
            )
            yield run
            if experiment.curriculum:
                parent = run


def _check_warm_start(experiment: Experiment, parent: Run | None, settings: Settings) -> None:
    """Raise InvalidValueError unless a run of `experiment` with `settings` can load the weights of `parent`.

    `parent` is an earlier run. It may be None unless the experiment has `start_from`.
    """
    is_incompatible = parent and _get_weight_layout(parent.settings) != _get_weight_layout(settings)
    if experiment.start_from and (parent is None or is_incompatible):
        message = (
            f"is {experiment.start_from}, which has no run with the same problem, networks and seed. "
            "Use the same in both experiments."
        )
        raise InvalidValueError(("start_from",), message)
    if is_incompatible:
        message = (
            f"cannot transfer weights, since the sweep of {', '.join(experiment.sweep)} changes the "
            "networks. Remove `curriculum`."
        )
        raise InvalidValueError(("curriculum",), message)


def _get_weight_layout(settings: Settings) -> list[Any]:
    """Return a list of those run `settings` that must be equal for two runs to exchange network weights.

    It has the networks, the ansatz options, the parameters' names, the fields and the periodicity.
    """
    recipe = settings.recipe
    periodic_flags = [coordinate.periodic for coordinate in settings.problem.coordinates]
    ansatz = None
    if isinstance(recipe, Recipe):
        feature_source = settings.problem.definition if recipe.features else None
        ansatz = (recipe.derive_states, recipe.scaled, recipe.built_in, recipe.form, feature_source)
    parameter_names = [axis.name for axis in settings.problem.parameters]
    return [settings.networks, ansatz, parameter_names, settings.problem.fields, periodic_flags]
