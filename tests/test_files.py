"""Frames as they come from a file give the right answer, or an error that shows the cell."""

import io
from decimal import Decimal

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


def test_record_batch():
    assert rs.bootstrap(pa.RecordBatch.from_pydict({"y": [1.0, 2, 6]}), y="y").estimate == 3


READERS = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text)),
    "polars": lambda text: pl.read_csv(text.encode()),
    "arrow": lambda text: pyarrow.csv.read_csv(io.BytesIO(text.encode())),
    "spreadsheet": lambda text: pd.read_csv(io.StringIO(text)).assign(
        bad=lambda frame: [cell if cell == "n.d." else float(cell) for cell in frame.bad]
    ),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        (None, {"y": "bad", "x": "arm"}),
        (None, {"y": "bad"}),
        (None, {"y": ["good", "bad"], "x": "arm"}),
        (None, {"y": "good", "x": "bad"}),
        ("slope", {"y": "good", "x": "bad"}),
        ("mean_diff", {"y": "bad", "x": "arm", "event": "-1.0"}),
        (lambda a, b: len(set(a)), {"y": "bad", "x": "arm"}),
        (lambda a, b: len(set(a)), {"y": "good", "x": "bad", "paired": True}),
        (lambda y_true, y_pred: np.mean(y_true == y_pred), {"y": "good", "x": "bad"}),
    ],
)
def test_a_stray_cell_is_shown(read, statistic, options):
    rows = [f"{'ab'[at % 2]},{at / 7},{'n.d.' if at == 9 else at % 5 - 1.0}" for at in range(60)]
    with pytest.raises(TypeError, match=r"'bad'.*'n\.d\.'"):
        rs.permutation_test(read("\n".join(["arm,good,bad", *rows])), statistic, **options)


@pytest.mark.parametrize("form", ["{}.5", "{},5", "{}%", "${}", "1 {}00"])
def test_numbers_that_are_all_text_are_no_categories(form):
    frame = pd.DataFrame({"arm": list("ab") * 10, "y": [form.format(at) for at in range(20)]})
    with pytest.raises(TypeError, match="numbers as text"):
        rs.permutation_test(frame, y="y", x="arm")


def test_categories_and_groups_may_look_like_numbers(g):
    frame = pd.DataFrame({"dose": ["0.5", "1", "2", "placebo"] * 9, "kids": ["0", "1", "2+"] * 12})
    tested = rs.permutation_test(frame.assign(y=g.normal(size=36)), y="y", x="dose")
    assert "9 + 9 + 9 + 9" in tested.summary()
    assert rs.permutation_test(frame, "chi2", y="kids", x="dose").statistic == approx(0)
    assert rs.permutation_test(frame.astype("category"), y="kids", x="dose").statistic == approx(0)


@each_library
@pytest.mark.parametrize("typo", ["Café", "CAFÉ", " café", "café\xa0", "cafe\u0301", "\ufeffcafé"])
def test_look_alike_labels(make, typo):
    labels, y = [typo, *["tea", "café"] * 6], np.arange(13.0) ** 2
    frame = make({"drink": labels, "y": y, "arm": list("ab" * 7)[:13]})
    for options in (
        {"y": "y", "x": "drink"},
        {"y": "drink", "x": "arm"},
        {"y": "drink", "x": "arm", "event": "café"},
    ):
        with pytest.raises(ValueError, match="differ only by"):
            rs.permutation_test(frame, **options)
    with pytest.raises(ValueError, match="differ only by"):
        rs.permutation_test(rs.table(pd.crosstab(np.array(labels), y > 30)))
    picked = rs.permutation_test(frame, y="y", x="drink", levels=["tea", "café"])
    assert picked.statistic == approx(stats.ttest_ind(y[1::2], y[2::2], equal_var=False).statistic)
    assert rs.jackknife(frame, y="drink", event="tea").estimate == approx(6 / 13)
    assert len(rs.jackknife(frame, y="y", cluster="drink").values) == 3


@pytest.mark.parametrize(
    "labels", ["AA Aa aa", "AA aa", "A a", "AaBb aabb AABB", "AA Aa aa unknown", "A/A A/a a/a"]
)
def test_genotypes_are_groups(g, labels):
    labels = labels.split()
    y = g.normal(size=(5, len(labels)))
    result = rs.permutation_test(pd.DataFrame({"y": y.ravel(), "x": labels * 5}), "f", y="y", x="x")
    assert result.statistic == approx(stats.f_oneway(*y.T).statistic)


@pytest.mark.parametrize(
    "labels", [["M", "F", "m"], ["AA", "AG", "aa"], ["AA", "Aa", "Aa "], [1, 2, "1"]]
)
def test_short_labels_can_be_mistyped_too(g, labels):
    with pytest.raises(ValueError, match="differ only by"):
        rs.permutation_test(pd.DataFrame({"y": g.normal(size=15), "x": labels * 5}), y="y", x="x")


@pytest.mark.parametrize(
    "dtype",
    ["Sparse[float]", "Sparse[int]", ">f8", ">i4", "f2", "Int8", "Float32", object, Decimal],
)
def test_numbers_of_any_dtype(g, dtype):
    x, y = pd.Series(np.arange(21.0) % 6), g.normal(size=21)
    frame = pd.DataFrame({"x": x.map(Decimal) if dtype is Decimal else x.astype(dtype), "y": y})
    slope = stats.linregress(x, y).slope
    assert rs.jackknife(frame, "slope", y="y", x="x").estimate == approx(slope)
    fitted = rs.jackknife(frame, lambda x, y: np.polyfit(x, y, 1)[0], y="y", x="x", paired=True)
    assert fitted.estimate == approx(slope)
    assert rs.permutation_test(frame, y="x").statistic == approx(stats.ttest_1samp(x, 0).statistic)
    assert len(rs.jackknife(frame, y="y", cluster="x").values) == 6


@each_library
def test_frames_and_models_share_no_memory(g, make):
    y, ids = g.normal(size=20), np.arange(20) // 2
    frame = make({"y": y, "id": ids})
    fit = rs.lm("y ~ 1", frame)
    result = rs.bootstrap(
        (frame,), lambda f: np.mean(np.asarray(f["y"])), axis=None, n_resamples=99
    )

    def answers():
        replay = np.asarray(result.resample(0)[0]["y"]).tolist()
        return replay, fit.bootstrap(cluster="id", n_resamples=99, rng=1).summary()

    before = answers()
    y[:], ids[:] = 0, np.arange(20) % 3
    assert answers() == before
