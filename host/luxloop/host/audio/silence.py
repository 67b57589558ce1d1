"""Cuts away the quiet before and after a word, which would otherwise outweigh the word."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from luxloop.host.audio.cochlea.ear_design import FRAME_SAMPLES, SAMPLE_RATE
from luxloop.spec.arrays import Floats

_WINDOW = 2 * FRAME_SAMPLES
# Ratios of short-time power. Below this share of the loudest moment is always silence.
_SILENT = 10 ** (-30 / 10)
# So is anything near a steady background, if that lasts and lies well below the loudest moment.
_NEAR_BACKGROUND = 4.0
_LOUDEST_BACKGROUND = 10 ** (-15 / 10)
_SHORTEST_BACKGROUND = SAMPLE_RATE // 4
# A sound that a pause parts from the rest is a click if it is brief, or a breath if it is faint.
_PAUSE = SAMPLE_RATE // 4
_BRIEF = 2 * _WINDOW
_FAINT = 0.05


def trim_silence(waveform: Floats) -> Floats:
    """From the first sound of a 16 kHz waveform to its last. Pauses in between are kept."""
    power = uniform_filter1d(np.square(waveform, dtype=np.float64), _WINDOW)
    sounding = np.flatnonzero(power >= _threshold(power))
    sounds = np.split(sounding, np.flatnonzero(np.diff(sounding) > _PAUSE) + 1)
    energies = np.array([power[sound].sum() for sound in sounds])
    lasting = np.array([len(sound) >= _BRIEF for sound in sounds])
    wanted = (lasting & (energies >= _FAINT * energies.max())) | (energies == energies.max())
    first, last = np.flatnonzero(wanted)[[0, -1]]
    kept = waveform[sounds[first][0] : sounds[last][-1] + 1]
    return kept if len(kept) >= FRAME_SAMPLES else waveform


def _threshold(power: Floats) -> float:
    loudest = float(power.max())
    # Digital silence, as an editor pads with, says nothing of the room.
    audible = power[power > 0.1 * _SILENT * loudest]
    background = float(np.quantile(audible, 0.1))
    lasts = np.count_nonzero(audible < 2 * background) >= _SHORTEST_BACKGROUND
    if lasts and background < _LOUDEST_BACKGROUND * loudest:
        return max(_NEAR_BACKGROUND * background, _SILENT * loudest)
    return _SILENT * loudest
