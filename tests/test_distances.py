"""PERMANOVA, Mantel, energy and MMD, against vegan, scikit-bio and brute force."""

import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist, squareform

import reference
import reshuffle as rs
from reshuffle import permutation_test as permute
from test_plans import forced

PEERS = json.loads((Path(__file__).parent / "data" / "peers.json").read_text())
BRAY, SOIL = pdist(PEERS["counts"], "braycurtis"), pdist(PEERS["soil"])
APART, GROUPS = rs.distances(BRAY), np.array(PEERS["groups"])
SITES = pd.DataFrame({"habitat": np.array([*"abc"])[GROUPS], "ph": np.array(PEERS["soil"])[:, 0]})
pytestmark = pytest.mark.filterwarnings("error")


def points(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def apart(rows):
    return rs.distances(pdist(rows))


def split(rows, labels):
    return [rows[labels == label] for label in np.unique(labels)]


def pseudo_f(rows, labels):
    groups = split(rows, labels)
    within = sum((pdist(group) ** 2).sum() / len(group) for group in groups)
    total = (pdist(rows) ** 2).sum() / len(rows)
    return (total - within) / (len(groups) - 1) / (within / (len(rows) - len(groups)))


def energy(rows, labels):
    def of_two(a, b):
        gap = 2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean()
        return gap * len(a) * len(b) / (len(a) + len(b))

    return sum(itertools.starmap(of_two, itertools.combinations(split(rows, labels), 2)))


def mmd(rows, labels):
    a, b = split(rows, labels)
    kernel = lambda gaps: np.exp(-0.5 * (gaps / np.median(pdist(rows))) ** 2).mean()
    return kernel(pdist(a)) + kernel(pdist(b)) - 2 * kernel(cdist(a, b))


def welch(rows, labels, clusters=None):
    """From the coordinates: centroids, weighted by their cluster-robust precisions."""
    clusters = np.arange(len(rows)) if clusters is None else clusters
    means, weights = [], []
    for group, units in zip(split(rows, labels), split(clusters, labels), strict=True):
        parts = split(group - group.mean(0), units)
        scatter = sum((part.sum(0) ** 2).sum() for part in parts)
        weights.append((len(group) ** 2 - sum(len(part) ** 2 for part in parts)) / scatter)
        means.append(group.mean(0))
    return ((means - np.average(means, 0, weights)) ** 2).sum(1) @ weights / (len(means) - 1)


def relabellings(labels):
    return [np.array(it) for it in set(itertools.permutations(labels.tolist()))]


def share(values, observed):
    return np.mean(np.array(values) >= observed - 1e-9 * abs(observed) - 1e-12)


def test_permanova_is_that_of_vegan():
    cars = reference.frame_of("mtcars_permanova")
    given = apart(stats.zscore(cars[["hp", "qsec", "carb"]], ddof=1))
    table = rs.lm("~ am", cars, y=given).anova("sequential", robust=False, rng=1)
    found = {
        "am.df": table.df[0],
        "am.ss": table.sum_sq[0],
        "am.R2": table.r_squared[0],
        "am.F": table.statistic[0],
        "am.p": table.pvalue[0],
        "Residual.df": table.residual_df[0],
        "Residual.ss": table.residual_sum_sq[0],
        "Residual.R2": table.residual_sum_sq[0] / table.total_sum_sq,
        "Total.ss": table.total_sum_sq,
    }
    reference.agree("mtcars_permanova", found, 9999, ("Total.df", "Total.R2"))
    result = permute(given, "permanova", x=cars.am, n_resamples=99_999, rng=1)
    found |= {"am.F": result.statistic, "am.R2": result.r_squared, "am.p": result.pvalue}
    reference.agree("mtcars_permanova", found, 99_999, ("Total.df", "Total.R2"))


@pytest.mark.parametrize(
    "case",
    ["permanova", "pearson two-sided", "pearson greater", "spearman two-sided", "spearman greater"],
)
def test_permanova_and_mantel_are_those_of_scikit_bio(case):
    (statistic, pvalue), (method, _, side) = PEERS[case], case.partition(" ")
    run = partial(permute, n_resamples=49_999, rng=1)
    if side:
        result = run((APART, rs.distances(SOIL)), rs.stats.mantel(method), alternative=side)
    else:
        result = run(APART, rs.stats.permanova, x=GROUPS)
    assert result.statistic == pytest.approx(statistic, rel=1e-12)
    assert result.pvalue == pytest.approx(pvalue, abs=4 * np.sqrt(pvalue * (1 / 5e4 + 1 / 2e5)))


TWINS = {"permanova": pseudo_f, "energy": energy, "mmd": mmd, None: welch}


@pytest.mark.parametrize("is_tied", [False, True], ids=["smooth", "tied"])
@pytest.mark.parametrize("sizes", [(4, 4), (5, 3), (3, 2, 2)], ids=str)
@pytest.mark.parametrize("statistic", TWINS)
def test_listed_tests_are_those_of_brute_force(statistic, sizes, is_tied):
    twin, sizes = TWINS[statistic], (2, 6) if statistic == "mmd" and len(sizes) > 2 else sizes
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = points(len(labels), 3) + labels[:, None] * 0.7
    if is_tied:
        rows = 0.1 * np.array([[3, 1, 4, 6, 5, 8, 2, 7][: len(labels)]]).T
    null, observed = [twin(rows, it) for it in relabellings(labels)], twin(rows, labels)
    for kernel in ("reference", "distance_tables"):
        with forced(kernel):
            result = permute(apart(rows), statistic, x=labels)
        assert (result.exact, result.plan.kernel) == (True, kernel)
        assert (result.pivot, result.pvalue) == pytest.approx((observed, share(null, observed)))
        np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), 1e-4, 1e-5)
    if statistic is not None:
        assert permute(tuple(split(rows, labels)), statistic).pvalue == result.pvalue


