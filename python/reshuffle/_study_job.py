"""Runs a bootstrap or a test on simulated data sets, many to a call where the core can."""

from __future__ import annotations

import abc
import contextlib
import contextvars
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._bootstrap import bootstrap
from ._control import Control, Machine
from ._defaults import risks_constant_groups
from ._input import Samples, read
from ._input.arrays import Array
from ._jackknife import jackknife
from ._job import Job
from ._options import QUIET
from ._permutation import permutation_test

Sampler: TypeAlias = "Callable[[np.random.Generator], Any]"

# Simulations share a Generator in blocks of this many, since making one costs as much as a run.
_BLOCK = 64
# The most values, and resampled values, in one call of the core.
_BATCH_VALUES, _BATCH_WORK = 10**6, 10**9
_MAX_SIMULATIONS = 10**7


class StudyJob(Job, abc.ABC):
    result_shape: tuple[int, ...]
    """That of one simulation's result."""

    def __init__(
        self,
        sampler: Sampler,
        statistic: Any,
        options: dict[str, Any],
        count: int,
        seed: int,
        machine: Machine,
    ) -> None:
        if not callable(sampler):
            raise TypeError(f"sampler must be a callable that takes a Generator; got {sampler!r}")
        if count > _MAX_SIMULATIONS:
            raise ValueError(f"n_simulations is over the limit of {_MAX_SIMULATIONS}")
        self.sampler, self.count, self.seed, self.statistic = sampler, count, seed, statistic
        self.threads = machine.workers if machine.remote is None else 1
        self.options: dict[str, Any] = options | {"workers": self.threads, "progress": False}
        self.model = self._first_job()
        super().__init__(self.model.samples, self.model.how, statistic, machine)

    def _first_job(self) -> Any:
        """The job of the first simulation that has a result. It has checked every option."""
        for number, (seed, data) in enumerate(self.simulations(range(self.count)), 1):
            try:
                return self._quietly(self.call, data, seed)._job
            except _core.UndefinedError:
                if number == self.count:
                    raise

    @property
    def title(self) -> str:
        return str(self.model.title)

    def simulations(self, numbers: range) -> Iterator[tuple[int, Any]]:
        """The seed and the data of each."""
        for block in range(numbers.start // _BLOCK, -(-numbers.stop // _BLOCK)):
            rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[block]))
            seeds = rng.integers(2**63, size=_BLOCK).tolist()
            for number, seed in zip(range(block * _BLOCK, numbers.stop), seeds, strict=False):
                try:
                    data = self.sampler(rng)
                except Exception as error:
                    error.add_note(f"raised in simulation {number}")
                    raise
                if number >= numbers.start:
                    yield seed, data

    @staticmethod
    def _quietly(run: Callable[..., Any], *arguments: Any) -> Any:
        context = contextvars.copy_context()
        context.run(QUIET.set, True)
        return context.run(run, *arguments)

    @abc.abstractmethod
    def call(self, data: Any, seed: int) -> Any: ...

    @abc.abstractmethod
    def one(self, data: Any, seed: int) -> Array: ...

    @abc.abstractmethod
    def batch(self, samples: Samples, seeds: list[int]) -> Array: ...

    def _can_batch(self) -> bool:
        model, how = self.model, self.model.how
        is_plain = how.event is None and how.nan_policy == "raise" and not how.is_categorical
        takes_vectors = how.statistic is not None and (how.statistic.columns == 1 or how.reads_rows)
        has_fixed_scheme = isinstance(self.options.get("scheme", "iid"), str)
        return is_plain and takes_vectors and has_fixed_scheme and model.built_in == how.statistic

    def run(self) -> Any:
        with Control(self.machine) as control:
            return control.across(range(self.count), self._run_here)

    def _run_here(self, numbers: range, control: Control) -> Array:
        rows, can_batch = sum(self.samples.design.sizes), self._can_batch()
        most = min(
            _BATCH_VALUES // rows, _BATCH_WORK // ((rows + 50) * self.model.options.n_resamples)
        )
        simulations = (_snapshot(seed, data, can_batch) for seed, data in self.simulations(numbers))
        results, done = np.empty((len(numbers), *self.result_shape)), 0
        for sizes, alike in itertools.groupby(simulations, key=operator.itemgetter(0)):
            while part := list(itertools.islice(alike, max(1, most) if sizes else 1)):
                results[done : done + len(part)] = self._part(part, numbers[done:])
                done += len(part)
                control.report(done / len(numbers))
        return results

    def _part(self, part: list[tuple[Any, int, Any]], numbers: range) -> Any:
        if len(part) > 1:
            # Run alone, the simulation at fault says what is wrong with it.
            with contextlib.suppress(ValueError):
                return self._together(part)
        return [self._alone(*each[1:], at) for each, at in zip(part, numbers, strict=False)]

    def _alone(self, seed: int, data: Any, number: int) -> Any:
        try:
            return self._quietly(self.one, data, seed)
        except _core.UndefinedError:
            return np.full(self.result_shape, np.nan)
        except Exception as error:
            error.add_note(f"raised in simulation {number}")
            raise

    def _together(self, part: list[tuple[Any, int, Any]]) -> Array:
        """Each simulation becomes one outcome of a wide data set."""
        _, seeds, data = zip(*part, strict=True)
        samples = zip(*data, strict=True) if type(data[0]) is tuple else [data]
        matrices = tuple(np.concatenate(sample).reshape(len(part), -1).T for sample in samples)
        how = self.model.how._replace(
            strata=self.options.get("strata"), cluster=self.options.get("cluster"), axis=0
        )
        return self.batch(read(matrices, how), list(seeds)).reshape(len(part), *self.result_shape)


