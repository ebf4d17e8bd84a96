"""The functions that a formula may call, with the meanings that they have in R.

Columns arrive as pandas series without missing values: floats, booleans or categoricals. Integers
beyond 2**53 stay Python objects, so that ids remain distinct.
"""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._input.arrays import Array, as_numbers, holds_numbers
from .._input.labels import ordered, quoted
from .._input.numbering import MISSING, Labels, number
from .._options import extra
from .checks import check_size

_TRANSFORMS = extra("formulaic", "models").transforms.TRANSFORMS


def categorical(labels: Labels, title: str) -> Any:
    """A factor whose levels are in their declared order, or else sorted."""
    levels, codes = ordered(labels.levels, labels.categories, None, title)
    levels = [level.item() if isinstance(level, np.str_ | np.number) else level for level in levels]
    places = np.append(np.argsort(codes), -1)[np.minimum(labels.codes, len(codes))]
    return pd.Series(pd.Categorical.from_codes(places, pd.Index(levels, tupleize_cols=False)))


def is_factor(values: Any) -> bool:
    """Whether these are labels or booleans."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return True
    return not holds_numbers(np.asarray(values))


def factor(values: Any, levels: Any = None) -> Any:
    if not isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        labels = number(_as_typed(np.asarray(values)), "the factor")
        if (labels.codes == MISSING).any():
            raise ValueError("some of its values are undefined")
        values = categorical(labels, "the factor")
    values = pd.Series(values)
    if levels is None:
        return values
    present = values.cat.categories.tolist()
    # As in R, "10" names the level 10.
    matches = {str(level): level for level in present} | {level: level for level in present}
    order = [matches[level] for level in levels if level in matches]
    if absent := set(present).difference(order):
        raise ValueError(f"levels lacks {quoted([each for each in present if each in absent])}")
    return values.cat.reorder_categories(order)


def _as_typed(values: Array) -> Array:
    """Whole floats as integers, and others to R's 15 digits, so that 0.1 + 0.2 is the level 0.3."""
    if values.dtype.kind != "f":
        return values
    if (values % 1 == 0).all():
        return values.astype(np.int64) if (abs(values) < 2**53).all() else values
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.15g}") for value in distinct.tolist()])[places]


def _coded(values: Any, contrasts: Any = None, *, levels: Any = None, **options: Any) -> Any:
    coded = factor(values, levels).copy()
    coded.attrs = options if contrasts is None else {"contrasts": contrasts, **options}
    return coded


def _relevel(values: Any, ref: Any) -> Any:
    levels = factor(values).cat.categories.tolist()
    if ref not in (names := [*map(str, levels)]):
        raise ValueError(f"ref must be a level in quotes, one of {quoted(names)}; got {ref!r}")
    return factor(values, sorted(levels, key=lambda level: str(level) != ref))


def _interaction(*factors: Any, sep: str = ".", drop: bool = True) -> Any:
    """Empty cells are always dropped: R gives them no coefficient either."""
    crossed = [factor(each).array for each in factors]
    # The first factor varies fastest.
    codes = np.column_stack([each.codes for each in reversed(crossed)])
    _, rows, places = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    names = [sep.join(str(each[row]) for each in crossed) for row in rows]
    return pd.Series(pd.Categorical.from_codes(places.ravel(), names))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    if np.isnan(test := _floats(test)).any():
        raise ValueError("the test is undefined in some rows")
    branches = (np.asarray(branch, object) for branch in (yes, no))
    chosen = pd.Series(np.where(test != 0, *branches), dtype=object)
    if all(np.asarray(branch).dtype == bool for branch in (yes, no)):
        return chosen.astype(bool)
    if any(isinstance(value, str) for value in chosen):
        return factor(chosen)
    return _narrowed(chosen)


def _narrowed(numbers: Any) -> Any:
    """A series of Python numbers as floats, unless that could merge large integers."""
    floats = numbers.astype(float)
    return numbers if (abs(floats[np.isfinite(floats)]) >= 2**53).any() else floats


