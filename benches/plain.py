"""Bootstraps and tests as a careful user would write them in NumPy, to time against.

Data is a tuple of arrays. Strata and clusters are runs of ``RUN`` rows, so both are reshapes.
"""

import numpy as np
from scipy import stats

RUN, BLOCK = 4, 5
rng = np.random.default_rng(1)


def centred(x):
    return x - x.mean(-1, keepdims=True)


def moment(x, power):
    x = centred(x)
    squares = x * x
    return (squares * (x if power == 3 else squares)).mean(-1) / squares.mean(-1) ** (power / 2)


def ordered(x, *shares):
    """Sorting whole rows is quicker than ``np.quantile``."""
    x = np.sort(x)
    return sum(x[..., int(share * (x.shape[-1] - 1))] for share in shares)


def pearson(x, y):
    x, y = centred(x), centred(y)
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def kendall(x, y):
    if x.shape[-1] > 60:
        pairs = zip(*np.atleast_2d(*np.broadcast_arrays(x, y)), strict=True)
        return np.reshape([stats.kendalltau(*pair)[0] for pair in pairs], x.shape[:-1])
    first, second = np.triu_indices(x.shape[-1], 1)
    x, y = (np.sign(each[..., first] - each[..., second]) for each in (x, y))
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def f(*groups):
    means = np.array([group.mean(-1) for group in groups])
    return means.var(0) / sum(group.var(-1) for group in groups)


def ks(a, b):
    steps = np.repeat([1 / a.shape[-1], -1 / b.shape[-1]], [a.shape[-1], b.shape[-1]])
    return np.abs(steps[np.argsort(np.concatenate([a, b], -1))].cumsum(-1)).max(-1)


def chi2(*groups):
    counts = np.array([[(group == level).sum(-1) for level in range(3)] for group in groups])
    return chi2_of(counts)


def crossed(groups, categories):
    return np.bincount(3 * groups + categories).reshape(-1, 3)


def chi2_of(counts):
    return (counts**2 / (counts.sum(0) * counts.sum(1, keepdims=True))).sum((0, 1))


def ranked(function):
    def of_ranks(*groups):
        ranks = stats.rankdata(np.concatenate(groups, -1), axis=-1)
        return function(*np.split(ranks, np.cumsum([g.shape[-1] for g in groups[:-1]]), -1))

    return of_ranks


def contrast(summary, operation=np.subtract):
    return lambda a, b: operation(summary(a), summary(b))


