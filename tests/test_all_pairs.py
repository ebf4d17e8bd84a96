"""Tests of association between the broadcast columns of two matrices."""

import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reshuffle as rs

rng = np.random.default_rng(1)
X, Y = rng.normal(size=(30, 40)), rng.normal(size=(30, 3))
PAIRS = X[:, :, None], Y[:, None]
OPTIONS = {"n_resamples": 499, "keep_null": False, "rng": 1}


def written_out(data):
    return tuple(array.copy() for array in np.broadcast_arrays(*data))


@pytest.mark.parametrize("statistic", ["pearson", "spearman", "slope"])
@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown", "fdr"])
@pytest.mark.parametrize("data", [PAIRS, PAIRS[::-1], (X, Y[:, :1]), (Y[:, :1], X)])
def test_broadcast_columns_are_shared_and_change_no_result(data, adjust, statistic):
    shared, apart = (
        rs.permutation_test(each, statistic, adjust=adjust, **OPTIONS)
        for each in (data, written_out(data))
    )
    assert shared.plan.kernel == "f32_screen" or adjust == "maxT_stepdown"
    assert_allclose(shared.statistic, apart.statistic)
    assert_array_equal(shared.pvalue, apart.pvalue)
    assert_array_equal(shared.adjusted_pvalue, apart.adjusted_pvalue)
    for ours, theirs in zip(shared.resample(3), apart.resample(3), strict=True):
        assert type(ours) is np.ndarray
        assert_array_equal(np.broadcast_to(ours.T, theirs.T.shape), theirs.T)


def test_pairs_are_never_written_out():
    result = rs.permutation_test((X[:, :, None], X[:, None]), "pearson", **OPTIONS)
    assert_allclose(result.statistic, np.corrcoef(X.T))
    assert len(pickle.dumps(result)) < 30 * 40 * 40 * 8


def test_pairs_in_other_processes():
    options = OPTIONS | {"adjust": "maxT"}
    with ProcessPoolExecutor(1) as pool:
        remote = rs.permutation_test(PAIRS, "pearson", executor=pool, workers=2, **options)
    here = rs.permutation_test(PAIRS, "pearson", **options)
    assert_array_equal(remote.adjusted_pvalue, here.adjusted_pvalue)


def test_pairs_lose_the_rows_that_have_no_stratum():
    strata = np.where(np.arange(30) == 4, np.nan, np.arange(30) % 2)
    shared, apart = (
        rs.permutation_test(each, "pearson", strata=strata, nan_policy="omit", **OPTIONS)
        for each in (PAIRS, written_out(PAIRS))
    )
    assert_array_equal(shared.pvalue, apart.pvalue)
