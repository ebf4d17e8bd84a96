"""Builds a model's matrices from the two sides of its formula."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from .._input.arrays import Array
from .._input.numbering import number
from .._options import extra
from .checks import check_cells, check_columns, check_size, remarks
from .matrices import Matrices, Term
from .syntax import Reader, Variable, split
from .terms import RightSide, right_side
from .variables import Table, are_booleans

formulaic = extra("formulaic", "models")
contrasts = formulaic.transforms.contrasts


def build(formula: str, frame: Any, omit: bool) -> Matrices:
    sides, reader = split(formula, "~"), Reader(frame)
    if len(sides) != 2:
        raise SyntaxError("it needs matching brackets and one '~', such as 'y ~ a + b'")
    responses = reader.responses(sides[0])
    side = right_side(sides[1], reader, responses)
    check_size(len(side.terms))
    predictors = list(dict.fromkeys(itertools.chain(*side.terms)))
    strata = list(dict.fromkeys(itertools.chain(*side.error_terms)))
    _check_roles(responses, predictors, strata, side)

    checked = {name for variable in responses + predictors for name in variable.columns}
    checked -= {name for variable in predictors for name in variable.declared}
    checked -= {name for variable in strata for name in variable.columns}
    mentioned = [name for variable in responses for name in variable.columns] + side.columns
    table = Table(reader, mentioned, checked, omit)
    response_names, response_values = _responses(responses, table)
    values = _predictors(predictors, side, table)
    factors = {name: each for name, each in values.items() if isinstance(each, pd.Series)}
    products = [tuple(part.name for part in term) for term in side.terms]
    rows = len(response_values)
    check_columns(products, {n: _width(each) for n, each in values.items()}, set(factors), rows)
    check_cells(products, factors)
    design, columns, terms = _design(products, side.has_intercept, values, rows)

    errors = {
        part.name: number(table.values(part, as_factor=True).array.codes, part.name).codes
        for part in strata
    }
    centred = ("center", "scale", "standardize", "poly")
    uncentred = {v.name for v in predictors if v.name not in factors and v.function not in centred}
    referenced = {name for name, each in factors.items() if _has_reference_level(each)}
    return Matrices(
        design,
        response_values,
        columns,
        terms,
        response_names,
        formula,
        table.kept,
        frame.clone(),
        errors,
        [tuple(part.name for part in term) for term in side.error_terms],
        tuple(remarks(terms, uncentred, referenced, errors)),
    )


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


def _has_reference_level(factor: Any) -> bool:
    coding = factor.attrs.get("contrasts")
    kind = coding if isinstance(coding, type) else type(coding)
    return issubclass(kind, contrasts.TreatmentContrasts)


def _design(
    products: list[tuple[str, ...]], has_intercept: bool, values: dict[str, Any], rows: int
) -> tuple[Array, list[str], list[Term]]:
    """formulaic codes a factor by contrasts or by a column for each level, as its term needs."""
    types = formulaic.parser.types
    # formulaic tells factors apart by their text, and a column may be called "1".
    intercept = [types.Term([types.Factor(" 1 ", eval_method="literal")])] * has_intercept
    terms = [types.Term(map(types.Factor, product)) for product in products]
    context = {
        name: contrasts.C(each, **{"contrasts": contrasts.SumContrasts(), **each.attrs})
        if isinstance(each, pd.Series)
        else each
        for name, each in values.items()
    }
    with np.errstate(all="ignore"):
        matrix = formulaic.Formula(intercept + terms, _ordering="none").get_model_matrix(
            pd.DataFrame(index=range(rows)), context=context, output="numpy", na_action="ignore"
        )
    widths = [len(term.columns) for term in matrix.model_spec.structure[len(intercept) :]]
    bounds = itertools.pairwise(itertools.accumulate(widths, initial=len(intercept)))
    spans = [
        Term(":".join(product), range(start, stop), product)
        for product, (start, stop) in zip(products, bounds, strict=True)
        if stop > start
    ]
    return np.asarray(matrix, np.float64), list(matrix.model_spec.column_names), spans
