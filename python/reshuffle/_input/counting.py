"""Tables straight from columns, where a statistic needs only counts. That spares all copies.

Each function gives None on anything irregular, such as a missing value. The rows are then read
one by one, and any fault is named there.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain
from typing import Any

import numpy as np

from .. import _core
from .arrays import Array, as_array, is_missing
from .groups import check_groups
from .labels import ordered
from .numbering import LONG, as_column, as_keys, as_numeric, categories_of, listed, number, picked
from .reading import Reading
from .samples import Samples, of_counts

_MOST_CELLS = 10_000


def may_count(how: Reading) -> bool:
    is_plain = how.strata is None and how.cluster is None and how.paired is False
    reads_counts = how.statistic is not None and (how.statistic.is_binary or how.is_categorical)
    return reads_counts and is_plain and not (how.needs_rows or how.axis)


def count_samples(sources: list[Any], how: Reading) -> Samples | None:
    """The 1s and 0s in each sample."""
    if not may_count(how) or how.event is not None:
        return None
    counts = [_events(as_array(source, "data")) for source in sources]
    return None if None in counts else of_counts(np.array(counts, np.uint64), "")


def _events(array: Array) -> list[int] | None:
    if array.ndim != 1 or array.dtype.kind not in "biuf" or not len(array):
        return None
    if array.dtype in (np.float64, np.int64):
        return _core.count_events(np.require(array, requirements=["C", "A"]))
    counts = [int(np.count_nonzero(array == array.dtype.type(outcome))) for outcome in (1, 0)]
    return counts if sum(counts) == len(array) else None


def count_columns(arms: Any, outcomes: Any, title: str, how: Reading) -> Samples | None:
    """The outcomes in each group of ``arms``, the column called ``title``."""
    is_plain = may_count(how) and how.exchange not in ("samples", "pairings")
    pairs = _pairs(arms, outcomes) if is_plain else None
    if not pairs:
        return None
    levels, found = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    if any(map(is_missing, levels + found)):
        return None
    if how.event is not None:
        if not np.isscalar(how.event) or how.event not in found:
            return None
    elif not (how.is_categorical or {*found} <= {0, 1}):
        return None
    groups, _ = ordered(levels, categories_of(arms), how.levels, title)
    check_groups(groups, len(arms), title, False, how)

    rows: dict[Any, dict[Any, int]] = {group: defaultdict(int) for group in groups}
    for (arm, outcome), copies in pairs.items():
        if arm in rows:
            rows[arm][outcome if how.event is None else outcome == how.event] += copies
    # As in the core: the event first, or categories as they appear from group to group.
    columns = list(dict.fromkeys(chain(*rows.values()))) if how.is_categorical else [1, 0]
    if len(columns) < 2 or len(rows) * len(columns) > _MOST_CELLS:
        return None
    counts = [[row[outcome] for outcome in columns] for row in rows.values()]
    samples = of_counts(np.array(counts, np.uint64), "")
    samples.groups = tuple(groups)
    return samples


def _pairs(*sources: Any) -> dict[tuple[Any, Any], int] | None:
    """How often each pair of labels occurs, in order of first appearance."""
    try:
        columns = [as_column(source, "") for source in sources]
        if len(columns[0]) < LONG:
            return Counter(zip(*map(listed, columns), strict=True))
        keys, holders = zip(*map(_keyed, columns), strict=True)
        firsts, copies = _core.count_pairs(len(columns[0]), *keys)
    except (TypeError, ValueError):
        return None
    if len(firsts) > _MOST_CELLS:
        return None
    pairs, labels = Counter[Any](), [picked(holder, firsts) for holder in holders]
    for arm, outcome, count in zip(*labels, copies.tolist(), strict=True):
        pairs[arm, outcome] += count
    return pairs


def _keyed(column: Any) -> tuple[Any, Any]:
    """``column`` in a form that the core counts, and in one from which labels are soon picked."""
    if (array := as_numeric(column, "")) is not None:
        return _countable(array), array
    if (keys := as_keys(column)) is None:
        return number(column, "").codes, column
    return (_countable(keys), column) if isinstance(keys, np.ndarray) else (keys, keys)


def _countable(keys: Array) -> Array:
    if keys.itemsize == 1:
        return np.ascontiguousarray(keys.view(np.uint8))
    return np.require(keys, np.float64 if keys.dtype.kind == "f" else np.int64, ["C", "A"])
