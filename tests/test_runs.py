"""Threads, batches, processes and signals never change a result."""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reshuffle as rs

rng = np.random.default_rng(0)
A, B, LONG, WIDE = (rng.gamma(2, size=size) for size in (300, 700, 20_000, (60, 50)))
LABELS = rng.integers(0, 40, 1000)

RUNS = {
    "mean": lambda **options: rs.bootstrap(LONG, **options),
    "ratio": lambda **options: rs.bootstrap((A, B), "var_ratio", strata=LABELS, **options),
    "median": lambda **options: rs.bootstrap(A, "median", **options),
    "ranks": lambda **options: rs.bootstrap((A, B[:300]), "spearman", **options),
    "blocks": lambda **options: rs.bootstrap(LONG, scheme=rs.Blocks(), **options),
    "bayesian": lambda **options: rs.bootstrap(B, scheme="bayesian", **options),
    "smooth median": lambda **options: rs.bootstrap(A, "iqr", scheme="bayesian", **options),
    "trimmed": lambda **options: rs.bootstrap(B, rs.stats.trimmed_mean(0.1), **options),
    "medians": lambda **options: rs.permutation_test((A, B), "brown_forsythe", **options),
    "columns": lambda **options: rs.bootstrap(WIDE, **options),
    "callable": lambda **options: rs.bootstrap(A, lambda x, axis: x.mean(axis), **options),
    "welch": lambda **options: rs.permutation_test((A, LONG), **options),
    "flips": lambda **options: rs.permutation_test(LONG - 2, **options),
    "groups": lambda **options: rs.permutation_test((A, B, A + 0.1), **options),
    "pairings": lambda **options: rs.permutation_test((A, B[:300]), "pearson", **options),
    "ks": lambda **options: rs.permutation_test((A, B), "ks", **options),
    "table": lambda **options: rs.permutation_test(
        rs.table([[80, 30, 44], [60, 50, 41]]), exact=False, **options
    ),
    "step-down": lambda **options: rs.permutation_test(
        (WIDE[:25], WIDE[25:]), adjust="maxT_stepdown", **options
    ),
    "tested callable": lambda **options: rs.permutation_test(
        (A, B), lambda a, b: a.max() - b.mean(), **options
    ),
}


def distribution(result):
    return (
        result.bootstrap_distribution.T
        if isinstance(result, rs.BootstrapResult)
        else result.null_distribution
    )


@pytest.mark.parametrize("name", RUNS)
def test_workers_and_batch_change_no_bit(name):
    first = RUNS[name](n_resamples=1500, rng=5, workers=1)
    for options in ({"workers": 2}, {"workers": 7, "batch": 33}, {"batch": 1}):
        other = RUNS[name](n_resamples=1500, rng=5, **options)
        np.testing.assert_array_equal(distribution(other), distribution(first))
        assert other.to_dict() == first.to_dict()


@pytest.mark.parametrize("name", RUNS)
def test_a_longer_run_begins_with_the_shorter_and_the_seed_replays(name):
    short = RUNS[name](n_resamples=101)
    np.testing.assert_array_equal(
        distribution(RUNS[name](n_resamples=700, rng=short.seed))[:101], distribution(short)
    )


@pytest.mark.parametrize("name", RUNS)
def test_results_survive_pickle_and_deepcopy_and_are_immutable(name):
    result = RUNS[name](n_resamples=99, rng=1)
    for other in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert other.summary() == result.summary()
        np.testing.assert_array_equal(distribution(other), distribution(result))
        with pytest.raises(ValueError, match="read-only"):
            distribution(other)[0] = 0
    with pytest.raises(AttributeError, match="immutable"):
        result.seed = 2


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.SeedSequence,
        np.random.RandomState,
        np.random.PCG64,
        lambda seed: seed + 2**70,
    ],
)
def test_numpy_generators_yield_a_seed(make):
    first, again, other = (rs.bootstrap(A, rng=make(seed)) for seed in (1, 1, 2))
    assert first.seed == again.seed != other.seed
    assert rs.bootstrap(A, random_state=first.seed).confidence_interval == first.confidence_interval


def threaded_call():
    return rs.bootstrap(LONG, n_resamples=2000, rng=1, workers=2).confidence_interval


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_forked_child_gives_the_same_result():
    expected = threaded_call()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_call).get(60) == expected


def test_python_threads_give_the_same_result():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: threaded_call(), range(8))) == {threaded_call()}


@pytest.mark.parametrize(
    "endless",
    [
        lambda: rs.permutation_test((A, B), n_resamples=10**11, exact=False),
        lambda: rs.bootstrap(LONG, "kurtosis", n_resamples=10**7),
        lambda: rs.permutation_test((WIDE[:25], WIDE[25:]), n_resamples=10**11, exact=False),
    ],
)
def test_ctrl_c_ends_a_native_run_which_holds_no_gil(endless):
    # The timer's thread needs the GIL to send the signal.
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless()
    assert rs.bootstrap([1, 2, 3], rng=1).estimate == 2


@pytest.mark.parametrize("statistic", ["kurtosis", lambda x: x.mean()])
def test_progress_bar(statistic, capsys):
    rs.bootstrap(LONG, statistic, n_resamples=9999, method="percentile", workers=1, progress=True)
    assert "resampling" in capsys.readouterr().err
    rs.bootstrap(A, statistic)
    assert not capsys.readouterr().err


def test_arrays_need_no_import_beyond_numpy():
    code = "import sys, reshuffle as rs; rs.bootstrap([1, 2, 4]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"narwhals", "tqdm", "cloudpickle", "pandas", "scipy"} & set(loaded.stdout.split())
