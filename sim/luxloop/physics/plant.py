"""A plant is the physics between DAC and ADC. `docs/extending.md` shows how to write one."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from luxloop.physics.dial import Dial
from luxloop.physics.loop import RESIDUE, Loop
from luxloop.physics.stepping import Plant as Plant
from luxloop.spec.errors import InputError

# The command line imports this module, and must start without NumPy.
if TYPE_CHECKING:
    from luxloop.physics.node_equation import NodeEquation
    from luxloop.physics.responses import Responses

_DECAY = -math.log(RESIDUE)


class TwinRefusedError(InputError):
    """A bench was calibrated, but the fit is too poor to simulate it by."""


@dataclass(frozen=True)
class PlantModel(ABC):
    """What is known of a kind of plant. Its fields are its parameters.

    Attributes
    ----------
    nominal : the values of a bench around it, where they differ from the modulator's.
    unused : the values of a bench that mean nothing to it.
    label_defaults, series_defaults : the settings of `DelayReservoir` that suit it, where they
        differ from the modulator's.
    sums_feedback : whether its echo is the ADC's signal, added to the drive. Only then can digital
        feedback cancel the echo, or add to it.
    can_be_probed : whether the driver probes it for drift.
    is_measured : whether `calibrate` made it.
    has_twin : whether it can be simulated. If not, `open` raises `TwinRefusedError`.
    """

    name: ClassVar[str]
    nominal: ClassVar[Mapping[str, float | None]] = {}
    unused: ClassVar[tuple[str, ...]] = ()
    label_defaults: ClassVar[Mapping[str, float]] = {}
    series_defaults: ClassVar[Mapping[str, float]] = {}
    sums_feedback: ClassVar[bool] = False
    can_be_probed: ClassVar[bool] = False
    is_measured: ClassVar[bool] = False
    has_twin: ClassVar[bool] = True

    @abstractmethod
    def open(self, loop: Loop) -> Plant:
        """A simulation of it, at rest."""

    def emptying_time(self, loop: Loop, alpha: float, bias: float) -> float:
        """Seconds at ``bias`` until less than `RESIDUE` is left of a pass; or infinity.

        A model that has no formula for this measures it on its simulation.
        """
        from luxloop.physics.memory import measure_memory

        return measure_memory(self.open(loop), loop, alpha, bias) / loop.sample_rate

    def cancelling_time(self, loop: Loop, alpha: float) -> float | None:
        """As `emptying_time`, while the FPGA cancels each echo; None if it cannot."""
        return None

    def operating_point(self, loop: Loop, alpha: float, bias: float) -> tuple[int, float]:
        """The sign of the states, and the drive at rest, that give ``alpha`` and ``bias``."""
        if alpha * loop.loop_gain < 0:
            raise InputError(
                f"alpha = {alpha:g} is out of reach: the plant {self.name} cannot invert its "
                f"feedback, whose gain at 0 dB is {loop.loop_gain:g}"
            )
        return 1, bias - loop.phase

    def delivered_alpha(self, loop: Loop, alpha: float) -> float:
        """The feedback that the loop has when ``alpha`` is asked for."""
        return alpha

    def digital_path(self, loop: Loop) -> tuple[float, float]:
        """The samples by which digital feedback must come early, and a factor for its gain."""
        return 0.0, 1.0

    def settle(self, loop: Loop) -> int:
        """Samples that a step takes to rise, if the default for each node might drop too few."""
        return 0

    def arrival(self, loop: Loop) -> float:
        """Samples past the latency at which its impulse response reaches half of its peak."""
        return 0.0

    def node_equation(self, loop: Loop) -> NodeEquation:
        """Its equation with one value a node, for the ideal board and for gradients."""
        raise InputError(
            f"the plant {self.name} has no equation with one value a node, which the ideal board "
            "and the gradient method need"
        )

    def responses(self, loop: Loop) -> Responses | None:
        """Its filters and curve at sample rate, if that is how it is described."""
        return None

    def knows_delay(self, loop: Loop) -> bool:
        """Whether ``loop.delay`` is really its delay, so that advice can rest on that."""
        return True

    def attenuator(self) -> Dial:
        """How its attenuator departs from its dial."""
        return Dial()

    def as_stored(self) -> dict[str, Any]:
        return {"name": self.name} | asdict(self)


class SummingPlant(PlantModel):
    """A static curve of slope at most 1, driven by the DAC plus the echo, and then filtered."""

    sums_feedback = True

    @abstractmethod
    def filter_time(self, loop: Loop) -> float:
        """The sum of its filters' time constants, in seconds."""

    def round_trip(self, loop: Loop) -> float:
        """Seconds from one echo to the next."""
        return loop.delay

    def emptying_time(self, loop: Loop, alpha: float, bias: float) -> float:
        """Each round trip shrinks what is left by ``alpha`` or more.

        The filters' tails come on top; negative feedback stretches them by ``1 + alpha``.
        """
        gain = abs(alpha)
        trips = math.ceil(_DECAY / -math.log(gain)) if gain else 0
        return trips * self.round_trip(loop) + _DECAY * (1 + gain) * self.filter_time(loop)

    def cancelling_time(self, loop: Loop, alpha: float) -> float | None:
        """Only the filters' tails, and the echoes of those, must have died.

        Cancelling goes on through the next pass's first round trip, so the delay line need not be
        empty when that starts.
        """
        step = -math.log(max(abs(alpha) * loop.cancel_error, RESIDUE))
        return max(
            trips * loop.delay + (_DECAY - trips * step) * self.filter_time(loop)
            for trips in range(math.ceil(_DECAY / step))
        )
