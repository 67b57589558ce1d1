"""The assembled design."""

from typing import Any

from amaranth import DomainRenamer, Module, ResetInserter, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.core.core import Core
from luxloop.hdl.crossing import Crossing
from luxloop.hdl.layouts import FRAME_PORT
from luxloop.hdl.link.controller import Controller
from luxloop.hdl.memories import StateMemory
from luxloop.spec.build import Build
from luxloop.spec.formats import ADC_BITS, DAC_BITS, WORD_BITS, WORD_BYTES


class Top(wiring.Component):
    """The gateware of both reservoirs, in two unrelated clock domains: ``link`` and ``sample``.

    Members
    -------
    h2c_*, c2h_* : AXI4-Stream from and to the host, named as XDMA names them; ``link`` domain.
        Incoming ``tlast`` and ``tkeep`` are ignored, since lengths are in the headers.
    idle : Out(1)
        High between the host's messages; ``link`` domain.
    dac, adc : one two's complement code a cycle; ``sample`` domain.
    active : Out(1)
        High beside the DAC samples of a pass and its gap; a trigger for an oscilloscope.
    chip_* : the frame port to a cellular chip; ``sample`` domain.
    stepping : Out(1)
        High during a cellular pass, on the chip or in the fabric.
    scoring : Out(1)
        High while the readout works; ``link`` domain.
    lockstep : In(1)
        Tied low on a board. A simulation whose light pauses while ``active`` is low sets it, and
        the digital feedback then pauses too.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        self.controller = Controller(build=build)
        beat = {"tdata": WORD_BITS, "tkeep": WORD_BYTES, "tlast": 1, "tvalid": 1}
        super().__init__(
            {
                **{f"h2c_{name}": In(width) for name, width in beat.items()},
                "h2c_tready": Out(1),
                **{f"c2h_{name}": Out(width) for name, width in beat.items()},
                "c2h_tready": In(1),
                "idle": Out(1),
                "dac": Out(signed(DAC_BITS)),
                "adc": In(signed(ADC_BITS)),
                "active": Out(1),
                **{f"chip_{name}": member for name, member in FRAME_PORT.members.items()},
                "stepping": Out(1),
                "scoring": Out(1),
                "lockstep": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        build, controller = self._build, self.controller
        core = Core(build=build)
        states = StateMemory(depth=2 * build.state_words, write_domain="sample")
        m.submodules.crossing = crossing = Crossing(build=build)
        m.submodules.controller = DomainRenamer("link")(controller)
        m.submodules.states = DomainRenamer("link")(states)
        m.submodules.core = DomainRenamer("sample")(ResetInserter(crossing.core_reset)(core))

        wiring.connect(m, controller.passes, crossing.passes)
        wiring.connect(m, crossing.core_passes, core.i)
        wiring.connect(m, core.o, crossing.core_reports)
        wiring.connect(m, crossing.reports, controller.reports)
        wiring.connect(m, controller.masks, core.masks)
        wiring.connect(m, controller.inputs, core.inputs)
        wiring.connect(m, core.states, states.write)
        wiring.connect(m, controller.states, states.read)
        m.d.comb += [
            crossing.running.eq(controller.running),
            controller.clock_alive.eq(crossing.clock_alive),
            controller.core_lost.eq(crossing.core_lost),
            controller.i.payload.eq(self.h2c_tdata),
            controller.i.valid.eq(self.h2c_tvalid),
            self.h2c_tready.eq(controller.i.ready),
            self.c2h_tdata.eq(controller.o.payload),
            self.c2h_tkeep.eq(-1),
            self.c2h_tlast.eq(controller.last),
            self.c2h_tvalid.eq(controller.o.valid),
            controller.o.ready.eq(self.c2h_tready),
            self.idle.eq(controller.idle),
            self.dac.eq(core.dac),
            core.adc.eq(self.adc),
            self.active.eq(core.active),
            self.stepping.eq(core.stepping),
            self.scoring.eq(controller.scoring),
            core.lockstep.eq(self.lockstep),
        ]
        for name, member in FRAME_PORT.members.items():
            pin, inner = getattr(self, f"chip_{name}"), getattr(core.chip, name)
            m.d.comb += pin.eq(inner) if member.flow == Out else inner.eq(pin)
        return m
