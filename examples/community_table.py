"""Do habitats hold different communities? Simulated counts of 30 species at 36 sites."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

import reshuffle as rs

rng = np.random.default_rng(4)
sites = pd.DataFrame(
    {
        "habitat": np.repeat(["bog", "meadow", "wood"], [8, 12, 16]),
        "region": np.tile(["north", "south"], 18),
        "ph": rng.normal(6, 0.6, 36),
    },
    index=[f"site {number}" for number in range(36)],
)
base, in_bogs, with_ph = rng.normal([[1.5], [0], [0]], [[1], [0.7], [0.5]], (3, 30))
means = np.exp(base + np.outer(sites.habitat == "bog", in_bogs) + np.outer(sites.ph - 6, with_ph))
counts = rng.negative_binomial(3, 3 / (3 + means))
apart = rs.distances(pdist(np.sqrt(counts), "braycurtis"), ids=sites.index)

print(rs.permutation_test(apart, x=sites.habitat, strata=sites.region, rng=1))
print(rs.permutation_test(apart, x=sites.habitat, compare="pairs", adjust="holm", rng=1))
print(rs.lm("~ habitat + ph", sites, y=apart).anova(strata="region", rng=1))

# Are sites of like acidity alike in their species?
acidity = rs.distances(pdist(sites[["ph"]]), ids=sites.index)
print(rs.permutation_test((apart, acidity), rs.stats.mantel("spearman"), rng=1))
