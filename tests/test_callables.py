"""Python statistics, and calls written for SciPy."""

import collections
import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reshuffle as rs

rng = np.random.default_rng(0)
X, Y = rng.gamma(2, size=(2, 12))
CUBE = rng.normal(size=(2, 3, 9))


def test_plain_and_vectorised_callables_see_the_same_resamples():
    plain = rs.bootstrap(X, lambda x: x.mean(), rng=1)
    assert rs.bootstrap(
        X, lambda x, axis: x.mean(axis), rng=1
    ).bootstrap_distribution == pytest.approx(plain.bootstrap_distribution)
    assert X[rs.indices.bootstrap(12, 9999, rng=1)].mean(1) == pytest.approx(
        plain.bootstrap_distribution
    )
    assert (
        rs.bootstrap(X, lambda data, rows: data[rows].mean(), pass_indices=True, rng=1).to_dict()
        == plain.to_dict()
    )


def handed(run, data, **options):
    """Each sample of five resamples, as a statistic gets them."""
    seen = []

    def keep(*samples):
        seen.append(samples)
        return len(seen)

    run(data, keep, n_resamples=5, rng=1, **options)
    return np.array(seen[-5:]).swapaxes(0, 1)


@pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
@pytest.mark.parametrize("n", [13, 181, 182, 5001, 140_003])
@pytest.mark.parametrize("samples", [1, 2, 3])
@pytest.mark.parametrize("strata", [1, 2])
def test_paired_samples_take_the_rows_that_indices_gives(n, samples, strata):
    data = np.random.default_rng(n).normal(size=(samples, n))
    labels = np.arange(n) % 2 if strata > 1 else None
    found = handed(rs.bootstrap, tuple(data), paired=True, strata=labels, method="percentile")
    assert (found == data[:, rs.indices.bootstrap(n, 5, rng=1, strata=labels)]).all()


@pytest.mark.filterwarnings("ignore::reshuffle.ResamplingWarning")
@pytest.mark.parametrize("n", [13, 64, 203, 16_391])
def test_flips_and_swaps_are_those_that_built_ins_see(n):
    x, y = np.random.default_rng(n).normal(size=(2, n))
    built_in = rs.permutation_test((x, y), "mean", paired=True, exact=False, n_resamples=5, rng=1)
    (flipped,) = handed(rs.permutation_test, x - y, exact=False)
    first, second = handed(rs.permutation_test, (x, y), paired=True, exact=False)
    assert flipped.mean(1) == pytest.approx(built_in.null_distribution)
    assert (first - second == flipped).all()
    assert (first + second == x + y).all()


def with_a_local_axis(x):
    axis = -1
    return x.mean(axis)


@pytest.mark.parametrize(
    ("statistic", "takes_batches"),
    [
        (lambda x, *, axis: x.mean(axis), True),
        (lambda x, *rest, axis=0, **others: x.mean(axis), True),
        (functools.partial(lambda scale, x, axis: scale * x.mean(axis), 1), True),
        (functools.wraps(np.mean)(lambda *given, **named: np.mean(*given, **named)), True),
        (lambda x, **others: x.mean(), False),
        (with_a_local_axis, False),
    ],
)
def test_only_a_parameter_named_axis_asks_for_batches(statistic, takes_batches):
    result = rs.bootstrap(X, statistic, rng=1)
    assert result._call.callback.caller.vectorized == takes_batches
    assert result.standard_error == pytest.approx(rs.bootstrap(X, np.mean, rng=1).standard_error)


Both = collections.namedtuple("Both", "mean sd")


@pytest.mark.parametrize(
    ("statistic", "names"),
    [
        (lambda x: [x.mean(), x.std()], ("0", "1")),
        (lambda x: {"mean": x.mean(), "sd": x.std()}, ("mean", "sd")),
        (
            lambda x: dict(
                sorted({"mean": x.mean(), "sd": x.std()}.items(), reverse=bool(x[0] != X[0]))
            ),
            ("mean", "sd"),
        ),
        (lambda x: pd.Series({"mean": x.mean(), "sd": x.std()}), ("mean", "sd")),
        (lambda x: Both(x.mean(), x.std()), ("mean", "sd")),
        (lambda x, axis: {"mean": x.mean(axis), "sd": x.std(axis)}, ("mean", "sd")),
        (lambda x, axis: np.stack([x.mean(axis), x.std(axis)], axis=-1), ("0", "1")),
    ],
)
@pytest.mark.parametrize("batch", [None, 2])
def test_vector_values_keep_their_names(statistic, names, batch):
    result = rs.bootstrap(X, statistic, n_resamples=199, batch=batch, rng=1)
    alone = rs.bootstrap(X, lambda x: x.std(), n_resamples=199, rng=1)
    assert result.names == names
    assert np.array(result.confidence_interval)[:, 1] == pytest.approx(alone.confidence_interval)


