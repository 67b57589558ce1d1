"""CRC-32 of link words."""

import zlib
from functools import cache
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.spec.formats import WORD_BITS, WORD_BYTES
from luxloop.spec.messages import HEADER_FIELDS

CHECK_BITS = HEADER_FIELDS["check"]


@cache
def _taps() -> list[int]:
    """For each bit of the CRC, which bits of the word it depends on."""
    blank = zlib.crc32(bytes(WORD_BYTES))
    effects = [
        zlib.crc32((1 << bit).to_bytes(WORD_BYTES, "little")) ^ blank for bit in range(WORD_BITS)
    ]
    return [
        sum((effect >> output & 1) << bit for bit, effect in enumerate(effects))
        for output in range(CHECK_BITS)
    ]


class WordCrc(wiring.Component):
    """`zlib.crc32` of the words given since ``restart``, a word a cycle, one cycle later.

    `amaranth.lib.crc` spells out thousands of one-bit XORs, which Verilator evaluates one by one.
    Here each output is the parity of a masked word: the same logic, and a few instructions.
    """

    def __init__(self) -> None:
        super().__init__(
            {"word": In(WORD_BITS), "valid": In(1), "restart": In(1), "crc": Out(CHECK_BITS)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # In a reflected CRC, carrying on from a value equals XORing it into the first 32 bits.
        mixed = Signal(WORD_BITS)
        m.d.comb += mixed.eq(self.word ^ Mux(self.restart, 0, self.crc))
        with m.If(self.valid):
            parities = Cat((mixed & taps).xor() for taps in _taps())
            m.d.sync += self.crc.eq(parities ^ zlib.crc32(bytes(WORD_BYTES)))
        return m
