"""Oscilloscopes. luxloop sets the time base and the trigger, but not the vertical range."""

import struct
import time
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from luxloop.boards.instruments.visa.device import Device
from luxloop.spec.arrays import Floats

_MARGIN = 1.05
_UNTRIGGERED = "did not trigger: connect the generator's sync output to its trigger input"


class Oscilloscope(Device, ABC):
    """An oscilloscope that takes single acquisitions.

    ``memory`` is the longest shot, in generator samples, that it is sure to sample fast enough.
    """

    memory: ClassVar[int]

    @abstractmethod
    def arm(self, seconds: float, rate: float) -> None:
        """Arm the trigger for a waveform of this duration and sample rate."""

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def read(self) -> tuple[Floats, float]:
        """Return the trace in volts, and its sample rate."""

    def wait(self, seconds: float) -> None:
        """Wait for the acquisition to finish."""
        self.wait_until(self.is_done, 2 * seconds, _UNTRIGGERED)


class KeysightInfiniiVision(Oscilloscope):
    driver_name, identity = "keysight:KeysightDSOX1102G", r"[DM]SO-?X|EDU-?X"
    memory = 250_000
    _RUNNING = 1 << 3

    def arm(self, seconds: float, rate: float) -> None:
        scope, port = self.driver, self.port
        source = "EXTernal" if port.trigger == "external" else f"CHANnel{port.trigger}"
        scope.stop()
        scope.clear_status()
        scope.timebase_mode, scope.acquisition_type = "main", "normal"
        # The driver writes times to the nearest microsecond.
        scope.timebase_range, scope.timebase_offset = _MARGIN * seconds + 2e-6, seconds / 2
        self.write(f":CHANnel{port.channel}:DISPlay 1", ":TRIGger:SWEep NORMal")
        self.write(":TRIGger:MODE EDGE", f":TRIGger:EDGE:SOURce {source}")
        self.write(":TRIGger:EDGE:SLOPe POSitive", f":TRIGger:EDGE:LEVel {port.trigger_level}")
        self.check_errors()
        self.ask(":AER?")  # reading it clears it
        scope.single()
        self.wait_until(lambda: int(self.ask(":AER?")), seconds, "did not arm")

    def is_done(self) -> bool:
        return not int(self.ask(":OPERegister:CONDition?")) & self._RUNNING

    def read(self) -> tuple[Floats, float]:
        scope = self.driver
        self.write(f":WAVeform:SOURce CHANnel{self.port.channel}", ":WAVeform:UNSigned 1")
        scope.waveform_format, scope.waveform_points_mode = "byte", "raw"
        self.write(":WAVeform:POINts MAXimum")
        scales = scope.waveform_preamble
        codes = self.ask_block(":WAVeform:DATA?", "B").astype(np.float64)
        self.check_errors()
        volts = (codes - scales["yreference"]) * scales["yincrement"] + scales["yorigin"]
        return volts, 1 / scales["xincrement"]


class SiglentSds(Oscilloscope):
    driver_name, identity = "siglenttechnologies:SDS1000XHD", r"SDS\d+X.?(HD|Plus)|SDS[567]\d\d\d"
    memory = 1_000_000
    _DIVISIONS = 10
    _SCALES = tuple(step * 10.0**power for power in range(-9, 3) for step in (1, 2, 5))
    # From byte 156 of the descriptor: volts a division, offset, codes a division, interval.
    _DESCRIPTOR, _PROBE_AT = struct.Struct("<156x3f8xf"), 328

    def arm(self, seconds: float, rate: float) -> None:
        scope, port = self.driver, self.port
        scope.trigger.stop()
        base = scope.timebase
        base.reference, base.reference_position = "DELay", 50
        base.scale = next(s for s in self._SCALES if self._DIVISIONS * s >= _MARGIN * seconds)
        base.delay = seconds / 2
        source = "EX" if port.trigger == "external" else f"C{port.trigger}"
        self.write(f":CHANnel{port.channel}:SWITch ON", ":TRIGger:TYPE EDGE")
        self.write(f":TRIGger:EDGE:SOURce {source}")
        scope.trigger.edge_slope, scope.trigger.edge_level = "RISing", port.trigger_level
        scope.trigger.mode = "SINGle"
        scope.trigger.run()
        self.wait_until(lambda: self.ask(":TRIGger:STATus?") == "Ready", seconds, "did not arm")

    def is_done(self) -> bool:
        return self.ask(":TRIGger:STATus?") == "Stop"

    def read(self) -> tuple[Floats, float]:
        """Read raw blocks: PyMeasure's reader times out, and drops bytes that look like spaces."""
        self.write(f":WAVeform:SOURce C{self.port.channel}", ":WAVeform:INTerval 1")
        points, most = (
            int(float(self.ask(q))) for q in (":ACQuire:POINts?", ":WAVeform:MAXPoint?")
        )
        self.write(
            ":WAVeform:STARt 0", f":WAVeform:POINt {min(points, most)}", ":WAVeform:WIDTh WORD"
        )
        descriptor = self.ask_block(":WAVeform:PREamble?", "B").tobytes()
        volts, offset, codes, interval = self._DESCRIPTOR.unpack_from(descriptor)
        (probe,) = struct.unpack_from("<f", descriptor, self._PROBE_AT)
        pieces = []
        for start in range(0, points, most):
            self.write(f":WAVeform:STARt {start}")
            self.ask("*OPC?")  # this takes any line feed that the last block left
            pieces.append(self.ask_block(":WAVeform:DATA?", "h"))
        return probe * (np.concatenate(pieces) * (volts / codes) - offset), 1 / interval


class RedPitayaInput(Oscilloscope):
    driver_name, identity, ending = "redpitaya:RedPitayaScpi", "REDPITAYA", "\r\n"
    memory = 16_384

    def arm(self, seconds: float, rate: float) -> None:
        """Arm on the board's own generator, whose clock and rate it shares."""
        board, self._rate = self.driver, rate
        board.acquisition_stop()
        board.decimation, board.average_skipped_samples = round(board.CLOCK / rate), True
        board.acq_units, board.acq_format = "VOLTS", "ASCII"
        board.acq_trigger_delay_samples = self.memory // 2
        board.acquisition_start()
        # Switching the output on may itself play the waveform, which must first be over.
        time.sleep(2 * self.memory / rate)
        board.acq_trigger_source = "AWG_PE"
        self.check_errors()

    def is_done(self) -> bool:
        return self.ask("ACQ:TRig:STAT?") == "TD" and self.ask("ACQ:TRig:FILL?") == "1"

    def read(self) -> tuple[Floats, float]:
        return self.driver.analog_in[self.port.channel].get_data(), self._rate


OSCILLOSCOPES: dict[str, type[Oscilloscope]] = {
    "keysight-infiniivision": KeysightInfiniiVision,
    "siglent-sds": SiglentSds,
    "red-pitaya": RedPitayaInput,
}
