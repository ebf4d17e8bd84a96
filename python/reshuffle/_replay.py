"""The data behind one replicate."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from . import _core
from ._input.samples import Samples
from ._rows import Rows


def as_given(samples: Samples, arguments: list[Any], axis: int | None) -> Any:
    """The first of each sample's resamples, in the form in which the data came."""
    own = [stacked[0] for stacked in arguments]
    if axis:
        own = [np.moveaxis(sample, 0, axis) if np.ndim(sample) > 1 else sample for sample in own]
    return own[0] if samples.is_bare else tuple(own)


def of_built_in(
    samples: Samples,
    resampler: _core.Resampler,
    number: int,
    exchange: str | None,
    axis: int | None,
) -> Any:
    """Resample ``number`` of the rows that a built-in statistic read."""
    if np.ndim(samples.n_omitted):
        raise ValueError("outcomes with missing values have resamples of their own; run one alone")
    resampler.as_built_ins_see_them()
    indices, sizes = resampler.indices(number, 1, None)

    def shaped(column: Any) -> Any:
        if column.ndim == 1:
            return column
        return (
            column[:, 0]
            if column.shape[1] < np.prod(samples.shape)
            else column.reshape(-1, *samples.shape)
        )

    def taken(*pool: Any, rows: Any = indices) -> list[Any]:
        return Rows(replace(samples, parts=[np.concatenate(pool)])).taken(rows, sizes)

    first, flips = shaped(samples.values), exchange == "samples" and len(sizes) == 1
    if samples.second is None:
        return as_given(samples, taken(first, -first) if flips else taken(first), axis)
    second = shaped(samples.second)
    if flips:
        columns = taken(first, second) + taken(second, first)
    else:
        columns = taken(first) + taken(
            second, rows=np.arange(len(second))[None] if exchange == "pairings" else indices
        )
    if len(sizes) > 1 or samples.is_bare:
        pairs = zip(columns[: len(sizes)], columns[len(sizes) :], strict=True)
        columns = [np.stack(pair, axis=-1) for pair in pairs]
    return as_given(samples, columns, axis)
