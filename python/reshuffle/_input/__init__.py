"""From data as users hold it to checked, private arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._options import refuse
from .frames import of_frame, opened
from .reading import Reading
from .samples import Samples, of_counts, settle_missing
from .sequences import of_sequences
from .table import Table

__all__ = ["Reading", "Samples", "read"]


def read(data: Any, how: Reading) -> Samples:
    if how.nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit'; got {how.nan_policy!r}")
    if isinstance(data, Table):
        return _of_table(data, how)
    frame = opened(data, how)
    samples = of_sequences(data, how) if frame is None else of_frame(frame, how)
    settle_missing(samples, how.nan_policy == "omit", by_outcome=how.statistic is not None)
    if 0 in samples.design.sizes:
        at = samples.design.sizes.index(0)
        title = samples.titles[at] if samples.groups is None else f"group {samples.groups[at]!r}"
        raise _core.UndefinedError(
            f"{title} is empty"
            + " once missing values are dropped" * bool(np.any(samples.n_omitted))
        )
    return samples


def _of_table(table: Table, how: Reading) -> Samples:
    options = ("paired", "y", "x", "per", "levels", "event", "strata", "cluster")
    refuse("does not apply to a table", **{name: getattr(how, name) for name in options})
    if how.statistic is None:
        raise TypeError("a table takes a built-in statistic; for a callable, pass the observations")
    return of_counts(table.counts, "a table of counts")
