"""A generator and an oscilloscope on VISA. The output is on only while a shot plays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from luxloop.boards.instruments.cutting import Result
from luxloop.boards.instruments.shot import Shot
from luxloop.boards.instruments.source import Cutter, TraceSource
from luxloop.boards.instruments.visa.device import Device, Port
from luxloop.boards.instruments.visa.generators import GENERATORS, Generator
from luxloop.boards.instruments.visa.oscilloscopes import OSCILLOSCOPES, Oscilloscope
from luxloop.boards.instruments.visa.wiring import Wiring
from luxloop.driver.attenuator import Attenuator, ManualAttenuator
from luxloop.spec.errors import BoardError, InputError, LimitError, LuxloopError


class VisaPair(TraceSource):
    """It connects for the first shot, and again only after a failure. Nothing is reset."""

    def __init__(self, wiring: Wiring, attenuator: Attenuator | None) -> None:
        super().__init__()
        if not (find_spec("pymeasure") and find_spec("pyvisa")):
            raise InputError("visa: needs PyMeasure and PyVISA: install luxloop[visa]")
        self._wiring, self.memory = wiring, wiring.memory
        self._attenuator = attenuator or (ManualAttenuator() if wiring.attenuator is True else None)
        self.has_attenuator = bool(attenuator or wiring.attenuator)
        self._devices: dict[Port, Device] = {}

    def check(self, rate: float) -> str:
        GENERATORS[self._wiring.generator.model].check_rate(rate)
        with self._guarded():
            names = dict.fromkeys((self._generator().name, self._oscilloscope().name))
        return f"{' and '.join(names)}; {super().check(rate)}"

    def take(self, shot: Shot, cut: Cutter) -> dict[str, Result]:
        rate, wiring = shot.setting.rate, self._wiring
        GENERATORS[wiring.generator.model].check_rate(rate)
        with self._guarded():
            generator = self._generator()
            with _speaking_to(wiring.generator):
                generator.switch(False)
            scope = self._oscilloscope()
            self._attenuate(shot.setting.decibels)
            with _speaking_to(wiring.generator):
                generator.load(shot.codes(), rate)
                generator.switch(True)
            with _speaking_to(wiring.oscilloscope):
                scope.arm(shot.seconds, rate)
            with _speaking_to(wiring.generator):
                generator.fire()
            with _speaking_to(wiring.oscilloscope):
                scope.wait(shot.seconds)
            with _speaking_to(wiring.generator):
                generator.switch(False)
            with _speaking_to(wiring.oscilloscope):
                trace, scope_rate = scope.read()
        if scope_rate < 0.999 * rate:
            raise LimitError(
                f"the oscilloscope is too slow: over {shot.seconds:.3g} s it takes "
                f"{scope_rate:.6g} samples a second, and the generator plays {rate:.6g}. Give it "
                f"more memory, or set max_samples under "
                f"{int(len(shot) * scope_rate / rate / 1.5):,}"
            )
        return cut(trace, scope_rate)

    def _generator(self) -> Generator:
        port = self._wiring.generator
        return self._device(port, GENERATORS[port.model])  # type: ignore[return-value]

    def _oscilloscope(self) -> Oscilloscope:
        port = self._wiring.oscilloscope
        return self._device(port, OSCILLOSCOPES[port.model])  # type: ignore[return-value]

    def _device(self, port: Port, kind: type[Device]) -> Device:
        if port not in self._devices:
            same = (each for each in self._devices.values() if each.port.address == port.address)
            with _speaking_to(port):
                self._devices[port] = kind(port, self._wiring.library, next(same, None))
        return self._devices[port]

    def _attenuate(self, decibels: float) -> None:
        if self._attenuator is not None:
            self._attenuator(decibels)
        elif isinstance(port := self._wiring.attenuator, Port):
            device, setting = self._device(port, Device), f"{decibels:.3f}"
            command = port.shut if math.isinf(decibels) else port.command
            with _speaking_to(port):
                device.write("*CLS", command.replace("{decibels}", setting))
                device.ask("*OPC?")
                device.check_errors()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Switch the output off after any error, or Ctrl-C."""
        try:
            yield
        except BaseException as error:
            if self._wiring.generator in self._devices and not self._switch_off():
                warning = "The generator does not answer: SWITCH ITS OUTPUT OFF BY HAND."
                if isinstance(error, LuxloopError):
                    raise BoardError(f"{error}. {warning}") from error
                error.add_note(warning)
            raise

    def _switch_off(self) -> bool:
        """The old connection is quickest, but it may be broken, or in the middle of a message."""
        with suppress(Exception):
            self._generator().switch(False)
        self._disconnect()
        try:
            self._generator().switch(False)
        except Exception:
            return False
        finally:
            self._disconnect()
        return True

    def _disconnect(self) -> None:
        while self._devices:
            with suppress(Exception):
                self._devices.popitem()[1].adapter.close()


@contextmanager
def _speaking_to(port: Port) -> Iterator[None]:
    """VISA's back ends raise errors of every kind, and none of them names the instrument."""
    try:
        yield
    except LuxloopError:
        raise
    except Exception as error:
        raise BoardError(f"the {port.model} at {port.address} failed: {error}") from error
