"""The intervals that come from a formula, against their definitions and their exact coverage."""

import numpy as np
import pytest
from pytest import approx
from scipy import fft, optimize, signal, special, stats

import reshuffle as rs

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(3)


def limits(data, statistic="mean", **options):
    return rs.bootstrap(data, statistic, n_resamples=99, rng=1, **options).confidence_interval


def ones(events, size):
    return 1.0 * (np.arange(size) < events)


@pytest.mark.parametrize(("events", "size"), [(0, 30), (1, 5), (7, 12), (40, 40), (3, 5000)])
def test_mid_p_inverts_its_test(events, size):
    def above(chance):
        return stats.binom.sf(events, size, chance) + stats.binom.pmf(events, size, chance) / 2

    low, high = limits(ones(events, size))
    assert low == 0 if events == 0 else above(low) == approx(0.025)
    assert high == 1 if events == size else above(high) == approx(0.975)
    assert limits(rs.table([[events, size - events]])) == (low, high)


FIRST_RISK = {
    "risk_diff": lambda second, value: second + value,
    "relative_risk": lambda second, value: second * value,
    "odds_ratio": lambda second, value: special.expit(special.logit(second) + np.log(value)),
}


@pytest.mark.parametrize("name", FIRST_RISK)
@pytest.mark.parametrize(
    "counts", [(0, 100, 3, 100), (56, 70, 48, 80), (9, 9, 2, 31), (5, 8, 7, 7)]
)
def test_the_score_interval_ends_where_chi2_is_critical(name, counts):
    events, sizes = np.array(counts[::2]), np.array(counts[1::2])
    result = rs.bootstrap(tuple(map(ones, events, sizes)), name, n_resamples=99, rng=1)
    assert result.method == "score"
    ends = [end for end in result.confidence_interval if 0 < abs(end) < np.inf]
    assert ends
    for value in ends:
        seconds = np.linspace(1e-9, 1 - 1e-9, 400_001)
        risks = np.array([FIRST_RISK[name](seconds, value), seconds]).T
        risks = risks[(risks[:, 0] > 0) & (risks[:, 0] < 1)]
        best = risks[(events * np.log(risks) + (sizes - events) * np.log1p(-risks)).sum(1).argmax()]
        chi2 = ((events - sizes * best) ** 2 / (sizes * best * (1 - best))).sum()
        assert chi2 * (1 - 1 / sizes.sum()) == approx(stats.chi2.ppf(0.95, 1), rel=2e-3)


def test_no_event_in_100_against_three_is_no_finding():
    low, high = limits((ones(0, 100), ones(3, 100)), "risk_diff")
    assert low < -0.03 < 0 < high


@pytest.mark.parametrize(("first", "second"), [(0, 0), (5, 0), (3, 9)])
def test_paired_risks_end_where_the_score_is_critical(first, second):
    pairs = ones(first, 40), ones(second, 40)[::-1]
    assert limits(pairs, paired=True) == limits(pairs, "risk_diff", paired=True)
    for gap in limits(pairs, paired=True):

        def loss(q, gap=gap):
            chances = [q + gap, q, 1 - 2 * q - gap]
            return -special.xlogy([first, second, 40 - first - second], chances).sum()

        bounds = (max(0, -gap), (1 - gap) / 2)
        q = optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-10}).x
        score = (first - second - 40 * gap) / np.sqrt(40 * (2 * q + gap - gap**2))
        assert abs(score) == approx(stats.norm.ppf(0.975), rel=1e-4)


@pytest.mark.parametrize(
    ("level", "size"), [(0.5, 9), (0.5, 30), (0.9, 30), (0.95, 100), (0.02, 400)]
)
def test_order_statistics_cover_a_uniform_law(level, size):
    ranks = limits(np.arange(1.0, size + 1), rs.stats.quantile(level))
    ordered = np.sort(RNG.random((40_000, size)))
    low, high = (
        ordered[:, int(rank) - 1] * (1 - rank % 1)
        + ordered[:, min(int(rank), size - 1)] * (rank % 1)
        for rank in ranks
    )
    assert np.mean((low <= level) & (level <= high)) == approx(0.95, abs=0.007)


