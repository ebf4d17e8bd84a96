"""What every job has: the private data and the statistic, from which a result can replay."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _core
from ._callables import Caller
from ._control import Control, Machine
from ._input import Reading, Samples
from .stats import StatisticLike

Found: TypeAlias = dict[str, Any]
"""What the core reports: mostly arrays with one entry for each outcome."""

MAX_VALUES = 10**9


class Job:
    caller: Caller | None = None

    def __init__(
        self, samples: Samples, how: Reading, statistic: StatisticLike, machine: Machine
    ) -> None:
        self.samples, self.built_in, self.machine = samples, how.statistic, machine
        # The labels are in the samples by now, and the caller may yet change its own.
        self.how = (
            how
            if how.strata is None and how.cluster is None
            else how._replace(strata=None, cluster=None)
        )
        self.statistic = statistic

    @property
    def title(self) -> str:
        if self.built_in is not None:
            return repr(self.built_in)
        name = getattr(self.statistic, "__name__", "<lambda>")
        return "statistic" if name == "<lambda>" else name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples.shape if self.caller is None else self.caller.shape

    @property
    def outcomes(self) -> int:
        return math.prod(self.shape)

    def names(self) -> tuple[Any, ...]:
        names = self.samples.names if self.caller is None else self.caller.names
        if names is not None and len(names) == self.outcomes:
            return names
        return tuple(map(str, range(self.outcomes))) if self.shape else (self.title,)

    def labels(self) -> tuple[Any, ...]:
        """What summaries call each outcome."""
        return self.names()

    def name_columns(self) -> dict[str, list[Any]]:
        return {"name": list(self.names())}

    def natively(
        self, run: Callable[..., Any], *arguments: Any, samples: Samples | None = None
    ) -> Any:
        """Calls the core on the data and the built-in statistic."""
        try:
            with Control(self.machine) as control:
                return control.natively(
                    functools.partial(run, samples or self.samples, self.built_in, *arguments)
                )
        except _core.OutcomeError as error:
            raise self.named(error) from None

    def named(self, error: _core.OutcomeError, first: int = 0) -> ValueError:
        message, outcome = error.args
        return ValueError(f"column {self.names()[first + outcome]!r}: {message}")

    def check_room(self, resamples: float, what: str) -> None:
        if resamples * self.outcomes > MAX_VALUES:
            raise ValueError(
                f"{what} would hold {resamples * self.outcomes:.2g} values, over the limit of "
                f"{MAX_VALUES:.0e}; use fewer resamples or outcomes"
            )
