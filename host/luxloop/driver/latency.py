"""The converters' latency, from a recording of random codes."""

import numpy as np
from scipy.signal import correlate

from luxloop.spec.arrays import Floats
from luxloop.spec.errors import NoLightError
from luxloop.spec.formats import LATENCY_BITS

SIGNIFICANT = 7  # standard deviations by which a peak must stand out


def find_latency(dac: Floats, adc: Floats) -> int:
    """From random codes, whatever the modulator's bias and V-pi."""
    if np.ptp(adc) == 0:
        raise NoLightError("the ADC gives one constant code: check the converters and their cables")
    # Differences keep the slow part of the signal from blurring the peak.
    span, steps = np.abs(dac).max(), np.diff(adc, prepend=adc[0])
    waves = np.exp(1j * np.outer(np.arange(1, 49) / 2 * np.pi / span / 1.5, dac))
    lags = np.array([correlate(steps, wave)[len(dac) - 1 :][: 1 << LATENCY_BITS] for wave in waves])
    strength = np.abs(lags)
    if strength.max() < SIGNIFICANT * np.sqrt(np.mean(strength**2)):
        raise NoLightError("the detector does not answer the modulator: check laser and fibres")
    # A step up at the latency is followed by a step down, which can be as strong.
    return int(np.argmax(strength.max(axis=0) > 0.6 * strength.max()))