def test_a_limit_beyond_the_data_is_infinite():
    x, y = RNG.lognormal(size=(2, 50))
    assert limits(x, "max") == approx((x.max(), np.inf))
    assert limits(x, "min", scheme=rs.Blocks(5)) == approx((-np.inf, x.min()))
    top = rs.stats.quantile(0.99)
    assert limits(x, top).high == np.inf > limits(x, top).low > np.median(x)
    assert limits((x, y), rs.stats.diff(top)) == (-np.inf, np.inf)
    assert limits((x, y), rs.stats.ratio(top)) == (0, np.inf)


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_a_few_values_get_the_classical_interval(alternative):
    x, y = RNG.normal(size=3), RNG.normal(size=11)
    one = stats.ttest_1samp(x, 0, alternative=alternative)
    two = stats.ttest_ind(x, y, equal_var=False, alternative=alternative)
    assert limits(x, alternative=alternative) == approx(tuple(one.confidence_interval()))
    assert limits((x, y), "mean_diff", alternative=alternative) == approx(
        tuple(two.confidence_interval())
    )
    rows = np.repeat(x, 4) + np.tile([-1, 1, 2, -2], 3)
    assert limits(rows, cluster=np.arange(12) // 4) == approx(limits(x))


def test_uneven_clusters_by_the_moments_of_their_quadratic_form():
    labels = np.repeat(np.arange(9), [60, 20, 3, 3, 3, 3, 2, 2, 2])
    x, whole = RNG.normal(size=len(labels)), np.full(len(labels), 1 / len(labels))
    changes = np.array([(labels != at) / np.sum(labels != at) - whole for at in range(9)])
    form = changes.T @ changes
    scale, df = np.trace(form) / (whole @ whole), np.trace(form) ** 2 / np.sum(form**2)
    expected = stats.t.interval(0.95, df, x.mean(), np.sqrt(x @ form @ x / scale))
    assert limits(x, cluster=labels) == approx(expected)


def test_pearson_goes_by_the_jackknife_of_fishers_z():
    x, y = RNG.lognormal(size=(2, 40))
    z = np.arctanh([np.corrcoef(np.delete(x, at), np.delete(y, at))[0, 1] for at in range(40)])
    expected = stats.t.interval(
        0.95, 39, np.arctanh(np.corrcoef(x, y)[0, 1]), np.sqrt(39 * z.var())
    )
    assert limits((x, y), "pearson") == approx(np.tanh(expected))


def test_each_of_many_outcomes_gets_its_own_formula():
    columns = np.c_[ones(2, 60), RNG.gamma(2, size=60), ones(30, 60)]
    result = rs.bootstrap(columns, n_resamples=99, rng=1)
    assert result.method == ("mid_p", "studentized", "expanded_bca")
    assert np.transpose(result.confidence_interval)[0] == approx(limits(columns[:, 0]))


@pytest.mark.parametrize("method", ["mid_p", "score", "order_statistics", "t"])
def test_a_formula_that_does_not_apply_is_refused(method):
    with pytest.raises(ValueError, match=f"method='{method}' applies"):
        limits(RNG.normal(size=30), "mean", method=method, scheme="bayesian")
    if method != "t":
        with pytest.raises(ValueError, match=f"method='{method}' applies"):
            limits(RNG.normal(size=30), lambda x: x.mean(), method=method)


@pytest.mark.filterwarnings("ignore")
def test_mostly_zero_revenue_is_covered_by_finite_limits():
    def revenue(rng):
        return rng.lognormal(size=100) * (rng.random(100) < 0.05)

    study = rs.coverage(revenue, "mean", 0.05 * np.exp(0.5), methods="auto", n_resamples=499, rng=1)
    assert study.coverage[0] > 0.93
    assert np.isfinite(study.intervals).all()


def test_a_callable_of_few_units_or_uneven_clusters_gets_students_interval():
    x = np.random.default_rng(5).normal(size=295)
    assert limits(x[:4], lambda x: x.mean()) == approx(
        stats.ttest_1samp(x[:4], 0).confidence_interval()
    )
    clusters = np.repeat(np.arange(20), [200] + [5] * 19)
    assert limits(x, lambda x: x.mean(), cluster=clusters) == approx(limits(x, cluster=clusters))
    assert limits(x, lambda x: x.mean(), method="t") == approx(limits(x, method="t"))
    # The jackknife of this median sees only the three values in the middle.
    result = rs.bootstrap([0, 4.9, 5, 5.1, 10], lambda x: np.median(x), rng=1)
    assert result.method != "t" and np.ptp(result.confidence_interval) >= 10


def test_copies_of_each_row_as_its_cluster_leave_a_far_quantile_as_uncertain():
    x, statistic = np.random.default_rng(6).lognormal(size=100), rs.stats.quantile(0.95)
    copied = limits(np.repeat(x, 4), statistic, cluster=np.repeat(np.arange(100), 4))
    assert copied == approx(limits(x, statistic), rel=0.1)
    assert np.ptp(limits(np.repeat(x, 4), statistic)) < 0.8 * np.ptp(copied)


def autoregression(rng, n, correlation):
    return signal.lfilter([1], [1, -correlation], rng.normal(size=n + 200))[200:]


@pytest.mark.parametrize(("n", "length", "df"), [(100, 4, 8), (100, 25, 4), (20_000, 10, 256)])
def test_the_mean_of_a_series_is_prewhitened_and_projected_on_cosines(n, length, df):
    x = autoregression(np.random.default_rng(7), n, 0.6)
    centred = x - x.mean()
    seen = centred[1:] @ centred[:-1] / (centred @ centred)
    correlation = seen + (1 + 3 * seen) / n
    cosines = fft.dct(centred[1:] - correlation * centred[:-1], norm="ortho")[1 : df + 1]
    error = np.sqrt(np.mean(cosines**2) / n) / (1 - correlation)
    reach = limits(x, scheme=rs.Blocks(length)).high - x.mean()
    assert reach == approx(stats.t.ppf(0.975, df) * error, rel=1e-6 if n < 4096 else 0.01)


@pytest.mark.parametrize("statistic", ["mean", "median", lambda x, axis: x.mean(axis)])
def test_a_persistent_series_is_covered(statistic):
    options = {"methods": ["auto", "expanded_percentile"], "scheme": rs.Blocks(), "rng": 1}
    sampler = lambda rng: autoregression(rng, 100, 0.9)
    study = rs.coverage(sampler, statistic, 0, n_simulations=300, n_resamples=499, **options)
    assert study.coverage[0] > 0.8 > study.coverage[1]


def test_the_block_length_follows_the_influence_of_each_row():
    rng = np.random.default_rng(8)
    returns = np.exp(0.15 * autoregression(rng, 2000, 0.95)) * rng.normal(size=2000)
    length = lambda *call: rs.bootstrap(*call, scheme=rs.Blocks(), n_resamples=99).scheme.length
    assert length(returns, "var") == approx(length((returns - returns.mean()) ** 2, "mean"))
    assert length(returns, "var") > 5 * length(returns, "mean")


def test_a_group_of_zeros_puts_no_limit_on_a_ratio():
    spent, nothing = [12.5, 3, 40, 7, 9], [0] * 4
    for groups in ((spent, nothing), (nothing, spent)):
        result = rs.bootstrap(groups, "mean_ratio", rng=1)
        assert result.confidence_interval == (0, np.inf) and result.pvalue == 1
