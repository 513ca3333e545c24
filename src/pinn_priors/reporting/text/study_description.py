"""Describe a study for its report: problems, networks, training settings, and what each arm changes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pinn_priors.errors import InputError
from pinn_priors.metrics.schema import BASE_ARM
from pinn_priors.problems.parsing.expression_parser import parse_expression
from pinn_priors.reporting.text.case_settings import CaseSettings, describe_subset, group_cases, truncate_list
from pinn_priors.reporting.text.display_names import DisplayNames, join_words, to_greek_letter
from pinn_priors.reporting.text.problem_statement import StatementLine, build_problem_statement
from pinn_priors.reporting.text.settings_text import SettingTexts, describe_network, format_setting
from pinn_priors.reporting.text.typst_printer import typeset_expression, typeset_number, typeset_symbol

MAX_SETTING_VALUES = 8
"""A numeric setting with more values is summarized by its range, without the cases of each value."""

MAX_CONSTANT_VALUES = 24
"""A constant with more additional values is listed with an ellipsis."""


class ArmChanges(NamedTuple):
    """The settings that an arm changes on one problem. Typst reads the fields by position."""

    experiment: str
    problem: str
    arm: str
    changes: SettingTexts


class ProblemVariant(NamedTuple):
    """The `lines` that state a problem in the `cases` described. Typst reads the fields by position."""

    cases: str
    lines: list[StatementLine]


def _describe_setting(texts: Mapping[CaseSettings, SettingTexts], key: str, names: DisplayNames) -> str:
    """Return a phrase that lists the values of the setting `key` over all run configurations.

    `texts` has each configuration's settings as text. A value is followed by the configurations that use it,
    in the display names `names`, unless most do. Many numeric values are summarized by their range.
    """
    cases_by_value = group_cases(texts, lambda case: texts[case].get(key, "none"))
    if len(cases_by_value) > MAX_SETTING_VALUES:
        with suppress(ValueError):
            low = min(cases_by_value, key=float)
            high = max(cases_by_value, key=float)
            return f"{len(cases_by_value)} values from {low} to {high}"
    all_cases = list(texts)
    descriptions = []
    for value, cases in sorted(cases_by_value.items(), key=lambda item: -len(item[1])):
        is_majority = 2 * len(cases) > len(all_cases)
        descriptions.append(value if is_majority else f"{value} ({describe_subset(cases, all_cases, names)})")
    return ", or ".join(descriptions)


def _merge_settings(texts: Mapping[CaseSettings, SettingTexts], names: DisplayNames) -> SettingTexts:
    """Return, by setting label, a phrase with that setting's values and the configurations that use each.

    `texts` has each run configuration's settings as text, and `names` gives display names.
    """
    keys = dict.fromkeys(key for case_texts in texts.values() for key in case_texts)
    return {key: _describe_setting(texts, key, names) for key in keys}


def _collect_setting_values(cases: Sequence[CaseSettings], names: DisplayNames) -> dict[str, list[str]]:
    """Return, by label, the distinct values as text of every training setting, constant and network option.

    `cases` is a list of run configurations, and `names` gives display names.
    """
    distinct_values: dict[str, dict[str, None]] = defaultdict(dict)
    for case in cases:
        texts = {"networks": names.format_pairing(case.pairing)} | case.training_texts
        for name, value in case.definition["constants"].items():
            texts[to_greek_letter(name)] = format_setting(value)
        for name, network in case.networks.items():
            texts |= {f"{names(name)} {key}": text for key, text in describe_network(network).items()}
        for key, text in texts.items():
            distinct_values[key][text] = None
    return {key: list(values) for key, values in distinct_values.items()}


def _describe_changes(
    arm_cases: Sequence[CaseSettings], base_cases: Sequence[CaseSettings], names: DisplayNames
) -> SettingTexts:
    """Return, by label, the values as text of the settings that an experiment variant (arm) changes.

    `arm_cases` are its run configurations, `base_cases` those of the default variant, and `names` gives
    display names. A new network is a single change, without its options.
    """
    base_values = _collect_setting_values(base_cases, names)
    arm_values = _collect_setting_values(arm_cases, names)
    changes = {key: texts for key, texts in arm_values.items() if texts != base_values.get(key)}
    changes |= {key: ["0"] for key in base_values if key.endswith(" weight") and key not in arm_values}
    if arm_cases[0].structure_key != base_cases[0].structure_key:
        changes["the problem"] = ["its own form, stated above"]

    base_networks = {name for case in base_cases for name in case.networks}
    new_networks = {name for case in arm_cases for name in case.networks} - base_networks
    new_network_prefixes = tuple(f"{names(name)} " for name in new_networks)
    return {
        key: join_words(truncate_list(texts))
        for key, texts in changes.items()
        if not key.startswith(new_network_prefixes)
    }


def _describe_arms(cases: Sequence[CaseSettings], names: DisplayNames) -> Iterator[ArmChanges]:
    """Yield (experiment, problem, arm, changed settings) for each experiment variant (arm) in `cases`.

    `cases` is a list of run configurations, and `names` gives display names. The changes are relative to the
    variant `base`, or to the first if there is no `base`.
    """
    sections = group_cases(cases, lambda case: (case.experiment, case.problem))
    for (experiment, problem), section_cases in sections.items():
        arms = group_cases(section_cases, lambda case: case.arm)
        base_cases = arms.pop(BASE_ARM if BASE_ARM in arms else next(iter(arms)))
        for arm, arm_cases in arms.items():
            yield ArmChanges(experiment, problem, arm, _describe_changes(arm_cases, base_cases, names))


def _typeset_constant_value(value: float, source_text: str | None) -> str:
    """Return Typst mathematics for a constant: the user's expression `source_text` if it equals `value`.

    Otherwise, or if `source_text` is None, the number is written to six digits.
    """
    with suppress(InputError):
        if source_text and math.isclose(parse_expression(source_text, {}), value):
            return typeset_expression(source_text).text
    return typeset_number(value, 6).text


def _typeset_constant(name: str, cases: Sequence[CaseSettings], source_text: str | None) -> str:
    """Return the Typst formula `name = value (also ...)` of a constant in the configurations `cases`.

    The first value outside a sweep leads, written as the user's expression `source_text` if that equals it.
    Its other values follow.
    """
    values = {case: case.definition["constants"][name] for case in cases}
    default = next((value for case, value in values.items() if not case.case.startswith(f"{name}=")), None)
    others = [typeset_number(value, 6).text for value in sorted(set(values.values()) - {default})]
    if len(others) > MAX_CONSTANT_VALUES:
        others = [*others[:2], "dots", others[-1]]
    if default is None:
        return f"{typeset_symbol(name)} = {', '.join(others)}"
    formula = f"{typeset_symbol(name)} = {_typeset_constant_value(default, source_text)}"
    if others:
        formula += f' "(also" {", ".join(others)}")"'
    return formula


def _describe_problem_variants(
    cases: Sequence[CaseSettings], constant_texts: Mapping[str, str], names: DisplayNames
) -> Iterator[ProblemVariant]:
    """Yield (label, statement lines) for each distinct form of one problem in the configurations `cases`.

    The first form is stated in full with an empty label, and the others by the lines that differ.
    `constant_texts` has the user's expression for each constant, and `names` gives display names.
    """
    first_lines: list[StatementLine] = []
    for group in group_cases(cases, lambda case: case.structure_key).values():
        definition = group[0].definition
        constants = [
            _typeset_constant(name, group, constant_texts.get(name)) for name in definition["constants"]
        ]
        lines = build_problem_statement(definition)
        if constants:
            lines.append(StatementLine("Constants", constants))
        headings = {line.heading for line in lines}
        lines += [
            StatementLine(line.heading, ['"none"']) for line in first_lines if line.heading not in headings
        ]
        subset = describe_subset(group, cases, names) if first_lines else ""
        yield ProblemVariant(subset, [line for line in lines if line not in first_lines])
        first_lines = first_lines or lines


def _describe_networks(cases: Sequence[CaseSettings], names: DisplayNames) -> dict[str, SettingTexts]:
    """Return {network name: {setting label: text}} for the networks trained in the configurations `cases`.

    A setting that varies names the configurations of its values, in the display names `names`.
    """
    texts_by_network: dict[str, dict[CaseSettings, SettingTexts]] = defaultdict(dict)
    for case in cases:
        if case.recipe["method"] != "elements":
            for name, network in case.networks.items():
                texts_by_network[name][case] = describe_network(network)
    return {name: _merge_settings(texts, names) for name, texts in texts_by_network.items()}


def describe_study(cases: Sequence[CaseSettings], study: Mapping[str, Any]) -> dict[str, Any]:
    """Return a dictionary that describes a study's setup for the Typst report template.

    It has display `names`, the statements of the `problems`, the settings of `networks` and `training`, and
    under `arms` what each experiment variant changes. `cases` has the resolved run configurations, and
    `study` is `params.yaml` as the user wrote it.
    """
    names = DisplayNames(study["names"])
    problems = {}
    for name, group in group_cases(cases, lambda case: case.problem).items():
        constant_texts = study["problems"][name].get("constants") or {}
        problems[name] = list(_describe_problem_variants(group, constant_texts, names))
    training = {}
    for name, group in group_cases(cases, lambda case: case.experiment).items():
        training[name] = _merge_settings({case: case.training_texts for case in group}, names)
    used_names = [
        name for case in cases for name in (case.experiment, case.arm, case.problem, *case.networks)
    ]
    return {
        "names": {name: names(name) for name in used_names},
        "problems": problems,
        "networks": _describe_networks(cases, names),
        "training": training,
        "arms": list(_describe_arms(cases, names)),
    }
