"""Simulates the coverage of the default intervals and the size of the default tests."""

import sys
import warnings
from functools import partial

import numpy as np
from scipy import signal, stats

import reshuffle as rs

OURS, THEIRS, B = 10_000, 2000, 999
LAWS = {
    "normal": stats.norm(3),
    "skewed": stats.chi2(2),
    "heavy": stats.t(3, 5),
    "discrete": stats.poisson(2),
    "binary": stats.bernoulli(0.3),
}
DRAWS = {
    "normal": lambda rng, n: rng.normal(3, 1, n),
    "skewed": lambda rng, n: rng.chisquare(2, n),
    "heavy": lambda rng, n: 5 + rng.standard_t(3, n),
    "discrete": lambda rng, n: 1.0 * rng.poisson(2, n),
    "binary": lambda rng, n: 1.0 * (rng.random(n) < 0.3),
}
MEANS = {name: law.mean() for name, law in LAWS.items()}
METHODS = ["auto", "percentile", "basic", "normal", "bca", "expanded_percentile", "expanded_bca"]


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def groups(law, sizes, spreads=(1, 1, 1)):
    """Samples with one mean, whose deviations are stretched by ``spreads``."""
    mean = LAWS[law].mean()

    def draw(rng):
        pairs = zip((DRAWS[law](rng, n) for n in sizes), spreads, strict=False)
        return tuple(x if spread == 1 else mean + spread * (x - mean) for x, spread in pairs)

    return draw


