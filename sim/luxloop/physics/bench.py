"""The optoelectronic bench and the cellular chip, in physical units.

Simulated boards take it as the truth; the driver takes it as what it knows of the bench.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from luxloop.spec.checks import finite_number, positive_number, whole_number
from luxloop.spec.errors import InputError
from luxloop.spec.formats import ADC_BITS, DAC_BITS

# What may be left of one pass when the next starts, in state units: one nominal ADC code.
RESIDUE = 2.0**-12
# `Bench.noise` is what remains after averaging this many samples: 8 a node, less 2 to settle.
NOISE_SAMPLES = 6


@dataclass(frozen=True)
class Chip:
    """The imperfections of a cellular chip. All are assumptions; a state spans -1 to 1.

    Attributes
    ----------
    serial : which chip this is. It seeds the mismatch, which is the same in every job.
    gain_mismatch : rms error of each multiplier of each cell, as a share of its weight.
    offset_mismatch : rms of each cell's offset.
    noise : rms, in each cell at each step.
    drift : rms of the thermal wander of all gains, as a share of them.
    drift_steps : about how many steps that wander takes to turn round.
    """

    serial: int = 0
    gain_mismatch: float = 0.01
    offset_mismatch: float = 0.008
    noise: float = 0.004
    drift: float = 0.005
    drift_steps: float = 10_000.0

    def __post_init__(self) -> None:
        whole_number("serial", self.serial, least=0)
        for name in ("gain_mismatch", "offset_mismatch", "noise", "drift"):
            finite_number(name, getattr(self, name), least=0)
        positive_number("drift_steps", self.drift_steps)


PERFECT_CHIP = Chip(gain_mismatch=0.0, offset_mismatch=0.0, noise=0.0, drift=0.0)


@dataclass(frozen=True)
class Bench:
    """The defaults are the nominal bench; `docs/loop-model.md` says which are assumptions.

    Attributes
    ----------
    sample_rate : of both converters, in hertz.
    delay : of one round trip, in seconds. It need not be a whole number of samples.
    latency : samples from the FPGA's DAC port, through the modulator, to its ADC port.
    v_pi : volts that turn the modulator's phase by pi.
    dac_full_scale : volts at the modulator for the DAC's highest code.
    phase : of the modulator at 0 V, in radians from quadrature.
    extinction : of the modulator, in decibels; None for a perfect one.
    bandwidth : of the detectors, in hertz; None for no limit.
    coupling : corner of the detectors' AC coupling, in hertz; None for DC coupling.
    adc_full_scale : the ADC's highest code, where a state spans -1 to 1.
    noise : rms in state units, after averaging the default six samples.
    drift : of the modulator's phase, in radians a second.
    light : the laser's power, as a share of that for which a state spans -1 to 1.
    fade : the share of that power which is lost in a second.
    loop_gain : alpha with the attenuator at 0 dB. It is negative if the feedback inverts, and 0
        if there is no fibre, so that the FPGA's digital feedback alone closes the loop.
    cancel_error : the share of an echo that is taken to survive digital cancelling.
    dac_limit : the most of its full scale that the DAC may give. The gateware enforces it.
    chip : the cellular chip on the frame port.
    """

    sample_rate: float = 205e6
    delay: float = 7.94e-6
    latency: int = 96
    v_pi: float = 4.5
    dac_full_scale: float = 13.5
    phase: float = 0.0
    extinction: float | None = 25.0
    bandwidth: float | None = 125e6
    coupling: float | None = 100e3
    adc_full_scale: float = 2.0
    noise: float = 0.002
    drift: float = 0.0
    light: float = 1.0
    fade: float = 0.0
    loop_gain: float = 5.0
    cancel_error: float = 0.01
    dac_limit: float = 1.0
    chip: Chip = field(default_factory=Chip)

    def __post_init__(self) -> None:
        if not isinstance(self.chip, Chip):
            raise InputError(f"chip must be a Chip, not {self.chip!r}")
        for name in ("sample_rate", "delay", "v_pi", "dac_full_scale", "adc_full_scale"):
            positive_number(name, getattr(self, name))
        for name in ("extinction", "bandwidth", "coupling"):
            if getattr(self, name) is not None:
                positive_number(name, getattr(self, name))
        whole_number("latency", self.latency, least=1)
        finite_number("phase", self.phase)
        finite_number("drift", self.drift)
        finite_number("fade", self.fade)
        finite_number("noise", self.noise, least=0)
        finite_number("light", self.light, least=0)
        finite_number("loop_gain", self.loop_gain)
        for name in ("cancel_error", "dac_limit"):
            if positive_number(name, getattr(self, name)) > 1:
                raise InputError(f"{name} is a share, at most 1, not {getattr(self, name):g}")
        if not 1 <= self.delay_samples <= 1e7:
            raise InputError(
                f"delay must be 1 to 10,000,000 samples, not {self.delay_samples:g}: "
                "give delay in seconds and sample_rate in hertz"
            )

    @classmethod
    def from_fields(cls, stored: Mapping[str, Any]) -> "Bench":
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**stored, "chip": Chip(**stored.get("chip", {}))})

    @property
    def delay_samples(self) -> float:
        return self.delay * self.sample_rate

    @property
    def visibility(self) -> float:
        """The swing of the light, as a share of a perfect modulator's."""
        darkest = 0.0 if self.extinction is None else 10 ** (-self.extinction / 10)
        return (1 - darkest) / (1 + darkest)

    @property
    def dac_codes_per_radian(self) -> float:
        return 2.0 ** (DAC_BITS - 1) * self.v_pi / (self.dac_full_scale * math.pi)

    @property
    def dac_limit_code(self) -> int:
        return math.floor(self.dac_limit * ((1 << (DAC_BITS - 1)) - 1))

    @property
    def adc_codes_per_unit(self) -> float:
        return 2.0 ** (ADC_BITS - 1) / self.adc_full_scale

    def emptying_time(self, alpha: float) -> float:
        """Seconds until less than `RESIDUE` is left in the loop, for ``abs(alpha) < 1``.

        The sine's slope is at most 1, so each round trip shrinks what is left by ``alpha`` or
        more. The filters' tails come on top; negative feedback stretches them by ``1 + alpha``.
        """
        gain = abs(alpha)
        decay = -math.log(RESIDUE)
        round_trips = math.ceil(decay / -math.log(gain)) if gain else 0
        return round_trips * self.delay + decay * (1 + gain) * self._filter_time

    def cancelling_time(self, alpha: float) -> float:
        """As `emptying_time`, while the FPGA cancels each echo up to `cancel_error`.

        Cancelling goes on through the next pass's first round trip, so the fibre need not be
        empty when it starts. Only the filters' tails, and the echoes of those, must have died.
        """
        decay = -math.log(RESIDUE)
        step = -math.log(max(abs(alpha) * self.cancel_error, RESIDUE))
        return max(
            trips * self.delay + (decay - trips * step) * self._filter_time
            for trips in range(math.ceil(decay / step))
        )

    def attenuation(self, alpha: float) -> float:
        """The optical decibels at which the loop's gain has the size of ``alpha``."""
        if abs(alpha) > abs(self.loop_gain):
            raise InputError(
                f"alpha = {alpha:g} is out of reach: the loop's gain at 0 dB is {self.loop_gain:g}"
            )
        return 10 * math.log10(abs(self.loop_gain / alpha)) if alpha else math.inf

    def alpha_at(self, decibels: float) -> float:
        return self.loop_gain * math.pow(10, -decibels / 10)

    @property
    def _filter_time(self) -> float:
        corners = [corner for corner in (self.coupling, self.bandwidth) if corner is not None]
        return sum(1 / (2 * math.pi * corner) for corner in corners)
