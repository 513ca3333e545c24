"""Stacked passes, against the jets that torch propagates and differentiates."""

import gc
import weakref
from dataclasses import replace

import pytest
import torch
from torch import nn

from pinn_priors.networks import multiscale_mlp
from pinn_priors.networks.autodiff.jet_algebra import Jet, JetLayout
from pinn_priors.networks.jets import propagate_jet
from pinn_priors.networks.stacked.passes import propagate_stacked_jet

POINT_COUNT = 7
POINTS = torch.linspace(-1, 1, 2 * POINT_COUNT, dtype=torch.float64).reshape(POINT_COUNT, 2)
OPERATOR = {(0,): POINTS[0, 1], (0, 0): POINTS[1, 1], (0, 1): POINTS[:, 0], (1, 1): -POINTS[0, 0]}
LAYOUTS = {
    "value": JetLayout(),
    "operator": JetLayout(((), (0,), (1,)), (OPERATOR,)),
    "mixed": JetLayout(((), (0,), (1,), (0, 0), (0, 1), (0, 0, 1))),
    "fourth": JetLayout(((), (0,), (0, 0), (0, 0, 0)), ({(0, 0, 0, 0): POINTS[:, 1]},)),
}
OPTIONS = {
    "skip": {"centres": []},
    "fronts_and_waves": {"centres": [[0.1, 0.2]], "wave_count": 3, "wave_paces": [2.0, 2.0]},
}


def build_network(**options):
    torch.manual_seed(0)
    domain = {"x": (-1, 1), "t": (-1, 1)}
    network = multiscale_mlp.build(domain, 2, width=5, depth=3, paces=[2, 2], sharpness=[3, 3], **options)
    for weight in network.double().parameters():
        nn.init.normal_(weight, std=0.4)
    return network


@pytest.mark.parametrize("corrected", [False, True])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@torch.no_grad()
def test_a_stacked_pass_gives_the_same_jet(layout, options, corrected):
    network = build_network(**options, corrected=corrected)
    jet = Jet.from_inputs(POINTS, layout)
    actual = propagate_stacked_jet(network, jet)
    torch.testing.assert_close(list(actual), list(propagate_jet(network, jet)), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_reverse_pass_gives_the_gradients_of_autograd(layout, options):
    network = build_network(**options)
    jet = propagate_jet(network, Jet.from_inputs(POINTS, layout))
    cotangents = [torch.randn_like(component) for component in jet]
    torch.autograd.backward(list(jet), cotangents)
    calls = []
    propagate_stacked_jet(network, Jet.from_inputs(POINTS, replace(layout, linear_calls=calls)))
    layers = calls[0].compute_factors(cotangents)
    assert len(layers) == sum(isinstance(module, nn.Linear) for module in network.modules())
    for layer in layers:
        actual = (layer.gradients @ layer.inputs).sum(0)
        torch.testing.assert_close(actual, layer.weight.grad, rtol=1e-11, atol=1e-11)


def test_a_pass_that_autograd_must_differentiate_is_not_stacked():
    assert propagate_stacked_jet(build_network(centres=[]), Jet.from_inputs(POINTS, JetLayout())) is None


@torch.no_grad()
def test_a_subclass_of_a_layer_is_not_stacked():
    class DoubledTanh(nn.Tanh):
        def forward(self, x):
            return 2 * x.tanh()

    network = nn.Sequential(nn.Linear(2, 3), DoubledTanh()).double()
    jet = propagate_jet(network, Jet.from_inputs(POINTS, JetLayout(is_stacked=True)))
    torch.testing.assert_close(jet[0], network(POINTS))


@torch.no_grad()
def test_a_stacked_pass_keeps_no_network_alive():
    network = build_network(centres=[])
    propagate_stacked_jet(network, Jet.from_inputs(POINTS, JetLayout()))
    reference = weakref.ref(network)
    del network
    gc.collect()
    assert reference() is None
