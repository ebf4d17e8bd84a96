"""Reads the variables of a formula: columns, and expressions as R or Python users type them."""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from .._input.frames import column
from .functions import FUNCTIONS

_FACTOR_CALLS = ("C", "factor", "as.factor")
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
# Python's words for these have R's precedence; its own symbols do not.
_OPERATORS = {"^": "**", "&": " and ", "|": " or ", "!": " not "}
_WAYS_OUT = {
    "offset": "subtract the offset from the response, as in 'y - exposure ~ x'",
    "cbind": "it must be the whole left side; on the right, join the columns with +",
    "Error": "a formula takes one Error() term, added to the others",
    "is.na": "rows with missing values never reach a formula, so fill them in the frame",
    "%in%": "write np.isin(g, ['a', 'b'])",
    "%%": "write np.mod(a, b)",
    "%/%": "write np.floor_divide(a, b)",
}


class Variable(NamedTuple):
    """A column or an expression. The terms of a formula are products of variables."""

    name: str
    columns: tuple[str, ...]
    code: str | None = None
    """Python in which ``_0``, ``_1``, ... are the columns; None for a bare column."""
    function: str = ""
    """The outermost function."""
    declared: frozenset[str] = frozenset()
    """The columns that stand inside ``C()``."""


def is_name_part(letter: str) -> bool:
    return letter == "." or f"a{letter}".isidentifier()


def words_of(text: str) -> Iterator[str]:
    """Names, numbers, quoted text, operators and spaces, which together make up ``text``.

    formulaic's tokens stop at a function's bracket, and Python's break names such as ``x.1``.
    """
    start = 0
    while start < len(text):
        first, end = text[start], start + 1
        if first in "'\"`":
            while end < len(text) and text[end] != first:
                end += 2 if text[end] == "\\" and first != "`" else 1
            if (end := end + 1) > len(text):
                raise SyntaxError(f"a quote, {first}, is not closed")
        elif is_name_part(first):
            while end < len(text) and is_name_part(text[end]):
                end += 1
        else:
            longer = ("%in%", "%%", "%/%", "==", "!=", "**")
            end = start + len(next((op for op in longer if text.startswith(op, start)), first))
        yield text[start:end]
        start = end


def split(text: str, separator: str) -> list[str]:
    """The parts of ``text`` between the separators that no bracket or quote encloses."""
    parts, depth = [list[str]()], 0
    for word in words_of(text):
        depth += _DEPTH.get(word, 0)
        if word == separator and not depth:
            parts.append([])
        else:
            parts[-1].append(word)
    return ["".join(part).strip() for part in parts]


def inside(function: str, text: str) -> str | None:
    """The arguments, if ``text`` is one call of ``function``."""
    name, _, rest = text.partition("(")
    if name.strip() != function or not rest.endswith(")"):
        return None
    depths = itertools.accumulate(_DEPTH.get(word, 0) for word in words_of(rest[:-1]))
    return rest[:-1] if min(depths, default=0) >= 0 else None


