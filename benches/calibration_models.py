"""Simulates the size, power and coverage of the defaults of linear models.

Usage: calibration_models.py [tests] [power] [comparisons] [intervals] [families]
"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import reshuffle as rs
from calibration import header, row

# Each design is fitted to many responses at once.
DESIGNS, RESPONSES, B = 100, 60, 399
CLASSICAL = {"robust": False, "method": "freedman_lane"}
LAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "t(5)": lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5,
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "lognormal": lambda rng, shape: (rng.lognormal(size=shape) - np.exp(0.5)) / 2.16,
    "90% zeros": lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < 0.1) - 0.165,
}


class Data(NamedTuple):
    """A frame with the tested column ``x``, errors for it, and the shape of an effect."""

    frame: pd.DataFrame
    errors: np.ndarray
    effect: np.ndarray


class Case(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator], Data]
    shift: float = 0
    """The size of the effect at which power is measured."""
    formula: str = "~ x + z"
    cluster: str | None = None


def labels(codes):
    return np.array([f"g{code:02}" for code in codes])


def rows(x, spread, law, rng, **columns):
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=len(x)), **columns})
    errors = LAWS[law](rng, (len(x), RESPONSES)) * np.reshape(spread, (-1, 1))
    return Data(frame, errors, x if x.dtype.kind == "f" else 1.0 * (x == x[0]))


def groups(sizes, spreads=1, law="normal"):
    """Two groups as a 0/1 column, or more as a factor. The first is the one that is shifted."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    x = 1.0 - codes if len(sizes) == 2 else labels(codes)
    return lambda rng: rows(x, np.resize(spreads, len(sizes))[codes], law, rng)


def slope(n, predictor="normal", grows=True, law="normal"):
    def draw(rng):
        x = getattr(rng, predictor)(size=n)
        return rows(x, abs(x) if grows else 1, law, rng)

    return draw


def confounded(n, law):
    def draw(rng):
        z = rng.exponential(size=n)
        return rows(z + 0.5 * rng.normal(size=n), 1, law, rng, z=z)

    return draw


def repeated(subjects, times, slopes=2.0, law="normal"):
    unit, time = np.indices((subjects, times)).reshape(2, -1)
    trend = np.linspace(-1, 1, times)[time]

    def draw(rng):
        data = rows(labels(time), 1, law, rng, unit=unit)
        level, tilt = LAWS[law](rng, (2, subjects, RESPONSES))[:, unit]
        return Data(data.frame, data.errors + level + slopes * tilt * trend[:, None], trend)

    return draw


def clusters(sizes, treated, shares=(0.5, 0.5), law="normal"):
    """The first clusters are treated. ``shares`` are the two arms' intraclass correlations."""
    unit = np.repeat(np.arange(len(sizes)), sizes)
    share = np.where(unit < treated, *shares)

    def draw(rng):
        x = 1.0 * (unit < treated) if treated else rng.normal(size=len(sizes))[unit]
        data = rows(x, np.sqrt(1 - share), law, rng, unit=unit)
        shared = LAWS[law](rng, (len(sizes), RESPONSES))[unit] * np.sqrt(share)[:, None]
        return data._replace(errors=data.errors + shared)

    return draw


def random_slopes(sizes, law="normal"):
    unit = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        data = rows(rng.normal(size=len(unit)), 1, law, rng, unit=unit)
        level, tilt = LAWS[law](rng, (2, len(sizes), RESPONSES))[:, unit]
        return data._replace(errors=data.errors + level + 0.5 * tilt * data.effect[:, None])

    return draw