@pytest.mark.parametrize("statistic", ["permanova", "energy", None])
@pytest.mark.parametrize("size", [99, 217])
def test_the_tables_count_as_double_precision_does_under_heavy_ties(statistic, size):
    given = apart(np.random.default_rng(1).integers(0, 2, (size, 2)))
    options = {"x": np.arange(size) % 3, "strata": np.arange(size) // 60, "n_resamples": 499}
    fast = permute(given, statistic, rng=1, **options)
    with forced("reference"):
        slow = permute(given, statistic, rng=1, **options)
    assert fast.plan.kernel == "distance_tables"
    assert (fast.pvalue, fast.pvalue_less) == (slow.pvalue, slow.pvalue_less)
    np.testing.assert_allclose(fast.null_distribution, slow.null_distribution, 1e-4, 1e-5)


def test_groups_without_scatter_are_as_extreme_as_can_be():
    for statistic in ("permanova", None):
        result = permute(apart(np.repeat([[0.1], [0.7]], 4, 0)), statistic, x=[0] * 4 + [1] * 4)
        assert (result.statistic, result.pvalue) == (np.inf, 2 / 70)


def test_the_default_centres_strata_and_permanova_by_name_does_not():
    rows, labels, strata = points(12, 3), np.arange(12) % 3 // 2, np.arange(12) // 6
    centred = rows - np.array([part.mean(0) for part in split(rows, strata)])[strata]
    rows += 50 * strata[:, None]
    every = list(map(np.concatenate, itertools.product(*map(relabellings, split(labels, strata)))))
    for statistic, pooled, seen in (
        (None, False, centred),
        (None, True, rows),
        ("permanova", False, rows),
    ):
        result = permute(apart(rows), statistic, x=labels, strata=strata, pooled=pooled)
        null, observed = (
            [TWINS[statistic](seen, it) for it in every],
            TWINS[statistic](seen, labels),
        )
        assert (result.pivot, result.pvalue) == pytest.approx((observed, share(null, observed)))


def test_clusters_move_whole_and_are_studentized():
    clusters, of_cluster = np.array([0, 1, 2, 3, 4, 5, 6, 0, 0, 1, 4, 5, 5, 5]), np.arange(7) % 2
    rows, labels = points(14, 4) + points(7, 4, seed=1)[clusters], of_cluster[clusters]
    result = permute(rows, "permanova", x=labels, cluster=clusters)
    null = [welch(rows, it[clusters], clusters) for it in relabellings(of_cluster)]
    assert result.statistic == pytest.approx(pseudo_f(rows, labels))
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null))
    plain = permute(rows, "permanova", x=labels, cluster=clusters, studentize=False)
    null = [pseudo_f(rows, it[clusters]) for it in relabellings(of_cluster)]
    assert plain.pvalue == pytest.approx(share(null, plain.statistic))


