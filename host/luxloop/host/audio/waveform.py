"""From samples of any rate, level and channel count to the one form of the cochlear model."""

import numpy as np
import soxr
from numpy.typing import ArrayLike
from scipy import fft

from luxloop.host.audio.activity import cut_background
from luxloop.host.audio.cochlea.ear_design import FRAME_SAMPLES, SAMPLE_RATE
from luxloop.host.audio.silence import trim_silence
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

LOWEST_SAMPLE_RATE = 1000

_MAX_CHANNELS = 64
# The shares of the bandwidth between which the gain falls from 1 to 0. Every resampler that a
# recording has been through leaves its own mark on the last twentieth, so that is not used.
_ROLL_OFF = (0.85, 0.95)


def standard_waveform(
    samples: ArrayLike,
    sample_rate: float,
    bandwidth: float,
    *,
    trim: bool = False,
    in_noise: bool = False,
) -> Floats:
    """Mono float32 at 16 kHz, of rms 1, with no offset and nothing above ``bandwidth`` hertz.

    With ``in_noise``, trimming also finds a sound in a background that is nearly as loud.
    """
    check_sample_rate(sample_rate)
    waveform = _mix_to_mono(_long_enough(checked_channels(samples), sample_rate)).astype(np.float32)
    if sample_rate != SAMPLE_RATE:
        waveform = soxr.resample(waveform, sample_rate, SAMPLE_RATE)
    waveform = low_pass(waveform, bandwidth)
    waveform = cut_background(waveform, bandwidth) if trim and in_noise else waveform
    waveform = trim_silence(waveform) if trim else waveform
    return waveform / rms(waveform)


def rms(waveform: Floats) -> float:
    """The root of the mean square."""
    return float(np.sqrt(np.square(waveform).mean(dtype=np.float64)))


def check_sample_rate(sample_rate: float) -> None:
    if not LOWEST_SAMPLE_RATE <= sample_rate < np.inf:
        raise InputError(
            f"the sample rate must be at least {LOWEST_SAMPLE_RATE} Hz, not {sample_rate}"
        )


def checked_channels(samples: ArrayLike, *, first: int = 0) -> Floats:
    """One row for each channel. Messages count samples from ``first``."""
    array = np.asarray(samples)
    if array.dtype.kind not in "iuf":
        raise InputError(f"samples must be real numbers, not {array.dtype}")
    if array.size == 0:
        raise InputError("empty: there are no samples")
    if array.ndim not in (1, 2) or array[0].size > _MAX_CHANNELS:
        raise InputError(
            f"the shape must be (samples,) or (samples, channels) with at most {_MAX_CHANNELS} "
            f"channels, not {array.shape}"
        )
    channels = np.array(np.atleast_2d(array.T), dtype=np.float64, order="C")
    finite = np.isfinite(channels).all(axis=0)
    if not finite.all():
        raise InputError(f"sample {first + finite.argmin()} is not a finite number")
    return channels


def _long_enough(channels: Floats, sample_rate: float) -> Floats:
    if (seconds := channels.shape[1] / sample_rate) < FRAME_SAMPLES / SAMPLE_RATE:
        raise InputError(
            f"too short: {1000 * seconds:.3g} ms, where one frame takes "
            f"{1000 * FRAME_SAMPLES // SAMPLE_RATE} ms"
        )
    return channels


def _mix_to_mono(channels: Floats) -> Floats:
    """Add the channels up, turning over those that would cancel the first strong one."""
    channels = channels[np.ptp(channels, axis=1) > 0]
    if not len(channels):
        raise InputError("silent: every sample has the same value")
    channels /= np.abs(channels).max()
    channels -= channels.mean(axis=1, keepdims=True)
    power = np.square(channels).sum(axis=1)
    # Not simply the strongest: rounding would choose between equals, and polarity with it.
    reference = channels[np.argmax(power >= 0.4 * power.max())]
    channels[(channels * reference).sum(axis=1) < 0] *= -1
    mono: Floats = channels.sum(axis=0)
    return mono


def low_pass(waveform: Floats, bandwidth: float) -> Floats:
    """Fade out the top of the band."""
    # The padding keeps the filter's ringing at the end from wrapping round to the start.
    size = fft.next_fast_len(len(waveform) + 2 * FRAME_SAMPLES, real=True)
    shares = fft.rfftfreq(size, 1 / SAMPLE_RATE) / bandwidth
    spectrum = fft.rfft(waveform, size)
    spectrum *= np.sin(np.interp(shares, _ROLL_OFF, (np.pi / 2, 0))) ** 2
    filtered: Floats = fft.irfft(spectrum, size)[: len(waveform)]
    return filtered
