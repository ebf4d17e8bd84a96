"""Contingency tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import as_array, as_numbers


@dataclass(frozen=True, eq=False)
class Table:
    """Counts with one row per group. Made by :func:`table`."""

    counts: NDArray[np.uint64]


def table(counts: Any) -> Table:
    """A contingency table: each row is a group, and the first column counts the event.

    >>> import reshuffle as rs
    >>> deaths = rs.table([[682, 161], [127, 339]])
    >>> print(round(rs.permutation_test(deaths, "relative_risk").statistic, 6))
    2.968513
    """
    values = as_numbers(as_array(counts, "counts"), "counts").astype(np.float64)
    if values.ndim != 2 or values.shape[0] < 1 or values.shape[1] < 2:
        raise ValueError(f"counts needs rows of at least two columns; its shape is {values.shape}")
    wrong = values[~((values >= 0) & (values < 2**53) & (values == np.floor(values)))]
    if wrong.size:
        raise ValueError(f"counts must be whole numbers that are not negative; got {wrong[0]}")
    cells = values.astype(np.uint64)
    cells.flags.writeable = False
    return Table(cells)
