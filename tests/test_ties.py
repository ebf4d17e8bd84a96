"""Ties are judged on the numbers that the user meant."""

import itertools
import json
import statistics
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import reshuffle as rs

CASES = json.loads((Path(__file__).parent / "data" / "ties.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:The statistic is undefined")


def check_counts(case, result):
    assert result.exact
    assert result.n_resamples == case["n_arrangements"]
    for tail, pvalue in (("greater", result.pvalue_greater), ("less", result.pvalue_less)):
        count, expected = round(pvalue * case["n_arrangements"]), case[f"count_{tail}"]
        assert count >= expected if case.get("may_be_conservative") else count == expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_enumerated_cases(case):
    options = {"paired": case["design"] == "paired", "center": None}
    check_counts(case, rs.permutation_test(tuple(case["samples"]), case["statistic"], **options))


CALLABLES = {
    "mean_diff": lambda a, b: a.mean() - b.mean(),
    "median_diff": lambda a, b: np.median(a) - np.median(b),
    "mean": lambda a, b=0: np.mean(a - b),
    "pearson": lambda x, y: np.corrcoef(x, y)[0, 1],
}


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case["statistic"] in CALLABLES],
    ids=lambda case: case["name"],
)
def test_enumerated_cases_as_callables(case):
    kind = {"independent": "independent", "association": "pairings"}.get(case["design"], "samples")
    statistic = CALLABLES[case["statistic"]]
    check_counts(
        case, rs.permutation_test(tuple(case["samples"]), statistic, permutation_type=kind)
    )


def quotient(top, bottom):
    return top / bottom if bottom else None if not top else np.inf * (1 if top > 0 else -1)


def signed_square(gap, variance):
    return quotient(gap * abs(gap), variance)


mean, variance = statistics.mean, statistics.variance
RATIONAL = {
    "mean_diff": lambda a, b: mean(a) - mean(b),
    "mean_ratio": lambda a, b: quotient(mean(a), mean(b)),
    "median_diff": lambda a, b: statistics.median(a) - statistics.median(b),
    "var_diff": lambda a, b: variance(a) - variance(b),
    "var_ratio": lambda a, b: quotient(variance(a), variance(b)),
    "std_ratio": lambda a, b: quotient(variance(a), variance(b)),
    "t": lambda a, b: signed_square(
        mean(a) - mean(b), (len(a) - 1) * variance(a) + (len(b) - 1) * variance(b)
    ),
    "welch_t": lambda a, b: signed_square(
        mean(a) - mean(b), variance(a) / len(a) + variance(b) / len(b)
    ),
}


def tails(observed, null, ratio=False):
    """Upper, lower and absolute p-values; an undefined value counts in each."""
    share = lambda rule: sum(value is None or rule(value) for value in null) / len(null)
    absolute = None if ratio else share(lambda value: abs(value) >= abs(observed))
    return share(lambda value: value >= observed), share(lambda value: value <= observed), absolute


steps = st.lists(st.integers(-3, 6), min_size=2, max_size=5)
# Thirds and sevenths lie on no decimal grid, so they meet the tolerance and not the scaling.
units = st.sampled_from(
    [Fraction(1, 10), Fraction(1, 1000), Fraction(7, 100), Fraction(1, 3), Fraction(10**9, 7)]
)


@pytest.mark.parametrize("name", RATIONAL)
@given(
    steps, steps, units, st.sampled_from([0, 370, 10**6]), st.sampled_from([np.float64, np.float32])
)
def test_two_groups_match_rational_brute_force(name, first, second, unit, offset, dtype):
    assume(dtype is np.float64 or (offset < 1000 and unit.denominator % 10 == 0))
    pool = [(step + offset) * unit for step in first + second]
    null = [
        RATIONAL[name](
            [pool[at] for at in chosen], [pool[at] for at in range(len(pool)) if at not in chosen]
        )
        for chosen in itertools.combinations(range(len(pool)), len(first))
    ]
    assume(null[0] is not None)
    data = np.array([float(value) for value in pool], dtype)
    result = rs.permutation_test((data[: len(first)], data[len(first) :]), name, center=None)
    greater, less, absolute = tails(null[0], null, "ratio" in name)
    assert (result.pvalue_greater, result.pvalue_less) == (greater, less)
    assert result.pvalue == (min(1, 2 * min(greater, less)) if absolute is None else absolute)


