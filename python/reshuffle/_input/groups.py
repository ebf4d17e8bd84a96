"""Samples from columns of outcomes and a column of group labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import Array, epsilon_of, same_precision
from .labels import ordered, quoted
from .numbering import MISSING, number
from .reading import Reading
from .samples import Design, Samples, renumbered


def numeric(
    columns: list[Array],
    rows: Array | None,
    design: Design,
    titles: list[str],
    is_bare: bool = False,
) -> Samples:
    """A private copy of ``rows`` of one or two columns, in the form that the core reads."""
    columns = same_precision(columns)
    shape = max(part.shape[1:] for part in columns)
    dtype = np.float32 if shape and columns[0].itemsize < 8 else np.float64
    copies = [
        np.array(part, dtype) if rows is None else np.asarray(part[rows], dtype) for part in columns
    ]
    samples = Samples(
        copies[:1], design, titles[:1] * len(design.sizes), shape=shape, is_bare=is_bare
    )
    samples.epsilon, samples.second_title = epsilon_of(columns[0]), titles[-1]
    samples.second = copies[1] if len(copies) > 1 else None
    return samples


def grouped(
    columns: list[Array],
    titles: list[str],
    source: Any,
    title: str,
    how: Reading,
    pairs: Any = None,
) -> Samples:
    """The rows of ``columns``, one sample for each level of ``source``."""
    labels, statistic = number(source, title), how.statistic
    groups, codes = ordered(labels.levels, labels.categories, how.levels, title)
    paired = how.paired is not False or how.exchange == "samples"
    check_groups(groups, len(labels.codes), title, paired, how)
    unlabelled = int(np.count_nonzero(labels.codes == MISSING))
    if unlabelled and how.nan_policy == "raise":
        raise ValueError(
            f"{title} has {unlabelled} missing values; drop them, or pass nan_policy='omit'"
        )

    places = np.full(len(labels.levels) + 1, len(groups), np.min_scalar_type(len(groups)))
    places[codes] = np.arange(len(groups))
    place = places.take(labels.codes, mode="clip")
    sizes = [int(size) for size in np.bincount(place, minlength=len(groups))[: len(groups)]]
    rows = np.argsort(place, kind="stable")[: sum(sizes)]
    remarks: tuple[str, ...] = ()
    if pairs is not None:
        rows, unmatched = _match(rows, sizes, pairs, how)
        sizes, unlabelled = [len(rows) // len(groups)] * len(groups), unlabelled + unmatched
    elif paired:
        if len(set(sizes)) > 1 or unlabelled:
            raise ValueError(
                f"the groups of {title} cannot be paired in row order: their sizes are {sizes}, "
                f"and {unlabelled} rows have no group; name the column of pairs with paired="
            )
        remarks = ("Rows are paired by their order within each group; paired= can name a column.",)

    every = how.labels(len(place))
    labelled = rows[: sizes[0]] if paired else rows
    for option, all_codes in zip(("strata", "cluster"), every, strict=True):
        if (
            paired
            and all_codes is not None
            and (all_codes[rows.reshape(len(sizes), -1)] != all_codes[labelled]).any()
        ):
            raise ValueError(f"the members of a pair differ in {option}")
    design = Design(tuple(sizes), paired, *(renumbered(all_codes, labelled) for all_codes in every))
    if statistic is None:
        samples = Samples([columns[0][rows]], design, titles * len(sizes))
    elif paired and len(sizes) == 2 and statistic.takes == "one" and statistic.columns == 1:
        halves = [columns[0][half] for half in rows.reshape(2, -1)]
        samples = numeric(halves, None, design._replace(sizes=(sizes[0],), paired=False), titles)
        samples.subject = "paired differences"
    else:
        samples = numeric(columns, rows, design, titles)
    samples.groups, samples.n_omitted, samples.remarks = tuple(groups), unlabelled, remarks
    return samples


def check_groups(groups: list[Any], rows: int, title: str, paired: bool, how: Reading) -> None:
    takes = "many" if how.statistic is None else how.statistic.takes
    if len(groups) < 2 or (takes != "many" and len(groups) > 2):
        needed = "at least two" if takes == "many" else "two"
        raise ValueError(
            f"{needed} groups are needed, but {title} has {len(groups)}: {quoted(groups)}; correct "
            "the labels, or pick groups with levels="
        )
    if how.levels is None and len(groups) > max(10, 0.75 * rows) and not paired:
        raise ValueError(
            f"{title} has {len(groups)} levels in {rows} rows, so it makes no groups; for a "
            "predictor use 'pearson' or 'slope', or with a callable paired=True"
        )


def _match(rows: Array, sizes: list[int], pairs: Any, how: Reading) -> tuple[Array, int]:
    """The rows of the complete pairs, group after group, and how many pairs are incomplete."""
    labels = number(pairs, "paired")
    codes, group = labels.codes[rows], np.repeat(np.arange(len(sizes)), sizes)
    known = codes != MISSING
    table = np.full((len(sizes), len(labels.levels)), -1)
    table[group[known], codes[known]] = rows[known]
    if np.count_nonzero(table >= 0) < np.count_nonzero(known):
        raise ValueError(
            f"paired={how.paired!r} has a label twice in one group, so it makes no pairs"
        )
    complete = (table >= 0).all(axis=0)
    unmatched = int(
        np.count_nonzero((table >= 0).any(axis=0) & ~complete) + np.count_nonzero(~known)
    )
    if unmatched and how.nan_policy == "raise":
        raise ValueError(
            f"paired={how.paired!r} has {unmatched} incomplete pairs; drop them, or pass "
            "nan_policy='omit'"
        )
    return table[:, complete].ravel(), unmatched
