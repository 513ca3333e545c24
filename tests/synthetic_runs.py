"""Tables of runs with a known effect, for the tests of statistics and claims."""

import itertools

import numpy as np
import pandas as pd

ENERGY_CHECK = {
    "where": {"state": "b"},
    "than": {"state": "a"},
    "metric": "energy",
    "expect": "higher",
    "threshold": None,
}
"""The check that state network b has a higher energy than state network a."""


def create_synthetic_runs(random, effect, seed_count=10, noise=0.05):
    """Return runs of two state and two control networks, with `seed_count` seeds drawn from `random`.

    State network b multiplies the energy by `effect`. The logarithm of each run's energy has the deviation
    `noise`, plus a far larger offset that all runs of a seed share.
    """
    seed_offsets = random.normal(0, 1, seed_count)
    rows = []
    for state, control, seed in itertools.product("ab", "ab", range(seed_count)):
        factor = effect if state == "b" else 1
        energy = np.exp(seed_offsets[seed] + random.normal(0, noise)) * factor
        rows.append({"state": state, "control": control, "seed": seed, "energy": energy})
    return pd.DataFrame(rows).assign(experiment="e", arm="base", problem="p", value=np.nan, status="finished")
