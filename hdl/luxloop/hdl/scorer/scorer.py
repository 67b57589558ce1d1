"""The scorer's stages, joined."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import FAULT_BITS, LANE_BITS, results, word_write
from luxloop.hdl.link.register_file import settings_port
from luxloop.hdl.memories import WordMemory
from luxloop.hdl.scorer.products import DotProducts
from luxloop.hdl.scorer.scan import FeatureScan
from luxloop.hdl.scorer.tally import Tally
from luxloop.spec.build import Build


class Scorer(wiring.Component):
    """Replaces states by class scores in each reply that asks for it, while the next run plays.

    `luxloop.spec.formats` states the sums. Other replies pass through, with their states.
    Once ``running`` falls, a run is answered with ``cause``.

    Members
    -------
    weights, inputs : In(word_write)
        The readout, and a copy of each run's input. Bit 0 of an input's index picks the buffer.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        super().__init__(
            {
                "settings": settings_port(build),
                "running": In(1),
                "cause": In(FAULT_BITS),
                "i": In(results(build)),
                "o": Out(results(build)),
                "weights": In(word_write(depth=build.weight_words)),
                "inputs": In(word_write(depth=2 * build.input_words)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        build, i, o, reply = self._build, self.i.replies, self.o.replies, self.o.replies.payload
        stages = scan, products, tally = [b(build=build) for b in (FeatureScan, DotProducts, Tally)]
        for name, stage in zip(("scan", "products", "tally"), stages, strict=True):
            m.submodules[name] = ResetInserter(~self.busy)(stage)
        for name, depth in (("weights", build.weight_words), ("inputs", 2 * build.input_words)):
            m.submodules[name] = memory = WordMemory(depth=depth)
            wiring.connect(m, wiring.flipped(getattr(self, name)), memory.write)
            wiring.connect(m, getattr(products, name), memory.read)
        wiring.connect(m, wiring.flipped(self.settings), scan.settings, tally.settings)
        wiring.connect(m, scan.o, products.i)
        wiring.connect(m, products.o, tally.i)
        m.d.comb += [products.buffer.eq(reply.buffer), tally.buffer.eq(reply.buffer)]
        m.d.comb += [scan.i.payload.eq(reply), tally.o.ready.eq(1)]

        # In a job that is scored, only the scorer reads states, and only scores are sent.
        wiring.connect(m, wiring.flipped(self.o.values), wiring.flipped(self.i.values))
        with m.If(self.o.wants_scores):
            wiring.connect(m, wiring.flipped(self.o.values), tally.scores)
        with m.If(self.busy):
            wiring.connect(m, products.states, wiring.flipped(self.i.values))

        m.d.comb += i.ready.eq(~self.busy & ~o.valid)
        m.d.sync += [each.valid.eq(each.valid & ~each.ready) for each in (o, scan.i)]
        with m.If(i.ready):
            scored = i.valid & i.payload.scores
            m.d.sync += [reply.eq(i.payload), o.valid.eq(i.valid & ~scored)]
            m.d.sync += [self.busy.eq(scored), scan.i.valid.eq(scored)]
        with m.Elif(self.busy & ~self.running):
            m.d.sync += [self.busy.eq(0), o.valid.eq(1)]
            m.d.sync += [reply.states.eq(0), reply.status_word.fault.eq(self.cause)]
        with m.Elif(self.busy & tally.o.valid):
            m.d.sync += [self.busy.eq(0), o.valid.eq(1), reply.argument.eq(tally.o.payload)]
            m.d.sync += reply.states.eq(self.settings.classes << LANE_BITS)
        return m
