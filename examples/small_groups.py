"""Two small groups, tested exactly; then a model with blocks."""

import numpy as np
import pandas as pd

import reshuffle as rs

fed, starved = [1.9, 2.1, 2.0, 2.4, 2.2, 1.8, 2.3], [1.7, 1.9, 1.6, 2.0, 1.8]
result = rs.permutation_test((fed, starved), "mean_diff")
print(result)
print("shifts that the test does not reject:", result.interval())

# Whole fields are watered or not, and each holds all three varieties.
rng = np.random.default_rng(1)
field = np.repeat(np.arange(8), 3)
plots = pd.DataFrame({"field": field, "watered": field % 2 == 0, "variety": list("abc") * 8})
plots["crop"] = rng.normal(size=8)[field] + 3 * plots.watered + rng.normal([0, 0, 1] * 8, 0.5)
print(rs.lm("crop ~ watered * variety + Error(field)", plots).anova(rng=1))
