"""Groups, strata, clusters and events, from labels of any type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, as_numbers
from .numbering import MISSING, Labels, listed, number


def design_codes(source: Any, title: str, size: int) -> NDArray[np.uint32] | None:
    """The codes of ``strata`` or ``cluster``, missing ones included."""
    if source is None:
        return None
    if isinstance(source, str):
        raise TypeError(f"{title}={source!r} names a column, but data is not a frame; pass labels")
    codes = number(source, title).codes
    if len(codes) != size:
        raise ValueError(f"{title} has {len(codes)} labels for {size} observations")
    return codes


def design_labels(
    source: Any, title: str, size: int, used: Any = True
) -> NDArray[np.uint32] | None:
    """The codes of ``strata`` or ``cluster``, of which none in the rows ``used`` may be missing."""
    codes = design_codes(source, title, size)
    if codes is not None and (count := np.count_nonzero((codes == MISSING) & used)):
        raise ValueError(f"{title} has {count} missing labels")
    return codes


def quoted(levels: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, levels[:10]))
    return shown if len(levels) <= 10 else f"{shown} and {len(levels) - 10} more"


def ordered(
    levels: Any, categories: list[Any] | None, wanted: Any, title: str
) -> tuple[list[Any], list[int]]:
    """The groups to compare, and their codes: as ``wanted``, by category, or sorted."""
    codes = {level: code for code, level in enumerate(listed(levels))}
    if wanted is None:
        if categories is not None:
            groups = [level for level in categories if level in codes]
        else:
            try:
                groups = sorted(codes, key=lambda level: (isinstance(level, str), level))
            except TypeError:
                raise TypeError(
                    f"the levels of {title} have no order: {quoted(list(codes))}; name the groups "
                    "with levels="
                ) from None
    else:
        groups = [wanted] if isinstance(wanted, str) or np.isscalar(wanted) else list(wanted)
        if absent := [level for level in groups if level not in codes]:
            raise ValueError(f"{title} has no level {absent[0]!r}; it has {quoted(list(codes))}")
        if len(set(groups)) < len(groups):
            raise ValueError(f"levels names a group twice: {quoted(groups)}")
    return groups, [codes[level] for level in groups]


def as_floats(labels: Labels) -> Array:
    return np.where(labels.codes == MISSING, np.nan, labels.codes)


def events(sources: Sequence[Any], event: Any, title: str) -> list[Array]:
    """1 where the outcome is ``event``, 0 where it is another, and NaN where it is missing."""
    if np.ndim(event) != 0:
        raise TypeError(f"event must be one outcome; got {event!r}")
    found, flags = dict[Any, None](), []
    for labels in (number(source, title) for source in sources):
        levels = listed(labels.levels)
        found.update(dict.fromkeys(levels))
        of_code = np.array([*(level == event for level in levels), np.nan])
        flags.append(of_code[np.minimum(labels.codes, len(levels))])
    declared = labels.categories or ((0, 1) if set(found) <= {0, 1} else ())
    if event not in found and event not in declared:
        raise ValueError(f"{title} has no outcome {event!r}; it has {quoted(list(found))}")
    return flags


def as_binary(array: Array, title: str) -> Array:
    """Outcomes that need no ``event``: bool, or 0 and 1."""
    try:
        values = as_numbers(array, title)
        if ((values == 0) | (values == 1) | np.isnan(values)).all():
            return values
    except TypeError:
        pass
    levels = quoted(listed(number(array.ravel(), title).levels))
    raise ValueError(f"{title} has the outcomes {levels}; name the one that counts with event=")
