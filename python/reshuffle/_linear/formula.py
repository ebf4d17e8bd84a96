"""A model's matrices from a formula and a frame."""

from __future__ import annotations

import itertools
import keyword
import math
import re
from typing import Any

import numpy as np

from .._input.arrays import Array, as_numbers, is_frame, of_series, widened, wrap
from .._input.frames import column
from .._input.labels import as_floats, number, ordered
from .._options import extra
from .matrices import Matrices, Term, complete_rows, omits

# Quoted text, a quoted name, a number, or a name that may hold dots.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|\d[\w.]*|([^\W\d][\w.]*|\.)""")
_MAX_ENTRIES = 5 * 10**8
_MAX_COLUMNS = 2000


def of_formula(formula: str, data: Any, nan_policy: str) -> Matrices:
    formulaic = extra("formulaic", "models")
    if not isinstance(formula, str) or formula.count("~") != 1:
        raise ValueError(f"formula must be text such as 'y ~ a + b'; got {formula!r}")
    frame = wrap(data)
    if not is_frame(frame):
        raise TypeError("data must be a pandas, polars or Arrow frame; for arrays, use from_arrays")
    text, used = _quoted(formula, frame.columns)
    try:
        return _materialised(formulaic, formula, text, frame, used, omits(nan_policy))
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        if unknown := re.search(r"NameError: (?:name )?[`']([^`']+)", str(error)):
            column(frame, unknown[1], "in the formula, the name")
        raise ValueError(f"the formula {formula!r} cannot be used: {error}") from None


