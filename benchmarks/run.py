"""Run parts of the benchmark, and rewrite their tables in the docs.

A part is a module in `parts/` whose `measure(miniature)` yields the rows of its table. It runs in a separate
process, on one core unless it sets `ALL_CORES = True`. If it defines `format_headline(rows)`, that text is
written between the part's markers in the README.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import tables

SHORT_PART_NAMES = {"record_accuracy": "records", "tight_tolerances": "tight", "time_to_accuracy": "race"}
"""The name in `make bench PARTS=...` by module name, for the parts where the two differ."""

MODULES_BY_PART = {
    SHORT_PART_NAMES.get(file.stem, file.stem): f"parts.{file.stem}"
    for file in (Path(__file__).parent / "parts").glob("*.py")
}

OPTIONAL_PARTS = ("error_estimates", "forecast", "gpu")
"""These run only when named: two train dozens of networks, and the last needs a GPU."""

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run_part(part: str, miniature: bool) -> None:
    """Print the rows of `part` as they are measured. Unless `miniature`, store them and update the docs."""
    module = import_module(MODULES_BY_PART[part])
    rows = []
    for row in module.measure(miniature):
        rows.append(row)
        print(tables.format_table([row]).splitlines()[-1], flush=True)
    if miniature:
        return
    tables.write_rows(part, rows)
    page = tables.get_page(part)
    page.write_text(tables.render_page(page))
    if hasattr(module, "format_headline"):
        readme = tables.ROOT / "README.md"
        readme.write_text(tables.replace_block(readme.read_text(), part, module.format_headline(rows)))


def run_part_in_subprocess(part: str, miniature: bool) -> None:
    """Call `run_part(part, miniature)` in a new process that is pinned to the part's cores.

    Libraries size their thread pools on import, so the affinity and thread counts are set at process start.
    """
    cores = sorted(os.sched_getaffinity(0))
    if not getattr(import_module(MODULES_BY_PART[part]), "ALL_CORES", False):
        cores = cores[-1:]
    environment = dict.fromkeys(THREAD_COUNT_VARIABLES, str(len(cores)))
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (
        patch.dict(os.environ, environment),
        ProcessPoolExecutor(
            max_workers=1,
            mp_context=get_context("spawn"),
            initializer=os.sched_setaffinity,
            initargs=(0, cores),
        ) as executor,
    ):
        executor.submit(run_part, part, miniature).result()


def main() -> None:
    """Run the parts that the command line names, or else all but the optional ones."""
    all_parts = sorted(MODULES_BY_PART)
    choices = ", ".join(all_parts)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"of {choices}; by default all but {', '.join(OPTIONAL_PARTS)}"
    )
    parser.add_argument("--miniature", action="store_true", help="run at a tiny size, and store nothing")
    options = parser.parse_args()
    unknown_parts = sorted(set(options.parts) - set(all_parts))
    if unknown_parts:
        parser.error(f"there is no part {', '.join(unknown_parts)}. Choose from {choices}")
    default_parts = [part for part in all_parts if part not in OPTIONAL_PARTS]
    for part in options.parts or default_parts:
        run_part_in_subprocess(part, options.miniature)


if __name__ == "__main__":
    main()
