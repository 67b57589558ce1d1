"""Instruments that the user wrote as a plain object."""

import warnings
from typing import Any

import numpy as np

from luxloop.boards.instruments.alignment import TraceError
from luxloop.boards.instruments.cutting import Result
from luxloop.boards.instruments.shot import Shot
from luxloop.boards.instruments.source import Cutter, TraceSource
from luxloop.driver.attenuator import Attenuator
from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError, LuxloopWarning


class OwnInstruments(TraceSource):
    """``attenuator``, if there is one, takes the place of the object's ``attenuate``."""

    def __init__(self, instruments: Any, attenuator: Attenuator | None) -> None:
        super().__init__()
        if isinstance(instruments, type):
            raise InputError(f"give instruments, not their class: {instruments.__name__}()")
        for name in ("awg_rate", "scope_rate", "max_samples", "shoot"):
            if not hasattr(instruments, name):
                raise InputError(
                    f"the instruments have no {name}: they need awg_rate, scope_rate, max_samples "
                    "and shoot(waveform)"
                )
        self.rate = positive_number("awg_rate", instruments.awg_rate)
        self.memory = int(positive_number("max_samples", instruments.max_samples))
        self._instruments = instruments
        self._attenuator = attenuator or getattr(instruments, "attenuate", None)
        self.has_attenuator = self._attenuator is not None

    def take(self, shot: Shot, cut: Cutter) -> dict[str, Result]:
        if self._attenuator is not None:
            self._attenuator(shot.setting.decibels)
        else:
            message = "the instruments have no attenuate(), so alpha has no effect"
            warnings.warn(message, LuxloopWarning, stacklevel=1)
        trace = np.squeeze(self._instruments.shoot(shot.waveform()))
        if trace.ndim != 1 or trace.dtype.kind not in "fiu":
            raise TraceError(
                "shoot() must return the trace as one row of real numbers, not an array of "
                f"{trace.dtype} with shape {trace.shape}"
            )
        if not (finite := np.isfinite(trace)).all():
            raise TraceError(
                f"sample {finite.argmin():,} of the trace is {trace[finite.argmin()]}: "
                "it may have been clipped"
            )
        # An oscilloscope may choose its rate to suit the length of the shot.
        rate = positive_number("scope_rate", self._instruments.scope_rate)
        return cut(np.ascontiguousarray(trace, np.float64), rate)
