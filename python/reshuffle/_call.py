"""What a result remembers of its call, to describe itself and to ask the core for more."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from . import _core
from ._callback import Callback
from ._control import Machine, run
from ._input import InputSpec, Samples
from ._input.distances import DistanceInput
from .stats import Statistic

Output: TypeAlias = dict[str, Any]
"""What the core reports: its choices, and arrays with one entry for each outcome."""

Options = TypeVar("Options")


class Outcomes(NamedTuple):
    """How the numbers of a result are arranged, and what they are called."""

    title: str
    shape: tuple[int, ...]
    given: tuple[Any, ...] | None = None
    """Their names, where the data or the statistic has any."""
    comparisons: Sequence[tuple[Any, Any]] = ()
    """The groups of each comparison. These run along the first axis of ``shape``."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def names(self) -> tuple[Any, ...]:
        shape = self.shape[bool(self.comparisons) :]
        if self.given is not None and len(self.given) == math.prod(shape):
            return self.given
        return tuple(map(str, range(math.prod(shape)))) if shape else (self.title,)

    def labels(self) -> tuple[Any, ...]:
        """What summaries call each outcome."""
        if not self.comparisons:
            return self.names()
        tails = [f": {name}" for name in self.names()] if len(self.shape) > 1 else [""]
        return tuple(f"{a} v {b}{tail}" for a, b in self.comparisons for tail in tails)

    def name_columns(self) -> dict[str, list[Any]]:
        names = list(self.names())
        if not self.comparisons:
            return {"name": names}
        first, second = (
            [pair[side] for pair in self.comparisons for _ in names] for side in (0, 1)
        )
        return {"first": first, "second": second, "name": names * len(self.comparisons)}


class ModelOutcomes(NamedTuple):
    """Rows of a model's table, each for every response. It has the methods of :class:`Outcomes`."""

    title: str
    shape: tuple[int, ...]
    rows: list[str]
    row_labels: list[str]
    responses: tuple[Any, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def names(self) -> tuple[Any, ...]:
        return tuple(self.rows)

    def labels(self) -> tuple[Any, ...]:
        if len(self.shape) == 1:
            return tuple(self.row_labels)
        pairs = itertools.product(self.row_labels, self.responses)
        return tuple(f"{row} on {response}" for row, response in pairs)

    def name_columns(self) -> dict[str, list[Any]]:
        if len(self.shape) == 1:
            return {"name": list(self.rows)}
        return {
            "name": [name for name in self.rows for _ in self.responses],
            "response": list(self.responses) * len(self.rows),
        }


@dataclass(frozen=True, eq=False)
class Call(Generic[Options]):
    samples: Samples
    """A private copy of the data, unless it is sparse or memory-mapped."""
    spec: InputSpec
    statistic: Statistic | Callback | DistanceInput | None
    """None where the core chooses."""
    options: Options
    machine: Machine

    @property
    def callback(self) -> Callback | None:
        return self.statistic if isinstance(self.statistic, Callback) else None

    def outcomes(self, chosen: Statistic | None) -> Outcomes:
        """Those of a result, where the core ran the built-in ``chosen`` or a callable."""
        if self.callback is not None:
            return Outcomes(
                self.callback.title, self.callback.caller.shape, self.callback.caller.names
            )
        samples, title = self.samples, repr(self.statistic or chosen)
        if samples.compare is None:
            return Outcomes(title, samples.shape, samples.names)
        pairs = samples.comparisons()
        return Outcomes(title, (len(pairs), *samples.shape), samples.names, pairs)

    def again(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """As :meth:`run`, for a result, whose data the caller may have changed since."""
        for matrix in self.samples.in_place:
            matrix.check_unchanged()
        return self.run(function, *arguments)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """``function`` of the core, on the data, the statistic and the other ``arguments``."""
        try:
            return run(self.machine, function, self.samples, self.statistic, *arguments)
        except _core.OutcomeError as error:
            message, outcome = error.args
            name = Outcomes("", self.samples.shape, self.samples.names).names()[outcome]
            raise ValueError(f"column {name!r}: {message}") from None
