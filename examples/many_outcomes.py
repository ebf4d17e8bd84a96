"""20,000 genes in tumour and normal tissue, of which the first 20 really differ."""

import numpy as np

import reshuffle as rs

tumour, normal = np.random.default_rng(1).normal(size=(2, 40, 20_000)).astype(np.float32)
tumour[:, :20] += 1.2

strict = rs.permutation_test((tumour, normal), adjust="maxT_stepdown", rng=1)
print(strict)
print("found at a family-wise error of 0.05:", np.flatnonzero(strict.adjusted_pvalue <= 0.05))

# To survive this correction a p-value must fall far below 1 / 10,000, so the genes in doubt get
# more resamples.
loose = rs.permutation_test((tumour, normal), adjust="fdr", rng=1)
print("found at a false discovery rate of 0.05:", np.flatnonzero(loose.adjusted_pvalue <= 0.05))
print(f"resamples per gene: {loose.n_resamples.mean():,.0f} on average")
