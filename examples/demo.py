"""A variance ratio by bootstrap and by permutation, then a relative risk from its counts."""

import numpy as np

import reshuffle as rs

rng = np.random.default_rng(612)
placebo, vaccine = rng.gamma(10, 3, size=50), rng.gamma(10, 2, size=50)

print(rs.bootstrap((placebo, vaccine), "var_ratio", rng=612), end="\n\n")
print(rs.permutation_test((placebo, vaccine), "var_ratio", rng=612), end="\n\n")

# Deaths and survivals on the Titanic: men, then women.
titanic = rs.table([[682, 843 - 682], [127, 466 - 127]])
result = rs.permutation_test(titanic, "relative_risk")
print(result)
print(f"\nRelative risk of death, men over women: {result.statistic:.6f}")
