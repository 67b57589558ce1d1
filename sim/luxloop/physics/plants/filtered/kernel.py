"""The compiled inner loop of a plant that is described by its responses.

As in the modulator's, each sample gets the same operations wherever its block starts.
"""

import numpy as np
from numba import njit

from luxloop.physics.compiled import fma, use_widest_vectors
from luxloop.physics.noise import noise_start
from luxloop.physics.plants.modulator import filters
from luxloop.physics.plants.modulator.filters import POLE, SEGMENT, UNROLL, Record, Samples
from luxloop.spec.arrays import Codes, Floats, Indices

# Taps that one pass over a block applies.
GROUP = 8
DRIVE, FEEDBACK, DETECTOR = range(3)

_ZERO = np.float32(0)

# One `Response`. Its input, filtered by the poles, is in a delay line that ends at `position`.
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
# Drives are in steps of the curve's table, outputs in ADC codes, and times in samples.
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


@njit(nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _low_pass(
    pole: Record, block: Samples, stages: Samples, state: Floats, out: Samples, count: int
) -> None:
    """Filter ``block`` by one pole into ``out``, and keep the history for the next block."""
    use_widest_vectors()
    source, near = stages[0], stages[1]
    for n in range(count):
        source[n + UNROLL] = block[n]
    filters.apply_pole(pole, source, near, state, out, count)
    filters.move_to_front(source, count, UNROLL)
    filters.move_to_front(near, count, UNROLL)
    filters.move_to_front(state, count, UNROLL)


@njit(nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _push(
    path: Record,
    block: Samples,
    line: Samples,
    stages: Samples,
    states: Floats,
    scratch: Samples,
    count: int,
) -> None:
    """Filter a block by a path's poles, and append it to the path's delay line."""
    use_widest_vectors()
    end = line[path.position :]
    if path.has_low_pass:
        _low_pass(path.low_pass, block, stages[0], states[0], scratch, count)
    source = scratch if path.has_low_pass else block
    for n in range(count):
        end[n] = source[n]
    if path.has_high_pass:
        _low_pass(path.high_pass, end, stages[1], states[1], scratch, count)
        for n in range(count):
            end[n] -= scratch[n]


@njit(nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _add_taps(
    path: Record, weights: Samples, lags: Indices, line: Samples, total: Samples, count: int
) -> None:
    """Add a path's sparse FIR filter of its delay line to ``total``, `GROUP` taps at a time."""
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
            early = fma(w0, x0[n], fma(w1, x1[n], fma(w2, x2[n], w3 * x3[n])))
            late = fma(w4, x4[n], fma(w5, x5[n], fma(w6, x6[n], fma(w7, x7[n], total[n]))))
            total[n] = early + late


# Without numba's runtime nothing can be allocated, and slices are spared their reference counts.
@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload, untyped-decorator]
def propagate(
    dac: Codes,
    adc: Codes,
    record: filters.Records,
    paths: filters.Records,
    weights: Samples,
    lags: Indices,
    lines: Samples,
    stages: Samples,
    states: Floats,
    work: Samples,
    table: Samples,
    noise: Samples,
) -> None:
    """Simulate an ADC code for each DAC code.

    ``record`` is one `LOOP`; the next six arguments have a row for each `PATH`.
    """
    use_widest_vectors()
    loop, block, total, scratch = record[0], work[0], work[1], work[2]
    top, done = np.float32(len(table) - 2), 0
    while done < len(dac):
        segment, within = divmod(loop.clock, SEGMENT)
        count, time = min(len(dac) - done, SEGMENT - within, loop.longest_block), segment * SEGMENT
        for p in range(3):
            if paths[p].position + count > lines.shape[1]:
                history = paths[p].history
                filters.move_to_front(lines[p], paths[p].position - history, history)
                paths[p].position = history

        codes, draws = dac[done:], noise[noise_start(loop.noise_key, ~segment) + within :]
        rest = np.float32(loop.phase + loop.drift * time + loop.gain * loop.echo_offset)
        spread = np.float32(loop.gain * loop.feedback_noise)
        for n in range(count):
            block[n] = np.float32(codes[n]) + filters.FLOOR
            total[n] = fma(spread, draws[n], rest)
        _push(paths[DRIVE], block, lines[DRIVE], stages[DRIVE], states[DRIVE], scratch, count)
        for p in range(DETECTOR if loop.gain else FEEDBACK):
            _add_taps(paths[p], weights[p], lags[p], lines[p], total, count)

        light = np.float32(loop.light * max(1 - loop.fade * time, 0.0))
        for n in range(count):
            place = min(max(total[n], _ZERO), top)
            below = np.uint32(np.int32(place))
            low, high = table[below], table[below + np.uint32(1)]
            block[n] = fma(light, fma(place - np.floor(place), high - low, low), filters.FLOOR)
        for p in range(FEEDBACK, 3):
            _push(paths[p], block, lines[p], stages[p], states[p], scratch, count)

        output, draws = adc[done:], noise[noise_start(loop.noise_key, segment) + within :]
        rest, spread = np.float32(loop.adc_offset), loop.noise
        if loop.hum:
            rest += np.float32(loop.hum * np.sin(loop.hum_rate * time))
        for n in range(count):
            total[n] = fma(spread, draws[n], rest)
        _add_taps(paths[DETECTOR], weights[DETECTOR], lags[DETECTOR], lines[DETECTOR], total, count)
        for n in range(count):
            output[n] = np.int32(np.rint(min(max(total[n], filters.ADC_LOW), filters.ADC_HIGH)))

        for p in range(3):
            paths[p].position += count
        done += count
        loop.clock += count
