"""Keeps a stream going, and takes it up again where it broke off if the host fell behind."""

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
from luxloop.spec.errors import BoardError, LuxloopWarning
from luxloop.spec.formats import VALUE_BITS, signed_range
from luxloop.spec.messages import Kind, pack_vectors
from luxloop.spec.streams import FIRST_INPUT, FIRST_VALUE, MODE, OUTPUTS, RATE, longest_run

_MAX_IN_VAIN = 4  # starts in a row that end within the frames that are replayed


class LateHostWarning(LuxloopWarning):
    """A stream ran out of input, and was taken up again."""


def play_stream(
    link: Link, start: Callable[[StreamProgram, bytes], None], program: StreamProgram
) -> tuple[Streamed, Clipping]:
    """``start`` loads the program with these weights, and starts the board."""
    total, clipping = len(program.frames), Clipping(program.clipped_inputs)
    words, weights = np.zeros((total, OUTPUTS), np.int32), program.weights
    size = longest_run(
        link.build, width=program.settings["inputs"], nodes=program.settings["stream_nodes"]
    )
    if not link.keeps_up and total > size and program.washout >= size:
        raise CannotStreamError(
            f"its link brings {size:,} frames at a time, and the loop remembers {program.washout:,}"
        )
    done = starts = in_vain = 0
    while done < total:
        start(program, program.payload(weights))
        place, before, starts = max(done - program.washout, 0), done, starts + 1
        rest = _from(place, done, program, words, total if link.keeps_up else place + size)
        for answer, frames in _exchange(link, program, rest, size, clipping):
            fresh = answer[max(done - place, 0) : frames]
            words[done : done + len(fresh)], weights = fresh, answer[frames:]
            done, place = done + len(fresh), place + frames
        in_vain = (in_vain + 1) * (done == before)
        if in_vain == _MAX_IN_VAIN:
            raise BoardError(
                "the link is too slow for a stream: it breaks off again within the "
                f"{program.washout:,} frames that bring the loop's state back"
            )
    if late := starts - 1 if link.keeps_up else 0:
        message = f"the host fell behind {late:,} times; each time, the stream was taken up again"
        warnings.warn(message, LateHostWarning, stacklevel=2)
    readout, saturated = program.frame_readout(weights), program.saturated(words, weights)
    return Streamed(program.outputs(words), readout, late, saturated), clipping


def _from(first: int, done: int, program: StreamProgram, words: Words, end: int) -> np.ndarray:
    """The frames ``first:end``. Those before ``done`` replay their inputs and learn nothing."""
    frames = program.frames[first:end].copy()
    replayed = frames[: done - first]
    fed = np.flatnonzero(replayed[:, MODE] & streams.FEED_BACK)
    outputs = words[first + fed - 1].clip(*signed_range(VALUE_BITS))
    replayed[fed, FIRST_VALUE:FIRST_INPUT] = outputs * (first + fed > 0)[:, None]
    replayed[:, [MODE, RATE]] = 0
    return frames


def _exchange(
    link: Link, program: StreamProgram, frames: np.ndarray, size: int, clipping: Clipping
) -> Iterator[tuple[Words, int]]:
    """Each run's words and its length, up to the run with which the stream ends."""
    settings = program.settings
    waiting = (frames[first : first + size] for first in range(0, len(frames), size))
    sent: deque[int] = deque()
    while True:
        for run in islice(waiting, link.run_buffers - len(sent)):
            link.send(Kind.RUN, 0, pack_vectors(run))
            sent.append(len(run))
        reply, length = link.receive(), sent.popleft()
        status, answer = reply.status_word, np.frombuffer(reply.data, "<i4").reshape(-1, OUTPUTS)
        slots = length * settings["nodes"]
        clipping.add(Clipping(0, status.dac_clipped, status.adc_clipped, slots, status.limited))
        yield answer, length
        if len(answer) > length:
            break
    for _ in sent:  # it came too late, which the board counts as an underrun
        with suppress(BoardFaultError):
            link.receive()
