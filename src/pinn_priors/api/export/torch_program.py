"""Record a module with `torch.export`, and store the program as a `.pt2` archive."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx import config as fx_config

from pinn_priors.api.export.description import PRODUCER, ModelDescription

METADATA_FILE = "metadata.json"
"""The name of the archive's extra file that holds the description."""

STACK_TRACE_OPTION = "do_not_emit_stack_traces"
"""The switch in `torch.fx.config`. Versions of torch without it ignore it."""


@contextmanager
def omit_stack_traces() -> Iterator[None]:
    """Stop torch's tracers from recording a stack trace for each operation, which is slow."""
    previous = getattr(fx_config, STACK_TRACE_OPTION, False)
    setattr(fx_config, STACK_TRACE_OPTION, True)
    try:
        yield
    finally:
        setattr(fx_config, STACK_TRACE_OPTION, previous)


def record_program(module: nn.Module, example_points: Tensor) -> ExportedProgram:
    """Return the operations of `module` on `example_points`, [point, input], for any number of points."""
    program = torch.export.export(module, (example_points,), dynamic_shapes=({0: Dim("point", min=0)},))
    for node in program.graph.nodes:
        # A stack trace has the paths of the exporting machine.
        node.meta.pop("stack_trace", None)
    return program


def encode_program(program: ExportedProgram, description: ModelDescription) -> bytes:
    """Return the content of a `.pt2` file with `program`, and with `description` as an extra file."""
    for tensor in (*program.state_dict.values(), *program.constants.values()):
        # `torch.export.save` warns of views, such as the weights in training's flat vector.
        if isinstance(tensor, Tensor):
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    buffer = io.BytesIO()
    torch.export.save(
        program, buffer, extra_files={METADATA_FILE: json.dumps(description.to_dict(), indent=1)}
    )
    return buffer.getvalue()


def evaluate_program(content: bytes, points: np.ndarray) -> np.ndarray:
    """Return [point, output] at `points`, [point, input], by the `.pt2` file with `content`."""
    return torch.export.load(io.BytesIO(content)).module()(torch.from_numpy(points)).detach().numpy()


def is_exported_program(path: Path) -> bool:
    """Return True if the file `path` is a `.pt2` archive that this package wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if name.endswith(f"/{METADATA_FILE}"))
            return any(json.loads(archive.read(name))["producer"] == PRODUCER for name in names)
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError):
        return False
