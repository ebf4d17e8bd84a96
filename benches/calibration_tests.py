"""Simulates the size and the power of the default tests on hard designs."""

import sys
import warnings

import numpy as np
from scipy import sparse

import reshuffle as rs
from calibration import header, row

SIMULATIONS, FAMILIES, B = 4000, 200, 499
ERRORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
    "heavy": lambda rng, n: rng.standard_t(5, n) / np.sqrt(5 / 3),
    "uniform": lambda rng, n: rng.uniform(-np.sqrt(3), np.sqrt(3), n),
}


def rejections(sampler, statistic=None, simulations=SIMULATIONS, **options):
    options = {"n_resamples": B, "rng": 1, "progress": False} | options
    return rs.power(sampler, statistic, n_simulations=simulations, **options).power


def case(name, size, draw, effect, statistic=None, **options):
    """``draw(rng, effect)`` gives data that meets the null hypothesis at an effect of 0."""
    rates = (
        rejections(lambda rng, at=at: draw(rng, at), statistic, **options) for at in (0, effect)
    )
    row(name, size, *(f"{rate:.3f}" for rate in rates))


def marker(rng, shape, share):
    return (rng.random(shape) < share) * rng.uniform(1, 3, shape)


def spread_apart(law, n, m, spread=3):
    error = ERRORS[law]
    return lambda rng, effect: (spread * error(rng, n) + effect, error(rng, m))


def clustered(law, sizes, shares):
    """Two groups of clusters of these ``sizes``. ``shares`` of their variance lie between them."""
    every = np.concatenate(sizes)
    cluster = np.repeat(np.arange(len(every)), every)

    def group(rng, sizes, share):
        between = np.repeat(ERRORS[law](rng, len(sizes)), sizes)
        return np.sqrt(share) * between + np.sqrt(1 - share) * rng.normal(size=len(between))

    def draw(rng, effect):
        return group(rng, sizes[0], shares[0]) + effect, group(rng, sizes[1], shares[1])

    return draw, cluster


def plain():
    for n, m, share in ((8, 692, 0.16), (5, 195, 0.05)):
        draw = lambda rng, e, n=n, m=m, p=share: (marker(rng, n, e or p), marker(rng, m, p))
        case(f"a marker in 95% against {share:.0%}", f"{n} + {m}", draw, 0.95)
    for n, m, width in ((10, 40, 1), (20, 200, 1.5)):
        draw = lambda rng, e, n=n, m=m, s=width: (rng.lognormal(e, s, n), rng.lognormal(0, s, m))
        case(f"lognormal({width}), up by 1 in logs", f"{n} + {m}", draw, 1)
    case("normal, equal spreads", "10 + 40", spread_apart("normal", 10, 40, 1), 0.9)
    case("the same by `welch_t`", "10 + 40", spread_apart("normal", 10, 40, 1), 0.9, "welch_t")
    for law, n, m in (
        ("normal", 10, 40),
        ("skewed", 10, 40),
        ("heavy", 20, 100),
        ("skewed", 20, 100),
        ("skewed", 25, 25),
    ):
        case(f"spreads 3:1, {law}", f"{n} + {m}", spread_apart(law, n, m), 9 / np.sqrt(n))
    for sizes, scale in (((10, 40, 80), 5), ((15, 30, 30, 120), 7)):

        def ratings(rng, effect, sizes=sizes, scale=scale):
            polarised = (scale - 1.0) * (rng.random(sizes[0]) < 0.5 + effect)
            return polarised, *(1.0 * rng.binomial(scale - 1, 0.5, n) for n in sizes[1:])

        name = f"{scale}-point scale, the small group polarised"
        case(name, " + ".join(map(str, sizes)), ratings, 0.35)
    for law, n in (("normal", 30), ("skewed", 100)):

        def dependent(rng, effect, law=law, n=n):
            x = ERRORS[law](rng, n)
            return x, x * (effect + rng.normal(size=n))

        case(
            f"association, y = x times noise, {law}",
            str(n),
            dependent,
            1,
            permutation_type="pairings",
        )
    for statistic in ("median_diff", "mean_diff", "rank_sum"):
        for law, n, m in (("normal", 40, 160), ("heavy", 25, 60)):
            name, draw = f"`{statistic}`, studentized, spreads 3:1, {law}", spread_apart(law, n, m)
            case(
                name,
                f"{n} + {m}",
                draw,
                9 / np.sqrt(n),
                statistic,
                studentize=True,
                simulations=2000,
            )


