"""Export networks to a file, after checking that it reproduces their values."""

import gc
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram

from pinn_priors.api.export import torch_program
from pinn_priors.api.export.description import ModelDescription
from pinn_priors.api.export.domain_mask import MaskedNetworks
from pinn_priors.errors import InputError, StoreError
from pinn_priors.io.files import write_bytes
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.geometry.unit_cube import build_unit_lattice

PROBE_POINT_COUNT = 256
"""The file is compared with the networks at this many points of the bounding box, and of each window."""

PROBE_TOLERANCE = 1e-9
"""Of an output's largest value there. It is far above rounding in float64, and far below that in float32."""

COLLECTION_THRESHOLD = 200_000
"""The allocations between two garbage collections during an export. Python's default is at most 2,000."""


class FileFormat(NamedTuple):
    """The functions that write, run and recognize one kind of file."""

    encode: Callable[[ExportedProgram, ModelDescription], bytes]
    evaluate: Callable[[bytes, np.ndarray], np.ndarray]
    is_earlier_export: Callable[[Path], bool]


def _select_format(path: Path) -> FileFormat:
    """Return the format that the suffix of `path` names. Raise InputError if it names none."""
    suffix = path.suffix.lower()
    if suffix == ".pt2":
        return FileFormat(
            torch_program.encode_program, torch_program.evaluate_program, torch_program.is_exported_program
        )
    if suffix == ".onnx":
        from pinn_priors.api.export import onnx_model

        return FileFormat(onnx_model.encode_model, onnx_model.evaluate_model, onnx_model.is_exported_model)
    raise InputError(f"{path} has no suffix of a model format. End the name with .onnx or .pt2.")


def _check_destination(path: Path, file_format: FileFormat) -> None:
    """Raise InputError if `path` is below a file, or exists and is no earlier export in `file_format`."""
    if path.exists() and not (path.is_file() and file_format.is_earlier_export(path)):
        raise InputError(f"{path} exists and is not an earlier export. Remove it, or choose another name.")
    ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if not ancestor.is_dir():
        raise InputError(f"{path} cannot be written, since {ancestor} is a file. Choose another directory.")


def _build_probe_points(networks: Networks, description: ModelDescription) -> np.ndarray:
    """Return [point, input]: evenly spread points in the ranges of `description`, and in each window."""
    fractions = build_unit_lattice(PROBE_POINT_COUNT, len(description.inputs))
    box_points = {
        axis.name: axis.low + axis.length * column
        for axis, column in zip(description.inputs, fractions.T, strict=True)
    }
    blocks = [box_points]
    for points in networks.sample_window_points(PROBE_POINT_COUNT):
        # A range may depend on the parameters, which only the box's points have.
        blocks.append(networks.source.to_actual(box_points | points, networks.unknowns))
    return np.vstack([np.column_stack([block[name] for name in box_points]) for block in blocks])


def _check_values(path: Path, networks: Networks, points: np.ndarray, values: np.ndarray) -> None:
    """Raise StoreError unless `values`, [point, output], of the model for `path` are those of `networks`.

    `points` are [point, input].
    """
    fields = networks.at(dict(zip(networks.coordinates, points.T, strict=True)))
    for (name, expected), actual in zip(fields.items(), values.T, strict=True):
        tolerance = PROBE_TOLERANCE * abs(expected[np.isfinite(expected)]).max(initial=0)
        is_equal = np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
        if not is_equal.all():
            index = np.argmin(is_equal)
            raise StoreError(
                f"{path} was not written, since the model gives {name} = {actual[index]} where the result "
                f"has {expected[index]}. Use `result.module()`, or another format."
            )


@contextmanager
def _silence_exporters() -> Iterator[None]:
    """Hide the deprecation warnings of torch's exporters, and their log of absent optional packages."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _collect_garbage_rarely() -> Iterator[None]:
    """Raise the collector's threshold, since a full collection scans all objects of torch and SymPy."""
    thresholds = gc.get_threshold()
    gc.set_threshold(COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _describe_root_cause(error: BaseException) -> str:
    """Return the first line of the message of the exception that started the chain of `error`."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


@_collect_garbage_rarely()
def export_networks(
    networks: Networks, module: torch.nn.Module, path: Path, status: str, reason: str
) -> ModelDescription:
    """Write `module`, a copy of `networks.module()`, to the .onnx or .pt2 file `path`. Return its metadata.

    The metadata have the result's `status` and `reason`. The write is atomic, and replaces only an earlier
    export. Raise InputError if `path` is unsuitable, and StoreError if the file would give other values.
    """
    file_format = _select_format(path)
    _check_destination(path, file_format)
    description = ModelDescription.from_networks(networks, status, reason)
    points = _build_probe_points(networks, description)
    try:
        with _silence_exporters(), torch_program.omit_stack_traces():
            program = torch_program.record_program(MaskedNetworks(networks, module), torch.tensor(points[:2]))
            content = file_format.encode(program, description)
            values = file_format.evaluate(content, points)
    except Exception as error:
        # The exporters and ONNX Runtime share no base class of errors, and a user's network may raise any.
        raise StoreError(
            f"{path} was not written, since the network has an operation that cannot be exported "
            f"({_describe_root_cause(error)}). Use `result.module()`, or another format."
        ) from error
    _check_values(path, networks, points, values)
    write_bytes(path, content)
    return description
