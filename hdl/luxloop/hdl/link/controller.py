"""Everything that runs on the link clock."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import FAULT_BITS
from luxloop.hdl.link.dispatcher import Dispatcher
from luxloop.hdl.link.receiver import Receiver
from luxloop.hdl.link.scorer import Scorer
from luxloop.hdl.link.sequencer import Sequencer
from luxloop.hdl.link.transmitter import Transmitter
from luxloop.hdl.pipeline import delayed
from luxloop.spec.build import Build
from luxloop.spec.messages import Fault


class Controller(wiring.Component):
    """Serves the host on ``i`` and ``o``, and commands the core. It needs no sample clock.

    Any fault clears ``running``, which holds the core in reset and so mutes the DAC. A host
    that leaves a started board idle for ``timeout`` cycles is such a fault.
    """

    def __init__(self, *, build: Build) -> None:
        self._receiver = Receiver()
        self._dispatcher = Dispatcher(build=build)
        self._sequencer = Sequencer(build=build)
        self._scorer = Scorer(build=build)
        self._transmitter = Transmitter(build=build)
        self.settings, self.status = self._dispatcher.settings, self._dispatcher.status
        self._exposed: dict[str, Any] = {
            "i": self._receiver,
            "o": self._transmitter,
            "masks": self._dispatcher,
            "inputs": self._dispatcher,
            "passes": self._sequencer,
            "reports": self._sequencer,
        }
        super().__init__(
            {
                **{name: block.signature.members[name] for name, block in self._exposed.items()},
                "states": self._transmitter.signature.members["states"],
                "scoring": Out(1),
                "idle": Out(1),
                "last": Out(1),
                "running": Out(1),
                "clock_alive": In(1),
                "core_lost": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = self._receiver
        m.submodules.dispatcher = dispatcher = self._dispatcher
        m.submodules.sequencer = sequencer = self._sequencer
        m.submodules.scorer = scorer = self._scorer
        m.submodules.transmitter = transmitter = self._transmitter
        for name, block in self._exposed.items():
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(block, name))
        wiring.connect(m, receiver.o, dispatcher.i)
        wiring.connect(m, dispatcher.settings, sequencer.settings, scorer.settings)
        wiring.connect(m, dispatcher.weights, scorer.weights)
        wiring.connect(m, dispatcher.input_copy, scorer.inputs)
        wiring.connect(m, sequencer.replies, scorer.i)
        self._share_states(m)
        wiring.connect(m, dispatcher.runs, sequencer.runs)

        answers, results, status = dispatcher.replies, scorer.o, dispatcher.status
        m.d.comb += [
            transmitter.i.valid.eq(answers.valid | results.valid),
            transmitter.i.payload.eq(Mux(results.valid, results.payload, answers.payload)),
            results.ready.eq(transmitter.i.ready),
            answers.ready.eq(transmitter.i.ready & ~results.valid),
            dispatcher.released.eq(transmitter.released),
            self.idle.eq(receiver.idle),
            self.last.eq(transmitter.last),
            status.running.eq(self.running),
            status.clock_alive.eq(self.clock_alive),
            self.scoring.eq(scorer.busy),
            receiver.timeout.eq(dispatcher.settings.timeout),
        ]
        cause = Mux(status.fault != Fault.NONE, status.fault, Fault.NOT_RUNNING)
        for block in (sequencer, scorer):
            m.d.comb += [block.running.eq(self.running), block.cause.eq(cause)]

        moved = (self.i.valid & self.i.ready) | (self.o.valid & self.o.ready)
        waiting = self.running & ~(moved | sequencer.playing | scorer.busy)
        watchdog = Signal.like(dispatcher.settings.timeout, name="watchdog")
        waited = delayed(m, waiting, 1, "waited")
        m.d.sync += watchdog.eq(Mux(waited, watchdog - 1, dispatcher.settings.timeout))

        report, reported = self.reports.payload, self.reports.valid & self.reports.ready
        fault = Signal(FAULT_BITS)
        with m.If(reported & report.underrun):
            m.d.comb += fault.eq(Fault.UNDERRUN)
            m.d.sync += status.underruns.eq(status.underruns + 1)
        with m.Elif(reported & report.overrun):
            m.d.comb += fault.eq(Fault.OVERRUN)
            m.d.sync += status.overruns.eq(status.overruns + 1)
        with m.Elif(reported & report.no_chip):
            m.d.comb += fault.eq(Fault.NO_CHIP)
        with m.Elif(self.core_lost):
            m.d.comb += fault.eq(Fault.CORE_RESET)
        with m.Elif(self.running & ~self.clock_alive):
            m.d.comb += fault.eq(Fault.NO_CLOCK)
        with m.Elif(self.running & (watchdog == 0)):
            m.d.comb += fault.eq(Fault.HOST_LOST)
        with m.Else():
            m.d.comb += fault.eq(dispatcher.fault)

        with m.If(fault != Fault.NONE):
            m.d.sync += self.running.eq(0)
            with m.If(status.fault == Fault.NONE):
                m.d.sync += status.fault.eq(fault)
        with m.Elif(dispatcher.starts):
            m.d.sync += [self.running.eq(1), status.fault.eq(Fault.NONE)]
        with m.Elif(dispatcher.stops):
            m.d.sync += self.running.eq(0)
        return m

    def _share_states(self, m: Module) -> None:
        """In a job that is scored, only the scorer reads states, and only scores are sent."""
        scorer, sender = self._scorer, self._transmitter.states
        m.d.comb += [
            self.states.row.eq(Mux(scorer.busy, scorer.states.row, sender.row)),
            self.states.enable.eq(scorer.states.enable | sender.enable),
            scorer.states.word.eq(self.states.word),
            scorer.scores.row.eq(sender.row),
            scorer.scores.enable.eq(sender.enable),
            sender.word.eq(
                Mux(self._transmitter.sends_scores, scorer.scores.word, self.states.word)
            ),
        ]
