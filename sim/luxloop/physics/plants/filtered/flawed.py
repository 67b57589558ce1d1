"""A modulator loop with the ordinary flaws of a real one, for `--bench` files."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from luxloop.physics import step_response
from luxloop.physics.dial import Dial, Pairs, checked_pairs
from luxloop.physics.loop import Loop
from luxloop.physics.plants.filtered.loop import FilteredLoop
from luxloop.physics.plants.filtered.model import Filtered
from luxloop.physics.plants.modulator.model import Modulator
from luxloop.physics.responses import Curve, Response, Responses
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, positive_number, whole_number
from luxloop.spec.errors import InputError

_LONGEST = 512  # taps
_NEGLIGIBLE = 1e-3
_KNOT = 0.2  # radians


@dataclass(frozen=True)
class FlawedModulator(Filtered):
    """Each flaw is off until it is given. Frequencies are in hertz, and times in seconds.

    Attributes
    ----------
    interpolation : corner of the DAC's interpolating filter, which has 15 taps.
    ringing, quality : resonance and Q of the amplifier, which both drive and echo pass.
    compression : radians at which the amplifier saturates, as a tanh.
    low_pass, order : a Butterworth filter before the ADC.
    reflection, reflection_delay : the share that the ADC's cable reflects, and how late.
    feedback_bandwidth, feedback_coupling : the second detector's corners, if not the first's.
    feedback_noise : its noise, stated as the bench's is.
    hum, hum_frequency : at the ADC, in state units.
    dial : pairs of a setting of the attenuator, and the decibels that it then gives in excess.
    """

    interpolation: float | None = None
    ringing: float | None = None
    quality: float = 1.0
    compression: float | None = None
    low_pass: float | None = None
    order: int = 4
    reflection: float = 0.0
    reflection_delay: float = 50e-9
    feedback_bandwidth: float | None = None
    feedback_coupling: float | None = None
    feedback_noise: float = 0.0
    hum: float = 0.0
    hum_frequency: float = 50.0
    dial: Pairs = ()

    name = "flawed-modulator"

    def __post_init__(self) -> None:
        for name in ("reflection", "feedback_noise", "hum"):
            finite_number(name, getattr(self, name), least=-1 if name == "reflection" else 0)
        for name, value in vars(self).items():
            if name not in ("reflection", "feedback_noise", "hum", "dial") and value is not None:
                positive_number(name, value)
        whole_number("order", self.order, least=1)
        object.__setattr__(self, "dial", checked_pairs(self.dial))

    def attenuator(self) -> Dial:
        return Dial(self.dial)

    def responses(self, loop: Loop) -> Responses:
        return _responses(self, loop)

    def open(self, loop: Loop) -> FilteredLoop:
        return FilteredLoop(loop, self.responses(loop), self.hum, self.hum_frequency)

    def operating_point(self, loop: Loop, alpha: float, bias: float) -> tuple[int, float]:
        """The modulator's, with more drive to make up for compression."""
        sign, drive = Modulator().operating_point(loop, alpha, bias)
        if self.compression and abs(drive) >= self.compression:
            raise InputError(f"the amplifier saturates before the bias, at {drive:.2f} rad")
        limit = self.compression
        return sign, limit * math.atanh(drive / limit) if limit else drive


@lru_cache(8)
def _responses(plant: FlawedModulator, loop: Loop) -> Responses:
    from scipy import signal

    rate, impulse = loop.sample_rate, np.eye(1, _LONGEST)[0]

    def share(name: str) -> float:
        if (value := getattr(plant, name) / rate) >= 0.5:
            raise InputError(f"{name} must be under half of the sample rate")
        return float(value)

    def keep(corner: float | None, otherwise: float) -> float:
        return math.exp(-2 * math.pi * corner / rate) if corner else otherwise

    def detected(taps: Any, bandwidth: float | None, coupling: float | None) -> Response:
        pole = keep(bandwidth, 0.0)
        if pole > 0.75:
            return Response(_trimmed(taps), 0, pole, keep(coupling, 1.0))
        taps = signal.lfilter([1 - pole], [1, -pole], taps)
        return Response(_trimmed(taps), 0, 0.0, keep(coupling, 1.0))

    amplifier = cable = impulse
    if plant.ringing:
        w = 2 * math.tan(math.pi * share("ringing"))
        amplifier = signal.lfilter(
            *signal.bilinear([w * w], [1, w / plant.quality, w * w]), impulse
        )
    if plant.low_pass:
        cable = signal.sosfilt(
            signal.butter(plant.order, 2 * share("low_pass"), output="sos"), cable
        )
    late = round(plant.reflection_delay * rate) if plant.reflection else 0
    cable = np.pad(cable, (0, late)) + plant.reflection * np.pad(cable, (late, 0))
    dac = signal.firwin(15, 2 * share("interpolation")) if plant.interpolation else [1.0]
    drive = Response(_trimmed(np.convolve(dac, amplifier)))
    detector = detected(cable, loop.bandwidth, loop.coupling)
    fraction = loop.delay_samples - loop.whole_delay
    feedback = detected(
        np.convolve([1 - fraction, fraction], amplifier),
        plant.feedback_bandwidth or loop.bandwidth,
        plant.feedback_coupling or loop.coupling,
    )
    # The bench's latency and delay include the filters' own, and alpha is the largest gain.
    onset = step_response.rise(drive.then(detector))[0]
    lag = round(step_response.centre(feedback) - fraction)
    feedback = replace(feedback.times(1 / feedback.peak_gain), start=-lag)

    reach = math.ceil((2**15 / loop.dac_codes_per_radian + 10) / _KNOT)
    drives = _KNOT * np.arange(-reach, reach + 1)
    phases = (
        plant.compression * np.tanh(drives / plant.compression) if plant.compression else drives
    )
    modulator = Modulator().node_equation(loop)
    curve = Curve(loop.phase + drives[0], _KNOT, tuple(modulator.levels(loop.phase + phases)))
    drive = replace(drive, start=-onset)
    return Responses(drive, feedback, detector, curve, feedback_noise=plant.feedback_noise)


def _trimmed(taps: Floats) -> tuple[float, ...]:
    """Without the taps that are too small to matter, and with the same gain at DC."""
    kept = np.where(np.abs(taps) > _NEGLIGIBLE * np.abs(taps).max(), taps, 0)
    return tuple(np.trim_zeros(kept, "b") * taps.sum() / kept.sum())
