"""Reduce the table of runs to the numbers that the report quotes, each with the ids of its source steps."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pinn_priors.aggregation.claim_interpretations import combine_interpretations, evaluate_interpretations
from pinn_priors.aggregation.claim_tests import (
    CheckOutcome,
    classify_ratio,
    combine_verdicts,
    estimate_required_seeds,
    filter_runs_by_labels,
)
from pinn_priors.aggregation.run_table import (
    CASE_COLUMNS,
    RunStore,
    count_training_operations,
    list_network_contrasts,
    list_run_rows,
)
from pinn_priors.aggregation.run_warnings import count_run_warnings
from pinn_priors.aggregation.statistics import (
    Estimate,
    count_lower_seeds,
    count_paired_seeds,
    decompose_metric_variance,
    estimate_median,
    estimate_paired_ratio,
)
from pinn_priors.aggregation.tuning_results import Trials, list_tuning_entries
from pinn_priors.metrics.ntk_forecast_columns import FORECAST_TARGETS, list_source_steps, select_forecast_runs
from pinn_priors.metrics.quantity_columns import QUANTITIES_KEY, list_quantity_metrics
from pinn_priors.metrics.schema import (
    ADDITIONAL_REPORTED_METRICS,
    BASE_ARM,
    DISTANCE_METRICS,
    ENERGY_METRIC,
    ERROR_METRIC,
    ESTIMATE_METRIC,
    METRICS,
    REFERENCE_LIMIT_FACTOR,
    REPORTED_CONTROL_METRICS,
    REPORTED_EFFECT_METRICS,
    REPORTED_ERROR_METRICS,
    SEED_COUPLED_METRICS,
    build_metric_key,
    format_effect_subject,
)

_COLUMNS_SHARED_BY_ARMS = [label for label in CASE_COLUMNS if label != "arm"]
"""The columns that are equal in cases which differ by their arm alone."""


class Summary:
    """The statistics of a study's runs, each with the ids of the steps that it was computed from."""

    def __init__(self, runs: pd.DataFrame, store: RunStore, custom_metrics: Sequence[str] = ()) -> None:
        """Compute the run counts, medians, ratios and variance fractions of the table `runs`.

        The metrics of failed runs must be NaN. `store` has the runs' results, and `custom_metrics` names the
        user-defined metrics.
        """
        self.runs = runs
        self._store = store
        self._custom_metrics = [*custom_metrics, *list_quantity_metrics(store.list_quantities(runs))]
        self.values: dict[str, Any] = {}
        """The content of `reports/metrics.json`."""
        self.sources: dict[str, list[str]] = {}
        """The ids of the steps that each of `values` was computed from."""
        self.statistics: list[dict[str, Any]] = []
        """Every statistic of every metric, whether or not it is in `values`."""
        self._add_run_counts("study", runs.drop_duplicates("run_id"))
        self._add_value("study.shortcut_drift", runs["shortcut_drift"].max(), runs["run_id"])
        for _, case in runs.groupby(CASE_COLUMNS, sort=False):
            self._add_case(case)
        for _, arms in runs.groupby(_COLUMNS_SHARED_BY_ARMS, sort=False):
            self._add_variance_across_arms(arms)
        for problem, forecast_runs in runs.dropna(subset="forecast").groupby("problem", sort=False):
            self._add_forecast_accuracy(f"forecast.{problem}", forecast_runs)

    def _add_value(self, key: str, value: Any, sources: Iterable[str]) -> None:
        """Store the result `value` under `key`, with `sources`, the ids of the pipeline steps behind it.

        A float is rounded to seven digits, and becomes None if it is not finite.
        """
        if isinstance(value, float):
            value = float(f"{value:.7g}") if math.isfinite(value) else None
        self.values[key] = value
        self.sources[key] = list(dict.fromkeys(sources))

    def _add_estimate(self, key: str, statistic: str, estimate: Estimate, sources: Iterable[str]) -> None:
        """Store the value of `estimate` as `key.statistic`, and any interval as `key.low` and `key.high`.

        `sources` has the ids of the pipeline steps that it was computed from.
        """
        self._add_value(f"{key}.{statistic}", estimate.value, sources)
        for name, bound in (("low", estimate.low), ("high", estimate.high)):
            if not math.isnan(bound):
                self._add_value(f"{key}.{name}", bound, sources)

    def _add_run_counts(self, key: str, runs: pd.DataFrame) -> None:
        """Store the counts of all `runs`, of failed ones and of each warning, under the prefix `key`.

        A warning's count of zero is stored only for the prefix `study`.
        """
        self._add_value(f"{key}.runs", len(runs), runs["run_id"])
        self._add_value(f"{key}.failed", int((runs["status"] != "finished").sum()), runs["run_id"])
        for kind, count in count_run_warnings(runs).items():
            if count or key == "study":
                self._add_value(f"{key}.{kind}", count, runs["run_id"])

    def _record_statistic(
        self, run: Mapping[str, Any], subject: str, metric: str, statistic: str, estimate: Estimate
    ) -> None:
        """Append `estimate` (value, low, high) as a row to the full table `statistics`.

        The row has the problem configuration's labels from `run`, the `subject` (such as a network or a
        comparison), and the names of the `metric` and the `statistic` (such as `median` or `ratio`).
        """
        case_labels = {label: run[label] for label in CASE_COLUMNS}
        description = {"subject": subject, "metric": metric, "statistic": statistic}
        self.statistics.append(case_labels | description | estimate._asdict())

    def _add_case(self, case: pd.DataFrame) -> None:
        """Store all results for `case`, the table of runs of one problem configuration.

        They are run counts and medians per choice of networks, the reference's results, ratios between
        networks and to the experiment's default variant, and variance fractions.
        """
        first_run = case.iloc[0].to_dict()
        metrics = [metric for metric in (*METRICS, *self._custom_metrics) if case[metric].notna().any()]
        for pairing, runs in case.groupby("pairing", sort=False):
            key = build_metric_key(first_run, pairing)
            self._add_run_counts(key, runs)
            self._add_medians(first_run, pairing, runs, metrics)
            self._add_unknowns(key, runs)
            self._add_pairing_metadata(key, runs)
        self._add_value(build_metric_key(first_run, "method"), first_run["method"], case["run_id"])
        self._add_references(first_run)
        for metric in DISTANCE_METRICS:
            if metric in metrics:
                mean = estimate_paired_ratio(case, None, metric)
                self._add_estimate(build_metric_key(first_run, metric), "mean", mean, case["run_id"])
        self._add_ratio_to_base_arm(first_run, case)
        if case["pairing"].nunique() > 1:
            reported = (
                *REPORTED_EFFECT_METRICS,
                "cost",
                ESTIMATE_METRIC,
                *self._custom_metrics,
                first_run["headline"],
            )
            for metric in metrics:
                self._add_network_effects(first_run, case, metric, is_reported=metric in reported)
                self._add_network_variance(first_run, case, metric, is_reported=metric in reported)

    def _add_medians(
        self, first_run: Mapping[str, Any], pairing: str, runs: pd.DataFrame, metrics: Sequence[str]
    ) -> None:
        """Store the median over seeds, with its interval, of each column named in `metrics`.

        `runs` has the runs of one problem configuration with the networks named `pairing`. The labels in the
        row `first_run` start the keys.
        """
        has_controls = first_run["headline"] == ENERGY_METRIC
        main_metrics = REPORTED_CONTROL_METRICS if has_controls else REPORTED_ERROR_METRICS
        for metric in metrics:
            estimate = estimate_median(runs[metric].dropna().to_numpy())
            if metric in SEED_COUPLED_METRICS:
                estimate = Estimate(estimate.value)
            self._record_statistic(first_run, pairing, metric, "median", estimate)
            if metric in (*main_metrics, *self._custom_metrics, *ADDITIONAL_REPORTED_METRICS):
                key = f"{build_metric_key(first_run, pairing)}.{metric}"
                self._add_estimate(key, "median", estimate, list_source_steps(runs, metric))

    def _add_pairing_metadata(self, key: str, runs: pd.DataFrame) -> None:
        """Store metadata of `runs`, the seeds of one configuration, under the prefix `key`.

        These are the number of runs whose error is near the reference solution's own, any matched training
        budget (criterion, steps, operations), and each network's weight count.
        """
        run_ids = runs["run_id"].tolist()
        limited_count = int((runs[ERROR_METRIC] < REFERENCE_LIMIT_FACTOR * runs["reference_error"]).sum())
        if limited_count:
            self._add_value(f"{key}.limited_by_reference", limited_count, run_ids)
        match_criterion = runs["match"].iloc[0]
        if pd.notna(match_criterion):
            self._add_value(f"{key}.matched_by", match_criterion, run_ids)
            self._add_value(f"{key}.steps", int(runs["steps"].max()), run_ids)
            self._add_value(f"{key}.compute", float(count_training_operations(runs).max()), run_ids)
        for role in ("state", "control"):
            weight_count = runs[f"{role}_weights"].iloc[0]
            if pd.notna(weight_count):
                self._add_value(f"{key}.{role}_weights", int(weight_count), run_ids)

    def _add_unknowns(self, key: str, runs: pd.DataFrame) -> None:
        """Store the median over finished `runs` of each learned unknown constant, as `key.unknowns.NAME`."""
        finished_runs = list_run_rows(runs[runs["status"] == "finished"])
        unknowns = pd.DataFrame(
            [self._store.read_metrics(run)["unknowns"] for run in finished_runs], dtype=float
        )
        for name in unknowns:
            estimate = estimate_median(unknowns[name].dropna().to_numpy())
            self._add_estimate(f"{key}.unknowns.{name}", "median", estimate, runs["run_id"])

    def _add_references(self, run: Mapping[str, Any]) -> None:
        """Store the classical results for the problem configuration of `run`, a row of the run table.

        They are the reference's method, own error, fitted constants and quantities, and for a control problem
        the metrics of the optimum and of the training loss's exact minimiser.
        """
        key = build_metric_key(run, "reference")
        sources = [run["baseline"]]
        header = self._store.read_reference(run).header
        for name, value in header.get("unknowns", {}).items():
            self._add_value(f"{key}.unknowns.{name}", value, sources)
        for name, entry in header.get(QUANTITIES_KEY, {}).items():
            self._add_value(f"{key}.quantities.{name}", entry["value"], sources)
        self._add_value(f"{key}.method", run["reference"], sources)
        if run["headline"] == ERROR_METRIC:
            self._add_value(f"{key}.error", self._store.read_reference_grid(run).uncertainty, sources)
        if run["headline"] == ENERGY_METRIC:
            for name, step_kind in (("optimum", "baseline"), ("minimiser", "minimiser")):
                for metric, value in self._store.read_reference(run, step_kind)[0]["metrics"].items():
                    self._add_value(build_metric_key(run, name, metric), value, [run[step_kind]])

    def _add_ratio(
        self, key: str, ratio: Estimate, seed_count: int, comparison_count: int, sources: Iterable[str]
    ) -> None:
        """Store `ratio`, its interval and its direction (such as `higher`) under the prefix `key`.

        It comes from `seed_count` seeds, as one of `comparison_count` comparisons; if it is unclear, the
        number of seeds needed is stored too. `sources` has the ids of the pipeline steps behind it.
        """
        direction = classify_ratio(ratio)
        self._add_estimate(key, "ratio", ratio, sources)
        self._add_value(f"{key}.direction", direction, sources)
        if comparison_count > 1:
            self._add_value(f"{key}.comparisons", comparison_count, sources)
        if direction == "unclear":
            required_seeds = estimate_required_seeds(ratio, seed_count, comparison_count)
            if required_seeds:
                self._add_value(f"{key}.seeds_needed", required_seeds, sources)

    def _add_ratio_to_base_arm(self, first_run: Mapping[str, Any], case: pd.DataFrame) -> None:
        """Store the primary metric's seed-paired ratio to that of the experiment's default variant, `base`.

        `case` has the runs of one problem configuration, and `first_run` is its first row. Nothing is stored
        for `base` itself, or if `base` is absent or has another primary metric.
        """
        metric = first_run["headline"]
        shared_labels = {label: first_run[label] for label in _COLUMNS_SHARED_BY_ARMS}
        arms = filter_runs_by_labels(self.runs, shared_labels)
        base_runs = arms[arms["arm"] == BASE_ARM]
        if first_run["arm"] == BASE_ARM or set(base_runs["headline"]) != {metric}:
            return
        comparison_count = arms["arm"].nunique() - 1
        ratio = estimate_paired_ratio(case, base_runs, metric, comparison_count)
        self._record_statistic(first_run, "over_base", metric, "ratio", ratio)
        key = build_metric_key(first_run, "over_base", metric)
        run_ids = [*case["run_id"], *base_runs["run_id"]]
        self._add_ratio(key, ratio, count_paired_seeds(case, base_runs, metric), comparison_count, run_ids)
        self._add_value(f"{key}.seeds_lower", count_lower_seeds(case, base_runs, metric), run_ids)

    def _add_network_effects(
        self, first_run: Mapping[str, Any], case: pd.DataFrame, metric: str, is_reported: bool
    ) -> None:
        """Store the seed-paired ratio of `metric` between each network and the first in its role.

        A role is state or control, and the other role's networks are averaged over. `case` has the runs of
        one problem configuration, and `first_run` is its first row. Each ratio goes to the table
        `statistics`, and if `is_reported` also to `values`.
        """
        for role, network, baseline in list_network_contrasts(case):
            runs = case[case[role] == network]
            baseline_runs = case[case[role] == baseline]
            comparison_count = case[role].nunique() - 1
            ratio = estimate_paired_ratio(runs, baseline_runs, metric, comparison_count)
            subject = format_effect_subject(role, network, baseline)
            self._record_statistic(first_run, subject, metric, "ratio", ratio)
            if is_reported:
                key = build_metric_key(first_run, "effect", subject, metric)
                seed_count = count_paired_seeds(runs, baseline_runs, metric)
                self._add_ratio(key, ratio, seed_count, comparison_count, case["run_id"])

    def _add_network_variance(
        self, first_run: Mapping[str, Any], case: pd.DataFrame, metric: str, is_reported: bool
    ) -> None:
        """Store the fractions of `metric`'s variance due to state network, control network, both, and seed.

        `case` has the runs of one problem configuration, and `first_run` is its first row. Each fraction goes
        to the table `statistics`, and if `is_reported` also to `values`.
        """
        # The plan lists a case by state network, then control network, then seed.
        values = case[metric].to_numpy().reshape(case["state"].nunique(), -1, case["seed"].nunique())
        for factor, fraction in decompose_metric_variance(values, ("state", "control")).items():
            self._record_statistic(first_run, factor, metric, "variance share", Estimate(fraction))
            if is_reported:
                key = build_metric_key(first_run, "variance", metric, factor)
                self._add_value(key, fraction, case["run_id"])

    def _add_variance_across_arms(self, arms: pd.DataFrame) -> None:
        """Store the fractions of the primary metric's variance due to network, variant, both, and seed.

        `arms` has the runs of all variants (arms) of an experiment on one problem. Nothing is stored unless
        they form a full factorial design with at least two levels of each factor.
        """
        first_run = arms.iloc[0].to_dict()
        metric = first_run["headline"]
        shape = [arms[label].nunique() for label in ("pairing", "arm", "seed")]
        if min(shape) < 2 or math.prod(shape) != len(arms) or set(arms["headline"]) != {metric}:
            return
        values = arms.sort_values(["pairing", "arm", "seed"])[metric].to_numpy().reshape(shape)
        for factor, fraction in decompose_metric_variance(values, ("network", "arm")).items():
            key = build_metric_key(first_run | {"arm": BASE_ARM}, "variance_across_arms", metric, factor)
            self._add_value(key, fraction, arms["run_id"])

    def _add_forecast_accuracy(self, key: str, runs: pd.DataFrame) -> None:
        """Store how well the forecasts of training predicted the results of `runs`, under the prefix `key`.

        `runs` are one problem's in all experiments. The values are the run counts, the median and worst
        factor between forecast and result, and their rank correlation.
        """
        column, compared_runs = select_forecast_runs(runs)
        sources = list_source_steps(runs, column)
        factors = compared_runs["forecast_factor"]
        correlations = compared_runs[[column, FORECAST_TARGETS[column]]].corr("spearman")
        values = {
            "asked": runs["run_id"].nunique(),
            "compared": len(compared_runs),
            "median_factor": float(factors.median()),
            "worst_factor": float(factors.max()),
            "rank_correlation": float(correlations.iloc[0, 1]),
        }
        for name, value in values.items():
            self._add_value(f"{key}.{name}", value, sources)

    def add_claims(self, claims: Mapping[str, Any]) -> None:
        """Test each of `claims`, the study's hypotheses by name, and store its verdict and evidence."""
        for name, claim in claims.items():
            self._add_claim(f"claims.{name}", claim)

    def _add_claim(self, key: str, claim: Mapping[str, Any]) -> None:
        """Test the hypothesis `claim`, and store its verdict and run counts under the prefix `key`.

        Each interpretation of its unstated settings also gets a verdict, and the first one's checks are
        stored.
        """
        outcomes_by_interpretation = evaluate_interpretations(self.runs, claim)
        verdicts = []
        claim_run_ids = []
        for interpretation, outcomes in outcomes_by_interpretation.items():
            verdict = combine_verdicts([outcome.verdict for outcome in outcomes])
            run_ids = [run_id for outcome in outcomes for run_id in outcome.runs["run_id"]]
            verdicts.append(verdict)
            claim_run_ids += run_ids
            if interpretation:
                self._add_value(f"{key}.under.{interpretation}", verdict, run_ids)
        self._add_value(f"{key}.verdict", combine_interpretations(verdicts), claim_run_ids)
        claim_runs = self.runs[self.runs["run_id"].isin(claim_run_ids)]
        self._add_run_counts(key, claim_runs.drop_duplicates("run_id"))
        first_outcomes = next(iter(outcomes_by_interpretation.values()))
        for number, outcome in enumerate(first_outcomes, 1):
            self._add_check(f"{key}.check{number}", outcome)

    def _add_check(self, key: str, outcome: CheckOutcome) -> None:
        """Store the verdict, estimate and run counts of a claim's test `outcome` under the prefix `key`."""
        run_ids = outcome.runs["run_id"].tolist()
        self._add_value(f"{key}.verdict", outcome.verdict, run_ids)
        self._add_estimate(key, "value", outcome.estimate, run_ids)
        self._add_run_counts(key, outcome.runs)
        if outcome.pooled:
            self._add_value(f"{key}.pooled", outcome.pooled, run_ids)
        if outcome.seeds_needed:
            self._add_value(f"{key}.seeds_needed", outcome.seeds_needed, run_ids)

    def add_tuning(self, trials: Trials) -> None:
        """Store the best candidate of each hyperparameter search in `trials`, one per candidate and seed."""
        for key, value, run_ids in list_tuning_entries(trials):
            self._add_value(key, value, run_ids)

    def add_published(self, csv_text: str) -> None:
        """Store the metrics that the reproduced paper reports in its Tables 2 and 3, under `published.`.

        `csv_text` has a row per problem and pair of networks. Problems that the study lacks are skipped.
        """
        table = pd.read_csv(io.StringIO(csv_text)).rename(columns={"centroid": "centroid_fft"})
        table["terminal_error"] = np.hypot(table.pop("q_end"), table.pop("v_end"))
        for row in list_run_rows(table[table["problem"].isin(self.runs["problem"])]):
            problem = row.pop("problem")
            state = row.pop("state")
            control = row.pop("control")
            pairing = "optimum" if state == "classical" else f"{state}/{control}"
            for metric, value in row.items():
                if not math.isnan(value):
                    self._add_value(f"published.{problem}.{pairing}.{metric}", value, [])
