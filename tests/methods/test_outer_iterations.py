"""How the work on a nonconvex problem is shared between further starts and the best one so far."""

from dataclasses import dataclass, field
from itertools import pairwise

import pytest
import torch
from cases import ROOT

from pinn_priors import load_problem
from pinn_priors.methods.network import outer_iterations
from pinn_priors.methods.network.starts import CONTROL_SHIFTS
from pinn_priors.methods.network.window_trainer import TrainingRequest

REQUEST = TrainingRequest({}, 0, torch.device("cpu"))
START_CHECK_COUNT = 6


@dataclass
class StubWindow:
    """Has a constant cost. Each of its `round_count` further rounds takes one check interval."""

    events: list
    level: int = 0
    have_rounds_stalled: bool = False
    round_count: int = 100
    losses: list = field(default_factory=lambda: [None] * START_CHECK_COUNT)
    misfit = 1e-5
    request = REQUEST

    def evaluate_costs(self, costs):
        return 1.0

    def prepare_round(self):
        return self.round_count > 0

    def train_round(self):
        self.round_count -= 1
        self.losses.append(None)
        self.events.append("round")


def count_rounds_between_starts(monkeypatch, **first_window_options):
    events = []

    def train_first_round(scales, request):
        events.append("start")
        return StubWindow(events)

    monkeypatch.setattr(outer_iterations, "_train_first_round", train_first_round)
    monkeypatch.setattr(outer_iterations, "_has_collapsed", lambda window: False)
    first_window = StubWindow(events, **first_window_options)
    list(outer_iterations.generate_rounds(load_problem(ROOT / "examples/qubit.yaml"), REQUEST, first_window))
    starts = [index for index, event in enumerate(events) if event == "start"]
    assert len(starts) == len(CONTROL_SHIFTS)
    assert first_window.round_count == 0
    return {following - previous - 1 for previous, following in pairwise(starts)}


@pytest.mark.parametrize(("level", "expected"), [(0, START_CHECK_COUNT), (1, START_CHECK_COUNT // 2)])
def test_the_best_start_gets_as_much_work_as_each_further_start(monkeypatch, level, expected):
    assert count_rounds_between_starts(monkeypatch, level=level) == {expected}


def test_a_second_widening_waits_until_all_starts_are_tried(monkeypatch):
    assert count_rounds_between_starts(monkeypatch, level=1, have_rounds_stalled=True) == {0}
