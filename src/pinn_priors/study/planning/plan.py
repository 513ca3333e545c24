"""Turn `params.yaml` into the steps that produce its results, without importing torch."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pinn_priors.errors import InvalidValueError
from pinn_priors.io.yaml import open_yaml_document
from pinn_priors.reporting.text.display_names import DisplayNames
from pinn_priors.study.cache.fingerprint import PACKAGE
from pinn_priors.study.cache.plugin_dependencies import collect_dry_run_reports, collect_plugin_files
from pinn_priors.study.config.claims import read_claims
from pinn_priors.study.config.experiments import Params
from pinn_priors.study.config.quantities import read_quantity_metrics
from pinn_priors.study.config.validation import check_selections, locate_plugin_option
from pinn_priors.study.planning.expansion import Labels, Run, expand_experiments
from pinn_priors.study.planning.report_inputs import collect_setups, compute_article_checksums
from pinn_priors.study.planning.step import (
    STEP_KIND_BY_METHOD,
    SetupCache,
    Step,
    StepFactory,
    compute_plugin_key,
    list_plugin_import_paths,
)
from pinn_priors.study.planning.tuning_and_matching import (
    TuningResults,
    generate_trials,
    match_runs,
    select_winners,
)
from pinn_priors.training.settings import Recipe

PARAMS = Path("params.yaml")
"""The file that defines the study in the working directory."""

PUBLISHED_TABLES = Path("data/published/tables.csv")
"""Optional values from the literature, with which the summary compares the study's results."""

PARAMETRIC_KIND = "family"
"""The value of the column `kind` for a problem with parameters, by which users select rows."""

MAX_CONSTANT_COLUMNS = 30
"""The limit on a problem's constants that become columns of the table of runs."""

_REPORT_INPUT_KEYS = ("measure", "own", "kernel", "forecast", "baseline", "minimiser")
"""The keys of a row that hold the ids of steps that the reports read."""


class PendingRun(NamedTuple):
    """A run whose settings await tuning: its `labels`, and the step id of one of its trials."""

    labels: Labels
    trial_id: str


@dataclass
class Plan:
    """The steps of a study, and the rows that connect them to its runs."""

    steps: dict[str, Step] = field(default_factory=dict)
    """By id, every step after its inputs. Experiments that need the same step share it."""
    groups: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """Each step's group key, by id. Steps of one group may share a job."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    """Each run's labels, with the ids of its steps."""
    step_factory: StepFactory = field(default_factory=StepFactory)
    trial_rows: list[dict[str, Any]] = field(default_factory=list)
    """As `rows`, for the tuning trials."""
    pending_runs: list[PendingRun] = field(default_factory=list)
    """The runs that await tuning. While there are any, the plan has no report steps."""

    def add_step(
        self, kind: str, label: str, settings: dict[str, Any], inputs: dict[str, str], *group: Any
    ) -> str:
        """Add a pipeline step of `kind` with `settings` unless it is present, and return its id.

        The id starts with `label`. `inputs` has the ids of the steps that it reads, by name. Steps with equal
        `group` values may run in one job.
        """
        step = self.step_factory.create_step(kind, label, settings, inputs)
        self.steps.setdefault(step.id, step)
        self.groups.setdefault(step.id, group)
        return step.id

    def select_steps(self, *kinds: str) -> list[Step]:
        """Return the pipeline steps whose kind, such as "train", is in `kinds`, in dependency order."""
        return [step for step in self.steps.values() if step.kind in kinds]

    def get_first_step(self, kind: str) -> Step:
        """Return the first pipeline step of `kind`, such as the only "summary", "figures" or "paper" step."""
        return self.select_steps(kind)[0]


class _TunedPlan(NamedTuple):
    plan: Plan
    tuning_results: TuningResults


class _Case(NamedTuple):
    """What the runs that differ only in their seed share."""

    settings: dict[str, Any]
    """The serialized settings of the first of them."""
    reference_ids: dict[str, str]
    """The result of `_add_reference_steps`."""


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector within this context, and restore its state afterwards.

    Planning allocates many objects and frees few, so the collector would only scan them repeatedly.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@pause_garbage_collection()
