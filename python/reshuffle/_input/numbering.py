"""A number for each label of a column, whatever its type and library."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .arrays import (
    Array,
    as_array,
    held_array,
    is_frame,
    is_missing,
    missing_entries,
    of_series,
    wrap,
)

MISSING = 2**32 - 1
_STEP = 2**16
# From this many labels, reading a column in its own form repays the calls.
LONG = 300


class Labels(NamedTuple):
    """A number for each label, in order of first appearance, or ``MISSING``."""

    codes: NDArray[np.uint32]
    levels: Sequence[Any] | Array
    categories: list[Any] | None = None
    """The order that the column itself declares."""
    is_declared: bool = False
    """Whether the column has a categorical dtype."""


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
        if (held := held_array(column)) is not None:
            return held if held.dtype.kind in "iubf" else None
        dtype = column.dtype
        is_whole = dtype.is_integer() or dtype.is_boolean()
        if not (dtype.is_float() or (is_whole and not column.null_count())):
            return None
        column = of_series(column, title)
    return column if column.dtype.kind in "iubfmM" else None


def as_keys(column: Any) -> Array | _core.Texts | None:
    """A long column of text or categories as codes or Arrow text, if it is held as such."""
    if isinstance(column, np.ndarray) or len(column) < LONG:
        return None
    import narwhals.stable.v2 as nw

    dtype, native, library = column.dtype, column.to_native(), column.implementation
    if library.is_pandas() and native.dtype == "category":
        return np.asarray(native.cat.codes)
    is_arrow = library.is_polars() or library.is_pyarrow()
    if dtype == nw.String and is_arrow:
        return _core.Texts(column)
    if dtype == nw.String and getattr(native.dtype, "storage", "") == "pyarrow":
        return _core.Texts(native.array.__arrow_array__())
    if not (is_arrow and dtype in (nw.Categorical, nw.Enum)):
        return None
    holds_text = library.is_polars() or native.type.value_type in ("string", "large_string")
    return _core.Texts(column.cast(nw.String)) if holds_text else None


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
        codes, firsts = _number_array(keys) if isinstance(keys, np.ndarray) else keys.number()
        levels = picked(column if isinstance(keys, np.ndarray) else keys, firsts)
    gaps = np.fromiter(map(is_missing, levels), bool, len(levels))
    labels = _without(codes, levels, gaps) if gaps.any() else Labels(codes, levels)
    is_declared = type(column.dtype).__name__ in ("Categorical", "Enum")
    return labels._replace(categories=categories_of(column), is_declared=is_declared)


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
        labels = _as_objects(column if len(column) <= _STEP else column[start : start + _STEP])
        try:
            codes[start : start + _STEP] = _core.number_objects(labels, seen)
        except TypeError as error:
            raise TypeError(f"{title} holds labels that cannot be compared: {error}") from None
    return codes, list(seen)


def _as_objects(column: Any) -> Array:
    held = column if isinstance(column, np.ndarray) else held_array(column)
    if held is not None and held.dtype == object:
        return np.require(held, requirements="A")
    return np.fromiter(listed(column), object, len(column))


def _without(codes: Array, levels: list[Any], gaps: Array) -> Labels:
    renumbered = np.where(gaps, MISSING, np.cumsum(~gaps) - 1).astype(np.uint32)
    kept = [level for level, gap in zip(levels, gaps, strict=True) if not gap]
    return Labels(renumbered[codes], kept)


def listed(labels: Any) -> list[Any]:
    """A list, an array or a series, as Python objects."""
    if isinstance(labels, list):
        return labels
    return list(labels.tolist() if isinstance(labels, np.ndarray) else labels.to_list())


def picked(column: Any, rows: Array) -> list[Any]:
    """The labels in ascending ``rows``."""
    if isinstance(column, _core.Texts):
        return column.at(rows)
    if isinstance(column, np.ndarray):
        return listed(column[rows])
    # By slices, since Arrow cannot gather from all of its types.
    labels: list[Any] = []
    for _, group in itertools.groupby(rows.tolist(), lambda row: row // 1024):
        near = list(group)
        part = listed(column[near[0] : near[-1] + 1])
        labels += [part[row - near[0]] for row in near]
    return labels
