"""The figures that statistics tutorials print, through the public interface."""

import numpy as np
import pytest

import reshuffle as rs
from reference import agree, frame, frame_of

B = 100_000


def estimate(data, statistic, **options):
    return rs.jackknife(data, statistic, **options).estimate


def figures(result):
    low, high = result.interval("percentile")
    return {
        "mean": result.estimate + result.bias,
        "bias": result.bias,
        "se": result.standard_error,
        "bias_over_se": result.bias_ratio,
        "percentile_low": low,
        "percentile_high": high,
    }


@pytest.mark.parametrize("name", ["null", "alternative"])
def test_celiac(name):
    data = frame(f"celiac_{name}.csv")
    result = rs.bootstrap(data, "var_ratio", y="ttg_iga", x="group", n_resamples=B, rng=1)
    found = {f"var_{arm}": estimate(own, "var", y="ttg_iga") for arm, own in data.groupby("group")}
    agree(f"tutorial_celiac_{name}_statistic", found | {"ratio": result.estimate})
    agree(f"tutorial_celiac_{name}_bootstrap", figures(result), B)


@pytest.mark.parametrize("case", ["tutorial_chisq_bootstrap", "tutorial_normal_bootstrap"])
def test_means(case):
    agree(case, figures(rs.bootstrap(frame_of(case), y="x", n_resamples=B, rng=1)), B)


def test_titanic():
    data = frame("titanic.csv")
    deaths = {"y": "survived", "x": "sex", "levels": ("male", "female"), "event": "no"}
    result = rs.permutation_test(
        data, "relative_risk", **deaths, exact=False, n_resamples=1000, rng=1
    )
    found = {
        f"{sex}_{fate}": estimate(own, "mean", y="survived", event=event)
        for sex, own in data.groupby("sex")
        for fate, event in (("died", "no"), ("survived", "yes"))
    }
    agree("tutorial_titanic_statistic", found | {"relative_risk": result.statistic})
    null = result.null_distribution
    found = {"null_mean": null.mean(), "null_min": null.min(), "null_max": null.max()}
    agree("tutorial_titanic_permutation", found, 1000)


def test_creatinine():
    data, quantile = frame("creatinine.csv"), rs.stats.quantile
    summaries = {name: name for name in ("min", "median", "mean", "max")}
    summaries |= {"q1": quantile(0.25), "q3": quantile(0.75), "mean_rounded": "mean"}
    found = {
        f"{column}.{name}": estimate(data, statistic, y=column)
        for column in data
        for name, statistic in summaries.items()
    }
    agree("tutorial_creatinine_summary", found)


def test_quantiles():
    v = np.arange(1, 22)
    found = {
        f"{name}.q{share}": estimate(values, rs.stats.quantile(share / 100))
        for name, values in (("v", v), ("v_squared", v**2), ("abs_cos", np.abs(np.cos(v))))
        for share in (30, 50, 70)
    }
    for name, values in (("a", [1, 2, 3, 4]), ("b", [1, 2, 3, 4000]), ("c", [1, 2, 90, 1e8])):
        found |= {f"{each}_{name}": estimate(values, each) for each in ("mean", "median")}
    # The last figure is a property of a distribution, not of data.
    agree("tutorial_quantiles", found, skip=["chisq2_q75"])
