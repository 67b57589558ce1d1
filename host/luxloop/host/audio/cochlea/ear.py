"""Lyon's cochlear model: a cascade of resonances, rectifiers, and four coupled gain controls.

The cascade is serial in both time and place, so the work is spread across recordings: each has a
*lane*, and every state is a flat array of ``taps * lanes`` values with the lane varying fastest.
Lanes never mix and fast-math is off, so no bit of a result depends on the other recordings.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from luxloop.host.audio.cochlea import ear_design
from luxloop.host.audio.cochlea.ear_design import CHANNELS, FRAME_SAMPLES
from luxloop.spec.arrays import Floats, Indices

_MAX_LANES = 32

# Holds every state above the denormal range in silence, where arithmetic can be many times slower.
_FLOOR = np.float32(1e-18)

_SECTIONS = ear_design.cascade_sections().astype(np.float32)
_GAIN_CONTROLS = ear_design.gain_control_stages().astype(np.float32)
_SMOOTHING_RATE = np.float32(ear_design.SMOOTHING_RATE)


def run_ear(recordings: Sequence[Floats]) -> list[Floats]:
    """Return the float32 ``(frames, 86)`` response to each mono recording at 16 kHz.

    A frame is 256 samples; what is left after the last whole frame is dropped. Runs on one core
    and releases the interpreter lock.
    """
    lengths = np.array([len(samples) // FRAME_SAMPLES for samples in recordings], dtype=np.intp)
    response = np.empty((lengths.sum(), CHANNELS), dtype=np.float32)
    ends = np.cumsum(lengths)
    starts = ends - lengths
    if len(response):
        frames = np.concatenate(
            [samples[: n * FRAME_SAMPLES] for samples, n in zip(recordings, lengths, strict=True)],
            dtype=np.float32,
        ).reshape(-1, FRAME_SAMPLES)
        # Longest first, so that the lanes finish at about the same time.
        queue = np.argsort(-lengths)[: np.count_nonzero(lengths)]
        _run_lanes(
            frames,
            starts[queue],
            ends[queue],
            _count_lanes(lengths),
            _SECTIONS,
            _GAIN_CONTROLS,
            _SMOOTHING_RATE,
            response,
        )
    return [response[start:end] for start, end in zip(starts, ends, strict=True)]


def _count_lanes(lengths: Indices) -> int:
    """Return the largest power of two of lanes that stay busy during the longest recording."""
    busy = int(lengths.sum() // lengths.max())
    return min(_MAX_LANES, 1 << (busy.bit_length() - 1))


@njit(cache=True, nogil=True)
def _run_lanes(
    frames: Floats,
    starts: Indices,
    ends: Indices,
    lanes: int,
    sections: Floats,
    gain_controls: Floats,
    smoothing_rate: np.float32,
    response: Floats,
) -> None:
    """Fill ``response``. A lane that finishes a recording is reset and takes the next."""
    taps = len(sections)
    sound = np.zeros((FRAME_SAMPLES, lanes), np.float32)
    signal = np.zeros(taps * lanes, np.float32)
    delayed = np.zeros((2, taps * lanes), np.float32)
    smoothed = np.zeros((2, CHANNELS * lanes), np.float32)
    # Two copies, read and written in turn, each with a spare tap at either edge.
    damping = np.zeros((2, len(gain_controls), (taps + 2) * lanes), np.float32)
    position = np.zeros(lanes, np.intp)
    end = np.zeros(lanes, np.intp)
    taken = 0
    remaining = len(frames)
    while remaining:
        for lane in range(lanes):
            if position[lane] == end[lane] and taken < len(starts):
                position[lane], end[lane] = starts[taken], ends[taken]
                taken += 1
                delayed[:, lane::lanes] = 0
                smoothed[:, lane::lanes] = 0
                damping[:, :, lane::lanes] = 0
            if position[lane] < end[lane]:
                for time in range(FRAME_SAMPLES):
                    sound[time, lane] = frames[position[lane], time]

        for time in range(FRAME_SAMPLES):
            _step_cascade(sound[time], sections, delayed[0], delayed[1], signal)
            old, new = damping[time % 2], damping[1 - time % 2]
            for stage in range(len(gain_controls)):
                _step_gain_control(signal, gain_controls[stage], old[stage], new[stage], lanes)
            _step_smoothing(signal, smoothing_rate, smoothed[0], smoothed[1], lanes)

        for lane in range(lanes):
            if position[lane] < end[lane]:
                for channel in range(CHANNELS):
                    response[position[lane], channel] = smoothed[1, channel * lanes + lane]
                position[lane] += 1
                remaining -= 1


@njit(cache=True, nogil=True)
def _step_cascade(
    sound: Floats, sections: Floats, first: Floats, second: Floats, rectified: Floats
) -> None:
    """Pass one sample of each lane down the cascade, overwriting ``sound`` on the way."""
    # Unsigned, since the check for a negative index would stop the loop being vectorised.
    lanes = np.uintp(len(sound))
    for tap in range(len(sections)):
        b0, b1, b2 = sections[tap, 0], sections[tap, 1], sections[tap, 2]
        a1, a2 = sections[tap, 3], sections[tap, 4]
        offset = np.uintp(tap) * lanes
        for lane in range(lanes):
            i = offset + np.uintp(lane)
            x = sound[lane]
            y = b0 * x + first[i]
            first[i] = b1 * x - a1 * y + second[i]
            second[i] = b2 * x - a2 * y + _FLOOR
            sound[lane] = y
            rectified[i] = y if y > _FLOOR else _FLOOR


@njit(cache=True, nogil=True)
def _step_gain_control(
    signal: Floats, control: Floats, old: Floats, new: Floats, lanes: int
) -> None:
    """Damp ``signal`` in place, and spread each tap's damping to its neighbours."""
    drive, spread, most = control[0], control[1], control[2]
    left, middle, right, updated = old, old[lanes:], old[2 * lanes :], new[lanes:]
    for i in range(len(signal)):
        y = signal[i] * (np.float32(1) - middle[i])
        damping = y * drive + spread * (left[i] + middle[i] + right[i])
        signal[i] = y
        updated[i] = damping if damping < most else most
    last, beyond = new[len(signal) :], updated[len(signal) :]
    for lane in range(lanes):
        new[lane] = updated[lane]
        beyond[lane] = last[lane]


@njit(cache=True, nogil=True)
def _step_smoothing(
    signal: Floats, rate: np.float32, first: Floats, second: Floats, lanes: int
) -> None:
    """Low-pass filter, twice, the rectified difference between adjacent taps."""
    before, after = signal[lanes:], signal[2 * lanes :]
    for i in range(len(first)):
        loss = before[i] - after[i]
        once = first[i] + rate * ((loss if loss > _FLOOR else _FLOOR) - first[i])
        first[i] = once
        second[i] += rate * (once - second[i])
