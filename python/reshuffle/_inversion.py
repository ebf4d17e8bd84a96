"""Runs a test again at other shifts, for the core to find those that it does not reject."""

from __future__ import annotations

import math

import numpy as np

from . import _core
from ._input import Samples
from ._permutation_job import PermutationJob


def unrejected(job: PermutationJob, outcome: int, level: float, exact: bool) -> list[float]:
    """The least and the greatest shift of one outcome that the test does not reject."""
    is_column = job.caller is None and job.shape
    samples = job.samples.columns(range(outcome, outcome + 1)) if is_column else job.samples
    is_numeric = isinstance(samples.values, np.ndarray) and samples.values.dtype.kind in "fib"
    is_simple = job.exchange != "pairings" and job.center is None and len(samples.design.sizes) <= 2
    shifts = job.built_in is None or job.built_in.tests_a_shift
    if not (shifts and is_numeric and is_simple) or samples.counts is not None:
        raise _not_a_shift(job)
    options = job.options._replace(exact=exact, stop=None, adjust=None, keep=False)

    def pvalue(shift: float) -> float:
        found = job.run(options._replace(null_value=shift), samples)["pvalue"]
        return float(np.nan_to_num(found[outcome if len(found) > 1 else 0], nan=1.0))

    (starts, spread), alternative = _starts(job, samples), options.alternative
    if job.caller is not None:
        below, above = (
            job.shifted(starts[0] + side * (spread or 1), None).observed[outcome]
            for side in (-1, 1)
        )
        if np.isclose(below, above, 1e-9, 0):
            raise _not_a_shift(job)
        if below < above:
            alternative = {"less": "greater", "greater": "less"}.get(alternative, alternative)
    try:
        # Counting may have relied on a grid that most shifts leave.
        pvalue(starts[0] + spread / math.pi)
    except ValueError:
        options = options._replace(exact=False)
    start = max(starts, key=pvalue) if options.alternative == "two-sided" else starts[-1]
    return _core.unrejected(pvalue, start, spread, level, alternative)


def _not_a_shift(job: PermutationJob) -> ValueError:
    return ValueError(
        "interval() gives the shifts in location that the test does not reject, and this test "
        f"of {job.title} is not about a shift; use rs.bootstrap for an interval"
    )


def _starts(job: PermutationJob, samples: Samples) -> tuple[list[float], float]:
    """Shifts that the test is unlikely to reject, and the range of the data."""
    values = np.concatenate(samples.parts).astype(float)
    if samples.second is not None:
        values = (values.T - samples.second.T).T
    groups = [values[span][np.isfinite(values[span])] for span in samples.design.spans()]
    if not all(map(len, groups)):
        raise ValueError("the test cannot be inverted: a sample has no finite value")
    starts = [
        float(middle(groups[0]) - sum(map(middle, groups[1:]))) for middle in (np.mean, np.median)
    ]
    if job.caller is None:
        own = job.natively(_core.measure, True, samples=samples)
        starts += [] if own is None else own[np.isfinite(own)].tolist()
    return starts, float(np.ptp(np.concatenate(groups)))
