"""The master of an SPI bus or an I2C bus. Their bits have the same waveform."""

from dataclasses import dataclass
from typing import Any

from amaranth import Array, Cat, Const, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from luxloop.boards.vc707.registers import TRANSFER_FIELDS

TRANSFER = data.StructLayout(TRANSFER_FIELDS)


@dataclass(frozen=True)
class Bus:
    """``opening`` and ``closing`` give ``clock``, ``o`` and ``selected`` for four quarters."""

    bits: int
    opening: tuple[str, ...]
    closing: tuple[str, ...]


SPI = Bus(16, opening=("000", "000", "001", "001"), closing=("001", "001", "000", "000"))
I2C = Bus(9, opening=("110", "110", "100", "000"), closing=("000", "100", "110", "110"))


class Shifter(wiring.Component):
    """Exchanges one word, its top bit first, in bits of four times ``quarter`` cycles.

    ``o`` is steady across both edges of ``clock``, and ``i`` is taken just before it falls. That
    suits a chip whichever edge it works on.

    Members
    -------
    start : In(1)
        Takes ``transfer``, unless ``busy``.
    word : Out(bus.bits)
        What came in, once ``busy`` has fallen.
    """

    def __init__(self, *, bus: Bus, quarter: int) -> None:
        self._bus, self._quarter = bus, quarter
        clock, o, _ = map(int, bus.closing[-1])
        super().__init__(
            {
                "start": In(1),
                "transfer": In(TRANSFER),
                "busy": Out(1),
                "word": Out(bus.bits),
                "clock": Out(1, init=clock),
                "o": Out(1, init=o),
                "selected": Out(1),
                "i": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, lines = self._bus, Cat(self.selected, self.o, self.clock)
        timer, phase, bits_left = Signal(range(self._quarter)), Signal(2), Signal(range(bus.bits))
        last, taken = Signal(), Signal()
        ends = (timer == self._quarter - 1) & (phase == 3)
        with m.If(self.busy):
            m.d.sync += timer.eq(timer + 1)
            with m.If(timer == self._quarter - 1):
                m.d.sync += [timer.eq(0), phase.eq(phase + 1)]

        def play(quarters: tuple[str, ...], then: str) -> None:
            m.d.sync += lines.eq(Array(Const(int(each, 2), 3) for each in quarters)[phase])
            with m.If(ends):
                m.next = then

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [
                    self.word.eq(self.transfer.bits),
                    last.eq(self.transfer.last),
                    bits_left.eq(bus.bits - 1),
                ]
                m.next = "BITS"
                with m.If(self.transfer.first):
                    m.next = "OPENING"
            with m.State("OPENING"):
                play(bus.opening, "BITS")
            with m.State("BITS"):
                m.d.sync += [self.o.eq(self.word[-1]), self.clock.eq(phase.xor())]
                with m.If(phase == 2):
                    m.d.sync += taken.eq(self.i)
                with m.If(ends):
                    m.d.sync += [self.word.eq(Cat(taken, self.word)), bits_left.eq(bits_left - 1)]
                    with m.If((bits_left == 0) & last):
                        m.next = "CLOSING"
                    with m.Elif(bits_left == 0):
                        m.next = "IDLE"
            with m.State("CLOSING"):
                play(bus.closing, "IDLE")
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        return m
