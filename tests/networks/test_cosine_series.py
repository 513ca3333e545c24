"""The cosine series, against its formula."""

import numpy as np
import torch

from pinn_priors.networks.autodiff.jet_algebra import Jet, JetLayout
from pinn_priors.networks.cosine_series import build, evaluate_modes
from pinn_priors.networks.jets import propagate_jet

X = np.linspace(-1, 1, 7)


def test_periodic_modes_are_the_harmonics_in_order():
    expected = [
        np.ones(7),
        *(function(order * np.pi * X) for order in range(1, 6) for function in (np.cos, np.sin)),
    ]
    np.testing.assert_allclose(
        evaluate_modes(X, 10, is_periodic=True), np.transpose(expected[:10]), atol=1e-14
    )


def test_one_weight_gives_its_product_of_cosines_and_that_derivative():
    network = build(dict.fromkeys("xyz", (-1, 1)), 1, mode_counts=[2, 3, 4]).double()
    weights = torch.zeros(2, 3, 4, dtype=torch.float64)
    weights[1, 2, 3] = 5
    torch.nn.utils.vector_to_parameters(weights.flatten(), network.parameters())
    points = np.random.default_rng(0).uniform(-1, 1, (6, 3))
    angles = (points + 2) * np.pi / 4 * [1, 2, 3]
    value, slope = propagate_jet(network, Jet.from_inputs(torch.tensor(points), JetLayout(((), (1,)))))
    expected = 5 * np.cos(angles).prod(1)
    np.testing.assert_allclose(value.detach()[:, 0], expected)
    np.testing.assert_allclose(slope.detach()[:, 0], -np.pi / 2 * np.tan(angles[:, 1]) * expected)
