"""Plays a stream, and resumes it after an underrun."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from luxloop.driver.clipping import Clipping
from luxloop.driver.link import BoardFaultError, Link
from luxloop.driver.streams.job import CannotStreamError, Streamed
from luxloop.driver.streams.program import StreamProgram, Words
from luxloop.spec import streams
from luxloop.spec.arrays import Codes
from luxloop.spec.errors import BoardError, LuxloopWarning
from luxloop.spec.formats import VALUE_BITS, signed_range
from luxloop.spec.messages import Kind, pack_vectors
from luxloop.spec.streams import FIRST_INPUT, FIRST_VALUE, MODE, OUTPUTS, RATE, longest_run

_MAX_RESTARTS_WITHOUT_PROGRESS = 4  # in a row, each ending within the replayed washout


class LateHostWarning(LuxloopWarning):
    """A stream ran out of input, and was resumed."""


def play_stream(
    link: Link, start: Callable[[StreamProgram, bytes], None], program: StreamProgram
) -> tuple[Streamed, Clipping]:
    """Play a whole stream. ``start`` loads a program and its weights, and starts the board."""
    total, clipping = len(program.frames), Clipping(program.clipped_inputs)
    words, weights = np.zeros((total, OUTPUTS), np.int32), program.weights
    size = longest_run(
        link.build, width=program.settings["inputs"], nodes=program.settings["stream_nodes"]
    )
    if not link.keeps_up and total > size and program.washout >= size:
        raise CannotStreamError(
            f"its link brings {size:,} frames at a time, and the loop remembers {program.washout:,}"
        )
    done = starts = stalls = 0
    while done < total:
        start(program, program.payload(weights))
        place, before, starts = max(done - program.washout, 0), done, starts + 1
        end = total if link.keeps_up else place + size
        rest = _frames_to_resume(place, done, program, words, end)
        for returned, frames in _exchange(link, program, rest, size, clipping):
            fresh = returned[max(done - place, 0) : frames]
            words[done : done + len(fresh)], weights = fresh, returned[frames:]
            done, place = done + len(fresh), place + frames
        stalls = stalls + 1 if done == before else 0
        if stalls == _MAX_RESTARTS_WITHOUT_PROGRESS:
            raise BoardError(
                "the link is too slow for a stream: it breaks off again within the "
                f"{program.washout:,} frames that bring the loop's state back"
            )
    if late := starts - 1 if link.keeps_up else 0:
        message = f"the host fell behind {late:,} times; each time, the stream was resumed"
        warnings.warn(message, LateHostWarning, stacklevel=2)
    readout, saturated = program.frame_readout(weights), program.saturated(words, weights)
    return Streamed(program.outputs(words), readout, late, saturated), clipping


def _frames_to_resume(
    first: int, done: int, program: StreamProgram, words: Words, end: int
) -> Codes:
    """Return frames ``first:end``. Those before ``done`` are replayed without learning."""
    frames = program.frames[first:end].copy()
    replayed = frames[: done - first]
    fed = np.flatnonzero(replayed[:, MODE] & streams.FEED_BACK)
    outputs = words[first + fed - 1].clip(*signed_range(VALUE_BITS))
    replayed[fed, FIRST_VALUE:FIRST_INPUT] = outputs * (first + fed > 0)[:, None]
    replayed[:, [MODE, RATE]] = 0
    return frames


def _exchange(
    link: Link, program: StreamProgram, frames: Codes, size: int, clipping: Clipping
) -> Iterator[tuple[Words, int]]:
    """Pipeline RUN requests, and yield each run's words and length until the stream ends."""
    nodes = program.settings["nodes"]
    waiting = (frames[first : first + size] for first in range(0, len(frames), size))
    sent: deque[int] = deque()
    while True:
        for run in islice(waiting, link.run_buffers - len(sent)):
            link.send(Kind.RUN, 0, pack_vectors(run))
            sent.append(len(run))
        reply, length = link.receive(), sent.popleft()
        returned = np.frombuffer(reply.data, "<i4").reshape(-1, OUTPUTS)
        clipping.add(Clipping.from_status(reply.status_word, slots=length * nodes))
        yield returned, length
        if len(returned) > length:
            break
    for _ in sent:  # it came too late, which the board counts as an underrun
        with suppress(BoardFaultError):
            link.receive()
