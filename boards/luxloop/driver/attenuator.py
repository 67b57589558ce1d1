"""Prompts the person at the bench for the attenuator's setting and the DAC's limit."""

import math
import sys
from collections.abc import Callable

from luxloop.spec.errors import BoardError, InputError

# Called with optical decibels before each job; it returns once they are set. Infinity means shut.
Attenuator = Callable[[float], object]


def no_attenuator(decibels: float) -> None:
    """Do nothing: a digital loop has no attenuator."""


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


def ask_dac_limit(board: str) -> float:
    """Prompt for the DAC's limit, as a share of full scale. With no terminal, raise an error."""
    what = "the most of the DAC's full scale that your amplifier and modulator can take"
    while sys.stdin.isatty():
        print(f"Give {what}, above 0 and at most 1:", file=sys.stderr)
        try:
            if 0 < (limit := float(input())) <= 1:
                return limit
        except ValueError:
            continue
        except EOFError:
            break
    raise InputError(
        f"{board} is a real board, and has no default DAC limit: give {what}, as "
        "--dac-limit SHARE or open_board(..., dac_limit=SHARE)"
    )
