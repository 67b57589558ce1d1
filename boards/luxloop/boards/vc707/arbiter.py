"""Shares the core's link between two hosts' ports."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.boards.vc707.pcie import WORDS
from luxloop.spec.messages import MARKER

# Longer than the core takes from a request's last word to its reply's first.
_DRAIN_CYCLES = 32


class Arbiter(wiring.Component):
    """One port owns the link, and gets the replies. Port 0 does so at first.

    The other takes over by starting a message, once the board is stopped and nothing has moved for
    ``watchdog`` cycles. Replies that the old owner left unread are then thrown away. So is whatever
    else the other port receives, so that noise on it cannot disturb a job.

    Members
    -------
    requests, replies : a stream for each port.
    o, i : streams to and from the core.
    idle, running : In(1)
        The core's parser is between messages; the board is started.
    """

    def __init__(self, *, watchdog: int) -> None:
        self._watchdog = watchdog
        super().__init__(
            {
                "requests": In(WORDS).array(2),
                "replies": Out(WORDS).array(2),
                "o": Out(WORDS),
                "i": In(WORDS),
                "idle": In(1),
                "running": In(1),
                "owner": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        draining, knocking = Signal(), Signal()
        for port, (requests, replies) in enumerate(zip(self.requests, self.replies, strict=True)):
            m.d.comb += replies.payload.eq(self.i.payload)
            with m.If(self.owner == port):
                wiring.connect(m, wiring.flipped(requests), wiring.flipped(self.o))
                m.d.comb += [
                    replies.valid.eq(self.i.valid & ~draining),
                    self.i.ready.eq(replies.ready | draining),
                ]
            with m.Else():
                opens = requests.payload[: 8 * len(MARKER)] == int.from_bytes(MARKER, "little")
                m.d.comb += [knocking.eq(requests.valid & opens), requests.ready.eq(~opens)]

        wait = Signal(range(max(self._watchdog, _DRAIN_CYCLES) + 1))
        moved = (self.o.valid & self.o.ready) | (self.i.valid & self.i.ready)
        with m.If(moved | self.running | (draining & ~self.idle)):
            m.d.sync += wait.eq(Mux(draining, _DRAIN_CYCLES, self._watchdog))
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Elif(draining):
            m.d.sync += [draining.eq(0), self.owner.eq(~self.owner), wait.eq(self._watchdog)]
        with m.Elif(knocking):
            m.d.sync += [draining.eq(1), wait.eq(_DRAIN_CYCLES)]
        return m