def panel(units, treated, periods=10, gaps=0.0):
    """A difference in differences, whose errors are a random walk in each unit."""
    unit, time = np.indices((units, periods)).reshape(2, -1)

    def draw(rng):
        x = 1.0 * ((unit < treated) & (time >= periods // 2))
        frame, steps, _ = rows(x, 1, "normal", rng, unit=unit, time=time)
        walks = steps.reshape(units, periods, -1).cumsum(axis=1).reshape(len(x), -1)
        kept = rng.random(len(x)) >= gaps
        return Data(frame[kept], walks[kept], x[kept])

    return draw


ERROR, FIXED = "~ x + Error(unit)", "~ x + z + C(unit) + C(time)"
UNEVEN = [100] + [5] * 19

TESTS = [
    Case("10 (SD 3) v 40", groups([10, 40], [3, 1]), 2.5),
    Case("20 (SD 3) v 180, t(5)", groups([20, 180], [3, 1], "t(5)"), 2),
    Case("5 (SD 3) v 20", groups([5, 20], [3, 1]), 4),
    Case("10 (SD 3) v 40, exponential", groups([10, 40], [3, 1], "exponential"), 2.5),
    Case("10 v 40 (SD 3)", groups([10, 40], [1, 3]), 1.5),
    Case("SD = abs(x), n = 50", slope(50), 0.6),
    Case("the same, n = 25, t(5)", slope(25, law="t(5)"), 0.9),
    Case("lognormal x, SD = x, n = 200", slope(200, "lognormal"), 1),
    Case("the same, n = 50, t(5)", slope(50, "lognormal", law="t(5)"), 1.5),
    Case("10 of 100, lognormal", groups([10, 90], law="lognormal"), 1),
    Case("5 of 40, exponential", groups([5, 35], law="exponential"), 1.5),
    Case("20 of 200, 90% zeros", groups([20, 180], law="90% zeros"), 0.5),
    Case("15 of 60, 90% zeros", groups([15, 45], law="90% zeros"), 0.5),
    Case("x follows z, n = 20, exponential", confounded(20, "exponential"), 1.3),
    Case("8 (SD 3) + 20 + 40", groups([8, 20, 40], [3, 1, 1]), 3),
    Case("12 (SD 3) + 4 x 30, t(5)", groups([12] + [30] * 4, [3, 1, 1, 1, 1], "t(5)"), 3),
    Case("6 x (5 (SD 3) + 20)", groups([5, 20] * 6, [3, 1]), 6),
    Case("12 x (4 (SD 2) + 12)", groups([4, 12] * 12, [2, 1]), 5),
    Case("15 subjects, 6 times, random slopes", repeated(15, 6), 1.5, ERROR),
    Case("8 subjects, 4 times, exponential", repeated(8, 4, law="exponential"), 2, ERROR),
    Case(
        "30 subjects, 10 times, no slopes, lognormal", repeated(30, 10, 0, "lognormal"), 0.3, ERROR
    ),
    Case(
        "10 (ICC 0.5) v 40 (0.05) clusters of 10",
        clusters([10] * 50, 10, (0.5, 0.05)),
        0.7,
        cluster="unit",
    ),
    Case(
        "4 v 8 clusters of 5 to 60, exponential",
        clusters([5, 20, 60] * 4, 4, law="exponential"),
        1.5,
        cluster="unit",
    ),
    Case("10 clusters of 50 v 20 of 5", clusters([50] * 10 + [5] * 20, 10), 0.8, cluster="unit"),
    Case("random slopes in 12 clusters of 20", random_slopes([20] * 12), 0.5, cluster="unit"),
    Case(
        "the same, 30 of 5 to 40, exponential",
        random_slopes([5, 10, 40] * 10, "exponential"),
        0.35,
        cluster="unit",
    ),
    Case("panel of 20, 3 treated", panel(20, 3), 3.5, FIXED, "unit"),
    Case("panel of 12, 5 treated, with gaps", panel(12, 5, gaps=0.1), 3.5, FIXED, "unit"),
]
POWER = [
    Case("slope, n = 50", slope(50, grows=False), 0.385, "~ x"),
    Case("slope, n = 12", slope(12, grows=False), 0.8, "~ x"),
    Case("slope and a covariate, n = 12", slope(12, grows=False), 0.87),
    Case("slope, n = 24, t(5)", slope(24, grows=False, law="t(5)"), 0.55),
    Case("lognormal x, n = 50", slope(50, "lognormal", grows=False), 0.25),
    Case("25 v 25", groups([25, 25]), 0.75),
    Case("10 v 40", groups([10, 40]), 0.9),
    Case("5 groups of 4", groups([4] * 5), 2),
    Case("4 groups of 10", groups([10] * 4), 1.2),
    Case("8 + 20 + 40", groups([8, 20, 40]), 1.1),
    Case("15 subjects, 6 times", repeated(15, 6, 0), 0.55, ERROR),
    Case("4 blocks, 5 treatments", repeated(4, 5, 0), 1.2, ERROR),
]
COMPARISONS = [
    Case("4 groups of 10", groups([10] * 4), 1.5),
    Case("4 groups of 10, lognormal", groups([10] * 4, law="lognormal"), 1.5),
    Case("6 groups of 4", groups([4] * 6), 3),
    Case("8 (SD 3) + 20 + 40", groups([8, 20, 40], [3, 1, 1]), 3),
    Case("12 (SD 3) + 4 x 30, t(5)", groups([12] + [30] * 4, [3, 1, 1, 1, 1], "t(5)"), 3),
]
INTERVALS = [
    Case("normal x, n = 30", slope(30, grows=False)),
    Case("lognormal x, SD = x, n = 100", slope(100, "lognormal")),
    Case("the same, n = 30, t(5)", slope(30, "lognormal", law="t(5)")),
    Case("3 treated rows of 30", groups([3, 27])),
    Case("5 (SD 3) of 60, t(5)", groups([5, 55], [3, 1], "t(5)")),
    Case("10 of 100, lognormal", groups([10, 90], law="lognormal")),
    Case("20 clusters of 10, 2 treated", clusters([10] * 20, 2), cluster="unit"),
    Case("12 clusters of 20, 3 treated, t(5)", clusters([20] * 12, 3, law="t(5)"), cluster="unit"),
    Case("6 clusters of 20, 3 treated", clusters([20] * 6, 3), cluster="unit"),
    Case("one cluster of 100 and 19 of 5, 10 treated", clusters(UNEVEN, 10), cluster="unit"),
    Case("the same, normal x", clusters(UNEVEN, 0), cluster="unit"),
    Case(
        "one of 300 and 39 of 10, normal x, t(5)",
        clusters([300] + [10] * 39, 0, law="t(5)"),
        cluster="unit",
    ),
    Case("20 clusters of 10, 1 treated", clusters([10] * 20, 1), cluster="unit"),
    Case("panel of 12, 5 treated", panel(12, 5), formula=FIXED, cluster="unit"),
]


def simulate(case, measure):
    """``measure(fit, options)`` on each design. Half of the responses have the effect."""
    rng, results = np.random.default_rng(1), []
    for seed in range(DESIGNS):
        frame, errors, effect = case.draw(rng)
        y = np.hstack([errors, errors + case.shift * effect[:, None]]) if case.shift else errors
        options = {"n_resamples": B, "rng": seed, "workers": 1, "cluster": case.cluster}
        results.append(measure(rs.lm(case.formula, frame, y=y), options))
    return np.array(results)


def rejections(case):
    """The size and power of the default test, and of the classical one without clusters."""

    def measure(fit, options):
        default = fit.anova(terms="x", **options)
        classical = fit.anova(terms="x", **options | CLASSICAL | {"cluster": None})
        return [each.pvalue[-1].reshape(2, -1) <= 0.05 for each in (default, classical)]

    return simulate(case, measure).mean(axis=(0, 3))


def tests():
    header("case", "size", "classical size", "effect", "power")
    for case in TESTS:
        (size, power), (classical, _) = rejections(case)
        row(case.name, f"{size:.3f}", f"{classical:.3f}", f"{case.shift:g}", f"{power:.2f}")


def power():
    header("equal variances", "size", "power", "classical power")
    for case in POWER:
        (size, ours), (_, classical) = rejections(case)
        row(case.name, f"{size:.3f}", f"{ours:.2f}", f"{classical:.2f}")
    header("carriers, shifted by 10 SD", "median p", "largest p")
    rng = np.random.default_rng(1)
    for carriers, n, covariates, law in (
        (3, 500, 0, "normal"),
        (3, 500, 10, "normal"),
        (4, 200, 2, "t(5)"),
    ):
        x, pvalues = 1.0 * (np.arange(n) < carriers), []
        for seed in range(10):
            design = np.column_stack([x, np.ones(n), rng.normal(size=(n, covariates))])
            fit = rs.LinearModel.from_arrays(design, LAWS[law](rng, (n, 10)) + 10 * x[:, None])
            pvalues.append(fit.permutation_test(terms="x0", rng=seed, workers=1).pvalue)
        name = f"{carriers} of {n}, {covariates} covariates, {law}"
        row(name, f"{np.median(pvalues):.4f}", f"{np.max(pvalues):.4f}")


def comparisons():
    header("pairs of", "all cover", "width", "with `robust=False`", "its width")
    for case in COMPARISONS:
        rng, covered, widths = np.random.default_rng(1), [], []
        frame, _, effect = case.draw(rng)
        for seed in range(10 * DESIGNS):
            # All responses would be one family, so each is fitted alone.
            y = case.draw(rng).errors[:, 0] + case.shift * effect
            fit = rs.lm("~ x + z", frame, y=y)
            for robust in ("auto", False):
                result = fit.compare("x", robust=robust, n_resamples=B, rng=seed, workers=1)
                (low, high), truth = result.confidence_interval, np.array(result.first) == "g00"
                covered.append(((low <= case.shift * truth) & (case.shift * truth <= high)).all())
                widths.append(np.mean(high - low))
        cells = zip(
            np.reshape(covered, (-1, 2)).mean(0), np.reshape(widths, (-1, 2)).mean(0), strict=True
        )
        row(
            case.name,
            *(text for share, width in cells for text in (f"{share:.3f}", f"{width:.2f}")),
        )


def intervals():
    def measure(fit, options):
        schemes = (fit.bootstrap(scheme, terms="x", **options) for scheme in ("auto", "pairs"))
        return [result.confidence_interval for result in schemes]

    header("case", "covers", "median width", "unbounded", "pairs covers", "its width")
    for case in INTERVALS:
        low, high = np.moveaxis(simulate(case, measure), (2, 1), (0, 1)).reshape(2, 2, -1)
        covers, widths = ((low <= 0) & (high >= 0)).mean(axis=1), np.median(high - low, axis=1)
        unbounded = np.isinf(high - low)[0].mean()
        default = f"{covers[0]:.3f}", f"{widths[0]:.2f}", f"{unbounded:.2f}"
        row(case.name, *default, f"{covers[1]:.3f}", f"{widths[1]:.2f}")


def genotypes(rng, covariate, count):
    """Variants whose frequencies follow the covariate, as they follow ancestry."""
    frequencies = rng.uniform(0.1, 0.5, count) + 0.05 * covariate[:, None]
    return rng.binomial(2, frequencies.clip(0.02, 0.98))


def error_rates(test, is_null, **options):
    """How often max-T rejects a true null, and the mean false share of what FDR rejects."""
    by_max_t, by_fdr = (
        np.reshape(test(adjust=adjust, **options).adjusted_pvalue, (len(is_null), -1)) <= 0.05
        for adjust in ("maxT", "fdr")
    )
    false_share = by_fdr[is_null].sum(axis=0) / np.maximum(1, by_fdr.sum(axis=0))
    return by_max_t[is_null].any(axis=0).mean(), false_share.mean()


def families():
    """Of 40 responses, the first four have an effect. Of the 40 variants of a scan, none has."""
    n, is_null, genes = 80, np.arange(40) >= 4, 20
    options = {"n_resamples": 999, "keep_null": False, "workers": 1}

    def covariates(rng):
        return np.column_stack([np.ones(n), rng.normal(size=(n, 4))])

    def of_responses(data, law, grows, **options):
        others = covariates(data)
        x = genotypes(data, others[:, 1], 1)
        errors = LAWS[law](data, (n, 40)) * (1 + grows * x)
        y = errors + others[:, 1:2] + x * ~is_null
        fit = rs.LinearModel.from_arrays(np.hstack([x, others]), y)
        return error_rates(fit.permutation_test, is_null, terms="x0", **options)

    def of_variants(data, law, grows, **options):
        others = covariates(data)
        x = genotypes(data, others[:, 1], 40)
        errors = LAWS[law](data, (n, genes)) * (1 + grows * x[:, -1:])
        fit = rs.LinearModel.from_arrays(others, errors + others[:, 1:2])
        return error_rates(fit.scan, np.ones(40, bool), X=x, family="outcome", **options)

    header("family", "errors", "max-T", "FDR", "max-T, `robust=False`", "FDR, `robust=False`")
    for name, draw, runs in (("responses", of_responses, 1000), ("scan", of_variants, 200)):
        for law, grows in (("normal", 0), ("lognormal", 0), ("90% zeros", 0), ("t(5)", 1)):
            rates = []
            for robust in ("auto", False):
                data = np.random.default_rng(1)
                each = [
                    draw(data, law, grows, robust=robust, rng=seed, **options)
                    for seed in range(runs)
                ]
                rates += [f"{rate:.3f}" for rate in np.mean(each, axis=0)]
            row(name, law + ", SD 1 + genotype" * grows, *rates)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.ResamplingWarning)
    for table in (tests, power, comparisons, intervals, families):
        if table.__name__ in sys.argv or not sys.argv[1:]:
            table()
