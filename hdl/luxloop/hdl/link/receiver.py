"""Finds and checks messages in the stream from the host."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import HEADER, always_ready
from luxloop.hdl.link.crc import CHECK_BITS, WordCrc
from luxloop.spec.formats import WORD_BITS
from luxloop.spec.messages import BLOCK_WORDS, MARKER
from luxloop.spec.registers import REGISTER_BITS

# header    : stable from `opened` until the verdict is taken
# opened    : pulses once the header has passed its check
# payload   : the payload's words, before anything is known of their check
# verdict   : at the end of the message; 1 if it was intact
# truncated : with a verdict of 0, if the message broke off
# bad_header: pulses for a word between messages that is neither zero nor a valid header
REQUESTS = wiring.Signature(
    {
        "header": Out(HEADER),
        "opened": Out(1),
        "payload": Out(always_ready(WORD_BITS)),
        "verdict": Out(stream.Signature(1)),
        "truncated": Out(1),
        "bad_header": Out(1),
    }
)


def words_after_header(length: Any) -> Any:
    """Return the words of payload, padding and check that fill a message to whole blocks."""
    return (length + 1) | (BLOCK_WORDS - 1)


class Receiver(wiring.Component):
    """Takes a word a cycle within a message, and pauses after its header and at its end.

    A message ends early once no word of it has come for ``timeout`` cycles. ``idle`` is high
    between messages.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(WORD_BITS)),
                "o": Out(REQUESTS),
                "timeout": In(REGISTER_BITS - 1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = WordCrc()
        header = self.o.header

        word, present, consume = Signal(WORD_BITS, reset_less=True), Signal(), Signal()
        m.d.comb += self.i.ready.eq(~present | consume)
        with m.If(self.i.ready):
            m.d.sync += [word.eq(self.i.payload), present.eq(self.i.valid)]

        has_check = Signal()
        check = Signal(CHECK_BITS)
        m.d.comb += [
            crc.word.eq(Cat(word[:-CHECK_BITS], Mux(has_check, 0, word[-CHECK_BITS:]))),
            crc.valid.eq(present & consume),
            self.o.payload.payload.eq(word),
            self.o.verdict.payload.eq((check == crc.crc) & ~self.o.truncated),
        ]
        with m.If(crc.valid):
            m.d.sync += check.eq(word[-CHECK_BITS:])

        payload_left = Signal.like(header.length, name="payload_left")
        words_left = Signal(len(header.length) + 1)
        m.d.sync += [self.o.opened.eq(0), self.o.bad_header.eq(0)]
        watchdog = Signal.like(self.timeout, name="watchdog")
        m.d.sync += watchdog.eq(self.timeout)
        with m.FSM():
            with m.State("HUNT"):
                m.d.comb += [self.idle.eq(1), consume.eq(1), has_check.eq(1), crc.restart.eq(1)]
                with m.If(present & (HEADER(word).marker == int.from_bytes(MARKER, "little"))):
                    m.d.sync += header.eq(word)
                    m.next = "CHECK"
                with m.Elif(present & word.any()):
                    m.d.sync += self.o.bad_header.eq(1)
            with m.State("CHECK"):
                m.d.sync += [
                    payload_left.eq(header.length),
                    words_left.eq(words_after_header(header.length)),
                ]
                with m.If(check == crc.crc):
                    m.d.sync += self.o.opened.eq(1)
                    m.next = "OPEN"
                with m.Else():
                    m.d.sync += self.o.bad_header.eq(1)
                    m.next = "HUNT"
            with m.State("OPEN"):
                m.d.sync += self.o.truncated.eq(0)
                m.next = "BODY"
            with m.State("BODY"):
                m.d.comb += [consume.eq(1), has_check.eq(words_left == 1)]
                with m.If(present):
                    m.d.sync += words_left.eq(words_left - 1)
                    with m.If(payload_left != 0):
                        m.d.comb += self.o.payload.valid.eq(1)
                        m.d.sync += payload_left.eq(payload_left - 1)
                    with m.If(has_check):
                        m.next = "VERDICT"
                with m.Elif(watchdog == 0):
                    m.d.sync += self.o.truncated.eq(1)
                    m.next = "VERDICT"
                with m.Else():
                    m.d.sync += watchdog.eq(watchdog - 1)
            with m.State("VERDICT"):
                m.d.comb += self.o.verdict.valid.eq(1)
                with m.If(self.o.verdict.ready):
                    m.next = "HUNT"
        return m