def test_a_callable_may_spoil_its_arguments_and_reuse_its_output():
    out, x = np.zeros(2), X.copy()

    def careless(x):
        out[:] = x.mean(), x.max()
        x[:] = 0
        return out

    for call, column in ((rs.bootstrap, "low"), (rs.permutation_test, "pvalue")):
        expected = call(X, lambda x: [x.mean(), x.max()], rng=1)
        assert call(x, careless, rng=1).to_dict()[column] == expected.to_dict()[column]
    np.testing.assert_array_equal(x, X)


def test_an_exception_is_its_own_and_carries_the_resample():
    calls = iter(range(100))
    with pytest.raises(ZeroDivisionError) as caught:
        rs.bootstrap(X, lambda x: 1 / (next(calls) - 43))
    assert caught.value.__notes__ == ["raised on resample 42"]


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda x: np.unique(x), r"shape \(12,\) on the data, but \(\d+,\) on resample 0"),
        (lambda x: 1.0 if len(set(x)) == 12 else [1.0, 2.0], r"shape \(\) on the data, but \(2,\)"),
        (lambda x: 1.0 if len(set(x)) == 12 else None, "must return a real number"),
        (lambda x: "1.5", "must return a real number"),
        (lambda x: 1j, "must return a real number"),
        (lambda x: np.nan, "undefined"),
        (lambda x, axis: x.mean(), "must reduce along axis"),
    ],
)
def test_unusable_returns(statistic, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rs.bootstrap(X, statistic)


def test_samples_of_any_objects():
    words = ["a", "bb", "cccc", "dd", "eeeeeee"]
    expected = rs.bootstrap([len(word) for word in words], lambda x: x.mean(), rng=1).to_dict()
    for objects in (words, [dict.fromkeys(range(len(word))) for word in words]):
        assert (
            rs.bootstrap(
                objects, lambda items: np.mean([len(item) for item in items]), rng=1
            ).to_dict()
            == expected
        )
    gap = lambda a, b: len("".join(a)) / 2 - len("".join(b)) / 3
    assert rs.permutation_test((words[:2], words[2:]), gap).pvalue_less == 2 / 10


def test_text_that_looks_like_numbers_stays_text():
    assert rs.bootstrap(["1", "22", "333"], lambda items: len("".join(items)), rng=1).estimate == 6


def test_a_bare_matrix_and_axis_none_hand_over_whole_rows():
    rows = np.column_stack([X, Y])
    expected = rs.bootstrap(
        (X, Y), lambda x, y: np.corrcoef(x, y)[0, 1], paired=True, n_resamples=99, rng=1
    )
    for data, axis in ((rows, 0), ((rows,), None)):
        result = rs.bootstrap(
            data, lambda rows: np.corrcoef(rows.T)[0, 1], axis=axis, n_resamples=99, rng=1
        )
        assert result.confidence_interval == pytest.approx(expected.confidence_interval)


@pytest.mark.parametrize(
    "statistic",
    [np.std, stats.skew, lambda x: x.std(), lambda x, axis: np.stack([x.mean(axis), x.std(axis)])],
)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scipys_bootstrap_calls(statistic, axis):
    data = (np.moveaxis(CUBE, -1, axis),)
    count = (
        1500 if statistic.__name__ == "<lambda>" and statistic.__code__.co_argcount == 1 else 20_000
    )
    ours, theirs = (
        call(data, statistic, axis=axis, method="percentile", n_resamples=count, rng=1)
        for call in (rs.bootstrap, stats.bootstrap)
    )
    assert ours.bootstrap_distribution.shape == theirs.bootstrap_distribution.shape
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=5 / np.sqrt(count))
    assert ours.confidence_interval.high == pytest.approx(
        theirs.confidence_interval.high, abs=8 / np.sqrt(count)
    )


def test_scipys_bca_for_two_samples():
    statistic = lambda a, b, axis: a.mean(axis) / b.std(axis)
    ours, theirs = (
        call(
            [X, Y],
            statistic,
            method="BCa",
            n_resamples=200_000,
            random_state=np.random.RandomState(1),
        )
        for call in (rs.bootstrap, stats.bootstrap)
    )
    assert ours.confidence_interval == pytest.approx(tuple(theirs.confidence_interval), rel=0.02)


@pytest.mark.parametrize("statistic", [np.std, "median", lambda x: x.std()])
def test_bootstrap_result_continues_a_run(statistic):
    first = rs.bootstrap((X,), statistic, n_resamples=300, rng=1)
    longer = rs.bootstrap(
        (X,), statistic, n_resamples=200, bootstrap_result=first, rng=np.random.default_rng(5)
    )
    np.testing.assert_array_equal(
        longer.bootstrap_distribution,
        rs.bootstrap(X, statistic, n_resamples=500, rng=1).bootstrap_distribution,
    )
    again = rs.bootstrap((X,), statistic, n_resamples=0, bootstrap_result=first, method="basic")
    assert again.confidence_interval == first.interval("basic")
    with pytest.raises(ValueError, match="other data"):
        rs.bootstrap((Y,), statistic, bootstrap_result=first)


def spread_of_means(*samples, axis):
    return sum(weight * sample.mean(axis) ** 2 for weight, sample in enumerate(samples, 1))


