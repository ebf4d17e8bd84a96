"""Applies a Python statistic to the resamples that the core draws."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _core
from ._control import Control
from ._input.arrays import Array
from ._input.samples import spans
from ._rows import Rows, numeric_columns

# Values in one batch: few enough to stay in the cache, and enough to repay a call.
_BATCH_VALUES = 2**16
# A slow statistic gets batches about this long, so that the progress bar moves.
_BATCH_SECONDS = 0.2


@functools.cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps a statistic's temporary arrays for the
    next batch. Otherwise faulting them in again can take most of the time."""
    np.empty(31 << 20, np.uint8)


def parameters(function: Callable[..., Any]) -> Collection[str]:
    if inspect.isfunction(function) and not vars(function):
        # With no wrapper to see through, this is many times quicker than a signature.
        code = function.__code__
        stars = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars.bit_count()]
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}


def takes_truth_first(statistic: Any) -> bool:
    """Whether the statistic is a metric: a callable whose first parameter is ``y_true``."""
    return callable(statistic) and next(iter(parameters(statistic)), None) == "y_true"


def unpack(returned: Any) -> tuple[Array, tuple[Any, ...] | None]:
    """A copy of what a statistic returned, as numbers, and their names if they have any."""
    if type(returned) in (np.ndarray, np.float64) and returned.dtype.kind == "f":
        return np.array(returned, np.float64), None
    names = getattr(returned, "_fields", None)
    if isinstance(returned, Mapping):
        names, returned = tuple(returned), list(returned.values())
    elif hasattr(getattr(returned, "index", None), "equals") and np.ndim(returned) == 1:
        names = tuple(returned.index)
    try:
        values = np.array(
            np.ma.filled(returned, np.nan) if np.ma.isMaskedArray(returned) else returned
        )
        if values.dtype.kind in "fiub" or (
            values.dtype.kind == "O" and not np.equal(values, np.array(None)).any()
        ):
            return values.astype(np.float64, copy=False), names
    except (TypeError, ValueError):
        pass
    raise TypeError(
        "the statistic must return a real number, an array, a dict or a Series of them; got "
        f"{returned!r:.80}"
    )


