"""The sizes that determine the duration of a run, from its serialized settings and without torch."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.registry import NETWORKS
from pinn_priors.study.cache.table_digests import replace_tables_with_checksums

ASSUMED_WIDTH = 32
"""The width assumed for a network without an integer `width`."""

ASSUMED_DEPTH = 3
"""The depth assumed for a network without an integer `depth`."""

SIREN_CYCLES_PER_FREQUENCY = 3
"""Its layers compose sines, so its output oscillates faster than its first layer's `frequency` implies."""


class ProblemShape(NamedTuple):
    """The dimensions of a problem that determine the cost of its loss."""

    coordinate_count: int
    equation_count: int
    control_count: int
    derivative_count: int
    """The derivatives that are propagated at an interior point, the value included."""
    condition_count: int
    mesh_dimension: int
    """The coordinates of space if the reference needs a finite-element mesh, and otherwise 0."""
    parameter_count: int


class NetworkSize(NamedTuple):
    """The dimensions of a network."""

    weight_count: int
    unit_count: int
    """The evaluations of an activation or of a Fourier feature, per point."""
    layer_count: int
    cycle_count: float
    """The cycles of its fastest feature over the domain, which is 0 for a smooth perceptron."""


_shape_cache: dict[str, ProblemShape] = {}


def compute_problem_shape(definition: Mapping[str, Any]) -> ProblemShape:
    """Return the counts of coordinates, equations, controls, derivatives and conditions of a problem.

    `definition` is the serialized problem. The result is cached for all values of its constants.
    """
    key = json.dumps(replace_tables_with_checksums(definition) | {"constants": None}, default=str)
    if key not in _shape_cache:
        problem = translate_definition(definition)
        partials = problem.find_partials(*(equation.residual for equation in problem.equations))
        derivatives = {partial.by[:order] for partial in partials for order in range(len(partial.by) + 1)}
        _shape_cache[key] = ProblemShape(
            coordinate_count=len(problem.coordinates),
            parameter_count=len(problem.parameters),
            equation_count=len(problem.equations),
            control_count=len(problem.controls),
            derivative_count=len(derivatives),
            condition_count=len(problem.conditions),
            mesh_dimension=0 if problem.is_tensor_product else len(problem.space),
        )
    return _shape_cache[key]


def _get_integer_option(options: Mapping[str, Any], key: str, default: int) -> int:
    """Return `options[key]` if it is a positive int, and otherwise `default`."""
    value = options.get(key)
    return value if type(value) is int and value > 0 else default


def _estimate_cycle_count(options: Mapping[str, Any]) -> float:
    """Estimate the cycles over the domain of the fastest feature of a built-in network with `options`.

    The result is 0 for a plain perceptron.
    """
    if "harmonics" in options:
        return max(options["harmonics"]) * options["fundamental"]
    if "frequency" in options:
        return SIREN_CYCLES_PER_FREQUENCY * options["frequency"]
    return options.get("modes", 0) + options.get("scale", 0)


def estimate_network_size(network: Mapping[str, Any], input_count: int) -> NetworkSize:
    """Estimate the counts of weights, hidden units, layers and feature cycles of the serialized `network`.

    It has `input_count` inputs. A plug-in counts as a perceptron of its `width` and `depth`.
    """
    options = network["options"]
    kind = network["builder"]
    width = _get_integer_option(options, "width", ASSUMED_WIDTH)
    depth = _get_integer_option(options, "depth", ASSUMED_DEPTH)
    feature_count = 0
    weights_per_edge = 1
    cycle_count = 0.0
    if kind in NETWORKS:
        feature_input_count = len(options.get("inputs") or range(input_count))
        feature_count = 2 * (
            len(options.get("harmonics", ())) * feature_input_count + options.get("features", 0)
        )
        weights_per_edge = 2 * options["modes"] if "modes" in options else 1
        depth = {"pirate": 3 * depth + 3, "gated_mlp": depth + 2}.get(kind, depth)
        cycle_count = _estimate_cycle_count(options)
    square_layer_count = options["depth"] - 1 if kind == "gated_mlp" else depth - 1
    return NetworkSize(
        weight_count=weights_per_edge
        * width
        * (input_count + feature_count + square_layer_count * width + 1),
        unit_count=weights_per_edge * width * depth + feature_count,
        layer_count=depth + 1,
        cycle_count=cycle_count,
    )
