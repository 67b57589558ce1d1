"""The design for a board with no optics and no PCIe."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Module, ResetSignal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.link.serial import SerialLink
from luxloop.hdl.modulator import Modulator
from luxloop.hdl.top import Top
from luxloop.spec.build import Build


class Standalone(wiring.Component):
    """`Top` on one clock, behind a UART, with a `Modulator` between its converter ports.

    Members
    -------
    rx, tx : the UART's pins.
    running : Out(1)
        The host has started the board.
    busy : Out(1)
        A pass is playing, or the readout is working.
    """

    def __init__(self, *, build: Build, clock_rate: float, baud: int) -> None:
        self._top = Top(build=build)
        self._serial = SerialLink(clock_rate=clock_rate, baud=baud)
        super().__init__(
            {"rx": In(1, init=1), "tx": Out(1, init=1), "running": Out(1), "busy": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name in ("link", "sample"):
            domain = ClockDomain(name, local=True)
            m.domains += domain
            m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(ResetSignal())]
        m.submodules.top = top = self._top
        m.submodules.serial = serial = self._serial
        m.submodules.modulator = modulator = Modulator()
        m.d.comb += [
            serial.rx.eq(self.rx),
            self.tx.eq(serial.tx),
            serial.idle.eq(top.idle),
            top.h2c_tdata.eq(serial.o.payload),
            top.h2c_tvalid.eq(serial.o.valid),
            serial.o.ready.eq(top.h2c_tready),
            serial.i.payload.eq(top.c2h_tdata),
            serial.i.valid.eq(top.c2h_tvalid),
            top.c2h_tready.eq(serial.i.ready),
            modulator.dac.eq(top.dac),
            top.adc.eq(modulator.adc),
        ]
        m.d.sync += [
            self.running.eq(top.controller.running),
            self.busy.eq(top.active | top.stepping | top.scoring),
        ]
        return m
