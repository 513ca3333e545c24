"""Translate a validated definition to a `Problem`. `ode` and `fokker_planck` are short forms of `pde`."""

from collections.abc import Mapping
from dataclasses import replace

import sympy

from pinn_priors.errors import InputError, InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.problems.analysis.eigenproblem import add_default_normalization
from pinn_priors.problems.model import INTERIOR, TIME, Condition, Cost, Field, Problem, Quantity, Region
from pinn_priors.problems.parsing.calculus import check_node_count
from pinn_priors.problems.parsing.constants import resolve_constants
from pinn_priors.problems.parsing.equations import translate_equations
from pinn_priors.problems.parsing.face_limits import apply_face_limits
from pinn_priors.problems.parsing.face_merging import merge_face_conditions
from pinn_priors.problems.parsing.free_ranges import RangeMap
from pinn_priors.problems.parsing.locations import EVERYWHERE
from pinn_priors.problems.parsing.problem_builder import Definition, ProblemBuilder
from pinn_priors.problems.parsing.scope import Scope
from pinn_priors.problems.parsing.statements import (
    read_scalar,
    translate_condition,
    translate_cost,
    translate_quantity,
)
from pinn_priors.problems.parsing.unknown_fields import read_unknown_field
from pinn_priors.problems.partials import Partial, collect_field_partials, differentiate


def translate_definition(definition: Definition, *, symbolic: bool = False) -> Problem:
    """Return the symbolic `Problem` for `definition`, a problem file's validated content as plain data.

    Known constants become numbers, unless `symbolic`. Unknown constants and parameters stay symbols.
    """
    problem = replace(_fill_builder(definition, symbolic).build_problem(), parameter_binder=bind_parameters)
    return add_default_normalization(merge_face_conditions(apply_face_limits(problem)))


def parse_problem_expression(problem: Problem, text: str, symbolic: bool = False) -> Quantity:
    """Return the scalar expression `text`, in the names of `problem`, with the integrals that it has.

    Without a location, its region is the interior, and it may vary with the coordinates and have the normal's
    symbols. With one, it must be a number. Constants stay symbols if `symbolic`. Raises InputError if it is
    invalid.
    """
    builder = _fill_builder(problem.definition, symbolic)
    reader = builder.reader
    statement = read_scalar(reader, text, "the expression", is_quantity=True)
    if statement.calculus.locations == EVERYWHERE:
        quantity = Quantity(statement.value, INTERIOR, reader.table.collect_integrals([statement.value]))
    else:
        quantity = translate_quantity(reader, text)
    return RangeMap(reader.scope).transform_quantity(_eliminate_rates(builder, quantity))


def _fill_builder(definition: Definition, symbolic: bool) -> ProblemBuilder:
    """Return a builder with all parts of the problem `definition`. Constants stay symbols if `symbolic`."""
    translators = {
        "ode": _translate_ode,
        "fokker_planck": _translate_fokker_planck,
        "pde": _translate_general,
    }
    builder = ProblemBuilder(definition, symbolic)
    translators[definition["kind"]](builder)
    builder.unknown_fields = [
        read_unknown_field(builder, field) for field in builder.fields if field.is_unknown
    ]
    builder.add_data()
    for name, text in definition.get("quantities", {}).items():
        with prefix_error_path("quantities", name):
            builder.quantities[name] = _eliminate_rates(builder, translate_quantity(builder.reader, text))
    return builder


def bind_unknowns(problem: Problem, values: Mapping[str, float]) -> Problem:
    """Return `problem` with its unknown constants fixed at `values` (name -> number).

    A range that depended on them gets its actual ends. Conditions that determined them, such as a target,
    remain.
    """
    if not problem.unknowns:
        return problem
    definition = {key: value for key, value in problem.definition.items() if key != "unknowns"}
    definition["constants"] = {**problem.constants, **{name: float(values[name]) for name in problem.guesses}}
    definition["bounds"] = {
        name: limits for name, limits in definition["bounds"].items() if name not in values
    }
    return translate_definition(definition)


