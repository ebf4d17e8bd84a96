"""A run that is spread over processes has the bits of a local one."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
from distributed import Client, LocalCluster

import reshuffle as rs
from test_runs import RUNS, WIDE, A, B, distribution

FIT = rs.LinearModel.from_arrays(np.column_stack([np.ones(60), WIDE[:, :2]]), WIDE[:, 2:])
SINGLE = rs.LinearModel.from_arrays(np.column_stack([np.ones(60), WIDE[:, :2]]), WIDE[:, 2])
STOP = rs.stop.precision(0.3)
CALLS = RUNS | {
    "counts": lambda **options: rs.bootstrap(
        rs.table([[80, 30], [60, 50]]), "odds_ratio", **options
    ),
    "nested": lambda **options: rs.bootstrap(
        A[:20], lambda x, axis: x.std(axis), method="studentized", **options
    ),
    "parametric": lambda **options: rs.bootstrap(
        A, scheme=rs.Parametric(lambda rng: rng.gamma(2, size=300)), **options
    ),
    "listed": lambda **options: rs.permutation_test((A[:5], B[:7]), **options),
    "counted": lambda **options: rs.permutation_test((A[:15], B[:15]), exact=True, **options),
    "stopped": lambda **options: rs.permutation_test((WIDE[:25], WIDE[25:]), stop=STOP, **options),
    "stopped callable": lambda **options: rs.permutation_test(
        (A, B), lambda a, b: a.mean() - b.mean(), stop=STOP, **options
    ),
    "coefficients": lambda **options: FIT.permutation_test(adjust="maxT_stepdown", **options),
    "terms": lambda **options: SINGLE.anova(stop=STOP, **options),
    "pairs": lambda **options: SINGLE.bootstrap("pairs", **options),
    "one wild coefficient": lambda **options: SINGLE.bootstrap(terms="x1", **options),
    "wild": lambda **options: FIT.bootstrap("wild", **options),
    "coverage": lambda **options: rs.coverage(
        lambda rng: rng.normal(size=9), "mean", 0, n_simulations=150, **options
    ),
    "power": lambda **options: rs.power(
        lambda rng: list(rng.normal(size=(2, 20))), n_simulations=150, **options
    ),
}


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("executor", ["pool", "client"])
def test_the_result_is_the_local_one(name, executor, request):
    local = CALLS[name](n_resamples=301, rng=1)
    spread = CALLS[name](
        n_resamples=301, rng=1, executor=request.getfixturevalue(executor), workers=3
    )
    assert spread.to_dict() == local.to_dict()
    assert spread.summary() == local.summary()
    if name not in ("coverage", "power", "counted"):
        np.testing.assert_array_equal(distribution(spread), distribution(local))


def test_native_work_really_leaves_the_process_and_results_outlive_the_executor():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = rs.bootstrap(A, executor=pool, rng=1)
    assert result.interval("bca") == rs.bootstrap(A, method="bca", rng=1).confidence_interval
    for name in ("mean", "columns", "welch", "stopped", "terms", "pairs", "coverage"):
        with pytest.raises(RuntimeError, match="after shutdown"):
            CALLS[name](executor=pool)


def dying_once(marker):
    caller = os.getpid()

    def statistic(x):
        time.sleep(0.001)
        if os.getpid() != caller and x[0] == A[:20].max() and not marker.exists():
            marker.touch()
            os._exit(1)
        return x.mean()

    return statistic


def test_dask_replaces_a_lost_worker(client, tmp_path):
    options = {"n_resamples": 400, "method": "percentile", "rng": 1}
    result = rs.bootstrap(A[:20], dying_once(tmp_path / "died"), executor=client, **options)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(
        distribution(result), distribution(rs.bootstrap(A[:20], lambda x: x.mean(), **options))
    )


def test_a_pool_that_loses_a_worker_gives_an_error(tmp_path):
    with (
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(BrokenProcessPool),
    ):
        rs.bootstrap(A[:20], dying_once(tmp_path / "died"), n_resamples=400, executor=pool, rng=1)


def test_an_exception_comes_back_with_its_resample(pool):
    with pytest.raises(ZeroDivisionError) as caught:
        rs.bootstrap([1, 2, 3], lambda x: 1 / int(np.ptp(x)), executor=pool, rng=1)
    first = np.flatnonzero(np.ptp(rs.indices.bootstrap(3, 99, rng=1), axis=1) == 0)[0]
    assert caught.value.__notes__ == [f"raised on resample {first}"]


def test_dask_gets_large_data_once(client, monkeypatch):
    sizes, submit = [], client.submit

    def measured(function, *arguments):
        sizes.append(sum(len(each) for each in arguments if isinstance(each, bytes)))
        return submit(function, *arguments)

    monkeypatch.setattr(client, "submit", measured)
    x, options = np.resize(A, 200_000), {"n_resamples": 99, "workers": 4, "rng": 1}
    assert (
        rs.bootstrap(x, executor=client, **options).to_dict()
        == rs.bootstrap(x, **options).to_dict()
    )
    assert len(sizes) == 4
    assert max(sizes) < 1000


@pytest.mark.parametrize("statistic", ["'mean'", "lambda x: x.mean()"])
def test_ctrl_c_stops_the_parts_on_a_thread_pool(statistic):
    code = f"""
import concurrent.futures, signal, numpy as np, reshuffle as rs
x = np.random.default_rng(0).normal(size=10**6)
signal.signal(signal.SIGALRM, signal.default_int_handler)
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    try:
        signal.alarm(1)
        rs.bootstrap(x, {statistic}, n_resamples=10**7, method="percentile", executor=pool)
    except KeyboardInterrupt:
        print("heard")
"""
    # Left running, the parts would hold the pool open for hours.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stdout == "heard\n"
