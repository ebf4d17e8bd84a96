"""Tables straight from long columns, where a statistic needs only counts. That spares all copies.

Each function gives None on anything irregular, such as a missing value. The rows are then read
one by one, and any fault is named there.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .arrays import Array, as_array
from .groups import check_groups
from .labels import MISSING, as_column, as_floats, keys_of, number, ordered
from .reading import Reading
from .samples import Samples, of_counts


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


def count_columns(
    arms: Any, outcomes: Any, titles: tuple[str, str], how: Reading
) -> Samples | None:
    """The outcomes in each group of ``arms``."""
    if not may_count(how) or how.exchange == "samples":
        return None
    arms, outcomes = as_column(arms, titles[0]), as_column(outcomes, titles[1])
    firsts, copies = _core.count_pairs(keys_of(arms, titles[0]), keys_of(outcomes, titles[1]))
    labels = number(arms[firsts], titles[0])
    if how.is_categorical and how.event is None:
        values = as_floats(number(outcomes[firsts], titles[1]))
    else:
        (values,) = how.outcomes([outcomes[firsts]], [titles[1]])
    if (labels.codes == MISSING).any() or np.isnan(values).any():
        return None
    groups, codes = ordered(labels, how.levels, titles[0])
    check_groups(groups, len(arms), titles[0], False, how)

    places = np.full(len(labels.levels), len(groups))
    places[codes] = np.arange(len(groups))
    place = places[labels.codes]
    kept = np.argsort(place, kind="stable")[: np.count_nonzero(place < len(groups))]
    # As in the core: the event first, or categories as they appear from group to group.
    cells = number(values[kept], "").codes if how.is_categorical else values[kept] == 0
    shape = len(groups), max(2, int(cells.max()) + 1)
    if shape[0] * shape[1] > _core.MAX_TABLE_CELLS:
        return None
    counts = np.zeros(shape, np.uint64)
    np.add.at(counts, (place[kept], cells.astype(np.intp)), copies[kept])
    samples = of_counts(counts, "")
    samples.groups = tuple(groups)
    return samples
