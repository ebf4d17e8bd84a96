"""Searches random designs for default intervals that cover too rarely.

    python benches/search_intervals.py [designs] [first]

Each design is a function of its number, so `1 123` repeats design 123. The two groups come from
one law, the first stretched about its centre, so that the true effect is known. A design that
looks bad is simulated again, ten times as often, and printed if it still does.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats

import reshuffle as rs

SIMULATIONS, RESAMPLES, POOR = 300, 499, 0.91
LAWS = {
    "normal": lambda z: 5 + z,
    "heavy": lambda z: 5 + np.sinh(0.8 * z),
    "skewed": lambda z: np.exp(0.7 * z),
    "ties": lambda z: np.clip(np.round(3.4 + z), 1, 5),
    "zeros": lambda z: np.maximum(0, z - 1) * 3,
    "binary": lambda z: 1.0 * (z > 0.4),
    "rare": lambda z: 1.0 * (z > 1.8),
}
"""Each turns a standard normal value into its own, so that clusters can share part of that."""
SUMMARIES = {
    "mean": np.mean,
    "median": np.median,
    "trimmed": lambda x: stats.trim_mean(x, 0.2),
    "quantile": lambda x: np.quantile(x, 0.9),
    "std": np.std,
}
BUILT_IN = {"trimmed": rs.stats.trimmed_mean(0.2), "quantile": rs.stats.quantile(0.9)}
NORMAL_GRID = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)


@dataclass
class Design:
    law: str
    summary: str
    contrast: str
    spread: float
    units: np.ndarray
    """The units of each group (rows) in each stratum (columns)."""
    clusters: str
    sizes: np.ndarray
    """The rows of each unit."""

    @classmethod
    def numbered(cls, number):
        rng = np.random.default_rng([16, number])
        pick = lambda *choices: choices[rng.integers(len(choices))]
        law, groups = pick(*LAWS), pick(1, 2, 2)
        is_binary = law in ("binary", "rare")
        summary = "mean" if is_binary else pick("mean", "mean", *SUMMARIES)
        contrast = "" if groups == 1 else pick("diff", "diff", "ratio", *["odds"] * is_binary)
        if law == "zeros" and summary not in ("mean", "std"):
            summary = "mean"
        strata = pick(1, 1, 2, 5, 20)
        per_stratum = np.exp(rng.uniform(np.log(4), np.log(150), (groups, 1))) / strata
        units = np.ceil(per_stratum * rng.lognormal(0, 0.5, (groups, strata))).astype(int)
        units[:, 0] = np.maximum(units[:, 0], 3)
        clusters = pick("none", "none", "even", "uneven")
        sizes = {"none": 1, "even": 4, "uneven": rng.lognormal(1, 1, units.sum())}[clusters]
        sizes = np.broadcast_to(np.ceil(sizes), units.sum()).astype(int)
        spread = pick(1, 3) if contrast == "diff" and summary == "mean" and not is_binary else 1
        return cls(law, summary, contrast, spread, units, clusters, sizes)

    def __str__(self):
        name = " ".join(filter(None, [self.summary, self.contrast]))
        parts = [name, self.law, " + ".join(map(str, self.units.sum(1))) + " units"]
        parts += [f"spreads {self.spread}:1"] * (self.spread != 1)
        parts += [f"{self.units.shape[1]} strata"] * (self.units.shape[1] > 1)
        return ", ".join(parts + [f"{self.clusters} clusters"] * (self.clusters != "none"))

    def statistic(self):
        if self.contrast == "odds":
            return "odds_ratio"
        summary = BUILT_IN.get(self.summary, self.summary)
        return getattr(rs.stats, self.contrast)(summary) if self.contrast else summary

    def coverage(self, simulations, seed):
        """The share of the intervals that hold the truth, among the data sets that have one."""
        cell = np.repeat(np.arange(self.units.size), self.units.ravel())
        unit = np.repeat(np.arange(len(cell)), self.sizes)
        group, stratum = np.divmod(cell[unit], self.units.shape[1])
        centre = SUMMARIES[self.summary](LAWS[self.law](NORMAL_GRID))
        # Strata differ in level wherever that leaves the truth as it is.
        is_shifted = self.contrast == "diff" and self.law not in ("binary", "rare")
        shared = 0.0 if self.clusters == "none" else 0.3

        def sampler(rng):
            z = np.sqrt(shared) * rng.normal(size=len(cell))[unit]
            x = LAWS[self.law](z + np.sqrt(1 - shared) * rng.normal(size=len(unit)))
            if self.spread != 1:
                x[group == 0] = centre + self.spread * (x[group == 0] - centre)
            x += is_shifted * stratum
            return (x[group == 0], x[group == 1]) if self.contrast else x

        options = {"strata": stratum} if self.units.shape[1] > 1 else {}
        options |= {"cluster": unit} if self.clusters != "none" else {}
        truth = {"": centre, "diff": 0}.get(self.contrast, 1)
        study = rs.coverage(
            sampler,
            self.statistic(),
            truth,
            methods="auto",
            n_simulations=simulations,
            n_resamples=RESAMPLES,
            rng=seed,
            workers=1,
            **options,
        )
        return study.coverage[0] * simulations / (simulations - study.n_failed[0])


def search(numbers):
    found = []
    for number in numbers:
        design = Design.numbered(number)
        try:
            coverage = design.coverage(SIMULATIONS, 1)
        except ValueError as error:
            print(f"{number:5}  refused  {design}: {error}", flush=True)
            continue
        if coverage < POOR + 0.01:
            coverage = design.coverage(10 * SIMULATIONS, 2)
        if coverage < POOR or len(numbers) == 1:
            print(f"{number:5}  {coverage:.3f}  {design}", flush=True)
        found.append(coverage)
    poor = sum(coverage < POOR for coverage in found)
    print(
        f"{poor} of {len(found)} designs cover under {POOR}; the median is {np.median(found):.3f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    designs, first = [*map(int, sys.argv[1:]), *(500, 0)[len(sys.argv) - 1 :]]
    search(range(first, first + designs))
