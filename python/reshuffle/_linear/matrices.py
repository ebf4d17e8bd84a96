"""A model as the core reads it, and the same from plain arrays."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input.alignment import row_index, shared_index
from .._input.arrays import (
    Array,
    as_array,
    as_numbers,
    is_frame,
    missing_entries,
    plain,
    private_copy,
    wrap,
)
from .._input.frames import labels_in
from .._input.labels import design_labels
from .._input.samples import Design, missing_error


class Term(NamedTuple):
    name: str
    columns: range
    predictors: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Matrices:
    design: Array
    responses: Array
    """One column for each response; a vector for a single one."""
    columns: list[str]
    terms: list[Term]
    response_names: tuple[Any, ...]
    title: str
    kept: Array
    """Which of the caller's rows are in the model."""
    frame: Any = None
    error_factors: dict[str, Array] = field(default_factory=dict)
    error_terms: list[tuple[str, ...]] = field(default_factory=list)
    remarks: tuple[str, ...] = ()
    index: Any = None
    """The pandas index of the caller's rows, where they did not come in ``frame``."""

    def __post_init__(self) -> None:
        if self.frame is not None:
            # Labels are read from it later, when the caller may have changed its own.
            object.__setattr__(self, "frame", private_copy(self.frame))
        for name, count in Counter(self.columns).items():
            if count > 1:
                raise ValueError(f"{count} columns of the model are called {name!r}; rename them")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.responses.shape[1:]

    @property
    def n_omitted(self) -> int:
        return len(self.kept) - len(self.design)

    def labels(self, source: Any, option: str) -> Array | None:
        """The codes of ``strata`` or ``cluster``: a column, or labels for the caller's rows."""
        index = self.index
        if self.frame is not None:
            source, index = labels_in(self.frame, plain(source), option), row_index(self.frame)
        codes = design_labels(source, option, len(self.kept), self.kept, index)
        return _core.without(Design((len(self.kept),), False, codes), np.flatnonzero(~self.kept))[2]


def omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit'; got {nan_policy!r}")
    return nan_policy == "omit"


def complete_rows(arrays: dict[str, Array], omit: bool) -> Array:
    """The rows in which no array, each under its title, is missing."""
    kept = np.ones(len(next(iter(arrays.values()))), bool)
    for title, array in arrays.items():
        if (gaps := missing_entries(array)) is not None:
            if not omit:
                raise missing_error(title, gaps, None)
            kept &= ~gaps.reshape(len(gaps), -1).any(axis=1)
    if not kept.any():
        raise ValueError("the data has no complete rows")
    return kept


def of_arrays(X: Any, y: Any, names: Any, nan_policy: str) -> Matrices:
    index = shared_index([X, y])
    design, responses = (
        as_numbers(as_array(each, title), title) for each, title in ((X, "X"), (y, "y"))
    )
    design = design[:, None] if design.ndim == 1 else design
    if design.ndim > 2 or responses.ndim > 2 or len(design) != len(responses):
        raise ValueError(
            f"X and y need one row per observation; their shapes are {design.shape} and "
            f"{responses.shape}"
        )
    kept = complete_rows({"X": design, "y": responses}, omits(nan_policy))
    frames = [wrapped.columns if is_frame(wrapped := wrap(each)) else None for each in (X, y)]
    names = frames[0] if names is None else names
    columns = [f"x{at}" for at in range(design.shape[1])] if names is None else [*map(str, names)]
    if len(columns) != design.shape[1]:
        raise ValueError(f"names has {len(columns)} entries for {design.shape[1]} columns")
    design, responses = (
        np.asarray(each[kept], np.float32 if each.itemsize < 8 else np.float64)
        for each in (design, responses)
    )
    varying = np.flatnonzero((design != design[0]).any(axis=0)).tolist()
    terms = [Term(columns[at], range(at, at + 1), (str(at),)) for at in varying]
    response_names = frames[1] or (
        map(str, range(responses.shape[1])) if responses.ndim > 1 else "y"
    )
    return Matrices(
        design,
        responses,
        columns,
        terms,
        tuple(map(plain, response_names)),
        "y on X",
        kept,
        index=index,
    )
