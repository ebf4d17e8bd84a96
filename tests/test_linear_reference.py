"""Linear models against the values that R gives."""

import numpy as np
import pytest

import reshuffle as rs
from reference import agree, cases, frame, frame_of

B = 200_000
MODELS = {
    "caterpillar": "cat.weight ~ tough + lat.mean + sla",
    "toothgrowth": "len ~ supp * C(dose)",
    "warpbreaks": "breaks ~ wool * tension",
    "mtcars_regression": "mpg ~ wt + hp + qsec + drat",
    "mtcars_unbalanced": "mpg ~ C(cyl) * C(am)",
}


def as_r_names(name):
    return name.replace("C(", "").replace(")", "")


def table(result, prefix=lambda stratum: ""):
    found = {}
    for at, (name, stratum) in enumerate(zip(result.names, result.stratum, strict=True)):
        own = {
            "df": result.df,
            "ss": result.sum_sq,
            "F": result.statistic,
            "p": result.pvalue,
            "p_parametric": result.parametric_pvalue,
        }
        found |= {
            f"{prefix(stratum)}{as_r_names(name)}.{key}": values[at] for key, values in own.items()
        }
        found[f"{prefix(stratum)}Residuals.df"] = result.residual_df[at]
        found[f"{prefix(stratum)}Residuals.ss"] = result.residual_sum_sq[at]
    return found


@pytest.mark.parametrize("study", MODELS)
def test_sums_of_squares(study):
    fit, found = rs.lm(MODELS[study], frame_of(f"{study}_sums_of_squares")), {}
    for ss in ("unique", "type2", "sequential"):
        found |= table(fit.anova(ss, n_resamples=9), lambda _, ss=ss: f"{ss}/")
    agree(f"{study}_sums_of_squares", found)


@pytest.mark.parametrize(
    ("study", "kind", "options"),
    [
        *((study, "freedman_lane", {}) for study in MODELS),
        *((study, "raw_permutation", {"method": "manly"}) for study in MODELS),
        *(
            (study, "freedman_lane_sequential", {"ss": "sequential"})
            for study in MODELS
            if study.startswith(("cat", "mt"))
        ),
    ],
)
def test_terms(study, kind, options):
    case = f"{study}_{kind}"
    agree(
        case,
        table(
            rs.lm(MODELS[study], frame_of(case)).anova(
                n_resamples=B, rng=1, **{"robust": False} | options
            )
        ),
        B,
    )


@pytest.mark.parametrize("study", ["caterpillar", "mtcars_regression"])
def test_coefficients(study):
    case = f"{study}_freedman_lane_t"
    result = rs.lm(MODELS[study], frame_of(case), contrasts="sum").permutation_test(
        robust=False, n_resamples=B, rng=1
    )
    own = {
        "estimate": result.estimate,
        "t": result.statistic,
        "p_less": result.pvalue_less,
        "p_greater": result.pvalue_greater,
        "p_two_sided_abs": result.pvalue,
    }
    agree(
        case,
        {
            f"{name}.{key}": values[at]
            for at, name in enumerate(result.names)
            for key, values in own.items()
        },
        B,
    )


STRATIFIED = {
    "caterpillar_strata": "cat.weight ~ tough + lat.mean + sla + Error(date)",
    "npk_strata": "yield ~ C(N) * C(P) * C(K) + Error(block)",
    "co2_strata": "uptake ~ Type * Treatment * C(conc) + Error(Plant/conc)",
}


@pytest.mark.parametrize("case", STRATIFIED)
def test_error_strata(case):
    result = rs.lm(STRATIFIED[case], frame_of(case)).anova("sequential", n_resamples=99)
    agree(case, table(result, lambda stratum: f"{stratum}/"))
    assert len(result.names) == sum(
        name.endswith(".df") and "Residuals" not in name for name in cases()[case]["values"]
    )


def test_a_stratum_without_residuals_has_no_pvalues_and_says_so():
    result = rs.lm(STRATIFIED["caterpillar_strata"], frame("caterpillar.csv")).anova("sequential")
    assert np.isnan(result.pvalue).tolist() == [True, True, False, False, False]
    assert (result.names[-1], result.residual_df[-1]) == ("sla", 41)
    assert "sla is aliased with earlier terms in stratum date" in result.summary()
    assert "Stratum date has no residual" in result.summary()


@pytest.mark.parametrize(
    ("case", "formula", "strata"),
    [
        ("caterpillar_within_date", "cat.weight ~ date + tough + lat.mean + sla", "date"),
        ("caterpillar_within_date", STRATIFIED["caterpillar_strata"], None),
        ("npk_within_block", "yield ~ C(block) + (C(N) + C(P) + C(K))**2", "block"),
        ("npk_within_block", STRATIFIED["npk_strata"], None),
        ("co2_between_plant", STRATIFIED["co2_strata"], None),
    ],
)
def test_exchanges_within_and_between_blocks(case, formula, strata):
    agree(
        case,
        table(
            rs.lm(formula, frame_of(case)).anova(strata=strata, robust=False, n_resamples=B, rng=1)
        ),
        B,
    )


