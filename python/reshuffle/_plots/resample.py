"""What one resample did to each observation."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _replay
from .._input.arrays import Array
from .._linear.calls import ModelCall
from .._results.bootstrap import BootstrapResult
from .._results.permutation import PermutationResult
from .._schemes import Parametric
from .marks import ACCENT, DARK, FAINT, label, legend, name_rows


def _observations(result: Any, outcome: int, number: int) -> tuple[Array, Array, list[Any], str]:
    """Each row's value and sample, the samples' names, and what the values are."""
    call = result._call
    if isinstance(call, ModelCall) or isinstance(getattr(result, "scheme", None), Parametric):
        raise ValueError("this resample is no rearrangement of the observations; see resample(i)")
    result.resample(number)
    samples, sizes = call.samples, call.samples.design.sizes
    groups, what = np.repeat(np.arange(len(sizes)), sizes), "value"
    if all(isinstance(part, np.ndarray) and part.dtype.kind in "fib" for part in samples.parts):
        columns = [part.reshape(len(part), -1) for part in samples.parts]
        values = np.concatenate([part[:, outcome % part.shape[1]] for part in columns]) * 1.0
        if samples.second is not None and result._built_in.columns == 1:
            second = samples.second.reshape(len(values), -1)
            values, what = values - second[:, outcome % second.shape[1]], "difference"
    else:
        values, what = np.arange(len(groups)), "row"
    names = samples.groups if samples.groups and len(samples.groups) == len(sizes) else None
    return values, groups, list(names or (f"sample {at + 1}" for at in range(len(sizes)))), what


def of_bootstrap(result: BootstrapResult, ax: Any, outcome: int, i: int = 0) -> None:
    values, groups, names, what = _observations(result, outcome, i)
    weights = _replay.weights(result._call, result._output, i)
    tops = groups + 0.3 - 0.75 * weights / weights.max()
    ax.vlines(values, groups + 0.3, tops, color=FAINT, linewidth=0.7)
    for chosen, style, text in (
        (weights == 0, {"color": FAINT, "markerfacecolor": "white"}, "left out"),
        (
            (weights > 0) & (weights <= 1),
            {"color": DARK},
            "drawn once" if weights.min() == 0 else "light",
        ),
        (weights > 1, {"color": ACCENT}, "repeated" if weights.min() == 0 else "heavy"),
    ):
        ax.plot(values[chosen], tops[chosen], "o", label=text if chosen.any() else None, **style)
    name_rows(ax, names)
    label(ax, f"Resample {i}: a stem's height is its weight, up to {weights.max():.3g}", what)
    legend(ax)


def of_test(result: PermutationResult, ax: Any, outcome: int, i: int = 0) -> None:
    values, groups, names, what = _observations(result, outcome, i)
    (rows,), sizes = _replay.arrangements(result._call, result._output).indices(i, 1, None)
    if result._output["exchange"] == "pairings":
        places = np.arange(sizes[0])
        ax.plot([rows[: sizes[0]], places], [0, 1], color=FAINT, linewidth=0.7)
        ax.plot(np.tile(places, 2), np.repeat([0, 1], sizes[0]), "o", color=DARK)
        name_rows(ax, ["first column", "the rest of the row"])
        return label(ax, f"Arrangement {i}: which rows are paired", "row")
    if len(sizes) == 1:
        before, moved = values, rows >= len(values)
        after, names, now = (
            np.where(moved, -values, values),
            ["observed", "flipped"],
            np.ones(len(values)),
        )
    else:
        before, after, now = values[rows], values[rows], np.repeat(np.arange(len(sizes)), sizes)
        groups = groups[rows]
        moved = groups != now
    ax.plot([before[moved], after[moved]], [groups[moved], now[moved]], color=FAINT, linewidth=0.7)
    origins = np.ones(len(values), bool) if len(sizes) == 1 else moved
    ax.plot(
        before[origins],
        groups[origins],
        "o",
        color=FAINT,
        markerfacecolor="white",
        label="where it was",
    )
    ax.plot(after[~moved], now[~moved], "o", color=DARK, label="stayed")
    ax.plot(after[moved], now[moved], "o", color=ACCENT, label="moved")
    name_rows(ax, names)
    label(ax, f"Arrangement {i}: {moved.sum()} of {len(moved)} observations moved", what)
    return legend(ax)
