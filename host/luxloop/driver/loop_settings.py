"""The registers that suit the delay loop to a bench: bias, gap and digital feedback."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec import formats
from luxloop.spec.build import Build
from luxloop.spec.errors import InputError, LimitError
from luxloop.spec.registers import PlantKind

_MAX_GAP = (1 << formats.GAP_BITS) - 1


@dataclass(frozen=True)
class LoopSettings:
    """``sign`` is -1 if the modulator works on its falling slope, which turns the states over.

    That is how a loop of either polarity gives an alpha of either sign.
    """

    registers: dict[str, int]
    decibels: float
    sign: int

    @classmethod
    def of(cls, experiment: DelayExperiment, bench: Bench, build: Build) -> "LoopSettings":
        optical = experiment.attenuator_alpha if bench.loop_gain else 0.0
        if abs(optical) >= 1:
            raise InputError(f"at alpha = {optical:g} the loop would never empty between sequences")
        sign, bias = slope_for(bench, optical, experiment.bias)
        registers = resting(bench, bias)

        added = [alpha - optical for alpha in experiment.alphas]
        can_feed_back = _can_feed_back(bench, build)
        cancels = experiment.cancel and can_feed_back
        if can_feed_back or any(added):
            registers |= digital_feedback(bench, build, sign, added, outside=-optical * cancels)

        seconds = experiment.gap
        if seconds is None:
            seconds = bench.cancelling_time(optical) if cancels else bench.emptying_time(optical)
        if seconds * bench.sample_rate > _MAX_GAP:
            cause = f" for the loop to empty at alpha = {optical:g}"
            raise LimitError(
                f"the gateware's gap is at most {_MAX_GAP / bench.sample_rate:.3g} s, "
                f"not {seconds:.3g} s{cause if experiment.gap is None else ''}"
            )
        registers["gap"] = math.ceil(seconds * bench.sample_rate)
        return cls(registers, bench.attenuation(optical), sign)


def digital_feedback(
    bench: Bench, build: Build, sign: int, alphas: Sequence[float], *, outside: float
) -> dict[str, int]:
    """The registers that add ``alphas`` to each layer's own echoes, and ``outside`` to others."""
    delay, fraction = _feedback_delay(bench)
    if not _can_feed_back(bench, build):
        what = "an alpha for each layer" if bench.loop_gain else "a loop with no fibre"
        raise LimitError(
            f"{what} needs digital feedback, and so a delay that is {formats.SHORTEST_FEEDBACK} "
            f"to {build.longest_feedback} samples more than the converters' latency, not {delay}"
        )
    unit = formats.FEEDBACK_UNIT
    per_alpha = sign * unit * bench.dac_codes_per_radian / bench.adc_codes_per_unit
    older = round(fraction * unit)
    return {
        **{"feedback_delay": delay, "tap0": unit - older, "tap1": older},
        **{f"feedback{layer}": round(per_alpha * alpha) for layer, alpha in enumerate(alphas)},
        "cancel": round(per_alpha * outside),
    }


def _feedback_delay(bench: Bench) -> tuple[int, float]:
    """Whole samples, and the fraction of one."""
    whole, fraction = divmod(round(bench.delay_samples, 9), 1)
    return int(whole) - bench.latency, fraction


def _can_feed_back(bench: Bench, build: Build) -> bool:
    return formats.SHORTEST_FEEDBACK <= _feedback_delay(bench)[0] <= build.longest_feedback


def slope_for(bench: Bench, alpha: float, bias: float) -> tuple[int, float]:
    """The sign of the modulator's slope that gives ``alpha``, and ``bias`` moved to that slope."""
    return (-1, bias + math.pi) if alpha * bench.loop_gain < 0 else (1, bias)


def resting(bench: Bench, bias: float) -> dict[str, int]:
    """The registers of a loop that is held at ``bias``, with no digital feedback and no gap."""
    offset = round(math.remainder(bias - bench.phase, 2 * math.pi) * bench.dac_codes_per_radian)
    if abs(offset) > bench.dac_limit_code:
        raise LimitError(
            f"the bias needs DAC code {offset}, but the DAC's limit is {bench.dac_limit_code}"
        )
    return {
        "plant": PlantKind.LOOP,
        "offset": offset,
        "latency": bench.latency,
        "dac_limit": bench.dac_limit_code,
        "feedback_delay": formats.SHORTEST_FEEDBACK,
        **dict.fromkeys(("gap", "cancel", "feedback0"), 0),
    }
