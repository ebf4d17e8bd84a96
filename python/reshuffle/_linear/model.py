"""``rs.lm`` and the model that it returns."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from .. import _core
from .._bootstrap import bootstrap_options
from .._control import Machine, run
from .._input.labels import quoted
from .._options import Auto, Seed, seed_from, whole, word
from .._permutation import test_options
from .._results.base import frozen
from .._results.linear import ModelBootstrapResult, ModelTestResult
from .._results.report import Report, Summarised, figure, grid
from ..stop import Decision, Precision
from .calls import ModelBootstrapOptions, ModelTestOptions, model_call
from .formula import of_formula
from .matrices import Matrices, of_arrays

Method = Literal["freedman_lane", "manly", "ter_braak"]
Adjust = Literal["maxT", "maxT_stepdown", "holm", "fdr"] | None

_HIGH_LEVERAGE = 0.9


def lm(formula: str, data: Any, *, nan_policy: Literal["raise", "omit"] = "raise") -> LinearModel:
    """Fits a linear model to a pandas, polars or Arrow frame. Needs the ``models`` extra.

    Text, categorical and boolean columns are factors, as is ``C(column)``; they get sum-to-zero
    contrasts. ``Error(block)`` and ``Error(subject/factor)`` declare error strata for
    :meth:`LinearModel.anova`, and ``a + b ~ ...`` gives several responses.

    Examples
    --------
    >>> import pandas as pd, reshuffle as rs
    >>> plots = pd.DataFrame({"crop.kg": [4.1, 5.0, 6.2, 6.8, 8.3], "water": [1, 2, 3, 4, 5]})
    >>> fit = rs.lm("crop.kg ~ water", plots)
    >>> fit.names, fit.coefficients.round(2).tolist()
    (('Intercept', 'water'), [3.02, 1.02])
    >>> print(fit.anova().pvalue * 120)
    [2.]
    """
    return LinearModel(of_formula(formula, data, nan_policy))


class LinearModel(Summarised):
    """A least-squares fit. With several responses, arrays have one column for each."""

    def __init__(self, matrices: Matrices) -> None:
        self._fit = _core.fit_model(matrices, False)
        if (leverage := self._fit["leverage"]) > _HIGH_LEVERAGE and self.residual_df:
            remark = (
                f"A row has a leverage of {leverage:.2f}: its residual hides its error, so robust "
                "tests and the pairs and wild bootstraps understate what that row decides."
            )
            matrices = replace(matrices, remarks=(*matrices.remarks, remark))
        self._matrices = matrices

    @classmethod
    def from_arrays(
        cls, X: Any, y: Any, *, names: Any = None, nan_policy: Literal["raise", "omit"] = "raise"
    ) -> LinearModel:
        """Fits ``y``, one response or a matrix of them, to the design matrix ``X`` as it is.

        No intercept is added. Each column that is not constant is a term.
        """
        return cls(of_arrays(X, y, names, nan_policy))

    def _by_response(self, values: Any) -> Any:
        turned = values.T if self._matrices.shape else values[0]
        return frozen(turned) if np.ndim(turned) else turned

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient."""
        return tuple(self._matrices.columns)

    @property
    def responses(self) -> tuple[Any, ...]:
        """The name of each response."""
        return self._matrices.response_names

    @property
    def coefficients(self) -> Any:
        return self._by_response(self._fit["coefficients"])

    @property
    def standard_errors(self) -> Any:
        """The classical standard errors, which assume independent errors of equal variance."""
        return self._by_response(self._fit["standard_errors"])

    @functools.cached_property
    def residuals(self) -> Any:
        return self._by_response(_core.fit_model(self._matrices, True)["residuals"])

    @property
    def sigma(self) -> Any:
        """The residual standard deviation."""
        return self._by_response(self._fit["sigma"])

    @property
    def r_squared(self) -> Any:
        return self._by_response(self._fit["r_squared"])

    @property
    def adjusted_r_squared(self) -> Any:
        return self._by_response(self._fit["adjusted_r_squared"])

    @property
    def f_statistic(self) -> Any:
        """The overall F, against the model of the mean alone."""
        return self._by_response(self._fit["f"])

    @property
    def f_pvalue(self) -> Any:
        """The normal-theory p-value of the overall F."""
        return self._by_response(self._fit["pvalue"])

    @property
    def residual_df(self) -> int:
        return int(self._fit["residual_df"][0])

    @property
    def n_omitted(self) -> int:
        return self._matrices.n_omitted

    def _report(self) -> Report:
        matrices, notes = self._matrices, self._matrices.remarks
        omitted = f" ({self.n_omitted:,} omitted)" * bool(self.n_omitted)
        rows = [("observations", f"{len(matrices.design):,}{omitted}")]
        if matrices.error_terms:
            notes += ("This fit leaves out the Error() term, which anova() uses.",)
        if matrices.shape:
            rows.append(("coefficients", ", ".join(self.names)))
            table = grid(
                self.responses,
                {"R-squared": self.r_squared, "sigma": self.sigma, "F": self.f_statistic},
            )
        else:
            quartiles = ", ".join(map(figure, np.quantile(self.residuals, np.linspace(0, 1, 5))))
            df = f"{self._fit['df'][0]:.0f} and {self.residual_df} df"
            rows += [
                (
                    "R-squared",
                    f"{figure(self.r_squared)} (adjusted {figure(self.adjusted_r_squared)})",
                ),
                ("sigma", figure(self.sigma)),
                (
                    "overall F",
                    f"{figure(self.f_statistic)} on {df} (normal-theory p {figure(self.f_pvalue)})",
                ),
                ("residual quartiles", f"{quartiles} (from least to greatest)"),
            ]
            table = grid(
                self.names, {"estimate": self.coefficients, "standard_error": self.standard_errors}
            )
        return Report(f"Linear model: {matrices.title}", rows, table, notes)

    def _needs_one_stratum(self, way_out: str) -> None:
        if self._matrices.error_terms:
            raise ValueError(
                f"with Error() the rows are not exchangeable, nor independent; {way_out}"
            )

    def permutation_test(
        self,
        *,
        terms: Any = None,
        method: Method = "freedman_lane",
        robust: bool = False,
        strata: Any = None,
        alternative: Literal["two-sided", "less", "greater"] = "two-sided",
        two_sided: Literal["auto", "absolute", "doubled"] = "auto",
        n_resamples: int | float = 9999,
        exact: Auto = "auto",
        stop: Precision | Decision | None = None,
        adjust: Adjust = None,
        keep_null: Auto = "auto",
        rng: Seed = None,
        workers: int | None = None,
        executor: Any = None,
        batch: int | None = None,
        progress: Auto = "auto",
    ) -> ModelTestResult:
        """A t test of each coefficient. Permuting cannot test the intercept: it gets sign flips.

        Parameters
        ----------
        terms
            The names to test; by default, all.
        method
            What is permuted: the residuals of the model without the coefficient
            (``"freedman_lane"``), the response (``"manly"``), or the residuals of the full model
            (``"ter_braak"``).
        robust
            Whether to studentize by the HC3 sandwich, for errors of unequal variance.
        strata
            A column name, or a label for each row. Rows move only within their stratum.
        adjust
            Corrects each coefficient over the responses; with one response, over the coefficients.

        The other options are those of :func:`reshuffle.permutation_test`.
        """
        self._needs_one_stratum("use anova(), or put the blocks in the formula and pass strata=")
        test = test_options(n_resamples, exact, stop, adjust, keep_null, seed_from(rng))
        test = test._replace(alternative=word(alternative), two_sided=two_sided)
        options = ModelTestOptions(
            test,
            method,
            _flag("robust", robust),
            self._matrices.labels(strata, "strata"),
            _places(terms, self.names),
            None,
            None,
            [],
            [],
        )
        return self._test(options, Machine.checked(workers, batch, progress, executor))._announced()

    def _test(self, options: ModelTestOptions, machine: Machine) -> ModelTestResult:
        output = run(machine, _core.test_model, self._matrices, options)
        return ModelTestResult(
            model_call(self._matrices, options, machine, self.coefficients), output
        )

    def anova(
        self,
        ss: Literal["unique", "type2", "sequential"] = "unique",
        *,
        terms: Any = None,
        method: Method = "freedman_lane",
        robust: bool = False,
        strata: Any = None,
        n_resamples: int | float = 9999,
        exact: Auto = "auto",
        stop: Precision | Decision | None = None,
        adjust: Adjust = None,
        keep_null: Auto = "auto",
        rng: Seed = None,
        workers: int | None = None,
        executor: Any = None,
        batch: int | None = None,
        progress: Auto = "auto",
    ) -> ModelTestResult:
        """An F test of each term, in each error stratum where it can be estimated.

        ``ss`` says what a term is adjusted for: all other terms (``"unique"``, type III), those
        that do not contain it (``"type2"``), or those before it (``"sequential"``). The other
        options are those of :meth:`permutation_test`.
        """
        matrices = self._matrices
        test = test_options(n_resamples, exact, stop, adjust, keep_null, seed_from(rng))
        names = dict.fromkeys(name for term in matrices.terms for name in term.predictors)
        predictors = {name: place for place, name in enumerate(names)}
        factors = list(matrices.error_factors)
        options = ModelTestOptions(
            test,
            method,
            _flag("robust", robust),
            matrices.labels(strata, "strata"),
            _places(terms, tuple(term.name for term in matrices.terms)),
            ss,
            [
                (
                    term.columns.start,
                    term.columns.stop,
                    [predictors[name] for name in term.predictors],
                )
                for term in matrices.terms
            ],
            list(matrices.error_factors.values()),
            [[*map(factors.index, term)] for term in matrices.error_terms],
        )
        return self._test(options, Machine.checked(workers, batch, progress, executor))._announced()

    def bootstrap(
        self,
        scheme: Literal["pairs", "residual", "wild"] = "pairs",
        *,
        cluster: Any = None,
        n_resamples: int = 9999,
        confidence_level: float = 0.95,
        method: str = "auto",
        alternative: Literal["two-sided", "less", "greater"] = "two-sided",
        keep_distribution: Auto = "auto",
        rng: Seed = None,
        workers: int | None = None,
        executor: Any = None,
        batch: int | None = None,
        progress: Auto = "auto",
    ) -> ModelBootstrapResult:
        """Standard errors and intervals for the coefficients.

        ``"pairs"`` draws rows, ``"residual"`` draws residuals for a fixed design, and ``"wild"``
        gives each residual a random sign. ``cluster``, a column name or a label for each row, is
        drawn or signed as one. The other options are those of :func:`reshuffle.bootstrap`.
        """
        if cluster is None:
            self._needs_one_stratum("name the outermost error factor with cluster=")
        count, seed = whole("n_resamples", n_resamples, 1), seed_from(rng)
        plain = bootstrap_options(
            count, seed, method, confidence_level, alternative, keep_distribution
        )
        options = ModelBootstrapOptions(plain, scheme, self._matrices.labels(cluster, "cluster"))
        machine = Machine.checked(workers, batch, progress, executor)
        output = run(machine, _core.bootstrap_model, self._matrices, options)
        call = model_call(self._matrices, options, machine, self.standard_errors)
        return ModelBootstrapResult(call, output)._announced()


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def _places(wanted: Any, names: tuple[str, ...]) -> list[int] | None:
    if wanted is None:
        return None
    wanted = [wanted] if np.ndim(wanted) == 0 else list(wanted)
    for name in (name for name in wanted if name not in names):
        raise ValueError(f"terms names {name!r}, but the model has {quoted(names)}")
    return [*map(names.index, wanted)]