def bind_parameters(problem: Problem, values: Mapping[str, float]) -> Problem:
    """Return `problem` with constants in place of the parameters in `values` (name -> number).

    Constants that were derived from them become numbers. Raises InputError for a name that is no parameter.
    """
    ranges = problem.definition.get("parameters", {})
    for name in values:
        if name not in ranges:
            raise InputError(f"{name} is not a parameter of the problem. {format_suggestion(name, ranges)}")
    if not values:
        return problem
    remaining_ranges = {name: limits for name, limits in ranges.items() if name not in values}
    texts = {name: repr(float(value)) for name, value in {**problem.constants, **values}.items()}
    texts |= dict(problem.definition.get("derived", ()))
    constants = resolve_constants(texts, [*problem.guesses, *remaining_ranges])
    optional_entries = {"parameters": remaining_ranges, "derived": constants.derived}
    entries = {**problem.definition, "constants": constants.numbers, **optional_entries}
    definition = {key: value for key, value in entries.items() if value or key not in optional_entries}
    return replace(translate_definition(definition), signal_source=problem.signal_source)


def _translate_ode(builder: ProblemBuilder) -> None:
    """Parse the ODE problem in `builder.definition`, and add its time, fields, conditions and costs."""
    definition = builder.definition
    time = builder.add_coordinate(TIME, ("time",))
    states = list(definition["dynamics"])
    start_region = Region(((TIME, time.low),))
    end_region = Region(((TIME, time.high),))
    builder.fields += [Field(name, (TIME,)) for name in states]
    builder.fields += [Field(name, (TIME,), control=True) for name in definition["controls"]]
    builder.declare_unknown_fields()
    builder.add_signals()
    builder.reader.check_definitions()
    variables = [TIME, *(field.name for field in builder.fields)]
    rates = {name: builder.read_entry(("dynamics", name), variables) for name in states}
    builder.rates = rates
    for name, rate in rates.items():
        builder.conditions.append(
            Condition(INTERIOR, Partial(name, (TIME,)).symbol - rate, ("dynamics", name))
        )
    for section, region in (("initial", start_region), ("target", end_region)):
        for name in states:
            if name in definition[section]:
                residual = sympy.Symbol(name) - builder.read_entry((section, name))
                builder.conditions.append(Condition(region, residual, (section, name)))
    _add_ode_conditions(builder)
    builder.add_bounds()
    running_cost = Cost(INTERIOR, builder.read_entry(("running_cost",), variables))
    terminal_cost = Cost(end_region, builder.read_entry(("terminal_cost",), [TIME, *states]))
    builder.costs += [cost for cost in (running_cost, terminal_cost) if cost.integrand != 0]


def _add_ode_conditions(builder: ProblemBuilder) -> None:
    """Parse the list `conditions` of the ODE problem in `builder.definition`, and add it to `builder`.

    Time derivatives are eliminated by the states' right-hand sides.
    """
    reader = builder.reader
    for index, text in enumerate(builder.definition.get("conditions", ())):
        with prefix_error_path("conditions", index):
            for condition in translate_condition(reader, text, ("conditions", index)):
                if reader.table.find_integrals(condition.residual) or condition.region.restrictions:
                    raise InputError(
                        "has an integral or a range of times, which the kind ode does not support. "
                        "Add a state for an integral, or multiply by step(t - a) for a range."
                    )
                residual = _eliminate_derivatives(condition.residual, builder.rates, reader.scope.fields)
                builder.conditions.append(replace(condition, residual=residual))


def _eliminate_rates(builder: ProblemBuilder, quantity: Quantity) -> Quantity:
    """Return `quantity` without time derivatives if `builder` has an ODE's right-hand sides."""
    if not builder.rates:
        return quantity
    fields = builder.reader.scope.fields
    integrals = tuple(
        replace(integral, integrand=_eliminate_derivatives(integral.integrand, builder.rates, fields))
        for integral in quantity.integrals
    )
    return Quantity(
        _eliminate_derivatives(quantity.expression, builder.rates, fields), quantity.region, integrals
    )


def _eliminate_derivatives(
    expression: sympy.Expr, rates: Mapping[str, sympy.Expr], fields: Mapping[str, tuple[str, ...]]
) -> sympy.Expr:
    """Return `expression` without time derivatives, by substituting `rates` (state -> right-hand side).

    `fields` maps each state and control to its coordinates. A control's derivative raises InputError.
    """
    for partial in collect_field_partials([expression], fields):
        if not partial.by:
            continue
        name = partial.field
        if name not in rates:
            raise InputError(
                f"differentiates the control {name}. Make {name} a state, whose derivative is a new control."
            )
        derivative = rates[name]
        for _ in partial.by[1:]:
            check_node_count(derivative)
            derivative = _eliminate_derivatives(differentiate(derivative, TIME, fields), rates, fields)
        expression = expression.xreplace({partial.symbol: derivative})
    return expression


