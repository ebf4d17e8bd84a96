"""Samples from the columns of a data frame."""

from __future__ import annotations

import difflib
from typing import Any

import numpy as np

from .._options import refuse
from .arrays import Array, as_numbers, epsilon_of, of_series, same_precision, side_by_side
from .labels import MISSING, as_floats, design_codes, number, ordered, quoted
from .reading import Reading
from .samples import Design, Samples, renumbered


def column(frame: Any, name: Any, option: str) -> Any:
    if np.ndim(name) != 0:
        raise TypeError(f"{option} must be the name of a column; got {type(name).__name__}")
    if name not in frame.columns:
        near = difflib.get_close_matches(str(name), [str(known) for known in frame.columns], 1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {quoted(frame.columns)}"
        raise ValueError(f"{option}={name!r} is not a column of the frame; {hint}")
    return frame.get_column(name)


def of_frame(frame: Any, how: Reading) -> Samples:
    if how.axis not in (0, None):
        raise ValueError("axis does not apply to a frame, whose observations are its rows")
    for option, names in (("strata", how.strata), ("cluster", how.cluster)):
        if (
            isinstance(names, list | tuple)
            and len(names) != len(frame)
            and all(name in frame.columns for name in names)
        ):
            raise ValueError(f"{option} takes one column; join {quoted(names)} into one first")
    named = [name for name in (how.strata, how.cluster, how.paired) if type(name) in (str, int)]
    how = how._replace(
        **{
            option: column(frame, name, option)
            for option, name in (("strata", how.strata), ("cluster", how.cluster))
            if isinstance(name, str | int)
        }
    )
    statistic = how.statistic
    if how.y is None and statistic is None:
        return _whole(frame, how)
    if how.y is None:
        rest = [name for name in frame.columns if name not in (*named, how.x, how.per)]
        if how.reads_rows and how.x is None and how.per is None and len(rest) == 2:
            is_ratio = statistic is not None and statistic.name == "ratio_of_sums"
            return of_frame(
                frame,
                how._replace(y=rest[0], per=rest[1])
                if is_ratio
                else how._replace(x=rest[0], y=rest[1]),
            )
        how = how._replace(y=rest if len(rest) != 1 else rest[0])

    needs_per = statistic is not None and statistic.name.startswith("ratio_of_sums")
    if needs_per != (how.per is not None):
        raise ValueError("per= names the denominator of ratio_of_sums, and goes with it alone")
    many = isinstance(how.y, list | tuple) or np.ndim(how.y) > 0
    columns, titles = [_outcomes(frame, how, many)], ["y" if many else f"column {how.y!r}"]
    subject = f"{len(how.y):,} outcomes" if many else str(how.y)
    subject += "" if how.event is None else f" = {how.event!r}"
    if needs_per:
        titles.append(f"column {how.per!r}")
        columns.append(as_numbers(of_series(column(frame, how.per, "per"), titles[1]), titles[1]))
        subject += f" per {how.per}"
    if how.reads_rows and not isinstance(how.paired, bool):
        raise ValueError("paired= names pairs across groups; here each row is a pair already")
    if needs_per and how.x is not None and how.reads_rows:
        raise ValueError("to compare the groups of x=, use 'ratio_of_sums_diff'")
    if (
        how.x is not None
        and how.reads_rows
        and (statistic is not None or _is_predictor(frame, how))
    ):
        titles.insert(0, f"column {how.x!r}")
        plain = how._replace(event=None)
        columns[:0] = plain.outcomes([column(frame, how.x, "x")], titles[:1])
        samples = _ungrouped(columns, titles, how)
        subject += f" on {how.x}"
    elif how.x is not None:
        pairs = None if isinstance(how.paired, bool) else column(frame, how.paired, "paired")
        samples = grouped(
            columns, titles, column(frame, how.x, "x"), f"column {how.x!r}", how, pairs
        )
        subject += f" by {how.x}" + (", paired differences" if samples.subject else "")
    else:
        if statistic is not None and (
            statistic.takes != "one" or (how.reads_rows and not needs_per)
        ):
            raise ValueError(f"{statistic} needs x=, the column of groups or the predictor")
        refuse("needs x=, the column of groups", paired=how.paired is not False and not needs_per)
        samples = _ungrouped(columns, titles, how)
    samples.subject, samples.names = subject, tuple(how.y) if many else (how.y,)
    return samples


def _is_predictor(frame: Any, how: Reading) -> bool:
    """For a callable on paired data: whether x is a second value of each row, or makes groups."""
    series = column(frame, how.x, "x")
    if how.exchange == "pairings" or how.levels is not None or not series.dtype.is_numeric():
        return how.exchange == "pairings"
    sizes = np.unique(number(series, "x").codes, return_counts=True)[1]
    if sizes.min() == sizes.max() > 1:
        raise ValueError(
            f"column {how.x!r} could be paired groups or a predictor; name the groups with "
            "levels=, or pass the two columns as a tuple"
        )
    return True


def _outcomes(frame: Any, how: Reading, many: bool) -> Array:
    if not many:
        series, title = column(frame, how.y, "y"), f"column {how.y!r}"
        if how.is_categorical and how.event is None:
            return as_floats(number(series, title))
        return how.outcomes([series], [title])[0]
    known = set(frame.columns)
    for name in (name for name in how.y if name not in known):
        column(frame, name, "y")
    if how.event is None and not how.is_categorical:
        return how.outcomes([side_by_side(frame, list(how.y))], ["y"])[0]
    return np.column_stack([_outcomes(frame, how._replace(y=name), False) for name in how.y])


def _labels(how: Reading, rows: int) -> tuple[Any, Any]:
    return design_codes(how.strata, "strata", rows), design_codes(how.cluster, "cluster", rows)


def _whole(frame: Any, how: Reading) -> Samples:
    refuse(
        "needs y=, the outcome column",
        per=how.per,
        levels=how.levels,
        event=how.event,
        paired=how.paired,
    )
    if (how.x is None) != (how.exchange is None):
        raise ValueError(
            "a callable gets a whole frame in a bootstrap with neither x= nor y=, and in a test "
            "with x=, the column to shuffle"
        )
    if how.x is not None:
        column(frame, how.x, "x")
    design = Design((len(frame),), False, *_labels(how, len(frame)))
    return Samples([frame.clone()], design, ["the frame"], is_bare=True, shuffled=how.x)


def _ungrouped(columns: list[Array], titles: list[str], how: Reading) -> Samples:
    refuse("picks groups, and this call has none", levels=how.levels)
    rows = len(columns[0])
    design = Design((rows,), False, *_labels(how, rows))
    if how.statistic is None:
        design = design._replace(sizes=(rows,) * len(columns), paired=len(columns) > 1)
        return Samples([part.copy() for part in columns], design, titles, is_bare=len(columns) == 1)
    return _numeric(columns, None, design, titles, is_bare=len(columns) == 1)


def _numeric(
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
    groups, codes = ordered(labels, how.levels, title)
    paired = how.paired is not False or how.exchange == "samples"
    _check_groups(groups, len(labels.codes), title, paired, how)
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

    every = _labels(how, len(place))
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
        samples = _numeric(halves, None, design._replace(sizes=(sizes[0],), paired=False), titles)
        samples.subject = "paired differences"
    else:
        samples = _numeric(columns, rows, design, titles)
    samples.groups, samples.n_omitted, samples.remarks = tuple(groups), unlabelled, remarks
    return samples


def _check_groups(groups: list[Any], rows: int, title: str, paired: bool, how: Reading) -> None:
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
