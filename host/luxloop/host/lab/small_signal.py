"""Linear least squares on a small drive: the direct response, and the echo.

They need no model of the plant, and so serve a loop that none describes.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import correlate

from luxloop.driver.monitoring.latency import SIGNIFICANT
from luxloop.host.lab.recorder import Recording, detrended, trend_basis
from luxloop.physics import step_response
from luxloop.physics.responses import Response
from luxloop.spec.arrays import Floats

# Taps before and after a response's peak: room for an interpolating DAC, and for a reflection.
BEFORE, AFTER = 14, 50
# Likewise, for the response alone, with no reflection or echo.
NEAR = 12
_HIGH_PASSES = [1.0, *np.exp(-np.geomspace(5e-5, 0.1, 16)).tolist()]
_LOW_PASSES = np.exp(-1 / np.geomspace(5, 500, 14)).tolist()
_FITTED = 8192


class Echo(NamedTuple):
    """Its delay in samples, and its signed gain."""

    delay: float
    gain: float


def lagged(signal: Floats, start: int, count: int) -> Floats:
    """A column for each lag from ``start`` on. The signal is 0 before and after."""
    before, after = max(start + count - 1, 0), max(-start, 0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (before, after)), count)
    return windows[before - (start + count - 1) :][: len(signal), ::-1]


def direct_response(recording: Recording, lag: int, after: int) -> Response:
    """From DAC codes to the answer, with taps up to ``after`` past its peak, near ``lag``."""
    drive, answer = recording.drive, detrended(recording.answer[:_FITTED])
    trend = trend_basis(len(answer))

    def fit(shape: Response) -> tuple[float, Response]:
        source = shape.through_poles(drive[: _FITTED + 2 * BEFORE])
        design = np.hstack([lagged(source, shape.start, len(shape.taps))[: len(answer)], trend])
        weights = np.linalg.lstsq(design.T @ design, design.T @ answer)[0]
        return float(np.var(answer - design @ weights)), replace(shape, taps=tuple(weights[:-3]))

    def best(shape: Response, pole: str, choices: list[float]) -> tuple[float, Response]:
        """The first choice, unless another is clearly better."""
        first, *others = (fit(replace(shape, **{pole: each})) for each in choices)  # type: ignore[arg-type]
        better = min(others, key=lambda each: each[0])
        return better if better[0] < 0.95 * first[0] else first

    def around(shape: Response, before: int, after: int) -> Response:
        peak = shape.start + int(np.abs(shape.taps).argmax())
        return replace(shape, taps=(1.0,) * (before + after), start=peak - before)

    first = fit(Response((1.0,) * 3 * NEAR, lag - 2 * NEAR))[1]
    missed, shape = best(around(first, NEAR, NEAR), "high_pass", _HIGH_PASSES)
    # A slow response peaks late, so its taps are sought where the survey saw it begin.
    early = Response((1.0,) * 3 * NEAR, lag - 2 * NEAR)
    slow = best(best(early, "low_pass", _LOW_PASSES)[1], "high_pass", _HIGH_PASSES)[1]
    slow = best(slow, "low_pass", _LOW_PASSES)[1]
    missed_with_pole, slow = fit(around(slow, NEAR, NEAR))
    # Taps that undo the pole again only use its tail to stand in for a reflection.
    if missed_with_pole < 0.6 * missed and abs(sum(slow.taps)) > 0.7 * np.abs(slow.taps).max():
        shape = slow
    return fit(around(shape, BEFORE, after))[1]


def unit_shape(direct: Response) -> Response:
    """A stand-in for the feedback's response: the direct one, centred on 0, with a gain of 1."""
    start = direct.start - round(step_response.centre(direct))
    sign = math.copysign(1, max(direct.taps, key=abs))
    return replace(direct.times(sign / direct.peak_gain), start=start)


def find_echo(direct: Response, heard: Floats, extra: Floats, shortest: int) -> Echo | None:
    """The strongest copy of the answer ``heard`` in ``extra``, if any stands out of the noise."""
    shape = unit_shape(direct)
    span = max(round(0.5 / (1 - shape.low_pass)), 1)
    heard, expected, extra = (x[span:] - x[:-span] for x in (heard, shape.apply(heard), extra))
    # A bias that has drifted changes the slope, which is no echo.
    extra = extra - heard * (heard @ extra) / (heard @ heard)
    match = correlate(extra, expected)[len(extra) - 1 :][: len(extra) // 2 - 2 * AFTER]
    peak = shortest + int(np.abs(match[shortest:-1]).argmax())
    if abs(match[peak]) <= SIGNIFICANT * 1.5 * np.median(np.abs(match)):
        return None
    before, at, after = match[peak - 1 : peak + 2]
    fraction = np.clip((before - after) / (2 * (before - 2 * at + after)), -0.5, 0.5)
    gain = at / np.sum(expected[:-peak] ** 2)
    return Echo(peak + float(fraction) + step_response.centre(shape), float(gain))
