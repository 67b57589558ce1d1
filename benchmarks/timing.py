"""How the benchmarks time rivals against each other."""

import time
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits


def race(rivals: dict[str, Callable[[], Any]], rounds: int = 7) -> dict[str, tuple[float, Any]]:
    """Each rival's least seconds of processor time on one core, and what it returned then.

    One round warms up. Rivals take turns, so a busy spell on the machine falls on them all.
    """
    runs = {name: [] for name in rivals}
    with threadpool_limits(1):
        for _ in range(1 + rounds):
            for name, work in rivals.items():
                started = time.process_time()
                result = work()
                runs[name].append((time.process_time() - started, result))
    return {name: min(timed[1:]) for name, timed in runs.items()}