def make_plan() -> Plan:
    """Read `params.yaml` in the working directory, and return a `Plan`: the graph of its pipeline steps.

    The report steps are omitted while runs await hyperparameter tuning. Raises InputError for invalid input.
    """
    tuning_results = TuningResults()
    with open_yaml_document(PARAMS) as data:
        params = Params.read(data)
        runs = expand_experiments(params)
        quantity_metrics = read_quantity_metrics(_list_quantities(params, runs), params.metrics)
        claims = read_claims(params.claims, [*params.metrics, *quantity_metrics])
        runs = [*runs, *generate_trials(runs)]
        plan = plan_runs(runs, StepFactory())
        check_selections(claims, _build_provisional_rows(plan, runs))
        plan = _include_plugin_files(plan, runs, data)
        if any(run.match or run.tuning for run in runs):
            plan, tuning_results = _apply_matching_and_tuning(plan, runs, data)
    if not plan.pending_runs:
        _add_report_steps(plan, params, claims, tuning_results.trial_records)
    return plan


def _list_quantities(params: Params, runs: list[Run]) -> list[str]:
    """Return the names of the `quantities` of all problems in `params`, and of the planned `runs`.

    The latter differ where an experiment overrides a problem's keys.
    """
    stated_names = [name for block in params.problems.values() for name in block.get("quantities") or ()]
    return [*stated_names, *(name for run in runs for name in run.settings.problem.quantities)]


def _build_provisional_rows(plan: Plan, runs: list[Run]) -> list[dict[str, Any]]:
    """Return the row of `plan`, with labels and pipeline step ids, for each of `runs` but tuning trials.

    If a run's settings still await tuning, or a width that matches another network's weight count, the key
    "run" of its row holds a unique placeholder in place of its id.
    """
    study_runs = (run for run in runs if not run.is_trial)
    return [
        (row | {"run": run.labels}) if run.match or run.tuning else row
        for row, run in zip(plan.rows, study_runs, strict=True)
    ]


def _apply_matching_and_tuning(plan: Plan, runs: list[Run], data: dict[str, Any]) -> _TunedPlan:
    """Rebuild the step graph `plan` with `runs` size-matched and given their best tuned hyperparameters.

    Returns (new plan, tuning results). Runs whose trials have not finished are listed as pending. `data` is
    the content of `params.yaml`, in which errors are located.
    """
    study_runs = [run for run in runs if not run.is_trial]
    fixed_runs = [run for run in runs if run.is_trial or not run.tuning]
    matched_runs, size_steps = match_runs(fixed_runs, plan.step_factory)
    plan = _include_plugin_files(plan_runs(matched_runs, StepFactory()), matched_runs, data)

    trials = [run for run in matched_runs if run.is_trial]
    tuning_results = select_winners(trials, plan.trial_rows)
    matched_by_labels = {run.labels: run for run in matched_runs}
    resolved_runs = [
        tuning_results.apply_winner(run) if run.tuning else matched_by_labels[run.labels]
        for run in study_runs
    ]
    runnable_runs = [*filter(None, resolved_runs), *trials]
    # A winner's metric plug-ins have a key that no trial has, so their files are not known yet.
    plan = _include_plugin_files(plan_runs(runnable_runs, plan.step_factory), runnable_runs, data)

    plan.steps |= {step.id: step for step in size_steps}
    trial_ids = {trial.tuning: row["run"] for trial, row in zip(trials, plan.trial_rows, strict=True)}
    plan.pending_runs = [
        PendingRun(run.labels, trial_ids[run.tuning])
        for run, resolved_run in zip(study_runs, resolved_runs, strict=True)
        if resolved_run is None
    ]
    return _TunedPlan(plan, tuning_results)


def _include_plugin_files(plan: Plan, runs: list[Run], data: dict[str, Any]) -> Plan:
    """Return the step graph `plan` of `runs`, rebuilt if needed so that its ids hash the plug-ins' files.

    Files that `plan` already knows are retained. `data`, the content of `params.yaml`, locates errors.
    """
    plugin_files = {**_discover_plugin_files(plan, data), **plan.step_factory.plugin_files}
    if plugin_files == plan.step_factory.plugin_files:
        return plan
    return plan_runs(runs, StepFactory(plugin_files))


def _discover_plugin_files(plan: Plan, data: dict[str, Any]) -> dict[str, set[str]]:
    """Return the paths of the files that the plug-ins in the step graph `plan` import or open.

    They are keyed by a hash of the plug-ins and their options, and found by one dry run per hash and problem.
    A plug-in's configuration error is raised at its location in `data`, the content of `params.yaml`.
    """
    representatives: dict[tuple[str, ...], tuple[Step, dict[str, Any]]] = {}
    plugin_paths = SetupCache(lambda _, settings: list_plugin_import_paths(settings))
    for row in (*plan.rows, *plan.trial_rows):
        for step in (plan.steps[row[name]] for name in ("run", "own") if name in row):
            if plugin_paths.get_value(step.kind, step.settings):
                key = (compute_plugin_key(step.settings), row["problem"], row["kind"])
                representatives.setdefault(key, (step, row))
    steps = [step for step, _ in representatives.values()]
    reports = collect_dry_run_reports(steps)
    for (_, row), report in zip(representatives.values(), reports, strict=True):
        for role, (option, message) in report["refusals"].items():
            raise InvalidValueError(locate_plugin_option(data, row, role, option), message)
    return collect_plugin_files(steps, reports)


