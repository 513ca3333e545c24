"""Convert a problem's validated definition to lines of Typst mathematics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pinn_priors.problems.data.tables import format_sigma_name
from pinn_priors.reporting.text.typst_printer import (
    Precedence,
    Typesetter,
    typeset_expression,
    typeset_number,
    typeset_shape_text,
    typeset_symbol,
)

Definition = Mapping[str, Any]

MAX_LISTED_VERTICES = 12
"""A larger polygon is described by its vertex count, to fit a line."""


class StatementLine(NamedTuple):
    """A `heading` such as "Equations", and its `formulas` in Typst's math syntax."""

    heading: str
    formulas: list[str]


def _typeset_location(fixed_coordinates: Mapping[str, str]) -> str:
    """Return a Typst suffix such as ` "at" t = 0`, or "" if `fixed_coordinates` (values by name) is empty."""
    if not fixed_coordinates:
        return ""
    equalities = ", ".join(f"{typeset_symbol(name)} = {value}" for name, value in fixed_coordinates.items())
    return f' "at" {equalities}'


def _typeset_range(name: str, limits: list[str | None]) -> str:
    """Return `low <= name <= high` as Typst mathematics. `limits` is [low, high], and None omits a side."""
    low, high = (limit and typeset_expression(limit).text for limit in limits)
    return " <= ".join(filter(None, (low, typeset_symbol(name), high)))


def _typeset_assignment(name: str, expression: str) -> str:
    """Return `name = expression` as Typst mathematics."""
    return f"{typeset_symbol(name)} = {typeset_expression(expression).text}"


def _typeset_relations(relations: list[str], fields: list[str], domain: Mapping[str, Any]) -> list[str]:
    """Return a Typst formula for each of `relations`, equations or inequalities with optional `at` clauses.

    The names in `fields` and the coordinates that key `domain` identify derivatives such as `u_xx`.
    """
    formulas = []
    for relation in relations:
        typesetter = Typesetter(relation, fields, domain)
        formula = typesetter.typeset_relation()
        formulas.append(formula + typesetter.typeset_location().text)
    return formulas


def _typeset_cost(cost: str, fields: list[str], domain: Mapping[str, Any]) -> str:
    """Return the expression `cost` as a Typst integral over the coordinates of `domain` that it does not fix.

    An `at` clause fixes a coordinate. The names in `fields` identify derivatives such as `u_xx`.
    """
    typesetter = Typesetter(cost, fields, domain)
    term = typesetter.parse_sum().parenthesize_below(Precedence.PRODUCT)
    location = typesetter.typeset_location()
    differentials = "".join(
        f" dif {typeset_symbol(name)}" for name in domain if name not in location.fixed_coordinates
    )
    if location.has_surface:
        differentials = (
            " dif S dif t" if "t" in domain and "t" not in location.fixed_coordinates else " dif S"
        )
    if differentials:
        term = f"integral {term}{differentials}"
    return f"({term}{location.text})" if location.text else term


def _list_differentiable_names(definition: Definition) -> list[str]:
    """Return the fields, states, controls, unknown fields and definitions of the problem `definition`."""
    sections = ("fields", "dynamics", "controls", "unknown_fields", "definitions")
    return [name for section in sections for name in definition.get(section, ())]


def _typeset_named_formulas(definition: Definition, section: str) -> list[str]:
    """Return `name = formula` in Typst for each entry under `section` of the problem `definition`."""
    texts = definition.get(section, {})
    domain = definition.get("domain", {"t": None})
    formulas = _typeset_relations(list(texts.values()), _list_differentiable_names(definition), domain)
    return [f"{typeset_symbol(name)} = {formula}" for name, formula in zip(texts, formulas, strict=True)]


def _typeset_tuple(texts: Iterable[str]) -> str:
    """Return the expressions `texts` as a parenthesized list in Typst mathematics."""
    return f"({', '.join(typeset_expression(text).text for text in texts)})"


def _typeset_function(name: str, coordinates: Iterable[str]) -> str:
    """Return the field `name` with its `coordinates` as arguments, in Typst mathematics."""
    return f"{typeset_symbol(name)} ({', '.join(map(typeset_symbol, coordinates))})"


