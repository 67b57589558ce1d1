"""The constants and filter coefficients of Lyon's passive cochlear model, at 16 kHz."""

import math

import numpy as np

from luxloop.spec.arrays import Floats

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 256
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE

_QUALITY = 8.0
_STEP = 0.25
_BREAK_HERTZ = 1000.0
_PREEMPHASIS_HERTZ = 300.0
# The target level and the time constant in seconds of each automatic gain control stage.
_GAIN_STAGES = ((0.0032, 0.64), (0.0016, 0.16), (0.0008, 0.04), (0.0004, 0.01))
_MAX_DAMPING = 0.9


def _bandwidth(hertz: float) -> float:
    return math.hypot(hertz, _BREAK_HERTZ) / _QUALITY


def _place(hertz: float) -> float:
    """Return the position of a frequency along the cochlea, in channels."""
    return _QUALITY / _STEP * math.asinh(hertz / _BREAK_HERTZ)


def _one_pole_coefficient(seconds: float) -> float:
    """Return the coefficient of a one-pole low-pass filter with this time constant."""
    return -math.expm1(-1 / (seconds * SAMPLE_RATE))


_TOP_HERTZ = SAMPLE_RATE / 2 - _STEP / 2 * _bandwidth(SAMPLE_RATE / 2)
_LOWEST_HERTZ = _BREAK_HERTZ / math.sqrt(4 * _QUALITY**2 - 1)

CHANNELS = math.floor(_place(_TOP_HERTZ) - _place(_LOWEST_HERTZ))
SMOOTHING_RATE = _one_pole_coefficient(3 * FRAME_SAMPLES / SAMPLE_RATE)


def centre_frequencies() -> Floats:
    """Return each channel's centre frequency in hertz. Channel 0 is the highest."""
    places = _place(_TOP_HERTZ) - np.arange(1, CHANNELS + 1)
    return _BREAK_HERTZ * np.sinh(places * _STEP / _QUALITY)


def cascade_sections() -> Floats:
    """Return the biquads, as rows ``b0 b1 b2 a1 a2``: two input stages, then one per channel."""
    centres = centre_frequencies()
    preemphasis = math.exp(-2 * math.pi * _PREEMPHASIS_HERTZ / SAMPLE_RATE)
    top_poles = _resonance(_TOP_HERTZ, centres[0] / _bandwidth(centres[0]))
    sections = [
        _section([0, 1, -preemphasis], [1, 0, 0], gain=1, hertz=SAMPLE_RATE / 4),
        _section([1, 0, -1], top_poles, gain=1, hertz=SAMPLE_RATE / 4),
    ]
    ratios = centres[:-1] / centres[1:]
    for centre, gain in zip(centres, [ratios[0], *ratios], strict=True):
        width = _bandwidth(centre)
        notch = centre + 1.5 * _STEP * width
        zeros, poles = _resonance(notch, 5 * notch / width), _resonance(centre, centre / width)
        sections.append(_section(zeros, poles, gain=gain, hertz=0))
    return np.array(sections)


def gain_control_stages() -> Floats:
    """Return one row ``drive spread max_damping`` for each automatic gain control stage."""
    stages = [(target, _one_pole_coefficient(seconds)) for target, seconds in _GAIN_STAGES]
    return np.array([(rate / target, (1 - rate) / 3, _MAX_DAMPING) for target, rate in stages])


def _resonance(hertz: float, quality: float) -> list[float]:
    """Return the second-order polynomial whose roots resonate at ``hertz``."""
    radius = math.exp(-math.pi * hertz / (SAMPLE_RATE * quality))
    angle = 2 * math.pi * hertz / SAMPLE_RATE * math.sqrt(1 - 1 / (4 * quality**2))
    return [1, -2 * radius * math.cos(angle), radius**2]


def _section(zeros: list[float], poles: list[float], *, gain: float, hertz: float) -> list[float]:
    """Scale ``zeros / poles`` to have ``gain`` at ``hertz``."""
    delays = np.exp(-2j * np.pi * hertz / SAMPLE_RATE * np.arange(3))
    scale = gain / abs(np.dot(zeros, delays) / np.dot(poles, delays))
    return [*(scale * zero for zero in zeros), *poles[1:]]
