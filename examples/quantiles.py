"""Intervals for a quantile and for a home-made statistic, and how often such intervals cover."""

import numpy as np

import reshuffle as rs

waits = np.random.default_rng(1).chisquare(2, size=30)
print(rs.bootstrap(waits, rs.stats.quantile(0.75), rng=1))


def top_gap(x):
    second, first = np.sort(x)[-2:]
    return first - second


# Resamples often repeat the largest value, which makes the gap 0: hence the large bias.
print(rs.bootstrap(waits, top_gap, method="percentile", rng=1))

methods = ["auto", "percentile", "basic", "bca"]
truth = -2 * np.log(0.25)
print(
    rs.coverage(
        lambda rng: rng.chisquare(2, 30),
        rs.stats.quantile(0.75),
        truth,
        methods=methods,
        n_resamples=1999,
        rng=1,
    )
)
