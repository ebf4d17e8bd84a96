"""Marker genes in a sparse matrix of 3,000 cells. Each of three cell types has five of its own."""

import numpy as np
from scipy import sparse

import reshuffle as rs

rng = np.random.default_rng(1)
cell_type = rng.choice(["B", "NK", "T"], size=3000, p=[0.3, 0.03, 0.67])
rates = np.full((3000, 600), 0.05)
for first, name in ((0, "B"), (5, "NK"), (10, "T")):
    rates[cell_type == name, first : first + 5] = 0.6
counts = sparse.csr_array(rng.poisson(rates))

result = rs.permutation_test(counts, "rank_sum", x=cell_type, compare="rest", adjust="fdr", rng=1)
print(result)
is_higher = result.pvalue_greater < result.pvalue_less
for name, found in zip(["B", "NK", "T"], (result.adjusted_pvalue <= 0.01) & is_higher, strict=True):
    print(f"higher in {name} cells:", np.flatnonzero(found))
result.plot("qq")
