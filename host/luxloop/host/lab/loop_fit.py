"""Finds the loop's values in recordings of the ADC. Everything here is in codes and samples.

The model predicts each ADC sample from the DAC's code and from the ADC's own past, so that it fits
an unstable loop too::

    adc[n + latency] = detector(swing * sin(phase + turn * dac[n] + feedback * echo[n]))
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import correlate

from luxloop.driver.latency import SIGNIFICANT, find_latency
from luxloop.driver.probe import one_pole
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import BoardError


@dataclass(frozen=True)
class LoopModel:
    """``turn`` and ``feedback`` are radians a code, of the DAC and of the ADC.

    ``smoothing`` is what the detector keeps of its last sample, and ``leak`` is the share of the
    mean that AC coupling takes up in one.
    """

    latency: int
    swing: float
    phase: float
    turn: float
    smoothing: float = 0.02
    leak: float = 1e-3
    delay: float = 1.0
    feedback: float = 0.0

    def phases(self, dac: Floats, adc: Floats) -> Floats:
        """``adc`` is as the port gave it, and the result is shorter by the latency."""
        count = len(adc) - self.latency
        places = np.arange(count) + self.latency - self.delay
        echo = np.interp(places, np.arange(len(adc)), adc, left=0)
        return self.phase + self.turn * dac[:count] + self.feedback * echo  # type: ignore[no-any-return]

    def errors(self, dac: Floats, adc: Floats) -> Floats:
        """What the model misses, but for the coupling's first state and the ADC's offset."""
        light = one_pole(self.swing * np.sin(self.phases(dac, adc)), self.smoothing)
        missed = adc[self.latency :] - (light - one_pole(light, 1 - self.leak))
        # At first, the echo is of a time before the recording.
        missed = missed[int(self.delay) // 512 * 512 + 1024 :]
        fading = np.exp(-self.leak * np.arange(len(missed)))
        nuisance = np.column_stack([np.ones(len(missed)), fading])
        return missed - nuisance @ np.linalg.lstsq(nuisance, missed, rcond=1e-6)[0]  # type: ignore[no-any-return]

    def refined(self, dac: Floats, adc: Floats, *names: str) -> "LoopModel":
        """This model, with the values of ``names`` fitted by least squares."""
        first = np.array([getattr(self, name) for name in names])
        edge = self.delay // 512 * 512
        limits = {"smoothing": (0, 0.95), "leak": (0, 0.5), "delay": (edge, edge + 511.999)}
        bounds = np.array([limits.get(name, (-np.inf, np.inf)) for name in names]).T

        def changed(values: Floats) -> "LoopModel":
            return replace(self, **dict(zip(names, values.tolist(), strict=True)))

        fit = least_squares(
            lambda values: changed(values).errors(dac, adc), first, bounds=bounds, x_scale="jac"
        )
        return changed(fit.x)


def fit_open_loop(dac: Floats, adc: Floats) -> LoopModel:
    """From random codes, played with the attenuator shut."""
    latency, span = find_latency(dac, adc), np.abs(dac).max()
    codes, seen = dac[: len(dac) - latency], adc[latency:]
    turns = np.arange(1, 400) / 16 * np.pi / span / 1.5

    def sine_fit(turn: float) -> tuple[float, Floats]:
        shapes = np.diff([np.sin(turn * codes[:4096]), np.cos(turn * codes[:4096])]).T
        factors = np.linalg.lstsq(shapes, np.diff(seen[:4096]))[0]
        return float(np.std(np.diff(seen[:4096]) - shapes @ factors)), factors

    turn = min(turns, key=lambda each: sine_fit(each)[0])
    sine, cosine = sine_fit(turn)[1]
    first = LoopModel(latency, float(np.hypot(sine, cosine)), float(np.arctan2(cosine, sine)), turn)
    return first.refined(dac, adc, "swing", "phase", "turn", "smoothing", "leak")


def fit_echo(model: LoopModel, dac: Floats, adc: Floats, longest: int) -> LoopModel:
    """``model`` with its delay and feedback, from codes played with the loop closed."""
    missed = model.errors(dac, adc)
    # To first order, what the open loop misses is the echo times the slope of the sine.
    weighted = np.zeros(len(adc) - model.latency)
    weighted[-len(missed) :] = missed * np.cos(model.phases(dac, adc))[-len(missed) :]
    seen = adc[model.latency :]
    match = correlate(np.diff(weighted), np.diff(seen))[len(seen) - 2 :][:longest]
    match[:2] = 0
    delay = int(np.abs(match).argmax())
    if abs(match[delay]) < SIGNIFICANT * 1.5 * np.median(np.abs(match)):
        raise BoardError("no echo comes back through the fibre: check it, and the attenuator")
    guess = np.sign(match[delay]) * 0.3 / model.swing
    starts = [replace(model, delay=delay + side, feedback=guess) for side in (-0.3, 0.3)]
    fits = [start.refined(dac, adc, "delay", "feedback") for start in starts]
    return min(fits, key=lambda fit: fit.errors(dac, adc).std())
