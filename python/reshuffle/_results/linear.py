"""The results of a linear model's tests and bootstrap."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._input.labels import quoted
from .._linear.jobs import ModelBootstrapJob, ModelTestJob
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


class ModelTestResult(PermutationResult):
    """One row for each coefficient, or for each term in each error stratum that estimates it.

    With several responses, arrays have one column for each.
    """

    _job: ModelTestJob

    def _of_rows(self, field: str) -> Any:
        return frozen(np.array([getattr(row, field) for row in self._job.rows]))

    @property
    def responses(self) -> tuple[Any, ...]:
        return self._job.matrices.response_names

    @property
    def stratum(self) -> tuple[str, ...]:
        """The error stratum of each row; the finest is ``"Within"`` unless ``Error()`` names it."""
        return tuple(row.stratum for row in self._job.rows)

    @property
    def df(self) -> Any:
        return self._of_rows("df")

    @property
    def residual_df(self) -> Any:
        return self._of_rows("residual_df")

    @property
    def sum_sq(self) -> Any:
        return self._shaped(self._found["sum_sq"])

    @property
    def residual_sum_sq(self) -> Any:
        return self._shaped(self._found["residual_sum_sq"])

    @property
    def parametric_pvalue(self) -> Any:
        """The p-value of the same statistic under normal theory."""
        return self._shaped(self._found["parametric"])

    @property
    def exact(self) -> bool:
        """Whether every arrangement was counted in every row."""
        return bool(self._found["exact"]) and not np.isnan(self._found["pvalue"]).all()

    def interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        raise ValueError(
            "a model's test is not inverted; use the model's bootstrap() for intervals"
        )

    def resample(self, i: int, row: int = -1) -> Any:
        """The response behind null value ``i`` of a row; by default, of the last."""
        counts = self._found["resamples"].reshape(len(self.names), -1)[row]
        return self._job.null_response(self._number(i, np.nanmax(counts, initial=0)), row)

    def _warnings(self) -> Iterator[str]:
        yield from self._undefined(self._found["sum_sq"])
        yield from self._failures()

    def _remarks(self) -> Iterator[str]:
        job, labels = self._job, np.array(self._job.row_labels())
        for row in (row for row in job.all_rows if not row.df):
            yield (
                f"{row.name} is aliased with earlier terms in stratum {row.stratum}, and is "
                "dropped there."
            )
        tested = ~np.isnan(self._found["pvalue"]).reshape(len(labels), -1).all(axis=1)
        defined = ~np.isnan(self._found["sum_sq"]).reshape(len(labels), -1).all(axis=1)
        is_bare = (self.residual_df == 0) & bool(job.model_options.error_terms)
        for stratum in dict.fromkeys(np.array(self.stratum)[is_bare].tolist()):
            yield f"Stratum {stratum} has no residual degrees of freedom, and so no p-values."
        if still := labels[defined & ~tested & ~is_bare].tolist():
            yield f"No exchange within the strata changes {quoted(still)}, so there is no p-value."
        if flipped := labels[self._of_rows("flips")].tolist():
            yield f"Signs are flipped to test {quoted(flipped)}, which assumes symmetric errors."
        few = (self._found["arrangements"] < 20).reshape(len(labels), -1).any(axis=1)
        if few.any():
            yield (
                f"With under 20 arrangements, the p-value of {quoted(labels[few].tolist())} cannot "
                "fall to 0.05."
            )

    @property
    def _is_saturated(self) -> bool:
        return not self.residual_df.any() and not self._job.model_options.error_terms

    def _hypothesis(self) -> str:
        if self._is_saturated:
            return (
                "no term has any effect (the model is saturated, so sums of squares are unscaled)"
            )
        options = self._job.model_options
        errors = "independent" if options.robust else "exchangeable"
        place = " within their strata" * bool(options.strata is not None or options.error_terms)
        return f"each row's effect is zero, given the others; the errors are {errors}{place}"

    def _method_rows(self) -> Iterator[Row]:
        options = self._job.model_options
        yield "method", _METHODS["manly" if self._is_saturated else options.method]
        if options.robust:
            yield "studentized by", "the HC3 sandwich"
        if options.ss is not None:
            yield "sums of squares", _SUMS[options.ss]

    def _columns(self) -> dict[str, Any]:
        def repeated(values: Any) -> Any:
            return np.repeat(values, len(self.responses))

        columns = {**super()._columns(), "parametric_pvalue": self._found["parametric"]}
        if np.ndim(self.n_resamples):
            columns["n_resamples"] = self.n_resamples
        if not self._job.tests_terms:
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

    _job: ModelBootstrapJob

    @property
    def classical_standard_error(self) -> Any:
        """The standard errors that assume independent errors of equal variance."""
        return self._job.standard_errors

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
