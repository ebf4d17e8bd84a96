"""Simulated error rates are the nominal ones."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reshuffle as rs


def assert_rate(events, nominal, at_most=False):
    alternative = "greater" if at_most else "two-sided"
    assert (
        stats.binomtest(int(np.sum(events)), np.size(events), nominal, alternative).pvalue > 1e-3
    ), np.mean(events)


@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown", "holm"])
@pytest.mark.parametrize("real", [0, 5])
def test_family_wise_error(adjust, real):
    rng, errors = np.random.default_rng(1), []
    for seed in range(3000):
        data = rng.exponential(size=(30, 12)) + rng.exponential(size=(30, 1))
        data[:12, :real] += 10
        result = rs.permutation_test(
            (data[:12], data[12:]), adjust=adjust, n_resamples=399, rng=seed
        )
        errors.append(result.adjusted_pvalue[real:].min() <= 0.05)
    assert_rate(errors, 0.05, at_most=adjust == "holm" or (adjust == "maxT" and real > 0))


@pytest.mark.parametrize("two_sided", ["absolute", "doubled"])
def test_the_size_under_stopping_rules(two_sided):
    rng, precise, decided = np.random.default_rng(2), [], []
    for seed in range(200):
        data = tuple(np.split(rng.exponential(size=(40, 50)), [15]))
        options = {"two_sided": two_sided, "rng": seed}
        precise.append(rs.permutation_test(data, stop=rs.stop.precision(0.3), **options).pvalue)
        decided.append(rs.permutation_test(data, stop=rs.stop.decision(), **options).pvalue)
    for level in (0.01, 0.05, 0.2):
        assert_rate(np.less_equal(precise, level), level)
    assert_rate(np.less_equal(decided, 0.05), 0.05)


def test_the_precision_rule_has_its_relative_error():
    counts = rs.table([[14, 16], [7, 23]])
    run = lambda **options: rs.permutation_test(
        counts, "risk_diff", alternative="greater", **options
    )
    pvalues = [
        run(exact=False, stop=rs.stop.precision(0.1), rng=seed).pvalue for seed in range(2000)
    ]
    assert np.std(pvalues) / run().pvalue == pytest.approx(0.1, abs=0.008)


@pytest.mark.parametrize("ratio", [0.9, 0.999, 1.001, 1.1])
def test_the_decision_rule_keeps_its_risk(ratio):
    counts, risk = rs.table([[14, 16], [7, 23]]), 0.05
    run = lambda **options: rs.permutation_test(
        counts, "risk_diff", alternative="greater", **options
    )
    truth = run().pvalue
    stop = rs.stop.decision(alpha=truth * ratio, risk=risk)
    results = [run(exact=False, stop=stop, rng=seed) for seed in range(2000)]
    wrong = [
        result.n_resamples < 9999 and (result.pvalue <= stop.alpha) != (truth <= stop.alpha)
        for result in results
    ]
    assert_rate(wrong, risk, at_most=True)
    # Next to alpha nearly all of the risk is spent, so the rule is no more timid than it must be.
    assert abs(ratio - 1) > 0.01 or np.mean(wrong) > risk / 2


@pytest.mark.parametrize("statistic", ["welch_t", "rank_sum"])
def test_the_inverted_interval_covers(statistic):
    rng, missed = np.random.default_rng(3), []
    for seed in range(600):
        data = rng.exponential(size=14) + 2, rng.exponential(size=21)
        low, high = rs.permutation_test(
            data, statistic, exact=False, n_resamples=199, rng=seed
        ).interval(0.9)
        missed.append(not low <= 2 <= high)
    assert_rate(missed, 0.1)


@pytest.mark.parametrize(
    ("draw", "truth", "least"),
    [(lambda rng: rng.normal(size=10), 0, 0.94), (lambda rng: rng.chisquare(2, 10), 2, 0.93)],
)
def test_the_default_interval_for_a_mean_covers_at_ten_observations(draw, truth, least):
    rng = np.random.default_rng(4)
    limits = np.array(
        [
            rs.bootstrap(draw(rng), n_resamples=999, rng=seed).confidence_interval
            for seed in range(8000)
        ]
    )
    assert least <= np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1])) <= 0.96


@pytest.mark.parametrize("statistic", ["brown_forsythe", "iqr_diff", "var_ratio"])
@pytest.mark.parametrize("shift", [0, 2])
def test_centring_keeps_the_size_in_uneven_strata(statistic, shift):
    rng, strata, pvalues = np.random.default_rng(5), np.repeat([0, 1, 0, 1], [25, 25, 10, 40]), []
    for seed in range(30):
        y = rng.normal(size=(100, 50)) + 3 * (strata == 0)[:, None]
        data = y[:50] + shift, y[50:]
        pvalues.append(
            rs.permutation_test(data, statistic, strata=strata, n_resamples=199, rng=seed).pvalue
        )
    assert np.mean(np.less_equal(pvalues, 0.05)) < 0.075


@pytest.mark.parametrize("effect", [0, 0.03, 0.15])
def test_chi2_is_covered_near_the_null(effect):
    shares = 1 / 3 + effect * np.array([[1, -1, 0], [0, 1, -1], [-1, 0, 1]])
    truth = 90 * ((shares - 1 / 3) ** 2).sum()
    sampler = lambda rng: rs.table(rng.multinomial(30, shares))
    study = rs.coverage(
        sampler, "chi2", truth, methods="auto", n_simulations=600, n_resamples=499, rng=1
    )
    assert study.coverage[0] > 0.92 and study.intervals.min() == 0


@pytest.mark.parametrize(("n", "shift"), [(10, 0), (60, 0), (40, 0.6), (10, 3)])
@pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
def test_ks_is_covered_from_the_null_to_complete_separation(n, shift):
    sampler = lambda rng: (rng.normal(size=n), rng.normal(shift, size=n))
    truth = math.erf(shift / 8**0.5)
    study = rs.coverage(
        sampler, "ks", truth, methods="auto", n_simulations=1000, n_resamples=499, rng=1
    )
    assert study.coverage[0] > 0.935


def test_a_robust_f_within_subjects_is_near_the_classical_one():
    cells = pd.DataFrame(itertools.product(range(200), "abc", "xy"), columns=["s", "a", "b"])
    cells["y"] = np.random.default_rng(1).normal(size=1200)
    fit = rs.lm("y ~ a * b + Error(s / (a * b))", cells)
    robust, plain = (fit.anova(robust=each, n_resamples=99, rng=1) for each in (True, False))
    assert robust.statistic == pytest.approx(plain.statistic, rel=0.15)
