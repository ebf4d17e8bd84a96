"""One line for each coefficient or outcome."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._input.arrays import Array
from .._results.bootstrap import BootstrapResult
from .._results.permutation import PermutationResult
from .._results.report import figure
from .marks import ACCENT, DARK, FAINT, PLAIN, label, legend, name_rows

_MOST = 20


def _chosen(result: Any, ax: Any, rank: Array, by: str) -> tuple[Array, str]:
    """The outcomes to show, the lowest in ``rank`` if there are too many, and words to say so."""
    labels = result._outcomes.labels()
    is_cut = len(labels) > _MOST
    places = np.argsort(rank, kind="stable")[:_MOST] if is_cut else np.arange(len(labels))
    name_rows(ax, [labels[place] for place in places])
    return places, f": the {_MOST} {by} of {len(labels):,}" * is_cut


def of_intervals(result: BootstrapResult, ax: Any, _: int) -> None:
    output, statistic = result._output, result._built_in
    is_ratio = statistic is not None and statistic.is_ratio
    with np.errstate(all="ignore"):
        rank = -np.abs(output["estimate"] - is_ratio) / output["standard_error"]
    places, cut = _chosen(result, ax, rank, "clearest")
    low, estimate, high = (output[name][places] for name in ("low", "estimate", "high"))
    rows, finite = np.arange(len(places)), np.array([low, estimate, high])
    finite = finite[np.isfinite(finite)]
    edges = (finite.min(), finite.max()) if finite.size else (0, 1)
    edges += np.array([-0.05, 0.05]) * (np.ptp(edges) or 1)
    ax.hlines(rows, np.clip(low, *edges), np.clip(high, *edges), color=DARK)
    ax.plot(estimate, rows, "o", color=DARK)
    for limits, edge, arrow in ((low, edges[0], "<"), (high, edges[1], ">")):
        ax.plot([edge] * np.isinf(limits).sum(), rows[np.isinf(limits)], arrow, color=DARK)
    if edges[0] - np.ptp(edges) < is_ratio < edges[1] + np.ptp(edges):
        ax.axvline(is_ratio, color=FAINT, linewidth=1, zorder=0)
    label(
        ax,
        f"Estimates with {100 * result.confidence_level:.10g}% intervals{cut}",
        result._outcomes.title,
    )


def of_tests(result: PermutationResult, ax: Any, _: int) -> None:
    output, is_adjusted = result._output, result.adjusted_pvalue is not None
    places, cut = _chosen(
        result, ax, output["adjusted"] + 1e-3 * output["pvalue"], "most significant"
    )
    rows, pvalues = np.arange(len(places)), output["adjusted"][places]
    if output["null"] is not None and output["weights"] is None:
        levels = {"greater": [0, 0.95], "less": [0.05, 1]}.get(output["tail"], [0.025, 0.975])
        nulls = (null[~np.isnan(null)] for null in output["null"][places])
        spans = np.array(
            [
                np.quantile(null, levels, method="nearest") if null.size else [np.nan] * 2
                for null in nulls
            ]
        )
        ax.hlines(rows, *spans.T, color=PLAIN, linewidth=6, label="95% of the null distribution")
    for chosen, colour, text in (
        (pvalues <= 0.05, ACCENT, "p at most 0.05"),
        (~(pvalues <= 0.05), DARK, "others"),
    ):
        ax.plot(
            output["pivot"][places][chosen],
            rows[chosen],
            "o",
            color=colour,
            label=text if chosen.any() else None,
        )
    ax.text(
        1.02, 1.01, "adjusted p" if is_adjusted else "p", fontsize="small", transform=ax.transAxes
    )
    for row, text in enumerate(map(figure, pvalues)):
        ax.text(1.02, row, text, va="center", fontsize="small", transform=ax.get_yaxis_transform())
    label(
        ax,
        f"Permutation tests{cut}",
        ("statistic" if result._built_in is None else result._outcomes.title) + result._pivot_words,
    )
    legend(ax)
