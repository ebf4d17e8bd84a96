"""One wild value, such as the code 999999 for "missing", costs the other values no digits."""

import itertools
import signal
import statistics
import threading
import time
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import reshuffle as rs
from test_statistics import DESIGNS, is_testable, on_differences, permutable, study
from twins import ALL

pytestmark = pytest.mark.filterwarnings(
    "ignore::reshuffle.ResamplingWarning", "ignore::RuntimeWarning"
)
from_arrays = rs.LinearModel.from_arrays
# The twins run in long doubles, which on some machines have room for the powers of 1e300.
WILD = [999999, -1e9] + [1e300] * (np.finfo(np.longdouble).maxexp > 1024)


def fisher_f(*groups):
    pool = np.concatenate(groups)
    between = sum(len(x) * (x.mean() - pool.mean()) ** 2 for x in groups) / (len(groups) - 1)
    return between / sum(len(x) * x.var() for x in groups) * (len(pool) - len(groups))


def welch_f(*groups):
    n, mean, weight = np.array([(len(x), x.mean(), len(x) / x.var(ddof=1)) for x in groups]).T
    k, share = len(groups), weight / weight.sum()
    imbalance = np.sum((1 - share) ** 2 / (n - 1))
    return weight @ (mean - share @ mean) ** 2 / (k - 1 + 2 * (k - 2) / (k + 1) * imbalance)


# SciPy's own take no long doubles.
LONG = {
    "f": fisher_f,
    "welch_f": welch_f,
    "kruskal": lambda *groups: stats.kruskal(*map(np.float64, groups)).statistic,
    "brown_forsythe": lambda *groups: fisher_f(*(abs(x - np.median(x)) for x in groups)),
}
TWINS = [(key, LONG.get(key.name, twin), kind) for key, twin, kind in ALL if kind != "binary"]
each_statistic = pytest.mark.parametrize(
    ("statistic", "twin", "kind"), TWINS, ids=[repr(entry[0]) for entry in TWINS]
)


@pytest.fixture
def g():
    return np.random.default_rng(0)


def test_the_interval_of_a_rank_test(g):
    a, b = g.normal(1, size=20), g.normal(size=25)
    test = lambda top: rs.permutation_test((np.r_[a, top], b), "rank_sum", rng=1)
    assert tuple(test(1e10).interval()) == approx(tuple(test(100).interval()), abs=1e-3)


@pytest.mark.parametrize("wild", [999999, 1e9, 1e300])
@pytest.mark.parametrize(
    ("statistic", "paired"),
    [("rank_sum", False), ("median_diff", False), ("signed_rank", True), ("median", True)],
)
def test_the_intervals_of_robust_tests(g, statistic, paired, wild):
    a, b = g.normal(1, size=20), g.normal(size=19)
    options = {"paired": paired, "n_resamples": 499, "rng": 1}
    ours, theirs = (
        rs.permutation_test((a, np.r_[b, top]), statistic, **options) for top in (wild, 100)
    )
    assert ours.pvalue == theirs.pvalue
    assert tuple(ours.interval()) == approx(tuple(theirs.interval()), abs=1e-3)


def test_pairs_bootstrap_keeps_resamples_of_full_rank(g):
    x, y = np.c_[np.ones(60), g.normal(size=60)], g.normal(size=60)
    x[7, 1] = 999999
    result = from_arrays(x, y).bootstrap("pairs", n_resamples=499, method="percentile", rng=1)
    slopes = [np.linalg.lstsq(*result.resample(i), rcond=None)[0][1] for i in range(499)]
    assert result.standard_error[1] == approx(np.std(slopes, ddof=1), rel=0.01)


@pytest.mark.parametrize(
    ("name", "twin", "wild"), [("skew", stats.skew, 999999), ("std", stats.tstd, 1e9)]
)
def test_blocks_keep_their_digits(g, name, twin, wild):
    x = g.normal(size=500)
    x[100] = wild
    result = rs.bootstrap(
        x, name, scheme=rs.Blocks(10), method="percentile", n_resamples=299, rng=1
    )
    expected = [twin(result.resample(i)) for i in range(299)]
    assert result.bootstrap_distribution == approx(expected, rel=1e-4, abs=1e-4)


