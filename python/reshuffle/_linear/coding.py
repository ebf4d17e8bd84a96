"""Turns the values of a formula's variables into the columns of a design matrix."""

from __future__ import annotations

import copy
import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._input.arrays import Array
from .._options import extra
from .matrices import Term

formulaic = extra("formulaic", "models")
contrasts = formulaic.transforms.contrasts

CONTRASTS = {"treatment": contrasts.TreatmentContrasts, "sum": contrasts.SumContrasts}


class Coding(NamedTuple):
    products: list[tuple[str, ...]]
    """The variables of each term."""
    has_intercept: bool
    values: dict[str, Any]
    """A categorical series for each factor; else floats, or a dict of them for many columns."""
    contrasts: str
    """Those of the factors that name none of their own."""

    @property
    def factors(self) -> dict[str, Any]:
        return {name: each for name, each in self.values.items() if isinstance(each, pd.Series)}

    def _contrasts_of(self, factor: Any) -> Any:
        return factor.attrs.get("contrasts", CONTRASTS[self.contrasts]())

    def referenced(self) -> set[str]:
        """The factors whose coefficients are differences from a reference level."""
        codings = {name: self._contrasts_of(each) for name, each in self.factors.items()}
        return {
            name
            for name, coding in codings.items()
            if issubclass(
                coding if isinstance(coding, type) else type(coding), CONTRASTS["treatment"]
            )
        }

    def design(self, rows: int) -> tuple[Array, list[str], list[Term]]:
        """formulaic gives a factor contrasts or a column for each level, as its term needs."""
        types = formulaic.parser.types
        # formulaic tells factors apart by their text, and a column may be called "1".
        intercept = [types.Term([types.Factor(" 1 ", eval_method="literal")])] * self.has_intercept
        terms = [types.Term(map(types.Factor, product)) for product in self.products]
        context = self.values | {
            name: contrasts.C(each, **{**each.attrs, "contrasts": self._contrasts_of(each)})
            for name, each in self.factors.items()
        }
        with np.errstate(all="ignore"):
            matrix = formulaic.Formula(intercept + terms, _ordering="none").get_model_matrix(
                pd.DataFrame(index=range(rows)), context=context, output="numpy", na_action="ignore"
            )
        widths = [len(term.columns) for term in matrix.model_spec.structure[len(intercept) :]]
        bounds = itertools.pairwise(itertools.accumulate(widths, initial=len(intercept)))
        spans = [
            Term(":".join(product), range(start, stop), product)
            for product, (start, stop) in zip(self.products, bounds, strict=True)
            if stop > start
        ]
        return np.asarray(matrix, np.float64), list(matrix.model_spec.column_names), spans

    def adjusted_means(self, name: str) -> Array:
        """For each level of a factor, the weights on the coefficients that give its adjusted mean.

        The levels of other factors count equally, and numeric columns stand at their means. Each
        term needs only the cells of its own factors, so their grids are laid end to end.
        """
        sizes = {each: len(factor.cat.categories) for each, factor in self.factors.items()}
        grids, start = {}, 0
        codes: dict[str, list[Array]] = {each: [] for each in sizes}
        for product in self.products:
            crossed = [each for each in product if each in sizes]
            cells = np.array([*itertools.product(*(range(sizes[each]) for each in crossed))], int)
            for each, column in codes.items():
                column.append(
                    cells[:, crossed.index(each)] if each in crossed else np.zeros(len(cells), int)
                )
            grids[product], start = slice(start, start + len(cells)), start + len(cells)
        joined = {each: np.concatenate(column) for each, column in codes.items()}
        values = {each: _on_grid(it, joined.get(each), start) for each, it in self.values.items()}
        design, columns, terms = self._replace(values=values).design(start)
        weights = np.ones((sizes[name], len(columns)))
        for term in terms:
            grid = grids[term.predictors]
            block, levels = design[grid, term.columns.start : term.columns.stop], joined[name][grid]
            weights[:, term.columns] = (
                [block[levels == level].mean(axis=0) for level in range(sizes[name])]
                if name in term.predictors
                else block.mean(axis=0)
            )
        return weights


def _on_grid(values: Any, codes: Any, rows: int) -> Any:
    """A factor at the levels with these ``codes``, or a number at its mean."""
    if isinstance(values, pd.Series):
        factor = pd.Series(pd.Categorical.from_codes(codes, dtype=values.dtype))
        factor.attrs = values.attrs
        return factor
    if not isinstance(values, dict):
        return np.full(rows, values.mean())
    # A copy, since a spline's dict says whether it spans the intercept.
    basis = copy.copy(values)
    basis.update({key: np.full(rows, each.mean()) for key, each in values.items()})
    return basis
