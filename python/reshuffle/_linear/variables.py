"""The values of a formula's variables, in the rows that the model keeps."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._input.arrays import Array, as_numbers, holds_numbers, of_series, widened
from .._input.labels import as_floats
from .._input.numbering import listed, number
from .._options import extra
from .checks import check_factor
from .functions import categorical, evaluate, factor, is_factor
from .matrices import complete_rows
from .syntax import Reader, Variable

formulaic = extra("formulaic", "models")

_FAILURES = (ValueError, TypeError, ArithmeticError, LookupError, AttributeError, NameError)


class Table:
    """The columns that a formula mentions. Those in ``checked`` must not be factors by mistake.

    A row that is missing in one of the ``others``, arrays under their titles, is missing too.
    """

    def __init__(
        self,
        reader: Reader,
        names: Iterable[str],
        checked: set[str],
        omit: bool,
        others: dict[str, Any],
    ) -> None:
        self._columns: dict[str, Any] = {}
        self._gaps: dict[str, Array] = {}
        marked = dict(others)
        for name in dict.fromkeys(names):
            series, title = reader.frame.get_column(reader.columns[name]), f"column {name!r}"
            self._columns[name], marked[title] = _read(series, title, name, name in checked)
            self._gaps[name] = np.isnan(marked[title])
        self.kept = complete_rows(marked, omit)

    def values(self, variable: Variable, as_factor: bool = False) -> Any:
        """A categorical series for a factor; else floats, or a dict of them for many columns."""
        # As in R, scale(x) and the like see every row that has an x.
        rows = ~np.any([self._gaps[name] for name in variable.columns], axis=0)
        kept = self.kept[rows]
        columns = [self._columns[name][rows] for name in variable.columns]
        try:
            if variable.code is None:
                values = columns[0]
            else:
                values = evaluate(variable.code, [*map(_operand, columns)])
            if not as_factor and (isinstance(values, dict) or np.ndim(values) == 2):
                basis = formulaic.utils.cast.as_columns(values)
                # In place, since a spline's dict says whether it spans the intercept.
                basis.update({key: _numbers(each, kept) for key, each in basis.items()})
                return basis
            _check_length(values, kept)
            if not (as_factor or is_factor(values)):
                return _numbers(values, kept)
            coded = pd.Series(factor(values).array[kept].remove_unused_categories())
            coded.attrs = getattr(values, "attrs", {})
            return coded
        except _FAILURES as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"{variable.name!r} in the formula cannot be used: {error}; correct it, or compute "
                "it as a column of the frame"
            ) from None


def _read(series: Any, title: str, name: str, is_checked: bool) -> tuple[Any, Array]:
    """A column's values, and floats that are NaN where it is missing."""
    if holds_numbers(series) and (floats := _exact_floats(series, title)) is not None:
        return floats, floats
    labels = number(series, title)
    if holds_numbers(series):
        exact = np.array([*listed(labels.levels), None], object)
        return exact[np.minimum(labels.codes, len(exact) - 1)], as_floats(labels)
    if is_checked:
        check_factor(name, series, labels)
    return categorical(labels, title).array, as_floats(labels)


def _exact_floats(series: Any, title: str) -> Array | None:
    """None for integers or decimals so large that floats could merge them."""
    try:
        floats = widened(as_numbers(of_series(series, title), title)).astype(np.float64)
    except ValueError:
        return None
    if series.dtype.is_float() or not (abs(floats) >= 2**53).any():
        return floats
    return floats if all(isinstance(value, float) for value in series.to_list()) else None


def _operand(values: Any) -> Any:
    is_boolean = isinstance(values, pd.Categorical) and are_booleans(values.categories)
    return pd.Series(values, dtype=bool if is_boolean else values.dtype)


def are_booleans(levels: Iterable[Any]) -> bool:
    return all(isinstance(level, bool | np.bool_) for level in levels)


def _check_length(values: Any, kept: Array) -> None:
    if np.shape(values) != kept.shape:
        raise ValueError("it must give one value for each row")


def _numbers(values: Any, kept: Array) -> Array:
    _check_length(values, kept)
    return as_numbers(np.asarray(values)[kept], "it").astype(np.float64)
