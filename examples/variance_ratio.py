"""Does a vaccine change how much an antibody level varies? By bootstrap and by permutation."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import reshuffle as rs

rng = np.random.default_rng(612)
placebo, vaccine = rng.gamma(10, 3, size=50), rng.gamma(10, 2, size=50)

interval = rs.bootstrap((placebo, vaccine), "var_ratio", rng=1)
print(interval)
print("percentile limits, from the same resamples:", interval.interval("percentile"))

# The groups differ in mean too, so the test centres each on its median first.
test = rs.permutation_test((placebo, vaccine), "var_ratio", rng=1)
print(test)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
interval.plot("histogram", left)
test.plot(ax=right, theory=stats.f(49, 49))
plt.show()
