"""Store each part's rows in `figures/`, and render them as a table between the part's markers in the docs."""

import json
import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESULTS_DIRECTORY = ROOT / "benchmarks/figures"
DEFAULT_PAGE = ROOT / "docs/performance.md"

PAGES_BY_PART = {
    "field_coverage": ROOT / "docs/inverse.md",
    "error_estimates": ROOT / "docs/error_estimate.md",
    "dimensions": ROOT / "docs/dimensions.md",
    "forecast": ROOT / "docs/kernel.md",
    "missing_conditions": ROOT / "docs/assimilation.md",
    "surrogate": ROOT / "docs/parameters.md",
}
"""The parts whose table is not on `DEFAULT_PAGE`."""

REPORTED_PACKAGES = ("pinn-priors", "torch", "jax", "deepxde")
"""A table names the versions of those that its process has imported."""

FORMAT_VERSION = 1
"""The version of the JSON files in `RESULTS_DIRECTORY`."""

Cell = str | float

Row = Mapping[str, Cell]
"""Cells by column heading. A row may omit columns."""


def _describe_cpu() -> str:
    import torch

    cpu_info = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    details = [f"family {cpu_info['cpu family']}"] if cpu_info else []
    details.append(torch.backends.cpu.get_cpu_capability())
    return f"{cpu_info.get('model name', platform.machine())} ({', '.join(details)})"


def describe_machine() -> str:
    """Return this process's cores, CPU and GPU, and the versions of the packages that it has imported."""
    import torch

    core_count = len(os.sched_getaffinity(0))
    cores = "one core" if core_count == 1 else f"{core_count} cores"
    gpu = f" and {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    packages = [package for package in REPORTED_PACKAGES if package.replace("-", "_") in sys.modules]
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{cores} of {_describe_cpu()}{gpu}, with {versions}"


def _format_cell(value: Cell) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_table(rows: Sequence[Row]) -> str:
    """Return `rows` as a Markdown table, with the columns in order of first appearance."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings)]
    for row in rows:
        lines.append([_format_cell(row.get(heading, "")) for heading in headings])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _round_cell(value: Cell) -> Cell:
    return value if isinstance(value, str) else float(f"{value:.4g}")


def write_rows(part: str, rows: Sequence[Row]) -> None:
    """Write `rows`, rounded to four digits, and the machine's description to the JSON file of `part`."""
    rounded_rows = [{heading: _round_cell(value) for heading, value in row.items()} for row in rows]
    document = {"format": FORMAT_VERSION, "machine": describe_machine(), "rows": rounded_rows}
    (RESULTS_DIRECTORY / f"{part}.json").write_text(json.dumps(document, indent=1) + "\n")


def replace_block(text: str, part: str, content: str) -> str:
    """Return `text` with `content` between the markers of `part`. Missing markers are appended."""
    start_marker = f"<!-- bench: {part} -->\n"
    end_marker = "<!-- /bench -->\n"
    block = f"{start_marker}{content}\n{end_marker}"
    if start_marker not in text:
        return f"{text}\n{block}"
    prefix, _, remainder = text.partition(start_marker)
    _, _, suffix = remainder.partition(end_marker)
    return f"{prefix}{block}{suffix}"


def get_page(part: str) -> Path:
    """Return the path of the docs page that shows the table of `part`."""
    return PAGES_BY_PART.get(part, DEFAULT_PAGE)


def render_page(page: Path) -> str:
    """Return the text of `page`, with each of its tables rendered from the stored rows."""
    text = page.read_text()
    for file in sorted(RESULTS_DIRECTORY.glob("*.json")):
        part = file.stem
        if get_page(part) == page:
            document = json.loads(file.read_text())
            caption = f"`make bench PARTS={part}` on {document['machine']}."
            text = replace_block(text, part, f"{format_table(document['rows'])}\n\n{caption}")
    return text
