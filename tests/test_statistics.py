"""Each built-in statistic agrees with its plain twin, in each design."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs
from twins import ALL

pytestmark = pytest.mark.filterwarnings(
    "ignore::reshuffle.ResamplingWarning", "ignore::RuntimeWarning"
)
each_statistic = pytest.mark.parametrize(
    ("statistic", "twin", "kind"), ALL, ids=[repr(entry[0]) for entry in ALL]
)
DESIGNS = ["plain", "paired", "strata", "cluster", "strata and cluster", "paired and cluster"]


def study(kind, design, size, decimals=1):
    """Data with ties, and the options of the design."""
    rng = np.random.default_rng(size)
    paired = "paired" in design or kind == "rows"
    count = {"one": 1 + ("paired" in design), "many": 3}.get(kind, 2)
    sizes = [size + at * (not paired) for at in range(count)]
    data = tuple(
        (rng.gamma(3, 2, (n, 2) if kind == "ratios" else n) + 0.5).round(decimals) for n in sizes
    )
    if kind == "binary":
        data = tuple(1.0 * rng.permutation(np.arange(n) % 2) for n in sizes)
    places = [np.arange(n) for n in sizes[: 1 if paired else None]]
    # Clusters of uneven size, nested in strata and in samples.
    clusters = np.concatenate(
        [100 * at + (place * 0.6).astype(int) for at, place in enumerate(places)]
    )
    options = {"paired": paired}
    if "strata" in design:
        options["strata"] = clusters % 2
    if "cluster" in design:
        options["cluster"] = clusters
    return data, options


def on_differences(twin, kind, data):
    return (lambda a, b: twin(a - b)) if kind == "one" and len(data) == 2 else twin


def same_law(first, second):
    """Whether two samples of replicates could come from one distribution."""
    first, second = (np.nan_to_num(values, nan=1e300).round(8) for values in (first, second))
    return stats.ks_2samp(first, second, method="asymp").pvalue > 1e-4


@each_statistic
@pytest.mark.parametrize("design", [*DESIGNS, "stationary", "moving", "circular"])
def test_bootstrap_replicates(statistic, twin, kind, design):
    data, options = study(kind, design, 19)
    twin = on_differences(twin, kind, data)
    if design not in DESIGNS:
        options["scheme"] = rs.Blocks(3, design)
    options |= {"method": "percentile", "axis": None if kind == "ratios" else 0}
    options["pooled"] = "strata" in options
    result = rs.bootstrap(data, statistic, n_resamples=40, rng=1, **options)
    assert result.estimate == pytest.approx(twin(*data), rel=1e-9)
    if not result._output["drew_rows"]:
        quick = rs.bootstrap(data, statistic, n_resamples=50_000, rng=1, **options)
        slow = rs.bootstrap(data, twin, n_resamples=3000, rng=2, **options)
        assert same_law(quick.bootstrap_distribution, slow.bootstrap_distribution)
        return
    if kind == "one" and len(data) == 2:
        # The built-in subtracts the decimals that were meant.
        twin = (lambda inner: lambda a, b: inner((a - b).round(9), 0))(twin)
    expected = [twin(*result.resample(i)) for i in range(40)]
    np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("kind", ["stationary", "moving", "circular"])
def test_short_blocks_of_long_series(kind):
    data = np.split(np.random.default_rng(1).gamma(2, size=300_001), [100_003])
    options = {"scheme": rs.Blocks(7, kind), "strata": np.arange(300_001) % 3, "rng": 1}
    result = rs.bootstrap(
        data, "var_ratio", n_resamples=3, method="percentile", pooled=True, **options
    )
    expected = [a.var(ddof=1) / b.var(ddof=1) for a, b in map(result.resample, range(3))]
    assert result.bootstrap_distribution == pytest.approx(expected, rel=1e-11)


@each_statistic
@pytest.mark.parametrize("design", DESIGNS)
def test_jackknife(statistic, twin, kind, design):
    data, options = study(kind, design, 11, decimals=6)
    options["axis"] = None if kind == "ratios" else 0
    ours, theirs = (
        rs.jackknife(data, each, **options)
        for each in (statistic, on_differences(twin, kind, data))
    )
    np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-8, atol=1e-10)
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=1e-7, abs=1e-9)


def is_testable(statistic, kind, design):
    flips = kind == "one" or ("paired" in design and kind != "rows")
    return statistic.name != "ratio_of_sums" and not (flips and "strata" in design)


TESTS = [
    pytest.param(*entry, design, id=f"{entry[0]!r}-{design}")
    for entry in ALL
    for design in DESIGNS
    if is_testable(entry[0], entry[2], design)
]


def permutable(kind, design, size, decimals):
    data, options = study(kind, design, size, decimals)
    if kind == "rows":
        options |= {"permutation_type": "pairings"}
        if "cluster" in design:
            data = (data[0][np.searchsorted(options["cluster"], options["cluster"])], data[1])
    options |= {"studentize": False, "pooled": True}
    return data, options | {"center": None, "axis": None if kind == "ratios" else 0}


@pytest.mark.parametrize(("statistic", "twin", "kind", "design"), TESTS)
def test_sampled_null_values(statistic, twin, kind, design):
    data, options = permutable(kind, design, 70, 6 if kind == "one" and "paired" in design else 1)
    twin = on_differences(twin, kind, data)
    result = rs.permutation_test(data, statistic, n_resamples=20, exact=False, rng=1, **options)
    assert result.statistic == pytest.approx(twin(*data), rel=1e-9)
    if result._output["drew_rows"]:
        expected = [twin(*result.resample(i)) for i in range(20)]
        np.testing.assert_allclose(result.null_distribution, expected, rtol=1e-7, atol=1e-10)
    else:
        quick, slow = (
            rs.permutation_test(data, each, exact=False, rng=1, **options)
            for each in (statistic, twin)
        )
        assert same_law(quick.null_distribution, slow.null_distribution)


@pytest.mark.parametrize(("statistic", "twin", "kind", "design"), TESTS)
def test_exact_pvalues(statistic, twin, kind, design):
    size = {"many": 3 if "paired" in design else 2, "rows": 5}.get(
        kind, 7 if kind == "one" or "paired" in design else 5
    )
    data, options = permutable(kind, design, size + (kind == "many" and "cluster" in design), 6)
    ours, theirs = (
        rs.permutation_test(data, each, exact=True, **options)
        for each in (statistic, on_differences(twin, kind, data))
    )
    assert ours.n_resamples == theirs.n_resamples
    assert (ours.pvalue_greater, ours.pvalue_less) == pytest.approx(
        (theirs.pvalue_greater, theirs.pvalue_less)
    )


WEIGHTED = {
    "mean": lambda x, weights: weights @ x,
    np.var: lambda x, weights: weights @ (x - weights @ x) ** 2,
    "pearson": lambda x, y, weights: (
        (c := np.cov(x, y, aweights=weights))[0, 1] / np.sqrt(c[0, 0] * c[1, 1])
    ),
    "mean_diff": lambda a, b, weights: weights[0] @ a - weights[1] @ b,
}


@pytest.mark.parametrize("statistic", WEIGHTED)
@pytest.mark.parametrize("design", ["plain", "strata", "cluster"])
def test_bayesian_replicates(statistic, design):
    data, options = study({"pearson": "rows", "mean_diff": "two"}.get(statistic, "one"), design, 19)
    options["pooled"] = "strata" in options
    ours, theirs = (
        rs.bootstrap(data, each, scheme="bayesian", method="bca", n_resamples=200, rng=1, **options)
        for each in (statistic, WEIGHTED[statistic])
    )
    np.testing.assert_allclose(
        ours.bootstrap_distribution, theirs.bootstrap_distribution, rtol=1e-9
    )
    assert ours.confidence_interval == pytest.approx(theirs.confidence_interval)


@pytest.mark.parametrize(
    ("statistic", "sizes"),
    [
        *((name, [1000]) for name in ("median", "iqr", "min", "max", rs.stats.quantile(0.999))),
        ("iqr_diff", [3, 1000]),
        ("median_ratio", [4, 1000]),
    ],
)
@pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
def test_bayesian_quantiles_of_long_samples_keep_their_law(statistic, sizes):
    data = [np.random.default_rng(size).gamma(2, size=size) for size in sizes]
    options = {"scheme": "bayesian", "n_resamples": 50_000}
    quick = rs.bootstrap(data, statistic, **options, rng=1)
    # Clusters of one row take the road that draws every weight.
    plain = rs.bootstrap(data, statistic, cluster=np.arange(sum(sizes)), **options, rng=2)
    both = (result.bootstrap_distribution.round(12) for result in (quick, plain))
    assert stats.ks_2samp(*both).pvalue > 1e-3
    assert quick.standard_error == pytest.approx(plain.standard_error, rel=0.03)


def test_bayesian_weights_are_flat_dirichlet():
    x = np.array([1.0, 2, 2, 3, 7])
    result = rs.bootstrap(x, scheme="bayesian", n_resamples=200_000, rng=1)
    assert result.standard_error**2 == pytest.approx(x.var() / 6, rel=0.02)
    assert result.resample(3) @ x == pytest.approx(result.bootstrap_distribution[3])
    assert (
        stats.kstest([result.resample(i)[4] for i in range(5000)], stats.beta(1, 4).cdf)[1] > 1e-3
    )
    median = rs.bootstrap(np.arange(101), "median", scheme="bayesian", rng=1)
    assert (median.bias, median.standard_error) == pytest.approx((0, 5), abs=0.2)


@pytest.mark.parametrize("function", [np.mean, np.median, np.var, np.std, np.min, np.max])
def test_numpy_functions_run_in_rust_with_their_own_meaning(function):
    x = np.array([2.0, 4, 3, 9, 5, 7, 1, 12])
    result = rs.bootstrap(x, function, rng=1)
    assert result._built_in is not None
    assert result.estimate == pytest.approx(function(x))


@pytest.mark.parametrize(
    "counts",
    [
        [[130, 0, 60, 62, 9], [380, 0, 190, 186, 4]],
        [[30, 70], [9, 12], [150, 260], [44, 90]],
        [[25, 9, 14], [0, 30, 22], [41, 8, 35]],
        [[9000, 30, 7000], [8000, 20, 6500]],
    ],
)
def test_random_tables_follow_their_laws(counts):
    counts, rng, size = np.array(counts), np.random.default_rng(1), 100_000
    rows, columns = counts.sum(1), counts.sum(0)
    fixed = stats.random_table(rows, columns).rvs(size, random_state=rng)
    drawn = np.stack([rng.multinomial(row.sum(), row / row.sum(), size) for row in counts], 1)
    options = {"n_resamples": size, "rng": 1}
    test = rs.permutation_test(rs.table(counts), "chi2", exact=False, **options)
    boot = rs.bootstrap(rs.table(counts), "chi2", **options)
    for ours, tables in ((test.null_distribution, fixed), (boot.bootstrap_distribution, drawn)):
        expected = rows[:, None] * tables.sum(1, keepdims=True) / counts.sum()
        theirs = ((tables - expected) ** 2 / np.maximum(expected, 1e-9)).sum((1, 2))
        assert stats.ks_2samp(ours.round(6), theirs.round(6)).pvalue > 1e-3


def test_chi2_of_a_table_and_of_columns():
    counts = np.array([[8, 3, 4], [2, 6, 7], [5, 5, 1]])
    rows, columns = (np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape))
    table = rs.permutation_test(rs.table(counts), exact=True)
    assert table.statistic == pytest.approx(stats.chi2_contingency(counts).statistic)
    assert rs.permutation_test(
        (rows, np.array(list("abc"))[columns]), "chi2", exact=True
    ).pvalue == pytest.approx(table.pvalue)
    for options in ({}, {"strata": np.zeros(len(rows))}):
        sampled = rs.permutation_test(
            (rows, columns), "chi2", exact=False, n_resamples=100_000, rng=1, **options
        )
        assert sampled.pvalue == pytest.approx(table.pvalue, abs=4.5 * sampled.mc_error)
    quick = rs.bootstrap(rs.table(counts), "chi2", rng=1)
    slow = rs.bootstrap((rows, columns), "chi2", strata=np.zeros(len(rows)), rng=2)
    assert same_law(quick.bootstrap_distribution, slow.bootstrap_distribution)
    assert quick.confidence_interval == pytest.approx(slow.confidence_interval, abs=1.5)


@pytest.mark.parametrize("run", [rs.bootstrap, rs.permutation_test])
def test_chi2_of_clustered_rows(run):
    cluster = (np.arange(120) * 0.6).astype(int)
    data = cluster * 3 // 72, np.random.default_rng(1).integers(0, 4, 120)
    result = run(data, "chi2", cluster=cluster, n_resamples=99, rng=1)
    values = result.bootstrap_distribution if run is rs.bootstrap else result.null_distribution
    tables = (
        [np.bincount(np.int64(own), minlength=4) for own in result.resample(i)] for i in range(99)
    )
    assert values == pytest.approx([stats.chi2_contingency(table)[0] for table in tables])


@pytest.mark.parametrize("statistic", ["mean", "var", "median", "kurtosis"])
def test_data_longer_than_a_tile(statistic):
    x = np.random.default_rng(1).gamma(2, size=40_001)
    twin = next(twin for key, twin, _ in ALL if key.name == statistic)
    strata = np.arange(len(x)) % 7 == 0
    result = rs.bootstrap(x, statistic, strata=strata, n_resamples=3, method="percentile", rng=1)
    assert result.bootstrap_distribution == pytest.approx(
        [twin(result.resample(i)) for i in range(3)]
    )
    result = rs.permutation_test(
        (x[:9000], x[9000:]), f"{statistic}_diff", strata=strata, pooled=True, n_resamples=3, rng=1
    )
    assert result.null_distribution == pytest.approx(
        [np.subtract(*map(twin, result.resample(i))) for i in range(3)]
    )


@pytest.mark.parametrize("statistic", ["pearson", "spearman", "slope", "kendall"])
@pytest.mark.parametrize("size", [3, 11])
def test_clusters_of_one_size_are_re_paired_row_by_row(statistic, size):
    x, y = np.random.default_rng(size).gamma(2, size=(2, 40 * size)).round(1)
    twin, cluster = (
        next(twin for key, twin, _ in ALL if key.name == statistic),
        np.arange(len(x)) % 40,
    )
    result = rs.permutation_test(
        (x, y),
        statistic,
        cluster=cluster,
        strata=cluster % 3,
        studentize=False,
        n_resamples=20,
        rng=1,
    )
    assert result.null_distribution == pytest.approx([twin(*result.resample(i)) for i in range(20)])


def test_kendall_on_many_levels_and_long_ties():
    x, y = np.random.default_rng(1).normal(size=(2, 5000))
    result = rs.bootstrap((x, (x + y).round()), "kendall", method="basic", n_resamples=3, rng=1)
    expected = [stats.kendalltau(*result.resample(i)).statistic for i in range(3)]
    assert result.bootstrap_distribution == pytest.approx(expected)


@pytest.mark.parametrize("statistic", ["median", "iqr", rs.stats.trimmed_mean(0.2)])
def test_bayesian_summaries_of_sorted_values(statistic):
    x = np.sort(np.random.default_rng(1).gamma(2, size=50))
    result = rs.bootstrap(x, statistic, scheme="bayesian", n_resamples=11, rng=1)
    for i, replicate in enumerate(result.bootstrap_distribution):
        below, weights = np.r_[0, np.cumsum(50 * result.resample(i))], 50 * result.resample(i)
        area = partial(np.interp, xp=below, fp=np.r_[0, np.cumsum(weights * x)])
        expected = {
            "median": area(25.5) - area(24.5),
            "iqr": area(37.75) - area(36.75) - area(13.25) + area(12.25),
        }.get(statistic, (area(40) - area(10)) / 30)
        assert replicate == pytest.approx(expected)


@pytest.mark.parametrize("rows", [600, 140_000])
def test_bayesian_weights_are_the_same_whether_stored_or_worked_out_again(rows):
    rng = np.random.default_rng(1)
    x, strata = rng.gamma(2, size=rows), rng.integers(5, size=rows)
    result = rs.bootstrap(
        x, rs.stats.trimmed_mean(0.2), scheme="bayesian", strata=strata, n_resamples=11, rng=1
    )
    order = np.argsort(x)
    for i, replicate in enumerate(result.bootstrap_distribution):
        weights = result.resample(i)[order]
        below, areas = np.r_[0, np.cumsum(weights)], np.r_[0, np.cumsum(weights * x[order])]
        assert replicate == pytest.approx(np.diff(np.interp([0.2, 0.8], below, areas))[0] / 0.6)


def test_estimates_of_tests():
    rng = np.random.default_rng(1)
    a, b = rng.normal(1, size=12), rng.normal(size=9)
    walsh = np.add.outer(a, a)[np.triu_indices(12)] / 2
    assert rs.permutation_test((a, b)).estimate == pytest.approx(a.mean() - b.mean())
    assert rs.permutation_test(a, null_value=1).estimate == pytest.approx(a.mean())
    assert rs.permutation_test((a, b), "rank_sum").estimate == pytest.approx(
        np.median(np.subtract.outer(a, b))
    )
    assert rs.permutation_test(a, "signed_rank").estimate == pytest.approx(np.median(walsh))
    assert rs.permutation_test((a, b), "ks").estimate is None


def test_stratified_risks_are_those_of_mantel_and_haenszel():
    tables = np.array([[[8, 12], [3, 27]], [[15, 5], [6, 4]]])
    stratum, group, other = (
        np.repeat(axis.ravel(), tables.ravel()) for axis in np.indices(tables.shape)
    )
    data, strata = (
        (other[group == 0] == 0, other[group == 1] == 0),
        stratum[np.argsort(group, kind="stable")],
    )
    (a, b), (c, d), n = *tables.transpose(1, 2, 0), tables.sum((1, 2))
    assert rs.permutation_test(data, "odds_ratio", strata=strata).estimate == pytest.approx(
        sum(a * d / n) / sum(b * c / n)
    )
    result = rs.permutation_test(data, "relative_risk", strata=strata)
    assert result.estimate == pytest.approx(sum(a * (c + d) / n) / sum(c * (a + b) / n))
    laws = [stats.hypergeom.pmf(np.arange(21), n[s], (a + c)[s], (a + b)[s]) for s in (0, 1)]
    assert result.exact
    assert result.pvalue_greater == pytest.approx(np.convolve(*laws)[a.sum() :].sum())
