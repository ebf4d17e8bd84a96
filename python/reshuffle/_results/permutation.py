"""The result of a permutation test."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._inversion import unrejected
from .._options import real
from .._permutation_job import PermutationJob
from .base import ConfidenceInterval, Result, frozen
from .report import Report, Row, figure

_REPLAYED_NULL = 2 * 10**7
_TAILS = {
    "greater": "upper tail",
    "less": "lower tail",
    "absolute": "two-sided, by distance from the null centre",
    "doubled": "two-sided, twice the smaller tail",
    "reciprocal": "two-sided, by the ratio and its reciprocal",
}
_ADJUSTMENTS = {
    "maxt": "single-step max-T (family-wise error)",
    "maxt_stepdown": "step-down max-T (family-wise error)",
    "holm": "Holm (family-wise error)",
    "fdr": "Benjamini-Hochberg (false discovery rate)",
}


class PermutationResult(Result[PermutationJob]):
    """The result of :func:`reshuffle.permutation_test`."""

    @property
    def statistic(self) -> Any:
        """The observed statistic, after any ``null_value`` is subtracted."""
        return self._shaped(self._found["statistic"])

    @functools.cached_property
    def estimate(self) -> Any:
        """The effect in the data's units; None for statistics with no direction.

        That is the difference in means for t statistics, and the Hodges-Lehmann shift for ranks.
        With strata it is a weighted mean of the effects within them.
        """
        effects = self._job.estimate()
        return None if effects is None else self._shaped(effects)

    @property
    def pvalue(self) -> Any:
        return self._shaped(self._found["pvalue"])

    @property
    def pvalue_greater(self) -> Any:
        return self._shaped(self._found["greater"])

    @property
    def pvalue_less(self) -> Any:
        return self._shaped(self._found["less"])

    @property
    def adjusted_pvalue(self) -> Any:
        """The p-values after ``adjust``; None without it."""
        return None if self._job.options.adjust is None else self._shaped(self._found["adjusted"])

    @property
    def exact(self) -> bool:
        """Whether every arrangement was counted."""
        return bool(self._found["exact"])

    @functools.cached_property
    def _null(self) -> tuple[Any, Any]:
        found, job = self._found, self._job
        is_small = not job.shape and found["resamples"][0] <= _REPLAYED_NULL
        if found["null"] is None and is_small and job.options.keep is None:
            stop = None if self.exact else job.options.stop
            found = job.run(job.options._replace(keep=True, exact=self.exact, stop=stop))
        return found["null"], found["weights"]

    @property
    def null_distribution(self) -> Any:
        """The statistic under the null, along the first axis; None where it is too large."""
        null = self._null[0]
        return None if null is None else frozen(null.T.reshape(-1, *self._job.shape))

    @property
    def null_weights(self) -> Any:
        """The probability of each null value; None where they are equally likely."""
        weights = self._null[1]
        return None if weights is None else frozen(weights[0])

    @property
    def n_resamples(self) -> Any:
        """The arrangements drawn or counted; one number for each outcome where they can differ."""
        counts = self._found["resamples"]
        distinct = np.unique(counts[~np.isnan(counts)])
        if self._job.shape and self._job.options.stop is None and len(distinct) == 1:
            return int(distinct[0]) if np.isfinite(distinct[0]) else np.inf
        return self._counts(counts)

    @property
    def seed(self) -> int:
        """Passed as ``rng``, it repeats the run."""
        return self._job.options.seed

    @property
    def n_failed(self) -> Any:
        """The arrangements on which the statistic is undefined. They count in both tails."""
        return self._counts(self._found["failed"])

    @property
    def _factor(self) -> int:
        return 2 if self._found["tail"] in ("doubled", "reciprocal") else 1

    @property
    def mc_error(self) -> Any:
        """The Monte Carlo standard error of the p-value."""
        share = self._found["pvalue"] / self._factor
        variance = share * (1 - share) / self._found["resamples"]
        return self._shaped(self._factor * np.sqrt(variance) * ~self._counted)

    @property
    def _counted(self) -> Any:
        """Which outcomes were tested exactly."""
        return self._found["counted"] > 0

    def pvalue_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Clopper-Pearson limits for the p-value that all the arrangements would give."""
        level, found = real("confidence_level", confidence_level), self._found
        hits = np.where(self._counted, np.nan, found["hits"]).tolist()
        shares = np.array(_core.binomial_interval(hits, found["resamples"].tolist(), level)).T
        limits = np.where(self._counted, found["pvalue"], np.minimum(1, self._factor * shares))
        return ConfidenceInterval(*map(self._shaped, limits))

    def interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """The least and the greatest ``null_value`` that this test does not reject."""
        level = real("confidence_level", confidence_level)
        limits = np.full((2, self._job.outcomes), np.nan)
        for outcome in np.flatnonzero(~np.isnan(self._found["pvalue"])).tolist():
            limits[:, outcome] = unrejected(self._job, outcome, level, self.exact)
        return ConfidenceInterval(*map(self._shaped, limits))

    def resample(self, i: int) -> Any:
        """The data behind null value ``i``, after any shift and centring."""
        if not self._found["drew_rows"]:
            raise ValueError(
                f"no rows were arranged: the null distribution of {self._job.title} comes straight "
                "from the law of its counts or its sum; use a callable to see rows"
            )
        return self._job.resample(
            self._number(i, np.nanmax(self._found["resamples"], initial=0)), self.exact
        )

    def _warnings(self) -> Iterator[str]:
        found = self._found
        if not self._job.shape and not found["failed"][0]:
            return
        yield from self._undefined(found["pvalue"])
        yield from self._failures()

    def _failures(self) -> Iterator[str]:
        found = self._found
        if (failed := found["failed"] > 0).any():
            yield (
                f"The statistic is undefined on {'up to ' * bool(self._job.shape)}"
                f"{np.nanmax(found['failed']):,.0f} arrangements{self._where(failed)}; they count "
                "as extreme in both tails, so the p-value cannot fall below their share."
            )

    def _pools_unlike_strata(self) -> bool:
        """Whether a statistic with no direction compares groups that differ in their strata."""
        design, statistic = self._job.samples.design, self._job.built_in
        has_direction = statistic is None or (statistic.takes != "many" and statistic.name != "ks")
        if design.strata is None or (has_direction and self._found["tail"] != "reciprocal"):
            return False
        count = int(design.strata.max()) + 1
        shares = (
            np.bincount(design.strata[span], minlength=count) / size
            for span, size in zip(design.spans(), design.sizes, strict=True)
        )
        first = next(shares)
        return any(np.abs(other - first).sum() > 0.2 for other in shares)

    def _remarks(self) -> Iterator[str]:
        job = self._job
        if job.center == "strata":
            yield "Each stratum's mean was subtracted, so that strata cannot hide a difference."
        elif job.center is not None:
            yield f"Each group was centred on its {job.center}, so that location is left aside."
        elif self._pools_unlike_strata():
            yield (
                "The groups are spread unevenly over the strata, which this statistic pools, so it "
                "may miss a difference; for measurements, pass center='strata'."
            )
        sizes, arrangements = (
            job.samples.design.sizes,
            np.nanmax(self._found["arrangements"], initial=1),
        )
        is_mirrored = job.exchange == "samples" or (
            job.exchange == "independent" and len(set(sizes)) == 1
        )
        sides = 2 if self._found["tail"] == "absolute" and is_mirrored else self._factor
        if sides / arrangements > 0.05:
            yield (
                f"This design has only {arrangements:.0f} arrangements, so the p-value cannot fall "
                f"below {min(1, sides / arrangements):.2g}."
            )
        elif not self.exact and self._factor / (job.options.n_resamples + 1) > 0.05:
            yield f"With {job.options.n_resamples} resamples the p-value cannot fall to 0.05."

    def _columns(self) -> dict[str, Any]:
        found, options = self._found, self._job.options
        columns = {
            "statistic": found["statistic"],
            "estimate": self.estimate,
            "pvalue": found["pvalue"],
            "adjusted_pvalue": self.adjusted_pvalue,
            "n_resamples": None if options.stop is None else self.n_resamples,
        }
        return {name: values for name, values in columns.items() if values is not None}

    def _hypothesis(self) -> str:
        job, design = self._job, self._job.samples.design
        shift = job.options.null_value
        if job.exchange == "pairings":
            words = "the columns are independent"
        elif job.exchange == "samples" and len(design.sizes) == 1:
            words = (
                f"the {'values' if job.samples.second is None else 'differences'} are symmetric "
                f"about {shift:g}"
            )
        else:
            alike = "shape" if job.center in ("median", "mean") else "distribution"
            words = (
                "the members of each pair are exchangeable"
                if design.paired
                else f"the groups have the same {alike}"
            )
            words += f" once {shift:g} is subtracted from the first" * bool(shift)
        return words + " within each stratum" * (design.strata is not None)

    def _method_rows(self) -> Iterator[Row]:
        return iter(())

    def _report(self) -> Report:
        options, tail = self._job.options, _TAILS.get(self._found["tail"], "")
        rows = [*self._data_rows(), ("null hypothesis", self._hypothesis()), *self._method_rows()]
        table = self._grid()
        if self._job.shape:
            rows.append(("p-values", tail))
            if options.adjust is not None:
                rows.append(("adjustment", _ADJUSTMENTS[options.adjust.lower()]))
        else:
            rows.append(("statistic", figure(self.statistic)))
            if self.estimate is not None and self.estimate != self.statistic:
                rows.append(("estimate", figure(self.estimate)))
            rows.append(("p-value", f"{figure(self.pvalue)} ({tail})"))
            if not self.exact:
                rows.append(("Monte Carlo error", f"{self.mc_error:.2g}"))
        most = np.nanmax(self._found["resamples"], initial=0)
        count = (
            f"{most:,.0f}" if most < 1e15 else f"{most:.3g}" if np.isfinite(most) else "possible"
        )
        if self.exact:
            each = "up to " if np.ndim(self.n_resamples) else ""
            rows.append(("resamples", f"exact, over all {each}{count} arrangements"))
        else:
            stopped = (
                "" if options.stop is None else f"stopping early, cap {options.n_resamples:,}, "
            )
            rows.append(
                (
                    "resamples",
                    f"{'up to ' * bool(np.ndim(self.n_resamples))}{count} ({stopped}seed "
                    f"{self.seed})",
                )
            )
        return Report(self._heading("Permutation test"), rows, table, self.notes)
