"""Builds a model's matrices from the two sides of its formula."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._input.alignment import aligned, row_index
from .._input.arrays import Array, private_copy
from .._input.numbering import number
from .checks import check_cells, check_columns, check_size, remarks
from .coding import Coding
from .matrices import Matrices, kept_rows, read_responses
from .syntax import Reader, Variable, split
from .terms import RightSide, right_side
from .variables import Table, are_booleans


class Formula(NamedTuple):
    """A model's matrices under any contrasts."""

    coding: Coding
    uncentred: set[str]
    """The numeric predictors whose 0 is not their mean."""
    shared: dict[str, Any]
    """The fields of the matrices that do not depend on the contrasts."""

    def matrices(self, contrasts: str) -> Matrices:
        coding = self.coding._replace(contrasts=contrasts)
        design, columns, terms = coding.design(len(self.shared["responses"]))
        notes = tuple(remarks(terms, self.uncentred, coding.referenced()))
        return Matrices(design, columns=columns, terms=terms, remarks=notes, **self.shared)


def build(formula: str, frame: Any, y: Any, contrasts: str, omit: bool) -> Formula:
    sides, reader = split(formula, "~"), Reader(frame)
    if len(sides) != 2:
        raise SyntaxError("it needs matching brackets and one '~', such as 'y ~ a + b'")
    if bool(sides[0]) == (y is not None):
        raise SyntaxError("it needs a response, either left of '~' or as y=, but not both")
    responses = reader.responses(sides[0]) if y is None else []
    side = right_side(sides[1], reader, responses)
    check_size(len(side.terms))
    predictors = list(dict.fromkeys(itertools.chain(*side.terms)))
    strata = list(dict.fromkeys(itertools.chain(*side.error_terms)))
    _check_roles(responses, predictors, strata, side)

    checked = {name for variable in responses + predictors for name in variable.columns}
    checked -= {name for variable in predictors for name in variable.declared}
    checked -= {name for variable in strata for name in variable.columns}
    mentioned = [name for variable in responses for name in variable.columns] + side.columns
    if y is None:
        table = Table(reader, mentioned, checked, omit, {})
        response_names, response_values = _responses(responses, table)
    else:
        response_names, given = read_responses(aligned(y, [row_index(frame)], "y"), len(frame))
        table = Table(reader, mentioned, checked, omit, {"y": given})
        response_values = kept_rows(given, table.kept)
    values = _predictors(predictors, side, table)
    products = [tuple(part.name for part in term) for term in side.terms]
    coding = Coding(products, side.has_intercept, values, contrasts)
    factors, widths = coding.factors, {name: _width(each) for name, each in values.items()}
    check_columns(products, widths, set(factors), len(response_values))
    check_cells(products, factors)

    errors = {
        part.name: number(table.values(part, as_factor=True).array.codes, part.name).codes
        for part in strata
    }
    centred = ("center", "scale", "standardize", "poly")
    uncentred = {v.name for v in predictors if v.name not in factors and v.function not in centred}
    shared = {
        "responses": response_values,
        "response_names": response_names,
        "title": formula,
        "kept": table.kept,
        # Labels are read from it later, when the caller may have changed its own.
        "frame": private_copy(frame.clone()),
        "error_factors": errors,
        "error_terms": [tuple(part.name for part in term) for term in side.error_terms],
    }
    return Formula(coding, uncentred, shared)


def _check_roles(
    responses: list[Variable], predictors: list[Variable], strata: list[Variable], side: RightSide
) -> None:
    alone = {term[0][1:] for term in side.terms + side.error_terms if len(term) == 1}
    for variable in responses + predictors + strata:
        if not variable.columns:
            raise SyntaxError(f"{variable.name!r} uses no column of the frame")
    for response in responses:
        # Compared without their names, which cbind() can change.
        if response[1:] in alone:
            raise SyntaxError(f"the response {response.name!r} is also a term; remove it there")
    for variables in (responses, predictors, strata):
        for name, count in Counter(variable.name for variable in variables).items():
            if count > 1:
                raise SyntaxError(
                    f"{count} of its variables are called {name!r}; rename or drop one"
                )


def _responses(responses: list[Variable], table: Table) -> tuple[tuple[str, ...], Array]:
    columns: dict[str, Array] = {}
    for response in responses:
        name, values = response.name, table.values(response)
        if isinstance(values, pd.Series):
            if not are_booleans(values.cat.categories):
                label = values.tolist()[0]
                raise TypeError(
                    f"the response {name!r} holds labels such as {label!r}, not numbers"
                )
            values = values.to_numpy(float)
        if isinstance(values, dict):
            columns |= {f"{name}[{key}]": each for key, each in values.items()}
        else:
            columns[name] = values
    for name, values in columns.items():
        if not np.isfinite(values).all():
            raise ValueError(f"the response {name!r} has values that are infinite or undefined")
    matrix = np.column_stack(list(columns.values()))
    return tuple(columns), matrix[:, 0] if len(columns) == 1 else matrix


def _predictors(predictors: list[Variable], side: RightSide, table: Table) -> dict[str, Any]:
    predicted, basis_columns = {}, 0
    for variable in predictors:
        name, values = variable.name, table.values(variable)
        if isinstance(values, pd.Series):
            if _width(values) < 2:
                raise ValueError(f"the factor {name!r} has one level, {values.tolist()[0]!r}")
        elif variable in side.squared:
            raise ValueError(
                f"in a formula, {name!r} crossed with itself is just {name!r}; for a power, "
                f"write I({name}^2)"
            )
        elif isinstance(values, dict):
            basis_columns += len(values)
            check_size(basis_columns, int(table.kept.sum()))
        predicted[name] = values
    return predicted


def _width(values: Any) -> int:
    if isinstance(values, pd.Series):
        return len(values.cat.categories)
    return len(values) if isinstance(values, dict) else 1
