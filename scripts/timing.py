"""The stopwatch that the peers share."""

import statistics
import time
from collections.abc import Callable

WARM_UP_CALLS, MIN_CALLS = 3, 4


def median_seconds(call: Callable[[], object], budget: float) -> float:
    """The median time of a call over about `budget` seconds. Compilation falls in the warm-up."""
    for _ in range(WARM_UP_CALLS):
        call()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < MIN_CALLS or time.perf_counter() < deadline:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
