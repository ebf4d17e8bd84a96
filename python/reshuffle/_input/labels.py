"""Groups, strata, clusters and events, from labels of any type."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .arrays import Array, as_array, as_numbers, is_frame, is_missing, missing_entries, wrap

MISSING = 2**32 - 1
_STEP = 2**16
# From this many labels, reading a column in its own form repays the calls.
LONG = 3000


class Labels(NamedTuple):
    """A number for each label, in order of first appearance, or ``MISSING``."""

    codes: NDArray[np.uint32]
    levels: Sequence[Any] | Array
    categories: list[Any] | None = None
    """The order that the column itself declares."""


def as_column(source: Any, title: str) -> Any:
    """``source`` as a narwhals series, or else as an array of one dimension."""
    wrapped = wrap(source)
    if wrapped is not None and not is_frame(wrapped):
        return wrapped
    array = as_array(source, title)
    if array.ndim != 1:
        raise ValueError(f"{title} must hold one label per observation; its shape is {array.shape}")
    return array


def as_numeric(column: Any, title: str) -> Array | None:
    """``column`` as an array of numbers or times, if that changes none of its labels."""
    if not isinstance(column, np.ndarray):
        dtype = column.dtype
        is_whole = dtype.is_integer() or dtype.is_boolean()
        if not (dtype.is_float() or (is_whole and not column.null_count())):
            return None
        column = as_array(column, title)
    return column if column.dtype.kind in "iubfmM" else None


def as_keys(column: Any) -> Any:
    """A long column of text or categories as codes or Arrow text, if it is held as such."""
    if isinstance(column, np.ndarray) or len(column) < LONG:
        return None
    import narwhals.stable.v2 as nw

    dtype, native, library = column.dtype, column.to_native(), column.implementation
    if library.is_pandas() and native.dtype == "category":
        return native.cat.codes.to_numpy()
    is_arrow = library.is_polars() or library.is_pyarrow()
    if dtype == nw.String and (is_arrow or getattr(native.dtype, "storage", "") == "pyarrow"):
        return column
    if not (is_arrow and dtype in (nw.Categorical, nw.Enum)):
        return None
    holds_text = library.is_polars() or native.type.value_type in ("string", "large_string")
    return column.cast(nw.String) if holds_text else None


def _number_array(array: Array) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    is_float = array.dtype.kind == "f"
    bits = np.add(array, 0.0, dtype=np.float64).view(np.int64) if is_float else array
    return _core.number_labels(np.require(bits, np.int64, ["C", "A"]))


def number(source: Any, title: str) -> Labels:
    column = as_column(source, title)
    if (array := as_numeric(column, title)) is not None:
        codes, firsts = _number_array(array)
        if (gaps := missing_entries(array[firsts])) is not None:
            return _without(codes, array[firsts].tolist(), gaps)
        return Labels(codes, array[firsts])
    if (keys := as_keys(column)) is None:
        codes, levels = _number_objects(column, title)
    else:
        codes, firsts = (_number_array if isinstance(keys, np.ndarray) else _core.number_texts)(
            keys
        )
        levels = picked(column, firsts)
    gaps = np.fromiter(map(is_missing, levels), bool, len(levels))
    labels = _without(codes, levels, gaps) if gaps.any() else Labels(codes, levels)
    return labels._replace(categories=categories_of(column))


def categories_of(source: Any) -> list[Any] | None:
    """The order that a column declares."""
    series = wrap(source)
    if series is None or is_frame(series):
        return None
    import narwhals.stable.v2 as nw

    # A polars Categorical has no order of its own; an Enum has.
    dtype = series.dtype
    is_ordered = dtype == nw.Categorical and not series.implementation.is_polars()
    if not (is_ordered or dtype == nw.Enum):
        return None
    if series.implementation.is_pandas() and series.to_native().dtype != "category":
        series = wrap(series.to_native().array.__arrow_array__())
    return listed(series.cat.get_categories())


def _number_objects(column: Any, title: str) -> tuple[NDArray[np.uint32], list[Any]]:
    codes, seen = np.empty(len(column), np.uint32), dict[Any, int]()
    # In parts, so that a long column of text is never held as Python objects at once.
    for start in range(0, len(column), _STEP):
        labels = listed(column if len(column) <= _STEP else column[start : start + _STEP])
        try:
            codes[start : start + _STEP] = _core.number_objects(labels, seen)
        except TypeError as error:
            raise TypeError(f"{title} holds labels that cannot be compared: {error}") from None
    return codes, list(seen)


def _without(codes: Array, levels: list[Any], gaps: Array) -> Labels:
    renumbered = np.where(gaps, MISSING, np.cumsum(~gaps) - 1).astype(np.uint32)
    kept = [level for level, gap in zip(levels, gaps, strict=True) if not gap]
    return Labels(renumbered[codes], kept)


def design_codes(source: Any, title: str, size: int) -> NDArray[np.uint32] | None:
    """The codes of ``strata`` or ``cluster``, missing ones included."""
    if source is None:
        return None
    if isinstance(source, str):
        raise TypeError(f"{title}={source!r} names a column, but data is not a frame; pass labels")
    codes = number(source, title).codes
    if len(codes) != size:
        raise ValueError(f"{title} has {len(codes)} labels for {size} observations")
    return codes


def design_labels(
    source: Any, title: str, size: int, used: Any = True
) -> NDArray[np.uint32] | None:
    """The codes of ``strata`` or ``cluster``, of which none in the rows ``used`` may be missing."""
    codes = design_codes(source, title, size)
    if codes is not None and (count := np.count_nonzero((codes == MISSING) & used)):
        raise ValueError(f"{title} has {count} missing labels")
    return codes


def listed(labels: Any) -> list[Any]:
    """A list, an array or a series, as Python objects."""
    if isinstance(labels, list):
        return labels
    return list(labels.tolist() if isinstance(labels, np.ndarray) else labels.to_list())


def picked(column: Any, rows: Array) -> list[Any]:
    """The labels in ascending ``rows``, by slices: Arrow cannot gather from all of its types."""
    labels: list[Any] = []
    for _, group in itertools.groupby(rows.tolist(), lambda row: row // 1024):
        near = list(group)
        part = listed(column[near[0] : near[-1] + 1])
        labels += [part[row - near[0]] for row in near]
    return labels


def quoted(levels: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, levels[:10]))
    return shown if len(levels) <= 10 else f"{shown} and {len(levels) - 10} more"


def ordered(
    levels: Any, categories: list[Any] | None, wanted: Any, title: str
) -> tuple[list[Any], list[int]]:
    """The groups to compare, and their codes: as ``wanted``, by category, or sorted."""
    codes = {level: code for code, level in enumerate(listed(levels))}
    if wanted is None:
        if categories is not None:
            groups = [level for level in categories if level in codes]
        else:
            groups = sorted(codes, key=lambda level: (isinstance(level, str), level))
    else:
        groups = [wanted] if isinstance(wanted, str) or np.isscalar(wanted) else list(wanted)
        if absent := [level for level in groups if level not in codes]:
            raise ValueError(f"{title} has no level {absent[0]!r}; it has {quoted(list(codes))}")
        if len(set(groups)) < len(groups):
            raise ValueError(f"levels names a group twice: {quoted(groups)}")
    return groups, [codes[level] for level in groups]


def as_floats(labels: Labels) -> Array:
    return np.where(labels.codes == MISSING, np.nan, labels.codes)


def events(sources: Sequence[Any], event: Any, title: str) -> list[Array]:
    """1 where the outcome is ``event``, 0 where it is another, and NaN where it is missing."""
    if np.ndim(event) != 0:
        raise TypeError(f"event must be one outcome; got {event!r}")
    found, flags = dict[Any, None](), []
    for labels in (number(source, title) for source in sources):
        levels = listed(labels.levels)
        found.update(dict.fromkeys(levels))
        of_code = np.array([*(level == event for level in levels), np.nan])
        flags.append(of_code[np.minimum(labels.codes, len(levels))])
    declared = labels.categories or ((0, 1) if set(found) <= {0, 1} else ())
    if event not in found and event not in declared:
        raise ValueError(f"{title} has no outcome {event!r}; it has {quoted(list(found))}")
    return flags


def as_binary(array: Array, title: str) -> Array:
    """Outcomes that need no ``event``: bool, or 0 and 1."""
    try:
        values = as_numbers(array, title)
        if ((values == 0) | (values == 1) | np.isnan(values)).all():
            return values
    except TypeError:
        pass
    levels = quoted(listed(number(array.ravel(), title).levels))
    raise ValueError(f"{title} has the outcomes {levels}; name the one that counts with event=")