mean = lambda x: x.mean(-1)
var = lambda x: x.var(-1, ddof=1)
median = lambda x: ordered(x, 0.5)
welch_t = lambda a, b: (mean(a) - mean(b)) / np.sqrt(var(a) / a.shape[-1] + var(b) / b.shape[-1])
ranks = lambda x: stats.rankdata(x, axis=-1)
trimmed = lambda x: np.sort(x)[..., x.shape[-1] // 5 : -x.shape[-1] // 5].mean(-1)

# For each name: the kind of data, the statistic, and a cheaper one that orders a test the same way.
STATISTICS = {
    "mean": ("one", mean),
    "var": ("one", var),
    "std": ("one", lambda x: x.std(-1, ddof=1)),
    "cv": ("one", lambda x: x.std(-1, ddof=1) / mean(x)),
    "skew": ("one", lambda x: moment(x, 3)),
    "kurtosis": ("one", lambda x: moment(x, 4)),
    "median": ("one", median),
    "iqr": ("one", lambda x: ordered(x, 0.25, 0.75)),
    "min": ("one", lambda x: x.min(-1)),
    "max": ("one", lambda x: x.max(-1)),
    "quantile": ("one", lambda x: ordered(x, 0.9)),
    "trimmed_mean": ("one", trimmed),
    "t": ("one", lambda x: mean(x) / x.std(-1, ddof=1), mean),
    "signed_rank": ("one", lambda x: np.vecdot(ranks(np.abs(x)), x > 0), mean),
    "mean_diff": ("two", contrast(mean)),
    "mean_ratio": ("two", contrast(mean, np.divide)),
    "var_ratio": ("two", contrast(var, np.divide)),
    "median_diff": ("two", contrast(median)),
    "trimmed_mean_diff": ("two", contrast(trimmed)),
    "max_diff": ("two", contrast(lambda x: x.max(-1))),
    "pooled_t": ("two", welch_t, contrast(mean)),
    "welch_t": ("two", welch_t),
    "cohen_d": ("two", welch_t, contrast(mean)),
    "rank_sum": ("two", ranked(lambda a, b: a.sum(-1)), contrast(mean)),
    "brunner_munzel": ("two", lambda a, b: stats.brunnermunzel(a, b, axis=-1)[0]),
    "ks": ("two", ks),
    "relative_risk": ("binary", contrast(mean, np.divide)),
    "odds_ratio": ("binary", contrast(lambda x: 1 / (1 / mean(x) - 1), np.divide)),
    "risk_diff": ("binary", contrast(mean)),
    "chi2": ("categories", chi2),
    "f": ("many", f, lambda *groups: sum(mean(group) ** 2 for group in groups)),
    "welch_f": ("many", f),
    "kruskal": ("many", ranked(f), lambda *groups: sum(mean(group) ** 2 for group in groups)),
    "brown_forsythe": ("many", lambda *all: f(*(np.abs(x - median(x)[..., None]) for x in all))),
    "pearson": ("rows", pearson, np.vecdot),
    "spearman": ("rows", lambda x, y: pearson(ranks(x), ranks(y)), np.vecdot),
    "kendall": ("rows", kendall),
    "slope": ("rows", lambda x, y: np.vecdot(centred(x), y) / var(x), np.vecdot),
    "ratio_of_sums": ("rows", lambda x, y: x.sum(-1) / y.sum(-1)),
}


NEED_ORDER = {"median", "iqr", "min", "max", "quantile", "trimmed_mean", "brown_forsythe"}
NEED_ORDER |= {"median_diff", "trimmed_mean_diff", "max_diff"}
# NumPy has no weighted form of these, so their ordinary bootstrap stands in for the Bayesian.
NEED_RANKS = {"signed_rank", "rank_sum", "brunner_munzel", "ks", "kruskal", "spearman", "kendall"}


def slope_influence(x, y):
    x, y = centred(x), centred(y)
    return x * (y - x * (np.vecdot(x, y) / np.vecdot(x, x))[..., None])


# The variances, up to a factor, that studentize without a nested bootstrap.
VARIANCES = {
    **dict.fromkeys(["mean", "mean_diff"], lambda *samples: sum(map(var, samples))),
    **dict.fromkeys(["var", "std"], lambda x: var(centred(x) ** 2)),
    "slope": lambda x, y: var(slope_influence(x, y)),
    "ratio_of_sums": lambda x, y: var(x - y * (x.sum(-1) / y.sum(-1))[..., None]),
}


def draws(design, size, count):
    if design == "strata":
        return rng.integers(RUN, size=(count, size)) + np.arange(size) // RUN * RUN
    if design in ("cluster", "blocks"):
        length = RUN if design == "cluster" else BLOCK
        starts = rng.integers(size // length, size=(count, size // length, 1)) * length
        return (starts + np.arange(length)).reshape(count, -1)
    return rng.integers(size, size=(count, size))


def resampled(data, kind, design, count):
    if kind == "rows" or design == "paired":
        rows = draws(design, len(data[0]), count)
        return [sample[rows] for sample in data]
    return [sample[draws(design, len(sample), count)] for sample in data]


def arranged(data, kind, design, count):
    run = RUN if design == "cluster" else 1
    if kind == "one" or design == "paired":
        flips = rng.integers(2, size=(count, len(data[0]) // run), dtype=bool).repeat(run, -1)
        a, b = data if len(data) > 1 else (data[0], -data[0])
        return (
            [np.where(flips, b, a), np.where(flips, a, b)] if data[1:] else [np.where(flips, b, a)]
        )
    pool = data[0] if kind == "rows" else np.concatenate(data)
    if design == "cluster":
        order = rng.permuted(np.tile(np.arange(len(pool) // RUN), (count, 1)), axis=-1)
        moved = pool.reshape(-1, RUN)[order].reshape(count, -1)
    else:
        moved = np.tile(pool, (count, 1))
        rows = moved.reshape(-1, RUN) if design == "strata" else moved
        rng.permuted(rows, axis=-1, out=rows)
    if kind == "rows":
        return [moved, data[1]]
    return np.split(moved, np.cumsum([len(sample) for sample in data[:-1]]), -1)


def weighted(name, x, count):
    """The least that a weighted statistic costs: a mean, or for sorted values a running sum."""
    weights = rng.standard_exponential((count, len(x)))
    if name in NEED_ORDER:
        below = weights.cumsum(-1)
        return x[np.argmax(below > below[:, -1:] / 2, axis=-1)]
    return weights @ x / weights.sum(-1)


def batches(total, size):
    return [min(max(1, size), total - done) for done in range(0, total, max(1, size))]


def in_batches(make, rows, count):
    return np.concatenate([make(size) for size in batches(count, 50_000 // rows)])


def bootstrap(name, data, design, method, count):
    """A percentile interval stands in for every method but the studentized."""
    kind, statistic, *_ = STATISTICS[name]
    if design == "cluster" and name in ("mean", "mean_diff", "mean_ratio", "ratio_of_sums"):
        data, design = [sample.reshape(-1, RUN).sum(1) for sample in data], "plain"

    is_table = kind == "categories" and design == "plain"
    table = crossed(*data) if is_table else None

    def make(count):
        if kind == "binary" and design in ("plain", "lopsided"):
            return statistic(*(rng.binomial(len(x), x.mean(), (count, 1)) / len(x) for x in data))
        if is_table:
            draws = [rng.multinomial(row.sum(), row / row.sum(), count).T for row in table]
            return chi2_of(np.array(draws))
        if design == "bayesian" and name not in NEED_RANKS:
            return sum(weighted(name, x, count) for x in data[: 1 if kind == "rows" else None])
        samples = resampled(data, kind, design, count)
        if method != "studentized":
            return statistic(*samples)
        if name in VARIANCES:
            return statistic(*samples) / np.sqrt(VARIANCES[name](*samples))
        inner = (resampled(own, kind, design, 50) for own in zip(*samples, strict=True))
        return statistic(*samples) / [statistic(*each).std() for each in inner]

    rows = (
        1
        if kind in ("binary", "categories") and design in ("plain", "lopsided")
        else sum(map(len, data))
    )
    return np.quantile(in_batches(make, rows, count), [0.025, 0.975])


def test(name, data, design, count):
    kind, *statistics = STATISTICS[name]
    if kind == "binary" and design in ("plain", "lopsided"):
        events, rows = (int(sum(map(each, data))) for each in (np.sum, len))
        first = rng.hypergeometric(events, rows - events, len(data[0]), (count, 1))
        return np.mean(statistics[0](first / len(data[0]), (events - first) / len(data[1])) > 1)
    if kind == "categories" and design == "plain":
        table = crossed(*data)
        law = stats.random_table(table.sum(1), table.sum(0))
        return np.mean(chi2_of(law.rvs(count, random_state=rng).T) > 1)
    if design == "cluster" and name in ("mean", "mean_diff", "mean_ratio"):
        data, design = [sample.reshape(-1, RUN).sum(1) for sample in data], "plain"
    make = lambda count: statistics[-1](*arranged(data, kind, design, count))
    return np.mean(in_batches(make, sum(map(len, data)), count) > 1)
