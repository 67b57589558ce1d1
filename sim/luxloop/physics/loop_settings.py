"""The registers that suit the delay loop to a bench: bias and digital feedback."""

from collections.abc import Sequence

from luxloop.physics.bench import Bench
from luxloop.spec import formats
from luxloop.spec.build import Build
from luxloop.spec.errors import LimitError
from luxloop.spec.registers import PlantKind


def digital_feedback(
    bench: Bench, build: Build, sign: int, alphas: Sequence[float], *, outside: float
) -> dict[str, int]:
    """The registers that add ``alphas`` to each layer's own echoes, and ``outside`` to others."""
    delay, fraction = _feedback_delay(bench)
    what = "an alpha for each layer" if bench.loop_gain else "a loop with no fibre"
    if bench.loop_gain and not bench.plant.sums_feedback:
        raise LimitError(
            f"{what} needs digital feedback, which cannot add to that of the plant "
            f"{bench.plant.name}"
        )
    if not can_feed_back(bench, build):
        raise LimitError(
            f"{what} needs digital feedback, and so a delay that is {formats.SHORTEST_FEEDBACK} "
            f"to {build.longest_feedback} samples more than the converters' latency, not {delay}"
        )
    unit = formats.FEEDBACK_UNIT
    per_alpha = sign * _gain_per_alpha(bench)
    older = round(fraction * unit)
    return {
        **{"feedback_delay": delay, "tap0": unit - older, "tap1": older},
        **{f"feedback{layer}": round(per_alpha * alpha) for layer, alpha in enumerate(alphas)},
        "cancel": round(per_alpha * outside),
    }


def _gain_per_alpha(bench: Bench) -> float:
    codes = formats.FEEDBACK_UNIT * bench.dac_codes_per_radian / bench.adc_codes_per_unit
    return codes * bench.plant.digital_path(bench)[1]


def _feedback_delay(bench: Bench) -> tuple[int, float]:
    """Whole samples, and the fraction of one."""
    whole, fraction = divmod(round(bench.delay_samples - bench.plant.digital_path(bench)[0], 9), 1)
    return int(whole) - bench.latency, fraction


def can_feed_back(bench: Bench, build: Build) -> bool:
    reaches = formats.SHORTEST_FEEDBACK <= _feedback_delay(bench)[0] <= build.longest_feedback
    return reaches and (bench.plant.sums_feedback or not bench.loop_gain)


def can_cancel(bench: Bench, build: Build, alpha: float) -> bool:
    """Whether the FPGA can reach the echoes, has the gain for them, and would leave little."""
    fits = abs(alpha * _gain_per_alpha(bench)) <= formats.signed_range(formats.GAIN_BITS)[1]
    helps = bench.plant.cancelling_time(bench, alpha) is not None
    return fits and helps and can_feed_back(bench, build)


def resting(bench: Bench, bias: float, alpha: float = 0.0) -> tuple[int, dict[str, int]]:
    """The sign of the states, and the registers that hold a loop at ``bias`` and do no more."""
    sign, drive = bench.plant.operating_point(bench, alpha, bias)
    offset = round(drive * bench.dac_codes_per_radian)
    if abs(offset) > bench.dac_limit_code:
        raise LimitError(
            f"the bias needs DAC code {offset}, but the DAC's limit is {bench.dac_limit_code}"
        )
    return sign, holding(bench, offset)


def holding(bench: Bench, offset: int) -> dict[str, int]:
    """The registers that hold the DAC at the code ``offset``, with no digital feedback."""
    return {
        "plant": PlantKind.LOOP,
        "offset": offset,
        "latency": bench.latency,
        "dac_limit": bench.dac_limit_code,
        "feedback_delay": formats.SHORTEST_FEEDBACK,
        **dict.fromkeys(("gap", "cancel", "feedback0"), 0),
    }
