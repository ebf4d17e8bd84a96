"""Linear models against brute force, on hard inputs, and in simulation."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reshuffle as rs
from test_error_rates import assert_rate
from test_many_outcomes import westfall_young

from_arrays = rs.LinearModel.from_arrays
rng = np.random.default_rng(0)
X = np.column_stack([np.ones(40), rng.normal(size=(40, 2)), rng.integers(0, 2, 40)])
Y = X @ [1, 0.3, 0, 0.5] + rng.normal(size=40)
WIDE = Y[:, None] + rng.normal(size=(40, 21))
FRAME = {
    "y.kg": Y,
    "dose mg": X[:, 1],
    "age": X[:, 2] + 5,
    "arm": list("abcd") * 10,
    "site": ["u"] * 12 + ["v"] * 28,
}


def solve(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


def t_values(X, y, robust=False):
    pull, residuals = np.linalg.pinv(X), y - X @ solve(X, y)
    if robust:
        return pull @ y / np.sqrt(pull**2 @ (residuals / (1 - np.diag(X @ pull))) ** 2)
    return pull @ y / np.sqrt((pull**2).sum(1) * (residuals @ residuals) / (len(y) - X.shape[1]))


@pytest.mark.parametrize("method", ["freedman_lane", "manly", "ter_braak"])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("strata", [None, [0, 0, 1, 1, 1, 0]])
def test_exact_tests_match_brute_force(method, robust, strata):
    design = np.array(
        [[1, 0, 0.1], [1, 0, 0.1], [1, 1, 0.3], [1, 1, 0.2], [1, 1, 0.7], [1, 0, 0.5]]
    )
    y = np.array([0.1, 0.2, 0.3, 0.3, 0.9, 0.4])
    result = from_arrays(design, y).permutation_test(method=method, robust=robust, strata=strata)
    orders = [list(order) for order in itertools.permutations(range(6))]
    orders = [
        order for order in orders if strata is None or np.array(strata)[order].tolist() == strata
    ]
    assert result.exact
    assert result.n_resamples[::2].tolist() == [64, len(orders) // 2]
    for at, observed in list(enumerate(t_values(design, y, robust)))[:: 2 if strata else 1]:
        fitted = {"freedman_lane": np.delete(design, at, 1), "ter_braak": design}.get(method)
        moved = y if fitted is None else y - fitted @ solve(fitted, y)
        each = (
            [moved[order] for order in orders]
            if at
            else np.array([*itertools.product((1, -1), repeat=6)]) * moved
        )
        null = np.array([t_values(design, values, robust)[at] for values in each])
        share, count = np.mean(~(np.abs(null) < abs(observed) - 1e-9)), result.n_resamples[at]
        assert result.statistic[at] == pytest.approx(observed)
        assert result.pvalue[at] == pytest.approx(
            (share * count + 1) / (count + 1) if method == "ter_braak" else share
        )


def test_a_one_way_model_is_the_k_sample_test_ties_and_all():
    groups = [36.9, 37.1, 37.0], [36.7, 36.9, 36.8, 37.0], [36.6, 36.9, 37.1]
    frame = pd.DataFrame({"y": np.concatenate(groups), "g": list("aaabbbbccc")})
    assert (
        rs.lm("y ~ g", frame).anova(robust=False).pvalue[0]
        == rs.permutation_test(groups, "f").pvalue
    )


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("method", ["freedman_lane", "manly", "ter_braak"])
def test_null_values_are_those_of_refitting(robust, method):
    result = from_arrays(X, Y).permutation_test(method=method, robust=robust, n_resamples=11, rng=1)
    expected = [
        [t_values(X, result.resample(i, at), robust)[at] for at in range(4)] for i in range(11)
    ]
    np.testing.assert_allclose(result.null_distribution, expected)


def test_a_robust_f_is_the_wald_statistic():
    fit = rs.lm("y.kg ~ age + arm", pd.DataFrame(FRAME))
    design, result = fit._matrices.design, fit.anova(robust=True, n_resamples=5, rng=1)

    def wald(y):
        pull = np.linalg.pinv(design)
        scaled = (y - design @ pull @ y) / (1 - np.diag(design @ pull))
        return pull[2:] @ y @ np.linalg.solve(pull[2:] * scaled**2 @ pull[2:].T, pull[2:] @ y) / 3

    assert [result.statistic[1], *result.null_distribution[:, 1]] == pytest.approx(
        [wald(Y), *(wald(result.resample(i)) for i in range(5))]
    )


@pytest.mark.parametrize("column", ["y.kg", "age", "dose mg"])
@pytest.mark.parametrize(
    ("factor", "offset"), [(1e-6, 0), (1e6, 0), (1e-160, 0), (1e160, 0), (1, 1e6)]
)
def test_units_change_no_pvalue(column, factor, offset):
    def pvalues(frame):
        fit = rs.lm("y.kg ~ age + `dose mg` + arm", frame)
        blocked = rs.lm("y.kg ~ age + `dose mg` + Error(arm)", frame).anova(rng=1)
        return [
            *fit.anova(rng=1).pvalue,
            *fit.permutation_test(robust=True, rng=1).pvalue[1:],
            *blocked.pvalue,
        ]

    frame = pd.DataFrame(FRAME)
    assert pvalues(frame.assign(**{column: frame[column] * factor + offset})) == pvalues(frame)


def test_frame_libraries_agree_and_formulas_read_as_in_r():
    formula = "log(y.kg + 9) ~ arm * site + I(age**2) + center(`dose mg`):site"
    first, *others = (
        rs.lm(formula, make(FRAME)) for make in (pd.DataFrame, pl.DataFrame, pa.table)
    )
    assert first.names[:5] == ("Intercept", "arm[T.b]", "arm[T.c]", "arm[T.d]", "site[T.v]")
    assert all(other.anova(rng=1).to_dict() == first.anova(rng=1).to_dict() for other in others)
    means = pd.DataFrame(FRAME).groupby("arm")["y.kg"].mean()
    assert rs.lm("y.kg ~ arm", pl.DataFrame(FRAME), contrasts="sum").coefficients == pytest.approx(
        [means.mean(), *(means - means.mean())[:3]]
    )
    assert rs.lm("y.kg ~ .", pd.DataFrame(FRAME)).anova(n_resamples=9).names == (
        "dose mg",
        "age",
        "arm",
        "site",
    )
    assert (
        "not centred"
        in rs.lm("y.kg ~ age * arm", pd.DataFrame(FRAME)).anova(n_resamples=9).summary()
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("y.kg - age", lambda y, age: y - age),
        ("y.kg / age", lambda y, age: y / age),
        ("y.kg^2", lambda y, age: y**2),
        ("-y.kg", lambda y, age: -y),
        ("y.kg + 1", lambda y, age: y + 1),
        ("(y.kg + age)", lambda y, age: y + age),
        ("log(age^2)", lambda y, age: np.log(age**2)),
        ("cbind(y.kg + age, log(age))", lambda y, age: np.column_stack([y + age, np.log(age)])),
    ],
)
def test_arithmetic_in_the_response(typed, meant):
    fit = rs.lm(f"{typed} ~ `dose mg`", pd.DataFrame(FRAME))
    assert fit.coefficients == pytest.approx(solve(X[:, :2], meant(Y, FRAME["age"])))


def test_declared_factors_and_the_dot():
    days = pd.date_range("2020-01-01", periods=4).repeat(10)
    frame = pd.DataFrame({"y": Y, "day": days, "dose": np.arange(40) % 2 * 10})
    assert rs.lm("y ~ factor(dose) + C(day)", frame).names[1] == "C(dose)[T.10]"
    assert rs.lm("y ~ . + Error(day)", frame).anova(n_resamples=9).names == ("dose",)
    with pytest.raises(ValueError, match="2 columns of the model are called 'a'"):
        from_arrays(X[:, :2], Y, names=["a", "a"])


def test_size_of_the_intercept_when_the_model_omits_its_strata():
    rng, block = np.random.default_rng(5), np.repeat(np.arange(10), 4)
    responses = 2 * rng.normal(size=(10, 3000))[block] + rng.normal(size=(40, 3000))
    fit = from_arrays(X[:, :2], responses)
    assert_rate(fit.permutation_test(strata=block, terms="x0", rng=1).pvalue <= 0.05, 0.05)
    with pytest.raises(ValueError, match="ter_braak"):
        fit.anova(strata=block, method="ter_braak")


def test_a_categorical_keeps_its_order_without_unused_levels():
    frame = pd.DataFrame(FRAME).astype({"arm": pd.CategoricalDtype(list("dzcab"))})
    assert rs.lm("y.kg ~ arm", frame).names[1:] == ("arm[T.c]", "arm[T.a]", "arm[T.b]")


def test_crossed_within_subject_factors_each_get_their_own_error():
    cells = np.random.default_rng(1).normal(size=(7, 2, 3)) + np.array([0, 1, 0.5])
    subject, a, b = np.indices(cells.shape).reshape(3, -1)
    frame = pd.DataFrame({"y": cells.ravel(), "s": subject, "a": a == 1, "b": b.astype(str)})
    result = rs.lm("y ~ a * b + Error(s/(a * b))", frame).anova(
        robust=False, n_resamples=50_000, rng=1
    )
    assert (result.stratum, result.residual_df.tolist()) == (("s:a", "s:b", "s:a:b"), [6, 12, 12])
    paired = rs.permutation_test(tuple(cells.mean(2).T), paired=True)
    assert (result.statistic[0], result.pvalue[0]) == pytest.approx(
        (paired.statistic**2, paired.pvalue)
    )
    changes = pd.DataFrame(
        {
            "y": (cells[:, 0] - cells[:, 1]).ravel(),
            "s": np.repeat(range(7), 3),
            "b": list("012") * 7,
        }
    )
    assert result.statistic[2] == pytest.approx(
        rs.lm("y ~ b + Error(s)", changes).anova().statistic[0]
    )
    assert result.pvalue[2] == pytest.approx(result.parametric_pvalue[2], abs=0.03)
    with pytest.raises(ValueError, match="equally often"):
        rs.lm("y ~ a * b + Error(s/(a * b))", frame[1:]).anova()


def test_a_saturated_design_permutes_unscaled_sums_of_squares():
    signs = np.array([*itertools.product((1, -1), repeat=3)])
    frame = pd.DataFrame(signs > 0, columns=list("abc")).assign(
        y=[3.1, 0.4, 2.2, 5.9, 1.3, 0.7, 0.2, 1.1]
    )
    result = rs.lm("y ~ a * b * c", frame).anova(exact=True)
    null = (np.array([*itertools.permutations(frame.y)]) @ signs[:, 0]) ** 2 / 8
    assert result.statistic[0] == result.sum_sq[0] == pytest.approx(null[0])
    assert result.pvalue[0] == np.mean(null >= null[0] - 1e-9)
    assert "no term has any effect" in result.summary()


def test_a_term_that_the_strata_hold_still_has_no_pvalue():
    result = rs.lm("y.kg ~ site + age", pd.DataFrame(FRAME)).anova(strata="site")
    assert np.isnan(result.pvalue).tolist() == [True, False]
    assert "No exchange within the strata changes 'site'" in result.summary()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "manly"},
        {"robust": True},
        {"robust": False},
        {"strata": np.arange(40) % 3},
        {"stop": rs.stop.precision(0.2)},
    ],
)
def test_each_response_is_its_own_model(options):
    result = from_arrays(X, WIDE).permutation_test(n_resamples=700, rng=1, workers=3, **options)
    assert result.pvalue.shape == (4, 21)
    for at in (0, 8, 20):
        alone = from_arrays(X, WIDE[:, at]).permutation_test(
            n_resamples=700, rng=1, batch=5, **options
        )
        assert result.pvalue[:, at].tolist() == alone.pvalue.tolist()
    assert len(pd.DataFrame(result.to_dict())) == 84


@pytest.mark.parametrize("adjust", ["maxT", "maxT_stepdown"])
def test_max_t_over_responses_or_else_over_rows(adjust):
    result = from_arrays(X, WIDE).permutation_test(adjust=adjust, n_resamples=700, rng=1)
    for at in range(4):
        expected = westfall_young(
            np.abs(result.pivot[at]), np.abs(result.null_distribution[:, at]), False
        )
        assert result.adjusted_pvalue[at] == pytest.approx(expected[adjust])
    result = from_arrays(X, Y).permutation_test(adjust=adjust, n_resamples=700, rng=1)
    assert result.adjusted_pvalue == pytest.approx(
        westfall_young(np.abs(result.pivot), np.abs(result.null_distribution), False)[adjust]
    )


def test_a_constant_response_is_named_and_leaves_the_family():
    with pytest.warns(rs.ResamplingWarning, match="no result for 'x1 on 2'"):
        result = from_arrays(X, np.insert(WIDE, 2, 3.3, axis=1)).anova(
            terms="x1", adjust="fdr", n_resamples=999, rng=1
        )
    np.testing.assert_array_equal(
        np.delete(result.adjusted_pvalue, 2, 1),
        from_arrays(X, WIDE)
        .anova(terms="x1", adjust="fdr", n_resamples=999, rng=1)
        .adjusted_pvalue,
    )


def test_stopping_reports_the_resamples_of_each_term():
    result = from_arrays(X, Y + 2 * X[:, 1]).anova(
        stop=rs.stop.precision(0.1), n_resamples=20_000, rng=1
    )
    assert result.n_resamples[0] == 20_000
    assert result.pvalue[1] == 100 / result.n_resamples[1]


@pytest.mark.parametrize(
    ("scheme", "cluster"),
    [
        ("pairs", None),
        ("pairs", np.arange(40) % 9),
        ("residual", None),
        ("wild", None),
        ("wild", np.arange(40) % 9),
    ],
)
def test_replicates_are_those_of_refitting(scheme, cluster):
    fit = from_arrays(X, Y)
    result = fit.bootstrap(scheme, cluster=cluster, method="studentized", n_resamples=199, rng=1)
    refits = np.array([solve(*result.resample(i)) for i in range(199)])
    np.testing.assert_allclose(result.bootstrap_distribution.T, refits, atol=1e-10)
    assert result.classical_standard_error == pytest.approx(fit.coefficients / t_values(X, Y))
    assert (
        fit.bootstrap(
            scheme,
            cluster=cluster,
            method="studentized",
            n_resamples=199,
            rng=1,
            workers=3,
            batch=7,
        ).to_dict()
        == result.to_dict()
    )
    assert pickle.loads(pickle.dumps(result)).interval("basic").low == pytest.approx(
        2 * fit.coefficients - np.quantile(refits, 0.975, axis=0)
    )
    if cluster is None:

        def errors(X, y):
            residuals = y - X @ solve(X, y)
            if scheme == "pairs":
                return np.sqrt(np.linalg.pinv(X) ** 2 @ residuals**2)
            return solve(X, y) / t_values(X, y, robust=scheme == "wild")

        pivots = (refits - fit.coefficients) / [errors(*result.resample(i)) for i in range(199)]
        assert result.confidence_interval.low == pytest.approx(
            fit.coefficients - errors(X, Y) * np.quantile(pivots, 0.975, axis=0)
        )


def test_pairs_beyond_one_tile_and_wild_standard_errors():
    design = np.column_stack([np.ones(9001), rng.normal(size=(9001, 4))])
    y = rng.normal(size=9001) * design[:, 1]
    result = from_arrays(design, y).bootstrap("pairs", n_resamples=50, rng=1)
    assert result.bootstrap_distribution[:, 49] == pytest.approx(solve(*result.resample(49)))
    sandwich = np.sqrt(np.linalg.pinv(design) ** 2 @ (y - design @ solve(design, y)) ** 2)
    assert from_arrays(design, y).bootstrap(
        "wild", method="normal", rng=1
    ).standard_error == pytest.approx(sandwich, rel=0.03)


def test_a_rare_level_is_missing_from_some_resamples():
    design = np.column_stack([np.ones(20), np.arange(20) == 3, X[:20, 1]])
    with pytest.warns(rs.ResamplingWarning, match="undefined on up to .* for 'x1'"):
        result = from_arrays(design, Y[:20]).bootstrap("pairs", n_resamples=50_000, rng=1)
    assert (result.n_failed / 50_000).tolist() == pytest.approx([0, 0.95**20, 0], abs=0.01)
    lost = int(np.flatnonzero(np.isnan(result.bootstrap_distribution[1]))[0])
    assert result.bootstrap_distribution[::2, lost] == pytest.approx(
        solve(*result.resample(lost))[::2]
    )


def test_missing_values():
    frame = pd.DataFrame(FRAME).assign(unused=np.nan)
    frame.loc[3, "age"], frame.loc[7, "arm"] = np.nan, None
    with pytest.raises(ValueError, match="column 'age' has 1 missing"):
        rs.lm("y.kg ~ age + arm", frame)
    result = rs.lm("y.kg ~ age + arm", frame, nan_policy="omit").anova(strata="site", rng=1)
    assert result.n_omitted == 2
    assert (
        result.to_dict()
        == rs.lm("y.kg ~ age + arm", frame.drop([3, 7])).anova(strata="site", rng=1).to_dict()
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (
            "y.kg ~ age + I(2 * age + 1) + `dose mg`",
            r"'I\(2 \* age \+ 1\)' is collinear with 'Intercept', 'age',? so",
        ),
        ("y.kg ~ agee", "'agee' is not a column.*did you mean 'age'"),
        ("y.k ~ age", "did you mean 'y.kg'"),
        ("y.kg ~ age + Error(sites)", "did you mean 'site'"),
        ("y.kg ~ arm * gappy", r"'arm:gappy' has an empty cell, \('a', True\)"),
        ("y.kg ~ one", "has one level"),
        ("y.kg ~ commas", "column 'commas' holds numbers as text, such as '1,5'"),
        ("y.kg ~ typed", "column 'typed' holds numbers as text"),
        ("y.kg ~ day", "column 'day' holds dates"),
        ("arm ~ age", "response 'arm' holds labels"),
        ("log(y.kg) ~ age", "infinite or undefined"),
        ("age ~ log(y.kg)", r"'log\(y.kg\)' has \d+ values that are missing or infinite"),
        ("y.kg ~ age +", "cannot be used"),
        ("age + arm", "such as"),
        ("y.kg ~ age:Error(arm)", "one Error"),
        ("y.kg ~ C(age) * C(`dose mg`) * arm", "over the limit"),
    ],
)
def test_refusals(formula, message):
    frame = pd.DataFrame(FRAME).assign(
        gappy=(np.arange(40) % 4 > 0) & (np.arange(40) > 19),
        one="x",
        commas=["1,5", "2"] * 20,
        typed=Y.round(3).astype(str),
        day=pd.date_range("2020-01-01", periods=40),
    )
    with pytest.raises((ValueError, TypeError), match=message):
        rs.lm(formula, frame)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                "arm",
                "site",
                "age",
                "nope",
                "/",
                "*",
                "+",
                ":",
                "-",
                "(",
                ")",
                "1",
                "0",
                ",",
                "`",
                "|",
                "Error(",
            ]
        ),
        max_size=7,
    )
)
def test_any_error_term_works_or_is_refused(tokens):
    try:
        result = rs.lm(f"y.kg ~ `dose mg` + Error({' '.join(tokens)})", pd.DataFrame(FRAME)).anova(
            n_resamples=9, exact=False
        )
    except (ValueError, TypeError):
        return
    assert "dose mg" in result.names


def test_size_with_correlated_nuisance_predictors():
    rng, pvalues = np.random.default_rng(1), []
    for seed in range(100):
        z = rng.exponential(size=(20, 2))
        design = np.column_stack([np.ones(20), z, z.sum(1) + 0.5 * rng.normal(size=20)])
        responses = (z @ [3, -2])[:, None] + rng.exponential(size=(20, 100))
        pvalues.append(
            from_arrays(design, responses).anova(terms="x3", n_resamples=999, rng=seed).pvalue
        )
    assert_rate(np.less_equal(pvalues, 0.05), 0.05)


def test_size_in_a_split_plot():
    rng, plot = np.random.default_rng(2), np.repeat(np.arange(12), 3)
    responses = 3 * rng.normal(size=(12, 1500))[plot] + rng.exponential(size=(36, 1500))
    frame = (
        pd.DataFrame(responses)
        .add_prefix("y")
        .assign(plot=plot, whole=(plot % 3).astype(str), sub=list("abc") * 12)
    )
    pvalues = [
        rs.lm(" + ".join(frame.columns[at : at + 100]) + " ~ whole * sub + Error(plot)", frame)
        .anova(n_resamples=999, exact=False, rng=at)
        .pvalue
        for at in range(0, 1500, 100)
    ]
    for row in np.hstack(pvalues):
        assert_rate(row <= 0.05, 0.05)


def test_robust_size_under_unequal_variances():
    rng, rates = np.random.default_rng(3), {False: [], True: []}
    for seed in range(40):
        rare = np.arange(60) < 15
        fit = from_arrays(
            np.column_stack([np.ones(60), rare, rng.normal(size=60)]),
            rng.normal(size=(60, 100)) * (1 + 2 * rare[:, None]),
        )
        for robust, found in rates.items():
            found.append(
                fit.anova(terms="x1", robust=robust, n_resamples=499, rng=seed).pvalue <= 0.05
            )
    assert np.mean(rates[False]) > 0.15
    assert 0.04 < np.mean(rates[True]) < 0.065
