"""What the choice of a default statistic needs to know of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import holds_numbers, holds_samples, is_frame, wrap
from .frames import column, is_list, with_outcomes
from .groups import groups_of
from .labels import AS_CATEGORIES
from .matrix import has_labels, labels_of
from .numbering import Labels, as_column, listed, number
from .spec import InputSpec
from .table import Table
from .typos import check_numbers_as_text, check_stray_cells


def outline(data: Any, spec: InputSpec) -> tuple[int, bool, bool]:
    """How many samples ``data`` holds, if its outcome is categories, and if ``x`` is a predictor.

    A frame holds one for each group of ``x``, one without ``x``, and two where a test re-pairs
    ``x`` and ``y``. Only a table, or one column of a frame with no ``event``, is categories.
    """
    if isinstance(data, Table):
        return len(data.counts if spec.levels is None else np.atleast_1d(spec.levels)), True, False
    if has_labels(data, spec):
        labels = labels_of(data, spec)
        is_one = spec.event is None and not is_frame(wrap(data)) and np.ndim(data) == 1
        return _by(labels, "x", spec, is_one and _holds_categories(as_column(data, "data"), "data"))
    if not is_frame(frame := wrap(data)):
        return len(data) if holds_samples(data) else 1, False, False
    spec = with_outcomes(frame, spec.with_plain_names())
    is_one = spec.event is None and not is_list(frame, spec.y)
    is_categorical = is_one and _holds_categories(column(frame, spec.y, "y"), f"column {spec.y!r}")
    if spec.x is None:
        return 1, is_categorical, False
    return _by(column(frame, spec.x, "x"), f"column {spec.x!r}", spec, is_categorical)


def _by(series: Any, title: str, spec: InputSpec, is_categorical: bool) -> tuple[int, bool, bool]:
    if spec.exchange == "pairings":
        return 2, is_categorical, True
    labels = number(series, title)
    is_open = (
        spec.exchange == "unknown" and spec.levels is None and not (is_categorical or spec.compares)
    )
    if is_open and holds_numbers(series) and _are_measurements(labels):
        return 2, False, True
    return len(groups_of(labels, title, spec)[0]), is_categorical, False


def _are_measurements(labels: Labels) -> bool:
    """Whether numbers are not whole, or mostly unrepeated. Otherwise they name groups."""
    levels = np.asarray(listed(labels.levels), np.float64)
    if (levels != np.round(levels)).any():
        return True
    is_many = 2 * len(levels) > len(labels.codes)
    counts = np.unique(labels.codes, return_counts=True)[1] if is_many else np.empty(0)
    return bool(2 * np.count_nonzero(counts == 1) > len(labels.codes))


def _holds_categories(series: Any, title: str) -> bool:
    if holds_numbers(series):
        return False
    labels = number(series, title)
    check_stray_cells(labels, title, AS_CATEGORIES)
    check_numbers_as_text(labels, title, AS_CATEGORIES)
    return labels.is_declared or any(isinstance(level, str) for level in listed(labels.levels))
