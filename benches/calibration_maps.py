"""Simulates the family-wise error of maps on smooth noise, and the size of tests of distances.

Usage: calibration_maps.py [maps] [distances] [SIMULATIONS]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist

import reshuffle as rs
from calibration import header, row

QUICK = {"n_resamples": 99, "keep_null": False, "workers": 1}


def noise(rng, rows):
    return gaussian_filter(rng.normal(size=(rows, 16, 8)), (0, 1.5, 1))


def in_groups(sizes, spreads, **options):
    def draw(rng):
        data = tuple(spread * noise(rng, size) for size, spread in zip(sizes, spreads, strict=True))
        return partial(rs.permutation_test, data, **options)

    return draw


def in_clusters(rng):
    clusters = np.arange(20).repeat([2, 4] * 10)
    data = noise(rng, 60) + noise(rng, 20)[clusters]
    return partial(rs.permutation_test, data, x=clusters < 8, cluster=clusters)


def in_a_model(rng):
    age = rng.normal(size=30)
    design = np.column_stack([np.ones(30), age + rng.normal(size=30), age])
    fit = rs.LinearModel.from_arrays(design, noise(rng, 30) + age[:, None, None])
    return partial(fit.permutation_test, terms="x1")


MAPS = {
    "one sample of 20": in_groups([20], [1]),
    "15 v 15": in_groups([15, 15], [1, 1]),
    "10 (SD 3) v 40": in_groups([10, 40], [3, 1]),
    "10, 15 and 20": in_groups([10, 15, 20], [1, 1, 1]),
    "8 v 12 clusters of 2 or 4 rows": in_clusters,
    "a coefficient beside a covariate, n = 30": in_a_model,
}


def maps(count):
    header("smooth noise, 16 x 8", "cluster mass", "TFCE")
    for name, draw in MAPS.items():
        rng, found = np.random.default_rng(1), []
        for test in (draw(rng) for _ in range(count)):
            results = (test(adjust=it, rng=rng, **QUICK) for it in (rs.ClusterMass(), rs.TFCE()))
            found.append([result.adjusted_pvalue.min() <= 0.05 for result in results])
        row(name, *(f"{share:.3f}" for share in np.mean(found, 0)))


def normal(columns):
    return lambda rng, rows: rng.normal(size=(rows, columns))


# The groups' sizes, their spreads, and the law of a point about its centroid.
GROUPS = {
    "10 v 40, 5 dimensions": ([10, 40], [1, 1], normal(5)),
    "10 (SD 3) v 40, 5 dimensions": ([10, 40], [3, 1], normal(5)),
    "10 (SD 3) v 40, 100 dimensions": ([10, 40], [3, 1], normal(100)),
    "10 v 40 (SD 3), 5 dimensions": ([10, 40], [1, 3], normal(5)),
    "8 (SD 3), 20 and 40, 5 dimensions": ([8, 20, 40], [3, 1, 1], normal(5)),
    "10 (SD 2) v 40, 20 exponential coordinates": (
        [10, 40],
        [2, 1],
        lambda rng, rows: rng.exponential(size=(rows, 20)) - 1,
    ),
}


def distances(count):
    header("groups with one centroid", "default", "`permanova` by name", "default of a model")
    for name, (sizes, spreads, law) in GROUPS.items():
        rng, labels = np.random.default_rng(1), np.repeat(np.arange(len(sizes)), sizes)
        frame, found = pd.DataFrame({"group": pd.Categorical(labels)}), [[], [], []]
        # Reading a formula takes far longer than these tests, so the model gets a fifth as many.
        for number in range(5 * count):
            apart = rs.distances(pdist(law(rng, len(labels)) * np.repeat(spreads, sizes)[:, None]))
            test = partial(rs.permutation_test, apart, x=labels, rng=rng, **QUICK)
            found[0].append(test().pvalue)
            found[1].append(test("permanova").pvalue)
            if number % 5 == 0:
                found[2].append(rs.lm("~ group", frame, y=apart).anova(rng=rng, **QUICK).pvalue[0])
        row(name, *(f"{np.mean(np.array(pvalues) <= 0.05):.3f}" for pvalues in found))


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if not word.isdigit()]
    for part in (maps, distances):
        if not words or part.__name__ in words:
            part(next((int(word) for word in sys.argv[1:] if word.isdigit()), 1000))
