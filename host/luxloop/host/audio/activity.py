"""Tells sounds from the background of a room, band by band, at any sample rate."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from luxloop.host.audio.cochlea.ear_design import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE
from luxloop.spec.arrays import Floats, Indices

# Kept around a sound, since noise hides its faint ends.
FRAMES_BEFORE, FRAMES_AFTER = 4, 5
MIN_FRAMES = 6  # anything briefer is a click

_BANDS, _LOWEST_HERTZ, _BREAK_HERTZ, _HIGHEST_HERTZ = 14, 120.0, 700.0, 5000.0
# Speech with short pauses still leaves these shares of the frames to the background.
_BACKGROUND_SHARE, _WAVERING_SHARES = 0.25, (0.05, 0.35)
# The rest were chosen on FSDD's takes 10 to 49. At 1, a band of rumble would count for no more than
# a silent one.
_WHITENING = 0.6
# In decibels.
_LOWEST_LEVEL, _MIN_RISE, _RISE_PER_WAVERING, _PEAK_RISE = -3.0, 1.5, 3.3, 1.2
_MAX_WAVERING, _BELOW_PEAK, _BELOW_LOUDEST = 4.0, (10.0, 25.0), 35.0
# Of a recording: the least background that is cut away, and the pause that parts two sounds.
_SHORTEST_BACKGROUND, _PAUSE_FRAMES = 16, 12
# A steady sound's level stays within so many decibels between these quantiles.
_STEADY_DECIBELS, _STEADY_SHARES = 4.0, (0.1, 0.98)
_FAINT = 0.15  # of the strongest sound's energy


class Bands:
    """Powers in mel-spaced bands below ``bandwidth``, from 32 ms of sound every `hop` samples."""

    def __init__(self, sample_rate: float, bandwidth: float) -> None:
        self.hop = round(FRAME_SECONDS * sample_rate)
        self._window = np.hanning(2 * self.hop).astype(np.float32)
        highest = min(0.9 * min(bandwidth, sample_rate / 2), _HIGHEST_HERTZ)
        ends = _LOWEST_HERTZ + _BREAK_HERTZ, highest + _BREAK_HERTZ
        hertz = np.geomspace(*ends, _BANDS + 1) - _BREAK_HERTZ
        self._edges = np.unique(np.rint(hertz * 2 * self.hop / sample_rate).astype(np.intp))

    def powers(self, samples: Floats) -> Floats:
        """``(frames, bands)``, for each whole frame of ``(samples, channels)``."""
        frames = sliding_window_view(samples, 2 * self.hop, axis=0)[:: self.hop]
        centred = frames - frames.mean(axis=-1, keepdims=True)
        spectra = fft.rfft(centred * self._window)[..., : self._edges[-1]]
        power = (spectra.real**2 + spectra.imag**2).sum(axis=1, dtype=np.float64)
        return np.asarray(np.add.reduceat(power, self._edges[:-1], axis=1))


def background_of(powers: Floats) -> Floats:
    """For each band. It is never zero, even in digital silence."""
    place = int(_BACKGROUND_SHARE * len(powers))
    quiet = np.partition(powers, place, axis=0)[place]
    return np.asarray(np.maximum(quiet, max(1e-4 * quiet.max(), 1e-9 * powers.max(), 1e-300)))


def sounding(powers: Floats, background: Floats, first: int = 0) -> Indices:
    """From ``first`` on, the frames that stand out from the background, and are not faint.

    The more the background wavers, the further a sound must rise above it.
    """
    weights = background**-_WHITENING
    level = _smoothed_decibels(powers @ weights / (background @ weights))
    ranked = np.sort(np.maximum(level, _LOWEST_LEVEL))
    low, usual = (ranked[int(share * len(ranked))] for share in _WAVERING_SHARES)
    usual = min(usual, low + _MAX_WAVERING)  # or it is speech, as at the very start
    rise = max(_MIN_RISE, _RISE_PER_WAVERING * (usual - low))
    level, total = level[first:], _smoothed_decibels(powers.sum(axis=1))[first:]
    if (peak := level.max()) < usual + rise + _PEAK_RISE:
        return np.empty(0, np.intp)
    nearest, furthest = _BELOW_PEAK
    least = np.clip(peak - nearest, usual + rise / 2, max(usual + rise, peak - furthest))
    return first + np.flatnonzero((level > least) & (total > total.max() - _BELOW_LOUDEST))


def split_at_pauses(frames: Indices, pause: int) -> list[Indices]:
    """Runs of ``frames`` with at least ``pause`` others between them."""
    return np.split(frames, np.flatnonzero(np.diff(frames) > pause) + 1) if len(frames) else []


def is_steady(waveform: Floats, bandwidth: float) -> bool:
    """Whether a 16 kHz waveform is all background, as a hum or a held tone is."""
    if len(waveform) < _SHORTEST_BACKGROUND * FRAME_SAMPLES:
        return False
    powers = Bands(SAMPLE_RATE, bandwidth).powers(waveform[:, None])
    low, high = np.quantile(_smoothed_decibels(powers.sum(axis=1)), _STEADY_SHARES)
    return bool(high - low < _STEADY_DECIBELS)


def cut_background(waveform: Floats, bandwidth: float) -> Floats:
    """From the first sound of a 16 kHz waveform to its last, if it has a background that lasts."""
    if len(waveform) < (_SHORTEST_BACKGROUND + MIN_FRAMES) * FRAME_SAMPLES:
        return waveform
    powers = Bands(SAMPLE_RATE, bandwidth).powers(waveform[:, None])
    # Digital silence, as an editor pads with, says nothing of the room.
    background = background_of(powers[powers.sum(axis=1) >= 1e-7 * powers.max()])
    runs = split_at_pauses(sounding(powers, background), _PAUSE_FRAMES)
    if not (sounds := [run for run in runs if len(run) >= MIN_FRAMES]):
        return waveform
    energies = np.array([np.maximum(powers[run] - 2 * background, 0).sum() for run in sounds])
    first, last = np.flatnonzero(energies >= _FAINT * energies.max())[[0, -1]]
    start, end = sounds[first][0], sounds[last][-1] + 1
    if len(powers) - (end - start) < _SHORTEST_BACKGROUND:
        return waveform
    start, end = max(start - FRAMES_BEFORE, 0), end + 1 + FRAMES_AFTER
    return waveform[start * FRAME_SAMPLES : end * FRAME_SAMPLES]


def _smoothed_decibels(power: Floats) -> Floats:
    # Not a running sum, whose rounding after a loud sound would outweigh digital silence.
    padded = np.concatenate([power[:1], power, power[-1:]])
    return np.asarray(10 * np.log10((padded[:-2] + padded[1:-1] + padded[2:]) / 3 + 1e-300))