def test_repeated_measures():
    found = table(
        rs.lm(STRATIFIED["co2_strata"], frame("co2.csv")).anova(robust=False, n_resamples=B, rng=1)
    )
    renamed = {
        f"conc:{name.replace(':conc', '')}" if ":conc" in name else name: value
        for name, value in found.items()
    }
    agree("co2_within_plant", renamed, B)


def test_whole_blocks_are_exchanged_exactly():
    result = rs.lm(STRATIFIED["npk_strata"], frame("npk.csv")).anova()
    agree(
        "npk_between_block",
        {
            "N:P:K.F": result.statistic[0],
            "N:P:K.p": result.pvalue[0],
            "n_arrangements": result.n_resamples[0],
        },
    )


def test_the_auto_fit():
    fit = rs.lm("mpg ~ horsepower", frame("auto.csv"))
    assert fit.coefficients.round(7).tolist() == [39.9358610, -0.1578447]
    tested, resampled = (
        fit.permutation_test(n_resamples=1000, rng=1),
        fit.bootstrap("pairs", n_resamples=B, rng=1),
    )
    found = {}
    for at, name in enumerate(["intercept", "slope"]):
        found |= {
            name: fit.coefficients[at],
            f"{name}.se": fit.standard_errors[at],
            f"{name}.t": tested.statistic[at],
            f"{name}.p": tested.parametric_pvalue[at],
        }
    agree("tutorial_auto_fit", found)
    agree(
        "tutorial_auto_permutation",
        {"count": np.sum(tested.null_distribution[:, 1] < tested.statistic[1])},
        skip=["p_uncorrected"],
    )
    assert tested.pvalue_less[1] == 1 / 1001
    names = [f"{name}.{key}" for key in ("bias", "se") for name in ("intercept", "slope")]
    agree(
        "tutorial_auto_bootstrap",
        dict(zip(names, [*resampled.bias, *resampled.standard_error], strict=True)),
        B,
    )


def test_the_caterpillar_fit():
    fit = rs.lm(MODELS["caterpillar"], frame("caterpillar.csv"))
    found = table(fit.anova(n_resamples=9)) | {
        f"{name}.estimate": value for name, value in zip(fit.names, fit.coefficients, strict=True)
    }
    quartiles = np.quantile(fit.residuals, np.linspace(0, 1, 5))
    found |= dict(
        zip(
            [f"residual_{name}" for name in ("min", "q1", "median", "q3", "max")],
            quartiles,
            strict=True,
        )
    )
    found |= {
        "sigma": fit.sigma,
        "r_squared": fit.r_squared,
        "adj_r_squared": fit.adjusted_r_squared,
        "F": fit.f_statistic,
        "p_parametric": fit.f_pvalue,
        "Residuals.ms": fit.sigma**2,
    }
    agree("tutorial_caterpillar_fit", found)
    assert all(
        text in fit.summary()
        for text in ("0.0815", "0.01742", "0.007419", "1.272 on 3 and 43", "-0.0002516")
    )


@pytest.mark.parametrize(
    ("case", "formula", "at", "scheme"),
    [
        ("auto_slope_bootstrap", "mpg ~ horsepower", 1, "pairs"),
        ("auto_intercept_bootstrap", "mpg ~ horsepower", 0, "pairs"),
        ("hardwood_slope_bootstrap", "strength ~ hardwood", 1, "pairs"),
        ("tutorial_hardwood_bootstrap", "strength ~ hardwood", 1, "pairs"),
        ("hardwood_slope_residual_bootstrap", "strength ~ hardwood", 1, "residual"),
        ("co2_cluster_bootstrap", "uptake ~ 1", 0, "pairs"),
    ],
)
def test_bootstrap(case, formula, at, scheme):
    cluster, values = "Plant" if "cluster" in case else None, cases()[case]["values"]
    result = rs.lm(formula, frame_of(case)).bootstrap(
        scheme, cluster=cluster, method="percentile", n_resamples=B, rng=1
    )
    found = {
        "estimate": result.estimate[at],
        "se": result.standard_error[at],
        "bias": result.bias[at],
    }
    for method in ("normal", "basic", "percentile", "bca", "studentized"):
        if f"{method}_low" in values:
            found[f"{method}_low"], found[f"{method}_high"] = np.array(result.interval(method))[
                :, at
            ]
    agree(
        case,
        found,
        B,
        skip=[
            "variance_estimate",
            "acceleration",
            "z0",
            "ideal_se",
            "bca_half_ties_low",
            "bca_half_ties_high",
        ],
    )
