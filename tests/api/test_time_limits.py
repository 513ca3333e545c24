"""The time limit of `solve`, on a simulated clock that only the expensive library calls advance."""

import time
from itertools import count, repeat

import numpy as np
import pytest
import torch
from cases import ROOT

from pinn_priors import Result, build_problem, solve
from pinn_priors.classical.fields import sparse_solver
from pinn_priors.classical.fields.errors import ResourcesExhausted
from pinn_priors.training.optimizers import gram_matrix, linearization, shifted_inverse
from pinn_priors.verification.references.fields import FieldSolver

TIME_LIMIT = 100.0
ROD = {
    "domain": {"x": [0, 1]},
    "fields": ["u"],
    "equations": ["u_xx = -1"],
    "conditions": ["u = 0 at x = 0", "u = 0 at x = 1"],
}


class Clock:
    def __init__(self, monkeypatch):
        self.now = 0.0
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def slow_down(self, module, name, durations):
        """Make each call of the function `name` in `module` take the next of `durations` seconds."""
        function = getattr(module, name)

        def call_with_delay(*arguments, **keywords):
            self.now += next(durations)
            return function(*arguments, **keywords)

        self._monkeypatch.setattr(module, name, call_with_delay)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def slow_down_gram_matrices(clock, seconds):
    for module in (linearization, shifted_inverse):
        clock.slow_down(module, "compute_gram_matrix", repeat(seconds))


@pytest.mark.parametrize("seconds", [30, 90])
def test_slow_steps_of_training_end_within_the_limit(seconds, clock):
    slow_down_gram_matrices(clock, seconds)
    result = solve(build_problem(**ROD), time_limit=TIME_LIMIT, tolerance=1e-10)
    assert clock.now <= TIME_LIMIT
    assert "time limit" in result.reason
    # A step whose Jacobian is paid for is finished.
    assert "untrained" not in result.reason


@pytest.mark.parametrize("seconds", [30, 90])
def test_slow_steps_of_a_fit_end_within_the_limit(seconds, clock, tmp_path):
    (tmp_path / "rod.csv").write_text("x,u\n0.25,0.19\n0.5,0.25\n0.75,0.18\n")
    fit = ROD | {"equations": ["u_xx = -k"], "unknowns": {"k": 1}, "data": tmp_path / "rod.csv"}
    slow_down_gram_matrices(clock, seconds)
    solve(build_problem(**fit), time_limit=TIME_LIMIT)
    assert clock.now <= TIME_LIMIT


def test_a_factorization_that_would_overrun_the_limit_is_skipped(clock):
    clock.slow_down(sparse_solver, "splu", (8 * 4**index for index in count()))
    slow_down_gram_matrices(clock, 10)
    nonlinear = ROD | {"equations": ["u_xx = -3*exp(u)"]}
    result = solve(build_problem(**nonlinear), time_limit=TIME_LIMIT)
    assert clock.now <= TIME_LIMIT
    assert "there is no reference" in result.reason
    assert result.solution.steps > 0


@pytest.mark.parametrize(("step_seconds", "expected"), [(0.2, "estimated"), (30, "unverified")])
def test_a_reference_that_times_out_leaves_time_for_an_estimate(step_seconds, expected, clock, monkeypatch):
    def exhaust_deadline(_solver, _problem, _tolerance, deadline):
        clock.now = deadline.end_time
        raise ResourcesExhausted("the time limit was reached")

    monkeypatch.setattr(FieldSolver, "solve", exhaust_deadline)
    slow_down_gram_matrices(clock, step_seconds)
    result = solve(build_problem(**ROD), time_limit=TIME_LIMIT)
    assert clock.now <= TIME_LIMIT
    assert result.status == expected
    assert ("--no-reference" in result.reason) == (expected == "unverified")


def test_the_last_verification_of_a_fit_ends_within_the_limit(clock, tmp_path):
    (tmp_path / "rod.csv").write_text("x,u\n0.25,0.19\n0.5,0.25\n0.75,0.18\n")
    fit = ROD | {"equations": ["u_xx = -k*exp(u)"], "unknowns": {"k": 1}, "data": str(tmp_path / "rod.csv")}
    clock.slow_down(sparse_solver, "splu", repeat(20))
    slow_down_gram_matrices(clock, 1)
    result = solve(build_problem(**fit), time_limit=TIME_LIMIT)
    assert clock.now <= TIME_LIMIT
    assert not result.verified


@pytest.mark.parametrize("wide", [False, True])
def test_a_gram_matrix_in_blocks_is_the_whole_one(wide, monkeypatch):
    monkeypatch.setattr(gram_matrix, "GRAM_BLOCK_PRODUCTS", 100)
    tall = np.random.default_rng(0).normal(size=(30, 5))
    polls = []
    matrix = torch.tensor(tall.T if wide else tall).contiguous()
    gram = gram_matrix.compute_gram_matrix(matrix, wide, lambda: polls.append(None))
    assert gram.numpy() == pytest.approx(np.triu(tall.T @ tall))
    assert len(polls) == 3


def test_saved_tables_keep_every_digit_and_a_plain_header(tmp_path):
    result = Result.load(ROOT / "tests/released/solve/initial_value")
    result.table["x"] = np.resize([np.pi, 1e-300, 2.0, np.nan], len(result.table))
    result.save(tmp_path)
    assert (tmp_path / "solution.csv").read_text().startswith("t,x\n")
    assert np.array_equal(np.genfromtxt(tmp_path / "solution.csv", delimiter=",")[1:], result.table, True)