def test_the_default_holds_its_level_where_permanova_does_not():
    labels, found = np.repeat([0, 1], [10, 40]), []
    for seed in range(400):
        given = apart(points(50, 5, seed=seed) * np.where(labels, 1, 3)[:, None])
        run = partial(permute, given, x=labels, n_resamples=99, rng=seed)
        found.append([run(it).pvalue <= 0.05 for it in (None, "permanova")])
    default, named = np.mean(found, 0)
    assert 0.02 < default < 0.09 < 0.4 < named


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize(
    "options", [{}, {"strata": [0, 1] * 3}, {"cluster": [0, 0, 1, 1, 2, 2]}], ids=str
)
def test_a_listed_mantel_test_is_that_of_brute_force(options, method):
    first, second = (
        pdist(np.random.default_rng(it).integers(0, 4, (6, 2)), "cityblock") for it in (1, 2)
    )
    scores = [stats.rankdata(it) if method == "spearman" else it for it in (first, second)]
    orders = np.array(list(itertools.permutations(range(6))))
    if "strata" in options:
        orders = orders[(orders % 2 == options["strata"]).all(1)]
    if "cluster" in options:
        orders = orders[((orders[:, ::2] % 2 == 0) & (np.diff(orders)[:, ::2] == 1)).all(1)]
    moved = (squareform(squareform(scores[0])[np.ix_(it, it)]) for it in orders)
    null = np.array([np.corrcoef(it, scores[1])[0, 1] for it in moved])
    for kernel in ("reference", "transposed_products"):
        with forced(kernel):
            result = permute((first / 10, second), rs.stats.mantel(method), **options)
        assert result.estimate == pytest.approx(null[0])
        assert result.pvalue_greater == pytest.approx(share(null, null[0]))
        assert result.pvalue_less == pytest.approx(share(-null, -null[0]))
        assert options or result.pvalue == pytest.approx(share(abs(null), abs(null[0])))


def test_long_rows_of_a_mantel_test():
    run = partial(permute, (apart(points(301, 2)), apart(points(301, 3))), n_resamples=40, rng=1)
    with forced("reference"):
        slow = run()
    np.testing.assert_allclose(run().null_distribution, slow.null_distribution, atol=1e-7)


@pytest.mark.parametrize("statistic", ["permanova", "mmd", None])
def test_each_comparison_is_the_test_of_its_own_groups(statistic):
    result = permute(APART, statistic, x=GROUPS, compare="pairs", adjust="holm")
    alone = [permute(APART, statistic, x=GROUPS, levels=it) for it in ([0, 1], [0, 2], [1, 2])]
    assert result.to_dict()["second"] == [1, 2, 2]
    assert result.pvalue.tolist() == [it.pvalue for it in alone]
    assert statistic == "mmd" or result.r_squared == pytest.approx([it.r_squared for it in alone])
    assert result.adjusted_pvalue.min() == pytest.approx(min(1, 3 * result.pvalue.min()))
    rest = permute(APART, statistic, x=GROUPS, compare="rest", n_resamples=9)
    assert rest.statistic[1] == pytest.approx(permute(APART, statistic, x=GROUPS != 1).statistic)


def test_max_t_over_comparisons():
    run = partial(permute, APART, x=GROUPS, compare="pairs", keep_null=True, n_resamples=999, rng=1)
    single, stepped = run(adjust="maxT"), run(adjust="maxT_stepdown")
    null, pivots = single.null_distribution, single.pivot * (1 - 1e-9)
    assert 1000 * single.adjusted_pvalue == pytest.approx(
        (null.max(1)[:, None] >= pivots).sum(0) + 1
    )
    order = np.argsort(pivots)
    steps = ((np.maximum.accumulate(null[:, order], 1) >= pivots[order]).sum(0) + 1) / 1000
    assert stepped.adjusted_pvalue[order] == pytest.approx(np.maximum.accumulate(steps[::-1])[::-1])


@pytest.mark.parametrize("ss", ["unique", "type2", "sequential"])
def test_the_squares_of_terms_add_up_over_coordinates(ss):
    rows = points(18, 4)
    ours, each = (
        rs.lm("~ habitat * ph", SITES, y=it).anova(ss, n_resamples=9) for it in (apart(rows), rows)
    )
    effect, residual = each.sum_sq.sum(1), each.residual_sum_sq.sum(1)
    np.testing.assert_allclose(ours.statistic, effect / ours.df / (residual / ours.residual_df))
    np.testing.assert_allclose(ours.r_squared, effect / (18 * rows.var(0).sum()))


