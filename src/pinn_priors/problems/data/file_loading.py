"""Put the content of the files that a block names into its definition."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pinn_priors.errors import InputError, InvalidValueError, KeyPath, format_suggestion, prefix_error_path
from pinn_priors.problems.data.cleaning import CleanTable, clean_data, clean_signals
from pinn_priors.problems.data.column_matching import AmbiguousColumnsError
from pinn_priors.problems.data.request import TableRequest
from pinn_priors.problems.data.sigma import POOLED, check_sigma_against_table, resolve_sigma
from pinn_priors.problems.data.signal_coverage import check_signal_coverage
from pinn_priors.problems.data.source import TableSource
from pinn_priors.problems.data.table_reader import read_table
from pinn_priors.problems.data.tables import format_sigma_name, pack_columns
from pinn_priors.problems.model import TIME
from pinn_priors.problems.parsing.name_usage import list_value_names
from pinn_priors.problems.parsing.problem_builder import ProblemBuilder

_EXPRESSION_KEYS = (
    "dynamics",
    "running_cost",
    "terminal_cost",
    "equations",
    "conditions",
    "costs",
    "exact",
    "definitions",
    "quantities",
)
"""The keys whose expressions may use a signal."""


class AttachedTables(NamedTuple):
    """A problem's definition with its tables packed, and the descriptions of the files that they are from."""

    definition: dict[str, Any]
    data_source: TableSource | None = None
    signal_source: TableSource | None = None


def attach_tables(block: dict[str, Any], directory: Path) -> AttachedTables:
    """Read the files that the problem definition `block` names under `data` and `signals`.

    Their paths are relative to `directory`. Return the definition with their compressed content in place of
    those entries, then a description of the data file and of the signals file, each None if absent.
    """
    if "data" not in block and "signals" not in block:
        return AttachedTables(block)
    builder = ProblemBuilder(block, symbolic=False)
    ranges: dict[str, KeyPath] = {name: ("domain", name) for name in block.get("domain", ())} or {
        TIME: ("time",)
    }
    for name, key in ranges.items():
        builder.add_coordinate(name, key, periodic=name in block.get("periodic", ()))
    builder.add_shapes()
    fields = [
        *block.get("dynamics", ()),
        *block.get("fields", ()),
        *block["controls"],
        *block.get("unknown_fields", ()),
    ]
    definition = dict(block)
    data_source = None
    signal_source = None
    if "data" in block:
        table = _read_data_block(builder, fields, directory)
        data_source = table.describe_source(block["data"]["file"])
        definition["data"] = pack_columns(table.columns)
        if block["data"]["sigma"] == POOLED:
            definition["data"]["sigma"] = POOLED
    if "signals" in block:
        table = _read_signals_block(builder, fields, directory)
        signal_source = table.describe_source(block["signals"]["file"])
        definition["signals"] = pack_columns(table.columns)
    return AttachedTables(definition, data_source, signal_source)


def _read_data_block(builder: ProblemBuilder, fields: list[str], directory: Path) -> CleanTable:
    """Return a `CleanTable` with the validated, sorted measurements of the names `fields`.

    `builder` has the problem's coordinates, and its definition, whose entry `data` names the file, relative
    to `directory`.
    """
    block = builder.definition["data"]
    domain = builder.scope.domain
    if builder.free_ranges:
        coordinate = next(iter(builder.free_ranges))
        raise InvalidValueError(
            ("data",),
            f"needs a fixed range of {coordinate}, but that range depends on an unknown. "
            "Write both of its ends as numbers or constants.",
        )
    sigma = resolve_sigma(block["sigma"], fields, builder.numeric_constants)
    request = TableRequest(
        list(domain),
        fields,
        requires_all_coordinates=True,
        mapping=block["columns"],
        sigma_headers={format_sigma_name(name): header for name, header in sigma.headers.items()},
        reserved_labels=_list_signal_names(builder, fields) + _list_mapped_headers(builder, "signals"),
        decimal_mark=block["decimal"],
        sheet=block["sheet"],
    )
    _check_mapping("data", request, "a coordinate or a field")
    with _prefix_errors("data", block["file"]):
        table = clean_data(read_table(directory / block["file"], request), builder.scope.frame, fields, sigma)
    headers = [header.text for header in table.original.all_headers]
    check_sigma_against_table(block["sigma"], sigma, table.columns, headers)
    return table


