"""Labels belong to their rows, whatever the order or the type that they come in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from pytest import approx
from scipy import stats

import reshuffle as rs

pytestmark = pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture
def g():
    return np.random.default_rng(0)


QUICK = {"n_resamples": 99, "rng": 1}
INDEXES = {
    "default": pd.RangeIndex(24),
    "text": pd.Index([f"r{at}" for at in range(24)]),
    "dates": pd.date_range("2020-01-01", periods=24),
    "two levels": pd.MultiIndex.from_product([range(4), range(6)], names=["a", "b"]),
}
CALLS = {
    "series": lambda d, ids: rs.bootstrap(d.y, cluster=ids, **QUICK),
    "frame": lambda d, ids: rs.bootstrap(d, y="y", strata=ids, **QUICK),
    "whole frame": lambda d, ids: rs.bootstrap(d, lambda f: f.y.mean(), strata=ids, **QUICK),
    "groups": lambda d, ids: rs.permutation_test(d, y="y", x="arm", strata=ids, **QUICK),
    "pairs": lambda d, ids: rs.jackknife((d.x.to_numpy(), d.y), "pearson", cluster=ids),
    "rows": lambda d, ids: rs.jackknife(((d.x, d.y),), "ratio_of_sums", cluster=ids),
    "turned": lambda d, ids: rs.jackknife((d[["x", "y"]].T,), axis=1, cluster=ids),
    "categories": lambda d, ids: rs.bootstrap((d.arm, d.y > 0), "chi2", strata=ids, **QUICK),
    "formula": lambda d, ids: rs.lm("y ~ x", d).bootstrap(cluster=ids, **QUICK),
    "arrays": lambda d, ids: rs.LinearModel.from_arrays(d[["x"]], d.y).anova(strata=ids, **QUICK),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_labels_follow_the_index_of_filtered_data(g, index, call):
    columns = {"y": g.normal(size=24), "x": g.uniform(1, 2, 24), "arm": list("ab") * 12}
    frame = pd.DataFrame(columns, index).assign(site=np.arange(24) // 6)
    some = frame.iloc[g.permutation(24)[:22]]
    expected = call(some, some.site.to_numpy()).summary()
    assert call(some, frame.site).summary() == expected
    assert call(some, some.site[::-1]).summary() == expected
    if index.nlevels > 1:
        assert call(some, frame.site.swaplevel()).summary() == expected
    with pytest.raises(ValueError, match="lacks 1 of the data's rows"):
        call(some, some.site.iloc[1:])


def test_labels_are_aligned_before_rows_are_omitted():
    frame = pd.DataFrame({"y": [1, np.nan, 3, 4, 21, 22, 23, 24], "site": list("nnnnssss")})
    result = rs.bootstrap(frame, y="y", strata=frame.site[::-1], nan_policy="omit", **QUICK)
    assert (result.resample(0) > 20).tolist() == [False] * 3 + [True] * 4


def test_ambiguous_indexes_are_refused(g):
    frame = pd.DataFrame({"y": g.normal(size=12), "site": np.arange(12) // 4})
    halves, twice = (frame.y[::2], frame.y[1::2]), pd.concat([frame, frame])
    for data, labels, cause in (
        (halves, frame.site, "either order"),
        ((frame.y, frame.y), frame.site, "either order"),
        (twice.y, twice.site.reset_index(drop=True), "either order"),
        (twice.y, twice.site[::-1], "duplicates"),
    ):
        with pytest.raises(ValueError, match=cause):
            rs.bootstrap(data, lambda *samples: samples[0].mean(), strata=labels)
    assert "3 strata" in rs.bootstrap(twice.y, strata=twice.site, **QUICK).summary()


LONG_IDS = {
    "list": list,
    "objects": lambda ids: np.array([np.nan, *ids[1:]], object),
    "masked": lambda ids: np.ma.array([0, *ids[1:]], mask=np.arange(len(ids)) == 0),
    "pandas array": lambda ids: pd.array(ids, "UInt64"),
    "pandas index": lambda ids: pd.Index(pd.array(ids, "Int64")),
    "pandas series": lambda ids: pd.Series(pd.array(ids, "Int64")),
    "pandas categorical": lambda ids: pd.Categorical(pd.array(ids, "Int64")),
    "pandas arrow": lambda ids: pd.arrays.ArrowExtensionArray(pa.array(ids)),
    "polars": pl.Series,
    "polars unsigned": lambda ids: pl.Series(ids, dtype=pl.UInt64) + 2**62,
    "arrow": pa.array,
    "arrow dictionary": lambda ids: pa.array(ids).dictionary_encode(),
}


@pytest.mark.parametrize("make", LONG_IDS.values(), ids=LONG_IDS)
def test_ids_never_pass_through_floats(g, make):
    small, y = np.arange(40) // 4, g.normal(size=40)
    ids = make([None, *(2**60 + small[1:]).tolist()])
    expected = rs.jackknife(y[1:], cluster=small[1:]).values
    assert rs.jackknife(y, cluster=ids, nan_policy="omit").values == approx(expected)
    fit = rs.LinearModel.from_arrays(np.ones(40), np.r_[np.nan, y[1:]], nan_policy="omit")
    assert "10 clusters" in fit.bootstrap(cluster=ids, **QUICK).summary()
    assert (rs.indices.permutation(39, 5, strata=ids[1:]) + 1) // 4 == approx(
        np.tile(small[1:], (5, 1))
    )


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_long_ids_name_groups_and_pairs(make):
    big = [2**60, 2**60 + 1, 2**60 + 2]
    frame = make(
        {
            "y": [1.0, 2, 4, 9, 5, 3, 0],
            "id": [*big, *big[::-1], None],
            "arm": [big[0]] * 3 + [big[1]] * 3 + [None],
        }
    )
    result = rs.jackknife(frame, y="y", x="arm", paired="id", nan_policy="omit")
    assert result.values == approx([-4, -3.5, -2.5])


def visits(no, yes):
    clicks = np.arange(100) % 50 < np.repeat([10, 20], 50)
    return pd.DataFrame({"arm": np.repeat(["a", "b"], 50), "click": np.where(clicks, yes, no)})


def risk(counts, **options):
    return rs.bootstrap(rs.table(counts), "relative_risk", **QUICK, **options).estimate


@pytest.mark.parametrize("margins", [{}, {"margins": True}, {"margins": True, "margins_name": "n"}])
@pytest.mark.parametrize("outcomes", [(False, True), (0, 1), (0.0, 1.0), ("no", "yes")])
def test_a_crosstab_is_read_as_its_rows_are(outcomes, margins):
    rows = visits(*outcomes)
    counts = pd.crosstab(rows.arm, rows.click, **margins)
    if outcomes[1] == "yes":
        with pytest.raises(ValueError, match=r"'no', 'yes'.*event="):
            risk(counts)
    else:
        assert risk(counts) == approx(0.5)
    assert risk(counts, event=outcomes[1], levels=["b", "a"]) == approx(2)
    assert risk(counts, event=outcomes[0]) == approx(40 / 30)
    expected = stats.chi2_contingency([[10, 40], [20, 30]], correction=False).statistic
    assert rs.permutation_test(rs.table(counts)).statistic == approx(expected)


@each_library
def test_a_table_may_name_its_groups_in_a_column(make):
    for arms in (["a", "b"], [0, 1]):
        assert risk(make({"arm": arms, "false": [40, 30], "true": [10, 20]})) == approx(0.5)
    three = make({"arm": ["a", "b"], "left": [30, 25], "died": [10, 20], "cured": [10, 5]})
    assert risk(three, event="died") == approx(0.5)
    assert risk(make({"died": [10, 20], "lived": [40, 30]})) == approx(0.5)


def test_a_table_without_labels_has_its_event_first():
    assert risk(pd.DataFrame([[10, 40], [20, 30]])) == approx(0.5)
    for option in ({"event": 1}, {"levels": [1, 0]}, {"axis": 1}):
        with pytest.raises(ValueError, match="does not apply to a table"):
            risk([[10, 40], [20, 30]], **option)


def test_a_table_that_counts_missing_labels():
    counts = pd.DataFrame([[40, 10, 3], [30, 20, 4]], ["a", "b"], [0, 1, np.nan])
    with pytest.raises(ValueError, match="missing"):
        risk(counts)
    assert risk(counts, nan_policy="omit") == approx(0.5)


@pytest.mark.parametrize("pairing", [{"paired": True}, {"permutation_type": "samples"}])
@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        (list("p" * 10 + "f" * 9 + "p" * 3 + "f" * 4), list("p" * 19 + "f" * 7), {"event": "p"}),
        (list("ppff"), list("pffp"), {"event": "p", "levels": ["p", "f"]}),
        ([0, 0, 1, 1], [0, 1, 1, 1], {}),
        ([1, 2, 3, 1, 2, 3], [2, 2, 3, 4, 3, 3], {}),
        ([1.5, 2.5, 3.1, 4.2], [1.7, 2.9, 3.0, 4.9], {}),
    ],
)
def test_paired_columns_of_a_wide_frame(first, second, options, pairing):
    frame = pd.DataFrame({"first": first, "second": second})
    with pytest.raises(ValueError, match="paired columns as a tuple"):
        rs.permutation_test(frame, y="second", x="first", **options, **pairing)


def test_levels_vouches_for_groups_that_are_coded_as_the_outcome_is():
    frame = pd.DataFrame({"time": [0] * 4 + [1] * 4, "ill": [1, 1, 1, 0, 0, 0, 1, 0]})
    assert rs.jackknife(frame, y="ill", x="time", paired=True, levels=[0, 1]).estimate == 0.5


def test_labels_and_names_are_shown_without_numpy_types(g):
    arms, names = np.array(list("ab") * 6), np.array(["u", "v"])
    frame = pd.DataFrame(g.normal(size=(12, 2)), columns=pd.Index(list(names), dtype=object))
    frame["arm"] = pd.Series(list(arms), dtype=object)
    frame["dose"] = pd.Series(list(np.arange(12) // 6), dtype=object)
    for options in (
        {"y": names, "x": "arm", "levels": np.unique(arms)},
        {"y": names[0], "x": "dose", "levels": np.arange(2)},
        {"y": "arm", "x": "dose", "event": arms[0]},
    ):
        result = rs.permutation_test(frame, **options)
        assert "np." not in result.summary() + repr(result.names)
    for options in ({"x": arms[0]}, {"x": "arm", "levels": names}, {"x": "arm", "event": arms[0]}):
        with pytest.raises(ValueError) as caught:
            rs.permutation_test(frame, y=names[0], **options)
        assert "np." not in str(caught.value)


@each_library
def test_times_a_nanosecond_apart_are_two_groups(make):
    frame = make({"y": [1.0, 2, 4, 9], "time": np.array([1, 1, 2, 2], "M8[ns]")})
    assert rs.jackknife(frame, "mean_diff", y="y", x="time").estimate == -5
