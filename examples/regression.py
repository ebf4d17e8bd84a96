"""Regression coefficients by bootstrap beside the classical ones, and a permuted predictor."""

import numpy as np
import pandas as pd

import reshuffle as rs

rng = np.random.default_rng(1)
power = rng.gamma(8, 13, size=392)
cars = pd.DataFrame({"power": power, "mpg": 2400 / power * rng.lognormal(0, 0.15, size=392)})

# The line fits badly, so the classical standard errors are too small. Drawing rows shows it.
fit = rs.lm("mpg ~ power", cars)
print(fit)
print(fit.bootstrap(rng=1))

# No shuffle of the predictor comes near the observed slope: the p-value is 1 / (9999 + 1).
print(rs.permutation_test(cars, "slope", y="mpg", x="power", alternative="less", rng=1))
