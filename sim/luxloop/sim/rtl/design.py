"""What the harness drives: `Top`, with a UART beside its streams."""

from typing import Any

from amaranth import DomainRenamer, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.link.serial import SerialLink
from luxloop.hdl.top import Top
from luxloop.spec.build import Build


class TwoLinks(Top):
    """While ``serial`` is high, ``rx`` and ``tx`` take the streams' place."""

    def __init__(self, *, build: Build, bit_cycles: int) -> None:
        self._serial = SerialLink(clock_rate=bit_cycles, baud=1)
        super().__init__(build=build, serial=In(1), rx=In(1), tx=Out(1))

    def elaborate(self, platform: Any) -> Module:
        m = super().elaborate(platform)
        m.submodules.uart = serial = DomainRenamer("link")(self._serial)
        m.d.comb += [serial.rx.eq(self.rx), self.tx.eq(serial.tx)]
        with m.If(self.serial):
            wiring.connect(m, serial.link, self._gateware.link)
        return m
