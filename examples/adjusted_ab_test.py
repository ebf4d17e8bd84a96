"""An A/B test with two new arms, adjusted for what each user spent before it began."""

import numpy as np
import pandas as pd

import reshuffle as rs

rng = np.random.default_rng(1)
arm = rng.choice(["control", "coupon", "free shipping"], size=1200, p=[0.7, 0.15, 0.15])
before = rng.gamma(2, 20, size=len(arm))
users = pd.DataFrame({"arm": arm, "before": before, "mobile": rng.random(len(arm)) < 0.6})
users["spend"] = (10 + before) * rng.gamma(12, 1 / 12, size=len(arm)) + 4 * (arm == "coupon")

# Each arm's coefficient is its difference from the first level, the control.
fit = rs.lm("spend ~ arm + before + mobile", users)
print(fit.permutation_test(terms="arm", rng=1))

# These two intervals hold at once.
adjusted = fit.compare("arm", control="control", rng=1)
print(adjusted)

plain = rs.lm("spend ~ arm", users).compare("arm", control="control", rng=1)
gain = plain.standard_error[0] / adjusted.standard_error[0]
print(f"Without the covariates, the coupon's standard error would be {gain:.1f} times as large.")
