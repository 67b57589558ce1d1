"""Loads a program, and keeps the board's run buffers full until its sequences are played."""

import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from luxloop.driver.clipping import Clipping
from luxloop.driver.link import BoardFaultError, Link, Reply
from luxloop.driver.program import Program
from luxloop.spec.errors import BoardError, BoardResetError, LinkError
from luxloop.spec.messages import Fault, Kind, pack_vectors

# NOT_RUNNING with no fault behind it comes of a STOP that was repeated on the link.
_LINK_FAULTS = {
    *(Fault.BAD_HEADER, Fault.BAD_CHECK, Fault.TRUNCATED, Fault.OUT_OF_ORDER, Fault.NOT_RUNNING)
}
# Sequences that are encoded together, which is far quicker than one by one if they are short.
_GROUP = 16


class Player:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._session_id: int | None = None
        self._repeats = 0

    def begin(self) -> None:
        """Stop the board, and mark it so that a reset will show."""
        link, self._session_id, session_id = self.link, None, 1 + secrets.randbelow(1 << 30)
        link.stop()
        link.check_gateware()
        link.write("session_id", session_id)
        self._session_id, self._repeats = session_id, link.repeats
        link.write("timeout", link.transport.watchdog // 2)

    def may_retry(self, error: BoardError) -> bool:
        """Whether ``error`` came of a damaged message. Raises an error if it came of a reset."""
        of_link = isinstance(error, LinkError)
        if not of_link and not isinstance(error, BoardFaultError):
            return False
        # While the host waits in vain for a reply, the board may give up waiting for the host.
        fault, waited = getattr(error, "fault", None), self.link.repeats > self._repeats
        self.link.stop()
        try:
            self._check_session()
        except LinkError:
            return True
        return of_link or fault in _LINK_FAULTS or (fault == Fault.HOST_LOST and waited)

    def play(
        self, program: Program, sequences: Sequence[Any], first_layer: int
    ) -> Iterator[tuple[Any, Clipping]]:
        """The state words or the scores of each sequence, and what clipped in its run."""
        link, waiting = self.link, _payloads(program, sequences, first_layer)
        self._start(program)
        layers, nodes = len(program.masks) - first_layer, program.settings["nodes"]
        sent: deque[tuple[int, int]] = deque()
        for _ in sequences:
            for payload, frames, clipped in islice(waiting, link.run_buffers - len(sent)):
                sent.append((frames, clipped))
                link.send(Kind.RUN, first_layer, payload)
            reply, (frames, clipped) = link.receive(), sent.popleft()
            status_word, slots = reply.status_word, layers * frames * nodes
            yield (
                _result(program, reply, layers, frames, nodes),
                Clipping(
                    clipped,
                    status_word.dac_clipped,
                    status_word.adc_clipped,
                    slots,
                    status_word.limited,
                ),
            )

    def _start(self, program: Program) -> None:
        link = self.link
        link.request(Kind.STOP)
        for name, value in program.settings.items():
            link.write(name, value)
        for layer, mask in enumerate(program.masks):
            link.request(Kind.MASK, layer, pack_vectors(mask))
        if program.readout is not None:
            link.request(Kind.WEIGHTS, 0, program.readout.payload)
        link.request(Kind.START)
        self._check_session()

    def _check_session(self) -> None:
        if self._session_id is not None:
            self.link.check_gateware()
            if self.link.read("session_id") != self._session_id:
                raise BoardResetError("the board was reset in the course of the job")


def _payloads(
    program: Program, sequences: Sequence[Any], layer: int
) -> Iterator[tuple[bytes, int, int]]:
    """For each sequence: its RUN's payload, its frames, and how many values were clipped."""
    waiting = iter(sequences)
    while group := list(islice(waiting, _GROUP)):
        codes, any_clipped = program.encode(np.concatenate(group), layer)
        packed, end = pack_vectors(codes), 0
        for frames in group:
            start, end = end, end + len(packed) * len(frames) // max(len(codes), 1)
            yield packed[start:end], len(frames), any_clipped and program.encode(frames, layer)[1]


def _result(program: Program, reply: Reply, layers: int, frames: int, nodes: int) -> Any:
    if program.readout is not None:
        return program.readout.decode(reply.argument, reply.data, frames)
    states = np.frombuffer(reply.data, "<i2", layers * frames * nodes)
    return states.reshape(layers, frames, nodes).transpose(1, 0, 2).reshape(frames, -1)
