"""Frames replies for the host."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import HEADER, LANE_BITS, WORDS, results
from luxloop.hdl.link.crc import CHECK_BITS, WordCrc
from luxloop.hdl.link.receiver import words_after_header
from luxloop.hdl.pipeline import delayed, registered
from luxloop.spec.build import Build
from luxloop.spec.formats import VALUE_BITS, VALUES_PER_WORD, WORD_BITS
from luxloop.spec.messages import MARKER, REPLY


class Transmitter(wiring.Component):
    """Sends each reply as one message, a word a cycle, reading its states as it goes.

    Members
    -------
    last : Out(1)
        Beside the last word of a message on ``o``.
    released : Out(1)
        Pulses when a reply that holds a run buffer has no more need of it.
    """

    def __init__(self, *, build: Build) -> None:
        super().__init__(
            {"i": In(results(build)), "o": Out(WORDS), "last": Out(1), "released": Out(1)}
        )

    def elaborate(self, platform: Any) -> Any:
        m = Module()
        replies, values = self.i.replies, self.i.values
        # The whole pipeline, memory read included, freezes while the host is not ready.
        advance = ~self.o.valid | self.o.ready
        m.d.comb += values.enable.eq(advance)

        reply = Signal.like(replies.payload, name="reply")
        length = Signal(HEADER["length"].shape)
        row = Signal(len(values.row) - 1)
        words_left = Signal(len(length) + 1)
        states_left = Signal.like(reply.states, name="states_left")
        m.d.comb += values.row.eq(Cat(reply.buffer, row))
        m.d.comb += self.i.wants_scores.eq(reply.scores)

        # Stage 1 decides what each word is, and asks the memory for it.
        valid, is_header, is_status_word, is_last = Signal(), Signal(), Signal(), Signal()
        kept = Signal(VALUES_PER_WORD)
        m.d.sync += [flag.eq(0) for flag in (valid, is_header, is_status_word, is_last, kept)]
        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += replies.ready.eq(advance)
                padded = replies.payload.states + 2 * VALUES_PER_WORD - 1  # with the status word
                m.d.sync += [
                    reply.eq(replies.payload),
                    length.eq(padded >> LANE_BITS),
                ]
                with m.If(replies.valid):
                    m.next = "HEADER"
            with m.State("HEADER"):
                m.d.sync += [
                    valid.eq(1),
                    is_header.eq(1),
                    words_left.eq(words_after_header(length)),
                ]
                m.next = "STATUS_WORD"
            with m.State("STATUS_WORD"):
                m.d.sync += [valid.eq(1), is_status_word.eq(1), words_left.eq(words_left - 1)]
                m.d.sync += [row.eq(0), states_left.eq(reply.states)]
                m.next = "STATES"
            with m.State("STATES"):
                more = states_left > VALUES_PER_WORD
                m.d.sync += [
                    valid.eq(1),
                    kept.eq(Cat(states_left > lane for lane in range(VALUES_PER_WORD))),
                    row.eq(row + more),
                    states_left.eq(Mux(more, states_left - VALUES_PER_WORD, 0)),
                    words_left.eq(words_left - 1),
                ]
                with m.If(words_left == 1):
                    m.d.sync += is_last.eq(1)
                    m.d.comb += self.released.eq(advance & reply.holds_buffer)
                    m.next = "IDLE"

        # Stage 2 waits for the memory.
        valid, is_header, is_status_word, is_last = (
            delayed(m, flag, 1, f"waiting_flag{n}")
            for n, flag in enumerate((valid, is_header, is_status_word, is_last))
        )
        kept = registered(m, kept, "waiting_kept")

        # Stage 3 assembles the word. Padding is zero, not what an earlier run left in the buffer.
        header = Signal(HEADER)
        m.d.comb += [
            header.marker.eq(int.from_bytes(MARKER, "little")),
            header.kind.eq(reply.kind | REPLY),
            header.sequence.eq(reply.sequence),
            header.length.eq(length),
            header.argument.eq(reply.argument),
        ]
        states = Cat(
            Mux(keep, values.word.word_select(lane, VALUE_BITS), 0)
            for lane, keep in enumerate(kept)
        )
        m.submodules.crc = crc = WordCrc()
        ends = Signal()
        m.d.sync += [
            crc.word.eq(Mux(is_header, header, Mux(is_status_word, reply.status_word, states))),
            crc.valid.eq(valid),
            crc.restart.eq(is_header),
            ends.eq(is_last),
        ]

        # Stage 4 holds the word beside its CRC, which goes out with the first and the last.
        word, has_check = Signal(WORD_BITS), Signal()
        m.d.sync += [
            word.eq(crc.word),
            has_check.eq(crc.restart | ends),
            self.o.valid.eq(crc.valid),
            self.last.eq(ends),
        ]
        check = Mux(has_check, crc.crc, word[-CHECK_BITS:])
        m.d.comb += self.o.payload.eq(Cat(word[:-CHECK_BITS], check))
        return EnableInserter(advance)(m)
