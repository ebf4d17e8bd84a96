"""A summary's layout, as text and as HTML."""

from __future__ import annotations

import abc
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Row: TypeAlias = tuple[str, str]

_SHOWN_ROWS = 10


def figure(value: Any, error: Any = np.nan) -> str:
    """Four digits, or more where ``error`` is too small for four to show."""
    if value != value:
        return "-"
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    digits = 4
    if np.isfinite(value) and value != 0 and 0 < error < np.inf:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) + 2, 4, 15))
    if 1e4 <= abs(value) < 1e12:
        digits = max(digits, int(np.log10(abs(value))) + 1)
    return f"{value:.{digits}g}"


def is_long(rows: int) -> bool:
    return rows > 2 * _SHOWN_ROWS


def grid(names: tuple[Any, ...], columns: dict[str, Any], order: Any = None) -> list[list[str]]:
    """A header and a row for each outcome; if many, for the ends or the first of ``order``."""
    count, half = len(names), _SHOWN_ROWS // 2
    shown: Any = range(count)
    if is_long(count):
        ends = [*range(half), None, *range(count - half, count)]
        shown = ends if order is None else [*order[:_SHOWN_ROWS], None]
    flat = [np.ravel(values) for values in columns.values()]
    rows = [
        ["..."] * (len(flat) + 1)
        if at is None
        else [str(names[at]), *(figure(values[at].item()) for values in flat)]
        for at in shown
    ]
    return [["", *columns], *rows]


class Summarised(abc.ABC):
    @abc.abstractmethod
    def _report(self) -> Report: ...

    def summary(self) -> str:
        """What was done and what came out, as text."""
        return self._report().text()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._report().html()


class Report(NamedTuple):
    heading: str
    rows: list[Row]
    grid: list[list[str]]
    notes: tuple[str, ...]

    def text(self) -> str:
        width = max(len(label) for label, _ in self.rows)
        lines = [self.heading, *(f"  {label:{width}}  {value}" for label, value in self.rows)]
        if self.grid:
            widths = [max(map(len, column)) for column in zip(*self.grid, strict=True)]
            lines.append("")
            for name, *cells in self.grid:
                padded = map(str.rjust, cells, widths[1:])
                lines.append("  ".join(["", name.ljust(widths[0]), *padded]))
        for note in self.notes:
            lines.append(
                textwrap.fill(note, 88, initial_indent="  Note: ", subsequent_indent=" " * 8)
            )
        return "\n".join(lines)

    def html(self) -> str:
        from html import escape

        def row(cells: Iterable[str], tag: str, side: str) -> str:
            first, *rest = map(escape, cells)
            others = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{first}</th>{others}</tr>'

        parts = [f"<p><strong>{escape(self.heading)}</strong></p>"]
        parts.append(f"<table>{''.join(row(cells, 'td', 'left') for cells in self.rows)}</table>")
        if self.grid:
            body = "".join(row(cells, "td", "right") for cells in self.grid[1:])
            parts.append(f"<table>{row(self.grid[0], 'th', 'right')}{body}</table>")
        parts += [f"<p>Note: {escape(note)}</p>" for note in self.notes]
        # These classes keep notebooks from typesetting labels that hold dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
