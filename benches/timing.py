"""Timing on a noisy machine: the best of several runs, taken in turns."""

import time
from collections.abc import Callable
from typing import Any

Call = Callable[[], Any]


def best_of(*calls: Call, seconds: float = 1.5) -> list[float]:
    """Each call's least time, which leaves out compiling. A very slow call runs only once."""
    best = [once(call) for call in calls]
    quick = [at for at, first in enumerate(best) if first < 4 * seconds]
    end, rounds = time.perf_counter() + seconds, 0
    while quick and (rounds < 2 or time.perf_counter() < end):
        for at in quick:
            # Short calls repeat, so that each is also seen with warm caches.
            repeats = max(1, min(50, int(0.02 / best[at])))
            best[at] = min(best[at], *(once(calls[at]) for _ in range(repeats)))
        rounds += 1
    return best


def once(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
