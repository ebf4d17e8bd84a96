"""When and where do two conditions differ? A simulated EEG study of 18 people and 16 channels."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

import reshuffle as rs

rng = np.random.default_rng(3)
times = np.arange(-100, 500, 4)
places = np.argwhere(np.ones((4, 4)))
neighbours = np.linalg.norm(places[:, None] - places, axis=2) < 1.5

# Each person's average for each condition: people by times by channels.
noise = gaussian_filter(rng.normal(0, 8, (2, 18, len(times), 4, 4)), (0, 0, 4, 0.7, 0.7))
faces, houses = noise.reshape(2, 18, len(times), 16)
faces[:, :, 8:] -= 2 * np.exp(-0.5 * ((times[:, None] - 170) / 25) ** 2)

adjust = rs.ClusterMass(adjacency=neighbours)
result = rs.permutation_test((faces, houses), paired=True, adjust=adjust, rng=1)
print(result)
(start, _), (stop, _) = result.clusters["start"][0], result.clusters["stop"][0]
print(f"The strongest cluster spans {times[start]} to {times[stop - 1]} ms.")

# TFCE needs no threshold, and gives each time and channel a p-value of its own.
adjust = rs.TFCE(neighbours)
enhanced = rs.permutation_test((faces, houses), paired=True, adjust=adjust, rng=1)
print(f"TFCE finds {np.count_nonzero(enhanced.adjusted_pvalue <= 0.05)} times and channels.")

left, middle, right = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")[1]
result.plot("map", left).set(xlabel="sample", ylabel="channel")
result.plot("map", middle, at=np.s_[:, 12]).set(xlabel="sample")
result.plot("maximum", right)
plt.show()
