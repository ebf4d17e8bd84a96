"""The workloads of many outcomes and of tiny p-values, beside the fastest known ways to do them."""

from functools import partial

import numpy as np
from scipy import sparse

import reshuffle as rs

B = 9999
test = partial(rs.permutation_test, exact=False, rng=1, workers=1)


def shuffled(values, count, rng):
    return rng.permuted(np.tile(values, (count, 1)), axis=1)


def max_t_by_tiles(values, labels):
    """Max-T of a pooled t is that of the standardised sums: a matrix product, in float32."""
    centred, rng, maxima = values - values.mean(0), np.random.default_rng(1), []
    columns = (centred / np.linalg.norm(centred, axis=0)).astype(np.float32)
    tiles = [columns[:, at : at + 512].copy() for at in range(0, columns.shape[1], 512)]
    for done in range(0, B, 512):
        weights = shuffled(labels.astype(np.float32), min(512, B - done), rng)
        largest = [np.abs(sums := weights @ tile, out=sums).max(1) for tile in tiles]
        maxima.append(np.max(largest, axis=0))
    return np.concatenate(maxima)


def cells(rows, genes, density, rng):
    """Counts as a single-cell study has them, after scaling each cell and taking logarithms."""
    parts = (rng.random((rows // 10, genes), np.float32) < density for _ in range(10))
    matrix = sparse.vstack([sparse.csr_array(part, dtype=np.float32) for part in parts], "csr")
    depths = np.repeat(rng.lognormal(0, 0.3, rows), np.diff(matrix.indptr))
    matrix.data = np.log1p(rng.geometric(0.5, matrix.nnz) * depths).astype(np.float32)
    return matrix


def sums_by_sparse_product(by_gene, signs):
    """It is spared the ranking, and the turning of the matrix."""
    observed, rng, hits = np.abs(by_gene @ signs), np.random.default_rng(1), 0
    for done in range(0, B, 64):
        sums = by_gene @ shuffled(signs, min(64, B - done), rng).T.copy()
        hits += (np.abs(sums) >= observed[:, None]).sum(1)
    return hits


def by_splitting(values, taken):
    import hamstest_adapter_mannwhitneyu  # noqa: F401  It registers the kernel, which adds any scores.
    from hamstest import Estimator
    from hamstest.permutation_tests.mannwhitneyutest import MannWhitneyUTest

    null = MannWhitneyUTest(taken, len(values) - taken, values)
    return Estimator(null, sample_size=101, seed=1).estimate(int(values[:taken].sum()))


def workloads():
    rng = np.random.default_rng(0)
    values, labels = rng.gamma(2.0, 1.5, (100, 20_000)), np.repeat([1.0, -1.0], 50)
    yield (
        "17",
        "max-T, pooled t, 100 rows x 20,000 outcomes",
        partial(test, (values[:50], values[50:]), "t", adjust="maxT"),
        "NumPy, float32",
        [partial(max_t_by_tiles, values, labels)],
    )
    matrix, signs = cells(20_000, 5000, 0.05, rng), np.repeat(np.float32([1, -1]), 10_000)
    yield (
        "26",
        "sparse rank_sum, 20,000 x 5,000 at 5%",
        partial(test, matrix, "rank_sum", x=signs < 0),
        "SciPy sparse product",
        [partial(sums_by_sparse_product, matrix.T.tocsr(), signs)],
    )
    # The first 30 are a draw that leans to large values so far that p is below 1e-12.
    skewed = np.rint(20 * rng.lognormal(size=1000)).astype(int)
    leaning = 21 * skewed.argsort().argsort() / 1000 + rng.gumbel(size=1000)
    skewed = skewed[np.argsort(-leaning)]
    options = {"alternative": "greater", "stop": rs.stop.precision(0.05)}
    tiny = partial(test, (skewed[:30], skewed[30:]), "mean_diff", **options)
    name = f"p = {tiny().pvalue:.0e} to within 5%, 30 + 970"
    yield "27", name, tiny, "hamstest", [partial(by_splitting, skewed, 30)]
