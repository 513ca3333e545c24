"""Statistics over seeds, verdicts on claims, and frequency metrics, on data with known answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_runs import ENERGY_CHECK, create_synthetic_runs

from pinn_priors.aggregation import claim_interpretations, claim_tests
from pinn_priors.aggregation.statistics import (
    Estimate,
    compute_mean_distances,
    compute_variance_fractions,
    count_lower_seeds,
    estimate_median,
    estimate_paired_ratio,
)
from pinn_priors.metrics.spectral_bias import compute_octave_metrics, compute_octave_steps
from pinn_priors.numerics.spectra import compute_band_errors, compute_fft_centroid, compute_rms_frequency


@pytest.mark.parametrize(
    ("effect", "expect", "verdict"),
    [
        (1.5, "higher", "supported"),
        (1.5, "lower", "not supported"),
        (1.5, "different", "supported"),
        (1.5, "similar", "not supported"),
        (1.0, "higher", "not supported"),
        (1.0, "different", "not supported"),
        (1.0, "similar", "supported"),
    ],
)
def test_known_effects_get_their_verdicts(effect, expect, verdict):
    outcome = claim_tests.evaluate_check(
        create_synthetic_runs(np.random.default_rng(0), effect), ENERGY_CHECK | {"expect": expect}
    )
    assert outcome.verdict == verdict
    assert outcome.estimate.value == pytest.approx(effect, rel=0.05)


def test_an_effect_on_the_margin_is_inconclusive_19_times_in_20():
    random = np.random.default_rng(0)
    results = [
        claim_tests.evaluate_check(create_synthetic_runs(random, 1.1, seed_count=4), ENERGY_CHECK).verdict
        for _ in range(300)
    ]
    assert results.count("inconclusive") / len(results) == pytest.approx(0.95, abs=0.03)


def test_the_paired_interval_is_that_of_a_t_test():
    runs = create_synthetic_runs(np.random.default_rng(1), 1.3, seed_count=4).query("control == 'a'")
    b, a = (runs[runs["state"] == name] for name in "ba")
    expected = stats.ttest_rel(
        np.log(b["energy"].to_numpy()), np.log(a["energy"].to_numpy())
    ).confidence_interval()
    assert estimate_paired_ratio(b, a.iloc[::-1], "energy")[1:] == pytest.approx(np.exp(expected))


@pytest.mark.parametrize("seed_count", [3, 6, 10, 40])
def test_the_median_interval_covers_the_truth(seed_count):
    samples = np.random.default_rng(2).lognormal(size=(2000, seed_count))
    assert 0.935 < np.mean([low <= 1 <= high for _, low, high in map(estimate_median, samples)]) < 0.985


def test_two_seeds_decide_no_comparison():
    assert (
        claim_tests.evaluate_check(
            create_synthetic_runs(np.random.default_rng(0), 9, seed_count=2), ENERGY_CHECK
        ).verdict
        == "inconclusive"
    )


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([1e-3], "reproduced in one run"),
        ([0.5], "not reproduced in one run"),
        ([np.nan], "not reproduced in one run"),
        ([1e-3, 1.1e-3, 1.2e-3], "supported"),
        ([1e-3, 1.1e-3, 1.2e-3, np.nan], "inconclusive"),
        ([1e-3, 5e-3, 2e-2], "inconclusive"),
        ([0.5, 0.6, 0.7], "not supported"),
    ],
)
def test_thresholds_count_failed_runs(values, verdict):
    runs = create_synthetic_runs(np.random.default_rng(0), 1, len(values)).query(
        "state == 'b' and control == 'a'"
    )
    runs = runs.assign(energy=values, status=np.where(np.isnan(values), "diverged", "finished"))
    assert (
        claim_tests.evaluate_check(
            runs, ENERGY_CHECK | {"than": None, "expect": "below", "threshold": 0.01}
        ).verdict
        == verdict
    )


def fail_runs(runs, is_failed):
    return runs.assign(
        energy=runs["energy"].mask(is_failed), status=np.where(is_failed, "diverged", "finished")
    )


@pytest.mark.parametrize("seed_count", [1, 2, 3, 8])
@pytest.mark.parametrize("expect", ["above", "below", "higher", "lower", "similar", "different"])
def test_no_claim_is_supported_if_all_its_runs_failed(expect, seed_count):
    runs = create_synthetic_runs(np.random.default_rng(0), 2, seed_count)
    changes = {"than": None, "threshold": 0.1} if expect in ("above", "below") else {}
    outcome = claim_tests.evaluate_check(
        fail_runs(runs, runs["state"] == "b"), ENERGY_CHECK | {"expect": expect} | changes
    )
    assert (
        claim_interpretations.combine_interpretations([outcome.verdict])
        not in claim_interpretations.SUPPORTING_VERDICTS
    )


@pytest.mark.parametrize(
    ("failure_count", "verdict"), [(3, "supported"), (4, "inconclusive"), (7, "inconclusive")]
)
@pytest.mark.parametrize("changes", [{}, {"than": None, "expect": "above", "threshold": 1e-3}])
def test_a_minority_of_surviving_seeds_supports_no_claim(changes, failure_count, verdict):
    runs = create_synthetic_runs(np.random.default_rng(0), 2, 8)
    is_failed = (runs["state"] == "b") & (runs["seed"] < failure_count)
    assert claim_tests.evaluate_check(fail_runs(runs, is_failed), ENERGY_CHECK | changes).verdict == verdict


@pytest.mark.parametrize(("expect", "threshold"), [("above", 1e-3), ("below", 1e3)])
def test_a_case_without_the_metric_decides_no_threshold(expect, threshold):
    runs = create_synthetic_runs(np.random.default_rng(0), 1)
    runs = runs.assign(energy=runs["energy"].mask(runs["control"] == "a"))
    check = ENERGY_CHECK | {"than": None, "expect": expect, "threshold": threshold}
    assert claim_tests.evaluate_check(runs, check).verdict == "inconclusive"


def test_a_thresholds_evidence_is_the_case_that_decides_it():
    runs = create_synthetic_runs(np.random.default_rng(0), 1, 3).query("state == 'b'")
    runs = runs.assign(energy=[7e-3, 8e-3, 9e-3, 1e-3, 4e-3, 1.6e-2])
    outcome = claim_tests.evaluate_check(
        runs, ENERGY_CHECK | {"than": None, "expect": "below", "threshold": 0.02}
    )
    assert outcome.verdict == "inconclusive"
    assert outcome.estimate.value == pytest.approx(4e-3)
    assert outcome.estimate.low < 0.02 < outcome.estimate.high


def test_a_claim_without_its_runs_is_not_tested():
    outcome = claim_tests.evaluate_check(
        create_synthetic_runs(np.random.default_rng(0), 2), ENERGY_CHECK | {"where": {"experiment": "other"}}
    )
    assert claim_tests.combine_verdicts([outcome.verdict]) == "not tested"
    assert claim_tests.combine_verdicts([outcome.verdict, "supported"]) == "inconclusive"
    assert claim_tests.classify_ratio(Estimate(2.0)) == "unclear"


@pytest.mark.parametrize(
    ("effects", "verdict"),
    [((1.5, 0.7), "depends on unstated settings"), ((1.5, 1.3), "supported"), ((1.0, 0.7), "not supported")],
)
def test_a_claim_is_decided_under_each_interpretation(effects, verdict):
    """The third interpretation has too few seeds to decide anything."""
    random = np.random.default_rng(0)
    arms = zip(("base", "means", "few"), (*effects, 3), (10, 10, 2), strict=True)
    runs = pd.concat(
        create_synthetic_runs(random, effect, seed_count).assign(arm=arm) for arm, effect, seed_count in arms
    )
    results = claim_interpretations.evaluate_interpretations(
        runs, {"readings": ["experiment", "arm", "value"], "checks": [ENERGY_CHECK]}
    )
    assert list(results) == ["e", "e.means", "e.few"]
    assert [outcome.estimate.value for (outcome,) in results.values()] == pytest.approx(
        [*effects, 3], rel=0.1
    )
    assert (
        claim_interpretations.combine_interpretations([outcome.verdict for (outcome,) in results.values()])
        == verdict
    )


def test_the_steps_to_learn_each_octave_are_those_of_known_decays():
    """The errors fall as 1/step, three times later in each octave. The fifth never falls, but is empty."""
    steps = np.geomspace(1, 1e4, 9)
    delays = 3.0 ** np.arange(5)
    curves = {"steps": steps, "bands": 2.0 ** np.arange(5), "band_shares": np.array([0.5] * 4 + [1e-3])}
    curves["band_errors"] = np.c_[delays[:4] / steps[:, None], np.ones(9)]
    np.testing.assert_allclose(compute_octave_steps(curves)[1], 2 * delays[:4])
    assert compute_octave_metrics(curves) == pytest.approx({"octave_delay": 3, "octaves_missed": 0})
    curves["band_errors"][:, 3] = 0.6
    assert compute_octave_metrics(curves)["octaves_missed"] == 1


def test_seeds_are_counted_in_pairs():
    runs, baseline_runs = (
        pd.DataFrame({"seed": range(4), "m": m}) for m in ([1, 5, 3, np.nan], [2, 4, 9, 1])
    )
    assert count_lower_seeds(runs, baseline_runs[::-1], "m") == 2


def test_variance_goes_to_its_source():
    sign = np.array([-1.0, 1.0])
    state = sign[:, None, None]
    control = sign[None, :, None]
    seed = sign
    fractions = compute_variance_fractions(4 * state + 3 * control + 2 * state * control + seed)
    assert fractions == pytest.approx(
        {"state": 16 / 30, "control": 9 / 30, "interaction": 4 / 30, "seed": 1 / 30}
    )
    assert compute_variance_fractions(np.random.default_rng(0).normal(size=(2, 2, 500)))["seed"] > 0.99


def test_distances_between_constant_controls():
    controls = np.array([0.0, 1, 3])[:, None, None] * np.ones((3, 50, 1))
    assert compute_mean_distances(controls, 4) == pytest.approx([4, 3, 5])


def test_the_centroid_follows_the_grid_unless_the_ends_meet():
    def compute_centroid(cycles, samples):
        return compute_fft_centroid(
            np.cos(2 * np.pi * cycles * np.arange(samples)[:, None] / samples), 1 / samples
        )

    assert compute_centroid(3, 250) == pytest.approx(3) == compute_centroid(3, 4000)
    assert compute_centroid(3.5, 4000) > 5 * compute_centroid(3.5, 250)
    assert compute_rms_frequency(1 / 2, (2 * np.pi * 3.5) ** 2 / 2) == pytest.approx(3.5)


def test_an_error_shows_in_its_own_band():
    low, high = (np.cos(np.pi * mode * (np.arange(256) + 0.5) / 256) for mode in (3, 20))
    edges, errors = compute_band_errors(0.1 * high, low + 0.5 * high, 1)
    assert edges.tolist() == [1, 2, 4, 8, 16, 32]
    assert errors == pytest.approx([0, 0, 0, 0, 0.2, 0], abs=1e-9)
