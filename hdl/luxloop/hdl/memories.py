"""Block RAM, banked by lane. Each memory may be written on one clock and read on another."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import VALUE, row_write
from luxloop.hdl.pipeline import registered
from luxloop.spec.formats import VALUES_PER_WORD, WORD_BITS


def _bank(m: Module, write: Any, lane: int, *, depth: int, domain: str) -> Any:
    m.submodules[f"bank{lane}"] = bank = Memory(shape=VALUE, depth=depth, init=[])
    port = bank.write_port(domain=domain)
    m.d.comb += [
        port.addr.eq(write.row),
        port.data.eq(write.values[lane]),
        port.en.eq(write.enable[lane]),
    ]
    return bank


class SkewedMemory(wiring.Component):
    """Rows of values, read as a systolic array wants them: each lane a cycle after the last.

    Members
    -------
    write : In(row_write)
        In ``write_domain``.
    row : In(range(depth))
    values : Out(VALUE).array(lanes)
        Lane ``k`` of ``row``, ``latency + k`` cycles later.
    """

    latency = 2

    def __init__(self, *, lanes: int, depth: int, write_domain: str) -> None:
        self._depth = depth
        self._write_domain = write_domain
        super().__init__(
            {
                "write": In(row_write(lanes=lanes, depth=depth)),
                "row": In(range(depth)),
                "values": Out(VALUE).array(lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        row = self.row
        for lane, value in enumerate(self.values):
            if lane:
                row = registered(m, row, f"row{lane}")
            bank = _bank(m, self.write, lane, depth=self._depth, domain=self._write_domain)
            port = bank.read_port()
            m.d.comb += [port.addr.eq(row), value.eq(registered(m, port.data, f"value{lane}"))]
        return m


def word_read(*, depth: int) -> Any:
    """A read port that gives a whole link word, two cycles of ``enable`` after its row."""
    return wiring.Signature({"row": Out(range(depth)), "enable": Out(1), "word": In(WORD_BITS)})


class StateMemory(wiring.Component):
    """States, written one at a time in ``write_domain`` and read a link word at a time."""

    def __init__(self, *, depth: int, write_domain: str) -> None:
        self._depth = depth
        self._write_domain = write_domain
        super().__init__(
            {
                "write": In(row_write(lanes=VALUES_PER_WORD, depth=depth)),
                "read": In(word_read(depth=depth)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ports = [
            _bank(m, self.write, lane, depth=self._depth, domain=self._write_domain).read_port()
            for lane in range(VALUES_PER_WORD)
        ]
        for port in ports:
            m.d.comb += [port.addr.eq(self.read.row), port.en.eq(self.read.enable)]
        # So large a memory lies all over the die, and needs a cycle to gather its word.
        word = Signal(WORD_BITS, reset_less=True)
        with m.If(self.read.enable):
            m.d.sync += word.eq(Cat(port.data for port in ports))
        m.d.comb += self.read.word.eq(word)
        return m
