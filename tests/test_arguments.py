"""What a callable is handed, and that each option of the data is obeyed or refused."""

import array

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from pytest import approx

import reshuffle as rs

pytestmark = pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture
def g():
    return np.random.default_rng(0)


def test_a_frame_in_a_tuple_is_a_matrix(g):
    d = pd.DataFrame(g.normal([0, 10], size=(30, 2)))
    assert np.shape(rs.bootstrap((d,), lambda a: np.mean(a), n_resamples=99).standard_error) == (2,)


USERS = np.repeat(np.arange(6), [1, 2, 3, 1, 2, 3])
NAMES = [f"u{user}" for user in USERS]
IDS = {
    "integers": lambda: pd.Series(USERS),
    "nullable": lambda: pd.Series(USERS, dtype="Int32"),
    "floats": lambda: pd.Series(USERS / 2),
    "long": lambda: pd.Series(2**63 - 1 - USERS),
    "text": lambda: pd.Series(NAMES),
    "categories": lambda: pd.Series(NAMES, dtype="category"),
    "dates": lambda: pd.Series(pd.to_datetime(USERS, unit="D", utc=True)),
    "polars text": lambda: pl.Series(NAMES),
    "polars categories": lambda: pl.Series(NAMES, dtype=pl.Categorical),
    "polars enum": lambda: pl.Series(NAMES, dtype=pl.Enum(sorted(set(NAMES)))),
    "polars dates": lambda: pl.Series(USERS).cast(pl.Date),
    "arrow integers": lambda: pa.array(USERS, pa.int16()),
    "arrow dictionary": lambda: pa.array(NAMES).dictionary_encode(),
}


def frame_with(ids):
    make = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(ids), pa.table)
    return make({"user": ids, "origin": USERS + 100})


def as_list(column):
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def total_per_user(frame):
    """Checks that each id marks one whole copy of one user."""
    ids, origins = as_list(frame["user"]), as_list(frame["origin"])
    for user, origin in set(zip(ids, origins, strict=True)):
        assert ids.count(user) == np.count_nonzero(origin == USERS + 100)
    return sum(origins) / len(set(ids))


@pytest.mark.parametrize("make", IDS.values(), ids=IDS)
def test_copies_of_a_cluster_have_ids_of_the_same_type(make):
    frame, options = frame_with(make()), {"n_resamples": 20, "rng": 1, "method": "percentile"}
    result = rs.bootstrap(frame, total_per_user, cluster="user", **options)
    totals = np.bincount(USERS, USERS + 100)
    expected = rs.bootstrap(totals, lambda x: x.mean(), **options).bootstrap_distribution
    assert result.bootstrap_distribution == approx(expected)
    drawn = result.resample(3)
    assert total_per_user(drawn) == approx(expected[3])
    kind = lambda column: type(column.type if isinstance(frame, pa.Table) else column.dtype)
    assert kind(drawn["user"]) is kind(frame["user"])
    pairs = lambda rows: list(zip(as_list(rows["origin"]), as_list(rows["user"]), strict=True))
    assert dict(pairs(drawn)[::-1]).items() <= dict(pairs(frame)).items()


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("method", ["bca", "studentized"])
def test_copies_under_nested_resamples_and_a_narrow_dtype(make, method):
    frame = frame_with(make((250 + USERS).astype(np.uint8)))
    for labels in (frame["user"], 250 + USERS):
        rs.bootstrap(frame, total_per_user, cluster=labels, method=method, n_resamples=4, rng=1)


def test_copies_in_a_tuple_of_frames():
    frame = frame_with(pd.Series(NAMES))
    gap = lambda a, b: total_per_user(a) - total_per_user(b)
    options = {"n_resamples": 20, "method": "percentile", "rng": 1}
    result = rs.bootstrap((frame[:6], frame[6:]), gap, cluster=frame.user, **options)
    assert [half.user.nunique() for half in result.resample(0)] == [3, 3]


