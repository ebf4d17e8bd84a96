"""The values that R gives on real data."""

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs
from reference import agree, cases, frame, frame_of

B = 200_000
GROUPS = {"y": "ttg_iga", "x": "group", "levels": ("placebo", "vaccine")}
DEATHS = {"y": "survived", "x": "sex", "levels": ("male", "female"), "event": "no"}
BY_SUPPLEMENT = {"y": "len", "x": "supp", "levels": ("OJ", "VC")}
SLEEP = {"y": "extra", "x": "group", "levels": (2, 1)}


def intercept(x, y, axis):
    dx = x - x.mean(axis, keepdims=True)
    return y.mean(axis) - x.mean(axis) * (dx * y).sum(axis) / (dx * dx).sum(axis)


BOOTSTRAPS = {
    "celiac_null_bootstrap": ("var_ratio", GROUPS),
    "celiac_alternative_bootstrap": ("var_ratio", GROUPS),
    "titanic_relative_risk_bootstrap": ("relative_risk", DEATHS),
    "creatinine_mean_bootstrap": ("mean", {"y": "creatclear"}),
    "chisq_mean_bootstrap": ("mean", {"y": "x"}),
    "normal_mean_bootstrap": ("mean", {"y": "x"}),
    "aircondit_mean_bootstrap": ("mean", {"y": "hours"}),
    "chisq_median_bootstrap": ("median", {"y": "x"}),
    "chisq_q90_bootstrap": (rs.stats.quantile(0.9), {"y": "x"}),
    "auto_slope_bootstrap": ("slope", {"y": "mpg", "x": "horsepower"}),
    "auto_intercept_bootstrap": (intercept, {"y": "mpg", "x": "horsepower", "paired": True}),
    "hardwood_slope_bootstrap": ("slope", {"y": "strength", "x": "hardwood"}),
    "city_ratio_bootstrap": ("ratio_of_sums", {"y": "x", "per": "u"}),
    "sleep_paired_bootstrap": ("mean", {**SLEEP, "paired": "ID"}),
    "toothgrowth_difference_bootstrap": ("mean_diff", BY_SUPPLEMENT),
    "mtcars_correlation_bootstrap": ("pearson", {"y": "qsec", "x": "mpg"}),
    "co2_cluster_bootstrap": ("mean", {"y": "uptake", "cluster": "Plant"}),
}


@pytest.mark.parametrize("case", BOOTSTRAPS)
def test_bootstrap(case):
    statistic, options = BOOTSTRAPS[case]
    data, values = frame_of(case), cases()[case]["values"]
    result = rs.bootstrap(data, statistic, n_resamples=B, method="percentile", rng=1, **options)
    replicates = result.bootstrap_distribution
    found = {"estimate": result.estimate, "se": result.standard_error, "bias": result.bias}
    for method in ("normal", "basic", "percentile", "bca", "studentized"):
        if f"{method}_low" in values:
            found[f"{method}_low"], found[f"{method}_high"] = result.interval(method)
    found["z0"] = stats.norm.ppf(
        np.mean(replicates < result.estimate - 1e-12 * abs(result.estimate))
    )
    skip = ["variance_estimate", "ideal_se"]
    if "bca_half_ties_low" in values:
        found["bca_half_ties_low"], found["bca_half_ties_high"] = result.interval("bca")
        skip += ["bca_low", "bca_high"]
    if "acceleration" in values:
        found["acceleration"] = rs.jackknife(data, statistic, **options)._output["acceleration"][0]
    if "ideal_se" in values:
        assert result.standard_error == pytest.approx(values["ideal_se"], rel=0.01)
    # A limit of a discrete distribution may land on the neighbouring value.
    support = np.unique(replicates.round(9))
    steps = [
        np.diff(support[max(0, at - 1) : at + 2]).max()
        for at in np.searchsorted(support, result.confidence_interval)
    ]
    agree(case, found, B, skip, slack=max(steps))


