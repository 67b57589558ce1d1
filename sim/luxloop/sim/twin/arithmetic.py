"""The gateware's arithmetic, to the bit. `luxloop.spec.formats` states it."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.sim.compiled import use_widest_vectors
from luxloop.spec import formats
from luxloop.spec.arrays import Codes

_SUM_SHIFT, _AVERAGE_SHIFT = formats.SUM_SHIFT, formats.AVERAGE_SHIFT
_ECHO_SHIFT, _FEEDBACK_SHIFT = formats.ECHO_SHIFT, formats.FEEDBACK_SHIFT
_ADC_LOW, _ADC_HIGH = formats.signed_range(formats.ADC_BITS)
_STATE_LOW, _STATE_HIGH = formats.signed_range(formats.VALUE_BITS)
# The compiler vectorises a loop over slots only if it knows their length, so this one has its own.
_USUAL_SLOT = 8


def multiply(operands: NDArray[Any], mask: NDArray[Any]) -> NDArray[np.float64]:
    """The sum for each frame and node. Doubles hold 39-bit sums exactly, and BLAS is fast."""
    return np.asarray(operands, np.float64) @ np.asarray(mask, np.float64).T


@njit(cache=True, nogil=True)
def drive(
    totals: NDArray[Any], gain: int, shift: int, offset: int, bits: int = formats.DAC_BITS
) -> tuple[Codes, int]:
    """The DAC code or the pixel for each sum, and how many of them saturated."""
    use_widest_vectors()
    high = (1 << (bits - 1)) - 1
    codes = np.empty(len(totals), np.int16)
    clipped = 0
    for n in range(len(totals)):
        narrow = (int(totals[n]) + (1 << (_SUM_SHIFT - 1))) >> _SUM_SHIFT
        exact = offset + ((((narrow * gain) >> shift) + 1) >> 1)
        code = min(max(exact, -high - 1), high)
        codes[n] = code
        clipped += code != exact
    return codes, clipped


@njit(cache=True, nogil=True)
def hold(codes: Codes, samples_per_node: int, offset: int, tail: int) -> Codes:
    """The DAC's samples: each code for a slot, then the offset."""
    use_widest_vectors()
    if samples_per_node == _USUAL_SLOT:
        return _hold(codes, _USUAL_SLOT, offset, tail)
    return _hold(codes, samples_per_node, offset, tail)


@njit(inline="always")
def _hold(codes: Codes, slot: int, offset: int, tail: int) -> Codes:
    samples = np.empty(len(codes) * slot + tail, np.int16)
    for n in range(len(codes)):
        for position in range(slot):
            samples[np.uintp(n * slot + position)] = codes[n]
    samples[len(codes) * slot :] = offset
    return samples


@njit(cache=True, nogil=True)
def add_feedback(dac: Codes, heard: Codes, tap0: int, tap1: int, gain: int, limit: int) -> int:
    """Change held codes to what the DAC gives. Returns how many the limit changed.

    ``heard`` are the ADC's samples, from the older one that the first code's echo is made of.
    """
    use_widest_vectors()
    limited, high = np.int32(0), np.int32(limit)
    if gain == 0:
        for n in range(len(dac)):
            code = min(max(np.int32(dac[n]), np.int32(-high)), high)
            limited = np.int32(limited + np.int32(code != dac[n]))
            dac[n] = code
        return int(limited)
    newer, older, factor = np.int32(tap0), np.int32(tap1), np.float64(gain) / (1 << _FEEDBACK_SHIFT)
    for n in range(len(dac)):
        total = np.int32(np.int32(newer * heard[n + 1]) + np.int32(older * heard[n]))
        echo = np.int32(np.int32(total + (1 << (_ECHO_SHIFT - 1))) >> _ECHO_SHIFT)
        # Doubles hold this product exactly, and unlike 64-bit integers they vectorise.
        exact = np.int32(np.floor(echo * factor + 0.5) + dac[n])
        code = min(max(exact, np.int32(-high)), high)
        limited = np.int32(limited + np.int32(code != exact))
        dac[n] = code
    return int(limited)


@njit(cache=True, nogil=True)
def average(samples: Codes, samples_per_node: int, settle: int, scale: int) -> tuple[Codes, int]:
    """The state of each slot, and how many slots kept a sample at a rail of the ADC."""
    use_widest_vectors()
    if samples_per_node == _USUAL_SLOT:
        return _average(samples, _USUAL_SLOT, settle, scale)
    return _average(samples, samples_per_node, settle, scale)


@njit(inline="always")
def _average(samples: Codes, slot: int, settle: int, scale: int) -> tuple[Codes, int]:
    states = np.empty(len(samples) // slot, np.int16)
    clipped = 0
    for n in range(len(states)):
        total, at_rail = 0, False
        for position in range(slot):
            sample = samples[np.uintp(n * slot + position)] * (position >= settle)
            total += sample
            at_rail |= (sample == _ADC_LOW) | (sample == _ADC_HIGH)
        exact = (total * scale + (1 << (_AVERAGE_SHIFT - 1))) >> _AVERAGE_SHIFT
        states[n] = min(max(exact, _STATE_LOW), _STATE_HIGH)
        clipped += at_rail
    return states, clipped
