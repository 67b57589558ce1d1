"""The optoelectronic bench in physical units.

Simulated boards take it as the truth; the driver takes it as what it knows of the bench.
"""

import math
from dataclasses import dataclass

from luxloop.spec.checks import finite_number, positive_number, whole_number
from luxloop.spec.errors import InputError
from luxloop.spec.formats import ADC_BITS, DAC_BITS

# What may be left of one pass when the next starts, in state units: one nominal ADC code.
RESIDUE = 2.0**-12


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

    def __post_init__(self) -> None:
        for name in ("sample_rate", "delay", "v_pi", "dac_full_scale", "adc_full_scale"):
            positive_number(name, getattr(self, name))
        for name in ("extinction", "bandwidth", "coupling"):
            if getattr(self, name) is not None:
                positive_number(name, getattr(self, name))
        whole_number("latency", self.latency, least=1)
        finite_number("phase", self.phase)
        finite_number("drift", self.drift)
        finite_number("noise", self.noise, least=0)
        if not 1 <= self.delay_samples <= 1e7:
            raise InputError(
                f"delay must be 1 to 10,000,000 samples, not {self.delay_samples:g}: "
                "give delay in seconds and sample_rate in hertz"
            )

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
        corners = [corner for corner in (self.coupling, self.bandwidth) if corner is not None]
        tails = sum(1 / (2 * math.pi * corner) for corner in corners)
        return round_trips * self.delay + decay * (1 + gain) * tails
