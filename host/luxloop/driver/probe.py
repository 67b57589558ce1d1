"""Reference probes: a known pattern on the modulator shows its bias, its light and alpha."""

import math
from functools import cache

import numpy as np

from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Codes, Floats, Indices
from luxloop.spec.errors import DriftError, NoLightError

GAIN_TOLERANCE = 0.05
_DARK = 0.1
_WORST_MISFIT = 0.1
_ECHO_SAMPLES = 512
_LONGEST = 8192


def probe_codes(bench: Bench, offset: int) -> Codes:
    """What to add to the DAC's offset: quarter turns at random, until their first echoes come."""
    room = (bench.dac_limit_code - abs(offset)) / bench.dac_codes_per_radian
    count = min(int(bench.delay_samples) + _ECHO_SAMPLES, _LONGEST)
    levels = np.array([-3, -1, 1, 3]) * min(math.pi / 4, 0.2 * room)
    radians = levels[_pattern()[:count]]
    return np.array(np.rint(radians * bench.dac_codes_per_radian), np.int16)


@cache
def _pattern() -> Indices:
    return np.random.RandomState(0).randint(4, size=_LONGEST)


def bias_error(bench: Bench, offset: int, alpha: float, adc: Codes) -> float:
    """By how many radians the modulator's phase is past ``bench.phase``.

    ``alpha`` is the signed gain that the attenuator should be giving. Raises an error for any
    change that moving the bias would not put right.
    """
    seen, samples = adc / bench.adc_codes_per_unit, np.arange(len(adc))
    rest = bench.phase + offset / bench.dac_codes_per_radian
    echo = np.interp(samples - bench.delay_samples, np.arange(-1, len(adc)), np.append(0, seen))
    phases = rest + probe_codes(bench, offset) / bench.dac_codes_per_radian + alpha * echo

    def fit(*shapes: Floats) -> tuple[Floats, float]:
        columns = [bench.visibility * through_detector(shape, bench) for shape in shapes]
        design = np.column_stack([*columns, np.ones(len(adc))])
        factors = np.linalg.lstsq(design, seen)[0]
        return factors, float(np.std(seen - design @ factors))

    waves = np.sin(phases) - math.sin(rest), np.cos(phases) - math.cos(rest)
    (sine, cosine, _), misfit = fit(*waves)
    light, moved = math.hypot(sine, cosine), math.atan2(cosine, sine)
    if light < _DARK and misfit < _WORST_MISFIT:
        raise NoLightError(
            f"the detector sees {light:.1%} of the light that it should: check laser and fibres"
        )
    # To first order, a wrong alpha adds the echo times the slope of the sine.
    (*_, stray, _), misfit = fit(*waves, echo * np.cos(phases + moved))
    if misfit > _WORST_MISFIT * abs(alpha) + 0.02 + 5 * bench.noise:
        raise DriftError("the bench no longer answers as it was calibrated to: calibrate it again")
    if abs(light - 1) > GAIN_TOLERANCE:
        raise DriftError(
            f"the light is at {light:.0%} of what the driver expects, and alpha with it: "
            "restore it, or calibrate again"
        )
    if abs(stray) > GAIN_TOLERANCE * abs(alpha) + 0.01 + 3 * bench.noise:
        raise DriftError(
            f"the echo has a gain of {alpha + stray:+.2f}, not {alpha:+.2f}: attenuator, polarity "
            "or delay has changed, so calibrate again"
        )
    return moved


def through_detector(light: Floats, bench: Bench) -> Floats:
    """A change of light, from rest, after the detector's bandwidth and its AC coupling."""
    for corner, is_coupling in ((bench.bandwidth, False), (bench.coupling, True)):
        if corner is not None:
            smooth = one_pole(light, math.exp(-2 * math.pi * corner / bench.sample_rate))
            light = light - smooth if is_coupling else smooth
    return light


def one_pole(signal: Floats, keep: float) -> Floats:
    from scipy.signal import lfilter

    return lfilter([1 - keep], [1, -keep], signal)  # type: ignore[no-any-return]
