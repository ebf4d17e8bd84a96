"""Data as users hold it gives the result of clean data, or an error that names the cause."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import reshuffle as rs

X = np.array([2.0, 4, 3, 9, 5, 7, 1, 12])
Y = np.array([6.0, 11, 8, 14, 10, 3, 13, 15])
STATISTICS = pytest.mark.parametrize(
    "statistic", ["mean", lambda x: np.mean(x)], ids=["built-in", "callable"]
)


def answers(x, statistic="mean", null_value=3, **options):
    interval = rs.bootstrap(x, statistic, n_resamples=499, rng=1, **options)
    return interval.to_dict(), rs.permutation_test(
        x, statistic, null_value=null_value, **options
    ).pvalue


def read_only(array):
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1)


FORMS = {
    "list": X.tolist(),
    "tuple": tuple(X.tolist()),
    "strided": np.repeat(X, 2)[::2],
    "reversed": X[::-1].copy()[::-1],
    "read-only": read_only(X.copy()),
    "big-endian": X.astype(">f8"),
    "misaligned": misaligned(X),
    "uint8": X.astype(np.uint8),
    "big-endian int": X.astype(">i4"),
    "float16": X.astype(np.float16),
    "float32": X.astype(np.float32),
    "longdouble": X.astype(np.longdouble),
    "object": X.astype(object),
    "decimal": [Decimal(value) for value in X],
    "fraction": [Fraction(value) for value in X],
    "unmasked": np.ma.array(X),
    "pandas": pd.Series(X, index=list("abcdefgh")),
    "nullable": pd.Series(X, dtype="Int64"),
    "categorical": pd.Series(X, dtype="category"),
    "polars": pl.Series(X),
    "arrow": pa.array(X),
    "chunked": pa.chunked_array([X[:3], X[3:]]),
}


@STATISTICS
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_same_numbers(form, statistic):
    assert answers(FORMS[form], statistic) == answers(X, statistic)


@STATISTICS
def test_bools_and_ranges(statistic):
    assert answers(X > 4, statistic, 0) == answers(1.0 * (X > 4), statistic, 0)
    assert answers(range(9), statistic) == answers(np.arange(9.0), statistic)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "i2"])
def test_matrices_in_any_order(dtype):
    matrix = np.column_stack([X, Y, X * Y])
    expected = rs.bootstrap(matrix, rng=1).to_dict()
    assert rs.bootstrap(np.asfortranarray(matrix, dtype), rng=1).to_dict() == expected
    assert rs.bootstrap(matrix.T.astype(dtype, order="C"), axis=1, rng=1).to_dict() == expected


GAPS = {
    "nan": [*X, np.nan, np.nan],
    "none": [*X, None, None],
    "pd.NA": pd.Series([*X, None, None], dtype="Int64"),
    "pd.NA object": [*X, pd.NA, pd.NA],
    "polars": pl.Series([*X.astype(int).tolist(), None, None]),
    "arrow": pa.array([*X, None, None]),
    "masked": np.ma.array([*X, 5, 5], mask=[0] * 8 + [1, 1]),
    "masked int": np.ma.array([*X, 5, 5], int, mask=[0] * 8 + [1, 1]),
}


@STATISTICS
@pytest.mark.parametrize("form", GAPS)
def test_missing_values(form, statistic):
    for call in (rs.bootstrap, rs.permutation_test, rs.jackknife):
        with pytest.raises(ValueError, match=r"2 missing values.*nan_policy='omit'"):
            call(GAPS[form], statistic)
        assert call(GAPS[form], statistic, nan_policy="omit").n_omitted == 2
    assert answers(GAPS[form], statistic, nan_policy="omit") == answers(X, statistic)


@pytest.mark.filterwarnings("ignore:The statistic is undefined")
@pytest.mark.parametrize("statistic", ["mean", "mean_diff", "pearson", lambda a, b: np.mean(a - b)])
def test_a_gap_drops_its_whole_pair_with_its_labels(statistic):
    x, y, clusters = (
        np.insert(X, [0, 4], [np.nan, 1]),
        np.insert(Y, [0, 4], [1, np.nan]),
        list("cabbacdcdd"),
    )
    result = rs.bootstrap(
        (x, y),
        statistic,
        paired=True,
        cluster=clusters,
        nan_policy="omit",
        method="percentile",
        rng=1,
    )
    clean = rs.bootstrap(
        (X, Y), statistic, paired=True, cluster=list("abbadcdd"), method="percentile", rng=1
    )
    assert (result.n_omitted, result.to_dict()) == (2, clean.to_dict())


def test_missing_labels():
    strata = ["a", "b", None, "a", "b", "a", "b", "a"]
    with pytest.raises(ValueError, match="strata has 1 missing"):
        rs.bootstrap(X, strata=strata)
    assert rs.bootstrap(X, strata=strata, nan_policy="omit").estimate == pytest.approx(
        np.delete(X, 2).mean()
    )


def test_infinite_values():
    x = np.append(X, np.inf)
    with pytest.raises(ValueError, match="1 infinite values"):
        rs.permutation_test((x, Y))
    for statistic in ("rank_sum", "median_diff", "ks"):
        assert (
            rs.permutation_test((x, Y), statistic, exact=True).pvalue
            == rs.permutation_test((np.append(X, 99), Y), statistic, exact=True).pvalue
        )
    assert rs.bootstrap(x, "median", rng=1).estimate == 5


def test_unsigned_values_do_not_wrap_when_flipped():
    for statistic in ("mean", lambda x: x.mean()):
        assert rs.permutation_test(np.uint8([3, 5, 2, 7, 4]), statistic).pvalue_greater == 1 / 32


@pytest.mark.parametrize("statistic", ["mean_diff", "rank_sum", lambda a, b: a.mean() - b.mean()])
def test_float32_readings_are_the_readings_typed(statistic):
    a, b = [36.9, 37.1, 37.0, 37.2, 36.8, 37.1], [36.7, 36.9, 36.8, 37.0, 36.6, 36.9]
    expected = rs.permutation_test((a, b), statistic).pvalue
    assert rs.permutation_test((np.float32(a), np.float32(b)), statistic).pvalue == expected
    assert rs.permutation_test((np.float32(a), b), statistic).pvalue == expected


@pytest.mark.parametrize("factor", [1e-160, 1e160, np.pi * 1e-160, np.pi * 1e160])
def test_results_scale_with_the_data(factor):
    for statistic in ("mean", "std", "median"):
        for method in ("auto", "normal", "bca"):
            plain, scaled = (
                rs.bootstrap(x, statistic, method=method, rng=1) for x in (X, X * factor)
            )
            assert np.divide(
                [*scaled.confidence_interval, scaled.standard_error], factor
            ) == pytest.approx([*plain.confidence_interval, plain.standard_error], rel=1e-9)
    for statistic in ("welch_t", "var_ratio", "pearson", "f"):
        plain, scaled = (
            rs.permutation_test((X * by, Y * by), statistic, rng=1) for by in (1, factor)
        )
        assert (scaled.statistic, scaled.pvalue) == pytest.approx((plain.statistic, plain.pvalue))


@pytest.mark.parametrize("statistic", ["welch_t", "t", "var_ratio", "pearson", "skew_diff"])
def test_an_offset_costs_no_digits(statistic):
    plain, moved = (
        rs.permutation_test((X / 10 + by, Y / 10 + by), statistic, rng=1) for by in (0, 1e9)
    )
    assert (moved.statistic, moved.pvalue) == pytest.approx(
        (plain.statistic, plain.pvalue), rel=1e-12
    )


def test_groups_far_apart_keep_their_spreads():
    a, b = X * np.pi + 1e9, Y * np.pi
    result = rs.permutation_test((a, b), "var_ratio", center=None, exact=True)
    assert result.null_distribution[0] == pytest.approx(a.var() / b.var(), rel=1e-9)
    assert rs.jackknife(np.append(b, 1e15), "var").values[-1] == pytest.approx(b.var(ddof=1))


def test_the_callers_data_is_neither_changed_nor_shared():
    x, strata = X.copy(), np.arange(8) % 2
    results = [
        rs.bootstrap(x, each, strata=strata, method="percentile", rng=1)
        for each in ("mean", lambda x: x.mean())
    ]
    rs.permutation_test((x, x[::-1]), "var_ratio", center="mean")
    np.testing.assert_array_equal(x, X)
    before = [result.interval("bca") for result in results]
    x[:], strata[:] = 0, 0
    assert [result.interval("bca") for result in results] == before


def test_one_against_one_is_a_valid_test():
    result = rs.permutation_test(([2.5], [1.5]), "mean_diff")
    assert (result.pvalue_greater, result.pvalue_less) == (0.5, 1)
    assert "cannot fall below 1" in result.summary()


boot, permute = rs.bootstrap, rs.permutation_test
REFUSALS = [
    (lambda: boot([]), "data is empty"),
    (lambda: permute((X, [])), "sample 2 is empty"),
    (lambda: boot([np.nan], nan_policy="omit"), "empty once missing"),
    (lambda: boot([3.0]), "one observation"),
    (lambda: boot([3.0], lambda x: x.mean()), "one observation"),
    (lambda: boot(X, strata=range(8)), "in each stratum"),
    (lambda: boot(3.0), "array or a sequence"),
    (lambda: boot({"a": X}), "array or a sequence"),
    (lambda: boot([2**53 + 1, 1]), "9007199254740993, which float64 cannot hold"),
    (lambda: boot([2**53 + 1, 0.5]), "cannot hold"),
    (lambda: boot(pl.Series([2**53 + 1, None, 1]), nan_policy="omit"), "cannot hold"),
    (lambda: boot(["1", "1,5"]), "text such as '1,5'"),
    (lambda: boot(X + 1j), "complex"),
    (lambda: boot(X.astype("m8[s]")), "timedelta"),
    (lambda: boot((X, Y[:5]), paired=True), r"lengths are \[8, 5\]"),
    (lambda: boot((X, Y[:5]), "pearson"), r"lengths are \[8, 5\]"),
    (lambda: boot((X, Y)), "use 'mean_diff'"),
    (lambda: boot(X, "mean_diff"), "takes two samples"),
    (lambda: boot(X, "pearson"), "two columns"),
    (lambda: boot((X, Y), "relative_risk"), "event="),
    (lambda: boot((np.ones((4, 2)), np.ones((4, 3))), "mean_diff"), "different outcomes"),
    (lambda: boot(np.ones((4, 2)), axis=2), "axis is 2"),
    (lambda: boot(X, axis=1), "axis is 1"),
    (lambda: boot((pd.Series(X), pd.Series(Y)[::-1]), paired=True), "different indexes"),
    (lambda: boot(X, strata=[1, 2]), "2 labels for 8"),
    (lambda: boot(X, strata=[0, 1] * 4, cluster=[0, 0, 1, 1, 2, 2, 3, 3]), "nested in strata"),
    (lambda: permute((X, Y), cluster=[0, 1] * 8), "more than one group"),
    (lambda: boot(X, "meen"), "did you mean 'mean'"),
    (lambda: boot(X, rs.stats.quantile(50)), "from 0 to 1"),
    (lambda: boot(X, confidence_level=95), "such as 0.95"),
    (lambda: boot(X, n_resamples=0), "at least 1"),
    (lambda: boot(X, n_resamples=99.5), "whole number"),
    (lambda: boot(X, n_resamples=10**13), "the limit of"),
    (lambda: boot(X, lambda x: x.mean(), n_resamples=10**13), "limit"),
    (lambda: permute((X, Y), n_resamples=10**13), "limit of 100000000000"),
    (lambda: permute(tuple(np.random.default_rng(0).normal(size=(2, 200))), exact=True), "limit"),
    (lambda: rs.indices.bootstrap(10**6, 10**6), "limit"),
    (lambda: boot(X, method="bac"), "method must be one of"),
    (lambda: boot(X, alternative="two_sided"), "alternative must be one of"),
    (lambda: boot(X, scheme="wild"), "scheme must be"),
    (lambda: boot(X, scheme=rs.Blocks(20)), "block length"),
    (lambda: boot(X, scheme=rs.Blocks(2), method="studentized"), "independent draws"),
    (lambda: boot(X, nan_policy="propagate"), "nan_policy must be"),
    (lambda: boot(X, rng=-1), "negative"),
    (lambda: boot(X, rng=1, random_state=1), "only one"),
    (lambda: boot(X, workers=0), "workers must be at least 1"),
    (lambda: boot(X, y="a"), "needs data in one frame"),
    (lambda: boot(X, levels=(1, 2)), "levels picks groups"),
    (lambda: boot(X, pass_indices=True), "applies to a callable"),
    (lambda: permute((X, Y), adjust="holm"), "many outcomes"),
    (lambda: permute((X, Y), "f", two_sided="doubled"), "no direction"),
    (lambda: permute((X, Y), alternative="less", two_sided="doubled"), "one-sided"),
    (lambda: permute((X, Y), two_sided="reciprocal"), "applies to ratios"),
    (lambda: permute((X, Y), "var_ratio", null_value=2), "does not test"),
    (lambda: permute((X, Y), "mean_ratio", center="mean"), "spread or shape"),
    (lambda: permute((X, Y), "ks", alternative="less"), "upper tail counts"),
    (lambda: permute((X, Y), strata=[0] * 8 + [1] * 8), "cannot be rearranged"),
    (lambda: permute((X, Y), paired=X), "paired must be"),
    (lambda: boot(X, axis=None), "applies to a callable"),
    (lambda: permute(X, center="mean"), "center applies"),
    (lambda: permute(X, strata=[0, 1] * 4), "strata does not apply"),
    (lambda: permute((X, Y), paired=True, permutation_type="independent"), "break up"),
    (lambda: permute((X, Y), "mean_diff", permutation_type="pairings"), "pairings"),
    (lambda: permute(rs.table([[1, 2], [3, 4]]), strata=[0, 1]), "does not apply to a table"),
    (lambda: permute(rs.table([[1, 2], [3, 4]]), "median_diff"), "rows of data"),
    (lambda: permute(rs.table([[0, 0], [3, 4]])), "row 1 of the table is empty"),
    (lambda: rs.table([[1, -2], [3, 4]]), "not negative"),
    (lambda: rs.table([[1.5, 2], [3, 4]]), "whole numbers"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