def _translate_fokker_planck(builder: ProblemBuilder) -> None:
    """Add to `builder` the coordinates, density and conditions of its `fokker_planck` definition."""
    space = builder.add_coordinate("x", ("space",))
    time = builder.add_coordinate(TIME, ("time",))
    if builder.free_ranges:
        raise InvalidValueError(
            ("space" if "x" in builder.free_ranges else "time",),
            "depends on a parameter, which the kind fokker_planck does not support. Use `equations`.",
        )
    variables = ("x", TIME)
    density = sympy.Symbol("p")
    builder.fields.append(Field("p", variables))
    # The density has no name in this form, so a constant may be called p. It must not stay a symbol.
    if "p" in builder.constants:
        builder.constants["p"] = builder.numeric_constants["p"]
    diffusion = builder.parse_entry(("diffusion",), variables)
    drift = builder.parse_entry(("drift",), variables)
    initial_density = builder.parse_entry(("initial",), variables)
    flux = drift * density - differentiate(diffusion * density, "x", {"p": variables})
    residual = Partial("p", (TIME,)).symbol + differentiate(flux, "x", {"p": variables})
    builder.conditions += [
        Condition(INTERIOR, residual, ("diffusion",), flux=flux),
        Condition(Region(((TIME, time.low),)), density - initial_density, ("initial",)),
        *(Condition(Region((("x", end),)), density, ("space",)) for end in (space.low, space.high)),
    ]
    if builder.definition.get("exact"):
        builder.exact["p"] = builder.parse_entry(("exact",), variables)


def _translate_general(builder: ProblemBuilder) -> None:
    """Add to `builder` the coordinates, fields, conditions and costs of its `pde` definition."""
    definition = builder.definition
    coordinates = tuple(definition["domain"])
    for name in coordinates:
        builder.add_coordinate(name, ("domain", name), periodic=name in definition["periodic"])
    builder.fields += [Field(name, coordinates) for name in definition["fields"]]
    builder.fields += [
        Field(name, tuple(dependence), control=True) for name, dependence in definition["controls"].items()
    ]
    builder.declare_unknown_fields()
    builder.add_signals()
    builder.add_shapes()
    reader = builder.reader
    _reject_derivative_names(definition, reader.scope)
    reader.check_definitions()
    derived = translate_equations(reader, definition["equations"])
    builder.conditions += derived.equations
    builder.jump_conditions = derived.jump_conditions
    if builder.free_ranges and any(
        equation.fluxes or equation.point_sources for equation in builder.conditions
    ):
        raise InvalidValueError(
            ("domain", next(iter(builder.free_ranges))),
            "depends on an unknown or a parameter, which interfaces and deltas do not support. "
            "Use constants.",
        )
    reader.interfaces = [condition.region for condition in builder.jump_conditions]
    for index, text in enumerate(definition["conditions"]):
        with prefix_error_path("conditions", index):
            builder.conditions += translate_condition(reader, text, ("conditions", index))
    builder.add_bounds()
    for index, text in enumerate(definition["costs"]):
        with prefix_error_path("costs", index):
            builder.costs += translate_cost(reader, text)
    builder.exact = {
        name: builder.read_entry(("exact", name), coordinates) for name in definition.get("exact", ())
    }


def _reject_derivative_names(definition: Definition, scope: Scope) -> None:
    """Raise InputError if a name that the problem defines is spelled like a derivative, such as `u_x`.

    `scope` has the defined names. `definition`, the problem as plain data, gives the key for the message.
    """
    sections = ("unknowns", "parameters", "domain", "fields", "controls", "unknown_fields", "definitions")
    for name in (*scope.names, *definition.get("definitions", ())):
        if scope.resolve_derivative(name):
            section = next((key for key in sections if name in definition.get(key, ())), "constants")
            raise InvalidValueError((section, name), "has the spelling of a derivative. Rename it.")
