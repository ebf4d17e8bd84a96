"""Dictionary encoding of a column, by the library that holds it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .arrays import Array, held_array, is_missing, plain

Encoded: TypeAlias = tuple[Array, list[Any] | Array]
"""A code for each row, -1 where it is null, and the labels in order of first appearance."""

_PART = 2**16


def encode(column: Any) -> Encoded:
    """Encodes an array or a narwhals series."""
    if isinstance(column, np.ndarray):
        return _of_numbers(column) if column.dtype.kind in "iubfmM" else _of_objects(column)
    native, library = column.to_native(), column.implementation
    if (array := held_array(column)) is not None and array.dtype.kind not in "mM":
        return encode(array)
    if library.is_polars():
        return _of_polars(native)
    if library.is_pyarrow():
        return _of_arrow(native)
    if hasattr(native.dtype, "pyarrow_dtype"):
        return _of_arrow(native.array.__arrow_array__())
    if getattr(native.dtype, "storage", None) == "python":
        # pandas would compare these strings only up to a null character.
        return _of_objects(native.to_numpy(object))
    codes, levels = native.factorize()
    return _without_missing(codes, levels.tolist())


def _of_numbers(array: Array) -> Encoded:
    # Adding 0.0 makes -0.0 the same bits as 0.0.
    is_float = array.dtype.kind == "f"
    bits = np.add(array, 0.0, dtype=np.float64).view(np.int64) if is_float else array
    codes, firsts = _core.number_labels(np.require(bits, np.int64, ["C", "A"]))
    levels = array[firsts]
    is_present = levels == levels
    return _renumbered(codes, is_present), levels[is_present]


def _of_objects(column: Any) -> Encoded:
    codes = np.empty(len(column), np.int64)
    code_of = defaultdict[Any, int](itertools.count().__next__)
    # In parts, so that a long column of text is never held as Python objects at once.
    for start in range(0, len(column), _PART):
        part = column[start : start + _PART]
        labels = part.to_pylist() if hasattr(part, "to_pylist") else _as_list(part)
        codes[start : start + _PART] = np.fromiter(map(code_of.__getitem__, labels), np.int64)
    return _without_missing(codes, list(code_of))


def _as_list(part: Any) -> Any:
    return part.tolist() if isinstance(part, np.ndarray) else part.to_list()


def _of_polars(series: Any) -> Encoded:
    import polars as pl

    if series.dtype.is_float():
        return _of_numbers(series.to_numpy())
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        keys = (series.cast(pl.Categorical) if series.dtype == pl.String else series).to_physical()
    elif series.dtype.is_integer() or series.dtype.is_temporal() or series.dtype == pl.Boolean:
        keys = series.to_physical()
    else:
        return _of_objects(series)
    if keys.null_count() or str(keys.dtype).endswith("128"):
        # NumPy has no such integers, and would take them as floats. Ranks start at 1.
        keys = keys.rank("dense").fill_null(0)
    codes, firsts = _core.number_labels(np.require(keys.to_numpy(), np.int64, ["C", "A"]))
    levels = series.gather(firsts)
    codes, levels = _renumbered(codes, levels.is_not_null().to_numpy()), levels.drop_nulls()
    # Python's times would merge labels that lie within a microsecond.
    has_nanoseconds = getattr(series.dtype, "time_unit", None) == "ns"
    is_finer = has_nanoseconds and (levels.to_physical() % 1000).cast(pl.Boolean).any()
    return codes, levels.to_numpy() if is_finer else levels.to_list()


def _of_arrow(chunks: Any) -> Encoded:
    import pyarrow as pa

    if pa.types.is_floating(chunks.type):
        return _of_numbers(chunks.to_numpy())
    try:
        # A dictionary that is there already may be in any order, and hold a label twice.
        values = (
            chunks.cast(chunks.type.value_type) if pa.types.is_dictionary(chunks.type) else chunks
        )
        encoded = values.dictionary_encode().combine_chunks()
    except NotImplementedError:
        return _of_objects(chunks)
    return _without_missing(
        encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
    )


def _without_missing(codes: Array, levels: list[Any]) -> Encoded:
    if set(map(type, levels)) <= {str, int}:
        return codes, levels
    is_present = ~np.fromiter(map(is_missing, levels), bool, len(levels))
    return _renumbered(codes, is_present), list(map(plain, itertools.compress(levels, is_present)))


def _renumbered(codes: Array, is_present: Array) -> Array:
    if is_present.all():
        return codes
    new_codes: Array = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)[codes]
    return new_codes