@pytest.mark.parametrize("name", ["mean", "t", "median"])
@given(
    st.lists(st.tuples(st.integers(700, 990), st.integers(-3, 3)), min_size=2, max_size=7), units
)
def test_pairs_match_rational_brute_force(name, rows, unit):
    summary = {
        "mean": mean,
        "median": statistics.median,
        "t": lambda x: signed_square(mean(x), variance(x)),
    }[name]
    flips = itertools.product((1, -1), repeat=len(rows))
    null = [
        summary([sign * change * unit for sign, (_, change) in zip(signs, rows, strict=True)])
        for signs in flips
    ]
    assume(null[0] is not None)
    after, before = (
        [float((base + change) * unit) for base, change in rows],
        [float(base * unit) for base, _ in rows],
    )
    result = rs.permutation_test((after, before), name, paired=True)
    assert (result.pvalue_greater, result.pvalue_less, result.pvalue) == tails(null[0], null)


def test_differences_made_by_the_caller_still_tie():
    case = next(case for case in CASES if case["name"] == "paired_weights")
    differences = np.subtract(*case["samples"])
    for statistic in ("mean", lambda x: x.mean()):
        check_counts(case, rs.permutation_test(differences, statistic))
    ranked = rs.permutation_test(differences, "signed_rank")
    assert ranked.pvalue == rs.permutation_test(differences.round(1), "signed_rank").pvalue


def test_a_sampled_test_counts_ties():
    case = next(case for case in CASES if case["name"] == "body_temperature")
    result = rs.permutation_test(
        tuple(case["samples"]), "mean_diff", exact=False, n_resamples=10**6, rng=1
    )
    assert result.pvalue_greater == pytest.approx(31 / 924, abs=8e-4)


@pytest.mark.parametrize(("level", "dtype"), [(80, "f8"), (12_345, "f8"), (3e7, "f8"), (80, "f4")])
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(-4, 4)), min_size=5, max_size=9))
def test_differences_of_large_readings_tie(level, dtype, rows):
    base, change = np.array(rows).T / 10
    assume(len(set(change) - {0}) > 1)
    differences = (level + base + change).round(1).astype(dtype) - (level + base).astype(dtype)
    for statistic in ("mean", "signed_rank", lambda x: x.mean()):
        assert (
            rs.permutation_test(differences, statistic).pvalue
            == rs.permutation_test(change, statistic).pvalue
        )


@pytest.mark.parametrize("spread", [1e-9, 1e-13])
def test_small_real_differences_are_not_taken_for_noise(spread):
    x = 1 + spread * np.random.default_rng(1).normal(size=30)
    assert rs.bootstrap(x, "std").estimate == pytest.approx((x - 1).std(ddof=1), rel=1e-2)


@pytest.mark.parametrize(
    ("dtype", "offset", "outlier"),
    [("f8", 1.7e9, 1e6), ("f8", 1.7e9, 1e9), ("f4", 0, 1e7), ("f4", 100, 1e4)],
)
@pytest.mark.parametrize("size", [3, 4, 7])
@pytest.mark.parametrize("place", [0, -1])
def test_an_outlier_does_not_make_a_callables_values_tie(dtype, offset, outlier, size, place):
    values = np.random.default_rng(size).normal(size=14) + offset
    values[place] += outlier
    values = values.astype(dtype)
    exact = list(map(Fraction, values.tolist()))
    sums = [sum(chosen) for chosen in itertools.combinations(exact, size)]
    result = rs.permutation_test(
        np.split(values, [size]), lambda a, b: a.sum(), alternative="greater"
    )
    expected = sum(total >= sums[0] for total in sums) / len(sums)
    # The tolerance is capped at a small share of the spread, so a few near values may still tie.
    assert expected - 1e-12 <= result.pvalue <= expected + 2e-3


@pytest.mark.parametrize("paired", [False, True])
def test_equal_float32_values_reach_a_callable_equal(paired):
    prices = np.float32([9.99, 4.95, 0.99, 9.99, 19.9])
    large_order = np.float32([9.99, 4.95, 0.99, 9.99, 123_456.78])
    matches = lambda a, b: np.sum(a == b)
    options = {"paired": True} if paired else {"permutation_type": "independent"}
    assert rs.permutation_test((prices, large_order), matches, **options).statistic == 4


@pytest.mark.filterwarnings("ignore:The bootstrap is degenerate")
def test_float32_outcomes_are_widened_each_on_its_own():
    outcomes = np.float32([[0.1, 0.1, 0.1, 0.3], [0.1, 2, 98_765_432, 4]])
    count = lambda x, axis: np.sum(x == 0.1, axis)
    result = rs.bootstrap((outcomes,), count, axis=1, method="percentile", rng=1)
    assert result.estimate[0] == 3


def test_equal_float32_values_tie_beside_a_float64_sample():
    groups = np.float32([9.99, 9.99, 0.99, 4.95]), np.float32([9.99, 4.95, 0.99, 123_456.78])
    data = (*groups, np.array([1.0, 2, 30]))
    expected = rs.permutation_test([each.astype("f8") for each in data], "kruskal").statistic
    assert rs.permutation_test(data, "kruskal").statistic == pytest.approx(expected)
