"""From data as users hold it to checked, private arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .arrays import is_frame, wrap
from .frames import of_frame
from .outlines import outline
from .reading import Reading
from .samples import Samples, settle_missing
from .sequences import of_sequences
from .table import Table, of_table

__all__ = ["Reading", "Samples", "outline", "read"]


def read(data: Any, how: Reading) -> Samples:
    if how.nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit'; got {how.nan_policy!r}")
    if how.truth_first and how.exchange == "independent":
        raise ValueError("permutation_type='independent' would part y_true from its predictions")
    how = how.with_plain_names()
    if isinstance(data, Table):
        return of_table(data, how)
    frame = wrap(data)
    samples = of_frame(frame, how) if is_frame(frame) else of_sequences(data, how)
    settle_missing(samples, how.nan_policy == "omit", by_outcome=how.statistic is not None)
    if 0 in samples.design.sizes:
        at = samples.design.sizes.index(0)
        title = samples.titles[at] if samples.groups is None else f"group {samples.groups[at]!r}"
        raise _core.UndefinedError(
            f"{title} is empty"
            + " once missing values are dropped" * bool(np.any(samples.n_omitted))
        )
    return samples
