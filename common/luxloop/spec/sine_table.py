"""The digital loop's table of sines, which stands for modulator and detector."""

import numpy as np

from luxloop.spec.arrays import Codes

TURN = 1 << 14  # DAC codes
SWING = 1 << 12  # ADC codes
LATENCY = 4


def modulate(dac: Codes) -> Codes:
    """Return the ADC code for each DAC code. Half a code of phase gives quarter-wave symmetry."""
    return np.array(np.rint(SWING * np.sin(2 * np.pi * (dac % TURN + 0.5) / TURN)), np.int16)
