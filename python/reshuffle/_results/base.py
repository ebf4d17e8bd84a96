"""What every result has."""

from __future__ import annotations

import abc
import pickle
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from .._input.labels import quoted
from .._job import Found, Job
from .._options import QUIET, ResamplingWarning, extra, whole
from .report import Row, Summarised, grid

AnyJob = TypeVar("AnyJob", bound=Job)


class ConfidenceInterval(NamedTuple):
    """Two limits: numbers for one outcome, and arrays for many."""

    low: Any
    high: Any

    def __repr__(self) -> str:
        return f"ConfidenceInterval(low={self.low}, high={self.high})"


def frozen(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


class Result(Summarised, Generic[AnyJob]):
    """Immutable. Numbers are scalars for one outcome, and else arrays in the order of ``names``."""

    _job: AnyJob
    _found: Found

    def __init__(self, job: AnyJob, found: Found) -> None:
        # Replays are local: the executor may be gone by then.
        if job.machine.remote is not None:
            job.machine = job.machine._replace(remote=None, workers=None)
        vars(self).update(_job=job, _found=found)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("results are immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("results are immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (type(self), cloudpickle.dumps((self._job, self._found)))

    def _shaped(self, values: Any) -> Any:
        shape = self._job.shape
        return frozen(values.reshape(shape)) if shape else values[0]

    def _counts(self, values: Any) -> Any:
        """Whole numbers as such, where they fit."""
        values = np.nan_to_num(values, nan=0, posinf=np.inf)
        if not self._job.shape:
            return int(values[0]) if np.isfinite(values[0]) else np.inf
        return self._shaped(values.astype(np.int64) if values.max() < 2**63 else values)

    def _number(self, number: int, count: float) -> int:
        if not count:
            raise ValueError("nothing was resampled, since there is no result")
        if whole("the resample's number", number, 0) >= count:
            raise IndexError(f"there is no resample {number}; this run has {count:.0f}")
        return int(number)

    @property
    def names(self) -> tuple[Any, ...]:
        """The name of each outcome."""
        return self._job.names()

    @property
    def n_omitted(self) -> Any:
        """The observations, or pairs, dropped as missing; per outcome, where outcomes differ."""
        omitted = self._job.samples.n_omitted
        return frozen(omitted) if np.ndim(omitted) else omitted

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings that the call gave, and milder remarks."""
        return (*self._warnings(), *self._remarks(), *self._job.samples.remarks)

    def _announced(self) -> Self:
        self._warn(self._warnings(), depth=4)
        return self

    @staticmethod
    def _warn(texts: Iterable[str], depth: int = 3) -> None:
        for text in () if QUIET.get() else texts:
            warnings.warn(text, ResamplingWarning, stacklevel=depth)

    def _where(self, chosen: Any) -> str:
        """Which of many outcomes a note is about."""
        if not self._job.shape:
            return ""
        names = self._job.labels()
        return f" for {quoted([names[at] for at in np.flatnonzero(chosen)])}"

    def _undefined(self, values: Any) -> Iterator[str]:
        if self._job.shape and (gaps := np.isnan(values)).any():
            yield (
                f"There is no result{self._where(gaps)}: the statistic or its interval "
                "is undefined there, as on a constant column."
            )

    @abc.abstractmethod
    def _warnings(self) -> Iterator[str]: ...

    def _remarks(self) -> Iterator[str]:
        return iter(())

    @abc.abstractmethod
    def _columns(self) -> dict[str, Any]:
        """One flat array for each column of :meth:`to_dict`."""

    def _shown_columns(self) -> dict[str, Any]:
        return self._columns()

    def _grid(self) -> list[list[str]]:
        return grid(self._job.labels(), self._shown_columns()) if self._job.shape else []

    def _data_rows(self) -> Iterator[Row]:
        samples = self._job.samples
        sizes, paired, strata, clusters = samples.design
        if samples.groups is not None:
            joint = " minus " if len(sizes) == 1 else " v " if len(sizes) == 2 else ", "
            shown = [repr(group) for group in samples.groups[:8]] + ["..."] * (len(sizes) > 8)
            yield "groups", joint.join(shown)
        if paired or samples.subject.endswith("paired differences"):
            counted = (
                f"{sizes[0]:,} pairs" if len(sizes) <= 2 else f"{sizes[0]:,} sets of {len(sizes)}"
            )
        else:
            counted = " + ".join([f"{size:,}" for size in sizes[:8]] + ["..."] * (len(sizes) > 8))
        for noun, codes in (("strata", strata), ("clusters", clusters)):
            counted += "" if codes is None else f", {int(codes.max()) + 1:,} {noun}"
        if np.any(samples.n_omitted):
            most = "up to " * (np.ndim(samples.n_omitted) > 0)
            counted += f" ({most}{np.max(samples.n_omitted):,} omitted)"
        yield "observations", counted

    def _heading(self, action: str) -> str:
        subject = self._job.samples.subject
        return f"{action} of {self._job.title}" + (f": {subject}" if subject else "")

    def plot(
        self, kind: str | None = None, ax: Any = None, *, outcome: Any = None, **options: Any
    ) -> Any:
        """Draws on ``ax`` or on a new figure, and returns the axes. Needs the ``plot`` extra.

        Bootstraps have the kinds ``"distribution"`` (the histogram beside its normal Q-Q plot),
        ``"histogram"``, ``"qq"``, ``"resample"``, ``"convergence"`` and ``"forest"``. Tests have
        ``"histogram"``, ``"density"``, ``"resample"``, ``"convergence"`` and ``"forest"``.

        ``outcome``, a name or a number, picks one of many. ``"resample"`` takes ``i``, its number.
        A test's histogram and density take ``theory``, a density function or a SciPy distribution.
        """
        extra("matplotlib", "plot")
        from .._plots import draw

        return draw(self, kind, ax, outcome, options)

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns with one entry per outcome, ready for ``pd.DataFrame`` or ``pl.DataFrame``."""
        columns = {name: np.ravel(values).tolist() for name, values in self._columns().items()}
        return {**self._job.name_columns(), **columns}


def _unpickled(kind: type[Result[Any]], state: bytes) -> Result[Any]:
    return kind(*pickle.loads(state))