def designed():
    for law, first, second in (
        ("normal", (10, 10), (40, 40)),
        ("heavy", (8, 40, 12), (50, 20, 60)),
    ):
        strata = np.concatenate([np.repeat(np.arange(len(each)), each) for each in (first, second)])

        def layered(rng, effect, law=law, n=sum(first), m=sum(second), strata=strata):  # noqa: B008
            values = np.concatenate(spread_apart(law, n, m)(rng, effect)) + 10 * strata
            return values[:n], values[n:]

        size = ", ".join(f"{n} + {m}" for n, m in zip(first, second, strict=True))
        case(f"strata 10 apart, spreads 3:1, {law}", size, layered, 1.5, strata=strata)
    strata = np.repeat([0, 1, 0, 1], [80, 20, 20, 80])
    for statistic in ("ks", "median_diff", "kruskal"):
        draw = lambda rng, e: tuple(
            np.split(rng.normal(size=200) + 4 * strata + e * (np.arange(200) < 100), 2)
        )
        case(
            f"`{statistic}`, strata 4 apart",
            "80 + 20, 20 + 80",
            draw,
            0.7,
            statistic,
            strata=strata,
            simulations=2000,
        )
    uneven = np.geomspace(20, 300, 12).astype(int)
    for law, sizes, shares, effect, statistic in (
        ("normal", ([10] * 10, [10] * 40), (0.5, 0.05), 0.7, None),
        ("heavy", ([4, 8, 16] * 5, [4, 8, 16] * 30), (0.5, 0.05), 0.7, None),
        ("normal", ([50] * 20, [5] * 20), (0.5, 0.5), 0.7, None),
        ("skewed", ([30] * 12, [3] * 30), (0.3, 0.3), 0.7, "mean_diff"),
        ("normal", (uneven[::2], uneven[1::2]), (0.05, 0.05), 1, "rank_sum"),
        ("skewed", (uneven[::3].repeat(2), uneven), (0.2, 0.2), 1, "rank_sum"),
        ("normal", ([10] * 10, [10] * 40), (0.5, 0.05), 0.7, "median_diff"),
    ):
        draw, cluster = clustered(law, sizes, shares)
        size = " + ".join(
            f"{len(s)} of {min(s)}" + f" to {max(s)}" * bool(min(s) < max(s))
            for s in map(list, sizes)
        )
        name = (
            f"`{statistic}`, " * bool(statistic)
            + f"clusters, ICC {shares[0]} and {shares[1]}, {law}"
        )
        case(name, size, draw, effect, statistic, cluster=cluster, simulations=2000)
    for law, n, m in (("normal", 20, 180), ("skewed", 100, 900)):
        cluster = np.repeat(np.arange(n + m), np.arange(n + m) % 5 + 1)

        def per_view(rng, effect, law=law, n=n, cluster=cluster):
            views, is_first = 1.0 + rng.poisson(3, len(cluster)), cluster < n
            rate = (
                5 + (1 + is_first) * ERRORS[law](rng, cluster[-1] + 1)[cluster] + effect * is_first
            )
            rows = np.column_stack([rate * views + rng.normal(size=len(cluster)), views])
            return rows[is_first], rows[~is_first]

        name = f"`ratio_of_sums_diff`, clusters, spreads 2:1, {law}"
        case(
            name,
            f"{n} + {m}",
            per_view,
            6 / np.sqrt(n),
            "ratio_of_sums_diff",
            cluster=cluster,
            simulations=2000,
        )
    for name, distance, law, n, m in (
        ("Wasserstein", wasserstein, "normal", 30, 30),
        (
            "squared difference",
            lambda a, b, axis: (a.mean(axis) - b.mean(axis)) ** 2,
            "skewed",
            15,
            60,
        ),
    ):
        draw = spread_apart(law, n, m, 1)
        case(f"a callable: {name}, {law}", f"{n} + {m}", draw, 0.7, distance, simulations=1000)


def wasserstein(a, b, axis):
    return np.abs(np.sort(a, axis) - np.sort(b, axis)).mean(axis)


def family(name, size, draw, effects, statistic=None, families=FAMILIES, **options):
    """The first so many outcomes of ``draw(rng)`` have ``effects``, and the others none."""
    rng, wrong, found = np.random.default_rng(1), [], []
    for seed in range(families):
        result = rs.permutation_test(draw(rng), statistic, rng=seed, progress=False, **options)
        hits = result.adjusted_pvalue.ravel() <= 0.05
        share = hits[effects:].sum() / max(hits.sum(), 1)
        wrong.append(share if options["adjust"] == "fdr" else share > 0)
        found.append(hits[:effects].sum())
    row(name, size, f"{np.mean(wrong):.3f}", f"{np.mean(found):.3g} of {effects}")


