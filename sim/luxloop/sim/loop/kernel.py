"""The compiled inner loops of the behavioural model.

Nothing here uses ``fastmath``: it would let a vector loop and its scalar tail round differently,
and the result would then depend on where a block happens to start.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import intrinsic
from numpy.typing import NDArray

from luxloop.spec.formats import ADC_BITS, signed_range

Samples = NDArray[np.float32]

# Noise and drift are looked up once a segment. Segments are counted from the restart.
SEGMENT = 512
NOISE_STARTS = 1 << 16

_ADC_LOW, _ADC_HIGH = (np.float32(limit) for limit in signed_range(ADC_BITS))
_ONE, _HALF, _TURN = np.float32(1), np.float32(0.5), np.float32(2 * np.pi)
# Taylor's series to the 11th power is good to 6e-8 over a quarter turn.
_C3, _C5, _C7, _C9, _C11 = (
    np.float32(1 / factorial) for factorial in (-6, 120, -5040, 362880, -39916800)
)
# Keeps a quiet loop from decaying into denormal numbers, which processors handle slowly.
_FLOOR = 1e-9


class Coefficients(NamedTuple):
    """The bench as the kernel wants it. Phases are in turns, and times in samples."""

    turns_per_code: float
    phase: float
    drift: float
    feedback: float
    delay: int
    delay_fraction: float
    visibility: float
    low_pass: float  # share of the way to its input that each filter goes in a sample
    high_pass: float
    noise: float


class LoopState(NamedTuple):
    fibre: Samples  # the last `delay + 1` detector samples end at `counters[1]`
    filters: NDArray[np.float64]  # outputs of the low-pass, and of the mean that coupling removes
    counters: NDArray[np.int64]  # samples since the restart; position in `fibre`; noise key


def _type_fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` with one rounding. It shortens the filters' chain of dependent steps."""
    return a(a, a, a), lambda context, builder, signature, values: builder.fma(*values)


_fused: Any = intrinsic(_type_fused)


@njit(inline="always")
def _sine(turns: np.float32) -> Any:
    wrapped = turns - np.rint(turns)
    size = abs(wrapped)
    x = np.copysign(min(size, _HALF - size), wrapped) * _TURN
    x2 = x * x
    return x * (_ONE + x2 * (_C3 + x2 * (_C5 + x2 * (_C7 + x2 * (_C9 + x2 * _C11)))))


@njit(inline="always")
def _noise_start(key: int, segment: int) -> int:
    """Where a segment's noise starts in the table: the SplitMix64 hash of its number."""
    z = np.uint64(key) + np.uint64(segment) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(z >> np.uint64(32))) % NOISE_STARTS


@njit(cache=True, nogil=True)
def propagate(dac: NDArray[Any], c: Coefficients, state: LoopState, noise: Samples) -> Samples:
    """The detector signal for each DAC code, which may be fractional."""
    detector = np.empty(len(dac), np.float32)
    fibre = state.fibre
    clock, position, key = state.counters[0], state.counters[1], state.counters[2]
    smooth, mean = state.filters[0], state.filters[1]
    scale, noise_scale = np.float32(c.turns_per_code), np.float32(c.noise)
    newer_gain = np.float32(c.feedback * (1 - c.delay_fraction))
    older_gain = np.float32(c.feedback * c.delay_fraction)
    light_gain, smooth_keep, mean_keep = c.low_pass * c.visibility, 1 - c.low_pass, 1 - c.high_pass

    done = 0
    while done < len(dac):
        # No sample of a block shorter than the delay depends on another, but through the filters.
        segment, within = divmod(clock, SEGMENT)
        count = min(len(dac) - done, SEGMENT - within, c.delay)
        if position + count > len(fibre):
            fibre[: c.delay + 1] = fibre[position - c.delay - 1 : position]
            position = c.delay + 1
        codes, block = dac[done : done + count], detector[done : done + count]
        newer, older = fibre[position - c.delay :], fibre[position - c.delay - 1 :]

        phase = np.float32((c.phase + c.drift * (segment * SEGMENT)) % 1.0)
        for n in range(count):
            feedback = newer_gain * newer[n] + older_gain * older[n]
            block[n] = _sine(np.float32(codes[n]) * scale + phase + feedback)

        for n in range(count):
            smooth = _fused(smooth_keep, smooth, _fused(light_gain, block[n], _FLOOR))
            mean = _fused(mean_keep, mean, c.high_pass * smooth)
            block[n] = smooth - mean

        draws, entering = noise[_noise_start(key, segment) + within :], fibre[position:]
        for n in range(count):
            sample = block[n] + noise_scale * draws[n]
            block[n] = sample
            entering[n] = sample

        done += count
        clock += count
        position += count

    state.counters[0], state.counters[1] = clock, position
    state.filters[0], state.filters[1] = smooth, mean
    return detector


@njit(cache=True, nogil=True)
def digitise(detector: Samples, codes_per_unit: float) -> NDArray[np.int16]:
    """The ADC: to the nearest code, and no further than its rails."""
    codes = np.empty(len(detector), np.int16)
    scale = np.float32(codes_per_unit)
    for n in range(len(detector)):
        codes[n] = np.int32(min(max(np.rint(detector[n] * scale), _ADC_LOW), _ADC_HIGH))
    return codes
