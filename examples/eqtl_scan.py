"""An eQTL scan: which variants near some genes go with their expression, given age and ancestry."""

import numpy as np
import pandas as pd

import reshuffle as rs

rng = np.random.default_rng(1)
people = pd.DataFrame({"age": rng.uniform(20, 70, 300), "ancestry": rng.normal(size=300)})
frequencies = rng.uniform(0.15, 0.4, 1000) + 0.04 * people.ancestry.to_numpy()[:, None]
genotypes = rng.binomial(2, frequencies.clip(0.01, 0.99)).astype(np.int8)
expression = pd.DataFrame(rng.standard_t(8, (300, 6)), columns=[f"gene {g}" for g in "ABCDEF"])
expression = expression.add(0.8 * people.ancestry + 0.01 * people.age, axis=0)
expression["gene B"] += 0.9 * genotypes[:, 120]
expression["gene E"] -= 0.8 * genotypes[:, 731]

# Each gene's p-values are adjusted for all 1,000 variants, however those are correlated.
fit = rs.lm("~ age + ancestry", people, y=expression)
scan = fit.scan(genotypes, adjust="maxT", family="outcome", rng=1)
print(scan)

table = pd.DataFrame(scan.to_dict()).rename(columns={"name": "variant", "response": "gene"})
leads = table.loc[table["pivot"].abs().groupby(table.gene).idxmax()]
print(leads[["gene", "variant", "estimate", "adjusted_pvalue"]].to_string(index=False))
