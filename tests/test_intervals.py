"""Interval methods, and what they do with degenerate resamples."""

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs

rng = np.random.default_rng(0)
A, B = rng.gamma(2, size=14), rng.gamma(4, size=23)
METHODS = [
    "auto",
    "percentile",
    "basic",
    "normal",
    "bc",
    "bca",
    "studentized",
    "expanded_percentile",
    "expanded_bca",
]


def test_a_mean_with_a_known_bootstrap_law():
    x = [1, 2, 2, 3, 7]
    result = rs.bootstrap(x, method="percentile", n_resamples=400_000, rng=1)
    assert result.standard_error**2 == pytest.approx(22 / 25, rel=0.01)
    assert result.confidence_interval == (1.6, 5)
    assert rs.jackknife(x)._output["acceleration"][0] == pytest.approx(0.0872184749)


def test_pairing_matters():
    x = np.arange(1, 7)
    with pytest.warns(rs.ResamplingWarning, match="degenerate"):
        for statistic in ("mean", "mean_diff"):
            assert rs.bootstrap((x + 1, x), statistic, paired=True).confidence_interval == (1, 1)
    assert rs.bootstrap(
        (x + 1, x), "mean_diff", n_resamples=400_000, rng=1
    ).standard_error ** 2 == pytest.approx(35 / 36, rel=0.01)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("n_resamples", [300, 9999])