def joint(*samples, axis):
    return np.prod(np.broadcast_arrays(*samples), axis=0).sum(axis)


@pytest.mark.parametrize(
    ("kind", "data", "statistic"),
    [
        ("independent", (X[:4], Y[:5]), spread_of_means),
        ("independent", (X[:2], Y[:3], X[5:8]), spread_of_means),
        ("independent", (CUBE[..., :4], CUBE[0, :, 4:]), spread_of_means),
        ("samples", (X[:8] - 1,), np.mean),
        ("samples", (X[:7], Y[:7]), spread_of_means),
        ("samples", (X[:4], Y[:4], X[8:]), spread_of_means),
        ("samples", (CUBE[..., :5], CUBE[..., 4:]), spread_of_means),
        ("pairings", (X[:6],), lambda x, axis: x @ Y[:6]),
        ("pairings", (X[:4], Y[:4]), joint),
        ("pairings", (X[:3], Y[:3], X[9:]), joint),
    ],
)
def test_scipys_exact_tests(kind, data, statistic):
    options = {
        "permutation_type": kind,
        "n_resamples": np.inf,
        "alternative": "greater",
        "axis": -1,
    }
    ours, theirs = (
        call(data, statistic, **options) for call in (rs.permutation_test, stats.permutation_test)
    )
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert ours.pvalue == pytest.approx(theirs.pvalue)
    if kind != "pairings" or len(data) == 1:
        assert np.sort(ours.null_distribution, axis=0) == pytest.approx(
            np.sort(theirs.null_distribution, axis=0)
        )
    sampled = rs.permutation_test(
        data, statistic, **options | {"n_resamples": 20_000}, exact=False, rng=1
    )
    assert sampled.pvalue == pytest.approx(theirs.pvalue, abs=0.016)


def test_bootstrap_result_refuses_what_merely_has_the_same_estimate():
    x = [1, 2, 3, 4, 5]
    for statistic, data, other in (
        ("median", [1, 2, 3, 4, 500], "median"),
        (lambda x: x.mean(), x, lambda x: np.median(x)),
    ):
        with pytest.raises(ValueError, match="other data, or another statistic"):
            rs.bootstrap(data, other, bootstrap_result=rs.bootstrap(x, statistic, n_resamples=99))


PAIRS = np.arange(20.0), np.arange(20.0) + 4 * np.sin(np.arange(20))


@pytest.mark.parametrize("verb", [rs.bootstrap, rs.permutation_test])
@pytest.mark.parametrize(
    "statistic", [lambda a, b: np.corrcoef(a, b)[0, 1], lambda a, b, axis: np.median(a - b, axis)]
)
def test_a_statistic_of_rows_is_not_given_independent_samples(verb, statistic):
    with pytest.raises(ValueError, match="paired=True"):
        verb(PAIRS, statistic, n_resamples=99)
    assert verb(PAIRS, statistic, n_resamples=99, paired=True).n_resamples == 99


@pytest.mark.parametrize(
    "statistic",
    [
        lambda a, b: (a - b).mean(),
        lambda a, b: a[:5].sum() - b.sum(),
        lambda a, b: (a - b[::-1]).sum() + 0.1,
    ],
)
def test_other_statistics_of_equal_samples_are_not_taken_for_paired(statistic):
    data = tuple(np.random.default_rng(1).permuted([PAIRS[1] / 7] * 2, axis=1))
    assert rs.bootstrap(data, statistic, method="percentile", n_resamples=99).standard_error > 0


def test_a_step_that_forgets_its_axis_does_not_pool_resamples():
    forgetful, right = (lambda x, axis: x.mean(axis) / x.std()), lambda x: x.mean() / x.std()
    ours, twin = (
        rs.bootstrap(PAIRS[1], each, n_resamples=99, rng=1) for each in (forgetful, right)
    )
    np.testing.assert_allclose(ours.bootstrap_distribution, twin.bootstrap_distribution)


@pytest.mark.parametrize("form", ["dict", "series", "frame"])
def test_names_are_matched_whatever_their_order_and_absent_ones_are_undefined(form):
    def shares(x):
        counts = pd.Series(x).value_counts()
        return {"dict": counts.to_dict(), "series": counts, "frame": counts.to_frame()}[form]

    x = np.array([1] * 10 + [2] * 9 + [3])
    with pytest.warns(rs.ResamplingWarning, match="undefined"):
        result = rs.bootstrap(x, shares, method="percentile", n_resamples=99, rng=1)
    counts = np.array([np.bincount(result.resample(i), minlength=4)[1:] for i in range(99)]).T
    np.testing.assert_array_equal(
        result.bootstrap_distribution.reshape(3, 99), np.where(counts, counts, np.nan)
    )


@pytest.mark.parametrize("data", [PAIRS[0], (np.c_[PAIRS],)])
@pytest.mark.parametrize("verb", [rs.bootstrap, rs.permutation_test, rs.jackknife])
def test_stop_iteration_reaches_the_caller(verb, data):
    supply = iter([1.0] * 9)
    with pytest.raises(StopIteration):
        verb(data, lambda x: x.mean() * next(supply))
