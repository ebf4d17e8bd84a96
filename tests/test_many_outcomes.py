"""Many outcomes at once: each as its own call, with adjustments and early stopping."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs

rng = np.random.default_rng(0)
DATA = rng.gamma(3, size=(150, 19))
DATA[:, 5:9] = DATA[:, 5:9].round()
DATA[:40, :3] += 0.8
DATA[:, 10] = 3 * DATA[:, 1]
FIRST, SECOND, THIRD = DATA[:40], DATA[40:100], DATA[100:]
PREDICTOR = DATA[:, 0] + 3 * rng.normal(size=150)
STRATA = rng.integers(0, 4, 150)

CALLS = {
    "welch": ((FIRST, SECOND), "welch_t", {}),
    "pooled": ((SECOND, FIRST), "t", {}),
    "means": ((FIRST, DATA[40:]), "mean_diff", {"strata": STRATA}),
    "clusters": (
        (FIRST, SECOND),
        "welch_t",
        {"cluster": np.r_[np.arange(40) // 3, 50 + np.arange(60) // 4]},
    ),
    "ranks": ((FIRST, SECOND), "rank_sum", {}),
    "variances": ((FIRST, SECOND), "var_diff", {}),
    "medians": ((FIRST, SECOND), "median_diff", {}),
    "flips": ((DATA - 3,), "t", {}),
    "pairs": ((FIRST, SECOND[:40]), "signed_rank", {"paired": True}),
    "swaps": ((FIRST, SECOND[:40]), "mean_diff", {"paired": True}),
    "groups": ((FIRST, SECOND, THIRD), "f", {"strata": STRATA}),
    "welch groups": ((FIRST, SECOND, THIRD), "welch_f", {}),
    "correlation": ((PREDICTOR, DATA), "pearson", {"strata": STRATA}),
    "free correlation": ((PREDICTOR, DATA), "pearson", {}),
    "slopes": ((DATA, PREDICTOR), "slope", {}),
    "both wide": ((DATA, DATA[::-1]), "spearman", {}),
    "exact": ((FIRST[:5], SECOND[:7]), "welch_t", {"exact": True}),
}


def one_column(data, at):
    return tuple(sample[:, at] if sample.ndim > 1 else sample for sample in data)


def run(name, data=None, **more):
    given, statistic, options = CALLS[name]
    return rs.permutation_test(
        data or given, statistic, **{"n_resamples": 1500, "exact": False, "rng": 1} | options | more
    )


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("keep", [True, False])
def test_each_column_is_its_own_call(name, keep):
    result = run(name, keep_null=keep)
    for at in range(19):
        alone = run(name, one_column(CALLS[name][0], at))
        assert (result.pvalue[at], result.pvalue_less[at]) == (alone.pvalue, alone.pvalue_less)
        assert result.statistic[at] == alone.statistic
        if keep:
            np.testing.assert_allclose(
                result.null_distribution[:, at], alone.null_distribution, 1e-9, 1e-11
            )
    assert keep or result.null_distribution is None


def westfall_young(observed, null, exact):
    share = lambda hits: (hits.sum(0) + (not exact)) / (len(null) + (not exact))
    order = np.argsort(observed)
    stepwise = share(np.maximum.accumulate(null[:, order], axis=1) >= observed[order] - 1e-9)
    stepwise = np.maximum.accumulate(stepwise[::-1])[::-1][np.argsort(order)]
    return {"maxT": share(null.max(1)[:, None] >= observed - 1e-9), "maxT_stepdown": stepwise}


@pytest.mark.parametrize(
    "name", [name for name in CALLS if name not in ("means", "correlation", "pairs")]
)
@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_max_t_matches_the_null_matrix(name, alternative):
    if "groups" in name and alternative == "less":
        alternative = "greater"
    # The scales that the default gives these have tests of their own.
    raw = (
        {"studentize": False}
        if name in ("ranks", "variances", "medians", "slopes", "swaps")
        else {}
    )
    full = run(name)
    centre = 40 * 101 / 2 * (name == "ranks")
    score = {
        "two-sided": lambda x: np.abs(x - centre),
        "greater": np.positive,
        "less": np.negative,
    }[alternative]
    for adjust, expected in westfall_young(
        score(full.pivot), score(full.null_distribution), full.exact
    ).items():
        result = run(name, adjust=adjust, alternative=alternative, keep_null=False, **raw)
        assert result.adjusted_pvalue == pytest.approx(expected)


SIFTED = [
    *product(["t", "welch_t", "mean_diff"], [[2], [9], [25], [47]], ["two-sided", "less"]),
    *product(["f", "welch_f", "kruskal"], [[9], [2, 4], [15, 30], [3, 12, 20, 44]], ["greater"]),
    *product(["pearson", "slope", "spearman"], [[], [9]], ["two-sided", "less"]),
]


@pytest.mark.parametrize(("statistic", "cuts", "alternative"), SIFTED)
@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown"])
def test_sifting_in_single_precision_changes_no_count(statistic, cuts, alternative, adjust):
    rng = np.random.default_rng(sum(cuts))
    data = rng.lognormal(0, rng.uniform(0.1, 4, 700), (50, 700)) + 1e6 * (np.arange(700) % 3)
    data[:, ::50] = rng.poisson(1, (50, 14))
    # Single precision cannot tell these near ties from ties.
    data[:, 20::25] = rng.poisson(2, (50, 28)) + rng.normal(0, np.logspace(-9, -5, 28), (50, 28))
    data[:, 5] = np.arange(50) < max(cuts, default=9)
    data[:, 7] = data[:, 8] * (1 + 1e-8)
    if statistic in ("pearson", "slope", "spearman"):
        data = np.vstack([data, data[::-1], data[:37]]) if alternative == "less" else data
        data = (np.arange(len(data)) % cuts[0] if cuts else rng.gamma(2, size=len(data)), data)
    else:
        data = np.split(data, cuts)
    options = {"adjust": adjust, "alternative": alternative, "exact": False, "rng": 1}
    with warnings.catch_warnings(action="ignore"):
        sifted, full, split = (
            rs.permutation_test(data, statistic, **options, **more)
            for more in ({}, {"keep_null": True}, {"batch": 77})
        )
    for name in ("pvalue_greater", "pvalue_less", "pvalue", "adjusted_pvalue"):
        np.testing.assert_array_equal(getattr(sifted, name), getattr(full, name))
        np.testing.assert_array_equal(getattr(sifted, name), getattr(split, name))


@pytest.mark.parametrize("rows", [33, 129, 2048, 2049])
@pytest.mark.parametrize("shape", ["skewed", "signs", "spike"])
@pytest.mark.parametrize("order", [1, -1])
def test_sifting_products_of_whole_numbers_changes_no_count(rows, shape, order):
    rng = np.random.default_rng(rows)
    x = {
        "skewed": rng.lognormal(0, 2, rows),
        # Equal sizes throughout give the largest sums that 32 bits must hold.
        "signs": (-1.0) ** np.arange(rows) + rng.normal(0, 1e-3, rows),
        "spike": 1e4 * (np.arange(rows) == 3) + rng.normal(size=rows),
    }[shape]
    y = rng.normal(size=(rows, 150)) * np.logspace(-9, 9, 150)
    y[:, 0], y[:, 1], y[:, 2] = x, -x, np.sign(y[:, 2])
    options = {"adjust": "maxT_stepdown", "n_resamples": 999, "rng": 1}
    sifted, full = (
        rs.permutation_test((x, y)[::order], "pearson", keep_null=keep, **options)
        for keep in (False, True)
    )
    for name in ("pvalue_greater", "pvalue_less", "adjusted_pvalue"):
        np.testing.assert_array_equal(getattr(sifted, name), getattr(full, name))


WIDE = np.random.default_rng(1).gamma(2, size=(301, 131))
WIDE[:, 31], WIDE[:, 7], WIDE[5, 100] = WIDE[:, 31].round(), 1, np.nan


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((WIDE,), "mean", {}),
        ((WIDE[:9],), "mean", {}),
        ((WIDE,), "kurtosis", {}),
        ((WIDE,), "var", {"strata": np.arange(301) % 3}),
        ((WIDE,), "mean", {"cluster": np.arange(301) ** 2 % 101}),
        ((WIDE[:33], WIDE[33:]), "mean_diff", {}),
        ((WIDE[:, 1], WIDE), "slope", {}),
        # Too many resamples to list at once, and too many rows to list at all.
        ((np.tile(WIDE, (13, 1)),), "mean", {"n_resamples": 11_500}),
        ((np.tile(WIDE, (14, 2)),), "mean", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
def test_a_wide_bootstrap_gives_each_column_its_own_call_to_rounding(data, statistic, options):
    options = {"n_resamples": 1101, "rng": 1, "nan_policy": "omit"} | options
    result = rs.bootstrap(data, statistic, **options)
    for at in (0, 31, 100, 130):
        alone = rs.bootstrap(one_column(data, at), statistic, **options)
        np.testing.assert_allclose(
            result.bootstrap_distribution[at], alone.bootstrap_distribution, 1e-11, 1e-12
        )
        limits = np.array(result.confidence_interval)[:, at]
        assert limits == pytest.approx(alone.confidence_interval, rel=1e-10)


@pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
def test_no_way_of_running_changes_a_bit_of_a_wide_bootstrap():
    def replicates(count=700, **more):
        result = rs.bootstrap(WIDE[6:], n_resamples=count, rng=1, **more)
        return result.bootstrap_distribution[:, :700].tolist()

    with ThreadPoolExecutor(2) as pool:
        assert replicates(workers=1) == replicates(workers=3, batch=50) == replicates(1500)
        assert replicates(workers=1) == replicates(workers=8, executor=pool)


@pytest.mark.parametrize("adjust", ["maxT", "fdr"])
@pytest.mark.parametrize("statistic", ["welch_t", "median_diff"])
def test_threads_that_take_whole_blocks_of_outcomes_change_nothing(statistic, adjust):
    data = np.split(np.random.default_rng(1).gamma(2, size=(24, 6151)), [10])
    options = {"adjust": adjust, "n_resamples": 399, "exact": False, "rng": 1}
    alone, *shared = (
        rs.permutation_test(data, statistic, workers=workers, **options) for workers in (1, 2, 3)
    )
    assert all(result.to_dict() == alone.to_dict() for result in shared)


def test_max_t_within_strata_is_about_the_permutation_mean():
    full = run("means", pooled=True)
    first = np.arange(150) < 40
    expected = sum(np.sum(first & (s == STRATA)) * DATA[s == STRATA].mean(0) for s in range(4))
    centre = expected / 40 - (DATA.sum(0) - expected) / 110
    adjusted = westfall_young(
        np.abs(full.statistic - centre), np.abs(full.null_distribution - centre), False
    )
    assert run("means", adjust="maxT", studentize=False).adjusted_pvalue == pytest.approx(
        adjusted["maxT"]
    )


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((FIRST[:5], SECOND[:7]), "mean_diff", {"strata": np.arange(12) % 2}),
        ((FIRST[:7].round(), SECOND[:5].round()), "rank_sum", {}),
        ((FIRST[:5], SECOND[:7]), "var_diff", {"alternative": "greater"}),
        ((FIRST[:5], SECOND[:5]), "median_diff", {}),
        ((DATA[:9] - 3,), "mean", {}),
        ((DATA[:6], PREDICTOR[:6]), "slope", {}),
    ],
)
def test_max_t_counts_standard_deviations_of_the_null(data, statistic, options, alternative):
    options = {"alternative": alternative, "exact": True} | options
    result = rs.permutation_test(data, statistic, adjust="maxT", **options)
    null, fold = result.null_distribution, np.abs if result.plan.tail == "absolute" else np.positive
    observed, null = (fold((x - null.mean(0)) / null.std(0)) for x in (result.pivot, null))
    assert result.adjusted_pvalue == pytest.approx(westfall_young(observed, null, True)["maxT"])


@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown"])
def test_max_t_of_a_callable(adjust):
    result = rs.permutation_test(
        (FIRST, SECOND),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        adjust=adjust,
        n_resamples=999,
        rng=1,
    )
    spread = np.vstack([result.statistic, result.null_distribution]).std(0)
    assert result.adjusted_pvalue == pytest.approx(
        westfall_young(
            np.abs(result.statistic) / spread, np.abs(result.null_distribution) / spread, False
        )[adjust]
    )


def test_holm_and_benjamini_hochberg():
    raw = run("welch").pvalue
    assert run("welch").adjusted_pvalue is None
    assert run("welch", adjust="fdr").adjusted_pvalue == pytest.approx(
        stats.false_discovery_control(raw)
    )
    holm = np.minimum(1, np.maximum.accumulate(np.sort(raw) * np.arange(19, 0, -1)))
    assert np.sort(run("welch", adjust="holm").adjusted_pvalue) == pytest.approx(holm)


def test_outcomes_beyond_one_block_and_one_run_of_tables():
    data = np.random.default_rng(1).normal(size=(3000, 400)).astype(np.float32, order="F")
    options = {"n_resamples": 200, "rng": 1}
    full = rs.permutation_test((data[:1000], data[1000:]), **options)
    assert (
        full.pvalue[-1] == rs.permutation_test((data[:1000, -1], data[1000:, -1]), **options).pvalue
    )
    expected = westfall_young(np.abs(full.pivot), np.abs(full.null_distribution), False)[
        "maxT_stepdown"
    ]
    assert rs.permutation_test(
        (data[:1000], data[1000:]), adjust="maxT_stepdown", **options
    ).adjusted_pvalue == pytest.approx(expected)


@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown", "holm", "fdr"])
def test_a_constant_column_is_named_and_spoils_no_other(adjust):
    with pytest.warns(rs.ResamplingWarning, match="no result for '4'"):
        result = run(
            "welch",
            tuple(np.insert(part, 4, 7.0, axis=1) for part in (FIRST, SECOND)),
            adjust=adjust,
        )
    assert np.isnan([result.pvalue[4], result.adjusted_pvalue[4]]).all()
    np.testing.assert_array_equal(
        np.delete(result.adjusted_pvalue, 4), run("welch", adjust=adjust).adjusted_pvalue
    )


@pytest.mark.parametrize("name", ["welch", "pooled", "means", "pairs", "correlation", "exact"])
def test_an_incomplete_column_loses_only_its_own_rows(name):
    data = tuple(sample.copy() for sample in CALLS[name][0])
    data[1][[0, 3], 2] = np.nan
    with pytest.raises(ValueError, match=r"2 missing values.*column 2"):
        run(name, data)
    result = run(name, data, nan_policy="omit")
    assert result.n_omitted.tolist() == [0, 0, 2] + [0] * 16
    assert result.pvalue[2] == run(name, one_column(data, 2), nan_policy="omit").pvalue
    np.testing.assert_array_equal(np.delete(result.pvalue, 2), np.delete(run(name).pvalue, 2))
    if name in ("welch", "pooled"):
        expected = westfall_young(
            np.abs(result.statistic), np.abs(result.null_distribution), False
        )["maxT"]
        assert run(name, data, nan_policy="omit", adjust="maxT").adjusted_pvalue == pytest.approx(
            expected
        )


def test_a_faulty_column_is_named():
    with pytest.raises(ValueError, match=r"column '3': .*infinite"):
        run("welch", (FIRST, np.where(np.arange(19) == 3, np.inf, SECOND)))


def test_many_exact_tests_by_counting():
    result = run("ranks", exact=True)
    assert result.exact
    assert result.pvalue[6] == run("ranks", one_column((FIRST, SECOND), 6), exact=True).pvalue


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        ((DATA,), "mean"),
        ((FIRST, SECOND), "var_ratio"),
        ((PREDICTOR, DATA), "pearson"),
        ((DATA,), rs.stats.trimmed_mean(0.1)),
    ],
)
@pytest.mark.parametrize("keep", [True, False])
def test_each_bootstrapped_column_is_its_own_call(data, statistic, keep):
    result = rs.bootstrap(data, statistic, n_resamples=499, keep_distribution=keep, rng=1)
    basic = result.interval("basic")
    for at in range(19):
        alone = rs.bootstrap(one_column(data, at), statistic, n_resamples=499, rng=1)
        assert (*np.array(result.confidence_interval)[:, at], basic.low[at]) == (
            *alone.confidence_interval,
            alone.interval("basic").low,
        )


def test_bootstrapped_columns_keep_their_dependence():
    medians = rs.bootstrap(DATA, "median", n_resamples=99, rng=1).bootstrap_distribution
    assert medians[10] == pytest.approx(3 * medians[1])


@pytest.mark.parametrize("name", ["welch", "pooled", "medians", "groups"])
@pytest.mark.parametrize("stop", [rs.stop.precision(0.2), rs.stop.decision()])
def test_each_column_stops_as_its_own_call_does(name, stop):
    result = run(name, stop=stop, n_resamples=5000, workers=1)
    assert run(name, stop=stop, n_resamples=5000, workers=3, batch=50).to_dict() == result.to_dict()
    for at in range(19):
        alone = run(name, one_column(CALLS[name][0], at), stop=stop, n_resamples=5000)
        assert (result.pvalue[at], result.n_resamples[at]) == (alone.pvalue, alone.n_resamples)


@pytest.mark.parametrize("statistic", ["mean_diff", lambda a, b: a.mean() - b.mean()])
def test_precision_stops_at_the_hundredth_extreme_arrangement(statistic):
    result = rs.permutation_test(
        one_column((FIRST, SECOND), 4),
        statistic,
        alternative="greater",
        stop=rs.stop.precision(0.1),
        rng=1,
    )
    extreme = result.null_distribution >= result.statistic
    assert (extreme.sum(), extreme[-1], len(extreme)) == (100, True, result.n_resamples)
    assert result.pvalue == result.pvalue_greater == 100 / result.n_resamples


@pytest.mark.parametrize(
    ("stop", "adjust"),
    [
        (rs.stop.precision(), "maxT"),
        (rs.stop.precision(), "maxT_stepdown"),
        (rs.stop.decision(), "fdr"),
        (rs.stop.decision(), "holm"),
    ],
)
def test_invalid_pairs_of_stop_and_adjust_are_refused(stop, adjust):
    with pytest.raises(ValueError, match="cannot"):
        run("welch", stop=stop, adjust=adjust)


def test_a_wide_summary_is_cut_short():
    wide = np.tile(DATA, 10)
    lines = (
        rs.permutation_test((wide[:40], wide[40:]), adjust="fdr", n_resamples=99)
        .summary()
        .splitlines()
    )
    assert len(lines) < 24
    note = next(at for at, line in enumerate(lines) if "Sampling ended short" in line)
    shown = [line.split() for line in lines[note - 11 : note]]
    assert shown[-1][0] == "..." and {cells[2] for cells in shown[:-1]} == {"0.01"}


def test_keeping_the_null_of_few_rows_with_a_gap():
    data = DATA[:12].copy()
    data[0, 0] = np.nan
    result = rs.permutation_test((data[:6], data[6:]), nan_policy="omit", keep_null=True, rng=1)
    assert result.null_distribution.shape == (9999, 19)


@pytest.mark.parametrize("adjust", ["fdr", "holm"])
def test_huge_effects_among_many_outcomes_are_found_by_default(adjust):
    a, b = np.random.default_rng(0).normal(size=(2, 20, 5000))
    a[:, :4] += 3
    result = rs.permutation_test((a, b), adjust=adjust, rng=1)
    capped = rs.permutation_test((a, b), adjust=adjust, n_resamples=9999, rng=1)
    assert np.flatnonzero(result.adjusted_pvalue <= 0.05).tolist() == [0, 1, 2, 3]
    assert capped.adjusted_pvalue.min() > 0.05
    assert any("upper bound" in note for note in capped.notes) and not result.is_bound.any()

    # Most p-values need no more arrangements. The larger ones are those of a longer plain test.
    longer = np.flatnonzero(result.n_resamples > 9999)
    assert 4 <= len(longer) < 100
    np.testing.assert_array_equal(
        np.delete(result.pvalue, longer), np.delete(capped.pvalue, longer)
    )
    plain = longer[result.n_resamples[longer] == 99_999]
    for outcome in plain[-3:]:
        count = result.n_resamples[outcome]
        alone = rs.permutation_test((a[:, outcome], b[:, outcome]), n_resamples=count, rng=1)
        assert alone.pvalue == result.pvalue[outcome]
    if adjust == "fdr":
        np.testing.assert_allclose(
            result.adjusted_pvalue, stats.false_discovery_control(result.pvalue)
        )


def test_a_callable_draws_on_to_its_own_cap():
    a, b = np.random.default_rng(0).normal(size=(2, 12, 150))
    a[:, 0] += 5
    gap = lambda a, b, axis: a.mean(axis) - b.mean(axis)
    result = rs.permutation_test((a, b), gap, adjust="holm", rng=1)
    assert result.n_resamples[0] == 99_999
    assert result.adjusted_pvalue[0] < 0.01