def _quoted(formula: str, columns: list[Any]) -> tuple[str, list[str]]:
    """The formula with R-style column names in backticks, and the columns that it mentions."""
    known, used = set(columns), dict[str, None]()

    def quote(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name == ".":
            used.update(dict.fromkeys(columns))
        if name not in known or formula[match.end() :].lstrip().startswith("("):
            return match[0]
        used[name] = None
        return f"`{name}`" if "." in name or keyword.iskeyword(name) else match[0]

    return _TOKEN.sub(quote, formula), list(used)


def _is_factor(series: Any) -> bool:
    if series.dtype.is_numeric():
        return False
    if type(series.dtype).__name__ != "Object":
        return True
    return any(isinstance(value, str | bool) for value in series.to_list())


def _materialised(
    formulaic: Any, formula: str, text: str, frame: Any, used: list[str], omit: bool
) -> Matrices:
    import pandas as pd

    context: dict[str, Any] = {"__formulaic_variables_available__": used}
    parsed = formulaic.Formula.from_spec(text, context=context)
    if not isinstance(getattr(parsed, "rhs", None), formulaic.formula.SimpleFormula) or not len(
        parsed.lhs
    ):
        raise ValueError(f"formula needs a response, '~' and terms; got {formula!r}")
    fixed, error_terms = _without_errors(formulaic, parsed.rhs, frame)
    if not used:
        column(frame, str(parsed.lhs), "in the formula, the name")

    factors, values = {}, dict[str, Array]()
    for name in used:
        series, title = frame.get_column(name), f"column {name!r}"
        if _is_factor(series):
            factors[name] = number(series, title)
            values[name] = as_floats(factors[name])
        else:
            values[name] = widened(as_numbers(of_series(series, title), title))
    kept = complete_rows({f"column {name!r}": array for name, array in values.items()}, omit)
    table = {name: array[kept] for name, array in values.items()}
    errors = {name: number(table[name], name).codes for term in error_terms for name in term}
    for name, labels in factors.items():
        levels, codes = ordered(labels, None, name)
        places = np.argsort(codes)[labels.codes[kept]]
        table[name] = pd.Categorical.from_codes(places, levels).remove_unused_categories()

    coded = _sum_coded(formulaic)
    responses = _responses(formulaic, parsed.lhs, pd.DataFrame(table), factors)
    _check_size(fixed, table, int(kept.sum()))
    # A factor is looked up in the context, where it carries its contrasts.
    context = {"C": coded, **{name: coded(table[name]) for name in factors}}
    numeric = pd.DataFrame(
        {name: table[name] for name in used if name not in factors}, index=range(kept.sum())
    )
    with np.errstate(all="ignore"):
        matrix = formulaic.Formula(fixed, _ordering="none").get_model_matrix(
            numeric, context=context, output="numpy", na_action="ignore"
        )
    spec, design = matrix.model_spec, np.array(matrix, np.float64)
    terms = [
        Term(_plain(term), range(places[0], places[-1] + 1), tuple(map(_plain, term.factors)))
        for term, places in spec.term_indices.items()
        if term.degree and places
    ]
    levels = _levels(spec, factors, table)
    _check_cells(terms, levels)
    return Matrices(
        design,
        responses[0],
        [*map(_plain, spec.column_names)],
        terms,
        responses[1],
        formula,
        kept,
        frame.clone(),
        errors,
        error_terms,
        tuple(_remarks(terms, levels)),
    )


def _plain(name: Any) -> str:
    return str(name).replace("`", "")


def _sum_coded(formulaic: Any) -> Any:
    contrasts = formulaic.transforms.contrasts

    def coded(values: Any, coding: Any = None, **options: Any) -> Any:
        plain = getattr(values, "__wrapped__", values)
        return contrasts.C(
            plain, coding or options.pop("contrasts", contrasts.SumContrasts()), **options
        )

    return coded


def _without_errors(
    formulaic: Any, terms: Any, frame: Any
) -> tuple[list[Any], list[tuple[str, ...]]]:
    """The fixed terms, and the factors of each term inside ``Error()``."""
    declared = [
        term for term in terms if any(str(part.expr).startswith("Error(") for part in term.factors)
    ]
    if not declared:
        return list(terms), []
    if len(declared) > 1 or len(declared[0].factors) > 1:
        raise ValueError("a formula takes one Error() term, added to the others")
    inner = formulaic.Formula(declared[0].factors[0].expr.removeprefix("Error"))
    if not isinstance(inner, formulaic.formula.SimpleFormula):
        raise ValueError("Error() takes columns joined by /, * and +, such as Error(subject/time)")
    error_terms = [tuple(part.expr for part in term.factors) for term in inner if term.degree]
    for name in itertools.chain.from_iterable(error_terms):
        column(frame, name, "in Error(), the name")
    if not error_terms:
        raise ValueError("Error() needs a column, such as Error(block)")
    return [term for term in terms if term is not declared[0]], error_terms


def _responses(
    formulaic: Any, terms: Any, table: Any, factors: dict[str, Any]
) -> tuple[Array, tuple[str, ...]]:
    for name in (part.expr for term in terms for part in term.factors if part.expr in factors):
        if table[name].cat.categories.dtype != bool:
            raise TypeError(
                f"the response {name!r} holds labels such as {table[name][0]!r}, not numbers"
            )
        table[name] = table[name].astype(float)
    with np.errstate(all="ignore"):
        matrix = terms.get_model_matrix(table, output="numpy", na_action="ignore")
    values, names = np.array(matrix, np.float64), tuple(map(_plain, matrix.model_spec.column_names))
    for name in np.array(names)[~np.isfinite(values).all(axis=0)].tolist():
        raise ValueError(f"the response {name!r} has values that are infinite or undefined")
    return (values[:, 0].copy() if len(names) == 1 else values), names


def _check_size(terms: list[Any], table: dict[str, Any], rows: int) -> None:
    """Refuses a matrix that is too large before it is built."""

    def width(factor: Any) -> int:
        inner = re.fullmatch(r"C\(`?([^`,()]+)`?(,.*)?\)", factor.expr)
        values = table.get(inner[1] if inner else factor.expr)
        is_factor = values is not None and (inner or hasattr(values, "categories"))
        return max(1, len(set(values)) - 1) if is_factor else 1

    columns = sum(math.prod(map(width, term.factors)) for term in terms)
    if columns > _MAX_COLUMNS or columns * rows > _MAX_ENTRIES:
        raise ValueError(
            f"the model has about {columns:,} columns of {rows:,} rows, over the limit of "
            f"{_MAX_COLUMNS:,} columns or {_MAX_ENTRIES:.0e} entries; a factor with many levels "
            "belongs in Error(), and numbers held as text need converting"
        )


def _levels(spec: Any, factors: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """The values of each categorical predictor; None for one that an expression makes."""
    levels = {}
    for name, (kind, state) in spec.encoder_state.items():
        if kind.value != "categorical":
            continue
        if name not in factors and not name.startswith("C("):
            raise ValueError(f"write C({name}), so that this factor gets sum-to-zero contrasts")
        if len(state["categories"]) < 2:
            raise ValueError(f"the factor {name!r} has one level, {state['categories'][0]!r}")
        levels[_plain(name)] = table.get(re.sub(r"^C\(([^,()]+).*", r"\1", _plain(name)))
    return levels


def _check_cells(terms: list[Term], levels: dict[str, Any]) -> None:
    for term in terms:
        crossed = [levels[name] for name in term.predictors if levels.get(name) is not None]
        if len(crossed) < 2:
            continue
        seen = set(zip(*(np.asarray(values).tolist() for values in crossed), strict=True))
        every = itertools.product(
            *(sorted({cell[at] for cell in seen}, key=str) for at in range(len(crossed)))
        )
        if empty := next((cell for cell in every if cell not in seen), None):
            raise ValueError(
                f"the term {term.name!r} has an empty cell, {empty!r}, so it cannot be estimated; drop the interaction, or merge levels"
            )


def _remarks(terms: list[Term], levels: dict[str, Any]) -> list[str]:
    crossed = (name for term in terms if len(term.predictors) > 1 for name in term.predictors)
    numeric = [
        name
        for name in dict.fromkeys(crossed)
        if name not in levels and not name.startswith(("center(", "scale(", "poly("))
    ]
    if not numeric:
        return []
    return [
        f"Numeric predictors are not centred: the terms under an interaction with "
        f"{', '.join(numeric)} are taken where it is 0. Write center({numeric[0]}) for its mean."
    ]
