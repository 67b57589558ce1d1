"""The compiled inner loop of a plant that is described by its responses.

As in the modulator's, each sample gets the same operations wherever its block starts.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.physics.compiled import fused, use_widest_vectors
from luxloop.physics.noise import noise_start
from luxloop.physics.plants.modulator.filters import POLE, REACH, Samples, run_pole
from luxloop.spec.formats import ADC_BITS, signed_range

# Noise, drift and hum are looked up once a segment. Segments are counted from the restart.
SEGMENT = 512
# Taps that one pass over a block applies.
GROUP = 8
DRIVE, FEEDBACK, DETECTOR = range(3)

_ADC_LOW, _ADC_HIGH = (np.float32(limit) for limit in signed_range(ADC_BITS))
# Keeps a quiet loop from decaying into denormal numbers, which processors handle slowly.
_FLOOR = np.float32(1e-9)
_ZERO = np.float32(0)

# A response. Its input, after the poles, is in a line that ends at `position`.
PATH = np.dtype(
    [
        ("low_pass", POLE),
        ("high_pass", POLE),
        ("has_low_pass", np.bool_),
        ("has_high_pass", np.bool_),
        ("taps", np.int64),
        ("history", np.int64),
        ("position", np.int64),
    ],
    align=True,
)
# Drives are in steps of the curve's table, answers in ADC codes, and times in samples.
LOOP = np.dtype(
    [
        *((name, np.float64) for name in ("phase", "drift", "light", "fade")),
        *((name, np.float64) for name in ("gain", "echo_offset", "adc_offset", "hum", "hum_rate")),
        ("noise", np.float32),
        ("feedback_noise", np.float32),
        ("noise_key", np.int64),
        ("longest_block", np.int64),
        ("clock", np.int64),
    ],
    align=True,
)


@njit(inline="always")
def _move_to_front(array: NDArray[Any], start: int, count: int) -> None:
    for n in range(count):
        array[n] = array[np.uintp(start + n)]


@njit(nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _smooth(
    pole: Any, block: Samples, stages: Samples, state: NDArray[Any], out: Samples, count: int
) -> None:
    use_widest_vectors()
    source, near = stages[0], stages[1]
    for n in range(count):
        source[n + REACH] = block[n]
    run_pole(pole, source, near, state, out, count)
    _move_to_front(source, count, REACH)
    _move_to_front(near, count, REACH)
    _move_to_front(state, count, REACH)


@njit(nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _enter(
    path: Any,
    block: Samples,
    line: Samples,
    stages: Samples,
    states: NDArray[Any],
    scratch: Samples,
    count: int,
) -> None:
    """Put a block through a path's poles, and into its line from ``position`` on."""
    use_widest_vectors()
    end = line[path.position :]
    if path.has_low_pass:
        _smooth(path.low_pass, block, stages[0], states[0], scratch, count)
    source = scratch if path.has_low_pass else block
    for n in range(count):
        end[n] = source[n]
    if path.has_high_pass:
        _smooth(path.high_pass, end, stages[1], states[1], scratch, count)
        for n in range(count):
            end[n] -= scratch[n]


@njit(nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _add_taps(
    path: Any, weights: Samples, lags: NDArray[Any], line: Samples, total: Samples, count: int
) -> None:
    use_widest_vectors()
    now = path.position
    for k in range(0, path.taps, GROUP):
        w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        w4, w5, w6, w7 = weights[k + 4], weights[k + 5], weights[k + 6], weights[k + 7]
        x0, x1 = line[now - lags[k] :], line[now - lags[k + 1] :]
        x2, x3 = line[now - lags[k + 2] :], line[now - lags[k + 3] :]
        x4, x5 = line[now - lags[k + 4] :], line[now - lags[k + 5] :]
        x6, x7 = line[now - lags[k + 6] :], line[now - lags[k + 7] :]
        for n in range(count):
            early = fused(w0, x0[n], fused(w1, x1[n], fused(w2, x2[n], w3 * x3[n])))
            late = fused(w4, x4[n], fused(w5, x5[n], fused(w6, x6[n], fused(w7, x7[n], total[n]))))
            total[n] = early + late


# Without numba's runtime nothing can be allocated, and slices are spared their reference counts.
@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def propagate(
    dac: NDArray[np.int16],
    adc: NDArray[np.int16],
    record: NDArray[Any],
    paths: NDArray[Any],
    weights: Samples,
    lags: NDArray[np.int64],
    lines: Samples,
    stages: Samples,
    states: NDArray[np.float64],
    work: Samples,
    table: Samples,
    noise: Samples,
) -> None:
    """Answer each DAC code. ``record`` is one `LOOP`; the next six have a row for each `PATH`."""
    use_widest_vectors()
    loop, block, total, scratch = record[0], work[0], work[1], work[2]
    top, done = np.float32(len(table) - 2), 0
    while done < len(dac):
        segment, within = divmod(loop.clock, SEGMENT)
        count, time = min(len(dac) - done, SEGMENT - within, loop.longest_block), segment * SEGMENT
        for p in range(3):
            if paths[p].position + count > lines.shape[1]:
                _move_to_front(lines[p], paths[p].position - paths[p].history, paths[p].history)
                paths[p].position = paths[p].history

        codes, draws = dac[done:], noise[noise_start(loop.noise_key, ~segment) + within :]
        rest = np.float32(loop.phase + loop.drift * time + loop.gain * loop.echo_offset)
        spread = np.float32(loop.gain * loop.feedback_noise)
        for n in range(count):
            block[n] = np.float32(codes[n]) + _FLOOR
            total[n] = fused(spread, draws[n], rest)
        _enter(paths[DRIVE], block, lines[DRIVE], stages[DRIVE], states[DRIVE], scratch, count)
        for p in range(DETECTOR if loop.gain else FEEDBACK):
            _add_taps(paths[p], weights[p], lags[p], lines[p], total, count)

        light = np.float32(loop.light * max(1 - loop.fade * time, 0.0))
        for n in range(count):
            place = min(max(total[n], _ZERO), top)
            below = np.uint32(np.int32(place))
            low, high = table[below], table[below + np.uint32(1)]
            block[n] = fused(light, fused(place - np.floor(place), high - low, low), _FLOOR)
        for p in range(FEEDBACK, 3):
            _enter(paths[p], block, lines[p], stages[p], states[p], scratch, count)

        answers, draws = adc[done:], noise[noise_start(loop.noise_key, segment) + within :]
        rest, spread = np.float32(loop.adc_offset), loop.noise
        if loop.hum:
            rest += np.float32(loop.hum * np.sin(loop.hum_rate * time))
        for n in range(count):
            total[n] = fused(spread, draws[n], rest)
        _add_taps(paths[DETECTOR], weights[DETECTOR], lags[DETECTOR], lines[DETECTOR], total, count)
        for n in range(count):
            answers[n] = np.int32(np.rint(min(max(total[n], _ADC_LOW), _ADC_HIGH)))

        for p in range(3):
            paths[p].position += count
        done += count
        loop.clock += count
