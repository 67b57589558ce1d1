"""Runs a job on the twin in pieces of many sequences, with no messages, and on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from numba import config

from luxloop.sim.twin.core import LoopCore
from luxloop.sim.twin.scorer import Scorer
from luxloop.spec.arrays import Codes, Indices

# Pieces queued ahead, for the other cores to work on during the job's sequential first part.
_PREFETCH = 16

# The sample at which a piece starts from rest, its operands, and its sequences' bounds.
PieceInput = tuple[int | None, Codes, Indices]


class PieceResult(NamedTuple):
    """Each sequence's ``(frames, states)`` or scores, its clip counts, and the samples run."""

    results: list[Codes] | list[tuple[int, bytes]]
    counts: Indices
    samples: int


def run_pieces(
    core: LoopCore, scorer: Scorer | None, pieces: Iterable[PieceInput], first_layer: int
) -> Iterator[PieceResult]:
    """Run pieces on a thread pool, and yield their results in order.

    A piece whose start is None continues from the previous one, on ``core`` itself.
    """

    def play(start: int | None, operands: Codes, bounds: Indices) -> PieceResult:
        own = core if start is None else core.fork(start)
        before = own.samples
        states, counts = own.run_all(operands, bounds, first_layer)
        rows, spans = states.reshape(len(states), -1), list(pairwise(bounds.tolist()))
        samples = own.samples - before
        if scorer is None:
            return PieceResult([rows[a:b] for a, b in spans], counts, samples)
        scores = [scorer.score(rows[None, a:b], operands[a:b]) for a, b in spans]
        return PieceResult(scores, counts, samples)

    pool = ThreadPoolExecutor(threads := _threads())
    waiting: deque[Callable[[], PieceResult]] = deque()
    try:
        for piece in pieces:
            is_async = piece[0] is not None and threads > 1
            waiting.append(pool.submit(play, *piece).result if is_async else partial(play, *piece))
            if len(waiting) > (_PREFETCH + threads) * (threads > 1):
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()
    finally:
        pool.shutdown(cancel_futures=True)


def _threads() -> int:
    """Return the thread count. joblib lowers numba's in its workers, to avoid oversubscription."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(config.NUMBA_NUM_THREADS), allowed or 1)  # type: ignore[attr-defined]