def plan_runs(runs: list[Run], step_factory: StepFactory) -> Plan:
    """Return the graph of pipeline steps, from `step_factory`, that train and measure `runs`.

    It has no report steps. In `runs`, a run must come after the run whose weights it starts from.
    """
    plan = Plan(step_factory=step_factory)
    run_ids: dict[Run, str] = {}
    cases: dict[tuple[Any, ...], _Case] = {}
    for run in runs:
        case_key = _get_case_key(run)
        if case_key not in cases:
            cases[case_key] = _Case(run.settings.to_dict(), _add_reference_steps(plan, run))
        parent_id = run_ids[run.parent] if run.parent else None
        run_ids[run] = _add_run(plan, run, cases[case_key], parent_id)
    return plan


def _get_case_key(run: Run) -> tuple[Any, ...]:
    """Return a key that is equal for runs whose settings consist of the same objects, apart from the seed."""
    settings = run.settings
    networks = [(role, id(network)) for role, network in settings.networks.items()]
    return run.labels.problem, id(settings.problem), id(settings.recipe), *networks


def _get_problem_kind(run: Run) -> str:
    """Return `PARAMETRIC_KIND` if the problem of `run` has parameters, else its class, such as "ode"."""
    return PARAMETRIC_KIND if run.settings.problem.parameters else run.structure


def _get_block_names(labels: Labels) -> list[str]:
    """Return the names of the problem, the state network and any control network in a run's `labels`."""
    return [name for name in (labels.problem, labels.state, labels.control) if name]


def _format_run_label(labels: Labels) -> str:
    """Return "problem-state-control-s<seed>" from a run's `labels`, omitting an absent control network."""
    return "-".join([*_get_block_names(labels), f"s{labels.seed}"])


def _get_job_group(run: Run) -> tuple[str, bool]:
    """Return the key by which steps of `run` share jobs: (experiment name, whether it is no tuning trial)."""
    return run.labels.experiment, not run.is_trial


def _select_minimiser_weights(recipe: Recipe) -> dict[str, float]:
    """Return the loss weights in the training settings `recipe` by term, without `bandwidth` and plug-ins.

    The classical, network-free minimisation of the loss supports only these terms.
    """
    return {
        name: weight for name, weight in recipe.weights.items() if name != "bandwidth" and ":" not in name
    }


def _add_reference_steps(plan: Plan, run: Run) -> dict[str, str]:
    """Add the steps for the reference solutions of `run` to the step graph `plan`, and return their ids.

    "baseline" is the classical solution. "minimiser", for optimal control only, minimises the training loss
    without a network.
    """
    problem = run.settings.problem
    recipe = run.settings.recipe
    baseline_settings = {"problem": problem.definition}
    baseline_id = plan.add_step("baseline", f"baseline-{run.labels.problem}", baseline_settings, {})
    step_ids = {"baseline": baseline_id}
    kind = _get_problem_kind(run)
    needs_minimiser = kind == "control" or (kind == "pde" and problem.controls and not problem.exact)
    if needs_minimiser and isinstance(recipe, Recipe):
        weights = _select_minimiser_weights(recipe)
        step_ids["minimiser"] = plan.add_step(
            "minimiser",
            f"minimiser-{run.labels.problem}",
            {"problem": problem.definition, "weights": weights, "scaled": recipe.scaled},
            {"baseline": baseline_id},
        )
    return step_ids


def _select_constant_columns(run: Run) -> dict[str, Any]:
    """Return the first `MAX_CONSTANT_COLUMNS` problem constants of `run` by name."""
    return dict(islice(run.settings.problem.constants.items(), MAX_CONSTANT_COLUMNS))


