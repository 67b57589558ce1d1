"""A semiconductor laser with optical feedback and injection, by the Lang-Kobayashi equations.

The arrangement is that of Brunner et al., Nature Communications 4, 1364 (2013).
"""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.physics.loop import Loop
from luxloop.physics.plant import PlantModel
from luxloop.physics.plants.sampled import MODULATOR_VALUES, NO_MODULATOR, SampledPlant
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, positive_number
from luxloop.spec.errors import InputError

# Radians or nepers that the field may change by in one step of the integration.
_STEP = 1.0
_MAX_STEPS = 1000  # in a sample
_LONGEST_HISTORY = 10_000_000  # steps

# Pump, linewidth factor, angular detuning and carrier decay rate, in photon lifetimes.
_Rates = tuple[float, float, float, float]


@dataclass(frozen=True)
class Laser(PlantModel):
    """With time in photon lifetimes, field ``E`` and carriers ``N`` above threshold follow::

        dE/dt   = (1 + i h) N E - i detuning E + injection sqrt(max(1 + drive, 0))
                  + feedback sqrt(alpha) exp(-i feedback_phase) E(t - delay)
        T dN/dt = pump - N - (1 + 2 N) |E|^2

    The drive modulates the injected power, alpha is the share of the power that the attenuator
    passes, and the ADC reads ``|E|^2 / unit_power``.

    Attributes
    ----------
    pump : 0 at the solitary laser's threshold.
    linewidth_factor : ``h``.
    photon_lifetime, carrier_lifetime : in seconds; ``T`` is the second over the first.
    injection, feedback : rates of the field, in a photon lifetime.
    detuning : of the injected light from the solitary laser's, in hertz.
    feedback_phase : in radians.
    unit_power : the ``|E|^2`` that gives a state of 1.
    """

    pump: float = -0.02
    linewidth_factor: float = 3.0
    photon_lifetime: float = 5e-12
    carrier_lifetime: float = 1e-9
    injection: float = 0.02
    feedback: float = 0.05
    detuning: float = 0.0
    feedback_phase: float = 0.0
    unit_power: float = 0.03

    name = "laser"
    nominal: ClassVar[Mapping[str, float | None]] = NO_MODULATOR | {
        "sample_rate": 10e9,
        "delay": 77.6e-9,
        "loop_gain": 1.0,
        "adc_full_scale": 8.0,
    }
    unused = (*MODULATOR_VALUES, "cancel_error")
    label_defaults: ClassVar[Mapping[str, float]] = {
        "layers": 1,
        "nodes": 300,
        "samples_per_node": 4,
        "alpha": 0.05,
        "beta": 0.15,
        "bias": 0.0,
    }
    series_defaults: ClassVar[Mapping[str, float]] = {"alpha": 0.5, "beta": 0.25, "bias": 0.0}

    def __post_init__(self) -> None:
        for name in ("photon_lifetime", "carrier_lifetime", "injection", "unit_power"):
            positive_number(name, getattr(self, name))
        for name in ("linewidth_factor", "detuning", "feedback_phase"):
            finite_number(name, getattr(self, name))
        finite_number("pump", self.pump, least=-0.5)
        finite_number("feedback", self.feedback, least=0)

    def open(self, loop: Loop) -> "LaserLoop":
        return LaserLoop(self, loop)

    def emptying_time(self, loop: Loop, alpha: float, bias: float) -> float:
        return _cached_emptying_time(self, loop, alpha, bias)


_cached_emptying_time = lru_cache(maxsize=64)(PlantModel.emptying_time)


