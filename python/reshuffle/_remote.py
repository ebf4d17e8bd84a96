"""Carries the parts of a run to an executor's workers, and their replies back."""

from __future__ import annotations

import collections
import functools
import operator
import os
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias

Task: TypeAlias = Callable[[bytes, str], bytes]

# Dask can restart a task that holds its data. Larger data goes to the workers once, beforehand.
_LARGEST_IN_A_TASK = 2**18

# Runs that ended early. Ctrl-C reaches only the main thread, so parts on other threads look here.
_ABANDONED: collections.deque[str] = collections.deque(maxlen=256)


def is_abandoned(token: str) -> bool:
    return token in _ABANDONED


class _PickledWhenDue:
    """A task that copies its data only when it is sent, so not all the copies exist at once.

    It goes as plain bytes, since Dask would hand its arrays over at any alignment.
    """

    def __init__(self, task: Task | bytes) -> None:
        self._task = task

    def __call__(self, part: bytes, token: str) -> bytes:
        task: Task = pickle.loads(self._task) if isinstance(self._task, bytes) else self._task
        return task(part, token)

    def __reduce__(self) -> tuple[Any, ...]:
        task = self._task
        return type(self), (task if isinstance(task, bytes) else pickle.dumps(task, protocol=4),)


class Remote:
    """Runs ``task(part, token)`` on an executor."""

    def __init__(
        self,
        executor: Any,
        task: Task,
        of_columns: Callable[[slice], Task],
        report: Callable[[float], None],
    ) -> None:
        """``of_columns`` gives the task on some columns of the data alone."""
        self._executor, self._task, self._report = executor, task, report
        self._of_columns = of_columns
        self._token = os.urandom(16).hex()

    @functools.cached_property
    def _sent(self) -> Any:
        import cloudpickle

        task = cloudpickle.dumps(self._task)
        if hasattr(self._executor, "scatter") and len(task) > _LARGEST_IN_A_TASK:
            return self._executor.scatter(task, broadcast=True, hash=False)
        return task

    def run(self, parts: list[bytes], columns: list[tuple[int, int]] | None) -> list[bytes]:
        futures, replies = [], []
        try:
            for at, part in enumerate(parts):
                if columns is None:
                    futures.append(self._executor.submit(_run, self._sent, part, self._token))
                else:
                    task = _PickledWhenDue(self._of_columns(slice(*columns[at])))
                    futures.append(self._executor.submit(operator.call, task, part, self._token))
            for future in futures:
                replies.append(future.result())
                self._report(len(replies) / len(parts))
        except BaseException:
            _ABANDONED.append(self._token)
            for future in futures:
                future.cancel()
            raise
        return replies


def _run(task: bytes, part: bytes, token: str) -> Any:
    return pickle.loads(task)(part, token)
