"""The scorer's last stage: each class's total and votes, and the winner."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from luxloop.hdl.layouts import LANE_BITS, up_to, word_read
from luxloop.hdl.link.register_file import settings_port
from luxloop.hdl.scorer.products import outputs_layout
from luxloop.spec.build import Build
from luxloop.spec.formats import POOLS, VALUES_PER_WORD
from luxloop.spec.registers import ReadoutKind


class Tally(wiring.Component):
    """Adds outputs to the totals in ``buffer``, a class in three cycles, and counts votes.

    After the final share, ``o`` gives the winner: by votes, then by total, then the first.
    ``scores`` reads a word for each class, laid out as the state memory is. Reset leaves them.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        super().__init__(
            {
                "settings": settings_port(build),
                "buffer": In(1),
                "i": In(stream.Signature(outputs_layout(build))),
                "o": Out(stream.Signature(range(build.max_classes + VALUES_PER_WORD))),
                "scores": In(word_read(depth=2 * build.state_words)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rows, outputs, leader = self._build.operand_rows, self.i.payload.outputs, self.o.payload
        total = signed(len(outputs[0]) + (POOLS * rows).bit_length())
        entry = data.StructLayout({"total": total, "votes": up_to(rows)})
        number, share = Signal.like(leader), Signal.like(self.i.payload.share)
        old, update = self._entries(m, entry, Cat(self.buffer, number))
        output, weighted, fresh = Signal(outputs[0].shape()), Signal(total), Signal(init=1)
        rank, best = Signal(signed(entry.size + 1)), Signal(signed(entry.size + 1))
        last_class = number + 1 == self.settings.classes

        def next_class(then: str, after_the_last: str) -> None:
            with m.If((number == 0) | (rank > best)):
                m.d.sync += [best.eq(rank), leader.eq(number)]
            m.d.sync += number.eq(number + 1)
            m.next = then
            with m.If(last_class):
                m.next = after_the_last

        # A register, since it reaches the enable of every memory that the scorer reads.
        m.d.sync += self.i.ready.eq(0)
        with m.FSM():
            with m.State("TAKE"), m.If(self.i.valid):
                m.d.sync += self.i.ready.eq(last_class | number[:LANE_BITS].all())
                m.d.sync += [output.eq(outputs[number[:LANE_BITS]]), share.eq(self.i.payload.share)]
                m.next = "WEIGH"
            with m.State("WEIGH"):
                once, twice = (Mux(bit, output << n, 0) for n, bit in enumerate(share.ticks))
                m.d.sync += [weighted.eq(once + twice), rank.eq(output)]
                m.next = "ADD"
            with m.State("ADD"):
                m.d.comb += update.data.total.eq(Mux(fresh, 0, old.total) + weighted)
                m.d.comb += [update.data.votes.eq(Mux(fresh, 0, old.votes)), update.en.eq(1)]
                next_class("TAKE", "FIND_LEADER")
            with m.State("FIND_LEADER"):
                m.d.sync += [number.eq(leader), fresh.eq(share.final)]
                m.next = "VOTE"
            with m.State("VOTE"):
                m.d.comb += [update.data.total.eq(old.total), update.data.votes.eq(old.votes + 1)]
                m.d.comb += update.en.eq(self.settings.readout == ReadoutKind.VOTE)
                m.d.sync += number.eq(0)
                m.next = "TAKE"
                with m.If(share.final):
                    m.next = "RANK"
            with m.State("RANK"):
                # With its sign bit inverted, a total sorts as an unsigned number.
                m.d.sync += rank.eq(Cat(old.total[:-1], ~old.total[-1], old.votes))
                m.next = "PICK"
            with m.State("PICK"):
                next_class("RANK", "DONE")
            with m.State("DONE"):
                m.d.comb += self.o.valid.eq(1)
                m.d.sync += number.eq(0)
                with m.If(self.o.ready):
                    m.next = "TAKE"
        return m

    def _entries(self, m: Module, entry: Any, address: Any) -> tuple[Any, Any]:
        """The entry at ``address``, and a port that writes it."""
        # Vivado might otherwise put it in block RAM, whose output is undefined during a write.
        style, depth = {"ram_style": "distributed"}, 2 << ceil_log2(self._build.max_classes)
        m.submodules.entries = entries = Memory(shape=entry, depth=depth, init=[], attrs=style)
        current, update = entries.read_port(domain="comb"), entries.write_port()
        sent, score = entries.read_port(), Signal(entry, reset_less=True)
        with m.If(self.scores.enable):
            m.d.sync += score.eq(sent.data)
        m.d.comb += [current.addr.eq(address), update.addr.eq(address)]
        m.d.comb += [sent.addr.eq(self.scores.row), sent.en.eq(self.scores.enable)]
        m.d.comb += [self.scores.word[:64].eq(score.total), self.scores.word[64:].eq(score.votes)]
        return current.data, update
