"""A bench that is not luxloop's model: a modulator loop with every ordinary flaw, drawn at random.

It is plain SciPy, and imports nothing of luxloop. The way of the signal::

    DAC -> interpolation -> cable -> (+) -> amplifier: rings, compresses -> cable -> modulator
    light -> detector -> low-pass -> coupling -> cable -> ADC
    light -> attenuator -> fibre -> second detector -> its own coupling -> (+)

One of the three cables reflects. Frequencies are drawn as shares of the sample rate.
"""

import numpy as np
from scipy import signal

SINC_REACH = 4  # samples to each side, of the filter that gives the delay its fraction


class Filter:
    """A linear filter that keeps its state between blocks. It starts settled on ``level``."""

    def __init__(self, b, a=(1.0,), level=0.0):
        self.b, self.a = np.append(b, 0.0), np.append(a, 0.0)
        self.state = level * signal.lfilter_zi(self.b, self.a)

    def __call__(self, x):
        y, self.state = signal.lfilter(self.b, self.a, x, zi=self.state)
        return y


class Adversary:
    """Bench number ``seed``. A keyword replaces the value that was drawn; None removes a flaw.

    Attributes
    ----------
    latency, delay, reflection_delay : in samples. The filters add to the first two.
    v_pi : in DAC codes, for small signals. ``bias`` is the phase at code 0, from quadrature.
    swing : ADC codes from quadrature to full light; negative if the detector inverts.
    loop_gain : at 0 dB and low frequencies, on the modulator's rising slope.
    compression : radians at which the amplifier saturates.
    noise, feedback_noise, hum : for each sample, as shares of the swing.
    drift : radians a second.
    dial_offset, dial_ripple : decibels by which the attenuator differs from its dial.
    light, feedback : 1, until a test changes them to spoil the bench.
    """

    def __init__(self, seed=0, sample_rate=205e6, **changes):
        random = np.random.RandomState(seed)
        between = random.uniform

        def either_sign(low, high):
            return random.choice([-1, 1]) * between(low, high)

        def spread(low, high):
            return float(np.exp(between(np.log(low), np.log(high))))

        self.sample_rate = sample_rate
        self.latency, self.delay = int(random.randint(20, 300)), between(600, 2400)
        self.v_pi, self.bias = between(7000, 16000), between(-np.pi, np.pi)
        self.swing, self.loop_gain = either_sign(2200, 3600), either_sign(2, 6)
        self.interpolation = between(0.38, 0.48)
        self.ringing, self.quality = between(0.12, 0.35), between(0.7, 2.0)
        self.compression = between(6, 15)
        self.reflection, self.reflection_delay = either_sign(0.03, 0.15), random.randint(4, 31)
        self.cable = random.choice(["dac", "modulator", "adc"])
        self.bandwidth, self.order = between(1 / 8, 0.4), random.randint(2, 5)
        self.feedback_bandwidth, self.feedback_order = between(1 / 8, 0.4), random.randint(1, 5)
        self.coupling = spread(2e-4, 1e-3)
        self.feedback_coupling = self.coupling * spread(0.5, 2)
        self.noise, self.feedback_noise = between(0.002, 0.005), between(0.002, 0.005)
        self.adc_offset = between(-20, 20)
        self.drift = either_sign(0.02, 0.2)
        self.hum, self.hum_frequency = between(0.0003, 0.001), random.choice([50.0, 60.0])
        self.dial_offset, self.dial_ripple = between(-0.7, 0.7), between(-0.3, 0.3)
        self.light = self.feedback = 1.0
        assert set(changes) <= set(vars(self)), f"no such value: {set(changes) - set(vars(self))}"
        vars(self).update(changes)
        self.gain = 0.0
        self.restart(0)

    def attenuate(self, decibels):
        if np.isfinite(decibels):
            decibels += self.dial_offset + self.dial_ripple * np.sin(decibels / 3)
        self.gain = self.loop_gain * 10 ** (-decibels / 10)

    def restart(self, seed):
        self.random = np.random.default_rng(seed)
        self.hum_phase, self.clock = self.random.uniform(0, 2 * np.pi), 0
        rest = self.light * (1 + np.sin(self.bias))
        taps = signal.firwin(15, self.interpolation, fs=1) if self.interpolation else [1.0]
        whole, fraction = divmod(self.delay, 1)
        places = np.arange(2 * SINC_REACH + 1) - SINC_REACH - fraction
        sinc = np.sinc(places) * np.cos(np.pi * places / (2 * SINC_REACH + 2)) ** 2
        self.to_sum = [Filter(taps), *self._cable("dac", 0.0)]
        self.amplifier = Filter(*self._resonance())
        self.to_modulator = self._cable("modulator", 0.0)
        self.to_adc = self._detector(self.bandwidth, self.order, self.coupling, rest)
        self.to_adc += self._cable("adc", 0.0 if self.coupling else rest)
        self.to_fibre = [Filter(sinc / sinc.sum(), level=rest)]
        self.to_fibre += self._detector(
            self.feedback_bandwidth, self.feedback_order, self.feedback_coupling, rest
        )
        self.fibre = np.full(int(whole) - SINC_REACH, 0.0 if self.feedback_coupling else rest)

    def step(self, dac):
        # No sample of a block depends on the echo of another.
        size = len(self.fibre)
        blocks = [self._block(dac[start : start + size]) for start in range(0, len(dac), size)]
        codes = np.rint(self.swing * np.concatenate([[], *blocks]) + self.adc_offset)
        return np.clip(codes, -8192, 8191).astype(np.int16)

    def _block(self, dac):
        count = len(dac)
        time = (self.clock + np.arange(count)) / self.sample_rate
        self.clock += count
        noise = self.random.standard_normal((count, 2)) if self.noise else np.zeros((count, 2))
        echo = self.feedback * self.gain * (self.fibre[:count] + self.feedback_noise * noise[:, 0])
        phase = self.amplifier(_through(self.to_sum, dac * (np.pi / self.v_pi)) + echo)
        if self.compression:
            phase = self.compression * np.tanh(phase / self.compression)
        phase = _through(self.to_modulator, phase) + self.bias + self.drift * time
        light = self.light * (1 + np.sin(phase))
        self.fibre = np.concatenate([self.fibre[count:], _through(self.to_fibre, light)])
        hum = self.hum * np.sin(2 * np.pi * self.hum_frequency * time + self.hum_phase)
        return _through(self.to_adc, light) + self.noise * noise[:, 1] + hum

    def _resonance(self):
        if not self.ringing:
            return [1.0], [1.0]
        w = 2 * np.tan(np.pi * self.ringing)
        return signal.bilinear([w * w], [1, w / self.quality, w * w])

    def _cable(self, place, level):
        if place != self.cable or not self.reflection:
            return []
        taps = np.zeros(self.reflection_delay + 1)
        taps[[0, -1]] = 1, self.reflection
        return [Filter(taps, level=level)]

    def _detector(self, bandwidth, order, coupling, level):
        kinds = [(order, bandwidth, "lowpass"), (1, coupling, "highpass")]
        return [Filter(*signal.butter(*kind, fs=1), level) for kind in kinds if kind[1]]


def _through(filters, x):
    for each in filters:
        x = each(x)
    return x
