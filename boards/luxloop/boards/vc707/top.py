"""The whole design on the VC707."""

from dataclasses import dataclass, field
from typing import Any

from amaranth import ClockDomain, DomainRenamer, Elaboratable, Module, Signal
from amaranth.lib import wiring

from luxloop.boards.vc707.arbiter import Arbiter
from luxloop.boards.vc707.card import Card
from luxloop.boards.vc707.clocks import LinkClock
from luxloop.boards.vc707.pcie import Pcie
from luxloop.boards.vc707.pins import drive, sense
from luxloop.hdl.link.serial import SerialLink
from luxloop.hdl.top import Top
from luxloop.spec.build import Build, Converters
from luxloop.spec.card import LINK_RATE, check_sample_rate
from luxloop.spec.errors import InputError
from luxloop.spec.messages import Fault
from luxloop.spec.serial import BAUD, bit_cycles


@dataclass(frozen=True)
class Options:
    """What is chosen when the bitstream is built.

    Attributes
    ----------
    sample_rate : in hertz. The card's own oscillator gives 245.76 or 122.88 MHz; any other rate
        needs an external clock at twice that rate.
    connector : the FMC connector that holds the card, 1 or 2.
    """

    sample_rate: float = 205e6
    connector: int = 1
    baud: int = BAUD
    build: Build = field(default_factory=lambda: Build(converters=Converters.FMC151))

    def __post_init__(self) -> None:
        check_sample_rate(self.sample_rate)
        bit_cycles(LINK_RATE, self.baud)
        if self.connector not in (1, 2):
            raise InputError(f"the VC707 has FMC connectors 1 and 2, not {self.connector}")
        if self.build.converters != Converters.FMC151:
            raise InputError("a build for the VC707 must have converters=Converters.FMC151")


class VC707Top(Elaboratable):
    """`Top` between the card and the two links. It takes its pins from a `VC707Platform`."""

    def __init__(
        self, options: Options, *, i2c_rate: float = 50e3, handover_cycles: int = 1 << 24
    ) -> None:
        self._options = options
        self._card = Card(
            sample_rate=options.sample_rate, connector=options.connector, i2c_rate=i2c_rate
        )
        self._arbiter = Arbiter(watchdog=handover_cycles)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        options, card = self._options, self._card
        m.domains += [ClockDomain("link"), ClockDomain("sample")]
        m.submodules.clocking = clock = LinkClock()
        m.submodules.card = card
        m.submodules.top = top = Top(build=options.build)
        status = top.controller.status
        m.d.comb += [
            clock.oscillator.eq(sense(m, "oscillator", platform.request("clk200", dir="-"))),
            clock.button.eq(sense(m, "button", platform.request("rst", dir="-"))),
            card.delays_ready.eq(clock.delays_ready),
            card.dac.eq(top.dac),
            top.adc.eq(card.adc),
            card.command.eq(top.controller.settings.card_command),
            status.card_rate.eq(round(options.sample_rate)),
            status.card_state.eq(card.state),
            *(getattr(status, f"card_result{n}").eq(each) for n, each in enumerate(card.results)),
        ]
        # The frame port's inputs stay low, so a job for the cellular chip ends in NO_CHIP.
        pcie_up = self._links(m, platform, top)

        trigger, beat = Signal(), Signal(27)
        m.d.sample += trigger.eq(top.active)
        m.d.link += beat.eq(beat + 1)
        drive(m, "trigger", platform.request("sma_gpio", 0, dir="-"), trigger)
        lights = (
            *(beat[-1], pcie_up, self._arbiter.owner, card.state.locked, card.state.dac_on),
            *(status.running, trigger, status.fault != Fault.NONE),
        )
        for number, light in enumerate(lights):
            drive(m, f"led{number}", platform.request("led", number, dir="-"), light)
        return m

    def _links(self, m: Module, platform: Any, top: Top) -> Any:
        """Join PCIe and the UART to the core. Returns whether PCIe is up."""
        arbiter, uart = self._arbiter, platform.request("uart", dir="-")
        serial = SerialLink(clock_rate=LINK_RATE, baud=self._options.baud)
        m.submodules.pcie = pcie = Pcie()
        m.submodules.serial, m.submodules.arbiter = map(DomainRenamer("link"), (serial, arbiter))
        links: tuple[Any, Any] = pcie, serial
        for port, link in enumerate(links):
            wiring.connect(m, link.o, arbiter.requests[port])
            wiring.connect(m, arbiter.replies[port], link.i)
        drive(m, "tx", uart.tx, serial.tx)
        m.d.comb += [
            serial.rx.eq(sense(m, "rx", uart.rx)),
            serial.idle.eq(top.idle | ~arbiter.owner),
            pcie.last.eq(top.c2h_tlast),
            arbiter.idle.eq(top.idle),
            arbiter.running.eq(top.controller.running),
            top.h2c_tdata.eq(arbiter.o.payload),
            top.h2c_tvalid.eq(arbiter.o.valid),
            arbiter.o.ready.eq(top.h2c_tready),
            arbiter.i.payload.eq(top.c2h_tdata),
            arbiter.i.valid.eq(top.c2h_tvalid),
            top.c2h_tready.eq(arbiter.i.ready),
        ]
        return pcie.up