def test_formulas(method, n_resamples):
    result = rs.bootstrap(
        (A, B),
        "mean_diff",
        method=method.upper(),
        confidence_level=0.9,
        n_resamples=n_resamples,
        rng=1,
    )
    estimate, values, tails = result.estimate, result.bootstrap_distribution, np.array([0.05, 0.95])
    z = np.sqrt(14 / 13) * stats.t.ppf(tails, 13) if "expanded" in method else stats.norm.ppf(tails)
    influence = np.concatenate([(A - A.mean()) / len(A), (B.mean() - B) / len(B)])
    skew = np.sum(influence**3) / 6 / np.sum(influence**2) ** 1.5 * ("bca" in method)
    z0 = stats.norm.ppf(np.mean(values < estimate)) * ("bc" in method)
    expected = np.quantile(values, stats.norm.cdf(z0 + (z0 + z) / (1 - skew * (z0 + z))))
    if method == "basic":
        expected = 2 * estimate - expected[::-1]
    elif method == "normal":
        expected = 2 * estimate - values.mean() + z * values.std(ddof=1)
    elif method == "studentized":
        error = lambda a, b: np.sqrt(a.var(ddof=1) / 14 + b.var(ddof=1) / 23)
        errors = [error(*result.resample(i)) for i in range(n_resamples)]
        expected = estimate - error(A, B) * np.quantile((values - estimate) / errors, tails[::-1])
    assert result.method == method
    assert result.confidence_interval == pytest.approx(expected, rel=1e-8)
    assert result.bias_ratio == pytest.approx((values.mean() - estimate) / values.std(ddof=1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("keep", [True, False])
def test_one_sided_limits_and_other_intervals_reuse_the_resamples(method, keep):
    both = rs.bootstrap(B, method=method, confidence_level=0.9, rng=1).confidence_interval
    assert rs.bootstrap(
        B, method=method, alternative="less", rng=1
    ).confidence_interval == pytest.approx((-np.inf, both.high))
    assert rs.bootstrap(
        B, method=method, alternative="greater", rng=1
    ).confidence_interval == pytest.approx((both.low, np.inf))
    other = rs.bootstrap(B, method="basic", keep_distribution=keep, rng=1)
    assert (other.bootstrap_distribution is None) != keep
    assert other.interval(method, 0.9) == both


def test_studentizing_follows_strata_and_clusters():
    x, per = rng.gamma(2, size=(2, 60))
    clusters = np.sort(np.r_[0:16, rng.integers(0, 16, 44)])
    strata = clusters % 2
    result = rs.bootstrap(
        (x, per),
        "ratio_of_sums",
        strata=strata,
        cluster=clusters,
        method="studentized",
        n_resamples=199,
        rng=1,
    )

    def error(counts):
        ratio = counts[clusters] @ x / (counts[clusters] @ per)
        residuals = np.bincount(clusters, x - ratio * per)
        drawn = [np.repeat(residuals[s::2], counts[s::2]) for s in (0, 1)]
        return np.sqrt(sum(len(part) * part.var(ddof=1) for part in drawn)) / (
            counts[clusters] @ per
        )

    firsts = x[np.searchsorted(clusters, np.arange(16))]
    errors = [error((result.resample(i)[0] == firsts[:, None]).sum(1)) for i in range(199)]
    pivots = (result.bootstrap_distribution - result.estimate) / errors
    expected = result.estimate - error(np.ones(16, int)) * np.quantile(pivots, [0.975, 0.025])
    assert result.confidence_interval == pytest.approx(expected)


def test_a_callable_is_studentized_by_its_variance_or_by_nesting():
    expected = rs.bootstrap(B, method="studentized", n_resamples=99_999, rng=1).confidence_interval
    mean = lambda x, axis: x.mean(axis)
    given = rs.bootstrap(B, mean, variance=lambda x, axis: x.var(axis, ddof=1) / 23, rng=2)
    assert given.method == "studentized"
    assert given.confidence_interval == pytest.approx(expected, abs=0.06)
    for nested in (mean, rs.stats.trimmed_mean(0)):
        assert rs.bootstrap(
            B, nested, method="studentized", rng=3
        ).confidence_interval == pytest.approx(expected, abs=0.1)


def test_counted_outcomes_are_studentized_like_drawn_ones():
    x = np.arange(2000) < 300
    counted, drawn = (
        rs.bootstrap(x * by, method="studentized", n_resamples=99_999, rng=1) for by in (1, 2)
    )
    assert np.multiply(counted.confidence_interval, 2) == pytest.approx(
        drawn.confidence_interval, abs=0.0012
    )


@pytest.mark.parametrize("statistic", ["f", "welch_f"])
@pytest.mark.parametrize("sizes", [(3, 3), (3, 3, 3), (4, 4), (5,) * 8])
def test_the_distance_interval_of_tiny_equal_groups_reaches_zero(statistic, sizes):
    sampler = lambda rng: tuple(rng.normal(size=size) for size in sizes)
    study = rs.coverage(sampler, statistic, 0, methods="auto", n_simulations=500, rng=1)
    assert study.coverage[0] > 0.96


@pytest.mark.parametrize("statistic", ["f", "chi2", "ks"])
def test_a_parametric_bootstrap_of_equal_groups_reaches_zero(statistic):
    rng, x = np.random.default_rng(1), np.arange(60) % 5
    sampler = lambda rng: (
        (x % 2, rng.choice(x, 60)) if statistic == "chi2" else rng.choice(x, (2, 30))
    )
    draw = lambda rng: tuple(sampler(rng))
    result = rs.bootstrap(draw(rng), statistic, scheme=rs.Parametric(draw), n_resamples=499, rng=1)
    assert (result.method, result.confidence_interval.low) == ("distance", 0)
    assert result.confidence_interval.high == result.interval("expanded_percentile").high


def test_the_distance_interval_is_the_expanded_percentile_less_twice_the_bias_below():
    groups = np.split(np.random.default_rng(1).normal(np.arange(18) // 6 * 5), 3)
    result = rs.bootstrap(groups, "f", rng=1)
    low, high = result.interval("expanded_percentile")
    below, median = np.quantile(result.bootstrap_distribution, stats.norm.cdf([-1, 0]))
    bias = median - result.estimate + (median**0.5 - below**0.5) ** 2
    assert result.confidence_interval == pytest.approx((low - 2 * bias, high))
    assert low > 2 * bias > 2
    with pytest.raises(ValueError, match="no direction"):
        rs.bootstrap(B, method="distance")


@pytest.mark.parametrize("scheme", ["iid", "bayesian"])
def test_the_lower_limit_of_ks_is_that_of_a_band(scheme):
    rng = np.random.default_rng(1)
    data = rng.poisson(3, 60), rng.poisson(6, 45)
    result = rs.bootstrap(data, "ks", scheme=scheme, n_resamples=999, rng=1)

    def gap(samples, weights=(None, None)):
        counts = [np.bincount(np.int64(x), w, 30) for x, w in zip(samples, weights, strict=True)]
        return np.cumsum(counts[0] / counts[0].sum() - counts[1] / counts[1].sum())

    drawn = map(result.resample, range(999))
    gaps = [gap(each) if scheme == "iid" else gap(data, each) for each in drawn]
    stray = np.quantile(np.abs(gaps - gap(data)).max(1), 0.975)
    expected = result.estimate - np.sqrt(45 / 44) * stray
    assert result.confidence_interval.low == pytest.approx(expected) and expected > 0
    longer = rs.bootstrap(data, "ks", scheme=scheme, n_resamples=0, bootstrap_result=result)
    assert longer.confidence_interval == result.confidence_interval


@pytest.mark.parametrize(
    ("data", "statistic", "options", "method"),
    [
        (B, "mean", {}, "studentized"),
        ((A, B), "mean_diff", {}, "expanded_percentile"),
        ((A, np.tile(B, 6)), "mean_diff", {}, "studentized"),
        ((A, B[: len(A)]), "mean_diff", {"paired": True}, "studentized"),
        (B > 4, "mean", {}, "mid_p"),
        (np.tile(B > 4, 20), "mean", {}, "expanded_bca"),
        (B, "var", {}, "studentized"),
        (B, "skew", {}, "expanded_bca"),
        ((A, B), "f", {}, "distance"),
        ((A, B), "var_ratio", {}, "expanded_percentile"),
        (B, "median", {}, "order_statistics"),
        (np.tile(B, 9), "median", {}, "expanded_percentile"),
        (B, "mean", {"scheme": rs.Blocks(3)}, "t"),
        (B, "var", {"scheme": rs.Blocks(3)}, "expanded_percentile"),
        ([1.0, 4, 9], "mean", {}, "t"),
        ([0] * 47 + [3, 10, 25], "mean", {}, "studentized"),
        ([10.01, 10.02, 10.03, 10.02, 10.04, 25], "mean", {}, "studentized"),
        ([7], "mean", {"scheme": rs.Parametric(lambda rng: rng.poisson(7, 1))}, "percentile"),
        ([1.0, 4], "var", {}, "expanded_percentile"),
    ],
)
def test_auto_names_its_choice_and_is_finite(data, statistic, options, method):
    result = rs.bootstrap(data, statistic, rng=1, **options)
    assert result.method == method
    assert np.isfinite(result.confidence_interval).all()


def test_a_method_asked_for_by_name_is_never_replaced():
    with pytest.raises(ValueError, match=r"bca interval cannot be computed.*left out"):
        rs.bootstrap([1.0, 4], "var", method="bca")
    with pytest.raises(ValueError, match=r"normal interval cannot be computed.*infinite"):
        rs.bootstrap(([3, 1, 4, 2, 5], [0, 0, 0, 1, 2]), "ratio_of_sums", method="normal")
    assert np.isinf(rs.bootstrap([1.0, 4, 9], method="studentized").confidence_interval).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [2, 0.1, np.pi])
@pytest.mark.parametrize("statistic", ["mean", "median", lambda x, axis: x.mean(axis)])
def test_constant_data(method, value, statistic):
    with pytest.warns(rs.ResamplingWarning, match="degenerate"):
        result = rs.bootstrap([value] * 20, statistic, method=method, n_resamples=99)
    assert (
        result.confidence_interval
        == (result.estimate, result.estimate)
        == pytest.approx((value, value), rel=1e-15)
    )
    assert result.standard_error == 0
    assert any("degenerate" in note for note in result.notes)


def test_infinite_replicates_are_kept():
    result = rs.bootstrap(
        ([3, 1, 4, 2, 5], [0, 0, 0, 1, 2]),
        "ratio_of_sums",
        method="percentile",
        n_resamples=200_000,
        rng=1,
    )
    assert np.isinf(result.bootstrap_distribution).mean() == pytest.approx(0.6**5, abs=0.003)
    assert (result.confidence_interval.high, result.n_failed) == (np.inf, 0)


def test_undefined_replicates_are_counted():
    with pytest.warns(rs.ResamplingWarning, match="undefined on"):
        result = rs.bootstrap(
            rs.table([[4, 16], [1, 19]]),
            "relative_risk",
            method="percentile",
            n_resamples=400_000,
            rng=1,
        )
    assert result.n_failed / 400_000 == pytest.approx(0.8**20 * 0.95**20, rel=0.1)
    assert result.confidence_interval.high == np.inf
    with pytest.raises(ValueError, match="no rows were drawn"):
        result.resample(0)


@pytest.mark.parametrize("statistic", ["median", lambda x: np.median(x)])
def test_bca_counts_ties_as_half(statistic):
    assert rs.bootstrap(
        [1, 2, 2, 3, 3, 3, 3, 3, 4, 4, 5], statistic, method="bca", rng=1
    ).confidence_interval == (2, 4)


@pytest.mark.parametrize("statistic", ["min", np.max, max, rs.stats.quantile(1)])
def test_extremes_warn(statistic):
    with pytest.warns(rs.ResamplingWarning, match="unreliable for extremes"):
        rs.bootstrap(B, statistic, n_resamples=99, method="percentile")


def test_too_few_resamples_warn_with_the_number_needed():
    with pytest.warns(rs.ResamplingWarning, match="at least 1999 are needed"):
        rs.bootstrap(B, n_resamples=20, confidence_level=0.999)


def test_monte_carlo_error_is_that_seen_across_seeds():
    results = [
        rs.bootstrap(B, method="percentile", n_resamples=999, rng=seed) for seed in range(300)
    ]
    seen = np.std([result.confidence_interval for result in results], axis=0)
    assert np.mean([result.mc_error for result in results], axis=0) == pytest.approx(seen, rel=0.2)


def test_the_jackknife_of_a_mean_and_a_variance():
    assert rs.jackknife(B).standard_error == pytest.approx(stats.sem(B))
    result = rs.jackknife(B, np.var)
    assert result.estimate - result.bias == pytest.approx(B.var(ddof=1))


def test_the_block_length_fits_an_autoregression():
    series, noise = np.zeros(100_000), rng.normal(size=100_000)
    for t in range(1, len(series)):
        series[t] = 0.6 * series[t - 1] + noise[t]
    ideal = (2 * 0.6 / (1 - 0.6**2)) ** (2 / 3) * len(series) ** (1 / 3)
    result = rs.bootstrap(series, scheme=rs.Blocks(), rng=1)
    assert result.scheme.length == pytest.approx(ideal, rel=0.15)
    assert result.standard_error == pytest.approx(1 / 0.4 / np.sqrt(len(series)), rel=0.08)


def test_a_parametric_bootstrap_has_the_law_of_its_model():
    scheme = rs.Parametric(lambda rng: rng.exponential(B.mean(), len(B)))
    result = rs.bootstrap(B, scheme=scheme, n_resamples=3000, rng=1)
    assert (
        stats.kstest(result.bootstrap_distribution, stats.gamma(23, scale=B.mean() / 23).cdf).pvalue
        > 1e-3
    )
    assert result.resample(5).mean() == pytest.approx(result.bootstrap_distribution[5])


def test_the_default_keeps_a_spread_positive_and_an_infinite_ratio_in_view():
    assert (
        rs.bootstrap(
            [1.0, 1.1, 1.3, 2, 2.2, 2.3, 3, 3.2, 9], "var", method="studentized", rng=1
        ).confidence_interval.low
        == 0
    )
    assert (
        rs.bootstrap(
            ([3, 1, 4, 2, 5], [0, 0, 0, 1, 2]), "ratio_of_sums", rng=1
        ).confidence_interval.high
        == np.inf
    )
