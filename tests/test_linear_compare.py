"""Comparisons of adjusted means, against Tukey, Dunnett and their definitions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reshuffle as rs
from test_many_outcomes import westfall_young

RNG = np.random.default_rng(0)
SIZES = [40, 50, 60, 45]
GROUPS = [RNG.normal(mean, 1, size) for mean, size in zip((0, 0.3, 0.7, 0.1), SIZES, strict=True)]
FRAME = pd.DataFrame({"y": np.concatenate(GROUPS), "g": np.repeat(list("abcd"), SIZES)}).assign(
    h=RNG.random(195) < 0.3, x=RNG.gamma(3, size=195), unit=np.arange(195) // 5
)


@pytest.mark.parametrize(("robust", "slack"), [(False, 0.006), ("auto", 0.1)])
def test_pairs_agree_with_tukey(robust, slack):
    result = rs.lm("y ~ g", FRAME).compare("g", robust=robust, n_resamples=99_999, rng=1)
    tukey, pairs = stats.tukey_hsd(*GROUPS), np.triu_indices(4, 1)
    assert result.names == ("a - b", "a - c", "a - d", "b - c", "b - d", "c - d")
    assert result.estimate == pytest.approx(tukey.statistic[pairs])
    assert result.adjusted_pvalue == pytest.approx(tukey.pvalue[pairs], abs=slack)
    limits = np.array(tukey.confidence_interval())[:, *pairs]
    np.testing.assert_allclose(result.confidence_interval, limits, atol=slack)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_a_control_agrees_with_dunnett(alternative):
    options = {"robust": False, "alternative": alternative, "n_resamples": 99_999, "rng": 1}
    result = rs.lm("y ~ g", FRAME).compare("g", control="b", **options)
    dunnett = stats.dunnett(GROUPS[0], *GROUPS[2:], control=GROUPS[1], alternative=alternative)
    assert (result.first, result.second) == (("a", "c", "d"), ("b",) * 3)
    assert result.statistic == pytest.approx(dunnett.statistic)
    assert result.adjusted_pvalue == pytest.approx(dunnett.pvalue, abs=0.008)
    np.testing.assert_allclose(result.interval(0.9), dunnett.confidence_interval(0.9), atol=0.01)


@pytest.mark.parametrize("contrasts", ["treatment", "sum"])
@pytest.mark.parametrize("formula", ["y ~ g * h * x", "y ~ 0 + h:g + h:g:poly(x, 1)"])
def test_adjusted_means_average_the_cells_at_the_mean_of_a_covariate(formula, contrasts):
    cells = FRAME.groupby(["g", "h"])
    lines = [np.polyval(np.polyfit(cell.x, cell.y, 1), FRAME.x.mean()) for _, cell in cells]
    means = np.reshape(lines, (4, 2)).mean(axis=1)
    fit = pickle.loads(pickle.dumps(rs.lm(formula, FRAME, contrasts=contrasts)))
    result = fit.compare("g", n_resamples=99, rng=1)
    assert result.means == pytest.approx(means)
    assert result.estimate == pytest.approx([a - b for a, b in itertools.combinations(means, 2)])


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_standard_errors_are_the_jackknifes(cluster):
    def difference(frame):
        return rs.lm("y ~ g + x", frame).coefficients[1]

    frame = FRAME[::4]
    units = frame.index if cluster is None else frame[cluster]
    changes = [difference(frame[units != unit]) - difference(frame) for unit in set(units)]
    result = rs.lm("y ~ g + x", frame).compare("g", control="a", cluster=cluster, n_resamples=99)
    assert result.standard_error[0] == pytest.approx(np.linalg.norm(changes))


@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown", None])
def test_intervals_leave_out_zero_where_the_test_rejects(adjust):
    result = rs.lm("y + x ~ g + h", FRAME).compare("g", adjust=adjust, n_resamples=999, rng=1)
    pvalues = result.pvalue.ravel()
    if adjust is not None:
        # All comparisons of all responses are one family.
        null = np.abs(result.null_distribution).reshape(999, -1)
        expected = westfall_young(np.abs(result.statistic).ravel(), null, False)
        assert result.adjusted_pvalue.ravel() == pytest.approx(expected[adjust])
        pvalues = np.array(expected["maxT"])
    for alpha in (0.01, 0.05, 0.3, 0.7):
        low, high = result.interval(1 - alpha)
        assert ((low > 0) | (high < 0)).ravel().tolist() == (pvalues <= alpha).tolist()


def test_a_level_in_one_cluster_has_no_bounds():
    cluster = np.where(FRAME.g == "d", -1, FRAME.unit)
    result = rs.lm("y ~ g", FRAME).compare("g", control="a", cluster=cluster, rng=1)
    assert np.isinf(result.confidence_interval.high).tolist() == [False, False, True]
    assert result.adjusted_pvalue[2] == 1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ g + x", {"term": "x"}, "must name a factor.*it has 'g'"),
        ("y ~ g", {"control": "z"}, "control must be a level of g"),
        ("y ~ g", {"compare": "rest"}, "compare must be 'pairs'"),
        ("y ~ g", {"compare": "pairs", "control": "a"}, "only one"),
        ("y ~ g", {"confidence_level": 95}, "confidence_level must lie"),
        ("y ~ g", {"strata": "h"}, "strata as a factor"),
        ("y ~ g + Error(unit)", {}, "cluster="),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        rs.lm(formula, FRAME).compare(**{"term": "g"} | options)
