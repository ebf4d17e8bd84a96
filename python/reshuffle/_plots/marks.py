"""What the plots share: colours, literal text, and histograms that suit any distribution."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._input.arrays import Array
from .._results.report import figure

PLAIN, DARK, ACCENT, FAINT = "#9db8d2", "#1f4e79", "#c4442b", "#777777"
_MOST_SPIKES = 150


def label(ax: Any, title: str = "", x: str = "", y: str = "") -> None:
    """Titles in which a dollar sign is a dollar sign."""
    ax.set_title(title, parse_math=False, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def name_rows(ax: Any, names: list[Any]) -> None:
    ax.set_yticks(range(len(names)), [str(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)


def legend(ax: Any) -> None:
    ax.legend(
        frameon=False, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3
    )


def quantity(result: Any, outcome: int) -> str:
    outcomes = result._outcomes
    return f"{outcomes.labels()[outcome]}" if outcomes.shape else str(outcomes.title)


def needed(values: Any, option: str) -> Any:
    if values is None:
        raise ValueError(f"this plot needs the resampled values; run again with {option}=True")
    return values


def bulk(values: Array, weights: Array | None) -> tuple[float, float]:
    """The range of the finite values, without far tails of next to no weight."""
    finite = np.isfinite(values)
    if not finite.any():
        raise ValueError("there are no finite values to plot")
    order = np.argsort(values[finite])
    ordered = values[finite][order]
    shares = np.cumsum(np.ones(len(order)) if weights is None else weights[finite][order])
    low, lower, upper, high = ordered[
        np.searchsorted(shares / shares[-1], [2e-5, 0.02, 0.98, 1 - 2e-5])
    ]
    reach = 1.5 * (upper - lower) or np.inf
    return max(low, lower - reach), min(high, upper + reach)


def spread_out(ax: Any, values: Array, weights: Array | None, marked: Array | None = None) -> float:
    """Draws spikes or a histogram, and returns what a density is multiplied by to match it."""
    weights = np.ones(len(values)) if weights is None else weights
    weights, (low, high) = weights / weights.sum(), bulk(values, weights)
    marked = np.zeros(len(values), bool) if marked is None else marked
    # Values that differ by rounding alone are one value.
    scale = (high - low) or max(abs(low), 1.0)
    steps = np.round((np.where(np.isfinite(values), values, np.nan) - low) / scale, 9)
    shown = (steps >= 0) & (steps <= 1)
    distinct, places = np.unique(steps[shown], return_inverse=True)
    if (hidden := weights[~shown].sum()) > 1e-4:
        text = f"{100 * hidden:.2g}% undefined, infinite\nor off the scale"
        ax.text(
            0.99,
            0.99,
            text,
            ha="right",
            va="top",
            transform=ax.transAxes,
            color=FAINT,
            fontsize="small",
        )
    parts = [weights[shown] * ~marked[shown], weights[shown] * marked[shown]]
    if len(distinct) <= _MOST_SPIKES:
        for part, colour in zip(parts, (PLAIN, ACCENT), strict=True):
            heights = np.bincount(places, part)
            ax.vlines(
                low + scale * distinct[heights > 0],
                0,
                heights[heights > 0],
                colour,
                linewidth=min(4, 240 / len(distinct)),
            )
        ax.set_ylim(bottom=0)
        return float(scale * np.median(np.diff(distinct))) if len(distinct) > 1 else 1.0
    gap = np.median(np.diff(distinct))
    # Bins that hold equally many points of a lattice show no false comb.
    width = gap * np.ceil(1 / 45 / gap)
    edges = low + scale * (np.arange(int(1 / width) + 2) * width - gap / 2)
    ax.hist([values[shown]] * 2, edges, weights=parts, stacked=True, color=[PLAIN, ACCENT])
    return float(scale * width)


def mark(ax: Any, value: float, name: str, within: tuple[float, float], **style: Any) -> None:
    """A line at ``value``; or, where that would squash the rest, an arrow towards it."""
    low, high = within
    reach = (high - low) or np.inf
    text = f"{name} {figure(float(value))}"
    if np.isfinite(value) and low - reach <= value <= high + reach:
        ax.axvline(value, label=text, **style)
        return
    side = float(value > high)
    ax.annotate(
        text,
        (side, 0.6),
        (0.93 if side else 0.07, 0.6),
        "axes fraction",
        arrowprops={"arrowstyle": "->", "color": style["color"]},
        color=style["color"],
        ha="right" if side else "left",
        va="center",
    )