@pytest.mark.parametrize("strata", [None, np.arange(18) % 2], ids=["free", "strata"])
@pytest.mark.parametrize("method", ["freedman_lane", "manly"])
def test_one_coordinate_gives_the_null_values_of_a_model(method, strata):
    values = points(18) + SITES.ph.to_numpy()
    options = {"method": method, "strata": strata, "n_resamples": 99, "adjust": "maxT", "rng": 1}
    fits = (rs.lm("~ habitat + ph", SITES, y=it) for it in (apart(values[:, None]), values))
    ours, theirs = (fit.anova("sequential", **options) for fit in fits)
    np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution, atol=1e-9)
    np.testing.assert_array_equal(ours.adjusted_pvalue, theirs.adjusted_pvalue)


def test_the_default_test_of_a_term_is_that_of_brute_force():
    frame = pd.DataFrame({"x": [0.0, 0, 1, 1, 1, 3], "z": [0.3, 1.2, -0.5, 0.8, 2.0, 0.1]})
    rows, null_model = points(6, 3), np.c_[np.ones(6), frame.z]
    clear = np.eye(6) - null_model @ np.linalg.pinv(null_model)
    variances = ((clear @ rows) ** 2).sum(1) / clear.diagonal()
    score = lambda x: (((clear @ x) @ rows) ** 2).sum() / ((clear @ x) ** 2 @ variances)
    null = [score(np.array(it)) for it in itertools.permutations(clear @ frame.x)]
    result = rs.lm("~ x + z", frame, y=apart(rows)).anova(terms="x")
    np.testing.assert_allclose(np.sort(result.null_distribution[:, 0]), np.sort(null))
    assert (result.pivot[0], result.pvalue[0]) == pytest.approx((null[0], share(null, null[0])))


def test_labels_and_matrices_are_matched_by_id():
    ids, order = [f"s{at}" for at in range(18)], np.random.default_rng(0).permutation(18)
    named, run = rs.distances(pd.DataFrame(squareform(BRAY), ids, ids)), partial(permute, rng=1)
    labels, strata = pd.Series(GROUPS, ids).iloc[order], pd.Series(np.arange(18) % 2, ids)[::-1]
    expected = run(APART, x=GROUPS, strata=np.arange(18) % 2)
    for given in (labels, labels.to_dict()):
        result = run(named, x=given, strata=strata)
        assert (result.pivot, result.pvalue) == (expected.pivot, expected.pvalue)
    mixed = rs.distances(squareform(SOIL)[np.ix_(order, order)], labels.index)
    assert run((named, mixed)).statistic == pytest.approx(PEERS["pearson greater"][0])
    table = rs.lm("~ habitat", SITES.set_axis(ids).iloc[order], y=named).anova(n_resamples=9)
    assert table.statistic == pytest.approx(PEERS["permanova"][0])
    with pytest.raises(ValueError, match="lacks 1 of the data's rows, such as 's"):
        run(named, x=labels[1:])
    with pytest.raises(ValueError, match="index the frame by their ids"):
        rs.lm("~ habitat", SITES, y=named)


def test_missing_labels_and_coordinates_drop_their_observations():
    run, rows = partial(permute, nan_policy="omit", n_resamples=99, rng=1), points(18, 3)
    expected = run(rows[1:], "permanova", x=GROUPS[1:])
    frame = pd.DataFrame(rows, columns=[*"abc"]).assign(g=GROUPS, c=[np.nan, *rows[1:, 2]])
    for data, more in (
        (apart(rows), {"x": [None, *GROUPS[1:]]}),
        (frame, {"x": "g", "y": [*"abc"]}),
    ):
        result = run(data, "permanova", **more)
        assert (result.pivot, result.pvalue) == pytest.approx((expected.pivot, expected.pvalue))
        assert result.n_omitted == 1
    sites = SITES.assign(habitat=[None, *SITES.habitat[1:]])
    fit = rs.lm("~ habitat", sites, y=apart(rows), nan_policy="omit")
    assert fit.anova(n_resamples=9).statistic == pytest.approx(expected.statistic)


FIT = rs.lm("~ habitat + ph", SITES, y=APART)
RUNS = {
    "groups": partial(permute, (points(60, 3), points(70, 3, seed=1)), "energy"),
    "pairs": partial(permute, APART, x=GROUPS, compare="pairs", adjust="maxT_stepdown"),
    "stopped": partial(permute, APART, x=GROUPS, stop=rs.stop.precision(0.3)),
    "mantel": partial(permute, (BRAY, SOIL), "mantel"),
    "terms": FIT.anova,
}