def test_copies_of_a_cluster_in_the_index():
    frame = frame_with(pd.Series(NAMES)).set_index("user")
    count = lambda rows: len(rows.groupby(level="user"))
    for each in (frame, frame.set_index("origin", append=True, drop=False)):
        users = each.index.get_level_values("user")
        result = rs.bootstrap(each, count, cluster=users, n_resamples=20, method="percentile")
        assert set(result.bootstrap_distribution) == {6}


@each_library
@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True), ("ham", "spam")])
def test_a_metric_reads_classes_of_any_type(make, no, yes):
    truth, guess = [yes, yes, yes, yes, no, no] * 4, [yes, yes, no, no, no, yes] * 4
    frame = make({"truth": truth, "guess": guess, "score": np.arange(24) / 24})

    def precision(y_true, y_pred, yes=yes):
        return np.mean(y_true[y_pred == yes] == yes)

    def covariance(y_true, y_score):
        return np.cov(y_true, y_score)[0, 1]

    flags = np.equal(truth, yes) * 1.0
    for call in (rs.jackknife, rs.permutation_test):
        assert call(frame, precision, y="truth", x="guess").estimate == approx(2 / 3)
        assert call((truth, guess), precision).estimate == approx(2 / 3)
    for x, values in (("guess", np.equal(guess, yes)), ("score", np.arange(24) / 24)):
        result = rs.jackknife(frame, covariance, y="truth", x=x, event=yes)
        assert result.estimate == approx(covariance(flags, values))


def test_sequences_of_the_standard_library_are_samples():
    assert rs.jackknife((array.array("d", [1, 2, 6]),), np.mean).estimate == 3


def test_event_under_chi2():
    arm, y = np.repeat(["a", "b"], 30), np.array(list("xyy" * 10 + "xzz" * 10))
    assert rs.permutation_test((arm, y), "chi2", event="x").pvalue == approx(1)
    assert rs.permutation_test(rs.table(pd.crosstab(arm, y)), event="x").pvalue == approx(1)


BEFORE, AFTER = np.repeat([0, 1], 30), np.repeat([0, 1, 0, 1], [25, 5, 5, 25])
FRAME = pd.DataFrame({"time": BEFORE, "ill": AFTER, "id": [*range(30)] * 2, "note": "text"})
METRIC = lambda y_true, y_pred: np.mean(y_true == y_pred)


@pytest.mark.parametrize(
    ("data", "statistic", "options", "cause"),
    [
        ((BEFORE, AFTER), "chi2", {"paired": True}, "paired"),
        ((BEFORE, AFTER), "chi2", {"permutation_type": "samples"}, "paired"),
        (FRAME, "chi2", {"y": "ill", "x": "time", "paired": "id"}, "paired"),
        ((BEFORE, AFTER), "chi2", {"axis": 1}, "axis"),
        ((BEFORE, AFTER), "pearson", {"axis": None}, "axis"),
        (((BEFORE, AFTER),), "ratio_of_sums", {"axis": 1}, "axis"),
        (np.c_[BEFORE, AFTER], "mean", {"paired": True}, "paired"),
        (FRAME, "mean", {"y": "ill", "axis": None}, "axis"),
        (FRAME, "mean_diff", {"y": "ill", "x": "time", "levels": {0, 1}}, "levels"),
        ((FRAME, FRAME), lambda a, b: 1.0, {"event": 1}, "event"),
        ((FRAME, FRAME), lambda a, b: 1.0, {"axis": 1}, "axis"),
        (FRAME, METRIC, {"y": "ill"}, "x="),
        (FRAME, METRIC, {"y": "ill", "x": "time", "levels": [0, 1]}, "levels"),
        (FRAME, METRIC, {"y": "ill", "x": "time", "per": "id"}, "per"),
        (FRAME, METRIC, {"y": "ill", "x": "time", "paired": "id"}, "paired"),
        ((BEFORE, AFTER), METRIC, {"permutation_type": "independent"}, "y_true"),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(data, statistic, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        rs.permutation_test(data, statistic, **options)
