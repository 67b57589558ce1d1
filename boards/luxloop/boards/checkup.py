"""The checks of `docs/bring-up.md`. Each says what it found, or raises an error with a remedy."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np

from luxloop.boards.opening import SIMULATED, Board, open_board
from luxloop.boards.real import REAL, fabric_driver, parse_name, silence_remedy, wanted_rate
from luxloop.boards.vc707.bringup import Card
from luxloop.boards.vc707.bringup.chips import has_own_clock
from luxloop.boards.vc707.bringup.latency import measure_latency
from luxloop.driver.driver import Driver
from luxloop.driver.link import BoardFaultError, Link
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.build import Converters
from luxloop.spec.card import TAP_SECONDS
from luxloop.spec.errors import AdcClippingError, BoardError, LinkError, NoLightError
from luxloop.spec.formats import ADC_BITS, WORD_BYTES, signed_range
from luxloop.spec.messages import Kind

_EXCHANGES = 32
_LONG_WORDS = 256
_CONVERTERS = {
    Converters.SIMULATED: "simulated converters",
    Converters.FMC151: "an FMC151 card",
    Converters.FABRIC: "a loop in the fabric",
}


class Checkup:
    """The checks of one board. A name that is no board's is refused at once."""

    def __init__(self, name: str, bench: Bench | None = None) -> None:
        self._name, self._bench, self._opened = name, bench, ExitStack()
        self._converters: int | None = None
        self._simulated: Board | None = None
        if name.startswith(REAL):
            self._open_transport, self._wiring = parse_name(name)
        elif name not in SIMULATED:
            open_board(name)  # which says what names there are

    def steps(self) -> Iterator[tuple[str, Callable[[], str]]]:
        """Take each before asking for the next: what follows depends on what the board is."""
        yield "device", self._device
        if self._simulated is not None and not isinstance(self._simulated, Driver):
            return
        yield "gateware", self._gateware
        yield "link", self._link_integrity
        unknown = self._converters is None and self._name.startswith(REAL)
        if unknown or self._converters == Converters.FMC151:
            yield "card", self._card_chips
            yield "sample clock", self._sample_clock
            yield "ADC", self._adc
            yield "DAC", self._dac
        if self._converters == Converters.FABRIC:
            yield "test pattern", self._pattern
        else:
            yield "light", self._light

    def close(self) -> None:
        self._opened.close()

    def _device(self) -> str:
        if self._name in SIMULATED:
            self._simulated = open_board(self._name, self._bench)
            self._opened.callback(self._simulated.close)
            if isinstance(self._simulated, Driver):
                self._transport = self._simulated.link.transport
                return "simulated"
            return "a model, with no gateware to check"
        self._transport = self._open_transport()
        self._opened.callback(self._transport.close)
        return "present, and free"

    def _gateware(self) -> str:
        try:
            self._link = Link(self._transport)
        except LinkError as error:
            raise LinkError(f"{error}: {silence_remedy(self._name)}") from None
        build = self._link.build
        self._converters = build.converters
        found = _CONVERTERS[Converters(build.converters)]
        if build.converters == Converters.FMC151:
            found += f" at {self._link.read('card_rate') / 1e6:g} MHz"
        return f"this host's version; {build.max_nodes} nodes, {build.max_layers} layers, {found}"

    def _link_integrity(self) -> str:
        """A job would quietly send a damaged message again; here any damage is a failure."""
        link, random = self._link, np.random.default_rng(0)
        repeats, words = link.repeats, min(_LONG_WORDS, link.build.weight_words)
        remedy = "reseat the board, and look for PCIe errors in dmesg"
        if self._name.startswith("serial:"):
            remedy = "try another USB cable and no hub, or build for a lower baud rate"
        try:
            link.request(Kind.WEIGHTS, 0, random.bytes(words * WORD_BYTES))
            started = time.perf_counter()
            for session_id in random.integers(1 << 31, size=_EXCHANGES).tolist():
                link.write("session_id", session_id)
                if link.read("session_id") != session_id or link.repeats > repeats:
                    raise LinkError("a register did not read back as it was written")
        except (LinkError, BoardFaultError) as error:
            raise LinkError(f"{error}: {remedy}") from None
        milliseconds = 1e3 * (time.perf_counter() - started) / (2 * _EXCHANGES)
        return f"{2 * _EXCHANGES + 1} messages intact; {milliseconds:.2g} ms a round trip"

    def _card_chips(self) -> str:
        self._card = Card(self._link, wanted_rate(self._bench, None), self._wiring)
        self._card.program_chips()
        clock = "its own" if has_own_clock(self._card.sample_rate) else "an external"
        return f"clock chip, ADC and DAC read back; offsets centred; set for {clock} clock"

    def _sample_clock(self) -> str:
        return f"{self._card.start_clock() / 1e6:.2f} MHz, locked"

    def _adc(self) -> str:
        widths = [eye.width for eye in self._card.train_adc()]
        return (
            f"input {self._wiring.adc}: eyes of {' '.join(map(str, widths))} taps, the narrowest "
            f"{min(widths) * TAP_SECONDS * 1e9:.1f} ns; a ramp through every code is intact"
        )

    def _dac(self) -> str:
        self._card.test_dac()
        self._card.switch_on()
        return f"all 8 lanes pass its checker; output {self._wiring.dac} is on"

    def _light(self) -> str:
        try:
            latency, adc = measure_latency(self._link, self._bench or Bench())
        except NoLightError as error:
            raise NoLightError(
                f"{error}, that the right sockets are used, and that the attenuator is shut"
            ) from None
        if np.isin(adc, signed_range(ADC_BITS)).mean() > 0.01:
            raise AdcClippingError(
                "the ADC is at its rails: lower the light, or the detector's gain"
            )
        share = np.ptp(adc.astype(int)) / (1 << ADC_BITS)
        return f"the detector answers after {latency} samples, over {share:.0%} of the ADC's range"

    def _pattern(self) -> str:
        error = play_test_pattern(fabric_driver(self._transport, self._name, self._bench, None))
        return f"comes back within {error:.1g} of its sine"


def play_test_pattern(board: Board) -> float:
    """Without feedback, a state must be the sine of its drive. Returns the worst error."""
    phases = np.tile([[1.0], [-1.0], [0.3], [-0.3]], (4, 1))
    experiment = DelayExperiment((np.ones((1, 1)),), (1.0,), 0.0, 0.0, 8, 2)
    (states,) = board.run(experiment, [phases], seed=0)
    if (error := float(np.abs(states - np.sin(phases)).max())) > 0.05:
        raise BoardError(
            f"a test pattern came back {error:.2f} away from its sine: build the gateware again"
        )
    return error
