"""The resolved settings of each case, and short descriptions that identify a subset of the cases."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pinn_priors.reporting.text.display_names import DisplayNames, format_case_name
from pinn_priors.reporting.text.settings_text import SettingTexts, describe_recipe

MAX_LIST_LENGTH = 4
"""A longer list would swamp its sentence, so its tail is replaced by a count."""


@dataclass(frozen=True, eq=False)
class CaseSettings:
    """The settings that all seeds of one pairing share in one case. The field names are stored keys."""

    experiment: str
    arm: str
    problem: str
    case: str
    pairing: str
    definition: Mapping[str, Any]
    networks: Mapping[str, Any]
    """The settings of each network, by its name."""
    recipe: Mapping[str, Any]

    @property
    def training_texts(self) -> SettingTexts:
        """The training settings (optimizer, points, loss weights and so on) as display text, by label."""
        has_one_coordinate = self.definition["kind"] == "ode" or len(self.definition.get("domain", "xt")) == 1
        return describe_recipe(self.recipe, has_one_coordinate and "parameters" not in self.definition)

    @property
    def structure_key(self) -> str:
        """The problem's definition as JSON, equal for problems that differ only in their constants."""
        return json.dumps({**self.definition, "constants": None})


def group_cases(
    cases: Iterable[CaseSettings], key: Callable[[CaseSettings], Hashable]
) -> dict[Any, list[CaseSettings]]:
    """Return a dictionary from `key(case)` to the list of `cases` that have it, in the input's order."""
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return groups


def truncate_list(items: Sequence[str]) -> list[str]:
    """Return `items`, with the tail replaced by "N more" if there are over `MAX_LIST_LENGTH`."""
    if len(items) <= MAX_LIST_LENGTH:
        return list(items)
    retained_count = MAX_LIST_LENGTH - 1
    return [*items[:retained_count], f"{len(items) - retained_count} more"]


def _identify_within_experiment(
    subset: Sequence[CaseSettings], all_cases: Sequence[CaseSettings], names: DisplayNames
) -> list[str]:
    """Return the distinct labels that tell the configurations `subset` from the rest of `all_cases`.

    All belong to one experiment. A label gives the problem, the variant, the networks or the swept value if
    one of these suffices, and otherwise all that vary. `names` gives display names.
    """
    formatters: dict[str, Callable[[str], str]] = {
        "problem": names,
        "arm": names,
        "pairing": names.format_pairing,
        "case": format_case_name,
    }
    single_labels = [[label] for label in formatters]
    for labels in (*single_labels, list(formatters)):
        varying_labels = [label for label in labels if len({getattr(case, label) for case in all_cases}) > 1]
        texts = {
            case: " ".join(formatters[label](getattr(case, label)) for label in varying_labels)
            for case in all_cases
        }
        subset_texts = dict.fromkeys(texts[case] for case in subset)
        match_count = sum(text in subset_texts for text in texts.values())
        if match_count == len(subset):
            break
    return list(subset_texts)


def describe_subset(
    subset: Sequence[CaseSettings], all_cases: Sequence[CaseSettings], names: DisplayNames
) -> str:
    """Return a text such as "experiment: label, label" that identifies `subset` among `all_cases`.

    Both are lists of run configurations, and `names` maps their names to display names.
    """
    experiments = group_cases(all_cases, lambda case: case.experiment)
    descriptions = []
    for experiment, group in group_cases(subset, lambda case: case.experiment).items():
        prefix = names(experiment) if len(experiments) > 1 else ""
        labels = ", ".join(truncate_list(_identify_within_experiment(group, experiments[experiment], names)))
        descriptions.append(": ".join(filter(None, (prefix, labels))))
    return "; ".join(descriptions)
