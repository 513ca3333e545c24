"""The ansatz of a problem with interfaces or point sources: one network per subdomain, and closed forms."""

import operator
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import sympy

from pinn_priors.problems.analysis.composite_scaling import estimate_composite_scales
from pinn_priors.problems.analysis.point_sources.source_fields import SourceField, build_source_fields
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.analysis.subdomains.layers import build_layer_envelopes, list_layer_origins
from pinn_priors.problems.analysis.subdomains.local_scales import LocalScales
from pinn_priors.problems.analysis.subdomains.partition import Partition, Subdomain, find_partition
from pinn_priors.problems.analysis.subdomains.transmission import find_field_orders
from pinn_priors.problems.analysis.subdomains.variation_ratios import estimate_variation_ratios
from pinn_priors.problems.analysis.switch_times import build_elapsed_time
from pinn_priors.problems.functions import Magnitude
from pinn_priors.problems.loss import Term
from pinn_priors.problems.model import INTERIOR, TIME
from pinn_priors.problems.partials import Partial, collect_field_partials, substitute_fields
from pinn_priors.training.loss.ansatz import Ansatz
from pinn_priors.training.loss.heads import Head
from pinn_priors.training.loss.subdomain_terms import (
    build_interface_term,
    divide_term,
    get_field_name,
    get_local_name,
    is_divided,
)
from pinn_priors.training.settings import Settings

MAX_LEVELLED_AMPLITUDE = 0.1
"""A field that varies by less than this fraction of its size in a subdomain gets a separate level there."""

MAX_NARROWED_FRACTION = 0.9
"""A network's input is rescaled to its subdomain if that spans less than this fraction of the range."""

LAYER_ONSET = 0.05
"""For this fraction of the time after a layer starts, residuals are multiplied by the root of that time."""

SOURCE_RADIUS = 0.1
"""Within this fraction of the domain from a point source, residuals are multiplied by the distance."""


