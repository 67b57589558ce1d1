"""Stores each state for the host and for the next layer."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from luxloop.hdl.core.averager import STATE
from luxloop.hdl.layouts import always_ready, pass_layout, row_write, up_to
from luxloop.spec.build import Build
from luxloop.spec.formats import VALUES_PER_WORD


class StateStore(wiring.Component):
    """Writes states densely to a state buffer, and a frame to a row to the feed memory.

    A state with no room is dropped, and sets ``overrun`` until reset.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        super().__init__(
            {
                "settings": In(pass_layout(build)),
                "start": In(1),
                "i": In(always_ready(STATE)),
                "states": Out(row_write(lanes=VALUES_PER_WORD, depth=2 * build.state_words)),
                "feed": Out(row_write(lanes=build.lanes, depth=2 * build.operand_rows)),
                "overrun": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        build, settings = self._build, self.settings

        stored = Signal(up_to(build.state_values))
        nodes_left = Signal.like(settings.nodes, name="nodes_left")
        feed_lane = Signal(build.lanes)  # one-hot
        feed_row = Signal(up_to(build.operand_rows))
        full = (stored == build.state_values) | (settings.feeds & (feed_row == build.operand_rows))

        value = Signal.like(self.i.payload.value, name="value", reset_less=True)
        lane_bits = exact_log2(VALUES_PER_WORD)
        m.d.comb += [lane.eq(value) for lane in (*self.states.values, *self.feed.values)]
        m.d.sync += [
            value.eq(self.i.payload.value),
            self.states.row.eq(Cat(settings.buffer, stored[lane_bits:])),
            self.states.enable.eq(0),
            self.feed.row.eq(Cat(settings.parity, feed_row)),
            self.feed.enable.eq(0),
        ]

        with m.If(self.start):
            m.d.sync += [nodes_left.eq(settings.nodes), feed_lane.eq(1), feed_row.eq(0)]
            with m.If(settings.first):
                m.d.sync += stored.eq(0)
        with m.Elif(self.i.valid & full):
            m.d.sync += self.overrun.eq(1)
        with m.Elif(self.i.valid):
            m.d.sync += [
                self.states.enable.eq(1 << stored[:lane_bits]),
                stored.eq(stored + 1),
                nodes_left.eq(nodes_left - 1),
                feed_lane.eq(feed_lane.shift_left(1)),
            ]
            with m.If(settings.feeds):
                m.d.sync += self.feed.enable.eq(feed_lane)
            with m.If(nodes_left == 1):
                m.d.sync += nodes_left.eq(settings.nodes)
            with m.If((nodes_left == 1) | feed_lane[-1]):
                m.d.sync += [feed_lane.eq(1), feed_row.eq(feed_row + 1)]
        return m
