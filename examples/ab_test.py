"""Clicks per view in an A/B test. Users are randomised, and each has many sessions."""

import numpy as np
import polars as pl

import reshuffle as rs

rng = np.random.default_rng(1)
user = rng.integers(0, 4000, size=40_000)
rate = rng.beta(1, 9, size=4000)[user] * np.where(user % 2, 1.1, 1)
views = rng.poisson(5, size=len(user)) + 1
sessions = pl.DataFrame(
    {
        "user": user,
        "arm": np.where(user % 2, "new", "old"),
        "views": views,
        "clicks": rng.binomial(views, rate),
    }
)

design = {"y": "clicks", "per": "views", "x": "arm", "levels": ("new", "old"), "rng": 1}
result = rs.bootstrap(sessions, "ratio_of_sums_diff", cluster="user", **design)
print(result)
print(rs.permutation_test(sessions, "ratio_of_sums_diff", cluster="user", **design))

naive = rs.bootstrap(sessions, "ratio_of_sums_diff", **design)
print(
    "Ignoring users would shrink the standard error "
    f"{result.standard_error / naive.standard_error:.1f} times."
)
