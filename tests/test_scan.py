"""Scans of many predictors, the screen of a model's tests, and responses that are read in place."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import reshuffle as rs
from reshuffle._control import FORCED_KERNEL

fit = rs.LinearModel.from_arrays
FEW = {"n_resamples": 499, "rng": 3}


def study(rows=41, predictors=37, responses=3, seed=1):
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))])
    x = 1.0 * rng.binomial(2, 0.35, (rows, predictors))
    x[:, ::3] += rng.normal(size=x[:, ::3].shape)
    y = rng.standard_t(4, (rows, responses)) + covariates[:, 1:2]
    y[:, 0] += x[:, -1]
    return covariates, x, y


def assert_same(first, second):
    for name in ("pvalue", "pvalue_greater", "pvalue_less", "adjusted_pvalue"):
        assert_array_equal(getattr(first, name), getattr(second, name), name)
    assert_allclose(first.statistic, second.statistic, 1e-9)


def in_double_precision(call, **options):
    token = FORCED_KERNEL.set("permuted_predictor")
    try:
        result = call(**options)
    finally:
        FORCED_KERNEL.reset(token)
    assert result.plan.kernel == "permuted_predictor"
    return result


def assert_screen_is_exact(call, **options):
    options = FEW | {"keep_null": False} | options
    screened = call(**options)
    assert screened.plan.kernel == "f32_screen"
    assert_same(screened, in_double_precision(call, **options))


@pytest.mark.parametrize("rows", [23, 130, 2100])
@pytest.mark.parametrize("robust", ["auto", False])
@pytest.mark.parametrize("adjust", [None, "maxT", "maxT_stepdown"])
def test_the_screen_gives_the_results_of_double_precision(rows, robust, adjust):
    covariates, x, y = study(rows, 2, 70)
    y[:, 5] *= 1e-30
    y[0, 6], y[:, 7] = 1e7, y[:, 7] > 1
    model = fit(np.column_stack([x, covariates]), y)
    options = {"method": "smith", "robust": robust, "adjust": adjust, "terms": ["x0", "x1"]}
    for alternative in ("two-sided", "less"):
        assert_screen_is_exact(model.permutation_test, alternative=alternative, **options)
    assert_screen_is_exact(model.anova, **options)
    scan = fit(covariates, x).scan
    assert_screen_is_exact(scan, X=y, robust=robust, adjust=adjust, family="outcome")


def test_the_screen_serves_signs_and_strata():
    covariates, x, y = study(40, 1, 50)
    model = fit(np.column_stack([x, covariates]), y)
    assert_screen_is_exact(model.permutation_test, adjust="maxT")
    assert_screen_is_exact(model.permutation_test, terms="x0", strata=np.arange(40) % 3)


def test_classical_max_t_moves_the_predictor_unless_a_method_is_named():
    covariates, x, y = study(30, 1, 20)
    model = fit(np.column_stack([x, covariates]), y)
    options = FEW | {"terms": "x0", "robust": False, "adjust": "maxT"}
    result = model.permutation_test(**options)
    assert model.permutation_test(**options, method="freedman_lane").plan.scheme == "freedman_lane"
    residuals = y - covariates @ np.linalg.lstsq(covariates, y)[0]
    moved = np.array([result.resample(i) for i in range(499)])
    maxima = abs(np.corrcoef(moved, residuals.T)[:499, 499:]).max(axis=1)
    observed = abs(result.statistic[0]) / np.sqrt(result.statistic[0] ** 2 + 26)
    assert_allclose(result.adjusted_pvalue[0], (1 + (maxima[:, None] >= observed).sum(0)) / 500)


@pytest.mark.parametrize("options", [{}, {"alternative": "less"}, {"strata": np.arange(41) % 2}])
def test_a_classical_scan_is_freedman_lane_on_each_predictor(options):
    covariates, x, y = study()
    options = FEW | {"method": "freedman_lane"} | options
    result = fit(covariates, y).scan(x, keep_null=False, **options)
    assert result.pvalue.shape == (37, 3)
    for at, column in enumerate(x.T):
        model = fit(np.column_stack([column, covariates]), y)
        single = model.permutation_test(terms="x0", **options)
        assert_array_equal(result.pvalue[at], single.pvalue[0])
        for name in ("statistic", "estimate", "parametric_pvalue", "sum_sq", "residual_sum_sq"):
            assert_allclose(getattr(result, name)[at], getattr(single, name)[0], 1e-8)
        assert_allclose(result.standard_error[at], model.standard_errors[0], 1e-8)


@pytest.mark.parametrize("cluster", [None, np.arange(41) % 9])
def test_the_default_scan_has_the_pivot_of_the_default_test(cluster):
    covariates, x, y = study(predictors=5)
    result = fit(covariates, y).scan(x, cluster=cluster, rng=1)
    for at, column in enumerate(x.T):
        model = fit(np.column_stack([column, covariates]), y)
        single = model.permutation_test(terms="x0", cluster=cluster, rng=2)
        assert_allclose(result.pivot[at], single.pivot[0], 1e-9)
        assert_allclose(result.pvalue[at], single.pvalue[0], atol=0.06)


@pytest.mark.parametrize("family", ["all", "outcome"])
def test_max_t_over_every_order_of_the_residuals(family):
    rng = np.random.default_rng(4)
    covariates = np.column_stack([np.ones(7), np.arange(7) < 3])
    x, y = rng.normal(size=(7, 20)), rng.normal(size=(7, 2))
    clear = np.eye(7) - covariates @ np.linalg.pinv(covariates)
    moved = clear @ (clear @ y)[list(itertools.permutations(range(7)))]
    x_left = clear @ x / np.linalg.norm(clear @ x, axis=0)
    r = abs(x_left.T @ (moved / np.linalg.norm(moved, axis=1, keepdims=True)))
    maxima = r.max(axis=(1, 2) if family == "all" else 1, keepdims=True)
    options = {"robust": False, "family": family, "keep_null": False}
    result = fit(covariates, y).scan(x, adjust="maxT", **options)
    assert result.exact
    assert_allclose(result.pvalue, (r >= r[0] - 1e-12).mean(axis=0))
    assert_allclose(result.adjusted_pvalue, (maxima >= r[0] - 1e-12).mean(axis=0))
    reported = np.sort(result.max_distribution.reshape(5040, -1), axis=0)
    assert_allclose(reported, 5**0.5 * np.sort(maxima.reshape(5040, -1), axis=0))


def test_step_down_and_fdr_within_each_response():
    covariates, x, y = study()
    scan = fit(covariates, y).scan
    result = scan(x, adjust="maxT_stepdown", family="outcome", **FEW)
    for at in range(3):
        order = np.argsort(abs(result.pivot[:, at]))
        maxima = np.maximum.accumulate(abs(result.null_distribution[:, order, at]), axis=1)
        raw = (1 + (maxima >= abs(result.pivot[order, at])).sum(axis=0)) / 500
        assert_allclose(result.adjusted_pvalue[order, at], np.maximum.accumulate(raw[::-1])[::-1])
    for family, axis in (("outcome", 0), ("all", None)):
        result = scan(x, adjust="fdr", family=family, **FEW)
        expected = stats.false_discovery_control(result.pvalue, axis=axis)
        assert_allclose(result.adjusted_pvalue, expected.reshape(37, 3))


def test_holm_draws_on_for_the_pairs_in_doubt():
    covariates, x, y = study(predictors=150, responses=2)
    y[:, 1] += 9 * x[:, 8]
    result = fit(covariates, y).scan(x, adjust="holm", robust=False, rng=1)
    assert result.n_resamples[8, 1] > 9999 == np.median(result.n_resamples)
    assert result.adjusted_pvalue[8, 1] <= 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"adjust": "maxT", "keep_null": False},
        {"adjust": "maxT_stepdown", "family": "outcome", "keep_null": False},
        {"stop": rs.stop.precision(0.3)},
    ],
)
def test_a_scan_depends_on_the_seed_alone(options):
    covariates, x, y = study(rows=300, predictors=90)
    scan, options = fit(covariates, y).scan, options | {"n_resamples": 2999, "rng": 1}
    alone = scan(x, workers=1, **options)
    assert_same(alone, scan(x, workers=3, batch=77, **options))
    with ThreadPoolExecutor(2) as pool:
        assert_same(alone, scan(x, executor=pool, workers=3, **options))


def test_predictors_in_several_blocks_share_their_maxima():
    covariates, x, y = study(rows=3000, predictors=600, responses=1)
    result = fit(covariates, y[:, 0]).scan(x, adjust="maxT", n_resamples=99, rng=1)
    maxima = abs(result.null_distribution).max(axis=1, keepdims=True)
    assert_allclose(result.adjusted_pvalue, (1 + (maxima >= abs(result.pivot)).sum(axis=0)) / 100)


def test_what_the_model_fits_has_no_result():
    covariates, x, y = study(predictors=4)
    x[:, 0], x[:, 2], y[:, 1] = 2, covariates[:, 1] + 1, covariates[:, 2]
    with pytest.warns(rs.ResamplingWarning, match="no result"):
        result = fit(covariates, y).scan(x, adjust="maxT", **FEW)
    assert_array_equal(np.isfinite(result.pvalue), np.outer([0, 1, 0, 1], [1, 0, 1]))


def test_frames_are_named_and_aligned_and_lose_the_rows_that_the_model_omits():
    covariates, x, y = study(predictors=3)
    frame = pd.DataFrame({"y": y[:, 0], "z": covariates[:, 1]}, index=np.arange(41) + 100)
    frame.loc[100, "z"] = np.nan
    variants = pd.DataFrame(x, frame.index, ["a", "b", "c"])[::-1]
    result = rs.lm("y ~ z", frame, nan_policy="omit").scan(variants, adjust="maxT", **FEW)
    assert_same(result, fit(covariates[1:, :2], y[1:, 0]).scan(x[1:], adjust="maxT", **FEW))
    assert result.names == ("a", "b", "c") == tuple(result.to_dict()["name"])
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((40, 2))}, "one row per observation"),
        ({"X": np.ones((41, 0))}, "a column for each"),
        ({"X": np.full((41, 2), np.nan)}, "predictor 0 has 41 values that are missing"),
        ({"X": sparse.csc_array((41, 40_000_000))}, "limited to"),
        ({"family": "gene"}, "family"),
        ({"adjust": rs.TFCE()}, "cannot be a map"),
        ({"method": "smith"}, "freedman_lane"),
        ({"adjust": "maxT_stepdown"}, "one response"),
    ],
)
def test_refusals(change, message):
    covariates, x, y = study()
    with pytest.raises(ValueError, match=message):
        fit(covariates, y).scan(**{"X": x} | change)


TRIALS = {
    "X": np.arange(82.0).reshape(41, 2) ** 2,
    "adjust": "holm",
    "family": "outcome",
    "method": "freedman_lane",
    "robust": False,
    "strata": np.arange(41) % 2,
    "cluster": np.arange(41) % 12,
    "alternative": "less",
    "two_sided": "doubled",
    "n_resamples": 99,
    "rng": 4,
}


@pytest.mark.parametrize("name", TRIALS)
def test_an_option_changes_the_pvalues(name):
    covariates, x, y = study(predictors=2)
    scan, options = fit(covariates, y).scan, FEW | {"X": x, "adjust": "fdr"}
    changed = scan(**options | {name: TRIALS[name]})
    assert (changed.adjusted_pvalue != scan(**options).adjusted_pvalue).any()
    assert "Freedman-Lane" in str(changed)


def mapped(values, path):
    np.save(path / "values.npy", values)
    return np.load(path / "values.npy", mmap_mode="r+")


STORES = {
    "csr": lambda values, _: sparse.csr_array(values),
    "csc": lambda values, _: sparse.csc_matrix(values),
    "mapped": mapped,
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_matrices_in_place_give_the_dense_answers(store, dtype, tmp_path):
    covariates, _, y = study()
    counts = np.random.default_rng(1).poisson(0.6, (41, 20)).astype(dtype)
    stored, options = store(counts, tmp_path), FEW | {"adjust": "maxT"}
    scan = fit(covariates, y).scan
    assert_same(scan(stored, **options), scan(1.0 * counts, **options))
    frame = pd.DataFrame({"z": covariates[:, 1]})
    ours, dense = (rs.lm("~ z", frame, y=each) for each in (stored, counts))
    assert_array_equal(ours.residuals, dense.residuals)
    assert_same(ours.anova(**options), dense.anova(**options))
    assert_array_equal(*(each.bootstrap(**FEW).confidence_interval for each in (ours, dense)))


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_responses_in_place_may_have_gaps_but_may_not_change(store, tmp_path):
    covariates, _, y = study()
    y[7, 1] = np.nan
    stored = store(y, tmp_path)
    with pytest.raises(ValueError, match=r"1 missing value .*column 1"):
        fit(covariates, stored)
    model = fit(covariates, stored, nan_policy="omit")
    assert_array_equal(model.coefficients, fit(covariates, y, nan_policy="omit").coefficients)
    drawn = model.bootstrap("pairs", **FEW)
    stored[0, 0] = 5
    for call in (
        model.anova,
        model.bootstrap,
        lambda: model.scan(y[:, 0]),
        lambda: drawn.resample(0),
    ):
        with pytest.raises(ValueError, match="y has changed"):
            call()
