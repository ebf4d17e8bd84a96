"""A difference in differences with few clusters: five of twelve states pass a law in 2015."""

import numpy as np
import pandas as pd

import reshuffle as rs

rng = np.random.default_rng(1)
state, year = rng.integers(12, size=3000), rng.integers(10, size=3000)
workers = pd.DataFrame({"state": state, "year": 2010 + year, "age": rng.normal(40, 10, size=3000)})
workers["law"] = 1.0 * ((state < 5) & (year >= 5))
# Each state drifts in its own way, so its workers are not independent.
drift = rng.normal(0, 0.3, size=(12, 10)).cumsum(axis=1)[state, year]
workers["wage"] = 15 + 1.2 * workers.law + 0.1 * workers.age + drift + rng.normal(size=3000)

fit = rs.lm("wage ~ law + age + C(state) + C(year)", workers)

# The wild cluster bootstrap, over all 4,096 patterns of signs. Its standard error is several times
# the classical one.
print(fit.bootstrap("wild", terms="law", cluster="state"))

# Placebo laws: each of the 792 ways to pick five states.
print(fit.permutation_test(terms="law", cluster="state"))
