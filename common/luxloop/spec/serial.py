"""The rates at which the link may run over a UART."""

from luxloop.spec.errors import InputError

BAUD = 921_600  # the fastest that the USB bridges of both boards share

_MIN_CYCLES = 4
_TOLERANCE = 0.02


def bit_cycles(clock_rate: float, baud: int) -> int:
    """Return the clock cycles per bit. Raise `InputError` if the baud rate is unreachable."""
    cycles = round(clock_rate / baud) if baud > 0 else 0
    if cycles < _MIN_CYCLES or abs(cycles * baud / clock_rate - 1) > _TOLERANCE:
        raise InputError(f"a clock of {clock_rate / 1e6:g} MHz cannot give {baud:,} baud")
    return cycles
