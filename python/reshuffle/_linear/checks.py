"""What a formula's factors and terms must satisfy, and remarks on how they are read."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._input.arrays import Array
from .._input.numbering import Labels, listed
from .matrices import Term

_MAX_ENTRIES = 5 * 10**8
_MAX_COLUMNS = 2000


def check_factor(name: str, series: Any, labels: Labels) -> None:
    """Refuses a column that would become a factor by mistake."""
    if series.dtype.is_temporal():
        raise TypeError(
            f"column {name!r} holds dates or times; convert it to numbers, or write C({name}) "
            "for a factor"
        )
    texts = [level for level in listed(labels.levels) if isinstance(level, str)]
    numeric = [text for text in texts if re.fullmatch(r"\s*[-+]?\d+([.,]\d+)?\s*", text)]
    commas = [text for text in numeric if "," in text]
    is_declared = type(series.dtype).__name__ in ("Categorical", "Enum")
    if not is_declared and (commas or len(numeric) > max(5, len(labels.codes) / 2)):
        raise TypeError(
            f"column {name!r} holds numbers as text, such as {(commas or numeric)[0]!r}; convert "
            f"it, or write C({name}) for a factor"
        )


def check_size(terms: list[Any], table: dict[str, Any], rows: int) -> None:
    """Refuses a matrix that is too large before it is built."""

    def width(factor: Any) -> int:
        inner = re.fullmatch(r"C\(`?([^`,()]+)`?(,.*)?\)", factor.expr)
        values = table.get(inner[1] if inner else factor.expr)
        if values is None or not (inner or hasattr(values, "categories")):
            return 1
        return max(1, len(set(values)) - 1)

    columns = sum(math.prod(map(width, term.factors)) for term in terms)
    if columns > _MAX_COLUMNS or columns * rows > _MAX_ENTRIES:
        raise ValueError(
            f"the model has about {columns:,} columns of {rows:,} rows, over the limit of "
            f"{_MAX_COLUMNS:,} columns or {_MAX_ENTRIES:.0e} entries; a factor with many levels "
            "belongs in Error()"
        )


def check_cells(terms: list[Term], levels: dict[str, Any]) -> None:
    for term in terms:
        crossed = [levels[name] for name in term.predictors if levels.get(name) is not None]
        if len(crossed) < 2:
            continue
        seen = set(zip(*(np.asarray(values).tolist() for values in crossed), strict=True))
        every = itertools.product(
            *(sorted({cell[at] for cell in seen}, key=str) for at in range(len(crossed)))
        )
        if empty := next((cell for cell in every if cell not in seen), None):
            raise ValueError(
                f"the term {term.name!r} has an empty cell, {empty!r}, so it cannot be estimated; "
                "drop the interaction, merge levels, or label a nested factor afresh in each group"
            )


def remarks(terms: list[Term], levels: dict[str, Any], errors: dict[str, Array]) -> Iterator[str]:
    crossed = {name: None for term in terms if term.predictors[1:] for name in term.predictors}
    numeric = [
        name
        for name in crossed
        if name not in levels and not name.startswith(("center(", "scale(", "poly("))
    ]
    if numeric:
        yield (
            f"Numeric predictors are not centred: the terms under an interaction with "
            f"{', '.join(numeric)} are taken where it is 0. Write center({numeric[0]}) "
            "for its mean."
        )
    for name in (name for name in crossed if re.match(r"C\(.*,.*(treatment|SAS)", name, re.I)):
        yield f"With {name}, the terms under its interactions are taken at its reference level."
    for name, codes in errors.items():
        if (sizes := np.bincount(codes)).max() >= 3 * sizes.min():
            yield (
                f"The levels of {name} hold from {sizes.min()} to {sizes.max()} rows, so their "
                "means differ in precision, and tests between them are approximate."
            )
