"""Formulas mean what they mean in R, or are refused with the way out."""

import time
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import reshuffle as rs

ROW = np.arange(72)


def wave(k):
    return (ROW * ROW * k + ROW * 7) % 101 / 101


FRAME = pd.DataFrame(
    {
        "y": 1 + wave(13) + wave(5) + ROW % 3 / 4,
        "x": 1 + wave(5),
        "z": 1 + 2 * wave(29),
        "x.1": wave(37),
        "x.1.after": wave(41),
        "log": 1 + wave(3),
        "dose µg": 1 + wave(47),
        "in": wave(53),
        "a": np.array(list("pq"))[ROW % 2],
        "b": np.array(list("uvw"))[ROW // 2 % 3],
        "g": np.array(list("klm"))[(ROW // 6 + ROW // 50) % 3],
        "n": ROW // 6 % 4 * 10,
        "flag": wave(59) > 0.5,
    }
)
SUBJECTS = FRAME.assign(s=ROW // 6)

# The rank and the sequential sums of squares of anova(lm(formula, FRAME)), from R 4.6.1.
FROM_R = [
    (
        "log(y) ~ . - log - x",
        13,
        [
            0.004966061,
            0.0002826433,
            0.1140081,
            0.02400555,
            0.1065087,
            0.001437765,
            0.3602736,
            0.06774643,
            0.1001141,
            0.1420861,
        ],
    ),
    (
        "x.1.after - x.1 ~ (. - b - g - n - `in` - log - y - z - flag)^2",
        7,
        [0.3081879, 0.06022556, 0.1165831, 0.01365756, 0.6661006, 0.12247],
    ),
    (
        "y ~ (. - g - b - n - log - flag - `in` - x.1 - x.1.after):x",
        5,
        [6.777752, 0.06520905, 0.003748414, 0.06060835],
    ),
    ("y ~ I(x^2) + I(-z^2 + 2^x^2) + I(x^-1)", 4, [6.470784, 0.002690717, 0.8744366]),
    (
        "y ~ sqrt(x) + log(z, 2) + log(log, base = 3) + log1p(x.1) + exp(`in`)",
        6,
        [6.906811, 0.007796748, 0.006335998, 0.03514066, 0.1770057],
    ),
    (
        "y ~ log2(x) + log10(`dose µg`) + log (z) + abs(x - 1.5)",
        5,
        [7.016486, 0.001629693, 0.0131279, 0.1359621],
    ),
    ("y ~ scale(x, FALSE, TRUE):z + scale(z, scale = FALSE):x", 3, [1.528103, 5.314857]),
    ("y ~ poly(x, 3) * a", 8, [7.299862, 0.09875032, 0.2325436]),
    ("y ~ poly(x, degree = 2, raw = TRUE):b", 7, [7.606073]),
    ("y ~ bs(x, knots = c(1.3, 1.6)) + z", 7, [7.309276, 0.08445412]),
    ("y ~ as.factor(n) + as.numeric(flag):x", 5, [1.092322, 1.087663]),
    ('y ~ relevel(factor(b), ref = "v") * x', 6, [1.104323, 5.998504, 0.2975644]),
    ("y ~ interaction(a, b) + x", 7, [4.512885, 5.489324]),
    ('y ~ ifelse(x > 1.5, z, 0) + ifelse(a == "p" & z > 2, "hi", "lo")', 3, [3.033897, 0.07260599]),
    ("y ~ I(x > 1.5 & z < 2 | !flag) + I(!x > 1.5):z", 4, [0.02178539, 3.291549]),
    ("y ~ 0 + I(x > 1.5)", 2, [349.3329]),
    ("y ~ I((x > 1.5) + (z > 2) + flag) + I(-flag):x", 3, [1.790453, 2.420615e-05]),
    (
        "y ~ I(x - mean(x)):I(z/sd(z)) + pmin(x, 1.5) + sin(2*pi*x)",
        4,
        [6.726876, 0.006803964, 0.1055488],
    ),
    ("y ~ (a + x) %in% b", 9, [4.512885, 5.711817]),
    ("y ~ a*b %in% g", 18, [0.03063425, 2.5011, 4.245568]),
    ("y ~ a/b/x", 12, [0.03063425, 4.482251, 5.872243]),
    ("y ~ (a + b)/x", 10, [0.03063425, 1.104323, 8.907848]),
    ("y ~ (a - 1) + x", 3, [345.1903, 6.844618]),
    ("y ~ -1 + a + b", 4, [345.1903, 1.104323]),
    ("y ~ a + 0 + 1", 2, [0.03063425]),
    ("y ~ (1 + a):x", 3, [6.856094]),
    ("y ~ (a + b + x)^2 - a:b", 8, [0.03063425, 1.104323, 6.061892, 0.04475069, 0.341238]),
    ("y ~ a^2", 2, [0.03063425]),
    ("y > 2 ~ x", 2, [3.788096]),
    ("log(y) ~ y", 2, [3.927968]),
]


@pytest.fixture
def g():
    return np.random.default_rng(0)


def anova(formula, frame):
    return rs.lm(formula, frame).anova(ss="sequential", n_resamples=9, exact=False)


@pytest.mark.parametrize(("formula", "rank", "sums"), FROM_R)
def test_tables_are_those_of_r(formula, rank, sums):
    assert len(rs.lm(formula, FRAME).names) == rank
    assert anova(formula, FRAME).sum_sq == approx(sums, rel=1e-6)


@pytest.mark.parametrize(
    ("error", "f_values"),
    [
        ("s/(a*b)", [0.2826233, 3.123688, 10.87528]),
        ("(s + b)^2", [0.2193391, 12.09286]),
        ("factor(s) + a %in% s", [0.2826233, 3.325583, 10.17237]),
    ],
)
def test_error_strata_are_those_of_r(error, f_values):
    table = anova(f"y ~ a*b + Error({error})", SUBJECTS)
    assert table.statistic[table.residual_df > 0] == approx(f_values, rel=1e-6)


def test_missing_rows_are_those_of_r():
    frame = FRAME.assign(
        y=FRAME.y.mask(ROW < 9), x=FRAME.x.mask(ROW == 19), z=FRAME.z.mask(ROW == 29)
    )
    fit = rs.lm("y ~ scale(x) + z - z", frame, nan_policy="omit")
    assert (fit.n_omitted, *fit.coefficients) == approx((11, 2.193882, 0.2671383), rel=1e-6)


def test_functions_options_and_text_are_no_columns():
    frame = FRAME.assign(log=np.nan, degree=np.nan, p=np.nan, np=np.nan, e=np.nan)
    assert (
        len(rs.lm("log(y) ~ poly(x, degree=2) + I(a == 'p') + np.sqrt(z * 1e-3)", frame).names) == 5
    )


@pytest.mark.parametrize(
    "name",
    ["cat.weight", "log", "C", "T", "class", "größe", "e\u0301", "µg", "a b", "a:b", "1", "_0"],
)
@pytest.mark.parametrize("left", ["{}", "scale({})", "log({}, 2) - z", "cbind(sqrt({}), z)"])
def test_a_column_may_have_any_name(name, left):
    frame = pd.DataFrame({name: FRAME.y, "x": FRAME.x, "z": FRAME.z})
    typed = f"`{name}`" if name in ("a b", "a:b", "1") else name
    fit = rs.lm(f"{left.format(typed)} ~ . - z", frame)
    assert fit.coefficients == approx(rs.lm(f"{left.format('y')} ~ x", FRAME).coefficients)
    assert rs.lm(f"z ~ {typed} + I({typed}^2)", frame).names[1:] == (name, f"I({name} ** 2)")


def test_error_takes_only_its_own_column(g):
    d = pd.DataFrame(
        {"y": g.normal(size=48), "plot.id": np.arange(48) // 6, "id": g.normal(size=48)}
    )
    assert rs.lm("y ~ . + Error(plot.id)", d).names == ("Intercept", "id")


@pytest.mark.parametrize(
    ("error", "same"),
    [
        ("(s + b)^2", "s * b"),
        ("s + s:a", "s / a"),
        ("factor(s)", "s"),
        ("s + C(s)", "s"),
        ("interaction(s, a)", "s:a"),
    ],
)
def test_error_holds_a_formula(g, error, same):
    d = pd.DataFrame(
        [(s, a, b) for s in range(6) for a in "pq" for b in "uvw"], columns=list("sab")
    )
    d["y"] = g.normal(size=36)
    first, second = (anova(f"y ~ a + Error({each})", d).statistic for each in (error, same))
    assert first == approx(second)


@pytest.mark.parametrize("formula", ["y ~ I(x^2)", "y ~ sqrt(x)", "x.1.after - x.1 ~ y"])
def test_formulas_as_r_users_write_them(formula):
    assert len(rs.lm(formula, FRAME).names) == 2


@pytest.mark.parametrize(
    "power",
    [
        "x**2",
        "x^2",
        "(x)^3",
        "x^0.5",
        "x^-1",
        "log(x)^2",
        "a:x^2",
        "x:x",
        "x*x",
        "a*x*x",
        "(x:z)^2",
    ],
)
def test_a_power_is_not_dropped(power):
    with pytest.raises(ValueError, match=r"I\("):
        rs.lm(f"y ~ x + {power}", FRAME)


@pytest.mark.parametrize(
    ("left", "names"),
    [
        ("y + log(z)", ("y", "log(z)")),
        ("cbind(y, gain = x.1.after - x.1, z == 1)", ("y", "gain", "I(z == 1)")),
        ("cbind (log(y, 2), `dose µg`)", ("log(y, 2)", "dose µg")),
        ("y + (z - log)", ("I(y + (z - log))",)),
        ("y + 1e-3", ("I(y + 0.001)",)),
        ("{y + z} + flag", ("y + z", "flag")),
    ],
)
def test_responses(left, names):
    assert rs.lm(f"{left} ~ x", FRAME).responses == names


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("{x * z}", "x:z"),
        ("exp10(x)", "I(10^x)"),
        ("I(x.1 - x.1.mean())", "scale(x.1, scale=FALSE)"),
        ("I((x + 1).abs() - np.pi)", "I(x + 1 - pi)"),
        ("np.where(a == 'p', x, 0)", "ifelse(a == 'p', x, 0)"),
        ("x.map(lambda v: v * v)", "I(x^2)"),
        ("C(n % 20)", "factor(np.mod(n, 20))"),
        ("np.isin(b, ['u', 'v'])", "I(b != 'w')"),
        ("flag.astype(int)", "as.numeric(flag)"),
        ("C(n, levels=[20, 0, 10, 30])", "relevel(factor(n), '20')"),
    ],
)
def test_expressions_are_still_python(python, r):
    first, second = (rs.lm(f"y ~ {each}", FRAME).coefficients for each in (python, r))
    assert first == approx(second)


def test_a_label_may_hold_any_sign():
    frame = FRAME.assign(band=["(0,5]", "a ~ `b^2", "[5,9)"] * 24)
    fit = rs.lm("y ~ I(band == 'a ~ `b^2'):x + relevel(band, '[5,9)')", frame)
    assert fit.names[1] == "relevel(band, '[5,9)')[T.(0,5]]"


def test_contrasts_and_levels():
    fit = rs.lm("y ~ C(b, contr.treatment('v')) * a", FRAME)
    assert fit.names[1] == "C(b, contr.treatment('v'))[T.u]"
    assert "reference level" in fit.summary()
    assert rs.lm("y ~ relevel(b, 'w')", FRAME, contrasts="sum").names[1] == "relevel(b, 'w')[S.w]"
    frame = FRAME.assign(dose=[0.1 + 0.2, 0.3, 1] * 24, day=pd.date_range("2020-01-01", periods=72))
    assert rs.lm("y ~ factor(dose)", frame, contrasts="sum").names[1:] == ("C(dose)[S.0.3]",)
    assert len(rs.lm("y ~ C(day.dt.month)", frame).names) == 3
    assert rs.lm("y ~ x + day - day", frame).names == ("Intercept", "x")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ y + x", "response 'y' is also a term"),
        ("cbind(u = y, z) ~ x * y", "response 'u' is also a term"),
        ("y + y ~ x", "called 'y'"),
        ("log(cbind(y, z)) ~ x", "whole left side"),
        ("y ~ x + offset(z)", "subtract the offset"),
        ("y ~ cut(x, 3)", "no function cut.*as a column"),
        ("y ~ I(b %in% c('u', 'v'))", "np.isin"),
        ("y ~ I(n %% 20)", "np.mod"),
        ("y ~ I(x - x[1])", "iloc"),
        ("y ~ I(n == '10')", "compares text"),
        ("y ~ I(log(x - 1.5) > -1)", "undefined"),
        ("y ~ C(log(x - 1.5))", "undefined"),
        ("y ~ as.numeric(factor(n))", "not labels"),
        ("y ~ sqrt(x, z)", "1 positional"),
        ("y ~ poly(n, 4)", "distinct values"),
        ("y ~ poly(x, z)", "one column"),
        ("y ~ factor(b, levels=c('u', 'v'))", "levels lacks 'w'"),
        ("y ~ relevel(factor(n), 2)", "in quotes"),
        ("y ~ mean(x)", "one value for each row"),
        ("y ~ I(2)", "no column"),
        ("y ~ 2:x", r"I\("),
        ("y ~ x | a", "out of place"),
        ("y ~ a:x + a:b", "'a:b' is ambiguous without 'a'"),
        ("y ~ log(x.2)", "'x.2' is not a column"),
        ("y ~ x + Error(.)", "out of place"),
        ("y ~ x + Error(a) + Error(b)", "one Error"),
        ("y ~ x - Error(a)", "one Error"),
        ("y ~ x + Error(poly(z, 2))", "one value for each row"),
        ("C(a) ~ x", "holds labels"),
        ("~ x", "needs a response"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rs.lm(formula, FRAME)


PIECES = "y x a x.1 . + - * / : ^ ( ) ( ) 0 1 2 , %in% % ` ' { } [ ] = ! ~"
PIECES += " I( C( log( poly( Error( cbind("


@settings(max_examples=500, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES.split()), max_size=6),
    st.sampled_from(["y ~ {}", "{} ~ z", "y ~ I({})"]),
)
def test_any_formula_works_or_is_refused(pieces, template):
    try:
        rs.lm(template.format(" ".join(pieces)), FRAME)
    except (ValueError, TypeError) as error:
        assert "\x1b" not in str(error)


# Frames as they come from a file


@pytest.mark.parametrize(
    "dtype",
    [
        "Sparse[float]",
        "Sparse[int]",
        ">f8",
        ">i4",
        "Int8",
        "Float32",
        "float16",
        "int64[pyarrow]",
        object,
    ],
)
def test_numbers_of_any_dtype_are_no_factor(dtype):
    fit = rs.lm("y ~ n + I(n^2)", FRAME.assign(n=FRAME.n.astype(dtype)))
    assert fit.coefficients == approx(rs.lm("y ~ n + I(n^2)", FRAME).coefficients)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_and_booleans_with_gaps(make):
    columns = {
        "y": FRAME.y.tolist(),
        "n": [None, *map(Decimal, FRAME.n.tolist()[1:])],
        "flag": [*FRAME.flag.tolist()[:-1], None],
    }
    fit = rs.lm("y ~ n + I(flag * n) + flag", make(columns), nan_policy="omit")
    assert fit.coefficients == approx(rs.lm("y ~ n + I(flag * n) + flag", FRAME[1:-1]).coefficients)


@pytest.mark.parametrize("cell", ["n.d.", "<0.1", "#DIV/0!", "4,2"])
@pytest.mark.parametrize("formula", ["y ~ n", "n ~ x", "y ~ log(n)", "y ~ ."])
@pytest.mark.parametrize("kind", [str, float])
def test_a_stray_cell_is_shown(cell, formula, kind):
    frame = FRAME.assign(n=[cell, *map(kind, FRAME.n[1:])])
    with pytest.raises(TypeError, match=cell):
        rs.lm(formula, frame)


@pytest.mark.parametrize(
    "typo", ["Drug", "drug ", "drug\n", "\N{FULLWIDTH LATIN SMALL LETTER D}rug"]
)
def test_a_mistyped_label_is_no_level(typo):
    frame = FRAME.assign(arm=[typo, "drug"] + ["placebo", "drug"] * 35)
    with pytest.raises(ValueError, match=r"rug.* and 'drug'.*C\(arm\)"):
        rs.lm("y ~ arm", frame)
    assert len(rs.lm("y ~ C(arm)", frame).names) == 3
    assert len(rs.lm("y ~ arm", frame.astype({"arm": "category"})).names) == 3
    assert len(rs.lm("y ~ x + Error(arm)", frame).names) == 2


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["placebo", "10", "20"]])
def test_levels_that_are_meant(levels):
    assert len(rs.lm("y ~ kind", FRAME.assign(kind=levels * 24)).names) == 3


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", [int, Decimal])
@pytest.mark.parametrize("step", [1, 256])
def test_long_ids_stay_distinct(make, kind, step):
    ids = [kind(2**60 + step * s) for s in SUBJECTS.s.tolist()]
    frame = make({"y": FRAME.y.tolist(), "x": FRAME.x.tolist(), "s": ids})
    for formula in ("y ~ x + Error(s)", "y ~ x + C(s)", "y ~ factor(s + 1)"):
        assert anova(formula, frame).statistic == approx(anova(formula, SUBJECTS).statistic)
    assert rs.lm("y ~ C(s)", frame).names[1] == f"C(s)[T.{2**60 + step}]"


