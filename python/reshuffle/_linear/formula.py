"""A model's matrices from a formula and a frame."""

from __future__ import annotations

import itertools
import re
from typing import Any

import numpy as np

from .._input.arrays import Array, as_numbers, is_frame, of_series, widened, wrap
from .._input.frames import column
from .._input.labels import as_floats, ordered
from .._input.numbering import number
from .._options import extra
from .checks import check_cells, check_factor, check_size, remarks
from .matrices import Matrices, Term, complete_rows, omits
from .syntax import rewritten


def of_formula(formula: str, data: Any, nan_policy: str) -> Matrices:
    formulaic = extra("formulaic", "models")
    if not isinstance(formula, str) or formula.count("~") != 1:
        raise ValueError(f"formula must be text such as 'y ~ a + b'; got {formula!r}")
    frame = wrap(data)
    if not is_frame(frame):
        raise TypeError("data must be a pandas, polars or Arrow frame; for arrays, use from_arrays")
    text, used = rewritten(formula, frame.columns)
    try:
        return _materialised(formulaic, formula, text, frame, used, omits(nan_policy))
    except (formulaic.errors.FormulaicError, SyntaxError, LookupError) as error:
        if unknown := re.search(r"NameError: (?:name )?[`']([^`']+)", str(error)):
            column(frame, unknown[1], "in the formula, the name")
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        raise ValueError(f"the formula {formula!r} cannot be used: {cause}") from None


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

    def mentioned(function: str) -> set[str]:
        calls = " ".join(re.findall(rf"\b{function}\((?:[^()]|\([^()]*\))*\)", text))
        return {name for name in used if re.search(rf"\b{re.escape(str(name))}\b", calls)}

    # A dot stands for every other column, but not for those that make the error strata.
    strata = mentioned("Error")
    free = [name for name in used if name not in strata]
    context: dict[str, Any] = {"__formulaic_variables_available__": free}
    parsed = formulaic.Formula.from_spec(text, context=context)
    if not isinstance(getattr(parsed, "rhs", None), formulaic.formula.SimpleFormula) or not len(
        parsed.lhs
    ):
        raise ValueError(f"formula needs a response, '~' and terms; got {formula!r}")
    fixed, error_terms = _without_errors(formulaic, parsed.rhs, frame)
    if not used:
        column(frame, str(parsed.lhs), "in the formula, the name")

    factors, values, declared = {}, dict[str, Array](), mentioned("(?:C|Error)")
    for name in used:
        series, title = frame.get_column(name), f"column {name!r}"
        if _is_factor(series):
            factors[name] = number(series, title)
            values[name] = as_floats(factors[name])
            if name not in declared:
                check_factor(name, series, factors[name])
        else:
            values[name] = widened(as_numbers(of_series(series, title), title))
    kept = complete_rows({f"column {name!r}": array for name, array in values.items()}, omit)
    table = {name: array[kept] for name, array in values.items()}
    errors = {name: number(table[name], name).codes for term in error_terms for name in term}
    for name, labels in factors.items():
        categories, codes = ordered(labels.levels, labels.categories, None, name)
        places = np.argsort(codes)[labels.codes[kept]]
        table[name] = pd.Categorical.from_codes(places, categories).remove_unused_categories()

    coded = _sum_coded(formulaic)
    responses = _responses(formulaic, parsed.lhs, pd.DataFrame(table), factors)
    check_size(fixed, table, int(kept.sum()))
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
    check_cells(terms, levels)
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
        tuple(remarks(terms, levels, errors)),
    )


def _plain(name: Any) -> str:
    return str(name).replace("`", "")


def _sum_coded(formulaic: Any) -> Any:
    contrasts = formulaic.transforms.contrasts

    def coded(values: Any, coding: Any = None, **options: Any) -> Any:
        plain = getattr(values, "__wrapped__", values)
        if plain.dtype.kind == "f" and (plain % 1 == 0).all() and (abs(plain) < 2**53).all():
            plain = plain.astype(np.int64)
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
