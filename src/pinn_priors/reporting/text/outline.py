"""The structure of each experiment, from which the paper derives the metric keys of its sentences."""

from typing import Any

import pandas as pd

from pinn_priors.aggregation.run_table import CASE_COLUMNS, RunStore, list_network_contrasts
from pinn_priors.metrics.quantity_columns import name_quantity_columns
from pinn_priors.metrics.schema import build_metric_key, format_effect_subject
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.reporting.text.display_names import format_case_name


def build_outline(runs: pd.DataFrame, store: RunStore) -> list[dict[str, Any]]:
    """Return a dictionary for each problem configuration in the table `runs`, for the Typst report template.

    It has the labels, metric keys, failure reasons, and flags for the kind of problem, read from `store`.
    """
    return [
        _summarize_case(case) | _classify_problem(case.iloc[0], store) | _list_quantities(case, store)
        for _, case in runs.groupby(CASE_COLUMNS, sort=False)
    ]


def _list_quantities(case: pd.DataFrame, store: RunStore) -> dict[str, list[dict[str, str]]]:
    """Return {"quantities": a list with the `name` and the metrics `value` and `error` of each quantity}.

    They are those of the table of runs `case`, whose results are in `store`.
    """
    names = store.list_quantities(case)
    return {"quantities": [{"name": name, **name_quantity_columns(name)._asdict()} for name in names]}


def _classify_problem(run: pd.Series, store: RunStore) -> dict[str, bool]:
    """Return flags, by name, for the kind of problem that the table row `run` solves, read from `store`.

    They say whether it is given as general equations, has controls, shapes or data, is a density, has
    parameters, and was rescaled, and so select the report's paragraphs on methods.
    """
    header, _ = store.read_reference(run)
    problem = translate_definition(header["problem"])
    return {
        "general": "equations" in problem.definition,
        "controls": bool(problem.controls),
        "shaped": not problem.is_tensor_product,
        "fitted": bool(problem.data),
        "density": problem.is_conservation_law,
        "parametric": bool(problem.parameters),
        "scaled": store.read_metrics(run)["scaled"],
    }


def _summarize_case(case: pd.DataFrame) -> dict[str, Any]:
    """Return a dictionary that describes `case`, the table of runs of one problem configuration.

    It has the labels, networks, seed count, keys into `reports/metrics.json` and reasons for failures.
    """
    first_run = case.iloc[0].to_dict()
    metric = first_run["headline"]
    effects = []
    if case[metric].notna().any():
        for role, network, base_network in list_network_contrasts(case):
            key = build_metric_key(
                first_run, "effect", format_effect_subject(role, network, base_network), metric
            )
            effects.append({"role": role, "network": network, "against": base_network, "key": key})
    return {
        **{label: first_run[label] for label in (*CASE_COLUMNS, "method")},
        "key": build_metric_key(first_run),
        "metric": metric,
        "pairings": case["pairing"].unique().tolist(),
        "seeds": case["seed"].nunique(),
        "words": format_case_name(first_run["case"]),
        "unfinished": sorted(set(case["unfinished"].dropna())),
        "effects": effects,
        "failures": sorted(set(case["status"]) - {"finished"}),
    }