def test_jackknife_beside_a_huge_value(g):
    a = g.normal(size=20)
    assert rs.jackknife(np.r_[a, 1e300], "std").values[-1] == approx(a.std(ddof=1))


def test_float32_medians_a_step_apart_do_not_tie():
    g = np.random.default_rng(1)
    a, b = g.normal(101325.4, 10, 10**4).astype("f4"), g.normal(101325, 10, 10**4).astype("f4")
    options = {"n_resamples": 999, "alternative": "greater", "rng": 1}
    p = lambda a, b: rs.permutation_test((a, b), "median_diff", **options).pvalue
    assert p(a, b) == p(a.astype(float), b.astype(float))


# Built-in statistics


def spoiled(data, statistic, wilds=WILD):
    """The data with each wild value in turn: in the first and the last sample by turns."""
    for turn, wild in enumerate(wilds):
        # Its variance is no float.
        if not (wild == 1e300 and statistic.name.startswith("var")):
            copy = tuple(sample.copy() for sample in data)
            copy[-(turn % 2)].flat[turn] = wild
            yield copy


def widened(twin, kind, data):
    twin = on_differences(twin, kind, data)
    return lambda *samples: float(twin(*(np.asarray(each, np.longdouble) for each in samples)))


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-8)


def as_tuple(resample):
    return resample if isinstance(resample, tuple | list) else (resample,)


@each_statistic
@pytest.mark.parametrize("design", [*DESIGNS[:4], "stationary", "moving", "circular"])
def test_bootstrap_replicates(statistic, twin, kind, design):
    tame, options = study(kind, design, 19, decimals=20)
    if design not in DESIGNS:
        options["scheme"] = rs.Blocks(3, design)
    elif design in ("plain", "paired"):
        # Without strata, quantiles would be drawn from their law, and no rows.
        options["strata"] = np.zeros(sum(map(len, tame[: 1 if options["paired"] else None])))
    options |= {"method": "percentile", "axis": None if kind == "ratios" else 0}
    options["pooled"] = "strata" in options
    twin = widened(twin, kind, tame)
    for data in spoiled(tame, statistic):
        result = rs.bootstrap(data, statistic, n_resamples=12, rng=1, **options)
        assert_close(result.estimate, twin(*data))
        expected = [twin(*as_tuple(result.resample(i))) for i in range(12)]
        assert_close(result.bootstrap_distribution, expected)


def moment(x, weights, power):
    return weights @ (x - weights @ x) ** power


def covariance(x, y, weights):
    return weights @ ((x - weights @ x) * (y - weights @ y))


