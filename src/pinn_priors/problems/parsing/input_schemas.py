"""The schema of each form of a problem's block, with the checks of its names and its defaults."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from numbers import Real
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from pinn_priors.errors import InvalidValueError, KeyPath, format_suggestion, prefix_error_path
from pinn_priors.problems.parsing.base_schema import Block, Names, validate_text
from pinn_priors.problems.parsing.expression_parser import NAME
from pinn_priors.problems.parsing.scope import list_space_coordinates
from pinn_priors.problems.parsing.shape_schema import normalize_shape

MAX_NAME_COUNTS = {
    "dynamics": 200,
    "controls": 200,
    "constants": 2000,
    "unknowns": 200,
    "parameters": 16,
    "fields": 20,
    "unknown_fields": 10,
    "definitions": 500,
    "shapes": 400,
    "quantities": 200,
}
"""Section -> the maximum number of names that it may define, which bounds the symbolic work."""
SEPARATE_NAMESPACES = ("shapes", "quantities")
"""The sections whose names may repeat those of other sections."""
MAX_COORDINATES = 20
"""The maximum number of coordinates besides the time."""
MAX_STATEMENTS = 200
"""The maximum length of `equations`, `conditions` and `costs`, which bounds the symbolic work."""


def _validate_pair(value: Any) -> list[Any]:
    """Return `value` as a list, and raise ValueError unless it has exactly two entries."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("It should be two values, [low, high], with decimals written 0.4 and not 0,4")
    return list(value)


def _validate_range(value: Any) -> list[Any]:
    """Return `value` as a coordinate's range, [low, high]. Raise ValueError unless it is a finite pair."""
    if not isinstance(value, list | tuple):
        raise ValueError(
            "It should be [low, high], and a shape is unsupported here: use `shapes` and `geometry`"
        )
    if any(end in (math.inf, -math.inf, "inf", "-inf") for end in value):
        raise ValueError("Unbounded domains are unsupported, so truncate it where the solution has decayed")
    return _validate_pair(value)


def _validate_parameter_range(value: Any) -> list[Any]:
    """Return `value` as a parameter's range, [low, high]. Raise ValueError unless it is a pair."""
    if not isinstance(value, list | tuple):
        raise ValueError("It should be a range, [low, high], and a single value belongs under `constants`")
    return _validate_pair(value)


def _validate_statements(value: Any) -> Any:
    """Return `value`, the equations, conditions or costs from YAML, with a single string put in a list.

    Raise ValueError if YAML has split an entry at a colon or a comma.
    """
    entries = value if isinstance(value, list) else [value]
    if any(isinstance(entry, Mapping) for entry in entries):
        raise ValueError("It should be a list of lines without colons, such as - u = 0 at x = 1")
    if any(isinstance(entry, str) and entry.count("(") > entry.count(")") for entry in entries[:-1]):
        raise ValueError("Close each open parenthesis, and inside [...] quote each entry that has a comma")
    return [value] if isinstance(value, str) else value


