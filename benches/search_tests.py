"""A seeded search over random designs for default tests that reject too many true nulls.

The groups always have equal means within each stratum, but may differ in spread. A design that
looks bad is simulated again, ten times as often and with fresh data, and that figure is shown.
"""

import sys
import warnings

import numpy as np

from calibration import header, row
from calibration_tests import ERRORS, rejections

LAWS = ERRORS | {
    "mostly zero": lambda rng, n: ((rng.random(n) < 0.15) * rng.exponential(size=n) - 0.15) / 0.53,
    "five-point": lambda rng, n: rng.binomial(4, 0.5, n) - 2.0,
}
TOO_MANY = 0.08


def design(rng):
    """A description, a sampler and the options of one random design."""
    law, groups = rng.choice(list(LAWS)), rng.choice([2, 2, 2, 3, 4])
    strata, is_clustered = rng.choice([1, 1, 2, 6]), rng.random() < 0.4
    spreads = rng.choice([1, 1, 1.5, 3], groups)
    counts = np.rint(
        np.exp(rng.uniform(1.6, 5, (groups, 1)) + rng.normal(0, 0.7, (groups, strata))) / strata
    )
    counts = np.maximum(counts, 2 if strata > 1 else 5).astype(int)
    group, stratum = (np.repeat(it.ravel(), counts.ravel()) for it in np.indices(counts.shape))
    sizes = np.ones(len(group), int)
    if is_clustered:
        sizes = np.ceil(rng.lognormal(1, rng.choice([0, 0.5, 1.2]), len(group))).astype(int)
    unit, share = (
        np.repeat(np.arange(len(group)), sizes),
        rng.choice([0.1, 0.5]) if is_clustered else 0,
    )
    edges = np.searchsorted(group[unit], np.arange(1, groups))

    def draw(rng):
        values = np.sqrt(1 - share) * LAWS[law](rng, len(unit))
        values += np.sqrt(share) * LAWS[law](rng, len(group))[unit]
        return tuple(np.split(values * spreads[group[unit]] + 3 * stratum[unit], edges))

    options = {
        "strata": stratum[unit] if strata > 1 else None,
        "cluster": unit if is_clustered else None,
    }
    words = (
        law,
        " + ".join(map(str, counts.sum(1))) + f" clusters of up to {sizes.max()}" * is_clustered,
        ":".join(f"{spread:g}" for spread in spreads),
        str(strata),
    )
    return words, draw, options


def main(count):
    header("law", "n", "spreads", "strata", "size")
    sizes = []
    for seed in range(count):
        words, draw, options = design(np.random.default_rng(seed))
        size = rejections(draw, simulations=400, n_resamples=199, **options)
        if size > TOO_MANY - 0.01:
            size = rejections(draw, simulations=4000, n_resamples=199, rng=2, **options)
        if size > TOO_MANY:
            row(*words, f"{size:.3f}")
        sizes.append(size)
    failed = np.sum(np.array(sizes) > TOO_MANY)
    print(f"\n{failed} of {count} designs; median size {np.median(sizes):.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else 150)