def _read_signals_block(builder: ProblemBuilder, fields: list[str], directory: Path) -> CleanTable:
    """Return a `CleanTable` with the tabulated functions (signals) that the problem's expressions use.

    `builder` has the problem's coordinates, and its definition, whose entry `signals` names the file,
    relative to `directory`. `fields` are the names of the states and controls, which are no signals.
    """
    block = builder.definition["signals"]
    coordinates = list(builder.scope.domain)
    names = _list_signal_names(builder, fields)
    if not names:
        raise InvalidValueError(
            ("signals",),
            f"is not used: no expression has an undefined name that {block['file']} could supply. "
            "Use one of its columns in an expression, or remove `signals`.",
        )
    request = TableRequest(
        coordinates,
        names,
        requires_all_coordinates=False,
        mapping=block["columns"],
        reserved_labels=fields + _list_mapped_headers(builder, "data"),
        decimal_mark=block["decimal"],
        sheet=block["sheet"],
    )
    _check_mapping("signals", request, "a coordinate, or a name that only a signal can define")
    with _prefix_errors("signals", block["file"]):
        table = clean_signals(read_table(directory / block["file"], request), coordinates, names)
    coordinate = next(iter(table.columns))
    axis = builder.scope.domain[coordinate]
    free_ends = builder.free_ranges.get(coordinate)
    if free_ends and builder.parameters:
        starts, ends = map(builder.evaluate_at_corners, free_ends)
        check_signal_coverage(table.columns, replace(axis, low=starts.min(), high=ends.max()), None)
    else:
        check_signal_coverage(table.columns, axis, free_ends)
    return table


def _list_signal_names(builder: ProblemBuilder, fields: list[str]) -> list[str]:
    """Return the sorted names in the problem's expressions that a table of functions must supply.

    They are neither constants nor coordinates of the problem in `builder`, nor among the names `fields`.
    """
    definition = builder.definition
    defined_names = {
        *builder.numeric_constants,
        *builder.scope.domain,
        *fields,
        *definition.get("definitions", ()),
    }
    return _find_undefined_names(definition, defined_names)


def _list_mapped_headers(builder: ProblemBuilder, key: str) -> list[str]:
    """Return the column headers that the user assigned to names other than coordinates under `key`.

    `key` is `data` or `signals` in `builder.definition`. The two may share a file, and then each must skip
    the other's columns.
    """
    mapping = builder.definition[key]["columns"] if key in builder.definition else {}
    return [header for name, header in mapping.items() if header and name not in builder.scope.domain]


def _check_mapping(key: str, request: TableRequest, expected: str) -> None:
    """Raise InputError if the user's map from names to column headers, `request.mapping`, is invalid.

    Each name must be a coordinate or a value name of `request`, and a required coordinate cannot be null. For
    the message, `key` is `data` or `signals`, and `expected` describes the valid names.
    """
    names = [*request.coordinates, *request.value_names]
    for name, header in request.mapping.items():
        if name not in names:
            suggestion = (
                f"Put the name first: {{{header}: {name}}}."
                if header in names
                else format_suggestion(name, names)
            )
            raise InvalidValueError((key, "columns", name), f"is not {expected}. {suggestion}")
    excluded = [name for name, header in request.mapping.items() if header is None]
    coordinates = [name for name in request.coordinates if name in excluded]
    if coordinates and (request.requires_all_coordinates or len(coordinates) == len(request.coordinates)):
        raise InvalidValueError(
            (key, "columns", coordinates[0]),
            "is null, but this coordinate is required. Set it to the header of its column.",
        )


@contextmanager
def _prefix_errors(key: str, file: str) -> Iterator[None]:
    """Re-raise each `InputError` from the block with `key` (`data` or `signals`) and the `file` name."""
    try:
        yield
    except AmbiguousColumnsError as error:
        suggestion = f"Under `{key}`, write `file: {file}` and {error.suggestion}"
        raise InvalidValueError((key,), f"names {file}, which {error.description} {suggestion}") from None
    except InputError as error:
        raise InvalidValueError((key,), f"names {file}, which {error}") from None


def _find_undefined_names(block: Mapping[str, Any], defined_names: set[str]) -> list[str]:
    """Return the sorted identifiers in the expressions of the problem definition `block` that are undefined.

    `defined_names`, their derivatives such as `u_x`, function calls and keywords are excluded.
    """
    with prefix_error_path("signals"):
        identifiers = {name for text in _iterate_expression_texts(block) for name in list_value_names(text)}
    derivative_pattern = re.compile(rf".+_({'|'.join(block.get('domain', TIME))})+")
    return sorted(
        name
        for name in identifiers - defined_names - {"at", "and", "pi", "π"}
        if not (derivative_pattern.fullmatch(name) and name.rpartition("_")[0] in defined_names)
    )


def _iterate_expression_texts(block: Mapping[str, Any]) -> Iterator[str]:
    """Yield the text of each equation, condition, cost and exact formula in the problem's `block`."""
    for key in _EXPRESSION_KEYS:
        value = block.get(key) or ()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            yield from value.values()
        else:
            yield from value
