"""Calibrates a bench that the model does not fit, from the decay of a burst in its loop."""

import math

import numpy as np

from luxloop.host.lab.identification import InitialIdentification
from luxloop.host.lab.recorder import Recording, state_rms
from luxloop.host.lab.slopes import scale_to_fit
from luxloop.host.lab.small_signal import TAPS_AFTER
from luxloop.host.lab.to_bench import Units, fit_attenuator, make_bench
from luxloop.physics import step_response
from luxloop.physics.bench import Bench
from luxloop.physics.plants.measured import Unmodelled
from luxloop.spec.errors import BoardError

# The alphas aimed at, assuming that the echo is proportional to the attenuator's transmission.
_ALPHAS = (0.05, 0.15, 0.4, 0.9, 2.0, 4.0)
_BURST = 2048
# A window holds whole round trips, and at least this many samples.
_MIN_WINDOW = 512
# A decay per round trip that counts as unstable. The last stable setting is then given this alpha.
_MAX_DECAY = 0.95


def calibrate_from_ring_down(
    initial: InitialIdentification, reason: str, misfit: float
) -> tuple[Bench, list[Recording]]:
    """Return a bench with no twin, and its ring-down at each setting of the attenuator."""
    recorder, scales, direct = initial.recorder, initial.scales, initial.direct
    echo, decibels = initial.echo, initial.decibels
    recordings = []
    alphas: dict[float, float] = {}
    if echo is not None:
        wanted = [(decibels or 0) + 10 * math.log10(abs(echo.gain) / each) for each in _ALPHAS]
        settings = [0.0] if decibels is None else sorted({max(round(x, 1), 0.0) for x in wanted})
        burst = np.pad(scales.dac * recorder.steps(_BURST, 2, 4, 8, 32), (0, recorder.max_samples))
        stimuli = [recorder.stimulus(scales.middle, burst, each) for each in settings[::-1]]
        recordings = recorder.record(stimuli)
        for each in recordings:
            decay = _decay_per_trip(each.output[max(scales.lag, 0) :], echo.delay, initial.noise)
            if decay >= _MAX_DECAY:
                if not alphas:
                    raise BoardError(
                        f"the loop does not come back to rest at {each.stimulus.decibels:g} dB, so "
                        "each sequence would leak into the next: weaken its feedback"
                    )
                alphas[min(alphas)] = _MAX_DECAY
                break
            alphas[each.stimulus.decibels] = max(decay, 1.05 * max(alphas.values(), default=0.01))

    loop_gain, dial = fit_attenuator(alphas)
    rise_start, rise = step_response.rise(direct)
    latency = max(1 + rise_start, 1)
    plant = Unmodelled(
        rising=0.0 if initial.sign > 0 else None,
        falling=0.0 if initial.sign < 0 else None,
        dial=dial,
        is_fixed=initial.has_fixed_loop,
        misfit=misfit,
        reason=reason,
        settling=direct.settling + TAPS_AFTER,
        rise=rise,
        onset=1 + step_response.arrival_of(direct) - latency,
    )
    scale = scale_to_fit(scales.middle, scales.dac, recorder.limit)
    units = Units(phase=-scales.middle / (scale * scales.dac), drive=scale, swing=scale)
    delay = echo.delay if echo else 4 * TAPS_AFTER
    gain = loop_gain * initial.sign * math.copysign(1, echo.gain if echo else 1)
    return make_bench(initial, plant, units, latency, delay, direct.high_pass, gain), recordings


def _decay_per_trip(output: np.ndarray, delay: float, noise: float) -> float:
    """Return the amplitude ratio per round trip: the slowest mean decay above the noise floor."""
    trips = math.ceil(_MIN_WINDOW / delay)
    width, burst = round(trips * delay), state_rms(output[:_BURST])
    count = (len(output) - _BURST - TAPS_AFTER) // width
    windows = output[_BURST + TAPS_AFTER :][: count * width].reshape(count, width)
    # A burst that is shorter than a round trip fills only a part of each window.
    sizes = np.array([state_rms(each) for each in windows])
    floor = max(1.5 * noise, 1e-3 * burst)
    quiet = int(np.argmax(np.append(sizes, 0) < floor))
    excess = np.sqrt(np.maximum(sizes[:quiet] ** 2 - noise**2, 0) * max(width / _BURST, 1))
    decays = (excess / burst) ** (1 / (1 + trips * np.arange(quiet)))
    late = (excess[-1] / excess[quiet // 2]) ** (2 / (trips * quiet)) if quiet > 3 else 0
    return float(max(decays.max(initial=0), late))