WEIGHTED = {
    "mean": lambda x, w: w @ x,
    "std": lambda x, w: np.sqrt(moment(x, w, 2) * len(x) / (len(x) - 1)),
    "skew": lambda x, w: moment(x, w, 3) / moment(x, w, 2) ** 1.5,
    "kurtosis": lambda x, w: moment(x, w, 4) / moment(x, w, 2) ** 2 - 3,
    "pearson": lambda x, y, w: covariance(x, y, w) / np.sqrt(moment(x, w, 2) * moment(y, w, 2)),
    "slope": lambda x, y, w: covariance(x, y, w) / moment(x, w, 2),
    "ratio_of_sums": lambda x, y, w: (w @ x) / (w @ y),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_bayesian_replicates(name):
    statistic, _, kind = next(entry for entry in ALL if entry[0].name == name)
    tame, options = study(kind, "strata", 19, decimals=20)
    for data in spoiled(tame, statistic):
        result = rs.bootstrap(data, name, scheme="bayesian", n_resamples=20, rng=1, **options)
        expected = [
            float(WEIGHTED[name](*np.longdouble(data), np.longdouble(result.resample(i))))
            for i in range(20)
        ]
        assert_close(result.bootstrap_distribution, expected)


@pytest.mark.parametrize("scheme", ["iid", "bayesian"])
@pytest.mark.parametrize("statistic", ["median", "iqr", rs.stats.trimmed_mean(0.3)])
@pytest.mark.parametrize("wild", [1e9, 1e300, -1e300])
def test_robust_intervals_ignore_how_wild_a_value_is(g, scheme, statistic, wild):
    x = g.gamma(2, size=59)
    ours, theirs = (
        rs.bootstrap(np.r_[end, x], statistic, scheme=scheme, method="bca", n_resamples=499, rng=1)
        for end in (wild, 100 * np.sign(wild))
    )
    assert_close(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert_close(ours.confidence_interval, theirs.confidence_interval)


@pytest.mark.parametrize("wild", [999999, 1e9])
@pytest.mark.parametrize("name", ["mean", "var"])
def test_studentized_errors(g, name, wild):
    x = np.r_[wild, g.normal(size=29)]
    value = np.mean if name == "mean" else lambda x: x.var(ddof=1)
    error = lambda x: np.std(x if name == "mean" else (x - x.mean()) ** 2)
    result = rs.bootstrap(x, name, method="studentized", n_resamples=199, rng=1)
    pivots = [(value(y) - value(x)) / error(y) for y in map(result.resample, range(199))]
    limits = value(x) - error(x) * np.quantile(pivots, [0.975, 0.025])
    assert_close(result.confidence_interval, limits.clip(0 if name == "var" else -np.inf))


@each_statistic
@pytest.mark.parametrize("design", DESIGNS[:4])
def test_jackknife(statistic, twin, kind, design):
    tame, options = study(kind, design, 9, decimals=20)
    options["axis"] = None if kind == "ratios" else 0
    for data in spoiled(tame, statistic):
        ours, theirs = (
            rs.jackknife(data, each, **options) for each in (statistic, widened(twin, kind, data))
        )
        assert_close(ours.values, theirs.values)


def test_jackknife_of_a_mean_that_trims_nothing(g):
    x = g.normal(size=8)
    result = rs.jackknife(np.r_[-1e300, x], rs.stats.trimmed_mean(0.1))
    assert result.values[0] == approx(x.mean())


TESTS = [
    pytest.param(*entry, design, id=f"{entry[0]!r}-{design}")
    for entry in TWINS
    for design in DESIGNS[:4]
    if is_testable(entry[0], entry[2], design)
]


@pytest.mark.parametrize(("statistic", "twin", "kind", "design"), TESTS)
def test_null_values(statistic, twin, kind, design):
    tame, options = permutable(kind, design, 19, 20)
    twin = widened(twin, kind, tame)
    for data in spoiled(tame, statistic):
        if kind == "rows" and design == "cluster":
            data = data[0][np.searchsorted(options["cluster"], options["cluster"])], data[1]
        result = rs.permutation_test(data, statistic, n_resamples=8, exact=False, rng=1, **options)
        assert_close(result.statistic, twin(*data))
        expected = [twin(*as_tuple(result.resample(i))) for i in range(8)]
        assert_close(result.null_distribution, expected)


def assert_tails(greater, less, null):
    """The p-values of `null[0]`. Values that agree with it to twelve digits may count as ties."""
    null = np.array(null)
    slack = 1e-12 * abs(null[0]) + 1e-13 * (abs(null[0]) > 1e-4)
    for pvalue, gaps in ((greater, null - null[0]), (less, null[0] - null)):
        assert np.mean(~(gaps < 0)) - 1e-12 <= pvalue <= np.mean(~(gaps < -slack)) + 1e-12


def splits(a, b):
    pool = np.concatenate([a, b])
    for chosen in itertools.combinations(range(len(pool)), len(a)):
        yield pool[list(chosen)], np.delete(pool, chosen, 0)


def arrangements(kind, data):
    """All of them, the observed one first."""
    if kind == "one":
        flips = itertools.product((False, True), repeat=len(data[0]))
        return [(np.where(flip, *data[::-1]), np.where(flip, *data)) for flip in flips]
    if kind == "rows":
        return [(np.array(x), data[1]) for x in itertools.permutations(data[0])]
    if kind == "many":
        firsts = splits(data[0], np.r_[data[1], data[2]])
        return [(a, *two) for a, rest in firsts for two in splits(*np.split(rest, [len(data[1])]))]
    return list(splits(*data))


@each_statistic
def test_exact_pvalues(statistic, twin, kind):
    design = "paired" if kind == "one" or statistic.name == "ratio_of_sums" else "plain"
    tame, options = permutable(kind, design, {"one": 6, "rows": 5}.get(kind, 4), 20)
    if kind == "many":
        # Two values are always equally far from their median.
        size = 3 if statistic.name == "brown_forsythe" else 2
        tame = tame[0][:3], tame[1][:size], tame[2][:size]
    twin = widened(twin, kind, tame)
    if statistic.name == "ratio_of_sums":
        kind, options["permutation_type"] = "one", "samples"
    for data in spoiled(tame, statistic):
        result = rs.permutation_test(data, statistic, exact=True, **options)
        null = [twin(*each) for each in arrangements(kind, data)]
        assert_tails(result.pvalue_greater, result.pvalue_less, null)


@pytest.mark.parametrize("name", ["mean_diff", "welch_t", "std_ratio", "skew_diff", "median_diff"])
def test_many_outcomes(g, name):
    twin = widened(next(twin for key, twin, _ in ALL if key.name == name), "two", ())
    values = g.normal(size=(9, 40))
    for column, wild in enumerate(WILD * 3):
        values[column, column] = wild
    result = rs.permutation_test((values[:4], values[4:]), name, center=None, exact=True)
    for at in range(10):
        null = [twin(*each) for each in splits(values[:4, at], values[4:, at])]
        assert_tails(result.pvalue_greater[at], result.pvalue_less[at], null)
    long = np.r_[values, g.normal(size=(9, 40))], g.normal(size=(20, 40))
    for scheme in ("iid", rs.Blocks(3)):
        result = rs.bootstrap(long, name, scheme=scheme, method="percentile", n_resamples=9, rng=1)
        drawn = [result.resample(i) for i in range(9)]
        expected = [[twin(a[:, at], b[:, at]) for a, b in drawn] for at in range(10)]
        assert_close(result.bootstrap_distribution[:10], expected)


@pytest.mark.parametrize("outcomes", [1, 40])
def test_float32_sums_do_not_tie(g, outcomes):
    values = g.normal(size=(11, outcomes)).astype("f4")
    values[0] = 1e9
    result = rs.permutation_test((values[:5], values[5:]), "mean_diff", exact=True)
    for column, pvalue in zip(values.T.astype(float), result.pvalue_greater, strict=True):
        sums = np.array([a.sum() for a, _ in splits(column[:5], column[5:])])
        assert np.mean(sums >= sums[0]) <= pvalue <= np.mean(sums >= sums[0] - 1e-3)


def test_float32_sums_of_several_large_values_still_tie():
    steps = np.array([1, 2, 4, 300_001, 5, 1, 2, 7, 300_002, 4])
    result = rs.permutation_test(np.split(np.float32(steps / 3), [5]), "mean_diff")
    sums = [a.sum() for a, _ in splits(steps[:5], steps[5:])]
    assert_tails(result.pvalue_greater, result.pvalue_less, sums)


# Ties of callables


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 100), ("f8", 1.7e9)])
@pytest.mark.parametrize("wild", [999999, 10**12])
@pytest.mark.parametrize("seed", range(4))
def test_the_medians_of_a_callable_keep_their_ties(dtype, offset, wild, seed):
    steps = np.r_[np.random.default_rng(seed).integers(0, 12, 9), 3 * wild]
    null = [np.median(a) - np.median(b) for a, b in splits(steps[:5], steps[5:])]
    data = np.split((offset + steps / 3).astype(dtype), [5])
    result = rs.permutation_test(data, lambda a, b: np.median(a) - np.median(b))
    assert_tails(result.pvalue_greater, result.pvalue_less, null)


