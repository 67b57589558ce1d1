"""Runs a job on the twin in pieces of many sequences, with no messages, and on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from numba import config

from luxloop.sim.twin.core import LoopCore
from luxloop.sim.twin.scorer import Scorer
from luxloop.spec.arrays import Codes, Indices

# Pieces that wait their turn. The cores work on these while the job's unbroken start runs.
_AHEAD = 16


class Played(NamedTuple):
    """Each sequence's ``(frames, states)`` or its scorer's answer, and its `LoopCore` counts."""

    results: list[Any]
    counts: Indices
    samples: int


def run_pieces(
    core: LoopCore,
    scorer: Scorer | None,
    pieces: Iterable[tuple[int | None, Codes, Indices]],
    first_layer: int,
) -> Iterator[Played]:
    """A piece is the sample at which it starts from rest, its operands and their bounds.

    One that starts at None goes on from the last, on ``core`` itself.
    """

    def play(start: int | None, operands: Codes, bounds: Indices) -> Played:
        own = core if start is None else core.fork(start)
        before = own.samples
        states, counts = own.run_all(operands, bounds, first_layer)
        rows, spans = states.reshape(len(states), -1), list(pairwise(bounds.tolist()))
        results: list[Any] = [rows[first:end] for first, end in spans]
        if scorer is not None:
            results = [scorer.score(rows[None, a:b], operands[a:b]) for a, b in spans]
        return Played(results, counts, own.samples - before)

    pool = ThreadPoolExecutor(threads := _threads())
    waiting: deque[Callable[[], Played]] = deque()
    try:
        for piece in pieces:
            is_apart = piece[0] is not None and threads > 1
            waiting.append(pool.submit(play, *piece).result if is_apart else partial(play, *piece))
            if len(waiting) > (_AHEAD + threads) * (threads > 1):
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()
    finally:
        pool.shutdown(cancel_futures=True)


def _threads() -> int:
    """joblib lowers numba's count in each of its workers, so that they do not crowd the cores."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(config.NUMBA_NUM_THREADS), allowed or 1)  # type: ignore[attr-defined]
