"""Records what MNE, tfce and scikit-bio say of small data, for the tests of maps and distances.

Run it with the bench group installed. The data is stored beside the answers.
"""

import json
from importlib.metadata import version
from pathlib import Path

import mne
import numpy as np
import tfce
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist, squareform
from skbio import DistanceMatrix
from skbio.stats.distance import mantel, permanova

rng = np.random.default_rng(20)
data = gaussian_filter(rng.normal(size=(9, 12, 5)), (0, 1, 0))
data[:, 2:6, :2] += 0.6
data[:, 8:11, 3:] -= 0.5
data = data.round(3)
edges = [[0, 1], [1, 2], [0, 2], [2, 4], [3, 4]]
channels = sparse.coo_matrix((np.ones(5), np.transpose(edges)), (5, 5))
channels = (channels + channels.T).tocsr()
recorded = {
    "versions": {name: version(name) for name in ("mne", "tfce", "scikit-bio")},
    "map": data.tolist(),
    "edges": edges,
}
for name, adjacency in (("lattice", None), ("channels", channels)):
    for tail in (0, 1, -1):
        t, clusters, pvalues, _ = mne.stats.permutation_cluster_1samp_test(
            data, None, 10**6, tail, adjacency=adjacency, out_type="mask", verbose="error"
        )
        recorded[f"{name} {tail}"] = [
            [np.flatnonzero(cluster).tolist(), t[cluster].sum(), pvalue]
            for cluster, pvalue in zip(clusters, pvalues, strict=True)
        ]
whole = sparse.csr_matrix(mne.stats.combine_adjacency(12, channels))
whole.setdiag(0)
whole.eliminate_zeros()
recorded["tfce"] = tfce.tfce(t.reshape(-1, 1), adjacency=whole).ravel().tolist()

counts, soil = rng.poisson(rng.gamma(2, 2, 8), (18, 8)), rng.normal(size=(18, 2)).round(2)
counts[:5, :3] += 4
soil = (soil + counts[:, :2] / 4).round(2)
groups = [0] * 5 + [1] * 6 + [2] * 7
first, second = (
    DistanceMatrix(squareform(it)) for it in (pdist(counts, "braycurtis"), pdist(soil))
)
tested = permanova(first, groups, permutations=199_999, seed=1)
recorded |= {
    "counts": counts.tolist(),
    "soil": soil.tolist(),
    "groups": groups,
    "permanova": [tested["test statistic"], tested["p-value"]],
}
for method in ("pearson", "spearman"):
    for side in ("two-sided", "greater"):
        recorded[f"{method} {side}"] = mantel(first, second, method, 199_999, side, seed=1)[:2]
lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in recorded.items())
(Path(__file__).parent / "data" / "peers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
