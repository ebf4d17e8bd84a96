"""The workloads of maps and distances, each with its peer. speed.py times them."""

import logging
from functools import partial

import mne
import numpy as np
import tfce
from pted import pted
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist, squareform
from skbio import DistanceMatrix
from skbio.stats.distance import mantel, permanova

import reshuffle as rs

B = 9999
test = partial(rs.permutation_test, rng=1, workers=1)


def tfce_maxima(data, adjacency, count):
    """The tfce package enhances given maps, so NumPy makes the maps of t, in single precision."""
    n, rng = len(data), np.random.default_rng(1)
    scaled = (data / np.sqrt(n * (data**2).sum(0))).reshape(n, -1).astype(np.float32)
    for start in range(0, count, 16):
        r = rng.choice(np.float32([-1, 1]), (min(16, count - start), n)) @ scaled
        t = r * np.sqrt(np.float32(n - 1) / (1 - r * r))
        np.abs(tfce.tfce(t.T, adjacency=adjacency)).max(0)


def maps():
    logging.getLogger("mne").setLevel(logging.ERROR)
    channels = mne.channels.read_ch_adjacency("biosemi64")[0]
    noise = np.random.default_rng(0).normal(size=(30, 300, 64))
    data = gaussian_filter(noise, (0, 4, 0)) @ (channels.toarray() + np.eye(64))
    whole = sparse.csr_matrix(mne.stats.combine_adjacency(300, channels))
    whole.setdiag(0)
    whole.eliminate_zeros()
    by_mne = partial(mne.stats.permutation_cluster_1samp_test, rng=1, verbose="error")
    yield (
        "32",
        "cluster mass, 30 x (300 x 64), B = 999",
        partial(test, data, n_resamples=999, adjust=rs.ClusterMass(adjacency=channels)),
        "MNE",
        [partial(by_mne, data, None, 1000, adjacency=channels)],
    )
    yield (
        "33",
        "TFCE, the same",
        partial(test, data, n_resamples=999, adjust=rs.TFCE(channels)),
        "tfce",
        [partial(tfce_maxima, data, whole, 999)],
    )


def distances():
    rng = np.random.default_rng(0)

    def matrix(n):
        return squareform(pdist(rng.gamma(1, 1, (n, 20)), "braycurtis"))

    large, groups, small = matrix(2000), np.arange(2000) % 4, (matrix(500), matrix(500))
    seeded, engines = {"permutations": B, "seed": 1}, ("numba", "cython")
    yield (
        "34",
        "PERMANOVA, n = 2,000, 4 groups",
        partial(test, rs.distances(large), "permanova", x=groups),
        "scikit-bio, with numba",
        [partial(permanova, DistanceMatrix(large), groups, engine="numba", **seeded)],
    )
    yield (
        "35",
        "Mantel, n = 500",
        partial(test, tuple(map(rs.distances, small)), "mantel"),
        "scikit-bio",
        [partial(mantel, *map(DistanceMatrix, small), engine=it, **seeded) for it in engines],
    )
    x, y = rng.normal(size=(2, 1000, 10))
    yield (
        "36",
        "energy test, 1,000 + 1,000 in 10 dimensions",
        partial(test, (x, y), "energy"),
        "pted",
        [partial(pted, x, y, permutations=B, two_tailed=False, rng=1)],
    )


def workloads():
    yield from maps()
    yield from distances()
