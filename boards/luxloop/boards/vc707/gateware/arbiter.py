"""Shares the core's link between two hosts' ports."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import LINK
from luxloop.spec.messages import MARKER

# Longer than the core takes from a request's last word to its reply's first.
_DRAIN_CYCLES = 32


class Arbiter(wiring.Component):
    """One port owns the link, and gets the replies. Port 0 does so at first.

    The other takes over by starting a message, once the board is stopped and nothing has moved for
    ``watchdog`` cycles. Replies that the old owner left unread are then thrown away. So is whatever
    else the other port receives, so that noise on it cannot disturb a job.
    """

    def __init__(self, *, watchdog: int) -> None:
        self._watchdog = watchdog
        super().__init__({"ports": In(LINK).array(2), "link": Out(LINK), "owner": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        link, draining, knocking = self.link, Signal(), Signal()
        for number, port in enumerate(self.ports):
            requests, replies = port.requests, port.replies
            m.d.comb += [replies.payload.eq(link.replies.payload), port.idle.eq(1)]
            with m.If(self.owner == number):
                wiring.connect(m, wiring.flipped(port), wiring.flipped(link))
                with m.If(draining):
                    m.d.comb += [replies.valid.eq(0), link.replies.ready.eq(1)]
            with m.Else():
                opens = requests.payload[: 8 * len(MARKER)] == int.from_bytes(MARKER, "little")
                m.d.comb += [knocking.eq(requests.valid & opens), requests.ready.eq(~opens)]

        wait = Signal(range(max(self._watchdog, _DRAIN_CYCLES) + 1))
        asked, answered = (each.valid & each.ready for each in (link.requests, link.replies))
        with m.If(asked | answered | link.running | (draining & ~link.idle)):
            m.d.sync += wait.eq(Mux(draining, _DRAIN_CYCLES, self._watchdog))
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Elif(draining):
            m.d.sync += [draining.eq(0), self.owner.eq(~self.owner), wait.eq(self._watchdog)]
        with m.Elif(knocking):
            m.d.sync += [draining.eq(1), wait.eq(_DRAIN_CYCLES)]
        return m