def _typeset_unknown_fields(definition: Definition) -> Iterator[str]:
    """Yield each unknown field of the problem `definition` with its coordinates and any stated guess."""
    domain = definition.get("domain", {"t": None})
    for name, block in definition.get("unknown_fields", {}).items():
        formula = _typeset_function(name, block["coordinates"])
        if block["guess"] is not None:
            (guess,) = _typeset_relations([block["guess"]], _list_differentiable_names(definition), domain)
            formula += f' "(from the guess" {guess}")"'
        yield formula


def _typeset_shape(block: str | Definition) -> str:
    """Return a Typst description of `block`, the stored form of a shape."""
    if isinstance(block, str):
        return typeset_shape_text(block)
    if "box" in block:
        return ", ".join(_typeset_range(name, limits) for name, limits in block["box"].items())
    if "center" in block:
        center = f"{_typeset_tuple(block['center'])} = {_typeset_tuple(block['center'].values())}"
        radii = list(block["radius"].values())
        if len(set(radii)) == 1:
            return f'"center" {center}, "radius" {typeset_expression(radii[0]).text}'
        return f'"center" {center}, "radii" {_typeset_tuple(radii)}'
    vertices = list(zip(*block["polygon"].values(), strict=True))
    if len(vertices) > MAX_LISTED_VERTICES:
        return f'"a polygon of {len(vertices)} vertices in" {_typeset_tuple(block["polygon"])}'
    return f'"polygon" {_typeset_tuple(block["polygon"])} = {", ".join(map(_typeset_tuple, vertices))}'


def _build_objective_line(costs: list[str]) -> StatementLine:
    """Return the pair (heading "Minimize", formulas) for J, the sum of the Typst formulas `costs`.

    Without costs, the list of formulas is empty.
    """
    return StatementLine("Minimize", [f"J = {' + '.join(costs)}"] if costs else [])


def _build_ode_lines(definition: Definition) -> Iterator[StatementLine]:
    """Yield pairs (heading, Typst formulas) that state the ODE problem `definition`, cost included."""
    domain = {"t": definition["time"]}
    fields = _list_differentiable_names(definition)
    equations = [
        f"frac(dif {typeset_symbol(state)}, dif t) = {typeset_expression(rate).text}"
        for state, rate in definition["dynamics"].items()
    ]
    yield StatementLine("Equations", equations)
    yield StatementLine("Domain", [_typeset_range("t", definition["time"])])

    start, end = (typeset_expression(limit).text for limit in definition["time"])
    conditions = [
        f"{typeset_symbol(name)} ({time}) = {typeset_expression(expression).text}"
        for time, section in ((start, "initial"), (end, "target"))
        for name, expression in definition[section].items()
    ]
    conditions += _typeset_relations(definition.get("conditions", []), fields, domain)
    yield StatementLine("Conditions", conditions)
    yield StatementLine("Controls", [f"{typeset_symbol(name)} (t)" for name in definition["controls"]])

    costs = []
    for key, location in (("running_cost", ""), ("terminal_cost", f" at t = {definition['time'][1]}")):
        if typeset_expression(definition[key]).text != "0":
            costs.append(_typeset_cost(definition[key] + location, fields, domain))
    yield _build_objective_line(costs)


def _build_fokker_planck_lines(definition: Definition) -> Iterator[StatementLine]:
    """Yield pairs (heading, Typst formulas) that state the Fokker-Planck problem `definition`.

    They give the equation, the domain, the conditions and any exact solution.
    """
    drift = typeset_expression(definition["drift"]).parenthesize_below(Precedence.PRODUCT) + " p"
    diffusion = typeset_expression(definition["diffusion"]).parenthesize_below(Precedence.PRODUCT) + " p"
    terms = [] if drift == "0 p" else [f"-({drift})_x"]
    terms.append(f"({diffusion.removeprefix('1 ')})_(x x)")
    yield StatementLine("Equations", [f"p_t = {' + '.join(terms)}"])

    ranges = [_typeset_range("x", definition["space"]), _typeset_range("t", definition["time"])]
    yield StatementLine("Domain", ranges)

    start = typeset_expression(definition["time"][0]).text
    conditions = [_typeset_assignment("p", definition["initial"]) + _typeset_location({"t": start})]
    for limit in definition["space"]:
        conditions.append("p = 0" + _typeset_location({"x": typeset_expression(limit).text}))
    yield StatementLine("Conditions", conditions)
    if definition.get("exact"):
        yield StatementLine("Solution", [_typeset_assignment("p", definition["exact"])])


