"""Coverage and power studies."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs
from reference import cases

POPULATIONS = {
    "normal_mean": (lambda rng: rng.normal(4, 0.3, 10), "mean", 4),
    "chisq_mean": (lambda rng: rng.chisquare(2, 10), "mean", 2),
    "chisq_q75": (
        lambda rng: rng.chisquare(2, 30),
        rs.stats.quantile(0.75),
        stats.chi2.ppf(0.75, 2),
    ),
}


def assert_rates(case, found, errors):
    for name, expected in case["values"].items():
        assert found[name] == pytest.approx(
            expected, abs=4.5 * np.hypot(case["mc_se"][name], errors[name])
        )


@pytest.mark.parametrize("name", POPULATIONS)
@pytest.mark.parametrize("prefix", ["coverage_", "tutorial_coverage_"])
def test_reference_coverage(name, prefix):
    case = cases()[prefix + name]
    study = rs.coverage(
        *POPULATIONS[name],
        methods="percentile",
        n_simulations=20_000,
        n_resamples=case["n_resamples"],
        rng=1,
    )
    assert_rates(
        case,
        dict.fromkeys(case["values"], study.coverage[0]),
        dict.fromkeys(case["values"], study.mc_error[0]),
    )


def test_reference_size_of_the_variance_ratio_test():
    case, studies = cases()["variance_ratio_test_size"], {}
    for name in case["values"]:
        shift = 20 * name.endswith("shifted")
        sampler = lambda rng, shift=shift: (rng.gamma(10, 3, 50), rng.gamma(5, 18**0.5, 50) - shift)
        center = None if name.startswith("raw") else "mean"
        studies[name] = rs.power(
            sampler,
            "var_ratio",
            center=center,
            n_simulations=10_000,
            n_resamples=case["n_resamples"],
            rng=1,
        )
    assert_rates(
        case,
        {name: study.power for name, study in studies.items()},
        {name: study.mc_error for name, study in studies.items()},
    )


def two_groups(rng):
    return rng.normal(1, size=8), rng.normal(0, 3, size=13)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean_diff", {}),
        ("median_diff", {}),
        ("mean_diff", {"strata": np.arange(21) % 2, "alternative": "less"}),
    ],
)
def test_batches_give_what_single_calls_give(statistic, options):
    options = options | {"n_simulations": 70, "n_resamples": 99, "rng": 1}
    methods = ["auto", "bca", "studentized", "t"]
    listed = lambda rng: [sample.tolist() for sample in two_groups(rng)]
    batched, single = (
        rs.coverage(sampler, statistic, 1, methods=methods, **options)
        for sampler in (two_groups, listed)
    )
    np.testing.assert_array_equal(batched.intervals, single.intervals)
    batched, single = (rs.power(sampler, statistic, **options) for sampler in (two_groups, listed))
    np.testing.assert_array_equal(batched.pvalues, single.pvalues)


def test_the_t_interval_is_welchs_and_the_shares_add_up():
    study = rs.coverage(
        two_groups,
        "mean_diff",
        1,
        methods=["t", "percentile"],
        confidence_level=0.8,
        n_resamples=199,
        rng=1,
    )
    expected = stats.ttest_ind(*study.resample(700), equal_var=False).confidence_interval(0.8)
    assert study.intervals[700, 0] == pytest.approx(expected)
    assert study.names == ("t", "percentile")
    assert study.coverage + study.miss_low + study.miss_high == pytest.approx([1, 1])
    assert study.miss_low.tolist() == np.mean(study.intervals[..., 1] < 1, axis=0).tolist()
    assert study.width == pytest.approx(np.diff(study.intervals).mean(0).ravel())
    assert pickle.loads(pickle.dumps(study)).summary() == study.summary()


def test_power_is_that_of_the_t_test():
    study = rs.power(
        lambda rng: rng.normal(0.5, size=30), n_simulations=5000, n_resamples=999, rng=1
    )
    assert study.power == pytest.approx(
        stats.nct.sf(stats.t.ppf(0.975, 29), 29, 0.5 * 30**0.5), abs=4.5 * study.mc_error
    )


def test_tables_callables_many_outcomes_and_a_sampler_that_reuses_its_array():
    table = lambda rng: rs.table([[k, 40 - k] for k in rng.binomial(40, [0.6, 0.3])])
    assert 0.6 < rs.power(table, "risk_diff", n_simulations=200, rng=1).power < 0.9
    assert (
        rs.coverage(
            two_groups,
            lambda a, b, axis: a.mean(axis) - b.mean(axis),
            1,
            n_simulations=100,
            n_resamples=199,
            rng=1,
        ).coverage[0]
        > 0.85
    )
    assert rs.power(
        lambda rng: rng.normal([0, 2], size=(15, 2)), adjust="maxT", n_simulations=50, rng=1
    ).power == pytest.approx([0, 1], abs=0.1)
    out = np.empty(9)
    assert (
        len(
            set(rs.power(lambda rng: rng.standard_normal(out=out), n_simulations=50, rng=1).pvalues)
        )
        > 30
    )


def test_simulations_with_no_result_are_counted():
    with pytest.warns(rs.ResamplingWarning, match="gave no result.*not rejecting"):
        study = rs.power(
            lambda rng: tuple(rng.binomial(1, 0.05, (2, 10))), n_simulations=2000, rng=1
        )
    assert study.n_failed / 2000 == pytest.approx(0.95**20, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["bac"]}, "method must be"),
        ({"method": "bca"}, "methods="),
        ({"n_simulations": 10**9}, "limit"),
        ({"scheem": 1}, "scheem"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rs.coverage(two_groups, "mean_diff", 1, **options)


def test_a_fault_in_a_batch_names_its_simulation():
    def sampler(rng):
        values = rng.normal(size=8)
        return np.where(values > 3, np.nan, values)

    with pytest.raises(ValueError, match="data has 1 missing") as caught:
        rs.power(sampler, rng=1)
    assert "raised in simulation" in caught.value.__notes__[0]


def test_a_study_on_threads_leaves_the_warning_filters_alone():
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        rs.coverage(lambda rng: [*rng.random(9)], "max", 1, n_simulations=200, rng=1, executor=pool)
    assert warnings.filters == before
