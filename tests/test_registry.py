"""Stored files name built-in networks and optimizers, and those of released versions still open."""

import json

import pytest
from cases import ROOT

from pinn_priors import plugins
from pinn_priors.io.npz import read_archive
from pinn_priors.methods.network.solution import Networks
from pinn_priors.registry import EXTERNAL_OPTIMIZER, NETWORKS, OPTIMIZERS

RELEASED = ROOT / "tests/released/format_2"
"""Weights that release 0.3.0 wrote, with every network and optimizer, and the values that it computed."""


@pytest.mark.parametrize("name", [*NETWORKS, *OPTIMIZERS, EXTERNAL_OPTIMIZER])
def test_every_registered_name_loads(name):
    assert callable(plugins.load_object(name))


@pytest.mark.parametrize("name", NETWORKS)
def test_released_weights_open_with_their_values_and_are_stored_again_by_name(name, tmp_path):
    expected = json.loads((RELEASED / "values.json").read_text())
    networks = Networks.from_archive(*read_archive(RELEASED / f"{name}.npz"))
    assert networks.at({"t": expected["t"]})["x"] == pytest.approx(expected["x"][name], rel=1e-12)

    networks.save(tmp_path / "weights.npz")
    header, _ = read_archive(tmp_path / "weights.npz")
    assert header["windows"][0]["networks"]["state"]["builder"] == name
    assert "pinn_priors" not in json.dumps(header)
