"""Read a problem from a file or a block, and reject an invalid one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinn_priors.errors import InvalidValueError, format_suggestion
from pinn_priors.io.yaml import open_yaml_document
from pinn_priors.problems.data.file_loading import attach_tables
from pinn_priors.problems.model import Problem
from pinn_priors.problems.parsing.constants import evaluate_constant_sections
from pinn_priors.problems.parsing.input_schemas import FORMS
from pinn_priors.problems.parsing.problem_builder import MISSING_CONDITIONS_KEY
from pinn_priors.problems.parsing.quoting import MAX_QUOTED_LENGTH
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.problems.validation.designs import check_problem
from pinn_priors.problems.validation.well_posedness import detect_missing_conditions

_UNSUPPORTED_KEYS = {
    **dict.fromkeys(
        ("mesh", "holes", "hole", "mask"),
        "define `shapes`, and join them as in `geometry: domain - hole`",
    ),
    **dict.fromkeys(
        ("region", "regions", "subdomains", "materials"),
        "define `shapes`, and select one in an expression with inside(NAME)",
    ),
    **dict.fromkeys(
        ("delay", "delays", "noise"), "equations are local and deterministic, so remove this key"
    ),
}
"""Key that a user may try -> the reason that it is unsupported."""

_OPTIONAL_KEYS = (
    "unknowns",
    "derived",
    "data",
    "signals",
    "definitions",
    "quantities",
    "shapes",
    "geometry",
    "parameters",
    "unknown_fields",
)
"""Keys that older releases lack. They are omitted if empty, so that older problems keep their ids."""


def load_problem(path: str | Path) -> Problem:
    """Read and validate the problem file at `path`, whose data files are relative to its directory.

    Raises `InputError` if the problem is invalid.
    """
    with open_yaml_document(Path(path)) as block:
        return define_problem(block, Path(path).parent)


def build_problem(**keys: Any) -> Problem:
    """Return the validated problem that `keys`, the keys of a problem file, describe.

    Data files are relative to the working directory. Raises `InputError` if the problem is invalid.
    """
    return define_problem(keys)


def define_problem(block: Any, directory: Path = Path()) -> Problem:
    """Return the validated `Problem` that `block`, a mapping with the keys of a problem file, describes.

    The paths of its `data` and `signals` files are relative to `directory`.
    """
    kind = _detect_kind(block) if isinstance(block, Mapping) else "ode"
    form = FORMS[kind].read(block)
    form.validate_and_fill_defaults()
    definition: dict[str, Any] = form.model_dump() | {"kind": kind}
    definition |= evaluate_constant_sections(definition)
    optional_keys = (*_OPTIONAL_KEYS, "conditions") if kind == "ode" else _OPTIONAL_KEYS
    definition = {key: value for key, value in definition.items() if value or key not in optional_keys}
    attached = attach_tables(definition, directory)
    problem = replace(
        translate_definition(attached.definition),
        data_source=attached.data_source,
        signal_source=attached.signal_source,
    )
    if detect_missing_conditions(problem):
        definition = {**problem.definition, MISSING_CONDITIONS_KEY: True}
        problem = replace(problem, definition=definition, has_missing_conditions=True)
    check_problem(problem)
    return problem


def _detect_kind(block: Mapping[str, Any]) -> str:
    """Return `ode`, `pde` or `fokker_planck`: the kind that the user's problem `block` states or implies.

    Raise `InvalidValueError` for an unknown kind or an unsupported key.
    """
    is_general = "dynamics" not in block and any(key in block for key in ("equations", "domain", "fields"))
    kind = str(block.get("kind") or ("pde" if is_general else "ode"))
    if kind not in FORMS:
        suggestion = format_suggestion(kind, FORMS)
        message = f"is {kind[:MAX_QUOTED_LENGTH]}, which is not a kind of problem; `equations` needs no kind."
        raise InvalidValueError(("kind",), f"{message} {suggestion}")
    if kind == "ode" and "diffusion" in block:
        raise InvalidValueError(("diffusion",), "is no key of the kind ode. Add `kind: fokker_planck`.")
    for key in block:
        if key in _UNSUPPORTED_KEYS:
            raise InvalidValueError((key,), f"is unsupported: {_UNSUPPORTED_KEYS[key]}.")
    return kind


def as_problem(problem: Problem | str | Path) -> Problem:
    """Return `problem` if it is a `Problem`, or else load the file at that path."""
    return problem if isinstance(problem, Problem) else load_problem(problem)
