"""How a run uses the machine: threads, an executor, and the progress bar."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from . import _core
from ._options import switch, whole

Value = TypeVar("Value")

_BAR_DELAY = 2.0
_SHARDS_PER_CORE = 4


class Remote:
    """An executor, which stays behind when the job that holds it is sent off."""

    def __init__(self, executor: Any) -> None:
        if not callable(getattr(executor, "submit", None)):
            raise TypeError(f"executor must be an Executor or a Dask client; got {executor!r}")
        self.submit = executor.submit

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(None),)


class Machine(NamedTuple):
    """How a run may use the machine. Nothing here changes a result."""

    workers: int | None = None
    batch: int | None = None
    progress: bool | None = None
    remote: Remote | None = None

    @classmethod
    def checked(cls, workers: Any, batch: Any, progress: Any, executor: Any = None) -> Self:
        return cls(
            None if workers is None or workers == -1 else whole("workers", workers, 1),
            None if batch is None else whole("batch", batch, 1),
            switch("progress", progress),
            None if executor is None else Remote(executor),
        )


class Control:
    """One run's use of the machine, with a bar that appears once the run proves long."""

    def __init__(self, machine: Machine, shard: _core.Shard | None = None) -> None:
        self.workers, self.batch, self._wanted, self.remote = machine
        self.shard = shard
        self._start = time.monotonic()
        self._bar: Any = None

    def report(self, share: float) -> None:
        if self._bar is None and self._is_due():
            from tqdm.auto import tqdm

            layout = "resampling {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = tqdm(total=1.0, initial=share, leave=False, bar_format=layout)
        if self._bar is not None:
            self._bar.update(max(0.0, math.floor(1000 * share) / 1000 - self._bar.n))

    def shards(self, task: Callable[[int, int, Machine], Value], most: int) -> list[Value]:
        """What ``task(index, count, machine)`` returns on the executor, for ``most`` or fewer."""
        import cloudpickle

        assert self.remote is not None
        count = max(1, min(most, self.workers or _SHARDS_PER_CORE * (os.cpu_count() or 1)))
        machine = Machine(1, self.batch, False)
        sent = cloudpickle.dumps(lambda index, count: task(index, count, machine))
        futures = [self.remote.submit(_run_shard, sent, index, count) for index in range(count)]
        try:
            results = []
            for future in futures:
                results.append(future.result())
                self.report(len(results) / count)
        except BaseException:
            for future in futures:
                future.cancel()
            raise
        return results

    def across(self, numbers: range, work: Callable[[range, Control], Any]) -> Any:
        """The rows that ``work(numbers, control)`` gives, in parts if there is an executor."""
        if self.remote is None or not numbers:
            return work(numbers, self)
        parts = self.shards(
            lambda index, count, machine: work(share(numbers, index, count), Control(machine)),
            len(numbers),
        )
        return np.concatenate(parts)

    def natively(self, call: Callable[[Control], Value]) -> Value:
        """A call of the core, whose costly stages go to the executor if there is one."""
        if self.remote is None:
            return call(self)

        def part(index: int, count: int, machine: Machine) -> Any:
            shard = _core.Shard.part(index, count)
            # With only its own share of the replicates, a part may find no interval.
            with contextlib.suppress(_core.UndefinedError):
                call(Control(machine, shard))
            return shard.log()

        # The first call checks the input, and is the last if nothing is worth sending.
        self.shard = _core.Shard.merge([])
        with contextlib.suppress(_core.NeedsParts):
            return call(self)
        self.shard = _core.Shard.merge(self.shards(part, sys.maxsize))
        return call(self)

    def _is_due(self) -> bool:
        if self._wanted is not None:
            return self._wanted
        return time.monotonic() - self._start > _BAR_DELAY and (
            "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def share(numbers: range, index: int, count: int) -> range:
    return numbers[len(numbers) * index // count : len(numbers) * (index + 1) // count]


def _run_shard(task: bytes, index: int, count: int) -> Any:
    return pickle.loads(task)(index, count)
