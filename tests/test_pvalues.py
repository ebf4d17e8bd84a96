"""Tails, two-sided rules, centring and degenerate tests."""

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs

rng = np.random.default_rng(0)
A, B = rng.gamma(2, size=5) + 0.5, rng.gamma(1, size=8)


def test_a_sampled_pvalue_is_never_zero():
    result = rs.permutation_test((range(101, 131), range(1, 31)), n_resamples=999, exact=False)
    assert (result.pvalue_greater, result.pvalue_less) == (1 / 1000, 1)


@pytest.mark.parametrize("statistic", ["mean_ratio", lambda a, b: a.mean() / b.mean()])
def test_the_two_sided_rules(statistic):
    run = lambda rule: rs.permutation_test((A, B), statistic, two_sided=rule)
    null, ratio = run("auto").null_distribution, A.mean() / B.mean()
    upper, centre = np.mean(null >= ratio - 1e-12), 1 if statistic == "mean_ratio" else null.mean()
    assert run("auto").pvalue == run("doubled").pvalue == 2 * upper
    assert run("reciprocal").pvalue == 2 * max(upper, np.mean(null <= 1 / ratio))
    assert run("absolute").pvalue == np.mean(np.abs(null - centre) >= ratio - centre - 1e-12)


def test_default_statistics():
    defaults = {
        "welch_t": ((A, B), {}),
        "welch_f": ((A, B, A + B[:5]), {}),
        "t": ((A, B[:5]), {"paired": True}),
        "chi2": (rs.table([[3, 1], [1, 3]]), {}),
    }
    for name, (data, options) in defaults.items():
        assert rs.permutation_test(data, **options).names == (name,)
    assert rs.permutation_test(A).statistic == pytest.approx(stats.ttest_1samp(A, 0).statistic)
    assert rs.permutation_test((A, B), "t").statistic == pytest.approx(
        stats.ttest_ind(A, B).statistic
    )


@pytest.mark.parametrize(
    ("center", "middle"), [("auto", np.median), ("median", np.median), ("mean", np.mean)]
)
def test_spreads_are_compared_on_centred_groups(center, middle):
    result = rs.permutation_test((A + 50, B), "var_ratio", center=center)
    assert (
        result.pvalue
        == rs.permutation_test((A - middle(A), B - middle(B)), "var_ratio", center=None).pvalue
    )
    assert "same shape" in result.summary()
    assert f"centred on its {middle.__name__}" in result.summary()
    if center != "auto":
        assert (
            rs.permutation_test((A + 50, B), lambda a, b: a.var() / b.var(), center=center).pvalue
            == result.pvalue
        )


def test_constant_data():
    assert rs.permutation_test(([np.pi] * 4, [np.pi] * 3), "mean_diff").pvalue == 1
    for statistic in ("welch_t", "var_ratio", "f"):
        with pytest.raises(ValueError, match=r"undefined \(0/0\)"):
            rs.permutation_test(([np.pi] * 4, [np.pi] * 3), statistic)


def test_undefined_arrangements_count_in_both_tails():
    def guarded(a, b):
        return np.nan if a.min() < 0.5 else a.mean() - b.mean()

    with pytest.warns(rs.ResamplingWarning, match="undefined on"):
        result = rs.permutation_test((A, B), guarded)
    null = result.null_distribution
    assert result.n_failed == np.isnan(null).sum() > 0
    assert result.pvalue_greater == pytest.approx(1 - np.mean(null < result.statistic - 1e-12))
    assert result.pvalue_less == pytest.approx(1 - np.mean(null > result.statistic + 1e-12))
    # Either group can draw the three equal values, which have no skewness.
    with pytest.warns(rs.ResamplingWarning, match="undefined on 2 arrangements"):
        result = rs.permutation_test(([1, 2, 9], [1, 1, 4]), "skew_diff")
    assert result.n_failed == 2


