"""What the harness drives: `Top`, with a UART beside its streams."""

from typing import Any

from amaranth import DomainRenamer, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.link.serial import SerialLink
from luxloop.hdl.top import Top
from luxloop.spec.build import Build


class TwoLinks(wiring.Component):
    """`Top`'s ports. While ``serial`` is high, ``rx`` and ``tx`` take the streams' place."""

    def __init__(self, *, build: Build, bit_cycles: int) -> None:
        self._top, self._serial = Top(build=build), SerialLink(clock_rate=bit_cycles, baud=1)
        pins = {"serial": In(1), "rx": In(1), "tx": Out(1)}
        super().__init__({**self._top.signature.members, **pins})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        top, serial = self._top, self._serial
        m.submodules.top, m.submodules.serial = top, DomainRenamer("link")(serial)
        instead = {
            "h2c_tdata": serial.o.payload,
            "h2c_tvalid": serial.o.valid,
            "c2h_tready": serial.i.ready,
        }
        for name, member in top.signature.members.items():
            pin, inner = getattr(self, name), getattr(top, name)
            if member.flow == Out:
                m.d.comb += pin.eq(inner)
            else:
                m.d.comb += inner.eq(
                    Mux(self.serial, instead[name], pin) if name in instead else pin
                )
        m.d.comb += [
            serial.rx.eq(self.rx),
            self.tx.eq(serial.tx),
            serial.idle.eq(top.idle),
            serial.o.ready.eq(top.h2c_tready),
            serial.i.payload.eq(top.c2h_tdata),
            serial.i.valid.eq(top.c2h_tvalid & self.serial),
        ]
        return m
