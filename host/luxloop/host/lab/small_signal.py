"""Linear least squares on a small drive: the direct response, and the echo.

They need no model of the plant, so they also work on a loop that the model does not fit.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import correlate

from luxloop.driver.monitoring.latency import SIGNIFICANT
from luxloop.host.lab.recorder import Recording, detrend, trend_basis
from luxloop.physics import step_response
from luxloop.physics.responses import Response
from luxloop.spec.arrays import Floats

# Taps before and after a response's peak: room for an interpolating DAC, and for a reflection.
TAPS_BEFORE, TAPS_AFTER = 14, 50
# Taps on each side of the peak for the response alone, with no reflection or echo.
NEAR_TAPS = 12
_HIGH_PASSES = [1.0, *np.exp(-np.geomspace(5e-5, 0.1, 16)).tolist()]
_LOW_PASSES = np.exp(-1 / np.geomspace(5, 500, 14)).tolist()
_MAX_SAMPLES = 8192


class Echo(NamedTuple):
    """The signal that returns round the loop: its delay in samples, and its signed gain."""

    delay: float
    gain: float


def peak_sign(response: Response) -> float:
    """Return the sign of the largest tap."""
    return math.copysign(1, max(response.taps, key=abs))


def lag_matrix(signal: Floats, start: int, count: int) -> Floats:
    """Return a Toeplitz view of the zero-padded signal, a column for each lag from ``start``."""
    before, after = max(start + count - 1, 0), max(-start, 0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (before, after)), count)
    return windows[before - (start + count - 1) :][: len(signal), ::-1]


def fit_direct(recording: Recording, lag: int, after: int) -> Response:
    """Fit the open-loop response to DAC codes, with ``after`` taps past a peak near ``lag``."""
    drive, output = recording.drive, detrend(recording.output[:_MAX_SAMPLES])
    trend = trend_basis(len(output))

    def fit(shape: Response) -> tuple[float, Response]:
        """Fit the taps, keeping lags and poles. Returns the residual variance and the fit."""
        source = shape.apply_poles(drive[: _MAX_SAMPLES + 2 * TAPS_BEFORE])
        design = np.hstack([lag_matrix(source, shape.start, len(shape.taps))[: len(output)], trend])
        weights = np.linalg.lstsq(design.T @ design, design.T @ output)[0]
        return float(np.var(output - design @ weights)), replace(shape, taps=tuple(weights[:-3]))

    def fit_pole(shape: Response, pole: str, choices: list[float]) -> tuple[float, Response]:
        """Fit with each choice of ``pole``, and keep the first unless another is clearly better."""
        first, *others = (fit(replace(shape, **{pole: each})) for each in choices)  # type: ignore[arg-type]
        better = min(others, key=lambda each: each[0])
        return better if better[0] < 0.95 * first[0] else first

    def centred(shape: Response, before: int, after: int) -> Response:
        peak = shape.start + int(np.abs(shape.taps).argmax())
        return replace(shape, taps=(1.0,) * (before + after), start=peak - before)

    early = Response((1.0,) * 3 * NEAR_TAPS, lag - 2 * NEAR_TAPS)
    error, shape = fit_pole(centred(fit(early)[1], NEAR_TAPS, NEAR_TAPS), "high_pass", _HIGH_PASSES)
    # A slow response peaks late, so its taps are sought where the dither saw it begin.
    slow = fit_pole(fit_pole(early, "low_pass", _LOW_PASSES)[1], "high_pass", _HIGH_PASSES)[1]
    slow = fit_pole(slow, "low_pass", _LOW_PASSES)[1]
    slow_error, slow = fit(centred(slow, NEAR_TAPS, NEAR_TAPS))
    # Taps that undo the pole again only use its tail to stand in for a reflection.
    if slow_error < 0.6 * error and abs(sum(slow.taps)) > 0.7 * np.abs(slow.taps).max():
        shape = slow
    return fit(centred(shape, TAPS_BEFORE, after))[1]


def normalise(direct: Response) -> Response:
    """Centre a response on lag 0 with a peak gain of 1, as a first guess at the feedback's."""
    start = direct.start - round(step_response.centre(direct))
    return replace(direct.times(peak_sign(direct) / direct.peak_gain), start=start)


def find_echo(direct: Response, source: Floats, extra: Floats, min_delay: int) -> Echo | None:
    """Find the strongest delayed copy of ``source`` in ``extra``, by cross-correlation."""
    shape = normalise(direct)
    span = max(round(0.5 / (1 - shape.low_pass)), 1)
    source, expected, extra = (x[span:] - x[:-span] for x in (source, shape.apply(source), extra))
    # A bias that has drifted changes the slope, which is no echo.
    extra = extra - source * (source @ extra) / (source @ source)
    match = correlate(extra, expected)[len(extra) - 1 :][: len(extra) // 2 - 2 * TAPS_AFTER]
    peak = min_delay + int(np.abs(match[min_delay:-1]).argmax())
    if abs(match[peak]) <= SIGNIFICANT * 1.5 * np.median(np.abs(match)):
        return None
    before, at, after = match[peak - 1 : peak + 2]
    fraction = np.clip((before - after) / (2 * (before - 2 * at + after)), -0.5, 0.5)
    gain = at / np.sum(expected[:-peak] ** 2)
    return Echo(peak + float(fraction) + step_response.centre(shape), float(gain))
