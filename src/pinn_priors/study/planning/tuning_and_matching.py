"""Resolve the settings of matched and tuned runs, as far as the stored and the committed results allow."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pinn_priors.errors import InvalidValueError
from pinn_priors.io.records import Record
from pinn_priors.metrics.quantity_columns import extract_quantity_metrics
from pinn_priors.metrics.schema import ESTIMATE_METRIC, METRICS
from pinn_priors.study.cache.record_cache import RecordCache
from pinn_priors.study.cache.table_layout import get_scoring_step
from pinn_priors.study.planning import matching
from pinn_priors.study.planning.expansion import Labels, Run
from pinn_priors.study.planning.step import Step, StepFactory
from pinn_priors.study.planning.tuning import Tuning, compute_median_score, select_best_candidate


class MatchedRuns(NamedTuple):
    """The `runs` with their matched widths or step counts, and the `size_steps` that determined these."""

    runs: list[Run]
    size_steps: list[Step]


class Trial(NamedTuple):
    """A `run` that evaluates a tuning candidate, and its `row` in the plan."""

    run: Run
    row: dict[str, Any]


def generate_trials(runs: Sequence[Run]) -> Iterator[Run]:
    """Yield a run for each distinct grid search in `runs`, each of its grid points and each tuning seed."""
    runs_by_tuning = {run.tuning: run for run in runs}
    for tuning, run in runs_by_tuning.items():
        if tuning is None:
            continue
        metrics = {name: import_path for name, import_path in run.metrics.items() if name == tuning.metric}
        for index, candidate in enumerate(tuning.candidates):
            for seed in tuning.seeds:
                yield replace(
                    run,
                    labels=run.labels._replace(seed=seed),
                    settings=replace(candidate, seed=seed),
                    candidate_index=index,
                    metrics=metrics,
                    has_estimate=tuning.metric == ESTIMATE_METRIC,
                )


def match_runs(runs: Sequence[Run], step_factory: StepFactory) -> MatchedRuns:
    """Return `runs` with widths or step counts that equalize their size or cost, and the counting steps.

    Only a run with a `match` setting changes. `step_factory` creates the pipeline steps that count weights
    and operations, which are executed here unless cached.
    """
    steps_by_run = {
        run: matching.create_size_steps(step_factory, run.settings, run.match) for run in runs if run.match
    }
    steps_by_id = {step.id: step for steps in steps_by_run.values() for step in steps}
    size_steps = list(steps_by_id.values())
    matching.run_size_steps(size_steps)

    def match_run(run: Run) -> Run:
        """Return `run` with the width or step count that its `match` requires, or unchanged without one."""
        if run.match is None:
            return run
        key = ("experiments", run.labels.experiment, "match")
        result = matching.apply_match(run.settings, run.match, steps_by_run[run], key)
        return replace(run, settings=result.settings, operation_count=result.operation_count)

    return MatchedRuns([match_run(run) for run in runs], size_steps)


def _has_finished(trial: Trial, cache: RecordCache) -> bool:
    """Return True if the results in `cache` show that the grid-search run `trial` ended without failure."""
    record = cache.find_record(trial.row["measure"])
    return record is not None and record.values["status"] == "finished"


def _read_score(trial: Trial, metric: str, record: Record) -> float | None:
    """Return the value of `metric` for the grid-search run `trial`, or None if the run failed.
    An estimated error is None too unless it is trusted.

    `record` has the run's stored metrics. Raises InvalidValueError if it lacks a built-in `metric`.
    """
    header = record.values
    if metric in trial.run.metrics:
        return header["metrics"].get(metric)
    if header["status"] != "finished":
        return None
    quantity_metrics = extract_quantity_metrics(header)
    if metric in quantity_metrics:
        return quantity_metrics[metric]
    if metric not in header:
        labels = trial.run.labels
        available_metrics = ", ".join(
            name for name in METRICS if name == ESTIMATE_METRIC or header.get(name) is not None
        )
        raise InvalidValueError(
            ("experiments", labels.experiment, "tune", "metric"),
            f"is {metric}, which the runs of {labels.problem} do not have. Choose from: {available_metrics}.",
        )
    return header[metric]


def _check_any_score(
    tuning: Tuning, trials: Sequence[Trial], scores: Sequence[float | None], cache: RecordCache
) -> None:
    """Raise InvalidValueError if the metric of the grid search `tuning` does not apply to its problem.

    That is so if `scores`, one per run in `trials`, are all None although `cache` shows that a run finished.
    """
    if set(scores) == {None} and any(_has_finished(trial, cache) for trial in trials):
        labels = trials[0].run.labels
        if tuning.metric == ESTIMATE_METRIC:
            raise InvalidValueError(
                ("experiments", labels.experiment, "tune", "metric"),
                f"is {tuning.metric}, which is not trusted for any trial of {labels.problem}. "
                "Train the trials longer, or tune on fresh_residual.",
            )
        raise InvalidValueError(
            ("experiments", labels.experiment, "tune", "metric"),
            f"is {tuning.metric}, which has no finite value for any trial of {labels.problem}. "
            "Select a metric that applies to this problem.",
        )


@dataclass
class TuningResults:
    """The outcomes of the tunings whose trials have all been measured."""

    winners: dict[Tuning, Run] = field(default_factory=dict)
    """One trial of each tuning's best candidate."""
    trial_records: list[dict[str, Any]] = field(default_factory=list)
    """Each trial's labels and score, with its candidate's median and whether that candidate won."""

    def add_tuning(self, tuning: Tuning, trials: Sequence[Trial], cache: RecordCache) -> None:
        """Record the best grid point of the search `tuning`, and a row with the score of each of `trials`.

        `trials` are its runs, ordered by grid point and then by seed. Nothing is recorded unless the stored
        results in `cache` cover them all.
        """
        scores = []
        for trial in trials:
            record = cache.find_record(get_scoring_step(trial.row))
            if record is None:
                return
            scores.append(_read_score(trial, tuning.metric, record))
        _check_any_score(tuning, trials, scores, cache)
        seed_count = len(tuning.seeds)
        candidate_scores = [scores[start : start + seed_count] for start in range(0, len(scores), seed_count)]
        winner_index = select_best_candidate(candidate_scores)
        self.winners[tuning] = trials[winner_index * seed_count].run
        for trial_index, (score, trial) in enumerate(zip(scores, trials, strict=True)):
            candidate_index = trial_index // seed_count
            median_score = compute_median_score(candidate_scores[candidate_index])
            is_winner = candidate_index == winner_index
            edge_keys = tuning.find_keys_at_grid_edge(candidate_index) if is_winner else []
            trial_record = {key: trial.row[key] for key in (*Labels._fields, "pairing", "case", "run")}
            trial_record |= {
                "measure": get_scoring_step(trial.row),
                "candidate": _format_combination(tuning.combinations[candidate_index]),
                "metric": tuning.metric,
                "score": score,
                "median": median_score if math.isfinite(median_score) else None,
                "winner": is_winner,
                "edge": ", ".join(map(_abbreviate_key, edge_keys)),
            }
            self.trial_records.append(trial_record)

    def apply_winner(self, run: Run) -> Run | None:
        """Return `run` with the best settings of its grid search, or None while those are not known.

        A run without a grid search is returned unchanged.
        """
        if run.tuning is None:
            return run
        winner = self.winners.get(run.tuning)
        if winner is None:
            return None
        return replace(
            winner,
            labels=run.labels,
            settings=replace(winner.settings, seed=run.labels.seed),
            candidate_index=None,
            metrics=run.metrics,
            has_estimate=run.has_estimate,
        )


