"""Matches pandas labels to the rows of the data by index, as pandas itself would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import plain

_BY_POSITION = "or pass .to_numpy() to match rows by position"


def row_index(source: Any) -> Any:
    """The index of a pandas series or frame, wrapped by narwhals or not; otherwise None."""
    native = source.to_native() if hasattr(type(source), "to_native") else source
    index = getattr(native, "index", None)
    return index if hasattr(index, "get_indexer") else None


def shared_index(sources: Sequence[Any]) -> Any:
    """The index of sources that hold the same rows, if any has one. All must agree on it."""
    indexes = [index for index in map(row_index, sources) if index is not None]
    if not all(index.equals(indexes[0]) for index in indexes if len(index) == len(indexes[0])):
        raise ValueError(f"the paired samples have different indexes; align them, {_BY_POSITION}")
    return indexes[0] if indexes else None


def aligned(labels: Any, indexes: Sequence[Any], title: str) -> Any:
    """``labels`` in the order of the data's rows. ``indexes`` has one for each sample, end to end.

    Labels or samples that have no index are matched by position.
    """
    index = row_index(labels)
    if index is None or not indexes or any(each is None for each in indexes):
        return labels
    rows = indexes[0].append(list(indexes[1:])) if len(indexes) > 1 else indexes[0]
    if index.nlevels > 1 and None not in index.names and set(index.names) == set(rows.names):
        index = index.reorder_levels(rows.names)
    if index.equals(rows):
        return labels
    # 0, 1, 2, ... may name the rows of the frame that the samples were cut from, or only count.
    is_default = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
    if is_default and (not rows.is_unique or (len(indexes) > 1 and len(index) == len(rows))):
        raise ValueError(
            f"{title} has the index 0, 1, 2, ... and the data has another, so it could be in "
            f"either order; give it the data's index, row for row, {_BY_POSITION}"
        )
    if not index.is_unique:
        raise ValueError(
            f"the index of {title} has duplicates and differs from the data's, so its rows "
            f"cannot be matched; give both one index, {_BY_POSITION}"
        )
    places = index.get_indexer(rows) if index.nlevels == rows.nlevels else np.full(len(rows), -1)
    if (absent := places < 0).any():
        raise ValueError(
            f"the index of {title} lacks {np.count_nonzero(absent)} of the data's rows, such as "
            f"{plain(rows[absent][0])!r}; give both one index, {_BY_POSITION}"
        )
    return labels[places] if hasattr(type(labels), "to_native") else labels.iloc[places]