def test_long_ids_with_a_gap():
    frame = FRAME.assign(s=pd.array([None, *(2**60 + ROW[1:] // 6).tolist()], "Int64"))
    assert len(rs.lm("y ~ C(s)", frame, nan_policy="omit").names) == 12
    with pytest.raises(ValueError, match="float64 cannot hold"):
        rs.lm("y ~ s", frame, nan_policy="omit")


@pytest.mark.parametrize(
    "formula",
    [
        "a ~ x",
        "y ~ one",
        "y ~ C(x * 0 + 0.5)",
        "y ~ a * same",
        "y ~ C(n) * C(n / 3)",
        "y ~ a + same",
        "y ~ ab",
        "C(x) ~ z",
        "y ~ factor(a, c('p'))",
    ],
)
def test_errors_show_plain_values(formula):
    labels = pd.Series(list(np.array(FRAME.a, str)), dtype=object)
    frame = FRAME.assign(a=labels, same=labels, one=pd.Series([np.str_("k")] * 72, dtype=object))
    frame.columns = pd.Index(list(np.array(frame.columns, str)), dtype=object)
    with pytest.raises((ValueError, TypeError)) as caught:
        rs.lm(formula, frame)
    assert "np." not in str(caught.value)


# Resources


def peak_bytes(call):
    rs.lm("y ~ a", FRAME)
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("template", "separator"),
    [("cbind({}) ~ v0", ", "), ("{} ~ v0", " + "), ("v0 ~ . - {} + v1", " - ")],
)
def test_many_columns_take_little_memory(g, template, separator):
    frame = pd.DataFrame(g.normal(size=(20, 4001))).add_prefix("v")
    formula = template.format(separator.join(frame.columns[1:]))
    assert peak_bytes(lambda: rs.lm(formula, frame)) < 40e6


def test_unused_columns_take_little_time(g):
    frame = pd.DataFrame(g.normal(size=(20, 100_000))).add_prefix("v")
    start = time.process_time()
    rs.lm(f"{' + '.join(frame.columns[1:1000])} ~ v0", frame)
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    "right",
    [
        "C(id + 1)",
        "factor(id * 0.5)",
        "interaction(id, id)",
        "id.astype(str)",
        "poly(v0, 10^6)",
        "poly(v0, 5000, raw=TRUE)",
        "bs(v0, df=10^6)",
        "cr(v0, 10^6)",
        "poly(v0, 50):poly(v1, 50)",
        "C(id % 50):C(id % 51)",
        ".^5",
        ".:.:.:.",
        ":".join(f"I(v{at} > 0)" for at in range(40)),
    ],
)
def test_the_limit_comes_before_the_matrix(g, right):
    frame = pd.DataFrame(g.normal(size=(6000, 100))).add_prefix("v").assign(id=np.arange(6000))

    def refused():
        with pytest.raises(ValueError, match="over the limit"):
            rs.lm(f"v99 ~ {right}", frame)

    assert peak_bytes(refused) < 40e6
