"""``rs.jackknife``."""

from __future__ import annotations

from typing import Any, Literal

from . import _core
from ._callables import takes_truth_first
from ._compiled import bind
from ._control import Control, Machine
from ._input import Reading, read
from ._jackknife_job import leave_out
from ._job import Job
from ._options import Auto, pairing, refuse
from ._results import JackknifeResult
from ._rows import Rows
from .stats import StatisticLike, _built_in


def jackknife(
    data: Any,
    statistic: StatisticLike = "mean",
    *,
    paired: bool | str = False,
    strata: Any = None,
    cluster: Any = None,
    y: Any = None,
    x: Any = None,
    per: Any = None,
    levels: Any = None,
    event: Any = None,
    axis: int | None = 0,
    nan_policy: Literal["raise", "omit"] = "raise",
    vectorized: bool | None = None,
    pass_indices: bool = False,
    workers: int | None = None,
    executor: Any = None,
    batch: int | None = None,
    progress: Auto = "auto",
) -> JackknifeResult:
    """The bias and standard error of a statistic, from leaving out each row, pair or cluster.

    The arguments are those of :func:`bootstrap`. Nothing is random.

    Examples
    --------
    >>> import reshuffle as rs
    >>> rs.jackknife([2, 4, 6, 12], "mean").values.round(2).tolist()
    [7.33, 6.67, 6.0, 4.0]
    """
    how = Reading(
        _built_in(statistic),
        pairing(paired),
        y,
        x,
        per,
        levels,
        event,
        strata,
        cluster,
        axis,
        nan_policy,
        truth_first=takes_truth_first(statistic),
    )
    job = Job(read(data, how), how, statistic, Machine.checked(workers, batch, progress, executor))
    if job.built_in is not None or not callable(statistic):
        refuse("applies to a callable; built-in statistics run in Rust", pass_indices=pass_indices)
        return JackknifeResult(job, job.natively(_core.jackknife))._announced()
    job.caller = bind(
        statistic, Rows(job.samples), axis=axis, vectorized=vectorized, pass_indices=pass_indices
    )
    with Control(job.machine) as control:
        return JackknifeResult(job, leave_out(job, job.caller, "iid", control))._announced()
