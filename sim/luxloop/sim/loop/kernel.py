"""The compiled inner loops of the behavioural model.

Nothing here uses ``fastmath``: it would let a vector loop and its scalar tail round differently,
and the result would then depend on where a block happens to start.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.sim.compiled import fused, use_widest_vectors
from luxloop.sim.noise import noise_start
from luxloop.spec.formats import ADC_BITS, signed_range

Samples = NDArray[np.float32]

# Noise and drift are looked up once a segment. Segments are counted from the restart.
SEGMENT = 512

_ADC_LOW, _ADC_HIGH = (np.float32(limit) for limit in signed_range(ADC_BITS))
_ONE, _HALF, _TURN = np.float32(1), np.float32(0.5), np.float32(2 * np.pi)
# Taylor's series to the 11th power is good to 6e-8 over a quarter turn.
_C3, _C5, _C7, _C9, _C11 = (
    np.float32(1 / factorial) for factorial in (-6, 120, -5040, 362880, -39916800)
)
# Keeps a quiet loop from decaying into denormal numbers, which processors handle slowly.
_FLOOR = np.float32(1e-9)

# A one-pole filter, y[n] = k y[n-1] + (1 - k) x[n], is a chain that no processor can vectorise.
# Unrolled `REACH` times, it is two four-tap averages, of samples one and four apart, and then a
# step from y[n - REACH]. Every sample still gets the same sums, wherever its block starts.
REACH = 16
POLE = np.dtype([("near", np.float32, 4), ("far", np.float32, 4), ("keep", np.float64)])

# The bench as the kernel wants it, and how far it has run. Phases are in turns, and times in
# samples. numba takes one record far faster than it takes a tuple.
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


def unrolled_pole(keep: float) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
    """The `POLE` of a filter whose output decays by the factor ``keep`` in a sample."""
    powers = keep ** np.arange(REACH + 1.0)
    powers[powers < 1e-12] = 0
    near, far = powers[:4], powers[:REACH:4]
    return near / near.sum(), far / far.sum(), powers[REACH]


@njit(inline="always")
def _sine(turns: np.float32) -> Any:
    wrapped = turns - np.rint(turns)
    size = abs(wrapped)
    x = np.copysign(min(size, _HALF - size), wrapped) * _TURN
    x2 = x * x
    high = fused(x2, fused(x2, _C11, _C9), _C7)
    return x * fused(x2, fused(x2, fused(x2, high, _C5), _C3), _ONE)


@njit(inline="always")
def _taps(weights: Samples) -> Any:
    return weights[0], weights[1], weights[2], weights[3]


@njit(inline="always")
def _average(taps: Any, stage: Samples, n: int, spacing: int) -> Any:
    """The weighted mean of sample ``n`` of a block and three before it."""
    total = taps[3] * stage[n + (REACH - 3 * spacing)]
    total = fused(taps[2], stage[n + (REACH - 2 * spacing)], total)
    total = fused(taps[1], stage[n + (REACH - spacing)], total)
    return fused(taps[0], stage[n + REACH], total)


@njit(inline="always")
def _filter(pole: Any, source: Samples, near: Samples, output: NDArray[Any], count: int) -> None:
    taps = _taps(pole.near)
    for n in range(count):
        near[n + REACH] = _average(taps, source, n, 1)
    taps = _taps(pole.far)
    keep, take = output.dtype.type(pole.keep), output.dtype.type(1 - pole.keep)
    for n in range(count):
        output[n + REACH] = fused(keep, output[n], take * _average(taps, near, n, 4))


@njit(inline="always")
def _remember(stage: NDArray[Any], count: int) -> None:
    for n in range(REACH):
        stage[n] = stage[n + count]


@njit(cache=True, nogil=True)
def propagate(
    dac: NDArray[Any],
    record: NDArray[Any],
    fibre: Samples,
    stages: Samples,
    mean: NDArray[np.float64],
    noise: Samples,
) -> Samples:
    """The detector signal for each DAC code, which may be fractional.

    ``record`` is one `LOOP`. The four rows of ``stages``, and ``mean``, which coupling removes,
    hold the last `REACH` values at each point of the filters, and then room for a segment.
    """
    use_widest_vectors()
    detector = np.empty(len(dac), np.float32)
    loop = record[0]
    light, light_near, smooth, smooth_near = stages[0], stages[1], stages[2], stages[3]
    scale, noise_scale = loop.turns_per_code, loop.noise
    delay, newer_gain, older_gain = loop.delay, loop.newer_gain, loop.older_gain

    # Four taps hold all of a wide detector's response that a float can tell.
    is_fast = loop.low_pass.far[1] < 3e-7
    done = 0
    while done < len(dac):
        # No sample of a block shorter than the delay depends on another, but through the filters.
        segment, within = divmod(loop.clock, SEGMENT)
        count = min(len(dac) - done, SEGMENT - within, delay)
        if loop.position + count > len(fibre):
            tail = fibre[loop.position - delay - 1 :]
            for n in range(delay + 1):
                fibre[n] = tail[n]
            loop.position = delay + 1
        codes, block = dac[done:], detector[done:]
        newer, older = fibre[loop.position - delay :], fibre[loop.position - delay - 1 :]

        phase = np.float32((loop.phase + loop.drift * (segment * SEGMENT)) % 1.0)
        swing = np.float32(loop.swing * max(1 - loop.fade * (segment * SEGMENT), 0.0))
        for n in range(count):
            turns = fused(np.float32(codes[n]), scale, phase)
            turns = fused(newer_gain, newer[n], fused(older_gain, older[n], turns))
            light[n + REACH] = fused(swing, _sine(turns), _FLOOR)

        if is_fast:
            taps = _taps(loop.low_pass.near)
            for n in range(count):
                smooth[n + REACH] = _average(taps, light, n, 1)
        else:
            _filter(loop.low_pass, light, light_near, smooth, count)
        _filter(loop.high_pass, smooth, smooth_near, mean, count)

        draws = noise[noise_start(loop.noise_key, segment) + within :]
        entering = fibre[loop.position :]
        for n in range(count):
            sample = fused(noise_scale, draws[n], smooth[n + REACH] - np.float32(mean[n + REACH]))
            block[n] = sample
            entering[n] = sample

        for row in range(len(stages)):
            _remember(stages[row], count)
        _remember(mean, count)
        done += count
        loop.clock += count
        loop.position += count
    return detector


@njit(cache=True, nogil=True)
def step(arrays: tuple[Any, ...], dac: NDArray[Any], adc: NDArray[np.int16]) -> None:
    """`propagate` with its ``arrays``, then the ADC: to the nearest code, within its rails."""
    use_widest_vectors()
    detector = propagate(dac, *arrays)
    scale = arrays[0][0].adc_codes
    for n in range(len(detector)):
        adc[n] = np.int32(min(max(np.rint(detector[n] * scale), _ADC_LOW), _ADC_HIGH))
