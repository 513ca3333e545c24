"""The linear space in which the error of trained networks is sought.

Every linear layer gets an *adapter*: a term with zero weights that is added to its output, and that is linear
in the layer's inputs and in new sine units of those inputs. The space is spanned by the derivatives of the
network's output by the adapters' weights. It contains the derivatives by the network's own weights, and
follows its fronts and layers, whatever the architecture.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pinn_priors.networks.autodiff.jet_algebra import Jet, JetLayout
from pinn_priors.networks.autodiff.jet_tensor import JetTensor
from pinn_priors.networks.factory import build_network
from pinn_priors.networks.jet_cache import call_with_jet_cache
from pinn_priors.networks.jets import propagate_jet
from pinn_priors.networks.multiscale_mlp import NetworkSum
from pinn_priors.networks.spatial_features import EnrichedNetwork
from pinn_priors.networks.tangent_network import TangentNetwork
from pinn_priors.registry import AUTO_NETWORK, FEATURE_NETWORK
from pinn_priors.training.loss.field_model import FieldModel

DIFFERENCE_STEP = 1e-5
"""The norm of the weights in a central difference. Its truncation and rounding errors are then both 1e-10."""

PHASE_DEVIATIONS = (2.0, 10.0)
"""The range of the standard deviations of the new units' phases, in radians."""

MAX_UNIT_OUTPUTS = 64
"""A layer with more outputs, as of plane waves, gets no new units: each costs a weight per output."""

AUXILIARY_WIDTH = 10
"""The width of the untrained network that supplements a user's, which may have no linear layer."""

AUXILIARY_DEPTH = 2
"""Its number of hidden layers."""

AUXILIARY_WAVENUMBER = 3.0
"""The largest wavenumber of its first layer, on inputs that span [-1, 1]."""


@dataclass(frozen=True)
class EnrichmentSize:
    """The number of adapter weights, summed over all networks of a `FieldModel`."""

    max_base_weights: int
    """The limit on those for the layers' own inputs. Larger layers are projected at random."""
    new_weight_ratio: float
    """The number for new units, over that for the layers' own inputs."""
    min_new_weights: int
    min_rows: int
    """The least number of interior residuals to which the weights are fitted."""
    seed: int
    """Draws the new units and the projections."""


class _AdapterShape(NamedTuple):
    """The numbers of a layer's inputs and outputs that an adapter keeps."""

    input_count: int
    output_count: int

    @property
    def weight_count(self) -> int:
        """The number of weights and biases for the kept inputs."""
        return (self.input_count + 1) * self.output_count


def _detach_values(values: Any) -> Any:
    """Return `values`, a tensor or a `JetTensor`, as a constant with respect to all weights."""
    if isinstance(values, JetTensor):
        return JetTensor(values.jet.map_components(Tensor.detach))
    return values.detach()


def _draw_projection(size: int, rank: int, rng: np.random.Generator) -> Tensor | None:
    """Return a random [size, rank] matrix with orthonormal columns, or None if `rank` equals `size`."""
    return None if rank == size else torch.from_numpy(np.linalg.qr(rng.normal(size=(size, rank)))[0])


class _Adapter(nn.Module):
    """A trainable layer on the inputs of a frozen linear layer and on new sine units, times `step`."""

    def __init__(
        self,
        layer: nn.Linear,
        inputs: Tensor,
        shape: _AdapterShape,
        unit_count: int,
        rng: np.random.Generator,
    ) -> None:
        """Keep `shape` of the inputs and outputs of `layer`, and draw `unit_count` new units from `rng`.

        Their phases have a standard deviation of about 1 on the sample `inputs`, [point, input].
        """
        super().__init__()
        self.step = 0.0
        """The factor on the adapter's term. At 0, the gradient by its weights is still that for 1."""
        self.input_projection = _draw_projection(layer.in_features, shape.input_count, rng)
        self.output_projection = _draw_projection(layer.out_features, shape.output_count, rng)
        directions = torch.from_numpy(rng.normal(size=(layer.in_features, unit_count)))
        variances = ((inputs - inputs.mean(0)) @ directions).square().mean(0)
        deviations = variances.clamp(min=torch.finfo(inputs.dtype).eps).sqrt()
        self.wave_vectors = (
            directions * torch.from_numpy(np.geomspace(*PHASE_DEVIATIONS, unit_count)) / deviations
        )
        self.phases = torch.from_numpy(rng.uniform(0, 2 * math.pi, unit_count))
        self.change = nn.utils.skip_init(
            nn.Linear, shape.input_count + unit_count, shape.output_count, dtype=torch.float64
        )
        for weight in self.change.parameters():
            nn.init.zeros_(weight)

    def forward(self, x: Tensor) -> Tensor:
        """Return [point, output] for `x`, [point, input]: the term that is added to the layer's output."""
        inputs = _detach_values(x)
        units = (inputs @ self.wave_vectors + self.phases).sin()
        projected_inputs = inputs if self.input_projection is None else inputs @ self.input_projection
        term = self.change(torch.cat([projected_inputs, units], 1))
        if self.output_projection is not None:
            term = term @ self.output_projection.T
        return self.step * term if self.step else term - _detach_values(term)