def _build_pde_lines(definition: Definition) -> Iterator[StatementLine]:
    """Yield pairs (heading, Typst formulas) that state the PDE problem `definition`.

    They give the equations, domain, conditions, controls, cost and exact solution, and may have no formula.
    """
    domain = definition["domain"]
    fields = _list_differentiable_names(definition)
    yield StatementLine("Equations", _typeset_relations(definition["equations"], fields, domain))

    suffixes = dict.fromkeys(definition["periodic"], ' "(periodic)"')
    ranges = [_typeset_range(name, limits) + suffixes.get(name, "") for name, limits in domain.items()]
    yield StatementLine("Domain", ranges)
    shapes = definition.get("shapes", {})
    geometry = [typeset_shape_text(definition["geometry"])] if "geometry" in definition else []
    yield StatementLine("Geometry", geometry)
    yield StatementLine(
        "Shapes", [f"{typeset_symbol(name)}: {_typeset_shape(block)}" for name, block in shapes.items()]
    )
    yield StatementLine("Conditions", _typeset_relations(definition["conditions"], fields, domain))

    controls = [_typeset_function(name, coordinates) for name, coordinates in definition["controls"].items()]
    yield StatementLine("Controls", controls)
    yield _build_objective_line([_typeset_cost(cost, fields, domain) for cost in definition["costs"]])

    solutions = [_typeset_assignment(name, text) for name, text in definition.get("exact", {}).items()]
    yield StatementLine("Solution", solutions)


def _describe_table(table: Definition) -> list[str]:
    """Return Typst formulas that name the columns of a problem's data `table` and describe its noise.

    `table` is a mapping with the key `columns`, and with `sigma` if all columns share a noise level.
    """
    columns = table["columns"]
    sigma_fields = {format_sigma_name(name): name for name in columns if format_sigma_name(name) in columns}
    names = [name for name in columns if name not in sigma_fields]
    formulas = [f'"a table of" {", ".join(map(typeset_symbol, names))}']
    if sigma_fields:
        symbols = ", ".join(map(typeset_symbol, sigma_fields.values()))
        formulas.append(f'"with the standard deviations of" {symbols}')
    if "sigma" in table:
        formulas.append('"with one noise level for all columns"')
    return formulas


_LINE_BUILDERS = {
    "ode": _build_ode_lines,
    "fokker_planck": _build_fokker_planck_lines,
    "pde": _build_pde_lines,
}
"""By the `kind` of a problem's definition."""


def build_problem_statement(definition: Definition) -> list[StatementLine]:
    """Return a list of pairs (heading, Typst formulas) that state the problem `definition` in a report.

    Headings without a formula, and the values of the constants, are omitted.
    """
    lines = list(_LINE_BUILDERS[definition["kind"]](definition))
    bounds = [_typeset_range(name, limits) for name, limits in definition.get("bounds", {}).items()]
    unknowns = [
        f'{typeset_symbol(name)} "(from the guess" {typeset_number(guess).text}")"'
        for name, guess in definition.get("unknowns", {}).items()
    ]
    derived = [_typeset_assignment(name, expression) for name, expression in definition.get("derived", ())]
    parameters = [
        _typeset_range(name, list(map(repr, limits)))
        for name, limits in definition.get("parameters", {}).items()
    ]
    lines.append(StatementLine("Parameters", parameters))
    lines.append(StatementLine("Bounds", bounds))
    lines.append(StatementLine("Unknown fields", list(_typeset_unknown_fields(definition))))
    lines.append(StatementLine("Unknowns", unknowns))
    lines.append(StatementLine("Where", derived + _typeset_named_formulas(definition, "definitions")))
    lines.append(StatementLine("Quantities", _typeset_named_formulas(definition, "quantities")))
    for key, heading in (("data", "Data"), ("signals", "Signals")):
        if key in definition:
            lines.append(StatementLine(heading, _describe_table(definition[key])))
    return [line for line in lines if line.formulas]
