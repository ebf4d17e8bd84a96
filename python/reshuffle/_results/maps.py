"""What a test reports under a map or max-T."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._input.arrays import Array
from .._maps import MapOptions
from .._options import PermutationOptions
from .base import Result, frozen
from .report import Row, figure

_SHOWN_CLUSTERS = 10


class FamilyResult(Result[PermutationOptions]):
    """The part of a test's result that sets its outcomes against their maximum."""

    @property
    def _map(self) -> MapOptions | None:
        return self._call.options.map

    @property
    def enhanced(self) -> Any:
        """Each outcome's cluster mass or TFCE score, with its sign; None without a map or max-T.

        Under max-T it is the pivot on the scale that the outcomes share, in the tail's direction.
        """
        return self._shaped(self._output["enhanced"]) if "enhanced" in self._output else None

    def _family_size(self) -> int:
        """How many outcomes share a maximum."""
        return self._outcomes.size if self._map is None else math.prod(self._map.shape)

    @functools.cached_property
    def max_distribution(self) -> Any:
        """The largest size of ``enhanced`` under each arrangement; None without a map or max-T.

        A model with many responses has a column for each row of its table.
        """
        families, size = self._output.get("families", ()), self._family_size()
        if not (count := max((len(maxima) for _, maxima, _ in families), default=0)):
            return None
        columns = np.full((count, self._outcomes.size // size), np.nan)
        for outcome, maxima, _ in families:
            columns[: len(maxima), outcome // size] = maxima
        return frozen(columns if self._map_names() else columns[:, 0])

    def _map_names(self) -> tuple[Any, ...]:
        """What each family is called, where the result has an axis of them."""
        return ()

    @property
    def threshold(self) -> Any:
        """The size of the pivot from which outcomes joined clusters; None without cluster mass."""
        if self._map is None or self._map.exponents is not None:
            return None
        thresholds = np.full(self._outcomes.size // self._family_size(), np.nan)
        for outcome, _, threshold in self._output.get("families", ()):
            thresholds[outcome // self._family_size()] = threshold
        return frozen(thresholds) if self._map_names() else thresholds[0]

    def _by_map(self, name: str) -> Array:
        values = self._output.get(name, np.full(self._outcomes.size, np.nan))
        return np.reshape(values, (-1, self._family_size()))

    @property
    def cluster_labels(self) -> Any:
        """Each outcome's number in ``clusters``, and 0 outside them; None without a map."""
        return None if self._map is None else self._counts(self._by_map("cluster").ravel())

    @property
    def clusters(self) -> Any:
        """A map's clusters, strongest first, as columns for a frame; None without a map.

        ``cluster`` is the number in ``cluster_labels``, and ``mass`` the sum of the pivots.
        ``peak`` is the index of the largest, and ``start`` and ``stop`` bound it along each axis.
        Under TFCE, a cluster is a set of neighbours of one sign whose adjusted p-values are at most
        0.05, and ``pvalue`` is the least of those.
        """
        if self._map is None:
            return None
        each = zip(*map(self._by_map, ("cluster", "pivot", "adjusted")), strict=True)
        tables = [_clusters(self._map.shape, *arrays) for arrays in each]
        columns = {name: [it for table in tables for it in table[name]] for name in tables[0]}
        if not self._map_names():
            return columns
        named = zip(self._map_names(), tables, strict=True)
        return {"name": [name for name, table in named for _ in table["cluster"]], **columns}

    def _map_rows(self) -> Iterator[Row]:
        if self._map is None:
            return
        if self._map.exponents is None:
            sizes = ", ".join(dict.fromkeys(map(figure, np.ravel(self.threshold).tolist())))
            method = f"cluster mass beyond {sizes}"
        else:
            method = "TFCE with extent {:g} and height {:g}".format(*self._map.exponents)
        yield "adjustment", f"{method} (family-wise error)"
        masked = np.count_nonzero(np.isnan(self._by_map("pvalue")).all(axis=0))
        shape = " x ".join(f"{length:,}" for length in self._map.shape)
        yield "map", shape + f", {masked:,} masked" * bool(masked)
        pvalues = self.clusters["pvalue"]
        yield (
            "clusters",
            f"{len(pvalues):,}, of which {sum(p <= 0.05 for p in pvalues)} at p <= 0.05",
        )

    def _grid(self) -> list[list[str]]:
        if (table := self.clusters) is None:
            return super()._grid()
        strongest = np.argsort(table["pvalue"], kind="stable")[:_SHOWN_CLUSTERS]
        rows = [
            [
                " ".join(str(table[name][at]) for name in ("name", "cluster") if name in table),
                *(figure(table[name][at]) for name in ("size", "mass")),
                ", ".join(map("{}:{}".format, table["start"][at], table["stop"][at])),
                ", ".join(map(str, table["peak"][at])),
                figure(table["pvalue"][at]),
            ]
            for at in strongest
        ]
        return [["cluster", "size", "mass", "within", "peak", "pvalue"], *rows] if rows else []


def _clusters(
    shape: tuple[int, ...], labels: Array, pivots: Array, pvalues: Array
) -> dict[str, Any]:
    places = np.flatnonzero(labels > 0)
    places = places[np.lexsort((-np.abs(pivots[places]), labels[places]))]
    numbers, starts, sizes = np.unique(labels[places], return_index=True, return_counts=True)
    indices = np.column_stack(np.unravel_index(places, shape))
    return {
        "cluster": numbers.astype(int).tolist(),
        "size": sizes.tolist(),
        "mass": np.add.reduceat(pivots[places], starts).tolist(),
        "start": list(map(tuple, np.minimum.reduceat(indices, starts).tolist())),
        "stop": list(map(tuple, (np.maximum.reduceat(indices, starts) + 1).tolist())),
        "peak": list(map(tuple, indices[starts].tolist())),
        "pvalue": np.minimum.reduceat(pvalues[places], starts).tolist(),
    }
