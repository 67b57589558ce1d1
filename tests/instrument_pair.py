"""A generator and an oscilloscope around any plant. Nothing here is luxloop's."""

import numpy as np
import soxr
from scipy import ndimage, signal

UPSAMPLING = 3
PIECE = 1 << 18


def sampled(answer, times):
    """The band-limited signal behind ``answer``, at rising ``times`` in its samples."""
    values = np.empty(len(times))
    for first in range(0, len(times), PIECE):
        wanted = times[first : first + PIECE]
        low, high = max(int(wanted[0]) - 32, 0), int(wanted[-1]) + 32
        piece = answer[low:high].astype(float)
        fine = signal.resample_poly(piece, UPSAMPLING, 1, padtype="edge")
        places = UPSAMPLING * (wanted - low)
        values[first : first + PIECE] = ndimage.map_coordinates(fine, [places], order=2)
    return values


class Pair:
    """Pair number ``seed``. A keyword replaces the value that was drawn.

    Attributes
    ----------
    ppm, wander : by which the oscilloscope's clock is fast, and by which that changes in a shot.
    gain, offset : volts for the plant's highest code, with the polarity; and at code 0.
    reach : the share of the plant's range of codes that the screen shows, either way from 0; or
        None if it is set to suit each shot.
    early : the generator's samples that the latest trace holds before the waveform.
    spoil : changes each trace before it is returned.
    """

    def __init__(self, plant, seed=0, **changes):
        self.plant, self.random = plant, np.random.default_rng(seed)
        draw = self.random.uniform
        self.awg_rate, self.max_samples = 205e6, 4_000_000
        self.ratio, self.ppm, self.wander = 1.5 * (10 / 1.5) ** draw(), draw(-50, 50), 0.0
        self.gain = self.random.choice([-1, 1]) * 10 ** draw(-2, 1)
        self.offset, self.reach, self.bits = abs(self.gain) * draw(-3, 3), 0.9, 8
        self.spoil = lambda trace: trace
        assert set(changes) <= set(vars(self))
        vars(self).update(changes)
        self.scope_rate = self.ratio * self.awg_rate
        self.waveforms = []

    def attenuate(self, decibels):
        self.plant.attenuate(decibels)

    def time_of(self, places):
        """The generator's time, from the waveform's start, at places in the latest trace."""
        steady = places / (self.ratio * (1 + 1e-6 * self.ppm))
        return steady - self.early + 0.5e-6 * self.wander * steady**2 / self.max_samples

    def shoot(self, waveform):
        assert len(waveform) <= self.max_samples
        assert np.abs(waveform).max() <= 1
        self.waveforms.append((len(waveform), np.abs(waveform).max()))
        early, late = self.random.uniform(0, 3000, 2)
        self.plant.restart(int(self.random.integers(1 << 32)))
        answer = self.plant.step(np.pad(np.rint(32767 * waveform).astype(np.int16), 4096))
        ratio, half = self.ratio * (1 + 1e-6 * self.ppm), 2 ** (self.bits - 1)
        first, count = int(ratio * (4096 - early)), int(ratio * (early + len(waveform) + late))
        reach = self.reach or 1.25 * np.abs(answer).max() / 8192
        self.early, codes = 4096 - first / ratio, np.float32(half / 8192 / reach) * answer
        if self.wander:
            codes = sampled(codes, 4096 + self.time_of(np.arange(count)))
        else:
            codes = soxr.resample(codes, 1.0, ratio)[first : first + count]
        np.clip(np.rint(codes, out=codes), -half, half - 1, out=codes)
        trace = np.multiply(codes, self.gain * reach / half, dtype=float)
        trace += self.offset
        return self.spoil(trace)


class Wire:
    """No loop: a static curve of the drive in nominal radians, and some noise."""

    def __init__(self, curve=np.tanh, noise=0.005):
        self.curve, self.noise, self.decibels = curve, noise, []

    def attenuate(self, decibels):
        self.decibels.append(decibels)

    def restart(self, seed):
        self.random = np.random.default_rng(seed)

    def step(self, dac):
        return 4096 * (self.curve(dac / 3476.8) + self.noise * self.random.normal(size=len(dac)))


def timing_errors(pair, aligned):
    """In generator samples, all along the pair's latest shot."""
    samples = np.linspace(0, len(aligned.shot), 50)
    return pair.time_of(np.array([aligned.place(each) for each in samples])) - samples
