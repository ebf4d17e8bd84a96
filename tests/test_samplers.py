"""Every sampler is uniform over its arrangements, and its streams are independent."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs

pytestmark = pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")


def assert_uniform(outcomes, possible):
    counts = np.unique(outcomes, axis=0, return_counts=True)[1]
    assert len(counts) == possible
    assert stats.chisquare(counts).pvalue > 1e-4


def assert_law(draws, values, chances):
    counts = np.array([np.count_nonzero(np.isclose(draws, value)) for value in values])
    assert counts.sum() == len(draws)
    common = chances * len(draws) > 10
    observed, expected = (
        np.append(x[common], x[~common].sum()) for x in (counts, chances * len(draws))
    )
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 1e-4


def test_bootstrap_indices():
    assert_uniform(rs.indices.bootstrap(4, 50_000, rng=1), 4**4)
    assert_uniform(rs.indices.bootstrap(5, 50_000, rng=1, strata=list("ababa")), 3**3 * 2**2)


def test_permutation_indices():
    assert_uniform(rs.indices.permutation(5, 50_000, rng=1), 120)
    assert_uniform(rs.indices.permutation(7, 50_000, rng=1, strata=list("abababa")), 24 * 6)


@pytest.mark.parametrize("n", [9, 181, 182, 600, 1025, 4097, 40_000])
@pytest.mark.parametrize("draw", [rs.indices.bootstrap, rs.indices.permutation])
def test_every_way_of_cutting_a_word_is_uniform_in_adjacent_places(n, draw):
    rows = draw(n, 4_000_000 // n, rng=n)
    assert (rows.min(), rows.max()) == (0, n - 1)
    thirds = rows * 3 // n
    pairs = 3 * thirds[:, 0 : n - 1 : 2] + thirds[:, 1:n:2]
    sizes = np.bincount(np.arange(n) * 3 // n)
    chances = np.outer(sizes, sizes) - np.diag(sizes) * (draw is rs.indices.permutation)
    assert_law(pairs.ravel(), range(9), chances.ravel() / chances.sum())


@pytest.mark.parametrize("sizes", [(1, 6), (2, 5), (3, 4), (7, 3), (2, 40), (1, 44)])
def test_splits(sizes):
    # Powers of two give every subset a sum of its own.
    values = 2.0 ** np.arange(sum(sizes))
    result = rs.permutation_test(
        tuple(np.split(values, sizes[:1])), "mean_diff", exact=False, n_resamples=100_000, rng=1
    )
    assert_uniform(result.null_distribution, math.comb(sum(sizes), sizes[0]))


def test_splits_within_strata_and_of_clusters():
    data = tuple(np.split(2.0 ** np.arange(10), [4]))
    run = lambda **design: rs.permutation_test(
        data, "mean_diff", exact=False, n_resamples=50_000, rng=1, **design
    )
    assert_uniform(run(strata=list("abbbaaabbb")).null_distribution, 4 * 20)
    assert_uniform(run(cluster=list("abbbccdeef")).null_distribution, 15)


def marks(sizes, marked, resamples):
    """Which rows of strata of these sizes are in the first group, in each resample."""
    strata = np.repeat(range(len(sizes)), sizes)
    first = np.concatenate([np.arange(n) < k for n, k in zip(sizes, marked, strict=True)])
    # Each outcome marks one row, so its sum says whether that row is in the first group.
    rows, labels = np.eye(len(strata)), np.r_[strata[first], strata[~first]]
    options = {"strata": labels, "n_resamples": resamples, "exact": False, "rng": 1}
    result = rs.permutation_test(
        (rows[first], rows[~first]), "mean_diff", keep_null=True, pooled=True, **options
    )
    found = result.null_distribution > 0
    assert (found @ np.eye(len(sizes))[strata] == marked).all()
    return found


def test_splits_of_short_and_long_strata_in_one_tile():
    sizes, marked = [3, 70, 5, 64, 2, 40], [1, 30, 4, 2, 1, 20]
    shares = np.repeat(np.divide(marked, sizes), sizes)
    assert marks(sizes, marked, 9999).mean(0) == pytest.approx(shares, abs=0.02)


def test_small_strata_that_share_a_word_are_uniform_and_independent():
    sizes = [10, 2, 3, 1, 9, 4, 4, 10, 8, 7, 2, 5, 11, 6, 2, 3, 10]
    marked = [5, 1, 2, 1, 1, 0, 2, 9, 3, 3, 1, 2, 2, 3, 2, 1, 4]
    found = np.split(marks(sizes, marked, 40_000), np.cumsum(sizes[:-1]), axis=1)
    ways = list(map(math.comb, sizes, marked))
    for at in range(len(sizes) - 1):
        assert_uniform(np.hstack(found[at : at + 2]), ways[at] * ways[at + 1])


@pytest.mark.parametrize("statistic", ["f", "welch_f"])
@pytest.mark.parametrize("clustered", [False, True])
def test_three_groups_in_very_many_strata_replay(statistic, clustered):
    rng = np.random.default_rng(1)
    data = np.split(rng.gamma(2, size=5004), [900, 2502])
    units = np.arange(5004) // (1 + clustered)
    options = {"strata": rng.integers(700, size=5004)[units], "center": None, "studentize": False}
    options["cluster"] = units if clustered else None
    result = rs.permutation_test(data, statistic, n_resamples=21, rng=1, **options)
    expected = [
        stats.f_oneway(*result.resample(i), equal_var=statistic == "f")[0] for i in range(21)
    ]
    assert result.null_distribution == pytest.approx(expected, rel=1e-8)


def test_a_large_table_is_bootstrapped_as_multinomial_rows():
    counts = np.array([[300_000, 500_000, 200_100, 50], [60_500, 99_000, 40_000, 25]])
    draws = rs.bootstrap(rs.table(counts), "chi2", n_resamples=50_000, rng=1).bootstrap_distribution
    rng = np.random.default_rng(1)
    tables = np.array([rng.multinomial(row.sum(), row / row.sum(), 50_000) for row in counts])
    expected = tables.sum(0) * tables.sum(2, keepdims=True) / counts.sum()
    assert stats.ks_2samp(draws, ((tables - expected) ** 2 / expected).sum((0, 2))).pvalue > 1e-4


def test_flips_groups_and_pairings():
    run = lambda *given, **options: (
        rs.permutation_test(
            *given, exact=False, n_resamples=50_000, rng=1, **options
        ).null_distribution
    )
    assert_uniform(run(2.0 ** np.arange(7), "mean"), 2**7)
    assert_uniform(run((np.arange(5), 5.0 ** np.arange(5)), "slope"), 120)
    groups = np.split(np.random.default_rng(1).normal(size=6), [1, 3])
    assert_uniform(run(groups, "f").round(8), 60)
    assert_uniform(run(groups, lambda *parts, axis: np.concatenate(parts, axis)), 720)


@pytest.mark.parametrize("sizes", [(30, 970), (300, 700), (9000, 31_000)])
def test_large_splits_give_hypergeometric_counts(sizes):
    n, marked = sum(sizes), sum(sizes) // 3
    # The marked rows lie together, so any favour for a word or a tile would show.
    flags = np.roll(np.arange(n) < marked, n // 5)
    null = rs.permutation_test(
        tuple(np.split(flags, sizes[:1])), "mean_diff", exact=False, n_resamples=40_000, rng=1
    ).null_distribution
    counts = ((null + marked / sizes[1]) / (1 / sizes[0] + 1 / sizes[1])).round()
    values = np.unique(counts)
    chances = stats.hypergeom.pmf(values, n, marked, sizes[0])
    assert_law(counts, values, chances / chances.sum())


@pytest.mark.parametrize("n", [7, 999, 10_000])
@pytest.mark.parametrize("event", [1, 2], ids=["counted", "drawn"])
def test_bootstrap_counts_are_binomial(n, event):
    x = event * np.roll(np.arange(n) < n // 3, n // 5)
    counts = (rs.bootstrap(x, n_resamples=40_000, rng=1).bootstrap_distribution * n / event).round()
    values = np.unique(counts)
    chances = stats.binom.pmf(values, n, n // 3 / n)
    assert_law(counts, values, chances / chances.sum())


@pytest.mark.parametrize("statistic", ["median", "iqr", "min", "max", rs.stats.quantile(0.3)])
def test_the_quantile_shortcut_has_the_law_of_all_resamples(statistic):
    x = np.array([1.0, 2, 4, 8, 16, 32])
    levels = {"median": 0.5, "min": 0, "max": 1, "iqr": [0.25, 0.75]}.get(statistic, 0.3)
    every = np.quantile(x[np.indices([6] * 6).reshape(6, -1)], levels, axis=0)
    values, counts = np.unique(
        (np.diff(every, axis=0) if statistic == "iqr" else every).round(9), return_counts=True
    )
    draws = rs.bootstrap(x, statistic, n_resamples=200_000, rng=1).bootstrap_distribution
    assert_law(draws, values, counts / 6**6)


@pytest.mark.parametrize(
    "counts", [[[3, 4], [6, 2]], [[682, 161], [127, 339]], [[5, 95], [95, 1805]]]
)
def test_sampled_tables_follow_the_exact_law(counts):
    (a, b), (c, d) = counts
    draws = rs.permutation_test(
        rs.table(counts), "risk_diff", exact=False, n_resamples=100_000, rng=1
    ).null_distribution
    first = np.arange(max(0, a - d), min(a + b, a + c) + 1)
    assert_law(
        draws,
        first / (a + b) - (a + c - first) / (c + d),
        stats.hypergeom.pmf(first, a + b + c + d, a + c, a + b),
    )


def test_stationary_blocks_have_geometric_lengths():
    result = rs.bootstrap(
        np.arange(5000), lambda x: x.mean(), scheme=rs.Blocks(4), n_resamples=20, rng=1
    )
    ends = np.flatnonzero(
        np.diff(np.concatenate([result.resample(i) for i in range(20)])) % 5000 != 1
    )
    lengths = Counter(np.diff(ends))
    assert [lengths[k] / len(ends) for k in (1, 2, 3, 8)] == pytest.approx(
        stats.geom.pmf([1, 2, 3, 8], 0.25), abs=0.012
    )


@pytest.mark.parametrize("draw", [rs.indices.bootstrap, rs.indices.permutation])
def test_neighbouring_seeds_and_resamples_are_independent(draw):
    grid = np.array([draw(6, 200, rng=seed)[:, -1] for seed in range(400)])
    for first, second in (
        (grid[::2], grid[1::2]),
        (grid[:, ::2], grid[:, 1::2]),
        (grid[1::2, :-1], grid[::2, 1:]),
    ):
        assert_uniform((6 * first + second).ravel(), 36)


def test_draws_are_stable_across_releases():
    assert rs.indices.bootstrap(10, 1, rng=1).tolist() == [[3, 7, 8, 9, 3, 7, 1, 4, 3, 0]]
    assert rs.indices.permutation(10, 1, rng=1, start=5).tolist() == [
        [1, 7, 9, 4, 6, 0, 8, 2, 5, 3]
    ]
    x = np.arange(20_000) % 101
    assert rs.bootstrap(
        x, n_resamples=2, method="percentile", rng=1
    ).bootstrap_distribution.tolist() == [50.2961, 49.96605]
    assert rs.permutation_test(
        (x[:5000], x[5000:]), "rank_sum", n_resamples=2, rng=1
    ).null_distribution.tolist() == [50570102.5, 49565260.0]