@pytest.mark.parametrize("wild", [999999, 1e9])
@pytest.mark.parametrize("size", [4, 6])
def test_the_small_ratios_of_a_callable_do_not_tie(g, wild, size):
    data = g.normal(size=size), np.r_[g.normal(size=5), wild]
    ratio = lambda a, b: a.var() / b.var()
    result = rs.permutation_test(data, ratio)
    assert_tails(result.pvalue_greater, result.pvalue_less, [ratio(*two) for two in splits(*data)])


# Models

exactly = np.vectorize(Fraction, otypes=[object])


def pulls_of(x):
    """The pseudo-inverse of a matrix of full rank, in fractions."""
    x = exactly(x)
    both = np.c_[x.T @ x, x.T]
    for row in range(len(both)):
        own = both[row] / both[row, row]
        both -= np.outer(both[:, row], own)
        both[row] = own
    return both[:, len(both) :]


def model_data(column, wild, rows=14):
    """The design and the response; `column` 3 is the response."""
    table = np.c_[np.ones(rows), np.random.default_rng(1).normal(size=(rows, 3))]
    table[2, column] = wild
    return table[:, :3], table[:, 3]


@pytest.mark.parametrize("wild", [999999, -1e9, 1e300])
@pytest.mark.parametrize("column", [1, 3])
@pytest.mark.parametrize("scheme", ["pairs", "residual", "wild"])
@pytest.mark.parametrize("clustered", [False, True])
def test_model_replicates(wild, column, scheme, clustered):
    cluster = np.arange(14) // 2 if clustered and scheme != "residual" else None
    result = from_arrays(*model_data(column, wild)).bootstrap(
        scheme, cluster=cluster, method="percentile", n_resamples=11, rng=1
    )
    expected = [np.float64(pulls_of(x) @ exactly(y)) for x, y in map(result.resample, range(11))]
    np.testing.assert_allclose(result.bootstrap_distribution.T, expected, rtol=1e-8)


