"""A bench that no model describes: how much of a burst each round trip leaves."""

import math

import numpy as np

from luxloop.host.lab.description import dial_of, measured_bench
from luxloop.host.lab.first_look import FirstLook
from luxloop.host.lab.recorder import Recording, state_rms
from luxloop.host.lab.slopes import share_that_fits
from luxloop.host.lab.small_signal import AFTER
from luxloop.physics import step_response
from luxloop.physics.bench import Bench
from luxloop.physics.plants.measured import Undescribed
from luxloop.spec.errors import BoardError

# What the attenuator is set to, if the echo were in proportion to the power that it passes.
_ALPHAS = (0.05, 0.15, 0.4, 0.9, 2.0, 4.0)
_BURST = 2048
# A window holds whole round trips, and at least this many samples.
_WINDOW = 512
# The alpha given to the strongest setting that comes to rest, if a stronger one does not.
_EDGE = 0.95


def undescribed(
    look: FirstLook, given: Bench, reason: str, misfit: float
) -> tuple[Bench, list[Recording]]:
    """The bench, and its answers to a burst at each setting of the attenuator."""
    recorder, scales, direct, echo = look.recorder, look.scales, look.direct, look.echo
    decibels, noise, sign, recordings = look.decibels, look.noise, look.sign, []
    alphas: dict[float, float] = {}
    if echo is not None:
        wanted = [(decibels or 0) + 10 * math.log10(abs(echo.gain) / each) for each in _ALPHAS]
        settings = [0.0] if decibels is None else sorted({max(round(x, 1), 0.0) for x in wanted})
        burst = np.pad(scales.dac * recorder.steps(_BURST, 2, 4, 8, 32), (0, recorder.longest))
        stimuli = [recorder.stimulus(scales.middle, burst, each) for each in settings[::-1]]
        recordings = recorder.record(stimuli)
        for each in recordings:
            left = _left_by_a_trip(each.answer[max(scales.lag, 0) :], echo.delay, noise)
            if left >= _EDGE:
                if not alphas:
                    raise BoardError(
                        f"the loop does not come back to rest at {each.stimulus.decibels:g} dB, so "
                        "each sequence would leak into the next: weaken its feedback"
                    )
                alphas[min(alphas)] = _EDGE
                break
            alphas[each.stimulus.decibels] = max(left, 1.05 * max(alphas.values(), default=0.01))

    loop_gain, dial = dial_of(alphas)
    begun, rise = step_response.rise(direct)
    share = share_that_fits(scales.middle, scales.dac, recorder.limit)
    dac_codes, adc_codes = share * scales.dac, share * scales.adc
    latency = max(1 + begun, 1)
    plant = Undescribed(
        rising=0.0 if sign > 0 else None,
        falling=0.0 if sign < 0 else None,
        dial=dial,
        is_fixed=decibels is None and echo is not None,
        misfit=misfit,
        reason=reason,
        settling=direct.settling + AFTER,
        rise=rise,
        onset=1 + step_response.arrival_of(direct) - latency,
    )
    bench = measured_bench(
        given,
        plant,
        latency=latency,
        delay=echo.delay if echo else 4 * AFTER,
        dac_codes=dac_codes,
        adc_codes=adc_codes,
        high_pass=direct.high_pass,
        phase=-scales.middle / dac_codes,
        noise=noise / adc_codes,
        loop_gain=loop_gain * sign * math.copysign(1, echo.gain if echo else 1),
    )
    return bench, recordings


def _left_by_a_trip(answer: np.ndarray, delay: float, noise: float) -> float:
    """The slowest mean decay, from the burst on, that stands out of the noise."""
    trips = math.ceil(_WINDOW / delay)
    width, burst = round(trips * delay), state_rms(answer[:_BURST])
    count = (len(answer) - _BURST - AFTER) // width
    windows = answer[_BURST + AFTER :][: count * width].reshape(count, width)
    # A burst that is shorter than a round trip fills only a part of each window.
    sizes = np.array([state_rms(each) for each in windows])
    floor = max(1.5 * noise, 1e-3 * burst)
    quiet = int(np.argmax(np.append(sizes, 0) < floor))
    excess = np.sqrt(np.maximum(sizes[:quiet] ** 2 - noise**2, 0) * max(width / _BURST, 1))
    decays = (excess / burst) ** (1 / (1 + trips * np.arange(quiet)))
    late = (excess[-1] / excess[quiet // 2]) ** (2 / (trips * quiet)) if quiet > 3 else 0
    return float(max(decays.max(initial=0), late))
