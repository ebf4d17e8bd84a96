"""A bootstrap that can be run again, for another interval or a single resample."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from . import _core, _replay
from ._callables import Caller
from ._compiled import bind
from ._control import Control, Machine, share
from ._input import Reading, Samples, read
from ._input.arrays import Array
from ._input.samples import Design
from ._jackknife_job import leave_out
from ._job import Found, Job
from ._rows import Rows, numeric_columns
from ._schemes import Blocks, Parametric
from .stats import StatisticLike


class Options(NamedTuple):
    scheme: str | Blocks
    n_resamples: int
    seed: int
    method: str
    confidence_level: float
    alternative: str


class BootstrapJob(Job):
    def __init__(
        self,
        samples: Samples,
        how: Reading,
        statistic: StatisticLike,
        scheme: str | Blocks | Parametric,
        options: Options,
        machine: Machine,
        *,
        vectorized: bool | None,
        pass_indices: bool,
        variance: Callable[..., Any] | None,
    ) -> None:
        super().__init__(samples, how, statistic, machine)
        if isinstance(scheme, Blocks) and scheme.length is None and samples.counts is None:
            scheme = replace(scheme, length=self._block_length(scheme))
        self.scheme = scheme
        self.options = (
            options if isinstance(scheme, Parametric) else options._replace(scheme=scheme)
        )
        self.variance: Caller | None = None
        if self.built_in is None and callable(statistic):
            self._bind = functools.partial(
                bind, axis=how.axis, pass_indices=pass_indices, weighted=scheme == "bayesian"
            )
            rows = Rows(samples)
            self.caller = self._bind(statistic, rows, vectorized=vectorized)
            if variance is not None:
                self.variance = self._bind(variance, rows, vectorized=vectorized)
                if self.variance.shape != self.shape:
                    raise ValueError(
                        f"variance returned shape {self.variance.shape}, but the statistic "
                        f"{self.shape}"
                    )

    def _block_length(self, scheme: Blocks) -> float:
        samples, lengths = self.samples, []
        parts = samples.parts if samples.second is None else [samples.values, samples.second]
        for part in parts:
            design = samples.design
            if len(part) < sum(design.sizes):
                design = design._replace(sizes=(len(part),), paired=False, strata=None)
            lengths.append(_core.block_length(design, scheme, numeric_columns([part], 256)))
        if not any(lengths):
            raise ValueError(
                "the block length can be chosen only for numbers; give Blocks a length"
            )
        return min(max(filter(None, lengths)), min(samples.design.sizes))

    def continues(self, earlier: BootstrapJob) -> bool:
        """Whether the replicates of ``earlier`` can be this job's first."""
        mine, theirs = self.samples, earlier.samples
        own: list[Any] = [*mine.design, mine.second, mine.counts, *numeric_columns(mine.parts)]
        other: list[Any] = [
            *theirs.design,
            theirs.second,
            theirs.counts,
            *numeric_columns(theirs.parts),
        ]
        same_data = len(own) == len(other) and all(
            a is b or (a is not None and b is not None and np.array_equal(a, b, equal_nan=True))
            for a, b in zip(own, other, strict=True)
        )
        same_scheme = (
            type(self.scheme) is type(earlier.scheme)
            and self.options.scheme == earlier.options.scheme
        )
        if not (
            same_data
            and same_scheme
            and (self.built_in, self.shape) == (earlier.built_in, earlier.shape)
        ):
            return False
        if self.caller is None and not isinstance(self.scheme, Parametric):
            return True
        # Callables cannot be compared, but their first replicates can.
        with Control(self.machine) as control:
            first, second = (
                job._replicate_here(job.caller, range(8), control) for job in (self, earlier)
            )
        return np.allclose(first, second, 1e-9, 0, equal_nan=True)

    def run(self, options: Options, known: Array | None, keep: bool) -> Found:
        """The intervals. ``known`` holds the first replicates of each outcome."""
        is_native = self.caller is None and not isinstance(self.scheme, Parametric)
        if keep or not is_native:
            self.check_room(options.n_resamples, "the bootstrap distribution")
        if is_native and self.shape and self.machine.remote is not None:
            return self._by_outcome(options, keep)
        if is_native:
            first = None if known is None or self.shape else known[0]
            found: Found = self.natively(_core.bootstrap, options, first, keep)
            return found
        with Control(self.machine) as control:
            found = self._in_python(options, known, control)
        return found if keep else {**found, "replicates": None}

    def _by_outcome(self, options: Options, keep: bool) -> Found:
        """Shares out the outcomes, so that no more replicates travel than are kept."""

        built_in = self.built_in
        assert built_in is not None

        def of_shard(index: int, count: int, machine: Machine) -> Found:
            outcomes = share(range(self.outcomes), index, count)
            try:
                return _core.bootstrap(
                    self.samples.columns(outcomes), built_in, options, None, keep, Control(machine)
                )
            except _core.OutcomeError as error:
                raise self.named(error, outcomes.start) from None

        with Control(self.machine) as control:
            most = self.outcomes // _core.TABULATED_OUTCOMES or self.outcomes
            parts = control.shards(of_shard, most)
        blank = [
            np.full((len(part["methods"]), options.n_resamples * keep), np.nan) for part in parts
        ]
        replicates = [
            each if part["replicates"] is None else part["replicates"]
            for part, each in zip(parts, blank, strict=True)
        ]
        arrays = {name for name, values in parts[0].items() if np.ndim(values) == 1}
        found: Found = {name: np.concatenate([part[name] for part in parts]) for name in arrays}
        found["methods"] = [method for part in parts for method in part["methods"]]
        return found | {"drew_rows": True, "replicates": np.vstack(replicates) if keep else None}

    def _resampler(self) -> _core.Resampler:
        return _core.Resampler.bootstrap(
            self.samples.design, self.options.scheme, self.options.seed
        )

    def _in_python(self, options: Options, known: Array | None, control: Control) -> Found:
        resampler, total = self._resampler(), options.n_resamples
        if isinstance(self.scheme, Parametric):
            # The design's jackknife says little about a model's skewness.
            design = self.samples.design
            if min(design.sizes) == 1:
                design = Design((2,))
                options = options._replace(
                    method=options.method.lower().replace("auto", "percentile")
                )
            resampler = _core.Resampler.bootstrap(design, "bayesian", 0)
        studentized = resampler.first_method(options) == "studentized"
        if studentized and self.variance is None and isinstance(self.scheme, Parametric):
            raise ValueError(
                "to studentize a parametric bootstrap, pass a callable statistic and variance="
            )
        estimates = self._evaluate(self.caller, self.samples)
        done = 0 if known is None else known.shape[1]
        fresh = self._replicate(self.caller, range(done, total), control).T
        replicates = np.ascontiguousarray(fresh) if known is None else np.hstack([known, fresh])

        @functools.cache
        def accelerations() -> Any:
            if self.caller is None:
                return self.natively(_core.jackknife)["acceleration"]
            return leave_out(self, self.caller, options.scheme, control)["acceleration"]

        errors = self._errors(total, control) if studentized else None
        conditioning = 0.0 if self.caller is None else self.caller.conditioning()
        found = resampler.intervals(
            options,
            estimates.tolist(),
            replicates,
            errors,
            self.built_in,
            conditioning,
            lambda outcome: accelerations()[outcome],
        )
        return {**found, "replicates": replicates, "drew_rows": True}

    def _evaluate(self, caller: Caller | None, samples: Samples, number: int = 0) -> Any:
        if caller is None:
            return self.natively(_core.measure, False, samples=samples)
        if samples is self.samples:
            return caller.observed
        return caller.flat(caller.on(Rows(samples)), number)

    def _replicate(self, caller: Caller | None, numbers: range, control: Control) -> Any:
        return control.across(numbers, functools.partial(self._replicate_here, caller))

    def _replicate_here(self, caller: Caller | None, numbers: range, control: Control) -> Array:
        if not isinstance(self.scheme, Parametric):
            assert caller is not None
            return caller.replicate(self._resampler(), numbers, control, numbers.stop)
        values = np.empty((len(numbers), self.outcomes))
        for row, number in zip(values, numbers, strict=True):
            try:
                samples = read(self.scheme.draw(self.options.seed, number), self.how)
                if samples.shape != self.samples.shape or len(samples.design.sizes) != len(
                    self.samples.design.sizes
                ):
                    raise ValueError(
                        "the sampler must return data of the same form as the data itself"
                    )
                row[:] = self._evaluate(caller, samples, number)
            except Exception as error:
                error.add_note(f"raised on resample {number}")
                raise
            control.report(number / numbers.stop)
        return values

    def _errors(self, total: int, control: Control) -> tuple[list[float] | None, Array]:
        if self.variance is not None:
            variances = self._replicate(self.variance, range(total), control).T
            if (self.variance.observed < 0).any():
                raise ValueError("variance returned a negative number on the data")
            return np.sqrt(self.variance.observed).tolist(), np.sqrt(np.maximum(variances, 0))
        return None, control.across(range(total), self._nested_errors).T

    def _nested_errors(self, numbers: range, control: Control) -> Array:
        assert self.caller is not None
        resampler, errors = self._resampler(), np.empty((len(numbers), self.outcomes))
        for row, number in zip(errors, numbers, strict=True):
            row[:] = _core.spreads(
                self.caller.replicate(
                    resampler, range(_core.NESTED_RESAMPLES), control, within=number
                )
            )
            control.report(number / numbers.stop)
        return errors

    def weights(self, number: int) -> Array:
        """How often each row occurs in resample ``number``."""
        resampler = self._resampler()
        if self.caller is None or self.scheme == "bayesian":
            return resampler.weights(number)
        rows = resampler.indices(number, 1, None)[0][0]
        return np.bincount(rows, minlength=sum(self.samples.design.sizes))

    def resample(self, number: int) -> Any:
        if isinstance(self.scheme, Parametric):
            return self.scheme.draw(self.options.seed, number)
        if self.scheme == "bayesian":
            weights = self._resampler().weights(number)
            own = tuple(weights[span] / weights[span].sum() for span in self.samples.design.spans())
            return own[0] if len(own) == 1 or self.samples.design.paired else own
        if self.caller is None:
            return _replay.of_built_in(self.samples, self._resampler(), number, None, self.how.axis)
        return _replay.as_given(
            self.samples, self.caller.rows.batch(self._resampler(), number, 1), self.how.axis
        )
