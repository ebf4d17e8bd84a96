"""Ids for the copies of a cluster, so that one drawn twice is two clusters to a callable."""

from __future__ import annotations

import datetime
import itertools
import math
import numbers
from typing import Any

import numpy as np

from .alignment import row_index
from .arrays import Array, wrap
from .numbering import listed, number
from .samples import IdPlace, Samples, spans
from .spec import InputSpec


def id_places(samples: Samples, spec: InputSpec) -> tuple[IdPlace, ...]:
    """Where frames that are bootstrapped hold the labels given as ``cluster``, if anywhere."""
    clusters = samples.design.clusters
    if clusters is None or spec.exchange is not None or not len(clusters):
        return ()
    frames = samples.parts[:1] if samples.design.paired else samples.parts
    ids = set(listed(number(spec.cluster, "cluster").levels))

    def holds_ids(place: IdPlace) -> bool:
        columns = [_series_at(frame, place) for frame in frames]
        try:
            # The first rows rule out most columns.
            if not ids.issuperset(listed(number(columns[0][:8], "").levels)):
                return False
            labels = number(_joined(columns), "")
        except TypeError:
            return False
        return np.array_equal(labels.codes, clusters) and ids.issuperset(listed(labels.levels))

    given, index = getattr(spec.cluster, "name", None), row_index(frames[0])
    columns = (IdPlace(name) for name in sorted(frames[0].columns, key=lambda name: name != given))
    levels = (IdPlace(level, True) for level in range(getattr(index, "nlevels", 0)))
    # One column at most: another that equals it may be an outcome.
    return (*itertools.islice(filter(holds_ids, columns), 1), *filter(holds_ids, levels))


def _series_at(frame: Any, place: IdPlace) -> Any:
    if place.in_index:
        return wrap(row_index(frame).get_level_values(place.key))
    return frame.get_column(place.key)


def _with_series_at(frame: Any, place: IdPlace, series: Any) -> Any:
    if not place.in_index:
        return frame.with_columns(series.alias(place.key))
    index = row_index(frame)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    levels[place.key] = series.to_native().rename(levels[place.key].name)
    return wrap(frame.to_native().set_index(levels))


def _joined(columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    return np.fromiter(itertools.chain(*(column.to_list() for column in columns)), object)


class ClusterIds:
    """The ids in each resample. A cluster's first draw keeps its id, and the others take
    ids that the data does not use."""

    def __init__(self, frames: list[Any], place: IdPlace) -> None:
        self._place, columns = place, [_series_at(frame, place) for frame in frames]
        labels = number(_joined(columns), "cluster")
        ids = listed(labels.levels)
        self._codes, self._count = labels.codes.astype(np.int64), len(ids)
        # A resample draws as many clusters as there are, at most once more for each sample.
        spare = _unused([*ids, *(labels.categories or ())], len(ids) * len(columns))
        self._ids = _series_like(columns[0], ids, spare)

    def relabelled(self, frames: list[Any], rows: Array) -> list[Any]:
        """The frames of one resample, which hold ``rows`` end to end, with their copies apart."""
        codes, copy = self._codes[rows], _earlier_occurrences(rows)
        is_repeat = copy > 0
        repeats = (copy * self._count + codes)[is_repeat]
        codes[is_repeat] = self._count + np.unique(repeats, return_inverse=True)[1]
        return [
            _with_series_at(frame, self._place, _without_unused_categories(self._ids[codes[span]]))
            for frame, span in zip(frames, spans(map(len, frames)), strict=True)
        ]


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
