"""Everything that runs on the sample clock."""

from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.core.masker import Masker
from luxloop.hdl.core.sampler import Sampler
from luxloop.hdl.core.store import StateStore
from luxloop.hdl.layouts import pass_layout, report_layout
from luxloop.hdl.pipeline import delayed
from luxloop.spec.build import Build
from luxloop.spec.formats import ADC_BITS, DAC_BITS


class DelayCore(wiring.Component):
    """Takes a pass from ``i``, plays it, stores its states, and reports on ``o``.

    It has no registers of its own: a pass carries all its settings. After an underrun or an
    overrun it reports at once, mutes the DAC, and waits for a reset.
    """

    def __init__(self, *, build: Build) -> None:
        self._masker = Masker(build=build)
        self._sampler = Sampler(build=build)
        self._store = StateStore(build=build)
        super().__init__(
            {
                "i": In(stream.Signature(pass_layout(build))),
                "o": Out(stream.Signature(report_layout(build))),
                "masks": self._masker.signature.members["masks"],
                "inputs": self._masker.signature.members["inputs"],
                "states": self._store.signature.members["states"],
                "dac": Out(signed(DAC_BITS)),
                "adc": In(signed(ADC_BITS)),
                "active": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.masker = masker = self._masker
        m.submodules.sampler = sampler = self._sampler
        m.submodules.store = store = self._store
        wiring.connect(m, wiring.flipped(self.masks), masker.masks)
        wiring.connect(m, wiring.flipped(self.inputs), masker.inputs)
        wiring.connect(m, masker.o, sampler.i)
        wiring.connect(m, sampler.o, store.i)
        wiring.connect(m, store.feed, masker.feed)
        wiring.connect(m, store.states, wiring.flipped(self.states))

        settings = Signal.like(self.i.payload, name="settings")
        start = delayed(m, self.i.valid & self.i.ready, 1, "start")
        report = self.o.payload
        m.d.comb += [block.settings.eq(settings) for block in (masker, sampler, store)]
        m.d.comb += [
            masker.start.eq(start & (settings.frames != 0)),
            sampler.rest.eq(start & (settings.frames == 0)),
            store.start.eq(start),
            sampler.mute.eq(store.overrun),
            sampler.adc.eq(self.adc),
            self.dac.eq(sampler.dac),
            self.active.eq(sampler.active),
        ]

        with m.FSM():
            with m.State("WAIT"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [settings.eq(self.i.payload), report.eq(0)]
                    m.next = "PLAY"
            with m.State("PLAY"):
                m.d.sync += [report.underrun.eq(sampler.underrun), report.overrun.eq(store.overrun)]
                with m.If(masker.o.valid & masker.o.payload.clipped):
                    m.d.sync += report.dac_clipped.eq(report.dac_clipped + 1)
                with m.If(sampler.o.valid & sampler.o.payload.clipped):
                    m.d.sync += report.adc_clipped.eq(report.adc_clipped + 1)
                with m.If(sampler.done | sampler.underrun | store.overrun):
                    m.next = "REPORT"
            with m.State("REPORT"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    with m.If(report.underrun | report.overrun):
                        m.next = "HALT"
                    with m.Else():
                        m.next = "WAIT"
            with m.State("HALT"):
                pass
        return m