def _floats(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype != bool and is_factor(values):
        raise TypeError("it needs numbers, not labels")
    floats = as_numbers(array, "it")
    return pd.Series(floats) if floats.ndim == 1 else floats[()]


def _log(x: Any, base: Any = None) -> Any:
    return np.log(_floats(x)) / (1 if base is None else np.log(_floats(base)))


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    # One argument only, since NumPy would write its result into a second.
    return lambda x: function(_floats(x))


def _basis(name: str) -> Callable[..., Any]:
    """formulaic's ``poly`` or a spline, whose size is checked before it is built."""

    def basis(x: Any, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(_TRANSFORMS[name]).bind(x, *arguments, **options).arguments
        sizes = [given[option] for option in ("degree", "df") if given.get(option) is not None]
        if not all(isinstance(size, int | np.integer) for size in sizes):
            raise TypeError("it takes one column, and whole numbers as degree and df")
        check_size(max([*sizes, np.size(given.get("knots", ()))]), len(x))
        if name == "poly" and not given.get("raw") and max([1, *sizes]) >= len(np.unique(x)):
            raise ValueError("the degree must be less than the number of distinct values")
        return _TRANSFORMS[name](_floats(x), *arguments, **options)

    return basis


_UFUNCS = "sqrt exp exp2 expm1 log2 log10 log1p abs sign floor trunc sin cos tan sinh cosh tanh"
_REDUCTIONS = "mean median sum min max"
_OF_NUMBERS: dict[str, Any] = {
    **{name: getattr(np, name) for name in f"{_UFUNCS} {_REDUCTIONS}".split()},
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "ceiling": np.ceil,
    "exp10": lambda x: 10**x,
    "sd": functools.partial(np.std, ddof=1),
    "var": functools.partial(np.var, ddof=1),
    "as.numeric": np.positive,
    "as.integer": np.trunc,
}
_KEPT = "np I center scale standardize lag contr Treatment Poly Sum Helmert Diff"
FUNCTIONS: dict[str, Any] = {
    **{name: _TRANSFORMS[name] for name in _KEPT.split()},
    **{name: _basis(name) for name in ("poly", "bs", "cr", "cs", "cc")},
    **{name: _of_numbers(function) for name, function in _OF_NUMBERS.items()},
    **{"TRUE": True, "FALSE": False, "T": True, "F": False, "pi": math.pi, "Inf": math.inf},
    "log": _log,
    "round": lambda x, digits=0: np.round(_floats(x), digits),
    "pmin": lambda *columns: functools.reduce(np.minimum, map(_floats, columns)),
    "pmax": lambda *columns: functools.reduce(np.maximum, map(_floats, columns)),
    "c": lambda *items: list(items),
    "C": _coded,
    "factor": factor,
    "as.factor": factor,
    "relevel": _relevel,
    "interaction": _interaction,
    "ifelse": _ifelse,
}


def _counted(values: Any) -> Any:
    """Booleans as 0 and 1, as R's arithmetic reads them. To NumPy, True + True is True."""
    return values.astype(float) if getattr(values, "dtype", None) == np.bool_ else values


def _compared(left: Any, right: Any) -> Any:
    """``left``, unless Python would answer False where R converts, or gives no answer."""
    if any(np.any(pd.isna(each)) for each in (left, right)):
        raise ValueError("it compares values that are undefined")
    if len({isinstance(np.asarray(each).flat[0], str) for each in (left, right)}) > 1:
        raise TypeError("it compares text with other values, so quotes are missing or astray")
    return left


class _Operands(ast.NodeTransformer):
    """Passes the operands of arithmetic and comparisons through the two functions above."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.BitAnd | ast.BitOr):
            node.left, node.right = _call("_counted", node.left), _call("_counted", node.right)
        elif isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Invert):
            node.operand = _call("_counted", node.operand)
        elif isinstance(node, ast.Compare) and not isinstance(node.ops[0], ast.In | ast.NotIn):
            node.left = _call("_compared", node.left, node.comparators[0])
        return node


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def evaluate(code: str, columns: list[Any]) -> Any:
    """The value of a variable's ``code``."""
    tree = ast.fix_missing_locations(_Operands().visit(ast.parse(code, mode="eval")))
    names = {name.replace(".", "_"): function for name, function in FUNCTIONS.items()}
    names |= {f"_{at}": values for at, values in enumerate(columns)}
    with np.errstate(all="ignore"):
        return eval(
            compile(tree, "<formula>", "eval"),
            names | {"_counted": _counted, "_compared": _compared},
        )
