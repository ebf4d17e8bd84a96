"""Leave-one-out values of a Python statistic."""

from __future__ import annotations

from . import _core
from ._callables import Caller
from ._control import Control
from ._job import Found, Job
from ._schemes import Blocks


def leave_out(job: Job, caller: Caller, scheme: str | Blocks, control: Control) -> Found:
    def resampler() -> _core.Resampler:
        return _core.Resampler.jackknife(job.samples.design, scheme)

    own = resampler()
    count = int(own.count())
    job.check_room(count, "the jackknife")
    values = control.across(
        range(count),
        lambda numbers, control: caller.replicate(resampler(), numbers, control, count),
    )
    return own.summarise(caller.observed, values.T)
