"""Each interval covers a known value in 95% of trials, and verdicts hold for metrics of either sign."""

import numpy as np
import pandas as pd
import pytest
from synthetic_runs import ENERGY_CHECK, create_synthetic_runs

from pinn_priors.aggregation import claim_tests
from pinn_priors.aggregation.statistics import (
    compute_mean_distances,
    estimate_location,
    estimate_median,
    estimate_paired_ratio,
)

LABELS = {"experiment": "e", "arm": "base", "problem": "p", "control": "a", "value": np.nan}
parametrize_trial_count = pytest.mark.parametrize(
    "trial_count", [200, pytest.param(2000, marks=pytest.mark.slow)]
)


def assert_covers(estimates, expected, max_coverage=0.95):
    """Allow three standard errors, plus one percentage point for the small-sample approximations."""
    tolerance = 3 * np.sqrt(0.95 * 0.05 / len(estimates)) + 0.01
    assert (
        0.95 - tolerance
        < np.mean([low <= expected <= high for _, low, high in estimates])
        <= max_coverage + tolerance
    )


def build_table(**columns):
    """Return a table of runs from `columns`, each [state network, seed]."""
    state, seed = np.indices(next(iter(columns.values())).shape).reshape(2, -1)
    flattened = {name: values.ravel() for name, values in columns.items()}
    return pd.DataFrame(LABELS | {"state": state, "seed": seed} | flattened)


def build_distance_table(controls):
    """Return the distance metrics of `controls`, [pairing, seed, time, control]."""
    across = np.array([compute_mean_distances(group, 1) for group in controls.swapaxes(0, 1)]).T
    within = np.array([compute_mean_distances(group, 1) for group in controls])
    return build_table(distance_pairings=across, distance_seeds=within, distance_ratio=across / within)


def sample_identical_pairings(random, seed_count, mode_count):
    """Return four pairings with identically distributed controls, so that the true ratio is 1."""
    controls = random.normal(size=(4, seed_count, mode_count, 1))
    return build_distance_table(controls)


def sample_distant_pairings(random, seed_count):
    """Return two distant pairings whose seeds scatter in a plane, at a mean distance of sqrt(pi / 3)."""
    controls = np.concatenate([random.normal(size=(2, seed_count, 2, 1)), np.zeros((2, seed_count, 1, 1))], 2)
    controls[1, :, 2] = 1000
    return build_distance_table(controls)


@parametrize_trial_count
@pytest.mark.parametrize("seed_count", [4, 10])
def test_the_distance_ratio(seed_count, trial_count):
    random = np.random.default_rng(0)
    estimates = [
        estimate_paired_ratio(sample_distant_pairings(random, seed_count), None, "distance_ratio")
        for _ in range(trial_count)
    ]
    assert_covers(estimates, 1000 / np.sqrt(np.pi), max_coverage=0.98)


@pytest.mark.slow
@pytest.mark.parametrize("mode_count", [1, 20])
@pytest.mark.parametrize("seed_count", [3, 10])
def test_the_distance_ratio_of_pairings_that_do_not_differ(seed_count, mode_count):
    random = np.random.default_rng(0)
    estimates = [
        estimate_paired_ratio(
            sample_identical_pairings(random, seed_count, mode_count), None, "distance_ratio"
        )
        for _ in range(500)
    ]
    assert_covers(estimates, 1, max_coverage=1)


@parametrize_trial_count
@pytest.mark.parametrize(
    ("metric", "expected"),
    [(lambda z: np.exp(z + np.log([[1.5], [1]])), 1.5), (lambda z: z + np.c_[[-5, -10]], 1.5)],
    ids=["positive", "negative"],
)
def test_a_paired_ratio(metric, expected, trial_count):
    random = np.random.default_rng(1)
    draws = (
        build_table(cost=metric(random.normal(size=4) + random.normal(0, 0.3, (2, 4))))
        for _ in range(trial_count)
    )
    assert_covers([estimate_paired_ratio(runs[:4], runs[4:], "cost") for runs in draws], expected)


@pytest.mark.parametrize("seed_count", [3, 5, 10])
@pytest.mark.parametrize("estimate", [estimate_location, estimate_median])
def test_a_level(estimate, seed_count):
    samples = np.random.default_rng(2).normal(size=(2000, seed_count))
    assert_covers([estimate(np.exp(values)) for values in samples], 1, max_coverage=0.98)
    assert_covers([estimate(values - 3.5) for values in samples], -3.5, max_coverage=0.98)


@pytest.mark.parametrize(
    ("values", "expect", "threshold", "verdict"),
    [
        ([-3.5, -3.4, -3.6], "below", 0, "supported"),
        ([-3.5, -3.4, -3.6], "above", 0, "not supported"),
        ([-3.5, -3.4, -3.6], "above", -4, "supported"),
        ([-3.5, -3.4, -3.6], "below", -3.5, "inconclusive"),
        ([0, 1e-9, 2e-9], "below", 1e-6, "supported"),
        ([0, 0, 1, 1, 1, 1, 1, 1], "above", 0.1, "supported"),
    ],
)
def test_thresholds_take_any_sign(values, expect, threshold, verdict):
    runs = build_table(energy=np.array([values], float)).assign(status="finished")
    outcome = claim_tests.evaluate_check(
        runs, ENERGY_CHECK | {"where": {}, "than": None, "expect": expect, "threshold": threshold}
    )
    assert (outcome.verdict, outcome.estimate.value) == (verdict, pytest.approx(np.mean(values)))


def test_a_more_negative_cost_is_lower():
    runs = create_synthetic_runs(np.random.default_rng(0), 1.5)
    outcome = claim_tests.evaluate_check(
        runs.assign(energy=-runs["energy"]), ENERGY_CHECK | {"expect": "lower"}
    )
    assert (outcome.verdict, outcome.estimate.value) == ("supported", pytest.approx(0.5, abs=0.1))


def test_seeds_with_a_negative_value_are_not_dropped():
    costs = np.array([[1.0] * 7, [2, 2, 2, -9, -9, -9, -9]])
    runs = build_table(energy=costs).assign(status="finished")
    assert (
        claim_tests.evaluate_check(runs, ENERGY_CHECK | {"where": {"state": 1}, "than": {"state": 0}}).verdict
        != "supported"
    )


def test_a_check_is_not_tested_if_one_of_its_experiments_is_left_out():
    check = ENERGY_CHECK | {"where": {"state": "b", "experiment": ["e", "other"]}}
    assert (
        claim_tests.evaluate_check(create_synthetic_runs(np.random.default_rng(0), 2), check).verdict
        == "not tested"
    )