@pytest.mark.parametrize("name", RUNS)
def test_threads_batches_and_executors_change_no_bit(name):
    with ThreadPoolExecutor(2) as pool:
        machines = [{"workers": 1}, {"workers": 3, "batch": 37}, {"executor": pool, "workers": 3}]
        first, *others = (RUNS[name](n_resamples=999, rng=3, **it) for it in machines)
    for other in (*others, pickle.loads(pickle.dumps(first))):
        np.testing.assert_array_equal(other.null_distribution, first.null_distribution)
        assert other.summary() == first.summary()


def test_units_and_rounding_do_not_matter():
    run = partial(permute, x=GROUPS, n_resamples=999, rng=1)
    expected, blurred = run(APART), squareform(BRAY) + 1e-15 * points(18, 18)
    for matrix in (1e-200 * BRAY, 1e200 * BRAY, blurred, squareform(BRAY).astype(np.float32)):
        result = run(rs.distances(matrix))
        assert (result.pivot, result.pvalue) == pytest.approx((expected.pivot, expected.pvalue))


def changed(row, column, value):
    matrix = squareform(BRAY)
    matrix[row, column] = value
    return rs.distances(matrix)


REFUSED = {
    r"square or condensed.*\(18, 8\)": lambda: rs.distances(PEERS["counts"]),
    "not symmetric: row 2, column 5 holds .* row 5, column 2 holds 9": lambda: changed(5, 2, 9),
    "row 3, column 3 holds 1, but the diagonal": lambda: changed(3, 3, 1),
    "row 7, column 1 is missing": lambda: changed(7, 1, np.nan),
    "row 1, column 2 is -1": lambda: rs.distances([1, 2, -1]),
    "4 distances fill no triangle": lambda: rs.distances([1, 2, 3, 4]),
    "from 2 observations": lambda: rs.distances([[0]]),
    "another order": lambda: rs.distances(pd.DataFrame([[1, 0], [0, 1]], [*"ab"], [*"ba"])),
    "'a' repeat": lambda: rs.distances([1], "aa"),
    "sparse matrix": lambda: rs.distances(sparse.eye(3)),
    "needs x=": lambda: permute(APART),
    "17 values, but data has 18": lambda: permute(APART, x=GROUPS[1:]),
    "distances take 'permanova'": lambda: permute(APART, "f", x=GROUPS),
    "mmd takes two groups": lambda: permute(APART, "mmd", x=GROUPS),
    "two distance matrices, as a tuple": lambda: permute(APART, "mantel"),
    "of 18 and 3 observations": lambda: permute((APART, rs.distances([1, 2, 3]))),
    "their ids: 'b', 'c'": lambda: permute((rs.distances([1], "ab"), rs.distances([1], "ac"))),
    "looks like a distance matrix": lambda: permute(squareform(BRAY), "permanova", x=GROUPS),
    "same columns": lambda: permute((points(5, 3), points(5, 1)), "energy"),
    "must all be finite": lambda: permute(([1, np.inf], [2, 3]), "energy"),
    "limit of 50000": lambda: permute((np.arange(30_000), np.arange(30_000)), "energy"),
    "over the limit": lambda: permute((points(40), points(40)), "energy", exact=True),
    "all 0": lambda: permute(rs.distances(0 * BRAY), x=GROUPS),
    "all equal": lambda: permute((BRAY, 0 * BRAY + 0.1), "mantel"),
    "pairs as strata": lambda: permute(APART, x=GROUPS, paired=True),
    "null_value": lambda: permute(APART, x=GROUPS, null_value=1),
    "no direction": lambda: permute(APART, x=GROUPS, alternative="less"),
    "unless compare": lambda: permute(APART, x=GROUPS, adjust="holm"),
    "cannot be a map": lambda: permute(APART, x=GROUPS, adjust=rs.TFCE()),
    "mantel has none": lambda: permute((APART, APART), studentize=True),
    "of one size": lambda: permute((APART, APART), cluster=GROUPS),
    "for permutation_test alone": lambda: rs.bootstrap((BRAY, SOIL), "energy"),
    "bootstrap of distances": lambda: rs.bootstrap(APART),
    "use anova": lambda: FIT.permutation_test(),
    "no coefficients": lambda: FIT.coefficients,
    "neither cluster": lambda: FIT.anova(cluster=np.arange(18) // 2),
    "distances take method='smith'": lambda: FIT.anova(method="ter_braak"),
    "needs an intercept": lambda: rs.lm("~ 0 + ph", SITES, y=APART).anova(),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_distances_cannot_do_is_refused(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSED[message]()