class LaserLoop(SampledPlant):
    """The laser, integrated by several RK4 steps a sample. The echo is interpolated linearly."""

    def __init__(self, laser: Laser, loop: Loop) -> None:
        self._laser, lifetime = laser, laser.photon_lifetime
        self._detuning = 2 * math.pi * laser.detuning * lifetime
        self._carrier_rate = lifetime / laser.carrier_lifetime
        # The carriers sink until the field's loss makes up for all that is added to it.
        lowest = max(-laser.pump, 0) + laser.feedback * math.sqrt(abs(loop.loop_gain))
        fastest = math.hypot(1, laser.linewidth_factor) * (lowest + 2 * laser.injection)
        relaxation = math.sqrt(2 * self._carrier_rate * max(laser.pump, 0))
        fastest += abs(self._detuning) + relaxation + self._carrier_rate * (1 + abs(laser.pump))
        sample = 1 / (loop.sample_rate * lifetime)
        self._steps = math.ceil(sample * fastest / _STEP)
        self._step, self._delay = sample / self._steps, round(loop.delay_samples * self._steps, 9)
        if self._steps > _MAX_STEPS or self._delay > _LONGEST_HISTORY:
            raise InputError(
                f"this laser needs {self._steps:,} steps a sample and {self._delay:,.0f} a round "
                f"trip, and the most are {_MAX_STEPS:,} and {_LONGEST_HISTORY:,}: raise "
                "sample_rate, or shorten delay"
            )
        super().__init__(loop)

    def rest(self) -> None:
        """Reset to zero field, with the carriers at their steady state for the pump alone."""
        self._history = np.zeros(int(self._delay) + 2, np.complex128)
        self._state = 0, 0j, min(float(self._laser.pump), 0.0)

    def respond(self, drive: Floats) -> Floats:
        laser = self._laser
        echo = laser.feedback * cmath.sqrt(self.alpha) * cmath.exp(-1j * laser.feedback_phase)
        rates = float(laser.pump), float(laser.linewidth_factor), self._detuning, self._carrier_rate
        injected = laser.injection * np.sqrt(np.maximum(1 + drive, 0))
        timing = self._steps, self._step, self._delay % 1
        power, self._state = _integrate(injected, self._history, self._state, echo, rates, timing)
        if not np.isfinite(power).all():
            raise InputError("the laser's equations ran away: lower the drive, or its rates")
        return power / laser.unit_power


@njit(inline="always")
def _derivatives(
    field: complex, carriers: float, added: complex, rates: _Rates
) -> tuple[complex, float]:
    """Return the time derivatives of the field and the carriers."""
    pump, linewidth_factor, detuning, carrier_rate = rates
    power = field.real**2 + field.imag**2
    d_field = complex(carriers, linewidth_factor * carriers - detuning) * field + added
    return d_field, carrier_rate * (pump - carriers - (1 + 2 * carriers) * power)


@njit(cache=True, nogil=True)
def _integrate(
    injected: Floats,
    history: NDArray[np.complex128],
    state: tuple[int, complex, float],
    feedback: complex,
    rates: _Rates,
    timing: tuple[int, float, float],
) -> tuple[Floats, tuple[int, complex, float]]:
    """Return the mean power over each sample, and the new state.

    ``history`` is a ring buffer of the field at each step, up to the present.
    """
    (oldest, field, carriers), (steps, step, fraction) = state, timing
    newer_gain, older_gain, size = feedback * (1 - fraction), feedback * fraction, len(history)
    power = np.zeros(len(injected))
    for n in range(len(injected)):
        for _ in range(steps):
            middle = oldest + 1 if oldest + 1 < size else 0
            newest = middle + 1 if middle + 1 < size else 0
            start = injected[n] + older_gain * history[oldest] + newer_gain * history[middle]
            end = injected[n] + older_gain * history[middle] + newer_gain * history[newest]
            half, between = step / 2, (start + end) * 0.5
            e1, n1 = _derivatives(field, carriers, start, rates)
            e2, n2 = _derivatives(field + half * e1, carriers + half * n1, between, rates)
            e3, n3 = _derivatives(field + half * e2, carriers + half * n2, between, rates)
            e4, n4 = _derivatives(field + step * e3, carriers + step * n3, end, rates)
            before, field = field, field + step / 6 * (e1 + 2 * (e2 + e3) + e4)
            carriers += step / 6 * (n1 + 2 * (n2 + n3) + n4)
            history[oldest], oldest = field, middle
            # Simpson's rule, with the field half way from the cubic through both ends.
            midway = (before + field) * 0.5 + step / 8 * (e1 - e4)
            for weight, each in ((1.0, before), (4.0, midway), (1.0, field)):
                power[n] += weight * (each.real**2 + each.imag**2)
    return power / (6 * steps), (oldest, field, carriers)
