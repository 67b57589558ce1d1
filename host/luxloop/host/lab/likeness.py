"""Whether a readout that was trained on one bench can read the states of another."""

import math

from luxloop.physics.bench import Bench

_DELAY = 0.5  # samples
_CORNER = 0.1  # as a share
_SMOOTHING = 0.05
_QUIET = 1e-4


def difference(trained: Bench, now: Bench) -> str | None:
    """The first difference that would spoil the states, in words.

    The driver makes up for latency, V-pi, bias, gain and polarity, so those may be anything.
    """

    def smoothing(bench: Bench) -> float:
        return math.exp(-2 * math.pi * (bench.bandwidth or math.inf) / bench.sample_rate)

    def leak(bench: Bench) -> float:
        return (bench.coupling or 0) / bench.sample_rate

    def hertz(corner: float | None) -> str:
        return "none" if corner is None else f"{corner:.3g} Hz"

    if trained.loop_gain and not now.loop_gain:
        return "an optical loop, not one in the fabric (a real optical loop needs a calibration)"
    if now.loop_gain and not trained.loop_gain:
        return "a loop in the fabric, not an optical one"
    if abs(trained.delay_samples - now.delay_samples) > _DELAY:
        return f"a delay of {trained.delay_samples:.1f} samples, not {now.delay_samples:.1f}"
    if not math.isclose(leak(trained), leak(now), rel_tol=_CORNER):
        return f"a coupling corner of {hertz(trained.coupling)}, not {hertz(now.coupling)}"
    if abs(smoothing(trained) - smoothing(now)) > _SMOOTHING:
        return f"a bandwidth of {hertz(trained.bandwidth)}, not {hertz(now.bandwidth)}"
    # A readout leans on whatever the noise left it, and more noise buries that.
    if now.noise > 2 * trained.noise + _QUIET:
        return f"noise of {trained.noise:.2g}, not {now.noise:.2g}"
    return None