@pytest.mark.parametrize("wild", [999999, -1e9])
@pytest.mark.parametrize("column", [1, 3])
def test_intervals_of_pairs(wild, column):
    def fit(data):
        x, y, pulls = exactly(data[:, :3]), exactly(data[:, 3]), pulls_of(data[:, :3])
        return np.float64(pulls @ y), np.float64(pulls**2 @ (y - x @ (pulls @ y)) ** 2) ** 0.5

    x, y = model_data(column, wild)
    table, options = np.c_[x, y], {"n_resamples": 39, "confidence_level": 0.8, "rng": 1}
    result = from_arrays(x, y).bootstrap(method="studentized", **options)
    (estimate, error), drawn = fit(table), [fit(np.c_[result.resample(i)]) for i in range(39)]
    pivots = np.quantile([(value - estimate) / own for value, own in drawn], [0.9, 0.1], axis=0)
    np.testing.assert_allclose(result.confidence_interval, estimate - error * pivots, 1e-5)
    ours = from_arrays(x, y).bootstrap(method="bca", **options)
    theirs = rs.bootstrap(table, lambda rows: fit(rows)[0], axis=None, method="bca", **options)
    np.testing.assert_allclose(ours.confidence_interval, theirs.confidence_interval, 1e-5)


def test_a_refit_knows_which_coefficients_a_missing_level_leaves():
    x, y = model_data(1, 999999)
    x[:, 2] = np.arange(14) != 5
    result = from_arrays(x, y).bootstrap(method="percentile", n_resamples=40, rng=1)
    for found, (x, y) in zip(
        result.bootstrap_distribution.T, map(result.resample, range(40)), strict=True
    ):
        if x[:, 2].all():
            slope = float((pulls_of(x[:, :2]) @ exactly(y))[1])
            np.testing.assert_allclose(found, [np.nan, slope, np.nan])
        else:
            np.testing.assert_allclose(found, np.float64(pulls_of(x) @ exactly(y)), 1e-6)