def _validate_formula(value: Any) -> str:
    """Return `value` as the text of an expression. A list, which YAML makes of `[u, v]`, is a vector."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_validate_formula, value))}]"
    if isinstance(value, Mapping):
        raise ValueError("It should be one line without colons, such as integral(u) at x = 1")
    return validate_text(value)


def _validate_formulas(value: Any) -> Any:
    """Return `value`, the definitions or quantities. Raise ValueError if YAML has split one at a comma."""
    if not isinstance(value, Mapping):
        raise ValueError("It should be a map from names to expressions, such as {k: 1 + x}")
    if any(text is None and not re.fullmatch(NAME, str(name)) for name, text in value.items()):
        raise ValueError("Inside {...}, quote each expression that has a comma, or write one entry per line")
    return value


def _validate_geometry(value: Any) -> Any:
    """Return `value`, the entry `geometry`, and raise ValueError unless it is a text."""
    if not isinstance(value, str):
        raise ValueError("It should be a text such as domain - hole, with each shape defined under `shapes`")
    return value.strip()


def _validate_header(value: Any) -> Any:
    """Return the column header `value` as text if YAML read it as a number, and otherwise unchanged."""
    return str(value) if isinstance(value, Real) and not isinstance(value, bool) else value


def _validate_sigma(value: Any) -> Any:
    """Return `value`, the data's standard deviation or a map of them by field, with numbers as text.

    Raise ValueError for an entry that is neither a finite number nor a string.
    """
    entries = value.values() if isinstance(value, Mapping) else [value]
    try:
        texts = [validate_text(entry) for entry in entries]
    except ValueError:
        raise ValueError("It should be pooled, a number, or a map from names to numbers or headers") from None
    return dict(zip(value, texts, strict=True)) if isinstance(value, Mapping) else texts[0]


File = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, PurePath) else name)]
Label = Annotated[str | None, BeforeValidator(_validate_header)]
Text = Annotated[str, BeforeValidator(validate_text)]
Interval = Annotated[list[Text], BeforeValidator(_validate_pair)]
Bound = Annotated[
    Text | None, BeforeValidator(lambda bound: None if bound in (math.inf, -math.inf) else bound)
]
Bounds = dict[str, Annotated[list[Bound], BeforeValidator(_validate_pair)]]
Formulas = Annotated[
    dict[str, Annotated[str, BeforeValidator(_validate_formula)]], BeforeValidator(_validate_formulas)
]
Statements = Annotated[list[Text], Field(max_length=MAX_STATEMENTS), BeforeValidator(_validate_statements)]


class TableBlock(Block):
    """The long form of `signals`."""

    file: File
    columns: dict[str, Label] = {}
    """Name in the problem -> header in the file, or None if the file does not have that name."""
    decimal: Literal[".", ","] | None = None
    sheet: Label = None


class DataBlock(TableBlock):
    """The long form of `data`."""

    sigma: Annotated[dict[str, str] | str | None, BeforeValidator(_validate_sigma)] = None


class UnknownFieldBlock(Block):
    """An entry of `unknown_fields`."""

    coordinates: Names | None = None
    """None stands for the coordinates of space, or for the time if there are none."""
    guess: Text | None = None


def _read_unknown_fields(entries: Any) -> dict[Any, UnknownFieldBlock]:
    """Return name -> block for `entries`, the value of `unknown_fields`: a name, a list of them or a map.

    In a map, a number or an expression stands for the guess, and a list for the coordinates.
    """
    names = [entries] if isinstance(entries, str) else entries
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        entries = dict.fromkeys(names)
    if not isinstance(entries, Mapping):
        raise InvalidValueError((), "must be a map. Write it as in {k: {coordinates: [x, y], guess: 1}}.")
    blocks = {}
    for name, entry in entries.items():
        if not isinstance(entry, Mapping):
            entry = {"coordinates" if isinstance(entry, list) else "guess": entry}
        with prefix_error_path(name):
            blocks[name] = UnknownFieldBlock.read(entry)
    return blocks


class Form(Block):
    """The base class of the forms in which a problem can be written."""

    reserved_names: ClassVar[dict[str, str]] = {}
    """Name that the form predefines -> its description in an error message."""

    kind: str = "ode"
    constants: dict[str, Text] = {}
    parameters: dict[str, Annotated[list[Text], BeforeValidator(_validate_parameter_range)]] = {}

    def validate_and_fill_defaults(self) -> None:
        """Raise InputError if the problem defines too many names, or an invalid or duplicate one.

        Subclasses also check the uses of the names, and fill in defaults in place.
        """
        descriptions = dict(self.reserved_names)
        for section in ("domain", *MAX_NAME_COUNTS):
            names = getattr(self, section, ())
            max_count = MAX_NAME_COUNTS.get(section, math.inf)
            if len(names) > max_count:
                raise InvalidValueError(
                    (section,), f"has {len(names)} names, over the limit of {max_count}. Reduce the model."
                )
            for name in names:
                if not re.fullmatch(NAME, name):
                    raise InvalidValueError(
                        (section, name),
                        "is not a valid name. Use letters, digits and _, and start with a letter.",
                    )
                if section in SEPARATE_NAMESPACES:
                    continue
                if name in descriptions:
                    raise InvalidValueError((section, name), f"is already {descriptions[name]}. Rename it.")
                descriptions[name] = f"defined under {section}"


def _check_names_exist(
    key: KeyPath, names: Iterable[str], choices: Iterable[str], category: str = "variables"
) -> None:
    """Raise InputError if any of `names` is not in `choices`.

    For the message, `key` is the path of `names` in the input, and `category` is a plural noun for `choices`.
    """
    for name in names:
        if name not in choices:
            raise InvalidValueError(
                (*key, name), f"is not one of the problem's {category}. {format_suggestion(name, choices)}"
            )


class InverseProblemForm(Form):
    """A form that may have unknown constants and fields, definitions, quantities, and tables in files."""

    unknowns: dict[str, Text] = {}
    unknown_fields: dict[str, UnknownFieldBlock] = {}
    data: DataBlock | None = None
    signals: TableBlock | None = None
    definitions: Formulas = {}
    quantities: Formulas = {}

    @classmethod
    def read(cls, data: Any) -> Self:
        """Return an instance of this schema from `data`, the mapping in a problem file.

        Its entries `data` and `signals` may each be just a file name. Raises InputError if it is invalid.
        """
        if not isinstance(data, Mapping):
            return super().read(data)
        blocks: dict[str, Any] = {}
        for key, block_class in (("data", DataBlock), ("signals", TableBlock)):
            value = data.get(key)
            if value is not None:
                with prefix_error_path(key):
                    is_file_name = isinstance(value, str | PurePath)
                    blocks[key] = block_class.read({"file": value} if is_file_name else value)
        if data.get("unknown_fields") is not None:
            with prefix_error_path("unknown_fields"):
                blocks["unknown_fields"] = _read_unknown_fields(data["unknown_fields"])
        return super().read({**data, **blocks})

    def validate_and_fill_defaults(self) -> None:
        """Raise InputError for invalid names, or for parameters beside data or unknowns."""
        super().validate_and_fill_defaults()
        for section in ("unknown_fields", "data", "unknowns") if self.parameters else ():
            if getattr(self, section):
                raise InvalidValueError(
                    ("parameters",),
                    f"cannot be combined with `{section}`, which belongs to a single design. Move "
                    f"{next(iter(self.parameters))} to `constants`, or to `unknowns` to estimate it.",
                )

    def validate_unknown_fields(self, coordinates: Sequence[str], *excluded_sections: str) -> None:
        """Raise InputError if there are unknown fields without data, or beside one of `excluded_sections`.

        In place, each gets its subset of the problem's `coordinates`, in their order.
        """
        if self.unknown_fields and not self.data:
            raise InvalidValueError(
                ("unknown_fields",),
                f"has {', '.join(self.unknown_fields)}, but there is no `data` to recover it from. "
                "Add a file of measurements, as in `data: sensors.csv`.",
            )
        for section in excluded_sections if self.unknown_fields else ():
            if getattr(self, section):
                raise InvalidValueError(
                    (section,),
                    "cannot be combined with `unknown_fields`, whose regularization is chosen from the data. "
                    f"Remove `{section}`, or make each unknown field a control.",
                )
        for name, block in self.unknown_fields.items():
            key = ("unknown_fields", name, "coordinates")
            if block.coordinates is None:
                block.coordinates = list_space_coordinates(coordinates) or list(coordinates)
            if not block.coordinates:
                raise InvalidValueError(key, "is an empty list. Move a constant to `unknowns`.")
            _check_names_exist(key, block.coordinates, coordinates, "coordinates")
            block.coordinates = [coordinate for coordinate in coordinates if coordinate in block.coordinates]

    def require_decision_variables(self, controls: Sized, *sections: str) -> None:
        """Raise InputError if the problem sets one of the keys `sections` but has nothing to optimize.

        That is the case if `controls` is empty and there are no unknown constants.
        """
        for section in sections:
            if getattr(self, section) and not (self.unknowns or controls):
                message = "requires an entry in `controls` or `unknowns`, and both are empty."
                raise InvalidValueError((section,), f"{message} Add one, or remove `{section}`.")


class OdeForm(InverseProblemForm):
    """`kind: ode`: explicit first-order dynamics in time."""

    reserved_names = {"t": "the time"}

    time: Interval
    dynamics: dict[str, Text]
    controls: Names = []
    initial: dict[str, Text]
    target: dict[str, Text] = {}
    running_cost: Text | None = None
    terminal_cost: Text | None = None
    bounds: Bounds = {}
    conditions: Statements = []

    def validate_and_fill_defaults(self) -> None:
        """Raise InputError for invalid names, missing initial values, or goals with nothing to optimize.

        Missing costs are set in place: the running cost to the sum of the squared controls, or to 0 if there
        are data, and the terminal cost to 0.
        """
        super().validate_and_fill_defaults()
        if not self.dynamics:
            raise InvalidValueError(("dynamics",), "is empty. Give each state its time derivative.")
        self.validate_unknown_fields(["t"], "controls", "running_cost", "terminal_cost")
        sought_fields = [*self.controls, *self.unknown_fields]
        self.require_decision_variables(
            sought_fields, "target", "running_cost", "terminal_cost", "bounds", "conditions", "data"
        )
        _check_names_exist(("initial",), self.initial, self.dynamics)
        _check_names_exist(("target",), self.target, self.dynamics)
        _check_names_exist(("bounds",), self.bounds, [*self.dynamics, *sought_fields, *self.unknowns])
        missing = [name for name in self.dynamics if name not in self.initial]
        if missing:
            raise InvalidValueError(
                ("initial",),
                f"has no value for {', '.join(missing)}. Give each state a number or an unknown.",
            )
        if self.running_cost is None:
            default_terms = [] if self.data else [f"{name}^2" for name in self.controls]
            self.running_cost = " + ".join(default_terms) or "0.0"
        if self.terminal_cost is None:
            self.terminal_cost = "0.0"


class FokkerPlanckForm(Form):
    """`kind: fokker_planck`: the drift and diffusion of a density in one dimension."""

    reserved_names = {"t": "the time", "x": "the position"}

    time: Interval
    space: Interval
    diffusion: Text
    drift: Text = "0.0"
    initial: Text
    exact: Text | None = None


class GeneralForm(InverseProblemForm):
    """`kind: pde`: any equations and conditions on a box, or on a geometry within it."""

    kind: str = "pde"
    domain: Annotated[dict[str, Annotated[list[Text], BeforeValidator(_validate_range)]], Field(min_length=1)]
    periodic: Names = []
    fields: Annotated[Names, Field(min_length=1)]
    controls: dict[str, Names] = {}
    equations: Statements
    conditions: Statements = []
    costs: Statements = []
    bounds: Bounds = {}
    exact: dict[str, Text] = {}
    shapes: dict[str, Any] = {}
    geometry: Annotated[str, BeforeValidator(_validate_geometry)] = ""

    @classmethod
    def read(cls, data: Any) -> "GeneralForm":
        """Return a validated instance from `data`, the mapping in a problem file, with short forms expanded.

        Controls that are only named depend on every coordinate. A single field's `exact` needs no name.
        """
        data = dict(data)
        controls = data.get("controls")
        fields = data.get("fields")
        domain = data.get("domain")
        names = [controls] if isinstance(controls, str) else controls
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            data["controls"] = dict.fromkeys(names, list(domain) if isinstance(domain, Mapping) else [])
        single_field = fields[0] if isinstance(fields, list) and len(fields) == 1 else fields
        if isinstance(data.get("exact"), str) and isinstance(single_field, str):
            data["exact"] = {single_field: data["exact"]}
        return super().read(data)

    def validate_and_fill_defaults(self) -> None:
        """Raise InputError if the PDE problem's coordinates, names, controls or exact solution are invalid.

        In place, each control's coordinates are put in the domain's order, and without data the costs default
        to the squared controls.
        """
        if len(list_space_coordinates(self.domain)) > MAX_COORDINATES:
            raise InvalidValueError(
                ("domain",),
                f"has {len(self.domain)} coordinates, which is unsupported. "
                f"Use at most {MAX_COORDINATES} besides t.",
            )
        super().validate_and_fill_defaults()
        for name, block in self.shapes.items():
            with prefix_error_path("shapes", name):
                self.shapes[name] = normalize_shape(block, list_space_coordinates(self.domain))
        self.validate_unknown_fields(list(self.domain), "controls", "costs")
        names = [*self.fields, *self.controls, *self.unknown_fields]
        _check_names_exist(("periodic",), self.periodic, self.domain, "coordinates")
        _check_names_exist(("bounds",), self.bounds, [*names, *self.unknowns])
        _check_names_exist(("exact",), self.exact, names, "fields")
        for name, dependence in self.controls.items():
            _check_names_exist(("controls", name), dependence, self.domain, "coordinates")
            if not dependence:
                raise InvalidValueError(
                    ("controls", name), "is an empty list. List the coordinates that the control depends on."
                )
            self.controls[name] = [coordinate for coordinate in self.domain if coordinate in dependence]
        missing = [name for name in names if name not in self.exact]
        if self.exact and missing:
            raise InvalidValueError(
                ("exact",), f"has no formula for {', '.join(missing)}. Give every field one, or none."
            )
        if self.exact and self.unknowns:
            raise InvalidValueError(
                ("exact",),
                f"cannot be checked, since `unknowns` has {', '.join(self.unknowns)}. Remove `exact`.",
            )
        self.require_decision_variables(self.controls, "costs")
        if "costs" not in self.model_fields_set and not self.data:
            self.costs = [f"{name}^2" for name in self.controls]


FORMS: dict[str, type[Form]] = {"ode": OdeForm, "fokker_planck": FokkerPlanckForm, "pde": GeneralForm}
"""The value of `kind` -> its schema."""
