"""What the choice of a default statistic needs to know of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import holds_numbers, holds_samples, is_frame, wrap
from .frames import column, is_list, with_outcomes
from .groups import groups_of
from .labels import AS_CATEGORIES
from .numbering import listed, number
from .spec import InputSpec
from .table import Table
from .typos import check_numbers_as_text, check_stray_cells


def outline(data: Any, spec: InputSpec) -> tuple[int, bool]:
    """How many samples ``data`` holds, and whether its outcome is categories.

    A frame holds one for each group of ``x``, one without ``x``, and two where a test re-pairs
    ``x`` and ``y``. Only a table, or one column of a frame with no ``event``, is categories.
    """
    if isinstance(data, Table):
        return len(data.counts if spec.levels is None else np.atleast_1d(spec.levels)), True
    if not is_frame(frame := wrap(data)):
        return len(data) if holds_samples(data) else 1, False
    spec = with_outcomes(frame, spec.with_plain_names())
    is_one = spec.event is None and not is_list(frame, spec.y)
    is_categorical = is_one and _holds_categories(column(frame, spec.y, "y"), f"column {spec.y!r}")
    if spec.x is None:
        return 1, is_categorical
    if spec.exchange == "pairings":
        return 2, is_categorical
    title = f"column {spec.x!r}"
    return len(groups_of(number(column(frame, spec.x, "x"), title), title, spec)[0]), is_categorical


def _holds_categories(series: Any, title: str) -> bool:
    if holds_numbers(series):
        return False
    labels = number(series, title)
    check_stray_cells(labels, title, AS_CATEGORIES)
    check_numbers_as_text(labels, title, AS_CATEGORIES)
    return labels.is_declared or any(isinstance(level, str) for level in listed(labels.levels))
