"""Matrices whose columns repeat, as those of all pairs of two sets of variables do."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import Array


class Broadcast(np.ndarray[Any, Any]):
    """A view that holds each column once, even when it is pickled.

    The core sees from its strides which outcomes share a column, and a worker must see the same.
    """

    def __reduce_ex__(self, protocol: Any) -> Any:
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        return broadcast, (np.asarray(self)[once], self.shape)


def broadcast(array: Array, shape: tuple[int, ...], dtype: Any = None) -> Broadcast:
    """A private copy of ``array``, repeated to that ``shape``."""
    return np.broadcast_to(np.array(array, dtype, order="F"), shape).view(Broadcast)
