"""A report warns of unfinished training, and names the runs that exceed a figure's panel limit."""

import numpy as np
import pandas as pd
import pytest

from pinn_priors.aggregation.run_warnings import ABOVE_MINIMUM, STILL_FALLING, find_unfinished_reason
from pinn_priors.reporting.selection.pagination import add_display_labels, paginate_figure
from pinn_priors.reporting.selection.report_item import BODY, ReportItem
from pinn_priors.reporting.text.display_names import DisplayNames

STEPS = np.arange(1.0, 201)
DECREASING_LOSSES = 1 / STEPS**2
CONVERGED_LOSSES = 1 + np.exp(-STEPS / 10)
SPIKY_LOSSES = np.where(STEPS % 20 == 0, 100, CONVERGED_LOSSES)


@pytest.mark.parametrize(
    ("losses", "metadata", "expected"),
    [
        (DECREASING_LOSSES, {}, STILL_FALLING),
        (-(STEPS**2), {}, STILL_FALLING),
        (CONVERGED_LOSSES, {}, None),
        (SPIKY_LOSSES, {}, None),
        (DECREASING_LOSSES, {"stop": "the loss has settled"}, None),
        (CONVERGED_LOSSES, {"minimiser_applies": True, "loss_ratio": 50}, ABOVE_MINIMUM),
        (DECREASING_LOSSES, {"minimiser_applies": True, "loss_ratio": 1.01}, None),
        (CONVERGED_LOSSES, {"minimiser_applies": False, "loss_ratio": 50}, None),
    ],
)
def test_unfinished_training_is_recognized(losses, metadata, expected):
    run = {"status": "finished", "stop": "all steps taken"} | metadata
    assert find_unfinished_reason(run, np.c_[STEPS, losses]) == expected


def paginate_runs(networks, value_count, max_panels, has_diverged=lambda network, value: False):
    """Return the note in the first figure's caption, and the runs of all figures."""
    rows = [
        {
            "maker": network,
            "case": f"k={value}",
            "status": "diverged" if has_diverged(network, value) else "finished",
        }
        for network in networks
        for value in range(value_count)
    ]
    runs = add_display_labels(
        pd.DataFrame(rows).assign(experiment="e", problem="p", arm="base"), DisplayNames({})
    )
    items = list(
        paginate_figure(
            ReportItem("maps", None, "Maps", "", BODY, BODY), runs, lambda page_runs: page_runs, max_panels
        )
    )
    assert len({item.name for item in items}) == len(items) and items[0].name == "maps"
    assert all(len(item.content()) <= max_panels for item in items)
    return items[0].note, pd.concat(item.content() for item in items)


@pytest.mark.parametrize(("networks", "value_count"), [(2, 3), (3, 4), (3, 9), (15, 2)])
def test_a_case_that_is_drawn_has_every_network_and_any_other_is_named(networks, value_count):
    caption, displayed_runs = paginate_runs(
        [f"net{index}" for index in range(networks)], value_count, max_panels=6
    )
    assert set(displayed_runs.groupby("variant")["maker"].nunique()) == {networks}
    for case in (f"k = {value}" for value in range(value_count)):
        assert (case in caption) != (case in set(displayed_runs["variant"]))


def test_a_network_that_finishes_in_one_case_only_is_drawn_there():
    caption, displayed_runs = paginate_runs(
        ["mlp", "mine"], 9, 2, lambda network, value: network == "mine" and value != 3
    )
    assert "k = 3, mine" in set(displayed_runs["title"])
    assert caption.startswith(" Every run broke down for k = 0, mine; k = 1, mine;")
