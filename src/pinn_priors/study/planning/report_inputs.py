"""The inputs of the paper step: the runs' resolved settings, and the files of a study's own article."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pinn_priors.io.files import compute_checksum
from pinn_priors.study.cache.git_ignores import list_ignored_paths
from pinn_priors.study.cache.table_digests import replace_tables_with_checksums
from pinn_priors.study.planning.step import Step

ARTICLE = Path("paper/article.typ")
"""The Typst source of the study's own article, if it has one."""

HEADLINES = Path("paper/headlines.yaml")
"""The definitions of the study's headline results, if it has any."""

WARNINGS = "warnings.txt"
"""The warnings in the paper step's directory. Publishing prints them for as long as they apply."""

_SUBSTUDY_FIGURES = "studies/*/reports/figures/*.png"

_SUBSTUDY_PATTERNS = ("studies/*/reports/metrics.json", _SUBSTUDY_FIGURES, "studies/*/reports/tables/*.csv")
"""The published results of nested studies, which the article may include."""

_SETUP_LABELS = ("experiment", "arm", "problem", "case", "pairing")
"""The labels that identify a setup: a group of runs that differ only in their seed."""


def _is_hidden(path: Path) -> bool:
    """Return True if any component of `path` starts with a dot."""
    return any(component.startswith(".") for component in path.parts)


def _list_unused_figures(files: Sequence[Path]) -> set[Path]:
    """Return the paths in `files` of nested studies' figures that git ignores and no Typst file names.

    A git clone lacks them, so they must not enter the hash of the paper's inputs.
    """
    sources = b"".join(path.read_bytes() for path in files if path.suffix == ".typ")
    figures = [path for path in files if path.match(_SUBSTUDY_FIGURES) and path.stem.encode() not in sources]
    return list_ignored_paths(figures)


def compute_article_checksums() -> dict[str, str]:
    """Return the checksum of each of the article's input files by path, without hidden files."""
    patterns = (f"{ARTICLE.parent}/**/*", *_SUBSTUDY_PATTERNS) if ARTICLE.is_file() else (str(HEADLINES),)
    files = [path for pattern in patterns for path in Path().glob(pattern) if path.is_file()]
    input_files = sorted(set(files) - _list_unused_figures(files))
    return {
        path.as_posix(): compute_checksum(path.read_bytes()) for path in input_files if not _is_hidden(path)
    }


def collect_setups(rows: Sequence[Mapping[str, Any]], steps: Mapping[str, Step]) -> Iterator[dict[str, Any]]:
    """Yield a dictionary for the paper's methods section per group of runs that differ only in seed.

    It has their labels, problem definition, networks and training settings. `rows` has each run's
    labels and step ids, and `steps` the pipeline steps by id.
    """
    rows_by_setup = {tuple(row[label] for label in _SETUP_LABELS): row for row in rows}
    for row in rows_by_setup.values():
        run_settings = steps[row["run"]].settings
        yield {label: row[label] for label in _SETUP_LABELS} | {
            "definition": replace_tables_with_checksums(steps[row["baseline"]].settings)["problem"],
            "networks": {row[role]: network for role, network in run_settings["networks"].items()},
            "recipe": run_settings["recipe"],
        }