def _add_diagnostic_steps(
    plan: Plan, run: Run, run_settings: dict[str, Any], measure_inputs: dict[str, str]
) -> dict[str, str]:
    """Add the tangent-kernel and training-forecast steps that `run` requests to the step graph `plan`.

    Returns the ids of their results at "kernel" and "forecast". `run_settings` are the run's serialized
    settings. `measure_inputs` has the ids of the run and its reference solutions: a forecast is measured with
    them like a trained run, which it replaces.
    """
    label = _format_run_label(run.labels)
    group = _get_job_group(run)
    step_ids = {}
    if "kernel" in run.diagnostics:
        inputs = {"run": measure_inputs["run"]}
        step_ids["kernel"] = plan.add_step("kernel", f"kernel-{label}", {"run": run_settings}, inputs, *group)
    if "forecast" in run.diagnostics:
        forecast_id = plan.add_step("forecast", f"forecast-{label}", {"run": run_settings}, {}, *group)
        inputs = measure_inputs | {"run": forecast_id}
        step_ids["forecast"] = plan.add_step(
            "measure", f"foreseen-{label}", {"run": run_settings}, inputs, *group
        )
    return step_ids


def _add_run(plan: Plan, run: Run, case: _Case, parent_id: str | None) -> str:
    """Add the steps that produce and measure `run`, and its record of labels, to the step graph `plan`.

    `case` has the serialized settings and reference step ids that all seeds share, and `parent_id` is the
    step whose weights it starts from, or None. Returns the id of the step that produces the run.
    """
    labels = run.labels
    recipe = run.settings.recipe
    run_settings = case.settings | {"seed": run.settings.seed}
    label = _format_run_label(labels)
    group = _get_job_group(run)
    run_inputs = {"parent": parent_id} if parent_id else {}
    run_id = plan.add_step(
        STEP_KIND_BY_METHOD[recipe.method], label, run_settings, run_inputs, *group, *_get_block_names(labels)
    )
    measure_inputs = {"run": run_id} | case.reference_ids
    measure_settings = {"run": run_settings} | ({"estimate": True} if run.has_estimate else {})
    measure_id = plan.add_step("measure", f"metrics-{label}", measure_settings, measure_inputs, *group)
    row: dict[str, Any] = {
        **labels._asdict(),
        **measure_inputs,
        "kind": _get_problem_kind(run),
        "pairing": labels.pairing,
        "case": labels.case,
        "measure": measure_id,
        "constants": _select_constant_columns(run),
    }
    if "minimiser" in measure_inputs and isinstance(recipe, Recipe):
        has_same_loss = _select_minimiser_weights(recipe) == recipe.weights
        row["minimiser_applies"] = has_same_loss and not recipe.multipliers
    if run.metrics:
        metric_settings = {"run": run_settings, "metrics": run.metrics}
        metric_inputs = {"run": run_id, "measure": measure_id}
        row["own"] = plan.add_step("own", f"own-{label}", metric_settings, metric_inputs, *group)
    if run.diagnostics and not run.is_trial:
        row |= _add_diagnostic_steps(plan, run, run_settings, measure_inputs)
    if run.match:
        row |= {"match": run.match.criterion, "operations": run.operation_count}
    rows = plan.trial_rows if run.is_trial else plan.rows
    rows.append(row)
    return run_id


def _add_report_steps(
    plan: Plan, params: Params, claims: dict[str, Any], trial_records: list[dict[str, Any]]
) -> None:
    """Add the steps that write the summary, the figures and the paper to the step graph `plan`.

    `params` is the study configuration, `claims` its parsed statements to test, and `trial_records` the
    results of its hyperparameter trials.
    """
    inputs = {row[key]: row[key] for row in plan.rows for key in _REPORT_INPUT_KEYS if key in row}
    shared_settings = {"rows": plan.rows, "claims": claims, "own": list(params.metrics)}

    published_tables = PUBLISHED_TABLES.read_text(encoding="utf-8-sig") if PUBLISHED_TABLES.exists() else None
    summary_settings = shared_settings | {"published": published_tables, "trials": trial_records}
    summary_id = plan.add_step("summary", "summary", summary_settings, inputs)

    titles = {
        name: block.get("title") or DisplayNames(params.names)(name)
        for name, block in params.experiments.items()
    }
    figure_settings = shared_settings | {"titles": titles, "names": params.names}
    figures_id = plan.add_step("figures", "figures", figure_settings, inputs | {"summary": summary_id})

    templates = {path.name: path.read_text("utf-8") for path in sorted(PACKAGE.glob("reporting/paper/*"))}
    paper_settings = {
        "study": _serialize_params(params) | {"claims": claims},
        "templates": templates,
        "setups": list(collect_setups(plan.rows, plan.steps)),
        "files": compute_article_checksums(),
    }
    plan.add_step("paper", "paper", paper_settings, {"summary": summary_id, "figures": figures_id})


def _serialize_params(params: Params) -> dict[str, Any]:
    """Return the study configuration `params`, without `claims`, as JSON data with every number a string.

    JSON has no infinity.
    """
    text = json.dumps(params.model_dump(exclude={"claims"}), default=str)
    return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