class Reader:
    """Reads variables, knowing which names are columns of a frame."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.columns = {str(label): label for label in frame.columns}

    def column(self, name: str) -> Variable:
        if name not in self.columns:
            column(self.frame, name, "in the formula, the name")
        return Variable(name, (name,))

    def responses(self, text: str) -> list[Variable]:
        """Many for ``cbind(a, b)`` and ``a + b``; any other arithmetic is one."""
        if (arguments := inside("cbind", text)) is not None:
            return [self._named(argument) for argument in split(arguments, ",")]
        parts = split(text, "+")
        if all(map(self._is_operand, parts)):
            return [self._response(part) for part in parts]
        return [self._response(text)]

    def _is_operand(self, text: str) -> bool:
        """Whether ``text`` is a name or a call, with no operator around it."""
        words = [word for word in words_of(text) if not word.isspace()]
        depths = itertools.accumulate(_DEPTH.get(word, 0) for word in words)
        outer = [word for word, depth in zip(words, depths, strict=True) if not depth]
        is_name = bool(words) and words[0] != "(" and not _is_number(words[0])
        return is_name and all(is_name_part(word[0]) or word[0] in "`)]}" for word in outer)

    def _named(self, argument: str) -> Variable:
        name, *value = split(argument, "=")
        if len(value) == 1 and self._is_operand(name):
            return self._response(value[0])._replace(name=name.strip("`'\""))
        return self._response(argument)

    def _response(self, text: str) -> Variable:
        if not text:
            raise SyntaxError("it needs a response, '~' and terms")
        if text[0] == "{" and text[-1] == "}" and self._is_operand(text):
            return self.expression(text[1:-1])
        return self.expression(text if self._is_operand(text) else f"I({text})")

    def expression(self, text: str) -> Variable:
        words, aliases = [word for word in words_of(text) if not word.isspace()], dict[str, str]()
        # A lambda or a comprehension brings names of its own.
        has_locals = any(word in ("lambda", "for") and word not in self.columns for word in words)
        python, spaced = [], iter([*words[1:], ""])
        for word in words_of(text):
            following = "" if word.isspace() else next(spaced)
            name, rest = self._translated(word, following, has_locals)
            alias = "" if name is None else aliases.setdefault(name, f"_{len(aliases)}")
            python.append(alias + rest)
        try:
            tree = _Logic().visit(ast.parse(f"({''.join(python)})", mode="eval").body)
        except SyntaxError:
            raise SyntaxError(f"{text!r} is not an expression that Python can read") from None
        return _variable(tree, {alias: name for name, alias in aliases.items()})

    def _translated(self, word: str, following: str, has_locals: bool) -> tuple[str | None, str]:
        """The column that ``word`` starts with, if any, and the Python for the rest of it."""
        is_call = following == "("
        if word in _WAYS_OUT and (is_call or word[0] == "%"):
            raise SyntaxError(f"{word} is not available here; {_WAYS_OUT[word]}")
        if not (is_name_part(word[0]) or word[0] == "`") or _is_number(word) or following == "=":
            return None, _OPERATORS.get(word, word)
        if word[0] == "`" or (word in self.columns and not is_call):
            name = self.column(word.strip("`")).name
            if following == "[":
                raise SyntaxError(f"R counts rows from 1 and Python from 0; write {name}.iloc[...]")
            return name, ""
        root = word.partition(".")[0]
        if word in FUNCTIONS or root in ("np", "contr", "as"):
            return None, "as_" + word[3:] if root == "as" and word in FUNCTIONS else word
        # An attribute, as in cat.weight.mean().
        for at in reversed(range(len(word))):
            is_attribute = word[at] == "." and hasattr(pd.Series, word[at + 1 :].partition(".")[0])
            if is_attribute and word[:at] in self.columns:
                return word[:at], word[at:]
        if word[0] == "." and word != ".":
            return None, word
        if has_locals or keyword.iskeyword(word) or (is_call and hasattr(builtins, word)):
            return None, word
        if is_call:
            raise SyntaxError(f"there is no function {word}(); compute it as a column of the frame")
        return (None, word) if word in ("int", "float", "str") else (self.column(word).name, "")


def _is_number(word: str) -> bool:
    return word.removeprefix(".")[:1].isdigit()


class _Logic(ast.NodeTransformer):
    """Turns ``and``, ``or`` and ``not``, once parsed, into operators that work row by row."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        result, *others = map(self.visit, node.values)
        for other in others:
            operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
            result = ast.BinOp(result, operator, other)
        return result  # type: ignore[no-any-return]

    def visit_Not(self, node: ast.Not) -> ast.unaryop:
        return ast.Invert()


def _variable(tree: ast.expr, columns: dict[str, str]) -> Variable:
    if isinstance(tree, ast.Name) and tree.id in columns:
        return Variable(columns[tree.id], (columns[tree.id],))
    code, declared = ast.unparse(tree), set[str]()
    # The walk meets a call before its arguments, which still have their aliases then.
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            node.func.id = node.func.id.replace("as_", "as.")
            if node.func.id in _FACTOR_CALLS:
                names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
                declared.update(columns[name] for name in names if name in columns)
                node.func.id = "C" if len(node.args) == 1 else node.func.id
        elif isinstance(node, ast.Name):
            node.id = columns.get(node.id, node.id)
    function = ast.unparse(tree.func) if isinstance(tree, ast.Call) else ""
    return Variable(ast.unparse(tree), (*columns.values(),), code, function, frozenset(declared))