@pytest.mark.parametrize("statistic", [None, "mean_diff", "rank_sum"])
def test_strata_undo_simpsons_paradox(statistic):
    first, second = np.repeat([0, 1], [10, 40]), np.repeat([0, 1], [40, 10])
    noise = np.random.default_rng(1).normal(size=(2, 50))
    a, b = 3 * first - 1 + noise[0], 3 * second + noise[1]
    result = rs.permutation_test((a, b), statistic, strata=np.concatenate([first, second]), rng=1)
    assert a.mean() > b.mean()
    assert result.pvalue < 0.02
    assert result.estimate == pytest.approx(-1, abs=0.35)


def test_a_ratio_of_sums_is_tested_by_swapping_its_columns():
    result = rs.permutation_test((A, B[:5]), "ratio_of_sums")
    assert result.statistic == pytest.approx(A.sum() / B[:5].sum())
    assert result.pvalue == rs.permutation_test((A, B[:5]), "mean", paired=True).pvalue


@pytest.mark.parametrize("n_resamples", [99, 9999, 3_000_000])
@pytest.mark.parametrize("shift", [0, 1, 30])
def test_the_pvalue_interval_is_clopper_and_pearsons(n_resamples, shift):
    x = np.linspace(0, 3, 30)
    result = rs.permutation_test(
        (x + shift, x), alternative="greater", exact=False, n_resamples=n_resamples, rng=1
    )
    hits = round(result.pvalue * (n_resamples + 1)) - 1
    assert result.pvalue_interval(0.99) == pytest.approx(
        stats.binomtest(hits, n_resamples).proportion_ci(0.99), rel=1e-4
    )


def test_an_exact_pvalue_has_no_monte_carlo_error():
    result = rs.permutation_test((A, B))
    assert (result.mc_error, *result.pvalue_interval()) == (0, result.pvalue, result.pvalue)


def test_the_default_test_of_three_groups_sees_through_strata():
    strata = np.repeat([0, 1] * 3, [24, 6, 6, 24, 6, 24])
    y = np.random.default_rng(0).normal(size=90) + 3 * (strata == 0) - 1.5 * (np.arange(90) < 30)
    assert rs.permutation_test(np.split(y, 3), strata=strata, rng=1).pvalue < 0.01
    for statistic in ("kruskal", "f"):
        assert rs.permutation_test(np.split(y, 3), statistic, strata=strata, rng=1).pvalue < 0.01
    pooled = rs.permutation_test(np.split(y, 3), "f", strata=strata, pooled=True)
    assert "may miss a difference" in pooled.summary()


def test_the_estimate_of_a_callable_is_that_of_the_raw_data():
    result = rs.permutation_test((A, B), lambda a, b: a.max() - b.max(), center="mean")
    assert result.estimate == A.max() - B.max()


def events(count, size):
    return np.arange(size) < count


@pytest.mark.parametrize(
    "groups",
    [
        (events(1, 5), events(2, 100), events(30, 100)),
        (events(0, 20), events(10, 20), events(18, 20)),
        ([3.0], np.arange(20.0), np.arange(20.0) + 15.5),
    ],
)
def test_the_default_for_several_groups_survives_constant_ones(groups):
    result = rs.permutation_test(groups, rng=1)
    assert result.statistic == pytest.approx(stats.f_oneway(*map(np.float64, groups)).statistic)
    assert result.pvalue < 0.001 and result.n_failed == 0


def test_power_follows_each_simulations_default():
    def sampler(rng):
        return tuple(rng.poisson(mean, size) for mean, size in ((2, 5), (3, 12), (4, 20)))

    as_lists = lambda rng: tuple(sample.tolist() for sample in sampler(rng))
    batched, alone = (
        rs.power(each, n_simulations=200, n_resamples=99, rng=1) for each in (sampler, as_lists)
    )
    assert batched.pvalues.tolist() == alone.pvalues.tolist()
