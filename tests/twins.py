"""Each built-in statistic, written plainly with NumPy and SciPy."""

import numpy as np
from scipy import stats

import reshuffle as rs

SUMMARIES = {
    rs.stats.mean: lambda x: np.mean(x),
    rs.stats.var: lambda x: np.var(x, ddof=1),
    rs.stats.std: lambda x: np.std(x, ddof=1),
    rs.stats.cv: lambda x: np.std(x, ddof=1) / np.mean(x),
    rs.stats.skew: lambda x: np.mean((x - x.mean()) ** 3) / x.var() ** 1.5,
    rs.stats.kurtosis: lambda x: np.mean((x - x.mean()) ** 4) / x.var() ** 2 - 3,
    rs.stats.median: lambda x: np.median(x),
    rs.stats.iqr: lambda x: np.subtract(*np.quantile(x, [0.75, 0.25])),
    rs.stats.min: lambda x: np.min(x),
    rs.stats.max: lambda x: np.max(x),
    rs.stats.quantile(0.8): lambda x: np.quantile(x, 0.8),
    rs.stats.trimmed_mean(0.2): lambda x: np.sort(x)[len(x) // 5 : len(x) - len(x) // 5].mean(),
    rs.stats.t: lambda x: np.mean(x) / np.std(x, ddof=1) * np.sqrt(len(x)),
}
ONE_SAMPLE = {**SUMMARIES, rs.stats.signed_rank: lambda x: stats.rankdata(np.abs(x))[x > 0].sum()}


def pooled_sd(a, b):
    return np.sqrt((a.var() * len(a) + b.var() * len(b)) / (len(a) + len(b) - 2))


def ks(a, b):
    grid = np.concatenate([a, b])[:, None]
    return np.abs((a <= grid).mean(1) - (b <= grid).mean(1)).max()


TWO_SAMPLES = {
    **{rs.stats.diff(key): (lambda a, b, f=f: f(a) - f(b)) for key, f in SUMMARIES.items()},
    **{rs.stats.ratio(key): (lambda a, b, f=f: f(a) / f(b)) for key, f in SUMMARIES.items()},
    rs.stats.pooled_t: lambda a, b: (
        (a.mean() - b.mean()) / pooled_sd(a, b) / np.sqrt(1 / len(a) + 1 / len(b))
    ),
    rs.stats.welch_t: lambda a, b: (
        (a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))
    ),
    rs.stats.cohen_d: lambda a, b: (a.mean() - b.mean()) / pooled_sd(a, b),
    rs.stats.rank_sum: lambda a, b: stats.rankdata(np.concatenate([a, b]))[: len(a)].sum(),
    rs.stats.brunner_munzel: lambda a, b: -stats.brunnermunzel(a, b).statistic,
    rs.stats.ks: ks,
}
BINARY = {
    rs.stats.relative_risk: lambda a, b: a.mean() / b.mean(),
    rs.stats.odds_ratio: lambda a, b: a.mean() * (1 - b.mean()) / (b.mean() * (1 - a.mean())),
    rs.stats.risk_diff: lambda a, b: a.mean() - b.mean(),
}
MANY_SAMPLES = {
    rs.stats.f: lambda *groups: stats.f_oneway(*groups).statistic,
    rs.stats.welch_f: lambda *groups: stats.f_oneway(*groups, equal_var=False).statistic,
    rs.stats.kruskal: lambda *groups: stats.kruskal(*groups).statistic,
    rs.stats.brown_forsythe: lambda *groups: stats.levene(*groups).statistic,
}
ROWS = {
    rs.stats.pearson: lambda x, y: np.corrcoef(x, y)[0, 1],
    rs.stats.spearman: lambda x, y: np.corrcoef(stats.rankdata(x), stats.rankdata(y))[0, 1],
    rs.stats.kendall: lambda x, y: stats.kendalltau(x, y).statistic,
    rs.stats.slope: lambda x, y: np.cov(x, y)[0, 1] / np.var(x, ddof=1),
    rs.stats.ratio_of_sums: lambda x, y: x.sum() / y.sum(),
}
RATIOS = {
    rs.stats.ratio_of_sums_diff: lambda a, b: np.divide(*a.sum(0)) - np.divide(*b.sum(0)),
    rs.stats.ratio_of_sums_ratio: lambda a, b: np.divide(*a.sum(0)) / np.divide(*b.sum(0)),
}

# Each statistic with its twin and the kind of data that it takes.
ALL = [
    (statistic, twin, kind)
    for kind, table in {
        "one": ONE_SAMPLE,
        "two": TWO_SAMPLES,
        "binary": BINARY,
        "many": MANY_SAMPLES,
        "rows": ROWS,
        "ratios": RATIOS,
    }.items()
    for statistic, twin in table.items()
]
