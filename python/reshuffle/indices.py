"""Row numbers for your own resampling loop. Resample i depends only on the seed and i.

>>> import reshuffle as rs
>>> rows = rs.indices.bootstrap(5, 10, rng=3)
>>> bool((rs.indices.bootstrap(5, 4, rng=3, start=6) == rows[6:]).all())
True
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._input.labels import design_labels
from ._input.samples import Design
from ._options import Seed, seed_from, whole

__all__ = ["bootstrap", "permutation"]

_MAX_ENTRIES = 2 * 10**9
_STEP = 2**22


def bootstrap(
    n: int, n_resamples: int, *, rng: Seed = None, start: int = 0, strata: Any = None
) -> NDArray[np.int64]:
    """Draws of ``range(n)`` with replacement, one row per resample from number ``start`` on.

    With ``strata``, a label for each of the n places, a place draws from its own stratum.
    """
    design = _design(n, n_resamples, strata)
    resampler = _core.Resampler.bootstrap(design, "iid", seed_from(rng))
    return _draw(resampler, design, n_resamples, start)


def permutation(
    n: int, n_resamples: int, *, rng: Seed = None, start: int = 0, strata: Any = None
) -> NDArray[np.int64]:
    """Orders of ``range(n)``, one row per resample from number ``start`` on.

    With ``strata``, a label for each of the n places, rows move only within their stratum.
    """
    design = _design(n, n_resamples, strata)
    resampler = _core.Resampler.permutation(design, "pairings", seed_from(rng))
    return _draw(resampler, design, n_resamples, start)


def _design(n: int, n_resamples: int, strata: Any) -> Design:
    size = whole("n", n, 1)
    if size * max(1, whole("n_resamples", n_resamples, 0)) > _MAX_ENTRIES:
        raise ValueError(
            f"n times n_resamples is over the limit of {_MAX_ENTRIES}; draw in parts, with start"
        )
    return Design((size,), False, design_labels(strata, "strata", size), None)


def _draw(resampler: _core.Resampler, design: Design, count: int, start: int) -> NDArray[np.int64]:
    first, count, size = whole("start", start, 0), int(count), design.sizes[0]
    step = max(1, _STEP // size)
    # NumPy asks for huge pages, which are much quicker to fill.
    rows = np.empty((count, size), np.int64)
    # In parts, so that Ctrl-C is heard.
    for done in range(0, count, step):
        resampler.fill_indices(first + done, rows[done : done + step])
    return rows
