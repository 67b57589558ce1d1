"""Cuts a trace into the results of its passes, and checks what it can of the bench."""

import math
from typing import Any, NamedTuple

import numpy as np

from luxloop.boards.instruments import markers
from luxloop.boards.instruments.alignment import (
    Alignment,
    LostMarkerError,
    NoMarkerError,
    TraceError,
    align,
    align_roughly,
)
from luxloop.boards.instruments.rails import at_rails
from luxloop.boards.instruments.resampling import averaging, resample
from luxloop.boards.instruments.shot import SHORTEST_GAP, Setting, Shot
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import AdcClippingError, InputError

_MAX_CLIPPED = 0.01  # of the slots, as in the gateware
_MAX_GAIN_CHANGE = 0.05
# How far the answer to a marker may turn from the expected one, between linear and square. On a
# modulator, the bias has then moved by about 0.2 rad.
_MAX_TURN = 0.035
_MIN_LEVELS = 64
_QUIET_SLOTS, _QUIET_SLOT = 24, 8
_MIN_LEAK = 0.01  # of the answer to a marker


class ClippedTraceError(TraceError, AdcClippingError):
    """The signal left the oscilloscope's range too often for the states to mean anything."""


class Result(NamedTuple):
    """The values of a pass, and what the user should know of the shot that it was in.

    ``gain * (values - level)`` are in state units, but for their sign.
    """

    values: Floats
    gain: float
    level: float
    notes: tuple[str, ...]


class Expected(NamedTuple):
    """The answer to a marker, in state units and generator samples, and whether it was measured."""

    answer: markers.Answer
    is_measured: bool


def expected_answer(bench: Bench, setting: Setting, *, is_calibrated: bool) -> Expected:
    """What the twin of ``bench`` gives. A bench that has no twin is taken to pass its drive on."""
    codes = np.pad(setting.marker(""), (setting.gap, 0), constant_values=setting.rest)
    try:
        plant: Any = bench.plant.open(bench)
    except InputError:
        slope = bench.plant.operating_point(bench, 0.0, 0.0)[0] / bench.dac_codes_per_radian
        answer = _fitted(slope * (codes - float(setting.rest)), setting.gap)
        return Expected(answer._replace(edge=bench.plant.arrival(bench) - 0.5), is_measured=False)
    plant.attenuate(setting.decibels)
    plant.restart(0)
    # A plant whose filters look ahead answers late, and leaves the board less latency to add.
    states = plant.step(codes)[bench.latency - plant.latency :] / bench.adc_codes_per_unit
    return Expected(_fitted(states, setting.gap), is_calibrated)


def _fitted(states: Floats, start: int) -> markers.Answer:
    """The answer to the marker at ``start``, with its edge counted from there."""
    padded = np.pad(states, (0, SHORTEST_GAP), "edge")
    seen = markers.sightings(padded, 1.0, start - SHORTEST_GAP / 2, len(padded))
    strongest = max(seen, key=lambda each: each.strength, default=None)
    answer = markers.measure(padded, 1.0, start if strongest is None else strongest.place, 1.0)
    answer = markers.measure(padded, 1.0, answer.edge, 1.0)
    return answer._replace(edge=answer.edge - start)


def cut(
    shot: Shot, trace: Floats, rate: float, expected: Expected, *, is_raw: bool = False
) -> dict[str, Result]:
    """The result of each pass, by its key. ``rate`` is the trace's, as stated.

    Timing, gain, polarity and offset are those that make the markers look as ``expected``. Raw
    recordings are there to measure the bench, so their timing rests on no model of it.
    """
    aligned, notes = _align_raw(shot, trace, rate) if is_raw else (align(shot, trace, rate), [])
    notes += _check_clipping(aligned, trace)
    answers, wanted = aligned.answers, expected.answer
    shares = np.mean([each.shares for each in answers], axis=0)
    size = float(np.mean([each.size for each in answers]))
    gain = math.copysign(wanted.size / size, shares @ wanted.shares)
    level = float(np.mean([each.level for each in answers])) - wanted.level / gain
    if not is_raw:
        notes += _check_answers(answers, shares, expected) + _check_gaps(aligned, trace, size)
        notes += _check_range(aligned, trace)
    results = {}
    for each, start in shot.passes.items():
        middle = start + each.first + (each.kept - 1) / 2
        place = aligned.place(middle) if is_raw else aligned.place(middle, wanted.edge)
        taps, step = averaging(aligned.ratio, each.kept), each.slot * aligned.step(middle)
        values = resample(trace, taps, place, step, each.count)
        results[each.key] = Result(values, gain, level, tuple(notes))
    return results


