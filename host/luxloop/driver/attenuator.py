"""The attenuator that sets alpha. It is a bench instrument, not a register."""

import math
import sys
from collections.abc import Callable

from luxloop.spec.errors import BoardError

# Called with optical decibels before each job; it returns once they are set. Infinity means shut.
Attenuator = Callable[[float], object]


def no_attenuator(decibels: float) -> None:
    """For a loop with no fibre."""


class ManualAttenuator:
    """Asks the person at the bench to turn the knob, whenever the setting changes."""

    def __init__(self) -> None:
        self._request = ""

    def __call__(self, decibels: float) -> None:
        shut = math.isinf(decibels)
        request = "Shut the attenuator" if shut else f"Set the attenuator to {decibels:.2f} dB"
        if request != self._request:
            print(f"{request}, then press Enter.", file=sys.stderr)
            try:
                input()
            except EOFError:
                raise BoardError("nobody is there to set the attenuator") from None
            self._request = request
