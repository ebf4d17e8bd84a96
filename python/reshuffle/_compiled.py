"""Statistics compiled to machine code, which run on the core's threads without the GIL."""

from __future__ import annotations

import ctypes
import functools
import os
import pickle
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._input.arrays import Array
from ._input.samples import Samples
from ._rows import Rows

_SIZES = (ctypes.c_size_t, ctypes.c_ssize_t)
_SIGNATURE = "double f(double *values, const size_t *sizes, size_t n_samples, void *user)"

# The compiled functions of this process, so that a copy sent to a thread finds its own code.
_ALIVE: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class MachineCode:
    """A numba ``cfunc`` or a ctypes function pointer, which can be pickled.

    An address means nothing in another process, so a copy carries the way to make the code again.
    """

    def __init__(self, function: Any) -> None:
        self._function, self._key, self._recipe = function, os.urandom(16).hex(), b""
        _ALIVE[self._key] = function
        _check_signature(self.pointer)

    @classmethod
    def if_compiled(cls, function: Any) -> Any:
        pointer = getattr(function, "ctypes", function)
        is_compiled = isinstance(pointer, ctypes._CFuncPtr)  # type: ignore[attr-defined]
        return cls(function) if is_compiled else function

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        recipe = self._recipe or cloudpickle.dumps(_recipe_of(self._function))
        return {"_function": None, "_key": self._key, "_recipe": recipe}

    @property
    def pointer(self) -> Any:
        if self._function is None:
            self._function = _ALIVE.get(self._key) or _made_again(self._recipe)
        return getattr(self._function, "ctypes", self._function)


def _check_signature(pointer: Any) -> None:
    given = tuple(pointer.argtypes or ())
    allowed: tuple[Any, ...] = (
        [ctypes.POINTER(ctypes.c_double)],
        [ctypes.POINTER(size) for size in _SIZES],
        _SIZES,
        [ctypes.c_void_p],
    )
    fits = len(given) == len(allowed) and all(
        kind in kinds for kind, kinds in zip(given, allowed, strict=True)
    )
    if not (fits and pointer.restype is ctypes.c_double and pointer):
        kinds = ", ".join(getattr(kind, "__name__", "void") for kind in (pointer.restype, *given))
        raise TypeError(
            f"a compiled statistic must be {_SIGNATURE}; its result and arguments are {kinds}"
        )


def _recipe_of(function: Any) -> Callable[[], Any] | None:
    if hasattr(function, "ctypes"):
        # numba has no public way to read a cfunc's options, which decide what 1 / 0 does.
        options = {**function._compiler.targetoptions, "locals": function._compiler.locals}
        return functools.partial(_by_numba, function.__wrapped__, function._sig, options)
    library = (function._objects or {}).get("0")
    if isinstance(library, ctypes.CDLL) and hasattr(function, "__name__"):
        return functools.partial(_from_library, library._name, function.__name__)
    return None


def _by_numba(source: Any, signature: Any, options: dict[str, Any]) -> Any:
    import numba

    return numba.cfunc(signature, **options)(source)


def _from_library(path: str, name: str) -> Any:
    values, sizes = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_size_t)
    kind = ctypes.CFUNCTYPE(ctypes.c_double, values, sizes, ctypes.c_size_t, ctypes.c_void_p)
    return kind((name, ctypes.CDLL(path)))


@functools.lru_cache(maxsize=8)
def _made_again(recipe: bytes) -> Any:
    if (make := pickle.loads(recipe)) is None:
        raise TypeError(
            "a bare function pointer works only in the process that made it; use a numba cfunc, or "
            "a function of a shared library"
        )
    return make()


class Compiled:
    """Machine code, bound to its data. The core reads the address, the pool and the sizes."""

    shape: tuple[int, ...] = ()
    names = None

    def __init__(self, code: MachineCode, rows: Rows, **calling: Any) -> None:
        is_flat = rows.are_arrays and all(
            part.ndim == 1 and part.dtype.kind in "fib" for part in rows.parts
        )
        if not is_flat or any(
            calling.get(name) for name in ("vectorized", "pass_indices", "weighted")
        ):
            raise TypeError(
                "a compiled statistic takes samples of numbers, with no indices, weights or batches"
            )
        self._code, self.rows, self.sizes = code, rows, rows.samples.design.sizes
        self.pool = np.concatenate(rows.parts, dtype=np.float64)

    @property
    def pointer(self) -> Any:
        return self._code.pointer

    @property
    def address(self) -> int | None:
        _check_signature(self.pointer)
        return ctypes.cast(self.pointer, ctypes.c_void_p).value

    @property
    def observed(self) -> Array:
        return _core.observed(self)

    def on_other(self, samples: Samples, number: int) -> Array:
        return Compiled(self._code, Rows(samples)).observed