def in_batches(sampler):
    """SciPy takes a hundred simulations to a call, one in each row."""
    rng = np.random.default_rng(2)
    for _ in range(THEIRS // 100):
        yield tuple(map(np.array, zip(*(sampler(rng) for _ in range(100)), strict=True))), rng


def mean_diff(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def correlation(x, y, axis):
    x, y = (each - each.mean(axis, keepdims=True) for each in (x, y))
    return (x * y).sum(axis) / np.sqrt((x * x).sum(axis) * (y * y).sum(axis))


def variance(x, axis):
    return x.var(axis, ddof=1)


def cover(name, size, sampler, statistic, truth, twin=None, paired=False, **options):
    # Studentizing these takes a nested bootstrap, or is not offered.
    is_slow = str(statistic).startswith(("median", "quantile", "chi2", "ks")) or "scheme" in options
    methods = METHODS + ["studentized"] * (not is_slow)
    study = rs.coverage(
        sampler,
        statistic,
        truth,
        methods=methods,
        n_simulations=OURS,
        n_resamples=B,
        rng=1,
        **options,
    )
    widths = np.diff(study.intervals)[..., 0]
    infinite = np.isinf(widths).mean(0)
    best = 1 + np.argmin(np.abs(study.coverage[1:] - 0.95) + (infinite[1:] > infinite[0] + 0.001))
    theirs = ["", ""]
    if twin is not None:
        run = partial(stats.bootstrap, statistic=twin, paired=paired, axis=-1, n_resamples=B)
        low, high = np.hstack(
            [run(data, rng=rng).confidence_interval for data, rng in in_batches(sampler)]
        )
        theirs = [
            f"{np.mean((low <= truth) & (truth <= high)):.3f}",
            f"{np.nanmedian(high - low):.2f}",
        ]
    row(
        name,
        size,
        f"{study.coverage[0]:.3f}",
        f"{np.nanmedian(widths[:, 0]):.2f}",
        f"{infinite[0]:.3f}",
        f"{study.coverage[best]:.3f} {methods[best]}",
        *theirs,
    )


def clustered(rng, clusters, arms=1):
    """Five rows to a cluster, with a skewed effect that they share."""
    return tuple(
        np.repeat(rng.chisquare(2, clusters), 5) + rng.normal(size=5 * clusters)
        for _ in range(arms)
    )


def dependent(rng, n, slope, scatter=False):
    x = rng.normal(size=n)
    return x, slope * x + rng.normal(size=n) * (x if scatter else np.sqrt(1 - slope**2))


def autoregression(rng, n):
    return np.convolve(rng.normal(size=n + 29), 0.5 ** np.arange(30), "valid")


def intervals():
    header(
        "statistic and data",
        "n",
        "coverage",
        "width",
        "infinite",
        "nearest other method",
        "SciPy",
        "its width",
    )
    for law in LAWS:
        for n in (10, 30, 200):
            cover(f"mean, {law}", str(n), groups(law, [n]), "mean", LAWS[law].mean(), np.mean)
    for law in ("normal", "skewed", "heavy", "discrete"):
        for n in (10, 30):
            cover(
                f"median, {law}", str(n), groups(law, [n]), "median", LAWS[law].median(), np.median
            )
    for n in (10, 30, 200):
        twin = (lambda x, axis: np.quantile(x, 0.75, axis=axis)) if n < 200 else None
        cover(
            "75th percentile, skewed",
            str(n),
            groups("skewed", [n]),
            rs.stats.quantile(0.75),
            LAWS["skewed"].ppf(0.75),
            twin,
        )
    for law in ("normal", "skewed"):
        for n in (10, 30, 200):
            cover(f"variance, {law}", str(n), groups(law, [n]), "var", LAWS[law].var(), variance)
        for sizes, spreads in (((10, 10), (1, 1)), ((10, 40), (3, 1)), ((10, 200), (1, 1))):
            size = f"{sizes[0]} + {sizes[1]}"
            cover(
                f"mean_diff, {law}, spreads {spreads[0]}:1",
                size,
                groups(law, sizes, spreads),
                "mean_diff",
                0,
                mean_diff,
            )
        cover(
            f"var_ratio, {law}",
            "30 + 30",
            groups(law, (30, 30)),
            "var_ratio",
            1,
            lambda a, b, axis: variance(a, axis) / variance(b, axis),
        )
    for n in (10, 30):
        cover(
            "mean_ratio, skewed",
            f"{n} + {n}",
            groups("skewed", (n, n)),
            "mean_ratio",
            1,
            lambda a, b, axis: a.mean(axis) / b.mean(axis),
        )
        cover(
            "pearson 0.5, normal",
            str(n),
            partial(dependent, n=n, slope=0.5),
            "pearson",
            0.5,
            correlation,
            paired=True,
        )
        cover(
            "slope, spread grows with x",
            str(n),
            partial(dependent, n=n, slope=0.5, scatter=True),
            "slope",
            0.5,
        )
    for n in (30, 200):
        for name, truth in (("risk_diff", 0), ("relative_risk", 1)):
            cover(f"{name}, binary", f"{n} + {n}", groups("binary", (n, n)), name, truth)
    for law, n, effect in (
        ("normal", 3, 0),
        ("normal", 20, 0),
        ("normal", 20, 4),
        ("normal", 6, 150),
        ("skewed", 20, 20),
        ("skewed", 20, 500),
    ):
        shifts = np.sqrt(effect / n) * LAWS[law].std() * np.arange(3)
        apart = lambda rng, n=n, law=law, shifts=shifts: tuple(
            DRAWS[law](rng, n) + at for at in shifts
        )
        cover(f"f of {effect}, {law}", f"{n} + {n} + {n}", apart, "f", effect)
    for n, shift in ((10, 0), (40, 0), (40, 0.6), (10, 3)):
        apart = lambda rng, n=n, shift=shift: (rng.normal(0, 1, n), rng.normal(shift, 1, n))
        truth = 2 * stats.norm.cdf(shift / 2) - 1
        cover(f"ks, normal, {shift} apart", f"{n} + {n}", apart, "ks", truth)
    for chance in (0.5, 0.65):
        counts = lambda rng, chance=chance: rs.table(
            [rng.multinomial(200, [each, 1 - each]) for each in (0.5, chance)]
        )
        truth = 400 * (chance - 0.5) ** 2 / (1 - (chance - 0.5) ** 2)
        cover(f"chi2, risks 0.5 and {chance}", "200 + 200", counts, "chi2", truth)
    strata = np.arange(30) % 10
    cover(
        "mean, skewed, 10 strata",
        "30",
        lambda rng: rng.chisquare(2, 30) + strata,
        "mean",
        6.5,
        strata=strata,
    )
    for count in (10, 40):
        labels = np.repeat(np.arange(count), 5)
        cover(
            f"mean, {count} skewed clusters",
            str(5 * count),
            partial(clustered, clusters=count),
            "mean",
            2,
            np.mean,
            cluster=labels,
        )
        ratio = lambda rng, count=count: (clustered(rng, count)[0], rng.gamma(4, 0.25, 5 * count))
        cover(
            f"ratio_of_sums, {count} skewed clusters",
            str(5 * count),
            ratio,
            "ratio_of_sums",
            2,
            cluster=labels,
        )
    cover(
        "mean, autocorrelation 0.5, blocks of 8",
        "200",
        lambda rng: (autoregression(rng, 200),),
        "mean",
        0,
        np.mean,
        scheme=rs.Blocks(8),
    )


def hard(name, size, sampler, statistic, truth, **options):
    study = rs.coverage(
        sampler,
        statistic,
        truth,
        methods="auto",
        n_simulations=OURS // 2,
        n_resamples=B,
        rng=1,
        **options,
    )
    widths = np.diff(study.intervals)[:, 0, 0]
    row(
        name,
        size,
        f"{study.coverage[0]:.3f}",
        f"{np.nanmedian(widths):.3g}",
        f"{np.isinf(widths).mean():.3f}",
        f"{study.n_failed[0] / len(widths):.3f}",
    )


def events(risks, sizes):
    return lambda rng: tuple(1.0 * (rng.random(n) < p) for p, n in zip(risks, sizes, strict=True))


def in_clusters(sizes, draw):
    """Options and a sampler for clusters of these sizes, whose rows share half their variance."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return {
        "cluster": labels
    }, lambda rng: draw(rng, len(sizes))[labels] + rng.normal(size=len(labels))


def hard_intervals():
    header("statistic and data", "n", "coverage", "width", "infinite", "undefined")
    for risk, n in ((0.02, 30), (0.002, 1000)):
        hard(f"proportion {risk}", f"{n:,}", events([risk], [n]), "mean", risk)
    for (p, q), sizes in (((0.05, 0.05), (10, 200)), ((0.01, 0.03), (300, 100))):
        odds = p * (1 - q) / (q * (1 - p))
        for name, truth in (("risk_diff", p - q), ("relative_risk", p / q), ("odds_ratio", odds)):
            hard(
                f"{name}, risks {p} and {q}",
                "{} + {}".format(*sizes),
                events((p, q), sizes),
                name,
                truth,
            )
    hard(
        "paired risks 0.06 and 0.02",
        "30",
        events((0.06, 0.02), (30, 30)),
        "mean",
        0.04,
        paired=True,
    )
    labels = np.repeat(np.arange(30), 8)
    rare = lambda rng: 1.0 * (rng.random(240) < rng.beta(0.1, 4.9, 30)[labels])
    hard("proportion 0.02, 30 clusters", "240", rare, "mean", 0.02, cluster=labels)
    for level, n in ((0.99, 50), (0.99, 100), (0.99, 500), (0.95, 100), (0.9, 30)):
        truth = np.exp(stats.norm.ppf(level))
        hard(
            f"quantile {level}, lognormal",
            str(n),
            lambda rng, n=n: rng.lognormal(size=n),
            rs.stats.quantile(level),
            truth,
        )
    hard(
        "difference of quantiles 0.95, skewed",
        "80 + 300",
        groups("skewed", (80, 300)),
        rs.stats.diff(rs.stats.quantile(0.95)),
        0,
    )
    hard("max, uniform", "20", lambda rng: rng.random(20), "max", 1)
    for law in ("normal", "heavy"):
        for n in (2, 3, 4, 6):
            hard(f"mean, {law}", str(n), groups(law, [n]), "mean", LAWS[law].mean())
    for sizes in ((3, 3), (3, 12)):
        apart = lambda rng, sizes=sizes: (rng.normal(1, 1, sizes[0]), rng.normal(0, 1, sizes[1]))
        for name in ("mean_diff", "cohen_d"):
            hard(f"{name} of 1, normal", "{} + {}".format(*sizes), apart, name, 1)
    for share, n in ((0.05, 100), (0.01, 1000)):
        revenue = lambda rng, share=share, n=n: rng.lognormal(size=n) * (rng.random(n) < share)
        hard(
            f"mean, {1 - share:.0%} zeros, else lognormal",
            f"{n:,}",
            revenue,
            "mean",
            share * np.exp(0.5),
        )
    for text, sizes in (
        ("3 of 5", [5] * 3),
        ("1 of 200 and 19 of 5", [200] + [5] * 19),
        ("2 of 100 and 40 of 3", [100] * 2 + [3] * 40),
    ):
        options, sampler = in_clusters(sizes, lambda rng, count: rng.normal(size=count))
        hard(f"mean, clusters: {text}", str(sum(sizes)), sampler, "mean", 0, **options)
    hard("cv, normal", "10", lambda rng: rng.normal(5, 1, 10), "cv", 0.2)
    hard("cv, gamma", "25", lambda rng: rng.gamma(4, size=25), "cv", 0.5)
    for n in (50, 200):
        lognormal = lambda rng, n=n: tuple(map(np.exp, dependent(rng, n, 0.5)))
        hard("pearson, lognormal", str(n), lognormal, "pearson", np.expm1(0.5) / np.expm1(1))
    hard_strata()
    hard_series()
    hard_callables()


def in_strata(cells, draw):
    """A sampler of two groups with so many rows in each stratum, and the strata of their rows."""
    sites = [np.repeat(np.arange(len(cells)), sizes) for sizes in np.transpose(cells)]
    sampler = lambda rng: tuple(draw(rng, site, 1 - group) for group, site in enumerate(sites))
    return sampler, np.concatenate(sites)


def hard_strata():
    for law, text, cells in (
        ("normal", "40/10 and 10/40", [(40, 10), (10, 40)]),
        ("skewed", "12/4, 4/12 and 6/6", [(12, 4), (4, 12), (6, 6)]),
        ("skewed", "15 matched sets of 1/3", [(1, 3)] * 15),
    ):
        draw = lambda rng, site, treated, law=law: DRAWS[law](rng, len(site)) + 5 * site + treated
        sampler, strata = in_strata(cells, draw)
        for name in ("mean_diff", "median_diff")[: 1 + (len(cells) < 15)]:
            hard(
                f"{name} of 1, {law}, strata {text}",
                str(len(strata)),
                sampler,
                name,
                1,
                strata=strata,
            )
    for risks, text, cells in (
        ([0.02, 0.1], "80/20 and 20/80", [(80, 20), (20, 80)]),
        ([0.2, 0.6], "400/100 and 100/400", [(400, 100), (100, 400)]),
        (np.linspace(0.05, 0.3, 40), "40 matched sets of 1/2", [(1, 2)] * 40),
    ):
        risks = np.array(risks)
        for name, truth, raised in (
            ("risk_diff", 0.03, risks + 0.03),
            ("relative_risk", 1.5, 1.5 * risks),
            ("odds_ratio", 2, 2 * risks / (1 + risks)),
        ):
            draw = lambda rng, site, treated, both=(risks, raised): (
                1.0 * (rng.random(len(site)) < both[treated][site])
            )
            sampler, strata = in_strata(cells, draw)
            title = f"{name} of {truth}, risks {risks[0]} to {risks[-1]}, strata {text}"
            hard(title, f"{len(strata):,}", sampler, name, truth, strata=strata)
    for law, text, sizes, rows in (
        ("normal", "20 strata of 2", [2] * 20, 1),
        ("skewed", "8 strata of 2", [2] * 8, 1),
        ("normal", "20 strata of 1 and 2 of 10", [1] * 20 + [10] * 2, 1),
        ("skewed", "9 strata of 1 and 3 of 4", [1] * 9 + [4] * 3, 1),
        ("normal", "15 strata of 1 cluster and 5 of 2", [1] * 15 + [2] * 5, 5),
        ("skewed", "6 strata of 1 cluster and 6 of 3", [1] * 6 + [3] * 6, 5),
    ):
        options, shared = in_clusters([rows] * sum(sizes), DRAWS[law])
        strata = np.repeat(np.arange(len(sizes)), np.multiply(sizes, rows))
        sampler = partial(DRAWS[law], n=len(strata)) if rows == 1 else shared
        layered = lambda rng, sampler=sampler, strata=strata: sampler(rng) + strata / 10
        truth, options = LAWS[law].mean() + strata.mean() / 10, options if rows > 1 else {}
        hard(
            f"mean, {law}, {text}",
            str(len(strata)),
            layered,
            "mean",
            truth,
            strata=strata,
            **options,
        )


def series(rng, n, correlation, law="normal"):
    """An autoregression with mean zero, past its start."""
    shocks = DRAWS[law](rng, n + 300) - MEANS[law]
    return signal.lfilter([1], [1, -correlation], shocks)[300:]


def hard_series():
    blocks = {"scheme": rs.Blocks()}
    for correlation, law, n, name in (
        (0, "normal", 50, "mean"),
        (0.5, "normal", 50, "mean"),
        (0.5, "normal", 200, "mean"),
        (0.5, "skewed", 100, "mean"),
        (0.9, "normal", 100, "mean"),
        (0.9, "heavy", 400, "mean"),
        (0.7, "normal", 200, "median"),
    ):
        sampler = partial(series, n=n, correlation=correlation, law=law)
        hard(f"{name}, blocks, {law} AR({correlation})", str(n), sampler, name, 0, **blocks)
    for correlation, spread, n in ((0.95, 0.3, 1000), (0.9, 0.3, 400)):
        # The logarithm of the variance is an autoregression.
        returns = lambda rng, correlation=correlation, spread=spread, n=n: (
            np.exp(spread * series(rng, n, correlation) / 2) * rng.normal(size=n)
        )
        truth = np.exp(spread**2 / (1 - correlation**2) / 2)
        hard(
            f"var, blocks, volatility AR({correlation})", f"{n:,}", returns, "var", truth, **blocks
        )


def hard_callables():
    mean = lambda x, axis: x.mean(axis)
    for law, n in (("normal", 3), ("heavy", 5)):
        hard(f"callable mean, {law}", str(n), groups(law, [n]), mean, MEANS[law])
    hard(
        "callable median, normal", "5", groups("normal", [5]), lambda x, axis: np.median(x, axis), 3
    )
    options, sampler = in_clusters([200] + [5] * 19, DRAWS["normal"])
    hard("callable mean, clusters: 1 of 200 and 19 of 5", "295", sampler, mean, 3, **options)
    sampler = partial(series, n=100, correlation=0.9)
    hard("callable mean, blocks, normal AR(0.9)", "100", sampler, mean, 0, scheme=rs.Blocks())


def size(name, sizes, sampler, statistic=None, twin=None, kind="independent", **options):
    ours = rs.power(sampler, statistic, n_simulations=OURS, n_resamples=B, rng=1, **options).power
    theirs = ""
    if twin is not None:
        run = partial(
            stats.permutation_test, statistic=twin, permutation_type=kind, axis=-1, n_resamples=B
        )
        pvalues = np.array([run(data, rng=rng).pvalue for data, rng in in_batches(sampler)])
        theirs = f"{np.mean(pvalues <= 0.05):.3f}"
    row(name, " + ".join(map(str, sizes)), f"{ours:.3f}", theirs)


def tests():
    header("exchangeable: test and data", "n", "size", "SciPy")
    for law in LAWS:
        for sizes in ((10, 10), (10, 40), (200, 200)):
            size(f"two groups, {law}", sizes, groups(law, sizes), twin=mean_diff)
        size(f"three groups, {law}", (10, 20, 30), groups(law, (10, 20, 30)))
        size(
            f"paired t, {law}",
            [15],
            groups(law, (15, 15)),
            twin=mean_diff,
            kind="samples",
            paired=True,
        )
    size("pearson, skewed", [30], groups("skewed", (30, 30)), "pearson", correlation, "pairings")
    size(
        "chi2, binary",
        (30, 30),
        lambda rng: rs.table([[k, 30 - k] for k in rng.binomial(30, 0.3, 2)]),
    )
    strata = np.repeat([0, 1, 0, 1], [20, 5, 5, 20])
    layered = lambda rng: tuple(np.split(rng.chisquare(2, 50) + 6 * strata, 2))
    size("two groups, skewed, uneven strata", (25, 25), layered, twin=mean_diff, strata=strata)
    size(
        "two groups, 10 + 10 skewed clusters",
        (50, 50),
        partial(clustered, clusters=10, arms=2),
        twin=mean_diff,
        cluster=np.repeat(np.arange(20), 5),
    )

    header("centred values or residuals move, one shape", "n", "size", "SciPy")
    for law in ("normal", "skewed", "heavy", "discrete"):
        for sizes in ((10, 10), (10, 40), (50, 50)):
            shifted = lambda rng, law=law, sizes=sizes: tuple(
                x + at for at, x in zip((0, 3), groups(law, sizes)(rng), strict=True)
            )
            size(
                f"var_ratio, {law}, shifted",
                sizes,
                shifted,
                "var_ratio",
                lambda a, b, axis: variance(a, axis) / variance(b, axis),
            )
    for law in ("normal", "skewed", "heavy"):
        for n in (10, 50):
            rng, rejected = np.random.default_rng(1), []
            for seed in range(100):
                z = rng.exponential(size=n)
                design = np.column_stack([np.ones(n), z, z + 0.5 * rng.normal(size=n)])
                fit = rs.LinearModel.from_arrays(
                    design, 3 * z[:, None] + DRAWS[law](rng, (n, OURS // 100))
                )
                rejected.append(
                    fit.anova(terms="x2", robust=False, n_resamples=B, rng=seed).pvalue <= 0.05
                )
            row(
                f"Freedman-Lane, {law}, correlated nuisance", str(n), f"{np.mean(rejected):.3f}", ""
            )

    header("the null is false, yet the means or the correlation agree", "n", "rejections", "SciPy")
    for law in ("normal", "skewed"):
        for sizes in ((10, 40), (40, 160)):
            size(
                f"two groups, {law}, spreads 3:1", sizes, groups(law, sizes, (3, 1)), twin=mean_diff
            )
    size(
        "two groups, skewed against normal",
        (10, 40),
        lambda rng: (rng.chisquare(2, 10), rng.normal(2, 2, 40)),
        twin=mean_diff,
    )
    size(
        "var_ratio, skewed against normal",
        (50, 50),
        lambda rng: (rng.chisquare(2, 50), rng.normal(2, 2, 50)),
        "var_ratio",
    )
    for n in (10, 50, 200):
        size(
            "sign flips of skewed values",
            [n],
            lambda rng, n=n: (rng.chisquare(2, n) - 2,),
            twin=np.mean,
            kind="samples",
        )
    for n in (30, 200):
        size(
            "pearson, uncorrelated but dependent",
            [n],
            partial(dependent, n=n, slope=0, scatter=True),
            "pearson",
            correlation,
            "pairings",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (intervals, hard_intervals, tests):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
