"""Whether a model may move between two benches, if either has no twin to try it on."""

from luxloop.physics.bench import Bench
from luxloop.spec.errors import InputError

# Samples of delay by which two calibrations of one bench may differ.
_SAME_DELAY = 1.0
# Likewise, the share by which their units of drive or of state may.
_SAME_SCALE = 0.25


def check_without_twins(was: Bench | None, now: Bench | None) -> bool:
    """False if both benches have twins, which must then decide. Else it passes them, or raises."""
    if all(bench is None or bench.plant.has_twin for bench in (was, now)):
        return False
    again = "train it again for this bench"
    if was is None or now is None or not (was.plant.is_measured and now.plant.is_measured):
        raise InputError(
            f"this model was trained on another bench, and one of the two has no twin: {again}"
        )
    if was.sample_rate != now.sample_rate:
        raise InputError(
            f"this model was trained at {was.sample_rate:g} Hz, not {now.sample_rate:g} Hz: {again}"
        )
    if abs(was.delay_samples - now.delay_samples) > _SAME_DELAY:
        raise InputError(
            f"this model was trained with a delay of {was.delay_samples:.1f} samples, not "
            f"{now.delay_samples:.1f}: {again}"
        )
    scales = (
        now.dac_codes_per_radian / was.dac_codes_per_radian,
        now.adc_codes_per_unit / was.adc_codes_per_unit,
    )
    if any(abs(scale - 1) > _SAME_SCALE for scale in scales):
        raise InputError(f"the plant's curve has changed since this model was trained: {again}")
    return True
