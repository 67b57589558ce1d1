"""Waveform generators. Each plays a waveform once on command, and rests at 0 V."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from luxloop.boards.instruments.shot import FULL_SCALE
from luxloop.boards.instruments.visa.device import Device
from luxloop.spec.arrays import Codes
from luxloop.spec.errors import LimitError


class WaveformGenerator(Device, ABC):
    """An arbitrary waveform generator.

    ``memory`` is in samples, with no option fitted, and ``fastest`` in samples a second.
    """

    memory: ClassVar[int]
    fastest: ClassVar[float]

    @classmethod
    def check_rate(cls, rate: float) -> None:
        if rate > cls.fastest:
            raise LimitError(
                f"this generator plays at most {cls.fastest:g} samples a second, not {rate:g}: "
                "give --sample-rate"
            )

    @abstractmethod
    def load(self, codes: Codes, rate: float) -> None:
        """Upload ``codes`` for a single triggered burst. The output is off."""

    def switch(self, on: bool) -> None:
        """Switch the output on or off."""
        self.write(f"OUTPUT{self.port.channel}:STATE {'ON' if on else 'OFF'}")
        self.ask("*OPC?")

    def fire(self) -> None:
        """Trigger the burst."""
        self.write("*TRG")


class Keysight33500(WaveformGenerator):
    driver_name, identity = "agilent:Agilent33500", r"33[56]\d\d"
    memory, fastest = 1_000_000, 250e6

    def switch(self, on: bool) -> None:
        self.driver.channels[self.port.channel].output = on
        self.ask("*OPC?")

    def load(self, codes: Codes, rate: float) -> None:
        number = self.port.channel
        channel = self.driver.channels[number]
        self.write("*CLS", "FORM:BORD NORM")
        channel.burst_state = False
        channel.data_volatile_clear()
        self.write_block(f"SOUR{number}:DATA:ARB:DAC luxloop,", codes, "h")
        self.write("*WAI")
        channel.arb_file, channel.shape = "luxloop", "ARB"
        # Choosing a waveform brings its own defaults for these, so they come after it.
        channel.arb_filter, channel.arb_advance, channel.arb_srate = "STEP", "SRAT", rate
        channel.amplitude_unit, channel.offset, channel.amplitude = "VPP", 0, 2 * self.port.volts
        channel.burst_mode, channel.burst_ncycles = "TRIG", 1
        self.write(f"SOUR{number}:BURS:PHAS 0", f"TRIG{number}:SOUR BUS", "OUTP:SYNC ON")
        self.write(f"OUTP:SYNC:SOUR CH{number}")
        channel.burst_state = True
        self.check_errors()


class TektronixAfg3000(WaveformGenerator):
    driver_name, identity = "tektronix:AFG3152C", r"AFG3\d\d\d[BC]?\b"
    memory, fastest = 131_072, 250e6
    _MIDDLE = 8191

    def load(self, codes: Codes, rate: float) -> None:
        channel = getattr(self.driver, f"ch{self.port.channel}")
        points = np.rint(self._MIDDLE * (1 + codes / FULL_SCALE)).astype(np.uint16)
        self.write("*CLS", f"DATA:DEFINE EMEMORY,{len(points)}")
        self.write_block("DATA:DATA EMEMORY,", points, "H")
        channel.write("function:shape ememory")
        channel.frequency = rate / len(points)
        channel.unit, channel.offset, channel.amp_vpp = "VPP", 0, 2 * self.port.volts
        # An external source never fires by itself, and `*TRG` still does.
        self.write("TRIGGER:SEQUENCE:SOURCE EXTERNAL", "OUTPUT:TRIGGER:MODE TRIGGER")
        channel.write("phase:adjust 0")
        for setting in ("mode triggered", "ncycles 1", "state on"):
            channel.write(f"burst:{setting}")
        self.check_errors()


class RedPitayaOutput(WaveformGenerator):
    driver_name, identity, ending = "redpitaya:RedPitayaScpi", "REDPITAYA", "\r\n"
    memory, fastest = 16_384, 125e6

    @classmethod
    def check_rate(cls, rate: float) -> None:
        if not math.log2(cls.fastest / rate).is_integer() or rate > cls.fastest:
            raise LimitError(
                f"a Red Pitaya runs at {cls.fastest:g} samples a second over a power of two, not "
                f"at {rate:g}: give --sample-rate"
            )

    def load(self, codes: Codes, rate: float) -> None:
        """Upload ``codes``, padded with zeros, since the whole buffer always plays."""
        levels = np.pad(codes, (0, self.memory - len(codes))) / FULL_SCALE
        settings = (
            "TRAC:DATA:DATA " + ",".join(f"{level:.5f}" for level in levels),
            "FUNC ARBITRARY",
            f"FREQ:FIX {rate / self.memory:.9g}",
            *("VOLT:OFFS 0", f"VOLT {self.port.volts}"),
            *("BURS:STAT BURST", "BURS:NCYC 1", "BURS:NOR 1", "TRig:SOUR INT"),
        )
        self.write("*CLS", *(f"SOUR{self.port.channel}:{each}" for each in settings))
        self.check_errors()

    def fire(self) -> None:
        self.write(f"SOUR{self.port.channel}:TRig:INT")


GENERATORS: dict[str, type[WaveformGenerator]] = {
    "keysight-33500": Keysight33500,
    "tektronix-afg3000": TektronixAfg3000,
    "red-pitaya": RedPitayaOutput,
}
