"""The output directory of a result: replace only the files that `solve` wrote, and all of them or none."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from pinn_priors.errors import InputError
from pinn_priors.io.files import compute_checksum, read_json
from pinn_priors.io.vtk_files import COLLECTION_FILE, FRAME_DIRECTORY, FRAME_PATTERN, STEADY_FILE

SUMMARY_FILE = "result.json"
WEIGHTS_FILE = "weights.npz"
HISTORY_FILE = "history.csv"
DESIGNS_FILE = "checked_designs.csv"

DATA_FILES = (WEIGHTS_FILE, "solution.csv", "reference.csv", HISTORY_FILE, "solution.png")
"""The files of every result. `SUMMARY_FILE` records their checksums, and those of any optional files."""

SUCCESS_STATUSES = ("verified", "estimated")
"""The statuses of a solve that met its tolerance, by a reference or by an error estimate."""

STATUSES = (
    *SUCCESS_STATUSES,
    "unverified",
    "finished",
    "diverged",
    "overfitted",
    "unconverged",
    "forecast",
    "partial",
)
"""Every status of a result of `solve`, `train` or `predict`. A summary with another is a user's file."""


class OutputDirectoryError(InputError):
    """A result cannot be written to the requested directory. The message is `cause`, then `hint`."""

    def __init__(self, cause: str, hint: str) -> None:
        """Join `cause`, why the directory is unusable, and `hint`, the remedy, into the message."""
        super().__init__(f"{cause} {hint}")
        self.cause = cause


def _list_optional_names(directory: Path) -> list[str]:
    """Return the relative paths of the files in `directory` that are named like a result's optional ones."""
    patterns = (DESIGNS_FILE, STEADY_FILE, COLLECTION_FILE, FRAME_PATTERN)
    paths = (path for pattern in patterns for path in sorted(directory.glob(pattern)))
    return [path.relative_to(directory).as_posix() for path in paths]


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return file name -> SHA-256 digest, of a result's weights, CSV, PNG and VTK files in `directory`."""
    paths = {name: directory / name for name in (*DATA_FILES, *_list_optional_names(directory))}
    return {name: compute_checksum(path.read_bytes()) for name, path in paths.items() if path.is_file()}


def list_unmodified_files(directory: Path) -> set[str]:
    """Return the names of the files of an earlier result in `directory` that were not edited since."""
    with suppress(OSError, ValueError):
        summary = read_json(directory / SUMMARY_FILE)
        if isinstance(summary, dict) and "format" in summary and summary.get("status") in STATUSES:
            actual = compute_checksums(directory)
            # Format 1 recorded no checksums, and had no history and no VTK files.
            format_1_files = {name: actual.get(name) for name in DATA_FILES if name != HISTORY_FILE}
            recorded = summary.get("files", format_1_files)
            return {SUMMARY_FILE, *(name for name in actual if recorded.get(name) == actual[name])}
    return set()


def check_writable_directory(directory: Path) -> None:
    """Raise `OutputDirectoryError` unless `directory` is a writable directory, or can be created."""
    candidates = (directory, *directory.absolute().parents)
    existing_path = next(path for path in candidates if os.path.lexists(path))
    if not existing_path.is_dir():
        raise OutputDirectoryError(f"{existing_path} is a file.", "Choose another output directory.")
    if not os.access(existing_path, os.W_OK | os.X_OK):
        raise OutputDirectoryError(
            f"{existing_path} cannot be written to.", "Choose another output directory."
        )


def check_output_directory(directory: Path, optional_names: Collection[str] = ()) -> None:
    """Raise `OutputDirectoryError` if `directory` is not writable or a result would replace a user's file.

    `optional_names` are the relative paths of that result's VTK files and table of designs.
    """
    check_writable_directory(directory)
    if COLLECTION_FILE in optional_names:
        check_writable_directory(directory / FRAME_DIRECTORY)
    replaceable_names = list_unmodified_files(directory)
    for name in (SUMMARY_FILE, *DATA_FILES, *optional_names):
        if name not in replaceable_names and os.path.lexists(directory / name):
            raise OutputDirectoryError(
                f"{directory / name} was not written by solve, or has changed since.",
                "Move it, or choose another output directory.",
            )


def read_status(directory: Path) -> str | None:
    """Return the `status` in the `result.json` of `directory`, or None unless a solver wrote that file."""
    if SUMMARY_FILE not in list_unmodified_files(directory):
        return None
    return read_json(directory / SUMMARY_FILE)["status"]


def create_fallback_directory(directory: Path) -> Path:
    """Create and return the first of `directory`-1, `directory`-2, ... that does not exist.

    If `directory` has no name, as `.`, or its parent is read-only, `result`-1 and so on go inside it.
    """
    has_siblings = directory.name not in ("", "..") and os.access(directory.parent, os.W_OK)
    prefix = directory if has_siblings else directory / "result"
    candidates = (Path(f"{prefix}-{index}") for index in count(1))
    fallback = next(path for path in candidates if not os.path.lexists(path))
    fallback.mkdir(parents=True)
    return fallback


@contextmanager
def stage_result(directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, whose files replace the result in `directory` after the block.

    The earlier result's VTK files are removed too, unless they were edited. If the block or one of the moves
    fails, the earlier result is restored.
    """
    check_output_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=directory) as temporary_name, ExitStack() as rollback:
        staging_directory = Path(temporary_name, "new")
        backup_directory = Path(temporary_name, "old")
        staging_directory.mkdir()
        backup_directory.mkdir()
        yield staging_directory
        # Writing the staged files takes seconds, in which the user may have edited a file.
        optional_names = _list_optional_names(staging_directory)
        check_output_directory(directory, optional_names)
        # The summary is removed first and added last, so it never exists with another result's files.
        old_names = [SUMMARY_FILE, *(list_unmodified_files(directory) - {SUMMARY_FILE})]
        new_names = [*DATA_FILES, *optional_names, SUMMARY_FILE]
        moves = [(directory / name, backup_directory / name) for name in old_names]
        moves += [(staging_directory / name, directory / name) for name in new_names]
        for source, destination in moves:
            if source.exists():
                destination.parent.mkdir(exist_ok=True)
                source.replace(destination)
                rollback.callback(destination.replace, source)
        rollback.pop_all()
    if COLLECTION_FILE in old_names:
        # This fails, as it must, if the directory has new frames or a file of the user's.
        with suppress(OSError):
            (directory / FRAME_DIRECTORY).rmdir()
