"""Leave-one-out values of a Python statistic."""

from __future__ import annotations

from . import _core
from ._callables import Caller
from ._job import Found, Job
from ._options import Control
from ._schemes import Blocks

_MAX_WORK = 1e11


def leave_out(job: Job, caller: Caller, scheme: str | Blocks, control: Control) -> Found:
    resampler = _core.Resampler.jackknife(job.samples.design, scheme)
    count = int(resampler.count())
    if count * sum(job.samples.design.sizes) > _MAX_WORK:
        raise ValueError(
            f"the jackknife of a callable takes units times rows, here over the limit of "
            f"{_MAX_WORK:.0e}; use a built-in statistic, or an interval such as method='bc'"
        )
    job.check_room(count, "the jackknife")
    return resampler.summarise(
        caller.observed, caller.replicate(resampler, range(count), control, count).T
    )
