"""The compiled inner loop of the modulator plant.

Nothing here uses ``fastmath``: it would let a vector loop and its scalar tail round differently,
and the result would then depend on where a block happens to start.
"""

from typing import Any

import numpy as np
from numba import njit

from luxloop.physics.compiled import fma, use_widest_vectors
from luxloop.physics.noise import noise_start
from luxloop.physics.plants.modulator import filters
from luxloop.physics.plants.modulator.filters import POLE, SEGMENT, UNROLL, Samples, move_to_front
from luxloop.spec.arrays import Codes, Floats

_ONE, _HALF, _TURN = np.float32(1), np.float32(0.5), np.float32(2 * np.pi)
# Taylor's series to the 11th power is good to 6e-8 over a quarter turn.
_C3, _C5, _C7, _C9, _C11 = (
    np.float32(1 / factorial) for factorial in (-6, 120, -5040, 362880, -39916800)
)
# Added to a float, this leaves the nearest whole number in its lowest bits.
_ROUNDER = np.float32(3 << 22)

# The kernel's parameters, and its position in the run. Phases are in turns, and times in
# samples. numba unboxes one record far faster than a tuple.
LOOP = np.dtype(
    [
        ("turns_per_code", np.float32),
        ("phase", np.float64),
        ("drift", np.float64),
        ("delay", np.int64),
        ("newer_gain", np.float32),  # feedback from the two samples around the true delay
        ("older_gain", np.float32),
        ("swing", np.float64),  # of the light
        ("fade", np.float64),
        ("adc_codes", np.float32),  # for a unit of the detector's signal
        ("low_pass", POLE),
        ("high_pass", POLE),
        ("noise", np.float32),
        ("noise_key", np.int64),
        ("clock", np.int64),  # samples since the restart
        ("position", np.int64),  # where the last `delay + 1` detector samples end in the fibre
    ],
    align=True,
)


@njit(inline="always")
def _fold(turns: np.float32) -> Any:
    """Return the angle in radians, within a quarter turn of zero, that has the same sine."""
    wrapped = turns - np.rint(turns)
    return max(min(wrapped, _HALF - wrapped), -_HALF - wrapped) * _TURN


@njit(inline="always")
def _sine(x: np.float32) -> Any:
    x2 = x * x
    high = fma(x2, fma(x2, _C11, _C9), _C7)
    return x * fma(x2, fma(x2, fma(x2, high, _C5), _C3), _ONE)


# Without numba's runtime nothing can be allocated, and slices are spared their reference counts.
@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def propagate(
    dac: Codes | Floats,
    output: Codes | Samples,
    record: filters.Records,
    fibre: Samples,
    stages: Samples,
    mean: Floats,
    noise: Samples,
) -> None:
    """Simulate one output sample for each DAC code, which may be fractional.

    16-bit ``output`` receive rounded, saturated ADC codes; 32-bit ones, the detector's signal.

    ``record`` is one `LOOP`. Four rows of ``stages``, and ``mean``, which AC coupling subtracts,
    hold the last `UNROLL` values of each signal in the filters, then room for a segment. The fifth
    row is scratch: several short loops keep a processor busier than one long one.
    """
    use_widest_vectors()
    loop = record[0]
    light, light_near, smooth, smooth_near = stages[0], stages[1], stages[2], stages[3]
    scratch = stages[4]
    scale, noise_scale, adc_scale = loop.turns_per_code, loop.noise, loop.adc_codes
    delay, newer_gain, older_gain = loop.delay, loop.newer_gain, loop.older_gain

    # For a wideband detector, four taps are exact to single precision.
    is_fast = loop.low_pass.far[1] < 3e-7
    done = 0
    while done < len(dac):
        # No sample of a block shorter than the delay depends on another, but through the filters.
        segment, within = divmod(loop.clock, SEGMENT)
        count = min(len(dac) - done, SEGMENT - within, delay)
        if loop.position + count > len(fibre):
            move_to_front(fibre, loop.position - delay - 1, delay + 1)
            loop.position = delay + 1
        codes, block = dac[done:], output[done:]
        newer, older = fibre[loop.position - delay :], fibre[loop.position - delay - 1 :]

        drifted = loop.phase + loop.drift * (segment * SEGMENT)
        phase = np.float32(drifted - np.floor(drifted))
        swing = np.float32(loop.swing * max(1 - loop.fade * (segment * SEGMENT), 0.0))
        for n in range(count):
            turns = fma(np.float32(codes[n]), scale, phase)
            scratch[n] = fma(newer_gain, newer[n], fma(older_gain, older[n], turns))
        for n in range(count):
            scratch[n] = _fold(scratch[n])
        for n in range(count):
            light[n + UNROLL] = fma(swing, _sine(scratch[n]), filters.FLOOR)

        if is_fast:
            filters.fir4(loop.low_pass.near, light, 1, smooth[UNROLL:], count)
        else:
            filters.apply_pole(loop.low_pass, light, light_near, smooth, scratch, count)
        filters.apply_pole(loop.high_pass, smooth, smooth_near, mean, scratch, count)

        draws = noise[noise_start(loop.noise_key, segment) + within :]
        entering = fibre[loop.position :]
        for n in range(count):
            entering[n] = fma(noise_scale, draws[n], smooth[n + UNROLL] - scratch[n])
        if output.itemsize == 2:
            for n in range(count):
                code = min(max(entering[n] * adc_scale, filters.ADC_LOW), filters.ADC_HIGH)
                block[n] = np.float32(code + _ROUNDER).view(np.int32)
        else:
            for n in range(count):
                block[n] = entering[n]

        for stage in (light, light_near, smooth, smooth_near):
            move_to_front(stage, count, UNROLL)
        move_to_front(mean, count, UNROLL)
        done += count
        loop.clock += count
        loop.position += count
