"""A relative risk from four counts, and the standard error of a mean."""

import numpy as np

import reshuffle as rs

# Deaths and survivals on the Titanic: men, then women.
titanic = rs.table([[682, 161], [127, 339]])
print(rs.permutation_test(titanic, "relative_risk", alternative="greater"))
print(rs.bootstrap(titanic, "relative_risk", rng=1))

clearance = np.random.default_rng(1).normal(125, 12, size=157)
result = rs.bootstrap(clearance, "mean", rng=1)
print(f"standard error: {result.standard_error:.3f} by bootstrap", end=", ")
print(f"{clearance.std(ddof=1) / np.sqrt(157):.3f} by formula")
