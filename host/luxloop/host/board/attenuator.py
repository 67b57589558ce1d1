"""The attenuator that sets alpha. It is a bench instrument, not a register."""

import math
import sys
from collections.abc import Callable

# Called with alpha before each job; it returns once the bench has that feedback gain.
Attenuator = Callable[[float], object]


class ManualAttenuator:
    """Asks the person at the bench to turn the knob, whenever alpha changes."""

    def __init__(self) -> None:
        self._alpha = math.nan

    def __call__(self, alpha: float) -> None:
        if alpha != self._alpha:
            print(f"Set the attenuator for alpha = {alpha:g}, then press Enter.", file=sys.stderr)
            input()
            self._alpha = alpha
