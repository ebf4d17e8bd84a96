"""What the caller said about the data, and what the statistic needs of it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..stats import Statistic
from .arrays import Array, as_array, as_numbers, widened_alike
from .labels import as_binary, design_codes, events


class Reading(NamedTuple):
    statistic: Statistic | None
    """None for a callable."""
    paired: Any = False
    y: Any = None
    x: Any = None
    per: Any = None
    levels: Any = None
    event: Any = None
    strata: Any = None
    cluster: Any = None
    axis: int | None = 0
    nan_policy: str = "raise"
    exchange: str | None = None
    """What a test exchanges, if that is known; ``"unknown"`` if not; None in a bootstrap."""
    needs_rows: bool = True
    """False where counts of events would give the same resamples as their rows."""

    @property
    def is_categorical(self) -> bool:
        return self.statistic is not None and self.statistic.name == "chi2"

    @property
    def reads_rows(self) -> bool:
        """Whether two columns are the x and y of one sample."""
        if self.statistic is None:
            return self.paired is True or self.exchange == "pairings"
        return self.statistic.columns == 2 and self.statistic.takes == "one"

    def labels(self, rows: int) -> tuple[Array | None, Array | None]:
        """The codes of the strata and of the clusters."""
        return design_codes(self.strata, "strata", rows), design_codes(
            self.cluster, "cluster", rows
        )

    def outcomes(self, sources: list[Any], titles: list[str]) -> list[Array]:
        """The sources as what the statistic takes: numbers, or anything for a callable."""
        return self.widened(self.converted(sources, titles))

    def widened(self, samples: list[Array]) -> list[Array]:
        """A callable gets float64, so that it does not round early. Rows must come first."""
        return widened_alike(samples) if self.statistic is None else samples

    def converted(self, sources: list[Any], titles: list[str]) -> list[Array]:
        """As :meth:`outcomes`, but floats may still be narrow."""
        if self.event is not None:
            return events(sources, self.event, titles[0] if len(titles) == 1 else "data")
        if self.statistic is None:
            convert = _for_callable
        else:
            convert = as_binary if self.statistic.is_binary else as_numbers
        return [
            convert(as_array(source, title), title)
            for source, title in zip(sources, titles, strict=True)
        ]


def _for_callable(array: Array, title: str) -> Array:
    """Numbers in a type that does not wrap; anything else as it is."""
    kind = array.dtype.kind
    if kind == "f" and array.itemsize >= 8:
        return np.asarray(array, np.float64)
    if kind in "iu":
        fits = array.dtype != np.uint64 or array.max(initial=0) < 2**63
        return array.astype(np.int64, copy=False) if fits else as_numbers(array, title)
    if kind in "OUS":
        try:
            return _for_callable(as_numbers(array, title), title)
        except TypeError:
            return array.astype(object)
    return array
