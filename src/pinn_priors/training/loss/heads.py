"""Which fields each network of a run outputs, and on which part of the domain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pinn_priors.problems.model import Field


@dataclass(frozen=True)
class Head:
    """The fields that one network outputs, and the coordinates that they depend on."""

    role: str
    outputs: list[str]
    coordinates: tuple[str, ...]
    subdomain: int | None = 0
    """The index of the subdomain on which the network represents the fields, or None for their levels."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Coordinate -> the range that the network covers, in the user's units, if it is not the domain's."""


def group_heads(fields: Iterable[Field]) -> dict[str, Head]:
    """Return, by network name, which of `fields` each network outputs and on which coordinates.

    The states share one network, and so do the controls that depend on the same coordinates. Each unknown
    field has its own, of the role `control`.
    """
    heads: dict[tuple[bool, tuple[str, ...]] | str, Head] = {}
    for output in fields:
        head = Head("state" if output.is_state else "control", [], output.coordinates)
        key = output.name if output.is_unknown else (output.control, output.coordinates)
        heads.setdefault(key, head).outputs.append(output.name)
    return {head.role + (str(index) if index > 1 else ""): head for index, head in enumerate(heads.values())}
