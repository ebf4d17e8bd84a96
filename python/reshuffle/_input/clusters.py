"""Ids for the copies of a cluster, so that one drawn twice is two clusters to a callable."""

from __future__ import annotations

import datetime
import itertools
import math
import numbers
from typing import Any

import numpy as np

from .arrays import Array, wrap
from .numbering import listed, number
from .reading import Reading
from .samples import Samples


def id_column(samples: Samples, how: Reading) -> Any:
    """The name of the column that ``cluster`` is, or equals, in frames that are bootstrapped."""
    clusters = samples.design.clusters
    if clusters is None or how.exchange is not None or not len(clusters):
        return None
    frames = samples.parts[:1] if samples.design.paired else samples.parts
    ids = set(listed(number(how.cluster, "cluster").levels))
    given = getattr(how.cluster, "name", None)
    for name in sorted(frames[0].columns, key=lambda name: name != given):
        columns = [frame.get_column(name) for frame in frames]
        try:
            if not ids.issuperset(listed(number(columns[0][:8], "").levels)):
                continue
            labels = number(_joined(columns), "")
        except TypeError:
            continue
        if np.array_equal(labels.codes, clusters) and ids.issuperset(listed(labels.levels)):
            return name
    return None


def _joined(columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    return np.fromiter(itertools.chain(*(column.to_list() for column in columns)), object)


class ClusterIds:
    """The id column of each resample. A cluster's first draw keeps its id, and the others take
    ids that the data does not use."""

    def __init__(self, columns: list[Any]) -> None:
        labels = number(_joined(columns), "cluster")
        ids = listed(labels.levels)
        self._codes, self._count = labels.codes.astype(np.int64), len(ids)
        # A resample draws as many clusters as there are, at most once more for each sample.
        spare = _unused([*ids, *(labels.categories or ())], len(ids) * len(columns))
        self._ids = _series_like(columns[0], ids, spare).alias(columns[0].name)

    def of_resample(self, rows: Array, samples: list[slice]) -> list[Any]:
        """The ids of ``rows``, as one series for each sample."""
        places, copy = self._codes[rows], _earlier_occurrences(rows)
        is_repeat = copy > 0
        repeats = (copy * self._count + places)[is_repeat]
        places[is_repeat] = self._count + np.unique(repeats, return_inverse=True)[1]
        return [_without_unused_categories(self._ids[places[sample]]) for sample in samples]


def _earlier_occurrences(rows: Array) -> Array:
    """How often each row came before. Clusters are drawn whole, so this numbers their copies."""
    order = np.argsort(rows, kind="stable")
    counts = np.bincount(rows)
    occurrences = np.empty(len(rows), np.int64)
    occurrences[order] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return occurrences


def _unused(ids: list[Any], count: int) -> list[Any]:
    """``count`` new ids, of the type of ``ids`` if they are numbers or dates, and else text."""
    steps, taken = itertools.count(1), set(ids)
    candidates: Any
    if all(isinstance(each, numbers.Real) and not isinstance(each, bool) for each in ids):
        # Above the others, where a look-up by id fails rather than finds another cluster.
        limit = 2**62 if all(isinstance(each, int) for each in ids) else 2**52
        start = math.floor(max(ids)) if abs(max(ids)) < limit else 0
        candidates = (start + step for step in steps)
    elif all(isinstance(each, datetime.date) for each in ids):
        last = max(ids)
        candidates = (last + datetime.timedelta(days=step) for step in steps)
    else:
        candidates = (f"copy {step}" for step in steps)
    return list(itertools.islice((each for each in candidates if each not in taken), count))


def _series_like(column: Any, ids: list[Any], spare: list[Any]) -> Any:
    """``ids`` and then ``spare``, in the dtype of ``column`` if that holds them all."""
    native, values = column.to_native(), ids + spare
    library = column.__native_namespace__()
    if column.implementation.is_pyarrow():
        dtype = native.type

        def make(values: list[Any], dtype: Any) -> Any:
            return library.array(values, dtype)
    else:
        dtype = native.dtype
        if column.implementation.is_polars() and dtype == library.Enum:
            dtype = library.Enum([*dtype.categories, *spare])
        elif str(dtype) == "category":
            dtype = library.CategoricalDtype([*dtype.categories, *spare], dtype.ordered)

        def make(values: list[Any], dtype: Any) -> Any:
            return library.Series(values, dtype=dtype)

    for candidate in (dtype, None):
        try:
            series = wrap(make(values, candidate))
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            continue
        if series.to_list() == values:
            return series
    return wrap(make([*map(str, values)], None))


def _without_unused_categories(ids: Any) -> Any:
    """pandas can make a group of each category, whether it was drawn or not."""
    native = ids.to_native()
    is_categorical = ids.implementation.is_pandas() and native.dtype == "category"
    return wrap(native.cat.remove_unused_categories()) if is_categorical else ids