@pytest.mark.parametrize(
    "case", ["replay_aircondit_mean", "replay_city_ratio", "replay_hardwood_slope"]
)
@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
def test_interval_formulas_on_the_resamples_that_r_drew(case, method):
    case = cases("replay.json")[case]
    columns = tuple(frame(case["data"]).to_numpy(float).T)

    def slope(x, y):
        return np.polyfit(x, y, 1)[0]

    def sandwich(x, y):
        dx = x - x.mean()
        return np.sum((dx * (y - y.mean() - slope(x, y) * dx)) ** 2) / np.sum(dx**2) ** 2

    statistic, variance = {
        "aircondit.csv": (lambda x: x.mean(), lambda x: x.var(ddof=1) / len(x)),
        "city.csv": (
            lambda u, x: x.sum() / u.sum(),
            lambda u, x: np.sum((x - x.sum() / u.sum() * u) ** 2) / u.sum() ** 2,
        ),
        "hardwood.csv": (slope, sandwich),
    }[case["data"]]

    def stored(rng):
        (number,) = rng.bit_generator.seed_seq.spawn_key
        return tuple(column[case["indices"][number]] for column in columns)

    result = rs.bootstrap(
        columns,
        statistic,
        paired=True,
        scheme=rs.Parametric(stored),
        variance=variance,
        method=method,
        n_resamples=999,
    )
    assert result.bootstrap_distribution == pytest.approx(case["replicates"], rel=1e-10)
    assert (result.standard_error, result.bias) == pytest.approx(
        (case["se"], case["bias"]), rel=1e-9
    )
    for entry in case["intervals"]:
        expected = entry["type7"][method]
        if method == "bca" and case["n_equal_to_estimate"]:
            z0 = stats.norm.ppf((case["n_below_estimate"] + case["n_equal_to_estimate"] / 2) / 999)
            z = z0 + stats.norm.ppf([(1 - entry["level"]) / 2, (1 + entry["level"]) / 2])
            expected = np.quantile(
                case["replicates"], stats.norm.cdf(z0 + z / (1 - case["acceleration"] * z))
            )
        assert result.interval(method, entry["level"]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kind", ["circular", "moving", "stationary"])
def test_blocks(kind):
    def lag_one(x, axis):
        x = x - x.mean(axis, keepdims=True)
        return (x[..., 1:] * x[..., :-1]).sum(axis) / (x * x).sum(axis)

    case, found = f"nile_block_{kind}", {}
    for name, statistic in (("mean", "mean"), ("acf1", lag_one)):
        result = rs.bootstrap(
            frame_of(case), statistic, y="flow", scheme=rs.Blocks(10, kind), n_resamples=B, rng=2
        )
        found |= {
            f"{name}.estimate": result.estimate,
            f"{name}.se": result.standard_error,
            f"{name}.bias": result.bias,
        }
    assert found["mean.se"] == pytest.approx(cases()[case]["values"]["mean.ideal_se"], rel=0.007)
    agree(case, found, B, skip=["mean.ideal_se"])


def pvalues(data, statistic, **options):
    result = rs.permutation_test(data, statistic, two_sided="doubled", rng=3, **options)
    return {
        "statistic": result.statistic,
        "n_arrangements": result.n_resamples,
        "p_greater": result.pvalue_greater,
        "p_less": result.pvalue_less,
        "p_two_sided_doubled": result.pvalue,
        "p_two_sided_abs": rs.permutation_test(data, statistic, rng=3, **options).pvalue,
    }


SAMPLED = {
    "celiac_null_permutation": ("var_ratio", {**GROUPS, "center": None}),
    "celiac_alternative_permutation": ("var_ratio", {**GROUPS, "center": None}),
    "celiac_null_permutation_centred": ("var_ratio", {**GROUPS, "center": "mean"}),
    "celiac_alternative_permutation_centred": ("var_ratio", {**GROUPS, "center": "mean"}),
    "hardwood_slope_permutation": ("slope", {"y": "strength", "x": "hardwood"}),
    "toothgrowth_welch_permutation": ("welch_t", BY_SUPPLEMENT),
    "mtcars_correlation_permutation": ("pearson", {"y": "qsec", "x": "mpg"}),
}


@pytest.mark.parametrize("case", SAMPLED)
def test_sampled_test(case):
    statistic, options = SAMPLED[case]
    agree(case, pvalues(frame_of(case), statistic, n_resamples=B, exact=False, **options), B)


@pytest.mark.parametrize(
    "case", ["tutorial_celiac_null_permutation", "tutorial_celiac_alternative_permutation"]
)
def test_reciprocal_rule(case):
    result = rs.permutation_test(
        frame_of(case),
        "var_ratio",
        two_sided="reciprocal",
        center=None,
        n_resamples=B,
        rng=4,
        **GROUPS,
    )
    agree(
        case,
        {"p_greater": result.pvalue_greater, "p_two_sided": result.pvalue},
        B,
        skip=["p_below_reciprocal", "one_minus_p_greater"],
    )


EXACT = {
    "city_correlation_exact": ("pearson", {"y": "x", "x": "u"}),
    "sleep_paired_exact": ("mean", {**SLEEP, "paired": "ID"}),
    "sleep_signed_rank": ("signed_rank", {**SLEEP, "paired": "ID"}),
}


@pytest.mark.parametrize("case", EXACT)
def test_exact_test(case):
    statistic, options = EXACT[case]
    agree(case, pvalues(frame_of(case), statistic, exact=True, **options))


TWO_GROUPS = {
    "biomass": {"y": "biomass", "x": "gender"},
    "sleep_unpaired": SLEEP,
    "toothgrowth": BY_SUPPLEMENT,
    "toothgrowth_stratified": {**BY_SUPPLEMENT, "strata": "dose"},
    "warpbreaks_stratified": {"y": "breaks", "x": "wool", "strata": "tension"},
    "plantgrowth_trt2_ctrl": {"y": "weight", "x": "group", "levels": ("trt2", "ctrl")},
}


@pytest.mark.parametrize("study", TWO_GROUPS)
def test_fisher_pitman_and_wilcoxon(study):
    data, options = frame_of(f"{study}_wilcoxon"), TWO_GROUPS[study]
    found = pvalues(data, "mean_diff", exact=True, **options)
    agree(
        f"{study}_fisher_pitman",
        {**found, "mean_difference": found["statistic"]},
        skip=["linear_statistic", "z"],
    )
    found = pvalues(data, "rank_sum", exact=True, **options)
    agree(f"{study}_wilcoxon", {**found, "linear_statistic": found["statistic"]}, skip=["z"])


def test_biomass_counts_ties():
    found = pvalues(frame_of("biomass_exact"), "mean_diff", y="biomass", x="gender")
    assert (found["p_greater"], found["p_two_sided_abs"]) == (9 / 792, 19 / 792)
    agree(
        "biomass_exact",
        found,
        skip=[name for name in cases()["biomass_exact"]["values"] if name not in found],
    )


@pytest.mark.parametrize(
    ("case", "options"),
    [("titanic_fisher", DEATHS), ("mtcars_fisher", {"y": "vs", "x": "am", "levels": (1, 0)})],
)
def test_fisher(case, options):
    found = pvalues(frame_of(case), "relative_risk", **options)
    found["relative_risk"] = found["statistic"]
    found["sample_odds_ratio"] = pvalues(frame_of(case), "odds_ratio", **options)["statistic"]
    agree(
        case,
        found,
        skip=["events_first", "n_first", "events_second", "n_second", "p_two_sided_min_likelihood"],
    )


def test_titanic_null_distribution():
    result = rs.permutation_test(frame("titanic.csv"), "relative_risk", **DEATHS)
    finite = np.isfinite(result.null_distribution)
    values, weights = result.null_distribution[finite], result.null_weights[finite]
    mean = values @ weights
    low, high = values[np.searchsorted(np.cumsum(weights), [0.025, 0.975])]
    outside = weights[(values < 0.85) | (values > 1.15)].sum()
    found = {
        "null_mean": mean,
        "null_sd": np.sqrt((values - mean) ** 2 @ weights),
        "q025": low,
        "q975": high,
    }
    agree("titanic_null_distribution", {**found, "p_outside_0.85_1.15": outside})
    printed = cases()["tutorial_titanic_attainable_values"]["values"]
    agree(
        "tutorial_titanic_attainable_values",
        {name: values[np.abs(values - value).argmin()] for name, value in printed.items()},
    )


def test_slope_null_moments():
    result = rs.permutation_test(
        frame("auto.csv"), "slope", y="mpg", x="horsepower", n_resamples=B, rng=5
    )
    expected = cases()["auto_slope_null_moments"]["values"]
    assert result.statistic == pytest.approx(expected["statistic"], rel=1e-12)
    assert result.null_distribution.std() == pytest.approx(expected["null_sd"], rel=0.007)
    assert abs(result.null_distribution.mean()) < 4.5 * expected["null_sd"] / np.sqrt(B)


def test_one_way_layout():
    f, h = (
        rs.permutation_test(
            frame("plantgrowth.csv"), name, y="weight", x="group", n_resamples=B, rng=6
        )
        for name in ("f", "kruskal")
    )
    found = {"F": f.statistic, "H": h.statistic, "p_F": f.pvalue, "p_kruskal": h.pvalue}
    agree("plantgrowth_oneway", found, B, skip=["p_F_parametric"])


@pytest.mark.parametrize("exact", [True, False])
def test_chi_square(exact):
    result = rs.permutation_test(
        frame("mtcars.csv"), "chi2", y="cyl", x="am", exact=exact, n_resamples=B, rng=7
    )
    found = {"chi_square": result.statistic, "p_chi_square": result.pvalue}
    agree("mtcars_chi_square", found, None if exact else B, skip=["p_fisher_exact"])


@pytest.mark.parametrize(
    ("case", "statistic"), [("mtcars_max_t_welch", "welch_t"), ("mtcars_max_t_pooled", "t")]
)
def test_max_t(case, statistic):
    names, found = ["mpg", "disp", "hp", "drat", "wt", "qsec", "carb"], {}
    for adjust, label in (("maxT", "p_single_step"), ("maxT_stepdown", "p_step_down")):
        result = rs.permutation_test(
            frame_of(case),
            statistic,
            y=names,
            x="am",
            levels=(1, 0),
            adjust=adjust,
            n_resamples=10**6,
            rng=8,
        )
        for name, t, raw, adjusted in zip(
            result.names, result.statistic, result.pvalue, result.adjusted_pvalue, strict=True
        ):
            found |= {f"{name}.t": t, f"{name}.p_raw": raw, f"{name}.{label}": adjusted}
    agree(case, found, 10**6)