class Caller:
    """A Python statistic, bound to its data. Every call gets arguments of its own to spoil."""

    def __init__(
        self,
        function: Callable[..., Any],
        rows: Rows,
        *,
        axis: int | None,
        vectorized: bool | None,
        pass_indices: bool = False,
        weighted: bool = False,
        batch_first: bool = False,
    ) -> None:
        self.function, self.rows, self.axis = function, rows, axis
        self.pass_indices, self.weighted, self.batch_first = pass_indices, weighted, batch_first
        can_batch = rows.are_arrays and not (pass_indices or weighted)
        if vectorized and not can_batch:
            raise ValueError(
                "vectorized does not apply to frames, pass_indices or Bayesian weights"
            )
        if vectorized is None:
            vectorized = can_batch and axis is not None and "axis" in parameters(function)
        self.vectorized = vectorized
        if not isinstance(vectorized, bool | np.bool_):
            raise TypeError(f"vectorized must be True, False or None; got {vectorized!r}")
        if weighted and not any(name in parameters(function) for name in ("weights", "kwargs")):
            raise TypeError("under scheme='bayesian' the statistic needs a weights parameter")
        dimensions = {part.ndim for part in rows.parts} if rows.are_arrays else {1}
        self._is_flat = dimensions == {1}
        # As in SciPy, a tuple of N-d arrays holds many outcomes; a plain function gets each alone.
        is_tuple = not rows.samples.is_bare
        self._by_outcome = (
            is_tuple and axis is not None and min(dimensions) > 1 and not (pass_indices or weighted)
        )

        observed, self.names = unpack(self.on(rows))
        self.shape, self.observed = observed.shape, observed.ravel()
        if self.names is None and (self._by_outcome or vectorized or self._is_flat):
            self.names = rows.samples.names
        if np.isnan(self.observed).all():
            raise _core.UndefinedError(
                "the statistic is undefined (NaN) or empty on the data itself"
            )

    def on(self, rows: Rows) -> Any:
        """What the statistic returns on ``rows`` as they stand."""
        if rows is not self.rows:
            other = copy.copy(self)
            other.rows = rows
            return other.on(rows)
        if self.weighted:
            return self._with_weights(np.ones(sum(rows.samples.design.sizes)))
        if self.vectorized:
            whole = rows.taken(*rows.unchanged())
            return self.function(
                *(sample[0].transpose(*range(1, sample.ndim - 1), 0) for sample in whole), axis=-1
            )
        return next(self._calls(self._arguments(*rows.unchanged())))

    def _arguments(self, indices: Array, sizes: Any) -> list[Any]:
        if not self.pass_indices:
            return self.rows.taken(indices, sizes)
        design = self.rows.samples.design
        starts = [span.start for span in design.spans()]
        own = [indices[:, place] - start for place, start in zip(spans(sizes), starts, strict=True)]
        shared = len(own) == 1 or design.paired
        return [(self._whole() for _ in indices), own[0] if shared else zip(*own, strict=True)]

    def _whole(self) -> Any:
        samples = self.rows.samples
        copies = [
            self._turned(part.copy()) if self.rows.are_arrays else part.clone().to_native()
            for part in samples.each()
        ]
        return copies[0] if len(copies) == 1 else tuple(copies)

    def _turned(self, sample: Array) -> Array:
        return np.moveaxis(sample, 0, self.axis) if self.axis and sample.ndim > 1 else sample

    def _calls(self, arguments: list[Any]) -> Iterator[Any]:
        if self._by_outcome:
            return map(self._for_each_outcome, *arguments)
        if self._is_flat or self.pass_indices:
            return map(self.function, *arguments)
        return map(self.function, *(map(self._turned, stacked) for stacked in arguments))

    def _for_each_outcome(self, *samples: Array) -> Array:
        shape = np.broadcast_shapes(*(sample.shape[1:] for sample in samples))
        columns = (
            np.broadcast_to(np.moveaxis(sample, 0, -1), (*shape, len(sample)))
            .reshape(math.prod(shape), len(sample))
            .copy()
            for sample in samples
        )
        values = np.stack([unpack(value)[0] for value in map(self.function, *columns)], axis=-1)
        return values.reshape(values.shape[:-1] + shape)

    def _with_weights(self, weights: Array) -> Any:
        samples = self.rows.samples
        own = [weights[span] / weights[span].sum() for span in samples.design.spans()]
        whole = self._whole()
        shared = len(own) == 1 or samples.design.paired
        return self.function(
            *(whole if len(own) > 1 else [whole]), weights=own[0] if shared else tuple(own)
        )

    def _mismatch(self, shape: tuple[int, ...], number: int) -> ValueError:
        return ValueError(
            f"the statistic returned shape {self.shape} on the data, but {shape} on "
            f"resample {number}"
        )

    def flat(self, returned: Any, number: int) -> Array:
        """One resample's value, in the shape and order of the observed one."""
        values, names = unpack(returned)
        if values.shape != self.shape:
            raise self._mismatch(values.shape, number)
        if names != self.names and names is not None and self.names is not None:
            if set(names) != set(self.names):
                raise ValueError(
                    f"the statistic returned the names {self.names} on the data, but {names} on "
                    f"resample {number}"
                )
            values = values[[names.index(name) for name in self.names]]
        return values.ravel()

    def _collect(self, calls: Iterable[Any], first: int) -> Array:
        returned: list[Any] = []
        if self.shape:
            calls = (self.flat(value, number) for number, value in enumerate(calls, first))
        try:
            returned.extend(calls)
        except Exception as error:
            error.add_note(f"raised on resample {first + len(returned)}")
            raise
        if self.shape or set(map(type, returned)) <= {float, np.float64, int, np.int64}:
            return np.array(returned, np.float64).reshape(len(returned), -1)
        return np.array([self.flat(value, number) for number, value in enumerate(returned, first)])

    def _in_one_call(self, batch: list[Array], first: int) -> Array:
        count = len(batch[0])
        if not self._is_flat:
            most = max(sample.ndim for sample in batch)
            padded = (
                np.expand_dims(sample, tuple(range(2, 2 + most - sample.ndim))) for sample in batch
            )
            batch = [
                np.moveaxis(sample, (0, 1), (0 if self.batch_first else -2, -1))
                for sample in padded
            ]
        try:
            values = unpack(self.function(*batch, axis=-1))[0]
        except Exception as error:
            error.add_note(f"raised on resamples {first} to {first + count - 1}")
            raise
        if values.shape == (count, *self.shape):
            return values.reshape(count, -1)
        for at in range(1, values.ndim):
            if values.shape == (*self.shape[:at], count, *self.shape[at:]):
                return np.moveaxis(values, at, 0).reshape(count, -1)
        raise ValueError(
            f"the statistic returned shape {self.shape} on the data, but {values.shape} on a batch "
            f"of {count} resamples; it must reduce along axis, or pass vectorized=False"
        )

    def _part(
        self, resampler: _core.Resampler, first: int, count: int, within: int | None
    ) -> Array:
        if self.weighted:
            return self._collect(
                map(self._with_weights, self._weights(resampler, first, count)), first
            )
        if self.pass_indices:
            return self._collect(
                self._calls(self._arguments(*resampler.indices(first, count, within))), first
            )
        batch = self.rows.batch(resampler, first, count, within)
        if not self.vectorized:
            return self._collect(self._calls(batch), first)
        # The batch's axis in the output is told by its length, which no other axis may share.
        while len(batch[0]) > 1 and len(batch[0]) in self.shape:
            batch = [sample[:-1] for sample in batch]
        return self._in_one_call(batch, first)

    def _weights(self, resampler: _core.Resampler, first: int, count: int) -> Iterator[Array]:
        rows = sum(self.rows.samples.design.sizes)
        for number in range(first, first + count):
            if math.isinf(resampler.count()):
                yield resampler.weights(number)
            else:
                yield np.bincount(resampler.indices(number, 1, None)[0][0], minlength=rows) * 1.0

    def replicate(
        self,
        resampler: _core.Resampler,
        numbers: range,
        control: Control,
        total: int = 0,
        within: int | None = None,
    ) -> Array:
        """One row for each of the resamples ``numbers``, of a run of ``total``."""
        values, done = np.empty((len(numbers), self.observed.size)), 0
        # An odd count, since strides of a power of two would crowd the cache.
        most = min(_BATCH_VALUES // self.rows.values_each | 1, control.batch or len(numbers))
        count = most if self.vectorized else min(most, 8)
        if self.vectorized:
            _keep_freed_memory()
        while done < len(numbers):
            started = time.monotonic()
            part = self._part(resampler, numbers[done], min(count, len(numbers) - done), within)
            values[done : done + len(part)] = part
            done += len(part)
            is_quick = self.vectorized or time.monotonic() - started < _BATCH_SECONDS / 4
            count = min(most, 4 * len(part) if is_quick else len(part))
            if total:
                control.report((numbers.start + done) / total)
        return values

    def conditioning(self) -> float:
        """How far rounding in the data can move the statistic, relative to its spread."""
        samples = self.rows.samples
        each = [list(numeric_columns([part], 64)) for part in samples.each()]
        is_alike = len(set(map(len, each))) == 1
        variables = zip(*each, strict=True) if is_alike else zip(itertools.chain(*each))
        return _core.conditioning(list(variables), samples.design.paired, samples.epsilon)