def families():
    header("many outcomes", "n", "family-wise error, or FDR", "found")
    max_t = {"adjust": "maxT", "n_resamples": B}
    for n, m, count, rare in ((13, 687, 600, 0.05), (20, 280, 200, 0.1)):
        shares = np.where(np.arange(count) < 20, 0.9, rare)
        draw = lambda rng, n=n, m=m, p=shares, q=rare: (
            marker(rng, (n, len(p)), p),
            marker(rng, (m, len(p)), q),
        )
        family(f"max-T, {count} markers, 90% against {rare:.0%}", f"{n} + {m}", draw, 20, **max_t)
    for law, many, few, statistic in (
        ("normal", 80, 20, None),
        ("heavy", 150, 15, None),
        ("normal", 80, 20, "ks"),
    ):
        n, strata = many + few, np.repeat([0, 1, 0, 1], [many, few, few, many])

        def layered(rng, law=law, n=n, strata=strata):
            values = ERRORS[law](rng, (2 * n, 500)) + 4 * strata[:, None]
            values[:n, :50] += 1
            return values[:n], values[n:]

        name = f"max-T{' of `ks`' * bool(statistic)}, 500 outcomes, strata 4 apart, {law}"
        size = f"{many} + {few}, {few} + {many}"
        family(
            name,
            size,
            layered,
            50,
            statistic,
            40 if statistic else FAMILIES,
            strata=strata,
            **max_t,
        )
    for law, n, m, statistic in (("normal", 30, 30, "mean_diff"), ("heavy", 25, 60, "median_diff")):

        def scaled(rng, law=law, n=n, m=m):
            values = ERRORS[law](rng, (n + m, 20)) * np.r_[np.ones(19), 20]
            values[:n, 0] += 1
            return values[:n], values[n:]

        name = f"max-T of `{statistic}`, 1 of 20 on 20 times the scale, {law}"
        family(name, f"{n} + {m}", scaled, 1, statistic, 1000, **max_t)
    for n, m, spread, statistic in (
        (10, 40, 3, None),
        (20, 80, 3, None),
        (10, 40, 1, None),
        (10, 40, 3, "welch_t"),
        (10, 40, 1, "welch_t"),
    ):

        def unequal(rng, n=n, m=m, spread=spread):
            first = spread * (rng.normal(size=(n, 200)) + 5 / np.sqrt(n) * (np.arange(200) < 10))
            return first, rng.normal(size=(m, 200))

        name = f"max-T{' of `welch_t`' * bool(statistic)}, 200 outcomes, spreads {spread}:1"
        family(name, f"{n} + {m}", unequal, 10, statistic, 1000, **max_t)
    for adjust in ("maxT", "fdr"):
        kinds = np.repeat([0, 1, 2], [30, 170, 400])

        def counts(rng, kinds=kinds):
            rates = rng.lognormal(0, 0.5, (600, 1)) * np.full(100, 0.06)
            rates[kinds == 0, :10] *= 10
            return sparse.csr_array(rng.poisson(rates))

        # The first comparison holds the effects, and the second none.
        name, options = (
            f"`{adjust}`, 100 sparse counts, against a control",
            {"x": kinds, "control": 2},
        )
        family(
            name,
            "30, 170 + 400",
            counts,
            10,
            **max_t | {"adjust": adjust, "n_resamples": "auto"},
            **options,
        )
    for law, n, m, count in (("normal", 20, 20, 20_000), ("heavy", 15, 30, 2000)):

        def genes(rng, law=law, n=n, m=m, count=count):
            return ERRORS[law](rng, (n, count)) + 3 * (np.arange(count) < 20), ERRORS[law](
                rng, (m, count)
            )

        for adjust in ("fdr", "holm"):
            family(
                f"`{adjust}`, {count:,} outcomes, {law}",
                f"{n} + {m}",
                genes,
                20,
                None,
                20 if count > 5000 else 100,
                adjust=adjust,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = [
        it for it in (plain, designed, families) if it.__name__ in sys.argv[1:] or not sys.argv[1:]
    ]
    if chosen[0] is not families:
        header("test and data", "n", "size", "power")
    for section in chosen:
        section()
