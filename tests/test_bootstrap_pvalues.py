"""The p-values of a bootstrap, and their adjustment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs

pytestmark = pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")

A, B = np.random.default_rng(1).gamma(3, size=(2, 14))
HITS, MISSES = 1.0 * (A > 2), 1.0 * (B > 4)
SITES = np.arange(28) % 3
METHODS = "auto percentile basic normal bc bca studentized expanded_percentile expanded_bca t"
CALLS = {
    **{name: ((A, B), "mean_ratio", {"method": name}) for name in METHODS.split()},
    "callable": (A, lambda x: x.std(), {}),
    "variance": (A, "var", {}),
    "pearson": ((A, B), "pearson", {}),
    "three values": ((A[:3], B[:3]), "mean_ratio", {}),
    "distance": ((A + 3, B), "f", {}),
    "mid_p": (HITS, "mean", {}),
    "score": ((HITS, MISSES), "odds_ratio", {}),
    "paired score": ((HITS, MISSES), "mean", {"paired": True}),
    "clustered score": ((HITS, MISSES), "risk_diff", {"cluster": np.arange(28) // 2}),
    "score in strata": ((HITS, MISSES), "odds_ratio", {"strata": SITES}),
    "order_statistics": (A, "median", {}),
    "strata": ((A, B), "var_ratio", {"strata": SITES}),
    "blocks": (A, "mean", {"scheme": rs.Blocks()}),
}


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("name", CALLS)
def test_a_limit_has_the_p_value_of_its_level(name, alternative):
    data, statistic, options = CALLS[name]
    options = options | {"alternative": alternative, "n_resamples": 999, "rng": 1}
    result = rs.bootstrap(data, statistic, **options)
    for alpha in (0.3, 0.02):
        for limit, outward in zip(result.interval(None, 1 - alpha), (-1e-7, 1e-7), strict=True):
            if np.isfinite(limit):
                inside, outside = (
                    rs.bootstrap(data, statistic, null_value=limit + step, **options).pvalue
                    for step in (-outward, outward)
                )
                assert outside - 1e-8 <= alpha <= inside + 1e-8
                # A flat stretch of the replicates makes the p-value jump.
                assert inside - outside < 0.01 or name in ("three values", "distance")


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_students_interval_gives_welchs_p_value(alternative):
    result = rs.bootstrap((A, B), "mean_diff", method="t", alternative=alternative)
    expected = stats.ttest_ind(A, B, equal_var=False, alternative=alternative)
    assert result.pvalue == pytest.approx(expected.pvalue)


def test_the_score_interval_gives_the_p_value_of_chi_square_however_small():
    for table in ([[3, 37], [11, 29]], [[0, 100], [60, 40]]):
        rows = np.sum(table)
        expected = stats.chi2.sf(stats.chi2_contingency(table, False)[0] * (rows - 1) / rows, 1)
        for name in ("risk_diff", "relative_risk", "odds_ratio"):
            assert rs.bootstrap(rs.table(table), name).pvalue == pytest.approx(expected, 1e-5, 0)


def test_which_statistics_have_a_null_value():
    null = lambda data, statistic, **more: rs.bootstrap(data, statistic, **more).null_value
    for name in ("mean_diff", "iqr_diff", "cohen_d", "slope", "pearson", "kendall"):
        assert null((A, B), name) == 0
    assert null((A, B), "mean", paired=True) == 0
    assert null((A, B), "var_ratio") == null((HITS, MISSES), "odds_ratio") == 1
    assert null((A, B), "ratio_of_sums") is null((A, B), "f") is null(A, lambda x: x.sum()) is None
    plain = rs.bootstrap(A)
    assert plain.pvalue is plain.adjusted_pvalue is None and "pvalue" not in plain.to_dict()
    with pytest.raises(ValueError, match="only against a null_value"):
        rs.bootstrap(np.c_[A, B], adjust="holm")
    with pytest.raises(ValueError, match="null_value must be a finite"):
        rs.bootstrap(A, null_value=np.nan)


@pytest.mark.parametrize("method", ["auto", "percentile", "normal", "bca", "studentized"])
def test_a_resampled_p_value_has_a_floor(method):
    result = rs.bootstrap((A + 100, B), "mean_diff", method=method, n_resamples=199, rng=1)
    assert result.pvalue == 1 / 200


def test_replicates_that_tie_with_the_null_value_count():
    a, b = np.repeat([0.1, 0.3], [8, 12]), np.repeat([0.1, 0.3], [12, 8])
    result = rs.bootstrap((a, b), "median_diff", method="percentile", rng=1)
    expected = 2 * np.mean(result.bootstrap_distribution < 1e-9)
    assert result.pvalue == pytest.approx(expected, abs=3e-4)


def test_small_groups_that_happen_to_lie_apart_get_no_tiny_p_value():
    data = np.random.default_rng(2).normal(size=(2, 6, 3000))
    result = rs.bootstrap(tuple(data), "mean_diff", n_resamples=4999, rng=1)
    assert np.sum(data[0].min(0) > data[1].max(0)) >= 2
    assert np.sum(result.pvalue <= 0.001) <= 4


@pytest.mark.parametrize("adjust", ["holm", "fdr"])
@pytest.mark.parametrize("outcomes", [100, 600])
def test_an_adjustment_draws_enough_to_find_strong_effects(outcomes, adjust):
    a, b = np.random.default_rng(3).normal(size=(2, 20, outcomes))
    a[:, :2] += 4
    result = rs.bootstrap((a, b), "mean_diff", adjust=adjust, rng=1)
    assert result.n_resamples == 200 * outcomes - 1
    assert_array_equal(np.flatnonzero(result.adjusted_pvalue < 0.05), [0, 1])
    assert result.pvalue[0] == 1 / (200 * outcomes)
    assert_allclose(result.interval(), result.confidence_interval)
    alone = rs.bootstrap((a[:, 0], b[:, 0]), "mean_diff", n_resamples=result.n_resamples, rng=1)
    assert_allclose(np.array(result.confidence_interval)[:, 0], alone.confidence_interval)
    assert rs.bootstrap((a, b), "mean_diff", adjust=adjust, n_resamples=9999).n_resamples == 9999


def test_a_callable_is_adjusted_without_its_undefined_outcomes():
    data = np.random.default_rng(4).normal(0.3, size=(30, 60))
    means = lambda x: np.append(x.mean(0), np.nan)
    result = rs.bootstrap(data, means, null_value=0, adjust="fdr", rng=1)
    assert result.bootstrap_distribution.shape == (61, 61 * 200 - 1)
    assert np.isnan(result.adjusted_pvalue[-1])
    assert_allclose(result.adjusted_pvalue[:-1], stats.false_discovery_control(result.pvalue[:-1]))
