"""Plots of simulation studies."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._results.report import figure
from .._results.study import CoverageResult, PowerResult
from .marks import ACCENT, DARK, FAINT, PLAIN, label, legend

_SHOWN = 100


def intervals(result: CoverageResult, ax: Any, method: int) -> None:
    limits, numbers = (
        result.intervals[:_SHOWN, method],
        np.arange(min(_SHOWN, result.n_simulations)),
    )
    covers = np.logical_and(*result._holds())[:_SHOWN, method]
    finite = np.append(limits[np.isfinite(limits)], result.truth)
    low, high = np.quantile(finite, [0.01, 0.99])
    margin = 0.1 * ((high - low) or 1)
    edges = min(low, result.truth) - margin, max(high, result.truth) + margin
    for chosen, colour, text in (
        (covers, PLAIN, "holds the truth"),
        (~covers, ACCENT, "misses it"),
    ):
        ax.vlines(
            numbers[chosen],
            *np.clip(limits[chosen], *edges).T,
            color=colour,
            linewidth=2,
            label=text,
        )
    ax.axhline(result.truth, color=DARK, linewidth=1, label=f"truth {figure(result.truth)}")
    ax.set_ylim(edges)
    share = f"{100 * result.coverage[method]:.1f}% of {result.n_simulations:,}"
    label(
        ax,
        f"{result.names[method]} intervals: {share} hold the truth",
        "simulation",
        result._outcomes.title,
    )
    legend(ax)


def pvalues(result: PowerResult, ax: Any, outcome: int) -> None:
    values = np.sort(
        np.nan_to_num(result.pvalues.reshape(result.n_simulations, -1)[:, outcome], nan=1)
    )
    ax.step(
        [0, *values, 1],
        [*np.arange(len(values) + 1) / len(values), 1],
        where="post",
        color=DARK,
        label="simulations",
    )
    ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1, label="a true null")
    ax.axvline(result.alpha, color=ACCENT, linestyle="--", label=f"alpha {result.alpha:g}")
    label(
        ax,
        f"Power of {result.names[outcome]}: {np.ravel(result.power)[outcome]:.3f}",
        "level",
        "share of tests that reject",
    )
    legend(ax)
