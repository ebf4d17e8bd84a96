"""Checks tiny p-values against plain sampling, and a mapped matrix under a memory cap."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import reshuffle as rs
from calibration import header, row


def near_one_in_a_million(values, taken, statistic):
    """Two samples of these values, of which the first leans to the large ones just so far."""
    noise = np.random.default_rng(1).gumbel(size=len(values))
    for strength in np.geomspace(1, 200, 150):
        order = np.argsort(-strength * stats.rankdata(values) / len(values) - noise)
        data = values[order[:taken]], values[order[taken:]]
        if rs.permutation_test(data, statistic, stop=rs.stop.precision(0.2), rng=1).pvalue < 5e-6:
            break
    return data


def tiny():
    header("data", "statistic", "importance sampling", "100 million draws", "difference in errors")
    rng = np.random.default_rng(1)
    for name, values, taken in (
        ("lognormal, 40 + 160", rng.lognormal(size=200), 40),
        ("exponential, 30 + 470", rng.exponential(size=500), 30),
        ("70% zeros, 30 + 270", rng.gamma(4, size=300) * (rng.random(300) < 0.3), 30),
        ("one outlier, 80 + 20", np.r_[rng.gamma(2, size=99), 40], 80),
    ):
        for statistic in ("welch_t", None):
            data = near_one_in_a_million(values, taken, statistic)
            weighted = rs.permutation_test(data, statistic, stop=rs.stop.precision(0.03), rng=2)
            plain = rs.permutation_test(data, statistic, n_resamples=10**8, rng=3, progress=False)
            gap = (weighted.pvalue - plain.pvalue) / np.hypot(weighted.mc_error, plain.mc_error)
            both = (f"{it.pvalue:.2e} ± {it.mc_error:.0e}" for it in (weighted, plain))
            row(name, statistic or "default", *both, f"{gap:+.1f}")


def mapped():
    """The cap on the data segment covers anonymous memory, and not files mapped for reading."""
    with tempfile.TemporaryDirectory() as folder:
        path, rng, shape = Path(folder) / "matrix", np.random.default_rng(1), (4096, 2**18)
        with path.open("wb") as file:
            for _ in range(shape[0]):
                rng.random(shape[1], np.float32).tofile(file)
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        matrix, start = np.memmap(path, np.float32, "r", shape=shape), time.perf_counter()
        result = rs.permutation_test(
            matrix, "t", x=np.arange(4096) % 2, adjust="maxT", n_resamples=999, rng=1
        )
        seconds, share = time.perf_counter() - start, np.mean(result.pvalue <= 0.05)
        print(f"\n4 GB under a cap of 1 GB: {seconds:.0f} s, and {share:.4f} of raw p at most 0.05")


if __name__ == "__main__":
    for section in (tiny, mapped):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
