"""A permutation test that can be run again, at another shift or for a single arrangement."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from . import _core, _replay
from ._callables import Caller
from ._compiled import bind
from ._control import Control, Machine
from ._input import Reading, Samples
from ._input.arrays import EPSILON, Array, as_numbers
from ._input.numbering import number
from ._job import Found, Job
from ._rows import Rows
from .stats import StatisticLike, _built_in
from .stop import Decision, Precision

_KEPT_VALUES = 2 * 10**6


class Options(NamedTuple):
    permutation_type: str | None
    n_resamples: int
    seed: int
    alternative: str
    two_sided: str
    exact: bool | None
    center: str | None
    null_value: float
    stop: Precision | Decision | None
    adjust: str | None
    keep: bool | None


class PermutationJob(Job):
    def __init__(
        self,
        samples: Samples,
        how: Reading,
        statistic: StatisticLike,
        options: Options,
        machine: Machine,
        *,
        vectorized: bool | None,
        pass_indices: bool,
    ) -> None:
        super().__init__(samples, how, statistic, machine)
        self.options = options
        if self.built_in is not None:
            if self.built_in.name == "ratio_of_sums" and len(samples.design.sizes) == 1:
                self._as_paired_means()
            return
        _core.Judge.check(options)
        self._vectorized, self._pass_indices = vectorized, pass_indices
        if pass_indices and (self.exchange != "pairings" or len(samples.design.sizes) > 1):
            raise ValueError("in a test, pass_indices takes one sample and re-orders its rows")
        if samples.shuffled is not None and options.permutation_type not in (None, "pairings"):
            raise ValueError("x= alone shuffles that column, so permutation_type does not apply")
        self.caller = self.shifted(options.null_value, self.center)

    def _as_paired_means(self) -> None:
        """A ratio of sums is tested against 1, by swapping its columns within rows."""
        samples, (rows,) = self.samples, self.samples.design.sizes
        both = np.concatenate(np.broadcast_arrays(samples.values.T, samples.second.T), axis=-1)
        design = samples.design._replace(sizes=(rows, rows), paired=True)
        self.samples = replace(samples, parts=[both.T], second=None, design=design, is_bare=False)
        self.built_in = _built_in("mean_ratio")

    @property
    def title(self) -> str:
        return super().title if self.how.statistic is None else repr(self.how.statistic)

    @functools.cached_property
    def _plan(self) -> tuple[str, str | None]:
        options, samples = self.options, self.samples
        if self.built_in is not None:
            exchange, center = _core.test_plan(samples.design, self.built_in, options)
            return exchange, None if center == "none" else center
        has_predictor = self.how.x is not None and samples.groups is None
        if has_predictor or (self._pass_indices and options.permutation_type is None):
            exchange = "pairings"
        else:
            is_swapped = samples.design.paired or len(samples.design.sizes) == 1
            exchange = options.permutation_type or ("samples" if is_swapped else "independent")
        return exchange, None if options.center in ("auto", "none") else options.center

    @property
    def exchange(self) -> str:
        return self._plan[0]

    @property
    def center(self) -> str | None:
        return self._plan[1]

    def _prepared(self, shift: float, center: str | None) -> Samples:
        """The samples with the shift and each group's centre subtracted."""
        samples = self.samples
        if not shift and center is None:
            return samples
        if self.exchange == "pairings" or not isinstance(samples.values, np.ndarray):
            raise ValueError("null_value and center apply to groups or pairs of numbers")
        if center is not None and len(samples.design.sizes) == 1:
            raise ValueError("center applies to two groups or more")
        values = as_numbers(np.concatenate(samples.parts), "data")
        epsilon = EPSILON if self.built_in is None else samples.epsilon
        columns = [
            _core.prepared(
                np.ascontiguousarray(column, np.float64),
                samples.design,
                epsilon,
                shift,
                center,
            )
            for column in values.reshape(len(values), -1).T
        ]
        return replace(samples, parts=[np.stack(columns, axis=1).reshape(values.shape)])

    def shifted(self, shift: float, center: str | None) -> Caller:
        """The callable, bound to the data less this shift and centre."""
        assert callable(self.statistic)
        negates = self.exchange == "samples" and len(self.samples.design.sizes) == 1
        rows = Rows(self._prepared(shift, center), negates)
        return bind(
            self.statistic,
            rows,
            axis=self.how.axis,
            vectorized=self._vectorized,
            pass_indices=self._pass_indices,
            batch_first=True,
        )

    def _resampler(self, exact: bool) -> _core.Resampler:
        samples, moved = self.samples, None
        if self.exchange == "pairings" and samples.design.clusters is not None:
            first = samples.each()[0]
            first = first if samples.shuffled is None else first.get_column(samples.shuffled)
            if samples.shuffled is not None or (isinstance(first, np.ndarray) and first.ndim == 1):
                moved = (
                    number(first, "the first column").codes
                    if len(samples.design.sizes) <= 2
                    else None
                )
        resampler = _core.Resampler.permutation(
            samples.design, self.exchange, self.options.seed, moved
        )
        if exact:
            resampler.enumerate()
        return resampler

    def run(self, options: Options, samples: Samples | None = None) -> Found:
        if self.caller is None:
            found: Found = self.natively(_core.permutation_test, options, samples=samples)
            return found
        is_own = options.null_value == self.options.null_value
        with Control(self.machine) as control:
            return self._in_python(
                self.caller if is_own else self.shifted(options.null_value, self.center),
                options,
                control,
            )

    def _in_python(self, caller: Caller, options: Options, control: Control) -> Found:
        if options.adjust is not None and not caller.shape:
            raise ValueError(
                "adjust applies to many outcomes, but the statistic returns one number"
            )
        resampler = self._resampler(exact=False)
        arrangements = resampler.count()
        exact, total = resampler.settle(options)
        options = options._replace(
            exact=exact, n_resamples=total, stop=None if exact else options.stop
        )
        stops = options.stop is not None
        if stops and caller.shape and options.keep:
            raise ValueError(
                "keep_null cannot go with stop on many outcomes: each has its own length"
            )
        small = total * self.outcomes <= _KEPT_VALUES and not (stops and caller.shape)
        keep = small if options.keep is None else options.keep
        self.check_room(total * keep, "the null distribution")

        def replicate(numbers: range, control: Control) -> Array:
            return caller.replicate(self._resampler(exact), numbers, control, total)

        judge, kept, done = None, [], 0
        while done < total and (judge is None or not judge.has_stopped()):
            numbers = range(done, _core.next_block(options, done, self.outcomes))
            block, done = control.across(numbers, replicate), numbers.stop
            if judge is None:
                judge = _core.Judge(
                    options,
                    caller.observed,
                    block.ravel(),
                    caller.conditioning(),
                )
            else:
                judge.feed(block.ravel())
            kept += [block] * keep
        assert judge is not None
        found = judge.finish()
        null = np.concatenate(kept)[: int(np.nanmax(found["resamples"]))].T if keep else None
        counts = np.full(self.outcomes, arrangements)
        return found | {
            "statistic": caller.observed,
            "arrangements": counts,
            "exact": exact,
            "counted": np.full(self.outcomes, exact),
            "drew_rows": True,
            "null": null,
            "weights": None,
        }

    def estimate(self) -> Array | None:
        if self.caller is None:
            effects: Array | None = self.natively(_core.measure, True)
            return effects
        is_raw = not self.options.null_value and self.center is None
        return (self.caller if is_raw else self.shifted(0.0, None)).observed

    def rows_of(self, number: int, exact: bool) -> tuple[Array, list[int]]:
        """The rows that each sample takes in arrangement ``number``, and the samples' sizes."""
        resampler = self._resampler(exact)
        if self.caller is None:
            resampler.as_built_ins_see_them()
        rows, sizes = resampler.indices(number, 1, None)
        return rows[0], sizes

    def resample(self, number: int, exact: bool) -> Any:
        if self.caller is not None:
            arguments = self.caller.rows.batch(self._resampler(exact), number, 1)
            return _replay.as_given(self.samples, arguments, self.how.axis)
        samples = (
            self.samples
            if np.ndim(self.samples.n_omitted)
            else self._prepared(self.options.null_value, self.center)
        )
        return _replay.of_built_in(
            samples, self._resampler(exact), number, self.exchange, self.how.axis
        )
