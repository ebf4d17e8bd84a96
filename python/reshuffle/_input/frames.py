"""Samples from the columns of a data frame."""

from __future__ import annotations

import difflib
from typing import Any

import numpy as np

from .._options import refuse
from .alignment import row_index
from .arrays import Array, as_array, as_numbers, holds_numbers, plain, private_copy, side_by_side
from .clusters import id_places
from .groups import NAME_THE_GROUPS, check_long_form, grouped, numeric
from .labels import category_codes, quoted
from .numbering import number
from .reading import Reading
from .samples import Design, Samples
from .typos import check_stray_cells


def is_list(frame: Any, name: Any) -> bool:
    """Whether ``name`` holds several. Under a pandas MultiIndex, a tuple may be one."""
    if isinstance(name, tuple):
        return name not in frame.columns
    return not isinstance(name, str) and (isinstance(name, list) or np.ndim(name) > 0)


def column(frame: Any, name: Any, option: str) -> Any:
    if is_list(frame, name):
        raise TypeError(f"{option} must be the name of a column; got {type(name).__name__}")
    if name not in frame.columns:
        near = difflib.get_close_matches(str(name), [str(known) for known in frame.columns], 1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {quoted(frame.columns)}"
        raise ValueError(f"{option}={plain(name)!r} is not a column of the frame; {hint}")
    return frame.get_column(name)


def labels_in(frame: Any, source: Any, option: str) -> Any:
    """The labels of ``strata`` or ``cluster``: the column that ``source`` names, or itself."""
    if isinstance(source, str | int) or (type(source) is tuple and source in frame.columns):
        return column(frame, source, option)
    is_short = isinstance(source, list | tuple) and len(source) != len(frame)
    if is_short and all(name in frame.columns for name in source):
        raise ValueError(f"{option} takes one column; join {quoted(source)} into one first")
    return source


def with_outcomes(frame: Any, how: Reading) -> Reading:
    """``how`` with ``y`` filled in: by default, the columns that no other option names."""
    if how.y is not None:
        return how._replace(y=[*map(plain, how.y)]) if is_list(frame, how.y) else how
    named = [name for name in (how.strata, how.cluster, how.paired) if type(name) in (str, int)]
    rest = [plain(name) for name in frame.columns if name not in (*named, how.x, how.per)]
    if how.reads_rows and how.x is None and how.per is None and len(rest) == 2:
        if how.statistic is not None and how.statistic.has_denominator:
            return how._replace(y=rest[0], per=rest[1])
        return how._replace(x=rest[0], y=rest[1])
    return how._replace(y=rest if len(rest) != 1 else rest[0])


def of_frame(frame: Any, how: Reading) -> Samples:
    statistic = how.statistic
    if how.axis not in (0, None) or (how.axis is None and statistic is not None):
        raise ValueError("axis does not apply to a frame, whose observations are its rows")
    if how.y is not None or statistic is not None:
        how = with_outcomes(frame, how)
    how = how._replace(
        strata=labels_in(frame, how.strata, "strata"),
        cluster=labels_in(frame, how.cluster, "cluster"),
    )
    if how.reads_rows and not isinstance(how.paired, bool):
        raise ValueError("paired= names pairs across groups; here each row is a pair already")
    if how.truth_first:
        return _truth_and_predictions(frame, how)
    if how.y is None:
        return _whole(frame, how)

    needs_per = statistic is not None and statistic.has_denominator
    if needs_per != (how.per is not None):
        raise ValueError("per= names the denominator of ratio_of_sums, and goes with it alone")
    many = is_list(frame, how.y)
    titles = ["y" if many else f"column {how.y!r}"]
    subject = f"{len(how.y):,} outcomes" if many else str(how.y)
    subject += "" if how.event is None else f" = {how.event!r}"
    columns = [_outcomes(frame, how, many)]
    if needs_per:
        titles.append(f"column {how.per!r}")
        columns.append(as_numbers(as_array(column(frame, how.per, "per"), titles[1]), titles[1]))
        subject += f" per {how.per}"
    if needs_per and how.x is not None and how.reads_rows:
        raise ValueError("to compare the groups of x=, use 'ratio_of_sums_diff'")
    if (
        how.x is not None
        and how.reads_rows
        and (statistic is not None or _is_predictor(frame, how))
    ):
        titles.insert(0, f"column {how.x!r}")
        columns[:0] = how._replace(event=None).outcomes([column(frame, how.x, "x")], titles[:1])
        samples = _ungrouped(frame, columns, titles, how)
        subject += f" on {how.x}"
    elif how.x is not None:
        pairs = None if isinstance(how.paired, bool) else column(frame, how.paired, "paired")
        groups, title = column(frame, how.x, "x"), f"column {how.x!r}"
        if pairs is None and (how.paired or how.exchange == "samples"):
            check_long_form(groups, column(frame, how.y[0] if many else how.y, "y"), title, how)
        samples = grouped(columns, titles, groups, title, how, row_index(frame), pairs)
        subject += f" by {how.x}" + (", paired differences" if samples.subject else "")
    else:
        if statistic is not None and (
            statistic.takes != "one" or (how.reads_rows and not needs_per)
        ):
            raise ValueError(f"{statistic} needs x=, the column of groups or the predictor")
        refuse("needs x=, the column of groups", paired=how.paired is not False and not needs_per)
        samples = _ungrouped(frame, columns, titles, how)
    samples.subject, samples.names = subject, tuple(how.y) if many else (how.y,)
    return samples


def _is_predictor(frame: Any, how: Reading) -> bool:
    """For a callable on paired data: whether x is a second value of each row, or makes groups."""
    series = column(frame, how.x, "x")
    if how.exchange == "pairings" or how.levels is not None:
        return how.exchange == "pairings"
    if not holds_numbers(series):
        check_stray_cells(number(series, "x"), f"column {how.x!r}", NAME_THE_GROUPS, as_groups=True)
        return False
    sizes = np.unique(number(series, "x").codes, return_counts=True)[1]
    if sizes.min() == sizes.max() > 1:
        raise ValueError(
            f"column {how.x!r} could be paired groups or a predictor; name the groups with "
            "levels=, or pass the two columns as a tuple"
        )
    return True


def _outcomes(frame: Any, how: Reading, many: bool) -> Array:
    if not many:
        return _outcome(column(frame, how.y, "y"), f"column {how.y!r}", how)
    known = set(frame.columns)
    for name in (name for name in how.y if name not in known):
        column(frame, name, "y")
    if not how.y or (how.event is None and not how.is_categorical):
        return how.outcomes([side_by_side(frame, how.y)], ["y"])[0]
    return np.column_stack(
        [_outcome(frame.get_column(name), f"column {name!r}", how) for name in how.y]
    )


def _outcome(series: Any, title: str, how: Reading) -> Array:
    if how.is_categorical and how.event is None:
        return category_codes(series, title)
    return how.outcomes([series], [title])[0]


def _truth_and_predictions(frame: Any, how: Reading) -> Samples:
    if how.y is None or how.x is None or is_list(frame, how.y):
        raise ValueError(
            "a statistic of y_true needs y=, the one column of the truth, and x=, the prediction"
        )
    refuse("names a denominator, which a statistic of y_true does not take", per=how.per)
    models = [*map(plain, how.x)] if is_list(frame, how.x) else [how.x]
    sources = [column(frame, how.y, "y"), *(column(frame, name, "x") for name in models)]
    titles = [f"column {name!r}" for name in (how.y, *models)]
    samples = _ungrouped(frame, how.outcomes(sources, titles), titles, how)
    event = "" if how.event is None else f" = {how.event!r}"
    samples.subject = f"{how.y}{event} predicted by {', '.join(map(str, models))}"
    samples.names = (how.y,)
    return samples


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
    design = Design((len(frame),), False, *how.labels(len(frame), [row_index(frame)]))
    samples = Samples([private_copy(frame)], design, ["the frame"], is_bare=True, shuffled=how.x)
    samples.id_places = id_places(samples, how)
    return samples


def _ungrouped(frame: Any, columns: list[Array], titles: list[str], how: Reading) -> Samples:
    refuse("picks groups, and this call has none", levels=how.levels)
    rows = len(columns[0])
    design = Design((rows,), False, *how.labels(rows, [row_index(frame)]))
    if how.statistic is None:
        design = design._replace(sizes=(rows,) * len(columns), paired=len(columns) > 1)
        return Samples([part.copy() for part in columns], design, titles, is_bare=len(columns) == 1)
    return numeric(columns, None, design, titles, is_bare=len(columns) == 1)
