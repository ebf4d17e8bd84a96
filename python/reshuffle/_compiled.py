"""Statistics compiled to machine code, which run on the core's threads without the GIL."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._callables import Caller
from ._control import Control
from ._input.arrays import Array
from ._rows import Rows

_SIZES = (ctypes.c_size_t, ctypes.c_ssize_t)
_SIGNATURE = "double f(double *values, const size_t *sizes, size_t n_samples, void *user)"


def bind(function: Callable[..., Any], rows: Rows, **options: Any) -> Caller:
    """The caller for a Python function, a numba ``cfunc`` or a ctypes function pointer."""
    pointer = getattr(function, "ctypes", function)
    is_compiled = isinstance(pointer, ctypes._CFuncPtr)  # type: ignore[attr-defined]
    return Compiled(function, rows, **options) if is_compiled else Caller(function, rows, **options)


def _address(function: Any) -> int:
    pointer = getattr(function, "ctypes", function)
    given = tuple(pointer.argtypes or ())
    allowed: tuple[Any, ...] = (
        [ctypes.POINTER(ctypes.c_double)],
        [ctypes.POINTER(size) for size in _SIZES],
        _SIZES,
        [ctypes.c_void_p],
    )
    fits = len(given) == len(allowed) and all(
        own in each for own, each in zip(given, allowed, strict=True)
    )
    address = ctypes.cast(pointer, ctypes.c_void_p).value
    if not (fits and pointer.restype is ctypes.c_double and address):
        found = ", ".join(getattr(own, "__name__", "void") for own in (pointer.restype, *given))
        raise TypeError(
            f"a compiled statistic must be {_SIGNATURE}; its result and arguments are {found}"
        )
    return address


class Compiled(Caller):
    def __init__(self, function: Any, rows: Rows, **options: Any) -> None:
        self.compiled = function
        is_flat = rows.are_arrays and all(
            part.ndim == 1 and part.dtype.kind in "fib" for part in rows.parts
        )
        if not is_flat or any(
            options.get(name) for name in ("vectorized", "pass_indices", "weighted")
        ):
            raise TypeError(
                "a compiled statistic takes samples of numbers, with no indices, weights or batches"
            )
        self.pool = np.concatenate(rows.parts, dtype=np.float64)
        super().__init__(self._call, rows, axis=0, vectorized=False)

    def _call(self, *samples: Array) -> float:
        return _core.call_compiled(
            _address(self.compiled), [sample.astype(np.float64) for sample in samples]
        )

    def replicate(
        self,
        resampler: _core.Resampler,
        numbers: range,
        control: Control,
        total: int = 0,
        within: int | None = None,
    ) -> Array:
        address = _address(self.compiled)
        return resampler.evaluate(self.pool, address, numbers.start, numbers.stop, within, control)[
            :, None
        ]
