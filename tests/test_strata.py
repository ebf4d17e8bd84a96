"""The bootstrap with strata: effects within them, and strata of one or two units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs

pytestmark = pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")

QUICK = {"n_resamples": 199, "rng": 1, "workers": 1}
# The rows of each group in each stratum. One stratum holds a single group.
CELLS = {
    "ordinary": [(12, 4), (5, 14), (6, 6), (3, 0)],
    "matched": [(1, 3), (1, 1), (2, 1), (7, 8)],
}


def layered(cells, binary=False, seed=1):
    """Two samples and their strata, which lie far apart. The rows come in no order."""
    rng = np.random.default_rng(seed)
    sites = [rng.permutation(np.repeat(np.arange(len(cells)), n)) for n in np.transpose(cells)]
    draw = lambda site: 1.0 * (rng.random(len(site)) < 0.4 + 0.1 * site)
    if not binary:
        draw = lambda site: rng.gamma(3, size=len(site)) + 5 * site
    return tuple(map(draw, sites)), sites


def pooled_sd(a, b):
    return np.sqrt((len(a) * a.var() + len(b) * b.var()) / np.float64(len(a) + len(b) - 2))


variance = lambda x: np.sum((x - x.mean()) ** 2) / np.float64(len(x) - 1)
PARTS = {
    "mean_diff": lambda a, b: (a.mean() - b.mean(), 1),
    "mean_ratio": lambda a, b: (a.mean(), b.mean()),
    "median_diff": lambda a, b: (np.median(a) - np.median(b), 1),
    "median_ratio": lambda a, b: (np.median(a), np.median(b)),
    "var_ratio": lambda a, b: (variance(a), variance(b)),
    "std_diff": lambda a, b: (variance(a) ** 0.5 - variance(b) ** 0.5, 1),
    "cohen_d": lambda a, b: (a.mean() - b.mean(), pooled_sd(a, b)),
    "risk_diff": lambda a, b: (a.mean() - b.mean(), 1),
    "relative_risk": lambda a, b: (a.mean(), b.mean()),
    "odds_ratio": lambda a, b: (a.mean() * (1 - b.mean()), b.mean() * (1 - a.mean())),
}
BINARY = ("risk_diff", "relative_risk", "odds_ratio")


def by_hand(name, samples, sites):
    totals = np.zeros(2)
    for site in np.intersect1d(*sites):
        a, b = (x[labels == site] for x, labels in zip(samples, sites, strict=True))
        with np.errstate(all="ignore"):
            terms = len(a) * len(b) / (len(a) + len(b)) * np.array(PARTS[name](a, b))
        totals += 0 if np.isnan(terms).any() else terms
    with np.errstate(all="ignore"):
        return totals[0] / totals[1]


def designs(sites):
    strata = np.concatenate(sites)
    rows, groups = np.arange(len(strata)), np.repeat([0, 1], list(map(len, sites)))
    return {
        "rows": {"strata": strata},
        "clusters": {"strata": strata, "cluster": 100 * strata + 10 * groups + rows % 3},
        "shared clusters": {"strata": strata, "cluster": 100 * strata + rows % 3},
        "blocks": {"strata": strata, "scheme": rs.Blocks(1)},
    }


@pytest.mark.parametrize("design", ["rows", "clusters", "shared clusters", "blocks"])
@pytest.mark.parametrize("cells", CELLS)
@pytest.mark.parametrize("name", PARTS)
def test_each_replicate_is_the_effect_within_the_strata_of_its_resample(name, cells, design):
    samples, sites = layered(CELLS[cells], name in BINARY)
    options = designs(sites)[design] | QUICK | {"method": "percentile"}
    result = rs.bootstrap(samples, name, **options)
    assert result.estimate == pytest.approx(by_hand(name, samples, sites), 1e-12)
    # The draws depend on the design alone, so row numbers as data show them.
    numbered = rs.bootstrap(tuple(np.arange(len(x)) + 1.0 for x in samples), "mean_diff", **options)
    for i in (0, 7, 198):
        rows = [each.astype(int) - 1 for each in numbered.resample(i)]
        drawn, labels = (
            [x[at] for x, at in zip(both, rows, strict=True)] for both in (samples, sites)
        )
        assert_array_equal(np.hstack(result.resample(i)), np.hstack(drawn))
        assert_allclose(result.bootstrap_distribution[i], by_hand(name, drawn, labels), 1e-7, 1e-7)


@pytest.mark.parametrize("name", [name for name in PARTS if name != "cohen_d"])
def test_the_estimate_is_that_of_the_test(name):
    samples, sites = layered(CELLS["ordinary"], name in BINARY)
    options = QUICK | {"strata": np.concatenate(sites)}
    expected = rs.permutation_test(samples, name, **options).estimate
    assert rs.bootstrap(samples, name, **options).estimate == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("name", ["mean_diff", "mean_ratio", "odds_ratio"])
def test_bayesian_replicates_follow_from_their_weights(name):
    samples, sites = layered(CELLS["ordinary"], name in BINARY)
    result = rs.bootstrap(samples, name, strata=np.concatenate(sites), scheme="bayesian", **QUICK)
    means = [
        np.bincount(site, x * weights)[site] / np.bincount(site, weights)[site]
        for x, site, weights in zip(samples, sites, result.resample(9), strict=True)
    ]
    assert result.bootstrap_distribution[9] == pytest.approx(by_hand(name, means, sites))


@pytest.mark.parametrize("design", ["rows", "clusters"])
@pytest.mark.parametrize("name", ["mean_diff", "var_ratio", "median_diff"])
def test_each_of_many_outcomes_gets_what_it_would_alone(name, design):
    _, sites = layered([(30, 12), (14, 25)])
    rng, options = np.random.default_rng(2), designs(sites)[design] | QUICK
    samples = tuple(rng.normal(site[:, None], size=(len(site), 70)) for site in sites)
    samples[0][:3, 5] = np.nan
    many = rs.bootstrap(samples, name, nan_policy="omit", **options)
    for column in (0, 5, 69):
        one = rs.bootstrap(tuple(x[:, column] for x in samples), name, nan_policy="omit", **options)
        assert_allclose(many.estimate[column], one.estimate, 1e-9)
        if column != 5 or design == "rows":
            assert_allclose(
                np.array(many.confidence_interval)[:, column], one.confidence_interval, 1e-7
            )


@pytest.mark.parametrize("method", ["basic", "normal", "bca", "studentized", "expanded_bca", "t"])
@pytest.mark.parametrize("name", ["mean_diff", "std_diff", "trimmed"])
def test_every_method_gives_about_the_same_interval_in_large_strata(name, method):
    samples, sites = layered([(150, 50), (40, 130)])
    statistic = rs.stats.diff(rs.stats.trimmed_mean(0.1)) if name == "trimmed" else name
    options = QUICK | {"strata": np.concatenate(sites), "n_resamples": 999}
    plain, other = (
        rs.bootstrap(samples, statistic, method=each, **options) for each in ("percentile", method)
    )
    assert other.method == method
    assert_allclose(other.confidence_interval, plain.confidence_interval, 0, plain.standard_error)


@pytest.mark.parametrize("clustered", [False, True])
def test_students_interval_is_welchs_over_the_cells(clustered):
    samples, sites = layered([(6, 3), (2, 7), (4, 4)])
    strata = np.concatenate(sites)
    # Clusters of one row take the general path to the same answer.
    more = {"cluster": np.arange(len(strata))} if clustered else {}
    result = rs.bootstrap(samples, "mean_diff", strata=strata, method="t", **more, **QUICK)
    cells = [[x[site == each] for each in range(3)] for x, site in zip(samples, sites, strict=True)]
    n = np.array([list(map(len, group)) for group in cells])
    weights = n.prod(0) / n.sum(0)
    parts = (weights / weights.sum()) ** 2 * [list(map(variance, group)) for group in cells] / n
    df = parts.sum() ** 2 / (parts**2 / (n - 1)).sum()
    expected = stats.t.interval(0.95, df, result.estimate, parts.sum() ** 0.5)
    assert_allclose(result.confidence_interval, expected, 1e-7)


def test_matched_pairs_get_the_paired_t_interval():
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(2, 4)) + 100 * np.arange(4)
    result = rs.bootstrap((a, b), "mean_diff", strata=np.tile(np.arange(4), 2), **QUICK)
    assert_allclose(result.confidence_interval, stats.ttest_rel(a, b).confidence_interval())


def test_matched_pairs_get_wilsons_interval_for_their_odds_ratio():
    first, second = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [9, 3, 5, 20], axis=1)
    result = rs.bootstrap((first, second), "odds_ratio", strata=np.tile(np.arange(37), 2), **QUICK)
    chance = np.array(stats.binomtest(9, 12).proportion_ci(method="wilson"))
    assert result.method == "score" and result.estimate == pytest.approx(3)
    assert_allclose(result.confidence_interval, chance / (1 - chance))


def test_berkeley_admissions():
    admitted = [[89, 17, 202, 131, 94, 24], [512, 353, 120, 138, 53, 22]]
    rejected = [[19, 8, 391, 244, 299, 317], [313, 207, 205, 279, 138, 351]]
    counts = np.hstack([admitted, rejected])
    samples = tuple(np.repeat([1] * 6 + [0] * 6, each) for each in counts)
    strata = np.concatenate([np.repeat(np.arange(12) % 6, each) for each in counts])
    within = rs.bootstrap(samples, "odds_ratio", strata=strata, rng=1)
    assert within.estimate == pytest.approx(1.105, abs=0.001)
    assert_allclose(within.confidence_interval, [0.94, 1.30], atol=0.015)
    assert "within strata" in within.summary()
    pooled = rs.bootstrap(samples, "odds_ratio", strata=strata, pooled=True, rng=1)
    assert_allclose([pooled.estimate, *pooled.confidence_interval], [0.54, 0.48, 0.61], atol=0.01)


def test_what_stays_pooled():
    (a, b), sites = layered(CELLS["ordinary"])
    options, gap = QUICK | {"strata": np.concatenate(sites)}, a.mean() - b.mean()
    for statistic, more in (
        ("mean_diff", {"pooled": True}),
        (lambda a, b: a.mean() - b.mean(), {}),
        ("mean_diff", {"strata": np.concatenate([sites[0], sites[1] + 10])}),
    ):
        assert rs.bootstrap((a, b), statistic, **options | more).estimate == pytest.approx(gap)
    assert "pools the strata" in rs.bootstrap((a, b), "ks", **options).summary()
    with pytest.raises(ValueError, match="other data, or another statistic"):
        earlier = rs.bootstrap((a, b), "mean_diff", **options)
        rs.bootstrap((a, b), "mean_diff", pooled=True, bootstrap_result=earlier, **options)


def test_a_far_quantile_within_strata_has_an_open_limit():
    samples, sites = layered([(40, 10), (10, 40)])
    statistic = rs.stats.diff(rs.stats.quantile(0.99))
    result = rs.bootstrap(samples, statistic, strata=np.concatenate(sites), **QUICK)
    assert result.confidence_interval == (-np.inf, np.inf)
    statistic = rs.stats.ratio(rs.stats.quantile(0.99))
    result = rs.bootstrap(samples, statistic, strata=np.concatenate(sites), **QUICK)
    assert result.confidence_interval == (0, np.inf)


@pytest.mark.parametrize("scheme", ["iid", "bayesian"])
@pytest.mark.parametrize("sizes", [[2] * 20, [2] * 10 + [40], [3, 2, 150, 4]])
def test_the_standard_error_is_that_of_the_design(sizes, scheme):
    strata, sizes = np.repeat(np.arange(len(sizes)), sizes), np.array(sizes)
    # The small strata carry most of the variance.
    x = np.random.default_rng(4).normal(3 * strata, 20 / sizes[strata])
    parts = [size * variance(x[strata == each]) for each, size in enumerate(sizes)]
    expected = np.sqrt(sum(parts)) / len(x)
    assert rs.jackknife(x, strata=strata).standard_error == pytest.approx(expected)
    for statistic in ("mean", lambda x: x.mean())[: 1 + (scheme == "iid")]:
        result = rs.bootstrap(x, statistic, strata=strata, scheme=scheme, rng=1)
        assert result.standard_error == pytest.approx(expected, 0.03)


@pytest.mark.parametrize(
    ("given", "joined"),
    [
        ([0, 1, 1, 2, 3, 4], [0, 1, 1, 0, 3, 3]),
        ([0, 1, 1, 2, 3], [0, 1, 1, 0, 0]),
        ([0, 0, 1, 2, 2], [0, 0, 2, 2, 2]),
        ([0, 0, 1, 1, 2], [0, 0, 1, 1, 1]),
    ],
)
def test_lone_units_are_drawn_with_others(given, joined):
    rows = rs.indices.bootstrap(len(given), 300, strata=given, rng=1)
    for place, label in enumerate(joined):
        assert set(rows[:, place]) == set(np.flatnonzero(np.equal(joined, label)))
    x, clusters = np.sqrt(np.arange(2 * len(given))), np.arange(2 * len(given)) // 2
    first, second = (
        rs.jackknife(x, strata=np.repeat(each, 2), cluster=clusters) for each in (given, joined)
    )
    assert first.standard_error == pytest.approx(second.standard_error)


@pytest.mark.parametrize("name", ["mean_diff", *BINARY])
def test_unbalanced_strata_and_few_events_cover(name):
    sites = [np.repeat([0, 1], [40, 10]), np.repeat([0, 1], [10, 40])]
    draw = lambda rng, site: 1.0 * (rng.random(50) < 0.04 + 0.2 * site)
    if name == "mean_diff":
        draw = lambda rng, site: rng.normal(5 * site)
    sampler = lambda rng: tuple(draw(rng, site) for site in sites)
    truth, options = float("diff" not in name), QUICK | {"strata": np.concatenate(sites)}
    study = rs.coverage(sampler, name, truth, methods="auto", n_simulations=1500, **options)
    assert 0.93 < study.coverage[0] < 0.985


@pytest.mark.parametrize("design", ["rows", "clusters"])
@pytest.mark.parametrize("name", ["mean_diff", "var_ratio", "cohen_d", "median_diff"])
def test_strata_far_apart_cost_no_digits(name, design):
    samples, sites = layered([(40, 3), (30, 4)])
    samples, options = tuple(np.round(8 * x) for x in samples), designs(sites)[design] | QUICK
    apart = tuple(x + 1e12 * site for x, site in zip(samples, sites, strict=True))
    near, far = (rs.bootstrap(each, name, **options) for each in (samples, apart))
    assert_allclose(far.bootstrap_distribution, near.bootstrap_distribution, 1e-9, 1e-9)
    assert_allclose(far.confidence_interval, near.confidence_interval, 0.02)
