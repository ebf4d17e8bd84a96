"""The results of a linear model's tests and bootstrap."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._call import ModelOutcomes
from .._control import run
from .._input.labels import quoted
from .._linear.calls import ModelCall
from .._options import BootstrapOptions, PermutationOptions
from .base import ConfidenceInterval, frozen
from .bootstrap import BootstrapResult
from .permutation import PermutationResult
from .report import Row

_METHODS = {
    "freedman_lane": "Freedman-Lane: the residuals of the model without the tested part move",
    "manly": "Manly: the response moves",
    "ter_braak": "ter Braak: the residuals of the full model move",
}
_SUMS = {"unique": "unique (type III)", "type2": "type II", "sequential": "sequential (type I)"}


class TableRow(NamedTuple):
    name: str
    stratum: str
    df: int
    residual_df: int
    flips: bool


class ModelTestResult(PermutationResult):
    """One row for each coefficient, or for each term in each error stratum that estimates it.

    With several responses, arrays have one column for each.
    """

    _call: ModelCall[PermutationOptions]

    @property
    def _tests_terms(self) -> bool:
        return self._call.model_options.terms is not None

    @functools.cached_property
    def _all_rows(self) -> list[TableRow]:
        """With those that have no degrees of freedom, and so no numbers."""
        matrices, tests_terms = self._call.matrices, self._tests_terms
        names = [term.name for term in matrices.terms] if tests_terms else matrices.columns
        strata = [*map(":".join, matrices.error_terms), "Within"]
        return [
            TableRow(names[term], strata[stratum if tests_terms else -1], *rest)
            for term, stratum, *rest in self._output["rows"]
        ]

    @functools.cached_property
    def _rows(self) -> list[TableRow]:
        return [row for row in self._all_rows if row.df]

    @functools.cached_property
    def _outcomes(self) -> ModelOutcomes:
        names, has_strata = [row.name for row in self._rows], self._call.model_options.error_terms
        labels = [f"{row.stratum}/{row.name}" for row in self._rows] if has_strata else names
        return self._call.table("terms" if self._tests_terms else "coefficients", names, labels)

    def _effects(self) -> Any:
        if self._tests_terms:
            return None
        return self._call.fitted[[column for column, *_ in self._output["rows"]]].ravel()

    def _choices(self) -> dict[str, Any]:
        options = self._call.model_options
        scheme = "manly" if self._is_saturated else options.method
        return super()._choices() | {
            "scheme": scheme,
            "studentizing": "hc3" if options.robust else None,
        }

    def _of_rows(self, field: str) -> Any:
        return frozen(np.array([getattr(row, field) for row in self._rows]))

    @property
    def responses(self) -> tuple[Any, ...]:
        return self._call.matrices.response_names

    @property
    def stratum(self) -> tuple[str, ...]:
        """The error stratum of each row; the finest is ``"Within"`` unless ``Error()`` names it."""
        return tuple(row.stratum for row in self._rows)

    @property
    def df(self) -> Any:
        return self._of_rows("df")

    @property
    def residual_df(self) -> Any:
        return self._of_rows("residual_df")

    @property
    def sum_sq(self) -> Any:
        return self._shaped(self._output["sum_sq"])

    @property
    def residual_sum_sq(self) -> Any:
        return self._shaped(self._output["residual_sum_sq"])

    @property
    def parametric_pvalue(self) -> Any:
        """The p-value of the same statistic under normal theory."""
        return self._shaped(self._output["parametric"])

    @property
    def exact(self) -> bool:
        """Whether every arrangement was counted in every row."""
        return bool(self._output["exact"]) and not np.isnan(self._output["pvalue"]).all()

    def interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        raise ValueError(
            "a model's test is not inverted; use the model's bootstrap() for intervals"
        )

    def resample(self, i: int, row: int = -1) -> Any:
        """The response behind null value ``i`` of a row; by default, of the last."""
        counts = self._output["resamples"].reshape(len(self.names), -1)[row]
        number, call = self._number(i, np.nanmax(counts, initial=0)), self._call
        place = self._all_rows.index(self._rows[row])
        return call.for_each_response(
            [
                _core.model_null_response(
                    call.matrices, call.model_options, place, response, number
                )
                for response in range(len(self.responses))
            ]
        )

    def _warnings(self) -> Iterator[str]:
        yield from self._undefined(self._output["sum_sq"])
        yield from self._failures()

    def _remarks(self) -> Iterator[str]:
        labels = np.array(self._outcomes.row_labels)
        for row in (row for row in self._all_rows if not row.df):
            yield (
                f"{row.name} is aliased with earlier terms in stratum {row.stratum}, and is "
                "dropped there."
            )
        tested = ~np.isnan(self._output["pvalue"]).reshape(len(labels), -1).all(axis=1)
        defined = ~np.isnan(self._output["sum_sq"]).reshape(len(labels), -1).all(axis=1)
        is_bare = (self.residual_df == 0) & bool(self._call.model_options.error_terms)
        for stratum in dict.fromkeys(np.array(self.stratum)[is_bare].tolist()):
            yield f"Stratum {stratum} has no residual degrees of freedom, and so no p-values."
        if still := labels[defined & ~tested & ~is_bare].tolist():
            yield f"No exchange within the strata changes {quoted(still)}, so there is no p-value."
        if flipped := labels[self._of_rows("flips")].tolist():
            yield f"Signs are flipped to test {quoted(flipped)}, which assumes symmetric errors."
        few = (self._output["arrangements"] < 20).reshape(len(labels), -1).any(axis=1)
        if few.any():
            yield (
                f"With under 20 arrangements, the p-value of {quoted(labels[few].tolist())} cannot "
                "fall to 0.05."
            )

    @property
    def _is_saturated(self) -> bool:
        return not self.residual_df.any() and not self._call.model_options.error_terms

    def _hypothesis(self) -> str:
        if self._is_saturated:
            return (
                "no term has any effect (the model is saturated, so sums of squares are unscaled)"
            )
        options = self._call.model_options
        errors = "independent" if options.robust else "exchangeable"
        place = " within their strata" * bool(options.strata is not None or options.error_terms)
        return f"each row's effect is zero, given the others; the errors are {errors}{place}"

    def _method_rows(self) -> Iterator[Row]:
        options = self._call.model_options
        yield "method", _METHODS["manly" if self._is_saturated else options.method]
        if options.robust:
            yield "studentized by", "the HC3 sandwich"
        if options.ss is not None:
            yield "sums of squares", _SUMS[options.ss]

    def _columns(self) -> dict[str, Any]:
        def repeated(values: Any) -> Any:
            return np.repeat(values, len(self.responses))

        columns = {**super()._columns(), "parametric_pvalue": self._output["parametric"]}
        if np.ndim(self.n_resamples):
            columns["n_resamples"] = self.n_resamples
        if not self._tests_terms:
            return columns
        return {
            "stratum": repeated(self.stratum),
            "df": repeated(self.df),
            "sum_sq": self.sum_sq,
            "residual_df": repeated(self.residual_df),
            "residual_sum_sq": self.residual_sum_sq,
            **columns,
        }

    def _shown_columns(self) -> dict[str, Any]:
        hidden = ("stratum", "residual_sum_sq")
        return {name: values for name, values in self._columns().items() if name not in hidden}


class ModelBootstrapResult(BootstrapResult):
    """One row for each coefficient. ``resample(i)`` gives a design matrix and a response."""

    _call: ModelCall[BootstrapOptions]

    @functools.cached_property
    def _outcomes(self) -> ModelOutcomes:
        return self._call.table("coefficients", *[self._call.matrices.columns] * 2)

    @property
    def scheme(self) -> str:
        return str(self._call.model_options.scheme)

    def _run_again(self, options: BootstrapOptions) -> Any:
        call = self._call
        return run(
            call.machine,
            _core.bootstrap_model,
            call.matrices,
            call.model_options._replace(bootstrap=options),
        )

    def resample(self, i: int) -> Any:
        number, call = self._number(i, self.n_resamples), self._call
        each = [
            _core.model_resample(call.matrices, call.model_options, response, number)
            for response in range(len(call.matrices.response_names))
        ]
        return call.matrices.design[each[0][0]], call.for_each_response(
            [values for _, values in each]
        )

    @property
    def classical_standard_error(self) -> Any:
        """The standard errors that assume independent errors of equal variance."""
        return self._call.fitted

    def _columns(self) -> dict[str, Any]:
        estimate, bias, error, *rest = super()._columns().items()
        return dict(
            [
                estimate,
                bias,
                error,
                ("classical_standard_error", self.classical_standard_error),
                *rest,
            ]
        )
