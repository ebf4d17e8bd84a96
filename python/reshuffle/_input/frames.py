"""Samples from the columns of a data frame."""

from __future__ import annotations

import difflib
from typing import Any

import numpy as np

from .._options import refuse
from .arrays import Array, as_array, as_numbers, is_frame, is_plain, side_by_side, wrap
from .counting import count_columns, may_count
from .groups import grouped, numeric
from .labels import as_floats, quoted
from .numbering import LONG, number
from .reading import Reading
from .samples import Design, Samples


class _PandasColumns:
    """A pandas frame, read as arrays where it can be: wrapping it takes as long as a small test."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.columns = frame, frame.columns.tolist()

    def __len__(self) -> int:
        return len(self._frame)

    def get_column(self, name: Any) -> Any:
        series = self._frame[name]
        dtype = series.dtype
        if isinstance(dtype, np.dtype):
            is_array = dtype.kind in "iubfO"
        else:
            is_array = dtype.name in ("str", "string") and len(series) < LONG
        return series.to_numpy() if is_array else wrap(series)


def opened(data: Any, how: Reading) -> Any:
    """``data`` as a frame for :func:`of_frame`, if it is one."""
    if is_plain(data):
        return None
    from narwhals.dependencies import is_pandas_dataframe

    if how.statistic is not None and is_pandas_dataframe(data) and data.columns.is_unique:
        return _PandasColumns(data)
    return wrapped if is_frame(wrapped := wrap(data)) else None


def _is_list(frame: Any, name: Any) -> bool:
    """Whether ``name`` holds several. Under a pandas MultiIndex, a tuple may be one."""
    if isinstance(name, tuple):
        return name not in frame.columns
    return not isinstance(name, str) and (isinstance(name, list) or np.ndim(name) > 0)


def column(frame: Any, name: Any, option: str) -> Any:
    if _is_list(frame, name):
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
    many = _is_list(frame, how.y)
    titles = ["y" if many else f"column {how.y!r}"]
    subject = f"{len(how.y):,} outcomes" if many else str(how.y)
    subject += "" if how.event is None else f" = {how.event!r}"
    if not many and how.x is not None and may_count(how):
        outcomes, arms = column(frame, how.y, "y"), column(frame, how.x, "x")
        counted = count_columns(arms, outcomes, f"column {how.x!r}", how)
        if counted is not None:
            counted.subject, counted.names = f"{subject} by {how.x}", (how.y,)
            return counted
    columns = [_outcomes(frame, how, many)]
    if needs_per:
        titles.append(f"column {how.per!r}")
        columns.append(as_numbers(as_array(column(frame, how.per, "per"), titles[1]), titles[1]))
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
    design = Design((len(frame),), False, *how.labels(len(frame)))
    return Samples([frame.clone()], design, ["the frame"], is_bare=True, shuffled=how.x)


def _ungrouped(columns: list[Array], titles: list[str], how: Reading) -> Samples:
    refuse("picks groups, and this call has none", levels=how.levels)
    rows = len(columns[0])
    design = Design((rows,), False, *how.labels(rows))
    if how.statistic is None:
        design = design._replace(sizes=(rows,) * len(columns), paired=len(columns) > 1)
        return Samples([part.copy() for part in columns], design, titles, is_bare=len(columns) == 1)
    return numeric(columns, None, design, titles, is_bare=len(columns) == 1)