def _add_adapter_term(layer: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
    """Return the `output` of `layer` plus the term of its adapter for the input in `arguments`."""
    return output + layer.get_submodule("adapter")(*arguments)


class LinearizedNetwork(nn.Module):
    """`trained` plus the first-order change of `adapted` in its adapters' weights, and so linear in these."""

    def __init__(self, trained: nn.Module, adapted: nn.Module, is_stacked: bool) -> None:
        super().__init__()
        self._is_stacked = is_stacked
        self._propagate_trained = partial(propagate_jet, trained)
        """Not a submodule, so that its weights are none of this network's."""
        self.adapted = adapted

    def _propagate_adapted(self, jet: Jet, step: float) -> Jet:
        """Return the output jet of `adapted` for the input `jet`, with its adapters' terms times `step`."""
        for module in self.adapted.modules():
            if isinstance(module, _Adapter):
                module.step = step
        return propagate_jet(self.adapted, Jet(jet, replace(jet.layout, is_stacked=False)))

    def _evaluate_trained(self, x: JetTensor) -> list[JetTensor]:
        """Return the output of `trained` with its input derivatives, for `x`, as a list of one."""
        return [JetTensor(self._propagate_trained(x.jet))]

    @torch.no_grad()
    def _compute_components(self, jet: Jet) -> Sequence[Tensor]:
        """Return the components of the output jet for the input `jet`, without gradients."""
        jet = Jet(jet, replace(jet.layout, linear_calls=None, is_stacked=self._is_stacked))
        (output,) = call_with_jet_cache(self._evaluate_trained, JetTensor(jet))
        squares = (weight.square().sum() for weight in self.adapted.parameters() if weight.requires_grad)
        norm = math.sqrt(sum(squares))
        if not norm:
            return output.jet
        step = DIFFERENCE_STEP / norm
        triples = zip(
            output.jet, self._propagate_adapted(jet, step), self._propagate_adapted(jet, -step), strict=True
        )
        return [value + (upper - lower) / (2 * step) for value, upper, lower in triples]

    def forward(self, x: Any) -> Any:
        """Return [point, output] for `x`, [point, input], which is a tensor or a `JetTensor`."""
        jet = x.jet if isinstance(x, JetTensor) else Jet([x], JetLayout())
        components = self._compute_components(jet)
        if torch.is_grad_enabled():
            pairs = zip(components, self._propagate_adapted(jet, 0.0), strict=True)
            components = [value + (adapted - adapted.detach()) for value, adapted in pairs]
        return JetTensor(Jet(components, jet.layout)) if isinstance(x, JetTensor) else components[0]


class _Slot(NamedTuple):
    """The attribute `name` of the module `parent`."""

    parent: nn.Module
    name: str

    def get_module(self) -> nn.Module:
        """Return the module that is stored in this attribute."""
        return self.parent.get_submodule(self.name)


def _iterate_slots(module: nn.Module) -> Iterator[_Slot]:
    """Yield the attributes that hold a child, in `module` and in all its descendants."""
    for parent in list(module.modules()):
        for name, _ in list(parent.named_children()):
            yield _Slot(parent, name)


def _iterate_network_slots(fields: FieldModel) -> Iterator[_Slot]:
    """Yield the attributes of `fields` that hold a network with hidden layers.

    The constant amplitudes of features and the unknown constants have none, and stay trainable as they are.
    """
    for name in fields.inputs:
        network = fields.networks[name]
        if isinstance(network, EnrichedNetwork):
            yield _Slot(network, "core")
            yield from (
                _Slot(amplitudes, "layers") for amplitudes in network.amplitudes if amplitudes.columns
            )
        else:
            yield _Slot(fields.networks, name)


def _copy_uncorrected(network: nn.Module) -> nn.Module:
    """Return a frozen copy of `network` in which each `TangentNetwork` is replaced by its base."""
    wrapper = nn.Sequential(copy.deepcopy(network).requires_grad_(False))
    for slot in _iterate_slots(wrapper):
        module = slot.get_module()
        if isinstance(module, TangentNetwork):
            slot.parent.register_module(slot.name, module.base)
    return wrapper


def _build_auxiliary_network(inputs: Tensor, output_count: int, seed: int) -> nn.Module:
    """Return a frozen, untrained network from `seed`, for inputs like the sample `inputs`, [point, input]."""
    ranges = zip(inputs.amin(0).tolist(), inputs.amax(0).tolist(), strict=True)
    domain = {str(index): (low, high if high > low else low + 1) for index, (low, high) in enumerate(ranges)}
    wavenumbers = [AUXILIARY_WAVENUMBER] * len(domain)
    options = {
        "width": AUXILIARY_WIDTH,
        "depth": AUXILIARY_DEPTH,
        "paces": wavenumbers,
        "sharpness": wavenumbers,
    }
    network = build_network(AUTO_NETWORK, options | {"centres": []}, domain, output_count, seed, 0)
    return network.requires_grad_(False)


@torch.no_grad()
def _record_inputs(root: nn.Module, x: Tensor, modules: Sequence[nn.Module]) -> dict[nn.Module, Tensor]:
    """Call `root` on `x`, and return the input of each of its descendants `modules` that was called."""
    inputs: dict[nn.Module, Tensor] = {}

    def record_input(module: nn.Module, arguments: tuple[Any, ...]) -> None:
        inputs[module] = arguments[0].jet[0] if isinstance(arguments[0], JetTensor) else arguments[0]

    handles = [module.register_forward_pre_hook(record_input) for module in modules]
    root(x)
    for handle in handles:
        handle.remove()
    return inputs


def _limit_shape(layer: nn.Linear, max_weights: int) -> _AdapterShape:
    """Return the shape of an adapter for `layer` with about `max_weights` at most: square where possible."""
    side = math.isqrt(max_weights)
    input_count = min(layer.in_features, max(side, max_weights // layer.out_features - 1))
    return _AdapterShape(input_count, min(layer.out_features, max(side, max_weights // (input_count + 1))))


def _plan_shapes(layers: Sequence[nn.Linear], max_weights: int) -> list[_AdapterShape]:
    """Return the adapters' shapes for `layers`, with the largest reduced until `max_weights` suffice."""
    layer_limit = max_weights
    while True:
        shapes = [_limit_shape(layer, layer_limit) for layer in layers]
        if sum(shape.weight_count for shape in shapes) <= max_weights or layer_limit == 1:
            return shapes
        layer_limit = 9 * layer_limit // 10


def _attach_adapters(inputs: Mapping[Any, Tensor], size: EnrichmentSize, rng: np.random.Generator) -> None:
    """Attach adapters of the total `size` to linear layers, with new units that are drawn from `rng`.

    `inputs` maps each layer to a sample of its inputs, [point, input].
    """
    shapes = _plan_shapes(list(inputs), size.max_base_weights)
    base_weight_count = sum(shape.weight_count for shape in shapes)
    new_weight_count = max(size.min_new_weights, size.new_weight_ratio * base_weight_count)
    weights_per_unit = sum(shape.output_count for shape in shapes if shape.output_count <= MAX_UNIT_OUTPUTS)
    for layer, shape in zip(inputs, shapes, strict=True):
        unit_count = math.ceil(new_weight_count / weights_per_unit) * (shape.output_count <= MAX_UNIT_OUTPUTS)
        layer.register_module("adapter", _Adapter(layer, inputs[layer], shape, unit_count, rng))
        layer.register_forward_hook(_add_adapter_term)


def enrich_fields(fields: FieldModel, points: Tensor, size: EnrichmentSize) -> None:
    """Replace each network in `fields` by a `LinearizedNetwork` with the same values, in place.

    The trainable weights are then those of adapters of the total `size`, and the amplitudes and unknown
    constants. New units are scaled on the sample `points`, [point, input].
    """
    rng = np.random.default_rng(size.seed)
    is_automatic = fields.settings.networks["state"].builder in (AUTO_NETWORK, FEATURE_NETWORK)
    network_slots = list(_iterate_network_slots(fields))
    network_inputs = _record_inputs(fields, points, [slot.get_module() for slot in network_slots])
    layer_inputs: dict[nn.Module, Tensor] = {}
    for slot in network_slots:
        trained = slot.get_module()
        inputs = network_inputs[trained]
        adapted = _copy_uncorrected(trained)
        if not is_automatic:
            auxiliary = _build_auxiliary_network(inputs, trained(inputs).shape[1], int(rng.integers(2**31)))
            adapted = NetworkSum(adapted, auxiliary)
        layers = [module for module in adapted.modules() if type(module) is nn.Linear]
        recorded = _record_inputs(adapted, inputs, layers)
        layer_inputs |= {layer: values for layer, values in recorded.items() if values.ndim == 2}
        slot.parent.register_module(slot.name, LinearizedNetwork(trained, adapted, is_automatic))
    _attach_adapters(layer_inputs, size, rng)
    fields.differentiators.clear()
