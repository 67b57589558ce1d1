"""The gateware's arithmetic, to the bit. `luxloop.spec.formats` states it."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.spec import formats
from luxloop.spec.arrays import Codes

_SUM_SHIFT, _AVERAGE_SHIFT = formats.SUM_SHIFT, formats.AVERAGE_SHIFT
_DAC_LOW, _DAC_HIGH = formats.signed_range(formats.DAC_BITS)
_ADC_LOW, _ADC_HIGH = formats.signed_range(formats.ADC_BITS)
_STATE_LOW, _STATE_HIGH = formats.signed_range(formats.VALUE_BITS)


def multiply(operands: NDArray[Any], mask: NDArray[Any]) -> NDArray[np.float64]:
    """The sum for each frame and node. Doubles hold 39-bit sums exactly, and BLAS is fast."""
    return np.asarray(operands, np.float64) @ np.asarray(mask, np.float64).T


@njit(cache=True, nogil=True)
def drive(totals: NDArray[Any], gain: int, shift: int, offset: int) -> tuple[Codes, int]:
    """The DAC code for each sum, and how many of them saturated."""
    codes = np.empty(len(totals), np.int16)
    clipped = 0
    for n in range(len(totals)):
        narrow = (int(totals[n]) + (1 << (_SUM_SHIFT - 1))) >> _SUM_SHIFT
        exact = offset + ((((narrow * gain) >> shift) + 1) >> 1)
        code = min(max(exact, _DAC_LOW), _DAC_HIGH)
        codes[n] = code
        clipped += code != exact
    return codes, clipped


@njit(cache=True, nogil=True)
def hold(codes: Codes, samples_per_node: int, offset: int, tail: int) -> Codes:
    """The DAC's samples: each code for a slot, then the offset."""
    samples = np.full(len(codes) * samples_per_node + tail, offset, np.int16)
    for n in range(len(codes)):
        slot = samples[n * samples_per_node :]
        for position in range(samples_per_node):
            slot[position] = codes[n]
    return samples


@njit(cache=True, nogil=True)
def average(samples: Codes, samples_per_node: int, settle: int, scale: int) -> tuple[Codes, int]:
    """The state of each slot, and how many slots kept a sample at a rail of the ADC."""
    states = np.empty(len(samples) // samples_per_node, np.int16)
    clipped = 0
    for n in range(len(states)):
        kept = samples[n * samples_per_node + settle :]
        total, at_rail = 0, False
        for position in range(samples_per_node - settle):
            total += kept[position]
            at_rail |= (kept[position] == _ADC_LOW) | (kept[position] == _ADC_HIGH)
        exact = (total * scale + (1 << (_AVERAGE_SHIFT - 1))) >> _AVERAGE_SHIFT
        states[n] = min(max(exact, _STATE_LOW), _STATE_HIGH)
        clipped += at_rail
    return states, clipped
