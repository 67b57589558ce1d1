"""Everything that runs on the sample clock."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.cells.array import CellArray
from luxloop.hdl.cells.controller import FrameController
from luxloop.hdl.core.masker import Masker
from luxloop.hdl.core.sampler import Sampler
from luxloop.hdl.core.store import StateStore
from luxloop.hdl.layouts import (
    CONVERTERS,
    FRAME_PORT,
    failed,
    pass_layout,
    report_layout,
    word_write,
)
from luxloop.hdl.pipeline import delayed, expose
from luxloop.hdl.streams.readout import StreamReadout
from luxloop.spec.build import Build


class Core(wiring.Component):
    """Takes a pass from ``i``, plays it, stores its states, and reports on ``o``.

    It has no registers of its own: a pass carries all its settings. The masker and the store serve
    both reservoirs; between them stands the sampler, or else the frame controller, with the DAC
    muted. After a failure it reports at once, mutes the DAC, and waits for a reset.

    The passes of a stream play as one, and their outputs are stored in place of states. One that
    comes too late to follow on is an underrun.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        self._masker = Masker(build=build)
        self._sampler = Sampler(build=build)
        self._store = StateStore(build=build)
        self._frames = FrameController(build=build)
        self._array = CellArray(max_cells=build.max_nodes)
        super().__init__(
            {
                "i": In(stream.Signature(pass_layout(build))),
                "o": Out(stream.Signature(report_layout(build))),
                "masks": self._masker.signature.members["masks"],
                "inputs": self._masker.signature.members["inputs"],
                "weights": In(word_write(depth=build.weight_words)),
                "states": self._store.signature.members["states"],
                "converters": Out(CONVERTERS),
                "active": Out(1),
                "chip": Out(FRAME_PORT),
                "stepping": Out(1),
                "lockstep": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.masker = masker = self._masker
        m.submodules.sampler = sampler = self._sampler
        m.submodules.store = store = self._store
        m.submodules.frames = frames = self._frames
        m.submodules.cells = self._array
        expose(m, self, masker, ["masks", "inputs"])
        wiring.connect(m, store.feed, masker.feed)
        wiring.connect(m, store.states, wiring.flipped(self.states))

        settings = Signal.like(self.i.payload, name="settings")
        taken = Signal()
        start = delayed(m, taken, 1, "start")
        report = self.o.payload
        m.d.comb += [block.settings.eq(settings) for block in (masker, sampler, frames, store)]
        self._route_frame_port(m, settings.digital_array)
        m.d.comb += [
            masker.start.eq(start & (settings.frames != 0)),
            masker.resume.eq(frames.resume),
            sampler.i.valid.eq(masker.o.valid & ~settings.cellular),
            sampler.i.payload.eq(masker.o.payload),
            sampler.rest.eq(start & (settings.frames == 0) & ~settings.cellular),
            frames.i.valid.eq(masker.o.valid & settings.cellular),
            frames.i.payload.eq(masker.o.payload),
            frames.start.eq(start & settings.cellular),
            store.i.valid.eq((sampler.o.valid | frames.o.valid) & ~settings.stream.any()),
            store.i.payload.value.eq(
                Mux(settings.cellular, frames.o.payload, sampler.o.payload.value)
            ),
            store.start.eq(start),
            sampler.mute.eq(store.overrun | settings.cellular),
            sampler.lockstep.eq(self.lockstep),
            sampler.adc.eq(self.converters.adc),
            self.converters.dac.eq(sampler.dac),
            self.active.eq(sampler.active),
            self.stepping.eq(frames.port.select),
        ]

        done = self._add_streams(m, settings) if self._build.streams else sampler.done
        with m.FSM():
            with m.State("WAIT"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid & settings.stream.any()):
                    m.d.sync += report.underrun.eq(1)
                    m.next = "REPORT"
                with m.Elif(self.i.valid):
                    m.d.comb += taken.eq(1)
                    m.d.sync += [settings.eq(self.i.payload), report.eq(0)]
                    m.next = "PLAY"
            with m.State("PLAY"):
                m.d.sync += [
                    report.underrun.eq(sampler.underrun),
                    report.overrun.eq(store.overrun),
                    report.no_chip.eq(frames.failed),
                ]
                with m.If((sampler.i.valid & masker.o.payload.clipped) | frames.clipped):
                    m.d.sync += report.dac_clipped.eq(report.dac_clipped + 1)
                with m.If(sampler.o.valid & sampler.o.payload.clipped):
                    m.d.sync += report.adc_clipped.eq(report.adc_clipped + 1)
                m.d.sync += report.limited.eq(report.limited + sampler.limited)
                broken = sampler.underrun | store.overrun | frames.failed
                # The last state may be one too many, and that shows a cycle later.
                with m.If(done | delayed(m, frames.done, 1, "frames_done") | broken):
                    m.next = "REPORT"
            with m.State("REPORT"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    with m.If(failed(report)):
                        m.next = "HALT"
                    with m.Else():
                        m.next = "WAIT"
            with m.State("HALT"):
                pass
        return m

    def _add_streams(self, m: Module, settings: Any) -> Any:
        """Add the stream readout, and return the pulse that ends a loop's pass or a stream."""
        m.submodules.readout = readout = StreamReadout(build=self._build)
        masker, sampler, sequel = self._masker, self._sampler, self._masker.sequel
        expose(m, self, readout, ["weights"])
        wiring.connect(m, masker.controls, readout.controls)
        m.d.comb += [
            readout.settings.eq(settings),
            readout.i.payload.eq(sampler.o.payload.value),
            Cat(masker.latest).eq(Cat(readout.latest)),
            sequel.payload.frames.eq(self.i.payload.frames),
            sequel.payload.buffer.eq(self.i.payload.buffer),
        ]
        # A cycle late, which keeps the scheduler's counters off the path into the wide queue.
        joined = delayed(m, sequel.valid & sequel.ready, 1, "joined")
        with m.If(settings.stream):
            wiring.connect(m, readout.states, wiring.flipped(self.states))
            m.d.comb += [sequel.valid.eq(self.i.valid), self.i.ready.eq(joined)]
            m.d.comb += [readout.i.valid.eq(sampler.o.valid), readout.finish.eq(sampler.done)]
        # No more runs are under way than the reports' queue holds, so this one need not wait.
        m.d.sync += self.o.payload.goes_on.eq(readout.run_done)
        m.d.comb += self.o.valid.eq(self.o.payload.goes_on)
        return Mux(settings.stream, readout.done, sampler.done)

    def _route_frame_port(self, m: Module, digital: Any) -> None:
        port, array = self._frames.port, self._array.port
        for target, chosen in ((array, digital), (self.chip, ~digital)):
            m.d.comb += [
                target.select.eq(port.select & chosen),
                target.valid.eq(port.valid & chosen),
                target.op.eq(port.op),
                target.data.eq(port.data),
            ]
        for name in ("ready", "answer_valid", "answer"):
            either = Mux(digital, getattr(array, name), getattr(self.chip, name))
            m.d.comb += getattr(port, name).eq(either)