def _snapshot(seed: int, data: Any, can_batch: bool) -> tuple[Any, int, Any]:
    """The shape by which a simulation is batched, if it can be, with its seed and its data."""
    shapes, copies = [], []
    for sample in data if type(data) is tuple else (data,):
        if not can_batch or type(sample) is not np.ndarray or sample.ndim != 1:
            return None, seed, data
        shapes.append((len(sample), sample.dtype))
        # The sampler may use its arrays again.
        copies.append(sample.copy())
    return shapes, seed, tuple(copies) if type(data) is tuple else copies[0]


class CoverageJob(StudyJob):
    def __init__(
        self,
        sampler: Sampler,
        statistic: Any,
        options: dict[str, Any],
        count: int,
        seed: int,
        machine: Machine,
        methods: list[str],
        truth: float,
    ) -> None:
        self.methods, self.truth, self.result_shape = methods, truth, (len(methods), 2)
        super().__init__(sampler, statistic, options, count, seed, machine)
        if self.model.shape:
            raise ValueError("coverage takes a statistic of one outcome; study each in turn")

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.methods),)

    def names(self) -> tuple[Any, ...]:
        return tuple(self.methods)

    def call(self, data: Any, seed: int, method: str = "percentile") -> Any:
        return bootstrap(data, self.statistic, method=method, rng=seed, **self.options)

    def one(self, data: Any, seed: int) -> Array:
        limits, result = np.full(self.result_shape, np.nan), None
        # Studentizing draws rows even where the others would take a shortcut, so it goes first.
        for place, method in sorted(
            enumerate(self.methods), key=lambda each: each[1] != "studentized"
        ):
            with contextlib.suppress(_core.UndefinedError):
                if method == "t":
                    limits[place] = self._student(data)
                elif result is None:
                    result = self.call(data, seed, method)
                    limits[place] = result.confidence_interval
                else:
                    limits[place] = result.interval(method)
        return limits

    def _student(self, data: Any) -> list[float]:
        known = inspect.signature(jackknife).parameters
        found = jackknife(
            data,
            self.statistic,
            **{name: value for name, value in self.options.items() if name in known},
        )._found
        return _core.t_interval(
            found["estimate"][0], found["standard_error"][0], found["df"][0], self.model.options
        )

    def batch(self, samples: Samples, seeds: list[int]) -> Array:
        with Control(Machine(self.threads, None, False)) as control:
            return _core.simulated_intervals(
                samples, self.model.built_in, self.model.options, self.methods, seeds, control
            )


class PowerJob(StudyJob):
    def __init__(
        self,
        sampler: Sampler,
        statistic: Any,
        options: dict[str, Any],
        count: int,
        seed: int,
        machine: Machine,
        alpha: float,
    ) -> None:
        self.alpha = alpha
        super().__init__(sampler, statistic, options, count, seed, machine)
        self.result_shape = self.model.shape
        self.check_room(count, "the study")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.result_shape

    def names(self) -> tuple[Any, ...]:
        return tuple(self.model.names())

    def call(self, data: Any, seed: int) -> Any:
        options: dict[str, Any] = self.options | {"keep_null": False}
        return permutation_test(data, self.statistic, rng=seed, **options)

    def one(self, data: Any, seed: int) -> Array:
        result = self.call(data, seed)
        return np.asarray(
            result.pvalue if result.adjusted_pvalue is None else result.adjusted_pvalue
        )

    def batch(self, samples: Samples, seeds: list[int]) -> Array:
        name = self.model.statistic
        follows_ties = self.statistic is None and name in ("f", "welch_f")
        if follows_ties and (risks_constant_groups(samples) != (name == "f")).any():
            raise ValueError("the simulations differ in their default statistic")
        with Control(Machine(self.threads, None, False)) as control:
            return _core.simulated_pvalues(
                samples, self.model.built_in, self.model.options, seeds, control
            )
