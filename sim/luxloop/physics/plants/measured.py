"""The plants that `calibrate` identifies: with a fitted model, or without if the fit failed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from luxloop.physics.dial import Dial, Pairs, validate_dial
from luxloop.physics.loop import Loop
from luxloop.physics.plant import Plant, PlantModel, SummingPlant, TwinRefusedError
from luxloop.physics.plants.filtered.model import Filtered
from luxloop.physics.responses import Responses
from luxloop.spec.checks import finite_number
from luxloop.spec.errors import InputError


@dataclass(frozen=True)
class Calibrated(PlantModel):
    """The calibration results common to all measured benches.

    Attributes
    ----------
    rising, falling : phase at the middle of the nearest slope of each sign, or None if absent.
    dial : the attenuator's error, as `Dial.excess`.
    is_fixed : whether there is no attenuator, so that the feedback is always ``loop_gain``.
    is_sine : whether the curve is a sine, so that ``v_pi`` and ``phase`` are a modulator's.
    misfit : the model's relative error on a held-out recording, excluding noise.
    """

    rising: float | None = 0.0
    falling: float | None = None
    dial: Pairs = field(default=(), repr=False)
    is_fixed: bool = False
    is_sine: bool = False
    misfit: float = 0.0

    nominal: ClassVar[Mapping[str, float | None]] = {"extinction": None, "bandwidth": None}
    unused = ("extinction", "bandwidth")
    is_measured = can_be_probed = True

    def __post_init__(self) -> None:
        if self.rising is None and self.falling is None:
            raise InputError("a measured plant needs a rising or a falling slope")
        for name in ("rising", "falling", "misfit"):
            finite_number(name, getattr(self, name) or 0.0)
        object.__setattr__(self, "dial", validate_dial(self.dial))

    def attenuator(self) -> Dial:
        return Dial(self.dial, self.is_fixed)

    def delivered_alpha(self, loop: Loop, alpha: float) -> float:
        """Return the actual feedback gain. A bench with only one slope fixes its sign."""
        size = abs(loop.loop_gain if self.is_fixed else alpha)
        return self._slope_for(loop, alpha)[0] * math.copysign(size, loop.loop_gain)

    def operating_point(self, loop: Loop, alpha: float, bias: float) -> tuple[int, float]:
        sign, phase = self._slope_for(loop, alpha)
        return sign, phase + bias - loop.phase

    def mid_slope(self, loop: Loop) -> float:
        """Return the drive at the middle of the slope that gives a positive alpha."""
        return self._slope_for(loop, 1.0)[1] - loop.phase

    def _slope_for(self, loop: Loop, alpha: float) -> tuple[int, float]:
        """Return the sign and the phase of the slope on which to operate for ``alpha``.

        A loop with fixed or zero feedback uses the slope of a positive alpha.
        """
        wanted = -1 if (1 if self.is_fixed or not alpha else alpha) * loop.loop_gain < 0 else 1
        phases = {1: self.rising, -1: self.falling}
        sign = wanted if phases[wanted] is not None else -wanted
        return sign, phases[sign] or 0.0


@dataclass(frozen=True)
class Measured(Calibrated, Filtered):
    """A bench with fitted `Responses`, which can be simulated.

    Attributes
    ----------
    probes : the ADC's reference response to the drift probe, at some attenuator settings.
    """

    fitted: Responses = field(default=None, repr=False)  # type: ignore[assignment]
    probes: tuple[tuple[float, tuple[int, ...]], ...] = field(default=(), repr=False, hash=False)

    name = "measured"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.fitted, Responses):
            object.__setattr__(self, "fitted", Responses.from_stored(self.fitted))
        probes = tuple((float(at), tuple(map(int, answer))) for at, answer in self.probes)
        object.__setattr__(self, "probes", probes)

    def responses(self, loop: Loop) -> Responses:
        return self.fitted

    def operating_point(self, loop: Loop, alpha: float, bias: float) -> tuple[int, float]:
        """Return the operating point, with the drive corrected for DC-coupled feedback."""
        sign, drive = super().operating_point(loop, alpha, bias)
        level = float(self.fitted.curve(self._slope_for(loop, alpha)[1]))
        echo = self.fitted.echo_offset + self.fitted.feedback.dc_gain * level
        return sign, drive - sign * self.delivered_alpha(loop, alpha) * echo


@dataclass(frozen=True)
class Unmodelled(Calibrated, SummingPlant):
    """A bench that can be driven, but not simulated. Its alpha is the decay per round trip.

    Attributes
    ----------
    reason : why there is no twin.
    settling : the time constant with which its open loop comes to rest, in samples.
    rise, onset : what `settle` and `arrival` give.
    """

    reason: str = ""
    settling: float = 0.0
    rise: int = 0
    onset: float = 0.0

    name = "undescribed"
    sums_feedback = has_twin = False

    def open(self, loop: Loop) -> Plant:
        raise self._refusal()

    def responses(self, loop: Loop) -> None:
        raise self._refusal()

    def filter_time(self, loop: Loop) -> float:
        return self.settling / loop.sample_rate

    def emptying_time(self, loop: Loop, alpha: float, bias: float) -> float:
        gain = abs(self.delivered_alpha(loop, alpha))
        return super().emptying_time(loop, gain, bias) if gain < 1 else math.inf

    def cancelling_time(self, loop: Loop, alpha: float) -> None:
        return None

    def settle(self, loop: Loop) -> int:
        return self.rise

    def arrival(self, loop: Loop) -> float:
        return self.onset

    def _refusal(self) -> TwinRefusedError:
        return TwinRefusedError(
            f"this bench has no twin, since {self.reason}: train and predict on the bench itself"
        )