def _align_raw(shot: Shot, trace: Floats, rate: float) -> tuple[Alignment, list[str]]:
    """A loop that is driven to oscillate may drown the markers. A steady drive needs none."""
    try:
        return align(shot, trace, rate), []
    except (LostMarkerError, NoMarkerError) as error:
        by_marker = isinstance(error, LostMarkerError)
        is_steady = not any(np.ptp(each.codes) for each in shot.passes)
        if math.isinf(shot.setting.decibels) or not (by_marker or (is_steady and np.ptp(trace))):
            raise
    note = (
        "markers were lost in a raw recording, as they are when the loop oscillates, so that "
        "recording is only roughly aligned"
    )
    return align_roughly(shot, trace, rate, by_marker=by_marker), [note]


def _check_clipping(aligned: Alignment, trace: Floats) -> list[str]:
    shot = aligned.shot
    first = int(aligned.place(shot.markers[0] - 16))
    last = int(aligned.place(shot.markers[-1] + markers.LENGTH))
    noise = float(trace[first - int(128 * aligned.ratio) : first].std())
    sure, likely = (each + first for each in at_rails(trace[first:last], noise))
    places, clipped = np.sort(np.concatenate([sure, likely])), 0
    for each, start in shot.passes.items() if len(places) else ():
        low, high = aligned.place(start), aligned.place(start + len(each))
        inside = places[slice(*np.searchsorted(places, [low, high]))]
        clipped += len(np.unique((inside - low) // (each.slot * aligned.ratio)))
    slots = sum(len(each.codes) for each in shot.passes)
    remedy = "widen the oscilloscope's vertical range, or centre the signal in it"
    if clipped > _MAX_CLIPPED * slots + 1:
        raise ClippedTraceError(f"the trace is clipped in {clipped:,} of {slots:,} slots: {remedy}")
    if np.count_nonzero(sure < first + aligned.ratio * markers.LENGTH) > 50 * aligned.ratio:
        raise ClippedTraceError(f"the trace is clipped in its markers: {remedy}")
    return [f"a trace was clipped in {clipped:,} of {slots:,} slots: {remedy}"] * bool(clipped)


def _check_range(aligned: Alignment, trace: Floats) -> list[str]:
    first = int(aligned.place(aligned.shot.markers[0]))
    levels = np.unique(trace[first : first + int(aligned.ratio * markers.LENGTH)])
    # With no filter and no noise, a marker has just its own three levels.
    if len(levels) <= 3 or np.ptp(trace) >= _MIN_LEVELS * np.diff(levels).min():
        return []
    return [
        f"a trace spans fewer than {_MIN_LEVELS} of the oscilloscope's levels, so rounding adds "
        "noise to the states: narrow its vertical range"
    ]


def _check_answers(answers: list[markers.Answer], shares: Floats, expected: Expected) -> list[str]:
    sizes, wanted, notes = [each.size for each in answers], expected.answer.shares, []
    if max(sizes) > (1 + _MAX_GAIN_CHANGE) * min(sizes):
        notes.append(
            f"the loop's answer to the markers changed by over {_MAX_GAIN_CHANGE:.0%} within a "
            "shot: the light or the bias drifts, or the loop does not empty in the gaps"
        )
    if expected.is_measured and abs(np.linalg.det([shares, wanted])) > _MAX_TURN:
        notes.append(
            "the loop answers the markers otherwise than when it was calibrated: check that the "
            "attenuator was set as asked. If it was, the bias has probably moved: calibrate again"
        )
    elif abs(shares[1]) > abs(shares[0]) and abs(wanted[1]) < abs(wanted[0]):
        notes.append(
            "the loop rests near a turning point of its curve, where it hardly answers small "
            "drives: calibrate it, or move the bias"
        )
    return notes


def _check_gaps(aligned: Alignment, trace: Floats, size: float) -> list[str]:
    """The end of each gap must be as quiet as the loop was before the first marker."""
    taps, span = averaging(aligned.ratio, _QUIET_SLOT), _QUIET_SLOT * (_QUIET_SLOTS + 2)

    def variance(end: int) -> float:
        step = _QUIET_SLOT * aligned.ratio
        return float(resample(trace, taps, aligned.place(end - span), step, _QUIET_SLOTS).var())

    shot = aligned.shot
    left = np.mean([variance(end) for end in (*shot.passes.values(), *shot.markers[1:])])
    if left <= 4 * variance(shot.markers[0]) + (_MIN_LEAK * size) ** 2:
        return []
    return [
        f"the loop had not emptied after a gap of {shot.setting.gap:,} samples, so each sequence "
        "leaks into the next: calibrate it, or state its delay and loop gain in the bench"
    ]