def _abbreviate_key(dotted_key: str) -> str:
    """Return "steps" for "recipes.paper.steps", and "mlp.width" for "networks.mlp.width"."""
    prefix_length = 2 if dotted_key.startswith("recipes.") else 1
    return dotted_key.split(".", prefix_length)[-1]


def _format_value(value: Any) -> str:
    """Return `value` itself if it is a string, and otherwise as JSON."""
    return value if isinstance(value, str) else json.dumps(value)


def _format_combination(combination: Mapping[str, Any]) -> str:
    """Return the grid point `combination`, values by dotted key, as a text like "steps 100, mlp.width 32"."""
    return ", ".join(f"{_abbreviate_key(key)} {_format_value(value)}" for key, value in combination.items())


def select_winners(trial_runs: Sequence[Run], rows: Sequence[dict[str, Any]]) -> TuningResults:
    """Return the best grid point and all scores of each grid search whose runs have all been measured.

    `trial_runs` are those runs, ordered by grid point and then by seed. `rows` has each one's labels and
    pipeline step ids.
    """
    trials_by_tuning = defaultdict(list)
    for run, row in zip(trial_runs, rows, strict=True):
        trials_by_tuning[run.tuning].append(Trial(run, row))
    results = TuningResults()
    cache = RecordCache()
    for tuning, trials in trials_by_tuning.items():
        assert tuning
        results.add_tuning(tuning, trials, cache)
    return results
