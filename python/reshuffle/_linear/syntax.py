"""Rewrites a formula as R users type it into one that formulaic reads the same way."""

from __future__ import annotations

import itertools
import keyword
import re
from typing import Any

_QUOTED = r"""'[^']*'|"[^"]*"|`([^`]*)`"""
# Quoted text, a quoted name, a number, or a name that may hold dots.
_TOKEN = re.compile(_QUOTED + r"|\d[\w.]*|([^\W\d][\w.]*|\.)")


def rewritten(formula: str, columns: list[Any]) -> tuple[str, list[str]]:
    """The formula for formulaic, and the columns that it mentions."""
    response, predictors = formula.split("~")
    text = f"{_responses(response.strip())} ~ {predictors}"
    known, used = set(columns), dict[str, None]()

    def quote(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name == ".":
            used.update(dict.fromkeys(columns))
        if text[match.end() :].lstrip().startswith("("):
            return "C" if name in ("factor", "as.factor") else match[0]
        if name not in known:
            return match[0]
        used[name] = None
        return f"`{name}`" if "." in name or keyword.iskeyword(name) else match[0]

    return _TOKEN.sub(quote, text), list(used)


def _outermost(text: str) -> str:
    """``text`` with whatever is quoted or bracketed blanked out."""
    bare = re.sub(_QUOTED, lambda match: " " * len(match[0]), text)
    depths = itertools.accumulate((each in "([{") - (each in ")]}") for each in bare)
    return "".join(" " if depth else each for each, depth in zip(bare, depths, strict=True))


def _responses(text: str) -> str:
    """As terms, ``post - pre`` would be ``post`` alone, so a response is read as arithmetic."""
    if bound := re.fullmatch(r"cbind\((.*)\)", text, re.DOTALL):
        commas = [at for at, each in enumerate(_outermost(bound[1])) if each == ","]
        ends = itertools.pairwise([-1, *commas, len(bound[1])])
        return " + ".join(_arithmetic(bound[1][start + 1 : end].strip()) for start, end in ends)
    parts = _outermost(text).split("+")
    is_list = not text.startswith("(") and not re.search(r"[-*/^:%]", "".join(parts))
    has_number = any(re.fullmatch(r"\s*[\d.]+\s*", part) for part in parts)
    return text.replace("^", "**") if is_list and not has_number else _arithmetic(text)


def _arithmetic(text: str) -> str:
    is_plain = not text.startswith("(") and not re.search(r"[-+*/^:%]", _outermost(text))
    return (text if is_plain else f"I({text})").replace("^", "**")