class SubdomainAnsatz(Ansatz):
    """The ansatz in which each state is the sum of its formulas in the subdomains, times their indicators.

    Conditions are never built in, and states never derived.
    """

    def __init__(self, settings: Settings) -> None:
        recipe = replace(settings.training, built_in=False, derive_states=False)
        super().__init__(replace(settings, recipe=recipe))
        # The problem in training may have weighted equations or none, but that of the scales is the original.
        self._original = settings.scales.problem if settings.scales else self.problem
        self.partition: Partition = find_partition(self._original)
        self.sources = build_source_fields(self._original)
        self._local_scales: list[LocalScales] = []
        if self.scales:
            ratios = settings.variation_ratios or estimate_variation_ratios(self.scales)
            if len(ratios) != len(self.partition.subdomains):
                # The scales are of one design, which has an interface at each step that a parameter moves.
                ratios = ({},) * len(self.partition.subdomains)
            pairs = zip(self.partition.subdomains, ratios, strict=True)
            self._local_scales = [LocalScales.from_scales(self.scales, *pair) for pair in pairs]
        self._has_varying_levels = bool(self.problem.time or self.problem.parameters)
        self._level_outputs: list[str] = []
        self._factor_outputs: dict[Subdomain, list[str]] = defaultdict(list)
        self._has_layers = False
        for name in self.problem.states:
            self._divide_formula(name)

    @cached_property
    def _layer_scales(self) -> Scales:
        """The scales from which diffusivities are estimated, also if the loss is not scaled."""
        return self.scales or estimate_composite_scales(self._original)

    def _divide_formula(self, name: str) -> None:
        """Give the state `name` a formula in each subdomain, and make its own formula their piecewise sum."""
        summands = []
        for subdomain in self.partition.subdomains:
            local_name = get_local_name(name, subdomain)
            self.dependence[local_name] = self.dependence[name]
            output = self._build_network_part(name, subdomain)
            formula = substitute_fields(self.formulas[name], {name: output}, self.dependence)
            closed_forms = (source.formulas.get(name, 0) for source in self._list_sources(subdomain))
            self.formulas[local_name] = formula + sympy.Add(*closed_forms)
            summands.append(subdomain.indicator * self.formulas[local_name])
        self.formulas[name] = sympy.Add(*summands)

    def _build_network_part(self, name: str, subdomain: Subdomain) -> sympy.Expr:
        """Return the smooth part of the state `name` in `subdomain`, in units of its size.

        Where it varies little, it is a level plus a small multiple of the network's output.
        """
        local_name = get_local_name(name, subdomain)
        part = sympy.Symbol(local_name) + self._build_envelope_part(name, subdomain)
        amplitude = self._local_scales[subdomain.index].compute_amplitude(name) if self.scales else 1.0
        if amplitude > MAX_LEVELLED_AMPLITUDE:
            return part
        part *= self.define_constant(f"amplitude of {local_name}", amplitude)
        for index, mode in enumerate(self._list_rigid_modes(name, subdomain)):
            level = f"{local_name}.level{index}"
            if self._has_varying_levels:
                self.dependence[level] = (TIME,) if self.problem.time else ()
                self._level_outputs.append(level)
            else:
                self.amplitudes.append(level)
            part += mode * sympy.Symbol(level)
        return part

    def _list_rigid_modes(self, name: str, subdomain: Subdomain) -> list[sympy.Expr]:
        """Return the functions along which the state `name` can move in `subdomain` without a flux.

        They are a constant, and also the coordinates where a body can rotate: in a system or a beam.
        """
        modes = [sympy.S.One]
        if len(self.problem.states) > 1 or find_field_orders(self._original)[name] > 2:
            for axis in self.problem.space:
                if not axis.periodic:
                    modes.append(
                        (2 * sympy.Symbol(axis.name) - sum(subdomain.ranges[axis.name])) / axis.length
                    )
        if self.problem.time:
            elapsed = build_elapsed_time(self.problem, list_layer_origins(self._original)[0])
            modes += [mode * sympy.sqrt(elapsed / self.problem.time.length) for mode in modes]
        return modes

    def _list_sources(self, subdomain: Subdomain) -> list[SourceField]:
        """Return the point sources that touch `subdomain`."""
        return [source for source in self.sources if subdomain in source.subdomains]

    def _build_envelope_part(self, name: str, subdomain: Subdomain) -> sympy.Expr:
        """Return the part of the state `name` in `subdomain` that is neither smooth nor known in closed form.

        It is the sum of the envelopes of the layers and the sources, each times a further output of the
        subdomain's network. The sources share one output per coordinate, which multiplies the offset.
        """
        envelopes = []
        if self.problem.time and self.partition.interfaces:
            envelopes = build_layer_envelopes(self._layer_scales, self.partition, subdomain, name)
        self._has_layers |= bool(envelopes)
        sources = [source for source in self._list_sources(subdomain) if name in source.envelopes]
        for coordinate in dict.fromkeys(coordinate for source in sources for coordinate in source.offsets):
            terms = (source.envelopes[name] * source.offsets.get(coordinate, 0) for source in sources)
            envelopes.append(sympy.Add(*terms))
        outputs = [f"{get_local_name(name, subdomain)}.factor{index}" for index in range(len(envelopes))]
        self.dependence |= dict.fromkeys(outputs, self.dependence[name])
        self._factor_outputs[subdomain] += outputs
        return sympy.Add(*map(operator.mul, envelopes, map(sympy.Symbol, outputs)))

    def _get_input_ranges(self, subdomain: Subdomain) -> dict[str, tuple[float, float]]:
        """Return the ranges around `subdomain` that its network covers, if narrower than the domain's."""
        ranges = {}
        for name, (low, high) in subdomain.ranges.items():
            axis = self.problem.domain[name]
            length = high - low
            if self.scales:
                local_scales = self._local_scales[subdomain.index]
                length = max(
                    length, 2 / (self.scales.wavenumbers[name] * local_scales.compute_input_refinement(name))
                )
            if length < MAX_NARROWED_FRACTION * axis.length and not axis.periodic:
                ranges[name] = ((low + high - length) / 2, (low + high + length) / 2)
        return ranges

    def group_heads(self) -> dict[str, Head]:
        """Return, by network name, which outputs each network has and on which coordinates.

        Each subdomain has a network for the states. The levels that vary share one more.
        """
        heads = super().group_heads()
        whole = heads["state"]
        for subdomain in self.partition.subdomains:
            outputs = [get_local_name(name, subdomain) for name in whole.outputs]
            outputs += self._factor_outputs[subdomain]
            head = replace(
                whole, outputs=outputs, ranges=self._get_input_ranges(subdomain), subdomain=subdomain.index
            )
            heads[get_local_name("state", subdomain) if subdomain.index else "state"] = head
        if self._level_outputs:
            coordinates = self.dependence[self._level_outputs[0]]
            heads["levels"] = Head("state", self._level_outputs, coordinates, subdomain=None)
        return heads

    def _list_terms(self, names: Collection[str]) -> list[Term]:
        """Return the loss terms called `names`, divided among the subdomains, then those of interfaces."""
        terms: list[Term] = []
        for term in super()._list_terms(names):
            if is_divided(self.problem, term):
                terms += divide_term(self.problem, self.partition, term, self._local_scales)
            else:
                terms.append(term)
        for interface in self.partition.interfaces if "dynamics" in names else ():
            terms.append(
                build_interface_term(self.problem, self.partition, interface, self.scales, self._local_scales)
            )
        return terms

    def _build_residual_weight(self, term: Term, root: sympy.Expr) -> sympy.Expr:
        """Return the factor on `root` of the loss `term`, which vanishes where envelopes are singular.

        Until training has found their factors, the residual is unbounded at a point source, and derivatives
        are at the start of a layer.
        """
        partials = collect_field_partials([root], self.dependence)
        # Features know neither the subdomains' names for the fields, nor their parts of the interior.
        renamed = {
            partial.symbol: Partial(get_field_name(partial.field), partial.by).symbol for partial in partials
        }
        # On an interface, the two sides would cancel.
        whole_root = sympy.Add(*renamed.values()) if term.region.is_interface else root.xreplace(renamed)
        is_volume = not (term.region.at or term.region.surface)
        weight = super()._build_residual_weight(
            replace(term, region=INTERIOR) if is_volume else term, whole_root
        )
        for source in self.sources if term.name == "dynamics" else ():
            squared_distance = sympy.Add(*(offset**2 for offset in source.offsets.values()))
            weight *= sympy.sqrt(squared_distance / (squared_distance + SOURCE_RADIUS**2))
        has_derivative = any(partial.by for partial in partials)
        if self._has_layers and has_derivative and term.name in ("dynamics", "boundary"):
            end = self.problem.domain[TIME].high
            for origin in list_layer_origins(self._original):
                elapsed = Magnitude(sympy.Symbol(TIME) - origin) / (end - origin)
                weight *= sympy.sqrt(elapsed / (elapsed + LAYER_ONSET))
        return weight


def build_ansatz(settings: Settings) -> Ansatz:
    """Return the ansatz for `settings`, with subdomains if its problem has interfaces or point sources."""
    problem = settings.scales.problem if settings.scales else settings.problem
    if find_partition(problem).interfaces or build_source_fields(problem):
        return SubdomainAnsatz(settings)
    return Ansatz(settings)