def t_values_on(x, robust):
    pulls, x = pulls_of(x), exactly(x)
    room = 1 - np.diag(x @ pulls)

    def t_values(y):
        coefficients = pulls @ exactly(y)
        squares = (exactly(y) - x @ coefficients) ** 2
        squares = squares / room**2 if robust else 0 * room + squares.sum() / room.sum()
        sizes = np.float64(coefficients**2 / (pulls**2 @ squares)) ** 0.5
        return np.where(coefficients > 0, sizes, -sizes)

    return t_values


@pytest.mark.parametrize("wild", [999999, -1e9])
@pytest.mark.parametrize("column", [1, 3])
@pytest.mark.parametrize("method", ["freedman_lane", "manly", "ter_braak"])
@pytest.mark.parametrize("robust", [False, True])
def test_model_null_values(wild, column, method, robust):
    x, y = model_data(column, wild)
    t_values = t_values_on(x, robust)
    result = from_arrays(x, y).permutation_test(
        method=method, robust=robust, n_resamples=4, exact=False, rng=1
    )
    assert result.statistic == approx(t_values(y), rel=1e-6)
    expected = [[t_values(result.resample(i, at))[at] for at in range(3)] for i in range(4)]
    np.testing.assert_allclose(result.null_distribution, expected, rtol=1e-6)


@pytest.mark.parametrize("wild", [999999, 1e9, 1e11])
@pytest.mark.parametrize("column", [1, 3])
def test_model_pvalues(wild, column):
    x, y = model_data(column, wild, rows=5)
    result = from_arrays(x[:, :2], y).permutation_test(alternative="greater")
    products = [exactly(x[:, 1]) @ exactly(order) for order in itertools.permutations(y)]
    assert result.pvalue[1] == approx(np.mean([each >= products[0] for each in products]))


def wide_model(terms):
    values = np.random.default_rng(1).normal(size=(terms + 20, terms + 1))
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(terms + 1)])
    return rs.lm("x0 ~ " + " + ".join(frame.columns[1:]), frame)


def test_ctrl_c_ends_the_anova_of_many_terms():
    model, start = wide_model(700), time.monotonic()
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.anova(n_resamples=10**9)
    assert time.monotonic() - start < 20


def test_the_anova_of_many_terms_squares_their_t():
    model, options = wide_model(300), {"n_resamples": 9, "rng": 1}
    t = model.permutation_test(**options).statistic
    assert model.anova(**options).statistic == approx(t[1:] ** 2)


def test_a_model_needs_a_column():
    with pytest.raises(ValueError, match="no columns; give it an intercept or a predictor"):
        rs.lm("y ~ 0", pd.DataFrame({"y": [1.0, 2, 4]}))


@pytest.mark.parametrize("wild", [999_999, 1e9, 1e12])
def test_brown_forsythe_beside_a_wild_value_in_a_group_of_two(wild):
    values = np.r_[wild, np.random.default_rng(4).normal(size=7).round(2)]

    def f(groups):
        groups = [[Fraction(value) for value in group] for group in groups]
        gaps = [[abs(x - statistics.median(group)) for x in group] for group in groups]
        means, whole = [statistics.mean(each) for each in gaps], sum(map(sum, gaps)) / 8
        between = sum(
            len(each) * (mean - whole) ** 2 for each, mean in zip(gaps, means, strict=True)
        )
        within = sum((x - mean) ** 2 for each, mean in zip(gaps, means, strict=True) for x in each)
        return float(between / 2 / (within / 5))

    result = rs.permutation_test(tuple(np.split(values, [2, 5])), "brown_forsythe", center=None)
    expected = np.array([f(result.resample(i)) for i in range(result.n_resamples)])
    np.testing.assert_allclose(result.null_distribution, expected, rtol=1e-6)
    assert result.pvalue == pytest.approx(np.mean(expected >= expected[0] * (1 - 1e-9)))
